"""Libraries for several CPUs, and modules in other processes."""

import copy
import json
import multiprocessing
import os
import pickle
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from support.weighted_programs import apply_layers, dense_layers

import pleat as package

pytestmark = [
    pytest.mark.usefixtures("python_package"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86's CPUs"),
]
EXAMPLES = Path(__file__).parents[3] / "examples"
LEVELS = "x86-64-v2,x86-64-v3,x86-64-v4"
X = np.arange(5 * 96, dtype=np.float32).reshape(5, 96) % 5 - 2
# It tells the width of the vectors that its code was compiled for.
WIDTH = """func.func @width() -> tensor<i64> attributes {llvm.emit_c_interface} {
  %scale = vector.vscale
  %number = arith.index_cast %scale : index to i64
  %result = tensor.from_elements %number : tensor<i64>
  return %result : tensor<i64>
}"""
CALLER = """#include "width.h"
#include <stdio.h>
int main(void) {
  int64_t scale = 0;
  DLTensor result = {.data = &scale, .device = {kDLCPU, 0}, .dtype = {kDLInt, 64, 1}};
  if (pleat_width(NULL, &result) != 0)
    return puts(pleat_width_error()), 0;
  printf("%ld", scale);
#ifdef BARE
  width(&scale);
  printf(" %ld", scale);
#endif
}"""


def output_of(*command, **options):
    return subprocess.run(command, check=True, text=True, capture_output=True, **options).stdout


def emulate(cpu, *command, **options):
    return output_of("qemu-x86_64", "-cpu", cpu, *command, **options)


@pytest.mark.parametrize("output", ["width.so", "width.o"])
def test_a_library_picks_the_best_code_that_runs(pleat, tmp_path, output):
    cpus = "x86-64-v3,x86-64-v4,x86-64-v2"
    pleat("compile", "-", "-o", output, "--header=width.h", "--cpu", cpus, input=WIDTH)
    (tmp_path / "main.c").write_text(CALLER)
    flags = ["-DBARE"] if output.endswith(".o") else []
    output_of("cc", "main.c", f"./{output}", *flags, "-o", "main", cwd=tmp_path)
    for cpu, scale in [("Nehalem", "1"), ("Haswell", "2")]:
        assert emulate(cpu, "./main", cwd=tmp_path).split() == [scale] * (1 + len(flags))
    assert "which this one lacks" in emulate("core2duo", "./main", cwd=tmp_path)
    native = pleat("run", "-", "--cpu", cpus, input=WIDTH).stdout
    assert output_of("./main", cwd=tmp_path).split()[0] == native.strip()


def test_only_the_usual_symbols_are_exported_and_no_version_is_needed(pleat, tmp_path):
    def describe(cpus):
        pleat("compile", EXAMPLES / "feed_forward.mlir", "-o", "f.so", "--cpu", cpus)
        assert "GLIBC" not in output_of("readelf", "--version-info", tmp_path / "f.so")
        return output_of("nm", "-D", "--defined-only", "--just-symbols", tmp_path / "f.so")

    assert describe(LEVELS) == describe("x86-64-v2")


def test_one_file_of_weights_serves_each_cpu(pleat, tmp_path):
    source, weights = dense_layers(3, 5, 96)
    safetensors.numpy.save_file(weights, tmp_path / "w.safetensors")
    words = ["--weights=w.safetensors", "--cpu", LEVELS, "--signatures=f.json"]
    pleat("compile", "-", "-o", "command.so", *words, input=source)
    assert json.loads((tmp_path / "f.json").read_text())["cpus"] == LEVELS.split(",")[::-1]
    module = package.compile(source, weights=weights, cpu=LEVELS.split(","))
    expected = apply_layers(X, weights)
    weights["w0"][...] = 0
    assert_array_equal(module(X), expected)
    module.save(tmp_path / "saved.so")
    package.load(tmp_path / "saved.so").save(tmp_path / "again.so")
    (tmp_path / "pickled").write_bytes(pickle.dumps(module))
    np.savez(tmp_path / "io.npz", x=X, y=expected)
    script = """if True:
        import numpy as np, pickle, pleat
        io = np.load("io.npz")
        modules = [pleat.load(f"{name}.so") for name in ("command", "saved", "again")]
        for module in [*modules, pickle.load(open("pickled", "rb"))]:
            print((module(io["x"]) == io["y"]).all())"""
    without_compiler = os.environ | {"PLEAT_COMPILER": "none"}
    printed = emulate("Nehalem", sys.executable, "-c", script, cwd=tmp_path, env=without_compiler)
    assert printed.split() == ["True"] * 4


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["-o", "f.s", "--cpu", LEVELS], 2, "must end in .so or .o"),
        (["-o", "f.so", "--cpu", "x86-64-v2,"], 2, "empty name"),
        (["-o", "f.so", "--cpu", "x86-64-v2,pentium9"], 2, "unknown x86-64 CPU 'pentium9'"),
        (["-o", "f.so", "--cpu", LEVELS], 1, "differ between x86-64-v4 and x86-64-v3"),
    ],
)
def test_what_takes_only_one_cpu(pleat, tmp_path, words, status, message):
    source = "func.func @f(%x: vector<[4]xf32>) -> vector<[4]xf32> { return %x : vector<[4]xf32> }"
    assert message in pleat("compile", "-", *words, input=source, status=status).stderr
    assert not list(tmp_path.iterdir())


