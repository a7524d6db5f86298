"""What differs between NumPy, PyTorch and JAX. Neither of the last two is ever imported here."""

import math
import sys
from typing import Any

import numpy as np

from pleat._dlpack import FLOAT_CODES
from pleat._errors import OperandError
from pleat._types import NARROW_INTEGERS, Array

CACHE_LINE = 64
# Alignment is not worth its microsecond for less.
MIN_ALIGNED_BYTES = 4096


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def export_plain_tensor(value: Any) -> object:
    """The capsule of an ordinary tensor of PyTorch, which `__dlpack__` is slow to give, or None."""
    torch = sys.modules.get("torch")
    if torch is None or type(value) not in (torch.Tensor, torch.nn.Parameter):
        return None
    if (value.requires_grad and torch.is_grad_enabled()) or value.is_neg() or value.is_conj():
        return None
    try:
        return torch.to_dlpack(value) if value.is_cpu else None
    except (BufferError, RuntimeError):
        return None


def as_bits(array: Any) -> tuple[Any, str | None]:
    """If DLPack cannot carry its elements one to a byte, the array's bits and its type's name."""
    if isinstance(array, np.ndarray):
        name = array.dtype.type.__name__
        if (name in FLOAT_CODES or name in NARROW_INTEGERS) and array.dtype.isnative:
            return array.view(f"u{array.itemsize}"), name
    elif _is_instance(array, "torch", "Tensor"):
        if (name := str(array.dtype).removeprefix("torch.")) in NARROW_INTEGERS:
            return array.view(sys.modules["torch"].uint8), name
    elif _is_instance(array, "jax", "Array"):
        name = array.dtype.type.__name__
        if name in NARROW_INTEGERS or name.startswith(("float4_", "float6_")):
            return as_bits(np.asarray(array))
    return array, None


def as_numpy(array: Any) -> Array:
    if not _is_instance(array, "torch", "Tensor"):
        return np.asarray(array)
    from pleat.frontends.torch.elements import as_array

    return as_array(array.detach().cpu())


def prepare(array: Any, *, writable: bool) -> Any:
    """Deals with what DLPack would not tell of an array."""
    if _is_instance(array, "torch", "Tensor") and (array.is_neg() or array.is_conj()):
        if writable:
            raise OperandError("is updated in place, but the tensor is a negated view")
        return array.resolve_neg().resolve_conj()
    if writable and _is_instance(array, "jax", "Array"):
        raise OperandError("is updated in place, but an array of JAX is immutable")
    if _is_instance(array, "numpy.ma", "MaskedArray"):
        raise OperandError("was given a masked array, whose mask would be ignored")
    return array


def note_write(array: object) -> None:
    """Autograd then refuses to use what it had saved of the array."""
    if _is_instance(array, "torch", "Tensor"):
        sys.modules["torch"].autograd.graph.increment_version(array)


def adopt_thread_limit() -> None:
    """Kernels ask OpenMP, which PyTorch tells of its limit only as each thread first needs it."""
    if ask := getattr(sys.modules.get("torch"), "get_num_threads", None):
        ask()


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    if size > sys.maxsize - CACHE_LINE:
        raise MemoryError(f"cannot allocate a result of shape {shape}")
    if size < MIN_ALIGNED_BYTES:
        return np.empty(shape, dtype)
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def adopt(result: Array, like: Any) -> Any:
    """`result` as an array of the library that `like` belongs to, if that has its type."""
    if _is_instance(like, "torch", "Tensor"):
        torch = sys.modules["torch"]
        bits, name = as_bits(result)
        if name is None:
            return torch.from_numpy(result)
        if hasattr(torch, name):
            return torch.from_numpy(bits).view(getattr(torch, name))
    if _is_instance(like, "jax", "Array"):
        jax = sys.modules["jax"]
        # Without jax_enable_x64, JAX would silently narrow the elements.
        is_known = not result.dtype.type.__name__.startswith("float6_")
        if is_known and jax.dtypes.canonicalize_dtype(result.dtype) == result.dtype:
            return jax.device_put(result, like.device)
    return result
