"""The order of a graph's nodes, and the size of a model with its functions expanded."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from onnx import FunctionProto, GraphProto, NodeProto

from pleat.frontends.builder import Unsupported
from pleat.frontends.onnx.files import printable
from pleat.frontends.onnx.signatures import op_of, spell_op

MAX_NODES = 1_000_000
# Of graphs and functions in one another.
MAX_NESTING = 32

FunctionKey = tuple[str, str, str]


def function_key(node: NodeProto) -> FunctionKey:
    return *op_of(node), printable(node.overload)


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def _reads(node: NodeProto) -> list[str]:
    """Its inputs, and what its graphs take from around them."""
    names = list(filter(None, node.input))
    for graph in subgraphs(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in _reads(inner)]
        names += [name for name in (*used, *(o.name for o in graph.output)) if name not in own]
    return names


def schedule(
    nodes: Sequence[NodeProto], results: Iterable[str]
) -> list[tuple[NodeProto, list[str]]]:
    """The nodes that `results` need, each after those that it needs, and else in the file's order.

    With each come its outputs, of which those that nothing uses are empty.
    """
    makers: dict[str, int] = {}
    for place, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in makers:
                raise Unsupported(f"two nodes give '{printable(name)}'")
            makers[name] = place
    used, needs = set(results), dict[int, list[int]]()
    pending = [makers[name] for name in used if name in makers]
    while pending:
        if (place := pending.pop()) not in needs:
            used.update(names := _reads(nodes[place]))
            needs[place] = [makers[name] for name in names if name in makers]
            pending += needs[place]

    order: dict[int, None] = {}
    for root in sorted(needs):
        path = {root: iter(needs[root])}
        while path:
            place = next(reversed(path))
            first = next((other for other in path[place] if other not in order), None)
            if first is None:
                order[path.popitem()[0]] = None
            elif first in path:
                name = next(filter(None, nodes[first].output))
                raise Unsupported(f"'{printable(name)}' depends on itself")
            else:
                path[first] = iter(needs[first])
    return [(nodes[i], [name if name in used else "" for name in nodes[i].output]) for i in order]


def count_nodes(graph: GraphProto, functions: Mapping[FunctionKey, FunctionProto]) -> int:
    counts: dict[FunctionKey, int | None] = {}

    def count_function(key: FunctionKey, depth: int) -> int:
        if key not in counts:
            counts[key] = None
            counts[key] = count(functions[key].node, depth)
        if (total := counts[key]) is None:
            raise Unsupported(f"the function {spell_op(*key[:2])} calls itself")
        return total

    def count(nodes: Sequence[NodeProto], depth: int) -> int:
        if depth > MAX_NESTING:
            raise Unsupported(f"its graphs and functions are nested more than {MAX_NESTING} deep")
        total = len(nodes)
        for node in nodes:
            total += sum(count(inner.node, depth + 1) for inner in subgraphs(node))
            if functions and (key := function_key(node)) in functions:
                total += count_function(key, depth + 1)
        if total > MAX_NODES:
            raise Unsupported(f"with its functions expanded, it has over {MAX_NODES} nodes")
        return total

    return count(graph.node, 0)