def test_a_warning_is_given_once(pleat):
    source = WIDTH + "func.func @g(%x: tensor<*xf32>) { return }"
    log = pleat("compile", "-", "-o", "f.so", "--cpu", LEVELS, input=source).stderr
    assert len(re.findall("warning: ", log)) == 1


def test_arms_cpus_share_a_library_too(pleat, tmp_path):
    words = ["--target=aarch64-neon", "--cpu=generic,neoverse-v2", "--header=width.h"]
    pleat("compile", "-", "-o", "width.o", *words, input=WIDTH)
    (tmp_path / "main.c").write_text(CALLER)
    output_of(
        "aarch64-linux-gnu-gcc",
        "-static",
        "-idirafter/usr/include",
        "main.c",
        "width.o",
        cwd=tmp_path,
    )
    for cpu in ["cortex-a53", "max"]:
        assert output_of("qemu-aarch64", "-cpu", cpu, "a.out", cwd=tmp_path) == "1"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_modules_and_functions_go_to_other_processes(method):
    source, weights = dense_layers(2, 5, 96)
    module, dot = (
        package.compile(source, weights=weights),
        package.compile(EXAMPLES / "dot.mlir").dot,
    )
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_array_equal(pool.apply(module, (X,)), apply_layers(X, weights))
        assert pool.starmap(dot, [(X[0], X[1])]) == [X[0] @ X[1]]


def test_a_copy_has_weights_of_its_own():
    source, weights = dense_layers(1, 5, 96)
    others = dense_layers(1, 5, 96, seed=7)[1]
    module = package.compile(source, weights=weights)
    twin = copy.deepcopy(module)
    twin.load_weights(others)
    (name,) = twin
    assert_array_equal(twin[name](X), apply_layers(X, others))
    assert_array_equal(module(X), apply_layers(X, weights))
    with pytest.raises(package.WeightsError, match="not been loaded"):
        pickle.loads(pickle.dumps(package.compile(source)))(X)


def test_importing_the_package_reads_nothing_else():
    script = (
        "import sys; before = set(sys.modules); import pleat; print(*set(sys.modules) - before)"
    )
    added = output_of(sys.executable, "-c", script).split()
    assert [name for name in added if name.startswith(("pleat.", "numpy"))] == []
    assert sorted(set(dir(package)) - {"__version__"}) == package.__all__
    assert all(getattr(package, name).__module__ == "pleat" for name in package.__all__)
