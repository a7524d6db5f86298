"""The higher-order ops: branches, loops, and wrappers around a part of a graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import GraphModule

from pleat.frontends import builder as b
from pleat.frontends.builder.sweeps import put_row
from pleat.frontends.torch.elements import numpy_type
from pleat.frontends.torch.registry import Call


def _as_tensor(value: Any) -> b.Tensor:
    if isinstance(value, b.Tensor):
        return value
    dtype = b.BOOL if isinstance(value, bool) else b.F64 if isinstance(value, float) else b.I64
    return b.full((), value, dtype)


def _run(
    call: Call, body: GraphModule, inputs: Sequence[Any], turn: b.Operand | None = None
) -> list[b.Tensor]:
    """Only tensors leave a region, and `None` is left out."""
    translation = call.translation
    outer = translation.turns
    translation.turns = outer if turn is None else [*outer, turn]
    try:
        with translation.symbols.scope():
            return [_as_tensor(x) for x in translation.run(body, inputs) if x is not None]
    finally:
        translation.turns = outer


def _with_nones(call: Call, results: Sequence[b.Tensor]) -> list[b.Tensor | None]:
    rest = iter(results)
    return [None if fake is None else next(rest) for fake in call.expected]


def _cond(call: Call, holds: Any, then: GraphModule, otherwise: GraphModule, inputs: Any) -> Any:
    branches = (partial(_run, call, body, inputs) for body in (then, otherwise))
    return _with_nones(call, b.cond(b.reshape(_as_tensor(holds), ()), *branches))


def _switch(call: Call, index: Any, bodies: Sequence[GraphModule], inputs: Any) -> Any:
    branches = [partial(_run, call, body, inputs) for body in bodies]
    return _with_nones(call, b.switch(b.reshape(_as_tensor(index), ()), branches))


def _while_loop(call: Call, test: GraphModule, body: GraphModule, start: Any, shared: Any) -> Any:
    """The state's last entry counts the turns, from which random ops derive their keys."""
    return b.while_loop(
        lambda state: _run(call, test, [*state[:-1], *shared], state[-1])[0],
        lambda state: [*_run(call, body, [*state[:-1], *shared], state[-1]), state[-1] + 1],
        [*map(_as_tensor, start), _as_tensor(0)],
    )[:-1]


def _scan(call: Call, body: GraphModule, start: Any, xs: Any, shared: Any) -> Any:
    carried, symbols = len(start), call.translation.symbols
    stacks = [
        b.full(symbols.shape(fake), 0, numpy_type(fake.dtype))
        for fake in call.expected[carried:]
        if isinstance(fake, torch.Tensor)
    ]

    def step(turn: b.Size, state: list[b.Tensor]) -> list[b.Tensor]:
        rows = [b.pick(x, 0, turn) for x in xs]
        results = _run(call, body, [*state[:carried], *rows, *shared], turn)
        pairs = zip(state[carried:], results[carried:], strict=True)
        return [*results[:carried], *(put_row(stack, row, turn) for stack, row in pairs)]

    return _with_nones(call, b.for_loop(xs[0].shape[0], step, [*start, *stacks]))


def _associative_scan(call: Call, body: GraphModule, xs: Any, shared: Any) -> Any:
    def step(turn: b.Size, state: list[b.Tensor]) -> list[b.Tensor]:
        rows = [b.pick(x, 0, turn + ahead) for ahead in (0, 1) for x in state]
        pairs = zip(state, _run(call, body, [*rows, *shared], turn), strict=True)
        return [put_row(stack, row, turn + 1) for stack, row in pairs]

    return b.for_loop(b.sizes.maximum(xs[0].shape[0] - 1, 0), step, xs)


def _inline(call: Call, body: GraphModule, inputs: Sequence[Any]) -> Any:
    results = call.translation.run(body, inputs)
    return results[0] if isinstance(call.expected, torch.Tensor) else results


def _autocast(call: Call, device: str, dtype: Any, enabled: bool, _: Any, *rest: Any) -> Any:
    if enabled and device == "cpu":
        raise b.Unsupported("its conversions are not in the graph")
    return _inline(call, rest[0], rest[1:])


def _with_effects(call: Call, token: Any, op: Any, *args: Any, **kwargs: Any) -> Any:
    expected = call.expected[1] if len(call.expected) == 2 else call.expected[1:]
    result = call.translation.call(op, (args, kwargs), (call.arguments[2:], kwargs), expected)
    return [token, result] if len(call.expected) == 2 else [token, *result]


RULES: dict[str, Callable[..., Any]] = {
    "associative_scan": _associative_scan,
    "cond": _cond,
    "hints_wrapper": lambda call, body, inputs, *_, **__: _inline(call, body, inputs),
    "invoke_subgraph": lambda call, body, _, *inputs: _inline(call, body, inputs),
    "map_impl": lambda call, body, xs, shared: _scan(call, body, [], xs, shared),
    "scan": _scan,
    "switch": _switch,
    "while_loop": _while_loop,
    "with_effects": _with_effects,
    "wrap_with_autocast": _autocast,
    "wrap_with_set_grad_enabled": lambda call, _, body, *inputs: _inline(call, body, inputs),
}
