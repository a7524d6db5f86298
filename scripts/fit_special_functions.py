#!/usr/bin/env python3
"""Derives the coefficients of each `name = poly(t, ...)` in ops/special.yaml, and writes them in.

Each is a Chebyshev interpolant, cut where its terms no longer matter in f64.
"""

import argparse
import re
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

TABLE = Path(__file__).resolve().parents[1] / "ops" / "special.yaml"
POINTS = 40
TOLERANCE = 1e-15
mp.mp.dps = 50

Function = Callable[[Any], Any]


def of(function: Function, argument: Function) -> Function:
    return lambda t: function(argument(t))


def erfinv_slope(w: Any) -> Any:
    x = mp.sqrt(-mp.expm1(-w))
    tail = -w - mp.log1p(x)
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - tail, mp.sqrt(w)) / x


def far_erfinv_slope(fourth_root: Any) -> Any:
    return erfinv_slope(fourth_root**4) / fourth_root**2


def hankel(order: Any, part: str, x: Any) -> Any:
    """P and x Q of J + iY = (P + iQ) exp(i (x - order pi / 2 - pi / 4)) sqrt(2 / (pi x))."""
    z = mp.mpc(0, -2 * x)
    both = z ** (order + 0.5) * mp.hyperu(order + 0.5, 2 * order + 1, z) / mp.sqrt(mp.pi)
    return both.real if part == "p" else both.imag * x


def scaled_k(order: Any, x: Any) -> Any:
    return mp.besselk(order, x) * mp.exp(x) * mp.sqrt(x)


def scaled_i(order: int, x: Any) -> Any:
    return mp.besseli(order, x) * mp.exp(-x) * mp.sqrt(x)


def up_to_2(t: Any) -> Any:
    return 2 * mp.sqrt(t)


def up_to_8(t: Any) -> Any:
    return mp.sqrt(32 * (t + 1))


def regular_y(order: int, x: Any) -> Any:
    """What the logarithm and the pole leave."""
    rest = mp.bessely(order, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(order, x) - order / x)
    return rest / x**order


def airy_series(derivative: int, t: Any) -> Any:
    return mp.airyai(0, derivative) * mp.hyp0f1(mp.mpf(2 + 2 * derivative) / 3, (t - 1) * 64 / 9)


def airy_wave(part: str, t: Any) -> Any:
    return hankel(mp.mpf(1) / 3, part, 7 / mp.sqrt(t)) * (1 if part == "p" else -1) / mp.sqrt(2)


THIRD, DIGAMMA_ROOT = mp.mpf(1) / 3, mp.findroot(mp.digamma, 1.5)

