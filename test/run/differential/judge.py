"""Runs programs in the interpreter and through the compiler, and compares the outcomes."""

import multiprocessing
import os
import re
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from support.c_calls import LIBC

from .compilers import Failure, Pleat, PleatRun, Stop, call
from .programs import Program, batch_of
from .reductions import without_a_step, without_an_op, without_unused_ops
from .reference import interpret

SECONDS_TO_RUN = 5
M_PERTURB = -6
# The limits that docs/reference/vulkan.md states, by their messages.
REFUSALS = re.compile(
    r"'i128' for Vulkan|maxPerStageDescriptorStorageBuffers|cuts an invocation's loops off"
    r"|a kernel cannot allocate a buffer of dynamic size|(index|counter) that overflows"
    r"|the driver of .* \(Killed\)|32 bits|a Vulkan device cannot call|kernel has no heap"
)
AGREEMENTS = ("agree", "agree on an error")
FAULTS = (
    "differ",
    "pleat fails",
    "misses an error",
    "oracles differ",
    "invalid",
    "misuse",
    "unsupported",
)


@dataclass(frozen=True)
class Verdict:
    outcome: str
    detail: str = ""


def canonical(array, signed_zeros):
    """Drops what is free: the payloads of NaNs, and the bits above a narrow integer."""
    array = np.ascontiguousarray(array)
    if array.dtype.name in ("bool", "int4"):
        return array.view("uint8") & (1 if array.dtype == bool else 15)
    if array.dtype.kind in "iu":
        return array
    wide = array.astype("complex128" if array.dtype.kind == "c" else "float64").view("float64")
    return np.where(np.isnan(wide), np.nan, wide if signed_zeros else wide + 0.0)


@np.errstate(all="ignore")
def difference(values, expected, signed_zeros=True):
    """Describes the first element that differs by more than its bound, if one does."""
    for number, (value, right, bound) in enumerate(
        zip(values, expected.values, expected.bounds, strict=False)
    ):
        if value.shape != right.shape:
            return f"output {number} has the shape {value.shape}, not {right.shape}"
        if value.tobytes() == right.tobytes():
            continue
        one, other = (canonical(array, signed_zeros) for array in (value, right))
        is_wrong = one.view(f"u{one.itemsize}") != other.view(f"u{one.itemsize}")
        if bound is not None:
            bound = np.atleast_1d(bound).repeat(one.size // bound.size, axis=-1)
            is_wrong &= (bound < np.inf) & ~((bound > 0) & (abs(one - other) <= bound))
        if len(places := np.argwhere(is_wrong)):
            at = tuple(places[0].tolist())
            where = f"output {number} differs in {len(places)} of {one.size} places"
            leeway = "" if bound is None else f" within {bound[at]}"
            return f"{where}: at {list(at)} it is {one[at]}, not {other[at]}{leeway}"
    return None


def needs_amd(program, failure):
    """Now and then, LLVM picks an instruction of SSE4a, which Intel's CPUs lack."""
    return (
        "znver3" in program.flags
        and re.search(rf"status {-signal.SIGILL}$|sse4a", str(failure))
        and "sse4a" not in Path("/proc/cpuinfo").read_text()
    )


def decide(program, actual, expected):
    is_foreign = program.target != "native"
    if isinstance(actual, Failure):
        if needs_amd(program, actual):
            return Verdict("needs an AMD CPU")
        if program.target == "vulkan" and REFUSALS.search(str(actual)):
            return Verdict("refused", str(actual))
        if "while a view of its tensor is still to be used" in str(actual):
            return Verdict("refused", str(actual))
        is_stop = isinstance(actual, Stop) or (is_foreign and "crashed" not in str(actual))
        if is_stop and expected.status == "error":
            return Verdict("agree on an error")
        if is_stop and program.has_mistake:
            return Verdict("stops at a harmless mistake", str(actual))
        return Verdict("pleat fails", f"{actual}\n{expected.message}".strip())
    if expected.status == "error":
        return Verdict("misses an error", expected.message)
    fault = difference(actual, expected)
    return Verdict("differ", fault) if fault else Verdict("agree")


def serve(jobs, pipe):
    # Memory that is read before it is written, or after it is freed, then gives a wrong value.
    LIBC.mallopt(M_PERTURB, 165)
    for program, expected, (library, name) in jobs:
        signal.setitimer(signal.ITIMER_PROF, SECONDS_TO_RUN)
        signal.alarm(20 * SECONDS_TO_RUN)
        try:
            actual, leak = call(program, library, name)
        except (Failure, OSError) as error:
            actual, leak = Failure(str(error)), None
        verdict = decide(program, actual, expected)
        pipe.send(
            Verdict("pleat fails", leak) if leak and verdict.outcome in AGREEMENTS else verdict
        )


def judge_natively(compiler, expectations):
    """The programs run in a child, which is replaced when it dies."""
    verdicts, jobs, context = {}, [], multiprocessing.get_context("fork")
    for program, made in compiler.compile_all(list(expectations)).items():
        if isinstance(made, Failure):
            verdicts[program] = decide(program, made, expectations[program])
        else:
            jobs.append((program, expectations[program], made))
    while jobs:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=serve, args=(jobs, sender))
        child.start()
        sender.close()
        try:
            while jobs:
                program, expected, _ = jobs.pop(0)
                verdicts[program] = receiver.recv()
        except EOFError:
            child.join()
            death = Failure(f"the program ends with status {child.exitcode}")
            verdicts[program] = decide(program, death, expected)
        child.join()
    return verdicts


