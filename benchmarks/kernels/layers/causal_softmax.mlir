// Scores above the diagonal are masked, and the sizes are known only at run time.
func.func @kernel(%x: tensor<?x?x?xf32>) -> tensor<?x?x?xf32> {
  %lowest = arith.constant 0xFF800000 : f32
  %masked = linalg.generic {
      indexing_maps = [affine_map<(h, i, j) -> (h, i, j)>], iterator_types = ["parallel", "parallel", "parallel"]}
      outs(%x : tensor<?x?x?xf32>) {
  ^bb0(%v: f32):
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %seen = arith.cmpi ule, %j, %i : index
    %r = arith.select %seen, %v, %lowest : f32
    linalg.yield %r : f32
  } -> tensor<?x?x?xf32>
  %y = linalg.softmax dimension(2) ins(%masked : tensor<?x?x?xf32>) outs(%masked : tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
  return %y : tensor<?x?x?xf32>
}
