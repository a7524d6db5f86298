"""The values that importers pass around."""

from dataclasses import dataclass
from typing import Any, NoReturn

from pleat.frontends import builder
from pleat.frontends.builder import dtypes
from pleat.frontends.builder.dtypes import BOOL, DType
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.sizes import Shape, Size, Symbolic, product


def spell_shape(shape: Shape) -> str:
    return "".join("?x" if isinstance(size, Symbolic) else f"{size}x" for size in shape)


def spell_type(shape: Shape, dtype: DType) -> str:
    return f"tensor<{spell_shape(shape)}{dtypes.spell(dtype)}>"


@dataclass(frozen=True, eq=False)
class Tensor:
    """An immutable value. Its operators broadcast, and `==` is identity: use `eq`."""

    name: str
    shape: Shape
    dtype: DType
    # The value of every element, as an array of rank 0, if it is one known number.
    splat: Any = None
    # A tensor with the same elements in the same order, so that reshapes compose.
    reshaped_from: "Tensor | None" = None

    # NumPy's numbers then leave operators to this class.
    __array_ufunc__ = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def type(self) -> str:
        return spell_type(self.shape, self.dtype)

    def axis(self, axis: int) -> int:
        """Counts a negative axis from the end."""
        if not -self.ndim <= axis < self.ndim:
            raise Unsupported(f"a tensor of rank {self.ndim} has no axis {axis}")
        return int(axis) % self.ndim

    def astype(self, dtype: Any) -> "Tensor":
        return builder.cast(self, dtype)

    def __add__(self, other: "Operand") -> "Tensor":
        return builder.apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Tensor":
        return builder.apply("sub", self, other)

    def __rsub__(self, other: "Operand") -> "Tensor":
        return builder.apply("sub", other, self)

    def __mul__(self, other: "Operand") -> "Tensor":
        return builder.apply("mul", self, other)

    def __truediv__(self, other: "Operand") -> "Tensor":
        """Integers give an integer, rounded towards zero."""
        return builder.apply("div", self, other)

    def __rtruediv__(self, other: "Operand") -> "Tensor":
        return builder.apply("div", other, self)

    def __floordiv__(self, other: "Operand") -> "Tensor":
        return builder.apply(
            "floor_divf" if dtypes.is_float(self.dtype) else "floor_div", self, other
        )

    def __mod__(self, other: "Operand") -> "Tensor":
        """With the sign of the divisor, as in Python."""
        return builder.apply("mod", self, other)

    def __neg__(self) -> "Tensor":
        return builder.apply("neg", self)

    def __and__(self, other: "Operand") -> "Tensor":
        return builder.apply("and", self, other)

    def __or__(self, other: "Operand") -> "Tensor":
        return builder.apply("or", self, other)

    def __xor__(self, other: "Operand") -> "Tensor":
        return builder.apply("xor", self, other)

    def __invert__(self) -> "Tensor":
        return self ^ (True if self.dtype == BOOL else -1)

    def __lshift__(self, other: "Operand") -> "Tensor":
        return builder.apply("shift_left", self, other)

    def __rshift__(self, other: "Operand") -> "Tensor":
        """Repeats the sign bit, if the type has one."""
        name = "shift_right_logical" if dtypes.is_unsigned(self.dtype) else "shift_right"
        return builder.apply(name, self, other)

    def __lt__(self, other: "Operand") -> "Tensor":
        return builder.apply("lt", self, other, dtype=BOOL)

    def __le__(self, other: "Operand") -> "Tensor":
        return builder.apply("le", self, other, dtype=BOOL)

    def __gt__(self, other: "Operand") -> "Tensor":
        return builder.apply("gt", self, other, dtype=BOOL)

    def __ge__(self, other: "Operand") -> "Tensor":
        return builder.apply("ge", self, other, dtype=BOOL)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __bool__(self) -> NoReturn:
        raise TypeError("the value of a tensor is not known while the model is imported")


# A number or a size takes the type of the tensors beside it.
Operand = Tensor | Symbolic | bool | int | float | complex
