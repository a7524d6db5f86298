"""Compares Pleat with its interpreter on random programs; see docs/internals/testing.md."""

import os

# NumPy's idle threads, and those of the programs, would spin on the cores that the compiler needs.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="passive")

import argparse
import collections
import itertools
import json
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import numpy as np
from differential import coverage, plans
from differential.compilers import as_stored
from differential.judge import AGREEMENTS, FAULTS, compiler_of, find_company, judge, shrink
from differential.programs import (
    FIRST_PLANNED,
    KINDS,
    MACHINES,
    PLANNED_KINDS,
    Program,
    batch_of,
    kind_of,
)


def seed_list(text):
    ranges = [list(map(int, part.split(":"))) for part in text.split(",")]
    return [seed for ends in ranges for seed in (range(*ends) if len(ends) > 1 else ends)]


def chosen_seeds(options):
    seeds = [seed + FIRST_PLANNED * options.random_plans for seed in options.seeds]
    return [seed for seed in seeds if not options.kind or kind_of(seed) in options.kind]


def batches(seeds):
    return [list(batch) for _, batch in itertools.groupby(seeds, batch_of)]


def read_log(path, target):
    """The last verdict on each seed."""
    lines = path.read_text().splitlines() if path and path.exists() else []
    return {r["seed"]: r for r in map(json.loads, lines) if r["target"] == target}


def judge_seeds(build, target, seeds, lists_plans):
    programs = [Program(seed, target) for seed in seeds]
    records = [
        {"seed": p.seed, "target": target, "kind": p.kind, "digest": p.digest, **vars(verdict)}
        for p, verdict in zip(programs, judge(build, programs), strict=True)
    ]
    for program, record in zip(programs, records, strict=True):
        if lists_plans and (text := plans.draw(compiler_of(build), program)):
            record["plans"] = [entry["plan"] for entry in json.loads(text)["plans"]]
    return records


def print_tally(records):
    if planned := [r for r in records if r.get("plans") and r["outcome"] == "agree"]:
        drawn = [plan for record in planned for plan in record["plans"]]
        plans.print_settings(drawn)
        print(f"{len(planned)} programs agree under {len(drawn)} random plans")
    for kind in [*KINDS | PLANNED_KINDS, "all"]:
        counts = collections.Counter(r["outcome"] for r in records if kind in (r["kind"], "all"))
        if counts:
            print(f"{kind:10} {counts.total():7}  {dict(counts.most_common())}")
    agreeing = {record["digest"] for record in records if record["outcome"] in AGREEMENTS}
    faults = sum(record["outcome"] in FAULTS for record in records)
    print(f"{len(agreeing)} distinct programs agree, and {faults} need a look")
    return faults


def campaign(options):
    records, seeds = read_log(options.log, options.target), chosen_seeds(options)
    pending = [
        seed
        for seed in seeds
        if seed not in records or (options.retry and records[seed]["outcome"] not in AGREEMENTS)
    ]
    if options.rewrites:
        os.environ["PLEAT_REWRITE_LOG"] = str(options.rewrites.resolve())
    pool = ProcessPoolExecutor(options.jobs)
    jobs = [
        pool.submit(judge_seeds, options.build, options.target, batch, options.list_plans)
        for batch in batches(pending)
    ]
    try:
        for job in as_completed(jobs):
            for record in job.result():
                records[record["seed"]] = record
                if record["outcome"] in FAULTS:
                    line = "{seed} ({kind}): {outcome}: {detail}".format(**record)
                    print(line.partition("\n")[0], flush=True)
            if options.log:
                with options.log.open("a") as log:
                    log.write("".join(json.dumps(record) + "\n" for record in job.result()))
    finally:
        pool.shutdown(cancel_futures=True)
    if options.rewrites:
        idle = coverage.idle_rewrites(options.build, options.rewrites)
        print(f"{len(idle)} of the borrowed rewrites never fired", *idle, sep="\n  ")
    return int(print_tally([records[seed] for seed in seeds]) > 0)


def isolate(options):
    program = Program(options.seed, options.target)
    company = find_company(options.build, program)
    program, verdict = shrink(options.build, program, company)
    options.output.mkdir(parents=True, exist_ok=True)
    notes = [
        f"flags: {' '.join(program.flags)}",
        *f"{verdict.outcome}: {verdict.detail}".splitlines(),
    ]
    text = "".join(f"// {note}\n" for note in notes) + program.plain.source
    text += "".join(other.renamed(f"_{other.seed}") for other in company)
    (options.output / "program.mlir").write_text(text)
    for number, argument in enumerate(program.plain.arguments):
        np.save(options.output / f"argument{number}.npy", as_stored(argument))
    if program.seed >= FIRST_PLANNED and (drawn := plans.draw(compiler_of(options.build), program)):
        (options.output / "plans.json").write_text(drawn)
        text += drawn
    print(text)
    return 0


def report_ops(options):
    programs = map(Program, chosen_seeds(options))
    print(*coverage.missing_ops(options.build, programs), sep="\n")
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    build = os.environ.get("PLEAT_BUILD", Path(__file__).parents[2] / "build")
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), default=str(build))
    commands = parser.add_subparsers(required=True)
    run = commands.add_parser("run", help="judge many programs, and count the outcomes by kind")
    run.add_argument("--list-plans", action="store_true", help="log them, and count their values")
    run.add_argument("--log", type=Path, help="add the verdicts to this file, and skip its seeds")
    run.add_argument("--retry", action="store_true", help="judge again those that did not agree")
    about = "note in this file the borrowed rewrites that fire, and list the others"
    run.add_argument("--rewrites", type=Path, help=about)
    cores = len(os.sched_getaffinity(0))
    run.add_argument("--jobs", type=int, default=cores, help="processes; by default one a core")
    run.set_defaults(command=campaign)
    small = commands.add_parser("shrink", help="save one program, without the steps it can lose")
    small.add_argument("seed", type=int)
    small.add_argument("output", type=Path, help="a folder for the program and its arguments")
    small.set_defaults(command=isolate)
    ops = commands.add_parser("ops", help="list the ops of the input dialects that no program runs")
    ops.set_defaults(command=report_ops)
    for command in (run, ops):
        command.add_argument("seeds", type=seed_list, help="such as 0:10000, or 7,12")
        kinds = KINDS | PLANNED_KINDS
        command.add_argument("--kind", choices=kinds, action="append", help="only these programs")
        about = f"add {FIRST_PLANNED} to the seeds, for kernels under random plans"
        command.add_argument("--random-plans", action="store_true", help=about)
    for command in (run, small):
        command.add_argument("--target", choices=MACHINES, default="native")
    options = parser.parse_args()
    return options.command(options)


if __name__ == "__main__":
    sys.exit(main())
