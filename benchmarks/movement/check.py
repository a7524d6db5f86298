#!/usr/bin/env python3
"""Measure how a compiler handles vector data movement. The last line is the headline."""

from __future__ import annotations

import argparse
import re
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from builder import Case
from compilers import ARCH, Failure, Pleat, Shell, Upstream, execute, llvm
from idioms import build, idioms, regroup, transpose
from programs import pair, program

T = TypeVar("T")
Compiler = Upstream | Pleat
Scores = dict[str, float]
JUMP = re.compile(r"(j[a-z]+|callq?|rep\w*|b|b\.\w+|bl|blr|br|[ct]bn?z)\b")


@dataclass
class Bench:
    """One run of one subcommand."""

    args: argparse.Namespace
    sh: Shell
    compilers: list[Compiler]
    causes: Counter[str] = field(default_factory=Counter)
    saved: Path | None = None

    def cases(self) -> list[Case]:
        seed, count, suite = self.args.seed, self.args.count, self.args.suite
        named = [] if suite == "random" else idioms(seed)
        return named if suite == "idioms" else named + [program(seed, i) for i in range(count)]

    def recipes(self, known: Sequence[str]) -> Sequence[str]:
        return [self.args.recipe] if self.args.recipe in known else known

    def fail(self, compiler: Compiler, cases: Sequence[Case], cause: str) -> None:
        """Count a failure, and save its source, inputs and expected result."""
        self.saved = self.saved or Path(tempfile.mkdtemp(prefix="movement-failures-"))
        stem = self.saved / f"{cases[0].name}.{compiler.name}"
        text = "// -----\n".join(case.text for case in cases)
        Path(f"{stem}.mlir").write_text(f"// {cause}\n{text}")
        np.savez(f"{stem}.npz", *cases[0].inputs, expected=cases[0].expected)
        self.causes[f"{compiler.name}: {re.sub(r'<.*>', '<>', cause)}"] += 1

    def attempt(
        self,
        compiler: Compiler,
        cases: Sequence[Case],
        known: Sequence[str],
        job: Callable[[str], T],
    ) -> Iterable[tuple[T, str]]:
        """Yield the outcome of each recipe that works; if none does, count a failure."""
        causes, worked = [], False
        for recipe in self.recipes(known):
            try:
                outcome = job(recipe)
            except Failure as failure:
                causes.append(str(failure))
                if re.search("WRONG|CRASH", causes[-1]):
                    print(f"{cases[0].name}: {compiler.name} ({recipe}): {failure}")
            else:
                worked = True
                yield outcome, recipe
        if not worked:
            self.fail(compiler, cases, causes[-1])

    def share(
        self, what: str, groups: Sequence[Sequence[Case]], known: str, job: Callable[..., None]
    ) -> str:
        """The share of `groups` for which some recipe gets through `job`."""
        headline = []
        for compiler in self.compilers:
            total, passed, winners = Counter[str](), Counter[str](), Counter[str]()
            for group in groups:
                family = group[0].name.partition("-")[0] if "-" in group[0].name else "idioms"
                total[family] += 1
                recipes = getattr(compiler, known)
                attempt = partial(job, compiler, *group)
                for _, recipe in self.attempt(compiler, group, recipes, attempt):
                    passed[family] += 1
                    winners[recipe] += 1
                    break
            for family, count in total.items():
                print(f"{compiler.name:9}{family:16}{passed[family]:4}/{count}")
            print(f"{compiler.name:9}first recipe to pass: {dict(winners)}")
            good = passed.total()
            headline.append(f"{compiler.name} {good}/{len(groups)} ({good / len(groups):.1%})")
        return f"{what}: {', '.join(headline)}"

    def table(
        self, cases: Sequence[Case], score: Callable[[Compiler, Case], tuple[Scores, str] | None]
    ) -> str:
        """Print each case's scores; sum up as geomeans over the cases every compiler scored."""
        rows = []
        for case in cases:
            row = []
            for compiler in self.compilers:
                scores, note = score(compiler, case) or ({}, "not scored")
                print(f"{case.name:24}{compiler.name:9}{show(scores)}  {note}", flush=True)
                row.append(scores)
            if all(row):
                rows.append(row)
                if len(row) == 2:
                    print(f"{'':24}{'ratio':9}{show(ratio(*row))}")
        if not rows:
            return "nothing scored"
        means = [
            {key: statistics.geometric_mean(scores[key] for scores in column) for key in column[0]}
            for column in zip(*rows, strict=True)
        ]
        title = "pleat/upstream" if len(means) == 2 else self.compilers[0].name
        summary = show(ratio(*means) if len(means) == 2 else means[0])
        return f"{title} geomean over {len(rows)}/{len(cases)} cases: {' '.join(summary.split())}"


def show(scores: Scores) -> str:
    return "  ".join(f"{key} {round(value, 2):<7g}" for key, value in scores.items())


def ratio(upstream: Scores, pleat: Scores) -> Scores:
    return {key: pleat[key] / upstream[key] for key in upstream}


def compare(case: Case, result: np.ndarray) -> None:
    if result.dtype != case.expected.dtype or not np.array_equal(result, case.expected):
        raise Failure("WRONG result")


def correct(bench: Bench) -> str:
    """Run each program and compare its result with NumPy's."""

    def job(compiler: Compiler, case: Case, recipe: str) -> None:
        compare(case, compiler.run(case, recipe))

    return bench.share("correct", [[case] for case in bench.cases()], "cpu_recipes", job)


def confluence(bench: Bench) -> str:
    """Canonicalize two spellings of one function and compare the printed IR."""

    def job(compiler: Compiler, left: Case, right: Case, recipe: str) -> None:
        if compiler.canonicalize(left, recipe) != compiler.canonicalize(right, recipe):
            raise Failure("forms differ")

    pairs = [pair(bench.args.seed, i) for i in range(bench.args.count)]
    return bench.share("confluent", pairs, "canonical_recipes", job)


