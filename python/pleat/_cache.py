"""Compiled programs on disk, one file for each.

There are no locks. A file appears whole, by a rename, and starts with a digest of its key and its
contents, so that a damaged one counts as missing. Two writers of one key write the same thing.
An entry is code that gets loaded, so it counts only if nobody else could have written it.
"""

import contextlib
import hashlib
import os
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ENTRY, DRAFT = ".pleat-kernel", ".pleat-draft"
MAX_BYTES = 2 << 30
# An older draft is that of a writer that was killed.
DRAFT_SECONDS = 3600


def default_folder() -> Path:
    if folder := os.environ.get("PLEAT_CACHE_DIR"):
        return Path(folder)
    # The specification of the variable says to ignore a relative path.
    home = os.environ.get("XDG_CACHE_HOME", "")
    return Path(home if os.path.isabs(home) else "~/.cache", "pleat")


def is_private(status: os.stat_result) -> bool:
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _digest(key: str, contents: bytes) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(contents)
    return digest.digest()


def read(folder: Path, key: str) -> bytes | None:
    path = folder / f"{key}{ENTRY}"
    try:
        if not is_private(folder.stat()):
            return None
        with path.open("rb") as file:
            if not is_private(os.fstat(file.fileno())):
                return None
            digest, contents = file.read(hashlib.sha256().digest_size), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Keeps it from being evicted.
    return contents if digest == _digest(key, contents) else None


def make_private_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not is_private(folder.stat()):
        raise PermissionError(f"'{folder}' is not used, as other users may write to it")


def write(folder: Path, key: str, contents: bytes) -> None:
    make_private_folder(folder)
    descriptor, draft = tempfile.mkstemp(DRAFT, dir=folder)
    try:
        with open(descriptor, "wb") as file:
            file.writelines([_digest(key, contents), contents])
        os.replace(draft, folder / f"{key}{ENTRY}")
    finally:
        Path(draft).unlink(missing_ok=True)
    _evict(folder)


def _evict(folder: Path) -> None:
    """Removes abandoned drafts, and the least recently used entries beyond the limit."""
    entries = []
    for path in folder.iterdir():
        # Another process may be at the same work.
        with contextlib.suppress(OSError):
            status = path.stat()
            if path.suffix == ENTRY:
                entries.append((status.st_mtime, status.st_size, path))
            elif path.suffix == DRAFT and status.st_mtime < time.time() - DRAFT_SECONDS:
                path.unlink()
    for path in find_excess(entries, MAX_BYTES):
        path.unlink(missing_ok=True)


def find_excess(entries: list[tuple[float, int, Path]], limit: int) -> Iterator[Path]:
    """Each has the time of its last use and its size. The latest always stays."""
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        if total > 0 and total + size > limit:
            yield path
        total += size
