// The lowering leaves an index in the type of an intrinsic.
// Avoided in: lib/Backend/Expand.cpp
// Pleat: 1
// Stock: error|Stack dump
func.func @f(%a: index, %b: index) -> i1 {
  %sum, %r = arith.addui_extended %a, %b : index, i1
  return %r : i1
}
func.func @main() {
  %a = arith.constant -1 : index
  %b = arith.constant 1 : index
  %r = func.call @f(%a, %b) : (index, index) -> i1
  vector.print %r : i1
  return
}
