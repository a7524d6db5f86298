"""Random tensor programs against NumPy. PLEAT_SEEDS=FIRST:END runs others."""

import os
import random

import numpy as np
import pytest
from tensor_programs import Generator

SEEDS = range(*map(int, os.environ.get("PLEAT_SEEDS", "0:60").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(run, seed):
    with np.errstate(over="ignore"):
        source, arguments, expected = Generator(seed).program()
    choice = random.Random(seed).choice
    flags = ["--verify-each", "--threads", choice(["1", "2", "3"])]
    flags += choice([[], [], ["--cpu", "x86-64"], ["--cpu", "x86-64-v2"], ["--strict-fp"]])
    results = run(source, *arguments, results=len(expected), flags=flags)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, f"{flags}\n{source}", strict=True)
