"""The Python package calls kernels on arrays. PyTorch and JAX are tested where installed."""

import copy
import gc
import inspect
import os
import re
import signal
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pleat

ROOT = Path(__file__).parents[3]
KERNELS = Path(__file__).with_name("python_kernels.mlir")
ANSWER = "func.func @answer() -> i32 { %r = arith.constant 42 : i32  return %r : i32 }"
pytestmark = pytest.mark.usefixtures("python_package")


@pytest.fixture(scope="module")
def kernels(python_package):
    return pleat.compile(KERNELS, threads=2)


def whole_numbers(*shape, seed=0):
    """Their products and sums are exact in any order."""
    return np.random.default_rng(seed).integers(-8, 8, shape).astype(np.float32)


def unaligned(array):
    memory = np.empty(array.nbytes + 1, np.uint8)
    moved = np.ndarray(array.shape, array.dtype, memory, 1)
    moved[...] = array
    return moved


def packed_field(array):
    records = np.zeros(array.shape, [("pad", np.uint8), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def read_only(array):
    array.flags.writeable = False
    return array


def test_a_source_is_text_bytes_or_a_path(tmp_path):
    odd = tmp_path / "-a 'ü'.txt"
    odd.write_text(ANSWER)
    for source in [ANSWER, ANSWER.encode(), odd, str(odd)]:
        assert pleat.compile(source)() == 42
    stored = ROOT / "test/run/stored"
    assert len(pleat.compile(stored / "program-0.1.mlirbc", ops=stored / "ops-v1.yaml")) > 0
    with pytest.raises(FileNotFoundError, match="missing"):
        pleat.compile("missing.mlir")


def test_the_version_is_the_compilers():
    assert f"project(Pleat VERSION {pleat.__version__} " in (ROOT / "CMakeLists.txt").read_text()


@pytest.mark.parametrize("m, k, n", [(3, 5, 7), (130, 70, 200), (0, 4, 2), (2, 0, 3)])
def test_results_are_allocated(kernels, m, k, n):
    a, b = whole_numbers(m, k), whole_numbers(k, n, seed=1)
    assert_array_equal(kernels.matmul(a, b), a @ b, strict=True)
    assert kernels.matmul.shapes(a, b) == ((m, n),)


def test_a_shape_may_come_from_a_number(kernels):
    assert_array_equal(kernels.filled(3, 1.5), np.full(3, 1.5, np.float32), strict=True)
    with pytest.raises(pleat.Error, match="negative"):
        kernels.filled(-1, 0)
    for count in [1 << 55, 1 << 62]:
        with pytest.raises(MemoryError):
            kernels.filled(count, 0)


def test_out_receives_the_result(kernels):
    x, out = whole_numbers(9), np.zeros(9, np.float32)
    assert kernels.twice(x, out=out) is out
    assert_array_equal(out, 2 * x)
    for bad in [out[:8], x, read_only(out.copy()), np.zeros(18, np.float32)[::2], (out, out)]:
        with pytest.raises(pleat.OperandError):
            kernels.twice(x, out=bad)


def test_each_element_type_crosses_both_ways(kernels):
    given = [
        np.array([True, False, True]),
        np.array([0, 128, 255], np.uint8),
        np.array([0.5, -0.0, np.inf], np.float16),
        np.array([1j, 2, 3 - 4j])[::-1],
        np.array(0.1),
        np.array([[1, -2], [3, 4]], np.int16),
    ]
    for result, expected in zip(kernels.arrays(*given), given, strict=True):
        assert_array_equal(result, expected, strict=True)
    halves = np.array([1, -2.5, 96], ml_dtypes.bfloat16)
    assert_array_equal(kernels.twice_bf16(halves), halves + halves, strict=True)
    assert kernels.twice_i4(np.array([1, -3, 4, 7], np.int8)).tolist() == [2, -6, -8, -2]
    with pytest.raises(pleat.OperandError, match="i128"):
        kernels.wide(1)


def test_scalars_are_numbers(kernels):
    results = kernels.scalars(True, 255, np.int64(255), 3, 1 + 2j, 1.5)
    assert results == (True, -1, 255, 3.0, 1 + 2j, 1.5)
    assert list(map(type, results)) == [bool, int, int, float, complex, float]
    unfit = [(0, 2), (1, 256), (1, -129), (1, 1.0), (2, -1), (3, 1j), (3, "1"), (3, 10**400)]
    for index, bad in unfit:
        numbers = [0] * 6
        numbers[index] = bad
        with pytest.raises(pleat.OperandError, match=f"argument {index} of @scalars"):
            kernels.scalars(*numbers)


def test_arrays_are_not_copied_or_kept(kernels):
    x = read_only(whole_numbers(40))[3:]
    assert kernels.address(x) == x.ctypes.data
    watcher = weakref.ref(x)
    del x
    assert watcher() is None


@pytest.mark.parametrize(
    "store",
    [
        np.asfortranarray,
        unaligned,
        packed_field,
        read_only,
        lambda a: a[::-1, ::-2],
        lambda a: a.astype(">f4"),
        lambda a: np.broadcast_to(a[0], a.shape),
        lambda a: unaligned(a).T,
    ],
)
def test_a_tensor_may_lie_in_memory_in_any_way(kernels, store):
    a = store(whole_numbers(6, 10))
    b = whole_numbers(a.shape[1], 4, seed=1)
    assert_array_equal(kernels.matmul(a, b), a @ b)
    assert_array_equal(kernels.matmul(b.T, a.T), (a @ b).T)


def test_a_memref_is_updated_in_place_or_refused(kernels):
    x = np.zeros(6, np.float32)
    assert kernels.increment(x[::-2], 1) is None
    assert x.tolist() == [0, 1, 0, 1, 0, 1]
    for bad, message in [
        (x[::2], "not contiguous"),
        (unaligned(x), "not aligned"),
        (read_only(x.copy()), "read-only"),
        (x.astype(">f4"), "byte order"),
        (packed_field(x), "cannot be shared"),
    ]:
        before = bad.copy()
        with pytest.raises(pleat.OperandError, match=f"argument 0 of @clear.*{message}"):
            kernels.clear(bad)
        assert_array_equal(bad, before)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "has 1 argument"),
        ([np.zeros(3)], "was given float64"),
        ([np.zeros((3, 2), np.float32).T], r"of shape \[2, 3\]"),
        ([[1.0, 2.0]], "list, which is no array"),
        ([np.array(["a"])], "cannot be shared"),
        ([np.ma.masked_equal(whole_numbers(3), 0)], "masked"),
    ],
)
def test_a_wrong_argument_is_named(kernels, arguments, message):
    with pytest.raises(pleat.OperandError, match=message):
        kernels.twice(*arguments)


