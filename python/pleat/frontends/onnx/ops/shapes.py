"""Ops that move elements by a rule. Those that exporters use on shapes keep a `Known` known."""

from collections.abc import Sequence

import numpy as np

from pleat.frontends import builder as b
from pleat.frontends.builder import Size, Tensor, Unsupported, sizes
from pleat.frontends.onnx.folding import choose, is_equal, is_less
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.signatures import op
from pleat.frontends.onnx.values import (
    Data,
    Known,
    Value,
    is_small,
    known_sizes,
    rearranged,
    to_data,
    to_sizes,
    to_tensor,
)


def axis_of(x: Data, axis: int) -> int:
    return b.distinct_axes(axis, x.ndim)[0]


def reshaped(x: Data, shape: Sequence[Size]) -> Data:
    if isinstance(x, Known) and is_small(shape) and b.product(shape) == x.elements.size:
        return rearranged(x, x.elements.reshape(list(map(int, shape))))
    return b.reshape(to_tensor(x), shape)


def sliced(x: Data, axis: int, start: Size | None, stop: Size | None, step: int = 1) -> Data:
    if isinstance(x, Known) and not any(isinstance(end, b.Symbolic) for end in (start, stop)):
        whole = (slice(None),) * axis_of(x, axis)
        return rearranged(x, x.elements[(*whole, slice(start, stop, step))])
    return b.slice_axis(to_tensor(x), axis, start, stop, step)


def with_axes(x: Data, axes: Sequence[int]) -> Data:
    if isinstance(x, Tensor):
        return b.expand_dims(x, axes)
    return rearranged(x, np.expand_dims(x.elements, b.distinct_axes(axes, x.ndim + len(axes))))


def without_axes(x: Data, axes: Sequence[int]) -> Data:
    dropped = b.distinct_axes(axes, x.ndim)
    if isinstance(x, Known) and all(x.shape[axis] == 1 for axis in dropped):
        return rearranged(x, x.elements.squeeze(tuple(dropped)))
    return b.squeeze(to_tensor(x), dropped)


def joined(parts: Sequence[Data], axis: int) -> Data:
    dtype = parts[0].dtype
    known = [x for x in parts if isinstance(x, Known)]
    if known and is_small([sum(b.product(x.shape) for x in parts)]):
        # A shape with one size from run time keeps its other sizes.
        if dtype == b.I64 and all(x.ndim == 1 for x in parts) and axis in (0, -1):
            return known_sizes(size for x in parts for size in to_sizes(x))
        is_symbolic = any(x.is_symbolic for x in known)
        if len(known) == len(parts) and not (is_symbolic and b.is_float(dtype)):
            elements = np.concatenate([x.elements for x in known], axis)
            return rearranged(Known(elements, dtype), elements)
    return b.concatenate(list(map(to_tensor, parts)), axis)


def parted(x: Data, counts: Sequence[Size], axis: int) -> list[Data]:
    if (
        isinstance(x, Known)
        and is_small([sum(counts)])
        and sum(counts) == x.shape[axis_of(x, axis)]
    ):
        ends = [sum(counts[:place]) for place in range(len(counts) + 1)]
        return [sliced(x, axis, ends[i], ends[i + 1]) for i in range(len(counts))]
    return list(b.split(to_tensor(x), counts, axis))


@op("Identity")
def identity(n: Node) -> Value | None:
    return n.inputs[0]


@op("Shape")
def shape_of(n: Node) -> Known:
    return known_sizes(n.data(0).shape[n.attr.get("start") : n.attr.get("end")])


@op("Size")
def size_of(n: Node) -> Known:
    return known_sizes([b.product(n.data(0).shape)], ())


def _is_computed(size: Size) -> bool:
    """Whether it follows from other sizes, and so is meant as it is, and never as -1 or 0 are."""
    atom = sizes.as_atom(size)
    return isinstance(size, b.Symbolic) and not (isinstance(atom, sizes.Symbol) and atom.low < 0)


@op("Reshape")
def reshape(n: Node) -> Data:
    x, wanted, graph = n.data(0), n.sizes("shape"), b.current()
    shape = []
    for axis, size in enumerate(wanted):
        if _is_computed(size):
            graph.require(0, "<=", size, "a size is negative")
        elif axis < x.ndim and not n.attr.get("allowzero"):
            size = choose(is_equal(size, 0), x.shape[axis], size)
        shape.append(size)
    if any(isinstance(size, b.Symbolic) and not _is_computed(size) for size in wanted):
        is_open = [is_less(size, 0) for size in shape]
        graph.require(sum(sizes.maximum(-size, 0) for size in shape), "<=", 1, "a size is negative")
        rest = b.product(sizes.maximum(size, -size) for size in shape)
        left = b.product(x.shape) // sizes.maximum(rest, 1)
        shape = [b.as_extent(choose(o, left, size)) for o, size in zip(is_open, shape, strict=True)]
    elif isinstance(x, Known) and shape.count(-1) == 1 and 0 not in shape:
        shape[shape.index(-1)] = x.elements.size // -b.product(shape)
    return reshaped(x, shape)


@op("Flatten")
def flatten(n: Node) -> Data:
    x = n.data(0)
    axis = x.ndim if n.attr["axis"] == x.ndim else axis_of(x, n.attr["axis"])
    return reshaped(x, [b.product(x.shape[:axis]), b.product(x.shape[axis:])])


