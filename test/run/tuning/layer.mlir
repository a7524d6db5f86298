// A product with a softmax, and a transposition that has nothing to do with them.
func.func @layer(%a: tensor<26x40xf32>, %b: tensor<40x52xf32>, %x: tensor<33x47xi32>)
    -> (tensor<26x52xf32>, tensor<47x33xi32>) {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<26x52xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<26x52xf32>) -> tensor<26x52xf32>
  %c = linalg.matmul ins(%a, %b : tensor<26x40xf32>, tensor<40x52xf32>)
      outs(%init : tensor<26x52xf32>) -> tensor<26x52xf32>
  %s = linalg.softmax dimension(1) ins(%c : tensor<26x52xf32>) outs(%empty : tensor<26x52xf32>)
      -> tensor<26x52xf32>
  %other = tensor.empty() : tensor<47x33xi32>
  %t = linalg.transpose ins(%x : tensor<33x47xi32>) outs(%other : tensor<47x33xi32>)
      permutation = [1, 0]
  return %s, %t : tensor<26x52xf32>, tensor<47x33xi32>
}
