"""XLA's gather and scatter, which read or write one window of the operand for each index vector."""

from collections.abc import Sequence
from typing import Any, Literal

import jax

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor
from pleat.frontends.jax.translation import Equation, rule

Mode = jax.lax.GatherScatterMode
COMBINERS: dict[str, Literal["set", "sum", "prod", "max", "min"]] = {
    "scatter": "set",
    "scatter-add": "sum",
    "scatter-sub": "sum",
    "scatter-mul": "prod",
    "scatter-max": "max",
    "scatter-min": "min",
}


def _locate(
    x: Tensor, indices: Tensor, shape: b.Shape, numbers: Sequence[Sequence[int]], *, clamp: bool
) -> tuple[list[b.Place], Tensor]:
    """The places in `x` of the elements of a tensor of `shape`, and whether their windows fit.

    A window that does not is moved in, or else lies wholly outside.
    """
    window_axes, collapsed, indexed, batched, index_batches = numbers
    batch_axes = [axis for axis in range(len(shape)) if axis not in window_axes]
    spanned = [axis for axis in range(x.ndim) if axis not in (*collapsed, *batched)]
    own = dict(zip(spanned, window_axes, strict=True))
    own |= {axis: batch_axes[other] for axis, other in zip(batched, index_batches, strict=True)}
    indices = b.cast(indices, b.I64, saturate=True) if indices.dtype == b.U64 else indices

    starts, fits = dict[int, Tensor](), b.full((), True, b.BOOL)
    for component, axis in enumerate(indexed):
        start = b.expand_dims(b.pick(indices, -1, component), list(window_axes))
        count = shape[own[axis]] if axis in own else 1
        last = x.shape[axis] - count
        # Narrow indices make quicker lookups.
        is_narrow = start.dtype == b.I32 and b.sizes.surely_at_most(x.shape[axis], 2**31 - 1)
        start = start if is_narrow else b.cast(start, b.I64)
        is_inside = (start >= 0) & (start <= last)
        fits &= is_inside
        if not clamp:
            starts[axis] = start if count == 1 else b.where(is_inside, start, -count)
        elif last != 0:
            starts[axis] = b.apply("clamp", start, 0, last)
    origin = b.full((), 0, b.I64)
    places = [
        b.Along(own[axis], starts.get(axis)) if axis in own else starts.get(axis, origin)
        for axis in range(x.ndim)
    ]
    return places, fits


@rule("gather")
def gather(
    equation: Equation,
    x: Tensor,
    indices: Tensor,
    *,
    dimension_numbers: Any,
    mode: Any,
    fill_value: Any,
    **_: Any,
) -> Tensor:
    places, fits = _locate(x, indices, equation.shape, dimension_numbers, clamp=True)
    y = b.gather(x, places, equation.shape)
    if mode != Mode.FILL_OR_DROP:
        return y
    fill = equation.translation.capture(
        fill_value, equation.source.outvars[0].aval.update(shape=())
    )
    return b.where(fits, y, fill)


def scatter_with(
    equation: Equation, x: Tensor, positions: Tensor, updates: Tensor, combine: Any
) -> Tensor:
    """Applies a jaxpr for each update in turn. `positions` count row by row, and -1 is nowhere."""
    positions = b.reshape(b.broadcast_to(positions, updates.shape), [updates.size])
    updates = b.reshape(updates, [updates.size])

    def update(turn: b.Size, state: list[Tensor]) -> list[Tensor]:
        position = b.pick(positions, 0, turn)
        start = b.sizes.maximum(b.to_sizes(position)[0], 0)
        old = b.pick(state[0], 0, start)
        [new] = equation.call(combine, [old, b.pick(updates, 0, turn)])
        return [b.insert(state[0], b.expand_dims(b.where(position < 0, old, new), 0), [start])]

    return b.reshape(b.for_loop(updates.size, update, [b.reshape(x, [x.size])])[0], x.shape)


def _flatten_places(x: Tensor, places: Sequence[b.Place], shape: b.Shape) -> Tensor:
    position = b.full((), 0, b.I64)
    for size, place in zip(x.shape, places, strict=True):
        position *= size
        if isinstance(place, b.Along):
            position += b.positions(shape[place.axis], place.axis, len(shape))
        if (start := place.start if isinstance(place, b.Along) else place) is not None:
            position += b.cast(start, b.I64)
    return position


@rule(*COMBINERS)
def scatter(
    equation: Equation,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    dimension_numbers: Any,
    mode: Any,
    update_jaxpr: Any,
    update_consts: Sequence[Any],
    **_: Any,
) -> Tensor:
    name, clamp = equation.source.primitive.name, mode == Mode.CLIP
    if 0 in (*x.shape, *updates.shape):
        return x
    places, fits = _locate(x, indices, updates.shape, dimension_numbers, clamp=clamp)
    is_custom = (
        name == "scatter" and update_jaxpr and update_jaxpr.outvars != update_jaxpr.invars[1:]
    )
    if is_custom or (b.is_complex(x.dtype) and COMBINERS[name] in ("max", "min")):
        positions = _flatten_places(x, places, updates.shape)
        combine = jax.extend.core.ClosedJaxpr(update_jaxpr, update_consts)
        positions = positions if clamp else b.where(fits, positions, -1)
        return scatter_with(equation, x, positions, updates, combine)
    updates = -updates if name == "scatter-sub" else updates
    return b.scatter(x, places, updates, COMBINERS[name], drop=not clamp)
