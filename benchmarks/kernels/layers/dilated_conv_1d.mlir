// A WaveNet layer, channels first.
func.func @kernel(%x: tensor<2x56x2016xf32>, %w: tensor<72x56x3xf32>) -> tensor<2x72x2000xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2x72x2000xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x72x2000xf32>) -> tensor<2x72x2000xf32>
  %y = linalg.conv_1d_ncw_fcw {dilations = dense<8> : tensor<1xi64>, strides = dense<1> : tensor<1xi64>}
      ins(%x, %w : tensor<2x56x2016xf32>, tensor<72x56x3xf32>) outs(%start : tensor<2x72x2000xf32>) -> tensor<2x72x2000xf32>
  return %y : tensor<2x72x2000xf32>
}
