"""Ops that read and write at places that tensors give, and that find such places."""

from typing import Literal

import numpy as np

from pleat.frontends import builder as b
from pleat.frontends.builder import Along, Place, Shape, Size, Tensor, Unsupported
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.ops.shapes import axis_of
from pleat.frontends.onnx.signatures import op
from pleat.frontends.onnx.values import Data, Known, is_small, rearranged

_COMBINATIONS: dict[str, Literal["set", "sum", "prod", "max", "min"]] = {
    "none": "set",
    "add": "sum",
    "mul": "prod",
    "max": "max",
    "min": "min",
}


def _from_front(n: Node, size: Size) -> Tensor:
    """The indices, which are the second input."""
    known = n.constant(1, limit=0)
    return n[1] if known is not None and (known >= 0).all() else b.wrap_index(n[1], size)


@op("Gather")
def gather(n: Node) -> Data:
    x, index = n.data(0), n.data(1)
    axis = axis_of(x, n.attr["axis"])
    shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    if isinstance(x, Known) and (known := n.constant(1)) is not None and is_small(shape):
        if not ((-x.shape[axis] <= known) & (known < x.shape[axis])).all():
            raise Unsupported(f"an index lies outside a dimension of {x.shape[axis]}")
        return rearranged(x, np.take(x.elements, known, axis))
    if isinstance(index, Known) and index.elements.size == 1:
        return b.reshape(b.pick(n[0], axis, index.sizes()[0]), shape)
    return b.take(n[0], _from_front(n, x.shape[axis]), axis)


@op("GatherElements")
def gather_elements(n: Node) -> Tensor:
    x, axis = n[0], n.attr["axis"]
    return b.take_along_axis(x, _from_front(n, x.shape[x.axis(axis)]), axis)


def _places_of_tuples(x: Tensor, index: Tensor, batches: int) -> tuple[list[Place], Shape]:
    """The last axis of `index` holds positions along the axes of `x` after `batches`."""
    count, outer = int(index.shape[-1]), index.shape[:-1]
    if not 0 <= batches < index.ndim or batches + count > x.ndim:
        raise Unsupported(f"{list(index.shape)} are no indices for {list(x.shape)}")
    rest = x.shape[batches + count :]
    columns = [
        b.wrap_index(
            b.reshape(b.pick(index, -1, k), outer + (1,) * len(rest)), x.shape[batches + k]
        )
        for k in range(count)
    ]
    after = map(Along, range(len(outer), len(outer) + len(rest)))
    return [*map(Along, range(batches)), *columns, *after], outer + rest


@op("GatherND")
def gather_tuples(n: Node) -> Tensor:
    return b.gather(n[0], *_places_of_tuples(n[0], n[1], n.attr.get("batch_dims", 0)))


