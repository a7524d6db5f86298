"""A function whose result sizes depend on the data runs once, and is compiled once."""

import gc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.c_calls import heap_bytes

import pleat as package

PROGRAM = Path(__file__).with_name("allocating.mlir")
X = np.float32([1, -2, 3, 0, -5, 6])
pytestmark = pytest.mark.usefixtures("python_package")


@pytest.fixture(scope="module")
def kernels(python_package):
    return package.compile(PROGRAM)


@pytest.mark.parametrize("x", [X, X[::-2], X[1:2], X[:0]])
def test_results_have_the_sizes_that_the_data_gives(kernels, x):
    taken, twice, count = kernels.positive(x)
    assert_array_equal([taken, twice], [x[x > 0], 2 * x[x > 0]])
    assert kernels.positive.shapes(x) == ((count,), (count,), ()) and count == len(taken)


def test_a_trial_run_leaves_no_trace(kernels):
    x, out = X.copy(), np.empty(2, np.float32)
    assert kernels.deep.shapes(x, True) == ((2,),)
    assert kernels.deep(x, True, out=out).tolist() == [10, 25]
    assert kernels.deep(x, True).tolist() == [5, 15, 30]
    assert_array_equal(x, X)


def test_the_function_runs_once(kernels):
    assert [kernels.growing().shape for _ in range(3)] == [(0, 2), (1, 2), (2, 2)]
    with pytest.raises(package.KernelError, match="only be found by running it"):
        kernels.growing.shapes()


def test_a_result_outlives_its_module_and_is_then_freed(kernels):
    x = np.ones(1 << 20, np.float32)
    tail = package.compile(PROGRAM).positive(x)[1][5:]
    gc.collect()
    assert tail.min() == 2
    before = heap_bytes()
    del tail
    assert before - heap_bytes() >= x.nbytes - 100_000


def test_a_costly_shape_function_is_not_compiled(pleat):
    shown = pleat("compile", PROGRAM, "-o", "k.mlir", "--print-after=load").stderr
    assert "@positive.shapes" in shown and "@twice.shapes" in shown
    assert "@deep.shapes" not in shown and "@growing.shapes" not in shown


@pytest.mark.parametrize("target", ["native", "aarch64-neon", "vulkan"])
def test_run(run, target):
    flags = ["--entry=positive", f"--target={target}"]
    taken, twice, count = run(PROGRAM.read_text(), X, results=3, flags=flags)
    assert (taken.tolist(), twice.tolist(), count) == ([1, 3, 6], [2, 6, 12], 3)


def test_the_other_commands(pleat):
    assert "agrees" in pleat("check", PROGRAM, "--entry=positive", "--stages").stdout
    assert "median" in pleat("bench", PROGRAM, "--entry=positive", "--profile").stdout
    pleat("tune", PROGRAM, "--entry=positive", "--budget=0.5", "-o", "plans.json")
