"""Products, convolutions and poolings."""

from collections.abc import Sequence
from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Pads, Shape, Size, Tensor, Unsupported, sizes
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.ops.elementwise import power
from pleat.frontends.onnx.ops.reductions import root
from pleat.frontends.onnx.signatures import op


@op("MatMul")
def matmul(n: Node) -> Tensor:
    return b.matmul(n[0], n[1])


def scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    return x * factor if b.is_float(x.dtype) else b.cast(b.cast(x, b.F64) * factor, x.dtype)


@op("Gemm")
def gemm(n: Node) -> Tensor:
    x, y, wide = n[0], n[1], b.working_type(n[0].dtype)
    x = b.swapaxes(x, -2, -1) if n.attr["transA"] and x.ndim > 1 else x
    rows, right = range(x.ndim - 1), "nk" if n.attr["transB"] else "kn"
    b.current().require(x.shape[-1], "==", y.shape[right.index("k")], "the inner sizes differ")
    z = scaled(b.contract([(x, [*rows, "k"]), (y, right)], [*rows, "n"], wide), n.attr["alpha"])
    if n.has(2) and n.attr["beta"] != 0:
        z = z + b.align(scaled(b.cast(n[2], wide), n.attr["beta"]), z.shape)
    return b.cast(z, x.dtype)


@op("Einsum")
def einsum(n: Node) -> Tensor:
    return b.einsum(n.attr["equation"], *n.tensors())


@op("Det")
def determinant(n: Node) -> Tensor:
    return b.cast(b.det(b.widen(n[0])), n[0].dtype)


def _steps(n: Node, rank: int) -> dict[str, Any]:
    steps = {name: n.attr.get(name) or [1] * rank for name in ("strides", "dilations")}
    if any(len(each) != rank or min(each, default=1) < 1 for each in steps.values()):
        raise Unsupported(f"its strides and dilations are not {rank} positive numbers each")
    return steps


def _explicit_pads(n: Node, rank: int) -> Pads:
    pads = n.attr["pads"] or [0, 0] * rank
    if len(pads) != 2 * rank or min(pads, default=0) < 0:
        raise Unsupported(f"its pads are not {2 * rank} numbers from 0 up")
    return list(zip(pads[:rank], pads[rank:], strict=True))


