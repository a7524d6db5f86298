"""The types of operands, as `pleat compile --signatures` describes them."""

import numbers
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pleat._errors import OperandError

Array = NDArray[Any]


@dataclass(frozen=True)
class OperandType:
    """The type of one argument or result. `None` stands for a size that is known at run time."""

    type: str
    kind: Literal["scalar", "vector", "tensor", "memref"]
    dtype: str
    bits: int
    signless: bool
    shape: tuple[int | None, ...]
    strides: tuple[int | None, ...] | None

    def __repr__(self) -> str:
        return self.type


def parse_type(entry: dict[str, Any]) -> OperandType:
    strides = None if entry["strides"] is None else tuple(entry["strides"])
    fields = {key: entry[key] for key in ("type", "kind", "dtype", "bits", "signless")}
    return OperandType(**fields, shape=tuple(entry["shape"]), strides=strides)


def numpy_dtype(operand: OperandType) -> np.dtype[Any]:
    if operand.dtype.endswith("int128"):
        raise OperandError(f"no array of Python holds {operand.type}")
    if operand.dtype == "bfloat16":
        import ml_dtypes  # noqa: F401 (It gives NumPy the name; few programs need it.)
    dtype: np.dtype[Any] = np.dtype(operand.dtype)
    return dtype


def box(number: object, operand: OperandType) -> Array:
    """A number as an array of rank 0. Nothing is lost but by the rounding of a float."""
    dtype = numpy_dtype(operand)
    if isinstance(number, np.generic) and number.dtype == dtype:
        return np.array(number)
    if dtype.kind not in "biu":
        if not isinstance(number, numbers.Complex if dtype.kind == "c" else numbers.Real):
            raise OperandError(f"was given {type(number).__name__}")
        try:
            return np.array(number, dtype)
        except OverflowError:
            raise OperandError("cannot hold so large a number") from None
    if not isinstance(number, numbers.Integral | np.bool_):
        raise OperandError(f"was given {type(number).__name__}")
    value, half = int(number), 1 << operand.bits - 1
    low = -half if dtype.kind == "i" else 0
    high = half if dtype.kind == "i" and not operand.signless else 2 * half
    if not low <= value < high:
        raise OperandError(f"cannot hold {value}")
    return np.array(value - 2 * half if dtype.kind == "i" and value >= half else value, dtype)


def extend(array: Array, bits: int) -> None:
    """Fills the bits above an integer that is narrower than its storage."""
    if array.dtype.kind == "b":
        np.not_equal(array.view(np.uint8), 0, out=array)
    else:
        spare = 8 * array.itemsize - bits
        array <<= spare
        array >>= spare
