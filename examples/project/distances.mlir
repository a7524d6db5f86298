func.func @distances(%points: tensor<?x2xf32>, %query: tensor<2xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %count = tensor.dim %points, %c0 : tensor<?x2xf32>
  %shape = abstract.make(%count) : !abstract.tensor<?xf32>
  %result = compute.distances_to ins(%points, %query : tensor<?x2xf32>, tensor<2xf32>)
                                 outs(%shape : !abstract.tensor<?xf32>) -> tensor<?xf32>
  return %result : tensor<?xf32>
}
