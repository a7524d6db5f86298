"""Runs feed_forward.mlir on random weights, checks it against NumPy, and times both."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PROGRAM = Path(__file__).with_suffix(".mlir")
# Each argument's shape and standard deviation.
ARGUMENTS = [
    ((256, 768), 1.0),
    ((768, 3072), 0.02),
    ((3072,), 0.02),
    ((3072, 768), 0.02),
    ((768,), 0.02),
]
TOLERANCE = 1e-4


def feed_forward(*arguments: NDArray[Any]) -> NDArray[Any]:
    x, up, up_bias, down, down_bias = arguments
    h = x @ up + up_bias
    gelu = 0.5 * h * (1 + np.tanh(0.7978845608 * (h + 0.044715 * h * h * h)))
    return np.asarray(x + gelu @ down + down_bias)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pleat", type=Path, help="the pleat program")
    pleat = parser.parse_args().pleat.resolve()

    random = np.random.default_rng(0)
    arguments = [random.normal(0, spread, shape).astype(np.float32) for shape, spread in ARGUMENTS]
    with tempfile.TemporaryDirectory() as folder:
        inputs = []
        for index, argument in enumerate(arguments):
            np.save(f"{folder}/{index}.npy", argument)
            inputs += ["--input", f"{folder}/{index}.npy"]
        output = f"{folder}/result.npy"
        print(f"\n$ pleat run examples/{PROGRAM.name} --input ... --output result.npy", flush=True)
        subprocess.run([pleat, "run", PROGRAM, *inputs, "--output", output], check=True)
        result = np.load(output)
        print(np.array2string(result, precision=4, edgeitems=2))
        error = np.abs(result - feed_forward(*(a.astype(np.float64) for a in arguments))).max()
        print(f"The largest difference from NumPy in float64 is {error:.1e}.")

        print(f"\n$ pleat bench examples/{PROGRAM.name} --input ...", flush=True)
        subprocess.run([pleat, "bench", PROGRAM, *inputs], check=True)
    seconds = timeit.repeat(lambda: feed_forward(*arguments), number=1, repeat=15)
    print(f"NumPy in float32: {1e3 * statistics.median(seconds):.3f} ms (median of 15 calls)")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
