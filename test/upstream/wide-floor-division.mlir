// The expansion has a -1 of 64 bits, which it extends with zeros.
// Avoided in: lib/Upstream/Values.cpp
// Pleat: -1
// Passes: --arith-expand
// Stock: 0
func.func @f(%a: i128, %b: i128) -> i64 {
  %quotient = arith.floordivsi %a, %b : i128
  %c64 = arith.constant 64 : i128
  %high = arith.shrsi %quotient, %c64 : i128
  %r = arith.trunci %high : i128 to i64
  return %r : i64
}
func.func @main() {
  %a = arith.constant -7 : i128
  %b = arith.constant 2 : i128
  %r = func.call @f(%a, %b) : (i128, i128) -> i64
  vector.print %r : i64
  return
}
