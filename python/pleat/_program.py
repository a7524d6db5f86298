"""What an importer makes of a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Program:
    """MLIR text, and the data of its parameters by name."""

    text: str
    weights: Mapping[str, Any]
