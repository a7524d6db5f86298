// A dense layer for any number of rows, whose weights are named parameters.
ml_program.global private @weight(#ml_program.extern<tensor<2x3xf32>>) : tensor<2x3xf32>
ml_program.global private @bias(#ml_program.extern<tensor<2xf32>>) : tensor<2xf32>

func.func @layer(%x: tensor<?x3xf32>) -> tensor<?x2xf32> {
  %weight = ml_program.global_load_const @weight : tensor<2x3xf32>
  %bias = ml_program.global_load_const @bias : tensor<2xf32>
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x3xf32>
  %turned = tensor.empty() : tensor<3x2xf32>
  %right = linalg.transpose ins(%weight : tensor<2x3xf32>) outs(%turned : tensor<3x2xf32>)
             permutation = [1, 0]
  %empty = tensor.empty(%rows) : tensor<?x2xf32>
  %start = linalg.broadcast ins(%bias : tensor<2xf32>) outs(%empty : tensor<?x2xf32>)
             dimensions = [0]
  %y = linalg.matmul ins(%x, %right : tensor<?x3xf32>, tensor<3x2xf32>)
                     outs(%start : tensor<?x2xf32>) -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}
