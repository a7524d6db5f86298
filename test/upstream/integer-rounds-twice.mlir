// LLVM takes an integer to bf16 by way of f32, and so rounds twice.
// Avoided in: lib/Emulate/Floats.cpp
// Pleat: 16908288
// Stock: 16777216
func.func @f(%a: i32) -> i32 {
  %half = arith.sitofp %a : i32 to bf16
  %r = arith.fptosi %half : bf16 to i32
  return %r : i32
}
func.func @main() {
  %a = arith.constant 16842753 : i32
  %r = func.call @f(%a) : (i32) -> i32
  vector.print %r : i32
  return
}
