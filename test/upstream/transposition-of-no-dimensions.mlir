// The verifier reads out of bounds, and then crashes or hangs.
// Avoided in: lib/Driver/Parse.cpp
// Pleat: 3
func.func @main() {
  %three = arith.constant dense<3> : tensor<i32>
  %empty = tensor.empty() : tensor<i32>
  %same = linalg.transpose ins(%three : tensor<i32>) outs(%empty : tensor<i32>) permutation = []
  %r = tensor.extract %same[] : tensor<i32>
  vector.print %r : i32
  return
}
