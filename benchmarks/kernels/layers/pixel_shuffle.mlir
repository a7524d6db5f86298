// Depth to space by a factor of three, as in super-resolution.
func.func @kernel(%x: tensor<27x180x250xf32>) -> tensor<3x540x750xf32> {
  %split = tensor.expand_shape %x [[0, 1, 2], [3], [4]] output_shape [3, 3, 3, 180, 250]
      : tensor<27x180x250xf32> into tensor<3x3x3x180x250xf32>
  %empty = tensor.empty() : tensor<3x180x3x250x3xf32>
  %woven = linalg.transpose ins(%split : tensor<3x3x3x180x250xf32>) outs(%empty : tensor<3x180x3x250x3xf32>)
      permutation = [0, 3, 1, 4, 2]
  %y = tensor.collapse_shape %woven [[0], [1, 2], [3, 4]] : tensor<3x180x3x250x3xf32> into tensor<3x540x750xf32>
  return %y : tensor<3x540x750xf32>
}
