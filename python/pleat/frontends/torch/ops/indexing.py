"""Reading and writing at places that depend on data."""

from collections.abc import Sequence
from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Along, Operand, Place, Shape, Size, Tensor
from pleat.frontends.torch.ops.pointwise import scaled
from pleat.frontends.torch.ops.reductions import as_vector
from pleat.frontends.torch.registry import Call, translates

Indices = Sequence[Tensor | None]
_COMBINERS = {
    "add": "sum",
    "amax": "max",
    "amin": "min",
    "mean": "sum",
    "multiply": "prod",
    "prod": "prod",
    "set": "set",
    "sum": "sum",
}


def flat(x: Tensor) -> Tensor:
    return b.reshape(x, [x.size])


def _is_mask(index: Tensor) -> bool:
    return index.dtype in (b.BOOL, b.U8)


def _advanced(x: Tensor, indices: Indices, *, wraps: bool) -> tuple[list[Place], Shape]:
    """The places and the shape of `x[indices]`."""
    given: dict[int, Tensor] = {}
    axis = 0
    for index in indices:
        if index is not None and _is_mask(index):
            found = b.nonzero(b.current().retype(index, x.shape[axis : axis + index.ndim]))
            given |= {axis + column: b.pick(found, 1, column) for column in range(index.ndim)}
            axis += index.ndim
            continue
        if index is not None:
            given[axis] = b.wrap_index(index, x.shape[axis]) if wraps else index
        axis += 1
    common = b.broadcast_shapes(*(index.shape for index in given.values()))
    others = [axis for axis in range(x.ndim) if axis not in given]
    # The indexed axes stay where they are if they are neighbours, and otherwise come first.
    first = min(given) if given and max(given) - min(given) == len(given) - 1 else 0
    after = len(others) - first
    shape = (*(x.shape[a] for a in others[:first]), *common, *(x.shape[a] for a in others[first:]))
    places: dict[int, Place] = {a: b.reshape(i, i.shape + (1,) * after) for a, i in given.items()}
    places |= {a: Along(n + len(common) * (n >= first)) for n, a in enumerate(others)}
    return [places[axis] for axis in range(x.ndim)], shape


@translates("index.Tensor index.Tensor_hacked_twin _unsafe_index")
def _index(call: Call, x: Tensor, indices: Indices) -> Tensor:
    return b.gather(x, *_advanced(x, indices, wraps=True))


def _combine(x: Tensor, places: Sequence[Place], updates: Tensor, how: str) -> Tensor:
    kind: Any = _COMBINERS[how]
    if x.dtype == b.BOOL:
        kind = {"sum": "max", "prod": "min"}.get(kind, kind)
    if 0 in updates.shape:
        return x
    updates = updates.astype(x.dtype)
    if kind in ("sum", "prod"):
        return b.scatter(b.widen(x), places, b.widen(updates), kind)
    return b.scatter(x, places, updates, kind)


@translates("index_put _unsafe_index_put _index_put_impl")
def _index_put(
    call: Call, x: Tensor, indices: Indices, values: Tensor, accumulates: bool, *_: Any
) -> Tensor:
    match [(axis, index) for axis, index in enumerate(indices) if index is not None]:
        case [(axis, mask)] if _is_mask(mask) and values.size == 1 and not accumulates:
            mask = b.reshape(mask, mask.shape + (1,) * (x.ndim - axis - mask.ndim))
            return b.where(mask, b.reshape(values, ()), x, x.dtype)
    places, shape = _advanced(x, indices, wraps=True)
    values = b.broadcast_to(b.squeeze(values, range(values.ndim - len(shape))), shape)
    return _combine(x, places, values, "sum" if accumulates else "set")


@translates("embedding")
def _embedding(call: Call, table: Tensor, ids: Tensor, *_: Any) -> Tensor:
    return b.take(table, ids, 0)


@translates("index_select")
def _index_select(call: Call, x: Tensor, axis: int, index: Tensor) -> Tensor:
    return b.reshape(b.take(as_vector(x), as_vector(index), axis), call.shape)


@translates("gather")
def _gather(call: Call, x: Tensor, axis: int, index: Tensor, _: bool) -> Tensor:
    if 0 in index.shape:
        return b.full(call.shape, 0, call.dtype)
    return b.reshape(b.take_along_axis(as_vector(x), as_vector(index), axis), call.shape)


@translates("take")
def _take(call: Call, x: Tensor, index: Tensor) -> Tensor:
    return b.take(flat(x), b.wrap_index(index, x.size), 0)


@translates("put")
def _put(call: Call, x: Tensor, index: Tensor, values: Tensor, accumulates: bool) -> Tensor:
    places = [b.wrap_index(flat(index), x.size)]
    return b.reshape(
        _combine(flat(x), places, flat(values), "sum" if accumulates else "set"), x.shape
    )


