// In streaming mode, LLVM has no instruction for a masked access to a fixed vector of bf16.
// Avoided in: lib/Backend/BFloats.cpp
// Flags: --target aarch64-sme
// Pleat: ( 6, 7, 8, 2, 2, 2 )
memref.global @data : memref<4xbf16> = dense<[5.0, 6.0, 7.0, 8.0]>
func.func @f(%a: memref<?xbf16>) -> vector<6xbf16> attributes {no_inline} {
  %c1 = arith.constant 1 : index
  %two = arith.constant 2.0 : bf16
  %r = vector.transfer_read %a[%c1], %two : memref<?xbf16>, vector<6xbf16>
  vector.transfer_write %r, %a[%c1] : vector<6xbf16>, memref<?xbf16>
  return %r : vector<6xbf16>
}
func.func @main() {
  %data = memref.get_global @data : memref<4xbf16>
  %a = memref.cast %data : memref<4xbf16> to memref<?xbf16>
  %r = func.call @f(%a) : (memref<?xbf16>) -> vector<6xbf16>
  %whole = arith.fptosi %r : vector<6xbf16> to vector<6xi32>
  vector.print %whole : vector<6xi32>
  return
}
