"""Compiles a run of a graph's nodes, to a function of PyTorch's tensors and numbers."""

import math
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from pleat._compile import compile
from pleat._errors import CompileError
from pleat._frameworks import adopt
from pleat._function import Function
from pleat.frontends import builder as b
from pleat.frontends.torch.elements import numpy_type, torch_type
from pleat.frontends.torch.storage import memory_order
from pleat.frontends.torch.symbols import SYMBOLIC, expression, limits
from pleat.frontends.torch.translation import Translation, draw_key

Order = tuple[int, ...]
Convert = Callable[[Any], Any]


class Refused(Exception):
    def __init__(self, nodes: Collection[Node], reasons: Sequence[str]) -> None:
        self.nodes, self.reasons = nodes, reasons


def value_of(node: Node) -> Any:
    return node.meta.get("val")


def is_number(value: Any) -> bool:
    return isinstance(value, (*SYMBOLIC, bool, int, float))


def _number_type(fake: Any) -> b.DType:
    if isinstance(fake, torch.SymBool | bool):
        return b.BOOL
    return b.I64 if isinstance(fake, torch.SymInt | int) else b.F64


def is_dense(fake: torch.Tensor) -> bool:
    return memory_order(fake) is not None and not fake.is_conj() and not fake.is_neg()


def _order_of(fake: torch.Tensor) -> Order:
    """The axes as they lie in memory, so that a transposed tensor comes and goes with no copy."""
    order = memory_order(fake) or range(fake.ndim)
    long = [
        axis for axis in order if not isinstance(fake.shape[axis], int) or fake.shape[axis] != 1
    ]
    return tuple(range(fake.ndim) if long == sorted(long) else order)


def _is_plain(order: Order) -> bool:
    return order == tuple(sorted(order))


def _inverse(order: Order) -> Order:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def _sizes_in(value: Any) -> Iterator[Any]:
    for leaf in tree_leaves(value):
        numbers = leaf.shape if isinstance(leaf, torch.Tensor) else [leaf]
        yield from (number for number in numbers if isinstance(number, SYMBOLIC))


def _has_derived_size(node: Node) -> bool:
    return not all(expression(size).is_Atom for size in _sizes_in(value_of(node)))


def _lend(order: Order, tensor: torch.Tensor) -> torch.Tensor:
    return tensor.permute(order)


def _lend_size(axis: int | None, source: Any) -> torch.Tensor:
    size = source if axis is None else source.shape[axis]
    return torch.empty((size, 0), dtype=torch.uint8, device="cpu")


def _lend_number(dtype: torch.dtype, number: Any) -> torch.Tensor:
    return torch.tensor(number, dtype=dtype, device="cpu")


def _restride(order: Order, strides: Order | None, tensor: torch.Tensor) -> torch.Tensor:
    """In place, since autograd forbids writing to a view that is made in here."""
    moved = tensor.permute(order)
    return tensor.as_strided_(moved.shape, strides or moved.stride())


def _find_restriding(fake: torch.Tensor) -> Convert | None:
    """Along an axis of one element any stride would do, but a fixed shape gets PyTorch's own."""
    order, strides = _order_of(fake), fake.stride()
    if not is_dense(fake) or not all(isinstance(n, int) for n in (*strides, *fake.shape)):
        return None if _is_plain(order) else partial(_restride, _inverse(order), None)
    usual = tuple(math.prod(fake.shape[axis + 1 :]) for axis in range(fake.ndim))
    return None if strides == usual else partial(_restride, _inverse(order), strides)


class _Compiled(torch.nn.Module):
    """`arguments` make the function's from the module's, whose positions they have."""

    def __init__(
        self,
        function: Function,
        arguments: Sequence[tuple[int, Convert | None]],
        results: Sequence[Convert | None],
        is_random: bool,
    ) -> None:
        super().__init__()
        self._parts = function, arguments, results, is_random

    def forward(self, *given: Any) -> list[Any]:
        function, arguments, results, is_random = self._parts
        arrays = [convert(given[n]) if convert else given[n] for n, convert in arguments]
        made = function(*arrays, draw_key()) if is_random else function(*arrays)
        made = [made] if len(results) == 1 else made or ()
        if not arrays and not is_random:
            made = [adopt(array, torch.empty(0)) for array in made]
        return [convert(x) if convert else x for convert, x in zip(results, made, strict=True)]


