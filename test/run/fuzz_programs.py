"""Compares Pleat with stock MLIR on random programs; see docs/testing.md."""

import argparse
import collections
import itertools
import json
import os
import sys
from pathlib import Path

import numpy as np
from differential.compilers import as_stored
from differential.judge import Verdict, judge, shrink
from differential.programs import BATCH, KINDS, MACHINES, Program


def seed_list(text):
    ranges = [list(map(int, part.split(":"))) for part in text.split(",")]
    return [seed for ends in ranges for seed in (range(*ends) if len(ends) > 1 else ends)]


def read_log(path, target):
    """The last verdict on each seed."""
    lines = path.read_text().splitlines() if path and path.exists() else []
    return {r["seed"]: r for r in map(json.loads, lines) if r.get("target", "native") == target}


def campaign(options):
    records = read_log(options.log, options.target)
    pending = [
        seed
        for seed in options.seeds
        if seed not in records or (options.retry and records[seed]["outcome"] != "agree")
    ]
    for _, seeds in itertools.groupby(pending, lambda seed: seed // BATCH):
        programs, lines = [Program(seed, options.target) for seed in seeds], []
        for program, verdict in zip(programs, judge(options.build, programs), strict=True):
            identity = {"seed": program.seed, "target": program.target, "kind": program.kind}
            records[program.seed] = identity | vars(verdict)
            lines.append(json.dumps(records[program.seed]) + "\n")
            if verdict.needs_a_look:
                summary = verdict.detail.partition("\n")[0]
                print(f"{program.seed} ({program.kind}): {verdict.outcome}: {summary}", flush=True)
        if options.log:
            with options.log.open("a") as log:
                log.writelines(lines)
    chosen = [records[seed] for seed in options.seeds]
    for kind in KINDS:
        counts = collections.Counter(r["outcome"] for r in chosen if r["kind"] == kind)
        print(f"{kind:10} {counts.total():6}  {dict(counts.most_common())}")
    return int(any(Verdict(record["outcome"]).needs_a_look for record in chosen))


def isolate(options):
    program, verdict = shrink(options.build, Program(options.seed, options.target))
    options.output.mkdir(parents=True, exist_ok=True)
    notes = [
        f"flags: {' '.join(program.flags)}",
        *f"{verdict.outcome}: {verdict.detail}".splitlines(),
    ]
    text = "".join(f"// {note}\n" for note in notes) + program.source
    (options.output / "program.mlir").write_text(text)
    for number, argument in enumerate(program.arguments):
        np.save(options.output / f"argument{number}.npy", as_stored(argument))
    print(text)
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    build = os.environ.get("PLEAT_BUILD", Path(__file__).parents[2] / "build")
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), default=str(build))
    commands = parser.add_subparsers(required=True)
    run = commands.add_parser("run", help="judge many programs, and count the outcomes by kind")
    run.add_argument("seeds", type=seed_list, help="such as 0:10000, or 7,12")
    run.add_argument("--log", type=Path, help="add the verdicts to this file, and skip its seeds")
    run.add_argument("--retry", action="store_true", help="judge again those that did not agree")
    run.set_defaults(command=campaign)
    small = commands.add_parser("shrink", help="save one program, without the steps it can lose")
    small.add_argument("seed", type=int)
    small.add_argument("output", type=Path, help="a folder for the program and its arguments")
    small.set_defaults(command=isolate)
    for command in (run, small):
        command.add_argument("--target", choices=MACHINES, default="native")
    options = parser.parse_args()
    os.environ["OMP_WAIT_POLICY"] = "passive"
    return options.command(options)


if __name__ == "__main__":
    sys.exit(main())
