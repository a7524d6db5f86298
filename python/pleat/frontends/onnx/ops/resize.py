"""Resizing, and sampling at a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from pleat.frontends import builder as b
from pleat.frontends.builder import Size, Tensor, Unsupported
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.signatures import op
from pleat.frontends.onnx.values import MAX_KNOWN

Real = Tensor | float
_KERNELS: dict[str, b.Kernel] = {"nearest": "nearest", "linear": "linear", "cubic": "cubic"}
_KERNELS |= {"bilinear": "linear", "bicubic": "cubic"}
_CENTERED = ["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric"]
_TRANSFORMS = [
    *_CENTERED,
    "tf_half_pixel_for_nn",
    "asymmetric",
    "align_corners",
    "tf_crop_and_resize",
]


@dataclass(frozen=True)
class _Axis:
    axis: int
    old: Size
    new: Size
    # None for exactly `new / old`.
    scale: Real | None


def _real(value: Real | Size, dtype: b.DType = b.F64) -> Tensor:
    return b.full((), value, dtype)


def _reals(n: Node, key: str) -> list[Real]:
    if (elements := n.constant(key)) is not None:
        return list(map(float, elements.flat))
    given = n.get(key)
    return (
        []
        if given is None
        else [b.pick(given, 0, i) for i in range(min(int(given.size), MAX_KNOWN))]
    )


def _floor(x: Tensor) -> Size:
    return b.as_extent(b.to_sizes(b.cast(b.apply("floor", x), b.I64, saturate=True))[0])


def _scaled(size: Size, scale: Real) -> Size:
    """The product is rounded to f32 before it is cut, as in ONNX Runtime."""
    if not isinstance(scale, Tensor):
        if not 0 < scale < 2**31:
            raise Unsupported(f"it cannot scale by {scale}")
        above, below = scale.as_integer_ratio()
        if below <= 64:
            return size * above // below
        if isinstance(size, int):
            return int(np.float32(size) * np.float32(scale))
        if (whole := round(1 / scale)) and np.float32(1 / whole) == scale and scale >= 1 / whole:
            return size // whole
    return _floor(_real(size, b.F32) * _real(scale, b.F32))


def _keep_ratio(old: Sequence[Size], new: Sequence[Size], kind: str) -> tuple[Real, list[Size]]:
    if all(isinstance(size, int) for size in (*old, *new)):
        ratios = [int(wanted) / int(size) for size, wanted in zip(old, new, strict=True)]
        ratio = min(ratios) if kind == "min" else max(ratios)
        return ratio, [int(ratio * int(size) + 0.5) for size in old]
    quotients = (_real(wanted) / size for size, wanted in zip(old, new, strict=True))
    scale = reduce(partial(b.apply, kind), quotients)
    return scale, [_floor(scale * size + 0.5) for size in old]


def _plan(n: Node) -> list[_Axis]:
    axes = b.distinct_axes(n.attr.get("axes"), n[0].ndim)
    old, new = [n[0].shape[axis] for axis in axes], n.extents("sizes")
    scales: Sequence[Real | None] = [None] * len(axes)
    if not new:
        scales = given = _reals(n, "scales")
        if len(given) != len(axes):
            raise Unsupported(f"it has neither {len(axes)} sizes nor as many scales")
        new = list(map(_scaled, old, given))
    elif n.attr.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        kind = n.choice("keep_aspect_ratio_policy", {"not_larger": "min", "not_smaller": "max"})
        scale, new = _keep_ratio(old, new, kind)
        scales = [scale] * len(axes)
    return [_Axis(*each) for each in zip(axes, old, new, scales, strict=True)]


def _sources(each: _Axis, transform: str, region: Sequence[Real]) -> Tensor:
    """Where each element of the result lies in the input."""
    old, new, scale = each.old, each.new, each.scale
    is_exact = scale is None or transform in ("align_corners", "tf_crop_and_resize")
    y = b.iota([new], 0, dtype := b.F64 if is_exact else b.F32)
    steps = b.sizes.maximum(new - 1, 1)
    if transform == "align_corners":
        return y * (old - 1) / steps
    if transform == "tf_crop_and_resize":
        start, end = map(_real, region)
        part = b.where(_real(new) > 1, y * (old - 1) / steps, _real(old - 1) / 2)
        return start * (old - 1) + part * (end - start)
    y = y if transform == "asymmetric" else y + 0.5
    y = y * old / new if scale is None else y / _real(scale, dtype)
    if transform in ("asymmetric", "tf_half_pixel_for_nn"):
        return y
    if transform == "half_pixel_symmetric" and scale is not None:
        y = y + (old - new / _real(scale, dtype)) / 2
    return b.where(_real(new) > 1, y - 0.5, 0) if transform == "pytorch_half_pixel" else y - 0.5


def _nearest(x: Tensor, each: _Axis, sources: Tensor, transform: str, rounding: str) -> Tensor:
    factor = b.sizes.exact_quotient(each.new, each.old)
    is_centered = transform in _CENTERED and rounding.startswith("round")
    repeats = is_centered or (transform, rounding) == ("asymmetric", "floor")
    if repeats and isinstance(factor, int) and each.scale in (None, factor):
        return b.repeat(x, factor, each.axis)
    name, shift = {
        "floor": ("floor", 0),
        "ceil": ("ceil", 0),
        "round_prefer_floor": ("ceil", -0.5),
        "round_prefer_ceil": ("floor", 0.5),
    }[rounding]
    places = b.cast(b.apply(name, sources + shift), b.I64, saturate=True)
    return b.take(x, b.apply("pad_edge", places, each.old), each.axis)


@op("Resize", "Upsample")
def resize(n: Node) -> Tensor:
    x, kernel, plan = n[0], n.choice("mode", _KERNELS), _plan(n)
    transform, rounding, corners = "asymmetric", None, _reals(n, "roi")
    if "nearest_mode" in n.attr:
        transform = n.one_of("coordinate_transformation_mode", *_TRANSFORMS)
        rounding = n.one_of(
            "nearest_mode", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"
        )
    if kernel != "nearest":
        x = (
            b.widen(x)
            if b.is_float(x.dtype)
            else b.cast(x, b.F32 if x.dtype.itemsize < 4 else b.F64)
        )
    crops, inside = transform == "tf_crop_and_resize", []
    for place, each in enumerate(plan):
        region = corners[place :: len(plan)] if crops else [0.0, 1.0]
        if each.old == each.new and each.scale in (None, 1) and region == [0, 1]:
            continue
        sources = _sources(each, transform, region)
        scale = _real(each.new) / each.old if each.scale is None else _real(each.scale)
        if crops:
            is_inside = (sources >= 0) & (sources <= each.old - 1)
            inside.append(b.along_channels(is_inside, x.ndim, each.axis))
        if kernel == "nearest":
            # Before opset 11, what shrinks was rounded up.
            shrinks = isinstance(each.scale, float) and each.scale < 1
            if rounding is None and isinstance(each.scale, Tensor):
                sources = b.where(scale < 1, b.apply("ceil", sources), sources)
            x = _nearest(x, each, sources, transform, rounding or ("ceil" if shrinks else "floor"))
            continue
        x = b.resample(
            x,
            each.axis,
            sources,
            kernel,
            cubic_slope=n.attr.get("cubic_coeff_a", -0.75),
            stretch=b.apply("max", 1 / scale, 1) if n.attr.get("antialias") else None,
            exclude_outside=bool(n.attr.get("exclude_outside")),
        )
    if inside:
        x = b.where(reduce(Tensor.__and__, inside), x, n.attr["extrapolation_value"])
    if b.is_integer(n[0].dtype) and kernel != "nearest":
        return b.cast(b.apply("roundeven", x), n[0].dtype, saturate=True)
    return b.cast(x, n[0].dtype)


@op("GridSample")
def grid_sample(n: Node) -> Tensor:
    padding = n.one_of("padding_mode", "zeros", "border", "reflection")
    x = n[0] if b.is_float(n[0].dtype) or n.attr["mode"] == "nearest" else b.cast(n[0], b.F64)
    y = b.grid_sample(x, n[1], n.choice("mode", _KERNELS), padding, bool(n.attr["align_corners"]))
    return b.cast(y, n[0].dtype)