def _reduce_into(
    x: Tensor, places: Sequence[Place], updates: Tensor, how: str, *, includes_self: bool
) -> Tensor:
    if not includes_self:
        kind: Any = _COMBINERS[how]
        x = _combine(x, places, b.full(updates.shape, b.identity_of(kind, x.dtype), x.dtype), "set")
    total = _combine(x, places, updates, how)
    if how != "mean":
        return total
    start, ones = b.full(x.shape, includes_self, b.I64), b.full(updates.shape, 1, b.I64)
    count = b.apply("max", _combine(start, places, ones, "sum"), 1).astype(total.dtype)
    return total // count if b.is_integer(total.dtype) else total / count


@translates("scatter scatter_add scatter_reduce")
def _scatter(
    call: Call,
    x: Tensor,
    axis: int,
    index: Tensor,
    source: Operand,
    how: str = "set",
    includes_self: bool = True,
) -> Tensor:
    if 0 in index.shape:
        return x
    index = as_vector(index)
    if isinstance(source, Tensor) and source.ndim:
        updates = b.extract(source, [0] * source.ndim, index.shape)
    else:
        updates = b.full(index.shape, source, x.dtype)
    how, places = "sum" if call.name == "scatter_add" else how, b.places_along_axis(index, axis)
    total = _reduce_into(as_vector(x), places, updates, how, includes_self=includes_self)
    return b.reshape(total, x.shape)


@translates("index_copy index_fill index_reduce")
def _index_reduce(
    call: Call,
    x: Tensor,
    axis: int,
    index: Tensor,
    source: Operand,
    how: str = "set",
    includes_self: bool = True,
) -> Tensor:
    y, index = as_vector(x), as_vector(index)
    if call.name == "index_fill":
        index = b.wrap_index(index, y.shape[axis])
    places, shape = b.places_for_take(y, index, axis)
    is_whole = isinstance(source, Tensor) and call.name != "index_fill"
    updates = b.reshape(source, shape) if is_whole else b.full(shape, source, x.dtype)  # type: ignore[arg-type]
    return b.reshape(_reduce_into(y, places, updates, how, includes_self=includes_self), x.shape)


@translates("index_add")
def _index_add(
    call: Call, x: Tensor, axis: int, index: Tensor, source: Tensor, alpha: Operand
) -> Tensor:
    source = source & call.promoted(alpha) if x.dtype == b.BOOL else scaled(source, alpha)
    return _index_reduce(call, x, axis, index, source, "sum")


@translates("nonzero")
def _nonzero(call: Call, x: Tensor) -> Tensor:
    found = b.nonzero(as_vector(x))
    return found if x.ndim else b.narrow(found, 1, 0, 0)


@translates("nonzero_static")
def _nonzero_static(call: Call, x: Tensor, size: Size, filler: int) -> Tensor:
    """A running count tells each element its row, so that no size depends on the data."""
    if x.ndim == 0 or 0 in x.shape or size == 0:
        return b.full(call.shape, filler, b.I64)
    chosen = flat(x.astype(b.BOOL))
    rows = b.where(chosen, b.scan("sum", chosen.astype(b.I64), 0, exclusive=True), -1)
    places = b.stack([flat(b.iota(x.shape, axis)) for axis in range(x.ndim)], 1)
    where: list[Tensor | Along] = [b.expand_dims(rows, 1), Along(1)]
    return b.scatter(b.full(call.shape, filler, b.I64), where, places, drop=True)


@translates("masked_select")
def _masked_select(call: Call, x: Tensor, mask: Tensor) -> Tensor:
    x, mask = map(flat, b.broadcast_arrays(x, mask))
    return b.take(x, b.pick(b.nonzero(mask), 1, 0), 0)


@translates("masked_scatter")
def _masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = b.broadcast_arrays(x, mask)
    turns = b.reshape(b.scan("sum", flat(mask).astype(b.I64), 0, exclusive=True), x.shape)
    # The element in front is read where the mask is false, also if the source is empty.
    return b.where(mask, b.take(b.pad(flat(source), [(1, 0)]), b.where(mask, turns + 1, 0), 0), x)


@translates("embedding_renorm")
def _renormalize(call: Call, table: Tensor, ids: Tensor, most: float, power: float) -> Tensor:
    rows = b.widen(b.take(table, ids := b.wrap_index(flat(ids), table.shape[0]), 0))
    norms = norm(rows, power)
    rows = rows * b.expand_dims(b.where(norms > most, most / (norms + 1e-7), 1), 1)
    return _combine(table, b.places_for_take(table, ids, 0)[0], rows, "set")


def norm(x: Tensor, power: float) -> Tensor:
    """Along the last axis."""
    size = b.apply("abs", x)
    if power == 0:
        return b.reduce("sum", b.ne(x, 0), -1, dtype=x.dtype)
    if power in (1, float("inf")):
        return (
            b.reduce("sum", size, -1)
            if power == 1
            else b.apply("max", b.reduce("max", size, -1), 0)
        )
    if power == 2:
        return b.apply("sqrt", b.reduce("sum", x * x, -1))
    return b.apply("powf", b.reduce("sum", b.apply("powf", size, power), -1), 1 / power)
