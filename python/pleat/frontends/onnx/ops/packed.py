"""DequantizePacked, for GGUF's formats that need no large table of codes.

A decoder takes a row of bytes for each block, and gives a row of f32.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.signatures import op

_NONLINEAR = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]
_TWICE_FLOAT4 = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12]


def fields(data: Tensor, width: int, run: int = 1) -> Tensor:
    """The fields of `width` bits in the bytes along the last axis, as `int32`.

    Each `run` of bytes gives the lowest field of all of them, then the next, and so on.
    """
    runs = b.split_axis(b.cast(data, b.I32), -1, [data.shape[-1] // run, 1, run])
    shifted = runs >> b.positions(8 // width, 0, 2, b.I32) * width
    return b.join_axes(shifted & (2**width - 1), data.ndim - 1, 3)


def _cut(blocks: Tensor, *counts: int) -> list[Tensor]:
    return b.split(blocks, counts, 1)


def _half(pair: Tensor) -> Tensor:
    low, high = _cut(b.cast(pair, np.uint16), 1, 1)
    return b.cast(b.bitcast(low | high << 8, np.float16), b.F32)


def _signed(data: Tensor) -> Tensor:
    return b.cast(b.bitcast(data, np.int8), b.F32)


def _per_group(factor: Tensor, scales: Tensor, group: int) -> Tensor:
    return b.repeat(_half(factor) * b.cast(scales, b.F32), group, 1)


def _plain(width: int, has_offset: bool, blocks: Tensor) -> Tensor:
    scale, offset, high, low = _cut(blocks, 2, 2 * has_offset, 4 * (width == 5), 16)
    codes = fields(low, 4, 16) | fields(high, 1) << 4 if width == 5 else fields(low, 4, 16)
    if has_offset:
        return _half(scale) * b.cast(codes, b.F32) + _half(offset)
    return _half(scale) * b.cast(codes - 2 ** (width - 1), b.F32)


def _q8(blocks: Tensor) -> Tensor:
    scale, _, codes = _cut(blocks, 2, int(blocks.shape[1]) - 34, 32)
    return _half(scale) * _signed(codes)


def _iq4_nl(blocks: Tensor) -> Tensor:
    scale, codes = _cut(blocks, 2, 16)
    return _half(scale) * b.take(b.constant(_NONLINEAR, b.F32), fields(codes, 4, 16), 0)


def _mxfp4(blocks: Tensor) -> Tensor:
    exponent, codes = _cut(blocks, 1, 16)
    scale = b.take(b.constant(np.ldexp(1.0, np.arange(256) - 128), b.F32), exponent, 0)
    return scale * b.take(b.constant(_TWICE_FLOAT4, b.F32), fields(codes, 4, 16), 0)


def _q2_k(blocks: Tensor) -> Tensor:
    groups, codes, scale, offset = _cut(blocks, 16, 64, 2, 2)
    y = _per_group(scale, groups & 15, 16) * b.cast(fields(codes, 2, 32), b.F32)
    return y - _per_group(offset, groups >> 4, 16)


def _q3_k(blocks: Tensor) -> Tensor:
    high, low, low_scales, high_scales, scale = _cut(blocks, 32, 64, 8, 4, 2)
    scales = (fields(low_scales, 4, 8) | fields(high_scales, 2, 4) << 4) - 32
    codes = (fields(low, 2, 32) | fields(high, 1, 32) << 2) - 4
    return _per_group(scale, scales, 16) * b.cast(codes, b.F32)


def _q4_or_q5_k(blocks: Tensor) -> Tensor:
    scale, offset, first, second, shared, high, low = _cut(
        blocks, 2, 2, 4, 4, 4, int(blocks.shape[1]) - 144, 128
    )
    scales = b.concatenate([first & 63, shared & 15 | first >> 6 << 4], 1)
    offsets = b.concatenate([second & 63, shared >> 4 | second >> 6 << 4], 1)
    codes = fields(low, 4, 32) | fields(high, 1, 32) << 4 if high.size != 0 else fields(low, 4, 32)
    return _per_group(scale, scales, 32) * b.cast(codes, b.F32) - _per_group(offset, offsets, 32)


def _q6_k(blocks: Tensor) -> Tensor:
    low, high, scales, scale = _cut(blocks, 128, 64, 16, 2)
    codes = (fields(low, 4, 64) | fields(high, 2, 32) << 4) - 32
    return _per_group(scale, _signed(scales), 16) * b.cast(codes, b.F32)


# The bytes of a block, and its decoder.
FORMATS: dict[str, tuple[int, Callable[[Tensor], Tensor]]] = {
    "gguf:q4_0": (18, partial(_plain, 4, False)),
    "gguf:q4_1": (20, partial(_plain, 4, True)),
    "gguf:q5_0": (22, partial(_plain, 5, False)),
    "gguf:q5_1": (24, partial(_plain, 5, True)),
    "gguf:q8_0": (34, _q8),
    "gguf:q8_1": (36, _q8),
    "gguf:iq4_nl": (18, _iq4_nl),
    "gguf:mxfp4": (17, _mxfp4),
    "gguf:q2_k": (84, _q2_k),
    "gguf:q3_k": (110, _q3_k),
    "gguf:q4_k": (144, _q4_or_q5_k),
    "gguf:q5_k": (176, _q4_or_q5_k),
    "gguf:q6_k": (210, _q6_k),
}


@op("DequantizePacked")
def dequantize_packed(n: Node) -> Tensor:
    size, decode = n.choice("format", FORMATS)
    y = decode(b.reshape(n[0], [n[0].size // size, size]))
    return b.cast(b.reshape(y, n.extents("shape")), n.dtype("output_dtype", b.F32))
