"""Translates a functional FX graph of ATen ops, whose nodes have fake tensors in `meta["val"]`.

>>> with builder.Graph() as graph:
...     translation = Translation()
...     inputs = [translation.argument(n.name, n.meta["val"]) for n in placeholders]
...     program = graph.finish(translation.run(module, inputs))

A value is one of the builder's tensors, a number as in `symbols.py`, or a list of values.
"""

import itertools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from pleat.frontends import builder as b
from pleat.frontends.torch import control, decomposition, ops, places
from pleat.frontends.torch.decomposition import map_leaves
from pleat.frontends.torch.elements import as_array, numpy_type
from pleat.frontends.torch.registry import Call, by_schema, find_rule
from pleat.frontends.torch.storage import Storages
from pleat.frontends.torch.symbols import SYMBOLIC, Symbols, expression, limits

__all__ = ["MISSING", "Translation", "draw_key", "live_nodes", "ops"]

# Decompositions that go deeper than this go round in a circle.
MAX_DEPTH = 24
_NUMBERS = (*SYMBOLIC, bool, int, float)


@dataclass(frozen=True)
class _Missing:
    """Stands for a value that could not be computed. `reason` is empty if that has been told."""

    reason: str = ""


MISSING = _Missing()


class _Told(Exception):
    pass


class _NoTranslation(b.Unsupported):
    def __init__(self, op: Any) -> None:
        super().__init__(f"it needs {op}, which has no translation")
        self.op = op


def draw_key() -> torch.Tensor:
    """A value for `Translation.key`, from PyTorch's own generator."""
    return torch.randint(2**32, (2,), device="cpu").to(torch.uint32)


def _fake(node: Node) -> Any:
    return node.meta.get("val")


def live_nodes(graph: torch.fx.Graph) -> list[Node]:
    live: dict[Node, None] = {}
    for node in reversed(graph.nodes):
        if isinstance(node.target, OpOverload):
            has_effect = not node.target._schema.returns or node.target._schema.is_mutable
        else:
            has_effect = node.op == "output" or isinstance(node.target, HigherOrderOperator)
        if has_effect or any(user in live for user in node.users):
            live[node] = None
    return list(reversed(live))


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


