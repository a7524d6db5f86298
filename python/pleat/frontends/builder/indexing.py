"""Reading at places that depend on data. `arrays.scatter` writes at such places."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pleat.frontends.builder import dtypes, sizes
from pleat.frontends.builder.broadcasting import align
from pleat.frontends.builder.dtypes import I64
from pleat.frontends.builder.elementwise import apply, cast, iota, positions, where
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.formulas import access, formula, indices_within, loops
from pleat.frontends.builder.movement import pad, reshape
from pleat.frontends.builder.sizes import Shape, Size
from pleat.frontends.builder.tensor import Operand, Tensor
from pleat.frontends.builder.values import full


@dataclass(frozen=True)
class Along:
    """An element's own position along `axis` of the gathered or scattered tensor, plus `start`."""

    axis: int
    start: Tensor | None = None


# A position along one axis, for each element. Tensors are of integers, and broadcast.
Place = Tensor | Along


def gather(x: Tensor, places: Sequence[Place], shape: Sequence[Size]) -> Tensor:
    """One place for each axis of `x`. A position out of range, or negative, fails the call."""
    shape = sizes.as_shape(shape)
    if len(places) != x.ndim:
        raise Unsupported(f"a tensor of rank {x.ndim} is given {len(places)} indices")
    if 0 in shape:
        return full(shape, 0, x.dtype)
    names, indices = loops(len(shape)), []
    inputs = {"X": x}
    for axis, place in enumerate(places):
        start = place.start if isinstance(place, Along) else place
        own = names[place.axis] if isinstance(place, Along) else ""
        if start is None:
            # A loop by itself would have to span the dimension.
            is_whole = isinstance(place, Along) and shape[place.axis] == x.shape[axis]
            indices.append(own if is_whole else f"at(index({own}))")
            continue
        start = align(cast(start, I64) if dtypes.is_unsigned(start.dtype) else start, shape)
        inputs[f"I{axis}"] = start
        read = access(f"I{axis}", indices_within(start.shape, names))
        indices.append(f"at({read} + index({own}))" if own else f"at({read})")
    return formula(f"{access('O', names)} = {access('X', indices)}", shape, x.dtype, **inputs)  # type: ignore[arg-type]


def wrap_index(index: Tensor, size: Size) -> Tensor:
    """Counts negative positions from the end."""
    if dtypes.is_unsigned(index.dtype):
        return index
    return apply("wrap_index", cast(index, I64), size)


def places_for_take(x: Tensor, index: Tensor, axis: int) -> tuple[list[Place], Shape]:
    """The places and the shape of `take`, which a scatter can use too."""
    axis = x.axis(axis)
    after = x.ndim - axis - 1
    shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    places: list[Place] = [*map(Along, range(axis)), reshape(index, index.shape + (1,) * after)]
    return [*places, *map(Along, range(len(shape) - after, len(shape)))], shape


def take(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """`index` takes the place of one axis, as in NumPy. It is not wrapped."""
    return gather(x, *places_for_take(x, index, axis))


def places_along_axis(index: Tensor, axis: int) -> list[Place]:
    return [index if other == index.axis(axis) else Along(other) for other in range(index.ndim)]


def take_along_axis(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """The result has the shape of `index`, which is not wrapped and may be smaller than `x`."""
    return gather(x, places_along_axis(index, axis), index.shape)


def pad_from_edges(
    x: Tensor,
    amounts: Sequence[tuple[Size, Size]],
    mode: Literal["edge", "reflect", "symmetric", "wrap"],
) -> Tensor:
    """As `pad`, with NumPy's modes that repeat elements of `x`. Negative amounts cut first."""
    x = pad(x, [(sizes.minimum(low, 0), sizes.minimum(high, 0)) for low, high in amounts])
    for axis, pair in enumerate(amounts, x.ndim - len(amounts)):
        (low, high), size = (sizes.maximum(amount, 0) for amount in pair), x.shape[axis]
        if low != 0 or high != 0:
            x = take(x, apply(f"pad_{mode}", iota([low + size + high]) - low, size), axis)
    return x


def triangle(x: Tensor, diagonal: Operand = 0, *, upper: bool) -> Tensor:
    """Zeroes what lies beyond a diagonal of the last two axes."""
    offsets = positions(x.shape[-1], 1, 2) - positions(x.shape[-2], 0, 2)
    return where(offsets >= diagonal if upper else offsets <= diagonal, x, 0)
