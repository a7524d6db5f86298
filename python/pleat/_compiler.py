"""The `pleat` program. It runs in a process of its own, so this one never loads LLVM."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pleat._errors import CompileError, Error
from pleat._library import stamp

_BUILD_ID = re.compile(rb"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0(.{20})", re.DOTALL)
_HEAD_BYTES = 4096


def find_compiler() -> Path:
    if chosen := os.environ.get("PLEAT_COMPILER"):
        if found := shutil.which(chosen):
            return Path(found).resolve()
        raise Error(f"PLEAT_COMPILER is {chosen!r}, which is no program")
    if found := shutil.which(Path(__file__).with_name("bin") / "pleat") or shutil.which("pleat"):
        return Path(found).resolve()
    raise Error("cannot find the program 'pleat'; put it on PATH, or set PLEAT_COMPILER")


def run_compiler(compiler: Path, words: Sequence[str], program: bytes = b"") -> tuple[str, str]:
    """Gives what it wrote to standard output and to standard error."""
    done = subprocess.run([compiler, *words], input=program, capture_output=True, check=False)
    output, log = (text.decode(errors="replace").rstrip() for text in (done.stdout, done.stderr))
    if done.returncode != 0:
        raise CompileError(log or f"{compiler} ended with status {done.returncode}")
    return output, log


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def identify(compiler: Path) -> list[object]:
    """Changes with the program, and with the MLIR and LLVM that it loads."""
    digest, libraries = _inspect(compiler, compiler.stat().st_ctime_ns)
    return [digest, *map(stamp, libraries)]


def _read_build_id(compiler: Path) -> str:
    """The linker's hash of the program lies near its start. Hashing it all would take 0.1 s."""
    with compiler.open("rb") as file:
        note = _BUILD_ID.search(file.read(_HEAD_BYTES))
    return f"{note[1].hex()} {compiler.stat().st_size}" if note else hash_file(compiler)


@functools.cache
def _inspect(compiler: Path, changed: int) -> tuple[str, list[Path]]:
    # With this variable, the loader lists the libraries and runs nothing.
    environment = os.environ | {"LD_TRACE_LOADED_OBJECTS": "1"}
    listing = subprocess.run(compiler, env=environment, capture_output=True, check=False).stdout
    paths = re.findall(rb"=> (/.*) \(0x", listing)
    return _read_build_id(compiler), [Path(os.fsdecode(path)) for path in paths]


@functools.cache
def resolve_target(compiler: Path, words: tuple[str, ...]) -> dict[str, str]:
    """The CPU, features and caches that the options mean on this machine."""
    lines = run_compiler(compiler, ["target", *words])[0].splitlines()
    return {key: value for key, _, value in (line.partition(": ") for line in lines)}
