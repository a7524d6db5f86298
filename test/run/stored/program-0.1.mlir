func.func @f(%x: tensor<?x9xf32>, %w: tensor<4x2xf32>) -> (tensor<?x2xf32>, tensor<f32>, index) {
  %c0 = arith.constant 0 : index
  %shift = arith.constant 0.25 : f32
  %like = abstract.like %x : tensor<?x9xf32>
  %any = abstract.cast %like : !abstract.tensor<?x9xf32> to !abstract.tensor<*xf32>
  %rank = abstract.rank %any : !abstract.tensor<*xf32>
  %m = abstract.dim %any, %c0 : !abstract.tensor<*xf32>
  %window = abstract.make() : !abstract.tensor<3xi8>
  %s = abstract.make(%m) : !abstract.tensor<?x4xf32>
  %sums = compute.scaled_windows {steps = [2, 1], scale = 0.5 : f32}
      ins(%window, %x, %shift : !abstract.tensor<3xi8>, tensor<?x9xf32>, f32)
      outs(%s : !abstract.tensor<?x4xf32>) -> tensor<?x4xf32>
  %p = abstract.make(%m) : !abstract.tensor<?x2xf32>
  %product = compute.matmul ins(%sums, %w : tensor<?x4xf32>, tensor<4x2xf32>)
      outs(%p : !abstract.tensor<?x2xf32>) -> tensor<?x2xf32>
  %t = abstract.materialize %p : !abstract.tensor<?x2xf32>
  %r = compute.square ins(%product : tensor<?x2xf32>) outs(%t : tensor<?x2xf32>) -> tensor<?x2xf32>
  %one = abstract.make() : !abstract.tensor<f32>
  %least = compute.net.least ins(%x : tensor<?x9xf32>) outs(%one : !abstract.tensor<f32>) -> tensor<f32>
  return %r, %least, %rank : tensor<?x2xf32>, tensor<f32>, index
}
