"""From a shared library that `pleat compile` wrote to a module."""

import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pleat import _vulkan
from pleat._errors import Error
from pleat._library import Code, Library
from pleat._module import Module
from pleat._weights import SUFFIX, Parameters, Weights

# Of a 64-bit ELF file: the magic, type and machine, and where its last part, the sections, lies.
_ELF = struct.Struct("<6s10xHH20xQ10xHH2x")
_MAGIC, _SHARED = b"\x7fELF\x02\x01", 3


def open_module(library: Code, constants: Mapping[str, Any] | None = None) -> Module:
    """It has no weights yet."""
    description = library.describe()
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


def read_files(path: str) -> dict[str, bytes]:
    """Those of a program, as `Code.files` has them."""
    code = Path(path).read_bytes()
    beside = (_vulkan.DESCRIPTION, _vulkan.DATA) if code.startswith(_vulkan.MAGIC) else ()
    try:
        return {"": code} | {suffix: Path(path + suffix).read_bytes() for suffix in beside}
    except FileNotFoundError as error:
        raise Error(f"{path!r} needs {error.filename!r} beside it; compile it again") from error


def open_files(files: Mapping[str, bytes], path: str, device: int | str | None) -> Module:
    if _vulkan.DESCRIPTION in files:
        return open_module(_vulkan.DeviceLibrary(files, device, repr(path)))
    if (
        fault := "is for a CPU, and takes no device"
        if device is not None
        else _find_fault(files[""])
    ):
        raise Error(f"{path!r} {fault}")
    return open_module(Library(files[""]))


def load(
    path: str | os.PathLike[str], *, weights: Weights | None = None, device: int | str | None = None
) -> Module:
    """Loads a library that `pleat compile` or `Module.save` wrote. It needs no compiler.

    A library is executable code, so load only those that you trust.

    Args:
        path: The shared library, or for a GPU the `.spv` file.
        weights: Its weights, in any form that `Module.load_weights` takes. By default they are
            read from `path` with `.weights` added.
        device: For a `.spv` file, a GPU's number or a part of its name. By default, the first.

    Returns:
        A module with the library's functions.

    Raises:
        Error: The file is not a complete library of Pleat's, or is for another architecture or GPU.
        WeightsError: The weights are damaged or do not suit the library.
    """
    module = open_files(read_files(os.fspath(path)), os.fspath(path), device)
    beside = os.fspath(path) + SUFFIX
    Module.load_weights(module, weights if weights is not None else beside)
    return module
