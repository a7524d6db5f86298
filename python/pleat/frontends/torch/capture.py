"""Has `torch.export` trace a module, as a functional graph from tensors to tensors."""

import itertools
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import Node

from pleat._errors import CompileError
from pleat.frontends import builder as b
from pleat.frontends.torch import places, trees
from pleat.frontends.torch.attributes import Assignment, undoing_assignments
from pleat.frontends.torch.exporting import TRACED_MINIMUM, export
from pleat.frontends.torch.owners import find_owner
from pleat.frontends.torch.parameters import Parameters, dynamic_axes, shapes_by_path
from pleat.frontends.torch.respelling import Respelling
from pleat.frontends.torch.symbols import expression, limits
from pleat.frontends.torch.trials import Sizes, Trials, find_guards

_UNLIKELY_SEED = 0x5EED_1E55_0DD5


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
    # What the module assigns to its attributes. The graph's last outputs are the new tensors.
    assignments: list[Assignment] = field(default_factory=list)
    # What the module gives to `torch.manual_seed`, if it calls that.
    seed: int | None = None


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
    # What a call's sizes must satisfy, and those for which the graph is wrong.
    guards: list[Any] = field(default_factory=list)
    wrong_sizes: list[Sizes] = field(default_factory=list)


def _contents(value: Any) -> dict[Any, Any]:
    return opened[2] if (opened := trees.open_container(value)) else {}


def _call_flat(module: Any, outline: Outline, positional: int, leaves: list[Any]) -> list[Any]:
    owner, parts = find_owner(module), list[Any]()
    named = list(trees.build(outline.arguments, leaves, parts=parts).items())
    before = [_contents(part) for part in parts]
    with undoing_assignments(owner, module) as assignments:
        result = module(*(value for _, value in named[:positional]), **dict(named[positional:]))

    known = {id(part): trees.Given(index) for index, part in enumerate(parts)}
    flattener = trees.Flattener(known)
    outline.result = flattener.flatten(result, "")
    for index, (part, old) in enumerate(zip(parts, before, strict=True)):
        new = _contents(part)
        if list(old) != list(new) or any(old[key] is not new[key] for key in old):
            outline.changes[index] = flattener.flatten_contents(part, f"changed{index}")
    buffers = dict(getattr(owner, "named_buffers", dict)())
    replaced = {id(each.old) for each in assignments}
    kept = {id(value): name for name, value in buffers.items() if id(value) not in replaced}
    outline.buffers = {i: kept[id(x)] for i, x in enumerate(flattener.leaves) if id(x) in kept}
    outline.output_names = flattener.paths
    outline.assignments = assignments
    return flattener.leaves


def _try_flat(
    module: Any, arguments: trees.Branch, positional: int, leaves: list[Any]
) -> tuple[list[Any], list[Assignment]]:
    outline = Outline(arguments)
    return _call_flat(module, outline, positional, leaves), outline.assignments


class _Flat(torch.nn.Module):
    def __init__(self, module: Any, outline: Outline, positional: int) -> None:
        super().__init__()
        setattr(self, places.ROOT, find_owner(module))
        self._call = partial(_call_flat, module, outline, positional)
        self._list_assignments: Callable[[], list[Assignment]] = lambda: outline.assignments

    def forward(self, arguments: dict[str, Any]) -> tuple[Any, ...]:
        with Respelling():
            results = self._call(list(arguments.values()))
        return *results, *(x.new for x in self._list_assignments() if x.replaces_tensor)


def _take_assignments(captured: Captured) -> None:
    """A tensor that is replaced is written instead, unless it is neither saved nor read."""
    exported = captured.exported
    specs, nodes = exported.graph_signature.input_specs, exported.graph.find_nodes(op="placeholder")
    held = {places.without_root(s.target or ""): n for s, n in zip(specs, nodes, strict=True)}
    written: dict[int, str] = {}
    for each in reversed([x for x in captured.outline.assignments if x.replaces_tensor]):
        new, old = captured.outputs.pop(), held.get(each.path)
        fits = str(each.old.shape) == str(each.new.shape) and each.old.dtype == each.new.dtype
        if old is None or not (old.users or (each.is_saved and fits)):
            continue
        if not fits:
            raise ValueError(f"it reads '{each.path}', and gives that another shape or type")
        if (first := written.setdefault(id(each.old), each.path)) != each.path:
            raise ValueError(
                f"it assigns '{each.path}' and '{first}', which are one tensor at first"
            )
        captured.updates[old] = new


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
    if isinstance(owner := find_owner(module), torch.nn.Module):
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
    flat = _Flat(module, outline, len(args))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(_UNLIKELY_SEED)
        exported, updates = export(flat, examples, shapes)
        outline.seed = None if torch.initial_seed() == _UNLIKELY_SEED else torch.initial_seed()

    signature, graph = exported.graph_signature, exported.graph
    placeholders = graph.find_nodes(op="placeholder")
    pairs = zip(signature.output_specs, graph.output_node().args[0], strict=True)
    outputs = [value for spec, value in pairs if spec.kind == OutputKind.USER_OUTPUT]
    inputs = placeholders[len(placeholders) - len(examples) :]
    captured = Captured(exported, outline, examples, inputs, outputs, updates)
    _take_assignments(captured)
    _declare_symbols(captured, shapes)
    bounds = {symbol: (low, high) for symbol, (_, low, high) in captured.symbols.items()}
    captured.guards = find_guards(inputs, bounds)
    call = partial(_try_flat, module, tree, len(args))
    trials = Trials(
        flat, call, exported, dict(zip(inputs, examples.values(), strict=True)), updates
    )
    if not updates:
        captured.guards = trials.drop_idle_guards(captured.guards, len(outputs))
    captured.wrong_sizes = trials.find_wrong_sizes(bounds, captured.guards, len(outputs))
    sets_others = not all(each.replaces_tensor for each in outline.assignments)
    if sets_others and (paths := trials.find_hidden_state(module)):
        raise ValueError(f"its next call depends on {paths}; keep such state in buffers")
    outline.assignments = []
    return captured


def capture(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any], shapes: Any) -> Captured:
    try:
        return _capture(module, args, kwargs, shapes)
    except Exception as error:
        file, line = places.user_frame("".join(traceback.format_tb(error.__traceback__)))
        place = f"{file}:{line}" if file else "model"
        reason = f"{type(error).__name__}: {str(error).strip()}"
        raise CompileError(f"{place}: error: cannot trace the model: {reason}") from error
