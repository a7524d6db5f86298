!x = tensor<4x96x96x40xf32>
!means = tensor<4x40xf32>
func.func @kernel(%x: !x) -> !x {
  %zero = arith.constant dense<0.0> : !means
  %count = arith.constant dense<9216.0> : !means
  %sum = linalg.reduce { arith.addf } ins(%x : !x) outs(%zero : !means) dimensions = [1, 2]
  %mean = arith.divf %sum, %count : !means
  %empty = tensor.empty() : !x
  %spread = linalg.broadcast ins(%mean : !means) outs(%empty : !x) dimensions = [1, 2]
  %centered = linalg.sub ins(%x, %spread : !x, !x) outs(%empty : !x) -> !x
  return %centered : !x
}