class Translation:
    """Adds to the current graph of the builder. `root` is left out of the paths of layers."""

    def __init__(self, root: str = "") -> None:
        self.symbols, self.storages = Symbols(), Storages()
        # The last argument, if any op was random. Each call needs a new `draw_key()` for it.
        self.key: b.Tensor | None = None
        # The turn of each loop around the op at hand.
        self.turns: list[b.Operand] = []
        # The nodes that could not be translated, each with the reason.
        self.refused: dict[Node, str] = {}
        # The results that were used, though their op's rule does not compute them.
        self.missing: set[Node] = set()
        self._root, self._depth, self._nesting = root, 0, 0
        self._draws = itertools.count()
        self._traces: dict[tuple[Any, str], decomposition.Trace] = {}

    def argument(self, name: str, fake: Any, declared: Mapping[Any, Any] | None = None) -> Any:
        """The next argument. A number is passed as an `int64`, a `float64` or a `bool` of rank 0.

        `declared` may have a name and the two bounds for a symbol.
        """
        graph = b.current()
        if not isinstance(fake, torch.Tensor):
            is_integer = isinstance(fake, torch.SymInt | int) and not isinstance(fake, bool)
            is_float = isinstance(fake, torch.SymFloat | float)
            dtype = b.F64 if is_float else b.I64 if is_integer else b.BOOL
            return self.conform(graph.argument(name, (), dtype), fake)
        for axis, size in enumerate(fake.shape):
            for symbol in (
                [] if self.symbols.knows(size) else self.symbols.unknown(expression(size))
            ):
                interval = size.node.shape_env.var_to_range[symbol]
                default = f"{name}.shape[{axis}]", *limits(interval, 0, b.sizes.MAX_SIZE)
                self.symbols.values[symbol] = b.symbol(*(declared or {}).get(symbol, default))
        return graph.argument(name, self.symbols.shape(fake), numpy_type(fake.dtype))

    def next_key(self) -> b.Tensor:
        """A key for the builder's random functions, which no other draw of a call has."""
        graph = b.current()
        if self.key is None:
            with graph.inside(graph.entry):
                self.key = graph.argument("random_key", (2,), b.U32)
        words = b.pick(self.key, 0, 0), b.pick(self.key, 0, 1)
        for count in (next(self._draws), *self.turns):
            words = b.threefry(words, (b.full((), count, b.U32), b.full((), 0, b.U32)))
        return b.stack(words)

    def run(self, module: GraphModule, inputs: Sequence[Any]) -> list[Any]:
        """Gives the outputs. What cannot be compiled is refused, and `Graph.finish` then raises."""
        placeholders = module.graph.find_nodes(op="placeholder")
        values = dict(zip(placeholders, inputs, strict=True))
        self._nesting += 1
        for node in live_nodes(module.graph):
            with places.at_node(node, self._root, is_nested=self._nesting > 1):
                try:
                    values[node] = self._run_node(module, node, values)
                    self.storages.note(node, values[node])
                except Exception as error:
                    values[node] = self._refuse(node, error)
        self._nesting -= 1
        outputs = values[module.graph.output_node()]
        if isinstance(outputs, _Missing):
            if self._nesting:
                raise _Told
            b.current().raise_refusals()
        return list(outputs) if isinstance(outputs, tuple | list) else [outputs]

    def _run_node(self, module: GraphModule, node: Node, values: dict[Node, Any]) -> Any:
        target: Any = node.target
        expected = _fake(node)
        if node.op == "placeholder":
            return values[node] if expected is None else self._adopt(values[node], expected)
        if node.op == "get_attr":
            held = operator.attrgetter(target)(module)
            return b.constant(as_array(held)) if isinstance(held, torch.Tensor) else held
        if isinstance(target, OpOverload):
            if not find_rule(target) and not decomposition.find_decomposition(target):
                raise _NoTranslation(target)
        elif (
            isinstance(expected, _NUMBERS)
            and self.symbols.knows(expected)
            and target is not operator.getitem
        ):
            return self.symbols.number(expected)

        def look_up(source: Node) -> Any:
            if isinstance(value := values[source], _Missing):
                self.missing.update([source] if value.reason else [])
                raise b.Unsupported(value.reason) if value.reason else _Told
            return value

        args, kwargs = map_arg((node.args, node.kwargs), look_up)
        if node.op == "output":
            return args[0]
        if target is operator.getitem:
            return args[0][args[1]]
        if isinstance(target, OpOverload):
            return self.call(
                target, (args, kwargs), map_arg((node.args, node.kwargs), _fake), expected
            )
        if isinstance(target, HigherOrderOperator) and target.name() in control.RULES:
            fakes = map_arg(node.args, _fake)
            results = control.RULES[target.name()](
                Call(self, target, fakes, expected), *args, **kwargs
            )
            return results if expected is None else self.conform(results, expected)
        raise _NoTranslation(target)

    def _refuse(self, node: Node, error: Exception) -> Any:
        """Gives something in the result's place, so that the ops after it are tried too."""
        if not isinstance(error, _Told):
            is_plain = isinstance(error, _NoTranslation) and error.op is node.target
            what = str(node.target) if isinstance(node.target, OpOverload | str) else None
            what = what or getattr(node.target, "__name__", node.name)
            if node.args and str(what).startswith("auto_functionalized"):
                what = str(node.args[0])
            self.refused[node] = f"{what}" if is_plain else f"{what}: {_first_line(error)}"
            b.current().refuse(self.refused[node])
        try:
            return MISSING if _fake(node) is None else map_leaves(_fake(node), self._invent)
        except b.Unsupported:
            return MISSING

    def _invent(self, fake: Any) -> Any:
        if not isinstance(fake, torch.Tensor):
            return self.symbols.number(fake)
        graph = b.current()
        for size in fake.shape:
            self.symbols.learn(size, graph.bind(graph.index(0)))
        shape, dtype = self.symbols.shape(fake), numpy_type(fake.dtype)
        return b.Tensor(b.full(shape, 0, dtype).name, shape, dtype)

    def call(self, op: Any, values: Any, fakes: Any, expected: Any) -> Any:
        """`values` and `fakes` are each a pair of positional and keyword arguments."""
        if op._schema.is_mutable:
            raise b.Unsupported(f"{op} changes a tensor in place")
        results = NotImplemented
        if rule := find_rule(op):
            call = Call(self, op, by_schema(op, *fakes), expected)
            results = rule(call, *by_schema(op, *values))
        if results is NotImplemented:
            results = self._decompose(op, values, fakes, expected)
        return self.conform(results, expected)

    def _decompose(self, op: Any, values: Any, fakes: Any, expected: Any) -> Any:
        spelling = decomposition.find_decomposition(op)
        if spelling is None or self._depth >= MAX_DEPTH:
            raise _NoTranslation(op)
        key = op, decomposition.signature(fakes)
        if key not in self._traces:
            self._traces[key] = decomposition.trace(spelling, fakes[0], fakes[1], expected)
        trace, given, described = self._traces[key], list[Any](), list[Any]()
        map_leaves(values, given.append)
        map_leaves(fakes, described.append)
        tensors = (x for x, f in zip(given, described, strict=True) if isinstance(f, torch.Tensor))
        known: dict[int, Any] = {}

        def remember(fake: Any, value: Any) -> None:
            if isinstance(fake, tuple | list):
                for pair in zip(fake, value, strict=True):
                    remember(*pair)
            elif isinstance(fake, torch.Tensor):
                known[id(fake)] = value
                self.storages.note_first(fake, value)

        def look_up(x: Any) -> Any:
            if not isinstance(x, torch.Tensor):
                return self.symbols.number(x)
            if id(x) not in known and not isinstance(x, FakeTensor):
                return b.constant(as_array(x))
            return known[id(x)]

        outer, self.storages = self.storages, Storages()
        self._depth += 1
        try:
            with self.symbols.scope():
                remember(trace.inputs, list(tensors))
                for step in trace.steps:
                    arguments = step.args, step.kwargs
                    looked_up = map_leaves(arguments, look_up)
                    remember(step.result, self.call(step.op, looked_up, arguments, step.result))
                for condition in trace.conditions:
                    self.symbols.assume(condition, f"{op} needs")
                return map_leaves(trace.result, look_up)
        finally:
            self.storages, self._depth = outer, self._depth - 1

    def _adopt(self, value: Any, fake: Any) -> Any:
        """The inputs of a branch or a loop have sizes of their own."""
        is_number = isinstance(fake, _NUMBERS)
        is_tensor = isinstance(fake, torch.Tensor) and isinstance(value, b.Tensor)
        return self.conform(value, fake) if is_number or is_tensor else value

    def conform(self, value: Any, fake: Any) -> Any:
        """Checks a result against what PyTorch says of it, and names its sizes as PyTorch does."""
        if fake is None:
            return None
        if value is None or isinstance(value, _Missing):
            return value or _Missing("it uses a result that is not computed")
        if isinstance(fake, tuple | list):
            return [self.conform(*pair) for pair in zip(value, fake, strict=True)]
        if isinstance(fake, _NUMBERS):
            return self._conform_number(value, fake)
        if not isinstance(fake, torch.Tensor):
            return value
        if fake.layout != torch.strided or fake.is_nested or fake.is_quantized:
            raise b.Unsupported("the result is no dense tensor")
        dtype = numpy_type(fake.dtype)
        if value.dtype not in (dtype, b.working_type(dtype)) or value.ndim != fake.ndim:
            mine, theirs = f"{value.dtype}{list(value.shape)}", f"{dtype}{list(fake.shape)}"
            raise b.Unsupported(f"its translation gives {mine}, and PyTorch {theirs}")
        shape = []
        for size, own in zip(fake.shape, value.shape, strict=True):
            self.symbols.learn(size, own)
            shape.append(self.symbols.number(size) if self.symbols.knows(size) else own)
        return b.current().retype(value.astype(dtype), shape)

    def _conform_number(self, value: Any, fake: Any) -> Any:
        if isinstance(value, b.Tensor):
            value = b.reshape(value, ())
            value = value.astype(b.F64) if b.is_float(value.dtype) else b.to_sizes(value)[0]
        self.symbols.learn(fake, value)
        if isinstance(value, b.Tensor | float) or not self.symbols.knows(fake):
            return value
        known = self.symbols.number(fake)
        b.current().require(value, "==", known, "a number is not what the model was traced with")
        return known
