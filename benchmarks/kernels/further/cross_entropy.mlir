!logits = tensor<600x1001xf32>
!rows = tensor<600xf32>
func.func @kernel(%logits: !logits, %labels: tensor<600xi64>) -> !rows {
  %scratch = tensor.empty() : !logits
  %p = linalg.softmax dimension(1) ins(%logits : !logits) outs(%scratch : !logits) -> !logits
  %empty = tensor.empty() : !rows
  %loss = linalg.map ins(%labels : tensor<600xi64>) outs(%empty : !rows) (%label: i64, %out: f32) {
    %row = linalg.index 0 : index
    %column = arith.index_cast %label : i64 to index
    %picked = tensor.extract %p[%row, %column] : !logits
    %log = math.log %picked : f32
    %negated = arith.negf %log : f32
    linalg.yield %negated : f32
  }
  return %loss : !rows
}
