"""Any array as a value of a parameter, which is copied once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pleat._dlpack import FLOAT_CODES, HOST_DEVICES, borrow, view
from pleat._errors import OperandError
from pleat._frameworks import as_bits, prepare
from pleat._types import Array
from pleat._vulkan import DeviceArray

# By DLPack's code.
SIZED_KINDS = {0: "int", 1: "uint", 2: "float", 5: "complex"}
WHOLE_NAMES = {6: "bool"} | {code: name for name, code in FLOAT_CODES.items()}


@dataclass(frozen=True)
class Held:
    dtype: str
    shape: tuple[int, ...]
    # Of any type that has the size of `dtype`. The loans keep its memory.
    elements: Array
    loans: list[object]

    def copy_to(self, room: memoryview) -> None:
        np.copyto(np.ndarray(self.shape, self.native, room), self.elements)

    @property
    def native(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.elements.dtype
        return dtype if dtype.isnative else dtype.newbyteorder("=")


def describe(value: Any) -> Held:
    """Raises `OperandError` with the end of a sentence about `value`."""
    if isinstance(value, np.ndarray | np.generic | DeviceArray):
        array = np.asarray(prepare(value, writable=False))
        return Held(array.dtype.name, array.shape, array, [])
    if not hasattr(value, "__dlpack__"):
        raise OperandError(f"was given {type(value).__name__}, which is no array")
    if getattr(value, "requires_grad", False):
        value = value.detach()
    value, narrow = as_bits(value)
    loans: list[object] = []
    tensor = borrow(prepare(value, writable=False), loans, writable=False)
    if tensor.device_type not in HOST_DEVICES:
        raise OperandError("is not in the CPU's memory")
    sized = SIZED_KINDS.get(tensor.code)
    dtype = narrow or (f"{sized}{tensor.bits}" if sized else WHOLE_NAMES.get(tensor.code))
    if not dtype or tensor.lanes != 1 or tensor.bits not in (8, 16, 32, 64, 128):
        raise OperandError("was given elements of an unknown type")
    shape = tuple(tensor.shape[: tensor.ndim])
    plain = np.dtype("c16" if tensor.bits == 128 else f"u{tensor.bits // 8}")
    return Held(dtype, shape, np.empty(shape, plain) if 0 in shape else view(tensor, plain), loans)
