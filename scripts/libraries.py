#!/usr/bin/env python3
"""Reports each library's ops, bytes and dependencies, and fails on one against the layering.

The layering is the order of lib/CMakeLists.txt: a library may depend only on those before it, and
`find_rule` has the rest. A dependency is an included header or a symbol that another library
defines.
"""

import argparse
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The scheduler's folders count as one stage.
SCHEDULER = {"Formula", "Fusion", "Analysis", "Algorithms", "Plan", "Emit", "Schedule"}
STAGES = {"Load", "Bufferize", "Dispatch", "Emulate", "Math", "Registers", "Backend", "Spirv"}
FOUNDATIONS = {"Layout", "Upstream", "Shaped", "Target", "Support"}
# These decide, and see none of what builds IR.
PLANNERS = {"Analysis", "Algorithms", "Plan"}
BUILDERS = ("Emit/", "Fusion/", "Formula/IndexBuilder.h")
TOO_MANY_FILES = 100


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
    # Each header that it includes, even through another, and a file that does.
    headers: dict[str, Path] = field(default_factory=dict)

    @property
    def top(self) -> str:
        return self.folder.split("/")[0]

    @property
    def stage(self) -> str | None:
        return "Schedule" if self.top in SCHEDULER else self.top if self.top in STAGES else None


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


def find_owner(libraries: list[Library], header: str) -> Library | None:
    """The first library of the innermost folder that holds `header`."""
    holders = [library for library in libraries if header.startswith(f"{library.folder}/")]
    return max(holders, key=lambda library: len(library.folder), default=None)


def find_dependencies(root: Path, libraries: list[Library]) -> None:
    files = {library.name: list(library.sources) for library in libraries}
    for base in (root / "lib", root / "include/pleat"):
        for path in sorted(base.rglob("*.h")):
            if owner := find_owner(libraries, str(path.relative_to(base))):
                files[owner.name].append(path)
    for library in libraries:
        found = included_headers(root, files[library.name])
        for header, user in found.items():
            if (owner := find_owner(libraries, header)) and owner is not library:
                library.needs.setdefault(owner.name, f"{user} includes {header}")
        while found := {name: user for name, user in found.items() if name not in library.headers}:
            library.headers |= found
            paths = [root / "lib" / name for name in found]
            found = included_headers(root, [path for path in paths if path.exists()])
        for other in libraries:
            if other is not library and (shared := library.undefined & other.defined):
                library.needs.setdefault(other.name, f"it uses {min(shared)}")


def find_rule(library: Library, other: Library) -> str | None:
    """Why `library` may not depend on `other`, which comes before it."""
    if library.stage and other.stage and library.stage != other.stage:
        return "which is part of another stage"
    if library.top == "Dialect" and other.top not in FOUNDATIONS | {"Dialect"}:
        return "which is neither a dialect nor a foundation"
    if library.top in PLANNERS and f"{other.top}/" in BUILDERS:
        return "which builds IR"
    if {Path(library.folder).name, Path(other.folder).name} == {"Cpu", "Gpu"}:
        return "which is for another kind of machine"
    return None


def find_violations(root: Path, libraries: list[Library]) -> list[str]:
    violations = []
    for position, library in enumerate(libraries):
        for other_position, other in enumerate(libraries):
            if other.name not in library.needs:
                continue
            rule = (
                "which comes after it" if other_position > position else find_rule(library, other)
            )
            if rule:
                reason = library.needs[other.name]
                violations.append(f"{library.name} depends on {other.name}, {rule}: {reason}")
        violations += [
            f"{library.name} sees {header}, which builds IR: {user} includes it"
            for header, user in library.headers.items()
            if library.top in PLANNERS and header.startswith(BUILDERS)
        ]
    counts = Counter(path.parent for path in (root / "lib").rglob("*") if path.is_file())
    return violations + [
        f"{folder.relative_to(root)} has {count} files; split it"
        for folder, count in counts.items()
        if count >= TOO_MANY_FILES
    ]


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
    violations = find_violations(arguments.source, libraries)
    for violation in violations:
        print(f"error: {violation}", file=sys.stderr)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
