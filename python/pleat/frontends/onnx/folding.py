"""The arithmetic that exporters do on shapes, done on `Known` values while importing.

Whatever is not folded here is left to the op's mapping, and so to the compiler. Sizes are exact
polynomials, so what may wrap around or be rounded is left to it too.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from pleat.frontends import builder as b
from pleat.frontends.builder import DType, Size, Symbolic, Tensor, sizes
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.values import Known, is_small, known_sizes, to_tensor

# What is multiplied by more is taken for a hash, and not for a size.
MAX_FACTOR = 2**24


def _may_overflow(size: Size) -> bool:
    """Only what was read from a tensor can be a negative symbol."""
    return isinstance(size, Symbolic) and (
        any(symbol.low < 0 for symbol in sizes.symbols_in(size))
        or any(abs(factor) > MAX_FACTOR for factor in size.terms.values())
    )


def is_less(left: Size, right: Size) -> Size:
    """1 or 0."""
    return sizes.minimum(sizes.maximum(right - left, 0), 1)


def is_equal(left: Size, right: Size) -> Size:
    return 1 - is_less(left, right) - is_less(right, left)


def choose(condition: Size, then: Size, otherwise: Size) -> Size:
    return otherwise + condition * (then - otherwise)


def _divide(left: Size, right: Size) -> Size | None:
    if right == 0:
        return None
    if isinstance(left, int) and isinstance(right, int):
        return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
    if sizes.surely_at_most(0, left) and sizes.surely_at_most(0, right):
        return left // right
    if sizes.surely_at_most(1, right):
        exact = sizes.exact_quotient(left, right)
        rounded = sizes.maximum(left, 0) // right - sizes.maximum(-left, 0) // right
        return rounded if exact is None else exact
    return None


def _remainder(left: Size, right: Size) -> Size | None:
    quotient = _divide(left, right)
    return None if quotient is None else left - quotient * right


# On sizes, and on floats where IEEE 754 fixes the result.
_RULES: dict[str, tuple[Callable[..., Size | None] | None, Any]] = {
    "Add": (operator.add, np.add),
    "Sub": (operator.sub, np.subtract),
    "Mul": (operator.mul, np.multiply),
    "Div": (_divide, np.divide),
    "Mod": (lambda x, y: None if y == 0 else x % y, None),
    "Rem": (_remainder, None),
    "Neg": (operator.neg, np.negative),
    "Abs": (lambda x: sizes.maximum(x, -x), np.abs),
    "Relu": (lambda x: sizes.maximum(x, 0), None),
    "Min": (lambda *xs: reduce(sizes.minimum, xs), None),
    "Max": (lambda *xs: reduce(sizes.maximum, xs), None),
    "Reciprocal": (None, np.reciprocal),
    "Sqrt": (None, np.sqrt),
    "Floor": (None, np.floor),
    "Ceil": (None, np.ceil),
    "Not": (lambda x: 1 - x, None),
    "And": (sizes.minimum, None),
    "Or": (sizes.maximum, None),
    "Where": (choose, np.where),
}
_COMPARISONS = {
    "Equal": (is_equal, np.equal),
    "Less": (is_less, np.less),
    "Greater": (lambda x, y: is_less(y, x), np.greater),
    "LessOrEqual": (lambda x, y: 1 - is_less(y, x), np.less_equal),
    "GreaterOrEqual": (lambda x, y: 1 - is_less(x, y), np.greater_equal),
}
_REDUCTIONS: dict[str, Callable[[Size, Size], Size]] = {
    "ReduceProd": operator.mul,
    "ReduceSum": operator.add,
    "ReduceMin": sizes.minimum,
    "ReduceMax": sizes.maximum,
}


def _on_each(
    rule: Callable[..., Size | None], columns: list[list[Size]], compute: Callable[[], Tensor]
) -> list[Size] | None:
    """Elements that may overflow are taken from `compute`, and the others stay known."""
    results = [None if any(map(_may_overflow, x)) else rule(*x) for x in zip(*columns, strict=True)]
    exact = {i: x for i, x in enumerate(results) if x is not None and not _may_overflow(x)}
    if len(exact) == len(results):
        return list(exact.values())
    if not exact or not any(isinstance(size, Symbolic) for each in columns for size in each):
        return None
    return [exact.get(place, size) for place, size in enumerate(b.to_sizes(compute()))]


def _combine(name: str, operands: list[Known], compute: Callable[[], Tensor]) -> Known | None:
    on_sizes, on_floats = _COMPARISONS.get(name) or _RULES[name]
    own = operands[-1].dtype
    dtype = b.BOOL if name in _COMPARISONS else own
    shape = tuple(map(int, b.broadcast_shapes(*(x.shape for x in operands))))
    if not is_small(shape):
        return None
    if on_sizes and own.kind in "biu":
        spread = (Known(np.broadcast_to(x.elements, shape), x.dtype).sizes() for x in operands)
        results = _on_each(on_sizes, list(spread), compute)
        return None if results is None else known_sizes(results, shape, dtype)
    if on_floats and own in (b.F32, b.F64) and not any(x.is_symbolic for x in operands):
        with np.errstate(all="ignore"):
            return Known(np.asarray(on_floats(*(x.elements for x in operands)), dtype), dtype)
    return None


def _reduce_list(n: Node, x: Known) -> Known | None:
    axes = n.sizes("axes") or [0] * (not n.attr.get("noop_with_empty_axes"))
    if x.dtype.kind != "i" or x.ndim != 1 or not x.shape[0] or axes not in ([0], [-1]):
        return None
    if any(map(_may_overflow, x.sizes())):
        return None
    total, *rest = x.sizes()
    for size in rest:
        (total,) = known_sizes([_REDUCTIONS[n.op](total, size)], dtype=x.dtype).sizes()
    return known_sizes([total], [1] * bool(n.attr["keepdims"]), x.dtype)


def convert(x: Known, dtype: DType) -> Known | None:
    """A size is taken to fit 32 bits if the model says so, and to stay exact as a float."""
    if x.is_symbolic and dtype in (b.BOOL, b.I32, b.I64):
        rule = (lambda size: 1 - is_equal(size, 0)) if dtype == b.BOOL else (lambda size: size)
        results = _on_each(rule, [x.sizes()], lambda: b.cast(to_tensor(x), dtype))
        return None if results is None else known_sizes(results, x.shape, dtype)
    if x.is_symbolic:
        is_exact = dtype in (b.F32, b.F64) and not any(map(_may_overflow, x.sizes()))
        return known_sizes(x.sizes(), x.shape, dtype) if is_exact else None
    if not all(each.kind in "biu" or each in (b.F32, b.F64) for each in (x.dtype, dtype)):
        return None
    with np.errstate(all="ignore"):
        return Known(x.elements.astype(dtype), dtype)


def fold(n: Node, mapping: Callable[[Node], Tensor]) -> Known | None:
    operands = [each for each in n.inputs if isinstance(each, Known)]
    if not operands or len(operands) < len(n.inputs) or n.attr.get("axis") is not None:
        return None
    if n.op in _REDUCTIONS:
        return _reduce_list(n, operands[0])
    name = "Rem" if n.attr.get("fmod") else n.op
    if name not in _RULES and name not in _COMPARISONS:
        return None
    return _combine(name, operands, lambda: mapping(n))
