"""PyTorch's symbolic numbers, which are SymPy expressions, as the builder's values.

An integer is a size, a truth value is a size that is 0 or 1, and a float is a `float64` of rank 0.
"""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import reduce
from typing import Any

import torch

from pleat.frontends import builder as b
from pleat.frontends.builder import sizes

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# A size times a multiple of one over this is exact in a float.
MAX_EXACT_DENOMINATOR = 1024


def expression(number: Any) -> Any:
    return number.node.expr


def limits(interval: Any, least: int, most: int) -> tuple[int, int]:
    """The ends of one of PyTorch's ranges, which may be infinite."""
    low = int(interval.lower) if interval.lower > least else least
    return low, int(interval.upper) if interval.upper < most else most


def excludes_one_size(condition: Any) -> bool:
    """Whether a condition has the form `size != number`, or is `size > 1`."""
    operation, number = getattr(condition, "rel_op", None), getattr(condition, "rhs", None)
    return (operation, number) in ((">", 1), (">=", 2)) or (
        operation == "!=" and bool(number and number.is_Integer)
    )


def _as_float(value: Any) -> b.Tensor:
    return b.full((), value, b.F64)


def _as_size(value: b.Tensor) -> b.Size:
    return b.to_sizes(value if value.dtype == b.BOOL else b.cast(value, b.I64, saturate=True))[0]


def _is_float(*values: Any) -> bool:
    return any(isinstance(value, b.Tensor | float) for value in values)


def _at_most(left: Any, right: Any) -> b.Size:
    if _is_float(left, right):
        return _as_size(_as_float(left) <= _as_float(right))
    return sizes.maximum(sizes.minimum(right - left, 0), -1) + 1


def _less(left: Any, right: Any) -> b.Size:
    if _is_float(left, right):
        return _as_size(_as_float(left) < _as_float(right))
    return 1 - _at_most(right, left)


def _equal(left: Any, right: Any) -> b.Size:
    return sizes.minimum(_at_most(left, right), _at_most(right, left))


def _folding(on_sizes: Callable[..., Any], name: str) -> Callable[..., Any]:
    def fold(*values: Any) -> Any:
        if _is_float(*values):
            return reduce(lambda x, y: b.apply(name, x, y), map(_as_float, values))
        return reduce(on_sizes, values)

    return fold


def _on_floats(name: str) -> Callable[..., b.Tensor]:
    return lambda *values: b.apply(name, *map(_as_float, values))


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, int) and exponent >= 0 and not _is_float(base):
        return b.product([base] * exponent)
    if _is_float(base, exponent):
        return _on_floats("powf")(base, exponent)
    return _as_size(b.apply("ipow", b.full((), base, b.I64), exponent))


def _choose(*choices: tuple[Any, b.Size]) -> Any:
    (value, holds), *others = choices
    if not others:
        return value
    other = _choose(*others)
    if _is_float(value, other):
        return b.where(b.full((), holds, b.BOOL), _as_float(value), _as_float(other))
    return other + holds * (value - other)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Abs": lambda x: b.apply("abs", x) if _is_float(x) else sizes.maximum(x, -x),
    "Add": _folding(operator.add, "add"),
    "And": _folding(sizes.minimum, "min"),
    "CleanDiv": operator.floordiv,
    "Equality": _equal,
    "ExprCondPair": lambda value, holds: (value, holds),
    "FloatPow": _on_floats("powf"),
    "FloatTrueDiv": _on_floats("div"),
    "FloorDiv": operator.floordiv,
    "GreaterThan": lambda x, y: _at_most(y, x),
    "Identity": lambda x: x,
    "IntTrueDiv": _on_floats("div"),
    "LessThan": _at_most,
    "Max": _folding(sizes.maximum, "max"),
    "Min": _folding(sizes.minimum, "min"),
    "Mod": operator.mod,
    "Mul": _folding(operator.mul, "mul"),
    "Not": lambda x: 1 - x,
    "Or": _folding(sizes.maximum, "max"),
    "Piecewise": _choose,
    "Pow": _power,
    "PowByNatural": _power,
    "PythonMod": operator.mod,
    "StrictGreaterThan": lambda x, y: _less(y, x),
    "StrictLessThan": _less,
    "ToFloat": _as_float,
    "TruncToFloat": _on_floats("trunc"),
    "Unequality": lambda x, y: 1 - _equal(x, y),
}
_ROUNDINGS = {
    "CeilToInt": "ceil",
    "FloorToInt": "floor",
    "RoundToInt": "roundeven",
    "TruncToInt": "trunc",
}


