// The expansion subtracts two exponentials that are nearly equal.
// Avoided in: lib/Math/Complex.cpp
// Pleat: 1e-25
// Passes: --convert-complex-to-standard
// Stock: 0
func.func @f(%a: f32) -> f32 {
  %z = complex.create %a, %a : complex<f32>
  %sine = complex.sin %z : complex<f32>
  %r = complex.im %sine : complex<f32>
  return %r : f32
}
func.func @main() {
  %a = arith.constant 1.0e-25 : f32
  %r = func.call @f(%a) : (f32) -> f32
  vector.print %r : f32
  return
}
