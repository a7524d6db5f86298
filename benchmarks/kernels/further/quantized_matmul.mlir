!a = tensor<200x768xi8>
!b = tensor<768x640xi8>
!c = tensor<200x640xi32>
func.func @kernel(%a: !a, %b: !b) -> !c {
  %a_zero = arith.constant 3 : i32
  %b_zero = arith.constant -5 : i32
  %zero = arith.constant 0 : i32
  %empty = tensor.empty() : !c
  %init = linalg.fill ins(%zero : i32) outs(%empty : !c) -> !c
  %c = linalg.quantized_matmul
      ins(%a, %b, %a_zero, %b_zero : !a, !b, i32, i32) outs(%init : !c) -> !c
  return %c : !c
}
