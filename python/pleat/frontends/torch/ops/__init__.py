"""The rules that translate ATen's ops. Importing a module registers its own."""

from pleat.frontends.torch.ops import (
    counting,
    gradients,
    indexing,
    layers,
    linear_algebra,
    pointwise,
    pooling,
    recurrent,
    reductions,
    sampling,
    shapes,
)

__all__ = [
    "counting",
    "gradients",
    "indexing",
    "layers",
    "linear_algebra",
    "pointwise",
    "pooling",
    "recurrent",
    "reductions",
    "sampling",
    "shapes",
]
