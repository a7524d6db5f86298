"""Reductions over any axes, and the normalizations that are made of them."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from pleat.frontends.builder import dtypes
from pleat.frontends.builder.dtypes import BOOL, I32, I64
from pleat.frontends.builder.elementwise import apply, cast, eq, positions, where, widen
from pleat.frontends.builder.formulas import access, formula, loops
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.movement import distinct_axes, reshape
from pleat.frontends.builder.sizes import Size, product, surely_at_most
from pleat.frontends.builder.tensor import Operand, Tensor

Axes = int | Sequence[int] | None
Reduction = Literal["sum", "prod", "max", "min"]
ASSIGNMENTS = {"sum": "+=", "prod": "*=", "max": "max=", "min": "min="}


def reduce(
    kind: Reduction, x: Tensor, axes: Axes = None, *, keepdims: bool = False, dtype: Any = None
) -> Tensor:
    """`None` means all axes, and an empty list none. `max` and `min` of `bool` are any and all.

    The elements are first converted to `dtype`. Narrow floats are combined in f32.
    """
    x = x if dtype is None else cast(x, dtype)
    reduced, names = distinct_axes(axes, x.ndim), loops(x.ndim)
    if not reduced:
        return x
    kept = [axis for axis in range(x.ndim) if keepdims or axis not in reduced]
    target = access("O", [f"u{axis}" if axis in reduced else names[axis] for axis in kept])
    shape = [1 if axis in reduced else x.shape[axis] for axis in kept]
    text = f"{target} {ASSIGNMENTS[kind]} {access('X', names)}"
    is_unsigned = dtypes.is_unsigned(x.dtype)
    return cast(
        formula(text, shape, dtypes.working_type(x.dtype), unsigned=is_unsigned, X=x), x.dtype
    )


def count_of(x: Tensor, axes: Axes) -> Size:
    return product(x.shape[axis] for axis in distinct_axes(axes, x.ndim))


def drop_reduced(y: Tensor, axes: Axes) -> Tensor:
    reduced = distinct_axes(axes, y.ndim)
    return reshape(y, [size for axis, size in enumerate(y.shape) if axis not in reduced])


def mean(x: Tensor, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
    return cast(reduce("sum", widen(x), axes, keepdims=keepdims) / count_of(x, axes), x.dtype)


def variance(
    x: Tensor, axes: Axes = None, *, keepdims: bool = False, correction: Operand = 0
) -> Tensor:
    """The mean is taken first, so that a large one costs no accuracy."""
    wide = widen(x)
    deviation = wide - mean(wide, axes, keepdims=True)
    if dtypes.is_complex(x.dtype):
        deviation = apply("abs", deviation, dtype=dtypes.real_type(x.dtype))
    total = reduce("sum", apply("square", deviation), axes, keepdims=keepdims)
    return cast(apply("unbias", total, count_of(x, axes), correction), dtypes.real_type(x.dtype))


def arg_extreme(
    kind: Literal["max", "min"], x: Tensor, axis: int, *, keepdims: bool = False, last: bool = False
) -> Tensor:
    """The first or the last position of the extreme, as `int64`. A NaN is the extreme."""
    size = x.shape[x.axis(axis)]
    current().require(1, "<=", size, "an empty axis has no extreme")
    hits = eq(x, reduce(kind, x, axis, keepdims=True))
    if dtypes.is_float(x.dtype):
        hits = hits | apply("is_nan", x, dtype=BOOL)
    places = positions(size, axis, x.ndim, I32 if surely_at_most(size, 2**31 - 1) else I64)
    found = where(hits, places, 0 if last else size - 1)
    return cast(reduce("max" if last else "min", found, axis, keepdims=keepdims), I64)


def _shifted(x: Tensor, axes: Axes) -> Tensor:
    wide = widen(x)
    return wide - reduce("max", wide, axes, keepdims=True)


def softmax(x: Tensor, axes: Axes) -> Tensor:
    powers = apply("exp", _shifted(x, axes))
    return cast(powers * (1 / reduce("sum", powers, axes, keepdims=True)), x.dtype)


def log_softmax(x: Tensor, axes: Axes) -> Tensor:
    shifted = _shifted(x, axes)
    total = reduce("sum", apply("exp", shifted), axes, keepdims=True)
    return cast(shifted - apply("log", total), x.dtype)


def logsumexp(x: Tensor, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
    wide = widen(x)
    top = reduce("max", wide, axes, keepdims=True)
    top = where(apply("is_finite", top, dtype=BOOL), top, 0)
    y = apply("log", reduce("sum", apply("exp", wide - top), axes, keepdims=True)) + top
    return cast(y if keepdims else drop_reduced(y, axes), x.dtype)


def standardize(x: Tensor, axes: Axes, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The core of a layer, group or instance norm.

    Gives the result, the mean and the inverse deviation, with all axes kept and in f32 or wider.
    """
    wide = widen(x)
    center = mean(wide, axes, keepdims=True)
    scale = apply("rsqrt", variance(wide, axes, keepdims=True) + epsilon)
    return (wide - center) * scale, center, scale


def rms_normalize(x: Tensor, axes: Axes, epsilon: float) -> tuple[Tensor, Tensor]:
    """Gives the result and the inverse root mean square, in f32 or wider."""
    wide = widen(x)
    scale = apply("rsqrt", mean(wide * wide, axes, keepdims=True) + epsilon)
    return wide * scale, scale


def along_channels(values: Tensor, rank: int, axis: int = 1) -> Tensor:
    """A vector, shaped to broadcast along `axis` of a tensor of `rank`."""
    return reshape(values, [values.size, *[1] * (rank - 1 - axis % rank)])


def batch_norm(
    x: Tensor,
    center: Tensor,
    spread: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> Tensor:
    """With a given mean and variance for each position of axis 1."""
    dtype = np.promote_types(dtypes.working_type(x.dtype), dtypes.working_type(spread.dtype))
    scale = apply("rsqrt", cast(spread, dtype) + epsilon)
    scale = scale if weight is None else scale * cast(weight, dtype)
    y = cast(x, dtype) - along_channels(cast(center, dtype), x.ndim)
    y = y * along_channels(scale, x.ndim)
    return cast(y if bias is None else y + along_channels(cast(bias, dtype), x.ndim), x.dtype)
