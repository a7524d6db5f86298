"""Primitives that work on each element. Their operands have one shape, or broadcast along ones."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import ml_dtypes

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor
from pleat.frontends.jax import internals
from pleat.frontends.jax.translation import RULES, Equation, rule
from pleat.frontends.jax.values import pack, unpack

SAME_NAMES = """
    abs add and atan2 cbrt ceil cos erf erfc exp expm1 floor imag is_finite lgamma log log1p neg or
    real rsqrt sin sqrt square sub tan tanh xor zeta complex shift_left shift_right_logical
""".split()  # noqa: SIM905
TABLE_OPS = dict(zip(SAME_NAMES, SAME_NAMES, strict=True)) | {
    "add_any": "add",
    "bessel_i0e": "i0e",
    "bessel_i1e": "i1e",
    "clz": "ctlz",
    "erf_inv": "erfinv",
    "logistic": "sigmoid",
    "population_count": "ctpop",
}
WITH_COMPLEX_FORMS = ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "sign", "sinh")
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "eq": b.eq,
    "ne": b.ne,
    "igamma": b.igamma,
    "igammac": b.igammac,
    "nextafter": b.nextafter,
    "not": Tensor.__invert__,
    "polygamma": b.polygamma,
}


def _table_op(name: str, equation: Equation, *operands: Tensor, **_: Any) -> Tensor:
    if name in WITH_COMPLEX_FORMS and b.is_complex(equation.dtype):
        name = f"complex_{name}"
    return b.apply(name, *operands, dtype=equation.dtype)


def _function(function: Callable[..., Tensor], _: Equation, *operands: Tensor) -> Tensor:
    return function(*operands)


RULES.update({name: partial(_table_op, op) for name, op in TABLE_OPS.items()})
RULES.update({name: partial(_table_op, name) for name in WITH_COMPLEX_FORMS})
RULES.update({name: partial(_function, function) for name, function in FUNCTIONS.items()})


def with_sign(x: Tensor, *, unsigned: bool = False) -> Tensor:
    """The bits of `x` as an integer."""
    return b.bitcast(x, b.integer_type(b.bits(x.dtype), unsigned=unsigned))


def flip_negatives(bits: Tensor) -> Tensor:
    """Gives a float's bits its total order, in which -0 is less than 0. It is its own inverse."""
    return b.where(bits < 0, bits ^ int(b.limits(bits.dtype)[1]), bits)


@rule("lt", "le", "gt", "ge")
def compare(equation: Equation, x: Tensor, y: Tensor) -> Tensor:
    return _compare(equation.source.primitive.name, x, y)


def _compare(name: str, x: Tensor, y: Tensor) -> Tensor:
    if not b.is_complex(x.dtype):
        return b.apply(name, x, y, dtype=b.BOOL)
    by_real, by_imaginary = (_compare(name, part(x), part(y)) for part in (b.real, b.imag))
    return b.where(b.eq(b.real(x), b.real(y)), by_imaginary, by_real)


@rule("eq_to", "lt_to", "le_to")
def compare_totally(equation: Equation, *operands: Tensor) -> Tensor:
    ordered = (flip_negatives(with_sign(x)) if b.is_float(x.dtype) else x for x in operands)
    return _compare(equation.source.primitive.name.removesuffix("_to"), *ordered)


@rule("max", "min")
def extreme(equation: Equation, x: Tensor, y: Tensor) -> Tensor:
    name = equation.source.primitive.name
    if b.is_complex(x.dtype):
        return b.where(_compare("gt" if name == "max" else "lt", x, y), x, y)
    return b.apply(name, x, y)


