"""Quantized ops of ONNX Runtime, which its quantizer writes."""

from collections.abc import Callable
from dataclasses import replace

from pleat.frontends import builder as b
from pleat.frontends.builder import Size, Tensor, Unsupported, sizes
from pleat.frontends.onnx.node import Key, Node
from pleat.frontends.onnx.ops.layers import average_pool, scaled
from pleat.frontends.onnx.ops.microsoft import embed, plus
from pleat.frontends.onnx.ops.packed import fields
from pleat.frontends.onnx.ops.quantization import (
    integer_matmul,
    quantize,
    quantize_by_range,
    zero_point,
)
from pleat.frontends.onnx.ops.recurrent import recur
from pleat.frontends.onnx.ops.reductions import softmax
from pleat.frontends.onnx.signatures import extension

# The `accuracy_level` at which a model asks for its activations to be rounded to bytes.
_BYTES_SUFFICE = 4


def _rescale(n: Node, sums: Tensor, scale: Tensor) -> Tensor:
    y = b.cast(sums, b.F32) * (b.widen(scale) * b.widen(n["b_scale"]))
    return b.cast(plus(y, n.get("bias")), n["b_scale"].dtype)


@extension("com.microsoft.DynamicQuantizeMatMul", "A B b_scale b_zero_point? bias?")
def dynamic_quantize_matmul(n: Node) -> Tensor:
    x, scale, zero = quantize_by_range(n[0])
    return _rescale(n, integer_matmul(x, n[1], zero, zero_point(n, "b_zero_point")), scale)


@extension(
    "com.microsoft.MatMulIntegerToFloat", "A B a_scale b_scale a_zero_point? b_zero_point? bias?"
)
def matmul_integer_to_float(n: Node) -> Tensor:
    zeros = zero_point(n, "a_zero_point"), zero_point(n, "b_zero_point")
    return _rescale(n, integer_matmul(n[0], n[1], *zeros), n["a_scale"])


def _real(n: Node, place: int) -> Tensor:
    """An input that its scale and its zero point follow."""
    return b.apply("dequantize", b.cast(n[place], b.F32), n.number(place + 1), _zero(n, place + 2))


def _zero(n: Node, key: Key) -> b.Operand:
    return b.cast(zero, b.F32) if isinstance(zero := n.number(key), Tensor) else zero


def _average_pool(n: Node, x: Tensor) -> Tensor:
    axis = -1 if n.attr["channels_last"] else 1
    return b.moveaxis(average_pool(replace(n, inputs=[b.moveaxis(x, axis, 1)])), 1, axis)


_BETWEEN_BYTES: dict[str, Callable[[Node, Tensor], Tensor]] = {
    "QLinearAdd": lambda n, x: x + _real(n, 3),
    "QLinearMul": lambda n, x: x * _real(n, 3),
    "QLinearSigmoid": lambda n, x: b.apply("sigmoid", x),
    "QLinearLeakyRelu": lambda n, x: b.apply("leaky_relu", x, n.attr["alpha"]),
    "QLinearSoftmax": lambda n, x: softmax(
        replace(n, op="Softmax", opset=n.attr["opset"], inputs=[x])
    ),
    "QLinearAveragePool": _average_pool,
    "QLinearGlobalAveragePool": lambda n, x: b.mean(
        x, range(1, x.ndim - 1) if n.attr["channels_last"] else range(2, x.ndim), keepdims=True
    ),
}
_ONE = "X X_scale X_zero_point? Y_scale Y_zero_point?"
_TWO = "A A_scale A_zero_point? B B_scale B_zero_point? Y_scale Y_zero_point?"


@extension("com.microsoft.QLinearAdd", _TWO)
@extension("com.microsoft.QLinearMul", _TWO)
@extension("com.microsoft.QLinearSigmoid", _ONE)
@extension("com.microsoft.QLinearLeakyRelu", _ONE, alpha=0.01)
@extension("com.microsoft.QLinearSoftmax", _ONE, axis=-1, opset=13)
@extension(
    "com.microsoft.QLinearAveragePool",
    _ONE,
    auto_pad="NOTSET",
    **dict.fromkeys(["ceil_mode", "channels_last", "count_include_pad"], 0),
    **dict.fromkeys(["kernel_shape", "pads", "strides"], list[int]),
)
@extension("com.microsoft.QLinearGlobalAveragePool", _ONE, channels_last=0)
def between_bytes(n: Node) -> Tensor:
    y, last = _BETWEEN_BYTES[n.op](n, _real(n, 0)), len(n.signature.inputs) - 1
    return quantize(y, n.number("Y_scale"), _zero(n, last), n[0].dtype)


def _requantized(n: Node, place: int, target: int) -> Tensor:
    """The input at `place`, for the scale at `target` and the zero point that follows it."""
    return quantize(_real(n, place), n.number(target), _zero(n, target + 1), n[target + 1].dtype)


@extension("com.microsoft.QLinearConcat", "Y_scale Y_zero_point inputs...", axis=int)
def concat_bytes(n: Node) -> Tensor:
    parts = [_requantized(n, place, 0) for place in range(2, len(n.inputs), 3)]
    return b.concatenate(parts, n.attr["axis"])


@extension(
    "com.microsoft.QLinearWhere",
    "condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point",
)
def where_bytes(n: Node) -> Tensor:
    return b.where(n[0], _requantized(n, 1, 7), _requantized(n, 4, 7))


