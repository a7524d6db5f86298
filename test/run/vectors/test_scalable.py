"""Vectors with one scalable dimension, against NumPy: one binary at every vector length.

PLEAT_EXHAUSTIVE=1 runs 300 random programs of each kind, and every op on every type.
"""

import ast
import itertools
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support import scalable_ops as ops
from support.scalable_builder import Dim, Module, check
from support.scalable_movements import STEPS, add_movement, call

IS_EXHAUSTIVE = bool(os.environ.get("PLEAT_EXHAUSTIVE"))
SCALABLE = ["aarch64-sve", "riscv64-v", "aarch64-sme"]
TARGETS = [*SCALABLE, "native", "aarch64-neon"]
BATCH = 50


def batches(targets, sample, whole=300):
    """Each target has a sample of its own."""
    if not IS_EXHAUSTIVE:
        return [(each, range(n * sample, (n + 1) * sample)) for n, each in enumerate(targets)]
    return [
        (target, range(first, min(first + BATCH, whole)))
        for target in targets
        for first in range(0, whole, BATCH)
    ]


@pytest.mark.parametrize(("target", "seeds"), batches(TARGETS, 20), ids=str)
def test_movements(pleat, tmp_path, target, seeds):
    module = Module()
    for seed in seeds:
        add_movement(module, seed)
    check(module, pleat, tmp_path, target)


@pytest.mark.parametrize(("target", "numbers"), batches(TARGETS[:4], len(ops.OPS)), ids=str)
def test_ops(pleat, tmp_path, target, numbers):
    module = Module()
    for number in numbers:
        turn, kind = divmod(number, len(ops.OPS))
        ops.add_op(module, ops.OPS[kind], (turn + kind) % 3, turn)
    check(module, pleat, tmp_path, target)


@pytest.mark.parametrize("target", SCALABLE[:2])
def test_each_elementwise_op(pleat, tmp_path, target):
    module = Module()
    for number, formula in enumerate(ops.FORMULAS):
        for element in formula[1] if IS_EXHAUSTIVE else [None]:
            p = module.add("like scalars", np.random.default_rng([number, *target.encode()]))
            ops.like_scalars(p, [Dim(p.pick([1, 3, 4]), True)], formula, element)
    check(module, pleat, tmp_path, target)


@pytest.mark.parametrize("target", SCALABLE)
def test_strict_sums_keep_their_order(pleat, tmp_path, target):
    module = Module()
    for seed in range(6):
        ops.add_op(module, ops.ordered_reduction, seed % 3, f"{target} {seed}")
    check(module, pleat, tmp_path, target, "--strict-fp")


def filled(scalar, size, vscale):
    return np.full(size * vscale, scalar.data[vscale])


@pytest.mark.parametrize("target", SCALABLE[:2])
def test_types_that_trip_llvm(pleat, tmp_path, target):
    module = Module()
    rng = np.random.default_rng(0)
    for element in ["i1", "i4", "bf16", "f64"]:
        p = module.add(f"a lane of {element}, broadcast to [1]", rng)
        x = p.load([Dim(32, True)], element)
        lane = p.op(f"vector.extract {x}[26] : $T from {x.type}", (), element, lambda a: a[26], x)
        text = f"vector.broadcast {lane} : {element} to $T"
        p.store(p.op(text, [Dim(1, True)], element, partial(filled, lane, 1)))
        text = f"vector.shape_cast {x} : {x.type} to $T"
        p.store(call(p, p.op(text, [Dim(16, True), Dim(2)], element, np.ravel, x)))
    ops.masked_records(module.add("long lines of i4", rng), [Dim(1)], "i4", 3)
    for element, size in itertools.product(["i1", "i8", "i16", "f32", "i64"], [1, 2, 16]):
        p = module.add(f"constants of {element}, interleaved from [{size}]", rng)
        line, pairs = [Dim(size, True)], [Dim(2 * size, True)]
        x, y = (
            p.op(f"vector.broadcast {s} : {element} to $T", line, element, partial(filled, s, size))
            for s in (p.constant(1, element), p.constant(0, element))
        )
        text = f"vector.interleave {x}, {y} : {x.type} -> $T"
        p.store(p.op(text, pairs, element, lambda a, b: np.stack([a, b], -1), x, y))
    # This spills late, where LLVM would put the prologue.
    ops.wide_arithmetic(module.add("spills", rng), [Dim(4), Dim(1), Dim(2, True)])
    check(module, pleat, tmp_path, target)