@op("Squeeze")
def squeeze(n: Node) -> Data:
    x, graph = n.data(0), b.current()
    if axes := n.integers("axes"):
        return without_axes(x, axes)
    for size in x.shape:
        if size != 1 and sizes.may_be_one(size):
            message = "a dynamic size is 1, which would change the rank"
            graph.fail_unless(graph.compare("ne", size, 1), message)
    return reshaped(x, [size for size in x.shape if size != 1])


@op("Unsqueeze")
def unsqueeze(n: Node) -> Data:
    return with_axes(n.data(0), n.integers("axes"))


@op("Transpose")
def transpose(n: Node) -> Data:
    x = n.data(0)
    order = n.attr["perm"] or range(x.ndim)[::-1]
    if isinstance(x, Known):
        return rearranged(x, x.elements.transpose(order))
    return b.transpose(x, order)


@op("Concat")
def concat(n: Node) -> Data:
    return joined(list(map(to_data, n.inputs)), n.integer("axis", 1))


@op("Split")
def split(n: Node) -> tuple[Data, ...]:
    x, axis, count = n.data(0), n.attr["axis"] or 0, len(n.outputs)
    if not (counts := n.extents("split")):
        size = x.shape[axis_of(x, axis)]
        each = sizes.ceil_divide(size, count)
        counts = [*[each] * (count - 1), b.as_extent(size - each * (count - 1))]
    if len(counts) != count or n.attr.get("num_outputs") not in (None, count):
        raise Unsupported(f"it does not make {count} parts")
    return tuple(parted(x, counts, axis))


@op("Slice")
def slice_(n: Node) -> Data:
    x, starts, ends = n.data(0), n.sizes("starts"), n.sizes("ends")
    axes = b.distinct_axes(n.integers("axes", range(len(starts))), x.ndim)
    steps = n.integers("steps", [1] * len(starts))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # The greatest and the least integer stand for the ends.
        reach = 2**31 - 1 if n.data("ends").dtype == b.I32 else sizes.MAX_SIZE
        forwards = 1 if step > 0 else -1
        is_first = isinstance(start, int) and -start * forwards >= reach
        is_last = isinstance(end, int) and end * forwards >= reach
        if step < 0 and not sizes.surely_at_most(-1, start):
            # Unlike in Python, a start before the first element moves to it.
            start = sizes.maximum(start, -x.shape[axis])
        x = sliced(x, axis, None if is_first else start, None if is_last else end, step)
    return x


@op("Expand")
def expand(n: Node) -> Data:
    x = n.data(0)
    shape = b.broadcast_shapes(x.shape, tuple(n.extents("shape")))
    if isinstance(x, Known) and is_small(shape):
        return rearranged(x, np.broadcast_to(x.elements, list(map(int, shape))))
    for have, given in zip(shape[::-1], n.extents("shape")[::-1], strict=False):
        if given not in (1, have):
            fits = sizes.maximum(is_equal(given, 1), is_equal(given, have))
            b.current().require(1, "==", fits, "the sizes do not broadcast")
    return b.broadcast_to(to_tensor(x), shape)


@op("Tile")
def tile(n: Node) -> Data:
    x, repeats = n.data(0), n.extents("repeats")
    shape = [size * count for size, count in zip(x.shape, repeats, strict=True)]
    if isinstance(x, Known) and is_small(shape) and is_small(repeats):
        return rearranged(x, np.tile(x.elements, list(map(int, repeats))))
    return b.tile(to_tensor(x), repeats)


@op("Pad")
def pad(n: Node) -> Tensor:
    x, pads = n[0], n.sizes("paddings" if "paddings" in n.attr else "pads")
    axes = b.distinct_axes(n.integers("axes", range(x.ndim)), x.ndim)
    given = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))
    amounts = [given.get(axis, (0, 0)) for axis in range(x.ndim)]
    if (mode := n.one_of("mode", "constant", "edge", "reflect", "wrap")) != "constant":
        return b.pad_from_edges(x, amounts, mode)
    key = "value" if "value" in n.attr else "constant_value"
    return b.pad(x, amounts, n.number(key) if n.has(key) and 0 not in n.data(key).shape else 0)


def _has_blocks_first(n: Node) -> bool:
    return "mode" not in n.attr or n.choice("mode", {"DCR": True, "CRD": False})


@op("DepthToSpace")
def depth_to_space(n: Node) -> Tensor:
    (batch, channels, height, width), block = n[0].shape, n.attr["blocksize"]
    depth, is_first = channels // block**2, _has_blocks_first(n)
    x = b.split_axis(n[0], 1, [block, block, depth] if is_first else [depth, block, block])
    x = b.transpose(x, [0, 3, 4, 1, 5, 2] if is_first else [0, 1, 4, 2, 5, 3])
    return b.reshape(x, [batch, depth, height * block, width * block])


@op("SpaceToDepth")
def space_to_depth(n: Node) -> Tensor:
    (batch, channels, height, width), block = n[0].shape, n.attr["blocksize"]
    x = b.reshape(n[0], [batch, channels, height // block, block, width // block, block])
    order = [0, 3, 5, 1, 2, 4] if _has_blocks_first(n) else [0, 1, 3, 5, 2, 4]
    return b.join_axes(b.transpose(x, order), 1, 3)


@op("Trilu")
def triangle(n: Node) -> Tensor:
    return b.triangle(n[0], n.number("k"), upper=bool(n.attr["upper"]))
