// The sum of 24 rows of a table, for each of 900 lists of indices.
func.func @kernel(%table: tensor<20000x96xf32>, %ids: tensor<900x24xi64>) -> tensor<900x96xf32> {
  %zeros = arith.constant dense<0.0> : tensor<900x96xf32>
  %empty = tensor.empty() : tensor<900x24x96xf32>
  %rows = linalg.generic {
      indexing_maps = [affine_map<(b, k, d) -> (b, k)>, affine_map<(b, k, d) -> (b, k, d)>],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%ids : tensor<900x24xi64>) outs(%empty : tensor<900x24x96xf32>) {
  ^bb0(%id: i64, %out: f32):
    %row = arith.index_cast %id : i64 to index
    %d = linalg.index 2 : index
    %v = tensor.extract %table[%row, %d] : tensor<20000x96xf32>
    linalg.yield %v : f32
  } -> tensor<900x24x96xf32>
  %y = linalg.reduce { arith.addf } ins(%rows : tensor<900x24x96xf32>) outs(%zeros : tensor<900x96xf32>) dimensions = [1]
  return %y : tensor<900x96xf32>
}
