"""Pooling and resizing."""

from collections.abc import Sequence
from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Shape, Size, Tensor, sizes
from pleat.frontends.torch.ops.layers import each_axis
from pleat.frontends.torch.registry import Call, translates


def _rank(call: Call) -> int:
    return next(int(letter) for letter in call.name if letter.isdigit())


def _windows(call: Call, x: Tensor, *given: Any, rounds_up: bool) -> Any:
    """The window, the builder's options, and the padding that was asked for."""
    rank = _rank(call)
    window, strides, padding, dilations = (each_axis(each or given[0], rank) for each in given)
    asked = pads = [(amount, amount) for amount in padding]
    if rounds_up:
        pads = list(b.ceil_mode_pads(x.shape[-rank:], window, strides, asked, dilations))
    return window, {"strides": strides, "pads": pads, "dilations": dilations}, asked


@translates("max_pool1d max_pool2d max_pool3d")
@translates("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices")
def _max_pool(
    call: Call, x: Tensor, window: Any, strides: Any, padding: Any, dilations: Any, rounds_up: bool
) -> Any:
    given = window, strides, padding or [0], dilations
    window, options, _ = _windows(call, x, *given, rounds_up=rounds_up)
    top = b.reduce_window("max", x, window, **options)
    return (top, b.window_argmax(x, window, **options)) if call.name.endswith("indices") else top


@translates("avg_pool1d avg_pool2d avg_pool3d")
def _average_pool(
    call: Call,
    x: Tensor,
    window: Any,
    strides: Any,
    padding: Any,
    rounds_up: bool,
    counts_padding: bool,
    divisor: int | None = None,
) -> Tensor:
    given = window, strides, padding or [0], [1]
    window, options, asked = _windows(call, x, *given, rounds_up=rounds_up)
    if divisor is not None:
        return b.reduce_window("sum", b.widen(x), window, **options) / divisor
    return b.average_pool(x, window, counted_pads=asked if counts_padding else None, **options)


def _adaptive_taps(size: Size, count: Size) -> tuple[Tensor, Tensor, Tensor]:
    """Each window's positions as [count, taps], whether each lies inside, and the lengths."""
    windows = b.positions(count, 0, 2)
    starts, ends = windows * size / count, ((windows + 1) * size + (count - 1)) / count
    places = starts + b.positions(sizes.ceil_divide(size, count) + 1, 1, 2)
    return b.apply("min", places, ends - 1), places < ends, ends - starts


@translates("adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d")
@translates("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _adaptive_average(call: Call, x: Tensor, _: Any) -> Tensor:
    if 0 in call.shape:
        return b.full(call.shape, 0, call.dtype)
    axes, y = range(x.ndim - _rank(call), x.ndim), b.widen(x)
    if all(call.shape[axis] == 1 for axis in axes):
        return b.mean(y, axes, keepdims=True)
    for axis in axes:
        size, count, after = x.shape[axis], call.shape[axis], (1,) * (x.ndim - axis - 1)
        if size % count == 0:
            y = (
                b.mean(b.split_axis(y, axis, [count, size // count]), axis + 1)
                if size != count
                else y
            )
            continue
        places, inside, lengths = _adaptive_taps(size, count)
        taps = b.where(b.reshape(inside, inside.shape + after), b.take(y, places, axis), 0)
        y = b.reduce("sum", taps, axis + 1) / b.reshape(lengths, (count, *after)).astype(y.dtype)
    return y


@translates("adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max(call: Call, x: Tensor, _: Any) -> Any:
    """The last axis goes first, so that the earliest of equal elements wins."""
    if 0 in call.shape:
        return b.full(call.shape, 0, call.dtype), b.full(call.shape, 0, b.I64)
    rank = _rank(call)
    extents: Shape = x.shape[-rank:]
    origins = b.broadcast_to(b.reshape(b.iota([b.product(extents)]), extents), x.shape)
    for axis in reversed(range(x.ndim - rank, x.ndim)):
        places = _adaptive_taps(x.shape[axis], call.shape[axis])[0]
        taps = b.take(x, places, axis)
        best = b.arg_extreme("max", taps, axis + 1, keepdims=True)
        origins = b.squeeze(
            b.take_along_axis(b.take(origins, places, axis), best, axis + 1), axis + 1
        )
        x = b.reduce("max", taps, axis + 1)
    return x, origins


@translates("upsample_nearest1d upsample_nearest2d upsample_nearest3d")
@translates("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d")
def _upsample_nearest(call: Call, x: Tensor, _: Any, *scales: Any) -> Any:
    """A whole factor only repeats elements, which costs no lookup."""
    given: Sequence[Any] = scales[0] or [None] * 3 if call.op._overloadname == "vec" else scales
    for axis, scale in zip(range(2, x.ndim), given, strict=False):
        factor = sizes.exact_quotient(call.shape[axis], x.shape[axis])
        if not isinstance(factor, int) or scale not in (None, factor):
            return NotImplemented
        x = b.repeat(x, factor, axis)
    return x


@translates("_upsample_bilinear2d_aa.default _upsample_bicubic2d_aa.default")
def _antialias(call: Call, x: Tensor, _: Any, aligns: bool, *scales: float | None) -> Any:
    if not b.is_float(x.dtype):
        raise b.Unsupported(f"it resizes {x.dtype}")
    y, kernel = b.widen(x), "linear" if "linear" in call.name else "cubic"
    for axis, scale in ((3, scales[1]), (2, scales[0])):
        if x.shape[axis] == call.shape[axis]:
            continue
        size, count = (b.full((), shape[axis], y.dtype) for shape in (x.shape, call.shape))
        if aligns:
            step = b.where(count > 1, (size - 1) / (count - 1), 0)
        else:
            step = b.full((), 1 / scale, y.dtype) if scale else size / count
        centers = (b.iota([call.shape[axis]], 0, y.dtype) + 0.5) * step - 0.5
        options: Any = {"cubic_slope": -0.5, "exclude_outside": True}
        y = b.resample(y, axis, centers, kernel, stretch=b.apply("max", step, 1), **options)  # type: ignore[arg-type]
    return y


@translates("grid_sampler grid_sampler_2d grid_sampler_3d")
def _grid_sample(call: Call, x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool) -> Any:
    options: Any = ("linear", "nearest", "cubic")[mode], ("zeros", "border", "reflection")[padding]
    return b.grid_sample(b.widen(x), b.widen(grid), options[0], options[1], aligns)