@rule("clamp")
def clamp(_: Equation, low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    return b.apply("min", b.apply("max", x, low), high)


@rule("select_n")
def select(_: Equation, which: Tensor, *cases: Tensor) -> Tensor:
    if which.dtype == b.BOOL:
        return b.where(which, cases[-1], cases[0])
    chosen = cases[0]
    for place, case in enumerate(cases[1:], 1):
        chosen = b.where(which >= place, case, chosen)
    return chosen


@rule("mul")
def multiply(equation: Equation, x: Tensor, y: Tensor, **_: Any) -> Tensor:
    return b.cast(x, equation.dtype) * b.cast(y, equation.dtype)


@rule("mulhi")
def multiply_high(equation: Equation, x: Tensor, y: Tensor) -> list[Tensor]:
    return equation.expand(internals.multiply_high, x, y)


@rule("div", "rem")
def divide(equation: Equation, x: Tensor, y: Tensor) -> Tensor:
    """In XLA, an integer over 0 has all bits set and leaves itself, and an overflow wraps."""
    name = equation.source.primitive.name
    if not b.is_integer(x.dtype) or (y.splat is not None and int(y.splat) > 0):
        return b.apply(name, x, y)
    is_zero = is_trouble = b.eq(y, 0)
    if not b.is_unsigned(x.dtype):
        is_trouble |= b.eq(y, -1) & b.eq(x, int(b.limits(x.dtype)[0]))
    return b.where(is_zero, -1 if name == "div" else x, b.apply(name, x, b.where(is_trouble, 1, y)))


@rule("shift_right_arithmetic")
def shift_right_arithmetic(_: Equation, x: Tensor, count: Tensor) -> Tensor:
    return with_sign(x) >> with_sign(count)


@rule("pow")
def power(_: Equation, x: Tensor, y: Tensor) -> Tensor:
    return b.apply("powf", x, b.cast(y, x.dtype))


@rule("integer_pow")
def integer_power(_: Equation, x: Tensor, *, y: int) -> Tensor:
    if y == 0:
        return b.full(x.shape, 1, x.dtype)
    total = base = b.widen(x)
    for digit in f"{abs(y):b}"[1:]:
        total = total * total * base if digit == "1" else total * total
    return 1 / total if y < 0 else total


@rule("exp2")
def exp2(_: Equation, x: Tensor, **__: Any) -> Tensor:
    return b.apply("exp", x * math.log(2)) if b.is_complex(x.dtype) else b.apply("exp2", x)


@rule("digamma")
def digamma(_: Equation, x: Tensor) -> Tensor:
    return b.where(b.eq(x, 0), math.nan, b.apply("digamma", x))


@rule("conj")
def conjugate(equation: Equation, x: Tensor, **_: Any) -> Tensor:
    return b.apply("conj", b.cast(x, equation.dtype))


@rule("round")
def round_to_integer(_: Equation, x: Tensor, *, rounding_method: Any) -> Tensor:
    is_away = rounding_method == jax.lax.RoundingMethod.AWAY_FROM_ZERO
    return b.apply("round" if is_away else "roundeven", x)


@rule("convert_element_type")
def convert(equation: Equation, x: Tensor, **_: Any) -> Tensor:
    x = x if b.is_complex(equation.dtype) else b.real(x)
    return b.cast(x, equation.dtype, saturate=b.is_float(x.dtype) and b.is_integer(equation.dtype))


@rule("bitcast_convert_type")
def bitcast(equation: Equation, x: Tensor, **_: Any) -> Tensor:
    old, new = b.bits(x.dtype), b.bits(equation.dtype)
    if old != new:
        words, unsigned = with_sign(x, unsigned=True), b.integer_type(new, unsigned=True)
        x = pack(words, unsigned) if old < new else unpack(words, old // new, unsigned)
    return b.bitcast(x, equation.dtype)


@rule("reduce_precision")
def reduce_precision(_: Equation, x: Tensor, *, exponent_bits: int, mantissa_bits: int) -> Tensor:
    """Rounds to even. The narrower format has no denormal numbers."""
    y = b.widen(x)
    if (cut := ml_dtypes.finfo(y.dtype).nmant - mantissa_bits) > 0:
        bits = with_sign(y)
        y = b.bitcast((bits + ((bits >> cut) & 1) + (2 ** (cut - 1) - 1)) & -(2**cut), y.dtype)
    if exponent_bits < ml_dtypes.finfo(x.dtype).nexp:
        size, bias = b.apply("abs", y), 2 ** (exponent_bits - 1) - 1
        size = b.where(size >= 2.0 ** (bias + 1), math.inf, size)
        y = b.apply("copysign", b.where(size < 2.0 ** (1 - bias), 0, size), y)
    return b.where(b.ne(x, x), x, b.cast(y, x.dtype))
