// A ResNeXt layer: 16 groups of 8 channels, channels first, padded.
func.func @kernel(%x: tensor<1x128x44x44xf32>, %w: tensor<128x8x3x3xf32>) -> tensor<1x128x44x44xf32> {
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%n: index, %c: index, %i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<1x128x44x44xf32> to tensor<1x128x46x46xf32>
  %image = tensor.expand_shape %padded [[0], [1, 2], [3], [4]] output_shape [1, 16, 8, 46, 46]
      : tensor<1x128x46x46xf32> into tensor<1x16x8x46x46xf32>
  %filter = tensor.expand_shape %w [[0, 1], [2], [3], [4]] output_shape [16, 8, 8, 3, 3]
      : tensor<128x8x3x3xf32> into tensor<16x8x8x3x3xf32>
  %empty = tensor.empty() : tensor<1x16x8x44x44xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<1x16x8x44x44xf32>) -> tensor<1x16x8x44x44xf32>
  %groups = linalg.conv_2d_ngchw_gfchw
      ins(%image, %filter : tensor<1x16x8x46x46xf32>, tensor<16x8x8x3x3xf32>)
      outs(%start : tensor<1x16x8x44x44xf32>) -> tensor<1x16x8x44x44xf32>
  %y = tensor.collapse_shape %groups [[0], [1, 2], [3], [4]] : tensor<1x16x8x44x44xf32> into tensor<1x128x44x44xf32>
  return %y : tensor<1x128x44x44xf32>
}
