"""Reductions, running reductions, and what is found by sorting."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Operand, Size, Tensor
from pleat.frontends.torch.elements import promote
from pleat.frontends.torch.registry import Call, translates

Axes = int | Sequence[int] | None


def _axes(x: Tensor, axes: Axes) -> Axes:
    """An empty list means all axes, and a tensor of rank 0 is taken to have one."""
    return None if x.ndim == 0 or (isinstance(axes, Sequence) and not axes) else axes


def as_vector(x: Tensor) -> Tensor:
    return x if x.ndim else b.reshape(x, [1])


def _along_axis(rule: Callable[..., Any]) -> Callable[..., Any]:
    """The rule gets no tensor of rank 0, and need not mind whether its axis is kept."""

    @wraps(rule)
    def reshaped(call: Call, x: Tensor, *rest: Any) -> Any:
        results = rule(call, as_vector(x), *rest)
        if isinstance(results, Tensor):
            return b.reshape(results, call.shape)
        return [b.reshape(result, call.shape) for result in results]

    return reshaped


@translates("sum.default prod.default max.default min.default")
def _reduce_all(call: Call, x: Tensor, *_: Any) -> Tensor:
    return _reduce(call, x, None, False)


@translates("sum.dim_IntList prod.dim_int amax amin")
def _reduce(call: Call, x: Tensor, axes: Axes, keeps: bool, *_: Any) -> Tensor:
    kind: Any = call.name.removeprefix("a")
    if kind in ("max", "min"):
        b.current().require(1, "<=", b.count_of(x, _axes(x, axes)), "an empty axis has no extreme")
    elif call.dtype == b.BOOL:
        kind = "max" if kind == "sum" else "min"
    return b.reduce(kind, x, _axes(x, axes), keepdims=keeps, dtype=call.dtype)


@translates("any all")
def _any(call: Call, x: Tensor, axes: Axes = None, keeps: bool = False) -> Tensor:
    kind: Any = "max" if call.name == "any" else "min"
    return call.promoted(b.reduce(kind, x, axes if x.ndim else None, keepdims=keeps, dtype=b.BOOL))


@translates("mean.default")
def _mean_all(call: Call, x: Tensor, _: Any) -> Tensor:
    return b.mean(call.wide(x))


@translates("mean.dim")
def _mean(call: Call, x: Tensor, axes: Axes, keeps: bool, _: Any) -> Tensor:
    return b.mean(call.wide(x), _axes(x, axes), keepdims=keeps)


@translates("var.correction std.correction var_mean.correction std_mean.correction")
def _variance(call: Call, x: Tensor, axes: Axes, correction: Operand | None, keeps: bool) -> Any:
    x, axes = b.widen(x), _axes(x, axes)
    spread = b.variance(x, axes, keepdims=keeps, correction=1 if correction is None else correction)
    spread = b.apply("sqrt", spread) if call.name.startswith("std") else spread
    return (spread, b.mean(x, axes, keepdims=keeps)) if call.name.endswith("mean") else spread


@translates("logsumexp")
def _logsumexp(call: Call, x: Tensor, axes: Axes, keeps: bool) -> Any:
    if b.is_complex(x.dtype):
        return NotImplemented
    return b.logsumexp(call.promoted(x), _axes(x, axes), keepdims=keeps)


@translates("hash_tensor")
def _hash(call: Call, x: Tensor, axes: Axes, keeps: bool, mode: int) -> Tensor:
    """The exclusive or of the elements as 64 bits, by the parity of each bit's count."""
    words = b.bitcast(x.astype(b.F64 if b.is_float(x.dtype) else b.I64), b.U64)
    shifts = b.iota([64], 0, b.U64)
    counts = b.reduce(
        "sum", b.expand_dims(words, -1) >> shifts, b.distinct_axes(_axes(x, axes), x.ndim)
    )
    return b.reshape(b.reduce("sum", (counts & 1) << shifts, -1), call.shape)