class Symbols:
    """The values of PyTorch's symbols in the region that is being built."""

    def __init__(self) -> None:
        self.values: dict[Any, Any] = {}

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer, self.values = self.values, dict(self.values)
        try:
            yield
        finally:
            self.values = outer

    def unknown(self, expr: Any) -> list[Any]:
        return sorted((s for s in expr.free_symbols if s not in self.values), key=str)

    def knows(self, number: Any) -> bool:
        return not isinstance(number, SYMBOLIC) or not self.unknown(expression(number))

    def number(self, number: Any) -> Any:
        return self.evaluate(expression(number)) if isinstance(number, SYMBOLIC) else number

    def shape(self, fake: torch.Tensor) -> b.Shape:
        return tuple(map(self.number, fake.shape))

    def evaluate(self, expr: Any) -> Any:
        name = type(expr).__name__
        if expr.is_Symbol:
            if expr not in self.values:
                raise b.Unsupported(f"nothing gives the size '{expr}' its value")
            return self.values[expr]
        if expr.is_Atom:
            is_truth = name in ("BooleanTrue", "BooleanFalse")
            return int(bool(expr)) if is_truth else int(expr) if expr.is_Integer else float(expr)
        if name in _ROUNDINGS:
            return self._round(_ROUNDINGS[name], expr.args[0])
        if name.startswith("OpaqueUnaryFn_"):
            return _on_floats(name.partition("_")[2])(self.evaluate(expr.args[0]))
        if name not in _FUNCTIONS:
            raise b.Unsupported(f"the size {expr} cannot be computed")
        return _FUNCTIONS[name](*map(self.evaluate, expr.args))

    def _round(self, rounding: str, expr: Any) -> b.Size:
        """The usual cases stay among integers, where the compiler can reason about them."""
        numerator, denominator = self._as_fraction(expr)
        if numerator is not None and sizes.surely_at_most(1, denominator):
            if rounding == "ceil":
                return sizes.ceil_divide(numerator, denominator)
            if rounding == "floor" or (rounding == "trunc" and sizes.surely_at_most(0, numerator)):
                return numerator // denominator
        return _as_size(_on_floats(rounding)(self.evaluate(expr)))

    def _as_fraction(self, expr: Any) -> tuple[b.Size | None, b.Size]:
        if type(expr).__name__ == "IntTrueDiv":
            return self.evaluate(expr.args[0]), self.evaluate(expr.args[1])
        factor, rest = expr.as_coeff_Mul()
        if type(rest).__name__ == "ToFloat" and math.isfinite(factor):
            ratio = Fraction(float(factor))
            if ratio.denominator <= MAX_EXACT_DENOMINATOR:
                return self.evaluate(rest.args[0]) * ratio.numerator, ratio.denominator
        return None, 1

    def learn(self, number: Any, value: Any) -> None:
        """Gives a size that depends on data its `value`, and checks what PyTorch assumed of it."""
        if self.knows(number):
            return
        expr, graph = expression(number), b.current()
        symbol, *others = self.unknown(expr)
        if not isinstance(number, torch.SymInt):
            self.values[symbol] = value
        elif not others and (factor := expr.coeff(symbol)).is_Integer and factor != 0:
            rest = expr - factor * symbol
            if symbol in rest.free_symbols:
                return
            value = (value - self.evaluate(rest)) // int(factor)
            interval = number.node.shape_env.var_to_range[symbol]
            low, high = limits(interval, *sizes.bounds(value))
            if (low, high) != sizes.bounds(value):
                graph.require(low, "<=", value, f"a number is less than {low}, the least allowed")
                graph.require(value, "<=", high, f"a number is more than {high}, the most allowed")
                value = graph.bind(graph.index(value), low, high)
            self.values[symbol] = value

    def assume(self, expr: Any, message: str) -> None:
        """A call fails unless the condition holds, which is spelled after `message`."""
        if not self.unknown(expr):
            names = {s: type(s)(str(self.values[s])) for s in expr.free_symbols}
            b.current().require(1, "<=", self.evaluate(expr), f"{message} {expr.xreplace(names)}")