def _scatter_mean(x: Tensor, places: list[Place], updates: Tensor) -> Tensor:
    ones = (b.full(each.shape, 1, b.I64) for each in (x, updates))
    counts = b.scatter(next(ones), places, next(ones), "sum")
    if b.is_float(x.dtype):
        total = b.scatter(b.widen(x), places, b.widen(updates), "sum")
        return b.cast(total / b.cast(counts, total.dtype), x.dtype)
    # Quotients and remainders are summed apart, so that nothing overflows.
    wide = b.U64 if b.is_unsigned(x.dtype) else b.I64
    first, rest, counts = (b.cast(each, wide) for each in (x, updates, counts))
    own = b.gather(counts, places, updates.shape)
    remainders = b.scatter(first % counts, places, rest % own, "sum")
    return b.cast(
        b.scatter(first // counts, places, rest // own, "sum") + remainders // counts, x.dtype
    )


def _scatter(n: Node, places: list[Place], shape: Shape) -> Tensor:
    updates = b.current().retype(n[2], shape)
    if n.attr.get("reduction") == "mean":
        return _scatter_mean(n[0], places, updates)
    combine = n.choice("reduction", _COMBINATIONS) if "reduction" in n.attr else "set"
    return b.scatter(n[0], places, updates, combine)


@op("Scatter", "ScatterElements")
def scatter_elements(n: Node) -> Tensor:
    axis = n[0].axis(n.attr["axis"])
    index = _from_front(n, n[0].shape[axis])
    return _scatter(n, b.places_along_axis(index, axis), index.shape)


@op("ScatterND")
def scatter_tuples(n: Node) -> Tensor:
    return _scatter(n, *_places_of_tuples(n[0], n[1], 0))


@op("TensorScatter")
def write_to_cache(n: Node) -> Tensor:
    cache, update, axis = n[0], n[1], n[0].axis(n.attr["axis"])
    place = b.positions(update.shape[axis], axis, update.ndim)
    if n.has("write_indices"):
        place = place + b.along_channels(n["write_indices"], update.ndim, 0)
    if n.one_of("mode", "linear", "circular") == "circular":
        place = place % cache.shape[axis]
    return b.scatter(cache, b.places_along_axis(place, axis), update)


@op("MaxUnpool")
def max_unpool(n: Node) -> Tensor:
    x, window = n[0], n.attr["kernel_shape"]
    strides, pads = n.attr["strides"] or [1] * len(window), n.attr["pads"] or [0, 0] * len(window)
    extents = zip(
        x.shape[2:], window, strides, pads[: len(window)], pads[len(window) :], strict=True
    )
    shape = [*x.shape[:2], *((size - 1) * s + k - p - q for size, k, s, p, q in extents)]
    shape = n.extents("output_shape") or shape
    flat = b.full([b.product(shape)], 0, x.dtype)
    return b.reshape(b.scatter(flat, [b.current().retype(n[1], x.shape)], x), shape)


@op("NonZero")
def nonzero(n: Node) -> Tensor:
    return b.transpose(b.nonzero(n[0]), [1, 0])


def _along_or_flat(n: Node) -> tuple[Tensor, int]:
    x, axis = n[0], n.attr["axis"]
    return (b.reshape(x, [x.size]), 0) if axis is None else (x, x.axis(axis))


@op("Compress")
def compress(n: Node) -> Tensor:
    x, axis = _along_or_flat(n)
    return b.take(x, b.squeeze(b.nonzero(n[1]), 1), axis)


@op("TopK")
def top_k(n: Node) -> tuple[Tensor, Tensor]:
    x, axis, k = n[0], n.attr["axis"], b.as_extent(n.size("k" if "k" in n.attr else "K"))
    b.current().require(k, "<=", x.shape[x.axis(axis)], "k is greater than the axis")
    return b.top_k(x, k, axis, largest=bool(n.attr.get("largest", True)))


@op("Unique")
def unique(n: Node) -> tuple[Tensor, ...]:
    x, axis = _along_or_flat(n)
    first, inverse, counts = b.distinct(x, axis)
    if not n.attr["sorted"]:
        places = b.iota(first.shape)
        first, order, counts = b.sort([first, places, counts], 0)
        inverse = b.take(b.scatter(places, [order], places), inverse, 0)
    return b.take(x, first, axis), first, inverse, counts


@op("ReverseSequence")
def reverse_sequence(n: Node) -> Tensor:
    x, time = n[0], n[0].axis(n.attr["time_axis"])
    lengths = b.along_channels(n[1], x.ndim, n.attr["batch_axis"])
    steps = b.positions(x.shape[time], time, x.ndim)
    source = b.where(steps < lengths, lengths - 1 - steps, steps)
    return b.gather(x, b.places_along_axis(source, time), x.shape)


def _count_grams(x: Tensor, grams: Tensor, skips: int) -> Tensor:
    """How often each row of `grams` stands in each row of `x`, with up to `skips` between items."""
    size, length = x.shape[1], grams.shape[1]
    gaps = b.positions(1 if length == 1 else b.sizes.minimum(skips, size) + 1, 0, 3) + 1
    places = b.positions(size, 1, 3) + gaps * b.positions(length, 2, 3)
    items = b.expand_dims(b.take(x, b.apply("min", places, size - 1), 1), 1)
    hits = b.eq(items, b.expand_dims(grams, [1, 2])) & (places < size)
    return b.reduce("sum", b.reduce("min", hits, -1), [2, 3], dtype=b.F32)


@op("TfIdfVectorizer")
def count_ngrams(n: Node) -> Tensor:
    x, pool = b.cast(n[0], b.I64), np.array(n.attr["pool_int64s"] or [], b.I64)
    rows, slots = b.reshape(x, [1, *x.shape]) if x.ndim == 1 else x, n.attr["ngram_indexes"]
    if min(slots) < 0 or n.attr["max_skip_count"] < 0:
        raise Unsupported("an index or the count of skips is negative")
    counts = []
    for length, part in enumerate(np.split(pool, n.attr["ngram_counts"])[1:], 1):
        grams = part.reshape(-1, length)
        if part.size and n.attr["min_gram_length"] <= length <= n.attr["max_gram_length"]:
            counts.append(_count_grams(rows, b.constant(grams), n.attr["max_skip_count"]))
        else:
            counts.append(b.full([rows.shape[0], len(grams)], 0, b.F32))
    found, mode = b.concatenate(counts, 1), n.one_of("mode", "TF", "IDF", "TFIDF")
    found = b.apply("min", found, 1) if mode == "IDF" else found
    if mode != "TF" and n.attr["weights"]:
        found = found * b.constant(n.attr["weights"], b.F32)
    y = b.full([rows.shape[0], max(slots) + 1], 0, b.F32)
    y = b.scatter(y, [Along(0), b.constant(slots, b.I64)], found, "sum")
    return b.squeeze(y, 0) if x.ndim == 1 else y
