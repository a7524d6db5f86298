"""Has PyTorch spell one op in simpler ones.

Only ops without a rule are traced, each once for its shapes. `run_decompositions` would trace the
whole model again, and fail as a whole.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pleat.frontends import builder as b
from pleat.frontends.torch.composites import COMPOSITES
from pleat.frontends.torch.foreach import find_mapping
from pleat.frontends.torch.symbols import excludes_one_size


def map_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    """FX's lists and dictionaries become plain ones, which decompositions may change."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map_leaves(x, function) for x in value)
    if isinstance(value, dict):
        return {key: map_leaves(x, function) for key, x in value.items()}
    return function(value)


@dataclass(frozen=True)
class Step:
    op: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]
    result: Any


@dataclass
class Trace:
    """Its fake tensors stand for values by their identity. It holds only under `conditions`."""

    inputs: list[torch.Tensor] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    result: Any = None
    conditions: list[Any] = field(default_factory=list)


class _Mutation(Exception):
    pass


class _Recorder(TorchDispatchMode):
    def __init__(self, shapes: Any) -> None:
        super().__init__()
        self.steps: list[Step] = []
        # What the steps asked only to find their strides. Their own rules hold for any size.
        self.idle: set[Any] = set()
        self._guards = shapes.guards if shapes else []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op._schema.is_mutable:
            raise _Mutation(f"it changes a tensor in place, by {op}")
        count = len(self._guards)
        result = op(*args, **kwargs or {})
        self.idle.update(filter(excludes_one_size, (each.expr for each in self._guards[count:])))
        # `prim` only asks for a device or a layout.
        if op.namespace != "prim":
            self.steps.append(Step(op, args, kwargs or {}, result))
        return result


def find_decomposition(op: Any) -> Callable[..., Any] | None:
    if str(op) in COMPOSITES:
        return COMPOSITES[str(op)]
    name = op.overloadpacket.__name__
    if name.startswith("_foreach_"):
        return find_mapping(op)
    # Values have no memory, so a copy of a view is that view.
    if torch.Tag.view_copy in op.tags and hasattr(torch.ops.aten, name.removesuffix("_copy")):
        view = getattr(torch.ops.aten, name.removesuffix("_copy"))
        if op._overloadname in view.overloads():
            return getattr(view, op._overloadname)  # type: ignore[no-any-return]
    if op._can_decompose():
        return op.decompose  # type: ignore[no-any-return]
    return decomposition_table.get(op) or getattr(op, "impl_aten", None)


def signature(value: Any) -> str:
    """Equal for arguments that decompose alike."""

    def describe(x: Any) -> Any:
        return f"{x.dtype}{list(x.shape)}" if isinstance(x, torch.Tensor) else x

    return repr(map_leaves(value, describe))


def _conditions(shapes: Any) -> list[Any]:
    if shapes is None:
        return []
    deferred = [each for group in shapes.deferred_runtime_asserts.values() for each in group]
    return [each.expr for each in [*shapes.guards, *deferred]]


def trace(decomposition: Callable[..., Any], args: Any, kwargs: Any, expected: Any) -> Trace:
    mode = detect_fake_mode(tree_leaves([args, kwargs, expected])) or FakeTensorMode()
    shapes, found = mode.shape_env, Trace()
    conditions, fixed = set(_conditions(shapes)), set(shapes.replacements if shapes else ())

    def stand_in(x: Any) -> Any:
        if not isinstance(x, torch.Tensor):
            return x
        found.inputs.append(torch.empty(x.shape, dtype=x.dtype, device="cpu"))
        return found.inputs[-1]

    with ExitStack() as contexts:
        for context in (mode, torch.no_grad(), enable_python_dispatcher()):
            contexts.enter_context(context)
        contexts.enter_context(torch.autocast("cpu", enabled=False))
        if shapes:
            contexts.enter_context(shapes.ignore_fresh_unbacked_symbols())
        args, kwargs = map_leaves((args, kwargs), stand_in)
        try:
            # Below autograd, composite ops such as `matmul` stay whole.
            with torch._C._AutoDispatchBelowAutograd(), _Recorder(shapes) as recorder:
                found.result = decomposition(*args, **kwargs)
        except _Mutation:
            with _Recorder(shapes) as recorder:
                found.result = torch.func.functionalize(decomposition)(*args, **kwargs)
    if found.result is NotImplemented:
        raise b.Unsupported("PyTorch has no decomposition for these arguments")
    if shapes and (shapes.replacements.keys() - fixed) & shapes.backed_var_to_val.keys():
        raise b.Unsupported("PyTorch decomposes it only for fixed sizes")
    found.steps = recorder.steps
    conditions |= recorder.idle
    found.conditions = [each for each in _conditions(shapes) if each not in conditions]
    return found
