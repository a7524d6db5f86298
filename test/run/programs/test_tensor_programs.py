"""Random tensor programs against NumPy. PLEAT_SEEDS=FIRST:END runs others."""

import os
import random

import numpy as np
import pytest
from support.tensor_programs import Generator

SEEDS = range(*map(int, os.environ.get("PLEAT_SEEDS", "0:60").split(":")))
EMULATED = [
    ("aarch64-sve", (128, 384, 1024)),
    ("riscv64-v", (128, 512)),
    ("aarch64-sme", (128, 512)),
    ("aarch64-neon", (128,)),
]


def check(run, seed, machines):
    with np.errstate(over="ignore"):
        source, arguments, expected = Generator(seed).program()
    choice = random.Random(seed).choice
    flags = ["--verify-each", "--threads", choice(["1", "2", "3"]), *choice(machines)]
    results = run(source, *arguments, results=len(expected), flags=flags)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, f"{flags}\n{source}", strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(run, seed):
    check(run, seed, [[], [], ["--cpu", "x86-64"], ["--cpu", "x86-64-v2"], ["--strict-fp"]])


@pytest.mark.parametrize("seed", SEEDS if "PLEAT_SEEDS" in os.environ else SEEDS[: len(EMULATED)])
def test_emulated_program(run, seed):
    target, lengths = EMULATED[seed % len(EMULATED)]
    check(run, seed, [["--target", target, "--vector-bits", str(bits)] for bits in lengths])
