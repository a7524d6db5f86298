"""The pool of threads, on made-up machines of more CPUs than this one may have."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from isolation import COMPILER, build, c_library, cc

HERE = Path(__file__).parent
HALVE = """func.func @halve(%x: tensor<?xf32>) -> tensor<?xf32> {
  %half = arith.constant 0.5 : f32
  %y = linalg.map ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) (%a: f32, %unused: f32) {
    %b = arith.mulf %a, %half : f32
    linalg.yield %b : f32
  }
  return %y : tensor<?xf32>
}"""
PLAIN = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    build(HALVE, folder / "a.so")
    shutil.copy(folder / "a.so", folder / "b.so")
    cc((HERE / "pool_host.c").read_text(), folder / "host", "-O1", "-rdynamic", "-lm")
    return folder


def run_host(host, folder, scenario, **variables):
    for name in ("a.so", "b.so"):
        (folder / name).symlink_to(host / name)
    words = [host / "host", str(scenario)]
    subprocess.run(words, cwd=folder, env=PLAIN | variables, check=True, timeout=120)


@pytest.mark.parametrize("scenario", ["affinity", "sharing", "turmoil", "signals", "rounding"])
def test_scenario(host, tmp_path, scenario):
    run_host(host, tmp_path, scenario)


@pytest.mark.parametrize(
    ("variables", "threads"),
    [
        ({}, 6),
        ({"OMP_NUM_THREADS": "4,2"}, 4),
        ({"OMP_NUM_THREADS": "99"}, 6),
        ({"OMP_NUM_THREADS": "many"}, 6),
        ({"OMP_THREAD_LIMIT": "3"}, 3),
    ],
    ids=str,
)
def test_variables_limit_the_threads(host, tmp_path, variables, threads):
    run_host(host, tmp_path, threads, **variables)


@pytest.mark.parametrize(
    ("groups", "files", "threads"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 6),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("3:cpuset:/\n2:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "-1"}, 6),
        (
            "3:cpuset:/\n2:cpuacct,cpu:/unseen",
            {"cpu/cpu.cfs_quota_us": "30000", "cpu/cpu.cfs_period_us": "10000"},
            3,
        ),
    ],
)
def test_quotas_limit_the_threads(host, tmp_path, groups, files, threads):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    run_host(host, tmp_path, threads)


SEVEN_CPUS = """#include <string.h>
int sched_getaffinity(int thread, size_t bytes, char *mask) {
  memset(mask, 0, bytes), *mask = 127;
  return 0;
}"""
# Odd sizes leave tiles over, and sums of floats show any change of order.
SHARED = """!m = tensor<{rows}x{columns}xf32>
func.func @f(%x: !m, %w: tensor<{columns}x{rows}xf32>, %r: tensor<{rows}xf32>,
             %c: tensor<{columns}xf32>, %p: tensor<{rows}x{rows}xf32>)
    -> (tensor<f32>, tensor<{rows}xf32>, tensor<{columns}xf32>, tensor<{rows}x{rows}xf32>, !m) {{
  %zero = arith.constant dense<0.0> : tensor<f32>
  %all = linalg.reduce {{ arith.addf }} ins(%x : !m) outs(%zero : tensor<f32>) dimensions = [0, 1]
  %rows = linalg.matvec ins(%x, %c : !m, tensor<{columns}xf32>) outs(%r : tensor<{rows}xf32>)
    -> tensor<{rows}xf32>
  %columns = linalg.reduce {{ arith.addf }} ins(%x : !m) outs(%c : tensor<{columns}xf32>)
    dimensions = [0]
  %product = linalg.matmul ins(%x, %w : !m, tensor<{columns}x{rows}xf32>)
    outs(%p : tensor<{rows}x{rows}xf32>) -> tensor<{rows}x{rows}xf32>
  %soft = linalg.softmax dimension(1) ins(%x : !m) outs(%x : !m) -> !m
  return %all, %rows, %columns, %product, %soft
    : tensor<f32>, tensor<{rows}xf32>, tensor<{columns}xf32>, tensor<{rows}x{rows}xf32>, !m
}}"""
CALLS = """import os, sys, numpy as np, pleat
inputs, results = np.load("inputs.npz").values(), {}
for cap, count in [(1, 7), (None, 1), (None, 2), (None, 3), (None, 7)]:
    os.environ["OMP_NUM_THREADS"] = str(count)
    kernel = pleat.compile(sys.argv[1], cpu=sys.argv[2] or None, threads=cap, cache="cache")
    results |= {f"{k} {cap} {count}": value for k, value in enumerate(kernel(*inputs))}
assert len(os.listdir("/proc/self/task")) > 1
np.savez("results.npz", **results)"""


@pytest.mark.parametrize(("dynamic", "cpu"), [(False, "x86-64"), (True, "")])
def test_results_do_not_depend_on_the_threads(tmp_path, dynamic, cpu):
    rows, columns, rng = 301, 2503, np.random.default_rng(0)
    shapes = [(rows, columns), (columns, rows), rows, columns, (rows, rows)]
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
    np.savez(tmp_path / "inputs.npz", *inputs)
    source = SHARED.format(rows="?" if dynamic else rows, columns="?" if dynamic else columns)
    variables = {
        "LD_PRELOAD": c_library(SEVEN_CPUS, tmp_path / "seven.so"),
        "OPENBLAS_NUM_THREADS": "1",
        "PLEAT_COMPILER": COMPILER,
        "PYTHONPATH": str(HERE.parents[1] / "python"),
    }
    words = [sys.executable, "-c", CALLS, source, cpu]
    subprocess.run(words, cwd=tmp_path, env=PLAIN | variables, check=True, timeout=120)

    x, w, r, c, p = (each.astype(np.float64) for each in inputs)
    powers = np.exp(x)
    expected = [x.sum(), x @ c + r, x.sum(0) + c, x @ w + p, powers / powers.sum(1)[:, None]]
    results = np.load(tmp_path / "results.npz")
    for name, value in results.items():
        k = int(name[0])
        np.testing.assert_allclose(value, expected[k], atol=1e-4 * np.abs(expected[k]).max())
        np.testing.assert_array_equal(value, results[f"{k} 1 7"], err_msg=name)
