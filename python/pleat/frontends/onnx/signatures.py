"""Which ops there are, and which inputs and attributes each takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import onnx
from onnx import AttributeProto, NodeProto, TensorProto
from onnx.defs import OpSchema

from pleat.frontends.builder import DType, Unsupported
from pleat.frontends.onnx.files import printable
from pleat.frontends.onnx.values import Empty, Series, Value

# Takes a `Node`, and gives a value, or a tuple with one for each output.
Handler = TypeVar("Handler", bound=Callable[..., Any])
HANDLERS: dict[tuple[str, str], Callable[..., Any]] = {}


@dataclass(frozen=True)
class Input:
    name: str
    is_required: bool
    # Inputs of one group have one type. The empty name is no group.
    group: str = ""
    types: frozenset[str] | None = None


@dataclass(frozen=True)
class Attribute:
    type: int
    default: Any = None
    is_required: bool = False


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Input, ...]
    attributes: dict[str, Attribute]
    is_variadic: bool = False

    def check_inputs(self, values: Sequence[Value | None]) -> None:
        groups: dict[str, DType] = {}
        for place in range(max(len(values), len(self.inputs) - self.is_variadic)):
            value = values[place] if place < len(values) else None
            if place >= len(self.inputs) and not self.is_variadic:
                if value is not None:
                    raise Unsupported(f"its input {place} is not supported")
                continue
            formal = self.inputs[min(place, len(self.inputs) - 1)]
            if value is None and formal.is_required:
                raise Unsupported(f"its input '{formal.name}' is missing")
            if value is None or isinstance(value, list | Series | Empty):
                continue
            dtype = value.dtype
            if formal.types is not None and not formal.types & _spellings(dtype):
                raise Unsupported(f"its input '{formal.name}' cannot be a tensor of {dtype}")
            if formal.group and (other := groups.setdefault(formal.group, dtype)) != dtype:
                raise Unsupported(f"its input '{formal.name}' is of {dtype}, and not of {other}")

    def read_attributes(self, given: dict[str, AttributeProto]) -> dict[str, Any]:
        """All that the op has, with `None` for those that have no value."""
        if unknown := given.keys() - self.attributes.keys():
            raise Unsupported(f"its attribute '{min(unknown)}' is not supported")
        values = {}
        for name, formal in self.attributes.items():
            if name not in given and formal.is_required:
                raise Unsupported(f"its attribute '{name}' is missing")
            if name in given and given[name].type != formal.type:
                kind = AttributeProto.AttributeType.Name(formal.type)
                raise Unsupported(f"its attribute '{name}' is not of the type {kind}")
            values[name] = _attribute_value(given[name]) if name in given else formal.default
        return values


_DECLARED: dict[tuple[str, str], Signature] = {}


@lru_cache
def _spellings(dtype: DType) -> frozenset[str]:
    name = TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(dtype)).lower()
    return frozenset([f"tensor({name})", f"optional(tensor({name}))"])


def _attribute_value(attribute: AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRINGS:
        return list(map(printable, value))
    return printable(value) if attribute.type == AttributeProto.STRING else value


def op(*names: str) -> Callable[[Handler], Handler]:
    """Maps ops of the standard, in all their versions."""

    def register(handler: Handler) -> Handler:
        HANDLERS.update({("", name): handler for name in names})
        return handler

    return register


def extension(spelled: str, inputs: str, **attributes: Any) -> Callable[[Handler], Handler]:
    """Maps an op that has no schema in ONNX.

    `inputs` are names, with `?` after an optional one and `...` after a last one that repeats. An
    attribute is given by its default, or else by its type in Python. Any other input or attribute
    is refused.
    """
    kinds = {int: AttributeProto.INT, float: AttributeProto.FLOAT, str: AttributeProto.STRING}
    kinds |= {list[int]: AttributeProto.INTS, list[float]: AttributeProto.FLOATS}
    kinds |= {list[str]: AttributeProto.STRINGS}
    signature = Signature(
        tuple(Input(word.rstrip("?."), not word.endswith("?")) for word in inputs.split()),
        {
            name: Attribute(kinds[given])
            if given in kinds
            else Attribute(kinds[type(given)], given)
            for name, given in attributes.items()
        },
        is_variadic=inputs.endswith("..."),
    )

    def register(handler: Handler) -> Handler:
        domain, _, name = spelled.rpartition(".")
        HANDLERS[domain, name], _DECLARED[domain, name] = handler, signature
        return handler

    return register


def plain_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else printable(domain)


def op_of(node: NodeProto) -> tuple[str, str]:
    return plain_domain(node.domain), printable(node.op_type)


def spell_op(domain: str, name: str) -> str:
    return f"{domain}.{name}" if domain else name


def has_body(schema: OpSchema | None) -> bool:
    return schema is not None and bool(schema.has_function or schema.has_context_dependent_function)


@lru_cache(1024)
def find_schema(domain: str, name: str, opset: int) -> OpSchema | None:
    """Before an op's first version that one serves, as ONNX Runtime wrote some ops early."""
    if not onnx.defs.has(name, domain):
        return None
    latest = onnx.defs.get_schema(name, domain).since_version
    versions = range(min(max(opset, 1), latest), latest + 1)
    return onnx.defs.get_schema(
        name, next(v for v in versions if onnx.defs.has(name, v, domain)), domain
    )


@lru_cache(1024)
def find_signature(domain: str, name: str, opset: int) -> Signature | None:
    """None if the op is not supported."""
    if (domain, name) in _DECLARED:
        return _DECLARED[domain, name]
    schema = find_schema(domain, name, opset)
    if schema is None or not ((domain, name) in HANDLERS or has_body(schema)):
        return None
    option = OpSchema.FormalParameterOption
    inputs = tuple(
        Input(
            each.name,
            each.option != option.Optional,
            each.type_str if each.is_homogeneous else "",
            frozenset(each.types),
        )
        for each in schema.inputs
    )
    attributes = {
        key: Attribute(int(each.type), _attribute_value(each.default_value), each.required)
        for key, each in schema.attributes.items()
    }
    is_variadic = any(each.option == option.Variadic for each in schema.inputs)
    return Signature(inputs, attributes, is_variadic)
