"""A compiled program, loaded into this process."""

import ctypes
import itertools
import json
import mmap
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from pleat._errors import Error

_dlclose = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(("dlclose", ctypes.CDLL(None)))
# Python's own map would hold a descriptor open for each library.
_mmap = ctypes.CFUNCTYPE(
    ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long
)(("mmap", ctypes.CDLL(None)))
_munmap = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)(
    ("munmap", ctypes.CDLL(None))
)
# A Python that was built for an old C library lacks `os.memfd_create`.
_syscall = ctypes.CFUNCTYPE(
    ctypes.c_long, ctypes.c_long, ctypes.c_char_p, ctypes.c_long, use_errno=True
)(("syscall", ctypes.CDLL(None)))
_SYS_MEMFD_CREATE, _MFD_CLOEXEC = 319 if os.uname().machine == "x86_64" else 279, 1
_loads = itertools.count(1)
# The size and time that each of the `shared_libs` had as it was last loaded.
_stamps: dict[Path, object] = {}


def stamp(path: Path) -> tuple[str, int, int]:
    """Stands for a file that is too large to hash each time."""
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns


def open_in_memory(name: str) -> BinaryIO:
    """A file that no folder holds."""
    if (descriptor := _syscall(_SYS_MEMFD_CREATE, name.encode(), _MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return open(descriptor, "w+b")


def _name_anew(descriptor: int) -> str:
    """The loader takes a library that it has loaded under the same name for the same, and the
    numbers of descriptors come round again. So each load spells the folder in its own way."""
    detour = "".join("./" if bit == "1" else "/" for bit in f"{next(_loads):b}")
    return f"{os.path.realpath('/proc/self')}/fd/{detour}{descriptor}"


def _refuse_if_stale(path: Path) -> None:
    """For a path that it has loaded, the loader gives the old code whatever is there now."""
    if _stamps.setdefault(path, stamp(path)) == stamp(path):
        return
    try:
        _dlclose(ctypes.CDLL(str(path), os.RTLD_NOLOAD)._handle)
    except OSError:
        _stamps[path] = stamp(path)
    else:
        raise Error(f"'{path}' has changed, but its old code is still loaded in this process")


class Code(Protocol):
    """A loaded program, for this CPU or for a GPU."""

    @property
    def header(self) -> str | None: ...

    @property
    def files(self) -> Mapping[str, Any]:
        """The bytes of each, by what it adds to the program's path."""

    def describe(self) -> dict[str, Any]: ...

    def find(
        self, symbol: str, suffix: str, result: Any, *parameters: Any
    ) -> Callable[..., Any]: ...


class Library:
    """Each is a private copy, so it has its own globals and needs nothing of the cache."""

    def __init__(
        self, code: bytes, shared_libs: Sequence[Path] = (), header: str | None = None
    ) -> None:
        self._shared_libs, self.header = shared_libs, header
        for path in shared_libs:
            _refuse_if_stale(path)
        # A temporary folder may be mounted `noexec`.
        with open_in_memory("/pleat-program") as file:
            file.write(code)
            file.flush()
            try:
                self._handle = ctypes.CDLL(_name_anew(file.fileno()))
            except OSError as error:
                raise Error(f"cannot load the compiled program: {error}") from error
            weakref.finalize(self, _dlclose, self._handle._handle).atexit = False
            start = _mmap(None, len(code), mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
        if start == ctypes.c_void_p(-1).value:
            raise MemoryError("cannot map the compiled program")
        weakref.finalize(self, _munmap, start, len(code)).atexit = False
        # The file, in the pages that the loader uses too.
        self.files = {"": (ctypes.c_char * len(code)).from_address(start)}

    def describe(self) -> dict[str, Any]:
        """What `pleat compile --signatures` writes."""
        try:
            text = ctypes.c_char.in_dll(self._handle, "_pleat_signatures")
        except ValueError:
            raise Error("the library does not describe itself; compile it again") from None
        return dict(json.loads(ctypes.string_at(ctypes.addressof(text))))

    def __reduce__(self) -> tuple[Any, ...]:
        return Library, (bytes(self.files[""]), self._shared_libs, self.header)

    def find(self, symbol: str, suffix: str, result: Any, *parameters: Any) -> Callable[..., Any]:
        """A call releases the GIL. The function is valid for as long as this object is."""
        try:
            return ctypes.CFUNCTYPE(result, *parameters)((symbol + suffix, self._handle))
        except AttributeError as error:
            raise Error(f"cannot find {symbol!r}; a function's name must be UTF-8") from error
