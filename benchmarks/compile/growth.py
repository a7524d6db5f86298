#!/usr/bin/env python3
"""Time the compiler on programs that are hard on it, at one size and at ten times that.

Each time is the CPU time of `pleat compile`, and is also given over the median kernel's.
"""

from __future__ import annotations

import argparse
import resource
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

KERNELS = Path(__file__).parents[1] / "kernels"
MATRIX = "tensor<64x64xf32>"


def large_splat(rows: int) -> str:
    kind = f"tensor<{rows}x1024xf32>"
    return f"""func.func @f(%i: index, %x: f32) -> {kind} {{
      %ones = arith.constant dense<1.0> : {kind}
      %r = tensor.insert %x into %ones[%i, %i] : {kind}
      return %r : {kind}
    }}"""


def many_arguments(count: int) -> str:
    arguments = ", ".join(f"%a{k}: {MATRIX}" for k in range(count))
    lines = [f"func.func @f({arguments}) -> {MATRIX} {{"]
    lines += [
        f"%s{k} = arith.addf {f'%s{k - 1}' if k > 1 else '%a0'}, %a{k} : {MATRIX}"
        for k in range(1, count)
    ]
    return "\n".join([*lines, f"return %s{count - 1} : {MATRIX} }}"])


def many_branches(count: int) -> str:
    lines = [f"func.func @f(%v0: {MATRIX}, %w: {MATRIX}, %n: index) -> {MATRIX} {{"]
    lines += [
        f"""%k{k} = arith.constant {k} : index
        %c{k} = arith.cmpi slt, %k{k}, %n : index
        %v{k + 1} = scf.if %c{k} -> {MATRIX} {{
          %t = arith.addf %v{k}, %w : {MATRIX}
          scf.yield %t : {MATRIX}
        }} else {{
          scf.yield %v{k} : {MATRIX}
        }}"""
        for k in range(count)
    ]
    return "\n".join([*lines, f"return %v{count} : {MATRIX} }}"])


def nested_loops(depth: int) -> str:
    lines = [
        f"func.func @f(%v0: {MATRIX}, %n: index) -> {MATRIX} {{",
        "%c0 = arith.constant 0 : index",
        "%c1 = arith.constant 1 : index",
    ]
    lines += [
        f"%r{k} = scf.for %i{k} = %c0 to %n step %c1 iter_args(%v{k + 1} = %v{k}) -> {MATRIX} {{"
        for k in range(depth)
    ]
    lines.append(f"%r{depth} = arith.addf %v{depth}, %v{depth} : {MATRIX}")
    lines += [f"scf.yield %r{k} : {MATRIX} }}" for k in range(depth, 0, -1)]
    return "\n".join([*lines, f"return %r0 : {MATRIX} }}"])


def padding(rank: int) -> str:
    kind, ones = f"tensor<{'?x' * rank}f32>", ", ".join("1" * rank)
    return f"""func.func @f(%a: {kind}, %z: f32) -> {kind} {{
      %r = tensor.pad %a low[{ones}] high[{ones}] {{
      ^bb0({", ".join(f"%i{k}: index" for k in range(rank))}):
        tensor.yield %z : f32
      }} : {kind} to {kind}
      return %r : {kind}
    }}"""


def cache_updates(rows: int) -> str:
    whole, row = f"tensor<{rows}x40xf32>", "tensor<1x40xf32>"
    lines = [f"func.func @f(%t0: {whole}) -> {whole} {{"]
    lines += [
        f"""%a{k} = tensor.extract_slice %t{k}[{k}, 0] [1, 40] [1, 1] : {whole} to {row}
        %b{k} = tensor.extract_slice %t{k}[{k + 1}, 0] [1, 40] [1, 1] : {whole} to {row}
        %s{k} = arith.addf %a{k}, %b{k} : {row}
        %t{k + 1} = tensor.insert_slice %s{k} into %t{k}[{k + 1}, 0] [1, 40] [1, 1]
            : {row} into {whole}"""
        for k in range(rows - 1)
    ]
    return "\n".join([*lines, f"return %t{rows - 1} : {whole} }}"])


# The rank is limited to 32.
PROGRAMS: dict[Callable[[int], str], tuple[int, int]] = {
    large_splat: (102_400, 1_024_000),
    many_arguments: (500, 5000),
    many_branches: (200, 2000),
    nested_loops: (24, 240),
    padding: (12, 32),
    cache_updates: (512, 5120),
}


def measure(compiler: str, source: str) -> tuple[float, int]:
    """The CPU seconds of one compilation, and the bytes of its library."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with tempfile.TemporaryDirectory() as folder:
        library, before = Path(folder, "f.so"), spent()
        subprocess.run([compiler, "compile", "-", "-o", library], input=source.encode(), check=True)
        return spent() - before, library.stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", default="pleat")
    parser.add_argument("--show", metavar="NAME=SIZE", help="only print one program")
    options = parser.parse_args()
    if options.show:
        name, size = options.show.split("=")
        print({make.__name__: make for make in PROGRAMS}[name](int(size)))
        return
    median = statistics.median(
        measure(options.compiler, path.read_text())[0] for path in KERNELS.glob("*.mlir")
    )
    print(f"The median kernel takes {median:.2f} s.\n")
    print("| Program | Sizes | Seconds | Over the median | Growth | KB |")
    print("|---|--:|--:|--:|--:|--:|")
    for make, (small, large) in PROGRAMS.items():
        first, first_bytes = measure(options.compiler, make(small))
        second, second_bytes = measure(options.compiler, make(large))
        print(
            f"| {make.__name__.replace('_', ' ')} | {small:,}; {large:,} "
            f"| {first:.2f}; {second:.2f} | {first / median:.1f} | {second / first:.1f} "
            f"| {first_bytes >> 10}; {second_bytes >> 10} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
