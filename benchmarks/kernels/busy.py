"""Times a kernel at one thread and at the default, while other processes keep CPUs busy."""

import argparse
import os
import statistics
import subprocess
import sys
import time

import numpy as np

import pleat

PROGRAM = """func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = math.tanh %x : tensor<?xf32>
  return %y : tensor<?xf32>
}"""
ROUNDS = 4


def measure(kernels: list[pleat.Module], size: int, seconds: float) -> list[list[float]]:
    """The milliseconds of each kernel's calls. They take turns, as the load drifts."""
    x = np.linspace(-3, 3, size, dtype=np.float32)
    y = np.empty_like(x)
    times: list[list[float]] = [[] for _ in kernels]
    for _ in range(ROUNDS):
        for kernel, own in zip(kernels, times, strict=True):
            kernel(x, out=y)
            end = time.perf_counter() + seconds / ROUNDS
            while (start := time.perf_counter()) < end:
                kernel(x, out=y)
                own.append(1e3 * (time.perf_counter() - start))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="for each cell of the table")
    seconds = parser.parse_args().seconds
    cpus = len(os.sched_getaffinity(0))
    kernels = [pleat.compile(PROGRAM, threads=1), pleat.compile(PROGRAM)]
    print(f"Median and mean of a call in ms, on {cpus} CPUs")
    print(f"{'busy CPUs':>9} {'elements':>9} {'one thread':>17} {'default':>17}")
    for busy in sorted({0, cpus // 2, cpus}):
        hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(busy)]
        try:
            for size in (1 << 15, 1 << 18, 1 << 21):
                cells = [
                    f"{statistics.median(times):8.3f} {statistics.mean(times):8.3f}"
                    for times in measure(kernels, size, seconds)
                ]
                print(f"{busy:9} {size:9}", *cells, flush=True)
        finally:
            for hog in hogs:
                hog.kill()
                hog.wait()


if __name__ == "__main__":
    main()
