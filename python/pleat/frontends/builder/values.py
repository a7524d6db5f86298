"""Tensors from numbers and sizes, and sizes from tensors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pleat._types import Array
from pleat.frontends.builder import dtypes, sizes
from pleat.frontends.builder.dtypes import BOOL, I64, DType
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.sizes import Size, Symbolic
from pleat.frontends.builder.tensor import Operand, Tensor, spell_type

# A longer constant travels with the weights.
MAX_INLINE_ELEMENTS = 256


def to_element(number: Any, dtype: DType) -> Any:
    """An array of rank 0. Integers wrap around, and floats are rounded."""
    if dtypes.is_integer(dtype):
        if not np.isfinite(float(number)):
            raise Unsupported(f"{number} is no {dtype}")
        low, high = map(int, dtypes.limits(dtype))
        number = (int(number) - low) % (high - low + 1) + low
    with np.errstate(over="ignore"):
        return np.array(number, dtype)


def scalar(value: Operand, dtype: DType) -> str:
    """A value of an element's type, from a number, a size or a tensor of one element."""
    graph, spelled = current(), dtypes.spell(dtype)
    if isinstance(value, Tensor):
        if value.size != 1 or dtypes.spell(value.dtype) != spelled:
            raise Unsupported(f"one {dtype} is needed, and not {value.dtype}{list(value.shape)}")
        if value.splat is not None:
            return scalar(value.splat[()], value.dtype)
        origin = ", ".join([graph.index(0)] * value.ndim)
        return graph.value(f"tensor.extract {value.name}[{origin}] : {value.type}")
    if isinstance(value, Symbolic):
        if dtype == BOOL:
            return graph.compare("ne", value, 0)
        if dtypes.is_integer(dtype):
            return graph.value(f"arith.index_cast {graph.index(value)} : index to {spelled}")
        if dtypes.is_float(dtype):
            return graph.value(f"arith.sitofp {scalar(value, I64)} : i64 to {spelled}")
        parts = (scalar(part, dtypes.real_type(dtype)) for part in (value, 0))
    elif dtypes.is_complex(dtype):
        number = complex(value)
        parts = (scalar(part, dtypes.real_type(dtype)) for part in (number.real, number.imag))
    else:
        literal = dtypes.spell_number(to_element(value, dtype)[()], dtype)
        return graph.constant(f"arith.constant {literal}" + f" : {spelled}" * (dtype != BOOL))
    return graph.value(f"complex.create {', '.join(parts)} : {spelled}")


def full(shape: Sequence[Size], value: Operand, dtype: Any) -> Tensor:
    """`value` is a number, a size, or a tensor of one element."""
    graph, shape, dtype = current(), sizes.as_shape(shape), np.dtype(dtype)
    if isinstance(value, Tensor):
        value = value.astype(dtype)
        value = value if value.splat is None else value.splat[()]
    splat = None if isinstance(value, Tensor | Symbolic) else to_element(value, dtype)
    spelled, dynamic = spell_type(shape, dtype), graph.dynamic_sizes(shape)
    if splat is not None and not dynamic:
        literal = dtypes.spell_number(splat[()], dtype)
        name = graph.constant(f"arith.constant dense<{literal}> : {spelled}")
    else:
        dynamic = dynamic and f"[{dynamic}]"
        name = graph.value(f"tensor.splat {scalar(value, dtype)}{dynamic} : {spelled}")
    return Tensor(name, shape, dtype, splat)


def _spell_elements(array: Array) -> str:
    if array.ndim == 0:
        return dtypes.spell_number(array[()], array.dtype)
    return f"[{', '.join(_spell_elements(array[row, ...]) for row in range(len(array)))}]"


def constant(values: Any, dtype: Any = None) -> Tensor:
    """Data that is part of the model's structure. A weight is `Graph.parameter`."""
    graph, array = current(), np.asarray(values, dtype)
    if array.size == 0:
        return full(array.shape, 0, array.dtype)
    # Bits are compared, so that zeros keep their signs.
    stored = array[tuple(slice(None if step else 1) for step in array.strides)]
    cells = np.ascontiguousarray(stored).reshape(-1, 1).view(np.uint8)
    if (cells[-1] == cells[0]).all() and (cells == cells[0]).all():
        return full(array.shape, array[(0,) * array.ndim], array.dtype)
    if array.size > MAX_INLINE_ELEMENTS:
        return graph.parameter("constant", array.shape, array.dtype, lambda: array)
    spelled = spell_type(array.shape, array.dtype)
    name = graph.constant(f"arith.constant dense<{_spell_elements(array)}> : {spelled}")
    return Tensor(name, array.shape, array.dtype)


def from_sizes(values: Sequence[Size], shape: Sequence[int] | None = None) -> Tensor:
    """A tensor of `int64`, by default of rank 1."""
    shape = (len(values),) if shape is None else tuple(shape)
    if not any(isinstance(value, Symbolic) for value in values):
        return constant(np.array(values, I64).reshape(shape))
    elements = ", ".join(scalar(value, I64) for value in values)
    text = f"tensor.from_elements {elements} : {spell_type(shape, I64)}"
    return current().tensor(text, shape, I64)


def to_sizes(x: Tensor) -> list[Size]:
    """The elements of a small tensor of integers, in order. They may be negative."""
    graph, shape = current(), tuple(map(int, x.shape))
    if int(x.size) > MAX_INLINE_ELEMENTS:
        raise Unsupported(f"a tensor of shape {list(shape)} is used as a list of sizes")
    if x.splat is not None:
        return [int(x.splat)] * int(x.size)
    low, high = map(int, dtypes.limits(x.dtype if x.dtype.itemsize < 8 else I64))
    x, found = x.astype(I64), list[Size]()
    for place in np.ndindex(shape):
        element = graph.value(
            f"tensor.extract {x.name}[{', '.join(map(graph.index, place))}] : {x.type}"
        )
        index = graph.value(f"arith.index_cast {element} : i64 to index")
        found.append(graph.bind(index, low, high))
    return found


def as_extent(size: Size) -> Size:
    """`size`, which is checked to be possible for a dimension, and is then known to be."""
    graph = current()
    if sizes.surely_at_most(0, size):
        return size
    graph.require(0, "<=", size, "a size is negative")
    high = min(sizes.bounds(size)[1], sizes.MAX_SIZE)
    graph.require(size, "<=", high, "a size is too large")
    return graph.bind(graph.index(size), 0, high)


def check(holds: Tensor, message: str) -> None:
    """A call fails unless the one element of `holds` is true."""
    current().fail_unless(scalar(holds.astype(BOOL), BOOL), message)


def relabel(x: Tensor, dtype: DType) -> Tensor:
    """The same bits, as integers of the other sign."""
    splat = None if x.splat is None else to_element(x.splat[()], dtype)
    return replace(x, dtype=dtype, splat=splat, reshaped_from=None)
