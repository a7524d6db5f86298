"""Walks a model's graphs and functions, and hands each node to the mapping of its op."""

from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from pleat._program import Program
from pleat.frontends import builder as b
from pleat.frontends.builder import Size, Tensor, Unsupported
from pleat.frontends.onnx.bodies import find_body
from pleat.frontends.onnx.files import File, fault, printable
from pleat.frontends.onnx.folding import fold
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.reader import read_model
from pleat.frontends.onnx.signatures import (
    HANDLERS,
    find_schema,
    find_signature,
    op_of,
    plain_domain,
    spell_op,
)
from pleat.frontends.onnx.storage import Storage
from pleat.frontends.onnx.structure import (
    MAX_NESTING,
    count_nodes,
    function_key,
    schedule,
    subgraphs,
)
from pleat.frontends.onnx.values import Value, check_shape, element_type, to_tensor, within_limits

# The body of a loop is imported a few times, or once for each turn, and so on in nested loops.
VISITS_PER_NODE, SPARE_VISITS = 16, 20_000
# Exporters give these names to sizes that have nothing to do with each other.
_NAMELESS = ("", "?", "*", "-1", "None", "unknown", "dynamic")
# What a mapping raises for lists of the wrong length, ranks that are too low and the like.
_MALFORMED = (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)


class _Abandoned(Exception):
    """Something that this needs was refused already."""


@dataclass(frozen=True)
class _Scope:
    opsets: dict[str, int]
    # Besides values there are initializers that are not loaded yet, and `_Abandoned`.
    names: ChainMap[str, Any] = field(default_factory=ChainMap)
    # Those of the function around.
    attributes: dict[str, AttributeProto] = field(default_factory=dict)
    caller: str = ""
    # The nodes of ONNX's own functions go by the name of their caller.
    is_standard: bool = False
    depth: int = 0

    def place_of(self, node: NodeProto) -> str:
        if self.is_standard:
            return self.caller
        own = printable(node.name or next(filter(None, node.output), node.op_type))
        return f"{self.caller}/{own}" if self.caller else own

    def attributes_of(self, node: NodeProto) -> dict[str, AttributeProto]:
        found = {
            printable(each.name): self.attributes.get(printable(each.ref_attr_name))
            if each.ref_attr_name
            else each
            for each in node.attribute
        }
        return {name: each for name, each in found.items() if each is not None}

    def opset_of(self, domain: str) -> int:
        return self.opsets.get(domain, 1)


def _opsets(owner: ModelProto | FunctionProto) -> dict[str, int]:
    return {plain_domain(each.domain): each.version for each in owner.opset_import}


def _initializers(graph: GraphProto) -> dict[str, Any]:
    sparse = {each.values.name: each for each in graph.sparse_initializer}
    return {**sparse, **{each.name: each for each in graph.initializer}}


