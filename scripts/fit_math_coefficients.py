#!/usr/bin/env python3
"""Derives every coefficient of lib/Math, and writes lib/Math/Coefficients.h.

Sollya fits the plain polynomials. It has no rational or weighted fit with rounded coefficients, so
those are done here with mpmath.
"""

import argparse
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

HEADER = Path(__file__).resolve().parents[1] / "lib" / "Math" / "Coefficients.h"


@dataclass(frozen=True)
class Size:
    """How many terms one variant has, and how many of the first carry a second word."""

    terms: int
    wide: int = 0
    # Replaces the interval of the fit, where the variants reduce differently.
    interval: str = ""


@dataclass(frozen=True)
class Fit:
    """function(x) = fixed + x^first * P(x^step), with the least relative error on the interval."""

    name: str
    meaning: str
    function: str
    interval: str
    fixed: str
    first: int
    step: int
    f32: Size | None
    f64: Size
    precise: Size | None = None


@dataclass(frozen=True)
class Shape:
    """One variant of a Ratio: its interval, and the terms above and below the bar."""

    start: float
    end: float
    above: int
    below: int = 0
    wide: int = 0


@dataclass(frozen=True)
class Ratio:
    """function(x) = P(x) / Q(x) with Q(0) = 1, with the least error times weight(x)."""

    name: str
    meaning: str
    function: Callable[[Any], Any]
    weight: Callable[[Any], Any]
    f32: Shape | None
    f64: Shape
    precise: Shape | None = None


def odd(name: str, function: str, end: str, f32: Size | None, *f64: Size) -> Fit:
    meaning = f"{function} = x + x^3 P(x^2)"
    return Fit(name, meaning, function, f"[2^-40; {end}]", "x", 3, 2, f32, *f64)


def erf_tangent(square: Any) -> Any:
    sine = mp.erf(mp.sqrt(square))
    return sine / mp.sqrt(1 - sine**2)


def erfc_factor(x: Any) -> Any:
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def erfc_factor_mapped(q: Any) -> Any:
    return erfc_factor(4 * (1 + q) / (1 - q))


def atan_over_x(square: Any) -> Any:
    return mp.atan(mp.sqrt(square)) / mp.sqrt(square)


# A little over log(2) / 2, since the quotient that picks the multiple of log(2) is rounded.
EXP_RANGE = "[-0.3467; 0.34671]"

# fmt: off
FITS = [
    Fit("Exp", "exp(x) = 1 + x P(x)", "exp(x)", EXP_RANGE, "1", 1, 1, Size(5), Size(11)),
    Fit("Exp2", "2^x = 1 + x P(x)", "2^x", "[-0.5; 0.5]", "1", 1, 1, Size(5), Size(11)),
    Fit("Expm1", "expm1(x) = x + x^2 P(x)", "expm1(x)", EXP_RANGE, "x", 2, 1, Size(5), Size(10)),
    Fit("Expm1Wide", "expm1(x) = x + x^2 / 2 + x^3 P(x)", "expm1(x)", EXP_RANGE, "x + x^2 / 2",
        3, 1, Size(5), Size(10)),
    odd("Sinh", "sinh(x)", "0.3467", Size(2), Size(5), Size(6, 1)),
    Fit("Cosh", "cosh(x) = 1 + x^2 P(x^2)", "cosh(x)", "[2^-40; 0.3467]", "1", 2, 2,
        Size(3), Size(5), Size(6, 1)),
    odd("Tanh", "tanh(x)", "0.17335", Size(2), Size(6), Size(7, 1)),
    Fit("Log", "2 atanh(x) = 2 x + x^3 P(x^2)", "2 * atanh(x)", "[2^-40; 0.1716]", "2 * x", 3, 2,
        Size(3), Size(7)),
    odd("LogWide", "atanh(x)", "0.1716", Size(4, 1), Size(8, 1), Size(9, 2)),
    odd("Sin", "sin(x)", "1.58", Size(4), Size(8), Size(9, 2)),
    Fit("Cot", "x cot(x) = 1 + x^2 P(x^2)", "x / tan(x)", "[2^-40; 0.7855]", "1", 2, 2,
        Size(4, interval="[2^-40; 0.797]"), Size(9), Size(10, 2)),
    odd("Asin", "asin(x)", "0.5", Size(5), Size(12), Size(14, 1)),
    odd("AtanWide", "atan(x)", "0.5", None, Size(14, 1)),
    Fit("Cbrt", "(1 - x)^(-2/3) = 1 + x P(x)", "(1 - x)^(-2/3)", "[-0.108; 0.108]", "1", 1, 1,
        Size(5), Size(12), Size(13, 1)),
]

