"""Vectors with two scalable dimensions, against NumPy: in SME's tiles, and in loops elsewhere.

PLEAT_SEEDS=FIRST:END runs those programs of each kind on every target.
"""

import os
import re

import numpy as np
import pytest
from support.scalable_builder import Module, check
from support.scalable_ops import float_arithmetic

from vectors.matrix_programs import OPS, add_matrix_op, add_tile_program

TARGETS = ["aarch64-sme", "aarch64-sve", "riscv64-v", "native"]
BATCH = len(OPS)


def cases(*usual):
    if "PLEAT_SEEDS" not in os.environ:
        return [(target, range(count)) for target, count in zip(TARGETS, usual, strict=True)]
    seeds = range(*map(int, os.environ["PLEAT_SEEDS"].split(":")))
    return [
        (target, seeds[at : at + BATCH]) for target in TARGETS for at in range(0, len(seeds), BATCH)
    ]


def check_programs(pleat, folder, target, add, seeds):
    module = Module(streams=target == "aarch64-sme")
    for seed in seeds:
        add(module, seed)
    check(module, pleat, folder, target, "--verify-each")


@pytest.mark.parametrize(("target", "seeds"), cases(12, 2, 2, 2), ids=str)
def test_tile_programs(pleat, tmp_path, target, seeds):
    check_programs(pleat, tmp_path, target, add_tile_program, seeds)


@pytest.mark.parametrize(("target", "seeds"), cases(len(OPS), 4, 4, 2), ids=str)
def test_ops(pleat, tmp_path, target, seeds):
    if target == "riscv64-v":
        # qemu 7.2 crashes on its conversion to integers, which only `pleat run` works around.
        seeds = [seed for seed in seeds if OPS[seed % len(OPS)] is not float_arithmetic]
    check_programs(pleat, tmp_path, target, add_matrix_op, seeds)


@pytest.mark.parametrize(
    "flags",
    [("--cpu", "x86-64"), *(("--target", each, "--vector-bits=128") for each in TARGETS[:2])],
)
def test_each_row_is_printed_on_a_line(pleat, flags):
    source = """func.func @main() {
      %row = vector.step : vector<[2]xindex>
      %all = vector.broadcast %row : vector<[2]xindex> to vector<[3]x[2]xindex>
      %turned = vector.transpose %all, [1, 0] : vector<[3]x[2]xindex> to vector<[2]x[3]xindex>
      vector.print %turned : vector<[2]x[3]xindex>
      return
    }"""
    assert pleat("run", "-", *flags, input=source).stdout == "( 0, 0, 0 )\n( 1, 1, 1 )\n"


def test_masked_product_without_a_sum_is_zero_elsewhere(pleat):
    source = """!v = vector<[4]xf32>
    func.func @main() {
      %n = arith.constant 1 : index
      %x = arith.constant dense<3.0> : !v
      %m = vector.create_mask %n, %n : vector<[4]x[4]xi1>
      %p = vector.mask %m { vector.outerproduct %x, %x : !v, !v }
        : vector<[4]x[4]xi1> -> vector<[4]x[4]xf32>
      vector.print %p : vector<[4]x[4]xf32>
      return
    }"""
    done = pleat("run", "-", "--target", "aarch64-sme", "--vector-bits=128", input=source)
    assert done.stdout == "( 9, 0, 0, 0 )\n" + "( 0, 0, 0, 0 )\n" * 3


