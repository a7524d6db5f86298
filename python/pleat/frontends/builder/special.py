"""Special functions that take a loop, or the bits of a float. The others are in ops/special.yaml.

The operands of each broadcast, and have one type.
"""

import math
from collections.abc import Callable

from pleat.frontends.builder import dtypes
from pleat.frontends.builder.broadcasting import broadcast_arrays
from pleat.frontends.builder.control import while_loop
from pleat.frontends.builder.dtypes import BOOL, F64, I32
from pleat.frontends.builder.elementwise import apply, bitcast, cast, eq, ne, where, widen
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.reductions import reduce
from pleat.frontends.builder.tensor import Operand, Tensor
from pleat.frontends.builder.values import full

EPSILON = 2.0**-52
# Near x = a, igamma's loop takes about 9 sqrt(a) turns. Beyond this `a` it uses an expansion.
LARGE_SHAPE = 1e5


def _is_nan(x: Tensor) -> Tensor:
    return apply("is_nan", x, dtype=BOOL)


def polygamma(order: int | Tensor, x: Tensor) -> Tensor:
    """The derivatives of `digamma`."""
    if not isinstance(order, Tensor):
        order = full((), order, dtypes.working_type(x.dtype))
    if order.splat == 0:
        return apply("digamma", broadcast_arrays(x, order)[0])
    wide = widen(x)
    n = cast(order, wide.dtype)
    factorial = apply("exp", apply("lgamma", cast(n, F64) + 1))
    size = cast(factorial * cast(apply("zeta", n + 1, wide), F64), wide.dtype)
    y = where(eq(n % 2, 1), size, where(eq(n % 2, 0), -size, math.nan))
    return cast(
        y if order.splat is not None else where(eq(n, 0), apply("digamma", wide), y), x.dtype
    )


def _sum_gamma(a: Tensor, x: Tensor, is_series: Tensor) -> Tensor:
    """The power series of the lower function, or the continued fraction of the upper one.

    The fraction too is summed as a series, by Steed's method.
    """

    def step(state: list[Tensor]) -> list[Tensor]:
        k, ratio, term, total = state
        below = x - a + (2 * k + 1)
        ratio = 1 / (below + k * (a - k) * ratio)
        term = term * where(is_series, x / (a + k), below * ratio - 1)
        return [k + 1, ratio, term, total + term]

    def goes_on(state: list[Tensor]) -> Tensor:
        return reduce("max", apply("abs", state[2]) > state[3] * EPSILON)

    ratio = 1 / (x - a + 1)
    first = where(is_series, 1, ratio)
    total = while_loop(goes_on, step, [full((), 1, F64), ratio, first, first])[3]
    return total * apply(
        "exp", a * apply("log", x) - x - apply("lgamma", where(is_series, a + 1, a))
    )


def _expand_gamma(a: Tensor, x: Tensor, sign: int) -> Tensor:
    """The first term of Temme's uniform expansion (DLMF 8.12)."""
    excess = (x - a) / a
    eta = apply("copysign", apply("sqrt", 2 * (excess - apply("log1p", excess))), excess)
    near = (eta * (-2 / 135) + 1 / 12) * eta - 1 / 3
    factor = where(apply("abs", eta) < 1e-3, near, 1 / excess - 1 / eta)
    z = eta * apply("sqrt", a) * sign
    return apply("ndtr", -z) + apply("exp", z * z / -2) * factor * sign / apply(
        "sqrt", a * math.tau
    )


def _incomplete_gamma(a: Tensor, x: Tensor, *, upper: bool) -> Tensor:
    dtype = x.dtype
    a, x = broadcast_arrays(cast(a, F64), cast(x, F64))
    is_none, is_all = eq(x, 0) | eq(a, math.inf), eq(a, 0) | eq(x, math.inf)
    is_valid = (a >= 0) & (x >= 0) & ~(is_none & is_all & eq(a, x))
    is_summed = is_valid & ~is_none & ~is_all & (a <= LARGE_SHAPE)
    shape, place = where(is_summed, a, 1), where(is_summed, x, 2)
    is_series = place < shape + 1
    part = _sum_gamma(shape, place, is_series)
    y = where(is_series ^ upper, part, 1 - part)
    y = where(is_summed, y, _expand_gamma(a, x, 1 if upper else -1))
    y = where(is_none, int(upper), where(is_all, int(not upper), y))
    return cast(where(is_valid, y, math.nan), dtype)


def igamma(a: Tensor, x: Tensor) -> Tensor:
    """The regularized lower incomplete gamma function."""
    return _incomplete_gamma(a, x, upper=False)


