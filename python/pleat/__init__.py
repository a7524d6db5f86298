"""Compiles PyTorch, ONNX and JAX models, and MLIR programs, to fast native code.

>>> model = pleat.compile("model.onnx")
>>> model(x)
"""

from importlib import import_module

# As `typing` has it, which would take longer to import than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from pleat._compile import compile
    from pleat._errors import (
        CompileError,
        CompileWarning,
        Error,
        KernelError,
        OperandError,
        WeightsError,
    )
    from pleat._function import Function
    from pleat._jax import from_jax
    from pleat._load import load
    from pleat._module import Module
    from pleat._report import Report, explain, profile
    from pleat._torch import from_torch
    from pleat._tune import tune
    from pleat._types import OperandType
    from pleat._vulkan import DeviceArray, to_device

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "CompileWarning",
    "DeviceArray",
    "Error",
    "Function",
    "KernelError",
    "Module",
    "OperandError",
    "OperandType",
    "Report",
    "WeightsError",
    "compile",
    "explain",
    "from_jax",
    "from_torch",
    "load",
    "profile",
    "to_device",
    "tune",
]
# Each is imported on first use, so that a process which only loads a library reads no more.
_HOMES = {
    "_compile": ("compile",),
    "_errors": (
        "CompileError",
        "CompileWarning",
        "Error",
        "KernelError",
        "OperandError",
        "WeightsError",
    ),
    "_jax": ("from_jax",),
    "_load": ("load",),
    "_function": ("Function",),
    "_module": ("Module",),
    "_report": ("Report", "explain", "profile"),
    "_torch": ("from_torch",),
    "_tune": ("tune",),
    "_types": ("OperandType",),
    "_vulkan": ("DeviceArray", "to_device"),
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "llm":
            return import_module("pleat.llm")
        for home, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"pleat.{home}"), name)
                value.__module__ = __name__
                return value
        raise AttributeError(f"module 'pleat' has no attribute {name!r}")
