"""Arithmetic on a Vulkan device, in the types that it has and in those that Pleat emulates."""

import json
import math

import ml_dtypes
import numpy as np
import pytest
from numerics.test_math import MIXED, SPECIAL, TYPES, UNARY, assert_within, function, true_value
from support.sampling import rarely

NARROW = ["shaderFloat16", "shaderInt8", "shaderInt16"]
STORAGE = ["storageBuffer8BitAccess", "storageBuffer16BitAccess"]
WIDE = ["shaderFloat64", "shaderInt64"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def without(features):
    return [f"--device-limits={name}=0" for name in features]


def unsigned(x):
    return x.view(f"u{x.itemsize}")


def each(formula):
    """On Python's integers, which do not overflow."""
    return lambda a, b: np.array(
        [
            formula(int(x), int(y), 8 * a.itemsize) % 256**a.itemsize
            for x, y in zip(a, b, strict=True)
        ],
        unsigned(a).dtype,
    )


def signed_extreme(pick, a, b):
    """Takes -0 to be less than 0."""
    return np.where(a == b, np.where(np.signbit(a) == (pick is np.minimum), a, b), pick(a, b))


INTEGER_OPS = {
    "arith.muli A, B": np.multiply,
    "arith.subi A, B": np.subtract,
    "arith.divsi A, B": each(lambda a, b, _: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)),
    "arith.floordivsi A, B": np.floor_divide,
    "arith.remsi A, B": np.fmod,
    "arith.divui A, B": lambda a, b: unsigned(a) // unsigned(b),
    "arith.maxsi A, B": np.maximum,
    "arith.minui A, B": lambda a, b: np.minimum(unsigned(a), unsigned(b)),
    "math.absi A": lambda a, _: np.abs(a),
    "math.ctlz A": each(lambda a, _, bits: bits - (a % 2**bits).bit_length()),
    "math.cttz A": each(lambda a, _, bits: (a & -a).bit_length() - 1 if a else bits),
    "math.ctpop A": each(lambda a, _, bits: (a % 2**bits).bit_count()),
}
FLOAT_OPS = {
    "arith.addf A, B": np.add,
    "arith.mulf A, B": np.multiply,
    "arith.divf A, B": np.divide,
    "arith.remf A, B": np.fmod,
    "arith.maximumf A, B": lambda a, b: signed_extreme(np.maximum, a, b),
    "arith.minimumf A, B": lambda a, b: signed_extreme(np.minimum, a, b),
    "arith.negf A": lambda a, _: -a,
    "math.copysign A, B": np.copysign,
    "math.sqrt A": lambda a, _: np.sqrt(a),
    "math.floor A": lambda a, _: np.floor(a),
    "math.ceil A": lambda a, _: np.ceil(a),
    "math.trunc A": lambda a, _: np.trunc(a),
    "math.roundeven A": lambda a, _: np.rint(a),
    "math.round A": lambda a, _: np.trunc(a.astype("g") + np.copysign(0.5, a)).astype(a.dtype),
}


def draw_operands(name):
    """Every pair of awkward values, and random ones. Their count is no multiple of four."""
    random = np.random.default_rng(0)
    if name in TYPES:
        limits = np.finfo(TYPES[name])
        values = [*SPECIAL, 0.5, -0.5, 1.5, -2.5, 0.5 - limits.eps / 4, limits.max, limits.tiny]
        values = TYPES[name]([*values, 1 / limits.eps + 1, limits.smallest_subnormal * 3])
        more = random.normal(0, 30, (2, 101)).astype(values.dtype)
    else:
        limits = np.iinfo(f"int{name[1:]}")
        values = np.array([0, 1, -1, 2, -2, 3, -7, 40, limits.max, limits.min], limits.dtype)
        more = random.integers(limits.min, limits.max, (2, 101), limits.dtype)
    a, b = np.c_[[values.repeat(len(values)), np.tile(values, len(values))], more]
    if name not in TYPES:
        b[(b == 0) | (a == limits.min) & (b == -1)] = 5
    return a, b


