"""Elementwise ops, whose meanings are the entries of ops/*.yaml, and conversions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pleat.frontends.builder import dtypes, sizes
from pleat.frontends.builder.broadcasting import align
from pleat.frontends.builder.dtypes import BOOL, F32, I32, I64, DType
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.formulas import Input, access, as_input, compute, formula, loops
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.sizes import Size
from pleat.frontends.builder.tensor import Operand, Tensor, spell_type
from pleat.frontends.builder.values import full, relabel, scalar, to_element


def _common_type(operands: Sequence[Operand], default: DType | None) -> DType:
    types = [x.dtype for x in operands if isinstance(x, Tensor)]
    numeric = [dtype for dtype in types if dtype != BOOL]
    if numeric or (types and default is None):
        return (numeric or types)[0]
    if default is None:
        raise TypeError("an op on numbers alone needs a dtype")
    return default


def apply(name: str, *operands: Operand, dtype: Any = None, **attributes: Any) -> Tensor:
    """The table's op `name`, with broadcasting.

    The operands' type is that of the first tensor that is not `bool`, and is the result's unless
    `dtype` says otherwise. Nothing is promoted: numbers and sizes take that type, and other tensors
    should have it. Floats narrower than f32 are computed in f32, numbers too, and rounded once.
    """
    common = _common_type(operands, None if dtype is None else np.dtype(dtype))
    result = common if dtype is None else np.dtype(dtype)
    shape = sizes.broadcast_shapes(*(x.shape for x in operands if isinstance(x, Tensor)))
    is_wide = dtypes.working_type(result) != result
    inputs, broadcasts = [], False
    for operand in operands:
        if not isinstance(operand, Tensor):
            own = dtypes.working_type(common) if is_wide else common
            inputs.append(Input(scalar(operand, own), dtypes.spell(own)))
        elif (x := align(operand, shape)).splat is not None:
            inputs.append(Input(scalar(x.splat[()], x.dtype), dtypes.spell(x.dtype)))
        else:
            inputs.append(as_input(x))
            broadcasts |= x.ndim > 0 and x.shape != shape
    flags = {"unsigned": dtypes.is_unsigned(common), "broadcast": broadcasts, "wide": is_wide}
    return compute(name, inputs, shape, result, **flags, **attributes)


def eq(x: Operand, y: Operand) -> Tensor:
    is_complex = dtypes.is_complex(_common_type([x, y], None))
    return apply("complex_eq" if is_complex else "eq", x, y, dtype=BOOL)


def ne(x: Operand, y: Operand) -> Tensor:
    is_complex = dtypes.is_complex(_common_type([x, y], None))
    return ~eq(x, y) if is_complex else apply("ne", x, y, dtype=BOOL)


def where(condition: Tensor, x: Operand, y: Operand, dtype: Any = None) -> Tensor:
    """`dtype` is needed only if neither choice is a tensor."""
    dtype = _common_type([x, y], None) if dtype is None else np.dtype(dtype)
    x, y = (cast(v, dtype) if isinstance(v, Tensor) else full((), v, dtype) for v in (x, y))
    condition = cast(condition, BOOL)
    shape = sizes.broadcast_shapes(condition.shape, x.shape, y.shape)
    inputs = [as_input(align(operand, shape)) for operand in (condition, x, y)]
    return compute("select", inputs, shape, dtype, broadcast=True)


def real(x: Tensor) -> Tensor:
    return apply("real", x, dtype=dtypes.real_type(x.dtype)) if dtypes.is_complex(x.dtype) else x


def imag(x: Tensor) -> Tensor:
    if not dtypes.is_complex(x.dtype):
        return full(x.shape, 0, x.dtype)
    return apply("imag", x, dtype=dtypes.real_type(x.dtype))


def make_complex(re: Tensor, im: Tensor) -> Tensor:
    return apply("complex", re, im, dtype=np.promote_types(re.dtype, np.complex64))


def _convert(x: Tensor, dtype: DType, *, unsigned: bool) -> Tensor:
    return compute("copy", [as_input(x)], x.shape, dtype, unsigned=unsigned)


def _saturate(x: Tensor, dtype: DType) -> Tensor:
    low, high = dtypes.limits(dtype)
    if not dtypes.is_float(x.dtype):
        least, most = dtypes.limits(x.dtype)
        return cast(apply("clamp", x, max(low, least), min(high, most)), dtype)
    x = cast(x, dtypes.working_type(x.dtype))
    if not dtypes.is_integer(dtype):
        return cast(apply("clamp", x, low, high), dtype)
    # The greatest integer may be no float, but the next one is a power of two.
    below = np.nextafter(x.dtype.type(high + 1), x.dtype.type(0))
    inside = where(apply("is_nan", x, dtype=BOOL), 0, apply("clamp", x, low, float(below)))
    whole = _convert(inside, dtype, unsigned=dtypes.is_unsigned(dtype))
    return whole if int(below) == high else where(x > float(below), int(high), whole)


def cast(x: Tensor, dtype: Any, *, saturate: bool = False) -> Tensor:
    """As C converts: floats are cut towards zero, and integers wrap around.

    With `saturate`, a value beyond the type's finite range gives the nearest end of it, and NaN
    gives the integer 0. Without, a float beyond 32-bit integers (64-bit, for a type that wide or
    for `uint32`) gives an unspecified one.
    """
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x
    if dtypes.is_complex(x.dtype) and not dtypes.is_complex(dtype):
        return ne(x, 0) if dtype == BOOL else cast(real(x), dtype, saturate=saturate)
    if saturate and dtype != BOOL and not dtypes.is_complex(dtype):
        return _saturate(x, dtype)
    if dtypes.spell(x.dtype) == dtypes.spell(dtype):
        return relabel(x, dtype)
    # Splats stay known, where the conversion is exact.
    if x.splat is not None and np.isfinite(number := x.splat.item()):
        converted = to_element(number, dtype)
        if converted.item() == number and (number != 0 or not np.signbit(np.real(number))):
            return full(x.shape, converted[()], dtype)
    if dtypes.is_float(x.dtype) and dtypes.is_integer(dtype) and dtypes.bits(dtype) < 64:
        via = I64 if dtype == dtypes.U32 else I32
        return cast(_convert(x, via, unsigned=False), dtype)
    to_unsigned = dtypes.is_float(x.dtype) and dtypes.is_unsigned(dtype)
    return _convert(x, dtype, unsigned=dtypes.is_unsigned(x.dtype) or to_unsigned)


def widen(x: Tensor) -> Tensor:
    """Narrow floats as f32, for a chain of ops that should round once."""
    return cast(x, F32) if dtypes.working_type(x.dtype) != x.dtype else x


def bitcast(x: Tensor, dtype: Any) -> Tensor:
    """The same bits, as another type of the same width."""
    dtype = np.dtype(dtype)
    if dtypes.bits(dtype) != dtypes.bits(x.dtype) or "c" in (dtype.kind, x.dtype.kind):
        raise Unsupported(f"the bits of {x.dtype} cannot be taken as {dtype}")
    if dtypes.spell(x.dtype) == dtypes.spell(dtype):
        return x if x.dtype == dtype else relabel(x, dtype)
    text = f"tensor.bitcast {x.name} : {x.type} to {spell_type(x.shape, dtype)}"
    return current().tensor(text, x.shape, dtype)


def iota(shape: Sequence[Size], axis: int = 0, dtype: Any = I64) -> Tensor:
    """Each element's position along `axis`."""
    names = loops(len(shape))
    return formula(f"{access('O', names)} = index({names[axis]})", shape, dtype)


def positions(size: Size, axis: int, rank: int, dtype: Any = I64) -> Tensor:
    """0 to `size - 1` along one of `rank` axes; the others have size 1, and so broadcast."""
    return iota([size if other == axis % rank else 1 for other in range(rank)], axis, dtype)


def to_power_of_two(x: Tensor, dtype: DType, rounding: str, *, saturate: bool) -> Tensor:
    """`dtype` is the exponent of an f32, whose code 0 lies among the subnormal numbers."""
    bits = bitcast(cast(x, F32), dtypes.U32) & 0x7FFFFFFF
    roundings = {"up": (0x7FFFFF, 0x400001), "nearest": (0x400000, 0x600000), "down": (0, 0)}
    carry, least = roundings[rounding]
    code = where(bits < least, 0, (bits + carry) >> 23)
    code = apply("min", code, 254) if saturate else code
    is_lost = bits > 0x7F800000 if saturate else bits >= 0x7F800000
    return bitcast(cast(where(is_lost, 255, code), dtypes.U8), dtype)
