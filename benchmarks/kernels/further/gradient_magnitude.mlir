!image = tensor<722x1282xf32>
!inner = tensor<720x1280xf32>
func.func @kernel(%image: !image) -> !inner {
  %zero = arith.constant dense<0.0> : !inner
  %across = arith.constant dense<[[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]]> : tensor<3x3xf32>
  %down = arith.constant dense<[[-1.0, -2.0, -1.0], [0.0, 0.0, 0.0], [1.0, 2.0, 1.0]]> : tensor<3x3xf32>
  %x = linalg.conv_2d ins(%image, %across : !image, tensor<3x3xf32>) outs(%zero : !inner) -> !inner
  %y = linalg.conv_2d ins(%image, %down : !image, tensor<3x3xf32>) outs(%zero : !inner) -> !inner
  %xx = arith.mulf %x, %x : !inner
  %yy = arith.mulf %y, %y : !inner
  %sum = arith.addf %xx, %yy : !inner
  %size = math.sqrt %sum : !inner
  return %size : !inner
}