@translates("argmax argmin")
@_along_axis
def _arg_extreme(call: Call, x: Tensor, axis: int | None, _: bool) -> Tensor:
    kind: Any = call.name[3:]
    return b.arg_extreme(kind, b.reshape(x, [x.size]) if axis is None else x, axis or 0)


@translates("max.dim min.dim")
@_along_axis
def _extreme(call: Call, x: Tensor, axis: int, _: bool) -> Any:
    kind: Any = call.name
    return b.reduce(kind, x, axis), b.arg_extreme(kind, x, axis)


@translates("softmax _softmax log_softmax _log_softmax")
@_along_axis
def _softmax(call: Call, x: Tensor, axis: int, _: Any) -> Tensor:
    return (b.log_softmax if "log" in call.name else b.softmax)(call.promoted(x), axis)


@translates("cumsum cumprod logcumsumexp _logcumsumexp")
@_along_axis
def _scan(call: Call, x: Tensor, axis: int, *_: Any) -> Tensor:
    kind: Any = "logsumexp" if "log" in call.name else call.name[3:]
    return b.scan(kind, call.promoted(x), axis)


@translates("cummax cummin")
@_along_axis
def _scan_extreme(call: Call, x: Tensor, axis: int) -> Any:
    kind: Any = call.name[3:]
    return b.scan_extreme(kind, x, axis)


def _sorted(x: Tensor, axis: int, *, descending: bool = False) -> list[Tensor]:
    return b.sort([x, b.iota(x.shape, x.axis(axis))], axis, descending=descending)


@translates("sort.default sort.stable")
@_along_axis
def _sort(call: Call, x: Tensor, *rest: Any) -> Any:
    axis, descending = rest[-2:]
    return _sorted(x, axis, descending=descending)


@translates("topk")
@_along_axis
def _top_k(call: Call, x: Tensor, k: Size, axis: int, largest: bool, _: bool) -> Any:
    return b.top_k(x, k, axis, largest=largest)


@translates("kthvalue")
@_along_axis
def _kth_value(call: Call, x: Tensor, k: Size, axis: int, _: bool) -> Any:
    return [b.narrow(each, axis, k - 1, 1) for each in _sorted(x, axis)]


@translates("median nanmedian")
@_along_axis
def _median(call: Call, x: Tensor, axis: int | None = None, _: bool = False) -> Any:
    """The lower of two. NaN sorts last, so the first one follows the numbers."""
    if axis is None and x.size == 0:
        return b.full((), float("nan") if b.is_float(x.dtype) else b.limits(x.dtype)[0], x.dtype)
    x, along = (b.reshape(x, [x.size]), 0) if axis is None else (x, axis)
    count = x.shape[along]
    numbers = b.reduce("sum", b.eq(x, x), along, keepdims=True, dtype=b.I64)
    if call.name == "median":
        place = b.where(numbers < count, numbers, (count - 1) // 2)
    else:
        place = (b.where(numbers > 0, numbers, count) - 1) / 2
    found = [b.take_along_axis(each, place, along) for each in _sorted(x, along)]
    return found[0] if axis is None else found


@translates("mode")
@_along_axis
def _mode(call: Call, x: Tensor, axis: int, _: bool) -> Any:
    """The least of the most frequent values, and its last position."""
    values, origins = _sorted(x, axis)
    places = b.iota(x.shape, x.axis(axis))
    before = b.take_along_axis(values, b.apply("max", places - 1, 0), axis)
    starts = b.scan("max", b.where(b.ne(values, before), places, 0), axis)
    end = b.arg_extreme("max", places - starts, axis, keepdims=True)
    return [b.take_along_axis(each, end, axis) for each in (values, origins)]


@translates("equal")
def _equal(call: Call, x: Tensor, y: Tensor) -> Any:
    if x.shape != y.shape:
        return NotImplemented
    dtype = promote(x, y)
    return b.reduce("min", b.eq(x.astype(dtype), y.astype(dtype)))
