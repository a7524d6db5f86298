!x = tensor<2x58x58x144xf32>
!y = tensor<2x56x56x144xf32>
func.func @kernel(%x: !x) -> !y {
  %zero = arith.constant dense<0.0> : !y
  %ninth = arith.constant dense<0.111111111> : !y
  %window = tensor.empty() : tensor<3x3xf32>
  %sum = linalg.pooling_nhwc_sum ins(%x, %window : !x, tensor<3x3xf32>) outs(%zero : !y) -> !y
  %mean = arith.mulf %sum, %ninth : !y
  return %mean : !y
}
