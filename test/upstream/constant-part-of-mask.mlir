// Without AVX-512, LLVM drops the mask of a piece that it finds to be constant too late.
// Avoided in: lib/Backend/Masks.cpp
// Flags: --cpu x86-64-v3
// Pleat: ( ( 6, 12, 18, -1 ), ( 7, 13, 19, -1 ), ( -1, -1, -1, -1 ), ( -1, -1, -1, -1 ) )
#turned = affine_map<(d0, d1) -> (d1, d0)>
memref.global @data : memref<4x6xi64> = dense<[
  [0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10, 11], [12, 13, 14, 15, 16, 17], [18, 19, 20, 21, 22, 23]]>
func.func @f(%a: memref<?x?xi64>, %i: index, %j: index) -> vector<4x4xi64> attributes {no_inline} {
  %padding = arith.constant -1 : i64
  %mask = vector.constant_mask [3, 2] : vector<4x4xi1>
  %r = vector.transfer_read %a[%i, %j], %padding, %mask {permutation_map = #turned}
      : memref<?x?xi64>, vector<4x4xi64>
  return %r : vector<4x4xi64>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %data = memref.get_global @data : memref<4x6xi64>
  %a = memref.cast %data : memref<4x6xi64> to memref<?x?xi64>
  %r = func.call @f(%a, %c1, %c0) : (memref<?x?xi64>, index, index) -> vector<4x4xi64>
  vector.print %r : vector<4x4xi64>
  return
}
