"""Finding the slices of a tensor that are equal."""

from pleat.frontends.builder import dtypes, sizes
from pleat.frontends.builder.arrays import nonzero, scan, scatter, sort
from pleat.frontends.builder.control import for_loop
from pleat.frontends.builder.dtypes import BOOL, I64
from pleat.frontends.builder.elementwise import apply, cast, eq, iota, ne
from pleat.frontends.builder.indexing import take
from pleat.frontends.builder.movement import moveaxis, narrow, pad, pick, reshape, squeeze
from pleat.frontends.builder.reductions import reduce
from pleat.frontends.builder.sizes import Size
from pleat.frontends.builder.tensor import Tensor


def distinct(x: Tensor, axis: int, *, consecutive: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """The groups of equal slices along `axis`, in lexicographic order. NaN equals NaN.

    Gives the first position of each group, the group of each position, and each group's count.
    With `consecutive`, the groups are the runs of equal slices, in their own order.
    """
    x = moveaxis(x, axis, 0)
    count, width = x.shape[0], sizes.product(x.shape[1:])
    rows, places = reshape(x, [count, width]), iota([count])

    def sort_by_column(turn: Size, state: list[Tensor]) -> list[Tensor]:
        return sort([take(pick(rows, 1, width - 1 - turn), state[0], 0), state[0]], 0)[1:]

    if consecutive or width == 0:
        order = places
    elif width == 1:
        order = sort([squeeze(rows, 1), places], 0)[1]
    else:
        (order,) = for_loop(width, sort_by_column, [places])
    rows = take(rows, order, 0)
    earlier = take(rows, apply("max", places - 1, 0), 0)
    differs = ne(rows, earlier)
    if dtypes.is_float(x.dtype):
        differs = differs & ~(
            apply("is_nan", rows, dtype=BOOL) & apply("is_nan", earlier, dtype=BOOL)
        )
    is_first = reduce("max", differs, 1) | eq(places, 0)
    starts = squeeze(nonzero(is_first), 1)
    ends = narrow(pad(starts, [(0, 1)], count), 0, 1, starts.shape[0])
    groups = scatter(places, [order], scan("sum", cast(is_first, I64), 0) - 1)
    return take(order, starts, 0), groups, ends - starts
