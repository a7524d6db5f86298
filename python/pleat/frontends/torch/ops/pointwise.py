"""Elementwise ops. PyTorch promotes the operands to the result's type, but for tests."""

import math
import operator
from collections.abc import Callable
from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Operand, Tensor
from pleat.frontends.torch.elements import promote
from pleat.frontends.torch.registry import Call, translates

_SAME_NAMES = """
    acos acosh asin asinh atan atanh copysign cos cosh digamma erf erfc erfinv exp exp2 expm1 hypot
    i0 lgamma log log10 log1p log2 mish neg reciprocal relu rsqrt sigmoid silu sin sinc sinh sqrt
    tan tanh xlogy
"""
_SPECIAL_NAMES = """
    airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 entr erfcx i0e i1 i1e log_ndtr ndtr ndtri
    spherical_bessel_j0 xlog1py zeta
"""
# The ops that are one entry of the compiler's tables.
_ENTRIES = {
    **{name: name for name in _SAME_NAMES.split()},
    **{f"special_{name}": name for name in _SPECIAL_NAMES.split()},
    "fmax": "max_number",
    "fmin": "min_number",
    "fmod": "rem",
    "hardsigmoid": "hard_sigmoid",
    "hardswish": "hard_swish",
    "log_sigmoid": "log_sigmoid",
    "logaddexp": "log_add_exp",
    "remainder": "mod",
    "special_modified_bessel_i0": "i0",
    "special_modified_bessel_i1": "i1",
    "special_modified_bessel_k0": "k0",
    "special_modified_bessel_k1": "k1",
    "special_scaled_modified_bessel_k0": "k0e",
    "special_scaled_modified_bessel_k1": "k1e",
}
_OF_COMPLEX = {"cos", "exp", "expm1", "log", "log1p", "neg", "reciprocal", "rsqrt", "sigmoid"}
_OF_COMPLEX |= {"sin", "sqrt", "tan", "tanh"}
_OWN_FOR_COMPLEX = {"acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "sinh"}
_OPERATORS: dict[str, Callable[[Any, Any], Tensor]] = {
    "__and__": operator.and_,
    "__lshift__": operator.lshift,
    "__or__": operator.or_,
    "__rshift__": operator.rshift,
    "__xor__": operator.xor,
    "bitwise_and": operator.and_,
    "bitwise_left_shift": operator.lshift,
    "bitwise_or": operator.or_,
    "bitwise_right_shift": operator.rshift,
    "bitwise_xor": operator.xor,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Tensor]] = {
    "eq": b.eq,
    "ge": operator.ge,
    "gt": operator.gt,
    "le": operator.le,
    "lt": operator.lt,
    "ne": b.ne,
}
_POLYNOMIALS = [
    *(f"{s}chebyshev_polynomial_{kind}" for s in ("", "shifted_") for kind in "tuvw"),
    "hermite_polynomial_h",
    "hermite_polynomial_he",
    "laguerre_polynomial_l",
    "legendre_polynomial_p",
]


def _apply(call: Call, name: str, *operands: Operand, **attributes: Any) -> Tensor:
    converted = (call.promoted(x) if isinstance(x, Tensor) else x for x in operands)
    return b.apply(name, *converted, dtype=call.dtype, **attributes)


def scaled(x: Tensor, factor: Operand) -> Tensor:
    if isinstance(factor, Tensor):
        return x * factor.astype(x.dtype)
    return x if factor == 1 else x * factor


@translates(" ".join(_ENTRIES))
def _entry(call: Call, *operands: Operand) -> Any:
    if b.is_complex(call.dtype) and call.name in _OWN_FOR_COMPLEX:
        return _apply(call, f"complex_{call.name}", *operands)
    if b.is_complex(call.dtype) and call.name not in _OF_COMPLEX:
        return _complex_entry(call, *map(call.promoted, operands))
    if call.dtype == b.BOOL and call.name in ("fmax", "fmin"):
        return _extreme(call, *operands)
    return _apply(call, _ENTRIES[call.name], *operands)


def _complex_entry(call: Call, x: Tensor, *_: Tensor) -> Tensor:
    if call.name in ("log2", "log10"):
        return b.apply("log", x) / math.log(int(call.name[3:]))
    if call.name == "exp2":
        return b.apply("exp", x * math.log(2))
    raise b.Unsupported("its operands are complex")


@translates(" ".join(_OPERATORS))
def _bitwise(call: Call, x: Operand, y: Operand) -> Tensor:
    return _OPERATORS[call.name](call.promoted(x), call.promoted(y))


@translates("bitwise_not logical_not")
def _invert(call: Call, x: Tensor) -> Tensor:
    return ~call.promoted(x)


@translates(" ".join(_COMPARISONS))
def _compare(call: Call, x: Tensor, y: Operand) -> Tensor:
    dtype = promote(x, y)
    dtype = b.U8 if dtype == b.BOOL else dtype
    return _COMPARISONS[call.name](x.astype(dtype), y.astype(dtype) if isinstance(y, Tensor) else y)


