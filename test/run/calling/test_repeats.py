"""A call on arrays like an earlier call's takes a shorter way, and must do just the same."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import pleat

SOURCE = """
func.func @scale(%a: f32, %x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %as = tensor.splat %a[%n] : tensor<?xf32>
  %y = arith.mulf %as, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
func.func @twice(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = arith.addf %x, %x : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
func.func @ones(%n: tensor<i64>) -> tensor<?xi1> {
  %count = tensor.extract %n[] : tensor<i64>
  %size = arith.index_cast %count : i64 to index
  %true = arith.constant true
  %y = tensor.splat %true[%size] : tensor<?xi1>
  return %y : tensor<?xi1>
}
func.func @pick(%x: tensor<4xf32>, %at: index) -> f32 {
  %y = tensor.extract %x[%at] : tensor<4xf32>
  return %y : f32
}
func.func @add(%sum: tensor<4xf32>, %x: tensor<4xf32>) -> (tensor<4xf32> {pleat.updates = 0}) {
  %y = arith.addf %sum, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


@pytest.fixture(scope="module")
def kernels(python_package):
    return pleat.compile(SOURCE)


def test_each_layout_gives_the_right_values_each_time(kernels):
    rows = np.arange(36, dtype=np.float32).reshape(6, 6)
    unaligned = np.ndarray((6, 6), np.float32, bytearray(145), 1)
    unaligned[...] = rows
    arrays = [rows, rows.T, rows[:3], rows[3:], rows[::-1], rows[:0], rows.astype(">f4"), unaligned]
    tensors = [torch.tensor(rows), torch.tensor(rows).T, torch.tensor(rows)._neg_view()]
    given = [x for x in [*arrays, *tensors, np.ones((40, 40), np.float32)] for _ in range(3)]
    for x, y in [(x, kernels.twice(x)) for x in given * 2]:
        assert type(y) is type(x)
        assert_array_equal(y, x + x)


def test_numbers_are_read_anew(kernels):
    x = np.float32([1, 2, 3, 4])
    for n in range(4):
        assert_array_equal(kernels.scale(n / 2, x), x * n / 2)
        assert kernels.ones(np.array(n)).tolist() == [True] * n
        assert kernels.pick(x, n) == x[n]
    with pytest.raises(pleat.KernelError, match="out of"):
        kernels.pick(x, 4)
    with pytest.raises(pleat.OperandError, match="was given float"):
        kernels.pick(x, 1.0)


def test_what_the_first_call_checked_is_checked_again(kernels):
    total, x = np.zeros(4, np.float32), np.ones(4, np.float32)
    kernels.add(total, x)
    kernels.add(total, x)
    with pytest.raises(pleat.OperandError, match="overlaps"):
        kernels.add(total, total)
    with pytest.raises(pleat.OperandError, match="masked"):
        kernels.add(total, np.ma.array(x))
    total.flags.writeable = False
    with pytest.raises(pleat.OperandError, match="read-only"):
        kernels.add(total, x)
    assert_array_equal(total, 2 * x)

    weight = torch.ones(2, 2, requires_grad=True)
    with torch.no_grad():
        kernels.twice(weight)
        kernels.twice(weight)
    with pytest.raises(pleat.OperandError, match="grad"):
        kernels.twice(weight)
    state = torch.zeros(4)
    for _ in range(3):
        version = state._version
        kernels.add(state, torch.ones(4))
        assert state._version > version
