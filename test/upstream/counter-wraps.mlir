// The lowering steps a counter past the end of its type, and the loop goes on.
// Avoided in: lib/Load/Counters.cpp
// Pleat: 2
// Stock: (?!2$)\d+
func.func @f(%a: i8, %b: i8, %c: i8) -> index {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %r = scf.for %i = %a to %b step %c iter_args(%n = %zero) -> index : i8 {
    %next = arith.addi %n, %one : index
    scf.yield %next : index
  }
  return %r : index
}
func.func @main() {
  %a = arith.constant 0 : i8
  %b = arith.constant 126 : i8
  %c = arith.constant 65 : i8
  %r = func.call @f(%a, %b, %c) : (i8, i8, i8) -> index
  vector.print %r : index
  return
}
