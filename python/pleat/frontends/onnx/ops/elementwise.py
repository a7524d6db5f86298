"""Arithmetic, activations and conversions."""

import math
from functools import partial, reduce

from pleat.frontends import builder as b
from pleat.frontends.builder import DType, Tensor, Unsupported
from pleat.frontends.onnx.folding import convert
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.signatures import extension, op
from pleat.frontends.onnx.values import Data, Known, element_type, to_tensor

_SAME_NAME = """Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Mish
Neg Reciprocal Relu Sigmoid Sin Sinh Softplus Softsign Sqrt Tan Tanh"""
_UNARY = {name: name.lower() for name in _SAME_NAME.split()}
_UNARY |= {"Round": "roundeven", "HardSwish": "hard_swish"}
_BINARY = {name: name.lower() for name in ("Add", "Sub", "Mul", "Div", "And", "Or", "Xor")}
_BINARY |= {f"Bitwise{name}": name.lower() for name in ("And", "Or", "Xor")}
_COMPARISONS = {"Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge"}
_COMPARISONS |= {"Equal": "eq"}


def _pair(n: Node) -> tuple[Tensor, Tensor]:
    """Before opset 7, the second operand could start at any axis of the first."""
    x, y = n[0], n[1]
    if n.attr.get("broadcast") and n.attr["axis"] is not None:
        y = b.reshape(y, y.shape + (1,) * (x.ndim - x.axis(n.attr["axis"]) - y.ndim))
    return x, y


@op(*_UNARY)
def unary(n: Node) -> Tensor:
    return b.apply(_UNARY[n.op], n[0])


@op(*_BINARY)
def binary(n: Node) -> Tensor:
    return b.apply(_BINARY[n.op], *_pair(n))


@op(*_COMPARISONS)
def compare(n: Node) -> Tensor:
    return b.apply(_COMPARISONS[n.op], *_pair(n), dtype=b.BOOL)


@op("Abs")
def absolute(n: Node) -> Tensor:
    return n[0] if b.is_unsigned(n[0].dtype) else b.apply("abs", n[0])


@op("Sign")
def sign(n: Node) -> Tensor:
    return b.apply("sign", n[0])


@op("Not", "BitwiseNot")
def invert(n: Node) -> Tensor:
    return ~n[0]


@op("BitShift")
def shift(n: Node) -> Tensor:
    return n[0] << n[1] if n.choice("direction", {"LEFT": True, "RIGHT": False}) else n[0] >> n[1]


@op("Mod")
def remainder(n: Node) -> Tensor:
    if n.attr["fmod"]:
        return b.apply("rem", n[0], n[1])
    return b.apply("copysign", n[0] % n[1], n[1]) if b.is_float(n[0].dtype) else n[0] % n[1]


def power(x: Tensor, exponent: float) -> Tensor:
    if exponent in (1, 2, 3, 4):
        return reduce(Tensor.__mul__, [x] * int(exponent))
    return b.apply("powf", x, exponent)


@op("Pow")
def raise_to(n: Node) -> Tensor:
    x, y = _pair(n)
    if b.is_integer(x.dtype) and b.is_integer(y.dtype):
        return b.apply("ipow", x, b.cast(y, x.dtype))
    wide = b.widen(x) if b.is_float(x.dtype) else b.cast(x, b.F64)
    known = n.constant(1, limit=0)
    exponent = known.item() if known is not None and known.size == 1 else y.splat
    if exponent is not None:
        whole = b.broadcast_to(wide, b.broadcast_shapes(x.shape, y.shape))
        return b.cast(power(whole, float(exponent)), x.dtype)
    return b.cast(b.apply("powf", wide, b.cast(y, wide.dtype)), x.dtype)


@op("Max", "Min")
def extreme(n: Node) -> Tensor:
    return reduce(partial(b.apply, n.op.lower()), n.tensors())


@op("Sum", "Mean")
def total(n: Node) -> Tensor:
    y = reduce(Tensor.__add__, map(b.widen, n.tensors()))
    return b.cast(y / len(n.inputs) if n.op == "Mean" else y, n[0].dtype)


@op("Where")
def where(n: Node) -> Tensor:
    return b.where(n[0], n[1], n[2])


@op("IsNaN")
def is_nan(n: Node) -> Tensor:
    return b.apply("is_nan", b.widen(n[0]), dtype=b.BOOL)


