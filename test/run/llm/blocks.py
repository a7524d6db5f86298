"""Random blocks of GGUF's formats, and programs that read them."""

import gguf
import numpy as np

from pleat.frontends import builder as b

SMALL = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "iq4_nl", "mxfp4"]
FORMATS = [*SMALL, "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_xs", "f16", "bf16"]


def type_of(name):
    return gguf.GGMLQuantizationType[name.upper()]


def dequantize(data, name):
    with np.errstate(all="ignore"):
        return gguf.dequantize(data, type_of(name))


def draw(name, rows, depth, seed=0, limit=None):
    """Any bytes, or else blocks whose largest element is near `limit`. The first row has the
    highest codes that such a block can have."""
    count, size = gguf.GGML_QUANT_SIZES[type_of(name)]
    random, needed = np.random.default_rng(seed), rows * depth // count
    if limit is None:
        return random.integers(0, 256, (rows, depth // count * size), np.uint8)
    pool = random.integers(0, 256, (300 * min(needed, 256), size), np.uint8)
    pool[: len(pool) // 2][random.random((len(pool) // 2, size)) < 0.9] = 255
    peaks = np.abs(dequantize(pool, name)).max(axis=1)
    suits = np.flatnonzero((limit / 64 < peaks) & (peaks < limit))
    chosen = random.choice(suits[suits >= len(pool) // 2], needed)
    if len(full := suits[suits < len(pool) // 2]):
        chosen[: depth // count] = random.choice(full, depth // count)
    return pool[chosen].reshape(rows, -1)


def decode(data, name):
    """`data` is a tensor of bytes, or of the floats of a format that has no blocks."""
    if name in ("f16", "bf16"):
        return data.astype(b.F32)
    return b.decode_blocks(data, name, *gguf.GGML_QUANT_SIZES[type_of(name)])


def as_stored(data, name):
    return data.view({"f16": "float16", "bf16": "bfloat16"}.get(name, "uint8"))


def add_weight(graph, data, name):
    stored = as_stored(data, name)
    return decode(graph.parameter(name, stored.shape, stored.dtype, lambda: stored), name)


def rounded(x, group=32):
    """To bytes with a scale for each group, as the manual says."""
    groups = x.reshape(*x.shape[:-1], -1, group)
    peaks = np.abs(groups).max(axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        codes = np.where(peaks > 0, np.rint(groups * (np.float32(127) / peaks)), 0)
    return (codes.astype(float) * (peaks / 127)).reshape(x.shape)


def assert_product(actual, x, weight):
    """Within the rounding of a sum in any order, of terms as large as their groups'."""
    x, weight = x.astype(float), weight.astype(float)
    bound = np.abs(x).sum(axis=-1, keepdims=True) * np.abs(weight).max(axis=-1)
    assert np.all(np.abs(actual - x @ weight.T) <= x.shape[-1] * 2.0**-24 * bound)
