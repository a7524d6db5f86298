"""Random programs with loops against Python. PLEAT_LOOP_SEEDS=FIRST:END runs others."""

import os

import numpy as np
import pytest
from support.loop_programs import FIRST_RARE_SEED, Writer

SEEDS = range(*map(int, os.environ.get("PLEAT_LOOP_SEEDS", "0:12").split(":")))


# In the last two, a loop passes one tensor on twice.
@pytest.mark.parametrize("seed", [*SEEDS, *range(FIRST_RARE_SEED, FIRST_RARE_SEED + 6), 78, 147])
def test_loop_program(run, seed):
    writer = Writer(seed)
    writer.statements(8)
    source, arguments, expected = writer.finish()
    values = run(source, *arguments, results=3, flags=["--threads", "3", "--verify-each"])
    for value, wanted in zip(values, expected, strict=True):
        np.testing.assert_array_equal(value, wanted, err_msg=source)
