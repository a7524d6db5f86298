"""`pleat check`. A library whose `sinf` is wrong plays the part of a compiler's fault."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.sampling import DEVICE

EXAMPLES = Path(__file__).parents[3] / "examples"
SINE = "func.func private @sinf(f32) -> f32\n"


@pytest.fixture(scope="module")
def wrong_sine(tmp_path_factory):
    library = tmp_path_factory.mktemp("sine") / "libsine.so"
    source = "float sinf(float x) { return x == 0 ? 0 : x + 1; }"
    command = ["cc", "-shared", "-fPIC", "-fno-builtin", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    return f"--shared-libs={library}"


@pytest.mark.parametrize(
    "flags",
    [(), ("--target", "aarch64-sve"), ("--target", "vulkan", "--device", DEVICE)],
    ids=["native", "emulated", "vulkan"],
)
def test_a_reordered_sum_agrees(pleat, flags):
    first, second = pleat("check", EXAMPLES / "dot.mlir", *flags).stdout.splitlines()
    assert "agrees with the interpreter on random inputs: 0 numbers exactly, 1 within" in first
    assert second.endswith("on random whole numbers: 1 number exactly")


def test_strict_arithmetic_agrees_exactly_after_each_stage(pleat, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).uniform(-1, 1, 1000).astype("f"))
    inputs = ["--input", "x.npy"] * 2
    done = pleat("check", EXAMPLES / "dot.mlir", *inputs, "--strict-fp", "--stages")
    for stage in ["load", "normalize", "group", "bufferize", "schedule", "math", "registers"]:
        assert f"after {stage}, the program agrees\n" in done.stdout
    assert done.stdout.endswith("agrees with the interpreter: 1 number exactly\n")


@pytest.mark.parametrize("flags", [(), ("--target", "riscv64-v", "--vector-bits", "512")], ids=str)
def test_prints_memrefs_and_scalable_vectors(pleat, flags):
    source = """func.func private @printMemrefF32(memref<*xf32>)
    func.func @f(%m: memref<2x3xf32>) {
      %lanes = vector.step : vector<[2]xindex>
      vector.print %lanes : vector<[2]xindex>
      linalg.exp ins(%m : memref<2x3xf32>) outs(%m : memref<2x3xf32>)
      %any = memref.cast %m : memref<2x3xf32> to memref<*xf32>
      call @printMemrefF32(%any) : (memref<*xf32>) -> ()
      return
    }"""
    assert "12 within their bounds" in pleat("check", "-", *flags, input=source).stdout


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_special_values_raise_no_false_alarm(pleat, tmp_path, dtype):
    limits = np.finfo(dtype)
    sizes = [0, 0.5, 1, 3, 11.09, 88.72, limits.smallest_subnormal, limits.max, np.inf, np.nan]
    values = np.array([*sizes, *np.negative(sizes)], dtype)
    for name, array in zip("xy", np.meshgrid(values, values), strict=True):
        np.save(tmp_path / name, array.ravel())
    t = f"tensor<400xf{limits.bits}>"
    ops = ["math.exp %x", "math.sin %y", "arith.mulf %x, %y", "arith.addf %r2, %y"]
    ops += [f"math.{op} %r{n}" for op in ["log", "sqrt", "floor", "tan", "tanh"] for n in (0, 1)]
    for op in ["math.powf", "math.atan2", "math.copysign", "arith.divf", "arith.maxnumf"]:
        ops += [f"{op} %x, %y", f"{op} %r0, %r1"]
    types = ", ".join([t] * len(ops))
    source = f"""func.func @f(%x: {t}, %y: {t}) -> ({types}) {{
      {" ".join(f"%r{n} = {op} : {t}" for n, op in enumerate(ops))}
      return {", ".join(f"%r{n}" for n in range(len(ops)))} : {types}
    }}"""
    said = pleat("check", "-", "--input=x.npy", "--input=y.npy", input=source).stdout
    assert int(re.search(r"(\d+) cannot be judged", said)[1]) < 0.1 * 400 * len(ops)


def test_the_first_wrong_op_is_named(pleat, wrong_sine):
    source = """func.func @f(%x: f32, %m: memref<f32>) {
      %a = arith.mulf %x, %x : f32
      %b = call @sinf(%a) : (f32) -> f32
      %c = arith.addf %b, %a : f32
      memref.store %c, %m[] : memref<f32>
      return
    }"""
    pleat("check", "-", input=source + SINE)
    error = pleat("check", "-", wrong_sine, input=source + SINE, status=1).stderr
    assert error.startswith("<stdin>:3:12: error: compiled code differs from the interpreter")
    assert "'func.call' gives a value that is 1." in error
    assert "@f leaves argument 1 that is" in error


def test_a_wrong_op_in_a_late_iteration_of_a_callee_is_named(pleat, tmp_path, wrong_sine):
    source = """func.func private @step(%i: index, %by: index) -> f32 {
      %at = arith.muli %i, %by : index
      %n = arith.index_cast %at : index to i32
      %x = arith.sitofp %n : i32 to f32
      %y = call @sinf(%x) : (f32) -> f32
      %z = arith.negf %y : f32
      return %z : f32
    }
    func.func @f(%by: index) {
      affine.for %i = 0 to 3 {
        %y = func.call @step(%i, %by) : (index, index) -> f32
        vector.print %y : f32
      }
      return
    }"""
    np.save(tmp_path / "one.npy", np.int64(1))
    error = pleat("check", "-", wrong_sine, "--input=one.npy", input=source + SINE, status=1).stderr
    assert error.startswith("<stdin>:5:12: error:")
    assert "gives a value that is '2', but should be '0.841471'" in error
    assert "'vector.print' prints, in line 2, a number that is '-2'" in error


def test_the_stages_are_cleared_of_an_external_fault(pleat, wrong_sine):
    source = "func.func @f(%x: f32) -> f32 { %y = call @sinf(%x) : (f32) -> f32\nreturn %y : f32 }"
    done = pleat("check", "-", wrong_sine, "--stages", input=source + SINE, status=1)
    assert "after registers, the program agrees" in done.stdout
    assert "the fault lies after the last stage that agrees" in done.stderr


def test_undefined_behaviour_is_named_with_its_cause(pleat):
    source = """func.func @f(%x: i32) -> tensor<2xi32> {
      %c0 = arith.constant 0 : index
      %e = tensor.empty() : tensor<2xi32>
      %r = tensor.insert %x into %e[%c0] : tensor<2xi32>
      return %r : tensor<2xi32>
    }"""
    error = pleat("check", "-", input=source, status=1).stderr
    assert "undefined behaviour on random inputs: @f gives result 0, whose element [1] is" in error
    assert "<stdin>:3:12: note: 'tensor.empty' left it uninitialized" in error


def test_an_unknown_external_function_is_refused(pleat):
    source = """func.func private @getpid() -> i32
    func.func @f() -> i32 {
      %r = call @getpid() : () -> i32
      return %r : i32
    }"""
    error = pleat("check", "-", input=source, status=1).stderr
    assert error.startswith("<stdin>:3:12: error: cannot check: 'func.call' calls @getpid")
