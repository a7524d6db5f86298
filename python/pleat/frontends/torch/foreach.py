"""The `_foreach_` ops, of which optimizers are made, as one plain op for each tensor."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

_OWN: dict[str, Callable[..., Any]] = {
    "addcdiv": lambda x, y, z, value=1: torch.addcdiv(x, y, z, value=value),
    "addcmul": lambda x, y, z, value=1: torch.addcmul(x, y, z, value=value),
    "copy": torch.ops.aten.copy.default,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "zero": torch.zeros_like,
}


def _map(function: Callable[..., Any], *args: Any, **kwargs: Any) -> list[torch.Tensor]:
    columns = (x if isinstance(x, list | tuple) else itertools.repeat(x) for x in args)
    return [function(*row, **kwargs) for row in zip(*columns, strict=False)]


def find_mapping(op: Any) -> Callable[..., Any] | None:
    name = op.overloadpacket.__name__.removeprefix("_foreach_")
    # These have all their factors in one tensor.
    if name in ("addcdiv", "addcmul") and op._overloadname == "Tensor":
        return None
    function = _OWN.get(name) or getattr(torch, name, None)
    return function and partial(_map, function)