# Each weight turns an error in the fit into the relative error of the function it serves.
RATIOS = [
    Ratio("Atan", "atan(x) = x + x^3 R(x^2)",
          lambda s: (atan_over_x(s) - 1) / s, lambda s: s / atan_over_x(s),
          Shape(0, 1, 8), Shape(0, 1, 6, 6)),
    Ratio("Erf", "tan(asin(erf(x))) = x + x P(x^2)",
          lambda s: erf_tangent(s) / mp.sqrt(s) - 1,
          lambda s: mp.sqrt(s) / erf_tangent(s) / (1 + erf_tangent(s) ** 2),
          Shape(0, 4**2, 9), Shape(0, 6**2, 28), Shape(0, 6**2, 31, wide=4)),
    Ratio("Erfc", "(1 + 2 x) exp(x^2) erfc(x) = 1 + x R(x)",
          lambda x: (erfc_factor(x) - 1) / x, lambda x: x / erfc_factor(x),
          Shape(0, 10.1, 5, 5), Shape(0, 27.3, 10, 10)),
    Ratio("ErfcWide", "(1 + 2 x) exp(x^2) erfc(x) = 1 + t P(2 t - 1) with t = x / (x + 4)",
          lambda q: (erfc_factor_mapped(q) - 1) * 2 / (1 + q),
          lambda q: (1 + q) / 2 / erfc_factor_mapped(q),
          None, Shape(-1, 0.7445, 24, wide=6)),
]

# Name, meaning, value, and the bits of each piece in f32 and in f64.
SUMS = [
    ("Ln2Pieces", "log(2); a multiple of the first piece by an exponent is exact", "log(2)",
     [15, 24], [41, 53]),
    ("Log10Of2Pieces", "log10(2), likewise", "log10(2)", [15, 24], [41, 53]),
    ("HalfPiPieces", "pi / 2, in pieces of full precision", "pi / 2", [24] * 3, [53] * 3),
    ("HalfPiShortPieces", "pi / 2; small multiples of all but the last piece are exact", "pi / 2",
     [12, 12, 12, 12, 24], [30, 30, 30, 53]),
]
# fmt: on

CONSTANTS = {
    "HalfPi": "pi / 2",
    "Ln2": "log(2)",
    "Log2E": "1 / log(2)",
    "Log10E": "1 / log(10)",
}


def sollya(program: str) -> list[float]:
    """Runs a program that prints one number a line, none with more bits than a double."""
    preamble = "verbosity = 0!; prec = 300!; display = hexadecimal!;\n"
    done = subprocess.run(
        ["sollya"],
        input=preamble + program + "\nquit;\n",
        text=True,
        capture_output=True,
        check=True,
    )
    return [float.fromhex(word) for word in done.stdout.split()]


def terms_text(words: list[float]) -> str:
    pairs = zip(words[::2], words[1::2], strict=True)
    terms = (
        "{" + ", ".join(short_hex(w) for w in ([hi, lo] if lo else [hi])) + "}" for hi, lo in pairs
    )
    return "{" + ", ".join(terms) + "}"


def short_hex(value: float) -> str:
    digits, exponent = value.hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}"


def fit_variant(fit: Fit, size: Size, bits: int) -> tuple[str, float]:
    """Gives the initializer of one variant, and its error in units of 2^-bits."""
    powers = [fit.first + fit.step * index for index in range(size.terms)]
    formats = [2 * bits] * size.wide + [bits] * (size.terms - size.wide)
    lists = ", ".join("[|" + ", ".join(map(str, items)) + "|]" for items in (powers, formats))
    program = f"f = {fit.function}; I = {size.interval or fit.interval};"
    program += f"p = fpminimax(f, {lists}, I, relative, floating, {fit.fixed});"
    for power in powers:
        program += f"c = coeff(p - ({fit.fixed}), {power}); h = round(c, {bits}, RN);"
        program += f"print(h); print(round(c - h, {bits}, RN));"
    program += f"print(round(dirtyinfnorm(p / f - 1, I) * 2^{bits}, 20, RN));"
    *words, error = sollya(program)
    return terms_text(words), error


def minimax(
    points: list[Any], values: list[Any], weights: list[Any], shape: Shape
) -> tuple[list[Any], list[Any]]:
    """Least squares on P - value * Q, again and again. Dividing by the last Q makes that the error
    of P / Q (Loeb), and stressing the points that were worst levels it (Lawson)."""
    columns = [[x**power for x in points] for power in range(shape.above)]
    for power in range(1, shape.below + 1):
        columns.append([-value * x**power for x, value in zip(points, values, strict=True)])
    stress = [mp.mpf(1)] * len(points)
    above: list[Any] = []
    below: list[Any] = [1]
    for attempt in range(20):
        scales = [
            each * (weight / value_at(below, x)) ** 2
            for each, weight, x in zip(stress, weights, points, strict=True)
        ]
        scaled = [[a * b for a, b in zip(column, scales, strict=True)] for column in columns]
        normal = mp.matrix([[mp.fdot(left, right) for right in columns] for left in scaled])
        solution = list(mp.lu_solve(normal, [mp.fdot(left, values) for left in scaled]))
        above, below = solution[: shape.above], [1, *solution[shape.above :]]
        if attempt >= 4:
            errors = errors_of(above, below, points, values, weights)
            stress = [a * b / max(errors) for a, b in zip(stress, errors, strict=True)]
    return above, below


def value_at(coefficients: list[Any], x: Any) -> Any:
    return mp.polyval(coefficients[::-1], x)


