// Which unit dimension a subview drops is guessed from strides, which may all be dynamic.
// Avoided in: lib/Upstream/Sizes.cpp
// Pleat: 4
// Passes: --canonicalize
// Stock: 1
!whole = memref<?x?x?x?xf32, strided<[?, ?, ?, ?], offset: ?>>
!part = memref<1x?x3xf32, strided<[?, ?, ?], offset: ?>>
func.func @f(%a: !whole, %n: index) -> index {
  %c1 = arith.constant 1 : index
  %view = memref.subview %a[0, 0, 0, 0] [1, %n, 1, 3] [1, 1, 1, 1] : !whole to !part
  %r = memref.dim %view, %c1 : !part
  return %r : index
}
func.func @main() {
  %n = arith.constant 4 : index
  %memory = memref.alloca() : memref<2x4x2x3xf32>
  %a = memref.cast %memory : memref<2x4x2x3xf32> to !whole
  %r = func.call @f(%a, %n) : (!whole, index) -> index
  vector.print %r : index
  return
}
