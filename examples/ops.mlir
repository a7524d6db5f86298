// pleat run examples/ops.mlir --ops examples/ops.yaml
func.func @main() -> tensor<2x3xf32> {
  %p = arith.constant dense<[[0.0, 0.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %q = arith.constant dense<[[0.0, 0.0], [3.0, 0.0], [6.0, 8.0]]> : tensor<3x2xf32>
  %s = abstract.make() : !abstract.tensor<2x3xf32>
  %d = compute.distances ins(%p, %q : tensor<2x2xf32>, tensor<3x2xf32>)
                         outs(%s : !abstract.tensor<2x3xf32>) -> tensor<2x3xf32>
  %r = compute.sqrt ins(%d : tensor<2x3xf32>) outs(%s : !abstract.tensor<2x3xf32>) -> tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}
