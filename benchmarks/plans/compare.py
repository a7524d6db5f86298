"""Tunes programs, and then times the cost model's plans against the tuned ones in new processes."""

import argparse
import json
import os
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapes

KERNELS = Path(__file__).parents[1] / "kernels"
UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6}


@dataclass
class Case:
    name: str
    source: Path
    about: str = ""
    inputs: list[str] = field(default_factory=list)


def drawn_cases(options: argparse.Namespace, folder: Path) -> Iterator[Case]:
    for number in range(options.count):
        name = f"shape{options.seed}-{number}"
        if not options.only or name in options.only:
            text = shapes.draw(options.seed, number)
            (source := folder / f"{name}.mlir").write_text(text)
            yield Case(name, source, text.partition("\n")[0].removeprefix("// "))


def suite_cases(options: argparse.Namespace, scratch: Path) -> Iterator[Case]:
    sys.path.append(str(KERNELS))
    for name, kernel in runpy.run_path(str(options.kernels / "suite.py"))["KERNELS"].items():
        if not options.only or name in options.only:
            case = Case(name, options.kernels / f"{name}.mlir")
            for number, argument in enumerate(kernel.arguments()):
                np.save(path := scratch / f"argument{number}.npy", argument)
                case.inputs.append(f"--input={path}")
            yield case


def compare(case: Case, options: argparse.Namespace, folder: Path) -> float:
    """Prints and gives the untuned time over the tuned one."""

    def pleat(command: str, *words: str) -> str:
        line = [options.pleat, command, case.source, f"--threads={options.threads}", *case.inputs]
        done = subprocess.run([*line, *words], text=True, capture_output=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{case.name}: {done.stderr}")
        return done.stdout

    def plans_in(text: str) -> dict[str, object]:
        return {entry["formula"]: entry["plan"] for entry in json.loads(text)["plans"]}

    def seconds(*words: str) -> float:
        number, unit = re.findall(r"; best ([\d.]+) (\w+)\)", pleat("bench", *words))[0]
        return float(number) * UNITS[unit]

    file, trials = folder / f"{case.name}.json", folder / f"{case.name}.trials.jsonl"
    file.unlink(missing_ok=True)
    pleat("tune", f"-o={file}", f"--budget={options.budget}", f"--trials={trials}")
    untuned, tuned = plans_in(pleat("tune", "-o=-", "--budget=0")), plans_in(file.read_text())
    changed = [key for key in tuned if tuned[key] != untuned.get(key)]
    if changed:
        turns = [(seconds(), seconds(f"--plans={file}")) for _ in range(options.rounds)]
        before, after = min(turn[0] for turn in turns), min(turn[1] for turn in turns)
    else:
        before = after = seconds()
    times = f"{1e6 * before:10.1f} {1e6 * after:10.1f}"
    print(f"{case.name:16} {times} {before / after:6.3f}  {case.about}".rstrip())
    for key in changed:
        print(f"  untuned {json.dumps(untuned.get(key))}\n  tuned   {json.dumps(tuned[key])}")
    sys.stdout.flush()
    return before / after


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the shapes")
    parser.add_argument("--count", type=int, default=30, help="of the shapes")
    about = "take the kernels of a suite in place of shapes (default: benchmarks/kernels)"
    parser.add_argument("--kernels", type=Path, nargs="?", const=KERNELS, metavar="DIR", help=about)
    parser.add_argument("--only", metavar="NAME", action="append", help="may be repeated")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--budget", type=float, default=15, help="seconds to tune each program")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each; the best counts")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for programs, plans and trials")
    parser.add_argument("--bin", metavar="DIR", help="where pleat is (default: on PATH)")
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be positive")
    options.pleat = os.path.join(options.bin or "", "pleat")
    return options


def main() -> None:
    options = parse_options()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
    print(f"{'':16} untuned us   tuned us  ratio")
    with tempfile.TemporaryDirectory() as name:
        folder = options.keep or Path(name)
        folder.mkdir(parents=True, exist_ok=True)
        cases = (
            suite_cases(options, Path(name)) if options.kernels else drawn_cases(options, folder)
        )
        ratios = {case.name: compare(case, options, folder) for case in cases}
    if not ratios:
        sys.exit("no program has such a name")
    worst = max(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    print(f"untuned over tuned: geomean {mean:.3f}, worst {ratios[worst]:.3f} ({worst})")


if __name__ == "__main__":
    main()