class _Importer:
    def __init__(self, file: File, model: ModelProto, graph: b.Graph, lows: dict[str, int]) -> None:
        self.file, self.model, self.graph, self.storage = file, model, graph, Storage(file)
        self.functions = {
            (plain_domain(each.domain), printable(each.name), printable(each.overload)): each
            for each in model.functions
        }
        self.visits = SPARE_VISITS + VISITS_PER_NODE * count_nodes(model.graph, self.functions)
        self.lows, self.symbols = lows, dict[str, b.Symbolic]()

    def import_main(self) -> Program:
        main, opsets = self.model.graph, _opsets(self.model)
        newest = onnx.defs.onnx_opset_version()
        if not opsets:
            raise Unsupported("it names no opset")
        if not 1 <= opsets.get("", newest) <= newest:
            raise Unsupported(f"its opset is {opsets['']}, and not 1 to {newest}")
        if not main.output:
            raise Unsupported("its graph has no outputs")
        if len({each.name for each in main.input}) < len(main.input):
            raise Unsupported("two of its inputs have one name")
        scope = _Scope(opsets, ChainMap(_initializers(main)))
        for each in main.input:
            if each.name not in scope.names:
                scope.names[each.name] = self._attempt("the input", each.name, self._argument, each)
        names = [each.name for each in main.output]
        self._run(main.node, names, scope)
        results = [
            self._attempt("the output", name, lambda n: to_tensor(self._find(n, scope)), name)
            for name in names
        ]
        program = self.graph.finish(results, list(map(printable, names)))
        return Program(program.text, program.weights, self.storage.constants)

    def _attempt(self, what: str, name: str, make: Any, source: Any) -> Any:
        with self.graph.at(printable(name)):
            try:
                return make(source)
            except Unsupported as error:
                self.graph.refuse(f"{what}: {error}")
            except _Abandoned:
                pass
        return _Abandoned

    def _argument(self, info: onnx.ValueInfoProto) -> Tensor:
        kind = (
            info.type.optional_type.elem_type if info.type.HasField("optional_type") else info.type
        )
        if not kind.HasField("tensor_type"):
            raise Unsupported("it is no tensor")
        if not kind.tensor_type.HasField("shape"):
            raise Unsupported("its rank is not declared")
        shape: list[Size] = []
        for axis, dimension in enumerate(kind.tensor_type.shape.dim):
            if dimension.HasField("dim_value") and dimension.dim_value != -1:
                shape.append(dimension.dim_value)
                continue
            if (name := printable(dimension.dim_param)) in _NAMELESS:
                name = f"{printable(info.name)}.shape[{axis}]"
            shape.append(self.symbols.setdefault(name, b.symbol(name, self.lows.get(name, 0))))
        check_shape(shape)
        dtype = element_type(kind.tensor_type.elem_type)
        return self.graph.argument(printable(info.name), shape, dtype)

    def _find(self, name: str, scope: _Scope) -> Value:
        if (found := scope.names.get(name)) is None:
            raise Unsupported(f"nothing gives '{printable(name)}'")
        if found is _Abandoned:
            raise _Abandoned
        if isinstance(found, onnx.TensorProto):
            return self.storage.load(found, name, is_initializer=True)
        if isinstance(found, onnx.SparseTensorProto):
            return self.storage.load_sparse(found, name)
        value: Value = found
        return value

    def _run(self, nodes: Sequence[NodeProto], results: Iterable[str], scope: _Scope) -> None:
        if scope.depth > 2 * MAX_NESTING:
            raise Unsupported("its graphs and functions are nested too deeply")
        self.visits -= 0 if scope.is_standard else len(nodes) + 1
        if self.visits < 0:
            raise fault(self.file.path, "its loops are nested too deeply, or too long to unroll")
        for node, outputs in schedule(nodes, results):
            scope.names.update(dict.fromkeys(filter(None, outputs), _Abandoned))
            with self.graph.at(scope.place_of(node)):
                try:
                    self._visit(node, outputs, scope)
                except _Abandoned:
                    self._survey(node, scope)
                except (Unsupported, *_MALFORMED) as error:
                    why = error if isinstance(error, Unsupported) else f"it is malformed ({error})"
                    self.graph.refuse(f"{spell_op(*op_of(node))}: {why}")
                    self._survey(node, scope)

    def _survey(self, node: NodeProto, scope: _Scope) -> None:
        """Refuses the unknown ops in a node that cannot be imported, so that the list is whole."""
        (domain, name), place = op_of(node), scope.place_of(node)
        inner = [(each, scope) for graph in subgraphs(node) for each in graph.node]
        if function := self.functions.get(function_key(node)):
            called = replace(scope, opsets=scope.opsets | _opsets(function), caller=place)
            inner += [(each, called) for each in function.node]
        elif not find_signature(domain, name, scope.opset_of(domain)):
            with self.graph.at(place):
                self.graph.refuse(f"{spell_op(domain, name)}: the op is not supported")
        for each, around in inner:
            self._survey(each, around)

    def _visit(self, proto: NodeProto, outputs: list[str], scope: _Scope) -> None:
        domain, name = op_of(proto)
        function = self.functions.get(function_key(proto))
        signature = find_signature(domain, name, opset := scope.opset_of(domain))
        if not function and not signature:
            raise _Abandoned
        # A function's input that its caller left out has the value None.
        inputs = [
            None if not each or scope.names.get(each, 0) is None else self._find(each, scope)
            for each in proto.input
        ]
        attributes = scope.attributes_of(proto)
        callee = replace(scope, caller=scope.place_of(proto), depth=scope.depth + 1)
        if function:
            callee = replace(callee, names=ChainMap())
            results: Any = self._call(function, inputs, attributes, outputs, callee)
        elif signature:
            signature.check_inputs(inputs)
            values, run = signature.read_attributes(attributes), partial(self._run_graph, scope)
            node = Node(name, opset, signature, inputs, values, outputs, self.storage, run)
            if handler := HANDLERS.get((domain, name)):
                results = fold(node, handler) if not domain else None
                results = handler(node) if results is None else results
            else:
                body = find_body(find_schema(domain, name, opset), node, attributes)
                callee = replace(callee, names=scope.names.new_child(), is_standard=True)
                results = self._call(body, inputs, attributes, outputs, callee)
        results = results if isinstance(results, tuple) else (results,)
        for place, output in enumerate(outputs):
            if output and (place >= len(results) or results[place] is None):
                raise Unsupported(f"its output {place} is not supported")
            if output:
                scope.names[output] = within_limits(results[place])

    def _call(
        self,
        function: FunctionProto,
        inputs: list[Value | None],
        attributes: dict[str, AttributeProto],
        outputs: list[str],
        scope: _Scope,
    ) -> tuple[Value | None, ...]:
        if len(inputs) > len(function.input):
            raise Unsupported(f"it takes {len(function.input)} inputs, and has {len(inputs)}")
        defaults = {printable(each.name): each for each in function.attribute_proto}
        opsets = scope.opsets | _opsets(function)
        scope = replace(scope, opsets=opsets, attributes=defaults | attributes)
        scope.names.update(dict.fromkeys(function.input))
        scope.names.update(zip(function.input, inputs, strict=False))
        wanted = [
            name if used else "" for name, used in zip(function.output, outputs, strict=False)
        ]
        self._run(function.node, wanted, scope)
        return tuple(self._find(name, scope) if name else None for name in wanted)

    def _run_graph(self, outer: _Scope, graph: GraphProto, inputs: Sequence[Value]) -> list[Value]:
        names = _initializers(graph)
        formal = [each.name for each in graph.input]
        if len(formal) != len(inputs):
            formal = [name for name in formal if name not in names]
        if len(formal) != len(inputs):
            raise Unsupported(f"its graph takes {len(formal)} inputs, and not {len(inputs)}")
        names.update(zip(formal, inputs, strict=True))
        scope = replace(outer, names=outer.names.new_child(names), depth=outer.depth + 1)
        results = [each.name for each in graph.output]
        self._run(graph.node, results, scope)
        return [self._find(name, scope) for name in results]


def _import_once(
    file: File, model: ModelProto, lows: dict[str, int]
) -> tuple[Program, dict[str, int]]:
    """Also gives the least values of the inputs' sizes with which a call can succeed."""
    with b.Graph() as graph:
        try:
            program = (importer := _Importer(file, model, graph, lows)).import_main()
        except Unsupported as error:
            raise fault(file.path, f"cannot compile the model: {error}") from None
    checked = {b.sizes.of_atom(symbol): low for symbol, low in graph.checked_lows.items()}
    return program, {name: checked[s] for name, s in importer.symbols.items() if s in checked}


def import_file(file: File) -> Program:
    model = read_model(file)
    program, lows = _import_once(file, model, {})
    # Sizes such as `max(length - 1, 0)` vanish once a length is known not to be 0.
    return _import_once(file, model, lows)[0] if lows else program
