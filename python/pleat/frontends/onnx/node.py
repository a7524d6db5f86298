"""A node, as the mapping of its op sees it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from onnx import GraphProto

from pleat._types import Array
from pleat.frontends import builder as b
from pleat.frontends.builder import DType, Operand, Size, Tensor, Unsupported
from pleat.frontends.onnx.signatures import Signature
from pleat.frontends.onnx.storage import Storage
from pleat.frontends.onnx.values import (
    MAX_KNOWN,
    Data,
    Known,
    Value,
    Weight,
    element_type,
    to_data,
    to_sizes,
    to_tensor,
)

# The place of an input, or a name. That may be an attribute's too, since many became inputs.
Key = int | str
Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Node:
    op: str
    opset: int
    signature: Signature
    inputs: list[Value | None]
    attr: dict[str, Any]
    # Their names, which are empty for those that nothing uses.
    outputs: list[str]
    storage: Storage
    # Imports a graph of this node's, with these arguments.
    run: Callable[[GraphProto, Sequence[Value]], list[Value]]

    def value(self, key: Key) -> Value | None:
        if isinstance(key, str):
            if (given := self.attr.get(key)) is not None:
                array = np.array(given)
                return Known(array, array.dtype)
            names = [formal.name for formal in self.signature.inputs]
            key = names.index(key) if key in names else len(self.inputs)
        return self.inputs[key] if key < len(self.inputs) else None

    def has(self, key: Key) -> bool:
        return self.value(key) is not None

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def __getitem__(self, key: Key) -> Tensor:
        return to_tensor(self.value(key))

    def get(self, key: Key) -> Tensor | None:
        return self[key] if self.has(key) else None

    def tensors(self) -> list[Tensor]:
        return list(map(to_tensor, self.inputs))

    def data(self, key: Key) -> Data:
        return to_data(self.value(key))

    def constant(self, key: Key, limit: int = MAX_KNOWN) -> Array | None:
        """The elements, if they are known. A short weight then counts as structure."""
        value = self.value(key)
        if isinstance(value, Weight) and math.prod(value.shape) <= limit:
            return value.fetch()
        return value.elements if isinstance(value, Known) and not value.is_symbolic else None

    def number(self, key: Key, default: Operand = 0) -> Operand:
        """An input of one element, as a number or else as a tensor of rank 0."""
        if not self.has(key):
            return default
        elements = self.constant(key)
        if elements is not None and elements.size == 1:
            number: Operand = elements.item()
            return number
        return b.reshape(self[key], ())

    def sizes(self, key: Key, default: Sequence[Size] = ()) -> list[Size]:
        return to_sizes(self.value(key)) if self.has(key) else list(default)

    def size(self, key: Key, default: Size = 0) -> Size:
        if len(found := self.sizes(key, [default])) != 1:
            raise Unsupported(f"'{key}' is not one number")
        return found[0]

    def extents(self, key: Key) -> list[Size]:
        """Sizes that are checked not to be negative."""
        return [b.as_extent(size) for size in self.sizes(key)]

    def integers(self, key: Key, default: Sequence[int] = ()) -> list[int]:
        found = self.sizes(key, default)
        if not all(isinstance(each, int) for each in found):
            raise Unsupported(f"'{key}' must be known when the model is compiled")
        return list(map(int, found))

    def integer(self, key: Key, default: int = 0) -> int:
        self.size(key, default)
        return self.integers(key, [default])[0]

    def choice(self, name: str, meanings: Mapping[Any, Choice]) -> Choice:
        if self.attr[name] not in meanings:
            raise Unsupported(f"'{name}' cannot be {self.attr[name]!r}")
        return meanings[self.attr[name]]

    def one_of(self, name: str, *allowed: Any) -> Any:
        return self.choice(name, {each: each for each in allowed})

    def dtype(self, name: str, default: DType) -> DType:
        code = self.attr.get(name)
        return element_type(code) if code else default
