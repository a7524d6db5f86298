"""The globals of `ml_program` that are no parameters, or not only."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pleat as package

pytestmark = pytest.mark.usefixtures("python_package")

STATE = """
ml_program.global private @step(dense<[1, 10, 100, 1000]> : tensor<4xi32>) : tensor<?xi32>
ml_program.global private mutable @calls(5 : i64) : i64
ml_program.global private mutable @log : tensor<4xi32>

func.func @main(%at: i1) -> (i64, tensor<4xi32>, tensor<4xi32>) {
  %one = arith.constant 1 : i64
  %calls = ml_program.global_load @calls : i64
  %more = arith.addi %calls, %one : i64
  ml_program.global_store @calls = %more : i64
  %step = ml_program.global_load_const @step : tensor<?xi32>
  %i = arith.index_castui %at : i1 to index
  %old = ml_program.global_load @log : tensor<4xi32>
  %a = tensor.extract %old[%i] : tensor<4xi32>
  %b = tensor.extract %step[%i] : tensor<?xi32>
  %sum = arith.addi %a, %b : i32
  %new = tensor.insert %sum into %old[%i] : tensor<4xi32>
  ml_program.global_store @log = %new : tensor<4xi32>
  // An update that is not stored changes nothing.
  %again = ml_program.global_load @log : tensor<4xi32>
  %c3 = arith.constant 3 : index
  %scratch = tensor.insert %sum into %again[%c3] : tensor<4xi32>
  return %more, %old, %scratch : i64, tensor<4xi32>, tensor<4xi32>
}"""

TOTAL = """
ml_program.global private mutable @sum(#ml_program.extern<tensor<3xf32>>) : tensor<3xf32>
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %old = ml_program.global_load @sum : tensor<3xf32>
  %new = arith.addf %old, %x : tensor<3xf32>
  ml_program.global_store @sum = %new : tensor<3xf32>
  return %new : tensor<3xf32>
}"""


def test_state_lasts_from_call_to_call():
    module, log = package.compile(STATE), np.zeros(4, np.int32)
    for count, at in enumerate([0, 1, 1, 0], 6):
        calls, old, scratch = module(at)
        assert calls == count
        assert_array_equal(old, log)
        log[at] += 10**at
        assert_array_equal(scratch, [*log[:3], log[at]])


@pytest.mark.parametrize("source", [STATE, TOTAL], ids=["state", "parameter"])
def test_the_interpreter_agrees(pleat, source):
    assert "agrees with the interpreter" in pleat("check", "-", "--stages", input=source).stdout


def test_state_is_updated_in_place(pleat):
    source = """
      ml_program.global private mutable @cache : tensor<4096x64xf32>
      func.func @main(%row: tensor<64xf32>, %at: index) {
        %old = ml_program.global_load @cache : tensor<4096x64xf32>
        %new = tensor.insert_slice %row into %old[%at, 0] [1, 64] [1, 1]
          : tensor<64xf32> into tensor<4096x64xf32>
        ml_program.global_store @cache = %new : tensor<4096x64xf32>
        return
      }"""
    text = pleat("compile", "-", "-o", "out.mlir", "--print-after=bufferize", input=source).stderr
    assert "memref.alloc" not in text and text.count("memref.copy") == 1


def test_state_starts_from_its_parameter_and_is_saved(tmp_path):
    x = np.float32([1, 2, 3])
    module = package.compile(TOTAL, weights={"sum": 10 * x})
    assert_array_equal(module(x), 11 * x)
    module.save(tmp_path / "total.so")
    for _ in range(2):
        assert_array_equal(package.load(tmp_path / "total.so")(x), 12 * x)
    module.load_weights({"sum": x})
    assert_array_equal(module(x), 2 * x)


@pytest.mark.parametrize(
    "declaration, message",
    [
        ("mutable @g : tensor<?xf32>", "a tensor of a static shape"),
        ("@g(#ml_program.extern<tensor<?xf32>>) : tensor<?xf32>", "no tensor of a static shape"),
        ("@g(#ml_program.extern<f32>) : f32", "no tensor of a static shape"),
        ("@g(dense<1> : tensor<2xi32>) : tensor<2xf32>", "has no value of the type"),
        ("@g(dense<1> : tensor<2xui8>) : tensor<2xui8>", "must be signless"),
        ("@g(dense_resource<gone> : tensor<2xf32>) : tensor<2xf32>", "has no data"),
    ],
)
def test_a_global_that_cannot_be_compiled_is_refused(pleat, declaration, message):
    source = f"ml_program.global private {declaration}\nfunc.func @main() {{ return }}"
    error = pleat("run", "-", input=source, status=1).stderr
    assert error.startswith("<stdin>:1:1: error") and message in error
