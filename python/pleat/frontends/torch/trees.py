"""Takes arguments and results apart into tensors, and puts them together again.

Besides PyTorch's pytrees, any plain Python object is a container of its attributes. So a dataclass
or a key-value cache needs no registration.
"""

import copy
import copyreg
import enum
import types
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from pleat._errors import OperandError
from pleat.frontends.torch.symbols import SYMBOLIC

_COPIED = (np.ndarray, set, bytearray)
_CONSTANTS = (
    *(types.NoneType, types.EllipsisType, int, float, complex, str, bytes, slice, range, frozenset),
    *(enum.Enum, type, types.FunctionType, types.BuiltinFunctionType, types.MethodType),
    *(np.generic, np.dtype, torch.dtype, torch.device, torch.layout, torch.memory_format),
    *_COPIED,
)


@dataclass(frozen=True)
class Leaf:
    """A tensor or a symbolic number, by its place among those of its tree."""

    index: int


@dataclass(frozen=True)
class Given:
    """A part of the arguments itself, by its place in the order of `build` and `match`."""

    index: int


@dataclass(frozen=True)
class Constant:
    value: Any


@dataclass(frozen=True)
class Branch:
    kind: type
    # The registered node and its context, if it is a pytree.
    node: Any
    context: Any
    children: dict[Any, "Tree"]

    def __reduce__(self) -> tuple[Any, ...]:
        """A node's functions may be lambdas, so another process looks it up again."""
        return _revive, (self.kind, self.node and self.node.type, self.context, self.children)


def _revive(kind: type, registered: Any, context: Any, children: dict[Any, "Tree"]) -> Branch:
    return Branch(kind, registered and pytree.SUPPORTED_NODES[registered], context, children)


Tree = Leaf | Given | Constant | Branch


def _attributes(value: Any) -> dict[str, Any]:
    slots = copyreg._slotnames(type(value))  # type: ignore[attr-defined]
    held = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return held | getattr(value, "__dict__", {})


def is_plain(value: Any) -> bool:
    """Whether an object is no more than its attributes."""
    create: Any = type(value).__new__
    is_usual = create in (object.__new__, types.SimpleNamespace.__new__)
    return is_usual and not isinstance(value, (*_CONSTANTS, torch.nn.Module))


def open_container(value: Any) -> tuple[Any, Any, dict[Any, Any]] | None:
    """The registered node, its context and the children by their keys."""
    if type(value) is dict:
        return None, None, dict(value)
    if type(value) is torch.Size:
        return None, None, dict(enumerate(value))
    if node := pytree.SUPPORTED_NODES.get(pytree._get_node_type(value)):
        children, context = node.flatten_fn(value)
        keys = list(value if isinstance(value, Mapping) else getattr(value, "_fields", ()))
        keys = keys if len(keys) == len(children) else list(range(len(children)))
        return node, context, dict(zip(keys, children, strict=True))
    return (None, None, _attributes(value)) if is_plain(value) else None


def child_path(path: str, key: Any) -> str:
    if not path:
        return str(key)
    return f"{path}.{key}" if isinstance(key, str) else f"{path}[{key!r}]"


class Flattener:
    """`is_leaf` may make leaves of other values than tensors. `known` has trees by identity."""

    def __init__(
        self,
        known: Mapping[int, Tree] | None = None,
        is_leaf: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self.leaves: list[Any] = []
        self.paths: list[str] = []
        self._known, self._is_leaf = known or {}, is_leaf

    def flatten(self, value: Any, path: str) -> Tree:
        if id(value) in self._known:
            return self._known[id(value)]
        if isinstance(value, (torch.Tensor, *SYMBOLIC)) or self._is_leaf(path):
            self.leaves.append(value)
            self.paths.append(path)
            return Leaf(len(self.leaves) - 1)
        return self.flatten_contents(value, path)

    def flatten_contents(self, value: Any, path: str) -> Tree:
        if (opened := open_container(value)) is None:
            if not isinstance(value, _CONSTANTS):
                raise TypeError(f"'{path}' is a {type(value).__name__}, which cannot be passed")
            return Constant(copy.copy(value) if isinstance(value, _COPIED) else value)
        node, context, children = opened
        trees = {key: self.flatten(child, child_path(path, key)) for key, child in children.items()}
        return Branch(type(value), node, context, trees)


def _assemble(branch: Branch, children: dict[Any, Any]) -> Any:
    if branch.node:
        return branch.node.unflatten_fn(list(children.values()), branch.context)
    if branch.kind is dict:
        return children
    if branch.kind is torch.Size:
        return torch.Size(list(children.values()))
    kind: Any = branch.kind
    made = kind.__new__(kind)
    for name, child in children.items():
        object.__setattr__(made, name, child)
    return made


def build(
    tree: Tree, leaves: Sequence[Any], given: Sequence[Any] = (), parts: list[Any] | None = None
) -> Any:
    """Each leaf and container that is made is added to `parts`."""
    match tree:
        case Constant(value):
            return copy.copy(value) if isinstance(value, _COPIED) else value
        case Given(index):
            return given[index]
        case Leaf(index):
            made = leaves[index]
        case Branch():
            children = {k: build(child, leaves, given, parts) for k, child in tree.children.items()}
            made = _assemble(tree, children)
    if parts is not None:
        parts.append(made)
    return made


def refill(container: Any, model: Any) -> None:
    """Gives a container the contents of another of its type."""
    if isinstance(container, list):
        container[:] = model
    elif isinstance(container, MutableMapping) and not hasattr(container, "__dict__"):
        container.clear()
        container.update(model)
    else:
        if isinstance(container, dict):
            for key in container.keys() - model.keys():
                del container[key]
            for key, value in model.items():
                container[key] = value
        for name in _attributes(container).keys() - _attributes(model).keys():
            object.__delattr__(container, name)
        for name, value in _attributes(model).items():
            object.__setattr__(container, name, value)


def is_same_constant(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, float | complex):
        return repr(first) == repr(second)
    if isinstance(first, np.ndarray):
        layouts = [(each.shape, each.dtype, each.tobytes()) for each in (first, second)]
        return layouts[0] == layouts[1]
    return first is second or bool(first == second)


def _describe(value: Any) -> str:
    return "a tensor" if isinstance(value, torch.Tensor) else repr(value)[:80]


def match(tree: Tree, value: Any, path: str, leaves: list[Any], parts: list[Any]) -> None:
    """Collects the leaves of a value that must be as the example from which `tree` was made."""
    if isinstance(tree, Constant):
        if not is_same_constant(tree.value, value):
            was = f"the model was compiled for {_describe(tree.value)}"
            raise OperandError(f"'{path}' is {_describe(value)}, but {was}")
        return
    if isinstance(tree, Branch):
        opened = open_container(value) if type(value) is tree.kind else None
        if opened is None:
            raise OperandError(f"'{path}' is {_describe(value)}, and not a {tree.kind.__name__}")
        _, context, children = opened
        if children.keys() != tree.children.keys() or context != tree.context:
            subject = f"'{path}' has" if path else "the call has"
            was = f"the model was compiled for {list(tree.children)}"
            raise OperandError(f"{subject} {list(children)}, but {was}")
        for key, child in tree.children.items():
            match(child, children[key], child_path(path, key), leaves, parts)
    else:
        leaves.append(value)
    parts.append(value)
