"""Draws a table that bench.py printed at one thread, with the roof that this machine sets."""

import argparse
import runpy
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
COLOURS = {
    "upstream": "#999999",
    "numpy": "#56b4e9",
    "torch": "#e69f00",
    "xla": "#009e73",
    "iree": "#cc79a7",
    "pleat": "#000000",
}


def read_milliseconds(lines: list[str]) -> dict[str, dict[str, float]]:
    header = next(line.split() for line in lines if line.startswith("kernel "))
    labels = header[1 : header.index("x")]
    rows = [line.split() for line in lines if line.rstrip().endswith("/s")]
    return {
        row[0]: {
            label: float(cell.split("/")[0])
            for label, cell in zip(labels, row[1:], strict=False)
            if "/" in cell
        }
        for row in rows
    }


def peak_gigaflops(pleat: str) -> float:
    """Twelve chains of multiply-adds that never leave the registers."""
    facts = subprocess.check_output([pleat, "target"], text=True)
    steps, lanes = 10**7, 12 * int(facts.split("vector bits: ")[1].split()[0]) // 32
    program = f"""
    func.func @peak(%x: vector<{lanes}xf32>, %y: f32) -> vector<{lanes}xf32> {{
      %k = vector.broadcast %y : f32 to vector<{lanes}xf32>
      %r = affine.for %i = 0 to {steps} iter_args(%sum = %x) -> vector<{lanes}xf32> {{
        %next = vector.fma %k, %k, %sum : vector<{lanes}xf32>
        affine.yield %next : vector<{lanes}xf32>
      }}
      return %r : vector<{lanes}xf32>
    }}"""
    report = subprocess.check_output([pleat, "bench", "-"], input=program, text=True)
    return 2 * steps * lanes / float(report.split("best ")[1].split()[0]) / 1e6


def copy_gigabytes(size: int) -> float:
    """The rate of a memcpy that reads and writes `size` bytes in all."""
    source, target = np.ones((2, size // 2), np.uint8)
    times = []
    for _ in range(50):
        start = time.perf_counter()
        np.copyto(target, source)
        times.append(time.perf_counter() - start)
    return size / min(times) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="the picture to write; the table is standard input")
    parser.add_argument(
        "--bin", default="", metavar="DIR", help="where pleat is (default: on PATH)"
    )
    options = parser.parse_args()
    table = read_milliseconds(sys.stdin.readlines())
    kernels = runpy.run_path(str(HERE / "suite.py"))["KERNELS"]
    peak = peak_gigaflops(str(Path(options.bin, "pleat")))

    plt = import_module("matplotlib.pyplot")
    plt.rcParams["svg.fonttype"] = "none"
    figure, (compute, memory) = plt.subplots(2, figsize=(8, 8), height_ratios=[9, 15])
    for name, times in reversed(table.items()):
        kernel = kernels[name]
        axes, work, roof = compute, kernel.flops, peak
        if not kernel.flops:
            arguments = kernel.arguments()
            width = np.dtype(kernel.dtype or arguments[0].dtype).itemsize
            work = sum(a.nbytes for a in arguments)
            work += sum(r.size * width for r in kernel.reference(arguments))
            axes, roof = memory, copy_gigabytes(work)
        axes.barh(name, roof, color="#e8e8e8", label="roof")
        for label, milliseconds in times.items():
            marker = "D" if label == "pleat" else "o"
            axes.plot(work / milliseconds / 1e6, name, marker, color=COLOURS[label], label=label)
    compute.set_xlabel(f"Gop/s; the bar is the f32 peak, {peak:.0f}")
    memory.set_xlabel("GB/s of arguments and results; the bar is a memcpy of as many bytes")
    handles, labels = memory.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries, loc="upper center", ncols=len(entries), frameon=False)
    figure.tight_layout(rect=(0, 0, 1, 0.97))
    figure.savefig(
        options.output, metadata={"Date": None} if options.output.endswith("svg") else None
    )


if __name__ == "__main__":
    main()
