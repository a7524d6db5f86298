"""Finds the layers whose tensors a module, a method or a function uses."""

import contextlib
import dis
import itertools
import types
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if "_GLOBAL" in each.opname)
    for inner in code.co_consts:
        yield from _global_names(inner) if isinstance(inner, types.CodeType) else ()


class Variables:
    """Those that a function uses from outside itself, by their names."""

    def __init__(self, function: Any) -> None:
        while isinstance(function, partial):
            function = function.func
        self._cells: dict[str, types.CellType] = {}
        self._globals: dict[str, Any] = {}
        self._names: list[str] = []
        if isinstance(function, types.FunctionType):
            code = function.__code__
            self._cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
            self._globals, self._names = function.__globals__, list(_global_names(code))

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        yield from ((name, self._globals[name]) for name in self._names if name in self._globals)
        for name, cell in self._cells.items():
            with contextlib.suppress(ValueError):
                yield name, cell.cell_contents

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self._cells:
            self._cells[name].cell_contents = value
        else:
            self._globals[name] = value

    def __delitem__(self, name: str) -> None:
        if name in self._cells:
            del self._cells[name].cell_contents
        else:
            del self._globals[name]


class Closure(torch.nn.Module):
    """The modules that a function uses, under the names of its variables."""


def _is_on_cpu(module: torch.nn.Module) -> bool:
    return all(x.is_cpu for x in itertools.chain(module.parameters(), module.buffers()))


def find_owner(function: Any) -> Any:
    """A method has the tensors of its module, and a function those of the modules it names."""
    while isinstance(function, partial):
        function = function.func
    owner = getattr(function, "__self__", function)
    if isinstance(owner, torch.nn.Module):
        return owner
    closure = Closure()
    for name, value in Variables(function):
        if isinstance(value, torch.nn.Module) and _is_on_cpu(value) and not hasattr(closure, name):
            closure.add_module(name, value)
    return closure if list(closure.children()) else function