def test_a_failure_carries_its_place(kernels):
    kernels["must hold"](True)
    with pytest.raises(pleat.KernelError, match=r"python_kernels.mlir:\d+:3: .*it does not hold"):
        kernels["must hold"](False)
    with pytest.raises(pleat.Error, match=r"python_kernels.mlir:\d+"):
        kernels.matmul(whole_numbers(2, 3), whole_numbers(4, 2))


def test_a_compile_error_carries_the_diagnostics():
    with pytest.raises(pleat.CompileError) as caught:
        pleat.compile("func.func @f() {\n  return %nothing : i32\n}")
    assert re.match(r"<stdin>:2:10: error: .*\n  return %nothing", caught.value.diagnostics)
    for options, message in [
        ({"cpu": "z80"}, "unknown"),
        ({"threads": 0}, "threads"),
        ({"target": "riscv64-v"}, "emulator"),
        ({"target": "vulkan", "device": "no such"}, "device"),
    ]:
        with pytest.raises(pleat.CompileError, match=message):
            pleat.compile(ANSWER, **options)
    with pytest.raises(pleat.CompileError, match="needs floating point"):
        pleat.compile(ROOT / "examples/dot.mlir", no_float=True)


def test_a_warning_comes_from_the_cache_too():
    for _ in range(2):
        with pytest.warns(pleat.CompileWarning, match="f80"):
            kernels = pleat.compile(ANSWER + "func.func @odd(%x: f80) { return }")
        assert list(kernels) == ["answer"]


