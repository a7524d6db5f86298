"""Blocks of MLIR text. An op that has no effect is written once, and only if it is used."""

import re
from dataclasses import dataclass, field
from typing import Any

_VALUE = re.compile(r"%\d+")


def quote(text: str) -> str:
    """A string literal, in which no character of `text` means anything."""
    codes = text.encode(errors="backslashreplace")
    plain = (chr(c) if 32 <= c < 127 and c not in b'"\\%' else f"\\{c:02X}" for c in codes)
    return f'"{"".join(plain)}"'


@dataclass(frozen=True)
class Op:
    results: list[str]
    text: str
    has_effect: bool


@dataclass
class Block:
    parent: "Block | None" = None
    ops: list[Op] = field(default_factory=list)
    # The values of sizes, and the results of ops by their text.
    known: dict[object, list[Any]] = field(default_factory=dict)

    def find(self, key: object) -> list[Any] | None:
        block: Block | None = self
        while block and key not in block.known:
            block = block.parent
        return block.known[key] if block else None

    def live_ops(self) -> list[Op]:
        used: set[str] = set()
        live = []
        for op in reversed(self.ops):
            if op.has_effect or not used.isdisjoint(op.results):
                used.update(_VALUE.findall(op.text))
                live.append(op)
        return live[::-1]

    def render(self) -> str:
        lines = (
            f"{', '.join(op.results)} = {op.text}" if op.results else op.text
            for op in self.live_ops()
        )
        return "".join(f"  {line}\n" for line in "\n".join(lines).split("\n"))
