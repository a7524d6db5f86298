// The lowering finds a dynamic size by division, which cannot give two.
// Avoided in: lib/Backend/Expand.cpp
// Pleat: 3
// Stock: Stack dump|(?!3$)\d+
func.func @f(%a: index, %b: index) -> index {
  %c1 = arith.constant 1 : index
  %count = arith.muli %a, %b : index
  %flat = memref.alloca(%count) : memref<?xf32>
  %grid = memref.expand_shape %flat [[0, 1]] output_shape [%a, %b]
      : memref<?xf32> into memref<?x?xf32>
  %base, %offset, %sizes:2, %r, %step = memref.extract_strided_metadata %grid
      : memref<?x?xf32> -> memref<f32>, index, index, index, index, index
  return %r : index
}
func.func @main() {
  %a = arith.constant 2 : index
  %b = arith.constant 3 : index
  %r = func.call @f(%a, %b) : (index, index) -> index
  vector.print %r : index
  return
}
