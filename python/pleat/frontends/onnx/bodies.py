"""The functions by which ONNX defines some ops in terms of others."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto

from pleat.frontends.builder import Unsupported
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.values import Value, to_data


def _describe(value: Value | None) -> TypeProto:
    if value is None:
        return TypeProto()
    data = to_data(value)
    shape = [size if isinstance(size, int) else None for size in data.shape]
    return onnx.helper.make_tensor_type_proto(
        onnx.helper.np_dtype_to_tensor_dtype(data.dtype), shape
    )


def _version(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def find_body(schema: Any, node: Node, attributes: dict[str, AttributeProto]) -> FunctionProto:
    """The function may depend on the node's attributes, and on the types of its inputs."""
    inputs = ["" if value is None else f"x{place}" for place, value in enumerate(node.inputs)]
    outputs = [f"y{place}" for place in range(len(node.outputs))]
    plain = NodeProto(op_type=schema.name, domain=schema.domain, input=inputs, output=outputs)
    for name, attribute in attributes.items():
        plain.attribute.append(attribute)
        plain.attribute[-1].name = name
    types = list(map(_describe, node.inputs))
    try:
        # Inference checks the ranks and attributes, which the makers of bodies take on trust.
        if not any(attribute.HasField("g") for attribute in plain.attribute):
            named = {name: each for name, each in zip(inputs, types, strict=True) if name}
            onnx.shape_inference.infer_node_outputs(schema, plain, named)
        if schema.has_context_dependent_function:
            body = schema.get_context_dependent_function_with_opset_version(
                _version(schema.context_dependent_function_opset_versions, node.opset),
                plain.SerializeToString(),
                [each.SerializeToString() for each in types],
            )
        else:
            version = _version(schema.function_opset_versions, node.opset)
            body = schema.get_function_with_opset_version(version)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise Unsupported(" ".join(str(error).split())) from None
    function: FunctionProto = FunctionProto.FromString(body)
    if not function.node:
        raise Unsupported("ONNX does not define it for these attributes and types")
    defaults = (each.default_value for each in schema.attributes.values())
    function.attribute_proto.extend(each for each in defaults if each.type)
    return function
