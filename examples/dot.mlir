// The dot product of two vectors of any length.

func.func @dot(%a: tensor<?xf32>, %b: tensor<?xf32>) -> f32 {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.dot ins(%a, %b : tensor<?xf32>, tensor<?xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  %value = tensor.extract %sum[] : tensor<f32>
  return %value : f32
}
