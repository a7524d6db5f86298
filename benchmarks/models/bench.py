"""Checks each implementation of each model against PyTorch, then times them in turns."""

import argparse
import os
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[], Any]
TOLERANCE = 2e-4  # of the largest expected magnitude
TURN = 0.1  # seconds of back-to-back calls per turn


@dataclass
class Case:
    module: Any
    arguments: tuple[Any, ...]
    threads: int
    folder: Path

    @property
    def arrays(self) -> list[Any]:
        return [argument.numpy() for argument in self.arguments]

    def onnx(self) -> Path:
        path = self.folder / "model.onnx"
        if not path.exists():
            import_module("torch").onnx.export(
                self.module, self.arguments, path, dynamo=True, verbose=False
            )
        return path

    def linalg(self) -> Path:
        path = self.folder / "model.mlir"
        if not path.exists():
            for layer in self.module.modules():  # torch-mlir finds only the buffers that are saved
                for name, buffer in layer.named_buffers(recurse=False):
                    layer.register_buffer(name, buffer, persistent=True)
            export = import_module("torch_mlir.fx").export_and_import
            path.write_text(
                str(export(self.module, *self.arguments, output_type="linalg-on-tensors"))
            )
        return path


def pleat(case: Case) -> Run:
    examples = tuple(
        argument.flip(-1) for argument in case.arguments
    )  # other values than those of the call
    function = import_module("pleat").from_torch(
        case.module, examples, threads=case.threads, cache=False
    )
    return lambda: function(*case.arguments)


def pleat_file(path: Path, case: Case) -> Run:
    function, arrays = (
        import_module("pleat").compile(path, threads=case.threads, cache=False),
        case.arrays,
    )
    return lambda: function(*arrays)


def pleat_onnx(case: Case) -> Run:
    return pleat_file(case.onnx(), case)


def pleat_linalg(case: Case) -> Run:
    return pleat_file(case.linalg(), case)


def torch(case: Case) -> Run:
    return lambda: case.module(*case.arguments)


def inductor(case: Case) -> Run:
    import_module("torch._dynamo").reset()
    compiled = import_module("torch").compile(
        case.module, options={"freezing": True, "cpp_wrapper": True}
    )
    compiled(*case.arguments)
    return lambda: compiled(*case.arguments)


def onnxruntime(case: Case) -> Run:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = case.threads
    session = runtime.InferenceSession(case.onnx(), options, providers=["CPUExecutionProvider"])
    feed = {item.name: array for item, array in zip(session.get_inputs(), case.arrays, strict=True)}
    return lambda: session.run(None, feed)[0]


