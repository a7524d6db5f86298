"""Primitives that hold other jaxprs: calls, branches and loops."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor
from pleat.frontends.jax.translation import Equation, rule
from pleat.frontends.jax.values import element_type


@rule("jit", "composite", "remat2", "eval_jaxpr")
def call(
    equation: Equation, *operands: Tensor, jaxpr: Any, name: str = "", **_: Any
) -> list[Tensor]:
    return equation.call(jaxpr, operands, name)


@rule("call", "closed_call", "custom_jvp_call", "custom_vjp_call")
def call_primal(equation: Equation, *operands: Tensor, call_jaxpr: Any, **_: Any) -> list[Tensor]:
    return equation.call(call_jaxpr, operands)


@rule("platform_index")
def platform_index(equation: Equation, *, platforms: Sequence[Sequence[str] | None]) -> Tensor:
    for place, names in enumerate(platforms):
        if names is None or "cpu" in names:
            return b.full((), place, equation.dtype)
    raise b.Unsupported("it has no branch for CPUs")


@rule("cond")
def branch(
    equation: Equation, index: Tensor, *operands: Tensor, branches: Sequence[Any], **_: Any
) -> list[Tensor]:
    if index.splat is not None:
        return equation.call(branches[min(max(int(index.splat), 0), len(branches) - 1)], operands)
    return b.switch(index, [partial(equation.call, body, operands, "cond") for body in branches])


@rule("while")
def loop(
    equation: Equation,
    *operands: Tensor,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Tensor]:
    """Under `vmap` the condition has axes, and a member that is done stays as it is."""
    first = cond_nconsts + body_nconsts

    def test(state: list[Tensor]) -> Tensor:
        return equation.call(cond_jaxpr, [*operands[:cond_nconsts], *state], "while")[0]

    def step(state: list[Tensor]) -> list[Tensor]:
        following = equation.call(body_jaxpr, [*operands[cond_nconsts:first], *state], "while")
        if not cond_jaxpr.out_avals[0].shape:
            return following
        goes_on = test(state)
        return [
            b.where(b.expand_dims(goes_on, range(goes_on.ndim, old.ndim)), new, old)
            for new, old in zip(following, state, strict=True)
        ]

    return b.while_loop(lambda state: b.reduce("max", test(state)), step, operands[first:])


@rule("scan")
def scan(
    equation: Equation,
    *operands: Tensor,
    jaxpr: Any,
    length: Any,
    num_consts: int,
    num_carry: int,
    reverse: bool,
    **_: Any,
) -> list[Tensor]:
    count, first = equation.size(length), num_consts + num_carry

    def step(turn: b.Size, state: list[Tensor]) -> list[Tensor]:
        place = count - 1 - turn if reverse else turn
        rows = [b.pick(x, 0, place) for x in operands[first:]]
        made = equation.call(jaxpr, [*operands[:num_consts], *state[:num_carry], *rows], "scan")
        pairs = zip(state[num_carry:], made[num_carry:], strict=True)
        stacks = [b.insert(ys, b.expand_dims(y, 0), [place, *[0] * y.ndim]) for ys, y in pairs]
        return [*made[:num_carry], *stacks]

    state = list(operands[num_consts:first])
    for aval in jaxpr.out_avals[num_carry:]:
        state.append(b.full([count, *equation.sizes(aval.shape)], 0, element_type(aval.dtype)))
    return state if count == 0 else b.for_loop(count, step, state)
