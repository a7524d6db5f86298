"""Floats of 8 bits or fewer, against ml_dtypes, and directed rounding."""

import ml_dtypes
import numpy as np
import pytest

FORMATS = {
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E4M3B11FNUZ": ml_dtypes.float8_e4m3b11fnuz,
    "f6E3M2FN": ml_dtypes.float6_e3m2fn,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
}


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("name", FORMATS)
def test_every_value_and_every_tie(run, name):
    small, width = FORMATS[name], int(name[1])
    codes = np.arange(2**width, dtype=np.uint8)
    values = codes.view(small).astype(np.float32)
    finite = np.unique(values[np.isfinite(values)])
    ties = (finite[1:] + finite[:-1]) / 2
    near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    samples = np.concatenate([values, ties, *near, finite * 3, [np.inf, -np.inf]], dtype=np.float32)
    source = f"""!small = tensor<?x{name}>
    !wide = tensor<?xf32>
    func.func @f(%codes: tensor<?xi{width}>, %samples: !wide) -> (!wide, !wide, !wide) {{
      %values = arith.bitcast %codes : tensor<?xi{width}> to !small
      %squares = arith.mulf %values, %values : !small
      %rounded = arith.truncf %samples : !wide to !small
      %0 = arith.extf %values : !small to !wide
      %1 = arith.extf %squares : !small to !wide
      %2 = arith.extf %rounded : !small to !wide
      return %0, %1, %2 : !wide, !wide, !wide
    }}"""
    results = run(source, codes, samples, results=3)
    for result, exact in zip(results, [values, values * values, samples], strict=True):
        assert_same(result, exact.astype(small).astype(np.float32))


def test_directed_rounding(run):
    modes = ["upward", "downward", "toward_zero", "to_nearest_away"]
    exact = np.float32([1, 1 + 2**-11, 1 + 2**-12, 1 + 3 * 2**-12, 1e-10, 7e4, np.inf, np.nan])
    exact = np.r_[exact, -exact]
    types = ", ".join(["tensor<16xf16>"] * len(modes))
    body = "\n".join(
        f"%{m} = arith.truncf %x {m} : tensor<16xf32> to tensor<16xf16>" for m in modes
    )
    source = f"""func.func @f(%x: tensor<16xf32>) -> ({types}) {{
      {body}
      return {", ".join("%" + mode for mode in modes)} : {types}
    }}"""
    up, down, inward, away = run(source, exact, results=len(modes))
    step = 1 + 2**-10
    larger = np.float16([1, step, step, step, 2**-24, np.inf, np.inf, np.nan])
    smaller = np.float16([1, 1, 1, 1, 0, 65504, np.inf, np.nan])
    nearest = np.float16([1, step, 1, step, 0, np.inf, np.inf, np.nan])
    assert_same(up, np.r_[larger, -smaller])
    assert_same(down, np.r_[smaller, -larger])
    assert_same(inward, np.r_[smaller, -smaller])
    assert_same(away, np.r_[nearest, -nearest])


def test_vector_ops_that_accumulate_round_once(run):
    source = """!v = vector<8xf8E4M3FN>
    func.func @f(%t: tensor<8xf32>) -> (f16, f32, f32, f32) {
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0.0 : f32
      %half = arith.constant 0.5 : f16
      %start = arith.constant dense<0.0> : vector<f8E4M3FN>
      %wide = vector.transfer_read %t[%c0], %zero : tensor<8xf32>, vector<8xf32>
      %v = arith.truncf %wide : vector<8xf32> to !v
      %dot = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>,
          affine_map<(k) -> ()>], iterator_types = ["reduction"]} %v, %v, %half : !v, !v into f16
      %mask = vector.constant_mask [5] : vector<8xi1>
      %sum = vector.mask %mask { vector.reduction <add>, %v : !v into f8E4M3FN }
          : vector<8xi1> -> f8E4M3FN
      %outer = vector.outerproduct %v, %v : !v, !v
      %product = vector.extract %outer[0, 7] : f8E4M3FN from vector<8x8xf8E4M3FN>
      %sums, %total = vector.scan <add>, %v, %start {inclusive = true, reduction_dim = 0}
          : !v, vector<f8E4M3FN>
      %last = vector.extract %sums[7] : f8E4M3FN from !v
      %r1 = arith.extf %sum : f8E4M3FN to f32
      %r2 = arith.extf %product : f8E4M3FN to f32
      %r3 = arith.extf %last : f8E4M3FN to f32
      return %dot, %r1, %r2, %r3 : f16, f32, f32, f32
    }"""
    x = np.float32([18, 1, 1, 1, 1, 1, 1, 7])
    rounded = np.float32([x[:5].sum(), x[0] * x[7], x.sum()]).astype(FORMATS["f8E4M3FN"])
    assert run(source, x, results=4) == [x @ x + 0.5, *rounded.astype("f4")]
