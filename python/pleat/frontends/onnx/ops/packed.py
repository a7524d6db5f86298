"""Codes of a few bits, and DequantizePacked for GGUF's formats that need no large table."""

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.signatures import op

# The bytes of a block of 32 elements, and of one of 256.
_SMALL = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36}
_SMALL |= {"iq4_nl": 18, "mxfp4": 17}
_LARGE = {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "iq4_xs": 136}
FORMATS = {
    f"gguf:{name}": (name, count, size)
    for count, formats in ((32, _SMALL), (256, _LARGE))
    for name, size in formats.items()
}


def fields(data: Tensor, width: int) -> Tensor:
    """The fields of `width` bits in the bytes along the last axis, lowest first, as `int32`."""
    shifted = b.expand_dims(b.cast(data, b.I32), -1) >> b.iota([8 // width], 0, b.I32) * width
    return b.join_axes(shifted & (2**width - 1), data.ndim - 1, 2)


@op("DequantizePacked")
def dequantize_packed(n: Node) -> Tensor:
    name, count, size = n.choice("format", FORMATS)
    y = b.decode_blocks(b.reshape(n[0], [n[0].size]), name, count, size)
    return b.cast(b.reshape(y, n.extents("shape")), n.dtype("output_dtype", b.F32))
