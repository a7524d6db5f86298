"""Complex arithmetic, and its identities that hold for exact numbers but not for floats."""

import numpy as np
from support.tensor_builder import Builder

IDENTITIES = """
!z = complex<f64>
!t = tensor<3x!z>
#same = affine_map<(i) -> (i)>
func.func @main(%x: !t, %y: !t) -> (!t, !t, !t, !t) {
  %one = complex.constant [1.0, 0.0] : !z
  %r:4 = linalg.generic
      {indexing_maps = [#same, #same, #same, #same, #same, #same], iterator_types = ["parallel"]}
      ins(%x, %y : !t, !t) outs(%x, %x, %x, %x : !t, !t, !t, !t) {
  ^bb0(%a: !z, %b: !z, %o0: !z, %o1: !z, %o2: !z, %o3: !z):
    %sum = complex.add %a, %b : !z
    %r0 = complex.sub %sum, %b : !z
    %difference = complex.sub %a, %b : !z
    %r1 = complex.add %difference, %b : !z
    %power = complex.exp %a : !z
    %r2 = complex.log %power : !z
    %r3 = complex.mul %b, %one : !z
    linalg.yield %r0, %r1, %r2, %r3 : !z, !z, !z, !z
  } -> (!t, !t, !t, !t)
  return %r#0, %r#1, %r#2, %r#3 : !t, !t, !t, !t
}
"""


def test_nothing_cancels(run):
    a = np.array([1 + 10j, 0.1 - 0.3j, 2 - 7j])
    b = np.array([1e20 - 1e20j, 3 + 5j, complex(np.inf, 1)])
    there, back, logarithm, product = run(IDENTITIES, a, b, results=4)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(there.view("f8"), (a + b - b).view("f8"))
        np.testing.assert_array_equal(back.view("f8"), (a - b + b).view("f8"))
    np.testing.assert_allclose(logarithm, np.log(np.exp(a)), rtol=1e-13)
    np.testing.assert_array_equal(product.imag, [-1e20, 5, np.nan])


LATE_ONE = """
!z = complex<f64>
!t = tensor<1x!z>
func.func private @scale(%x: !t, %factor: !z) -> !t {
  %r = linalg.map ins(%x : !t) outs(%x : !t) (%a: !z, %old: !z) {
    %product = complex.mul %a, %factor : !z
    linalg.yield %product : !z
  }
  return %r : !t
}
func.func @main(%x: !t) -> !t {
  %one = complex.constant [1.0, 0.0] : !z
  %r = func.call @scale(%x, %one) : (!t, !z) -> !t
  return %r : !t
}
"""


def test_a_factor_of_one_that_inlining_reveals(run):
    [result] = run(LATE_ONE, np.array([complex(np.inf, 1)]))
    np.testing.assert_array_equal(result.view("f8"), [np.inf, np.nan])


NAMED_OPS = """
!t = tensor<5x5xcomplex<f32>>
!one = tensor<1x1xcomplex<f32>>
func.func @main(%a: !t, %b: !t, %start: !one) -> (!t, !t, !one) {
  %0 = linalg.matmul ins(%a, %b : !t, !t) outs(%a : !t) -> !t
  %1 = linalg.mul ins(%a, %b : !t, !t) outs(%a : !t) -> !t
  %2 = linalg.conv_2d ins(%a, %b : !t, !t) outs(%start : !one) -> !one
  return %0, %1, %2 : !t, !t, !one
}
"""


def test_named_ops_stay_valid(run):
    parts = np.random.default_rng(0).integers(-9, 9, (2, 5, 10))
    a, b = parts.astype("f4").view("c8")
    product, each, total = run(NAMED_OPS, a, b, a[:1, :1], results=3, flags=["--verify-each"])
    np.testing.assert_array_equal(product, a + a @ b)
    np.testing.assert_array_equal(each, a * b)
    np.testing.assert_array_equal(total, a[:1, :1] + (a * b).sum())


def test_complex_arithmetic_between_real_tensors_is_vectorized(run, pleat):
    builder = Builder()
    x, y = (builder.argument(np.arange(40, dtype="f4") - shift, [False]) for shift in (0, 7))
    body = [
        "%z = complex.create %a0, %a1 : complex<f32>",
        "%square = complex.mul %z, %z : complex<f32>",
        "%r = complex.re %square : complex<f32>",
        "linalg.yield %r : f32",
    ]
    expected = x.array**2 - y.array**2
    source = builder.source(builder.generic(1, [x, y], [x], [["d0"]] * 3, body, [expected]))
    np.testing.assert_array_equal(run(source, x.array, y.array)[0], expected)
    assert "x f32\n" in pleat("explain", "-", input=source).stdout
