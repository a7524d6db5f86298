"""Compiled code over many calls, from many threads, and with operands in awkward places."""

import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.c_calls import CallError, Function, beside_guard_page, heap_bytes, tensors

CALLS = 100_000
BAD_OPERAND, ASSERTION_FAILED, OUT_OF_MEMORY = 1, 2, 3
STOPPABLE = ["local", "returned", "carried", "chosen", "handed", "renewed", "unranked", "threaded"]
ROW = np.arange(21, dtype="float32")
NEVER, MIDWAY = np.array(9), np.array(1)


@pytest.fixture(scope="module")
def library(build, tmp_path_factory):
    """The functions of robust.mlir, compiled for one thread and for three."""

    def compiled(threads):
        path = tmp_path_factory.mktemp("robust") / "robust.so"
        source = Path(__file__).with_name("robust.mlir")
        command = [build / "bin" / "pleat", "compile", source, f"--threads={threads}", "-o", path]
        subprocess.run(command, check=True)
        return ctypes.CDLL(path)

    libraries = {threads: compiled(threads) for threads in (1, 3)}
    return lambda name, threads=1: Function(libraries[threads], name)


def assert_no_leak(entry, arguments, results, status, calls=CALLS):
    views = tensors(arguments), tensors(results)
    assert {entry(*views) for _ in range(100)} == {status}
    before = heap_bytes()
    assert {entry(*views) for _ in range(calls)} == {status}
    # The smallest block of `malloc` has 32 bytes, and it keeps a few freed ones for each thread.
    assert heap_bytes() - before < calls


@pytest.mark.parametrize(("stop", "status"), [(NEVER, 0), (MIDWAY, ASSERTION_FAILED)])
@pytest.mark.parametrize("name", STOPPABLE)
def test_calls_leak_nothing(library, name, stop, status):
    result = np.zeros((), "float32")
    assert_no_leak(library(name).call, [ROW, stop], [result], status)
    assert result == (0 if status else 4 * ROW.sum())


@pytest.mark.parametrize(("stop", "status"), [(NEVER, 0), (MIDWAY, ASSERTION_FAILED)])
def test_threads_leak_nothing(library, stop, status):
    # Each call wakes the other threads, which a busy machine makes slow.
    result = np.zeros((), "float32")
    assert_no_leak(library("threaded", 3).call, [ROW, stop], [result], status, calls=5000)


def test_refused_calls_leak_nothing(library):
    product, square = library("product"), np.ones((9, 9), "float32")
    assert_no_leak(product.call, [square, square], [square.copy()], 0)
    assert_no_leak(product.shapes, [square, square], [square.copy()], 0)
    assert_no_leak(product.call, [square, square], [np.ones((9, 8), "float32")], BAD_OPERAND)
    assert_no_leak(product.call, [square, square.astype("int32")], [square.copy()], BAD_OPERAND)
    assert_no_leak(product.call, [square, square[:8]], [square.copy()], ASSERTION_FAILED)
    assert_no_leak(library("keep").call, [np.array(2**61), NEVER], [], OUT_OF_MEMORY)


def test_a_kept_buffer_outlives_a_failure(library):
    with pytest.raises(CallError, match="told to stop"):
        library("keep")([np.array(5000), MIDWAY], [])
    result = np.zeros((), "float32")
    library("release")([], [result])
    assert result == 7


@pytest.mark.parametrize("threads", [1, 3])
def test_concurrent_calls(library, threads):
    """Each caller has its own sizes, values and failures, and must see only those."""

    def caller(number):
        rng, product = np.random.default_rng(number), library("product", threads)
        a, b = rng.integers(-3, 4, (2, 90 + number, 90 + number)).astype("float32")
        expected, result, total = (a @ b + a) @ b + a, np.empty_like(a), np.zeros((), "float32")
        for turn in range(25):
            product([a, b], [result])
            np.testing.assert_array_equal(result, expected)
            with pytest.raises(CallError, match=rf"of shape \[{len(a)}\]"):
                product([a[0], b], [result])
            stoppable = library(STOPPABLE[turn % len(STOPPABLE)], threads)
            with pytest.raises(CallError, match="told to stop"):
                stoppable([a[0], MIDWAY], [total])
            stoppable([a[0], NEVER], [total])
            assert total == 4 * a[0].sum()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(caller, range(6)))


def shifted(array, distance):
    """A copy that lies `distance` bytes past a page's start."""
    memory = beside_guard_page("uint8", [array.nbytes + distance], at_end=False)
    copy = np.ndarray(array.shape, array.dtype, memory, distance)
    copy[...] = array
    return copy


def test_every_alignment_is_right_or_refused(library):
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 37, 37)).astype("float32")
    for distance in range(68):
        operands = [shifted(x, distance) for x in (a, b, a)]
        if distance % 4:
            with pytest.raises(CallError, match=r"argument 0 .* is not aligned to its element"):
                library("product")(operands[:2], operands[2:])
        else:
            library("product")(operands[:2], operands[2:])
            np.testing.assert_array_equal(operands[2], (a @ b + a) @ b + a)


VIEWS = {
    "rows": lambda x: x[:5, :19],
    "every other row": lambda x: x[:10:2, 3:22],
    "rows reversed": lambda x: x[4::-1, :19],
    "one row repeated": lambda x: np.broadcast_to(x[0, :19], (5, 19)),
    "every other column": lambda x: x[:5, :38:2],
    "columns reversed": lambda x: x[:5, 18::-1],
    "transposed": lambda x: x[:19, :5].T,
    "one element repeated": lambda x: np.broadcast_to(x[2, 2], (5, 19)),
}


@pytest.mark.parametrize("name", VIEWS)
def test_every_layout_is_right_or_refused(library, name):
    whole = np.arange(1600, dtype="float32").reshape(40, 40)
    view, other = VIEWS[name](whole), np.ones((5, 19), "float32")
    result = other.copy()
    library("add_views")([view, result], [])
    np.testing.assert_array_equal(result, view + 1)

    if view.flags.writeable:
        written, expected = whole.copy(), whole.copy()
        library("add_views")([other, VIEWS[name](written)], [])
        VIEWS[name](expected)[...] += 1
        np.testing.assert_array_equal(written, expected)

    if view.strides[1] == view.itemsize:
        library("add_rows")([view, other], [result])
        np.testing.assert_array_equal(result, view + 1)
    else:
        with pytest.raises(CallError, match=r"argument 0 .* has other strides"):
            library("add_rows")([view, other], [result])
    for arguments, results, role in (
        ([other, view], [result], "argument 1"),
        (
            [other, other.copy()],
            [view],
            "result 0",
        ),
    ):
        with pytest.raises(CallError, match=f"{role} .* is not contiguous in row-major order"):
            library("add_rows")(arguments, results)


def test_sizes_that_no_memory_has_are_refused(library):
    views, total = tensors([ROW, NEVER]), np.zeros((), "float32")
    views[0].shape[0] = 2**62
    local = library("local")
    assert local.call(views, tensors([total])) == BAD_OPERAND
    assert b"more elements than memory can hold" in local.error()
