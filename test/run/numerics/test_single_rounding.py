"""Conversions round once: tried at and beside ties, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

# The bits of precision, and the least and greatest exponents that the samples get.
FORMATS = {"bf16": (8, -130, 120), "f16": (11, -20, 14), "f8E5M2": (3, -14, 14), "f32": (24, 0, 0)}


def round_exactly(number, precision, least_exponent):
    """To nearest even."""
    exponent = max(int(np.frexp(float(number))[1]) - 1, least_exponent)
    unit = Fraction(2) ** (exponent - precision + 1)
    return float(round(Fraction(number) / unit) * unit)


def converter(op, source, target, width="f64"):
    return f"""func.func @f(%x: tensor<?x{source}>) -> tensor<?x{width}> {{
      %narrow = arith.{op} %x : tensor<?x{source}> to tensor<?x{target}>
      %wide = arith.extf %narrow : tensor<?x{target}> to tensor<?x{width}>
      return %wide : tensor<?x{width}>
    }}"""


def integers_beside_ties(precision, bits, is_signed):
    numbers = [0, 1, 2 ** (bits - is_signed) - 1]
    for length in range(precision + 1, bits + 1 - is_signed):
        half = 2 ** (length - precision - 1)
        for odd in (1, 3, 2**precision - 1):
            numbers += [2 ** (length - 1) + odd * half + step for step in (-1, 0, 1)]
    numbers = [number for number in numbers if number < 2 ** (bits - is_signed)]
    return (
        [*numbers, *(-number for number in numbers), -(2 ** (bits - 1))] if is_signed else numbers
    )


@pytest.mark.parametrize(
    ("op", "bits", "target"),
    [
        *((op, bits, "bf16") for op in ("sitofp", "uitofp") for bits in (32, 64)),
        *((op, 64, "f32") for op in ("sitofp", "uitofp")),
    ],
)
def test_integers(run, op, bits, target):
    precision = FORMATS[target][0]
    numbers = integers_beside_ties(precision, bits, op == "sitofp")
    given = np.array(numbers, f"{'i' if op == 'sitofp' else 'u'}{bits // 8}").view(f"i{bits // 8}")
    [result] = run(converter(op, f"i{bits}", target), given)
    assert result.tolist() == [round_exactly(number, precision, 0) for number in numbers]


def test_integers_on_a_device(run_on_device):
    numbers = integers_beside_ties(8, 32, True)
    [result] = run_on_device(converter("sitofp", "i32", "bf16", "f32"), np.int32(numbers))
    assert result.tolist() == [round_exactly(number, 8, 0) for number in numbers]


@pytest.mark.parametrize(("target", "least"), [("bf16", -126), ("f16", -14), ("f8E5M2", -14)])
def test_doubles(run, target, least):
    precision, low, high = FORMATS[target]
    ties = np.array(
        [
            2.0**exponent + odd * 2.0 ** (max(exponent, least) - precision)
            for exponent in range(low, high)
            for odd in (1, 3)
        ]
    )
    given = np.r_[ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), 1e-300, 0]
    given = np.r_[given, -given]
    [result] = run(converter("truncf", "f64", target), np.r_[given, 1e300, -np.inf, np.nan])
    expected = [round_exactly(number, precision, least) for number in given.tolist()]
    np.testing.assert_array_equal(result, [*expected, np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("op", ["math.fma", "vector.fma"])
@pytest.mark.parametrize(
    ("target", "x", "y", "z"), [("bf16", 17, 19, 2.0**-40), ("f16", 65, 63, 2.0**-24)]
)
def test_multiply_add(run, op, target, x, y, z):
    """The product is a tie, and the addend is too small to show in an f32."""
    source = f"""!wide = vector<4xf32>
    !narrow = vector<4x{target}>
    func.func @f(%xs: tensor<3x4xf32>) -> tensor<4xf32> {{
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0.0 : f32
      %read = vector.transfer_read %xs[%c0, %c0], %zero : tensor<3x4xf32>, vector<3x4xf32>
      %all = arith.truncf %read : vector<3x4xf32> to vector<3x4x{target}>
      %x = vector.extract %all[0] : !narrow from vector<3x4x{target}>
      %y = vector.extract %all[1] : !narrow from vector<3x4x{target}>
      %z = vector.extract %all[2] : !narrow from vector<3x4x{target}>
      %sum = {op} %x, %y, %z : !narrow
      %wide = arith.extf %sum : !narrow to !wide
      %empty = tensor.empty() : tensor<4xf32>
      %r = vector.transfer_write %wide, %empty[%c0] : !wide, tensor<4xf32>
      return %r : tensor<4xf32>
    }}"""
    given = np.float32([[x, x, -x, -x], [y] * 4, [z, -z, z, -z]])
    exact = [Fraction(a) * Fraction(b) + Fraction(c) for a, b, c in given.T.tolist()]
    [result] = run(source, given)
    assert result.tolist() == [round_exactly(sum_, FORMATS[target][0], -14) for sum_ in exact]


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v3"])
@pytest.mark.parametrize(("element", "dtype"), [("f32", "float32"), ("f16", "float16")])
def test_multiply_adds_of_vectors(run, cpu, element, dtype):
    """(1 + e)(1 - e) - 1 is -e^2, and would be zero if the product were rounded."""
    source = """func.func @f(%x: !row, %y: !row, %z: !both, %m: vector<2x2xi1>)
        -> (!row, !both, !both) {
      %first = vector.extract %z[0] : !row from !both
      %a = vector.fma %x, %y, %first : !row
      %b = vector.outerproduct %x, %y, %z : !row, !row
      %c = vector.mask %m { vector.outerproduct %x, %y, %z : !row, !row } : vector<2x2xi1> -> !both
      return %a, %b, %c : !row, !both, !both
    }"""
    source = f"!row = vector<2x{element}>\n!both = vector<2x2x{element}>\n{source}"
    e = float(np.finfo(dtype).eps)
    x, y, z = np.array([1 + e, 2], dtype), np.array([1 - e, 3], dtype), np.full((2, 2), -1, dtype)
    mask = np.array([[True, False], [True, True]])
    a, b, c = run(source, x, y, z, mask, results=3, flags=["--cpu", cpu])
    exact = (np.outer(x.astype("float64"), y) + z).astype(dtype)
    assert exact[0, 0] == -e * e
    np.testing.assert_array_equal(a, exact.diagonal())
    np.testing.assert_array_equal(b, exact)
    np.testing.assert_array_equal(c, np.where(mask, exact, z))


@pytest.mark.parametrize("flags", [[], ["--target", "aarch64-neon"]], ids=str)
@pytest.mark.parametrize("narrow", ["f16", "bf16"])
def test_half_floats_convert_to_and_from_wide_integers(run, narrow, flags):
    source = f"""func.func @f(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {{
      %half = arith.truncf %x : tensor<4xf32> to tensor<4x{narrow}>
      %signed = arith.fptosi %half : tensor<4x{narrow}> to tensor<4xi128>
      %unsigned = arith.fptoui %half : tensor<4x{narrow}> to tensor<4xi128>
      %square = arith.muli %signed, %unsigned : tensor<4xi128>
      %a = arith.sitofp %square : tensor<4xi128> to tensor<4x{narrow}>
      %b = arith.uitofp %square : tensor<4xi128> to tensor<4x{narrow}>
      %c = arith.extf %a : tensor<4x{narrow}> to tensor<4xf32>
      %d = arith.extf %b : tensor<4x{narrow}> to tensor<4xf32>
      return %c, %d : tensor<4xf32>, tensor<4xf32>
    }}"""
    for result in run(source, np.float32([0, 3.5, 15, 512]), results=2, flags=flags):
        assert result.tolist() == [0, 9, 225, np.inf if narrow == "f16" else 2**18]
