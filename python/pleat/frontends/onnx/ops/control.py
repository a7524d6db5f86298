"""If, Loop and Scan."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Size, Tensor, Unsupported, sizes
from pleat.frontends.builder.text import Block
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.ops.shapes import joined, with_axes
from pleat.frontends.onnx.series import Pile
from pleat.frontends.onnx.signatures import op
from pleat.frontends.onnx.values import (
    Empty,
    Known,
    Series,
    Value,
    known_sizes,
    to_data,
    to_sizes,
    to_tensor,
)

# Takes the number of the turn and the state. Gives whether to go on, the state, and more outputs.
Turn = Callable[[Size, Sequence[Any]], tuple[Value, list[Value], list[Value]]]
_TRUE = known_sizes([1], (), b.BOOL)


class _MayStop(Exception):
    """A loop's body computes its condition."""


class _Varies(Exception):
    """The tensors in a sequence differ in a size that they were taken to share."""


def _verdict(condition: Value | None) -> bool | None:
    if isinstance(condition, Known) and not condition.is_symbolic:
        return bool(condition.elements.item())
    return None


def _tensors(values: Sequence[Value | None]) -> list[Tensor]:
    return list(map(to_tensor, values))


def _squeezes_if_one(n: Node) -> bool:
    """Whether this is PyTorch's `squeeze(axis)`, exported for an axis of a dynamic size."""
    then, otherwise = (
        [each.op_type for each in n.attr[name].node if each.op_type != "Constant"]
        for name in ("then_branch", "else_branch")
    )
    return isinstance(n.data(0), Known) and (then, otherwise) == (["Squeeze"], ["Identity"])


@op("If")
def branch(n: Node) -> tuple[Value, ...]:
    if (verdict := _verdict(n.data(0))) is not None:
        return tuple(n.run(n.attr["then_branch" if verdict else "else_branch"], []))
    if _squeezes_if_one(n):
        b.check(n[0], "the size to squeeze is not 1, which would change the rank")
        return tuple(n.run(n.attr["then_branch"], []))
    # For each branch and output, the length of a sequence, or None for a tensor.
    lengths: list[list[int | None]] = []

    def take(name: str) -> list[Tensor]:
        values = [value for place, value in enumerate(n.run(n.attr[name], [])) if n.wants(place)]
        lengths.append([len(value) if isinstance(value, list) else None for value in values])
        return _tensors(
            [x for value in values for x in (value if isinstance(value, list) else [value])]
        )

    flat = iter(b.cond(n[0], lambda: take("then_branch"), lambda: take("else_branch")))
    if lengths[0] != lengths[-1]:
        raise Unsupported("its branches give sequences of different lengths")
    results = iter(
        [next(flat) if k is None else [next(flat) for _ in range(k)] for k in lengths[0]]
    )
    return tuple(next(results, Empty()) if name else Empty() for name in n.outputs)


def _unrolled(turn: Turn, count: Size, condition: Value, state: list[Value]) -> list[Value]:
    rows: list[list[Value]] = []
    while len(rows) < int(count) and (verdict := _verdict(condition)) is not False:
        if verdict is None:
            raise _MayStop
        condition, state, outputs = turn(len(rows), state)
        rows.append(outputs)
    columns = ([with_axes(to_data(x), [0]) for x in column] for column in zip(*rows, strict=True))
    return [*state, *(joined(column, 0) for column in columns)]


