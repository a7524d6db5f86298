"""What an importer makes of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Program:
    """MLIR text, and the data of its parameters by name.

    `constants` are the model's named tensors that are part of the text, and so cannot be replaced.
    """

    text: str
    weights: Mapping[str, Any]
    constants: Mapping[str, Any] = field(default_factory=dict)
