"""Reductions, running reductions and normalizations."""

from collections.abc import Callable, Sequence
from functools import partial

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor, Unsupported
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.ops.elementwise import power
from pleat.frontends.onnx.signatures import extension, op

_sum = partial(b.reduce, "sum")


def _as_float(x: Tensor) -> Tensor:
    return x if b.is_float(x.dtype) else b.cast(x, b.F64)


def _magnitude(x: Tensor) -> Tensor:
    return x if b.is_unsigned(x.dtype) else b.apply("abs", x)


def root(x: Tensor, degree: float) -> Tensor:
    return b.apply("sqrt", x) if degree == 2 else power(x, 1 / degree)


def _norm(x: Tensor, axes: Sequence[int], degree: float) -> Tensor:
    """The elements are scaled by the greatest, so that their powers do not overflow."""
    sizes = b.apply("abs", b.widen(x))
    top = b.reduce("max", sizes, axes, keepdims=True)
    top = b.where(b.apply("is_finite", top, dtype=b.BOOL) & (top > 0), top, 1)
    return root(_sum(power(sizes / top, degree), axes, keepdims=True), degree) * top


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "ReduceSum": _sum,
    "ReduceProd": partial(b.reduce, "prod"),
    "ReduceMax": partial(b.reduce, "max"),
    "ReduceMin": partial(b.reduce, "min"),
    "ReduceMean": b.mean,
    "ReduceL1": lambda x, **how: _sum(_magnitude(x), **how),
    "ReduceSumSquare": lambda x, **how: _sum(x * x, **how),
    "ReduceL2": lambda x, **how: b.apply("sqrt", _as_float(_sum(x * x, **how))),
    "ReduceLogSum": lambda x, **how: b.apply("log", _as_float(_sum(x, **how))),
    "ReduceLogSumExp": lambda x, **how: b.logsumexp(_as_float(x), **how),
}


@op(*_REDUCTIONS)
def reduce(n: Node) -> Tensor:
    axes = n.integers("axes") or ([] if n.attr.get("noop_with_empty_axes") else None)
    y = _REDUCTIONS[n.op](b.widen(n[0]), axes=axes, keepdims=bool(n.attr["keepdims"]))
    return b.cast(y, n[0].dtype)


@op("ArgMax", "ArgMin")
def arg_extreme(n: Node) -> Tensor:
    how = {"keepdims": bool(n.attr["keepdims"]), "last": bool(n.attr.get("select_last_index"))}
    return b.arg_extreme("max" if n.op == "ArgMax" else "min", n[0], n.attr["axis"], **how)


@op("CumSum", "CumProd")
def accumulate(n: Node) -> Tensor:
    how = {name: bool(n.attr[name]) for name in ("reverse", "exclusive")}
    return b.scan("sum" if n.op == "CumSum" else "prod", n[0], n.integer("axis"), **how)


@op("LogCumSumExp")
def accumulate_exponentials(n: Node) -> Tensor:
    return b.scan("logsumexp", n[0], n.attr["axis"])


def _from_axis(n: Node) -> range:
    return range(n[0].axis(n.attr["axis"]), n[0].ndim)


@op("Softmax", "LogSoftmax")
def softmax(n: Node) -> Tensor:
    axes = _from_axis(n) if n.opset < 13 else n.attr["axis"]
    return (b.softmax if n.op == "Softmax" else b.log_softmax)(n[0], axes)


@op("Hardmax")
def hardmax(n: Node) -> Tensor:
    axis = n[0].axis(n.attr["axis"])
    x = b.join_axes(n[0], axis, n[0].ndim - axis) if n.opset < 13 else n[0]
    first = b.arg_extreme("max", x, axis, keepdims=True)
    return b.reshape(
        b.cast(b.eq(first, b.positions(x.shape[axis], axis, x.ndim)), x.dtype), n[0].shape
    )


