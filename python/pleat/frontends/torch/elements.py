"""PyTorch's element types and tensors, as NumPy's."""

from functools import cache
from typing import Any

import numpy as np
import torch

from pleat._types import Array
from pleat.frontends import builder as b

# PyTorch only stores and moves these, a byte at a time.
OPAQUE = {torch.float4_e2m1fn_x2, torch.int4, torch.uint4}


@cache
def numpy_type(dtype: torch.dtype) -> b.DType:
    """Both libraries have the same names for the types that they share."""
    if dtype in OPAQUE:
        return b.U8
    try:
        return np.dtype(str(dtype).removeprefix("torch."))
    except TypeError:
        raise b.Unsupported(f"there are no tensors of {dtype}") from None


def torch_type(dtype: b.DType) -> torch.dtype:
    found: torch.dtype = getattr(torch, dtype.name)
    return found


def as_bytes(x: Any) -> Any:
    """A tensor of an opaque type as the `uint8` that a program has for it."""
    return x.view(torch.uint8) if torch.is_tensor(x) and x.dtype in OPAQUE else x


def as_array(tensor: torch.Tensor) -> Array:
    """The same memory, unless the tensor is a conjugated or negated view."""
    plain = tensor.detach().resolve_conj().resolve_neg()
    if plain.is_complex():
        return np.asarray(plain)
    same_width = getattr(torch, f"int{8 * plain.element_size()}")
    return np.asarray(plain.view(same_width)).view(numpy_type(plain.dtype))


def promote(*operands: b.Operand) -> b.DType:
    """The type in which PyTorch compares two operands."""
    examples = (
        torch.empty([1][: x.ndim], dtype=torch_type(x.dtype), device="meta")
        if isinstance(x, b.Tensor)
        else 1
        if isinstance(x, b.Symbolic)
        else x
        for x in operands
    )
    return numpy_type(torch.result_type(*examples))
