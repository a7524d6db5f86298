"""Names the arguments of a call, and finds each one's entry in `dynamic_shapes`."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import AdditionalInputs, Dim, ShapesCollection
from torch.export.dynamic_shapes import _DimHint

from pleat._errors import OperandError
from pleat.frontends.torch import trees

_DIMS = (Dim, _DimHint)


class Parameters:
    """Those of a module's `forward`, or of a function."""

    def __init__(self, module: Any) -> None:
        try:
            signature = inspect.signature(getattr(module, "forward", module))
        except ValueError:
            signature = inspect.signature(lambda *args, **kwargs: None)
        every = list(signature.parameters.values())
        self._order = [each.name for each in every]
        self._positional = [each.name for each in every if each.kind < each.VAR_POSITIONAL]
        self._rest = next((e.name for e in every if e.kind == e.VAR_POSITIONAL), None)
        self._others = next((e.name for e in every if e.kind == e.VAR_KEYWORD), None)
        self._defaults = {e.name: e.default for e in every if e.default is not e.empty}

    def name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Positional arguments come first."""
        named = dict(zip(self._positional, args, strict=False))
        named |= {f"{self._rest or 'args'}[{i}]": x for i, x in enumerate(args[len(named) :])}
        if twice := named.keys() & kwargs.keys():
            raise OperandError(f"'{min(twice)}' is given twice")
        return named | dict(kwargs)

    def complete(self, named: dict[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
        """It is all one whether an argument is left out or has its default."""
        defaults = self._defaults
        return {name: defaults[name] for name in wanted if name in defaults} | {
            name: value
            for name, value in named.items()
            if name in wanted or not trees.is_same_constant(defaults.get(name, self), value)
        }

    def name_shapes(self, named: dict[str, Any], shapes: Any) -> dict[str, Any]:
        """`torch.export` has one entry for `*args` and one for `**kwargs`; these are spread."""
        rest = [name for name in named if name.startswith(f"{self._rest}[")]
        others = [name for name in named if name not in (*self._order, *rest)]
        if isinstance(shapes, tuple | list):
            present = {*named, *[self._rest][: len(rest)], *[self._others][: len(others)]}
            grouped = [name for name in self._order if name in present]
            spread = [name for name in self._order if name in named]
            spread[len(self._positional) : len(self._positional)] = rest
            nested = dict(zip(grouped, shapes, strict=False))
            is_nested = len(shapes) == len(grouped) and (
                not rest or _lists_arguments(nested.get(self._rest or ""), len(rest))
            )
            if not is_nested and len(shapes) != len(named):
                raise ValueError(f"dynamic_shapes has {len(shapes)} entries for {list(named)}")
            shapes = nested if is_nested else dict(zip([*spread, *others], shapes, strict=True))
        shapes = dict(shapes)
        if self._rest in shapes and self._rest not in named:
            shapes |= dict(zip(rest, shapes.pop(self._rest) or [None] * len(rest), strict=True))
        if self._others in shapes and self._others not in named:
            shapes |= shapes.pop(self._others) or {}
        return dict(shapes)


def _lists_arguments(entry: Any, count: int) -> bool:
    is_list = isinstance(entry, tuple | list) and len(entry) == count
    return is_list and not any(isinstance(each, (*_DIMS, int)) for each in entry)


def _collect(value: Any, entry: Any, path: str, found: dict[str, Any]) -> None:
    if entry is None:
        return
    if isinstance(value, torch.Tensor):
        if isinstance(entry, ShapesCollection):
            entry = entry._shapes.get(id(value))
        found[path] = entry
    elif (opened := trees.open_container(value)) is None:
        if type(value) is int and isinstance(entry, _DimHint):
            found[path] = entry
    else:
        children = opened[2]
        is_shape = isinstance(entry, dict) and any(isinstance(x, _DIMS) for x in entry.values())
        is_shape = is_shape and all(type(key) is int for key in entry)
        if is_shape or isinstance(entry, ShapesCollection):
            entry = dict.fromkeys(children, entry)
        elif not isinstance(entry, Mapping):
            if len(entry) != len(children):
                raise ValueError(f"dynamic_shapes has {len(entry)} entries for '{path}'")
            entry = dict(zip(children, entry, strict=True))
        for key, child in entry.items():
            if key not in children:
                raise ValueError(
                    f"dynamic_shapes names '{trees.child_path(path, key)}', no argument"
                )
            _collect(children[key], child, trees.child_path(path, key), found)


def shapes_by_path(module: Any, args: Any, kwargs: Any, shapes: Any) -> dict[str, Any]:
    """The entry of each tensor or integer. A container's shape is that of each tensor in it."""
    parameters, found = Parameters(module), dict[str, Any]()
    named = parameters.name(args, kwargs)
    if isinstance(shapes, AdditionalInputs):
        shapes = shapes.dynamic_shapes(module, args, kwargs)
    if shapes is not None and not isinstance(shapes, ShapesCollection):
        shapes = parameters.name_shapes(named, shapes)
    _collect(named, shapes, "", found)
    return found


def dynamic_axes(entry: Any) -> dict[int, Any]:
    pairs = entry.items() if isinstance(entry, dict) else enumerate(entry or ())
    return {axis: dim for axis, dim in pairs if isinstance(dim, _DIMS) and dim != Dim.STATIC}
