"""Repeats a call on other arrays of the same layouts, at a fraction of the first call's cost.

Reading an array through DLPack takes microseconds. But of a plain array of NumPy or PyTorch, only
the address is new once its type, shape and strides have been seen.
"""

import ctypes
import operator
import struct
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pleat._dlpack import Tensor
from pleat._frameworks import MIN_ALIGNED_BYTES, allocate
from pleat._types import Array

# In NumPy's C interface, an array's address is the word after the header of its object.
_WORD = ctypes.sizeof(ctypes.c_size_t)
_ADDRESSES = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_size_t))
_describe_array = operator.attrgetter("__class__", "dtype", "shape", "strides")


def _locate_arrays(arrays: Sequence[Any]) -> list[int]:
    return [_ADDRESSES[id(x) // _WORD] for x in arrays]


def _locate_tensors(tensors: Sequence[Any]) -> list[int]:
    return [x.data_ptr() for x in tensors]


def _describe_tensor(x: Any) -> tuple[Any, ...]:
    needs_gradient = x.requires_grad and sys.modules["torch"].is_grad_enabled()
    states = x.is_cpu, x.layout, needs_gradient, x.is_conj(), x.is_neg()
    return type(x), x.dtype, x.shape, x.stride(), states


@dataclass(frozen=True)
class ArrayLibrary:
    """`describe` may raise for what is not its array, and `adopt` takes a result from NumPy."""

    types: tuple[type, ...]
    describe: Callable[[Any], tuple[Any, ...]]
    find_addresses: Callable[[Sequence[Any]], list[int]]
    adopt: Callable[[Array], Any] | None


NUMPY = ArrayLibrary((np.ndarray,), _describe_array, _locate_arrays, None)


def find_library(arrays: Sequence[Any]) -> ArrayLibrary | None:
    """The one whose plain arrays these all are."""
    library = NUMPY
    if arrays and type(arrays[0]) is not np.ndarray and (torch := sys.modules.get("torch")):
        types = torch.Tensor, torch.nn.Parameter
        library = ArrayLibrary(types, _describe_tensor, _locate_tensors, torch.from_numpy)
    return library if all(type(x) in library.types for x in arrays) else None


class _Descriptions:
    """A list of DLPack tensors, but for their addresses."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._numbers: list[object] = []
        self._fields = [field for tensor in tensors for field in (0, self._copy(tensor))]
        self._pack = struct.Struct(f"N{ctypes.sizeof(Tensor) - _WORD}s" * len(tensors)).pack

    def _copy(self, original: Tensor) -> bytes:
        tensor = Tensor.from_buffer_copy(original)
        tensor.byte_offset = 0
        for name in ("shape", "strides"):
            if numbers := getattr(original, name):
                self._numbers.append((ctypes.c_int64 * tensor.ndim)(*numbers[: tensor.ndim]))
                setattr(tensor, name, self._numbers[-1])
        return bytes(tensor)[_WORD:]

    def place(self, addresses: list[int]) -> bytes:
        fields = self._fields.copy()
        fields[::2] = addresses
        return self._pack(*fields)


class Repeat:
    """What a call that succeeded has shown. Any number of threads may use it at once."""

    def __init__(
        self,
        library: ArrayLibrary,
        given: Sequence[Tensor],
        made: Sequence[Tensor],
        results: Sequence[Array],
    ) -> None:
        self._find_addresses = library.find_addresses
        self._arguments, self._results = _Descriptions(given), _Descriptions(made)
        self._makers = [
            partial(np.empty if x.nbytes < MIN_ALIGNED_BYTES else allocate, x.shape, x.dtype)
            for x in results
        ]

    def call(self, run: Callable[..., int], arguments: Sequence[Any]) -> tuple[int, list[Array]]:
        results = [make() for make in self._makers]
        given = self._arguments.place(self._find_addresses(arguments))
        made = self._results.place(_locate_arrays(results))
        return run(given, made), results


def was_borrowed(library: ArrayLibrary, arrays: Sequence[Any], tensors: Sequence[Tensor]) -> bool:
    """Whether a call worked on the arrays' own memory, and not on copies."""
    return library.find_addresses(arrays) == [x.data + x.byte_offset for x in tensors]
