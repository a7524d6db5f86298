// The cumulative sum along each row, as loops.
func.func @kernel(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %columns = tensor.dim %x, %c1 : tensor<?x?xf32>
  %empty = tensor.empty(%rows, %columns) : tensor<?x?xf32>
  %y = scf.for %i = %c0 to %rows step %c1 iter_args(%done = %empty) -> tensor<?x?xf32> {
    %row:2 = scf.for %j = %c0 to %columns step %c1 iter_args(%out = %done, %sum = %zero) -> (tensor<?x?xf32>, f32) {
      %v = tensor.extract %x[%i, %j] : tensor<?x?xf32>
      %next = arith.addf %sum, %v : f32
      %stored = tensor.insert %next into %out[%i, %j] : tensor<?x?xf32>
      scf.yield %stored, %next : tensor<?x?xf32>, f32
    }
    scf.yield %row#0 : tensor<?x?xf32>
  }
  return %y : tensor<?x?xf32>
}
