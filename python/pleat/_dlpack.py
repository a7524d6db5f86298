"""Borrows the memory of any array that speaks DLPack.

A capsule is only read, and never consumed: its own destructor ends the loan when it is dropped.
"""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from pleat._errors import OperandError
from pleat._types import Array

BFLOAT = 4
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


def _export(array: Any) -> object:
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:
        # The standard's way to find a producer from before version 1.
        return array.__dlpack__()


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
    """NumPy exports no bfloat16, no other byte order and no field of packed records."""
    if array.dtype.name == "bfloat16":
        tensor = borrow(array.view(np.uint16), loans, writable=writable)
        tensor.code = BFLOAT
        return tensor
    native = array.dtype.newbyteorder("=")
    if writable or (array.dtype == native and array.flags.c_contiguous):
        raise OperandError(f"cannot be shared: {error}") from error
    return borrow(array.astype(native, order="C"), loans, writable=False)


def view(tensor: Tensor, dtype: np.dtype[Any]) -> Array:
    """The same memory, with elements of the same size."""
    strides = tensor.strides and tuple(dtype.itemsize * n for n in tensor.strides[: tensor.ndim])
    interface = {
        "version": 3,
        "data": (tensor.data + tensor.byte_offset, False),
        "shape": tuple(tensor.shape[: tensor.ndim]),
        "strides": strides or None,
        "typestr": dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def compact(tensor: Tensor, loans: list[object]) -> bool:
    """Points `tensor` at a copy, and says so, unless it is aligned and in row-major order."""
    if tensor.device_type not in HOST_DEVICES or tensor.bits % 8 or not tensor.data:
        return False
    size = tensor.bits // 8 * tensor.lanes
    array = view(tensor, np.dtype("c16" if size == 16 else f"u{size}"))
    if array.flags.c_contiguous and array.flags.aligned:
        return False
    loans.append(copy := array.copy())
    tensor.data, tensor.byte_offset, tensor.strides = copy.ctypes.data, 0, None
    return True
