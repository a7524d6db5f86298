"""Checks Pleat and IREE on one Vulkan device against each kernel's reference, then times them.

Neither time includes transfers. Pleat's is the device's own clock. IREE's is the wall time of calls
whose arguments and results stay on the device, less that of a call that computes next to nothing.
On NVIDIA's GPUs, --cuda adds PyTorch as a yardstick: what the vendor's own libraries reach.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from bench import add_suite_options, load_suite, verify
from implementations import Case
from spec import Kernel, as_list

SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
GRAPH_CALLS = 50
NEXT_TO_NOTHING = """func.func @kernel(%x: tensor<1xf32>) -> tensor<1xf32> {
  %y = arith.addf %x, %x : tensor<1xf32>
  return %y : tensor<1xf32>
}"""


@dataclass(frozen=True)
class Trial:
    case: Case
    inputs: list[Path]
    outputs: list[Path]
    check: Callable[[], None]  # raises if the output files are wrong


def call(*command: str | Path, timeout: float = 120) -> str:
    done = subprocess.run(command, text=True, capture_output=True, timeout=timeout, check=False)
    if done.returncode:
        raise RuntimeError(f"{Path(command[0]).name} exited with {done.returncode}: {done.stderr}")
    return done.stdout


def time_pleat(trial: Trial, options: argparse.Namespace) -> float:
    words: list[str | Path] = [trial.case.source, "--target=vulkan", f"--device={options.device}"]
    words += [f"--input={path}" for path in trial.inputs]
    results = [f"--output={path}" for path in trial.outputs]
    # Only the validation layers print, if VK_INSTANCE_LAYERS asks for them.
    if printed := call(options.pleat, "run", *words, *results):
        raise RuntimeError(printed)
    trial.check()
    if options.check:
        return 0
    [(number, unit)] = re.findall(r"best ([\d.]+) (\w+)", call(options.pleat, "bench", *words))
    return float(number) * SECONDS[unit]


@cache
def iree_tool(name: str) -> Path:
    """The program itself, since a timeout would end only the script that pip wraps it in."""
    spec = find_spec("iree")
    for folder in (spec and spec.submodule_search_locations) or []:
        for path in Path(folder).rglob(name):
            return path
    sys.exit(f"{name} not found; install iree-base-compiler and iree-base-runtime")


@cache
def iree_device(name: str) -> str:
    listing = call(iree_tool("iree-run-module"), "--dump_devices=vulkan")
    for address, title in re.findall(r"(--device=\S+)\n#(.*)", listing):
        if name.lower() in title.lower():
            return str(address)
    sys.exit(f"IREE has no Vulkan device named '{name}'")


def compile_iree(source: Path, module: Path, target: str, device: str) -> list[str]:
    """Gives the flags that run it."""
    flags = [
        "--iree-hal-target-device=vulkan",
        f"--iree-vulkan-target={target}",
        "--iree-opt-level=O3",
    ]
    call(iree_tool("iree-compile"), source, *flags, "-o", module)
    return [iree_device(device), f"--module={module}", "--function=kernel"]


def benchmark_iree(words: list[str]) -> float:
    flags = ["--benchmark_min_time=0.1s", "--benchmark_repetitions=3", "--benchmark_format=json"]
    runs = json.loads(call(iree_tool("iree-benchmark-module"), *words, *flags))["benchmarks"]
    return min(
        float(run["real_time"]) * SECONDS[run["time_unit"]]
        for run in runs
        if run["run_type"] == "iteration"
    )


@cache
def iree_overhead(scratch: Path, target: str, device: str) -> float:
    (source := scratch / "nothing.mlir").write_text(NEXT_TO_NOTHING)
    words = compile_iree(source, scratch / "nothing.vmfb", target, device)
    return benchmark_iree([*words, "--input=1xf32=1"])


def time_iree(target: str, trial: Trial, options: argparse.Namespace) -> float:
    scratch = trial.outputs[0].parent
    words = compile_iree(trial.case.source, scratch / "kernel.vmfb", target, options.device)
    words += [f"--input=@{path}" for path in trial.inputs]
    results = [f"--output=@{path}" for path in trial.outputs]
    call(iree_tool("iree-run-module"), *words, *results, timeout=options.patience)
    trial.check()
    return benchmark_iree(words) - iree_overhead(scratch, target, options.device)


def time_cuda(trial: Trial, options: argparse.Namespace) -> float:
    """The device's clock over a graph of calls, which leaves out Python and the launches."""
    kernel = trial.case.kernel
    torch, formula = import_module("torch"), kernel.torch or kernel.formula
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    args = [torch.from_numpy(array).cuda() for array in trial.case.args]

    def run() -> list[Any]:
        return [result.contiguous() for result in as_list(formula(torch, *args))]

    for path, result in zip(trial.outputs, run(), strict=True):
        np.save(path, result.cpu().numpy())
    trial.check()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(GRAPH_CALLS):
            run()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(10)]
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return float(min(a.elapsed_time(b) for a, b in pairwise(marks))) * 1e-3 / GRAPH_CALLS


