"""Cuts a graph of AOTAutograd's into runs that Pleat compiles, and the ops between them.

The ops keep their order, and so do their effects. Parameters are arguments like any other.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from pleat.frontends.torch.decomposition import find_decomposition
from pleat.frontends.torch.registry import find_rule
from pleat.frontends.torch.segment import Refused, Segment, is_dense, is_number, value_of
from pleat.frontends.torch.storage import storage_of

COPY = torch.ops.aten.copy_.default


def foresee_refusals(module: GraphModule) -> list[str]:
    """The ops that have no translation for any arguments."""
    ops = (node.target for node in module.graph.nodes if isinstance(node.target, OpOverload))
    ops = (op for op in ops if not op._schema.is_mutable)
    return [str(op) for op in ops if not find_rule(op) and not find_decomposition(op)]


def _tensors(node: Node) -> list[torch.Tensor]:
    return [x for x in tree_leaves(value_of(node)) if isinstance(x, torch.Tensor)]


def _is_foreign(node: Node) -> bool:
    """Whether a node's value is something that a compiled function cannot take or give."""
    if node.op == "get_attr" and not _tensors(node):
        return False
    leaves = [x for x in tree_leaves(value_of(node)) if x is not None and not is_number(x)]
    return not all(
        isinstance(x, torch.Tensor) and x.device.type == "cpu" and x.layout == torch.strided
        for x in leaves
    )


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.all_input_nodes[0])
    op = node.target
    return isinstance(op, OpOverload) and (op.is_view or op is torch.ops.aten._unsafe_view.default)


def _find_last_views(nodes: Sequence[Node]) -> list[Node]:
    """Views that the graph gives as results. PyTorch makes them, with the memory that they share.

    A view that is the only way to see a new tensor, and sees all of it, needs no such care.
    """
    [output] = [node for node in nodes if node.op == "output"]
    results = output.all_input_nodes
    given = [*results, *(node for node in nodes if node.op in ("placeholder", "get_attr"))]
    owners: dict[Any, set[Node]] = {}
    for node in given:
        for x in _tensors(node) if not _is_foreign(node) else ():
            owners.setdefault(storage_of(x), set()).add(node)
    found: set[Node] = set()
    for node in filter(_is_view, results):
        x = value_of(node)
        if _is_foreign(node) or not is_dense(x) or len(owners[storage_of(x)]) > 1:
            while _is_view(node):
                found.add(node)
                node = node.all_input_nodes[0]
    return [node for node in nodes if node in found]


def _can_update(copy: Node, position: Mapping[Node, int], run: Sequence[Node]) -> bool:
    """Whether a run can write an input in place: it must see that memory as nothing else."""
    target = copy.all_input_nodes[0]
    if target.op != "placeholder" or not is_dense(value_of(target)):
        return False
    memory = storage_of(value_of(target))
    members = set(run)
    for node in (each for each in position if each.op != "output" and each is not copy):
        if any(storage_of(x) == memory for x in _tensors(node) if x.layout == torch.strided):
            if node is not target and node not in members:
                return False
            if any(position[user] > position[copy] for user in node.users if user.op != "output"):
                return False
    return all(user.op == "output" for user in copy.users)


def _cut(nodes: Sequence[Node], eager: set[Node]) -> list[list[Node]]:
    """Runs of nodes, of which the even ones are compiled. A tuple's parts stay with it."""
    runs: list[list[Node]] = [[]]
    place: dict[Node, int] = {}
    for node in nodes:
        if node.target is operator.getitem and node.all_input_nodes[0] in place:
            place[node] = place[node.all_input_nodes[0]]
        else:
            if (node in eager) == bool(len(runs) % 2):
                runs.append([])
            place[node] = len(runs) - 1
        runs[place[node]].append(node)
    return runs


def _plan(module: GraphModule, options: Mapping[str, Any]) -> tuple[list[Any], list[str]]:
    """Gives the steps, each a node or a `Segment`, and why ops are left to PyTorch."""
    nodes = list(module.graph.nodes)
    position = {node: place for place, node in enumerate(nodes)}
    views = _find_last_views(nodes)
    computed = [node for node in nodes if node.op not in ("placeholder", "get_attr", "output")]
    eager = {n for n in computed if any(map(_is_foreign, [n, *n.all_input_nodes]))}
    reasons = [f"{n.target}: it is not on dense tensors of the CPU" for n in computed if n in eager]
    # These only write what has been computed, and are not worth a word.
    eager.update(
        node
        for node in computed
        if node.target is not COPY and getattr(node.target, "_schema", None) is not None
        if node.target._schema.is_mutable
    )
    done: dict[tuple[Node, ...], Segment] = {}
    while True:
        runs, count = _cut(computed, eager), len(eager)
        for run in runs[::2]:
            eager.update(n for n in run if n.target is COPY and not _can_update(n, position, run))
        for run in filter(None, runs[::2]) if len(eager) == count else ():
            try:
                if tuple(run) not in done:
                    done[tuple(run)] = Segment(module, run, views)
            except Refused as refusal:
                eager.update(refusal.nodes)
                reasons += refusal.reasons
        if len(eager) == count:
            break
    steps: list[Any] = []
    for place, run in enumerate(runs):
        try:
            steps += run if place % 2 or not run else done[tuple(run)].compile(options)
        except Refused as refusal:
            steps += run
            reasons += refusal.reasons
    return [*steps, *views], reasons


def partition(module: GraphModule, options: Mapping[str, Any]) -> tuple[GraphModule, list[str]]:
    """Gives a module that does the same, and why it leaves some ops to PyTorch."""
    steps, reasons = _plan(module, options)
    graph, copies = Graph(), dict[Node, Any]()

    def find(node: Node) -> Any:
        """Inputs, attributes, and views that no segment gives are made when they are needed."""
        if node not in copies:
            copies[node] = graph.node_copy(node, find)
        return copies[node]

    for step in [*module.graph.find_nodes(op="placeholder"), *steps]:
        if isinstance(step, Node):
            find(step)
            continue
        name = f"pleat_{len(graph.nodes)}"
        module.add_submodule(name, step.function)
        call = graph.call_module(name, tuple(map(find, step.inputs)))
        for place, node in enumerate(step.outputs):
            copies[node] = graph.call_function(operator.getitem, (call, place))
        copies.update(dict.fromkeys(step.absent))
        copies.update({copy: find(copy.all_input_nodes[0]) for copy in step.copies})
    find(module.graph.output_node())
    return GraphModule(module, graph), reasons
