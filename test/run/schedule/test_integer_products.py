"""Products with zero points, wide sums and constant bytes run on narrow instructions, exactly."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.convolutions import literal
from support.weighted_programs import program, type_of

import pleat

pytestmark = pytest.mark.usefixtures("python_package")

RANDOM = np.random.default_rng(0)
ROWS, DEPTH, COLUMNS = 23, 203, 45


def draw(dtype, *shape, limit=None):
    """The first two rows and columns are the worst for an instruction that saturates."""
    low, high = (-limit, limit) if limit else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    array = RANDOM.integers(low, high, shape, dtype, endpoint=True)
    array[0], array[:, 0], array[1], array[:, 1] = high, high, low, low
    return array


def product(x, y, zeros, sum_type="i32", kind="weight", rows=ROWS):
    """`(x - zeros[0]) @ (y - zeros[1])`. Gives the text and its weights."""
    result, data = f"tensor<{rows}x{COLUMNS}x{sum_type}>", f"tensor<{rows}x{DEPTH}xi8>"
    lines = []
    for number, (factor, zero) in enumerate(zip((x, y), zeros, strict=True)):
        lines += [
            f"%wide{number} = arith.ext{'u' if factor.dtype.kind == 'u' else 's'}i %a{number}",
            f"  : i8 to {sum_type}",
            f"%zero{number} = arith.constant {zero} : {sum_type}",
            f"%f{number} = arith.subi %wide{number}, %zero{number} : {sum_type}",
        ]
    maps = ", ".join(f"affine_map<(i, j, k) -> ({at})>" for at in ("i, k", "k, j", "i, j"))
    body = f"""
      {f"%y = {literal(y)}" if kind == "literal" else ""}
      %r = linalg.generic {{indexing_maps = [{maps}],
                            iterator_types = ["parallel", "parallel", "reduction"]}}
          ins(%x, %y : {data}, {type_of(y)}) outs(%start : {result}) {{
      ^bb0(%a0: i8, %a1: i8, %sum: {sum_type}):
        {" ".join(lines)}
        %term = arith.muli %f0, %f1 : {sum_type}
        %next = arith.addi %sum, %term : {sum_type}
        linalg.yield %next : {sum_type}
      }} -> {result}
      return %r : {result}"""
    weights = {"y": y.view(np.int8)} if kind == "weight" else {}
    more = f", %y: {type_of(y)}" if kind == "argument" else ""
    return program(weights, f"(%x: {data}, %start: {result}{more}) -> {result}", body), weights


def expect(x, y, zeros, start):
    return start + (x.astype(start.dtype) - zeros[0]) @ (y.astype(start.dtype) - zeros[1])


def instructions_of(source, **options):
    groups = pleat.explain(source, **options).groups
    return str([stage.instruction for group in groups for stage in group.stages])


@pytest.mark.parametrize(
    ("types", "zeros", "sum_type", "kind", "rows"),
    [
        (("uint8", "int8"), (0, 0), "i32", "weight", "?"),
        (("uint8", "int8"), (131, -3), "i32", "literal", ROWS),
        (("int8", "uint8"), (-7, 120), "i32", "weight", ROWS),
        (("int8", "int8"), (0, 0), "i64", "weight", ROWS),
    ],
    ids=str,
)
def test_constant_bytes_are_exact_whatever_their_size(types, zeros, sum_type, kind, rows):
    x = draw(types[0], ROWS, DEPTH)
    start = RANDOM.integers(-(2**30), 2**30, (ROWS, COLUMNS), sum_type.replace("i", "int"))
    for limit in [64, 65, None] if types[1] == "int8" else [None]:
        y = draw(types[1], DEPTH, COLUMNS, limit=limit)
        source, weights = product(x, y, zeros, sum_type, kind, rows)
        module = pleat.compile(source, weights=weights or None)
        for count in [ROWS, 1, 8] if rows == "?" else [ROWS]:
            result = module(x[:count].view(np.int8), start[:count])
            assert_array_equal(result, expect(x[:count], y, zeros, start[:count]), strict=True)
    assert "vpmaddubsw" in instructions_of(source, target="x86-64", cpu="haswell")
    assert "vpdpbusd" in instructions_of(source, target="x86-64", cpu="cascadelake")


@pytest.mark.parametrize(("cpu", "instruction"), [("neoverse-n1", "dot"), ("neoverse-v1", "mmla")])
def test_zero_points_leave_bytes_to_multiply(run, cpu, instruction):
    x, y, zeros = draw("uint8", ROWS, DEPTH), draw("int8", DEPTH, COLUMNS), (200, -100)
    start = RANDOM.integers(-99, 99, (ROWS, COLUMNS), np.int32)
    source, _ = product(x, y, zeros, kind="argument")
    flags = ["--target", "aarch64-neon", "--cpu", cpu, "--threads", "1"]
    [result] = run(source, x.view(np.int8), start, y, flags=flags)
    assert_array_equal(result, expect(x, y, zeros, start), strict=True)
    assert f"{instruction} on" in instructions_of(source, target="aarch64-neon", cpu=cpu)
