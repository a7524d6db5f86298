"""Products of narrow integers use the target's dot-product instructions, and stay exact."""

import numpy as np
import pytest
from support.tensor_builder import Builder

NEON = ["--target", "aarch64-neon", "--cpu", "neoverse-n1"]
MIXED = ["--target", "aarch64-neon", "--cpu", "neoverse-v1"]
SVE = ["--target", "aarch64-sve"]


def multiply(builder, left_type, right_type, depth, dynamic, left_mask=None, rows=11):
    numbers = np.random.default_rng(depth)
    factors, body = [], []
    for number, (name, shape) in enumerate([(left_type, (rows, depth)), (right_type, (depth, 37))]):
        limits = np.iinfo(name)
        array = numbers.integers(limits.min, limits.max, shape, name, endpoint=True)
        array[:2, :2], array[-2:, -2:] = limits.min, limits.max
        array[:2, -2:] = array[-2:, :2] = limits.max if number == 0 else limits.min
        factors.append((array, builder.argument(array.view(name.lstrip("u")), [dynamic] * 2)))
        extend = "arith.extui" if name == "uint8" else "arith.extsi"
        body.append(f"%x{number} = {extend} %a{number} : i{limits.bits} to i32")
    if left_mask:
        body += [f"%mask = arith.constant {left_mask} : i32", "%low = arith.andi %x0, %mask : i32"]
    body += [
        f"%p = arith.muli {'%low' if left_mask else '%x0'}, %x1 : i32",
        "%r = arith.addi %a2, %p : i32",
        "linalg.yield %r : i32",
    ]
    (left, x), (right, y) = factors
    init = builder.fill(7, (rows, 37), [dynamic] * 2, "int32")
    maps = [["d0", "d2"], ["d2", "d1"], ["d0", "d1"]]
    expected = (left.astype("int32") & (left_mask or -1)) @ right.astype("int32") + 7
    return builder.generic(3, [x, y], [init], maps, body, [expected])[0]


@pytest.mark.parametrize("flags", [[], NEON, MIXED, [*SVE, "--vector-bits", "384"]], ids=str)
def test_byte_products_are_exact(run, flags):
    builder = Builder()
    results = [
        multiply(builder, "int8", "int8", 45, dynamic=False),
        multiply(builder, "uint8", "uint8", 18, dynamic=True),
        multiply(builder, "uint8", "int8", 200, dynamic=False),
        multiply(builder, "int8", "uint8", 200, dynamic=False),
        multiply(builder, "uint8", "int8", 201, dynamic=False, left_mask=127),
    ]
    arrays = [argument.array for argument in builder.arguments]
    values = run(builder.source(results), *arrays, results=5, flags=[*flags, "--threads", "1"])
    for value, result in zip(values, results, strict=True):
        np.testing.assert_array_equal(value, result.array, strict=True)


@pytest.mark.parametrize(
    ("flags", "element", "instruction"),
    [
        (NEON, "int8", "sdot"),
        (SVE, "uint8", "udot"),
        (["--target", "x86-64", "--cpu", "cascadelake"], "int8", "vpdpbusd"),
        (["--target", "x86-64", "--cpu", "alderlake"], "uint8", "vpdpbusd"),
        (["--target", "x86-64", "--cpu", "znver5"], "int16", "vpdpwssd"),
    ],
)
def test_instructions(pleat, tmp_path, flags, element, instruction):
    builder = Builder()
    source = builder.source([multiply(builder, element, element, 64, dynamic=False)])
    pleat("compile", "-", "-o", "k.s", "--threads", "1", *flags, input=source)
    assert instruction in (tmp_path / "k.s").read_text()


