"""Vectors with two scalable dimensions, against NumPy: in SME's tiles, and in loops elsewhere.

PLEAT_SEEDS=FIRST:END runs those programs of each kind on every target.
"""

import os
import re

import pytest
from matrix_programs import OPS, add_matrix_op, add_tile_program
from scalable_builder import Module, check

TARGETS = ["aarch64-sme", "aarch64-sve", "riscv64-v", "native"]
BATCH = len(OPS)


def cases(*usual):
    if "PLEAT_SEEDS" not in os.environ:
        return [(target, range(count)) for target, count in zip(TARGETS, usual, strict=True)]
    seeds = range(*map(int, os.environ["PLEAT_SEEDS"].split(":")))
    return [(target, seeds[at : at + BATCH]) for target in TARGETS for at in range(0, len(seeds), BATCH)]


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
    check_programs(pleat, tmp_path, target, add_matrix_op, seeds)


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
        ("f32", 8, [], [rf"fmopa\tza{tile}\.s" for tile in range(4)] + [r"ld1w\t{za", r"st1w\t{za\dv"]),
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
    assert not re.search(r"malloc|[su]mop[as]", assembly)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "%m = arith.constant dense<1.0> : !m\nfunc.call @elsewhere(%m) : (!m) -> ()",
            "<stdin>:2:1: error: cannot pass a vector with two scalable dimensions",
        ),
        (
            '%t = arith.constant 1 : i32\nllvm.call_intrinsic "llvm.aarch64.sme.zero"(%t) : (i32) -> ()',
            "<stdin>:5:1: error: cannot compile 'llvm.aarch64.sme.zero'",
        ),
    ],
)
def test_refusals(pleat, body, message):
    source = "!m = vector<[4]x[4]xf32>\nfunc.func private @elsewhere(!m)\n"
    source += f"func.func @main() {{\n{body}\nreturn\n}}"
    done = pleat("compile", "-", "-o", "f.o", "--target", "aarch64-sme", input=source, status=1)
    assert message in done.stderr
