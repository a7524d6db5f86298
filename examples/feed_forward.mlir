// The feed-forward block of GPT-2 small, on 256 tokens:
//   x + gelu(x @ up + up_bias) @ down + down_bias

#element = affine_map<(token, feature) -> (token, feature)>
#feature = affine_map<(token, feature) -> (feature)>

func.func @feed_forward(%x: tensor<256x768xf32>,
                        %up: tensor<768x3072xf32>, %up_bias: tensor<3072xf32>,
                        %down: tensor<3072x768xf32>, %down_bias: tensor<768xf32>)
    -> tensor<256x768xf32> {
  %zero = arith.constant 0.0 : f32
  %half = arith.constant 0.5 : f32
  %one = arith.constant 1.0 : f32
  %cubic = arith.constant 0.044715 : f32
  %scale = arith.constant 0.7978845608 : f32

  %wide = tensor.empty() : tensor<256x3072xf32>
  %wide_zeros = linalg.fill ins(%zero : f32) outs(%wide : tensor<256x3072xf32>) -> tensor<256x3072xf32>
  %hidden = linalg.matmul ins(%x, %up : tensor<256x768xf32>, tensor<768x3072xf32>)
                          outs(%wide_zeros : tensor<256x3072xf32>) -> tensor<256x3072xf32>
  %active = linalg.generic
      {indexing_maps = [#element, #feature, #element], iterator_types = ["parallel", "parallel"]}
      ins(%hidden, %up_bias : tensor<256x3072xf32>, tensor<3072xf32>)
      outs(%wide : tensor<256x3072xf32>) {
  ^bb0(%product: f32, %bias: f32, %unused: f32):
    %h = arith.addf %product, %bias : f32
    %h2 = arith.mulf %h, %h : f32
    %h3 = arith.mulf %h2, %h : f32
    %bend = arith.mulf %cubic, %h3 : f32
    %bent = arith.addf %h, %bend : f32
    %inner = arith.mulf %scale, %bent : f32
    %tanh = math.tanh %inner : f32
    %gate = arith.addf %one, %tanh : f32
    %halved = arith.mulf %half, %h : f32
    %gelu = arith.mulf %halved, %gate : f32
    linalg.yield %gelu : f32
  } -> tensor<256x3072xf32>

  %narrow = tensor.empty() : tensor<256x768xf32>
  %narrow_zeros = linalg.fill ins(%zero : f32) outs(%narrow : tensor<256x768xf32>) -> tensor<256x768xf32>
  %update = linalg.matmul ins(%active, %down : tensor<256x3072xf32>, tensor<3072x768xf32>)
                          outs(%narrow_zeros : tensor<256x768xf32>) -> tensor<256x768xf32>
  %result = linalg.generic
      {indexing_maps = [#element, #element, #feature, #element],
       iterator_types = ["parallel", "parallel"]}
      ins(%x, %update, %down_bias : tensor<256x768xf32>, tensor<256x768xf32>, tensor<768xf32>)
      outs(%narrow : tensor<256x768xf32>) {
  ^bb0(%residual: f32, %product: f32, %bias: f32, %unused: f32):
    %biased = arith.addf %product, %bias : f32
    %sum = arith.addf %residual, %biased : f32
    linalg.yield %sum : f32
  } -> tensor<256x768xf32>
  return %result : tensor<256x768xf32>
}
