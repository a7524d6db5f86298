"""The ops of object detectors: pooling over regions, and the suppression of overlapping boxes."""

import math

from pleat.frontends import builder as b
from pleat.frontends.builder import Operand, Size, Tensor, sizes
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.signatures import op

# For each region, bin and tap along one axis: a position, a weight, and whether the tap counts.
Taps = tuple[Tensor, Tensor, Tensor]


def _greatest(counts: Tensor) -> Size:
    return sizes.maximum(b.to_sizes(b.reduce("max", b.cast(counts, b.I32, saturate=True)))[0], 1)


def _pool(kind: str, x: Tensor, images: Tensor, rows: Taps, columns: Taps) -> Tensor:
    value = "X[at(N[r]), c, at(Y[r, i, p]), at(Z[r, j, q])] * U[r, i, p] * V[r, j, q]"
    term = f"select(and(S[r, i, p], T[r, j, q]), {value}, E[])"
    inputs = dict(zip("YUS", b.broadcast_arrays(*rows), strict=True))
    inputs |= zip("ZVT", b.broadcast_arrays(*columns), strict=True)
    inputs |= {"X": x, "N": b.current().retype(images, inputs["Y"].shape[:1])}
    inputs["E"] = b.full((), 0 if kind == "sum" else -math.inf, x.dtype)
    shape = [inputs["Y"].shape[0], x.shape[1], inputs["Y"].shape[1], inputs["Z"].shape[1]]
    text = f"O[r, c, i, j] {'+=' if kind == 'sum' else 'max='} {term}"
    return b.formula(text, shape, x.dtype, **inputs)  # type: ignore[arg-type]


