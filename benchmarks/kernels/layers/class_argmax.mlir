// The likeliest of 21 classes at each pixel, channels first.
func.func @kernel(%scores: tensor<21x240x320xf32>) -> tensor<240x320xi64> {
  %lowest = arith.constant dense<0xFF800000> : tensor<240x320xf32>
  %first = arith.constant dense<0> : tensor<240x320xi64>
  %best, %found = linalg.generic {
      indexing_maps = [affine_map<(c, i, j) -> (c, i, j)>, affine_map<(c, i, j) -> (i, j)>, affine_map<(c, i, j) -> (i, j)>],
      iterator_types = ["reduction", "parallel", "parallel"]}
      ins(%scores : tensor<21x240x320xf32>) outs(%lowest, %first : tensor<240x320xf32>, tensor<240x320xi64>) {
  ^bb0(%v: f32, %most: f32, %at: i64):
    %c = linalg.index 0 : index
    %class = arith.index_cast %c : index to i64
    %greater = arith.maximumf %v, %most : f32
    %wins = arith.cmpf ogt, %v, %most : f32
    %next = arith.select %wins, %class, %at : i64
    linalg.yield %greater, %next : f32, i64
  } -> (tensor<240x320xf32>, tensor<240x320xi64>)
  return %found : tensor<240x320xi64>
}
