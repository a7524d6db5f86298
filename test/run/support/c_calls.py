"""Calls compiled code with NumPy arrays, through the C interface and nothing else."""

import ctypes
import math
import mmap

import numpy as np

LIBC = ctypes.CDLL(None)
TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6, "int4": 0, "bfloat16": 4}


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class HeapCounts(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (("counts", ctypes.c_size_t * 10),)


LIBC.mallinfo2.restype = HeapCounts


def heap_bytes():
    """What `malloc` has given out, on all threads."""
    counts = LIBC.mallinfo2().counts
    return counts[4] + counts[7]


def words(numbers):
    return (ctypes.c_int64 * len(numbers))(*numbers)


def strides_of(array):
    return [stride // array.itemsize for stride in array.strides]


def describe(shape, dtype, data=None):
    dtype = np.dtype(dtype)
    code = TYPE_CODES[dtype.name if dtype.name in TYPE_CODES else dtype.kind]
    return DLTensor(data, (1, 0), len(shape), (code, 8 * dtype.itemsize, 1, 0), words(shape))


def tensors(arrays):
    """Views of the arrays, which the caller must keep alive."""
    views = [describe(array.shape, array.dtype, array.ctypes.data) for array in arrays]
    for view, array in zip(views, arrays, strict=True):
        view.strides = words(strides_of(array))
    return (DLTensor * len(views))(*views)


def beside_guard_page(dtype, shape, at_end):
    """An array whose last or first byte is next to a page that must not be touched."""
    page, size = mmap.PAGESIZE, np.dtype(dtype).itemsize * math.prod(shape)
    end = page + -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, end + page), np.uint8)
    for start in (0, end):
        assert LIBC.mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    start = end - size if at_end else page
    memory[start : start + size] = 0xA5
    return memory[start : start + size].view(dtype).reshape(shape)


class CallError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class Function:
    """The symbols that Pleat exports for the function `name`."""

    def __init__(self, library, name):
        self.call, self.shapes, self.error = (
            library[f"pleat_{name}{suffix}"] for suffix in ("", "_shapes", "_error")
        )
        self.error.restype = ctypes.c_char_p

    def check(self, status):
        if status:
            raise CallError(status, self.error().decode())

    def result_shapes(self, arguments, count):
        views = (DLTensor * count)(*(describe([0] * 32, "i1") for _ in range(count)))
        self.check(self.shapes(tensors(arguments), views))
        return [view.shape[: view.ndim] for view in views]

    def __call__(self, arguments, results):
        self.check(self.call(tensors(arguments), tensors(results)))