class Segment:
    """Raises `Refused` with the nodes that cannot be part of it. PyTorch makes the `views` again.

    `inputs` and `outputs` are nodes, `copies` write an input, and the `absent` are None.
    """

    function: torch.nn.Module

    def __init__(self, module: GraphModule, run: Sequence[Node], views: Collection[Node]) -> None:
        members, remade = set(run), set(views)
        self.copies = [node for node in run if node.target is torch.ops.aten.copy_.default]
        self._run = run
        self.outputs = [
            node
            for node in run
            if node not in remade and node not in self.copies and value_of(node) is not None
            if any(user not in members or user in remade for user in node.users)
        ]
        self.absent = [x for x in run if x.target is operator.getitem and value_of(x) is None]
        self.inputs: list[Node] = []
        self._arguments: list[tuple[int, Convert | None]] = []
        self._results: list[Convert | None] = []
        self._translation = Translation()
        # Of each input, before its axes are put in order.
        self._declared: dict[Node, b.Tensor] = {}
        sources, inner = self._extract(module)
        try:
            with b.Graph() as graph:
                self._declare_sizes(module, sources)
                values = self._translation.run(inner, list(map(self._declare, sources)))
                self._program = self._finish(graph, values)
        except (CompileError, b.Unsupported) as error:
            raise self._blame(error) from None

    def _extract(self, module: GraphModule) -> tuple[list[Node], GraphModule]:
        """The nodes that the run reads, and the run as a functional graph of its own."""
        graph, members, copies = Graph(), set(self._run), dict[Node, Node]()
        read = dict.fromkeys(x for node in self._run for x in node.all_input_nodes)
        bodies = [x for x in read if x.op == "get_attr" and not torch.is_tensor(value_of(x))]
        sources = [x for x in read if x not in members and x not in bodies]
        # A size such as `m * n` can be checked only once its symbols are known.
        sources.sort(key=_has_derived_size)
        for source in sources:
            copies[source] = graph.placeholder(source.name)
            copies[source].meta["val"] = value_of(source)
        for node in [*bodies, *self._run]:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        for node in self.copies:
            copies[node].target = torch.ops.aten.copy.default
        graph.output([copies[node] for node in (*self.outputs, *self.copies)])
        self._originals = {copy: node for node, copy in copies.items()}
        return sources, GraphModule(module, graph)

    def _take(self, node: Node, convert: Convert | None) -> None:
        self._arguments.append((len(self.inputs), convert))
        self.inputs.append(node)

    def _declare_sizes(self, module: GraphModule, sources: Sequence[Node]) -> None:
        """Gives a value to each symbol that is known before the run starts.

        It is a size of a tensor if it can be, as the shapes of the results then follow from shapes.
        """
        symbols = self._translation.symbols
        sizes = [size for node in (*sources, *self._run) for size in _sizes_in(value_of(node))]
        needed = {symbol for size in sizes for symbol in expression(size).free_symbols}
        tensors = [x for x in sources if torch.is_tensor(value_of(x)) and not _has_derived_size(x)]
        start = min(self._run)
        earlier = [node for node in module.graph.nodes if node < start or node.op == "placeholder"]
        for node in [*tensors, *(x for x in earlier if x.op == "placeholder"), *earlier]:
            value = value_of(node)
            for axis, size in enumerate(value.shape) if torch.is_tensor(value) else [(None, value)]:
                if not isinstance(size, SYMBOLIC) or (symbol := expression(size)) not in needed:
                    continue
                needed.remove(symbol)
                interval = size.node.shape_env.var_to_range[symbol]
                if isinstance(size, torch.SymInt) and (axis is not None or interval.lower >= 0):
                    own = b.symbol(str(symbol), *limits(interval, 0, b.sizes.MAX_SIZE))
                    symbols.values[symbol] = own
                    if node not in tensors:
                        b.current().argument(str(symbol), (own, 0), b.U8)
                        self._take(node, partial(_lend_size, axis))
                else:
                    self._declare(node)

    def _declare(self, node: Node) -> Any:
        fake, symbols = value_of(node), self._translation.symbols
        if not torch.is_tensor(fake):
            if is_number(fake) and symbols.knows(fake):
                return symbols.number(fake)
            self._take(node, partial(_lend_number, torch_type(_number_type(fake))))
            return self._translation.argument(node.name, fake)
        order, shape = _order_of(fake), symbols.shape(fake)
        self._take(node, None if _is_plain(order) else partial(_lend, order))
        stored = b.current().argument(node.name, [shape[n] for n in order], numpy_type(fake.dtype))
        self._declared[node] = stored
        return b.transpose(stored, _inverse(order))

    def _finish(self, graph: b.Graph, values: Sequence[Any]) -> Any:
        graph.raise_refusals()
        tensors = []
        for node, value in zip([*self.outputs, *self.copies], values, strict=True):
            if torch.is_tensor(fake := value_of(node)):
                tensors.append(b.transpose(value, _order_of(fake)))
                self._results.append(_find_restriding(fake))
            else:
                tensors.append(b.full((), value, _number_type(fake)))
                self._results.append(torch.Tensor.item)
        count = len(self.outputs)
        del self._results[count:]
        targets = [self._declared[copy.all_input_nodes[0]] for copy in self.copies]
        return graph.finish(
            tensors[:count], updates=list(zip(targets, tensors[count:], strict=True))
        )

    def _blame(self, error: Exception) -> Refused:
        """An op is also at fault if it leaves out a result that is used, or has a refused body."""
        members, nodes, reasons = set(self._run), [], []
        for copy, reason in self._translation.refused.items():
            missing = [x for x in copy.all_input_nodes if x in self._translation.missing]
            for each in [x.all_input_nodes[0] for x in missing] or [copy]:
                nodes.append(self._originals.get(each))
                reasons.append(
                    f"{each.target}: not all its results are computed" if missing else reason
                )
        found = [node for node in nodes if node in members]
        holders = [x for x in self._run if isinstance(x.target, torch._ops.HigherOrderOperator)]
        return Refused(found or holders or self._run, reasons or [str(error).partition("\n")[0]])

    def compile(self, options: Mapping[str, Any]) -> list["Segment"]:
        """Gives the segment, unless it has nothing to do."""
        has_checks = any(not node.users for node in self._run)
        if not self.outputs and not self.copies and not has_checks:
            return []
        try:
            function = compile(self._program, **options)["main"]
        except CompileError as error:
            reason = str(error).partition("\n")[0]
            raise Refused(self._run, [f"{len(self._run)} ops, because of {reason}"]) from None
        is_random = self._translation.key is not None
        self.function = _Compiled(function, self._arguments, self._results, is_random)
        return [self]
