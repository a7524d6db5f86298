"""What the tests of the CPU and GPU schedulers build their programs from."""

import numpy as np

from support.tensor_programs import dims

THREADS = ["--threads", "3", "--verify-each"]


def check(run, builder, results, flags=THREADS):
    arrays = [argument.array for argument in builder.arguments]
    values = run(builder.source(results), *arrays, results=len(results), flags=flags)
    for value, result in zip(values, results, strict=True):
        np.testing.assert_array_equal(value, result.array, strict=True)
    return values


def numbers(generator, shape, dtype="float32", kind="static"):
    array = generator.numbers.integers(-3, 4, shape).astype(dtype)
    if kind == "constant":
        text = f'arith.constant dense<"0x{array.tobytes().hex()}"> : RESULT'
        return generator.emit(array, [False] * len(shape), text)
    return generator.argument(array, [kind == "dynamic"] * len(shape))


def reduce_rows(builder, x, body, starts, arrays):
    inits = [
        builder.argument(np.full(len(x.array), start, array.dtype), [False])
        for start, array in zip(starts, arrays, strict=True)
    ]
    maps = [dims([0, 1])] + [dims([0])] * len(inits)
    return builder.generic(2, [x], inits, maps, body, arrays)


def awkward_rows(length):
    """Each row has one kind of ordinary value, and one special value somewhere."""
    random = np.random.default_rng(0)
    ordinary = [-abs(random.normal(size=length)), abs(random.normal(size=length)), 0.0, -0.0]
    specials = [np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf, 1e-42, -1e-42]
    rows = np.array([np.broadcast_to(row, length) for row in ordinary for _ in specials], "f4")
    rows[range(len(rows)), random.integers(length, size=len(rows))] = specials * len(ordinary)
    return rows


def search_rows(builder, rows, predicate, keeps, dynamic):
    best, found = np.full(len(rows), -np.inf, "f4"), np.full(len(rows), -1)
    for position, column in enumerate(rows.T):
        wins = {"ogt": column > best, "oge": column >= best, "ugt": ~(column <= best)}[predicate]
        best = np.where(wins, column, best) if keeps == "select" else np.maximum(column, best)
        found[wins] = position
    body = [
        "%i = linalg.index 1 : index",
        "%n = arith.index_cast %i : index to i64",
        f"%wins = arith.cmpf {predicate}, %a0, %a1 : f32",
        f"%best = arith.{keeps} {'%wins, ' * (keeps == 'select')}%a0, %a1 : f32",
        "%found = arith.select %wins, %n, %a2 : i64",
        "linalg.yield %best, %found : f32, i64",
    ]
    x = builder.argument(rows, [False, dynamic])
    return reduce_rows(builder, x, body, [-np.inf, -1], [best, found])


SUM = ["%r = arith.addf %a0, %a1 : f32", "linalg.yield %r : f32"]
