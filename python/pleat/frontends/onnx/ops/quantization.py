"""Linear quantization, and products of quantized tensors."""

from pleat.frontends import builder as b
from pleat.frontends.builder import DType, Operand, Tensor
from pleat.frontends.onnx.node import Key, Node
from pleat.frontends.onnx.ops.elementwise import narrowed
from pleat.frontends.onnx.ops.layers import convolve, window_options
from pleat.frontends.onnx.signatures import extension, op

I16 = b.integer_type(16)
# Longer zero points are not read to see whether they are all 0.
MAX_INSPECTED = 2**16


def zero_point(n: Node, key: Key) -> Tensor | None:
    """None if it is sure to be 0."""
    elements = n.constant(key, MAX_INSPECTED)
    return None if elements is not None and not elements.astype(b.F32).any() else n.get(key)


def _spread(values: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """Scales or zero points of the whole tensor, of an axis or of blocks, beside their elements."""
    if values.size == 1:
        return b.reshape(values, ())
    if block:
        values = b.narrow(b.repeat(values, block, axis), axis, 0, x.shape[x.axis(axis)])
    elif values.ndim == 1:
        values = b.along_channels(values, x.ndim, x.axis(axis))
    return b.align(values, x.shape)


def quantize(x: Tensor, scale: Operand, zero: Operand, dtype: DType) -> Tensor:
    """To integers, from f32."""
    return b.cast(b.apply("quantize", x, scale, zero, *b.limits(dtype)), dtype)


def _parameters(n: Node) -> tuple[Tensor, Operand]:
    """The scale and the zero point, in f32."""
    where, zero = (n[0], n.attr.get("axis", 1), n.attr.get("block_size", 0)), zero_point(n, 2)
    scale = _spread(b.cast(n[1], b.F32), *where)
    return scale, 0 if zero is None else _spread(b.cast(zero, b.F32), *where)


@op("QuantizeLinear")
@extension("com.microsoft.QuantizeLinear", "x y_scale y_zero_point?", axis=1)
def quantize_linear(n: Node) -> Tensor:
    dtype = n[2].dtype if n.has(2) else n.dtype("output_dtype", b.U8)
    x, (scale, zero) = b.cast(n[0], b.F32), _parameters(n)
    precision = n.dtype("precision", n[1].dtype if n[0].dtype == n[1].dtype else b.F32)
    if b.is_float(precision) and precision != b.F32:
        x = b.cast(b.cast(x, precision) / b.cast(scale, precision), b.F32)
        scale = b.full((), 1, b.F32)
    if b.is_integer(dtype):
        return quantize(x, scale, zero, dtype)
    return narrowed(x / scale + zero if isinstance(zero, Tensor) else x / scale, dtype, n)


@op("DequantizeLinear")
@extension("com.microsoft.DequantizeLinear", "x x_scale x_zero_point?", axis=1)
def dequantize_linear(n: Node) -> Tensor:
    y = b.apply("dequantize", b.cast(n[0], b.F32), *_parameters(n))
    return b.cast(y, n.dtype("output_dtype", n[1].dtype if n[1].dtype.itemsize > 1 else b.F32))


def quantize_by_range(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The bytes, their scale and their zero point."""
    low, high = (b.apply(kind, b.reduce(kind, x), 0) for kind in ("min", "max"))
    scale = b.where(b.eq(low, high), 1, (high - low) / 255)
    zero = b.apply("quantize", -low, scale, 0, 0, 255)
    return quantize(x, scale, zero, b.U8), scale, b.cast(zero, b.U8)


@op("DynamicQuantizeLinear")
def dynamic_quantize_linear(n: Node) -> tuple[Tensor, Tensor, Tensor]:
    return quantize_by_range(n[0])


def _by_rows(values: Tensor) -> Tensor:
    """Scales or zero points of a left operand, to broadcast over the product."""
    return (
        b.reshape(values, ())
        if values.size == 1
        else b.expand_dims(values, range(1, 3 - values.ndim))
    )


def _by_columns(values: Tensor) -> Tensor:
    return b.reshape(values, ()) if values.size == 1 else values


def integer_matmul(x: Tensor, y: Tensor, x_zero: Tensor | None, y_zero: Tensor | None) -> Tensor:
    """The zero points are taken off afterwards, so that the product is one of plain bytes."""
    if x.ndim == 1:
        return b.squeeze(integer_matmul(b.expand_dims(x, 0), y, x_zero, y_zero), -1 - (y.ndim > 1))
    if y.ndim == 1:
        return b.squeeze(integer_matmul(x, b.expand_dims(y, 1), x_zero, y_zero), -1)
    z, columns = b.matmul(x, y, b.I32), b.reduce("sum", y, -2, keepdims=True, dtype=b.I32)
    if y_zero is not None:
        y_zero = _by_columns(b.cast(y_zero, b.I32))
        z = z - b.reduce("sum", x, -1, keepdims=True, dtype=b.I32) * y_zero
        columns = columns - y_zero * y.shape[-2]
    return z if x_zero is None else z - _by_rows(b.cast(x_zero, b.I32)) * columns


@op("MatMulInteger")
def matmul_integer(n: Node) -> Tensor:
    return integer_matmul(n[0], n[1], zero_point(n, 2), zero_point(n, 3))


def _requantize(n: Node, sums: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
    factor = b.widen(x_scale) * b.widen(w_scale) / b.reshape(b.widen(n["y_scale"]), ())
    zero = b.reshape(n["y_zero_point"], ())
    y = b.cast(sums, b.F32) * factor
    if b.is_float(zero.dtype):
        return narrowed(y + b.widen(zero), zero.dtype, n)
    return quantize(y, 1, b.cast(zero, b.F32), zero.dtype)


@op("QLinearMatMul")
def quantized_matmul(n: Node) -> Tensor:
    if b.is_float(n["a"].dtype) or b.is_float(n["b"].dtype):
        x = b.cast(n["a"], b.F32) - _by_rows(b.cast(n["a_zero_point"], b.F32))
        sums = b.matmul(x, b.cast(n["b"], b.F32) - _by_columns(b.cast(n["b_zero_point"], b.F32)))
    else:
        zeros = zero_point(n, "a_zero_point"), zero_point(n, "b_zero_point")
        sums = integer_matmul(n["a"], n["b"], *zeros)
    return _requantize(n, sums, _by_rows(n["a_scale"]), _by_columns(n["b_scale"]))


def _integer_conv(n: Node) -> Tensor:
    x, weight = n["x"], n["w"]
    x_zero, w_zero = zero_point(n, "x_zero_point"), zero_point(n, "w_zero_point")
    if w_zero is not None:
        weight = b.cast(weight, I16) - _spread(b.cast(w_zero, I16), weight, 0)
    if x_zero is None:
        return convolve(n, x, weight, None, b.I32)
    options, x_zero = window_options(n, x.shape[2:], weight.shape[2:]), b.reshape(x_zero, ())
    x, options["pads"] = b.pad(x, options["pads"], x_zero), []
    totals = b.reduce("sum", weight, range(1, weight.ndim), dtype=b.I32)
    bias = totals * -b.cast(x_zero, b.I32)
    return b.conv(x, weight, bias, groups=n.attr["group"], dtype=b.I32, **options)


@op("ConvInteger")
def conv_integer(n: Node) -> Tensor:
    return _integer_conv(n)


@op("QLinearConv")
def quantized_conv(n: Node) -> Tensor:
    sums = _integer_conv(n)
    sums = sums + b.along_channels(n["B"], sums.ndim) if n.has("B") else sums
    return _requantize(n, sums, b.reshape(n["x_scale"], ()), _spread(n["w_scale"], sums, 1))
