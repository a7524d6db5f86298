"""Fourier transforms and mel filters. A last axis of 1 or 2 holds real or complex numbers."""

import math

from pleat.frontends import builder as b
from pleat.frontends.builder import Size, Tensor, Unsupported
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.signatures import op


def _parts(x: Tensor) -> list[Tensor]:
    x = b.widen(x)
    if x.shape[-1] == 1:
        return [b.pick(x, -1, 0), b.full(x.shape[:-1], 0, x.dtype)]
    if x.shape[-1] != 2:
        raise Unsupported("the last dimension of a signal is neither 1 nor 2")
    return [b.pick(x, -1, 0), b.pick(x, -1, 1)]


def _fit(x: Tensor, axis: int, length: Size) -> Tensor:
    return b.pad(x, [(0, length - x.shape[axis]), *[(0, 0)] * (x.ndim - 1 - axis)])


def _forward(parts: list[Tensor], axis: int, is_onesided: bool) -> Tensor:
    y = b.stack(b.fft(parts[0], parts[1], axis), -1)
    return b.narrow(y, axis, 0, y.shape[axis] // 2 + 1) if is_onesided else y


@op("DFT")
def dft(n: Node) -> Tensor:
    x, is_onesided = n[0], bool(n.attr["onesided"])
    if (axis := x.axis(n.integer("axis", -2))) == x.ndim - 1:
        raise Unsupported("it cannot transform the last axis")
    is_real = is_onesided and n.attr["inverse"]
    length = b.as_extent(
        n.size("dft_length", 2 * (x.shape[axis] - 1) if is_real else x.shape[axis])
    )
    re, im = (_fit(part, axis, length) for part in _parts(x))
    if not n.attr["inverse"]:
        return b.cast(_forward([re, im], axis, is_onesided), x.dtype)
    if is_real:
        # A frequency below the middle stands for its mirror image too.
        twice = b.positions(length, axis, re.ndim) * 2
        weights = b.where((twice > 0) & (twice < length), 2, 1, re.dtype)
        re, im = (b.where(twice <= length, part * weights, 0) for part in (re, im))
    y = b.stack(b.fft(re, im, axis, inverse=True)[: 1 if is_real else 2], -1)
    return b.cast(y / length, x.dtype)


@op("STFT")
def stft(n: Node) -> Tensor:
    # PyTorch exports a real signal without its last axis.
    x, window = n[0] if n[0].ndim == 3 else b.expand_dims(n[0], 2), n.get("window")
    length = b.as_extent(n.size("frame_length", x.shape[1] if window is None else window.shape[0]))
    # In f32, the faint bins of a steady signal cancel to 0, and vocoders divide them for a phase.
    parts = _parts(b.cast(x, b.F64))
    frames = [b.sliding_windows(part, [length], [n.integer("frame_step")], [1]) for part in parts]
    if window is not None:
        frames = [part * b.cast(window, b.F64) for part in frames]
    return b.cast(_forward(frames, 2, bool(n.attr["onesided"])), x.dtype)


@op("MelWeightMatrix")
def mel_weight_matrix(n: Node) -> Tensor:
    bands, length = b.as_extent(n.size("num_mel_bins")), b.as_extent(n.size("dft_length"))
    rate, lowest, highest = (b.reshape(b.cast(n[key], b.F64), ()) for key in (2, 3, 4))
    low, high = (b.apply("log1p", hertz / 700) for hertz in (lowest, highest))
    hertz = b.apply("expm1", b.iota([bands + 2], 0, b.F64) * (high - low) / (bands + 2) + low) * 700
    edges = b.apply("floor", hertz * (length + 1) / rate)
    left, center, right = (b.narrow(edges, 0, start, bands) for start in range(3))
    bins = b.positions(length // 2 + 1, 0, 2, b.F64)
    slope = b.where(
        bins < center, (bins - left) / (center - left), (right - bins) / (right - center)
    )
    y = b.where(b.eq(bins, center), 1, b.apply("clamp", slope, 0, math.inf))
    return b.cast(y, n.dtype("output_datatype", b.F32))
