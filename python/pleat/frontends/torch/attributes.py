"""What a module assigns as it runs, of which `torch.export` keeps no record."""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from pleat.frontends.torch import trees
from pleat.frontends.torch.owners import Variables

# How far containers and plain objects are followed, from a layer or a function.
MAX_DEPTH = 4
# A layer's dictionaries whose entries are its attributes.
_TABLES = ("_buffers", "_parameters", "_modules")
_ABSENT = object()


@dataclass(frozen=True)
class Assignment:
    """`holder` has the entry `key`, which is None for all the items of a list."""

    path: str
    holder: Any
    key: Any
    old: Any
    new: Any
    # Whether it is an attribute of a layer, and whether it is also in the `state_dict`.
    is_attribute: bool = False
    is_saved: bool = False

    @property
    def replaces_tensor(self) -> bool:
        return self.is_attribute and torch.is_tensor(self.old) and torch.is_tensor(self.new)

    def put(self, value: Any) -> None:
        if isinstance(self.holder, list | deque):
            self.holder.clear()
            self.holder.extend(value)
        elif value is _ABSENT:
            del self.holder[self.key]
        else:
            self.holder[self.key] = value


def _copy(holder: Any) -> Any:
    """A dictionary's own methods are avoided, since they may make its values anew."""
    if isinstance(holder, dict):
        return dict(dict.items(holder))
    return dict(holder) if isinstance(holder, Variables) else list(holder)


def _path_of(path: str, key: Any) -> str:
    """A key may be a tensor, which must not be printed in a trace."""
    is_named = isinstance(key, str | int) and key not in _TABLES
    return trees.child_path(path, key) if is_named else path


@dataclass(frozen=True)
class _Snapshot:
    path: str
    holder: Any
    contents: Any
    is_attribute: bool = False
    is_saved: bool = False

    def compare(self) -> Iterator[Assignment]:
        holder, before = self.holder, self.contents
        if isinstance(holder, list | deque):
            if list(map(id, holder)) != list(map(id, before)):
                yield Assignment(self.path, holder, None, before, list(holder))
            return
        after = _copy(holder)
        for key in before | after:
            if (old := before.get(key, _ABSENT)) is not (new := after.get(key, _ABSENT)):
                path = _path_of(self.path, key)
                yield Assignment(path, holder, key, old, new, self.is_attribute, self.is_saved)


def _take_snapshots(owner: Any, function: Any) -> list[_Snapshot]:
    layers = list(owner.named_modules()) if isinstance(owner, torch.nn.Module) else []
    found = [
        _Snapshot(path, table, dict(table), True, table is not vars(layer))
        for path, layer in layers
        for table in (vars(layer), layer._buffers, layer._parameters)
    ]
    found.append(_Snapshot("", variables := Variables(function), dict(variables)))
    seen = {id(each.holder) for each in found}

    def visit(path: str, entries: Iterable[tuple[Any, Any]], depth: int) -> None:
        for key, value in entries if depth else ():
            is_object = isinstance(value, torch.nn.Module) or trees.is_plain(value)
            holder = getattr(value, "__dict__", None) if is_object else value
            if not isinstance(holder, dict | list | deque | tuple) or id(holder) in seen:
                continue
            seen.add(id(holder))
            inner, contents = _path_of(path, key), _copy(holder)
            if not isinstance(holder, tuple):
                found.append(_Snapshot(inner, holder, contents))
            pairs = contents.items() if isinstance(contents, dict) else enumerate(contents)
            visit(inner, pairs, depth - 1)

    for each in list(found):
        visit(each.path, each.contents.items(), MAX_DEPTH)
    return found


@contextlib.contextmanager
def undoing_assignments(owner: Any, function: Any) -> Iterator[list[Assignment]]:
    """Gives a list, which has the assignments afterwards."""
    snapshots, found = _take_snapshots(owner, function), list[Assignment]()
    try:
        yield found
    finally:
        found += [each for snapshot in snapshots for each in snapshot.compare()]
        for each in found:
            each.put(each.old)


@contextlib.contextmanager
def undoing_writes(tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    copies = [tensor.clone() for tensor in tensors]
    try:
        yield
    finally:
        for tensor, copy in zip(tensors, copies, strict=True):
            tensor.data.copy_(copy)
