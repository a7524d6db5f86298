"""Decompositions that PyTorch lacks, in its own ops. A result that is `None` is not computed."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.nn import functional


def _linear_cross_entropy(
    x: Tensor,
    matrix: Tensor,
    target: Tensor,
    bias: Tensor | None,
    weight: Tensor | None,
    reduction: str,
    ignored: int,
    smoothing: float,
    *_: Any,
) -> Any:
    dtype = torch.promote_types(x.dtype, torch.float32)
    wide, matrix, bias, weight = (
        t if t is None else t.to(dtype) for t in (x, matrix, bias, weight)
    )
    loss = functional.cross_entropy(
        functional.linear(wide, matrix, bias),
        target.to(dtype) if target.is_floating_point() else target,
        weight,
        ignore_index=ignored,
        reduction=reduction,
        label_smoothing=smoothing,
    )
    return loss.to(x.dtype), None, None, None


def _unreduced_linear_cross_entropy(*arguments: Any) -> Any:
    return _linear_cross_entropy(*arguments[:5], "none", arguments[5], 0.0)[0]


def _polar(a: Tensor) -> Any:
    u, values, vh = torch.linalg.svd(a, full_matrices=False)
    return u @ vh, vh.mH @ (values.unsqueeze(-1) * vh)


def _all_close(x: Tensor, y: Tensor, *tolerances: Any) -> Any:
    return torch.isclose(x, y, *tolerances).all()


def _is_in(x: Tensor, choices: Tensor, assume_unique: bool = False, invert: bool = False) -> Any:
    """PyTorch picks a method by the sizes, which would then have to keep their proportion."""
    if all(isinstance(size, int) for size in (*x.shape, *choices.shape)):
        usual = decomposition_table[torch.ops.aten.isin.Tensor_Tensor]
        return usual(x, choices, assume_unique=assume_unique, invert=invert)
    return (x.unsqueeze(-1) == choices.flatten()).any(-1) != invert


def _instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    means: Tensor | None,
    variances: Tensor | None,
    uses_input: bool,
    momentum: float,
    epsilon: float,
    _: bool,
) -> Any:
    if not uses_input:
        return torch.batch_norm(x, weight, bias, means, variances, False, momentum, epsilon, False)
    if means is not None and variances is not None:
        variance, mean = torch.var_mean(x.flatten(2), 2)
        means.copy_(means * (1 - momentum) + mean.mean(0) * momentum)
        variances.copy_(variances * (1 - momentum) + variance.mean(0) * momentum)
    return torch.group_norm(x, x.shape[1], weight, bias, epsilon)


def _native_batch_norm(x: Tensor, weight: Any, bias: Any, means: Any, *rest: Any) -> Any:
    if means is None:
        return torch.ops.aten._native_batch_norm_legit.no_stats(x, weight, bias, *rest[1:])
    return torch.ops.aten._native_batch_norm_legit.default(x, weight, bias, means, *rest)


# Left whole, these would hide that they write their running statistics.
WRITING_COMPOSITES: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.instance_norm.default: _instance_norm,
    torch.ops.aten.native_batch_norm.default: _native_batch_norm,
}
COMPOSITES: dict[str, Callable[..., Any]] = {
    "aten.allclose.default": _all_close,
    "aten.isclose.default": torch._refs.isclose,
    "aten.isin.Tensor_Tensor": _is_in,
    "aten.linalg_polar.default": _polar,
    "torch_nn._linear_cross_entropy_batch_chunked.default": _linear_cross_entropy,
    "torch_nn._linear_cross_entropy_batch_chunked_no_reduction.default": (
        _unreduced_linear_cross_entropy
    ),
}
