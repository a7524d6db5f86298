"""Has `torch.export` trace a module, as a functional graph from tensors to tensors."""

import itertools
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import Node
from torch.fx.experimental import _config as shape_options

from pleat._errors import CompileError
from pleat.frontends import builder as b
from pleat.frontends.torch import places, trees
from pleat.frontends.torch.mutation import make_functional
from pleat.frontends.torch.parameters import Parameters, dynamic_axes, shapes_by_path
from pleat.frontends.torch.symbols import expression, limits

# PyTorch takes a dynamic size to be at least this while it traces, and lets less pass in a call.
TRACED_MINIMUM = 2
# Left whole, it would hide that it writes its running statistics.
_INSTANCE_NORM = torch.ops.aten.instance_norm.default


@dataclass
class Outline:
    """How a call's arguments and results are made of the graph's inputs and outputs."""

    arguments: trees.Branch
    result: trees.Tree = field(default_factory=lambda: trees.Constant(None))
    # The containers among the arguments that the module changes, as `Given` counts them.
    changes: dict[int, trees.Tree] = field(default_factory=dict)
    # The outputs that are a buffer of the module itself, with its path.
    buffers: dict[int, str] = field(default_factory=dict)
    output_names: list[str] = field(default_factory=list)


@dataclass
class Captured:
    exported: ExportedProgram
    outline: Outline
    # The examples, by their paths.
    examples: dict[str, Any]
    inputs: list[Node]
    outputs: list[Any]
    # The last value of each placeholder that the module writes.
    updates: dict[Node, Node]
    # The name and the bounds of each symbol in the shapes of the inputs.
    symbols: dict[Any, tuple[str, int, int]] = field(default_factory=dict)


def owner_of(module: Any) -> Any:
    """A method's tensors are those of its module."""
    owner = getattr(module, "__self__", None)
    return owner if isinstance(owner, torch.nn.Module) else module


def _contents(value: Any) -> dict[Any, Any]:
    return opened[2] if (opened := trees.open_container(value)) else {}


def _call_flat(module: Any, outline: Outline, positional: int, leaves: list[Any]) -> list[Any]:
    parts: list[Any] = []
    named = list(trees.build(outline.arguments, leaves, parts=parts).items())
    before = [_contents(part) for part in parts]
    held = getattr(owner_of(module), "named_buffers", dict)
    buffers = dict(held())
    result = module(*(value for _, value in named[:positional]), **dict(named[positional:]))

    known = {id(part): trees.Given(index) for index, part in enumerate(parts)}
    flattener = trees.Flattener(known)
    outline.result = flattener.flatten(result, "")
    for index, (part, old) in enumerate(zip(parts, before, strict=True)):
        new = _contents(part)
        if list(old) != list(new) or any(old[key] is not new[key] for key in old):
            outline.changes[index] = flattener.flatten_contents(part, f"changed{index}")
    kept = {id(value): name for name, value in dict(held()).items() if buffers.get(name) is value}
    outline.buffers = {i: kept[id(x)] for i, x in enumerate(flattener.leaves) if id(x) in kept}
    outline.output_names = flattener.paths
    return flattener.leaves


class _Flat(torch.nn.Module):
    def __init__(self, module: Any, call: Callable[[list[Any]], list[Any]]) -> None:
        super().__init__()
        setattr(self, places.ROOT, module)
        self._call = call

    def forward(self, arguments: dict[str, Any]) -> tuple[Any, ...]:
        return tuple(self._call(list(arguments.values())))


def _blank(path: str, example: Any) -> Any:
    """Examples that share memory, or are one tensor, would be traced as if they always did."""
    if not isinstance(example, torch.Tensor):
        return example
    if example.layout != torch.strided or example.is_nested or example.is_quantized:
        raise TypeError(f"'{path}' is no dense tensor")
    if example.device.type not in ("cpu", "meta"):
        raise TypeError(f"'{path}' is on {example.device}, and not on the CPU")
    strides = torch.empty_like(example, device="meta").stride()
    return torch.empty_strided(example.shape, strides, dtype=example.dtype, device="cpu")


def _uses_autocast(exported: ExportedProgram) -> bool:
    graphs = (each.graph for each in exported.graph_module.modules() if hasattr(each, "graph"))
    return torch.is_autocast_enabled("cpu") or any(
        getattr(node.target, "__name__", "") == "wrap_with_autocast" and node.args[2]
        for graph in graphs
        for node in graph.nodes
    )


