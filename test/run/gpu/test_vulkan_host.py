"""A host that knows only docs/reference/vulkan-format.md runs what `pleat compile` writes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "vulkan"
SOURCE = """
!rows = tensor<?x8xf32>
!list = tensor<?xi16>

// Globals, dynamic sizes, an intermediate buffer, and a loop on the host.
func.func @iterate(%x: !rows, %times: index) -> !rows {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %weights = arith.constant dense<"0xWEIGHTS"> : tensor<8x8xf32>
  %r = scf.for %i = %c0 to %times step %c1 iter_args(%y = %x) -> !rows {
    %next = linalg.matmul ins(%y, %weights : !rows, tensor<8x8xf32>) outs(%x : !rows) -> !rows
    scf.yield %next : !rows
  }
  return %r : !rows
}

// A branch on what a kernel has computed, a memref, and checks on both sides.
func.func @branch(%a: !list, %b: !list, %count: memref<i64>) -> !list {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i64
  %sum = arith.addi %a, %b : !list
  %first = tensor.extract %sum[%c0] : !list
  %real = arith.sitofp %first : i16 to f32
  %limit = arith.constant 5.5 : f32
  %isLarge = arith.cmpf ogt, %real, %limit : f32
  %negative = arith.constant -0.5 : f32
  %isFine = arith.cmpf ogt, %real, %negative : f32
  cf.assert %isFine, "below zero"
  %r = scf.if %isLarge -> !list {
    %both = tensor.concat dim(0) %sum, %a : (!list, !list) -> !list
    scf.yield %both : !list
  } else {
    scf.yield %b : !list
  }
  %old = memref.load %count[] : memref<i64>
  %new = arith.addi %old, %one : i64
  memref.store %new, %count[] : memref<i64>
  return %r : !list
}

// An index that only a kernel knows, and stores in that kernel and in a later one.
func.func @mark(%x: memref<2x2xi32>, %y: memref<64xi32>) {
  %c0 = arith.constant 0 : index
  %mark = arith.constant 7 : i32
  %first = memref.load %x[%c0, %c0] : memref<2x2xi32>
  %at = arith.index_cast %first : i32 to index
  memref.store %mark, %x[%c0, %at] : memref<2x2xi32>
  linalg.fill ins(%mark : i32) outs(%y : memref<64xi32>)
  return
}"""
WEIGHTS = np.random.default_rng(0).integers(-1, 2, (8, 8)).astype("f4")


@pytest.fixture(scope="module")
def folder(build, tmp_path_factory):
    """With the module and the host's library. Few push constants make the host use `write`."""
    made = tmp_path_factory.mktemp("host")
    command = [build / "bin" / "pleat", "compile", "-", "--target", "vulkan", "-o", "k.spv"]
    source = SOURCE.replace("WEIGHTS", WEIGHTS.tobytes().hex()).encode()
    command += ["--device-limits", "maxPushConstantsSize=4"]
    subprocess.run(command, input=source, cwd=made, check=True)
    command = ["gcc", "-shared", "-fPIC", "-Wall", "-Werror", EXAMPLE / "device.c", "-lvulkan"]
    subprocess.run([*command, "-o", "device.so"], cwd=made, check=True)
    return made


def call(folder, function, *arrays, results=1, module="k.spv", flags=()):
    command = [sys.executable, "-B", EXAMPLE / "host.py", "./device.so", module, function, *flags]
    for number, array in enumerate(arrays):
        np.save(folder / f"in{number}.npy", array)
        command.append(f"--input=in{number}.npy")
    command += [f"--output=out{number}.npy" for number in range(results)]
    done = subprocess.run(command, cwd=folder, text=True, capture_output=True, check=False)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr + done.stdout
    return [np.load(folder / f"out{number}.npy") for number in range(results)]


def test_a_loop_of_dispatches(folder):
    x = y = np.random.default_rng(1).integers(-2, 3, (37, 8)).astype("f4")
    for _ in range(3):
        y = x + y @ WEIGHTS
    np.testing.assert_array_equal(call(folder, "iterate", x, np.int64(3))[0], y, strict=True)


def test_branches_and_failures(folder):
    a, b, count = np.int16([4, -7, 9]), np.int16([3, 1, 2]), np.int64(2**40)
    joined, counted = call(folder, "branch", a, b, count, results=2)
    np.testing.assert_array_equal(joined, np.r_[a + b, a], strict=True)
    assert counted == count + 1
    with pytest.raises(AssertionError, match=r"error: <stdin>:\d+:3: below zero"):
        call(folder, "branch", -a, b, count)


def test_weights_are_prepared(folder, build):
    source = """func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {
      %w = ml_program.global_load_const @w : tensor<3xf32>
      %root = math.sqrt %w : tensor<3xf32>
      %y = arith.addf %x, %root : tensor<3xf32>
      return %y : tensor<3xf32>
    }
    ml_program.global private @w(#ml_program.extern<tensor<3xf32>>) : tensor<3xf32>"""
    command = [build / "bin/pleat", "compile", "-", "--target=vulkan", "-o", "w.spv"]
    subprocess.run(command, input=source.encode(), cwd=folder, check=True)
    assert len(json.loads((folder / "w.spv.json").read_text())["preparations"]) == 1
    np.savez(folder / "w.npz", w=np.float32([1, 4, 9]))
    [y] = call(folder, "f", np.ones(3, "f4"), module="w.spv", flags=["--weights=w.npz"])
    assert y.tolist() == [2, 3, 4]


def alter(folder, change):
    """Gives the name of a copy of the module, whose description `change` has edited."""
    description = json.loads((folder / "k.spv.json").read_text())
    change(description)
    (folder / "altered.spv.json").write_text(json.dumps(description))
    for suffix in ("", ".bin"):
        (folder / f"altered.spv{suffix}").write_bytes((folder / f"k.spv{suffix}").read_bytes())
    return "altered.spv"


def test_a_failed_check_prevents_the_access_and_all_later_ones(folder):
    def drop_reports(description):
        for function in description["functions"]:
            function["steps"] = [step for step in function["steps"] if step["op"] != "report"]

    module, y = alter(folder, drop_reports), np.zeros(64, "i4")
    x, filled = call(folder, "mark", np.int32([[1, 0], [0, 0]]), y, results=2, module=module)
    assert (x.tolist(), set(filled)) == ([[1, 7], [0, 0]], {7})
    x, filled = call(folder, "mark", np.int32([[2, 0], [0, 0]]), y, results=2, module=module)
    assert (x.tolist(), set(filled)) == ([[2, 0], [0, 0]], {0})


def test_the_validation_layers_are_at_work(folder):
    """The other tests rely on their silence."""
    module = alter(folder, lambda description: description["features"].remove("shaderInt16"))
    with pytest.raises(AssertionError, match=r"Validation Error.*Int16"):
        call(folder, "iterate", np.ones((1, 8), "f4"), np.int64(0), module=module)


def test_every_step_and_key_is_documented(folder):
    text, page = (
        (folder / "k.spv.json").read_text(),
        (ROOT / "docs/reference/vulkan-format.md").read_text(),
    )
    steps = set(re.findall(r'"op": "(\w+)"', text))
    assert steps == set(re.findall(r"^\| `(\w+)` \| `", page[page.index("## Steps") :], re.M))
    text = json.dumps(json.loads(text) | {"limits": 0, "signatures": 0})
    keys = set(re.findall(r'"(\w+)":', text))
    assert {key for key in keys if f"`{key}`" not in page} == set()
