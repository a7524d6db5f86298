"""Loops whose turns each give a row of some results, as recurrent layers have."""

from collections.abc import Callable, Sequence

from pleat.frontends.builder.control import State, for_loop
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.movement import expand_dims, insert, narrow, squeeze
from pleat.frontends.builder.sizes import Size
from pleat.frontends.builder.tensor import Tensor
from pleat.frontends.builder.text import Block
from pleat.frontends.builder.values import full


def blank_stacks(count: Size, make_rows: Callable[[Size], State]) -> list[Tensor]:
    """Room for `count` of what a turn makes. The first turn is built for its shapes."""
    graph = current()
    with graph.inside(Block(graph.block)):
        rows = make_rows(0)
    if not all(graph.can_see(size) for row in rows for size in row.shape):
        raise Unsupported("what a loop stacks has a shape that depends on data")
    return [full([count, *row.shape], 0, row.dtype) for row in rows]


def put_row(stack: Tensor, row: Tensor, position: Size) -> Tensor:
    row = expand_dims(current().retype(row, stack.shape[1:]), 0)
    return insert(stack, row, [position, *[0] * (stack.ndim - 1)])


def stack_turns(
    count: Size,
    body: Callable[[Size, list[Tensor]], tuple[State, State]],
    state: State,
    *,
    reverse: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """As `for_loop`, but the body also gives rows. Gives the last state, and the stacks."""
    carried, stacks = len(state), blank_stacks(count, lambda turn: body(turn, list(state))[1])
    if count == 0:
        return list(state), stacks

    def step(turn: Size, whole: list[Tensor]) -> State:
        position = count - 1 - turn if reverse else turn
        following, rows = body(position, whole[:carried])
        pairs = zip(whole[carried:], rows, strict=True)
        return [*following, *(put_row(stack, row, position) for stack, row in pairs)]

    whole = for_loop(count, step, [*state, *stacks])
    return whole[:carried], whole[carried:]


def sweep(
    step: Callable[[list[Tensor], list[Tensor]], tuple[State, State]],
    state: State,
    inputs: Sequence[Tensor],
    *,
    reverse: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """`step` takes the state and a row of each input, and gives the next state and rows."""
    count = inputs[0].shape[0]
    inputs = [current().retype(x, [count, *x.shape[1:]]) for x in inputs]

    def row_of(x: Tensor, turn: Size) -> Tensor:
        return full(x.shape[1:], 0, x.dtype) if count == 0 else squeeze(narrow(x, 0, turn, 1), 0)

    def body(turn: Size, state: list[Tensor]) -> tuple[State, State]:
        return step(state, [row_of(x, turn) for x in inputs])

    return stack_turns(count, body, state, reverse=reverse)
