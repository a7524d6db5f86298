"""The reverse of `sliding_windows`."""

from collections.abc import Sequence

from pleat.frontends.builder.arrays import scatter
from pleat.frontends.builder.elementwise import cast, positions, widen
from pleat.frontends.builder.indexing import Along
from pleat.frontends.builder.movement import reshape
from pleat.frontends.builder.sizes import Shape, Size, product
from pleat.frontends.builder.tensor import Tensor
from pleat.frontends.builder.values import full
from pleat.frontends.builder.windows import Pads, count_windows


def add_windows(
    columns: Tensor,
    extents: Shape,
    window: Sequence[Size],
    *,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
) -> Tensor:
    """col2im: sums [batch, channels * taps, windows] into [batch, channels, *extents]."""
    rank, padded = len(window), tuple(n + sum(pair) for n, pair in zip(extents, pads, strict=True))
    counts = count_windows(padded, window, strides, dilations)
    planes = [columns.shape[0], columns.shape[1] // product(window)]
    taps = reshape(widen(columns), [*planes, *window, *counts])
    places = [
        positions(window[axis], axis, 2 * rank) * dilations[axis]
        + (positions(counts[axis], rank + axis, 2 * rank) * strides[axis] - pads[axis][0])
        for axis in range(rank)
    ]
    image = full([*planes, *extents], 0, taps.dtype)
    return cast(
        scatter(image, [Along(0), Along(1), *places], taps, "sum", drop=True), columns.dtype
    )