def _padding_rule(n: Node) -> str:
    if not n.attr.get("auto_pad"):
        return "NOTSET"
    return str(n.one_of("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))


def window_options(n: Node, extents: Shape, window: Sequence[Size]) -> dict[str, Any]:
    """`strides`, `dilations` and `pads`, as the builder takes them."""
    rank, rule = len(extents), _padding_rule(n)
    if len(window) != rank or any(sizes.surely_at_most(taps, 0) for taps in window):
        raise Unsupported(f"{list(window)} is no window over {rank} dimensions")
    steps = _steps(n, rank)
    if not rule.startswith("SAME"):
        return steps | {"pads": [(0, 0)] * rank if rule == "VALID" else _explicit_pads(n, rank)}
    pads = b.same_pads(extents, window, **steps)
    return steps | {"pads": pads if rule == "SAME_UPPER" else [pair[::-1] for pair in pads]}


def convolve(n: Node, x: Tensor, weight: Tensor, bias: Tensor | None, dtype: Any = None) -> Tensor:
    options = window_options(n, x.shape[2:], weight.shape[2:])
    return b.conv(x, weight, bias, groups=n.attr["group"], dtype=dtype, **options)


@op("Conv")
def conv(n: Node) -> Tensor:
    return convolve(n, n[0], n[1], n.get(2))


@op("ConvTranspose")
def conv_transpose(n: Node) -> Tensor:
    x, weight, rank, rule = n[0], n[1], n[0].ndim - 2, _padding_rule(n)
    steps, extra = _steps(n, rank), n.attr["output_padding"] or [0] * rank
    wanted = (n.attr["output_shape"] or [])[-rank:]
    if not wanted and rule.startswith("SAME"):
        wanted = [size * step for size, step in zip(x.shape[2:], steps["strides"], strict=True)]
    pads = []
    for axis, (low, high) in enumerate(_explicit_pads(n, rank)):
        if wanted:
            span = (weight.shape[2 + axis] - 1) * steps["dilations"][axis] + 1
            excess = (x.shape[2 + axis] - 1) * steps["strides"][axis] + span + extra[axis]
            excess = excess - wanted[axis]
            low = (sizes.maximum(excess, 0) + (rule != "SAME_UPPER")) // 2
            high = excess - low
        pads.append((low, high - extra[axis]))
    return b.conv_transpose(x, weight, n.get(2), pads=pads, groups=n.attr["group"], **steps)


def _pool_options(n: Node) -> tuple[list[int], dict[str, Any], Pads]:
    """The window, the options, and the pads before `ceil_mode` lengthens them."""
    extents, window = n[0].shape[2:], n.attr["kernel_shape"]
    options = window_options(n, extents, window)
    if not n.attr.get("ceil_mode") or _padding_rule(n).startswith("SAME"):
        return window, options, options["pads"]
    return window, options | {"pads": b.ceil_mode_pads(extents, window, **options)}, options["pads"]


@op("MaxPool")
def max_pool(n: Node) -> tuple[Tensor, ...]:
    x, (window, options, _) = n[0], _pool_options(n)
    y = b.reduce_window("max", x, window, **options)
    if not n.wants(1):
        return (y,)
    place, extents = b.window_argmax(x, window, **options), x.shape[2:]
    if n.attr["storage_order"]:
        by_rows, place = place, b.full((), 0, b.I64)
        for size in extents[::-1]:
            place, by_rows = place * size + by_rows % size, by_rows // size
    plane = b.positions(x.shape[0], 0, x.ndim) * x.shape[1] + b.positions(x.shape[1], 1, x.ndim)
    return y, plane * b.product(extents) + place


@op("AveragePool")
def average_pool(n: Node) -> Tensor:
    window, options, pads = _pool_options(n)
    # The standard does not say whether what `ceil_mode` adds counts as padding. PyTorch, which
    # exports such pools, leaves it out. It has no dilated ones, and ONNX's tests of those count it.
    pads = options["pads"] if max(options["dilations"]) > 1 else pads
    counted = pads if n.attr.get("count_include_pad") else None
    return b.average_pool(n[0], window, counted_pads=counted, **options)


@op("LpPool")
def lp_pool(n: Node) -> Tensor:
    (window, options, _), degree = _pool_options(n), n.attr["p"]
    powers = power(b.apply("abs", b.widen(n[0])), degree)
    return b.cast(root(b.reduce_window("sum", powers, window, **options), degree), n[0].dtype)


@op("Col2Im")
def col2im(n: Node) -> Tensor:
    extents, window = tuple(n.extents("image_shape")), n.extents("block_shape")
    return b.add_windows(n[0], extents, window, **window_options(n, extents, window))


@op("DeformConv")
def deformable_conv(n: Node) -> Tensor:
    x, weight, (batch, channels, *extents) = b.widen(n[0]), n[1], n[0].shape
    window, counts, rank = weight.shape[2:], n["offset"].shape[2:], len(extents)
    options, sets, groups = (
        window_options(n, x.shape[2:], window),
        n.attr["offset_group"],
        n.attr["group"],
    )
    offsets = b.reshape(b.widen(n["offset"]), [batch * sets, *window, rank, *counts])
    coordinates = []
    for axis in range(rank):
        taps = b.positions(window[axis], axis, 2 * rank) * options["dilations"][axis]
        starts = b.positions(counts[axis], rank + axis, 2 * rank) * options["strides"][axis]
        regular = b.cast(starts + taps - options["pads"][axis][0], x.dtype)
        coordinates.append(regular + b.pick(offsets, 1 + rank, axis))
    images = b.reshape(x, [batch * sets, channels // sets, *extents])
    samples = b.sample_at(images, coordinates, "linear", "zeros")
    if n.has("mask"):
        samples = samples * b.reshape(b.widen(n["mask"]), [batch * sets, 1, *window, *counts])
    columns = b.reshape(samples, [batch, groups, b.product(weight.shape[1:]), b.product(counts)])
    filters = b.reshape(b.widen(weight), [groups, weight.shape[0] // groups, -1])
    y = b.reshape(b.matmul(filters, columns), [batch, weight.shape[0], *counts])
    y = y + b.along_channels(b.widen(n["B"]), y.ndim) if n.has("B") else y
    return b.cast(y, n[0].dtype)
