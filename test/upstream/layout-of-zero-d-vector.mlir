// The data layout crashes on a 0-d vector.
// Avoided in: lib/Backend/ToLLVM.cpp
// Pleat: ( 2 )
// Passes: --convert-vector-to-scf --finalize-memref-to-llvm=use-aligned-alloc
// Stock: Stack dump
func.func @main() {
  %two = arith.constant dense<2> : vector<i32>
  %memory = memref.alloc() : memref<vector<i32>>
  memref.store %two, %memory[] : memref<vector<i32>>
  %r = memref.load %memory[] : memref<vector<i32>>
  vector.print %r : vector<i32>
  return
}
