#!/usr/bin/env python3
"""Reports each library's ops, bytes and dependencies, and fails on one against the layering.

The layering is the order of lib/CMakeLists.txt. A library may depend only on those before it, no
stage on another stage, and no dialect on anything but the foundations and other dialects. A
dependency is an included header or a symbol that another library defines.
"""

import argparse
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STAGES = {"Load", "Bufferize", "Schedule", "Emulate", "Math", "Registers", "Backend"}
STAGES |= {"Dispatch", "Spirv"}
FOUNDATIONS = {"Layout", "Shaped", "Target", "Upstream"}


@dataclass
class Library:
    name: str
    folder: str
    sources: list[Path]
    ops: int = 0
    size: int = 0
    defined: set[str] = field(default_factory=set)
    undefined: set[str] = field(default_factory=set)
    # For each library that this one needs, the first reason found.
    needs: dict[str, str] = field(default_factory=dict)


def declared_libraries(root: Path) -> list[Library]:
    """In the order of the layering."""
    libraries = []
    for folder in re.findall(
        r"add_subdirectory\((\S+)\)", (root / "lib/CMakeLists.txt").read_text()
    ):
        text = (root / "lib" / folder / "CMakeLists.txt").read_text()
        for call in re.findall(r"pleat_library\(([^)]*)\)", text):
            name, *words = call.split()
            sources = [root / "lib" / folder / word for word in words if word.endswith(".cpp")]
            libraries.append(Library(name, folder, sources))
    return libraries


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, capture_output=True).stdout


def read_archive(library: Library, build: Path) -> None:
    tools = Path((build / "test/llvm-tools-dir").read_text())
    archive = build / "lib" / f"lib{library.name}.a"
    for line in output_of(
        tools / "llvm-nm", "--portability", "--extern-only", archive
    ).splitlines():
        symbol, kind, *_ = [*line.split(), "", ""]
        if kind == "U":
            library.undefined.add(symbol)
        elif kind in ("T", "D", "B", "R"):
            library.defined.add(symbol)
        # The virtual table that MLIR makes for each registered C++ op.
        elif symbol.startswith("_ZTVN4mlir23RegisteredOperationName5Model"):
            library.ops += "ComputeOp" not in symbol
    totals = output_of(tools / "llvm-size", "--totals", archive).splitlines()[-1]
    library.size = int(totals.split()[3])


def included_headers(root: Path, sources: list[Path]) -> dict[str, Path]:
    """Pleat's headers, as paths below lib/, with a file that includes each."""
    found: dict[str, Path] = {}
    for source in sources:
        for header in re.findall(r'#include "(?!mlir/|llvm/)(?:pleat/)?(.*)"', source.read_text()):
            found.setdefault(header, source.relative_to(root))
    return found


def find_dependencies(root: Path, libraries: list[Library]) -> None:
    # A folder's headers count as those of its first library.
    owners = {library.folder: library for library in reversed(libraries)}
    for library in libraries:
        files = list(library.sources)
        if owners[library.folder] is library:
            for base in ("lib", "include/pleat"):
                files += sorted((root / base / library.folder).rglob("*.h"))
        for header, user in included_headers(root, files).items():
            for folder, owner in owners.items():
                if header.startswith(f"{folder}/") and owner is not library:
                    library.needs.setdefault(owner.name, f"{user} includes {header}")
        for other in libraries:
            if other is not library and (shared := library.undefined & other.defined):
                library.needs.setdefault(other.name, f"it uses {min(shared)}")


def find_violations(libraries: list[Library]) -> list[str]:
    violations = []
    for position, library in enumerate(libraries):
        for other_position, other in enumerate(libraries):
            if other.name not in library.needs:
                continue
            is_dialect = [x.folder.startswith("Dialect/") for x in (library, other)]
            if other_position > position:
                rule = "which comes after it"
            elif library.folder != other.folder and {library.folder, other.folder} <= STAGES:
                rule = "which is another stage"
            elif is_dialect[0] and not (is_dialect[1] or other.folder in FOUNDATIONS):
                rule = "which is neither a dialect nor a foundation"
            else:
                continue
            reason = library.needs[other.name]
            violations.append(f"{library.name} depends on {other.name}, {rule}: {reason}")
    return violations


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, default=ROOT, help="the source tree")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a finished build")
    arguments = parser.parse_args()

    libraries = declared_libraries(arguments.source)
    try:
        for library in libraries:
            read_archive(library, arguments.build)
        listing = output_of(arguments.build / "bin/pleat", "ops")
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {arguments.build} is not a finished build; run scripts/build ({error})")
    find_dependencies(arguments.source, libraries)

    print(f"{'library':<20}{'ops':>5}{'bytes':>11}  depends on")
    for library in libraries:
        if library.name == "PleatCompute":
            library.ops += len(re.findall(r"^compute\.", listing, flags=re.MULTILINE))
        needs = " ".join(x.name.removeprefix("Pleat") for x in libraries if x.name in library.needs)
        name = library.name.removeprefix("Pleat")
        print(f"{name:<20}{library.ops:>5}{library.size:>11,}  {needs}".rstrip())
    violations = find_violations(libraries)
    for violation in violations:
        print(f"error: {violation}", file=sys.stderr)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
