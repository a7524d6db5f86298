"""Imports JAX functions, by way of their jaxprs. See docs/using/jax.md."""

from pleat.frontends.jax import (  # noqa: F401 (Each adds its rules.)
    control,
    elementwise,
    indexing,
    keys,
    movement,
    products,
    reductions,
)
from pleat.frontends.jax.function import CompiledFunction
from pleat.frontends.jax.tracing import trace
from pleat.frontends.jax.translation import supported_ops

__all__ = ["CompiledFunction", "supported_ops", "trace"]
