// The trip count of a loop whose span does not fit its signed type is taken for 0.
// Avoided in: lib/Upstream/Sizes.cpp
// Pleat: 10
// Passes: --canonicalize
// Stock: 0
func.func @main() {
  %low = arith.constant -100 : i8
  %high = arith.constant 100 : i8
  %step = arith.constant 20 : i8
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %r = scf.for %i = %low to %high step %step iter_args(%n = %zero) -> index : i8 {
    %next = arith.addi %n, %one : index
    scf.yield %next : index
  }
  vector.print %r : index
  return
}