def igammac(a: Tensor, x: Tensor) -> Tensor:
    """One less `igamma`."""
    return _incomplete_gamma(a, x, upper=True)


def nextafter(x: Tensor, y: Tensor) -> Tensor:
    """The neighbour of `x` in the direction of `y`."""
    integers = dtypes.integer_type(dtypes.bits(x.dtype))
    step = where(ne(x < y, x < 0), 1, -1, integers)
    least = where(y < 0, int(dtypes.limits(integers)[0]) + 1, 1, integers)
    moved = bitcast(where(eq(x, 0), least, bitcast(x, integers) + step), x.dtype)
    return where(_is_nan(x), x, where(_is_nan(y) | eq(x, y), y, moved))


def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    """A fraction from 1/2 up to 1, and an `int32` exponent. That of 0, infinity and NaN is 0."""
    wide = widen(x)
    is_ordinary = apply("is_finite", wide, dtype=BOOL) & ne(wide, 0)
    size = where(is_ordinary, apply("abs", wide), 0.5)
    # The logarithm may be rounded across an integer, so the nearest one is tested.
    nearest = apply("roundeven", apply("log2", size))
    exponent = where(apply("ldexp", size, -nearest) >= 1, nearest + 1, nearest)
    return cast(apply("ldexp", wide, -exponent), x.dtype), cast(exponent, I32)


def gcd(x: Tensor, y: Tensor) -> Tensor:
    def step(state: list[Tensor]) -> list[Tensor]:
        left, right = state
        is_done = eq(right, 0)
        return [where(is_done, left, right), apply("rem", left, where(is_done, 1, right))]

    unsigned = dtypes.integer_type(dtypes.bits(x.dtype), unsigned=True)
    start = [bitcast(apply("abs", each), unsigned) for each in broadcast_arrays(x, y)]
    return bitcast(while_loop(lambda s: reduce("max", ne(s[1], 0)), step, start)[0], x.dtype)


def lcm(x: Tensor, y: Tensor) -> Tensor:
    common = gcd(x, y)
    return apply("abs", x / where(eq(common, 0), 1, common) * y)


def _chebyshev(x: Tensor, _: Tensor, now: Tensor, before: Tensor) -> Tensor:
    return 2 * x * now - before


# The polynomial of degree 1, and that of degree k + 1 from x, k and the two before it.
_RECURRENCES: dict[str, tuple[Callable[[Tensor], Tensor], Callable[..., Tensor]]] = {
    "chebyshev_polynomial_t": (lambda x: x, _chebyshev),
    "chebyshev_polynomial_u": (lambda x: 2 * x, _chebyshev),
    "chebyshev_polynomial_v": (lambda x: 2 * x - 1, _chebyshev),
    "chebyshev_polynomial_w": (lambda x: 2 * x + 1, _chebyshev),
    "hermite_polynomial_h": (lambda x: 2 * x, lambda x, k, q, p: 2 * (x * q - k * p)),
    "hermite_polynomial_he": (lambda x: x, lambda x, k, q, p: x * q - k * p),
    "laguerre_polynomial_l": (
        lambda x: 1 - x,
        lambda x, k, q, p: ((2 * k + 1 - x) * q - k * p) / (k + 1),
    ),
    "legendre_polynomial_p": (
        lambda x: x,
        lambda x, k, q, p: ((2 * k + 1) * x * q - k * p) / (k + 1),
    ),
}


def orthogonal_polynomial(kind: str, x: Tensor, degree: Operand) -> Tensor:
    """`kind` is a name in `torch.special`. The degree is cut to an integer; below 0 it gives 0."""
    family = kind.removeprefix("shifted_")
    if family not in _RECURRENCES:
        raise Unsupported(f"there are no polynomials named {kind}")
    first, following = _RECURRENCES[family]
    degree = cast(degree, F64) if isinstance(degree, Tensor) else full((), degree, F64)
    place, n = broadcast_arrays(cast(x, F64), apply("trunc", degree))
    place = place if family == kind else 2 * place - 1
    has_value = (n >= 0) & (n < math.inf)

    def is_open(state: list[Tensor]) -> Tensor:
        return has_value & (state[0] < n) & ~_is_nan(state[1])

    def step(state: list[Tensor]) -> list[Tensor]:
        k, now, before = state
        return [k + 1, where(is_open(state), following(place, k, now, before), now), now]

    start = [full((), 1, F64), first(place), full(place.shape, 1, F64)]
    y = while_loop(lambda state: reduce("max", is_open(state)), step, start)[1]
    return cast(where(eq(n, 0), 1, where(has_value, y, 0)), x.dtype)
