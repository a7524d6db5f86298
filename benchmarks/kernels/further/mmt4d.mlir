!a = tensor<48x128x8x4xf32>
!b = tensor<40x128x16x4xf32>
!c = tensor<48x40x8x16xf32>
func.func @kernel(%a: !a, %b: !b) -> !c {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !c
  %init = linalg.fill ins(%zero : f32) outs(%empty : !c) -> !c
  %c = linalg.mmt4d
      ins(%a, %b : !a, !b) outs(%init : !c) -> !c
  return %c : !c
}
