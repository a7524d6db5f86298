"""A vector that is read from a tensor and written straight to one, with a mask on either side."""

import numpy as np
import pytest

COPIES = """
func.func @main(%a: tensor<4xi32>, %b: tensor<4xi32>, %n: index) -> (RESULTS) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant -1 : i32
  %m = vector.create_mask %n : vector<4xi1>
  %all = vector.transfer_read %a[%c0], %pad {in_bounds = [true]} : tensor<4xi32>, vector<4xi32>
  %some = vector.transfer_read %a[%c0], %pad, %m {in_bounds = [true]} : tensor<4xi32>, vector<4xi32>
  %0 = vector.transfer_write %some, %a[%c0] {in_bounds = [true]} : vector<4xi32>, tensor<4xi32>
  %1 = vector.transfer_write %some, %b[%c0] {in_bounds = [true]} : vector<4xi32>, tensor<4xi32>
  %2 = vector.transfer_write %all, %b[%c0], %m {in_bounds = [true]} : vector<4xi32>, tensor<4xi32>
  %3 = vector.mask %m {
    vector.transfer_write %all, %b[%c0] {in_bounds = [true]} : vector<4xi32>, tensor<4xi32>
  } : vector<4xi1> -> tensor<4xi32>
  return %0, %1, %2, %3 : RESULTS
}""".replace("RESULTS", ", ".join(["tensor<4xi32>"] * 4))


@pytest.mark.parametrize(
    ("lanes", "flags"), [("4", []), ("[4]", ["--target", "aarch64-sve", "--vector-bits", "128"])]
)
def test_masks_are_kept(run, lanes, flags):
    a, b = np.arange(8, dtype="int32").reshape(2, 4)
    source = COPIES.replace("vector<4x", f"vector<{lanes}x")
    results = run(source, a, b, np.int64(2), results=4, flags=flags)
    assert [result.tolist() for result in results] == [[0, 1, -1, -1]] * 2 + [[0, 1, 6, 7]] * 2
