"""Turns an ONNX file into a program for `pleat`, and a file of its weights."""

import argparse
import os
import sys
from pathlib import Path

from pleat import _safetensors
from pleat._errors import Error
from pleat.frontends.onnx.files import File
from pleat.frontends.onnx.importer import import_file


def main() -> int:
    parser = argparse.ArgumentParser("python -m pleat.frontends.onnx", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--program", type=Path, required=True, metavar="OUT.mlir")
    parser.add_argument("--weights", type=Path, metavar="OUT.safetensors")
    parser.add_argument("--sources", type=Path, help="list the external data here, NUL-separated")
    options = parser.parse_args()
    try:
        program = import_file(file := File(options.model))
        if options.weights:
            _safetensors.write(options.weights, program.weights)
        options.program.write_text(program.text, encoding="utf-8")
        if options.sources:
            options.sources.write_bytes(b"\0".join(map(os.fsencode, sorted(file.neighbours))))
    except Error as error:
        print(error, file=sys.stderr)
        return 1
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
