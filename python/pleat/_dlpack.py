"""Borrows the memory of any array that speaks DLPack.

A capsule is only read, and never consumed: its own destructor ends the loan when it is dropped.
"""

import ctypes
import weakref
from typing import Any

import numpy as np

from pleat._errors import OperandError
from pleat._types import Array

# The codes of the floats that NumPy has from ml_dtypes, and does not export.
FLOAT_CODES = {
    "bfloat16": 4,
    "float8_e3m4": 7,
    "float8_e4m3": 8,
    "float8_e4m3b11fnuz": 9,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
    "float6_e2m3fn": 15,
    "float6_e3m2fn": 16,
    "float4_e2m1fn": 17,
}
# kDLCPU, and the memory that CUDA and ROCm pin.
HOST_DEVICES = (1, 3, 11)
READ_ONLY, IS_COPY = 1, 2


class Tensor(ctypes.Structure):
    """`DLTensor`, with its device and its type spelled out."""

    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


_get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


_free = ctypes.CFUNCTYPE(None, ctypes.c_size_t)(("free", ctypes.CDLL(None)))


def _export(array: Any) -> object:
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:
        # The standard's way to find a producer from before version 1.
        return array.__dlpack__()


def read_capsule(capsule: object, loans: list[object]) -> Tensor:
    """Of a capsule from before version 1."""
    loans.append(capsule)
    return Tensor.from_address(_get_pointer(capsule, b"dltensor"))


def borrow(array: Any, loans: list[object], *, writable: bool) -> Tensor:
    """The tensor is valid for as long as `loans` is."""
    try:
        capsule = _export(array)
    except BufferError as error:
        if isinstance(array, np.ndarray):
            return _borrow_unusual(array, loans, error, writable=writable)
        raise OperandError(f"cannot be shared: {error}") from error
    loans.append(capsule)
    name = _get_name(capsule)
    address = _get_pointer(capsule, name)
    if name == b"dltensor":
        return Tensor.from_address(address)
    if name != b"dltensor_versioned" or (managed := _Versioned.from_address(address)).major != 1:
        raise OperandError("speaks an unknown version of DLPack")
    if writable and managed.flags & (READ_ONLY | IS_COPY):
        raise OperandError("is updated in place, but the array is read-only")
    tensor: Tensor = managed.tensor
    return tensor


def _borrow_unusual(
    array: Array, loans: list[object], error: BufferError, *, writable: bool
) -> Tensor:
    """NumPy exports no other byte order and no field of packed records."""
    native = array.dtype.newbyteorder("=")
    if writable or (array.dtype == native and array.flags.c_contiguous):
        raise OperandError(f"cannot be shared: {error}") from error
    return borrow(array.astype(native, order="C"), loans, writable=False)


class _Memory:
    """What an array of NumPy takes for its base."""

    def __init__(self, tensor: Tensor, itemsize: int) -> None:
        steps = tensor.strides and tuple(itemsize * n for n in tensor.strides[: tensor.ndim])
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data + tensor.byte_offset, False),
            "shape": tuple(tensor.shape[: tensor.ndim]),
            "strides": steps or None,
            "typestr": "<c16" if itemsize == 16 else f"<u{itemsize}",
        }


def view(tensor: Tensor, dtype: np.dtype[Any]) -> Array:
    """The same memory, with elements of the same size."""
    return np.asarray(_Memory(tensor, dtype.itemsize)).view(dtype)


def take_over(tensor: Tensor, dtype: np.dtype[Any]) -> Array:
    """A result from `malloc`, which is freed with the last view of the array."""
    memory = _Memory(tensor, dtype.itemsize)
    weakref.finalize(memory, _free, tensor.data).atexit = False
    return np.asarray(memory).view(dtype)


def compact(tensor: Tensor) -> tuple[Array, Array] | None:
    """Points `tensor` at a copy, unless it is aligned and in row-major order.

    Gives the elements where they were, and the copy.
    """
    if tensor.device_type not in HOST_DEVICES or tensor.bits % 8 or not tensor.data:
        return None
    array = np.asarray(_Memory(tensor, tensor.bits // 8 * tensor.lanes))
    if array.flags.c_contiguous and array.flags.aligned:
        return None
    copy = array.copy()
    tensor.data, tensor.byte_offset, tensor.strides = copy.ctypes.data, 0, None
    return array, copy
