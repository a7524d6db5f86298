!a = tensor<?x?x?xf32>
!b = tensor<?x?x?xf32>
!c = tensor<100x120xf32>
func.func @kernel(%a: !a, %b: !b) -> !c {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !c
  %init = linalg.fill ins(%zero : f32) outs(%empty : !c) -> !c
  %c = linalg.batch_reduce_matmul
      ins(%a, %b : !a, !b) outs(%init : !c) -> !c
  return %c : !c
}
