"""Programs and arrays on a GPU, by way of lib/Runtime/Vulkan/Library.cpp."""

import ctypes
import functools
import json
import math
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pleat._compiler import find_compiler
from pleat._dlpack import FLOAT_CODES, Tensor
from pleat._errors import Error, OperandError
from pleat._frameworks import as_numpy
from pleat._types import Array

# DLPack's name for the memory of a `DeviceArray`.
VULKAN = 7
# What a module's files add to its path. The first has all the kernels, for other hosts.
CODE, DESCRIPTION, DATA = "", ".json", ".bin"
MAGIC = b"\x03\x02\x23\x07"
_OUT_OF_MEMORY = 3
_KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_MODES = {"": 0, "_allocating": 1, "_shapes": 2}
_POINTER, _SIZE, _TEXT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p


@functools.cache
def _open_runtime() -> ctypes.CDLL:
    name = "libpleat_vulkan.so"
    if (own := Path(__file__).with_name("lib") / name).exists():
        return ctypes.CDLL(str(own))
    folder = find_compiler().parent.with_name("lib")
    return ctypes.CDLL(str(next(folder.glob(f"pleat/{name}"), folder / name)))


def _find(name: str, *parameters: Any, result: Any = ctypes.c_int) -> Callable[..., Any]:
    return ctypes.CFUNCTYPE(result, *parameters)((f"pleat_vulkan_{name}", _open_runtime()))


def _check(status: int, subject: str = "") -> None:
    if status != 0:
        message = _find("error", result=_TEXT)().decode(errors="replace")
        raise (MemoryError if status == _OUT_OF_MEMORY else Error)(subject + message)


def _spell(device: int | str | None) -> bytes:
    return b"" if device is None else str(device).encode()


class DeviceArray:
    """An array in a GPU's memory, as `to_device` returns it.

    If any argument of a call is one, so are its results. A state that is one is updated there.

    Attributes:
        shape (tuple[int, ...]): Its sizes.
        ndim (int): Their number.
        dtype (numpy.dtype): The type of its elements.
    """

    def __init__(self, handle: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._handle, self.shape, self.ndim, self.dtype = handle, shape, len(shape), dtype
        weakref.finalize(self, _find("free_array", _POINTER, result=None), handle).atexit = False

    def numpy(self) -> Array:
        """Returns a copy in the CPU's memory. `numpy.asarray` does the same."""
        array = np.empty(self.shape, self.dtype)
        _check(_find("read_array", _POINTER, _POINTER)(self._handle, array.ctypes.data))
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("an array on a device cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.numpy(),)

    def __repr__(self) -> str:
        return f"<pleat.DeviceArray of {self.dtype} and shape {list(self.shape)}>"

    def _describe(self) -> Tensor:
        code = FLOAT_CODES.get(self.dtype.name) or _KINDS[self.dtype.kind]
        shape = (ctypes.c_int64 * len(self.shape))(*self.shape)
        return Tensor(self._handle, VULKAN, 0, len(shape), code, 8 * self.dtype.itemsize, 1, shape)


def to_device(array: ArrayLike, device: int | str | None = None) -> DeviceArray:
    """Copies an array to a GPU, where it stays from call to call.

    Args:
        array: A tensor of PyTorch, or numbers in any form that `numpy.asarray` takes.
        device: A number from `pleat devices`, or a part of a name. By default, the first.

    Raises:
        Error: There is no such device.
        MemoryError: The device has no room for the array.
    """
    array = as_numpy(array)
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    if array.dtype.name not in FLOAT_CODES and array.dtype.kind not in _KINDS:
        raise OperandError(f"an array on a device cannot hold {array.dtype}")
    if math.prod(array.shape) >= 1 << 31:
        raise OperandError("an array on a device must have fewer than 2^31 elements")
    make, handle = _find("make_array", _TEXT, _POINTER, _SIZE, _POINTER), _POINTER()
    _check(make(_spell(device), array.ctypes.data, array.nbytes, ctypes.byref(handle)))
    return DeviceArray(handle.value or 0, array.shape, array.dtype)


class DeviceLibrary:
    """As `Library`, with the same functions."""

    header = None

    def __init__(
        self, files: Mapping[str, bytes], device: int | str | None, name: str = "the program"
    ) -> None:
        self.files, self._device, self._handle = files, device, _POINTER()
        load, data = _find("open", _TEXT, _TEXT, _TEXT, _SIZE, _POINTER), files[DATA]
        status = load(
            _spell(device), files[DESCRIPTION], data, len(data), ctypes.byref(self._handle)
        )
        _check(status, f"cannot load {name}: ")
        weakref.finalize(self, _find("close", _POINTER, result=None), self._handle).atexit = False
        self._signatures = json.loads(files[DESCRIPTION])["signatures"]
        self._numbers = {x["symbol"]: i for i, x in enumerate(self._signatures["functions"])}

    def describe(self) -> dict[str, Any]:
        """The shapes of results are known only once a call is over."""
        functions = [each | {"data_dependent": True} for each in self._signatures["functions"]]
        return {**self._signatures, "functions": functions}

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceLibrary, (self.files, self._device)

    def find(self, symbol: str, suffix: str, result: Any, *parameters: Any) -> Callable[..., Any]:
        if suffix == "_error":
            return _find("error", result=result)
        if suffix not in _MODES:
            return partial(_find(suffix[1:], _POINTER, *parameters), self._handle)
        call = _find("call", _POINTER, _SIZE, ctypes.c_int, *parameters)
        return partial(call, self._handle, self._numbers[symbol], _MODES[suffix])
