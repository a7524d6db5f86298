#!/usr/bin/env python3
"""Measures what table ops cost: run time beside linalg.matmul, and the time to load a table."""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

ROUNDS = 5
UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
MATMUL = "C[m, n] += A[m, k] * B[k, n]"


def matmul_program(op: str, size: str) -> str:
    t = f"tensor<{size}x{size}xf32>"
    if op == "linalg.matmul":
        outs = f"""%zero = arith.constant 0.0 : f32
          %s = linalg.fill ins(%zero : f32) outs(%a : {t}) -> {t}
          %c = {op} ins(%a, %b : {t}, {t}) outs(%s : {t}) -> {t}"""
    else:
        outs = f"""%s = abstract.like %a : {t}
          %c = {op} ins(%a, %b : {t}, {t}) outs(%s : !abstract.{t}) -> {t}"""
    return f"func.func @f(%a: {t}, %b: {t}) -> {t} {{\n{outs}\nreturn %c : {t}\n}}"


def call(command: list[str | Path], source: str) -> str:
    return subprocess.run(command, input=source, check=True, text=True, capture_output=True).stdout


def write_table(path: Path, names: list[str]) -> Path:
    path.write_text("".join(f"- name: {n}\n  doc: A product.\n  def: {MATMUL}\n" for n in names))
    return path


def compare_matmuls(pleat: Path, table: Path) -> None:
    ops = ["linalg.matmul", "compute.matmul", "compute.mine"]
    print(f"{'size':<6}{'linalg.matmul':>15}{'built in':>10}{'from a table':>14}  instructions")
    for size in ["100", "1024", "?"]:
        best = dict.fromkeys(ops, float("inf"))
        flags: list[str | Path] = ["-", "--threads=1", "--ops", table]
        for op in ops * ROUNDS:
            report = call([pleat, "bench", *flags], matmul_program(op, size))
            [(number, unit)] = re.findall(r"best ([\d.]+) (\w+)", report)
            best[op] = min(best[op], float(number) * UNITS[unit])
        listings = set()
        for op in ops:
            call([pleat, "compile", *flags, "-o", table.with_name("k.s")], matmul_program(op, size))
            # Only instructions: the messages of failures name the op and its place.
            text = re.sub(r"failure\.\d+", "failure", table.with_name("k.s").read_text())
            listings.add(tuple(re.findall(r"^\t\w.*", text, flags=re.MULTILINE)))
        base, builtin, mine = best.values()
        code = "identical" if len(listings) == 1 else "differ"
        print(
            f"{size:<6}{base * 1e3:>12.3f} ms{builtin / base:>9.2f}x{mine / base:>13.2f}x  {code}"
        )


def time_loading(opt: Path, tables: list[Path]) -> None:
    """Reading the tables, registering their ops, and parsing and verifying a use of one."""
    best = dict.fromkeys(tables, float("inf"))
    for table in tables * 4 * ROUNDS:
        start = time.perf_counter()
        call([opt, "--ops", table], matmul_program("compute.mine", "8"))
        best[table] = min(best[table], time.perf_counter() - start)
    few, many = (1e3 * seconds for seconds in best.values())
    print(f"pleat-opt takes {few:.1f} ms with 1 op, and {many - few:.1f} ms more with 1,000 more")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    programs = parser.parse_args().build / "bin"
    with tempfile.TemporaryDirectory() as folder:
        one = write_table(Path(folder, "one.yaml"), ["mine"])
        many = write_table(Path(folder, "many.yaml"), ["mine", *(f"op{n}" for n in range(1000))])
        time_loading(programs / "pleat-opt", [one, many])
        compare_matmuls(programs / "pleat", one)


if __name__ == "__main__":
    main()
