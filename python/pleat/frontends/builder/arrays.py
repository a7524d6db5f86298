"""The ops of the `array` dialect: what a formula cannot say."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import ml_dtypes
import numpy as np

from pleat.frontends.builder import dtypes, sizes
from pleat.frontends.builder.broadcasting import align, broadcast_arrays, broadcast_to
from pleat.frontends.builder.dtypes import BOOL, F64, I32, I64, U32, U64, DType
from pleat.frontends.builder.elementwise import (
    apply,
    cast,
    imag,
    iota,
    make_complex,
    positions,
    real,
    widen,
)
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.formulas import Input, as_input
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.indexing import Along, Place
from pleat.frontends.builder.movement import pick, reshape, with_size
from pleat.frontends.builder.sizes import Shape, Size, Symbolic
from pleat.frontends.builder.tensor import Operand, Tensor, spell_type
from pleat.frontends.builder.values import full, scalar

_COMBINERS = {"sum": "add", "prod": "mul", "logsumexp": "logaddexp"}

# The seed, and the count of the draws since it was set.
_STATE, _STATE_TYPE = "pleat.random_state", "memref<2xi64>"
_DRAWS_AT_ONCE = 256
_STATE_DECLARATIONS = f"""memref.global "private" @{_STATE} : {_STATE_TYPE} = dense<0>
func.func @seed(%seed: i64) {{
  %state = memref.get_global @{_STATE} : {_STATE_TYPE}
  %first = arith.constant 0 : index
  %second = arith.constant 1 : index
  %none = arith.constant 0 : i64
  memref.atomic_rmw assign %seed, %state[%first] : (i64, {_STATE_TYPE}) -> i64
  memref.atomic_rmw assign %none, %state[%second] : (i64, {_STATE_TYPE}) -> i64
  return
}}"""


def _spell_attribute(name: str, value: int | float | list[int]) -> str:
    if value is True:
        return name
    if isinstance(value, list):
        return f"{name} = array<i64{': ' * bool(value)}{', '.join(map(str, value))}>"
    if isinstance(value, float):
        return f"{name} = {dtypes.spell_number(value, F64)} : f64"
    return f"{name} = {value}"


def _emit(
    op: str,
    operands: Sequence[Tensor | Input],
    results: Sequence[tuple[Shape, DType]],
    **attributes: int | float | list[int],
) -> list[Tensor]:
    """An attribute that is `True` is a flag, and one that is `False` is left out."""
    inputs = [as_input(operand) for operand in operands]
    words = [_spell_attribute(k, v) for k, v in attributes.items() if v is not False]
    text = f"array.{op} {', '.join(x.name for x in inputs)} {{{', '.join(words)}}}"
    text += f" : ({', '.join(x.type for x in inputs)})"
    text += f" -> ({', '.join(spell_type(*result) for result in results)})"
    names = current().emit(text, len(results))
    return [Tensor(name, *result) for name, result in zip(names, results, strict=True)]


def _refuse_complex(x: Tensor, what: str) -> None:
    if dtypes.is_complex(x.dtype):
        raise Unsupported(f"{what} of complex numbers")


def _parts(x: Tensor) -> list[Tensor]:
    return [real(x), imag(x)] if dtypes.is_complex(x.dtype) else [x]


def _with_rank(x: Tensor, rank: int) -> Tensor:
    return reshape(x, (1,) * (rank - x.ndim) + x.shape)


def sort(
    tensors: Sequence[Tensor], axis: int, *, keys: int = 1, descending: bool = False
) -> list[Tensor]:
    """Sorts tensors of one shape by the first `keys` of them, in lexicographic order.

    Equal elements keep their order, also when descending. NaN is the greatest, and -0 equals +0.
    """
    shape = tensors[0].shape
    groups = [_parts(current().retype(x, shape)) for x in tensors]
    inputs, count = [part for group in groups for part in group], sum(map(len, groups[:keys]))
    results = _emit(
        "sort",
        inputs,
        [*((shape, x.dtype) for x in inputs), (shape, I64)],
        axis=tensors[0].axis(axis),
        keys=count,
        descending=bool(descending),
        unsigned_keys=[n for n in range(count) if dtypes.is_unsigned(inputs[n].dtype)],
    )
    parts = iter(results)
    return [make_complex(next(parts), next(parts)) if g[1:] else next(parts) for g in groups]


def top_k(x: Tensor, k: Size, axis: int, *, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The first `k` values in `sort`'s order, and their positions as `int64`."""
    _refuse_complex(x, "the greatest")
    graph, axis = current(), x.axis(axis)
    graph.require(0, "<=", k, "k must not be negative")
    graph.require(k, "<=", x.shape[axis], "k must be at most the size of the axis")
    shape = sizes.as_shape(with_size(x.shape, axis, k))
    values, places = _emit(
        "top_k",
        [x, Input(graph.index(k), "index")],
        [(shape, x.dtype), (shape, I64)],
        axis=axis,
        smallest=not largest,
        is_unsigned=dtypes.is_unsigned(x.dtype),
    )
    return values, places


