"""The arrays of one call, as the DLPack tensors that compiled code takes."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from pleat._dlpack import FLOAT_CODES, Tensor, borrow, compact, read_capsule
from pleat._errors import OperandError
from pleat._frameworks import as_bits, export_plain_tensor, prepare
from pleat._types import NARROW_INTEGERS, Array, OperandType, box, holds
from pleat._vulkan import DeviceArray

INT, UINT = 0, 1
# What `dtype.isbuiltin` is for the types of ml_dtypes.
USER_DEFINED = 2


class Operands:
    """The arguments or the results. The tensors are valid for as long as this object is."""

    __slots__ = ("_copies", "_function", "_loans", "_role", "_types", "tensors")

    def __init__(
        self, function: str, role: str, types: Sequence[OperandType], values: Sequence[Any]
    ) -> None:
        if len(values) != len(types):
            raise OperandError(f"@{function} has {len(types)} {role}(s), but got {len(values)}")
        self._function, self._role, self._types = function, role, types
        self._loans: list[object] = []
        self._copies: list[tuple[Array, Array]] = []
        self.tensors: ctypes.Array[Tensor] = (Tensor * len(types))()
        tensors, loans, is_result = self.tensors, self._loans, role == "result"
        for index, (value, operand) in enumerate(zip(values, types, strict=True)):
            writable = is_result or operand.updated or operand.kind == "memref"
            try:
                if type(value) is np.ndarray and value.dtype.isbuiltin != USER_DEFINED:
                    tensors[index] = borrow(value, loans, writable=writable)
                elif (capsule := export_plain_tensor(value)) is not None:
                    tensors[index] = read_capsule(capsule, loans)
                else:
                    tensors[index] = self._borrow_other(value, operand, writable=writable)
            except OperandError as error:
                raise self._blame(index, str(error)) from None

    def compact(self) -> bool:
        """Copies the tensor arguments that are strided or unaligned, and says if there were any."""
        before = len(self._loans)
        for index, (tensor, operand) in enumerate(zip(self.tensors, self._types, strict=True)):
            if operand.kind == "memref" or (moved := compact(tensor)) is None:
                continue
            self._loans.append(moved)
            if operand.updated:
                if _may_repeat_elements(moved[0]):
                    raise self._blame(index, "is updated in place, but its elements share memory")
                self._copies.append(moved)
        return len(self._loans) > before

    def copy_back(self) -> None:
        for original, copy in self._copies:
            original[...] = copy

    def _borrow_other(self, value: Any, operand: OperandType, *, writable: bool) -> Tensor:
        if isinstance(value, DeviceArray):
            self._loans.append(tensor := value._describe())
            return tensor
        if hasattr(value, "__dlpack__"):
            array = prepare(value, writable=writable)
        elif not operand.shape and not writable:
            array = box(value, operand)
        else:
            raise OperandError(f"was given {type(value).__name__}, which is no array")
        array, name = as_bits(array)
        if name in NARROW_INTEGERS and not holds(operand, name):
            raise OperandError(f"was given {name}")
        tensor = borrow(array, self._loans, writable=writable)
        if name is not None:
            tensor.code = FLOAT_CODES.get(name, UINT if name.startswith("u") else INT)
        return tensor

    def _blame(self, index: int, fault: str) -> OperandError:
        operand = self._types[index]
        name = "" if operand.name is None else f" {operand.name!r}"
        subject = f"{self._role} {index}{name} of @{self._function} ({operand.type})"
        return OperandError(f"{subject} {fault}")


def _may_repeat_elements(array: Array) -> bool:
    reach = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += (size - 1) * stride
    return False
