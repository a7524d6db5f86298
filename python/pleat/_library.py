"""A compiled program, loaded into this process."""

import ctypes
import os
import tempfile
import uuid
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from pleat._errors import Error

OMP_PAUSE_SOFT = 1

_dlclose = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(("dlclose", ctypes.CDLL(None)))


def _hold_openmp() -> ctypes.CDLL | None:
    """If OpenMP is loaded, keeps it so for good: its threads outlive the program that made them."""
    try:
        return ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD)
    except OSError:
        return None


def _end_idle_threads() -> None:
    """A forked child would wait for ever on them, even if it was PyTorch that made them."""
    if (openmp := _hold_openmp()) is not None:
        openmp.omp_pause_resource_all(OMP_PAUSE_SOFT)


os.register_at_fork(before=_end_idle_threads)


class Library:
    """Each is a private copy, so it has its own globals and needs nothing of the cache."""

    def __init__(self, code: bytes) -> None:
        with tempfile.TemporaryDirectory(prefix="pleat-") as folder:
            # The loader takes a library that it has loaded under the same name for the same.
            path = Path(folder, f"{uuid.uuid4()}.so")
            path.write_bytes(code)
            try:
                self._handle = ctypes.CDLL(str(path))
            except OSError as error:
                raise Error(f"cannot load the compiled program: {error}") from error
        _hold_openmp()
        weakref.finalize(self, _dlclose, self._handle._handle).atexit = False

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle a compiled program; call pleat.compile in each process")

    def find(self, symbol: str, result: Any, *parameters: Any) -> Callable[..., Any]:
        """A call releases the GIL. The function is valid for as long as this object is."""
        try:
            return ctypes.CFUNCTYPE(result, *parameters)((symbol, self._handle))
        except AttributeError as error:
            raise Error(f"cannot find {symbol!r}; a function's name must be UTF-8") from error
