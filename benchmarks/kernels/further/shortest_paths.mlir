!d = tensor<250x250xf32>
func.func @kernel(%d: !d) -> !d {
  %next = linalg.generic {
      indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%d, %d : !d, !d) outs(%d : !d) {
  ^bb0(%to: f32, %from: f32, %best: f32):
    %through = arith.addf %to, %from : f32
    %shorter = arith.minnumf %through, %best : f32
    linalg.yield %shorter : f32
  } -> !d
  return %next : !d
}
