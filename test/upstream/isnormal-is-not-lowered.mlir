// The other tests of a float's class are lowered, but not this one.
// Avoided in: lib/Backend/Expand.cpp
// Pleat: 1
// Stock: math.isnormal
func.func @f(%a: f80) -> i1 {
  %r = math.isnormal %a : f80
  return %r : i1
}
func.func @main() {
  %a = arith.constant 1.0 : f80
  %r = func.call @f(%a) : (f80) -> i1
  vector.print %r : i1
  return
}