def spirv(bench: Bench) -> str:
    """Compile each program to SPIR-V and validate it for Vulkan."""

    def job(compiler: Compiler, case: Case, recipe: str) -> None:
        bench.sh("spirv-val", "--target-env", "vulkan1.2", compiler.spirv(case, recipe))

    return bench.share("valid SPIR-V", [[case] for case in bench.cases()], "spirv_recipes", job)


def instructions(assembly: str) -> list[str]:
    """The instructions of `f`, less its `ret` and `vzeroupper`. Only forward jumps are allowed."""
    found = re.search(r"^f:.*?^\s*\.size\s+f,", assembly, re.M | re.S)
    if not found:
        raise Failure("no symbol f")
    lines = []
    for match in re.finditer(r"^[ \t]+([a-z].*?)\s*(?:(?:# |//).*)?$", found[0], re.M):
        lines.append(line := match[1])
        if JUMP.match(line) and f"\n{line.split()[-1]}:" not in found[0][match.end(1) :]:
            raise Failure("has a loop or a call, so a static count would flatter it")
    return [line for line in lines if not re.match(r"retq?\b|vzeroupper", line)]


def cost(bench: Bench) -> str:
    """Count instructions on three CPUs and llvm-mca cycles on one: the least over all recipes."""

    def measure(compiler: Compiler, case: Case, recipe: str, cpu: str) -> Scores:
        assembly = compiler.assemble(case, recipe, cpu)
        body = instructions(assembly)
        if cpu != "znver3":
            return {cpu: len(body)}
        compare(case, execute(bench.sh, assembly, case))
        flags = [
            "-mtriple=x86_64",
            f"-mcpu={cpu}",
            "-iterations=20",
            "-all-views=0",
            "-summary-view",
        ]
        report = bench.sh(llvm("llvm-mca"), *flags, stdin="\n".join(body) + "\n")
        return {cpu: len(body), "cycles": int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / 20}

    def score(compiler: Compiler, case: Case) -> tuple[Scores, str] | None:
        best: Scores = {}
        winners = []
        for cpu in bench.args.cpu or ARCH:
            known = [r for r in compiler.cpu_recipes if r != "avx2" or ARCH[cpu] == "x86_64"]
            found = list(
                bench.attempt(compiler, [case], known, partial(measure, compiler, case, cpu=cpu))
            )
            if not found:
                return None
            best |= {key: min(scores[key] for scores, _ in found) for key in found[0][0]}
            winners.append(min(found, key=lambda x: x[0][cpu])[1])
        return best, "/".join(winners)

    return "cost: " + bench.table(bench.cases(), score)


def scale(bench: Bench) -> str:
    """Time compilation to assembly as vectors grow. A time-out scores as the limit."""

    def score(compiler: Compiler, case: Case) -> tuple[Scores, str] | None:
        def job(recipe: str) -> float:
            start = time.perf_counter()
            compiler.assemble(case, recipe, "znver3")
            seconds = time.perf_counter() - start
            bench.sh.timeout = min(bench.sh.timeout, seconds)  # Slower recipes cannot win.
            return seconds

        bench.sh.timeout = limit = bench.args.timeout
        known = [r for r in compiler.cpu_recipes if r in ("default", "linearize", "pleat")]
        start = time.perf_counter()
        seconds, recipe = min(
            bench.attempt(compiler, [case], known, job), default=(limit, "time-out")
        )
        if recipe == "time-out" and time.perf_counter() - start < limit:
            return None
        return {"seconds": min(seconds, limit)}, recipe

    cases = []
    for n in (16, 64, 128):
        cases += [build(f"transpose_{n}x{n}", transpose("f32", n), bench.args.seed)]
        cases += [build(f"shape_cast_{n}x{n}", regroup((n, n), (n * 4, n // 4)), bench.args.seed)]
        cases += [build(f"to_column_{n * n}", regroup((1, n * n), (n * n, 1)), bench.args.seed)]
    return "scale: " + bench.table(cases, score)


def main() -> None:
    commands = {command.__name__: command for command in (correct, confluence, spirv, cost, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=50, help="random programs or pairs")
    parser.add_argument("--suite", choices=["all", "idioms", "random"], default="all")
    parser.add_argument("--compiler", choices=["upstream", "pleat", "both"], default="upstream")
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="Pleat's binaries")
    parser.add_argument("--target", default="native", help="where `correct` has Pleat run")
    parser.add_argument("--cpu", action="append", choices=ARCH, help="limit `cost` to these")
    recipes = {*Upstream.cpu_recipes, *Upstream.canonical_recipes, *Upstream.spirv_recipes}
    parser.add_argument("--recipe", choices=sorted(recipes), help="hold upstream to one recipe")
    parser.add_argument("--timeout", type=float, default=20, help="seconds for each tool run")
    args = parser.parse_args()
    if args.compiler != "upstream" and not args.bin.is_dir():
        parser.error(f"--bin: no folder {args.bin}")
    with tempfile.TemporaryDirectory() as folder:
        sh = Shell(Path(folder), args.timeout)
        both: list[Compiler] = [Upstream(sh), Pleat(sh, args.bin.resolve(), args.target)]
        bench = Bench(args, sh, [c for c in both if args.compiler in (c.name, "both")])
        headline = commands[args.command](bench)
    for cause, count in bench.causes.most_common(12):
        print(f"{count:4} x {cause}")
    if bench.saved:
        print(f"failing cases are in {bench.saved}")
    print(headline)


if __name__ == "__main__":
    main()