def test_tiles_on_threads_and_behind_a_pointer(run):
    source = product("add", "f32", 4).replace("@add", "private @add")
    source += """
    !m = memref<?x?xf32>
    func.func @main(%a: !m, %b: !m, %sums: memref<5x16x16xf32>) {
      %add = func.constant @add : (!m, !m, !m, index) -> ()
      scf.forall (%n) in (5) {
        %c16 = arith.constant 16 : index
        %zero = arith.constant 0.0 : f32
        %c = memref.alloc(%c16, %c16) : !m
        linalg.fill ins(%zero : f32) outs(%c : !m)
        func.call_indirect %add(%a, %b, %c, %n) : (!m, !m, !m, index) -> ()
        %c0 = arith.constant 0 : index
        %tile = vector.load %c[%c0, %c0] : !m, vector<[4]x[4]xf32>
        vector.store %tile, %sums[%n, %c0, %c0] : memref<5x16x16xf32>, vector<[4]x[4]xf32>
        memref.dealloc %c : !m
      }
      return
    }"""
    a, b = np.random.default_rng(0).integers(1, 9, (2, 4, 16)).astype(np.float32)
    flags = ["--target", "aarch64-sme", "--vector-bits", "512", "--threads", "2"]
    sums = run(source, a, b, np.zeros((5, 16, 16), np.float32), results=3, flags=flags)[2]
    np.testing.assert_array_equal(sums, [a[:n].T @ b[:n] for n in range(5)])


def product(name, element, side, transposes=False):
    """Adds outer products to a matrix in memory."""
    line, memory = f"vector<[{side}]x{element}>", f"memref<?x?x{element}>"
    matrix = f"vector<[{side}]x[{side}]x{element}>"
    return f"""func.func @{name}(%a: {memory}, %b: {memory}, %c: {memory}, %n: index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %old = vector.load %c[%c0, %c0] : {memory}, {matrix}
      %new = scf.for %k = %c0 to %n step %c1 iter_args(%sum = %old) -> {matrix} {{
        %x = vector.load %a[%k, %c0] : {memory}, {line}
        %y = vector.load %b[%k, %c0] : {memory}, {line}
        %next = vector.outerproduct %x, %y, %sum : {line}, {line}
        scf.yield %next : {matrix}
      }}
      %out = vector.transpose %new, {[1, 0] if transposes else [0, 1]} : {matrix} to {matrix}
      vector.store %out, %c[%c0, %c0] : {memory}, {matrix}
      return
    }}"""


@pytest.mark.parametrize(
    ("element", "side", "flags", "wanted"),
    [
        (
            "f32",
            8,
            [],
            [rf"fmopa\tza{tile}\.s" for tile in range(4)] + [r"ld1w\t{za", r"st1w\t{za\dv"],
        ),
        ("f64", 2, ["--cpu", "apple-m4"], [r"fmopa\tza0\.d", r"ld1d\t{za0h", r"st1d\t{za0v"]),
        ("i8", 16, [], [r"mla|mad", r"ld1b\t{za0h", r"st1b\t{za0v"]),
    ],
)
def test_sums_stay_in_tiles(pleat, tmp_path, element, side, flags, wanted):
    source = product("f", element, side, transposes=True)
    pleat("compile", "-", "-o", "f.s", "--target", "aarch64-sme", *flags, input=source)
    assembly = (tmp_path / "f.s").read_text()
    assert [pattern for pattern in wanted if not re.search(pattern, assembly)] == []
    # qemu 7.2 miscomputes the integer outer products.
    assert not re.search(r"[su]mop[as]", assembly)
    assert "malloc" not in assembly.partition("__pleat_call:")[0]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "%m = arith.constant dense<1.0> : !m\nfunc.call @elsewhere(%m) : (!m) -> ()",
            "<stdin>:2:1: error: cannot pass a vector with two scalable dimensions",
        ),
        (
            "%t = arith.constant 1 : i32\n"
            'llvm.call_intrinsic "llvm.aarch64.sme.zero"(%t) : (i32) -> ()',
            "<stdin>:5:1: error: cannot compile 'llvm.aarch64.sme.zero'",
        ),
    ],
)
def test_refusals(pleat, body, message):
    source = "!m = vector<[4]x[4]xf32>\nfunc.func private @elsewhere(!m)\n"
    source += f"func.func @main() {{\n{body}\nreturn\n}}"
    done = pleat("compile", "-", "-o", "f.o", "--target", "aarch64-sme", input=source, status=1)
    assert message in done.stderr