@pytest.mark.parametrize("target", SCALABLE if IS_EXHAUSTIVE else SCALABLE[:1])
def test_large_vectors(pleat, tmp_path, target):
    module = Module()
    in_registers_only = (ops.control_flow, ops.memref_of_vectors, ops.masked_records)
    for number, make in enumerate([*(op for op in ops.OPS if op not in in_registers_only), *STEPS]):
        shape = [Dim(11), Dim(5), Dim(6)]
        shape[number % 3] = Dim(40, True)
        p = module.add(make.__name__, np.random.default_rng(number))
        if make is ops.outer_product:
            make(p, [Dim(1200, True)])
        elif make in ops.OPS:
            make(p, shape)
        else:
            x = p.load(shape, "i16")
            p.store(make(p, x) or x)
    check(module, pleat, tmp_path, target)


@pytest.mark.parametrize(
    ("flags", "vscale"),
    [
        ("--target aarch64-sve --vector-bits 384", 3),
        ("--target riscv64-v --vector-bits 256", 4),
        ("--target aarch64-sme --vector-bits 256", 2),
        ("--target x86-64", 1),
    ],
)
def test_prints_calls_threads_and_tensors(pleat, flags, vscale):
    source = Path(__file__).with_name("scalable.mlir")
    lines = pleat("run", source, "--threads", "2", *flags.split()).stdout.splitlines()
    pairs = np.arange(6 * vscale).reshape(-1, 2)
    enabled = np.zeros_like(pairs)
    enabled[:2, 0] = 1
    column = [1, 3, 9, 9][:vscale]
    expected = [
        pairs,
        enabled,
        (pairs * (1 + enabled)).T,
        pairs.sum() + np.arange(9),
        pairs + 36,
        np.c_[column],
        np.full(vscale, column[-1]),
    ]
    printed = [ast.literal_eval(line.replace("(", "[").replace(")", "]")) for line in lines]
    assert printed == [each.tolist() for each in expected]


@pytest.mark.parametrize(
    ("target", "body", "message"),
    [
        (
            "aarch64-sve",
            "%w = llvm.freeze %v : vector<[3]xf32>\nvector.print %w : vector<[3]xf32>",
            "5:6: error: cannot compile",
        ),
        (
            "riscv64-v",
            "%m = memref.alloca() {alignment = 64} : memref<vector<[3]xf32>>\n"
            "func.call @keep(%m) : (memref<vector<[3]xf32>>) -> ()",
            "5:6: error: cannot align scalable vectors on the stack",
        ),
        (
            "aarch64-sve",
            "%m = memref.get_global @all : memref<vector<[3]xf32>>\n"
            "func.call @keep(%m) : (memref<vector<[3]xf32>>) -> ()",
            "1:1: error: cannot compile a global",
        ),
    ],
)
def test_refusals(pleat, target, body, message):
    source = f"""\
memref.global "private" @all : memref<vector<[3]xf32>> = uninitialized
func.func private @keep(memref<vector<[3]xf32>>)
func.func @f(%x: f32) {{
%v = vector.broadcast %x : f32 to vector<[3]xf32>
{body}
return
}}"""
    done = pleat("compile", "-", "--target", target, "-o", "f.s", input=source, status=1)
    assert f"<stdin>:{message}" in done.stderr
