"""Turns an ONNX file into a program for `pleat`, and a file of its weights."""

import argparse
import sys
from pathlib import Path

from pleat import _safetensors
from pleat._errors import Error
from pleat.frontends.onnx import import_model


def main() -> int:
    parser = argparse.ArgumentParser("python -m pleat.frontends.onnx", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--program", type=Path, required=True, metavar="OUT.mlir")
    parser.add_argument("--weights", type=Path, metavar="OUT.safetensors")
    options = parser.parse_args()
    try:
        program = import_model(options.model)
        if options.weights:
            _safetensors.write(options.weights, program.weights)
        options.program.write_text(program.text)
    except Error as error:
        print(error, file=sys.stderr)
        return 1
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