def scatter(
    x: Tensor,
    places: Sequence[Place],
    updates: Tensor,
    combine: Literal["set", "sum", "prod", "max", "min"] = "set",
    *,
    drop: bool = False,
) -> Tensor:
    """The reverse of `gather`: one place for each axis of `x`, for each element of `updates`.

    Updates of one element are made in row-major order. A position out of range, or negative,
    fails the call, or with `drop` is left out.
    """
    if len(places) != x.ndim:
        raise Unsupported(f"a tensor of rank {x.ndim} is given {len(places)} indices")
    updates = cast(updates, x.dtype)
    if dtypes.is_complex(x.dtype) and combine in ("set", "sum"):
        pairs = zip(_parts(x), _parts(updates), strict=True)
        return make_complex(*(scatter(old, places, new, combine, drop=drop) for old, new in pairs))
    _refuse_complex(x, f"a scattered {combine}")
    if 0 in updates.shape:
        return x
    along, indices = list[int](), {}
    for axis, place in enumerate(places):
        start = place.start if isinstance(place, Along) else place
        own = updates.axis(place.axis) if isinstance(place, Along) else -1
        if start is not None and start.dtype.kind != "i":
            start = cast(start, I64)
        # The op lets a dimension of the updates go along one axis only.
        if own >= 0 and own in along:
            steps = positions(updates.shape[own], own, updates.ndim)
            start, own = steps if start is None else cast(start, I64) + steps, -1
        along.append(own)
        if start is not None:
            indices[axis] = _with_rank(align(start, updates.shape), updates.ndim)
    return _emit(
        f"scatter {_COMBINERS.get(combine, combine)}",
        [x, updates, *indices.values()],
        [(x.shape, x.dtype)],
        indexed=list(indices),
        along=along,
        drop=bool(drop),
        is_unsigned=dtypes.is_unsigned(x.dtype),
    )[0]


def scan(
    kind: Literal["sum", "prod", "max", "min", "logsumexp"],
    x: Tensor,
    axis: int,
    *,
    reverse: bool = False,
    exclusive: bool = False,
) -> Tensor:
    """A running reduction. Narrow floats are combined in f32."""
    if dtypes.is_complex(x.dtype) and kind == "sum":
        parts = (scan(kind, part, axis, reverse=reverse, exclusive=exclusive) for part in _parts(x))
        return make_complex(*parts)
    _refuse_complex(x, f"a running {kind}")
    return _emit(
        f"scan {_COMBINERS.get(kind, kind)}",
        [x],
        [(x.shape, x.dtype)],
        axis=x.axis(axis),
        reverse=bool(reverse),
        exclusive=bool(exclusive),
        is_unsigned=dtypes.is_unsigned(x.dtype),
    )[0]


