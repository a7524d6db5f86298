"""JAX's values as tensors.

Inside a program, a typed random key is one `uint64`, so that it moves like any other element.
Outside, and to the functions of its generator, it is a last axis of `uint32` words.
"""

from typing import Any

import jax
import numpy as np

from pleat.frontends import builder as b
from pleat.frontends.jax import internals


def is_key(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


def count_words(key_type: Any) -> int:
    generator = internals.generator_of(key_type)
    if generator.key_shape not in ((1,), (2,)):
        raise b.Unsupported(f"keys of the generator '{generator.name}' are longer than 64 bits")
    return int(generator.key_shape[0])


def element_type(dtype: Any) -> b.DType:
    if is_key(dtype):
        count_words(dtype)
        return b.U64
    if jax.dtypes.issubdtype(dtype, jax.dtypes.extended):
        raise b.Unsupported(f"there are no tensors of {dtype}")
    # The gradient of an integer has no values.
    return b.BOOL if dtype == jax.dtypes.float0 else np.dtype(dtype)


def pack(words: b.Tensor, dtype: b.DType = b.U64) -> b.Tensor:
    """Joins a last axis of unsigned integers, of which the first is the least significant."""
    total = b.cast(b.pick(words, -1, 0), dtype)
    for place in range(1, int(words.shape[-1])):
        total |= b.cast(b.pick(words, -1, place), dtype) << place * b.bits(words.dtype)
    return total


def unpack(x: b.Tensor, count: int, dtype: b.DType = b.U32) -> b.Tensor:
    """The reverse of `pack`."""
    return b.cast(b.expand_dims(x, -1) >> b.iota([count], 0, x.dtype) * b.bits(dtype), dtype)


def to_outside(x: b.Tensor, dtype: Any) -> b.Tensor:
    return unpack(x, count_words(dtype)) if is_key(dtype) else x


def from_outside(x: b.Tensor, dtype: Any) -> b.Tensor:
    return pack(x) if is_key(dtype) else x
