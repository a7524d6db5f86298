"""Compiles MLIR tensor and vector programs, and calls them on NumPy, PyTorch and JAX arrays.

>>> kernels = pleat.compile("dot.mlir")
>>> kernels.dot(a, b)
"""

from pleat._compile import compile
from pleat._errors import (
    CompileError,
    CompileWarning,
    Error,
    KernelError,
    OperandError,
    WeightsError,
)
from pleat._jax import from_jax
from pleat._load import load
from pleat._module import Function, Module
from pleat._report import Report, explain, profile
from pleat._torch import from_torch
from pleat._tune import tune
from pleat._types import OperandType

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "CompileWarning",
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
    "tune",
]

# Tracebacks, help and pickles then have the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
