"""Element types, which are NumPy's and ml_dtypes', and their spelling in MLIR."""

from typing import Any

import ml_dtypes
import numpy as np

from pleat.frontends.builder.errors import Unsupported

DType = np.dtype[Any]

BOOL, U8, I32, I64, U32, U64, F32, F64 = (
    np.dtype(name)
    for name in ("bool", "uint8", "int32", "int64", "uint32", "uint64", "float32", "float64")
)

_FLOATS = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e3m4": "f8E3M4",
    "float8_e4m3": "f8E4M3",
    "float8_e4m3b11fnuz": "f8E4M3B11FNUZ",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e4m3fnuz": "f8E4M3FNUZ",
    "float8_e5m2": "f8E5M2",
    "float8_e5m2fnuz": "f8E5M2FNUZ",
    "float8_e8m0fnu": "f8E8M0FNU",
    "float6_e2m3fn": "f6E2M3FN",
    "float6_e3m2fn": "f6E3M2FN",
    "float4_e2m1fn": "f4E2M1FN",
}
_INTEGERS = {f"{sign}int{bits}": bits for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)}
_OTHERS = {"bool": "i1", "complex64": "complex<f32>", "complex128": "complex<f64>"}
_SPELLINGS = {
    np.dtype(name): spelling
    for name, spelling in (_FLOATS | _OTHERS | {n: f"i{b}" for n, b in _INTEGERS.items()}).items()
}


def is_float(dtype: DType) -> bool:
    return spell(dtype)[0] in "fb"


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def is_integer(dtype: DType) -> bool:
    """`bool` is none."""
    return dtype != BOOL and spell(dtype)[0] == "i"


def is_unsigned(dtype: DType) -> bool:
    return is_integer(dtype) and dtype.name[0] == "u"


def bits(dtype: DType) -> int:
    if is_float(dtype):
        return int(ml_dtypes.finfo(dtype).bits)
    return 8 * dtype.itemsize if is_complex(dtype) else int(spell(dtype)[1:])


def integer_type(width: int, *, unsigned: bool = False) -> DType:
    return np.dtype(f"{'u' * unsigned}int{width}")


def real_type(dtype: DType) -> DType:
    """The type of a complex number's parts; any other type is its own."""
    return np.dtype(f"float{bits(dtype) // 2}") if is_complex(dtype) else dtype


def working_type(dtype: DType) -> DType:
    """What sums and chains of operations are computed in, to be rounded once at the end."""
    return F32 if is_float(dtype) and dtype.itemsize < F32.itemsize else dtype


def limits(dtype: DType) -> tuple[float, float]:
    """The least and the greatest finite value."""
    if dtype == BOOL:
        return 0, 1
    if is_integer(dtype):
        return int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max)
    return float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max)


def spell(dtype: DType) -> str:
    """Inside a function, integers have no sign."""
    if dtype not in _SPELLINGS:
        raise Unsupported(f"there are no tensors of {dtype}")
    return _SPELLINGS[dtype]


def spell_with_sign(dtype: DType) -> str:
    return ("u" if is_unsigned(dtype) else "s") * is_integer(dtype) + spell(dtype)


def spell_number(number: Any, dtype: DType) -> str:
    """A literal for one element of an array of `dtype`."""
    if dtype == BOOL:
        return "true" if number else "false"
    if is_integer(dtype):
        return str(int(number))
    if is_complex(dtype):
        parts = (spell_number(part, real_type(dtype)) for part in (number.real, number.imag))
        return f"({', '.join(parts)})"
    if np.isfinite(float(number)):
        return np.format_float_scientific(float(number), trim="0")
    return f"0x{int(np.array(number, dtype).view(f'u{dtype.itemsize}')):X}"
