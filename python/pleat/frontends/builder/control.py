"""Branches and loops. Their bodies are Python functions, which may be called more than once.

A size that differs between branches, or between the turns of a loop, becomes a new symbol.
"""

from collections.abc import Callable, Sequence

from pleat.frontends.builder import sizes
from pleat.frontends.builder.dtypes import BOOL, DType
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.sizes import Size
from pleat.frontends.builder.tensor import Tensor, spell_type
from pleat.frontends.builder.text import Block
from pleat.frontends.builder.values import scalar

State = Sequence[Tensor]
# The shape of what leaves a region, with `None` for a size that varies, and its element type.
Outline = tuple[tuple[Size | None, ...], DType]


def _outline(x: Tensor) -> Outline:
    return tuple(size if current().can_see(size) else None for size in x.shape), x.dtype


def _join(outlines: Sequence[Outline], state: State) -> list[Outline]:
    if [(len(shape), dtype) for shape, dtype in outlines] != [(x.ndim, x.dtype) for x in state]:
        raise Unsupported("the paths of a branch or a loop give values of different ranks or types")
    return [
        (tuple(a if a == b else None for a, b in zip(shape, x.shape, strict=True)), dtype)
        for (shape, dtype), x in zip(outlines, state, strict=True)
    ]


def _types(outlines: Sequence[Outline]) -> list[str]:
    varying = sizes.symbol("?")
    return [
        spell_type(tuple(varying if size is None else size for size in shape), dtype)
        for shape, dtype in outlines
    ]


def _conform(state: State, outlines: Sequence[Outline]) -> list[str]:
    return [
        x.name if x.type == t else current().value(f"tensor.cast {x.name} : {x.type} to {t}")
        for x, t in zip(state, _types(outlines), strict=True)
    ]


def _leave(block: Block, op: str, state: State, outlines: Sequence[Outline]) -> tuple[str, bool]:
    """Ends a region, and gives its text and whether it has an effect."""
    has_effect = any(each.has_effect for each in block.ops)
    with current().inside(block):
        operands = f" {', '.join(_conform(state, outlines))} : {', '.join(_types(outlines))}"
        current().emit(op + operands * bool(state), 0, has_effect=True)
    return block.render(), has_effect


def _adopt(names: Sequence[str], outlines: Sequence[Outline]) -> list[Tensor]:
    return [
        current().measure(name, *outline) for name, outline in zip(names, outlines, strict=True)
    ]


def _emit(text: str, outlines: Sequence[Outline], has_effect: bool) -> list[Tensor]:
    return _adopt(current().emit(text, len(outlines), has_effect=has_effect), outlines)


def cond(
    condition: Tensor, then: Callable[[], State], otherwise: Callable[[], State]
) -> list[Tensor]:
    """`condition` has one element."""
    graph, branches = current(), []
    if condition.splat is not None:
        return list(then() if condition.splat else otherwise())
    holds = scalar(condition.astype(BOOL), BOOL)
    for body in (then, otherwise):
        with graph.inside(Block(graph.block)) as block:
            branches.append((block, body()))
    outlines = _join(list(map(_outline, branches[0][1])), branches[1][1])
    texts, effects = zip(*(_leave(b, "scf.yield", s, outlines) for b, s in branches), strict=True)
    text = (
        f"scf.if {holds} -> ({', '.join(_types(outlines))}) {{\n{texts[0]}}} else {{\n{texts[1]}}}"
    )
    return _emit(text, outlines, any(effects))


def switch(index: Tensor, bodies: Sequence[Callable[[], State]]) -> list[Tensor]:
    """An index out of range takes the nearest body."""

    def choose(low: int, high: int) -> State:
        if high - low == 1:
            return bodies[low]()
        middle = (low + high) // 2
        return cond(index < middle, lambda: choose(low, middle), lambda: choose(middle, high))

    return list(choose(0, len(bodies)))


def _settle(
    body: Callable[[list[Tensor]], State], state: State
) -> tuple[Block, list[str], State, list[Outline]]:
    """Builds the body of a loop until the shapes that it takes cover those that it gives."""
    graph, outlines = current(), list(map(_outline, state))
    while True:
        names = [graph.new_value() for _ in state]
        with graph.inside(Block(graph.block)) as block:
            following = body(_adopt(names, outlines))
        if (joined := _join(outlines, following)) == outlines:
            return block, names, following, outlines
        outlines = joined


def _spell_start(names: Sequence[str], state: State, outlines: Sequence[Outline]) -> str:
    return ", ".join(map(" = ".join, zip(names, _conform(state, outlines), strict=True)))


def for_loop(
    count: Size, body: Callable[[Size, list[Tensor]], State], state: State
) -> list[Tensor]:
    """`body` takes the turn, from 0, and the state, and gives the next state."""
    graph = current()
    turn, last = graph.new_value(), max(sizes.bounds(count)[1] - 1, 0)
    block, names, following, outlines = _settle(lambda s: body(graph.bind(turn, 0, last), s), state)
    inside, has_effect = _leave(block, "scf.yield", following, outlines)
    text = f"scf.for {turn} = {graph.index(0)} to {graph.index(count)} step {graph.index(1)}"
    if state:
        start = _spell_start(names, state, outlines)
        text += f" iter_args({start}) -> ({', '.join(_types(outlines))})"
    return _emit(f"{text} {{\n{inside}}}", outlines, has_effect)


def while_loop(
    condition: Callable[[list[Tensor]], Tensor], body: Callable[[list[Tensor]], State], state: State
) -> list[Tensor]:
    graph = current()
    block, names, following, outlines = _settle(body, state)
    after, body_has_effect = _leave(block, "scf.yield", following, outlines)
    tested = [graph.new_value() for _ in state]
    with graph.inside(Block(graph.block)) as block:
        values = _adopt(tested, outlines)
        holds = scalar(condition(values).astype(BOOL), BOOL)
    before, has_effect = _leave(block, f"scf.condition({holds})", values, outlines)
    types = ", ".join(_types(outlines))
    arguments = ", ".join(map(": ".join, zip(names, _types(outlines), strict=True)))
    text = f"scf.while ({_spell_start(tested, state, outlines)}) : ({types}) -> ({types})"
    text += f" {{\n{before}}} do {{\n^bb0({arguments}):\n{after}}}"
    return _emit(text, outlines, has_effect or body_has_effect)
