"""What the package costs beside ONNX Runtime, and a library for three CPUs beside a native one."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import pleat

KERNELS = Path(__file__).parents[1] / "kernels"
LEVELS = "x86-64-v2,x86-64-v3,x86-64-v4"
DYNAMIC_SIZE = 256
TINY = {
    "one array": "(float[4] a) => (float[4] y) { y = Relu(a) }",
    "two arrays of any length": "(float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }",
}


def time_in_turns(runs: Sequence[Callable[[], Any]], calls: int, seconds: float) -> list[float]:
    """The best seconds of a call of each."""
    best, end, turns = [np.inf] * len(runs), time.perf_counter() + seconds, 0
    while time.perf_counter() < end or turns < 5:
        turns += 1
        for index, run in enumerate(runs):
            start = time.perf_counter()
            for _ in range(calls):
                run()
            best[index] = min(best[index], (time.perf_counter() - start) / calls)
    return best


def time_imports() -> None:
    for statement in ["import pleat", "from pleat import load", "import onnxruntime"]:
        script = (
            f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        )
        seconds = min(
            float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(9)
        )
        print(f"{statement:28}{1e3 * seconds:6.1f} ms")


def time_calls(folder: Path) -> None:
    for name, text in TINY.items():
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> g {text}')
        onnx.save(model, path := folder / "tiny.onnx")
        feed = {each.name: np.ones(4, np.float32) for each in model.graph.input}
        ours = partial(pleat.compile(path), *feed.values())
        theirs = partial(onnxruntime.InferenceSession(path).run, None, feed)
        times = time_in_turns([ours, theirs], 200, 0.5)
        print(f"{name:28}{1e6 * times[0]:6.1f} us; ONNX Runtime {1e6 * times[1]:.1f} us")


def draw(kind: pleat.OperandType) -> Any:
    shape = [DYNAMIC_SIZE if size is None else size for size in kind.shape]
    return np.random.default_rng(0).uniform(0, 2, shape).astype(kind.dtype)


def compare_libraries(paths: Sequence[Path]) -> None:
    ratios = []
    for path in paths:
        modules = [pleat.compile(path, cpu=cpu, threads=1) for cpu in (None, LEVELS)]
        functions = [module[next(iter(module))] for module in modules]
        arguments = list(map(draw, functions[0].arguments))
        out = functions[0](*arguments)
        native, three = time_in_turns([partial(f, *arguments, out=out) for f in functions], 2, 0.6)
        ratios.append(three / native)
        print(
            f"{path.parent.name + '/' + path.stem:28}{1e3 * native:9.2f} ms{ratios[-1]:7.3f}",
            flush=True,
        )
    print(f"three CPUs' time over native: geomean {statistics.geometric_mean(ratios):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", type=Path, help="compare only these libraries")
    programs = parser.parse_args().programs
    if not programs:
        time_imports()
        with tempfile.TemporaryDirectory() as folder:
            time_calls(Path(folder))
    compare_libraries(programs or sorted(KERNELS.glob("*.mlir")))


if __name__ == "__main__":
    main()
