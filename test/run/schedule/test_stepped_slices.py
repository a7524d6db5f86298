"""Slices that both take steps and drop dimensions."""
# ruff: noqa: E501

import numpy as np
import pytest

SLICES = """
!whole = tensor<3x7x9x4xi32>
func.func @main(%a: !whole, %b: tensor<1x5x4xi32>) -> (tensor<1x5x4xi32>, tensor<2xi32>, !whole) {
  %kept = tensor.extract_slice %a[1, 2, 1, 0] [1, 5, 4, 1] [9, 1, 2, 8] : !whole to tensor<1x5x4xi32>
  %row = tensor.extract_slice %a[2, 3, 5, 1] [1, 1, 1, 2] [1, 1, 1, 2] : !whole to tensor<2xi32>
  %c = tensor.insert_slice %b into %a[0, 1, 0, 3] [1, 5, 4, 1] [2, 1, 2, 3] : tensor<1x5x4xi32> into !whole
  return %kept, %row, %c : tensor<1x5x4xi32>, tensor<2xi32>, !whole
}
"""


@pytest.mark.parametrize("target", ["native", "vulkan"])
def test_unit_dimensions_with_steps(run, target):
    a = np.arange(756, dtype="int32").reshape(3, 7, 9, 4)
    b = -np.arange(20, dtype="int32").reshape(1, 5, 4)
    kept, row, inserted = run(SLICES, a, b, results=3, flags=["--target", target, "--verify-each"])
    np.testing.assert_array_equal(kept, a[1:2, 2:7, 1:9:2, 0])
    np.testing.assert_array_equal(row, a[2, 3, 5, 1::2])
    a[0:1, 1:6, 0:8:2, 3] = b
    np.testing.assert_array_equal(inserted, a)
