// A result's size is derived from the op's loops, which may cover only part of it.
// Avoided in: lib/Upstream/Sizes.cpp
// Pleat: 9
// Passes: --resolve-shaped-type-result-dims --canonicalize
// Stock: 6
func.func @f(%a: index, %b: index) -> index {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %in = tensor.splat %zero[%a] : tensor<?xf32>
  %out = tensor.splat %zero[%b] : tensor<?xf32>
  %spread = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (2 * i)>],
      iterator_types = ["parallel"]} ins(%in : tensor<?xf32>) outs(%out : tensor<?xf32>) {
  ^bb0(%x: f32, %old: f32):
    linalg.yield %x : f32
  } -> tensor<?xf32>
  %r = tensor.dim %spread, %c0 : tensor<?xf32>
  return %r : index
}
func.func @main() {
  %a = arith.constant 3 : index
  %b = arith.constant 9 : index
  %r = func.call @f(%a, %b) : (index, index) -> index
  vector.print %r : index
  return
}