@extension(
    "com.microsoft.QGemm",
    "A a_scale a_zero_point B b_scale b_zero_point C? y_scale? y_zero_point?",
    alpha=1.0,
    transA=0,
    transB=0,
)
def quantized_gemm(n: Node) -> Tensor:
    x, y = (b.swapaxes(n[name], 0, 1) if n.attr[f"trans{name}"] else n[name] for name in "AB")
    sums = integer_matmul(x, y, zero_point(n, "a_zero_point"), zero_point(n, "b_zero_point"))
    z = _rescale(n, plus(sums, n.get("C")), scaled(n["a_scale"], n.attr["alpha"]))
    if not n.has("y_scale"):
        return z
    return quantize(z, n.number("y_scale"), _zero(n, 8), n["y_zero_point"].dtype)


def _unpack(data: Tensor, width: int, count: Size) -> Tensor:
    """The first `count` codes along the last axis, as f32."""
    codes = fields(data, width) if data.dtype == b.U8 else data
    return b.cast(b.narrow(codes, -1, 0, count), b.F32)


@extension(
    "com.microsoft.MatMulNBits",
    "A B scales zero_points? g_idx? bias?",
    K=int,
    N=int,
    bits=4,
    block_size=int,
    accuracy_level=0,
)
def matmul_blocks(n: Node) -> Tensor:
    if n.has("g_idx"):
        raise Unsupported("its input 'g_idx' is not supported")
    columns, block, width = n.attr["N"], n.attr["block_size"], n.one_of("bits", 2, 4, 8)
    blocks = sizes.ceil_divide(n.attr["K"], block)
    codes = _unpack(b.reshape(n["B"], [columns, blocks, block * width // 8]), width, block)
    zero: b.Operand = 2 ** (width - 1)
    if n.has("zero_points"):
        zero = b.expand_dims(_unpack(b.reshape(n["zero_points"], [columns, -1]), width, blocks), 2)
    scale = b.reshape(b.widen(n["scales"]), [columns, blocks, 1])
    weight = b.narrow(
        b.join_axes(b.apply("dequantize", codes, scale, zero), 1, 2), 1, 0, n.attr["K"]
    )
    if n.attr["accuracy_level"] == _BYTES_SUFFICE and n.attr["K"] % block == 0:
        y = b.rounded_product(b.widen(n[0]), weight, block)
    else:
        y = b.matmul(b.widen(n[0]), b.swapaxes(weight, 0, 1))
    return b.cast(plus(y, n.get("bias")), n[0].dtype)


@extension(
    "com.microsoft.GatherBlockQuantized",
    "data indices scales zero_points?",
    gather_axis=0,
    quantize_axis=1,
    block_size=128,
    bits=4,
)
def gather_blocks(n: Node) -> Tensor:
    """Only the rows that are taken are unpacked."""
    data, is_packed = n["data"], n["data"].dtype == b.U8
    axis, along = (data.axis(n.attr[f"{name}_axis"]) for name in ("gather", "quantize"))
    width = n.one_of("bits", 2, 4, 8) if is_packed else 8
    if width < 8 and (axis == along or along != data.ndim - 1):
        raise Unsupported("packed bytes must be quantized along the last axis, and not gathered")
    size = data.shape[along] * (8 // width)
    block, index = n.attr["block_size"] or size, b.wrap_index(n["indices"], data.shape[axis])

    def codes(x: Tensor, index: Tensor) -> Tensor:
        x = b.take(x, index, axis)
        return b.cast(fields(x, width) if x.dtype == b.U8 else x, b.F32)

    def by_blocks(x: Tensor) -> Tensor:
        if axis == along:
            return codes(x, index // block)
        moved = along + (index.ndim - 1) * (along > axis)
        return b.narrow(b.repeat(codes(x, index), block, moved), moved, 0, size)

    zero = by_blocks(n["zero_points"]) if n.has("zero_points") else 2 ** (width - 1) * is_packed
    y = b.apply("dequantize", codes(data, index), by_blocks(n["scales"]), zero)
    return b.cast(y, n["scales"].dtype)


@extension(
    "com.microsoft.QEmbedLayerNormalization",
    "input_ids segment_ids? words positions segments? gamma beta mask?"
    " words_scale positions_scale segments_scale? gamma_scale beta_scale"
    " words_zero positions_zero segments_zero? gamma_zero beta_zero",
    epsilon=1e-12,
)
def embed_bytes(n: Node) -> tuple[Tensor, ...]:
    def decode(name: str, x: Tensor) -> Tensor:
        scale, zero = n.number(f"{name}_scale"), _zero(n, f"{name}_zero")
        return b.apply("dequantize", b.cast(x, b.F32), scale, zero)

    return embed(n, decode)


@extension(
    "com.microsoft.DynamicQuantizeLSTM",
    "X W R B? sequence_lens? initial_h? initial_c? P? W_scale W_zero R_scale R_zero",
    direction="forward",
    hidden_size=int,
    input_forget=0,
    clip=float,
    activations=list[str],
    activation_alpha=list[float],
    activation_beta=list[float],
)
def quantized_lstm(n: Node) -> tuple[Tensor, ...]:
    """The input and each hidden state are rounded to bytes, and the products are of floats."""

    def weights(name: str) -> Tensor:
        scale, zero = (
            b.reshape(b.cast(n[f"{name}_{part}"], b.F32), [n[name].shape[0], 1, -1])
            for part in ("scale", "zero")
        )
        return b.swapaxes(b.apply("dequantize", b.cast(n[name], b.F32), scale, zero), 1, 2)

    def rounded(x: Tensor) -> Tensor:
        codes, scale, zero = quantize_by_range(x)
        return b.apply("dequantize", b.cast(codes, b.F32), scale, b.cast(zero, b.F32))

    inputs = [rounded(n["X"]), weights("W"), weights("R"), *n.inputs[3:]]
    return recur(replace(n, op="LSTM", inputs=inputs), rounded)
