// The lowering notices neither a count of bytes that overflows, nor a failed allocation.
// Avoided in: lib/Backend/ToLLVM.cpp
// Pleat: cannot allocate
// Stock: 5
func.func @f(%a: index) -> i32 {
  %c0 = arith.constant 0 : index
  %five = arith.constant 5 : i32
  %memory = memref.alloc(%a) : memref<?xi32>
  memref.store %five, %memory[%c0] : memref<?xi32>
  %r = memref.load %memory[%c0] : memref<?xi32>
  return %r : i32
}
func.func @main() {
  %a = arith.constant 4611686018427387905 : index
  %r = func.call @f(%a) : (index) -> i32
  vector.print %r : i32
  return
}
