"""Masks with a part that is off, which LLVM learns only as it picks instructions."""

import numpy as np

READ = """
#turned = affine_map<(d0, d1) -> (d1, d0)>
func.func @main(%a: tensor<?x?xi64>, %i: index, %j: index) -> tensor<4x4xi64> {
  %c0 = arith.constant 0 : index
  %pad = arith.constant -1 : i64
  %mask = vector.constant_mask [3, 2] : vector<4x4xi1>
  %v = vector.transfer_read %a[%i, %j], %pad, %mask {permutation_map = #turned}
      : tensor<?x?xi64>, vector<4x4xi64>
  %empty = tensor.empty() : tensor<4x4xi64>
  %r = vector.transfer_write %v, %empty[%c0, %c0] : vector<4x4xi64>, tensor<4x4xi64>
  return %r : tensor<4x4xi64>
}
"""


def test_a_row_that_is_masked_off_is_not_read(run):
    a, expected = np.arange(36).reshape(6, 6), np.full((4, 4), -1)
    expected[:3, :2] = a[1:4, :2]
    [result] = run(READ, a, np.int64(1), np.int64(0), flags=["--cpu", "x86-64-v3"])
    np.testing.assert_array_equal(result, expected.T)
