"""The attributes that a module assigns as it runs, of which `torch.export` keeps no record."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Assignment:
    """`table` is the dictionary in which a layer keeps the attribute `name`."""

    path: str
    table: dict[str, Any]
    name: str
    old: Any
    new: Any
    is_buffer: bool

    @property
    def replaces_tensor(self) -> bool:
        return isinstance(self.old, torch.Tensor) and isinstance(self.new, torch.Tensor)


@contextlib.contextmanager
def undoing_assignments(module: Any) -> Iterator[list[Assignment]]:
    """Gives a list, which has the assignments afterwards."""
    layers = module.named_modules() if isinstance(module, torch.nn.Module) else ()
    tables = [
        (f"{path}." if path else "", table, dict(table), table is layer._buffers)
        for path, layer in layers
        for table in (vars(layer), layer._buffers)
    ]
    found: list[Assignment] = []
    try:
        yield found
    finally:
        for prefix, table, old, is_buffer in tables:
            for name, new in table.items():
                if new is not old.get(name):
                    found.append(
                        Assignment(prefix + name, table, name, old.get(name), new, is_buffer)
                    )
            table.clear()
            table.update(old)


@contextlib.contextmanager
def undoing_writes(tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    copies = [tensor.clone() for tensor in tensors]
    try:
        yield
    finally:
        for tensor, copy in zip(tensors, copies, strict=True):
            tensor.data.copy_(copy)