@translates("add sub rsub")
def _add(call: Call, x: Tensor, y: Operand, alpha: Operand) -> Tensor:
    if call.dtype == b.BOOL:
        return call.promoted(x) | (call.promoted(y) & call.promoted(alpha))
    first, second = (y, x) if call.name == "rsub" else (x, y)
    name = "add" if call.name == "add" else "sub"
    if isinstance(alpha, int | float) and alpha == 1:
        return _apply(call, name, first, second)
    return b.apply(name, call.wide(first), scaled(call.wide(second), alpha))


@translates("mul")
def _multiply(call: Call, x: Tensor, y: Operand) -> Tensor:
    return _scale(call, "and" if call.dtype == b.BOOL else "mul", x, y)


def _scale(call: Call, name: str, x: Tensor, y: Operand) -> Tensor:
    """A factor or a divisor of rank 0 is not rounded to a narrow float first."""
    if isinstance(y, Tensor) and y.ndim == 0 and y.dtype != call.dtype:
        return b.apply(name, call.wide(x), y.astype(b.working_type(call.dtype)))
    return _apply(call, name, x, y)


@translates("div")
def _divide(call: Call, x: Tensor, y: Operand, rounding: str | None = None) -> Tensor:
    if rounding == "floor":
        return _floor_divide(call, x, y)
    quotient = _scale(call, "div", x, y)
    if rounding == "trunc" and b.is_float(call.dtype):
        return b.apply("trunc", quotient.astype(call.dtype))
    return quotient


@translates("floor_divide")
def _floor_divide(call: Call, x: Tensor, y: Operand) -> Tensor:
    return _apply(call, "floor_divf" if b.is_float(call.dtype) else "floor_div", x, y)


@translates("pow")
def _power(call: Call, x: Operand, y: Operand) -> Tensor:
    base = call.wide(x)
    if isinstance(y, int | float):
        if y in (0, 1, 2, 3):
            return (
                math.prod([base] * (int(y) - 1), start=base)
                if y
                else b.full(base.shape, 1, call.dtype)
            )
        if not b.is_integer(call.dtype) and y in (0.5, -0.5, -1, -2):
            name = {0.5: "sqrt", -0.5: "rsqrt"}.get(y, "reciprocal")
            return b.apply(name, base * base if y == -2 else base)
    exponent = call.wide(y)
    if call.dtype == b.BOOL:
        return base | ~exponent
    if not b.is_integer(call.dtype):
        return b.apply("powf", base, exponent)
    # A negative power of 0 is 0, as that of 2 is.
    return b.apply("ipow", b.where(b.eq(base, 0) & (exponent < 0), 2, base), exponent)


@translates("maximum minimum max.other min.other")
def _extreme(call: Call, x: Operand, y: Operand) -> Tensor:
    name = "max" if "max" in call.name else "min"
    return _bound(call, name, x, y)


def _bound(call: Call, name: str, x: Operand, y: Operand) -> Tensor:
    return _apply(call, {"max": "or", "min": "and"}[name] if call.dtype == b.BOOL else name, x, y)


