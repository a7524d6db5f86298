"""Runs `torch.export`, and has it make the graph functional where `mutation` cannot."""

from collections.abc import Iterator
from typing import Any

import torch
from torch._dynamo.convert_frame import input_codes
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.experimental import _config as shape_options

from pleat.frontends.torch.composites import WRITING_COMPOSITES
from pleat.frontends.torch.mutation import make_functional
from pleat.frontends.torch.parameters import dynamic_axes

# PyTorch takes a dynamic size to be at least this while it traces.
TRACED_MINIMUM = 2


def _blank(path: str, example: Any, entry: Any, *, enlarges: bool) -> Any:
    """Examples that share memory, or are one tensor, would be traced as if they always did."""
    if not isinstance(example, torch.Tensor):
        return example
    if example.layout != torch.strided or example.is_nested or example.is_quantized:
        raise TypeError(f"'{path}' is no dense tensor")
    if example.device.type not in ("cpu", "meta"):
        raise TypeError(f"'{path}' is on {example.device}, and not on the CPU")
    shape = list(example.shape)
    for axis, dim in dynamic_axes(entry).items() if enlarges else ():
        # A derived size, such as `length + 1`, grows with its root.
        least = dim.fn(TRACED_MINIMUM) if hasattr(dim, "root") else TRACED_MINIMUM
        shape[axis] = max(shape[axis], least)
    if shape != list(example.shape):
        return torch.empty(shape, dtype=example.dtype, device="cpu")
    strides = torch.empty_like(example, device="meta").stride()
    return torch.empty_strided(shape, strides, dtype=example.dtype, device="cpu")


def _forget_traced_branches() -> None:
    """Dynamo traces `torch.cond` and its kin, and would put an old trace's guards in a new one."""
    for code in (reference() for reference in input_codes.seen):
        if code and "_higher_order_ops" in code.co_filename:
            torch._dynamo.eval_frame.reset_code(code)


def _trace(flat: torch.nn.Module, examples: dict[str, Any], shapes: dict[str, Any]) -> Any:
    """PyTorch takes a size of 0 or 1 for a constant, so such an example grows.

    That can upset sizes that must agree, and a size such as `n - 1` may still be 1. The second way
    of tracing takes those, but fails on some of PyTorch's own layers.
    """
    entries = ({path: shapes.get(path) for path in examples},) if shapes else None
    failure = None
    for enlarges in (True, False) if shapes else (True,):
        blanks = {p: _blank(p, x, shapes.get(p), enlarges=enlarges) for p, x in examples.items()}
        _forget_traced_branches()
        try:
            with shape_options.patch(backed_size_oblivious=not enlarges):
                return torch.export.export(flat, (blanks,), dynamic_shapes=entries)
        except Exception as error:
            failure = failure or error
    assert failure is not None
    raise failure


def _calls(exported: ExportedProgram) -> Iterator[tuple[str, Node]]:
    for module in exported.graph_module.modules():
        for node in module.graph.nodes if hasattr(module, "graph") else ():
            yield getattr(node.target, "__name__", ""), node


def _hides_ops(exported: ExportedProgram) -> bool:
    """What autocast and `vmap` do shows only in a second trace."""
    return torch.is_autocast_enabled("cpu") or any(
        name == "_add_batch_dim" or (name == "wrap_with_autocast" and node.args[2])
        for name, node in _calls(exported)
    )


def _turn_off_gradients(exported: ExportedProgram) -> None:
    """The second trace would otherwise be that of a step of training."""
    for name, node in _calls(exported):
        if name in ("wrap_with_set_grad_enabled", "_set_grad_enabled"):
            node.update_arg(0, False)
            node.graph.owning_module.recompile()


@torch.no_grad()  # type: ignore[untyped-decorator]
def export(
    flat: torch.nn.Module, examples: dict[str, Any], shapes: dict[str, Any]
) -> tuple[ExportedProgram, dict[Node, Node]]:
    """Gives the program, and the last value of each placeholder that it writes."""
    exported = _trace(flat, examples, shapes)
    updates = None if _hides_ops(exported) else make_functional(exported.graph_module)
    if updates is not None:
        return exported, updates
    _turn_off_gradients(exported)
    exported = exported.run_decompositions(dict(WRITING_COMPOSITES))
    signature, graph = exported.graph_signature, exported.graph
    sources = zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True)
    by_target = {spec.target or node.name: node for spec, node in sources}
    pairs = zip(signature.output_specs, graph.output_node().args[0], strict=True)
    return exported, {by_target[s.target]: x for s, x in pairs if "MUTATION" in s.kind.name}
