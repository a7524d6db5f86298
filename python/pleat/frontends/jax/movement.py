"""Primitives that make, move or pass on elements."""

from collections.abc import Sequence
from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor
from pleat.frontends.jax.translation import Equation, rule

Axes = Sequence[int]


@rule("copy", "device_put", "layout_constraint", "name", "optimization_barrier", "pvary")
@rule("random_clone", "reshard", "sharding_constraint", "stage", "stop_gradient")
def identity(_: Equation, *operands: Tensor, **__: Any) -> Sequence[Tensor]:
    return operands


@rule("empty", "empty2")
def empty(equation: Equation, **_: Any) -> Tensor:
    return b.full(equation.shape, 0, equation.dtype)


@rule("iota")
def iota(equation: Equation, *, dimension: int, **_: Any) -> Tensor:
    return b.iota(equation.shape, dimension, equation.dtype)


@rule("dim_as_value")
def dimension_as_value(equation: Equation, *, dim: Any) -> Tensor:
    return b.full((), equation.size(dim), equation.dtype)


@rule("broadcast_in_dim")
def broadcast(equation: Equation, x: Tensor, *, broadcast_dimensions: Axes, **_: Any) -> Tensor:
    shape = equation.shape
    x = b.transpose(x, sorted(range(x.ndim), key=broadcast_dimensions.__getitem__))
    added = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return b.broadcast_to(b.expand_dims(x, added) if x.ndim else x, shape)


@rule("reshape")
def reshape(equation: Equation, x: Tensor, *, dimensions: Axes | None, **_: Any) -> Tensor:
    return b.reshape(x if dimensions is None else b.transpose(x, dimensions), equation.shape)


@rule("squeeze")
def squeeze(equation: Equation, x: Tensor, **_: Any) -> Tensor:
    return b.reshape(x, equation.shape)


@rule("transpose")
def transpose(_: Equation, x: Tensor, *, permutation: Axes) -> Tensor:
    return b.transpose(x, permutation)


@rule("rev")
def reverse(_: Equation, x: Tensor, *, dimensions: Axes) -> Tensor:
    return b.flip(x, dimensions)


@rule("tile")
def tile(equation: Equation, x: Tensor, *, reps: Sequence[Any]) -> Tensor:
    return b.tile(x, equation.sizes(reps))


@rule("concatenate")
def concatenate(_: Equation, *parts: Tensor, dimension: int) -> Tensor:
    return b.concatenate(parts, dimension)


@rule("stack")
def stack(_: Equation, *parts: Tensor, axis: int) -> Tensor:
    return b.stack(parts, axis)


@rule("split")
def split(equation: Equation, x: Tensor, *, sizes: Sequence[Any], axis: int) -> list[Tensor]:
    return b.split(x, equation.sizes(sizes), axis)


@rule("unstack")
def unstack(_: Equation, x: Tensor, *, axis: int) -> list[Tensor]:
    return [b.pick(x, axis, place) for place in range(x.shape[axis])]


@rule("pad")
def pad(equation: Equation, x: Tensor, value: Tensor, *, padding_config: Sequence[Any]) -> Tensor:
    steps = [int(equation.size(gap)) + 1 for _, _, gap in padding_config]
    return b.pad(b.dilate(x, steps, value), equation.pads(padding_config), value)


@rule("slice")
def static_slice(
    equation: Equation, x: Tensor, *, start_indices: Axes, strides: Axes | None, **_: Any
) -> Tensor:
    starts, steps = equation.sizes(start_indices), equation.sizes(strides or ())
    return b.extract(x, starts, equation.shape, steps)


def _clamp_starts(x: Tensor, starts: Sequence[Tensor], window: b.Shape) -> list[b.Size]:
    """A window that would reach outside is moved in."""
    clamped = []
    for start, size, count in zip(starts, x.shape, window, strict=True):
        [first] = b.to_sizes(b.cast(start, b.I64, saturate=True) if start.dtype == b.U64 else start)
        clamped.append(b.sizes.minimum(b.sizes.maximum(first, 0), size - count))
    return clamped


@rule("dynamic_slice")
def dynamic_slice(equation: Equation, x: Tensor, *starts: Tensor, **_: Any) -> Tensor:
    return b.extract(x, _clamp_starts(x, starts, equation.shape), equation.shape)


@rule("dynamic_update_slice")
def dynamic_update_slice(_: Equation, x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    return b.insert(x, update, _clamp_starts(x, starts, update.shape))
