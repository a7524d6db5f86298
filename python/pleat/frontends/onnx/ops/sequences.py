"""Sequences, whose lengths must be known while importing, and optionals."""

from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Unsupported, sizes
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.ops.shapes import axis_of, joined, parted, with_axes, without_axes
from pleat.frontends.onnx.signatures import op
from pleat.frontends.onnx.values import Data, Empty, Known, Value, known_sizes, to_data, to_tensor

MAX_LENGTH = 4096


def _sequence(n: Node) -> list[Any]:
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
    return known_sizes([len(_sequence(n))], ())


@op("SequenceAt")
def element(n: Node) -> Data:
    items = _sequence(n)
    if isinstance(position := n.size("position"), int):
        return to_data(items[_position(n, 0, len(items) - 1)])
    return b.pick(b.stack([to_tensor(item) for item in items]), 0, position)


@op("SequenceInsert")
def insert(n: Node) -> list[Data]:
    items = _sequence(n)
    position = _position(n, _bounded(len(items) + 1) - 1, len(items))
    return [*items[:position], n.data(1), *items[position:]]


@op("SequenceErase")
def erase(n: Node) -> list[Data]:
    items = _sequence(n)
    position = _position(n, -1, len(items) - 1)
    return items[:position] + items[position + 1 :]


@op("SplitToSequence")
def split(n: Node) -> list[Data]:
    x, axis = n.data(0), n.attr["axis"]
    if n.has("split") and n.data("split").ndim:
        return parted(x, n.extents("split"), axis)
    size, each = x.shape[axis_of(x, axis)], n.integer("split", 1)
    count = _bounded(sizes.ceil_divide(size, each))
    parts = parted(x, [sizes.minimum(each, size - i * each) for i in range(count)], axis)
    keeps = n.has("split") or n.attr["keepdims"]
    return parts if keeps else [without_axes(part, [axis]) for part in parts]


@op("ConcatFromSequence")
def concat(n: Node) -> Data:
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
