"""Ops that sort elements into bins, bags and segments."""

from collections.abc import Sequence
from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Along, Operand, Size, Tensor, sizes
from pleat.frontends.torch.elements import promote
from pleat.frontends.torch.ops.indexing import flat
from pleat.frontends.torch.registry import Call, translates


def search_sorted(edges: Tensor, values: Tensor, *, right: bool) -> Tensor:
    """Bisects the last axis of `edges`. Its other axes, if any, are those of `values`."""
    count = edges.shape[-1]
    if count == 0 or 0 in values.shape:
        return b.full(values.shape, 0, b.I64)

    def halve(_: Size, state: list[Tensor]) -> list[Tensor]:
        low, high = state
        middle = (low + high) >> 1
        place = b.apply("min", middle, count - 1)
        edge = b.gather(edges, [*map(Along, range(edges.ndim - 1)), place], values.shape)
        is_left = (edge > values if right else edge >= values) | b.eq(low, high)
        return [b.where(is_left, low, middle + 1), b.where(is_left, middle, high)]

    most = min(sizes.bounds(count)[1], sizes.MAX_SIZE)
    steps = sum(sizes.minimum(count // 2**n, 1) for n in range(most.bit_length()))
    return b.for_loop(steps, halve, [b.full(values.shape, end, b.I64) for end in (0, count)])[0]


@translates("searchsorted")
def _search_sorted(
    call: Call, edges: Tensor, x: Operand, _: bool, right: bool, side: Any, order: Tensor | None
) -> Tensor:
    dtype = promote(edges, x)
    edges = edges if order is None else b.take_along_axis(edges, order, -1)
    values = x.astype(dtype) if isinstance(x, Tensor) else b.full((), x, dtype)
    return call.promoted(search_sorted(edges.astype(dtype), values, right=right or side == "right"))


@translates("bucketize")
def _bucketize(call: Call, x: Operand, edges: Tensor, narrow: bool, right: bool) -> Tensor:
    return _search_sorted(call, edges, x, narrow, right, None, None)


def _tally(bins: Tensor, weights: Tensor, count: Size) -> Tensor:
    """What lies in no bin is left out."""
    return b.scatter(
        b.full([count], 0, weights.dtype), [flat(bins)], flat(weights), "sum", drop=True
    )


@translates("bincount")
def _bincount(call: Call, x: Tensor, weights: Tensor | None, least: Size) -> Tensor:
    x = x.astype(b.I64)
    b.check(b.reduce("min", x) >= 0, "bincount is given a negative number")
    count = b.as_extent(b.to_sizes(b.apply("max", b.reduce("max", x) + 1, least))[0])
    return _tally(
        x, b.full(x.shape, 1, call.dtype) if weights is None else call.wide(weights), count
    )


def _span(x: Tensor, ends: Sequence[float] | None, margin: float) -> tuple[Tensor, Tensor]:
    if ends is None and 0 not in x.shape:
        low, high = b.reduce("min", x), b.reduce("max", x)
        b.check(b.apply("is_finite", high - low, dtype=b.BOOL), "a histogram's range is not finite")
    else:
        low, high = (b.full((), end, x.dtype) for end in ends or (0, 1))
    spread = b.where(b.eq(low, high), margin, 0, x.dtype)
    return low - spread, high + spread


@translates("histc")
def _histc(call: Call, x: Tensor, count: int, least: float, most: float) -> Tensor:
    """Each step is rounded to the type of `x`, which decides the bin of an element near an edge."""
    low, high = _span(x, None if least == most else (least, most), 1)
    bins = b.apply("min", ((x - low) * count / (high - low)).astype(b.I64), count - 1)
    bins = b.where((x >= low) & (x <= high), bins, -1)
    return call.promoted(_tally(bins, b.full(x.shape, 1, b.I64), count))


def _even_edges(x: Tensor, count: int, ends: Sequence[float] | None) -> Tensor:
    """As `linspace`, which counts from the nearer end."""
    low, high = map(b.widen, _span(x, ends, 0.5))
    step, places = (high - low) / count, b.iota([count + 1], 0, low.dtype)
    edges = b.where(places < (count + 1) // 2, low + step * places, high - step * (count - places))
    return edges.astype(x.dtype)


def _histogram(
    columns: Sequence[Tensor], edges: Sequence[Tensor], weights: Tensor | None, density: bool
) -> Tensor:
    shape, dtype = [each.size - 1 for each in edges], b.working_type(columns[0].dtype)
    bins, inside, volume = b.full((), 0, b.I64), b.full((), True, b.BOOL), b.full((), 1, dtype)
    for column, own, count in zip(columns, edges, shape, strict=True):
        bins = bins * count + b.apply("min", search_sorted(own, column, right=True), count) - 1
        inside = inside & (column >= b.pick(own, 0, 0)) & (column <= b.pick(own, 0, -1))
        widths = b.narrow(b.widen(own), 0, 1, count) - b.narrow(b.widen(own), 0, 0, count)
        volume = b.expand_dims(volume, -1) * widths
    weights = b.full(bins.shape, 1, dtype) if weights is None else b.widen(weights)
    counts = b.reshape(_tally(b.where(inside, bins, -1), weights, b.product(shape)), shape)
    return counts / b.reduce("sum", counts) / volume if density else counts


@translates("histogram")
def _histogram_1d(call: Call, x: Tensor, bins: Tensor | int, *rest: Any) -> Any:
    edges = bins if isinstance(bins, Tensor) else _even_edges(x, bins, rest[0])
    return _histogram([flat(x)], [edges], *rest[-2:]), edges


def _columns(points: Tensor) -> list[Tensor]:
    return [flat(b.pick(points, -1, axis)) for axis in range(int(points.shape[-1]))]


@translates("_histogramdd_bin_edges")
def _bin_edges(call: Call, points: Tensor, counts: Any, ends: Any, *_: Any) -> list[Tensor]:
    pairs = enumerate(zip(_columns(points), counts, strict=True))
    return [_even_edges(x, count, ends and ends[2 * n : 2 * n + 2]) for n, (x, count) in pairs]


@translates("_histogramdd_from_bin_cts _histogramdd_from_bin_tensors")
def _histogram_nd(call: Call, points: Tensor, bins: Any, *rest: Any) -> Tensor:
    edges = _bin_edges(call, points, bins, *rest) if call.name.endswith("cts") else bins
    return _histogram(_columns(points), edges, *rest[-2:])


@translates("repeat_interleave.Tensor")
def _repeated_positions(call: Call, counts: Tensor, total: Size | None) -> Tensor:
    counts = counts.astype(b.I64)
    b.check(b.reduce("min", counts) >= 0, "a count of repeats is negative")
    found = b.as_extent(b.to_sizes(b.reduce("sum", counts))[0])
    if total is not None:
        b.current().require(found, "==", total, "the repeats do not add up to output_size")
    places = b.iota([found if total is None else total])
    return call.promoted(search_sorted(b.scan("sum", counts, 0), places, right=True))


@translates("repeat_interleave.self_int")
def _repeat_each(call: Call, x: Tensor, count: Size, axis: int | None, _: Any) -> Tensor:
    return b.repeat(flat(x) if axis is None else x, count, axis or 0)


@translates("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(
    call: Call,
    table: Tensor,
    ids: Tensor,
    offsets: Tensor,
    _: bool,
    mode: int,
    __: bool,
    weights: Tensor | None,
    ___: bool,
    padding: int,
) -> Any:
    """`mode` is 0 for the sum, 1 for the mean and 2 for the maximum."""
    rows = b.widen(b.take(table, ids, 0))
    rows = rows if weights is None else rows * b.expand_dims(b.widen(weights), 1)
    bags = search_sorted(offsets.astype(b.I64), b.iota(ids.shape), right=True) - 1
    bags = b.where(b.eq(ids, padding), -1, bags)
    counts = b.expand_dims(_tally(bags, b.full(ids.shape, 1, rows.dtype), call.shape[0]), 1)
    kind: Any = "max" if mode == 2 else "sum"
    start = b.full(call.shape, b.identity_of(kind, rows.dtype), rows.dtype)
    total = b.scatter(start, [b.expand_dims(bags, 1), Along(1)], rows, kind, drop=True)
    return b.where(counts > 0, total / counts if mode == 1 else total, 0), None, None, None


@translates("segment_reduce")
def _segment_reduce(
    call: Call,
    x: Tensor,
    how: str,
    lengths: Tensor | None,
    _: Any,
    offsets: Tensor | None,
    axis: int,
    __: bool,
    initial: float | None,
) -> Tensor:
    x, axis = b.widen(x), x.axis(axis)
    if offsets is None:
        assert lengths is not None
        offsets = b.pad(b.scan("sum", lengths.astype(b.I64), -1), [(1, 0)])
    segments = (
        search_sorted(offsets.astype(b.I64), b.iota(x.shape[: axis + 1], axis), right=True) - 1
    )
    segments = b.reshape(segments, segments.shape + (1,) * (x.ndim - axis - 1))
    places = [segments if other == axis else Along(other) for other in range(x.ndim)]
    kind: Any = {"mean": "sum", "amax": "max", "amin": "min"}.get(how, how)
    start = b.full(
        call.shape, b.identity_of(kind, x.dtype) if initial is None else initial, x.dtype
    )
    total = b.scatter(start, places, x, kind, drop=True)
    if how != "mean":
        return total
    ones, zeros = b.full(x.shape, 1, x.dtype), b.full(call.shape, 0, x.dtype)
    counts = b.scatter(zeros, places, ones, "sum", drop=True)
    return total / (counts if initial is None else b.apply("max", counts, 1))


def _groups(call: Call, x: Tensor, axis: int | None, *, consecutive: bool) -> list[Any]:
    """What was not asked for is empty."""
    y = flat(x) if axis is None else x
    firsts, groups, counts = b.distinct(y, axis or 0, consecutive=consecutive)
    found = [
        b.take(y, firsts, axis or 0),
        b.reshape(groups, x.shape) if axis is None else groups,
        counts,
    ]
    are_empty = (
        fake.ndim == 1 and isinstance(fake.shape[0], int) and not fake.shape[0]
        for fake in call.expected
    )
    pairs = zip(found, are_empty, strict=False)
    return [b.full([0], 0, each.dtype) if is_empty else each for each, is_empty in pairs]


@translates("_unique _unique2")
def _unique(call: Call, x: Tensor, *_: bool) -> Any:
    return _groups(call, x, None, consecutive=False)


@translates("unique_dim unique_dim_consecutive")
def _unique_slices(call: Call, x: Tensor, axis: int, *_: bool) -> Any:
    return _groups(call, x, axis, consecutive=call.name.endswith("consecutive"))


@translates("unique_consecutive")
def _unique_runs(call: Call, x: Tensor, _: bool, __: bool, axis: int | None) -> Any:
    return _groups(call, x, axis, consecutive=True)
