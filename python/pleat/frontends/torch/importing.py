"""Makes a program of a captured module: its arguments, parameters, results and updates."""

import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.export.graph_signature import InputKind
from torch.fx import Node

from pleat._program import Program
from pleat.frontends import builder as b
from pleat.frontends.builder.values import MAX_INLINE_ELEMENTS
from pleat.frontends.torch import places
from pleat.frontends.torch.capture import Captured, Outline
from pleat.frontends.torch.elements import OPAQUE, as_array, as_bytes, numpy_type
from pleat.frontends.torch.storage import memory_order
from pleat.frontends.torch.translation import MISSING, Translation


@dataclass(frozen=True)
class Output:
    """The function's result, or else the argument, of this number. A `number` leaves its tensor."""

    index: int
    is_argument: bool = False
    number: type | None = None
    # The type of a tensor that the function gives as bytes.
    opaque: torch.dtype | None = None


@dataclass
class Binding:
    """The function takes the leaves of the arguments, then the `state`, and then perhaps a key."""

    outline: Outline
    names: list[str]
    # Whether each leaf is a tensor, and not an integer.
    are_tensors: list[bool]
    # The paths of the module's tensors that it writes.
    state: list[str] = field(default_factory=list)
    is_random: bool = False
    outputs: list[Output] = field(default_factory=list)
    # The arguments whose memory a result takes.
    donated: list[int] = field(default_factory=list)
    # The order in memory of the axes of each leaf whose layout decides a result.
    layouts: dict[int, list[int]] = field(default_factory=dict)
    # The type of each argument that the function takes as bytes.
    opaque: dict[int, torch.dtype] = field(default_factory=dict)
    # The paths of each parameter, of which a tied one has several.
    weights: dict[str, list[str]] = field(default_factory=dict)


class Source:
    """Where the parameters' data comes from: the module, as it is when they are fetched."""

    def __init__(self, owner: Any, binding: Binding) -> None:
        self.owner, self._binding = owner, binding
        # What a copy in another process has in place of the module.
        self._held: dict[str, Any] = {}
        # What is fetched in place of the module's own, by path.
        self.replacements: Mapping[str, Any] = {}

    def fetch(self, path: str, constant: torch.Tensor | None) -> Any:
        if path in self.replacements:
            found = self.replacements[path]
        else:
            found = self.find(path) if constant is None else constant
        if torch.is_tensor(found):
            return as_bytes(found.detach().resolve_conj().resolve_neg())
        return found

    def find(self, path: str) -> Any:
        try:
            return operator.attrgetter(path)(self.owner)
        except AttributeError:
            return self._held.get(path)

    def list_saved(self) -> set[str]:
        return set(getattr(self.owner, "state_dict", set)())

    def __getstate__(self) -> dict[str, Any]:
        """The module stays behind. What it writes goes, and so does what no `state_dict` has."""
        paths = [*self._binding.state, *self._binding.weights.keys() - self.list_saved()]
        return vars(self) | {"owner": None, "_held": {path: self.find(path) for path in paths}}


def _ancestors(nodes: Iterable[Node]) -> set[Node]:
    found, pending = set[Node](), list(nodes)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += node.all_input_nodes
    return found


def _origin(node: Any) -> Any:
    """An op that updates a tensor has it first, and so the chain of first operands leads back."""
    while isinstance(node, Node) and node.all_input_nodes:
        node = node.all_input_nodes[0]
    return node


