"""Gives a loaded library its weights; see docs/reference/weights.md."""

import ctypes
import difflib
import math
import os
import re
import tempfile
import weakref
from collections.abc import Callable, Generator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from pleat import _safetensors
from pleat._errors import KernelError, OperandError, WeightsError
from pleat._frameworks import adopt_thread_limit
from pleat._library import Code, open_in_memory
from pleat._safetensors import Stored
from pleat._snapshots import Held, describe
from pleat._types import NARROW_INTEGERS, OperandType, holds, parse_type

Weights = str | os.PathLike[str] | Mapping[str, Any]

# What `pleat compile` adds to the name of a library, for the file of its weights.
SUFFIX = ".weights"
OUT_OF_MEMORY, BAD_WEIGHTS = 3, 6
MAX_LISTED_FAULTS = 20
# It is given more than the address to fill, but a generator takes one value.
_Fetch = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)


def _is_prepared(path: Path) -> bool:
    if path.is_dir():
        return False
    with _safetensors.open_regular(path) as file:
        return path.suffix == SUFFIX or b'"format":"pleat-weights"' in file.read(64)


def _count_bytes(dtype: str) -> int:
    """Types of fewer bits take a byte."""
    bits = re.search(r"\d+", dtype)
    return max(int(bits[0]) // 8, 1) if bits else 1


def _suits(item: Stored | Held, wanted: OperandType) -> bool:
    if item.shape != wanted.shape or item.dtype == wanted.dtype:
        return item.shape == wanted.shape
    if item.dtype in NARROW_INTEGERS:
        return holds(wanted, item.dtype)
    if not re.fullmatch(r"u?int\d+", item.dtype):
        return False
    # A file has no name for some small floats.
    is_raw = isinstance(item, Stored) and item.dtype == "uint8" and "float" in wanted.dtype
    return (wanted.signless or is_raw) and _count_bytes(item.dtype) == _count_bytes(wanted.dtype)


def check_constants(constants: Mapping[str, Any], weights: Weights) -> None:
    """Refuses weights that have another value for a tensor which was compiled in."""
    if not isinstance(weights, Mapping):
        if not _is_prepared(Path(weights)):
            with _safetensors.read(Path(weights)) as tensors:
                check_constants(constants, tensors)
        return
    for name in sorted(constants.keys() & set(weights)):
        old, new = constants[name], weights[name]
        item = new if isinstance(new, Stored) else describe(new)
        is_alike = item.shape == old.shape and item.dtype == old.dtype.name
        if is_alike:
            item.copy_to(memoryview(given := bytearray(old.nbytes)))
        if not is_alike or given != old.tobytes():
            raise WeightsError(f"{name!r} is part of the program; to change it, compile anew")


class _Kept:
    """A file that stays open, whatever becomes of its name."""

    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def copy_to(self, descriptor: int) -> None:
        done = 0
        while count := os.sendfile(descriptor, self._descriptor, done, 1 << 30):
            done += count


class Parameters:
    """The named inputs of a library's weights, and the ways to give them."""

    def __init__(
        self, library: Code, symbol: str, entries: list[dict[str, Any]], travels: bool
    ) -> None:
        self._origin = library, symbol, entries, travels
        self._travels, self._is_loaded = travels, False
        # Code for several CPUs keeps a file of the parameters, as only that suits them all.
        self._source: _Kept | None = None
        # In the order in which the library asks for them.
        self.types = {entry["name"]: parse_type(entry) for entry in entries}
        status, pointer = ctypes.c_int, ctypes.c_void_p
        self._load = library.find(symbol, "_load", status, ctypes.c_char_p)
        self._prepare = library.find(symbol, "_prepare", status, _Fetch, pointer)
        self._save = library.find(symbol, "_save", status, ctypes.c_int, pointer, pointer)
        self._get_message: Callable[[], bytes] = library.find(symbol, "_error", ctypes.c_char_p)

    def load(self, weights: Weights) -> None:
        adopt_thread_limit()
        if isinstance(weights, Mapping):
            self._take(weights, "the weights")
        elif _is_prepared(path := Path(weights)):
            with _safetensors.open_regular(path) as file:
                self._load_file(file, path)
        else:
            with _safetensors.read(path) as tensors:
                self._take(tensors, f"the weights in {str(path)!r}")

    def save(self, descriptor: int) -> None:
        if (source := self._source) is None:
            return self._check(self._save(descriptor, None, None))
        return source.copy_to(descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._is_loaded:
            return Parameters, self._origin
        with open_in_memory("pleat-weights") as file:
            self.save(file.fileno())
            file.seek(0)
            return Parameters, self._origin, file.read()

    def __setstate__(self, saved: bytes) -> None:
        with open_in_memory("pleat-weights") as file:
            file.write(saved)
            file.flush()
            self._load_file(file)

    def _load_file(self, file: BinaryIO, path: Path | None = None) -> None:
        self._check(self._load(os.fsencode(path or f"/proc/self/fd/{file.fileno()}")))
        self._is_loaded = True
        if self._travels:
            self._source = _Kept(file)

    def _take(self, weights: Mapping[str, Any], subject: str) -> None:
        if self._travels:
            with tempfile.TemporaryFile() as file:
                self._feed(weights, subject, partial(self._save, file.fileno()))
                self._load_file(file)
        else:
            self._feed(weights, subject, self._prepare)
            self._is_loaded = True

    def _check(self, status: int) -> None:
        if status != 0:
            kind = {OUT_OF_MEMORY: MemoryError, BAD_WEIGHTS: WeightsError}.get(status, KernelError)
            raise kind(self._get_message().decode(errors="replace"))

    def _fetch(self, weights: Mapping[str, Any], name: str) -> Stored | Held:
        """Raises `OperandError` unless the item suits its parameter."""
        value = weights[name]
        item = value if isinstance(value, Stored) else describe(value)
        if not _suits(item, self.types[name]):
            raise OperandError(f"was given {item.dtype} of shape {list(item.shape)}")
        return item

    def _serve(
        self, weights: Mapping[str, Any], errors: list[BaseException]
    ) -> Generator[int, int, None]:
        """The callback. A function would take a signal's exception before it got to its `try`, and
        ctypes would then make up a status."""
        try:
            address = yield 0
            for name, wanted in self.types.items():
                size = math.prod(n or 0 for n in wanted.shape) * _count_bytes(wanted.dtype)
                room = memoryview((ctypes.c_uint8 * size).from_address(address)).cast("B")
                self._fetch(weights, name).copy_to(room)
                address = yield 0
        except GeneratorExit:
            raise
        except BaseException as error:
            errors.append(error)
        yield 1

    def _feed(self, weights: Mapping[str, Any], subject: str, eat: Callable[..., int]) -> None:
        # A Mapping's own test for a name fetches the item.
        given = set(weights)
        errors: list[BaseException] = []
        if given >= self.types.keys():
            server = self._serve(weights, errors)
            next(server)
            status = eat(_Fetch(server.send), None)
            server.close()
            if not errors:
                return self._check(status)
            if not isinstance(errors[0], OperandError):
                raise errors.pop()
        faults = self._list_faults(weights, given)
        if len(faults) > MAX_LISTED_FAULTS:
            faults[MAX_LISTED_FAULTS:] = [f"and {len(faults) - MAX_LISTED_FAULTS} more"]
        raise WeightsError("\n  ".join([f"{subject} do not suit the program:", *faults]))

    def _list_faults(self, weights: Mapping[str, Any], given: set[str]) -> list[str]:
        faults: list[str] = []
        spare = [name for name in given - self.types.keys() if isinstance(name, str)]
        for name, wanted in sorted(self.types.items()):
            try:
                if name not in given:
                    is_shown = len(faults) < MAX_LISTED_FAULTS
                    close = difflib.get_close_matches(name, spare, 1) if is_shown else []
                    raise OperandError("is missing" + (f"; there is {close[0]!r}" if close else ""))
                self._fetch(weights, name)
            except OperandError as error:
                faults.append(f"{name!r} ({wanted.type}) {error}")
        return faults