def _export(flat: _Flat, examples: dict[str, Any], shapes: dict[str, Any]) -> Any:
    """Gives the program, and the last value of each placeholder that it writes."""
    blanks = {path: _blank(path, example) for path, example in examples.items()}
    entries = ({path: shapes.get(path) for path in examples},) if shapes else None
    exported = torch.export.export(flat, (blanks,), dynamic_shapes=entries)
    updates = None if _uses_autocast(exported) else make_functional(exported.graph_module)
    if updates is not None:
        return exported, updates
    exported = exported.run_decompositions({_INSTANCE_NORM: _INSTANCE_NORM.decompose})
    signature, graph = exported.graph_signature, exported.graph
    sources = zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True)
    by_target = {spec.target or node.name: node for spec, node in sources}
    pairs = zip(signature.output_specs, graph.output_node().args[0], strict=True)
    return exported, {by_target[s.target]: x for s, x in pairs if "MUTATION" in s.kind.name}


def _declare_symbols(captured: Captured, shapes: dict[str, Any]) -> None:
    for path, node in zip(captured.examples, captured.inputs, strict=True):
        fake = node.meta.get("val")
        dims = dynamic_axes(shapes.get(path)) if isinstance(fake, torch.Tensor) else {}
        for axis, dim in dims.items():
            size, root = fake.shape[axis], getattr(dim, "root", dim)
            for symbol in expression(size).free_symbols if isinstance(size, torch.SymInt) else ():
                known = size.node.shape_env.var_to_range[symbol]
                low, high = limits(known, 0, b.sizes.MAX_SIZE)
                low = low if low > TRACED_MINIMUM else min(root.min or 0, TRACED_MINIMUM)
                name = root.__name__ if isinstance(root, Dim) else f"{path}.shape[{axis}]"
                captured.symbols.setdefault(symbol, (name, low, high))


def _capture(
    module: Any, args: Sequence[Any], kwargs: Mapping[str, Any], declared: Any
) -> Captured:
    if isinstance(owner := owner_of(module), torch.nn.Module):
        for name, tensor in itertools.chain(owner.named_parameters(), owner.named_buffers()):
            if tensor.device.type != "cpu":
                raise TypeError(f"'{name}' is on {tensor.device}, and not on the CPU")
    shapes = shapes_by_path(module, args, kwargs, declared)
    flattener = trees.Flattener(is_leaf=shapes.__contains__)
    tree = flattener.flatten(Parameters(module).name(args, kwargs), "")
    assert isinstance(tree, trees.Branch)
    examples, outline = dict(zip(flattener.paths, flattener.leaves, strict=True)), Outline(tree)
    if len(examples) != len(flattener.paths):
        raise ValueError("two of the arguments have the same name")
    # PyTorch would take such a size for a constant.
    has_small_example = any(
        examples[path].shape[axis] < TRACED_MINIMUM
        for path, entry in shapes.items()
        if isinstance(examples[path], torch.Tensor)
        for axis in dynamic_axes(entry)
    )
    flat = _Flat(owner, lambda leaves: _call_flat(module, outline, len(args), leaves))
    with torch.no_grad(), shape_options.patch(backed_size_oblivious=has_small_example):
        exported, updates = _export(flat, examples, shapes)

    signature, graph = exported.graph_signature, exported.graph
    placeholders = graph.find_nodes(op="placeholder")
    pairs = zip(signature.output_specs, graph.output_node().args[0], strict=True)
    outputs = [value for spec, value in pairs if spec.kind == OutputKind.USER_OUTPUT]
    inputs = placeholders[len(placeholders) - len(examples) :]
    captured = Captured(exported, outline, examples, inputs, outputs, updates)
    _declare_symbols(captured, shapes)
    return captured


def capture(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any], shapes: Any) -> Captured:
    try:
        return _capture(module, args, kwargs, shapes)
    except Exception as error:
        file, line = places.user_frame("".join(traceback.format_tb(error.__traceback__)))
        place = f"{file}:{line}" if file else "model"
        reason = f"{type(error).__name__}: {str(error).strip()}"
        raise CompileError(f"{place}: error: cannot trace the model: {reason}") from error