class _Importer:
    def __init__(self, graph: b.Graph, captured: Captured, owner: Any) -> None:
        self.graph, self.captured = graph, captured
        self.translation = Translation(places.ROOT)
        are_tensors = [isinstance(x, torch.Tensor) for x in captured.examples.values()]
        self.binding = Binding(captured.outline, list(captured.examples), are_tensors)
        self.source = Source(owner, self.binding)
        self.values: dict[Node, Any] = {}
        self.arguments: list[Node] = []

    def add_inputs(self) -> None:
        captured = self.captured
        for name, node in zip(captured.examples, captured.inputs, strict=True):
            with self.graph.at(name):
                self._add_argument(name, node)
        exported, weights = captured.exported, dict[int, Any]()
        placeholders = exported.graph.find_nodes(op="placeholder")
        held = {**exported.state_dict, **exported.constants}
        used, written = [], set[int]()
        for spec, node in zip(exported.graph_signature.input_specs, placeholders, strict=True):
            if node in self.values:
                continue
            path, tensor = places.without_root(spec.target or node.name), held.get(spec.target)
            self.values[node] = None
            if node in captured.updates:
                self._add_state(path, node)
                written.add(held[spec.target].untyped_storage().data_ptr())
            elif isinstance(tensor, torch.Tensor):
                weights.setdefault(id(tensor), []).append(path)
                used += [(node, tensor, spec.kind)] * bool(node.users)
        for node, tensor, kind in used:
            with self.graph.at(weights[id(tensor)][0]):
                try:
                    self.values[node] = self._add_weight(weights[id(tensor)], tensor, kind)
                    if tensor.numel() and tensor.untyped_storage().data_ptr() in written:
                        raise b.Unsupported("it shares memory with a tensor that is written")
                except b.Unsupported as error:
                    self.graph.refuse(f"this tensor: {error}")
                    self.values[node] = MISSING

    def _add_argument(self, name: str, node: Node) -> None:
        if (dtype := getattr(node.meta["val"], "dtype", None)) in OPAQUE:
            self.binding.opaque[len(self.arguments)] = dtype
        self.arguments.append(node)
        try:
            self.values[node] = self.translation.argument(
                name, node.meta["val"], self.captured.symbols
            )
        except b.Unsupported as error:
            self.graph.refuse(f"this argument: {error}")
            self.values[node] = MISSING

    def _add_state(self, path: str, node: Node) -> None:
        with self.graph.at(path):
            if not isinstance(self.source.find(path), torch.Tensor):
                self.graph.refuse(
                    "a write to a tensor that is neither an argument nor an attribute"
                )
            self.binding.state.append(path)
            self._add_argument(f"self.{path}", node)

    def _add_weight(self, paths: list[str], tensor: torch.Tensor, kind: InputKind) -> b.Tensor:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) and hasattr(
            tensor, "__tensor_flatten__"
        ):
            raise b.Unsupported(f"it is a {type(tensor).__name__}")
        if is_fake(tensor):
            raise b.Unsupported("it was made by an op that `torch.export` did not record")
        if tensor.layout != torch.strided or tensor.is_quantized or not tensor.is_cpu:
            raise b.Unsupported("it is no dense tensor on the CPU")
        dtype, is_attribute = numpy_type(tensor.dtype), self.source.find(paths[0]) is tensor
        if (
            kind == InputKind.CONSTANT_TENSOR
            and not is_attribute
            and tensor.numel() <= MAX_INLINE_ELEMENTS
        ):
            return b.constant(as_array(tensor))
        self.binding.weights[paths[0]] = paths
        fetch = partial(self.source.fetch, paths[0], None if is_attribute else tensor)
        return self.graph.parameter(paths[0], tensor.shape, dtype, fetch)

    def check_guards(self) -> None:
        """What PyTorch took for granted of the sizes while it traced."""
        for condition in self.captured.guards:
            try:
                self.translation.symbols.assume(condition, "the model was traced only where")
            except b.Unsupported as error:
                self.graph.refuse(f"a condition on the sizes: {error}")
        for sizes in self.captured.wrong_sizes:
            values = self.translation.symbols.values
            gaps = [b.sizes.maximum(values[s] - n, n - values[s]) for s, n in sizes.items()]
            case = " and ".join(f"{self.captured.symbols[s][0]} is {n}" for s, n in sizes.items())
            message = f"the model's code takes another path where {case}, which was not traced"
            self.graph.require(1, "<=", sum(gaps), message)

    def note_layouts(self) -> None:
        nodes = self.captured.exported.graph.nodes
        reached = _ancestors(node for node in nodes if "as_strided" in str(node.target))
        for index, (name, example) in enumerate(self.captured.examples.items()):
            if self.arguments[index] in reached and isinstance(example, torch.Tensor):
                order = memory_order(example)
                if order is None or example.storage_offset():
                    with self.graph.at(name):
                        self.graph.refuse(
                            "as_strided of an argument that is part of a larger tensor"
                        )
                self.binding.layouts[index] = order or []

    def finish(self, donated: Sequence[int]) -> Program:
        captured, binding = self.captured, self.binding
        module, nodes = (
            captured.exported.graph_module,
            [*captured.outputs, *captured.updates.values()],
        )
        module.graph.output_node().args = (tuple(nodes),)
        inputs = [self.values[node] for node in module.graph.find_nodes(op="placeholder")]
        values = self.translation.run(module, inputs)
        self.graph.raise_refusals()
        binding.is_random = self.translation.key is not None

        written = map(self.arguments.index, captured.updates)
        updates = dict(zip(written, values[len(captured.outputs) :], strict=True))
        homes = {
            place: len(binding.names) + binding.state.index(path)
            for place, path in captured.outline.buffers.items()
            if path in binding.state
        }
        self._donate([i for i in donated if i not in updates], values, homes)
        updates |= {
            index: values[place] for place, index in homes.items() if index in binding.donated
        }

        results, names = list[b.Tensor](), list[str]()
        for place, (node, value) in enumerate(zip(captured.outputs, values, strict=False)):
            fake = node.meta["val"] if isinstance(node, Node) else node
            number = _number_type(fake)
            opaque = fake.dtype if number is None and fake.dtype in OPAQUE else None
            if place in homes:
                binding.outputs.append(Output(homes[place], is_argument=True, opaque=opaque))
                continue
            binding.outputs.append(Output(len(results), number=number, opaque=opaque))
            results.append(value if number is None else b.full((), value, _NUMBER_TYPES[number]))
            names.append(captured.outline.output_names[place])
        is_named = all(name and not name.isdigit() for name in names)
        is_named = is_named and max(Counter([*names, *binding.names]).values(), default=0) <= 1
        pairs = [(self.values[self.arguments[index]], new) for index, new in updates.items()]
        return self.graph.finish(results, names if is_named else (), pairs)

    def _donate(self, offered: list[int], values: list[Any], homes: dict[int, int]) -> None:
        """A result takes the argument that it was made from, or else the first that suits."""
        for is_strict in (True, False):
            for place, node in enumerate(self.captured.outputs):
                for index in offered if place not in homes else ():
                    old, new = self.values[self.arguments[index]], values[place]
                    is_tensor = isinstance(node, Node) and isinstance(
                        node.meta["val"], torch.Tensor
                    )
                    if not is_tensor or (old.shape, old.dtype) != (new.shape, new.dtype):
                        continue
                    if not is_strict or _origin(node) is self.arguments[index]:
                        offered.remove(index)
                        homes[place] = index
                        self.binding.donated.append(index)
                        break


_NUMBER_TYPES = {bool: b.BOOL, int: b.I64, float: b.F64}


def _number_type(fake: Any) -> type | None:
    kinds = {torch.SymBool: bool, torch.SymInt: int, torch.SymFloat: float}
    return None if isinstance(fake, torch.Tensor) else kinds.get(type(fake), type(fake))


def import_captured(
    captured: Captured, owner: Any, donated: Sequence[int]
) -> tuple[Program, Binding, Source]:
    """`donated` are places among the leaves of the arguments."""
    with b.Graph() as graph:
        importer = _Importer(graph, captured, owner)
        importer.add_inputs()
        importer.check_guards()
        importer.note_layouts()
        return importer.finish(donated), importer.binding, importer.source
