"""What a name in a graph stands for.

Exporters compute shapes with ordinary ops on small tensors. Those are followed here, element by
element, so that a reshape to `[batch, length, 12, -1]` gets these very sizes.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from pleat._types import Array
from pleat.frontends import builder as b
from pleat.frontends.builder import DType, Size, Symbolic, Tensor, Unsupported, sizes

MAX_KNOWN = 64
MAX_RANK = 32
# A size with more symbols and operations becomes a symbol, so that none grows exponentially.
MAX_ATOMS = 48


@dataclass(frozen=True, eq=False)
class Known:
    """A small tensor of numbers, or of sizes as objects. A size of 0 or 1 may be a truth value."""

    elements: Array
    dtype: DType
    # Of one number that may have been learned, as a bias is. Tensors get it from there.
    weight: "Weight | None" = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.elements.shape

    @property
    def ndim(self) -> int:
        return self.elements.ndim

    @property
    def is_symbolic(self) -> bool:
        return bool(self.elements.dtype == object)

    def sizes(self) -> list[Size]:
        return list(sizes.as_shape(self.elements.flat))


@dataclass(frozen=True, eq=False)
class Weight:
    name: str
    shape: tuple[int, ...]
    dtype: DType
    fetch: Callable[[], Array]

    @cached_property
    def parameter(self) -> Tensor:
        return b.current().parameter(self.name, self.shape, self.dtype, self.fetch)


class Empty:
    """An optional without an element. One with an element is that element."""


# A shape, with `None` for a size that varies.
Outline = tuple[Size | None, ...]


@dataclass(frozen=True)
class Series(ABC):
    """A sequence whose length is known only at run time."""

    outline: Outline
    dtype: DType
    length: Size

    @abstractmethod
    def at(self, position: Size) -> Tensor:
        """A negative position counts from the end."""


Data = Tensor | Known
# A list is a sequence.
Value = Tensor | Known | Weight | Empty | Series | list[Any]


def element_type(code: int) -> DType:
    if code == onnx.TensorProto.STRING:
        raise Unsupported("there are no tensors of strings")
    if code not in onnx.helper.get_all_tensor_dtypes():
        raise Unsupported(f"{code} is no element type")
    dtype: DType = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    return dtype


def check_shape(shape: Sequence[Size]) -> None:
    if len(shape) > MAX_RANK:
        raise Unsupported(f"a tensor has {len(shape)} dimensions, and the limit is {MAX_RANK}")
    static = [size for size in shape if isinstance(size, int) and size != 0]
    if min(static, default=0) < 0 or math.prod(static) > sizes.MAX_SIZE:
        raise Unsupported(f"a tensor cannot have the shape {list(shape)}")


def is_small(shape: Sequence[Size]) -> bool:
    return all(isinstance(size, int) and 0 <= size <= MAX_KNOWN for size in shape) and (
        b.product(shape) <= MAX_KNOWN
    )


def _is_unwieldy(size: Symbolic) -> bool:
    pending, count = list[Size]([size]), 0
    while pending and count <= MAX_ATOMS:
        for atom in itertools.chain(*sizes.terms_of(pending.pop())):
            count += 1
            if isinstance(atom, sizes.Derived):
                pending += [atom.left, atom.right]
    return count > MAX_ATOMS


def _tame(size: Size) -> Size:
    if not isinstance(size, Symbolic) or not _is_unwieldy(size):
        return size
    graph, (low, high) = b.current(), sizes.bounds(size)
    return graph.bind(graph.index(size), max(low, -(2**63)), high)


def within_limits(value: Value) -> Value:
    """Every result passes here."""
    if isinstance(value, Tensor | Known):
        check_shape(value.shape)
    if isinstance(value, Tensor) and (shape := tuple(map(_tame, value.shape))) != value.shape:
        return replace(value, shape=shape, reshaped_from=None)
    return value


def known_sizes(
    elements: Iterable[Size], shape: Sequence[int] | None = None, dtype: DType = b.I64
) -> Known:
    """By default of rank 1. Integers wrap around."""
    listed = [_tame(size) for size in elements]
    shape = (len(listed),) if shape is None else shape
    bits = [0 if isinstance(size, Symbolic) else int(size) % 2**64 for size in listed]
    numbers = np.array(bits, np.uint64).view(np.int64).astype(dtype)
    if not any(isinstance(size, Symbolic) for size in listed):
        return Known(numbers.reshape(shape), dtype)
    mixed = [s if isinstance(s, Symbolic) else int(n) for s, n in zip(listed, numbers, strict=True)]
    return Known(np.array(mixed, object).reshape(shape), dtype)


def rearranged(x: Known, elements: Any) -> Known:
    """Elements that NumPy has picked from those of `x`."""
    array = np.asarray(elements, x.elements.dtype)
    if x.is_symbolic:
        return known_sizes(array.flat, array.shape, x.dtype)
    return replace(x, elements=array)


def to_data(value: Value | None) -> Data:
    if isinstance(value, Weight):
        return value.parameter
    if not isinstance(value, Tensor | Known):
        given = "a sequence" if isinstance(value, list | Series) else "nothing"
        raise Unsupported(f"{given} is given where a tensor is needed")
    return value


def to_tensor(value: Value | None) -> Tensor:
    if isinstance(data := to_data(value), Tensor):
        return data
    if data.weight:
        return b.broadcast_to(b.reshape(data.weight.parameter, ()), data.shape)
    if not data.is_symbolic:
        return b.constant(data.elements)
    if len(elements := data.sizes()) == 1:
        return b.full(data.shape, elements[0], data.dtype)
    return b.cast(b.from_sizes(elements, data.shape), data.dtype)


def to_sizes(value: Value | None) -> list[Size]:
    """The elements in order, which are read at run time if they must be."""
    data = to_data(value)
    if isinstance(data, Known):
        return data.sizes()
    return b.to_sizes(b.cast(data, b.I64) if b.is_float(data.dtype) else data)