def scan_extreme(kind: Literal["max", "min"], x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The running extreme, and its latest position as `int64`. A NaN is the extreme."""
    _refuse_complex(x, f"a running {kind}")
    values, places = _emit(
        f"scan {kind}",
        [x],
        [(x.shape, x.dtype), (x.shape, I64)],
        axis=x.axis(axis),
        is_unsigned=dtypes.is_unsigned(x.dtype),
    )
    return values, places


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    scale: Operand,
    causal: bool = False,
    softcap: float = 0.0,
    last: bool = False,
    window: int = 0,
) -> Tensor:
    """softmax(query @ key.T * scale + mask) @ value, over the last two axes.

    The axes before those broadcast, and axis -3 of `key` and `value` may also divide that of
    `query`, whose neighbouring heads then share one. `mask` broadcasts to the scores, and is added
    or, if it is `bool`, true where a key is seen. `causal` lets query `i` see keys up to `i`. A
    `softcap` makes the scaled scores `softcap * tanh(scores / softcap)` before the mask. A query
    that sees no key gives zeros. Narrow floats are computed in f32. With `last`, causal queries
    are the last of the keys' positions, and with a `window` each sees only so many keys.
    """
    dtype, tensors = query.dtype, [query, key, value]
    if not all(dtypes.is_float(x.dtype) and x.ndim >= 2 for x in tensors):
        raise Unsupported("attention needs floats with two or more axes")
    are_alike = all(dtype in (x.dtype, dtypes.working_type(x.dtype)) for x in tensors)
    if isinstance(scale, Tensor | Symbolic) or not are_alike:
        tensors = [cast(x, dtypes.working_type(dtype)) for x in tensors]
    if isinstance(scale, Tensor | Symbolic):
        tensors[0], scale = tensors[0] * full((), scale, tensors[0].dtype), 1.0
    masks = [] if mask is None else [mask]
    rank = max(x.ndim for x in tensors + masks)
    query, key, value, *masks = (_with_rank(x, rank) for x in tensors + masks)

    # Heads of keys that are not broadcast are shared, unless the query has only one.
    shared = sizes.broadcast_shapes(key.shape[-3:-2], value.shape[-3:-2])
    heads = shared if query.shape[-3:-2] == (1,) else query.shape[-3:-2]
    batch = sizes.broadcast_shapes(*(x.shape[:-3] for x in (query, key, value, *masks)))
    if heads == (1,) and masks:
        heads = masks[0].shape[-3:-2]
    if heads and shared != heads:
        rest = heads[0] % sizes.maximum(shared[0], 1)
        current().require(rest, "==", 0, "the heads of keys do not divide those of the queries")
    (length, depth), count = query.shape[-2:], key.shape[-2]

    def fit(x: Tensor, width: Size) -> Tensor:
        x = current().retype(x, (*x.shape[:-2], count, width))
        x = align(x, (*batch, *shared, count, width))
        return broadcast_to(x, (*x.shape[:-3], *shared, count, width))

    query = broadcast_to(query, (*batch, *heads, length, depth))
    operands = [query, fit(key, depth), fit(value, value.shape[-1])]
    for each in masks:
        own = each if each.dtype == BOOL or dtypes.is_float(each.dtype) else cast(each, query.dtype)
        operands.append(align(own, (*batch, *heads, length, count)))
    [result] = _emit(
        "attention",
        operands,
        [(with_size(query.shape, -1, value.shape[-1]), query.dtype)],
        scale=float(scale.real),
        softcap=float(softcap) or False,
        causal=bool(causal),
        last=last,
        window=window or False,
    )
    return cast(result, dtype)


def fft(re: Tensor, im: Tensor, axis: int, *, inverse: bool = False) -> tuple[Tensor, Tensor]:
    """The parts of the discrete Fourier transform, in f32 or f64. Neither direction is scaled."""
    if re.dtype != im.dtype or not dtypes.is_float(re.dtype):
        raise Unsupported(f"a Fourier transform of {re.dtype} and {im.dtype}")
    parts = broadcast_arrays(widen(re), widen(im))
    results = [(part.shape, part.dtype) for part in parts]
    first, second = _emit("fft", parts, results, axis=parts[0].axis(axis), inverse=bool(inverse))
    return cast(first, re.dtype), cast(second, re.dtype)


def nonzero(x: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, in order, as `int64[count, x.ndim]`."""
    graph = current()
    [places] = _emit("nonzero", [cast(x, BOOL)], [((sizes.symbol("?"), x.ndim), I64)])
    most = min(sizes.bounds(x.size)[1], sizes.MAX_SIZE)
    count = graph.bind(graph.dimension(places.name, places.type, 0), 0, most, "nonzeros")
    return Tensor(places.name, (count, x.ndim), I64)


def threefry(key: tuple[Tensor, Tensor], counter: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """Threefry-2x32 with 20 rounds, on `uint32` that broadcast."""
    if any(x.dtype not in (U32, I32) for x in (*key, *counter)):
        raise Unsupported("Threefry needs integers of 32 bits")
    shape = sizes.broadcast_shapes(*(x.shape for x in (*key, *counter)))
    keys = [reshape(x, ()) if x.size == 1 else broadcast_to(x, shape) for x in key]
    counters = [broadcast_to(x, shape) for x in counter]
    first, second = _emit("threefry", keys + counters, [(shape, U32)] * 2)
    return first, second


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    return cast(x >> 32, U32), cast(x, U32)


def _advance_state() -> tuple[Tensor, Tensor]:
    """The seed, and the first of some numbers that no other draw gets."""
    graph = current()
    graph.declarations[_STATE] = _STATE_DECLARATIONS
    state = graph.constant(f"memref.get_global @{_STATE} : {_STATE_TYPE}")

    def add_to(slot: int, amount: int) -> Tensor:
        operands = f"{scalar(amount, I64)}, {state}[{graph.index(slot)}]"
        text = f"memref.atomic_rmw addi {operands} : (i64, {_STATE_TYPE}) -> i64"
        [before] = graph.emit(text, has_effect=True)
        return graph.tensor(f"tensor.from_elements {before} : tensor<i64>", (), U64)

    return add_to(0, 0), add_to(1, _DRAWS_AT_ONCE)


def _next_key() -> tuple[Tensor, Tensor]:
    """Nothing is fused across an update of the state, so the draws of a block share one."""
    spare = current().block.known.setdefault(_STATE, [])
    if not spare:
        seed, first = _advance_state()
        spare += [(seed, first, number) for number in reversed(range(_DRAWS_AT_ONCE))]
    seed, first, number = spare.pop()
    return threefry(_halves(seed), _halves(first + number))


def _draw(shape: Sequence[Size], key: Tensor | None) -> tuple[Tensor, Tensor]:
    """Two random words for each element, whose number is the counter."""
    count = sizes.product(shape)
    if sizes.surely_at_most(count, 2**32):
        counter = full((), 0, U32), reshape(iota([count], 0, U32), shape)
    else:
        counter = _halves(reshape(iota([count], 0, U64), shape))
    return threefry(_next_key() if key is None else (pick(key, 0, 0), pick(key, 0, 1)), counter)


def _to_fraction(words: tuple[Tensor, Tensor], dtype: DType) -> Tensor:
    """As many bits as the type holds exactly, so that none rounds up to 1."""
    if not dtypes.is_float(dtype):
        raise Unsupported(f"random numbers of {dtype}")
    digits = int(ml_dtypes.finfo(dtype).nmant) + 1
    if dtype == F64:
        whole = cast(((cast(words[0], U64) << 32) | cast(words[1], U64)) >> (64 - digits), I64)
    else:
        whole = cast(words[0] >> (32 - digits), I32)
    return cast(cast(whole, dtypes.working_type(dtype)) * 2.0**-digits, dtype)


def random_bits(shape: Sequence[Size], key: Tensor | None = None) -> Tensor:
    """`uint32` that differ from those of every other draw.

    They follow from `key`, which is `uint32[2]`. By default each run of the op takes a new key from
    the library's own state, which its function `seed` sets. The caller that gives a key gives
    another to each op: `threefry` derives them.
    """
    first, second = _draw(shape, key)
    return first ^ second


def uniform(shape: Sequence[Size], dtype: Any, key: Tensor | None = None) -> Tensor:
    """Floats from 0 up to, and without, 1."""
    return _to_fraction(_draw(shape, key), np.dtype(dtype))


def normal(shape: Sequence[Size], dtype: Any, key: Tensor | None = None) -> Tensor:
    """Floats with a mean of 0 and a variance of 1, by the method of Box and Muller."""
    working = dtypes.working_type(np.dtype(dtype))
    if working == F64:
        both = uniform([2, *shape], F64, key)
        height, turn = pick(both, 0, 0), pick(both, 0, 1)
    else:
        words = _draw(shape, key)
        height, turn = _to_fraction(words, working), _to_fraction(words[::-1], working)
    radius = apply("sqrt", apply("log", 1 - height) * -2)
    return cast(radius * apply("cos", turn * math.tau), dtype)
