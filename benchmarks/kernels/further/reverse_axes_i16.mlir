!x = tensor<120x90x250xi16>
!y = tensor<250x90x120xi16>
func.func @kernel(%x: !x) -> !y {
  %empty = tensor.empty() : !y
  %y = linalg.transpose ins(%x : !x) outs(%empty : !y) permutation = [2, 1, 0]
  return %y : !y
}
