"""A result with `pleat.updates` replaces an argument in place."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pleat as package

STATES = Path(__file__).with_name("states.mlir")
pytestmark = pytest.mark.usefixtures("python_package")


@pytest.fixture(scope="module")
def states(python_package):
    return package.compile(STATES, threads=2)


def numbers(*shape, seed=0):
    """Their products and sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(np.float32)


def test_a_cache_takes_a_row_and_is_then_read(states):
    cache, query = numbers(2, 300, 16), numbers(2, 16, 1)
    expected = cache.copy()
    for at in [0, 7, 299]:
        key = numbers(2, 1, 16, seed=at)
        expected[:, at : at + 1] = 2 * key
        assert_array_equal(states.decode(cache, key, query, at), expected @ query)
        assert_array_equal(cache, expected)
    with pytest.raises(package.KernelError):
        states.decode(cache, key, query, 300)
    assert [x.updated for x in states.decode.arguments] == [True, False, False, False]


@pytest.mark.parametrize("size", [0, 37, 300_000])
def test_an_optimizer_steps(states, size):
    p, m, v, g = (numbers(size, seed=seed) for seed in range(4))
    new_m, new_v = g + p + m, (g + p) ** 2 + v
    expected = [p - new_m * new_v, new_m, new_v]
    assert states.step(p, m, v, g) is None
    assert_array_equal([p, m, v], expected)


def test_old_weights_are_read_first(states):
    w, x = numbers(96, 96), numbers(96, 96, seed=1)
    y, expected = x @ w, w - x @ w
    assert_array_equal(states.train(w, x), y)
    assert_array_equal(w, expected)


def test_unsigned_states(states):
    x, y = np.random.default_rng(0).integers(0, 256, (2, 70), np.uint8)
    most = np.maximum(x, y)
    assert_array_equal(states.bytes(x, y), y + most, strict=True)
    assert_array_equal(x, most)


@pytest.mark.parametrize("name", ["decode", "step", "train", "bytes", "counted"])
def test_nothing_is_copied(pleat, name):
    shown = pleat("explain", STATES, "--entry", name, "--print-after=bufferize,schedule").stderr
    bufferized, scheduled = shown.split("// After schedule")
    assert not re.search(r"memref\.(alloc|copy)", bufferized)
    # A product packs its factors.
    assert name in ("decode", "train") or "memref.alloc" not in scheduled


def test_the_old_value_may_still_be_needed(states):
    x = numbers(50)
    old = x.copy()
    assert_array_equal(states.keeps_old(x), [old, 2 * old * old])
    assert_array_equal(x, 2 * old)

    a, b = old.copy(), numbers(50, seed=1)
    other = b.copy()
    states.swap(a, b)
    assert_array_equal([a, b], [other, old])
    states.cross(a, b)
    assert_array_equal([a, b], [-old, 2 * other])
    for wanted in [False, True]:
        states.maybe(a, wanted)
        assert_array_equal(a, old if wanted else -old)

    square = numbers(96, 96)
    states.transpose(square)
    assert_array_equal(square, numbers(96, 96).T)

    x = numbers(40)
    states.shift(x, np.float32([9]))
    assert_array_equal(x, [*numbers(40)[1:], 9])
    old = x.copy()
    assert_array_equal(states.windows(x), 3 * np.convolve(old, np.ones(3), "valid"))
    assert_array_equal(x, 2 * old)


def test_the_new_value_must_fit(states):
    state, value = numbers(40), numbers(40, seed=1)
    states.assign(state, value)
    assert_array_equal(state, value)
    for size in [39, 5000]:
        with pytest.raises(package.OperandError, match="argument 0 'state' has another shape"):
            states.assign(state, numbers(size))
        with pytest.raises(package.OperandError, match="another shape"):
            states.negate_into(state, numbers(size))
    assert_array_equal(state, value)


def test_a_state_is_a_writable_array_of_its_own(states):
    whole = numbers(6, 10)
    expected = whole.copy()
    expected[:, 3] = 7
    states.assign(whole[:, 3], np.full(6, 7, np.float32))
    assert_array_equal(whole, expected)
    row = whole[0]
    frozen = row.copy()
    frozen.flags.writeable = False
    repeated = np.lib.stride_tricks.as_strided(row, (10,), (0,))
    for state, message in [(row, "overlaps"), (frozen, "read-only"), (repeated, "share memory")]:
        with pytest.raises(package.OperandError, match=f"argument 0 'state' .*{message}"):
            states.assign(state, row)
    with pytest.raises(package.OperandError, match="no array"):
        states.advance(np.zeros(8, np.int64), 3)


def test_autograd_learns_of_the_update(states):
    import torch

    weight, saved = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (weight * saved).sum()
    states.assign(saved, torch.zeros(4))
    assert saved.tolist() == [0] * 4
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("target", ["native", "aarch64-neon", "vulkan"])
def test_run_saves_states_after_results(run, target):
    x = numbers(50)
    flags = ["--entry=keeps_old", f"--target={target}"]
    assert_array_equal(run(STATES.read_text(), x, results=3, flags=flags), [x, 2 * x * x, 2 * x])


@pytest.mark.parametrize("name", ["keeps_old", "bytes"])
def test_the_interpreter_agrees(pleat, name):
    lines = pleat("check", STATES, "--entry", name, "--stages").stdout
    assert "after bufferize, the program agrees" in lines


def test_each_timed_call_starts_from_the_same_state(pleat):
    assert "median" in pleat("bench", STATES, "--entry=advance").stdout
    assert json.loads(pleat("bench", STATES, "--entry=advance", "--json").stdout)["timing"]
    pleat("tune", STATES, "--entry=train", "--budget=0.5", "-o", "plans.json")


@pytest.mark.parametrize(
    "results, message",
    [
        ("{pleat.updates = 2}, tensor<3xf32>", "must be the number of an argument"),
        ("{pleat.updates = -1}, tensor<3xf32>", "must be the number of an argument"),
        ('{pleat.updates = "x"}, tensor<3xf32>', "must be the number of an argument"),
        ("{pleat.updates = 1}, tensor<3xf32>", "must be tensors of one shape and type"),
        ("{pleat.updates = 0}, tensor<3xf32> {pleat.updates = 0}", "an earlier result does"),
    ],
)
def test_a_bad_update_is_refused(pleat, results, message):
    source = f"""func.func @f(%x: tensor<3xf32>, %y: tensor<4xf32>) -> (tensor<3xf32> {results}) {{
      return %x, %x : tensor<3xf32>, tensor<3xf32>
    }}"""
    log = pleat("compile", "-", "-o", "f.so", input=source, status=1).stderr
    assert log.startswith("<stdin>:1:1: error: ") and message in log