@pytest.mark.parametrize(
    ("names", "lacking"),
    [
        (["i8", "i16", "f16"], [*NARROW, *STORAGE, *WIDE]),
        (["i64", "f32"], []),
        *rarely(*((["i8", "i16", "f16"], some) for some in ([], NARROW, STORAGE))),
        *rarely((["i32", "f64"], [])),
    ],
    ids=str,
)
def test_arithmetic_is_exact(run_on_device, older_lavapipe, names, lacking):
    arguments, arrays, types, lines, truths = [], [], [], [], []
    for name in names:
        a, b = draw_operands(name)
        tensor = f"tensor<{a.size}x{name}>"
        for op, truth in (FLOAT_OPS if name in TYPES else INTEGER_OPS).items():
            op = op.replace("A", f"%a{len(arrays)}").replace("B", f"%a{len(arrays) + 1}")
            lines.append(f"%r{len(types)} = {op} : {tensor}")
            types.append(tensor)
            truths.append(truth(a, b).view(a.dtype))
        arguments += [tensor] * 2
        arrays += [a, b]
    source = function(arguments, types, lines)
    results = run_on_device(source, *arrays, results=len(types), flags=without(lacking))
    for line, result, truth in zip(lines, results, truths, strict=True):
        np.testing.assert_array_equal(result, truth, line)
        assert (np.signbit(result) == np.signbit(truth))[~np.isnan(truth)].all(), line


@pytest.mark.parametrize("lacking", [[], [*NARROW, *STORAGE]], ids=["own", "emulated"])
def test_every_f16_converts_exactly(run_on_device, lacking):
    halves = np.arange(2**16, dtype="u2").view("f2")
    finite = np.unique(halves[np.isfinite(halves)]).astype("f8")
    ties = np.r_[(finite[1:] + finite[:-1]) / 2, 65520, 1e30, np.inf, np.nan]
    doubles = np.r_[ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)]
    singles = np.r_[ties, np.nextafter(ties.astype("f4"), np.float32(0))].astype("f4")
    f16, f32, f64 = (f"tensor<?xf{bits}>" for bits in (16, 32, 64))
    lines = [
        f"%r0 = arith.extf %a0 : {f16} to {f32}",
        f"%r1 = arith.truncf %a1 : {f32} to {f16}",
        f"%r2 = arith.truncf %a2 : {f64} to {f16}",
    ]
    source, arrays = function([f16, f32, f64], [f32, f16, f16], lines), [halves, singles, doubles]
    results = run_on_device(source, *arrays, results=3, flags=without(lacking))
    for result, array in zip(results, arrays, strict=True):
        np.testing.assert_array_equal(result, array.astype(result.dtype))


def test_f16_is_emulated_where_a_device_may_round_toward_zero(pleat, run_on_device, tmp_path):
    x, f32, f16 = np.linspace(-9, 9, 99, dtype="f4"), "tensor<99xf32>", "tensor<99xf16>"
    lines = [f"%h = arith.truncf %a0 : {f32} to {f16}", f"%r0 = arith.mulf %h, %h : {f16}"]
    source, flags = function([f32], [f16], lines), without(["shaderRoundingModeRTEFloat16"])
    pleat("compile", "-", "--target", "vulkan", "-o", "k.spv", *flags, input=source)
    assert "shaderFloat16" not in json.loads((tmp_path / "k.spv.json").read_text())["features"]
    np.testing.assert_array_equal(run_on_device(source, x, flags=flags)[0], x.astype("f2") ** 2)


@pytest.mark.parametrize(("name", "feature"), [("f64", "shaderFloat64"), ("i64", "shaderInt64")])
def test_wide_types_need_their_features(pleat, tmp_path, name, feature):
    tensor = f"tensor<9x{name}>"
    source = function([tensor], [tensor], [f"%r0 = arith.mul{name[0]} %a0, %a0 : {tensor}"])
    words = ["compile", "-", "--target", "vulkan", "-o", "k.spv"]
    done = pleat(*words, *without([feature]), input=source, status=1)
    assert done.stderr.startswith("<stdin>:2:")
    assert f"lacks the feature {feature}" in done.stderr
    assert not list(tmp_path.iterdir())
    pleat(*words, input=source)
    assert feature in json.loads((tmp_path / "k.spv.json").read_text())["features"]


@pytest.mark.parametrize(
    "line",
    [
        "%r0 = arith.minsi %a0, %big : index",
        "%r0 = scf.for %i = %a0 to %big step %a0 iter_args(%sum = %a0) -> index {"
        " %next = arith.xori %sum, %i : index scf.yield %next : index }",
    ],
    ids=["minimum", "loop"],
)
def test_an_index_constant_that_would_turn_negative_is_refused(pleat, line):
    source = function(["index"], ["index"], ["%big = arith.constant 3000000000 : index", line])
    done = pleat("compile", "-", "--target", "vulkan", "-o", "k.spv", input=source, status=1)
    assert "an index has 32 bits" in done.stderr


