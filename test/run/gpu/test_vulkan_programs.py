"""The programs that test the CPU targets, on Vulkan. PLEAT_EXHAUSTIVE=1 runs them all."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numerics import test_small_floats
from programs import test_loop_programs, test_models, test_programs
from support.sampling import DEVICE, IS_EXHAUSTIVE, rarely
from support.vector_ops import GROUPS, Case
from vectors import test_registers

ROOT = Path(__file__).parents[3]

# What a device cannot run, with what the message says.
REFUSED = {
    "arith-wide-and-odd-integers": "'i200' for Vulkan, which has no such type",
    "arith-wide-floats": "'f128' for Vulkan, which has no such type",
    "arith-wide-floor-division": "'i128' for Vulkan, which has no such type",
    "arith-power-of-a-wide-integer": "'i128' for Vulkan, which has no such type",
    "arith-wide-normal-floats": "'f80' for Vulkan, which has no such type",
    "arith-wide-math": "'f128' for Vulkan, which has no such type",
    "tensors-arithmetic-on-unranked-tensors": "cannot reshape to a dynamic rank",
    "control-recursion-on-tensors": "cannot call @double recursively",
    "control-indirect-calls": "cannot call a function through a value",
    "memory-memref-of-memrefs": "cannot run 'memref.alloc'",
}
ALWAYS = {"control-growing-while", "control-recursion-on-tensors", "memory-views", "memory-atomics"}
ALWAYS |= {"control-unreachable-in-callees"}
PROGRAMS = [case for case in test_programs.read_cases() if IS_EXHAUSTIVE or case.id in ALWAYS]
# Lavapipe would take minutes to compile a whole group of large vectors as one kernel.
VECTOR_CASES = {name: cases for name, cases in GROUPS.items() if "large" not in name} | {
    f"{name} {number}": [case]
    for name, cases in GROUPS.items()
    if "large" in name
    for number, case in enumerate(cases)
}


@pytest.mark.parametrize(("given", "expect", "source"), PROGRAMS)
def test_program(request, run_on_device, given, expect, source):
    if "index.sizeof" in source:
        expect = expect.replace("64", "32")
    if reason := REFUSED.get(request.node.callspec.id):
        with pytest.raises(AssertionError, match=rf"<stdin>:\d+:\d+: error: .*{reason}"):
            test_programs.test_program(run_on_device, given, expect, source)
    else:
        test_programs.test_program(run_on_device, given, expect, source)


@pytest.mark.parametrize("group", rarely(*VECTOR_CASES) or ["widths", "large arithmetic 3"])
def test_vector_ops(run_on_device, group):
    # A device has no transfers on memrefs of vectors.
    cases = [case for case in VECTOR_CASES[group] if "xvector<" not in case.function("f")]
    test_registers.check_values(run_on_device, cases, ())


@pytest.mark.parametrize("seed", rarely(*test_loop_programs.SEEDS))
def test_loop_program(run_on_device, seed):
    test_loop_programs.test_loop_program(run_on_device, seed)


@pytest.mark.parametrize("model", rarely(test_models.transformer, test_models.cnn))
@pytest.mark.parametrize("frozen", [False, True])
def test_model(run_on_device, model, frozen):
    test_models.test_model(run_on_device, model, frozen, "1")


@pytest.mark.parametrize("name", ["f8E4M3FN", *rarely("f8E5M2", "f4E2M1FN")])
def test_small_float(run_on_device, name):
    test_small_floats.test_every_value_and_every_tie(run_on_device, name)


@pytest.mark.parametrize("check", ["spirv", *rarely("correct")])
def test_random_movements(build, check):
    count = 200 if IS_EXHAUSTIVE else 6
    command = [sys.executable, "-B", ROOT / "benchmarks" / "movement" / "check.py", check]
    command += ["--compiler", "pleat", "--target", "vulkan", "--suite", "random", "--seed", "8"]
    command += ["--count", str(count), "--bin", build / "bin"]
    output = subprocess.run(command, text=True, capture_output=True, check=True).stdout
    assert output.endswith(f"{count}/{count} (100.0%)\n"), output


@pytest.mark.parametrize("name", [None] if IS_EXHAUSTIVE else ["dequant_matvec"])
def test_benchmark_kernels(build, name):
    command = [sys.executable, "-B", ROOT / "benchmarks" / "kernels" / "vulkan.py", "--check"]
    command += ["--device", DEVICE, "--bin", build / "bin", *(["--only", name] * bool(name))]
    done = subprocess.run(command, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_large_constant_and_a_large_vector_lie_in_a_buffer(run_on_device, pleat, tmp_path):
    table = np.random.default_rng(0).integers(-99, 99, 601, "i2")
    source = f"""!all = vector<601xi16>
    func.func @f(%at: index, %x: i16) -> (i16, i16) {{
      %table = arith.constant dense<"0x{table.tobytes().hex()}"> : !all
      %changed = vector.insert %x, %table[%at] : i16 into !all
      %sum = vector.reduction <add>, %changed : !all into i16
      %old = vector.extract %table[%at] : i16 from !all
      return %sum, %old : i16, i16
    }}"""
    results = run_on_device(source, np.int64(597), np.int16(1000), results=2)
    assert results == [table.sum() - table[597] + 1000, table[597]]
    pleat("compile", "-", "--target", "vulkan", "-o", "k.spv", input=source)
    assert table.tobytes() in (tmp_path / "k.spv.bin").read_bytes()


def on_tensors(report, name):
    """The report's `@kernel`, called by a function that takes and gives tensors for its vectors."""
    text = (ROOT / "test/run/programs/reports" / f"{report}.mlir").read_text()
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
