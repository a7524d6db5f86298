"""Checks Pleat and its peers on one GPU against each kernel's reference, then times them.

No time includes transfers. Pleat's and PyTorch's are from the device's own clock. IREE's is the
wall time of calls whose arguments and results stay on the device, less that of a call that computes
next to nothing.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from bench import add_suite_options, load_suite, verify
from implementations import Case
from spec import Kernel, as_list

SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
NEXT_TO_NOTHING = """func.func @kernel(%x: tensor<1xf32>) -> tensor<1xf32> {
  %y = arith.addf %x, %x : tensor<1xf32>
  return %y : tensor<1xf32>
}"""

Check = Callable[[], None]  # raises if the output files are wrong


def call(*command: str | Path, timeout: float = 120) -> str:
    done = subprocess.run(command, text=True, capture_output=True, timeout=timeout, check=False)
    if done.returncode:
        raise RuntimeError(f"{Path(command[0]).name} exited with {done.returncode}: {done.stderr}")
    return done.stdout


def time_pleat(
    source: Path, inputs: list[Path], outputs: list[Path], check: Check, options: argparse.Namespace
) -> float:
    words: list[str | Path] = [source, "--target=vulkan", f"--device={options.device}"]
    words += [f"--device-limits={each}" for each in options.device_limits]
    words += [f"--input={path}" for path in inputs]
    # Only the validation layers print, if VK_INSTANCE_LAYERS asks for them.
    if printed := call(options.pleat, "run", *words, *(f"--output={path}" for path in outputs)):
        raise RuntimeError(printed)
    check()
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


def time_iree(
    target: str,
    source: Path,
    inputs: list[Path],
    outputs: list[Path],
    check: Check,
    options: argparse.Namespace,
) -> float:
    scratch = outputs[0].parent
    words = compile_iree(source, scratch / "kernel.vmfb", target, options.device)
    words += [f"--input=@{path}" for path in inputs]
    results = [f"--output=@{path}" for path in outputs]
    call(iree_tool("iree-run-module"), *words, *results, timeout=options.patience)
    check()
    return benchmark_iree(words) - iree_overhead(scratch, target, options.device)


def time_torch(
    kernel: Kernel,
    source: Path,
    inputs: list[Path],
    outputs: list[Path],
    check: Check,
    options: argparse.Namespace,
) -> float:
    """On its own accelerator, or else on the CPU."""
    torch = import_module("torch")
    torch.backends.cudnn.allow_tf32 = False
    device = torch.accelerator.current_accelerator(check_available=True)
    args = [torch.from_numpy(array).to(device) for array in kernel.arguments()]

    def run() -> list[Any]:
        return [x.contiguous() for x in as_list((kernel.torch or kernel.formula)(torch, *args))]

    def time_on_device() -> float:
        start, end = (torch.Event(device, enable_timing=True) for _ in range(2))
        start.record()
        run()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * SECONDS["ms"]

    for path, result in zip(outputs, run(), strict=True):
        np.save(path, result.cpu().numpy())
    check()
    return min(time_on_device() if device else timeit.timeit(run, number=1) for _ in range(20))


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
    if options.torch:
        timers["torch"] = partial(time_torch, kernel)
    times = {}
    for label, timer in timers.items():
        for path in outputs:
            path.unlink(missing_ok=True)
        try:
            times[label] = timer(case.source, inputs, outputs, check, options)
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
    parser.add_argument("--device-limits", action="append", default=[], help="as for pleat")
    parser.add_argument("--torch", action="store_true", help="eager PyTorch is a peer too")
    parser.add_argument("--check", action="store_true", help="only check Pleat's results")
    add_suite_options(parser)
    options = parser.parse_args()
    options.pleat = str(Path(options.bin or "", "pleat"))
    if not shutil.which(options.pleat):
        parser.error(f"{options.pleat} not found")
    if options.check:
        options.iree, options.torch = [], False
    return options


def main() -> int:
    options = parse_options()
    kernels = load_suite(options)
    if not options.check:
        print(f"{'kernel':21}{'pleat ms':>12}{'peer ms':>12}{'peer / pleat':>14}")
    passed, ratios = 0, []
    with tempfile.TemporaryDirectory() as scratch:
        for name, kernel in kernels.items():
            times = measure(name, kernel, options, Path(scratch))
            pleat = times.pop("pleat", None)
            passed += pleat is not None
            if options.check:
                continue
            peer = min(times.values(), default=None)
            cells = ["-" if time is None else f"{time * 1e3:.3f}" for time in (pleat, peer)]
            line = f"{name:21}{cells[0]:>12}{cells[1]:>12}"
            if pleat and peer:
                ratios.append(peer / pleat)
                line += f"{ratios[-1]:14.2f}"
            print(line, flush=True)
    print(f"pleat: passed {passed}/{len(kernels)}")
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"geomean speedup over the best peer: {mean:.2f} ({len(ratios)}/{len(kernels)})")
    return 0 if passed == len(kernels) else 1


if __name__ == "__main__":
    sys.exit(main())
