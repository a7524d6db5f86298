"""Runs programs on both sides and says who is right."""

import ctypes
import functools
import multiprocessing
import re
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from c_calls import LIBC, CallError

from .compilers import Failure, Pleat, PleatRun, Stock
from .programs import Program

SECONDS_TO_RUN = 60
M_PERTURB = -6
# The limits that docs/vulkan.md states, by their messages.
REFUSALS = re.compile(
    r"'i128' for Vulkan|maxPerStageDescriptorStorageBuffers|cuts an invocation's loops off"
    r"|a kernel cannot allocate a buffer of dynamic size|the index in argument"
    r"|the driver of .* \(Killed\)|an index has 32 bits"
)


@dataclass(frozen=True)
class Verdict:
    outcome: str
    detail: str = ""

    @property
    def needs_a_look(self):
        return self.outcome in ("pleat fails", "pleat is wrong", "differ")


def serve(side, jobs, pipe):
    # Memory that is read before it is written then differs from one side to the other.
    LIBC.mallopt(M_PERTURB, 165 if side.name == "pleat" else 66)
    load = functools.cache(ctypes.CDLL)
    for program, (library, name) in jobs:
        signal.alarm(SECONDS_TO_RUN)
        try:
            pipe.send(side.call(program, load(library), name))
        except (CallError, Failure, OSError) as error:
            pipe.send(Failure(str(error)))


def evaluate(side, programs):
    """Each program's values or failure. They run in a child, which is replaced when it dies."""
    outputs = side.compile_all(programs)
    jobs = [(program, made) for program, made in outputs.items() if not isinstance(made, Failure)]
    context = multiprocessing.get_context("fork")
    while jobs:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=serve, args=(side, jobs, sender))
        child.start()
        sender.close()
        try:
            while jobs:
                program, _ = jobs.pop(0)
                outputs[program] = receiver.recv()
        except EOFError:
            child.join()
            outputs[program] = Failure(f"the program ends with status {child.exitcode}")
        child.join()
    return outputs


def canonical(array, signed_zeros):
    """Drops what is free: the payloads of NaNs, and the bits above a narrow integer."""
    array = np.ascontiguousarray(array)
    if array.dtype.name in ("bool", "int4"):
        return array.view("uint8") & (1 if array.dtype == bool else 15)
    if array.dtype.kind in "iu":
        return array
    with np.errstate(invalid="ignore"):
        wide = array.astype("complex128" if array.dtype.kind == "c" else "float64").view("float64")
        wide = wide if signed_zeros else wide + 0.0
    return np.where(np.isnan(wide), np.nan, wide)


def difference(values, others, signed_zeros=True):
    """Describes the first element that differs, if one does."""
    for number, pair in enumerate(zip(values, others, strict=False)):
        if pair[0].shape != pair[1].shape:
            return f"output {number} has the shape {pair[0].shape}, not {pair[1].shape}"
        one, other = (canonical(array, signed_zeros) for array in pair)
        places = np.argwhere(one.view(f"u{one.itemsize}") != other.view(f"u{one.itemsize}"))
        if len(places):
            at = tuple(places[0].tolist())
            where = f"output {number} differs in {len(places)} of {one.size} places"
            return f"{where}: at {list(at)} it is {one[at]}, not {other[at]}"
    return None


def needs_amd(program, failure):
    """Now and then, LLVM picks an instruction of SSE4a, which Intel's CPUs lack."""
    return (
        "znver3" in program.flags
        and str(failure).endswith(f"status {-signal.SIGILL}")
        and "sse4a" not in Path("/proc/cpuinfo").read_text()
    )


def decide(program, ours, theirs):
    if isinstance(ours, Failure) and needs_amd(program, ours):
        return Verdict("needs an AMD CPU")
    if isinstance(ours, Failure):
        return Verdict("refused" if REFUSALS.search(str(ours)) else "pleat fails", str(ours))
    results = len(program.result_types)
    if program.memory is None and (
        fault := difference(ours[results:], map(np.asarray, program.arguments))
    ):
        return Verdict("pleat is wrong", f"a tensor argument is written: {fault}")
    # NumPy's sums and products go through integers here, which have one zero.
    if program.expected and (fault := difference(ours, program.expected, signed_zeros=False)):
        return Verdict("pleat is wrong", fault)
    if isinstance(theirs, Failure):
        return Verdict(
            "agrees with NumPy alone" if program.expected else "stock fails", str(theirs)
        )
    if program.expected and (fault := difference(theirs, program.expected, signed_zeros=False)):
        return Verdict("agrees with NumPy alone", f"stock: {fault}")
    if fault := difference(ours, theirs, signed_zeros=not program.expected):
        may_wrap = program.target == "vulkan" and program.has_index_data
        return Verdict("may need a wider index" if may_wrap else "differ", fault)
    return Verdict("agree")


def judge(build, programs):
    """The verdicts on programs that share their flags."""
    with tempfile.TemporaryDirectory() as folder:
        if programs[0].target == "native":
            ours = evaluate(Pleat(build, Path(folder)), programs)
        else:
            ours = {each: PleatRun(build, Path(folder)).evaluate(each) for each in programs}
        theirs = evaluate(Stock(build, Path(folder)), programs)
    return [decide(program, ours[program], theirs[program]) for program in programs]


def shrink(build, program):
    """Leaves out steps for as long as the outcome stays."""
    [verdict] = judge(build, [program])
    while program.steps:
        fewer = [[step for step in program.steps if step != gone] for gone in program.steps]
        singles = [[step] for step in program.steps if len(program.steps) > 2]
        candidates = [
            Program(program.seed, program.target, steps) for steps in singles + fewer[::-1]
        ]
        pairs = zip(candidates, judge(build, candidates), strict=True)
        smaller = next((pair for pair in pairs if pair[1].outcome == verdict.outcome), None)
        if not smaller:
            break
        program, verdict = smaller
    return program, verdict
