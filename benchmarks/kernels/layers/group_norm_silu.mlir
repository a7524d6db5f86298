// A diffusion model's normalization over 20 groups, with no weights, and then x * sigmoid(x).
#all = affine_map<(n, g, k) -> (n, g, k)>
#group = affine_map<(n, g, k) -> (n, g)>
func.func @kernel(%image: tensor<2x160x48x48xf32>) -> tensor<2x160x48x48xf32> {
  %count = arith.constant 18432.0 : f32
  %one = arith.constant 1.0 : f32
  %epsilon = arith.constant 1.0e-5 : f32
  %zeros = arith.constant dense<0.0> : tensor<2x20xf32>
  %shape = arith.constant dense<[2, 20, 18432]> : tensor<3xi64>
  %x = tensor.reshape %image(%shape) : (tensor<2x160x48x48xf32>, tensor<3xi64>) -> tensor<2x20x18432xf32>
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<2x20x18432xf32>) outs(%zeros : tensor<2x20xf32>) dimensions = [2]
  %squares = linalg.generic {indexing_maps = [#all, #group, #group], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %sum : tensor<2x20x18432xf32>, tensor<2x20xf32>) outs(%zeros : tensor<2x20xf32>) {
  ^bb0(%v: f32, %s: f32, %out: f32):
    %mean = arith.divf %s, %count : f32
    %d = arith.subf %v, %mean : f32
    %square = arith.mulf %d, %d : f32
    %r = arith.addf %out, %square : f32
    linalg.yield %r : f32
  } -> tensor<2x20xf32>
  %y = linalg.generic {indexing_maps = [#all, #group, #group, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x, %sum, %squares : tensor<2x20x18432xf32>, tensor<2x20xf32>, tensor<2x20xf32>) outs(%x : tensor<2x20x18432xf32>) {
  ^bb0(%v: f32, %s: f32, %q: f32, %out: f32):
    %mean = arith.divf %s, %count : f32
    %variance = arith.divf %q, %count : f32
    %safe = arith.addf %variance, %epsilon : f32
    %scale = math.rsqrt %safe : f32
    %d = arith.subf %v, %mean : f32
    %n = arith.mulf %d, %scale : f32
    %minus = arith.negf %n : f32
    %e = math.exp %minus : f32
    %below = arith.addf %e, %one : f32
    %r = arith.divf %n, %below : f32
    linalg.yield %r : f32
  } -> tensor<2x20x18432xf32>
  %whole = arith.constant dense<[2, 160, 48, 48]> : tensor<4xi64>
  %result = tensor.reshape %y(%whole) : (tensor<2x20x18432xf32>, tensor<4xi64>) -> tensor<2x160x48x48xf32>
  return %result : tensor<2x160x48x48xf32>
}