@translates("clamp hardtanh")
def _clamp(call: Call, x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    if all(isinstance(end, int | float) and not math.isnan(end) for end in (low, high)):
        return _apply(call, "clamp", x, *(_within(call, end) for end in (low, high)))
    x = x if low is None else _bound(call, "max", x, _within(call, low))
    return x if high is None else _bound(call, "min", x, _within(call, high))


def _within(call: Call, end: Any) -> Any:
    if not b.is_integer(call.dtype) or not isinstance(end, int | float):
        return end
    least, most = b.limits(call.dtype)
    return min(max(end, least), most)


@translates("clamp_min")
def _clamp_min(call: Call, x: Tensor, low: Operand) -> Tensor:
    return _clamp(call, x, low, None)


@translates("clamp_max")
def _clamp_max(call: Call, x: Tensor, high: Operand) -> Tensor:
    return _clamp(call, x, None, high)


@translates("abs")
def _absolute(call: Call, x: Tensor) -> Tensor:
    is_unsigned = b.is_unsigned(x.dtype) or x.dtype == b.BOOL
    return x if is_unsigned else b.apply("abs", x, dtype=call.dtype)


@translates("ceil floor trunc round.default")
def _round(call: Call, x: Tensor) -> Tensor:
    name = "roundeven" if call.name == "round" else call.name
    return b.apply(name, x) if b.is_float(x.dtype) else x


@translates("round.decimals")
def _round_decimals(call: Call, x: Tensor, decimals: int) -> Tensor:
    if not b.is_float(x.dtype):
        return x
    x, step = b.widen(x), 10.0 ** abs(decimals)
    if decimals < 0:
        return b.apply("roundeven", x / step) * step
    return b.apply("roundeven", x * step) / step


@translates("sign sgn")
def _sign(call: Call, x: Tensor) -> Tensor:
    if b.is_complex(x.dtype):
        return b.apply("complex_sign", x)
    return x if x.dtype == b.BOOL else call.promoted(x > 0) - call.promoted(x < 0)


@translates("signbit")
def _sign_bit(call: Call, x: Tensor) -> Tensor:
    if b.is_float(x.dtype):
        return b.apply("sign_bit", x, dtype=b.BOOL)
    return x.astype(b.U8) < 0 if x.dtype == b.BOOL else x < 0


@translates("isnan isinf isfinite")
def _classify(call: Call, x: Tensor) -> Tensor:
    name = f"is_{call.name[2:]}"
    if b.is_complex(x.dtype):
        first, second = (b.apply(name, part, dtype=b.BOOL) for part in (b.real(x), b.imag(x)))
        return first & second if name == "is_finite" else first | second
    if b.is_float(x.dtype):
        return b.apply(name, x, dtype=b.BOOL)
    return b.full(x.shape, name == "is_finite", b.BOOL)


@translates("atan2")
def _atan2(call: Call, y: Tensor, x: Tensor) -> Tensor:
    return _apply(call, "atan2", y, x)


@translates("angle")
def _angle(call: Call, x: Tensor) -> Tensor:
    if b.is_complex(x.dtype):
        return _atan2(call, b.imag(x), b.real(x))
    x = call.promoted(x)
    return b.where(x < 0, math.pi, b.where(b.ne(x, x), x, 0))


@translates("where.self")
def _where(call: Call, condition: Tensor, x: Operand, y: Operand) -> Tensor:
    return b.where(condition, x, y, call.dtype)


@translates("masked_fill")
def _masked_fill(call: Call, x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return b.where(mask, value, x, call.dtype)


@translates("gelu")
def _gelu(call: Call, x: Tensor, approximation: str) -> Tensor:
    return b.apply("gelu_tanh" if approximation == "tanh" else "gelu", x)


@translates("leaky_relu")
def _leaky_relu(call: Call, x: Tensor, slope: Operand) -> Tensor:
    return _apply(call, "leaky_relu", x, slope)


@translates("elu")
def _elu(call: Call, x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    return b.apply("elu", x, alpha=float(alpha), scale=float(scale), input_scale=float(input_scale))


@translates("softplus")
def _softplus(call: Call, x: Tensor, beta: float, threshold: float) -> Tensor:
    x = b.widen(x)
    steep = scaled(x, beta)
    return b.where(steep > threshold, x, scaled(b.apply("softplus", steep), 1 / beta))


@translates("polygamma")
def _polygamma(call: Call, order: int, x: Tensor) -> Tensor:
    return b.polygamma(order, call.wide(x))


@translates("igamma igammac")
def _incomplete_gamma(call: Call, a: Tensor, x: Tensor) -> Tensor:
    return (b.igamma if call.name == "igamma" else b.igammac)(call.wide(a), call.wide(x))


@translates("gcd lcm nextafter")
def _exact(call: Call, x: Tensor, y: Tensor) -> Tensor:
    function = {"gcd": b.gcd, "lcm": b.lcm, "nextafter": b.nextafter}[call.name]
    return function(call.promoted(x), call.promoted(y))


@translates("frexp")
def _frexp(call: Call, x: Tensor) -> Any:
    return b.frexp(b.widen(x))


@translates(" ".join(f"special_{name}" for name in _POLYNOMIALS))
def _polynomial(call: Call, x: Operand, degree: Operand) -> Tensor:
    return b.orthogonal_polynomial(
        call.name.removeprefix("special_"), call.wide(x), call.wide(degree)
    )


@translates("complex")
def _complex(call: Call, re: Tensor, im: Tensor) -> Tensor:
    return b.make_complex(re, im)


@translates("polar")
def _polar(call: Call, radius: Tensor, angle: Tensor) -> Tensor:
    return b.make_complex(radius * b.apply("cos", angle), radius * b.apply("sin", angle))


@translates("real imag")
def _part(call: Call, x: Tensor) -> Tensor:
    return b.real(x) if call.name == "real" else b.imag(x)


@translates("_conj _conj_physical conj conj_physical")
def _conjugate(call: Call, x: Tensor) -> Tensor:
    return b.apply("conj", x) if b.is_complex(x.dtype) else x


@translates("_neg_view")
def _negate(call: Call, x: Tensor) -> Tensor:
    return -x


@translates("view_as_real")
def _view_as_real(call: Call, x: Tensor) -> Tensor:
    return b.stack([b.real(x), b.imag(x)], -1)


@translates("view_as_complex")
def _view_as_complex(call: Call, x: Tensor) -> Tensor:
    return b.make_complex(b.pick(x, -1, 0), b.pick(x, -1, 1))