def _aligned_taps(
    n: Node, start: Tensor, end: Tensor, bins: int, size: Size
) -> tuple[Taps, Tensor]:
    """Two for each sample. The count of each region's samples comes too."""
    name = "coordinate_transformation_mode"
    is_centered = name in n.attr and n.choice(
        name, {"half_pixel": True, "output_half_pixel": False}
    )
    start, end = (each * n.attr["spatial_scale"] - 0.5 * is_centered for each in (start, end))
    width = (end - start if is_centered else b.apply("max", end - start, 1)) / bins
    ratio = n.attr["sampling_ratio"]
    samples = b.full(width.shape, ratio, width.dtype) if ratio > 0 else b.apply("ceil", width)
    samples = b.apply("max_number", samples, 0)
    taps = b.positions(2 * (ratio if ratio > 0 else _greatest(samples)), 2, 3)
    sample, is_upper = b.cast(taps // 2, width.dtype), b.cast(taps % 2, b.BOOL)
    place = start + b.positions(bins, 1, 3, width.dtype) * width + (sample + 0.5) * width / samples
    is_inside = (place >= -1) & (place <= size)
    place = b.apply("clamp", b.where(is_inside, place, 0), 0, size - 1)
    below = b.apply("floor", place)
    weights = b.where(is_inside, b.where(is_upper, place - below, 1 - (place - below)), 0)
    index = b.apply("min", b.cast(below, b.I64) + taps % 2, size - 1)
    return (index, weights, sample < samples), samples


@op("RoiAlign")
def roi_align(n: Node) -> Tensor:
    x, kind = b.widen(n[0]), n.choice("mode", {"avg": "sum", "max": "max"})
    left, top, right, bottom = b.split(b.expand_dims(b.widen(n["rois"]), 2), [1] * 4, 1)
    rows, down = _aligned_taps(n, top, bottom, n.attr["output_height"], x.shape[2])
    columns, across = _aligned_taps(n, left, right, n.attr["output_width"], x.shape[3])
    y, count = _pool(kind, x, n["batch_indices"], rows, columns), b.expand_dims(down * across, 1)
    return b.cast(b.where(count > 0, y / count if kind == "sum" else y, 0), n[0].dtype)


def _whole_taps(start: Tensor, end: Tensor, bins: int, size: Size) -> Taps:
    width, steps = b.apply("max", end - start + 1, 1) / bins, b.positions(bins, 1, 3, start.dtype)
    first, last = (
        b.cast(b.apply("clamp", b.apply(name, edge * width) + start, 0, size), b.I64, saturate=True)
        for name, edge in (("floor", steps), ("ceil", steps + 1))
    )
    places = first + b.positions(_greatest(last - first), 2, 3)
    return b.apply("min", places, size - 1), b.full((), 1, start.dtype), places < last


@op("MaxRoiPool")
def max_roi_pool(n: Node) -> Tensor:
    x, (height, width) = b.widen(n[0]), n.attr["pooled_shape"]
    images, corners = b.split(b.widen(n["rois"]), [1, 4], 1)
    corners = b.apply("round", b.expand_dims(corners, 2) * n.attr["spatial_scale"])
    left, top, right, bottom = b.split(corners, [1] * 4, 1)
    rows = _whole_taps(top, bottom, height, x.shape[2])
    columns = _whole_taps(left, right, width, x.shape[3])
    y = _pool("max", x, b.cast(b.squeeze(images, 1), b.I64, saturate=True), rows, columns)
    has_rows, has_columns = (b.reduce("max", taps[2], 2) for taps in (rows, columns))
    is_filled = b.expand_dims(has_rows, [1, 3]) & b.expand_dims(has_columns, [1, 2])
    return b.cast(b.where(is_filled, y, 0), n[0].dtype)


def _overlaps(low: Tensor, high: Tensor, chosen: Size, threshold: Operand) -> Tensor:
    """Which boxes share too much with the chosen one. The corners are [2, boxes]."""
    areas = b.reduce("prod", high - low, 0)
    inner_low = b.apply("max", low, b.narrow(low, 1, chosen, 1))
    inner_high = b.apply("min", high, b.narrow(high, 1, chosen, 1))
    shared = b.reduce("prod", b.apply("max", inner_high - inner_low, 0), 0)
    return (shared > 0) & (shared / (areas + b.narrow(areas, 0, chosen, 1) - shared) > threshold)


@op("NonMaxSuppression")
def non_max_suppression(n: Node) -> Tensor:
    def given(key: str, default: Operand) -> Operand:
        return n.number(key) if n.has(key) and n.data(key).shape != (0,) else default

    batches, classes, count = (scores := n["scores"]).shape
    boxes = b.swapaxes(b.current().retype(n["boxes"], [batches, count, 4]), 1, 2)
    first, second = b.split(boxes, [2, 2], 1)
    if n.one_of("center_point_box", 0, 1):
        lows, highs = first - second / 2, first + second / 2
    else:
        lows, highs = b.apply("min", first, second), b.apply("max", first, second)
    wanted = given("max_output_boxes_per_class", 0)
    wanted = b.to_sizes(wanted)[0] if isinstance(wanted, Tensor) else n.size(2) if wanted else 0
    limit = sizes.minimum(sizes.maximum(wanted, 0), count)
    if 0 in (limit, batches, classes):
        return b.full([0, 3], 0, b.I64)
    least = given("score_threshold", -math.inf)
    candidates = scores >= least if least == -math.inf else scores > least
    scores, candidates = (b.join_axes(each, 0, 2) for each in (scores, candidates))

    def suppress_class(row: Size, state: list[Tensor]) -> list[Tensor]:
        image, own = row // sizes.maximum(classes, 1), b.pick(scores, 0, row)
        low, high, stop = b.pick(lows, 0, image), b.pick(highs, 0, image), state[1] + limit

        def take_best(state: list[Tensor]) -> list[Tensor]:
            (found, total, alive), places = state, b.iota([count])
            is_best = alive & b.eq(own, b.reduce("max", b.where(alive, own, -math.inf)))
            best = b.as_extent(b.to_sizes(b.reduce("min", b.where(is_best, places, count)))[0])
            entry = b.from_sizes([image, row - image * classes, best], [1, 3])
            is_gone = b.eq(places, best) | _overlaps(low, high, best, given("iou_threshold", 0))
            return [b.insert(found, entry, [b.to_sizes(total)[0], 0]), total + 1, alive & ~is_gone]

        start = [*state, b.pick(candidates, 0, row)]
        return b.while_loop(lambda s: (s[1] < stop) & b.reduce("max", s[2]), take_best, start)[:2]

    start = [b.full([batches * classes * limit, 3], 0, b.I64), b.full((), 0, b.I64)]
    found, total = b.for_loop(batches * classes, suppress_class, start)
    return b.narrow(found, 0, 0, b.as_extent(b.to_sizes(total)[0]))
