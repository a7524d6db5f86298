"""Arithmetic gives the right value or an exception, never another value or a signal."""

import numpy as np
import pytest
from isolation import isolated, or_refused
from numpy.testing import assert_allclose, assert_array_equal

import pleat

INT_MIN = -(2**31)


def integer_op(name):
    return pleat.compile(f"""func.func @f(%x: tensor<?xi32>, %y: tensor<?xi32>) -> tensor<?xi32> {{
      %z = arith.{name} %x, %y : tensor<?xi32>
      return %z : tensor<?xi32>
    }}""")


@isolated
def test_softmax_of_scaled_finite_logits_is_finite():
    softmax = pleat.compile("""!t = tensor<4x64xf32>
    func.func @f(%x: !t) -> !t {
      %s = arith.constant dense<0.0883883> : !t
      %y = arith.mulf %x, %s : !t
      %e = tensor.empty() : !t
      %r = linalg.softmax dimension(1) ins(%y : !t) outs(%e : !t) -> !t
      return %r : !t
    }""")
    rows = np.float32([[np.finfo("f4").min], [-1e30], [-1e12], [1e12]]).repeat(64, axis=1)
    assert_allclose(softmax(rows), 1 / 64, rtol=1e-5)


@isolated
def test_remainder_of_the_least_integer_by_minus_one_is_zero():
    assert_array_equal(integer_op("remsi")(np.int32([INT_MIN, 7]), np.int32([-1, 4])), [0, 3])


@isolated
def test_integer_division_by_zero_raises():
    divide = integer_op("divsi")
    with pytest.raises(pleat.KernelError):
        divide(np.int32([7, 1]), np.int32([2, 0]))
    assert_array_equal(divide(np.int32([7, -7]), np.int32([2, 2])), [3, -3])


@isolated
def test_integer_division_that_overflows_wraps_or_raises():
    divide = integer_op("divsi")
    with or_refused(pleat.KernelError):
        assert_array_equal(divide(np.int32([INT_MIN]), np.int32([-1])), [INT_MIN])


@isolated
def test_integer_to_bf16_rounds_once():
    convert = pleat.compile("""func.func @f(%a: i32) -> f32 {
      %b = arith.sitofp %a : i32 to bf16
      %c = arith.extf %b : bf16 to f32
      return %c : f32
    }""")
    assert_array_equal(convert(2**24 + 2**16 + 1), 2**24 + 2**17)


@isolated
def test_complex_sine_is_accurate_near_zero():
    sine = pleat.compile("""!t = tensor<?xcomplex<f32>>
    func.func @f(%x: !t) -> !t {
      %y = linalg.map ins(%x : !t) outs(%x : !t) (%a: complex<f32>, %unused: complex<f32>) {
        %s = complex.sin %a : complex<f32>
        linalg.yield %s : complex<f32>
      }
      return %y : !t
    }""")
    z = np.complex64([1 + 2j, 1e-6 + 1e-6j, 1e-25 + 1e-25j])
    assert_allclose(sine(z), np.sin(z.astype(np.complex128)), rtol=1e-5)


@isolated
def test_any_nonzero_bool_byte_is_true_or_refused():
    widen = pleat.compile("""func.func @f(%x: tensor<?xi1>) -> tensor<?xi32> {
      %y = arith.extui %x : tensor<?xi1> to tensor<?xi32>
      return %y : tensor<?xi32>
    }""")
    with or_refused(pleat.OperandError, pleat.KernelError):
        assert_array_equal(widen(np.uint8([0, 1, 2, 255] * 5).view(bool)), [0, 1, 1, 1] * 5)


@isolated
def test_xor_of_a_dynamic_tensor_with_itself_is_zero():
    program = """func.func @f(%a: tensor<?xi32>) -> tensor<?xi32> {
      %r = arith.xori %a, %a : tensor<?xi32>
      return %r : tensor<?xi32>
    }"""
    assert pleat.compile(program)(np.int32([1, 2, 3])).tolist() == [0, 0, 0]
