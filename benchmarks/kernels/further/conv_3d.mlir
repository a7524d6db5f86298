!a = tensor<1x12x26x26x24xf32>
!b = tensor<3x3x3x24x40xf32>
!c = tensor<1x10x24x24x40xf32>
func.func @kernel(%a: !a, %b: !b) -> !c {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !c
  %init = linalg.fill ins(%zero : f32) outs(%empty : !c) -> !c
  %c = linalg.conv_3d_ndhwc_dhwcf
      ins(%a, %b : !a, !b) outs(%init : !c) -> !c
  return %c : !c
}
