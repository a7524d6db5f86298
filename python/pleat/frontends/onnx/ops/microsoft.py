"""Fused ops of ONNX Runtime, which its optimizer writes."""

from collections.abc import Callable
from dataclasses import replace

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.ops.layers import convolve, gemm, scaled
from pleat.frontends.onnx.ops.reductions import affine
from pleat.frontends.onnx.signatures import HANDLERS, extension
from pleat.frontends.onnx.values import to_tensor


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
def embed_floats(n: Node) -> tuple[Tensor, ...]:
    return embed(n, lambda _, x: x)


def embed(n: Node, decode: Callable[[str, Tensor], Tensor]) -> tuple[Tensor, ...]:
    """`decode` gives the floats for elements of the input of that name."""

    def rows(table: str, index: Tensor) -> Tensor:
        return decode(table, b.take(n[table], index, 0))

    (batch, length), gamma = n[0].shape, decode("gamma", n["gamma"])
    beta, dtype = decode("beta", n["beta"]), gamma.dtype
    places = n["position_ids"] if n.has("position_ids") else b.iota([length])
    total = plus(b.widen(rows("words", n[0])), rows("positions", places))
    if n.has("segment_ids"):
        total = plus(total, rows("segments", n["segment_ids"]))
    y = affine(b.standardize(total, -1, n.attr["epsilon"])[0], gamma, beta, dtype)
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
    "com.microsoft.FusedGemm",
    "A B C?",
    alpha=1.0,
    beta=1.0,
    transA=0,
    transB=0,
    activation=str,
    **dict.fromkeys(["activation_alpha", "activation_beta", "activation_gamma"], float),
)
def fused_gemm(n: Node) -> Tensor:
    known = "Elu HardSigmoid LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh ThresholdedRelu"
    y, name = gemm(n), n.one_of("activation", *known.split())
    given = {key: n.attr[f"activation_{key}"] for key in ("alpha", "beta", "gamma")}
    own = {key: value for key, value in given.items() if value is not None}
    if name == "ThresholdedRelu":
        return b.where(y > own["alpha"], y, 0)
    return to_tensor(HANDLERS["", name](replace(n, op=name, inputs=[y], attr=own)))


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
