// Signed byte weights with a scale for each row, times an f32 vector.
func.func @kernel(%w: tensor<3000x2304xi8>, %scale: tensor<3000xf32>, %x: tensor<2304xf32>) -> tensor<3000xf32> {
  %zero = arith.constant dense<0.0> : tensor<3000xf32>
  %empty = tensor.empty() : tensor<3000x2304xf32>
  %real = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (i, k)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%w, %scale : tensor<3000x2304xi8>, tensor<3000xf32>) outs(%empty : tensor<3000x2304xf32>) {
  ^bb0(%byte: i8, %s: f32, %out: f32):
    %f = arith.sitofp %byte : i8 to f32
    %r = arith.mulf %f, %s : f32
    linalg.yield %r : f32
  } -> tensor<3000x2304xf32>
  %y = linalg.matvec ins(%real, %x : tensor<3000x2304xf32>, tensor<2304xf32>) outs(%zero : tensor<3000xf32>) -> tensor<3000xf32>
  return %y : tensor<3000xf32>
}
