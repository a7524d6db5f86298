"""Fused and quantized ops of ONNX Runtime, which its optimizer and its quantizer write."""

from collections.abc import Callable

from pleat.frontends import builder as b
from pleat.frontends.builder import Size, Tensor, Unsupported, sizes
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.ops.layers import convolve, scaled
from pleat.frontends.onnx.ops.packed import fields
from pleat.frontends.onnx.ops.quantization import (
    integer_matmul,
    quantize,
    quantize_by_range,
    zero_point,
)
from pleat.frontends.onnx.ops.reductions import affine
from pleat.frontends.onnx.signatures import extension


def plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + b.cast(bias, x.dtype)


@extension("com.microsoft.Gelu", "X")
@extension("com.microsoft.BiasGelu", "X bias")
@extension("com.microsoft.FastGelu", "X bias?")
def gelu(n: Node) -> Tensor:
    return b.apply("gelu_tanh" if n.op == "FastGelu" else "gelu", plus(n[0], n.get(1)))


@extension("com.microsoft.QuickGelu", "X", alpha=1.702)
def quick_gelu(n: Node) -> Tensor:
    return n[0] * b.apply("sigmoid", scaled(n[0], n.attr["alpha"]))


@extension("com.microsoft.SkipLayerNormalization", "input skip gamma beta? bias?", epsilon=1e-12)
@extension(
    "com.microsoft.SkipSimplifiedLayerNormalization", "input skip gamma bias?", epsilon=1e-12
)
def skip_normalization(n: Node) -> tuple[Tensor | None, ...]:
    total = plus(plus(b.widen(n[0]), n["skip"]), n.get("bias"))
    normalize = b.rms_normalize if "Simplified" in n.op else b.standardize
    y = affine(normalize(total, -1, n.attr["epsilon"])[0], n["gamma"], n.get("beta"), n[0].dtype)
    return y, None, None, b.cast(total, n[0].dtype)


@extension(
    "com.microsoft.EmbedLayerNormalization",
    "input_ids segment_ids? words positions segments? gamma beta mask? position_ids?",
    epsilon=1e-12,
    mask_index_type=1,
)
def embed(n: Node) -> tuple[Tensor, ...]:
    (batch, length), dtype = n[0].shape, n["words"].dtype
    places = n["position_ids"] if n.has("position_ids") else b.iota([length])
    total = plus(b.widen(b.take(n["words"], n[0], 0)), b.take(n["positions"], places, 0))
    if n.has("segment_ids"):
        total = plus(total, b.take(n["segments"], n["segment_ids"], 0))
    y = affine(b.standardize(total, -1, n.attr["epsilon"])[0], n["gamma"], n["beta"], dtype)
    if not n.has("mask"):
        return y, b.full([batch], 0, b.I32), b.cast(total, dtype)
    return y, b.reduce("sum", b.eq(n["mask"], 1), 1, dtype=b.I32), b.cast(total, dtype)


@extension(
    "com.microsoft.FusedMatMul", "A B", alpha=1.0, transA=0, transB=0, transBatchA=0, transBatchB=0
)
def fused_matmul(n: Node) -> Tensor:
    def operand(name: str) -> Tensor:
        x = b.moveaxis(n[name], 0, -2) if n.attr[f"transBatch{name}"] else n[name]
        return b.swapaxes(x, -2, -1) if n.attr[f"trans{name}"] and x.ndim > 1 else x

    product = b.matmul(operand("A"), operand("B"), b.working_type(n[0].dtype))
    return b.cast(scaled(product, n.attr["alpha"]), n[0].dtype)


@extension(
    "com.microsoft.FusedConv",
    "X W B? Z?",
    activation=str,
    activation_params=list[float],
    auto_pad="NOTSET",
    group=1,
    **dict.fromkeys(["dilations", "kernel_shape", "pads", "strides"], list[int]),
)
def fused_conv(n: Node) -> Tensor:
    y, given = plus(convolve(n, n[0], n[1], n.get(2)), n.get(3)), n.attr["activation_params"] or []
    if n.attr["activation"] == "HardSigmoid":
        return b.apply("hard_sigmoid", y, alpha=given[0], beta=given[1])
    entries = {"Relu": ("relu", 0), "Tanh": ("tanh", 0), "Sigmoid": ("sigmoid", 0)}
    entries |= {
        "LeakyRelu": ("leaky_relu", 1),
        "Clip": ("clamp", 2),
        "HardSwish": ("hard_swish", 0),
    }
    if n.attr["activation"] is None:
        return y
    name, count = n.choice("activation", entries)
    return b.apply(name, y, *(given[place] for place in range(count)))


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


def _zero(n: Node, place: int) -> b.Operand:
    return b.cast(zero, b.F32) if isinstance(zero := n.number(place), Tensor) else zero


_BETWEEN_BYTES: dict[str, Callable[[Node, Tensor], Tensor]] = {
    "QLinearAdd": lambda n, x: x + _real(n, 3),
    "QLinearMul": lambda n, x: x * _real(n, 3),
    "QLinearSigmoid": lambda n, x: b.apply("sigmoid", x),
    "QLinearLeakyRelu": lambda n, x: b.apply("leaky_relu", x, n.attr["alpha"]),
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
@extension("com.microsoft.QLinearGlobalAveragePool", _ONE, channels_last=0)
def between_bytes(n: Node) -> Tensor:
    y, last = _BETWEEN_BYTES[n.op](n, _real(n, 0)), len(n.signature.inputs) - 1
    return quantize(y, n.number("Y_scale"), _zero(n, last), n[0].dtype)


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
    y = b.matmul(b.widen(n[0]), b.swapaxes(weight, 0, 1))
    return b.cast(plus(y, n.get("bias")), n[0].dtype)
