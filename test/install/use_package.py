"""Uses an installed package as a newcomer would. scripts/check-install runs it in `examples`."""

import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import pleat

PRINTING = """func.func private @printMemrefF32(tensor<*xf32>)
func.func @main() {
  %sevens = arith.constant dense<7.0> : tensor<2xf32>
  %unranked = tensor.cast %sevens : tensor<2xf32> to tensor<*xf32>
  call @printMemrefF32(%unranked) : (tensor<*xf32>) -> ()
  return
}"""
# A CPU without F16C calls compiler-rt for these.
HALVES = """func.func @main(%x: tensor<3xf64>) -> tensor<3xf16> {
  %y = arith.truncf %x : tensor<3xf64> to tensor<3xf16>
  return %y : tensor<3xf16>
}"""
LEVELS = {"x86_64": "x86-64-v2,x86-64-v3,x86-64-v4", "aarch64": "generic,neoverse-v2"}
SCRATCH = tempfile.TemporaryDirectory()
WORK = Path(SCRATCH.name)


def command(*words, text=None):
    script = Path(sys.executable).with_name("pleat")
    program = [script] if script.exists() else [sys.executable, "-m", "pleat"]
    return subprocess.check_output([*program, *words], input=text, text=True)


def count_threads():
    return len(os.listdir("/proc/self/task"))


def use_kernels():
    x = np.ones(1 << 22, np.float32)
    before = count_threads()
    dot = pleat.compile("dot.mlir", threads=2)
    assert all(dot(x, x) == x.size for _ in range(20))
    assert count_threads() - before == min(len(os.sched_getaffinity(0)), 2) - 1
    assert pickle.loads(pickle.dumps(dot))(x[:3], x[:3]) == 3

    command("compile", "dot.mlir", "-o", WORK / "dot.so", "--cpu", LEVELS[os.uname().machine])
    assert pleat.load(WORK / "dot.so")(x, x) == x.size
    assert "[5, 4, 5]]" in command("run", "ops.mlir", "--ops", "ops.yaml")
    assert "agrees" in command("check", "dot.mlir")
    assert "[7,  7]" in command("run", "-", text=PRINTING)

    thirds = np.arange(3) / 3
    np.save(WORK / "x.npy", thirds)
    command("run", "-", "--input", WORK / "x.npy", "--output", WORK / "y.npy", text=HALVES)
    for halves in (np.load(WORK / "y.npy"), pleat.compile(HALVES)(thirds)):
        np.testing.assert_array_equal(halves, thirds.astype(np.float16))


def use_onnx():
    import onnx

    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 20]>
        layer (float[batch, 256] x) => (float[batch, 256] y) { z = MatMul(x, w) y = Relu(z) }""")
    x, w = np.random.default_rng(0).integers(-3, 4, (2, 256, 256)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    onnx.save(model, WORK / "model.onnx")
    command("compile", WORK / "model.onnx", "-o", WORK / "model.so", "--threads=2")
    for module in (pleat.compile(WORK / "model.onnx", threads=2), pleat.load(WORK / "model.so")):
        np.testing.assert_array_equal(module(x), np.maximum(x @ w, 0))


use_kernels()
if importlib.util.find_spec("onnx"):
    use_onnx()
print(f"ok, with {os.confstr('CS_GNU_LIBC_VERSION')}{', and ONNX' * ('onnx' in sys.modules)}")
