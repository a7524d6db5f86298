"""Complex identities that hold for exact numbers, but not for floats."""

import numpy as np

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
