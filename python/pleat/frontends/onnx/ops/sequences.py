"""Sequences and optionals."""

from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Unsupported, sizes
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.ops.shapes import axis_of, joined, parted, with_axes, without_axes
from pleat.frontends.onnx.series import Parts, Pile, concatenate
from pleat.frontends.onnx.signatures import op
from pleat.frontends.onnx.values import (
    Data,
    Empty,
    Known,
    Series,
    Value,
    known_sizes,
    to_data,
    to_tensor,
)

MAX_LENGTH = 4096


def _sequence(n: Node) -> list[Any]:
    if isinstance(n.inputs[0], Series):
        raise Unsupported("the length of its sequence must be known when the model is compiled")
    if not isinstance(items := n.inputs[0], list):
        raise Unsupported("its first input is no sequence")
    return items


def _position(n: Node, default: int, highest: int) -> int:
    count, position = len(_sequence(n)), n.integer("position", default)
    if not -count <= position <= highest:
        raise Unsupported(f"a sequence of {count} has no position {position}")
    return position + count * (position < 0)


def _bounded(count: b.Size) -> int:
    if int(count) > MAX_LENGTH:
        raise Unsupported(f"a sequence has {count} tensors, and the limit is {MAX_LENGTH}")
    return int(count)


@op("SequenceEmpty", "SequenceConstruct")
def construct(n: Node) -> list[Data]:
    return list(map(to_data, n.inputs))


@op("SequenceLength")
def length(n: Node) -> Known:
    series = n.inputs[0]
    return known_sizes([series.length if isinstance(series, Series) else len(_sequence(n))], ())


@op("SequenceAt")
def element(n: Node) -> Data:
    if isinstance(series := n.inputs[0], Series):
        return series.at(n.size("position"))
    items = _sequence(n)
    if isinstance(position := n.size("position"), int):
        return to_data(items[_position(n, 0, len(items) - 1)])
    return b.pick(b.stack([to_tensor(item) for item in items]), 0, position)


@op("SequenceInsert")
def insert(n: Node) -> list[Data] | Pile:
    if isinstance(pile := n.inputs[0], Pile) and n.size("position", pile.length) == pile.length:
        return pile.plus(n[1])
    items = _sequence(n)
    position = _position(n, _bounded(len(items) + 1) - 1, len(items))
    return [*items[:position], n.data(1), *items[position:]]


@op("SequenceErase")
def erase(n: Node) -> list[Data]:
    items = _sequence(n)
    position = _position(n, -1, len(items) - 1)
    return items[:position] + items[position + 1 :]


@op("SplitToSequence")
def split(n: Node) -> list[Data] | Parts:
    x, keeps = n.data(0), bool(n.has("split") or n.attr["keepdims"])
    axis = axis_of(x, n.attr["axis"])
    if n.has("split") and n.data("split").ndim:
        if isinstance(n.data("split").shape[0], b.Symbolic):
            return Parts.of(n[0], axis, b.cast(n["split"], b.I64), keeps_axis=True)
        return parted(x, n.extents("split"), axis)
    size, each = x.shape[axis], b.as_extent(n.size("split", 1))
    if isinstance(count := sizes.ceil_divide(size, each), b.Symbolic):
        counts = b.full([count], each, b.I64)
        counts = counts if each == 1 else b.apply("min", counts, size - b.iota([count]) * each)
        return Parts.of(n[0], axis, counts, keeps_axis=keeps)
    parts = parted(x, [sizes.minimum(each, size - i * each) for i in range(_bounded(count))], axis)
    return parts if keeps else [without_axes(part, [axis]) for part in parts]


@op("ConcatFromSequence")
def concat(n: Node) -> Data:
    if isinstance(series := n.inputs[0], Series):
        return concatenate(series, n.attr["axis"], is_new=bool(n.attr["new_axis"]))
    items, axis = _sequence(n), n.attr["axis"]
    if len({item.dtype for item in items}) != 1:
        raise Unsupported("the sequence is empty, or of mixed types")
    return joined(
        [with_axes(item, [axis]) for item in items] if n.attr["new_axis"] else items, axis
    )


@op("SequenceMap")
def map_(n: Node) -> tuple[list[Data], ...]:
    count = len(_sequence(n))
    columns: Any = (each if isinstance(each, list) else [each] * count for each in n.inputs)
    rows = [n.run(n.attr["body"], row) for row in zip(*columns, strict=True)]
    return tuple([to_data(row[place]) for row in rows] for place in range(len(n.outputs)))


@op("Optional")
def optional(n: Node) -> Value:
    return Empty() if (value := n.value(0)) is None else value


@op("OptionalHasElement")
def has_element(n: Node) -> Known:
    return known_sizes([int(n.has(0) and not isinstance(n.inputs[0], Empty))], (), b.BOOL)


@op("OptionalGetElement")
def get_element(n: Node) -> Value | None:
    if isinstance(n.inputs[0], Empty):
        raise Unsupported("the optional is empty")
    return n.inputs[0]