def _counted(turn: Turn, count: Size, state: list[Tensor], has_outputs: bool) -> list[Tensor]:
    def step(number: Size, state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        condition, following, outputs = turn(number, state)
        if not _verdict(condition):
            raise _MayStop
        return _tensors(following), _tensors(outputs)

    if not has_outputs:
        return b.for_loop(count, lambda number, state: step(number, state)[0], state)
    state, outputs = b.stack_turns(count, step, state)
    return [*state, *outputs]


def _conditional(
    turn: Turn, count: Size, condition: Tensor, state: list[Tensor], has_outputs: bool
) -> list[Tensor]:
    """The outputs go to stacks that double as they fill."""
    carried, stacks = len(state), []
    if has_outputs:
        stacks = b.blank_stacks(1, lambda number: _tensors(turn(number, state)[2]))

    def push(stack: Tensor, x: Tensor, number: Size) -> Tensor:
        room = stack.shape[0]
        doubled = b.cond(
            b.full((), number, b.I64) < room,
            lambda: [stack],
            lambda: [b.pad(stack, [(0, room), *[(0, 0)] * x.ndim])],
        )
        return b.put_row(doubled[0], x, number)

    def step(whole: list[Tensor]) -> list[Tensor]:
        number = b.as_extent(b.to_sizes(whole[0])[0])
        condition, following, outputs = turn(number, whole[2 : 2 + carried])
        pairs = zip(whole[2 + carried :], _tensors(outputs), strict=False)
        pushed = [push(stack, x, number) for stack, x in pairs]
        return [whole[0] + 1, b.reshape(to_tensor(condition), ()), *_tensors(following), *pushed]

    start = [b.full((), 0, b.I64), b.reshape(condition, ()), *state, *stacks]
    turns, _, *rest = b.while_loop(lambda whole: whole[1] & (whole[0] < count), step, start)
    made = b.as_extent(b.to_sizes(turns)[0])
    return [*rest[:carried], *(b.narrow(stack, 0, 0, made) for stack in rest[carried:])]


def _pile_of(start: Value, grown: Value) -> Value:
    """A sequence as a loop carries it. `grown` is what the first turn makes of it."""
    if not isinstance(start, list):
        return start
    if isinstance(grown, Series):
        shape, dtype = grown.outline, grown.dtype
    elif isinstance(grown, list) and (items := [*start, *grown]):
        shape, dtype = items[0].shape, items[0].dtype
    else:
        raise Unsupported("its first turn does not tell what a sequence holds")
    outline = tuple(s if s is not None and b.current().can_see(s) else None for s in shape)
    return reduce(Pile.plus, _tensors(start), Pile.empty(outline, dtype))


def _flattened(state: Sequence[Value]) -> list[Tensor]:
    return _tensors(
        [x for s in state for x in ((s.elements, s.table) if isinstance(s, Pile) else [s])]
    )


def _with_piles(
    repeat: Callable[[Turn, list[Tensor]], list[Tensor]], turn: Turn, start: list[Value]
) -> list[Value]:
    """Carries each sequence as two tensors, and starts anew if a size in one turns out to vary."""

    def gathered(flat: Iterator[Tensor]) -> list[Value]:
        return [
            s.holding(next(flat), next(flat)) if isinstance(s, Pile) else next(flat) for s in start
        ]

    def flat_turn(number: Size, flat: Sequence[Tensor]) -> tuple[Value, list[Value], list[Value]]:
        condition, following, outputs = turn(number, gathered(iter(flat)))
        for place, (old, new) in enumerate(zip(start, following, strict=True)):
            if not isinstance(old, Pile):
                continue
            if not isinstance(new, Pile):
                raise Unsupported("it can only append to a sequence that it carries")
            pairs = zip(old.outline, new.outline, strict=True)
            if (outline := tuple(a if a == size else None for a, size in pairs)) != old.outline:
                start[place] = replace(old, outline=outline)
                raise _Varies
        return condition, [*_flattened(following)], outputs

    with b.current().inside(Block(b.current().block)):
        grown = turn(0, start)[1]
    start = list(map(_pile_of, start, grown))
    while True:
        with suppress(_Varies):
            results = iter(repeat(flat_turn, _flattened(start)))
            return [*gathered(results), *results]


@op("Loop")
def loop(n: Node) -> tuple[Value, ...]:
    start: list[Any] = n.inputs[2:]
    count = sizes.maximum(n.size("M", 2**63 - 1), 0)
    condition = n.data("cond") if n.has("cond") else _TRUE
    has_outputs = any(n.outputs[len(start) :])

    def turn(number: Size, state: Sequence[Value]) -> tuple[Value, list[Value], list[Value]]:
        condition, *rest = n.run(n.attr["body"], [known_sizes([number], ()), _TRUE, *state])
        return condition, rest[: len(start)], rest[len(start) :]

    def repeat(turn: Turn, state: list[Tensor]) -> list[Tensor]:
        if count != 2**63 - 1:
            with suppress(_MayStop):
                (goes,) = to_sizes(condition)
                return _counted(turn, count * goes, state, has_outputs)
        return _conditional(turn, count, to_tensor(condition), state, has_outputs)

    if not any(isinstance(each, list | Series | Empty) for each in start):
        return tuple(repeat(turn, _tensors(start)))
    if n.has("M") and isinstance(count, int):
        with suppress(_MayStop):
            return tuple(_unrolled(turn, count, condition, start))
    return tuple(_with_piles(repeat, turn, start))


def _scan(n: Node, values: list[Tensor], directions: list[int] | None) -> list[Tensor]:
    if not 0 < (scanned := n.attr["num_scan_inputs"]) <= len(values):
        raise Unsupported(f"it cannot scan {scanned} inputs")
    state, inputs = values[:-scanned], values[-scanned:]

    def step(state: list[Tensor], now: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = _tensors(n.run(n.attr["body"], [*state, *now]))
        return results[: len(state)], results[len(state) :]

    def listed(given: list[int] | None, count: int) -> list[int]:
        return given or [0] * count

    axes = listed(n.attr.get("scan_input_axes"), scanned)
    inputs = [
        b.flip(b.moveaxis(x, axis, 0), [0] * bool(is_backward))
        for x, axis, is_backward in zip(inputs, axes, listed(directions, scanned), strict=True)
    ]
    state, outputs = b.sweep(step, state, inputs)
    how = (
        listed(n.attr.get(f"scan_output_{name}"), len(outputs)) for name in ("axes", "directions")
    )
    return state + [
        b.moveaxis(b.flip(y, [0] * bool(is_backward)), 0, axis)
        for y, axis, is_backward in zip(outputs, *how, strict=True)
    ]


@op("Scan")
def scan(n: Node) -> tuple[Tensor, ...]:
    if "directions" not in n.attr:
        return tuple(_scan(n, n.tensors(), n.attr["scan_input_directions"]))
    if n.has("sequence_lens"):
        raise Unsupported("its input 'sequence_lens' is not supported")
    # In opset 8, everything has a batch axis.
    batches = _tensors(n.inputs[1:])
    return tuple(b.sweep(lambda _, one: ([], _scan(n, one, n.attr["directions"])), [], batches)[1])
