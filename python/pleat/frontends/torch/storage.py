"""What lies in the memory of a fake tensor, for the few ops that look past a tensor's elements."""

from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true
from torch.multiprocessing.reductions import StorageWeakRef

from pleat.frontends import builder as b


def storage_of(fake: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(fake.untyped_storage())


def memory_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from the outermost, or None if the elements have gaps or overlap."""
    rest = [axis for axis, n in enumerate(tensor.shape) if not statically_known_true(n == 1)]
    order, step = [axis for axis in range(tensor.ndim) if axis not in rest], 1
    while rest:
        axis = next((a for a in reversed(rest) if guard_or_false(tensor.stride(a) == step)), None)
        if axis is None:
            return list(range(tensor.ndim)) if guard_or_false(tensor.numel() == 0) else None
        rest.remove(axis)
        order, step = [axis, *order], step * tensor.shape[axis]
    return order


class Storages:
    def __init__(self) -> None:
        self._owners: dict[StorageWeakRef, tuple[torch.Tensor, b.Tensor]] = {}

    def note_first(self, fake: Any, value: Any) -> None:
        """The first tensor in a memory owns it, and later ones are views."""
        if isinstance(fake, torch.Tensor) and isinstance(value, b.Tensor):
            self._owners.setdefault(storage_of(fake), (fake, value))

    def note(self, node: Node, value: Any) -> None:
        fake = node.meta.get("val")
        if node.meta.get("was_in_place"):
            self._owners.pop(storage_of(node.meta["val"]), None)
        self.note_first(fake, value)

    def contents(self, fake: torch.Tensor) -> tuple[b.Tensor, Any]:
        """The elements that the memory of `fake` holds, in order, and the offset of the first."""
        owner, value = self._owners.get(storage_of(fake), (None, None))
        order = None if owner is None else memory_order(owner)
        if owner is None or value is None or order is None:
            raise b.Unsupported("it reads memory between the elements of a tensor")
        if len({(each.dtype, each.is_conj(), each.is_neg()) for each in (owner, fake)}) > 1:
            raise b.Unsupported("it reads the memory of a reinterpreted tensor")
        return b.reshape(b.transpose(value, order), [value.size]), owner.storage_offset()
