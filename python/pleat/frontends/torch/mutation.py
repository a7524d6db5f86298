"""Makes the usual ops in place, such as `relu_`, functional without tracing the model again."""

from collections import defaultdict
from functools import cache
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from pleat.frontends.torch.registry import by_schema
from pleat.frontends.torch.storage import storage_of

# These change their running statistics, which their schemas do not say, if the named flag is set.
_NORMS = {
    "_batch_norm_impl_index": "training",
    "batch_norm": "training",
    "instance_norm": "use_input_stats",
    "native_batch_norm": "training",
}


def _argument_types(op: Any) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in op._schema.arguments]


@cache
def _functional_twin(op: Any) -> Any:
    name = op.overloadpacket.__name__
    if op.namespace != "aten" or (torch.Tag.inplace_view in op.tags and name != "detach_"):
        return None
    plain = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
    if plain == name or not hasattr(torch.ops.aten, plain):
        return None
    packet = getattr(torch.ops.aten, plain)
    twins = (getattr(packet, overload) for overload in packet.overloads())
    return next((twin for twin in twins if _argument_types(twin) == _argument_types(op)), None)


def _mutates_unannounced(node: Node) -> bool:
    op: Any = node.target
    name = op.overloadpacket.__name__
    if name not in _NORMS:
        return torch.Tag.maybe_aliasing_or_mutating in op.tags and name.startswith("fused_moving")
    names = (each.name for each in op._schema.arguments)
    given = dict(zip(names, by_schema(op, node.args, node.kwargs), strict=True))
    return bool(given[_NORMS[name]]) and given["running_mean"] is not None


def _keeps_type(twin: Any, node: Node) -> bool:
    """An op in place converts its result to the type of the tensor that it writes."""
    args, kwargs = map_arg((node.args, node.kwargs), lambda source: source.meta["val"])
    with args[0].fake_mode:
        return bool(twin(*args, **kwargs).dtype == args[0].dtype)


def _rewrites(graph: torch.fx.Graph, updates: dict[Node, Node] | None) -> dict[Node, Any] | None:
    """An op in place is its functional twin if nothing else sees the memory afterwards."""
    position = {node: place for place, node in enumerate(graph.nodes)}
    sharers, rewrites = defaultdict[Any, list[Node]](list), {}
    for node in graph.nodes:
        if isinstance(op := node.target, OpOverload) and _mutates_unannounced(node):
            return None
        if isinstance(op, OpOverload) and op._schema.is_mutable:
            twin = _functional_twin(op)
            if twin is None or not isinstance(node.meta.get("val"), torch.Tensor):
                return None
            earlier = sharers[storage_of(node.meta["val"])]
            uses = (position[user] for other in earlier for user in other.users)
            if max(uses, default=-1) != position[node] or not _keeps_type(twin, node):
                return None
            owner = earlier[0]
            if owner.op != "call_function":
                is_alone = all(other.op == "call_function" for other in earlier[1:] if other.users)
                if updates is None or not is_alone or node.args[0] is not updates.get(owner, owner):
                    return None
                updates[owner] = node
            rewrites[node] = twin
        for fake in tree_leaves(node.meta.get("val")) if node.users or node in rewrites else ():
            if isinstance(fake, torch.Tensor) and fake.layout == torch.strided:
                sharers[storage_of(fake)].append(node)
    return rewrites


def make_functional(module: GraphModule) -> dict[Node, Node] | None:
    """Gives the last value of each input that is written, or None if PyTorch has to do the job."""
    updates: dict[Node, Node] = {}
    found = [
        _rewrites(each.graph, updates if each is module else None)
        for each in module.modules()
        if isinstance(each, GraphModule)
    ]
    if None in found:
        return None
    for node, twin in (pair for rewrites in found if rewrites for pair in rewrites.items()):
        node.target, node.meta["was_in_place"] = twin, True
    return updates
