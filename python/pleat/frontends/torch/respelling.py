"""Spells anew, while a module is traced, what `torch.export` would miss or take for a constant."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves


@torch.library.custom_op("pleat::recur", mutates_args=())  # type: ignore[untyped-decorator]
def _recur(
    x: Tensor,
    starts: list[Tensor],
    weights: list[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
    is_batch_first: bool,
    kind: str,
) -> list[Tensor]:
    """PyTorch finds the shapes of its own recurrent ops by taking each step."""
    rest = has_biases, layers, dropout, is_training, is_bidirectional, is_batch_first
    results = getattr(torch, kind)(x, starts if kind == "lstm" else starts[0], weights, *rest)
    return [each.contiguous() for each in results]


@_recur.register_fake  # type: ignore[untyped-decorator]
def _recur_shapes(x: Tensor, starts: list[Tensor], *rest: Any) -> list[Tensor]:
    width = starts[0].shape[-1] * (2 if rest[5] else 1)
    return [x.new_empty(shape) for shape in [(*x.shape[:2], width), *(s.shape for s in starts)]]


def _recurrent(function: Any, x: Tensor, start: Any, *rest: Any) -> Any:
    is_packed = torch.is_tensor(start) and not start.is_floating_point()
    if is_packed or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return function(x, start, *rest)
    return tuple(_recur(x, tree_leaves(start), *rest, function.__name__))


def _linspace(_: Any, start: Any, end: Any, steps: Any, **options: Any) -> Tensor:
    """As in PyTorch, the second half counts from the end."""
    places = torch.arange(steps, dtype=torch.float64, device=options.get("device"))
    step = (end - start) / places.new_full((), torch.sym_max(steps - 1, 1))
    is_early = places < torch.sym_max(steps // 2, 1)
    values = torch.where(is_early, start + step * places, end - step * places.flip(0))
    return values.to(options.get("dtype") or torch.get_default_dtype())


def _einsum(function: Any, *args: Any) -> Any:
    """The search for the best order needs the sizes."""
    with torch.backends.opt_einsum.flags(enabled=False):
        return function(*args)


_FOR_DYNAMIC_SIZES: dict[Any, Callable[..., Any]] = {
    torch.einsum: _einsum,
    torch.gru: _recurrent,
    torch.linspace: _linspace,
    torch.lstm: _recurrent,
    torch.rnn_relu: _recurrent,
    torch.rnn_tanh: _recurrent,
}


def _is_dynamic(value: Any) -> bool:
    numbers = value.shape if isinstance(value, Tensor) else [value]
    return any(isinstance(number, torch.SymInt) for number in numbers)


class Respelling(TorchFunctionMode):
    """`torch.export` loses sight of a tensor that is reached through `data`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        if func == Tensor.data.__get__:
            return args[0].detach()
        if func == Tensor.data.__set__:
            raise ValueError("it assigns a tensor's `data`; write that tensor with `copy_`")
        if func in _FOR_DYNAMIC_SIZES and any(map(_is_dynamic, tree_leaves((args, kwargs)))):
            return _FOR_DYNAMIC_SIZES[func](func, *args, **kwargs)
        return func(*args, **kwargs)
