// The lowering of a generic atomic update refuses to yield a value from outside its body.
// Avoided in: lib/Backend/Atomics.cpp
// Pleat: ( 5, 7 )
// Stock: not found for custom op 'memref.generic_atomic_rmw'
memref.global @data : memref<1xi32> = dense<5>
func.func @main() {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %data = memref.get_global @data : memref<1xi32>
  %old = memref.generic_atomic_rmw %data[%c0] : memref<1xi32> {
  ^bb0(%current: i32):
    memref.atomic_yield %seven : i32
  }
  %new = memref.load %data[%c0] : memref<1xi32>
  %both = vector.from_elements %old, %new : vector<2xi32>
  vector.print %both : vector<2xi32>
  return
}