def errors_of(
    above: list[Any], below: list[Any], points: list[Any], values: list[Any], weights: list[Any]
) -> list[Any]:
    return [
        abs(value_at(above, x) / value_at(below, x) - value) * weight
        for x, value, weight in zip(points, values, weights, strict=True)
    ]


def round_terms(terms: list[Any], bits: int, wide: int) -> tuple[list[Any], str]:
    """The terms as they are stored, and their initializer."""
    words = []
    with mp.workprec(bits):
        for index, term in enumerate(terms):
            words += [float(+term), float(term - (+term)) if index < wide else 0.0]
    return [mp.mpf(hi) + lo for hi, lo in zip(words[::2], words[1::2], strict=True)], terms_text(
        words
    )


def ratio_variant(ratio: Ratio, shape: Shape, bits: int) -> tuple[str, str, float]:
    """Gives the initializers of P and Q, and the error in units of 2^-bits."""
    count = 240
    with mp.workdps(150):
        # Denser at the start than Chebyshev's points, as that is where these functions bend.
        places = [mp.sin(mp.pi / 2 * (index + 0.5) / count) ** 3 for index in range(count)]
        points = [shape.start + (shape.end - shape.start) * place for place in places]
        samples = points, list(map(ratio.function, points)), list(map(ratio.weight, points))
        best = minimax(*samples, shape)
        (above, top), (below, bottom) = (round_terms(each, bits, shape.wide) for each in best)
        error = float(max(errors_of(above, below, *samples)) * 2**bits)
    return top, bottom if shape.below else "{}", error


def table_text(name: str, comment: str, variants: Sequence[str]) -> str:
    return f"/// {comment}\ninline constexpr Table k{name}{{{', '.join(variants)}}};\n"


def with_errors(meaning: str, errors: Sequence[float]) -> str:
    return f"{meaning}\n/// Errors: " + ", ".join(f"{error:.2g}" for error in errors if error)


def fit_text(fit: Fit) -> str:
    sizes = [(fit.f32, 24), (fit.f64, 53), (fit.precise, 53)]
    variants = (fit_variant(fit, size, bits) if size else ("{}", 0.0) for size, bits in sizes)
    texts, errors = zip(*variants, strict=True)
    return table_text(fit.name, with_errors(fit.meaning, errors), texts)


def ratio_text(ratio: Ratio) -> str:
    shapes = [(ratio.f32, 24), (ratio.f64, 53), (ratio.precise, 53)]
    variants = (ratio_variant(ratio, s, bits) if s else ("{}", "{}", 0.0) for s, bits in shapes)
    above, below, errors = zip(*variants, strict=True)
    comment = with_errors(ratio.meaning, errors)
    if not ratio.f64.below:
        return table_text(ratio.name, comment, above)
    tables = ", ".join("{" + ", ".join(table) + "}" for table in (above, below))
    return f"/// {comment}\ninline constexpr Ratio k{ratio.name}{{{tables}}};\n"


def pieces_text(value: str, widths: list[int]) -> str:
    steps = (f"h = round(c, {width}, RN); print(h); print(0); c = c - h;" for width in widths)
    return terms_text(sollya(f"c = {value};" + "".join(steps)))


def digits_text(bits: int, count: int) -> str:
    step = f"h = floor(c * 2^{bits}) / 2^{bits}; print(h); print(0); c = (c - h) * 2^{bits};"
    return terms_text(sollya("prec = 2000!; c = round(2 / pi, 1900, RN);" + step * count))


def header_text() -> str:
    parts = [
        "// Written by scripts/fit_math_coefficients.py: change that script, not this file.\n"
        "// Errors are relative, in units of 2^-24 (f32) or 2^-53 (f64, precise).\n",
        "#ifndef PLEAT_MATH_COEFFICIENTS_H\n#define PLEAT_MATH_COEFFICIENTS_H\n",
        '#include "Math/Table.h"\n',
        "namespace pleat::formula {\n",
    ]
    for name, value in CONSTANTS.items():
        words = sollya(f"h = round({value}, D, RN); print(h); print(round({value} - h, D, RN));")
        parts.append(f"inline constexpr Constant k{name}{terms_text(words)[1:-1]};\n")
    for name, meaning, value, *widths in SUMS:
        parts.append(table_text(name, meaning, [pieces_text(value, each) for each in widths]))
    meaning = "2 / pi = sum of digit[j] * 2^(-j * fraction bits)"
    parts.append(table_text("TwoOverPiDigits", meaning, [digits_text(23, 9), digits_text(52, 23)]))
    parts += map(fit_text, FITS)
    parts += map(ratio_text, RATIOS)
    parts += ["} // namespace pleat::formula\n", "#endif // PLEAT_MATH_COEFFICIENTS_H\n"]
    command = ["clang-format-22", f"--assume-filename={HEADER}"]
    return subprocess.run(
        command, input="\n".join(parts), text=True, capture_output=True, check=True
    ).stdout


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    HEADER.write_text(header_text())


if __name__ == "__main__":
    main()
