"""Products, convolutions, attention and norms, which the compiler does best whole."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pleat.frontends import builder as b
from pleat.frontends.builder import Operand, Size, Tensor
from pleat.frontends.torch.elements import numpy_type
from pleat.frontends.torch.ops.pointwise import scaled
from pleat.frontends.torch.registry import Call, translates


@translates("linear")
def _linear(call: Call, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rows, columns = list(range(x.ndim - 1)), ["n"] * (weight.ndim - 1)
    operands: Any = [(x, [*rows, "k"]), (weight, [*columns, "k"])]
    product = b.contract(operands, [*rows, *columns], b.working_type(call.dtype))
    return product if bias is None else product + call.wide(bias)


@translates("matmul mm bmm mv dot _int_mm")
def _matmul(call: Call, x: Tensor, y: Tensor, *_: Any) -> Tensor:
    return b.matmul(x, y, call.dtype)


@translates("addmm.default addmv baddbmm.default addbmm")
def _add_product(
    call: Call, start: Tensor, x: Tensor, y: Tensor, beta: Operand, alpha: Operand
) -> Tensor:
    """With a `beta` of 0, not even a NaN of `start` counts."""
    dtype = b.working_type(call.dtype)
    if call.name == "addbmm":
        product = b.contract([(x, "bmk"), (y, "bkn")], "mn", dtype)
    else:
        product = b.matmul(x, y, dtype)
    product = scaled(product, alpha)
    return product if beta == 0 else product + scaled(call.wide(start), beta)


@translates("_grouped_mm transformers.grouped_mm_fallback")
def _grouped_matmul(call: Call, x: Tensor, matrices: Tensor, ends: Any, *rest: Any) -> Tensor:
    """Each matrix multiplies the rows up to its end. Those after the last end give zeros."""
    if (x.ndim, matrices.ndim) != (2, 3) or any(isinstance(each, Tensor) for each in rest):
        raise b.Unsupported("it has a bias, or groups that are not of rows")
    edges = b.pad(ends, [(1, 0)])

    def multiply(turn: Size, state: list[Tensor]) -> list[Tensor]:
        start, end = b.to_sizes(b.narrow(edges, 0, turn, 2))
        rows = b.narrow(x, 0, start, b.as_extent(end - start))
        product = b.matmul(rows, b.pick(matrices, 0, turn), call.dtype)
        return [b.insert(state[0], product, [start, 0])]

    return b.for_loop(matrices.shape[0], multiply, [b.full(call.shape, 0, call.dtype)])[0]


@translates("einsum")
def _einsum(call: Call, equation: str, tensors: Sequence[Tensor], _: Any) -> Any:
    # PyTorch chooses the order for more, and sums an operand's own axes before it multiplies.
    if len(tensors) != 2 or call.dtype == b.BOOL or any(x.dtype != call.dtype for x in tensors):
        return NotImplemented
    return b.einsum(equation, *tensors)


def each_axis(values: Sequence[Any] | int, rank: int) -> list[Any]:
    """One number may stand for all axes."""
    listed = list(values) if isinstance(values, Sequence) else [values]
    return listed * rank if len(listed) == 1 else listed


@translates("convolution _convolution")
def _convolution(
    call: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Sequence[int],
    padding: Sequence[Size],
    dilations: Sequence[int],
    is_transposed: bool,
    extra: Sequence[int],
    groups: int,
    *_: Any,
) -> Tensor:
    if 0 in call.shape:
        return b.full(call.shape, 0, call.dtype)
    strides, padding, dilations, extra = (
        each_axis(each, weight.ndim - 2) for each in (strides, padding, dilations, extra)
    )
    pads = [(n, n - more * is_transposed) for n, more in zip(padding, extra, strict=True)]
    convolve = b.conv_transpose if is_transposed else b.conv
    return convolve(x, weight, bias, strides=strides, pads=pads, dilations=dilations, groups=groups)


@translates("conv1d.default conv2d.default conv3d.default")
def _conv(call: Call, x: Tensor, weight: Tensor, *rest: Any) -> Any:
    if x.ndim != weight.ndim:
        return NotImplemented
    return _convolution(call, x, weight, *rest[:-1], False, [0], rest[-1])


@translates("conv_transpose1d conv_transpose2d conv_transpose3d")
def _conv_transpose(call: Call, x: Tensor, weight: Tensor, *rest: Any) -> Any:
    if x.ndim != weight.ndim:
        return NotImplemented
    bias, strides, padding, extra, groups, dilations = rest
    return _convolution(call, x, weight, bias, strides, padding, dilations, True, extra, groups)


def _default_scale(query: Tensor) -> Operand:
    depth = query.shape[-1]
    if isinstance(depth, int):
        return float(max(depth, 1) ** -0.5)
    return b.apply("rsqrt", b.full((), depth, b.working_type(query.dtype)))


@translates("scaled_dot_product_attention")
def _attention(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    causal: bool,
    scale: Operand | None,
    *_: Any,
) -> Any:
    if dropout != 0:
        return NotImplemented
    scale = _default_scale(query) if scale is None else scale
    return b.attention(query, key, value, mask, scale=scale, causal=causal)


@translates("_scaled_dot_product_flash_attention_for_cpu")
def _flash_attention(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float,
    causal: bool,
    mask: Tensor | None,
    scale: Operand | None,
) -> Any:
    """The second result, which only gradients use, is the logarithm of each softmax's sum."""
    if dropout != 0:
        raise b.Unsupported("it has no dropout")
    scale = _default_scale(query) if scale is None else scale
    keys = b.repeat(key, query.shape[1] // key.shape[1], 1)
    scores = scaled(
        b.contract([(query, "bhqd"), (keys, "bhkd")], "bhqk", b.working_type(key.dtype)), scale
    )
    scores = scores if mask is None else scores + mask.astype(scores.dtype)
    if causal:
        seen = b.positions(keys.shape[2], 1, 2) <= b.positions(query.shape[2], 0, 2)
        scores = b.where(seen, scores, float("-inf"))
    total = b.logsumexp(scores, -1)
    attended = b.attention(query, key, value, mask, scale=scale, causal=causal)
    return attended, b.where(b.eq(total, float("-inf")), 0, total)


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    y = y if weight is None else y * weight.astype(y.dtype)
    return y if bias is None else y + bias.astype(y.dtype)


def _statistics(call: Call, *values: Tensor) -> list[Tensor]:
    """On the CPU these have the type of the parameters, whatever the fake tensors say."""
    return [b.reshape(x, shape) for x, shape in zip(values, call.shapes[1:], strict=True)]


@translates("layer_norm native_layer_norm")
def _layer_norm(
    call: Call, x: Tensor, shape: Any, weight: Any, bias: Any, epsilon: float, *_: Any
) -> Any:
    y, center, scale = b.standardize(x, range(-len(shape), 0), epsilon)
    y = _affine(y, weight, bias)
    return y if call.name == "layer_norm" else [y, *_statistics(call, center, scale)]


@translates("rms_norm")
def _rms_norm(call: Call, x: Tensor, shape: Any, weight: Any, epsilon: float | None) -> Any:
    if b.is_complex(x.dtype):
        return NotImplemented
    epsilon = float(np.finfo(b.working_type(x.dtype)).eps) if epsilon is None else epsilon
    return _affine(b.rms_normalize(x, range(-len(shape), 0), epsilon)[0], weight, None)


def _normalize_groups(x: Tensor, groups: int, weight: Any, bias: Any, epsilon: float) -> Any:
    grouped = b.split_axis(x, 1, [groups, x.shape[1] // groups])
    y, *statistics = b.standardize(grouped, range(2, grouped.ndim), epsilon)
    parameters = (None if p is None else b.along_channels(p, x.ndim) for p in (weight, bias))
    return _affine(b.reshape(y, x.shape), *parameters), statistics


@translates("group_norm")
def _group_norm(call: Call, x: Tensor, *rest: Any) -> Any:
    return _normalize_groups(x, *rest[:-1])[0]


@translates("native_group_norm")
def _native_group_norm(call: Call, x: Tensor, weight: Any, bias: Any, *rest: Any) -> Any:
    y, statistics = _normalize_groups(x, rest[-2], weight, bias, rest[-1])
    return [y, *_statistics(call, *statistics)]


@translates("batch_norm")
def _batch_norm(
    call: Call, x: Tensor, weight: Any, bias: Any, center: Any, spread: Any, *rest: Any
) -> Any:
    is_training, _, epsilon, _ = rest
    return NotImplemented if is_training else b.batch_norm(x, center, spread, weight, bias, epsilon)


@translates("_native_batch_norm_legit_no_training")
def _evaluate_batch_norm(
    call: Call, x: Tensor, weight: Any, bias: Any, center: Any, spread: Any, *rest: Any
) -> Any:
    """The statistics that a backward pass is given are empty."""
    empty = (b.full(fake.shape, 0, numpy_type(fake.dtype)) for fake in call.expected[1:])
    return [b.batch_norm(x, center, spread, weight, bias, rest[-1]), *empty]


@translates("instance_norm")
def _instance_norm(
    call: Call, x: Tensor, weight: Any, bias: Any, center: Any, spread: Any, *rest: Any
) -> Any:
    uses_own, _, epsilon, _ = rest
    if not uses_own:
        return b.batch_norm(x, center, spread, weight, bias, epsilon)
    if center is not None:
        return NotImplemented
    return _normalize_groups(x, int(x.shape[1]), weight, bias, epsilon)[0]


@translates("_fft_c2c")
def _fft(call: Call, x: Tensor, axes: Sequence[int], scaling: int, forward: bool) -> Tensor:
    parts = _transform(b.real(x), b.imag(x), axes, inverse=not forward)
    return b.make_complex(*(_normalized(part, axes, scaling) for part in parts))


def _transform(re: Tensor, im: Tensor, axes: Sequence[int], *, inverse: bool) -> Any:
    for axis in reversed(axes):
        re, im = b.fft(re, im, axis, inverse=inverse)
    return re, im


def _normalized(x: Tensor, axes: Sequence[int], scaling: int, shape: Any = None) -> Tensor:
    """`scaling` is 0 for none, 1 for the root of the count, and 2 for the count."""
    count = b.full((), b.product((shape or x.shape)[axis] for axis in axes), x.dtype)
    return x if scaling == 0 else x / (b.apply("sqrt", count) if scaling == 1 else count)


@translates("_fft_r2c")
def _real_fft(call: Call, x: Tensor, axes: Sequence[int], scaling: int, _: bool) -> Tensor:
    last = axes[-1]
    parts = _transform(x, b.imag(x), [last], inverse=False)
    re, im = (b.narrow(part, last, 0, call.shape[last]) for part in parts)
    parts = _transform(re, im, axes[:-1], inverse=False)
    return b.make_complex(*(_normalized(part, axes, scaling, x.shape) for part in parts))


@translates("_fft_c2r")
def _inverse_real_fft(call: Call, x: Tensor, axes: Sequence[int], scaling: int, size: Size) -> Any:
    """The half of the last axis that is left out is the conjugate of the given one."""
    last, places = axes[-1], b.iota([size])
    mirrored = b.apply("min", places, size - places)
    parts = _transform(b.real(x), b.imag(x), axes[:-1], inverse=True)
    re, im = (b.take(part, mirrored, last) for part in parts)
    is_given = b.positions(size, last, x.ndim) <= size // 2
    y, _ = b.fft(re, b.where(is_given, im, -im), last, inverse=True)
    return _normalized(y, axes, scaling)
