// No number of more than 64 bits can be printed.
// Avoided in: lib/Backend/Expand.cpp
// Pleat: 18446744073709551616
// Stock: vector.print
func.func @main() {
  %a = arith.constant 18446744073709551616 : i128
  vector.print %a : i128
  return
}
