// A projection of six tokens, with the weights stored as [out, in] and a bias.
func.func @kernel(%x: tensor<6x1280xf32>, %w: tensor<1000x1280xf32>, %bias: tensor<1000xf32>) -> tensor<6x1000xf32> {
  %empty = tensor.empty() : tensor<6x1000xf32>
  %start = linalg.broadcast ins(%bias : tensor<1000xf32>) outs(%empty : tensor<6x1000xf32>) dimensions = [0]
  %y = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : tensor<6x1280xf32>, tensor<1000x1280xf32>) outs(%start : tensor<6x1000xf32>) -> tensor<6x1000xf32>
  return %y : tensor<6x1000xf32>
}
