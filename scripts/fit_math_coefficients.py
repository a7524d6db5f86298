#!/usr/bin/env python3
"""Derives every coefficient of lib/Math with Sollya, and writes lib/Math/Coefficients.h."""

import argparse
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath  # type: ignore[import-untyped]

HEADER = Path(__file__).resolve().parents[1] / "lib" / "Math" / "Coefficients.h"


@dataclass(frozen=True)
class Size:
    """How many terms one variant has, and how many of the first carry a second word."""

    terms: int
    wide: int = 0
    # Replaces the function or the interval of the fit, where the variants reduce differently.
    function: str = ""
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
    f32: Size
    f64: Size
    precise: Size | None = None
    # If given, the error to minimise is weight * (approximation - function).
    weight: str = ""


def odd(name: str, function: str, end: str, f32: Size, f64: Size, precise: Size) -> Fit:
    meaning = f"{function} = x + x^3 P(x^2)"
    return Fit(name, meaning, function, f"[2^-40; {end}]", "x", 3, 2, f32, f64, precise)


def stand_in(
    function: Callable[[Any], Any], low: float, high: float, terms: int, wide: int
) -> Size:
    """Fits a function of erfc, which Sollya takes minutes over, through a far better polynomial."""
    with mpmath.workdps(90):
        text = "0"
        for coefficient in mpmath.chebyfit(function, [low, high], 2 * terms + 6):
            text = f"({text}) * x + ({mpmath.nstr(coefficient, 85)})"
    return Size(terms, wide, text, f"[{low}; {high}]")


def erf_exponent(end: float, terms: int, wide: int = 0) -> Size:
    return stand_in(lambda x: -mpmath.log(mpmath.erfc(x)) / x - 1, 0, end, terms, wide)


def erfc_factor(pole: int, end: float, terms: int, wide: int = 0) -> Size:
    def factor(q: Any) -> Any:
        x = pole * (1 + q) / (1 - q)
        return ((1 + 2 * x) * mpmath.exp(x * x) * mpmath.erfc(x) - 1) * 2 / (1 + q)

    return stand_in(factor, -1, (end - pole) / (end + pole), terms, wide)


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
    Fit("Log", "2 atanh(x) = 2 x + x^3 P(x^2)", "2 * atanh(x)", "[2^-40; 0.1716]", "2 * x", 3, 2,
        Size(3), Size(7)),
    odd("LogWide", "atanh(x)", "0.1716", Size(4, 1), Size(8, 1), Size(9, 2)),
    odd("Sin", "sin(x)", "1.58", Size(4), Size(8), Size(9, 2)),
    odd("Tan", "tan(x)", "0.7855", Size(6, interval="[2^-40; 0.797]"), Size(14), Size(16, 2)),
    odd("Asin", "asin(x)", "0.5", Size(5), Size(12), Size(14, 1)),
    odd("Atan", "atan(x)", "0.5", Size(8, interval="[2^-40; 1]"), Size(12), Size(14, 1)),
    # The weight is within a third of x erfc(x) / erf(x), which turns an error in P into one in erf.
    Fit("Erf", "-log(erfc(x)) = x + x P(x)", "", "", "0", 0, 1,
        erf_exponent(4, 8), erf_exponent(6, 23), erf_exponent(6, 26, 3),
        weight="exp(-x^2) * (1 + x) / (1 + 2 * x)"),
    Fit("Erfc", "(1 + 2 x) exp(x^2) erfc(x) = 1 + t P(2 t - 1), t = x / (x + 2) or x / (x + 4)",
        "", "", "0", 0, 1,
        erfc_factor(2, 10.1, 9), erfc_factor(4, 27.3, 22), erfc_factor(4, 27.3, 24, 6)),
    Fit("Cbrt", "(1 - x)^(-2/3) = 1 + x P(x)", "(1 - x)^(-2/3)", "[-0.108; 0.108]", "1", 1, 1,
        Size(5), Size(12), Size(13, 1)),
]

# Name, meaning, value, and the bits of each piece in f32 and in f64.
SUMS = [
    ("Ln2Pieces", "log(2); a multiple of the first piece by an exponent is exact", "log(2)",
     [15, 24], [41, 53]),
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
    program = f"f = {size.function or fit.function}; I = {size.interval or fit.interval};"
    if fit.weight:
        # fpminimax takes no weight, so these coefficients are simply rounded.
        program += f"w = {fit.weight}; best = remez(f * w, {size.terms - 1}, I, w, 1e-1); p = 0;"
        for power, width in zip(powers, formats, strict=True):
            program += f"p = p + round(coeff(best, {power}), {width}, RN) * x^{power};"
    else:
        lists = ", ".join("[|" + ", ".join(map(str, items)) + "|]" for items in (powers, formats))
        program += f"w = 1 / f; p = fpminimax(f, {lists}, I, relative, floating, {fit.fixed});"
    for power in powers:
        program += f"c = coeff(p - ({fit.fixed}), {power}); h = round(c, {bits}, RN);"
        program += f"print(h); print(round(c - h, {bits}, RN));"
    program += f"print(round(dirtyinfnorm((p - f) * w, I) * 2^{bits}, 20, RN));"
    *words, error = sollya(program)
    return terms_text(words), error


def table_text(name: str, comment: str, variants: list[str]) -> str:
    return f"/// {comment}\ninline constexpr Table k{name}{{{', '.join(variants)}}};\n"


def fit_text(fit: Fit) -> str:
    sizes = [(fit.f32, 24), (fit.f64, 53)] + ([(fit.precise, 53)] if fit.precise else [])
    variants = [fit_variant(fit, size, bits) for size, bits in sizes]
    errors = ", ".join(f"{error:.2g}" for _, error in variants)
    comment = f"{fit.meaning}\n/// Errors: {errors}"
    return table_text(fit.name, comment, [text for text, _ in variants])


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
