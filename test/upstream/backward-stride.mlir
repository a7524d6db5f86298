// The lowering promises LLVM that no element lies before its memref's first one.
// Avoided in: lib/Backend/ToLLVM.cpp
// Pleat: 20
// Stock IR: getelementptr inbounds\|nuw
memref.global constant @data : memref<3xi32> = dense<[10, 20, 30]>
!backwards = memref<3xi32, strided<[-1], offset: 2>>
func.func @f(%a: index) -> i32 {
  %data = memref.get_global @data : memref<3xi32>
  %view = memref.reinterpret_cast %data to offset: [2], sizes: [3], strides: [-1]
      : memref<3xi32> to !backwards
  %r = memref.load %view[%a] : !backwards
  return %r : i32
}
func.func @main() {
  %a = arith.constant 1 : index
  %r = func.call @f(%a) : (index) -> i32
  vector.print %r : i32
  return
}
