"""The ops of backward graphs that PyTorch does not decompose, or only to slow ones."""

import math
from collections.abc import Sequence
from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor
from pleat.frontends.torch.registry import Call, translates


def _per_axis(values: Sequence[Any], rank: int) -> list[Any]:
    return list(values) * (rank if len(values) == 1 else 1)


def _pads_to_reach(
    whole: b.Shape,
    counts: b.Shape,
    window: Sequence[b.Size],
    strides: Sequence[int],
    lows: Sequence[b.Size],
    dilations: Sequence[int],
) -> b.Pads:
    """The pads with which the windows end just where the tensor does. One may be negative."""
    axes = zip(whole, counts, window, strides, lows, dilations, strict=True)
    return [
        (low, (count - 1) * stride + (taps - 1) * step + 1 - size - low)
        for size, count, taps, stride, low, step in axes
    ]


@translates("convolution_backward")
def convolution_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    _bias_sizes: Any,
    stride: Sequence[int],
    padding: Sequence[b.Size],
    dilation: Sequence[int],
    transposed: bool,
    _output_padding: Any,
    groups: int,
    _wanted: Any,
) -> list[Tensor]:
    """A transposed convolution is the gradient of a plain one, so two tensors change roles."""
    rank, window = x.ndim - 2, weight.shape[2:]
    strides, lows, dilations = (_per_axis(each, rank) for each in (stride, padding, dilation))
    wide, short = (grad, x) if transposed else (x, grad)
    pads = _pads_to_reach(wide.shape[2:], short.shape[2:], window, strides, lows, dilations)
    convolve = b.conv if transposed else b.conv_transpose
    of_input = convolve(
        grad, weight, strides=strides, pads=pads, dilations=dilations, groups=groups
    )

    wide, short = (b.split_axis(y, 1, [groups, y.shape[1] // groups]) for y in (wide, short))
    windows = b.sliding_windows(b.pad(wide, pads), window, strides, dilations)
    windows = b.current().retype(windows, (*wide.shape[:3], *short.shape[3:], *window))
    points, taps = range(rank), range(rank, 2 * rank)
    operands = [(short, ["n", "g", "f", *points]), (windows, ["n", "g", "c", *points, *taps])]
    of_weight = b.reshape(b.contract(operands, ["g", "f", "c", *taps]), weight.shape)
    return [of_input, of_weight, b.reduce("sum", grad, [0, *range(2, x.ndim)])]


def _repeat_over_windows(y: Tensor, window: Sequence[int], shape: b.Shape, filler: int) -> Tensor:
    """For windows that lie side by side. The elements after the last one get `filler`."""
    for axis, taps in enumerate(window, y.ndim - len(window)):
        y = b.repeat(y, taps, axis)
    rest = [(0, size - own) for size, own in zip(shape, y.shape, strict=True)]
    return b.current().retype(b.pad(y, rest, filler), shape)


@translates("adaptive_max_pool2d_backward adaptive_max_pool3d_backward")
def scatter_to_maxima(call: Call, grad: Tensor, x: Tensor, places: Tensor) -> Tensor:
    rank = 2 if "2d" in call.name else 3
    grad, places = (b.join_axes(y, x.ndim - rank, rank) for y in (b.widen(grad), places))
    zeros = b.full([*x.shape[:-rank], b.product(x.shape[-rank:])], 0, grad.dtype)
    return b.reshape(b.scatter(zeros, b.places_along_axis(places, -1), grad, "sum"), x.shape)


@translates("max_pool2d_with_indices_backward max_pool3d_with_indices_backward")
def max_pool_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    _ceil_mode: bool,
    places: Tensor,
) -> Tensor:
    rank = 2 if "2d" in call.name else 3
    window = _per_axis(kernel, rank)
    if _per_axis(stride or kernel, rank) != window or any(padding) or set(dilation) != {1}:
        return scatter_to_maxima(call, grad, x, places)
    own = b.reshape(b.iota([b.product(x.shape[-rank:])]), x.shape[-rank:])
    is_chosen = b.eq(_repeat_over_windows(places, window, x.shape, -1), own)
    return b.where(is_chosen, _repeat_over_windows(grad, window, x.shape, 0), 0)


@translates("avg_pool2d_backward avg_pool3d_backward")
def average_pool_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    _ceil_mode: bool,
    counts_pads: bool,
    divisor: int | None,
) -> Tensor:
    rank = 2 if "2d" in call.name else 3
    window, strides, lows = (_per_axis(each, rank) for each in (kernel, stride or kernel, padding))
    whole, counts, ones = x.shape[-rank:], grad.shape[-rank:], [1] * rank
    elements = b.full((), divisor or 1, b.I64)
    for axis in range(0 if divisor else rank):
        start = b.positions(counts[axis], axis, rank) * strides[axis] - lows[axis]
        margin = lows[axis] * counts_pads
        end = b.apply("min", start + window[axis], whole[axis] + margin)
        elements *= end - b.apply("max", start, -margin)
    shares = b.widen(grad) / b.cast(elements, b.working_type(grad.dtype))
    if strides == window and not any(lows):
        return _repeat_over_windows(shares, window, x.shape, 0)
    planes = b.reshape(shares, [b.product(x.shape[:-rank]), 1, *counts])
    pads = _pads_to_reach(whole, counts, window, strides, lows, ones)
    taps = b.full([1, 1, *window], 1, shares.dtype)
    spread = b.conv_transpose(planes, taps, strides=strides, pads=pads, dilations=ones)
    return b.reshape(spread, x.shape)


@translates("_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward")
def adaptive_average_pool_backward(call: Call, grad: Tensor, x: Tensor) -> Tensor:
    y = b.widen(grad)
    for axis in range(-2 if "2d" in call.name else -3, 0):
        size, count = x.shape[axis], grad.shape[axis]
        window, own = b.positions(count, 0, 1 - axis), b.positions(size, 1, 1 - axis)
        start, end = window * size / count, ((window + 1) * size + (count - 1)) / count
        shares = b.expand_dims(y, axis) / b.cast(end - start, y.dtype)
        y = b.reduce("sum", b.where((start <= own) & (own < end), shares, 0), axis - 1)
    return y


@translates("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    _: Call,
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    _logsumexp: Tensor,
    dropout: float,
    is_causal: bool,
    mask: Tensor | None,
    scale: float | None,
) -> list[Tensor]:
    """The probabilities are computed again. Several heads of the queries may share their keys."""
    if dropout:
        raise b.Unsupported("it has dropout")
    factor = b.apply("rsqrt", query.shape[-1], dtype=b.working_type(query.dtype))
    factor = factor if scale is None else b.full((), scale, factor.dtype)
    heads = [key.shape[1], query.shape[1] // key.shape[1]]
    grad, q, out = (b.split_axis(b.widen(y), 1, heads) for y in (grad, query, out))
    k, v = b.widen(key), b.widen(value)
    scores = b.einsum("bhgqd,bhkd->bhgqk", q, k) * factor
    if mask is not None:
        mask = b.broadcast_to(b.cast(mask, q.dtype), (*query.shape[:3], key.shape[2]))
        scores += b.split_axis(mask, 1, heads)
    if is_causal:
        is_seen = b.positions(key.shape[2], 1, 2) <= b.positions(query.shape[2], 0, 2)
        scores = b.where(is_seen, scores, -math.inf)
    weights = b.softmax(scores, -1)
    if mask is not None:
        weights = b.where(b.eq(b.reduce("max", scores, -1, keepdims=True), -math.inf), 0, weights)
    of_weights = b.einsum("bhgqd,bhkd->bhgqk", grad, v)
    of_scores = weights * (of_weights - b.reduce("sum", grad * out, -1, keepdims=True)) * factor
    return [
        b.reshape(b.einsum("bhgqk,bhkd->bhgqd", of_scores, k), query.shape),
        b.einsum("bhgqk,bhgqd->bhkd", of_scores, q),
        b.einsum("bhgqk,bhgqd->bhkd", weights, grad),
    ]
