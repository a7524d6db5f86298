// The verifier takes a contraction whose operands cannot become its result.
// Avoided in: lib/Registers/Passes.cpp
// Pleat: cannot be promoted
// Stock: error|Stack dump
func.func @f(%a: vector<2xf32>, %b: i32) -> i32 {
  %r = vector.contract {
      indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>],
      iterator_types = ["reduction"]} %a, %a, %b : vector<2xf32>, vector<2xf32> into i32
  return %r : i32
}
func.func @main() {
  %a = arith.constant dense<1.0> : vector<2xf32>
  %b = arith.constant 0 : i32
  %r = func.call @f(%a, %b) : (vector<2xf32>, i32) -> i32
  vector.print %r : i32
  return
}
