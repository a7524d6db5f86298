// The expansion cancels near zero, and the library calls know only f32 and f64.
// Avoided in: lib/Backend/Expand.cpp
// Pleat: 1e-30
// Passes: --math-expand-ops
// Stock: 0
func.func @f(%a: f80) -> f64 {
  %wide = math.asinh %a : f80
  %r = arith.truncf %wide : f80 to f64
  return %r : f64
}
func.func @main() {
  %a = arith.constant 1.0e-30 : f80
  %r = func.call @f(%a) : (f80) -> f64
  vector.print %r : f64
  return
}
