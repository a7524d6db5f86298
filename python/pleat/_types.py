"""The types of operands, as `pleat compile --signatures` describes them."""

import functools
import numbers
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pleat._errors import OperandError

Array = NDArray[Any]
# The integers that ml_dtypes or PyTorch keep in the low bits of a byte.
NARROW_INTEGERS = {f"{sign}int{bits}": bits for sign in ("", "u") for bits in range(1, 8)}


@dataclass(frozen=True)
class OperandType:
    """The type of an argument, a result or a tensor of weights.

    Attributes:
        type: The MLIR type, such as `tensor<?x4xf32>`.
        kind: Which kind of MLIR type that is.
        dtype: NumPy's name for an element as it is stored in memory.
        bits: How many bits of an element hold its value.
        signless: Whether both signed and unsigned integers are accepted.
        shape: The sizes, with None for one that is known only at run time.
        strides: A memref's strides in elements, likewise, or None for row-major order.
        name: The operand's name, if it has one.
        updated: Whether it is a state: a tensor argument that the call updates in place.
    """

    type: str
    kind: Literal["scalar", "vector", "tensor", "memref"]
    dtype: str
    bits: int
    signless: bool
    shape: tuple[int | None, ...]
    strides: tuple[int | None, ...] | None
    name: str | None = None
    updated: bool = False

    def __repr__(self) -> str:
        return self.type


def parse_type(entry: dict[str, Any]) -> OperandType:
    strides = None if entry["strides"] is None else tuple(entry["strides"])
    fields = {key: entry[key] for key in ("type", "kind", "dtype", "bits", "signless")}
    fields |= {key: entry[key] for key in ("name", "updated") if key in entry}
    return OperandType(**fields, shape=tuple(entry["shape"]), strides=strides)


@functools.cache
def find_dtype(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8", "float6_", "float4")) or name in NARROW_INTEGERS:
        import ml_dtypes  # noqa: F401 (It gives NumPy the names; few programs need it.)
    dtype: np.dtype[Any] = np.dtype(name)
    return dtype


def numpy_dtype(operand: OperandType) -> np.dtype[Any]:
    """The type of the elements in memory."""
    if operand.dtype.endswith("int128"):
        raise OperandError(f"no array of Python holds {operand.type}")
    return find_dtype(operand.dtype)


def narrow_name(operand: OperandType) -> str | None:
    """`int4` for `si4`, and so on. A signless integer comes back in NumPy's own type."""
    if operand.dtype in ("int8", "uint8") and not operand.signless and operand.bits in (2, 4):
        return f"{operand.dtype[:-1]}{operand.bits}"
    return None


def holds(operand: OperandType, narrow: str) -> bool:
    """Whether the operand takes the integers that are named `narrow`."""
    if NARROW_INTEGERS[narrow] != operand.bits or operand.dtype not in ("int8", "uint8"):
        return False
    return operand.signless or narrow[0] == operand.dtype[0]


def box(number: object, operand: OperandType) -> Array:
    """A number as an array of rank 0. Nothing is lost but by the rounding of a float."""
    dtype = numpy_dtype(operand)
    if isinstance(number, np.generic) and (
        number.dtype == dtype or type(number).__name__ in NARROW_INTEGERS
    ):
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
    """Fills the bits above a number that is narrower than its storage, as its type wants them."""
    if array.dtype.kind == "b":
        np.not_equal(array.view(np.uint8), 0, out=array)
    elif array.dtype.kind not in "iu":
        array.view(np.uint8)[...] &= (1 << bits) - 1
    else:
        spare = 8 * array.itemsize - bits
        array <<= spare
        array >>= spare
