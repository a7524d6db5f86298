"""Compiled models on disk, a folder for each; docs/using/generating.md lists its files.

As with `pleat._cache`, a folder appears whole, by a rename, and a damaged one counts as missing.
"""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
import time
import weakref
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pleat import _cache
from pleat._errors import Error, WeightsError
from pleat._load import open_files, read_files
from pleat._module import Module
from pleat._types import Array
from pleat._weights import SUFFIX

VERSION = 1
FOLDER, DRAFT = ".pleat-model", ".pleat-model-draft"
# For a CPU, and for a GPU.
LIBRARIES = "model.so", "model.spv"
TOKENIZER, ROWS, FACTS = "tokenizer.json", "embeddings", "model.json"
MAX_BYTES = 32 << 30
# An older draft is that of a writer that was killed.
DRAFT_SECONDS = 6 * 3600
_CRC_BYTES = 4

# None for the CPU.
Device = int | str | None


@dataclass
class Facts:
    vocabulary: int
    # The most positions that the model was made for, if it says.
    context: int | None
    # Whether it is wrong beyond those, and not merely worse.
    is_context_fixed: bool
    # The most rows of an encoder that it attends to. 0 if it has no encoder.
    sources: int
    stops: list[int]
    chat_template: str | None
    special_tokens: dict[str, str]
    # Why there is no tokenizer, if there is none.
    tokenizer_fault: str | None


class Rows:
    """The table of embeddings. It stays on disk, since a sequence needs few of its rows."""

    def __init__(self, path: Path, row_bytes: int) -> None:
        self._path, self._bytes = path, row_bytes
        self._descriptor = os.open(path, os.O_RDONLY | os.O_CLOEXEC)
        weakref.finalize(self, os.close, self._descriptor)

    @staticmethod
    def write(path: Path, table: Array) -> None:
        with path.open("wb") as file:
            for number, row in enumerate(table):
                data = row.tobytes()
                file.writelines([data, zlib.crc32(data, number).to_bytes(_CRC_BYTES)])

    def read(self, numbers: Sequence[int], dtype: np.dtype[Any]) -> Array:
        size, rows = self._bytes + _CRC_BYTES, bytearray()
        for number in numbers:
            data = os.pread(self._descriptor, size, number * size)
            if zlib.crc32(data[: self._bytes], number).to_bytes(_CRC_BYTES) != data[self._bytes :]:
                shutil.rmtree(self._path.parent, ignore_errors=True)
                raise WeightsError(f"'{self._path}' was damaged; load the model again")
            rows += data[: self._bytes]
        return np.frombuffer(rows, dtype).reshape(len(numbers), -1)


@dataclass
class Entry:
    module: Module
    facts: Facts
    rows: Rows
    tokenizer: bytes
    device: Device


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _place_code(folder: Path, device: Device) -> str:
    return str(folder / LIBRARIES[device is not None])


def write(
    folder: Path, module: Module, device: Device, facts: Facts, table: Array, tokenizer: str
) -> None:
    module.save(path := _place_code(folder, device))
    Rows.write(folder / ROWS, table)
    (folder / TOKENIZER).write_bytes(tokenizer.encode())
    about = {"version": VERSION, "row_bytes": table[0].nbytes, "facts": asdict(facts)}
    parts = json.dumps(about).encode(), *read_files(path).values(), tokenizer.encode()
    (folder / FACTS).write_text(json.dumps({"about": about, "digest": _digest(*parts)}))


def read(folder: Path, device: Device) -> Entry | None:
    try:
        if not (_cache.is_private(folder.parent.stat()) and _cache.is_private(folder.stat())):
            return None
        return open_entry(folder, device)
    except (OSError, ValueError, KeyError, TypeError, Error):
        return None


def open_entry(folder: Path, device: Device) -> Entry:
    """The folder may be removed afterwards."""
    written = json.loads((folder / FACTS).read_bytes())
    about = written["about"]
    path = _place_code(folder, device)
    files, tokenizer = read_files(path), (folder / TOKENIZER).read_bytes()
    facts = Facts(**about["facts"])
    table_bytes = facts.vocabulary * (about["row_bytes"] + _CRC_BYTES)
    if (
        written["digest"] != _digest(json.dumps(about).encode(), *files.values(), tokenizer)
        or (folder / ROWS).stat().st_size != table_bytes
    ):
        raise WeightsError(f"'{folder}' is damaged")
    module = open_files(files, path, device)
    Module.load_weights(module, path + SUFFIX)
    with contextlib.suppress(OSError):
        os.utime(folder)  # Keeps it from being evicted.
    return Entry(module, facts, Rows(folder / ROWS, about["row_bytes"]), tokenizer, device)


@contextlib.contextmanager
def drafting(cache: Path | None) -> Iterator[Path]:
    """An empty folder in the cache, or else among the temporary ones."""
    if cache is not None:
        _cache.make_private_folder(cache)
    draft = Path(tempfile.mkdtemp(DRAFT, dir=cache))
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def publish(draft: Path, folder: Path, device: Device) -> Entry:
    """Another process may have been at the same work, and its weights are then shared."""
    if entry := read(folder, device):
        return entry
    shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        draft.rename(folder)
    entry = read(folder, device) or open_entry(draft, device)
    _evict(folder.parent)
    return entry


def _evict(cache: Path) -> None:
    """Removes abandoned drafts, and the least recently used models beyond the limit."""
    entries = []
    for path in cache.iterdir():
        with contextlib.suppress(OSError):
            used = path.stat().st_mtime
            if path.suffix == FOLDER:
                entries.append((used, sum(file.stat().st_size for file in path.iterdir()), path))
            elif path.suffix == DRAFT and used < time.time() - DRAFT_SECONDS:
                shutil.rmtree(path)
    for path in _cache.find_excess(entries, MAX_BYTES):
        shutil.rmtree(path, ignore_errors=True)