def test_an_index_is_compared_with_a_wider_constant(run_on_device):
    tensor, x = "tensor<3xindex>", np.int64([-(2**31), 0, 2**31 - 1])
    tests = {"sle": 2**48, "sgt": 3000000000, "sge": -(2**40), "eq": 2**32}
    lines = []
    for n, (test, bound) in enumerate(tests.items()):
        lines += [f"%b{n} = arith.constant dense<{bound}> : {tensor}"]
        lines += [f"%r{n} = arith.cmpi {test}, %a0, %b{n} : {tensor}"]
    results = run_on_device(function([tensor], ["tensor<3xi1>"] * 4, lines), x, results=4)
    assert [set(each) for each in results] == [{True}, {False}, {True}, {False}]


def test_an_index_constant_without_a_sign_may_fill_32_bits(run_on_device):
    tensor, x = "tensor<5xindex>", np.arange(5)
    lines = [
        f"%big = arith.constant dense<3000000001> : {tensor}",
        f"%r0 = arith.andi %a0, %big : {tensor}",
    ]
    [result] = run_on_device(function([tensor], [tensor], lines), x)
    np.testing.assert_array_equal(result, x & 3000000001)


def test_constant_zeros_are_not_folded_away(run_on_device):
    x = np.float32([*SPECIAL, 2])
    tensor, zero = f"tensor<{x.size}xf32>", np.float32(0)
    ops = {"mulf %a0, %z": x * zero, "divf %z, %a0": zero / x, "addf %a0, %z": x + zero}
    lines = [f"%z = arith.constant dense<0.0> : {tensor}"]
    lines += [f"%r{number} = arith.{op} : {tensor}" for number, op in enumerate(ops)]
    results = run_on_device(function([tensor], [tensor] * 3, lines), x, results=3)
    for result, (op, truth) in zip(results, ops.items(), strict=True):
        assert_within(result, truth, 0, op)


def test_zeros_that_a_driver_can_work_out_are_not_either(run_on_device):
    source = """func.func @f(%x: f32, %inf: f32, %nothing: bf16) -> (f32, f32, f32, f32, f32) {
      %zero = arith.constant 0.0 : f32
      %one = arith.constant 1.0 : f32
      %r:4 = affine.for %i = 0 to 3 iter_args(%a = %one, %b = %zero, %c = %one, %t = %one)
          -> (f32, f32, f32, f32) {
        %count = arith.index_cast %i : index to i32
        %real = arith.sitofp %count : i32 to f32
        %quotient = arith.divf %x, %real : f32
        %sum = arith.addf %a, %quotient : f32
        %product = arith.mulf %b, %inf : f32
        %less = arith.subf %t, %one : f32
        %scaled = arith.mulf %less, %inf : f32
        %other = arith.addf %c, %scaled : f32
        affine.yield %sum, %product, %other, %less : f32, f32, f32, f32
      }
      %narrow = arith.constant 0.0 : bf16
      %plus = arith.addf %nothing, %narrow : bf16
      %wide = arith.extf %plus : bf16 to f32
      return %r#0, %r#1, %r#2, %r#3, %wide : f32, f32, f32, f32, f32
    }"""
    arrays = [np.float32(-2), np.float32(np.inf), np.array(-0.0, ml_dtypes.bfloat16)]
    results = np.float32(run_on_device(source, *arrays, results=5))
    assert_within(results, np.float32([-np.inf, np.nan, np.nan, -2, 0]), 0, "zeros")


def test_a_constant_that_is_written_in_f64_needs_no_feature(run_on_device):
    lines = [
        "%wide = arith.constant 1.0e-5 : f64",
        "%epsilon = arith.truncf %wide : f64 to f32",
        "%r0 = arith.mulf %a0, %epsilon : f32",
    ]
    source = function(["f32"], ["f32"], lines)
    assert run_on_device(source, np.float32(2), flags=without(WIDE)) == [np.float32(2e-5)]


@pytest.mark.parametrize(
    ("name", "mode", "bound"),
    [
        ("f32", "fast", 3.5),
        *rarely(("f32", "precise", 1), ("f64", "fast", 3.5), ("f64", "precise", 1)),
    ],
)
def test_math_keeps_its_bounds(run_on_device, older_lavapipe, name, mode, bound):
    random = np.random.default_rng(0)
    wild = random.normal(size=500) * 10 ** random.uniform(-38, 38, 500)
    x = TYPES[name]([*SPECIAL, *MIXED, math.pi, *random.normal(0, 3, 500), *wild])
    ops, tensor = [*UNARY, "erf"], f"tensor<?x{name}>"
    lines = [f"%r{number} = math.{op} %a0 : {tensor}" for number, op in enumerate(ops)]
    flags = ["--math", mode, *without(WIDE if (name, mode) == ("f32", "fast") else [])]
    source = function([tensor], [tensor] * len(ops), lines)
    for op, got in zip(ops, run_on_device(source, x, results=len(ops), flags=flags), strict=True):
        assert_within(got, true_value(op, x), bound, op)
