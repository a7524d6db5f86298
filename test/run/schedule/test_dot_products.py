"""Products of narrow integers use the target's dot-product instructions, and stay exact."""

import numpy as np
import pytest
from support.tensor_builder import Builder

NEON = ["--target", "aarch64-neon", "--cpu", "neoverse-n1"]
SVE = ["--target", "aarch64-sve"]


def multiply(builder, left_type, right_type, depth, dynamic):
    numbers = np.random.default_rng(depth)
    factors, body = [], []
    for number, (name, shape) in enumerate([(left_type, (11, depth)), (right_type, (depth, 37))]):
        limits = np.iinfo(name)
        array = numbers.integers(limits.min, limits.max, shape, name, endpoint=True)
        array[0, 0], array[-1, -1] = limits.min, limits.max
        factors.append((array, builder.argument(array.view("int8"), [dynamic] * 2)))
        body.append(
            f"%x{number} = arith.ext{'u' if name == 'uint8' else 's'}i %a{number} : i8 to i32"
        )
    body += [
        "%p = arith.muli %x0, %x1 : i32",
        "%r = arith.addi %a2, %p : i32",
        "linalg.yield %r : i32",
    ]
    (left, x), (right, y) = factors
    init = builder.fill(7, (11, 37), [dynamic] * 2, "int32")
    maps = [["d0", "d2"], ["d2", "d1"], ["d0", "d1"]]
    expected = left.astype("int32") @ right.astype("int32") + 7
    return builder.generic(3, [x, y], [init], maps, body, [expected])[0]


@pytest.mark.parametrize("flags", [[], NEON, [*SVE, "--vector-bits", "384"]], ids=str)
def test_byte_products_are_exact(run, flags):
    builder = Builder()
    results = [
        multiply(builder, "int8", "int8", 45, dynamic=False),
        multiply(builder, "uint8", "uint8", 18, dynamic=True),
        multiply(builder, "uint8", "int8", 20, dynamic=False),
    ]
    arrays = [argument.array for argument in builder.arguments]
    values = run(builder.source(results), *arrays, results=3, flags=[*flags, "--threads", "1"])
    for value, result in zip(values, results, strict=True):
        np.testing.assert_array_equal(value, result.array, strict=True)


@pytest.mark.parametrize(
    ("flags", "element", "instruction"),
    [
        (NEON, "int8", "sdot"),
        (SVE, "uint8", "udot"),
        (["--target", "x86-64", "--cpu", "cascadelake"], "int8", "vpdpwssd"),
    ],
)
def test_instructions(pleat, tmp_path, flags, element, instruction):
    builder = Builder()
    source = builder.source([multiply(builder, element, element, 64, dynamic=False)])
    pleat("compile", "-", "-o", "k.s", "--threads", "1", *flags, input=source)
    assert instruction in (tmp_path / "k.s").read_text()
