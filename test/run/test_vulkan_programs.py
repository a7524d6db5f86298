"""The programs that test the CPU targets, on lavapipe. PLEAT_EXHAUSTIVE=1 runs them all."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import test_loop_programs
import test_models
import test_programs
import test_registers
import test_small_floats
from vector_ops import GROUPS, Case

ROOT = Path(__file__).parents[2]
IS_EXHAUSTIVE = os.environ.get("PLEAT_EXHAUSTIVE") == "1"
exhaustive = pytest.mark.skipif(not IS_EXHAUSTIVE, reason="needs PLEAT_EXHAUSTIVE=1")

# What a device cannot run, with what the message says.
REFUSED = {
    "arith-wide-and-odd-integers": "'i200' for Vulkan, which has no such type",
    "arith-wide-floats": "'f128' for Vulkan, which has no such type",
    "control-recursion-on-tensors": "cannot call @double recursively",
    "control-indirect-calls": "cannot call a function through a value",
    "memory-memref-of-memrefs": "cannot run 'memref.alloc'",
}
ALWAYS = {"control-growing-while", "memory-views", "memory-atomics"}


def sample(cases, always):
    return [case for case in cases if IS_EXHAUSTIVE or getattr(case, "id", case) in always]


@pytest.mark.parametrize(("given", "expect", "source"), sample(test_programs.read_cases(), ALWAYS))
def test_program(request, run_on_device, given, expect, source):
    if "index.sizeof" in source:
        expect = expect.replace("64", "32")
    if reason := REFUSED.get(request.node.callspec.id):
        with pytest.raises(AssertionError, match=rf"<stdin>:\d+:\d+: error: .*{reason}"):
            test_programs.test_program(run_on_device, given, expect, source)
    else:
        test_programs.test_program(run_on_device, given, expect, source)


@pytest.mark.parametrize("group", sample(GROUPS, {"widths", "large memory"}))
def test_vector_ops(run_on_device, group):
    # A device has no transfers on memrefs of vectors.
    cases = [case for case in GROUPS[group] if "xvector<" not in case.body]
    test_registers.check_values(run_on_device, cases, ())


@pytest.mark.parametrize("seed", sample(test_loop_programs.SEEDS, {0}))
def test_loop_program(run_on_device, seed):
    test_loop_programs.test_loop_program(run_on_device, seed)


@exhaustive
@pytest.mark.parametrize("model", [test_models.transformer, test_models.cnn])
@pytest.mark.parametrize("frozen", [False, True])
def test_model(run_on_device, model, frozen):
    test_models.test_model(run_on_device, model, frozen, "1")


@exhaustive
@pytest.mark.parametrize("name", test_small_floats.FORMATS)
def test_small_float(run_on_device, name):
    test_small_floats.test_every_value_and_every_tie(run_on_device, name)


@pytest.mark.parametrize("check", ["spirv", "correct"])
def test_random_movements(build, check):
    count = 200 if IS_EXHAUSTIVE else 3
    command = [sys.executable, "-B", ROOT / "benchmarks" / "movement" / "check.py", check]
    command += ["--compiler", "pleat", "--target", "vulkan", "--suite", "random", "--seed", "8"]
    command += ["--count", str(count), "--bin", build / "bin"]
    output = subprocess.run(command, text=True, capture_output=True, check=True).stdout
    assert output.endswith(f"{count}/{count} (100.0%)\n"), output


@pytest.mark.parametrize("name", [None] if IS_EXHAUSTIVE else ["dequant_matvec"])
def test_benchmark_kernels(build, name):
    command = [sys.executable, "-B", ROOT / "benchmarks" / "kernels" / "vulkan.py", "--check"]
    command += ["--device", "llvmpipe", "--bin", build / "bin", *(["--only", name] * bool(name))]
    done = subprocess.run(command, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def on_tensors(report, name):
    """The report's `@kernel`, called by a function that takes and gives tensors for its vectors."""
    text = (Path(__file__).with_name("reports") / f"{report}.mlir").read_text()
    kernel = re.search(r"func.func @kernel.*?^}", text, re.S | re.M)[0]
    parameters, result = re.search(r"\((.*)\) -> (\S+)", kernel).groups()
    types = re.findall(r": ([^,]+)", parameters)

    def origin(vector):
        return ", ".join(["%c0"] * vector.count("x"))

    lines, operands = [], []
    for letter, spelled in zip("abcde", types, strict=False):
        operands.append(f"%{letter}")
        if spelled.startswith("vector"):
            operands[-1] += "v"
            lines += [
                f"%{letter}p = ub.poison : {spelled[-4:-1]}",
                f"%{letter}v = vector.transfer_read %{letter}[{origin(spelled)}], %{letter}p"
                f" : !{letter}, {spelled}",
            ]
    lines += [
        f"%v = func.call @{name}({', '.join(operands)}) : ({', '.join(types)}) -> {result}",
        "%empty = tensor.empty() : !r",
        f"%r = vector.transfer_write %v, %empty[{origin(result)}] : {result}, !r",
    ]
    *arguments, result = (each.replace("vector", "tensor") for each in [*types, result])
    case = Case(arguments, result, "\n".join(lines), None)
    return kernel.replace("@kernel", f"private @{name}"), case


def test_the_kernels_of_reported_faults(run_on_device, pleat, tmp_path):
    reports = ["unit-reshapes-across-loop", "step-of-odd-width", "zero-d-round-trip"]
    kernels, cases = zip(*(on_tensors(r, f"kernel{n}") for n, r in enumerate(reports)), strict=True)
    source = "\n".join([*kernels, test_registers.call_all(cases)])
    six, seven = np.int32([1, -2, 3, -4, 5, -6]), np.arange(70, 0, -10, np.int32)
    arrays = [six, np.int64(3), seven, np.int32(4), np.float32(6.25), np.float32(10)]
    doubled, stepped, spread = run_on_device(source, *arrays, results=3)
    np.testing.assert_array_equal(doubled, 15 * six, strict=True)
    np.testing.assert_array_equal(stepped, np.int32([70, 60, 50, 40, 4, 5, 6]), strict=True)
    np.testing.assert_array_equal(spread, np.full((2, 3), 12.5, "f4"), strict=True)
    pleat("compile", "-", "--target", "vulkan", "-o", "k.spv", input=source)
    subprocess.run(["spirv-val", "--target-env", "vulkan1.2", tmp_path / "k.spv"], check=True)
