// A weight gradient: both factors are f16 and lie depth-first, and the sums are f32.
func.func @kernel(%a: tensor<700x200xf16>, %b: tensor<700x328xf16>) -> tensor<200x328xf32> {
  %zero = arith.constant dense<0.0> : tensor<200x328xf32>
  %y = linalg.contract
      indexing_maps = [affine_map<(k, m, n) -> (k, m)>, affine_map<(k, m, n) -> (k, n)>, affine_map<(k, m, n) -> (m, n)>]
      ins(%a, %b : tensor<700x200xf16>, tensor<700x328xf16>) outs(%zero : tensor<200x328xf32>) -> tensor<200x328xf32>
  return %y : tensor<200x328xf32>
}
