"""Reductions over axes and over windows, running reductions, and sorting."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor
from pleat.frontends.jax.elementwise import flip_negatives, with_sign
from pleat.frontends.jax.indexing import scatter_with
from pleat.frontends.jax.translation import Equation, rule

Axes = Sequence[int]
State = Sequence[Tensor]
KINDS: dict[str, Any] = {"add": "sum", "mul": "prod", "max": "max", "min": "min"}


def _combine(equation: Equation, function: Callable[..., Any], *operands: Tensor) -> list[Tensor]:
    """Applies a JAX function of scalars to each element."""
    operands = tuple(b.broadcast_arrays(*operands))
    for _ in range(operands[0].ndim):
        function = jax.vmap(function)
    return equation.expand(function, *operands)


def _fold(
    equation: Equation, function: Callable[..., Any], parts: State, starts: State, axes: Axes
) -> list[Tensor]:
    """Reduces with any associative function. Neighbours are combined, so the order is kept."""
    kept = [axis for axis in range(parts[0].ndim) if axis not in axes]
    count, shape = b.count_of(parts[0], axes), [parts[0].shape[axis] for axis in kept]
    parts = [b.reshape(b.transpose(x, [*sorted(axes), *kept]), [count, *shape]) for x in parts]
    total = [b.broadcast_to(start, shape) for start in starts]

    def take_in(turn: b.Size, state: State) -> list[Tensor]:
        return _combine(equation, function, *state, *(b.pick(x, 0, turn) for x in parts))

    if isinstance(count, b.Symbolic):
        return b.for_loop(count, take_in, total)
    while count > 1:
        pairs, odd = divmod(count, 2)
        halves = (b.narrow(x, 0, side, pairs, 2) for side in (0, 1) for x in parts)
        joined = zip(_combine(equation, function, *halves), parts, strict=True)
        parts = [b.concatenate([y, b.narrow(x, 0, 2 * pairs, odd)], 0) for y, x in joined]
        count = pairs + odd
    return take_in(0, total) if count else total


def _find_kind(jaxpr: Any, x: Tensor) -> Any:
    """The builder's name for what a body does, if it has one."""
    match jaxpr.eqns:
        case [only] if only.outvars == jaxpr.outvars and not b.is_complex(x.dtype):
            is_plain = list(only.invars) in (jaxpr.invars, jaxpr.invars[::-1])
            return KINDS.get(only.primitive.name) if is_plain else None
    return None


@rule("reduce")
def reduce_by_body(
    equation: Equation, *operands: Tensor, jaxpr: Any, dimensions: Axes, **_: Any
) -> list[Tensor]:
    parts, starts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    function = core.jaxpr_as_fun(jaxpr)
    if kind := _find_kind(jaxpr.jaxpr, parts[0]):
        return _combine(equation, function, starts[0], b.reduce(kind, parts[0], dimensions))
    return _fold(equation, function, parts, starts, dimensions)


@rule("reduce_sum", "reduce_prod", "reduce_max", "reduce_min")
def reduce(equation: Equation, x: Tensor, *, axes: Axes, **_: Any) -> Tensor | list[Tensor]:
    kind = equation.source.primitive.name.removeprefix("reduce_")
    if b.is_complex(x.dtype) and kind in ("max", "min"):
        end = b.identity_of(kind, b.F32)
        start = b.full((), complex(end, end), x.dtype)
        return _fold(equation, getattr(jax.lax, kind), [x], [start], axes)
    return b.reduce(kind, x, axes)


@rule("reduce_and", "reduce_or", "reduce_xor")
def reduce_bits(equation: Equation, x: Tensor, *, axes: Axes, **_: Any) -> Tensor | list[Tensor]:
    name = equation.source.primitive.name.removeprefix("reduce_")
    if x.dtype != b.BOOL:
        start = b.full((), -(name == "and"), x.dtype)
        return _fold(equation, getattr(jax.lax, f"bitwise_{name}"), [x], [start], axes)
    if name == "xor":
        return b.reduce("sum", x, axes, dtype=b.U8) & 1
    return b.reduce("min" if name == "and" else "max", x, axes)


@rule("argmax", "argmin")
def arg_extreme(equation: Equation, x: Tensor, *, axes: Axes, **_: Any) -> Tensor:
    return b.arg_extreme(equation.source.primitive.name.removeprefix("arg"), x, axes[0])


@rule("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp")
def scan(equation: Equation, x: Tensor, *, axis: int, reverse: bool) -> Tensor | list[Tensor]:
    kind = equation.source.primitive.name.removeprefix("cum")
    if b.is_complex(x.dtype) and kind != "sum":
        return equation.expand_definition(x)
    return b.scan(kind, x, axis, reverse=reverse)