@op("IsInf")
def is_inf(n: Node) -> Tensor:
    x, found = b.widen(n[0]), b.full(n[0].shape, False, b.BOOL)
    for name, infinity in (("detect_negative", -math.inf), ("detect_positive", math.inf)):
        found = found | b.eq(x, infinity) if n.attr[name] else found
    return found


@op("Clip")
def clip(n: Node) -> Tensor:
    low, high = (-math.inf, math.inf) if b.is_float(n[0].dtype) else b.limits(n[0].dtype)
    return b.apply("clamp", n[0], n.number("min", low), n.number("max", high))


@op("LeakyRelu")
def leaky_relu(n: Node) -> Tensor:
    return b.apply("leaky_relu", n[0], n.attr["alpha"])


@op("PRelu")
def parametric_relu(n: Node) -> Tensor:
    x, slope = n[0], n[1]
    if n.opset < 7 and slope.ndim == 1 and x.ndim > 1:
        slope = b.along_channels(slope, x.ndim)
    return b.apply("leaky_relu", x, b.align(slope, x.shape))


@op("Elu", "Selu")
def elu(n: Node) -> Tensor:
    return b.apply("elu", n[0], alpha=n.attr["alpha"], scale=n.attr.get("gamma", 1.0))


@op("Celu")
def celu(n: Node) -> Tensor:
    return b.apply("elu", n[0], alpha=n.attr["alpha"], input_scale=1 / n.attr["alpha"])


@op("HardSigmoid")
def hard_sigmoid(n: Node) -> Tensor:
    return b.apply("hard_sigmoid", n[0], alpha=n.attr["alpha"], beta=n.attr["beta"])


@op("Gelu")
def gelu(n: Node) -> Tensor:
    return b.apply(n.choice("approximate", {"none": "gelu", "tanh": "gelu_tanh"}), n[0])


@extension("ImageScaler", "input", scale=1.0, bias=list[float])
def scale_image(n: Node) -> Tensor:
    """An experimental op of old opsets, with which some vision models still begin."""
    bias = b.constant(n.attr["bias"] or [0], n[0].dtype)
    return n[0] * float(n.attr["scale"]) + b.along_channels(bias, n[0].ndim)


@op("Dropout")
def dropout(n: Node) -> tuple[Tensor, Tensor]:
    x, is_training = n[0], n.number("training_mode", False)
    if not isinstance(is_training, Tensor) and not is_training:
        return x, b.full(x.shape, 1, b.BOOL if n.opset >= 10 else x.dtype)
    ratio = b.where(n["training_mode"], n.number("ratio", 0.5), 0, b.F32)
    kept = b.uniform(x.shape, b.F32) >= b.reshape(ratio, ())
    wide = b.widen(x)
    scaled = wide / b.cast(1 - b.reshape(ratio, ()), wide.dtype)
    return b.cast(b.where(kept, scaled, 0), x.dtype), kept


def narrowed(x: Tensor, dtype: DType, n: Node) -> Tensor:
    """As Cast converts, with the attributes of `n`."""
    saturate = bool(n.attr.get("saturate", True))
    if dtype.name == "float8_e8m0fnu" and x.dtype != dtype:
        rounding = (
            n.one_of("round_mode", "up", "down", "nearest") if "round_mode" in n.attr else "up"
        )
        return b.to_power_of_two(x, dtype, rounding, saturate=saturate)
    is_tiny = b.is_float(dtype) and dtype.itemsize == 1
    if is_tiny and not b.is_float(x.dtype):
        x = b.cast(x, b.F32)
    return b.cast(x, dtype, saturate=is_tiny and (saturate or b.bits(dtype) < 8))


@op("Cast", "CastLike")
def cast(n: Node) -> Data:
    x, dtype = n.data(0), element_type(n.attr["to"]) if n.op == "Cast" else n.data(1).dtype
    if x.dtype == dtype:
        return x
    if b.is_complex(x.dtype) or b.is_complex(dtype):
        raise Unsupported("complex numbers cannot be cast")
    folded = convert(x, dtype) if isinstance(x, Known) else None
    return folded or narrowed(to_tensor(x), dtype, n)


@op("BitCast")
def bitcast(n: Node) -> Tensor:
    x, dtype = n[0], element_type(n.attr["to"])
    if x.dtype == b.BOOL:
        x = b.cast(x, b.U8)
    return b.cast(b.bitcast(x, b.U8), dtype) if dtype == b.BOOL else b.bitcast(x, dtype)
