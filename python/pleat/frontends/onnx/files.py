"""The model's own file and those of its external data."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import numpy as np

from pleat._errors import CompileError
from pleat._types import Array


def printable(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    text = name.decode(errors="backslashreplace") if isinstance(name, bytes) else name
    return text if text.isprintable() else repr(text)[1:-1]


def fault(path: Path, message: str) -> CompileError:
    return CompileError(f"{printable(str(path))}: error: {printable(message)}")


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class File:
    """A regular file, which must stay as it is until the weights are loaded."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.target = Path(os.path.realpath(path, strict=True))
            status = self.target.stat()
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise fault(path, f"cannot read the file: {reason}") from None
        if not stat.S_ISREG(status.st_mode):
            raise fault(path, "this is not a regular file")
        self.size, self._version = status.st_size, _version(status)
        # The files that `beside` has given.
        self.neighbours: set[Path] = set()

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        try:
            with open(os.open(self.target, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
                if _version(os.fstat(stream.fileno())) != self._version:
                    raise fault(self.path, "the file has changed since the model was imported")
                yield stream
        except OSError as error:
            raise fault(self.path, f"cannot read the file: {error.strerror}") from None

    def map(self, offset: int, length: int) -> Array:
        """Bytes that take memory only while the array lives."""
        if length == 0:
            return np.empty(0, np.uint8)
        with self.open() as stream:
            return np.asarray(np.memmap(stream, np.uint8, "r", offset, length))

    def beside(self, location: str) -> "File":
        """A file in this one's folder, or below.

        A link may also lead next to where this file's own link leads, as in Hugging Face's cache.
        """
        relative, folder = PurePosixPath(location), self.path.parent
        if not (relative.is_absolute() or ".." in relative.parts or "\0" in location):
            other = File(folder / relative)
            is_inside = other.target.is_relative_to(os.path.realpath(folder))
            if is_inside or other.target.parent == self.target.parent:
                self.neighbours.add(other.target)
                return other
        raise fault(self.path, f"the external data '{location}' lies outside the model's folder")