@pytest.mark.parametrize(
    ("flags", "types", "left_mask", "instruction"),
    [
        (MIXED, ["uint8", "int8"], None, "usdot"),
        (MIXED, ["int8", "uint8"], None, "usdot"),
        (["--cpu", "haswell"], ["uint8", "int8"], 127, "vpmaddubsw"),
        # 2 x 255 x -128 would saturate.
        (["--cpu", "haswell"], ["uint8", "int8"], None, "vpmaddwd"),
    ],
)
def test_the_ranges_choose_the_row_of_the_table(
    pleat, explain, tmp_path, flags, types, left_mask, instruction
):
    builder = Builder()
    source = builder.source([multiply(builder, *types, 200, dynamic=False, left_mask=left_mask)])
    assert explain(source, *flags)["groups"][0]["plan"]["instruction"] == instruction
    pleat("compile", "-", "-o", "k.s", *flags, input=source)
    # The form that takes its unsigned bytes from one lane has a name of its own.
    assert instruction in (tmp_path / "k.s").read_text().replace("sudot", "usdot")


@pytest.mark.parametrize(
    ("types", "depth", "dynamic", "instruction"),
    [
        (["int8", "int8"], 203, False, "smmla"),
        (["uint8", "uint8"], 196, True, "ummla"),
        (["uint8", "int8"], 200, False, "usmmla"),
        (["int8", "uint8"], 201, True, "usmmla"),
    ],
)
def test_larger_products_multiply_blocks(run, explain, types, depth, dynamic, instruction):
    builder = Builder()
    result = multiply(builder, *types, depth, dynamic, rows=301)
    source, arrays = builder.source([result]), [argument.array for argument in builder.arguments]
    assert explain(source, *MIXED)["groups"][0]["plan"]["instruction"] == instruction
    np.testing.assert_array_equal(run(source, *arrays, flags=MIXED)[0], result.array, strict=True)


NIBBLES = """func.func @f(%w: tensor<5x9xDEPTHxi8>, %x: tensor<9xDEPTHxi8>, %y: tensor<9xDEPTHxi8>,
             %start: tensor<5x9xi32>) -> tensor<5x9xi32> {
  %mask = arith.constant 15 : i8
  %four = arith.constant 4 : i8
  %sums = linalg.generic {iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
      affine_map<(i, j, k) -> (i, j, k)>, affine_map<(i, j, k) -> (j, k)>,
      affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>]}
      ins(%w, %x, %y : tensor<5x9xDEPTHxi8>, tensor<9xDEPTHxi8>, tensor<9xDEPTHxi8>)
      outs(%start : tensor<5x9xi32>) {
  ^bb0(%both: i8, %a: i8, %b: i8, %sum: i32):
    %low = arith.andi %both, %mask : i8
    %high = arith.SHIFT %both, %four : i8
    %0 = arith.extsi %low : i8 to i32
    %1 = arith.extsi %high : i8 to i32
    %2 = arith.extsi %a : i8 to i32
    %3 = arith.extsi %b : i8 to i32
    %4 = arith.muli %0, %2 : i32
    %5 = arith.muli %3, %1 : i32
    %6 = arith.addi %4, %5 : i32
    %7 = arith.addi %sum, %6 : i32
    linalg.yield %7 : i32
  } -> tensor<5x9xi32>
  return %sums : tensor<5x9xi32>
}"""


@pytest.mark.parametrize(
    ("flags", "shift", "depth", "instruction"),
    [
        (["--cpu", "haswell"], "shrui", "16", "vpmaddwd"),
        (["--cpu", "haswell"], "shrui", "77", "vpmaddubsw"),
        (["--cpu", "haswell"], "shrsi", "?", "vpmaddwd"),
        (NEON, "shrsi", "77", "sdot"),
    ],
)
def test_sums_along_the_lanes_use_them_too(run, explain, flags, shift, depth, instruction):
    source = NIBBLES.replace("DEPTH", depth).replace("SHIFT", shift)
    [stage] = explain(source, *flags)["groups"][0]["stages"]
    assert stage["instruction"].startswith(instruction)
    numbers, terms = np.random.default_rng(0), 77 if depth == "?" else int(depth)
    w, (x, y) = (numbers.integers(-128, 128, (n, 9, terms), "i1") for n in (5, 2))
    w[0], x[0], y[0] = -1, -128, -128
    high = (w.view("u1") if shift == "shrui" else w).astype("i4") >> 4
    expected = ((w & 15).astype("i4") * x + high * y).sum(-1) + 3
    [actual] = run(source, w, x, y, np.full((5, 9), 3, "i4"), flags=flags)
    np.testing.assert_array_equal(actual, expected)