def measure(
    name: str, kernel: Kernel, options: argparse.Namespace, scratch: Path
) -> dict[str, float]:
    """The best time of each implementation that gives the right results."""
    args = kernel.arguments()
    reference = kernel.reference(args)
    like = [np.empty(r.shape, kernel.dtype or args[0].dtype) for r in reference]
    case = Case(kernel, options.dir / f"{name}.mlir", args, like, 1, scratch, options.pleat)
    inputs = [scratch / f"in{number}.npy" for number in range(len(args))]
    outputs = [scratch / f"out{number}.npy" for number in range(len(like))]
    for path, array in zip(inputs, args, strict=True):
        np.save(path, array.view("int8") if array.dtype == "uint8" else array)

    def check() -> None:
        verify([np.load(path) for path in outputs], case, args, reference)

    timers = {"pleat": time_pleat} | {name: partial(time_iree, name) for name in options.iree}
    if options.cuda:
        timers["cuda"] = time_cuda
    times = {}
    for label, timer in timers.items():
        for path in outputs:
            path.unlink(missing_ok=True)
        try:
            times[label] = timer(Trial(case, inputs, outputs, check), options)
        except subprocess.TimeoutExpired as error:
            print(f"note: {label} took over {error.timeout:.0f} s for {name}", file=sys.stderr)
        except (OSError, RuntimeError, ValueError) as error:
            print(f"note: {label} failed {name}: {str(error)[:300]}", file=sys.stderr)
    return times


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", required=True, help="a part of the device's name")
    parser.add_argument(
        "--iree",
        nargs="*",
        metavar="TARGET",
        default=["vp_android_baseline_2022"],
        help="values of --iree-vulkan-target, such as rdna3; the fastest counts for each kernel",
    )
    parser.add_argument(
        "--patience", type=float, default=8, help="seconds that IREE's first call may take"
    )
    parser.add_argument("--cuda", action="store_true", help="also time PyTorch with CUDA")
    parser.add_argument("--check", action="store_true", help="only check Pleat's results")
    add_suite_options(parser)
    options = parser.parse_args()
    options.pleat = str(Path(options.bin or "", "pleat"))
    if not shutil.which(options.pleat):
        parser.error(f"{options.pleat} not found")
    if options.check:
        options.iree, options.cuda = [], False
    return options


def main() -> int:
    options = parse_options()
    kernels = load_suite(options)
    peers = ["iree"] * bool(options.iree) + ["cuda"] * options.cuda
    if not options.check:
        titles = ["pleat us"] + [t for peer in peers for t in (f"{peer} us", f"{peer} / pleat")]
        print(f"{'kernel':21}", *(f"{title:>13}" for title in titles))
    passed = 0
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    with tempfile.TemporaryDirectory() as scratch:
        for name, kernel in kernels.items():
            times = measure(name, kernel, options, Path(scratch))
            pleat, cuda = times.pop("pleat", None), times.pop("cuda", None)
            passed += pleat is not None
            if options.check:
                continue
            best = {"iree": min(times.values(), default=None), "cuda": cuda}
            cells = [f"{pleat * 1e6:.1f}" if pleat else "-"]
            for peer in peers:
                time = best[peer]
                cells += [f"{time * 1e6:.1f}" if time else "-", "-"]
                if pleat and time:
                    ratios[peer].append(time / pleat)
                    cells[-1] = f"{time / pleat:.2f}"
            print(f"{name:21}", *(f"{cell:>13}" for cell in cells), flush=True)
    print(f"pleat: passed {passed}/{len(kernels)}")
    for peer, found in ratios.items():
        if found:
            mean = statistics.geometric_mean(found)
            print(f"geomean speedup of pleat over {peer}: {mean:.2f} ({len(found)}/{len(kernels)})")
    return 0 if passed == len(kernels) else 1


if __name__ == "__main__":
    sys.exit(main())