# fmt: off
# The entry and the name in it, the function of the polynomial's argument, and that one's range.
FITS: dict[str, tuple[Function, Any, Any]] = {
    "lgamma.near": (lambda t: mp.loggamma(t + 2) / (t * (t + 1)), -1, 1),
    "lgamma.far": (lambda t: mp.loggamma(1 / t) + (1 / t - 0.5) * (mp.log(t) + 1), 0, THIRD),
    "digamma.near": (lambda t: mp.digamma(t + 2) / (t + 2 - DIGAMMA_ROOT), -1, 1),
    "digamma.far": (lambda t: (mp.digamma(1 / t) + mp.log(t)) / t, 0, THIRD),
    "erfcx.ratio": (of(lambda x: (x + 0.5) * mp.exp(x * x) * mp.erfc(x), lambda t: 8 / (1 - t) - 4),
                    -1, 1),
    "erfinv_slope.near": (lambda t: erfinv_slope(3 * (t + 1)), -1, 1),
    "erfinv_slope.far": (lambda t: far_erfinv_slope(8 / (t + mp.mpf("4.15"))), -0.97, 0.97),
    "ndtri.tail": (lambda t: far_erfinv_slope(10 / (t + mp.mpf("2.95"))), -1.04, 1.05),
    "i0e.near": (lambda t: mp.besseli(0, 12 * mp.sqrt(t)), 0, 1),
    "i0e.far": (lambda t: scaled_i(0, 12 / t), 0, 1),
    "i1e.near": (of(lambda x: mp.besseli(1, x) / x, lambda t: 12 * mp.sqrt(t)), 0, 1),
    "i1e.far": (lambda t: scaled_i(1, 12 / t), 0, 1),
    "k0e.near": (of(lambda x: mp.besselk(0, x) + mp.log(x) * mp.besseli(0, x), up_to_2), 0, 1),
    "k0e.far": (lambda t: scaled_k(0, 4 / (t + 1)), -1, 1),
    "k1e.near": (of(lambda x: x * (mp.besselk(1, x) - mp.log(x) * mp.besseli(1, x)), up_to_2),
                 0, 1),
    "k1e.far": (lambda t: scaled_k(1, 4 / (t + 1)), -1, 1),
    **{f"hankel_{order}.{part}": (of(partial(hankel, order, part), lambda t: 8 / mp.sqrt(t)), 0, 1)
       for order in (0, 1) for part in "pq"},
    "bessel_j0.near": (of(lambda x: (mp.besselj(0, x) - 1) / x**2, up_to_8), -1, 1),
    "bessel_j1.near": (of(lambda x: mp.besselj(1, x) / x, up_to_8), -1, 1),
    "bessel_y0.near": (of(partial(regular_y, 0), up_to_8), -1, 1),
    "bessel_y1.near": (of(partial(regular_y, 1), up_to_8), -1, 1),
    "airy_ai.even": (partial(airy_series, 0), -1, 1.15),
    "airy_ai.odd": (partial(airy_series, 1), -1, 1.15),
    "airy_ai.decay": (lambda t: scaled_k(THIRD, 4 / (t + 1)) / (mp.pi * mp.sqrt(2)), -1, 1),
    "airy_ai.p": (partial(airy_wave, "p"), 0, 1),
    "airy_ai.q": (partial(airy_wave, "q"), 0, 1),
}
# fmt: on


def fit(function: Function, low: Any, high: Any) -> list[str]:
    """The coefficients, from the constant term on, with the digits that matter."""
    middle, radius = (mp.mpf(high) + low) / 2, (mp.mpf(high) - low) / 2
    angles = [mp.pi * (index + 0.5) / POINTS for index in range(POINTS)]
    values = [function(middle + radius * mp.cos(angle)) for angle in angles]
    error = TOLERANCE * min(max(abs(values[0]), 1e-2), max(abs(values[-1]), 1e-2))
    weights = [
        mp.fdot(values, (mp.cos(degree * angle) for angle in angles)) * min(degree + 1, 2) / POINTS
        for degree in range(POINTS)
    ]
    count = 1 + max(degree for degree, weight in enumerate(weights) if abs(weight) > error)
    assert count < POINTS - 4, "the series does not converge"

    # Chebyshev's recurrence, on the coefficients of polynomials in t. It starts from T(-1) = T(1).
    total, now, before = (mp.zeros(count + 1, 1) for _ in range(3))
    now[0], before[0], before[1] = 1, -middle / radius, 1 / radius
    for weight in weights[:count]:
        total += weight * now
        now, before = 2 * (mp.matrix([0, *list(now)[:-1]]) - middle * now) / radius - before, now
    words = []
    for power, term in enumerate(list(total)[:count]):
        needed = mp.log10(abs(term) * max(-low, high) ** power / error) + 3
        digits = min(max(int(needed), 1), 17)
        words.append(repr(float(mp.nstr(term, digits))).replace("e-0", "e-"))
    return words


def rewrite_entry(entry: re.Match[str]) -> str:
    def rewrite(line: re.Match[str]) -> str:
        words = ", ".join(fit(*FITS[f"{entry[1]}.{line[1]}"]))
        text = f"{line[1]} = poly({line[2]}, {words});"
        indent = " " * 6
        return textwrap.fill(
            text, 120, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
        )

    pattern = r"^ +(\w+) = poly\(((?:[^,()]|\([^()]*(?:\([^()]*\))?[^()]*\))+),[^;]*;"
    return re.sub(pattern, rewrite, entry[0], flags=re.MULTILINE)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    TABLE.write_text(re.sub(r"- name: (\w+)\n(?: {4}.*\n)+", rewrite_entry, TABLE.read_text()))


if __name__ == "__main__":
    main()
