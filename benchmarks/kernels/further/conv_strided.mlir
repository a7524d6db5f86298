!a = tensor<2x67x67x32xf32>
!b = tensor<96x5x5x32xf32>
!c = tensor<2x32x32x96xf32>
func.func @kernel(%a: !a, %b: !b) -> !c {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !c
  %init = linalg.fill ins(%zero : f32) outs(%empty : !c) -> !c
  %c = linalg.conv_2d_nhwc_fhwc {strides = dense<2> : tensor<2xi64>}
      ins(%a, %b : !a, !b) outs(%init : !c) -> !c
  return %c : !c
}