@op("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(n: Node) -> Tensor:
    x, axes = n[0], range(2, n[0].ndim)
    if n.op == "GlobalLpPool":
        return b.cast(_norm(x, axes, n.attr["p"]), x.dtype)
    return _REDUCTIONS["ReduceMax" if "Max" in n.op else "ReduceMean"](x, axes, keepdims=True)


@op("LpNormalization")
def lp_normalization(n: Node) -> Tensor:
    norm = _norm(n[0], [n.attr["axis"]], n.one_of("p", 1, 2))
    return b.cast(b.widen(n[0]) / b.where(b.eq(norm, 0), 1, norm), n[0].dtype)


def affine(y: Tensor, scale: Tensor, bias: Tensor | None, dtype: b.DType) -> Tensor:
    """The end of a normalization, whose result `y` is not rounded yet."""
    y = y * b.align(b.cast(scale, y.dtype), y.shape)
    return b.cast(y if bias is None else y + b.align(b.cast(bias, y.dtype), y.shape), dtype)


def _stashed(n: Node) -> Tensor:
    return b.cast(n[0], b.F64) if n.dtype("stash_type", b.F32) == b.F64 else n[0]


@op("LayerNormalization")
def layer_normalization(n: Node) -> tuple[Tensor, ...]:
    y, *statistics = b.standardize(_stashed(n), _from_axis(n), n.attr["epsilon"])
    stashed = (b.cast(each, n.dtype("stash_type", b.F32)) for each in statistics)
    return affine(y, n[1], n.get(2), n[0].dtype), *stashed


@op("RMSNormalization")
@extension("SimplifiedLayerNormalization", "X scale", axis=-1, epsilon=1e-5, stash_type=1)
def rms_normalization(n: Node) -> Tensor:
    y, _ = b.rms_normalize(_stashed(n), _from_axis(n), n.attr["epsilon"])
    return affine(y, n[1], None, n[1].dtype)


@op("InstanceNormalization")
def instance_normalization(n: Node) -> Tensor:
    y, _, _ = b.standardize(n[0], range(2, n[0].ndim), n.attr["epsilon"])
    return affine(y, b.along_channels(n[1], y.ndim), b.along_channels(n[2], y.ndim), n[0].dtype)


@op("GroupNormalization")
def group_normalization(n: Node) -> Tensor:
    x, groups = _stashed(n), n.attr["num_groups"]
    grouped = b.split_axis(x, 1, [groups, x.shape[1] // groups])
    y, _, _ = b.standardize(grouped, range(2, grouped.ndim), n.attr["epsilon"])
    # The scale and the bias were once those of the groups.
    y = y if n.opset < 21 else b.reshape(y, x.shape)
    y = affine(y, b.along_channels(n[1], y.ndim), b.along_channels(n[2], y.ndim), n[0].dtype)
    return b.reshape(y, x.shape)


@op("BatchNormalization")
def batch_normalization(n: Node) -> tuple[Tensor, ...]:
    x, (scale, bias, center, spread) = n[0], (b.reshape(t, [t.size]) for t in n.tensors()[1:])
    if x.ndim == 1 or not n.attr.get("spatial", True):
        x = b.reshape(x, [x.shape[0], b.product(x.shape[1:])])
    running: list[Tensor] = []
    if n.attr.get("training_mode"):
        wide, axes = b.widen(x), [0, *range(2, x.ndim)]
        current, momentum = (b.mean(wide, axes), b.variance(wide, axes)), n.attr["momentum"]
        for old, new in zip((center, spread), current, strict=True):
            mixed = b.cast(old, new.dtype) * momentum + new * (1 - momentum)
            running.append(b.cast(mixed, old.dtype))
        center, spread = current
    elif any(n.outputs[1:]):
        raise Unsupported("its statistics are supported from opset 14, in training mode")
    y = b.batch_norm(x, center, spread, scale, bias, n.attr["epsilon"])
    return b.reshape(y, n[0].shape), *running


@op("LRN")
def local_response_normalization(n: Node) -> Tensor:
    x, size = b.widen(n[0]), n.attr["size"]
    ones, pads = [1] * (x.ndim - 1), [((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    total = b.reduce_window(
        "sum", x * x, [size, *ones[1:]], strides=ones, pads=pads, dilations=ones
    )
    divisor = power(total * (n.attr["alpha"] / size) + n.attr["bias"], n.attr["beta"])
    return b.cast(x / divisor, n[0].dtype)
