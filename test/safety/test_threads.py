"""Threads respect the caller's limits, survive a fork, and do not change results."""

import ctypes
import os
import platform
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from isolation import SCALE, c_library, isolated, or_refused
from numpy.testing import assert_array_equal

import pleat

LARGE = 1 << 22
DENORMAL_BITS = 71362
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="sets the flags of MXCSR")


def flush_switch():
    source = """#include <xmmintrin.h>
    void flush(int on) { _mm_setcsr(on ? _mm_getcsr() | 0x8040 : _mm_getcsr() & ~0x8040); }"""
    return ctypes.CDLL(c_library(source, "flush.so")).flush


def doubled_denormals(scale):
    """The distinct bit patterns of the result."""
    return np.unique(scale(np.full(LARGE, DENORMAL_BITS, "u4").view("f4")).view("u4")).tolist()


def assert_call_starts_no_thread(scale):
    before = len(os.listdir("/proc/self/task"))
    assert_array_equal(scale(np.ones(LARGE, "f4")), 2)
    assert (after := len(os.listdir("/proc/self/task"))) == before, (
        f"{before} threads became {after}"
    )


@x86_only
@isolated(OMP_NUM_THREADS="2")
def test_callers_flush_to_zero_applies_to_all_of_a_result_or_none():
    flush, scale = flush_switch(), pleat.compile(SCALE, threads=2)
    doubled_denormals(scale)
    flush(1)
    assert (found := doubled_denormals(scale)) in ([0], [2 * DENORMAL_BITS]), found


@x86_only
@isolated(OMP_NUM_THREADS="2")
def test_denormals_are_kept_once_flush_to_zero_is_off_again():
    flush, scale = flush_switch(), pleat.compile(SCALE, threads=2)
    flush(1)
    doubled_denormals(scale)
    flush(0)
    assert (found := doubled_denormals(scale)) == [2 * DENORMAL_BITS], found


@isolated(OMP_NUM_THREADS="1")
def test_omp_num_threads_limits_a_kernel():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    assert_call_starts_no_thread(pleat.compile(SCALE))


@isolated
def test_torch_set_num_threads_limits_a_kernel():
    import torch

    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    scale = pleat.compile(SCALE)
    torch.set_num_threads(1)
    assert_call_starts_no_thread(scale)


@isolated(OMP_PROC_BIND="true")
def test_loading_a_module_does_not_change_the_results_of_the_next():
    program = """func.func @sum(%x: tensor<?xf32>) -> tensor<f32> {
      %z = arith.constant dense<0.0> : tensor<f32>
      %r = linalg.reduce { arith.addf } ins(%x : tensor<?xf32>) outs(%z : tensor<f32>)
        dimensions = [0]
      return %r : tensor<f32>
    }"""
    x = np.random.default_rng(0).standard_normal(LARGE, np.float32)
    assert_array_equal(pleat.compile(program)(x), pleat.compile(program)(x))


@isolated(OMP_NUM_THREADS="2", OMP_STACKSIZE="8M")
def test_thread_that_cannot_start_does_not_end_the_interpreter():
    scale, x, y = pleat.compile(SCALE, threads=2), np.ones(LARGE, "f4"), np.zeros(LARGE, "f4")
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    with or_refused(pleat.Error, MemoryError):
        resource.setrlimit(resource.RLIMIT_AS, (used + (2 << 20), limits[1]))
        try:
            scale(x, out=y)
        finally:
            resource.setrlimit(resource.RLIMIT_AS, limits)
        assert_array_equal(y, 2)


@isolated(OMP_NUM_THREADS="2")
def test_first_import_after_a_fork_does_not_hang():
    script = f"""if True:
        import os, signal, torch
        x = torch.ones({LARGE})
        x + x
        if not (child := os.fork()):
            import pleat
            scale = pleat.compile({SCALE!r}, threads=2)
            signal.alarm(10)
            os._exit(int((scale(x.numpy()) != 2).any()))
        status = os.waitpid(child, 0)[1]
        assert status == 0, f"the child's wait status is {{status}} (14 is a hang)"
    """
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
