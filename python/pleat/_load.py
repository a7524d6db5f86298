"""From a shared library that `pleat compile` wrote to a module."""

import json
import os
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pleat._errors import Error
from pleat._library import Library
from pleat._module import Module
from pleat._weights import SUFFIX, Parameters, Weights

# Of a 64-bit ELF file: the magic, type and machine, and where its last part, the sections, lies.
_ELF = struct.Struct("<6s10xHH20xQ10xHH2x")
_MAGIC, _SHARED = b"\x7fELF\x02\x01", 3


def open_module(
    code: bytes,
    shared_libs: Sequence[Path] = (),
    header: str | None = None,
    constants: Mapping[str, Any] | None = None,
) -> Module:
    """It has no weights yet."""
    library = Library(code, shared_libs, header)
    description = json.loads(library.read_description())
    functions, entries = description["functions"], description.get("parameters")
    if entries is None or not functions:
        return Module(library, functions, None, constants)
    parameters = Parameters(library, functions[0]["symbol"], entries, "cpus" in description)
    return Module(library, functions, parameters, constants)


def _find_fault(code: bytes) -> str | None:
    """The loader would crash on a file that is cut short, and calls a foreign one missing."""
    magic, kind, machine, sections, size, count = _ELF.unpack(code[: _ELF.size].ljust(_ELF.size))
    if magic != _MAGIC or kind != _SHARED:
        return "is no shared library"
    if sections + size * count > len(code):
        return "is cut short"
    with open("/proc/self/exe", "rb") as own:
        is_native = _ELF.unpack(own.read(_ELF.size))[2] == machine
    return None if is_native else "was compiled for another kind of machine"


def load(path: str | os.PathLike[str], *, weights: Weights | None = None) -> Module:
    """Loads a library that `pleat compile` or `Module.save` wrote. It needs no compiler.

    A library is executable code, so load only those that you trust.

    Args:
        path: The shared library.
        weights: Its weights, in any form that `Module.load_weights` takes. By default they are
            read from `path` with `.weights` added.

    Returns:
        A module with the library's functions.

    Raises:
        Error: The file is not a complete library of Pleat's, or is for another architecture.
        WeightsError: The weights are damaged or do not suit the library.
    """
    code = Path(path).read_bytes()
    if fault := _find_fault(code):
        raise Error(f"{os.fspath(path)!r} {fault}")
    module = open_module(code)
    beside = os.fspath(path) + SUFFIX
    Module.load_weights(module, weights if weights is not None else beside)
    return module
