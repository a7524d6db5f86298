"""Imports ONNX files. `pleat.compile("model.onnx")` calls this."""

import os
from pathlib import Path

import onnx

from pleat._program import Program
from pleat.frontends.onnx import ops
from pleat.frontends.onnx.files import File
from pleat.frontends.onnx.importer import import_file
from pleat.frontends.onnx.signatures import HANDLERS, has_body, spell_op

__all__ = ["import_model", "ops", "supported_ops"]


def import_model(path: str | os.PathLike[str]) -> Program:
    """Reads no weight: the program fetches each from the model's files when it is loaded.

    Whatever is wrong with the file, or cannot be compiled, is a `CompileError`.
    """
    return import_file(File(Path(path)))


def supported_ops() -> list[str]:
    """Those with a mapping, and those that ONNX defines by others. A domain goes before a name."""
    defined = [(s.domain, s.name) for s in onnx.defs.get_all_schemas() if has_body(s)]
    return [spell_op(*key) for key in sorted({*HANDLERS, *defined})]
