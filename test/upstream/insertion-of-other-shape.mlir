// The verifiers compare only some sizes, and overlook which of them scale.
// Avoided in: lib/Dialect/Lanes/Vscale.cpp
// Pleat: do not agree
// Stock: llvm.insertvalue
func.func @f(%a: vector<3xi32>, %b: vector<2x4xi32>) -> vector<2x4xi32> {
  %r = vector.insert %a, %b[0] : vector<3xi32> into vector<2x4xi32>
  return %r : vector<2x4xi32>
}
func.func @main() {
  %a = arith.constant dense<1> : vector<3xi32>
  %b = arith.constant dense<2> : vector<2x4xi32>
  %r = func.call @f(%a, %b) : (vector<3xi32>, vector<2x4xi32>) -> vector<2x4xi32>
  vector.print %r : vector<2x4xi32>
  return
}
