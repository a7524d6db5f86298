"""Random numbers. The generators are JAX's own functions, so the bits are the same."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor
from pleat.frontends.jax import internals
from pleat.frontends.jax.translation import Equation, rule
from pleat.frontends.jax.values import count_words, pack, to_outside


def _open(equation: Equation, keys: Tensor) -> tuple[Any, Tensor]:
    """The generator of the first operand, and its words."""
    dtype = equation.operand_types[0].dtype
    return internals.generator_of(dtype), to_outside(keys, dtype)


@rule("random_wrap")
def wrap(_: Equation, words: Tensor, **__: Any) -> Tensor:
    return pack(words)


@rule("random_unwrap")
def unwrap(equation: Equation, keys: Tensor) -> Tensor:
    return _open(equation, keys)[1]


@rule("random_seed")
def seed(equation: Equation, seeds: Tensor, *, impl: Any) -> Tensor:
    count_words(equation.source.outvars[0].aval.dtype)
    return pack(equation.expand(partial(internals.seed_keys, impl=impl), seeds)[0])


@rule("random_split")
def split(equation: Equation, keys: Tensor, *, shape: Sequence[Any]) -> Tensor:
    generator, words = _open(equation, keys)
    function = partial(internals.split_keys, generator, keys_ndim=keys.ndim, shape=shape)
    return pack(equation.expand(function, words)[0])


@rule("random_fold_in")
def fold_in(equation: Equation, keys: Tensor, data: Tensor) -> Tensor:
    generator, words = _open(equation, keys)
    shape = equation.operand_types[0].shape
    function = partial(internals.fold_into_keys, generator, keys_shape=shape)
    return pack(equation.expand(function, words, data)[0])


@rule("random_bits")
def bits(equation: Equation, keys: Tensor, **given: Any) -> list[Tensor]:
    generator, words = _open(equation, keys)
    function = partial(internals.draw_bits, generator, keys_ndim=keys.ndim, **given)
    return equation.expand(function, words)


@rule("threefry2x32")
def threefry(_: Equation, *words: Tensor) -> Sequence[Tensor]:
    return b.threefry((words[0], words[1]), (words[2], words[3]))


@rule("iota_2x32_shape")
def count_elements(equation: Equation, **_: Any) -> Sequence[Tensor]:
    """The high and the low word of each element's position."""
    shape = equation.shape
    is_short = b.sizes.surely_at_most(b.product(shape), 2**32)
    count = b.full((), 0, b.U32 if is_short else b.U64)
    for axis, size in enumerate(shape):
        count = count * size + b.positions(size, axis, len(shape), count.dtype)
    return b.full(shape, 0, b.U32) if is_short else count >> 32, count