def test_functions_tell_their_types(kernels):
    assert repr(kernels.filled) == "<pleat.Function filled(index, f32) -> (tensor<?xf32>)>"
    assert str(inspect.signature(kernels.twice)).startswith("(arg0: tensor<?xf32>, /")
    x = kernels.increment.arguments[0]
    assert (x.kind, x.dtype, x.shape, x.strides) == ("memref", "float32", (None,), (None,))
    assert "twice" in kernels and "twice" in dir(kernels)
    with pytest.raises(AttributeError, match=r"no function 'thrice'; it has .*'twice'"):
        kernels.thrice()
    with pytest.raises(TypeError, match="no function 'main'"):
        kernels()


def test_a_function_is_copied_as_itself(kernels):
    assert kernels.twice.__name__ == "twice"
    assert copy.deepcopy({"model": kernels})["model"].twice is kernels.twice


def test_a_call_releases_the_gil(kernels):
    flags = np.zeros(2, np.int32)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(kernels.handshake, flags)
        while not flags[0] and not call.done():
            time.sleep(0.001)
        flags[1] = 7
        assert call.result() == 7


def test_threads_get_their_own_results_and_messages(kernels):
    def work(size):
        x = whole_numbers(size, seed=size)
        assert_array_equal(kernels.twice(x), 2 * x)
        with pytest.raises(pleat.OperandError, match=rf"\[{size}\]"):
            kernels.twice(x.astype(np.int32))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(1, 400)))


def test_a_module_has_its_own_globals_and_is_unloaded(kernels):
    def count_mappings():
        gc.collect()
        return Path("/proc/self/maps").read_text().count("/pleat-")

    before, a = count_mappings(), whole_numbers(200, 200)
    for _ in range(2):
        other = pleat.compile(KERNELS, threads=2)
        count = other.count
        assert_array_equal(other.matmul(a, a), a @ a)
        del other
        assert count_mappings() > before
        assert [count(), count()] == [0, 1]
        del count
    assert count_mappings() == before


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_threads(kernels):
    a = whole_numbers(200, 200)
    expected = kernels.matmul(a, a)
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            os._exit(not np.array_equal(kernels.matmul(a, a), expected))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_forked_child_has_threads_after_another_library_used_openmp(kernels):
    code = f"""import ctypes, os, signal, numpy as np, pleat
ctypes.CDLL("libgomp.so.1").GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)
if os.fork() == 0:
    signal.alarm(60)
    a = np.ones((200, 200), np.float32)
    print(pleat.compile({str(KERNELS)!r}, threads=2).matmul(a, a).min())
else:
    os.wait()"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b"200.0\n"


def test_pytorch(kernels):
    import torch

    a, b = torch.from_numpy(whole_numbers(40, 30)), torch.from_numpy(whole_numbers(40, 50))
    assert torch.equal(kernels.matmul(a.T, b), a.T @ b)
    assert kernels.address(a[1]) == a[1].data_ptr()
    halves = a[0].bfloat16()
    assert torch.equal(kernels.twice_bf16(halves), halves * 2)
    negated = torch.complex(a[0], a[1]).conj().imag
    assert torch.equal(kernels.twice(negated), -2 * a[1])
    expected = a[:, 2] + 3
    kernels.increment(a[:, 2], torch.tensor(3.0))
    assert torch.equal(a[:, 2], expected)
    for bad in [torch.ones(2, requires_grad=True), torch.ones(2, device="meta")]:
        with pytest.raises(pleat.OperandError, match="cannot be shared"):
            kernels.twice(bad)


def test_jax(kernels, monkeypatch):
    import jax

    jax.config.update("jax_platforms", "cpu")
    x = jax.numpy.asarray(whole_numbers(5000))
    assert kernels.address(x) == x.unsafe_buffer_pointer()
    memory = pleat._frameworks.allocate(x.shape, x.dtype)
    with monkeypatch.context() as patch:
        patch.setattr(pleat._function, "allocate", lambda *_: memory)
        result = kernels.twice(x)
    assert result.unsafe_buffer_pointer() == memory.ctypes.data
    assert_array_equal(result, 2 * np.asarray(x))
    assert kernels.twice_bf16(x[:9].astype("bfloat16")).tolist() == result[:9].tolist()
    assert kernels.widen(jax.numpy.array([1 << 30, -3])).tolist() == [1 << 60, 9]
    with pytest.raises(pleat.OperandError, match="immutable"):
        kernels.clear(x)
