#!/usr/bin/env python3
"""Time `--pleat-canonicalize` as chains get longer and as vectors get larger."""

from __future__ import annotations

import argparse
import itertools
import math
import random
import resource
import statistics
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from builder import Shape, spell
from programs import Draw

# An op's text, with `$` for the value before it, and the shape that it gives.
Step = tuple[str, Shape]
Chain = Callable[[Shape], Iterator[Step]]


def vector(shape: Shape) -> str:
    return spell("vector", shape, "f32")


def reshape(shape: Shape, to: Shape) -> Step:
    return f"vector.shape_cast $ : {vector(shape)} to {vector(to)}", to


def transpose(shape: Shape) -> Step:
    return f"vector.transpose $, [1, 0] : {vector(shape)} to {vector(shape[::-1])}", shape[::-1]


def rotations(shape: Shape) -> Iterator[Step]:
    """Reshapes and transposes of a power of two of lanes, which stay strided."""
    lanes, draw = math.prod(shape), random.Random(0)
    while True:
        rows = draw.choice([2, 4, 8])
        yield reshape(shape, (rows, lanes // rows))
        yield transpose((rows, lanes // rows))
        shape = (lanes // rows, rows)


def shuffles(shape: Shape) -> Iterator[Step]:
    """Random permutations of rows, which need a table."""
    draw = Draw(0)
    while True:
        mask = draw.order(shape[0])
        yield f"vector.shuffle $, $ {mask} : {vector(shape)}, {vector(shape)}", shape


def inserts(shape: Shape) -> Iterator[Step]:
    """Two sources in one table."""
    draw = random.Random(0)
    while True:
        at = [draw.randrange(size) for size in shape]
        yield f"vector.insert %scalar, ${at} : f32 into {vector(shape)}", shape


def arithmetic(shape: Shape) -> Iterator[Step]:
    """Rotations with a multiply after each, across which they must move."""
    for text, after in rotations(shape):
        yield text, after
        yield f"arith.mulf $, $ : {vector(after)}", after


def function(chain: Chain, shape: Shape, length: int) -> str:
    steps = list(itertools.islice(chain(shape), length))
    result = vector(steps[-1][1])
    body = [f"%v{i + 1} = {text.replace('$', f'%v{i}')}" for i, (text, _) in enumerate(steps)]
    head = f"func.func private @f(%v0: {vector(shape)}, %scalar: f32) -> {result} {{"
    return "\n".join([head, *body, f"return %v{length} : {result}", "}"])


def cpu_seconds(command: list[str], text: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def milliseconds(tool: Path, text: str, runs: int) -> float:
    """The CPU time that the pass adds to a run. The function is dropped, so nothing is printed."""
    start = [str(tool), "--mlir-disable-threading", "--verify-each=false"]
    commands = [*start, "--pleat-canonicalize", "--symbol-dce"], [*start, "--symbol-dce"]
    times = [[cpu_seconds(command, text) for command in commands] for _ in range(runs)]
    return 1000 * statistics.median(with_pass - without for with_pass, without in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="Pleat's binaries")
    parser.add_argument("--runs", type=int, default=5, help="each time is the median of this many")
    args = parser.parse_args()

    def row(chain: Chain, cases: list[tuple[Shape, int]]) -> None:
        times = [
            milliseconds(args.bin / "pleat-opt", function(chain, *case), args.runs)
            for case in cases
        ]
        cells = "".join(f"{time:10.1f}" for time in times)
        print(f"{chain.__name__:12}{cells}{times[-1] / times[0]:12.1f}", flush=True)

    lengths = (1000, 2000, 5000, 10000)
    print(f"{'ms by ops':12}{''.join(f'{n:10}' for n in lengths)}  last/first")
    for chain in (rotations, shuffles, inserts, arithmetic):
        row(chain, [((16, 4), length) for length in lengths])
    powers = (16, 24, 32, 40)
    print(f"{'ms by lanes':12}{''.join(f'2^{n}'.rjust(10) for n in powers)}  last/first")
    for chain in (rotations, arithmetic):
        row(chain, [((2 ** (n // 2),) * 2, 5000) for n in powers])


if __name__ == "__main__":
    main()
