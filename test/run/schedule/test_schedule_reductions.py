"""The scheduler on sums, extremes and searches."""

import numpy as np
import pytest
from support.schedule_cases import (
    SUM,
    THREADS,
    awkward_rows,
    check,
    numbers,
    reduce_rows,
    search_rows,
)
from support.tensor_builder import Builder
from support.tensor_programs import Generator, dims


@pytest.mark.parametrize("op", ["maximumf", "minimumf", "maxnumf", "minnumf"])
@pytest.mark.parametrize("length", [37, 203])
def test_extremes_keep_nans_and_signed_zeros(run, op, length):
    builder, rows = Builder(), awkward_rows(length)
    sign = 1 if op.startswith("max") else -1
    expected = sign * (np.nanmax if "num" in op else np.max)(sign * rows, 1)
    x = builder.argument(rows, [False, False])
    start = builder.fill(-sign * 3e38, [len(rows)], [False], "float32")
    body = [f"%r = arith.{op} %a0, %a1 : f32", "linalg.yield %r : f32"]
    results = builder.generic(2, [x], [start], [dims([0, 1]), dims([0])], body, [expected])
    [result] = check(run, builder, results)
    if "num" not in op:
        positive = (~np.signbit(sign * rows)).any(1)
        zeros = result == 0
        np.testing.assert_array_equal(np.signbit(sign * result)[zeros], ~positive[zeros])


@pytest.mark.parametrize("predicate", ["ogt", "oge", "ugt"])
@pytest.mark.parametrize("keeps", ["maximumf", "select"])
def test_searches_break_ties_and_meet_nans_in_order(run, predicate, keeps):
    builder, rows = Builder(), awkward_rows(1100).round(1)
    check(run, builder, search_rows(builder, rows, predicate, keeps, dynamic=True))


@pytest.mark.parametrize(("length", "dynamic"), [(500_001, False), (500_001, True), (1, True)])
def test_threads_share_a_long_sum(run, length, dynamic):
    builder = Builder()
    rows = np.random.default_rng(0).integers(-3, 4, (3, length)).astype("f4")
    x = builder.argument(rows, [False, dynamic])
    check(run, builder, reduce_rows(builder, x, SUM, [5], [rows.sum(1) + 5]))


@pytest.mark.parametrize("length", [11, 27])
def test_short_rows_are_summed_whole(run, length):
    generator = Generator(0)
    x, y = numbers(generator, (203, length)), numbers(generator, (length,))
    maps = [dims([0, 1]), dims([1]), dims([0])]
    check(run, generator, [generator.multiply_add(x, y, maps, 2, x.array @ y.array)])


def test_strict_sums_keep_their_order(run):
    builder, rows = Builder(), np.random.default_rng(0).normal(size=(19, 30_001)).astype("f4")
    x = builder.argument(rows, [False, False])
    results = reduce_rows(builder, x, SUM, [0], [rows.cumsum(1)[:, -1]])
    check(run, builder, results, [*THREADS, "--strict-fp"])
