"""Compiles a model into a folder of the cache."""

import itertools
import sys
import time
from pathlib import Path

from pleat._compile import Options, compile, prepare_job
from pleat._compiler import run_compiler
from pleat._module import Module
from pleat.llm import _store
from pleat.llm._errors import ModelError
from pleat.llm._load import Recipe

_STEPS = 4


def _check_formats(formats: dict[str, str], options: Options) -> None:
    """`formats` has a tensor's name for each."""
    job = prepare_job(b"", **options)
    listing = run_compiler(job.compiler, ["ops", *(f"--ops={table}" for table in job.tables)])[0]
    for name, tensor in formats.items():
        if f"gguf.{name}" not in listing.replace("compute.", " ").replace("(", " ").split():
            raise ModelError(
                f"'{tensor}' has the format {name.upper()}, which is not built in; "
                f"a table with the op 'gguf.{name}' would add it"
            )


def build(path: Path, recipe: Recipe, folder: Path, shows: bool, options: Options) -> None:
    start, numbers = time.monotonic(), itertools.count(1)

    def tell(what: str) -> None:
        if shows:
            heading = f"pleat: [{next(numbers)}/{_STEPS}, {time.monotonic() - start:.0f} s]"
            print(heading, what, file=sys.stderr, flush=True)

    tell("reading the model; later starts will skip these steps")
    from pleat.llm import _gguf, _pretrained, _tracing

    if path.is_dir():
        source = _pretrained.read(path, recipe.quantize)
    elif recipe.quantize:
        raise ModelError(f"'{path}' keeps its own formats; only a folder can be quantized")
    else:
        source = _gguf.read(path)
    _check_formats({x.format: name for name, x in source.tensors.items() if x.format}, options)
    tell("tracing the model")
    program, table = _tracing.trace(source, recipe)
    tell("compiling")
    module = compile(program.text.encode(), cache=False, **options)
    tell("packing the weights")
    Module.load_weights(module, program.weights)
    device = options.get("device")
    _store.write(folder, module, device, source.describe(), table.fetch(), source.tokenizer_text)
