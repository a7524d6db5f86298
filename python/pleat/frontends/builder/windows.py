"""Windows that slide over the last axes of a tensor."""

from collections.abc import Sequence

from pleat.frontends.builder import dtypes, sizes
from pleat.frontends.builder.dtypes import I64, DType
from pleat.frontends.builder.elementwise import apply, cast, eq, positions, where, widen
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.formulas import abstract, access, formula, loops
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.movement import expand_dims, pad
from pleat.frontends.builder.reductions import ASSIGNMENTS, Reduction, reduce
from pleat.frontends.builder.sizes import Shape, Size
from pleat.frontends.builder.tensor import Tensor
from pleat.frontends.builder.values import full

Pads = Sequence[tuple[Size, Size]]


def count_windows(
    shape: Shape, window: Sequence[Size], strides: Sequence[int], dilations: Sequence[int]
) -> list[Size]:
    """How many windows fit along each axis."""
    if not len(shape) == len(window) == len(strides) == len(dilations):
        raise Unsupported("the window, the strides and the dilations differ in length")
    if min([*strides, *dilations], default=1) < 1:
        raise Unsupported("a stride or a dilation is not positive")
    counts = [
        (size - (taps - 1) * dilation - 1) // stride + 1
        for size, taps, stride, dilation in zip(shape, window, strides, dilations, strict=True)
    ]
    return [count if isinstance(count, sizes.Symbolic) else max(count, 0) for count in counts]


def spell_sliding(
    shape: Shape,
    counts: Sequence[Size],
    window: Sequence[Size],
    strides: Sequence[int],
    dilations: Sequence[int],
) -> list[str]:
    """The index of tap `k0`, `k1`... of window `i0`, `i1`..."""
    return [
        f"i{axis}" if taps == 1 and count == size else f"i{axis} * {stride} + k{axis} * {dilation}"
        for axis, (size, count, taps, stride, dilation) in enumerate(
            zip(shape, counts, window, strides, dilations, strict=True)
        )
    ]


def same_pads(
    shape: Shape, window: Sequence[Size], strides: Sequence[int], dilations: Sequence[int]
) -> Pads:
    """What gives a window for every `stride` elements. An odd element goes to the end."""
    totals = [
        sizes.maximum(
            (sizes.ceil_divide(size, stride) - 1) * stride + (taps - 1) * step + 1 - size, 0
        )
        for size, taps, stride, step in zip(shape, window, strides, dilations, strict=True)
    ]
    return [(total // 2, total - total // 2) for total in totals]


def sliding_windows(
    x: Tensor, window: Sequence[Size], strides: Sequence[int], dilations: Sequence[int]
) -> Tensor:
    """The windows' positions take the place of the last axes, and their taps follow."""
    rank = len(window)
    counts = count_windows(x.shape[x.ndim - rank :], window, strides, dilations)
    batch = loops(x.ndim - rank, "n")
    sliding = spell_sliding(x.shape[len(batch) :], counts, window, strides, dilations)
    target = access("O", [*batch, *loops(rank), *loops(rank, "k")])
    shape = [*x.shape[: len(batch)], *counts, *window]
    return formula(f"{target} = {access('X', [*batch, *sliding])}", shape, x.dtype, X=x)


def identity_of(kind: Reduction, dtype: DType) -> float:
    if kind in ("sum", "prod"):
        return int(kind == "prod")
    if dtypes.is_float(dtype):
        return float("-inf" if kind == "max" else "inf")
    return dtypes.limits(dtype)[kind == "min"]


def reduce_window(
    kind: Reduction,
    x: Tensor,
    window: Sequence[Size],
    *,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
) -> Tensor:
    """The padding does not count."""
    rank, dtype = len(window), x.dtype
    x = pad(widen(x), pads, identity_of(kind, dtype))
    counts = count_windows(x.shape[x.ndim - rank :], window, strides, dilations)
    batch = loops(x.ndim - rank, "n")
    sliding = spell_sliding(x.shape[len(batch) :], counts, window, strides, dilations)
    target, source = access("O", [*batch, *loops(rank)]), access("X", [*batch, *sliding])
    text = f"{target} {ASSIGNMENTS[kind]} {source} over {access('W', loops(rank, 'k'))}"
    shape, is_unsigned = [*x.shape[: len(batch)], *counts], dtypes.is_unsigned(dtype)
    return cast(formula(text, shape, x.dtype, unsigned=is_unsigned, X=x, W=abstract(window)), dtype)


def ceil_mode_pads(
    shape: Shape,
    window: Sequence[Size],
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
) -> Pads:
    """Longer pads, which admit a last, partial window if that starts before the input ends."""
    longer = []
    for size, taps, stride, (low, high), step in zip(
        shape, window, strides, pads, dilations, strict=True
    ):
        span = (taps - 1) * step + 1
        last = sizes.ceil_divide(size + low + high - span, stride)
        last = last - sizes.minimum(sizes.maximum(last * stride - (size + low) + 1, 0), 1)
        longer.append((low, last * stride + span - size - low))
    return longer


def average_pool(
    x: Tensor,
    window: Sequence[Size],
    *,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
    counted_pads: Pads | None = None,
) -> Tensor:
    """Divides by the count of the elements in each window, among them those of `counted_pads`."""
    wide, counted = widen(x), counted_pads or [(0, 0)] * len(window)
    total = reduce_window("sum", wide, window, strides=strides, pads=pads, dilations=dilations)
    rest = [(low - a, high - b) for (low, high), (a, b) in zip(pads, counted, strict=True)]
    if all(sizes.surely_at_most(amount, 0) for pair in rest for amount in pair):
        return cast(total / sizes.product(window), x.dtype)
    shape = [n + a + b for n, (a, b) in zip(x.shape[x.ndim - len(window) :], counted, strict=True)]
    ones = full(shape, 1, wide.dtype)
    count = reduce_window("sum", ones, window, strides=strides, pads=rest, dilations=dilations)
    return cast(total / count, x.dtype)


def window_argmax(
    x: Tensor,
    window: Sequence[Size],
    *,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
) -> Tensor:
    """Where each window's first maximum or NaN lies, counting the last axes of `x` row by row."""
    rank, extents = len(window), x.shape[x.ndim - len(window) :]
    place = full((), 0, I64)
    for axis, size in enumerate(extents):
        place = place * size + positions(size, axis, rank)
    outside = sizes.product(extents)
    place = sliding_windows(pad(place, pads, outside), window, strides, dilations)
    top = reduce_window("max", x, window, strides=strides, pads=pads, dilations=dilations)
    taps, axes = sliding_windows(pad(x, pads), window, strides, dilations), range(-rank, 0)
    hits = eq(taps, expand_dims(current().retype(top, taps.shape[:-rank]), axes))
    if dtypes.is_float(x.dtype):
        hits = hits | apply("is_nan", taps, dtype=dtypes.BOOL)
    return reduce("min", where(hits, place, outside), axes)
