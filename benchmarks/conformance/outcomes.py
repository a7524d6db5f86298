"""Runs cases in child processes, and sorts them into right, refused, wrong and crashed."""

import argparse
import multiprocessing
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

SECONDS = 60
Outcome = tuple[str, str]
Case = TypeVar("Case")


class Refused(Exception):
    """The implementation said, before running, that it does not take this case."""


class Skipped(Exception):
    """The case has no right answer to compare with."""


def compare(actual: Sequence[Any], expected: Sequence[Any], rtol: float, atol: float) -> None:
    assert len(actual) == len(expected), f"{len(actual)} results, not {len(expected)}"
    for got, want in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), (
            f"{got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        )
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
        else:
            wide = np.complex128 if want.dtype.kind == "c" else np.float64
            slack = {"float16": 4e-3, "bfloat16": 2e-2}.get(want.dtype.name, 0)
            tolerances = max(rtol, slack), max(atol, slack / 4)
            np.testing.assert_allclose(got.astype(wide), want.astype(wide), *tolerances)


def add_sample_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sample", type=int, metavar="COUNT", help="run only so many cases")
    parser.add_argument("--sample-seed", type=int, default=0, help="chooses those cases")


def sample(cases: Mapping[str, Case], count: int | None, seed: int = 0) -> dict[str, Case]:
    """`count` of the cases, or all. A case that comes or goes leaves the others' draws alone."""
    drawn = sorted(cases, key=lambda name: random.Random(f"{seed} {name}").random())
    chosen = set(drawn[:count])
    return {name: case for name, case in cases.items() if name in chosen}


def attempt(check: Callable[[], None], pipe: Any) -> None:
    try:
        check()
        pipe.send(("right", ""))
    except Exception as error:
        kinds = {Refused: "refused", Skipped: "skipped", AssertionError: "wrong"}
        pipe.send((kinds.get(type(error), "crashed"), " ".join(str(error).split())[:200]))


def isolated(check: Callable[[], None]) -> Outcome:
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=attempt, args=(check, writer))
    child.start()
    writer.close()
    try:
        return reader.recv() if reader.poll(SECONDS) else ("crashed", f"no answer in {SECONDS} s")
    except EOFError:
        return "crashed", "the process died"
    finally:
        child.kill()
        child.join()


def report(label: str, checks: Mapping[str, Callable[[], None]]) -> int:
    """Prints each case that is not right, then the totals. Fails on a wrong value or a crash."""
    counts: Counter[str] = Counter()
    for name, check in checks.items():
        kind, why = isolated(check)
        counts[kind] += 1
        if kind not in ("right", "skipped"):
            print(f"{kind:8}{name}: {why}", flush=True)
    total = counts.total() - counts["skipped"]
    percent = 100 * counts["right"] / max(total, 1)
    rest = " ".join(f"{kind} {counts[kind]}" for kind in ("refused", "wrong", "crashed", "skipped"))
    print(f"{label} right {counts['right']}/{total} percent {percent:.1f} {rest}")
    return 1 if counts["wrong"] or counts["crashed"] or not total else 0
