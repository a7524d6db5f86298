// The lowering masks only the lanes after the end.
// Avoided in: lib/Load/Transfers.cpp
// Pleat: ( -5, 3 )
// Stock: \( 2, 3 \)
memref.global constant @data : memref<2x2xi32> = dense<[[1, 2], [3, 4]]>
func.func @f(%a: index) -> vector<2xi32> {
  %c1 = arith.constant 1 : index
  %padding = arith.constant -5 : i32
  %data = memref.get_global @data : memref<2x2xi32>
  %r = vector.transfer_read %data[%c1, %a], %padding : memref<2x2xi32>, vector<2xi32>
  return %r : vector<2xi32>
}
func.func @main() {
  %a = arith.constant -1 : index
  %r = func.call @f(%a) : (index) -> vector<2xi32>
  vector.print %r : vector<2xi32>
  return
}
