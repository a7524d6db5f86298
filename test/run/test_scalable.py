"""Vectors with one scalable dimension, against NumPy: one binary at every vector length.

PLEAT_SCALABLE_PROGRAMS sets the number of random programs of each kind.
"""

import os

import pytest
from scalable_builder import Module, check
from scalable_movements import add_movement
from scalable_ops import OPS, add_op, ordered_reduction

TARGETS = ["aarch64-sve", "riscv64-v", "native"]
PROGRAMS = int(os.environ.get("PLEAT_SCALABLE_PROGRAMS", "0"))
BATCH = 50


def batches(count):
    return [range(first, min(first + BATCH, count)) for first in range(0, count, BATCH)]


@pytest.mark.parametrize("seeds", batches(PROGRAMS or 20), ids=str)
@pytest.mark.parametrize("target", TARGETS)
def test_movements(pleat, tmp_path, target, seeds):
    module = Module()
    for seed in seeds:
        add_movement(module, seed)
    check(module, pleat, tmp_path, target)


@pytest.mark.parametrize("numbers", batches(PROGRAMS or len(OPS)), ids=str)
@pytest.mark.parametrize("target", TARGETS)
def test_ops(pleat, tmp_path, target, numbers):
    module = Module()
    for number in numbers:
        turn, kind = divmod(number, len(OPS))
        add_op(module, OPS[kind], (turn + kind + TARGETS.index(target)) % 3, turn)
    check(module, pleat, tmp_path, target)