def _read_window(equation: Equation) -> tuple[b.Shape, list[int], b.Pads, list[int], list[int]]:
    """The window, its strides, the pads, the window's dilations, and those of the operand."""
    given = equation.source.params
    window = equation.sizes(given["window_dimensions"])
    strides, dilations, spread = (
        list(map(int, equation.sizes(given.get(name) or [1] * len(window))))
        for name in ("window_strides", "window_dilation", "base_dilation")
    )
    return window, strides, equation.pads(given["padding"]), dilations, spread


def _reduce_window(equation: Equation, kind: Any, x: Tensor) -> Tensor:
    window, strides, pads, dilations, spread = _read_window(equation)
    if 0 in equation.shape:
        return b.full(equation.shape, 0, x.dtype)
    x = b.dilate(x, spread, b.identity_of(kind, x.dtype))
    return b.reduce_window(kind, x, window, strides=strides, pads=pads, dilations=dilations)


@rule("reduce_window_sum", "reduce_window_max", "reduce_window_min")
def reduce_window(equation: Equation, x: Tensor, **_: Any) -> Tensor:
    return _reduce_window(equation, equation.source.primitive.name.rpartition("_")[2], x)


def _cut_windows(equation: Equation, x: Tensor, filler: b.Operand, counts: b.Shape) -> Tensor:
    window, strides, pads, dilations, spread = _read_window(equation)
    x = b.pad(b.dilate(x, spread, filler), pads, filler)
    return b.current().retype(b.sliding_windows(x, window, strides, dilations), (*counts, *window))


@rule("reduce_window")
def reduce_window_by_body(
    equation: Equation, *operands: Tensor, jaxpr: Any, consts: Sequence[Any], **_: Any
) -> list[Tensor]:
    parts, starts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    function, shape = core.jaxpr_as_fun(core.ClosedJaxpr(jaxpr, consts)), equation.shape
    if 0 in shape:
        return [b.full(shape, 0, x.dtype) for x in parts]
    if kind := _find_kind(jaxpr, parts[0]):
        total = b.current().retype(_reduce_window(equation, kind, parts[0]), shape)
        return _combine(equation, function, starts[0], total)
    taps = [_cut_windows(equation, x, start, shape) for x, start in zip(parts, starts, strict=True)]
    return _fold(equation, function, taps, starts, range(len(shape), 2 * len(shape)))


@rule("select_and_scatter_add")
def scatter_to_extremes(
    equation: Equation, source: Tensor, x: Tensor, *, select_prim: Any, **_: Any
) -> Tensor:
    window, strides, pads, dilations, _spread = _read_window(equation)
    if select_prim is jax.lax.le_p:
        x = -x if b.is_float(x.dtype) else ~x
    places = b.window_argmax(x, window, strides=strides, pads=pads, dilations=dilations)
    places = b.current().retype(places, source.shape)
    total = b.scatter(b.full([x.size], 0, source.dtype), [places], source, "sum", drop=True)
    return b.reshape(total, x.shape)


@rule("select_and_scatter")
def select_and_scatter(
    equation: Equation, x: Tensor, source: Tensor, start: Tensor, **given: Any
) -> Tensor:
    keeps, combine = (
        core.ClosedJaxpr(given[f"{name}_jaxpr"], given[f"{name}_consts"])
        for name in ("select", "scatter")
    )
    places = b.reshape(b.iota([x.size]), x.shape)
    values, places = (
        b.join_axes(_cut_windows(equation, each, filler, source.shape), x.ndim, x.ndim)
        for each, filler in ((x, 0), (places, -1))
    )

    def compare(turn: b.Size, state: list[Tensor]) -> list[Tensor]:
        value, place = b.pick(values, -1, turn), b.pick(places, -1, turn)
        [holds] = _combine(equation, core.jaxpr_as_fun(keeps), state[0], value)
        stays = (place < 0) | (holds & (state[1] >= 0))
        return [b.where(stays, state[0], value), b.where(stays, state[1], place)]

    nothing = [b.full(source.shape, 0, x.dtype), b.full(source.shape, -1, b.I64)]
    chosen = b.for_loop(values.shape[-1], compare, nothing)[1]
    return scatter_with(equation, b.broadcast_to(start, x.shape), chosen, source, combine)


@rule("sort")
def sort(_: Equation, *operands: Tensor, dimension: int, num_keys: int, **__: Any) -> list[Tensor]:
    return b.sort(operands, dimension, keys=num_keys)


@rule("top_k")
def top_k(equation: Equation, x: Tensor, *, k: Any, axis: int) -> Sequence[Tensor]:
    """XLA ranks floats by their bits here, so that 0 comes before -0."""
    if not b.is_float(x.dtype):
        return b.top_k(x, equation.size(k), axis)
    ranks, places = b.top_k(flip_negatives(with_sign(x)), equation.size(k), axis)
    return b.bitcast(flip_negatives(ranks), x.dtype), places


@rule("approx_top_k")
def approximate_top_k(
    equation: Equation, x: Tensor, *, reduction_dimension: int, is_max_k: bool, **_: Any
) -> Sequence[Tensor]:
    return b.top_k(x, equation.shape[reduction_dimension], reduction_dimension, largest=is_max_k)
