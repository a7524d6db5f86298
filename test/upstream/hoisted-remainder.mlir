// A remainder counts as pure, so it leaves a loop that never runs, and traps.
// Avoided in: lib/Upstream/Borrowed.cpp
// Pleat: 7
// Passes: --loop-invariant-code-motion
// Stock: Stack dump
func.func @f(%a: index, %b: index) -> index {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %r = scf.for %i = %zero to %b step %one iter_args(%n = %a) -> index {
    %rest = arith.remui %a, %b : index
    %scratch = memref.alloc(%rest) : memref<?xi8>
    %size = memref.dim %scratch, %zero : memref<?xi8>
    memref.dealloc %scratch : memref<?xi8>
    %next = arith.addi %n, %size : index
    scf.yield %next : index
  }
  return %r : index
}
func.func @main() {
  %a = arith.constant 7 : index
  %b = arith.constant 0 : index
  %r = func.call @f(%a, %b) : (index, index) -> index
  vector.print %r : index
  return
}
