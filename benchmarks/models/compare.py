"""Runs the models of examples/export_model.py with Pleat, PyTorch and IREE, timed in turns.

Also measures compile time, Pleat's memory at run time, and with --scaling how compiling grows with
the number of layers.
"""

import argparse
import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "benchmarks" / "kernels"))
kernels, implementations = import_module("bench"), import_module("implementations")

TOLERANCE = 1e-3
ROUNDS = 15

# Run in a process of its own, so that the peak is that of the compiled model alone.
MEMORY_PROBE = """
import ctypes, re, sys, numpy as np
from implementations import dl_tensors
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
*arguments, result = map(np.load, sys.argv[2:])
before = peak()
function = ctypes.CDLL(sys.argv[1]).pleat_kernel
assert not any(function(dl_tensors(arguments), dl_tensors([result])) for _ in range(3))
print(peak() - before)
"""


def run_compiler(*command: str | Path) -> tuple[float, float]:
    """The seconds and the peak megabytes of a command."""
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%e %M", *command], text=True, capture_output=True, check=True
    )
    seconds, kilobytes = done.stderr.split()[-2:]
    return float(seconds), int(kilobytes) / 1e3


def export(name: str, folder: Path, **settings: Any) -> tuple[Any, tuple[Any, ...]]:
    exporter = runpy.run_path(str(ROOT / "examples" / "export_model.py"))
    model, arguments = exporter["MODELS"][name](**settings)
    if not (folder / "expected.npy").exists():
        exporter["export"](model, arguments, folder)
        source = folder / "model.mlir"
        source.write_text(re.sub("@main", "@kernel", source.read_text(), count=1))
    return model, arguments


def compare(name: str, folder: Path, options: argparse.Namespace) -> None:
    model, arguments = export(name, folder)
    expected = np.load(folder / "expected.npy")
    case = implementations.Case(
        kernel=None,
        source=folder / "model.mlir",
        args=[kernels.aligned(argument.numpy()) for argument in arguments],
        results=[kernels.aligned(np.zeros_like(expected))],
        threads=options.threads,
        library=folder / "model.so",
        pleat=options.pleat,
    )

    def torch(_: Any) -> Callable[[], Any]:
        return import_module("torch").inference_mode()(lambda: model(*arguments))  # type: ignore[no-any-return]

    entries = {}
    for prepare in (implementations.pleat, torch, implementations.iree):
        start = time.perf_counter()
        entries[prepare.__name__] = kernels.Entry(prepare(case), time.perf_counter() - start)
    for _ in range(ROUNDS):
        for entry in entries.values():
            kernels.settle()
            kernels.take_turn(entry)
    for label, entry in entries.items():
        result = kernels.as_list(entry.run())[0]
        error = np.max(abs(np.asarray(result) - expected))
        compiling = "" if label == "torch" else f", compiles in {entry.compile_time:.1f} s"
        times = f"{min(entry.times) * 1e3:.1f}/{np.median(entry.times) * 1e3:.1f} ms"
        print(f"{name} {label}: {times}, largest error {error:.1e}{compiling}", flush=True)
        if label == "pleat" and not error <= TOLERANCE:
            sys.exit(f"{name} is off by more than {TOLERANCE}")

    files = [case.library, *sorted(folder.glob("input*.npy")), folder / "expected.npy"]
    probe = [sys.executable, "-c", MEMORY_PROBE, *files]
    peak = int(subprocess.check_output(probe, cwd=ROOT / "benchmarks" / "kernels"))
    weights = sum(parameter.nbytes for parameter in model.parameters())
    print(f"{name} pleat: runs in {peak / 1e6:.1f} MB, with {weights / 1e6:.1f} MB of weights")


def scale(work: Path, options: argparse.Namespace) -> None:
    """MiniLM with more layers, which get random weights."""
    for layers in (6, 60):
        folder = work / f"minilm-{layers}"
        export("minilm", folder, num_hidden_layers=layers)
        seconds, megabytes = run_compiler(
            options.pleat, "compile", folder / "model.mlir", "-o", folder / "model.so"
        )
        print(f"minilm with {layers} layers: compiles in {seconds:.1f} s and {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--bin", metavar="DIR", help="where pleat is (default: on PATH)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the exported models there")
    parser.add_argument("--scaling", action="store_true")
    options = parser.parse_args()
    options.pleat = os.path.abspath(Path(options.bin, "pleat")) if options.bin else "pleat"
    kernels.pin(options.threads)
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.keep or Path(scratch)).resolve()
        if options.scaling:
            return scale(work, options)
        for name in ("resnet18", "minilm"):
            compare(name, work / name, options)
    return None


if __name__ == "__main__":
    main()
