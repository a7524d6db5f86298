// Rotary position embedding: x * cos + concat(-high, low) * sin.
#all = affine_map<(h, t, d) -> (h, t, d)>
#shared = affine_map<(h, t, d) -> (t, d)>
func.func @kernel(%x: tensor<20x400x80xf32>, %cos: tensor<400x80xf32>, %sin: tensor<400x80xf32>) -> tensor<20x400x80xf32> {
  %low = tensor.extract_slice %x[0, 0, 0] [20, 400, 40] [1, 1, 1] : tensor<20x400x80xf32> to tensor<20x400x40xf32>
  %high = tensor.extract_slice %x[0, 0, 40] [20, 400, 40] [1, 1, 1] : tensor<20x400x80xf32> to tensor<20x400x40xf32>
  %minus = arith.negf %high : tensor<20x400x40xf32>
  %turned = tensor.concat dim(2) %minus, %low : (tensor<20x400x40xf32>, tensor<20x400x40xf32>) -> tensor<20x400x80xf32>
  %empty = tensor.empty() : tensor<20x400x80xf32>
  %y = linalg.generic {indexing_maps = [#all, #all, #shared, #shared, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x, %turned, %cos, %sin : tensor<20x400x80xf32>, tensor<20x400x80xf32>, tensor<400x80xf32>, tensor<400x80xf32>)
      outs(%empty : tensor<20x400x80xf32>) {
  ^bb0(%v: f32, %t: f32, %c: f32, %s: f32, %out: f32):
    %a = arith.mulf %v, %c : f32
    %b = arith.mulf %t, %s : f32
    %r = arith.addf %a, %b : f32
    linalg.yield %r : f32
  } -> tensor<20x400x80xf32>
  return %y : tensor<20x400x80xf32>
}
