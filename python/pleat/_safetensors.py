"""Safetensors files, one tensor at a time and with nothing in them trusted.

The format's own package gives NumPy no bfloat16 or float8, and reads into no given memory.
"""

import contextlib
import json
import math
import os
import secrets
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pleat._errors import WeightsError
from pleat._snapshots import describe

# The format's own limit.
MAX_HEADER_BYTES = 100_000_000
LENGTH_BYTES = 8
# For each type of the format, NumPy's name and the bytes of an element.
TYPES = {
    "BOOL": ("bool", 1),
    **{f"I{8 * size}": (f"int{8 * size}", size) for size in (1, 2, 4, 8)},
    **{f"U{8 * size}": (f"uint{8 * size}", size) for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": (f"float{8 * size}", size) for size in (2, 4, 8)},
    **{f"C{8 * size}": (f"complex{8 * size}", size) for size in (8, 16)},
    "BF16": ("bfloat16", 2),
    "F8_E4M3": ("float8_e4m3fn", 1),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 1),
    "F8_E5M2": ("float8_e5m2", 1),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 1),
    "F8_E8M0": ("float8_e8m0fnu", 1),
}


@dataclass(frozen=True)
class Stored:
    """A tensor whose bytes lie inside its file."""

    dtype: str
    shape: tuple[int, ...]
    file: BinaryIO
    position: int

    def copy_to(self, room: memoryview) -> None:
        done = 0
        while done < len(room):
            if not (count := os.preadv(self.file.fileno(), [room[done:]], self.position + done)):
                raise WeightsError(f"{self.file.name!r} is cut short")
            done += count


def open_regular(path: Path) -> BinaryIO:
    """Opening a pipe would wait for its writer."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise WeightsError(f"{str(path)!r} is not a regular file")
    return open(str(path), "rb")


def _read_object(file: BinaryIO, size: int) -> dict[str, Any]:
    if size > MAX_HEADER_BYTES:
        raise WeightsError(f"{file.name!r} is damaged: its header is too long")
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(header := json.loads(file.read(size).decode()), dict):
            return header
    raise WeightsError(f"{file.name!r} is damaged: its header is no JSON object")


def _are_counts(values: object) -> bool:
    return isinstance(values, list) and all(type(n) is int and 0 <= n < 2**63 for n in values)


def _count_bytes(shape: list[int], size: int) -> int:
    """Saturates, as the product of a long shape would take minutes."""
    for count in shape:
        size = min(size * count, 2**64)
    return size


def _describe_entry(name: str, entry: Any, file: BinaryIO, start: int, size: int) -> Stored:
    match entry:
        case {"dtype": str(kind), "shape": shape, "data_offsets": [begin, end]} if (
            _are_counts(shape) and _are_counts([begin, end]) and begin <= end
        ):
            dtype, width = TYPES.get(kind, (repr(kind), 0))
            if start + end > size:
                fault = "lies past the end of the file"
            elif width and _count_bytes(shape, width) != end - begin:
                fault = "has other bytes than its shape needs"
            else:
                return Stored(dtype, tuple(shape), file, start + begin)
        case _:
            fault = "lacks a proper type, shape or place"
    raise WeightsError(f"{file.name!r} is damaged: {name!r} {fault}")


def _list_tensors(file: BinaryIO) -> dict[str, Stored]:
    size = os.fstat(file.fileno()).st_size
    length = int.from_bytes(file.read(LENGTH_BYTES), "little")
    if (start := LENGTH_BYTES + length) > size:
        raise WeightsError(f"{file.name!r} is no safetensors file, or is cut short")
    header = _read_object(file, length)
    header.pop("__metadata__", None)
    return {name: _describe_entry(name, entry, file, start, size) for name, entry in header.items()}


def _list_shards(path: Path) -> list[Path]:
    if path.is_dir():
        if len(indices := list(path.glob("*.safetensors.index.json"))) == 1:
            return _list_shards(indices[0])
        if shards := sorted(path.glob("*.safetensors")):
            return shards
        raise WeightsError(f"{str(path)!r} has no .safetensors file")
    if path.suffix != ".json":
        return [path]
    with open_regular(path) as file:
        places = _read_object(file, path.stat().st_size).get("weight_map")
    if not isinstance(places, dict):
        raise WeightsError(f"{str(path)!r} has no 'weight_map'")
    if not all(isinstance(name, str) and not {"/", "\0"} & set(name) for name in places.values()):
        raise WeightsError(f"{str(path)!r} names a shard that is not in its folder")
    return [path.parent / name for name in sorted(set(places.values()))]


@contextlib.contextmanager
def read(path: Path) -> Iterator[dict[str, Stored]]:
    """The tensors of one file, of the shards that an `.index.json` names, or of a folder's."""
    with contextlib.ExitStack() as files:
        tensors: dict[str, Stored] = {}
        for shard in _list_shards(path):
            found = _list_tensors(files.enter_context(open_regular(shard)))
            if twice := found.keys() & tensors.keys():
                raise WeightsError(f"{str(shard)!r} has {min(twice)!r}, and so has another shard")
            tensors |= found
        yield tensors


@contextlib.contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise OSError(f"{str(path)!r} is not a regular file")
    draft = path.with_name(f".pleat-{secrets.token_hex(8)}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), path.stat().st_mode & 0o777)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write(path: str | os.PathLike[str], tensors: Mapping[str, Any]) -> None:
    """Holds one item at a time. A type that the format lacks is written as bytes."""
    kinds = {dtype: (kind, size) for kind, (dtype, size) in TYPES.items()}
    header: dict[str, Any] = {}
    end = 0
    if "__metadata__" in tensors:
        raise WeightsError("a safetensors file cannot hold a tensor named '__metadata__'")
    for name in tensors:
        item = describe(tensors[name])
        if item.dtype not in kinds and item.elements.itemsize != 1:
            raise WeightsError(f"a safetensors file cannot hold {name!r}, of {item.dtype}")
        kind, size = kinds.get(item.dtype, kinds["uint8"])
        begin, end = end, end + size * math.prod(item.shape)
        header[name] = {"dtype": kind, "shape": item.shape, "data_offsets": [begin, end]}
        del item
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % LENGTH_BYTES)
    with replacing(Path(path)) as file:
        file.write(len(text).to_bytes(LENGTH_BYTES, "little") + text)
        for name in header:
            item = describe(tensors[name])
            flat = np.ascontiguousarray(item.elements, item.native).reshape(-1)
            file.write(flat.view(np.uint8).data)
            del item, flat