def judge_one_by_one(compiler, expectations):
    return {p: decide(p, compiler.evaluate(p), expected) for p, expected in expectations.items()}


def objection(program, expected):
    """The verdict on a program that the interpreter has no trusted outcome for."""
    if expected.status not in ("ok", "error"):
        return Verdict(expected.status, expected.message)
    # NumPy's sums and products go through integers here, which have one zero.
    if program.expected and (fault := difference(program.expected, expected, signed_zeros=False)):
        return Verdict("oracles differ", f"NumPy's {fault}")
    return None


def compiler_of(build):
    return Path(os.environ.get("PLEAT_COMPILER", build / "bin" / "pleat")).resolve()


def judge(build, programs):
    """The verdicts on programs that share their flags."""
    with tempfile.TemporaryDirectory() as name:
        folder, verdicts, expectations = Path(name), {}, {}
        for program in programs:
            expected = interpret(build, program)
            if verdict := objection(program, expected):
                verdicts[program] = verdict
            else:
                expectations[program] = expected
        is_native = programs[0].target == "native"
        compiler = (Pleat if is_native else PleatRun)(compiler_of(build), folder)
        compare = judge_natively if is_native else judge_one_by_one
        verdicts |= compare(compiler, expectations)
        # An op whose results nothing uses need not run, nor fail.
        missed = (p for p in programs if verdicts[p].outcome == "misses an error")
        pruned = {p: interpret(build, without_unused_ops(p)) for p in missed}
        verdicts |= compare(
            compiler, {p: each for p, each in pruned.items() if each.status == "ok"}
        )
    return [verdicts[program] for program in programs]


def gist(verdict):
    """What a smaller program must keep: the outcome, and the words of a failure."""
    words = re.sub(r"\S*\d\S*|<.*>", "", verdict.detail.partition("\n")[0])
    return verdict.outcome, words.split()[:8] * (verdict.outcome == "pleat fails")


def find_company(build, program):
    """Few programs of the same batch beside which this one fails, if it agrees when alone."""
    company = [Program(s, program.target) for s in batch_of(program.seed) if s != program.seed]

    def fails(others):
        return judge(build, [program, *others])[0].outcome in FAULTS

    if fails([]) or program.target != "native" or not fails(company):
        return []
    while len(company) > 1:
        halves = company[: len(company) // 2], company[len(company) // 2 :]
        if not (half := next(filter(fails, halves), None)):
            break
        company = half
    return company


def shrink(build, program, company=()):
    """Omits steps, results and then single ops, for as long as the fault stays."""
    verdict, *_ = judge(build, [program, *company])
    for reduce in (without_a_step, without_an_op):
        while verdict.outcome in FAULTS and (candidates := reduce(program)):
            pairs = zip(candidates, judge(build, [*candidates, *company]), strict=False)
            if not (alike := [pair for pair in pairs if gist(pair[1]) == gist(verdict)]):
                break
            program, verdict = min(alike, key=lambda pair: len(pair[0].source))
    return program, verdict