def openvino(case: Case) -> Run:
    settings = {
        "INFERENCE_NUM_THREADS": case.threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = (
        import_module("openvino")
        .Core()
        .compile_model(case.onnx(), "CPU", settings)
        .create_infer_request()
    )
    arrays = case.arrays
    return lambda: request.infer(arrays, share_inputs=True, share_outputs=True)[0]


IMPLEMENTATIONS = {
    f.__name__: f for f in (pleat, pleat_onnx, pleat_linalg, torch, inductor, onnxruntime, openvino)
}
EXPORTS = {
    "pleat_onnx": Case.onnx,
    "pleat_linalg": Case.linalg,
    "onnxruntime": Case.onnx,
    "openvino": Case.onnx,
}


@dataclass
class Entry:
    run: Run
    ready: float  # seconds from the exported file, or the module, to something to call
    times: list[float] = field(default_factory=list)


def pin(threads: int) -> None:
    """Restarts the process on `threads` CPUs, since libraries size their pools as they load."""
    cpus = set(sorted(os.sched_getaffinity(0))[-threads:])
    env = {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    env |= {f"{pool}_NUM_THREADS": str(threads) for pool in ("OMP", "MKL", "OPENBLAS")}
    # Freed memory is reused, so that peers which allocate their results pay for no page faults.
    env |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_ARENA_MAX": "1", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
    if env != os.environ or cpus != os.sched_getaffinity(0):
        os.sched_setaffinity(0, cpus)
        os.execve(sys.executable, sys.orig_argv, env)


def take_turn(entry: Entry) -> None:
    for _ in range(50):  # until the previous implementation's workers have stopped spinning
        start = time.process_time()
        time.sleep(0.01)
        if time.process_time() - start < 0.001:
            break
    spent = 0.0
    for call in range(1000):
        if spent >= TURN and call >= 2:  # the first call finds another's weights in the cache
            break
        start = time.perf_counter()
        entry.run()
        entry.times.append(time.perf_counter() - start)
        spent += entry.times[-1]


def measure(name: str, case: Case, options: argparse.Namespace) -> dict[str, Entry]:
    expected = case.module(*case.arguments).numpy()
    entries = {}
    for label in options.use:
        try:
            if label in EXPORTS:
                EXPORTS[label](case)
            start = time.perf_counter()
            entry = Entry(IMPLEMENTATIONS[label](case), time.perf_counter() - start)
            result = np.asarray(entry.run())
            error = np.max(abs(result - expected)) / np.max(abs(expected))
            if result.shape != expected.shape or not error <= TOLERANCE:
                raise ValueError(f"gave shape {result.shape} and error {error:.1e}")
            entries[label] = entry
        except Exception as error:  # One failure should not hide the other results.
            print(f"note: {label} failed {name}: {str(error)[:400]}", file=sys.stderr, flush=True)
    for _ in range(options.rounds):
        for entry in entries.values():
            take_turn(entry)
    return entries


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--zoo", type=Path, default=Path(__file__).with_name("zoo.py"))
    parser.add_argument("--only", metavar="NAME", action="append")
    parser.add_argument(
        "--use",
        nargs="+",
        choices=IMPLEMENTATIONS,
        default=["pleat", "torch", "onnxruntime", "openvino"],
    )
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep the exported models there, and reuse them"
    )
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    pin(options.threads)
    import_module("torch").set_grad_enabled(False)
    zoo = runpy.run_path(str(options.zoo))["MODELS"]
    subject, peers = (
        options.use[0],
        [label for label in options.use[1:] if not label.startswith("pleat")],
    )
    ours = set(options.use) - set(peers)  # a model passes only if all of these are right
    names = options.only or list(zoo)

    print(
        f"{options.threads} thread(s); ms as min/median, then seconds to get ready; "
        f"x = best peer's min / {subject}'s"
    )
    print(f"{'model':18}", *(f"{label:>22}" for label in options.use), f"{'x':>7}")
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = (
            f"{scratch}/inductor"  # so that it compiles from cold
        )
        for name in names:
            model, folder = zoo[name](), Path(options.keep or scratch, name)
            folder.mkdir(parents=True, exist_ok=True)
            row = measure(
                name, Case(model.module, model.arguments, options.threads, folder), options
            )
            cells = {
                label: f"{min(e.times) * 1e3:.1f}/{statistics.median(e.times) * 1e3:.1f}"
                f" {e.ready:5.1f}s"
                for label, e in row.items()
            }
            rivals = [min(row[label].times) for label in peers if label in row]
            ratio = min(rivals) / min(row[subject].times) if rivals and ours <= row.keys() else None
            ratios += [ratio] if ratio else []
            columns = [f"{cells.get(label, 'FAILED'):>22}" for label in options.use]
            print(f"{name:18}", *columns, f"{ratio:7.3f}" if ratio else "      -", flush=True)
    figures = (
        f"geomean {statistics.geometric_mean(ratios):.3f} lowest {min(ratios):.3f}"
        if ratios
        else "no ratio"
    )
    print(f"{subject} passed {len(ratios)}/{len(names)}; over the best peer: {figures}")
    return 0 if len(ratios) == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
