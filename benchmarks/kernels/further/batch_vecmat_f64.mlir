!a = tensor<24x300xf64>
!b = tensor<24x300x200xf64>
!c = tensor<24x200xf64>
func.func @kernel(%a: !a, %b: !b) -> !c {
  %zero = arith.constant 0.0 : f64
  %empty = tensor.empty() : !c
  %init = linalg.fill ins(%zero : f64) outs(%empty : !c) -> !c
  %c = linalg.batch_vecmat
      ins(%a, %b : !a, !b) outs(%init : !c) -> !c
  return %c : !c
}
