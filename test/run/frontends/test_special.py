"""ops/special.yaml and the builder's special functions and factorizations, against SciPy."""

import mpmath
import numpy as np
import pytest
import scipy.linalg
import torch
from scipy import special

import pleat
from frontends.test_builder import build
from pleat.frontends import builder as b

pytestmark = [pytest.mark.usefixtures("python_package"), pytest.mark.filterwarnings("ignore")]
RANDOM = np.random.default_rng(0)
EDGES = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, -2, -7, 0.5, -0.5, 1e-30, -1e-30, 3, 8, 12]


def run(function, arrays, dynamic=()):
    return pleat.compile(build(function, arrays, dynamic).text, cache=False)(*arrays)


def at_infinity(function, low, high):
    """SciPy gives NaN for some limits that exist."""
    return lambda x: np.where(x == np.inf, high, np.where(x == -np.inf, low, function(x)))


def faults(name, got, want, tolerance, floor, *operands):
    """The error is relative to the value or to `floor`, whichever is larger."""
    with np.errstate(all="ignore"):
        rounded = want.astype(got.dtype)
        limit = tolerance * np.maximum(abs(want), floor) + np.finfo(got.dtype).tiny
        is_close = np.isfinite(want) & (abs(got - want) <= limit)
    bad = ~(is_close | (got == rounded) | (np.isnan(got) & np.isnan(want)))
    cases = zip(*(x[bad][:4].tolist() for x in (*operands, got, want)), strict=True)
    return [(name, *case) for case in cases]


def lgamma(x):
    """SciPy's loses digits just below 1."""
    return np.array([float(mpmath.loggamma(v)) if 0 < v < 3 else special.gammaln(v) for v in x])


def log_ndtr_condition(x):
    return np.where(x > 0, 1 + x * x, 1)


NAN = np.nan
# The right function, the size below which errors are absolute, and how much a rounding of x costs.
UNARY = {
    "lgamma": (at_infinity(lgamma, np.inf, np.inf), lambda x: 4.0 * (x < 0), None),
    "digamma": (special.digamma, lambda x: 4.0 * (x < 0), None),
    "erfinv": (special.erfinv, None, None),
    "ndtri": (special.ndtri, None, None),
    "ndtr": (special.ndtr, None, lambda x: log_ndtr_condition(-x)),
    "log_ndtr": (special.log_ndtr, None, log_ndtr_condition),
    "erfcx": (special.erfcx, None, None),
    "entr": (special.entr, None, None),
    "logit": (special.logit, None, None),
    "sinc": (np.sinc, lambda x: 1e-2, None),
    "i0": (at_infinity(special.i0, np.inf, np.inf), None, None),
    "i1": (at_infinity(special.i1, -np.inf, np.inf), None, None),
    "i0e": (special.i0e, None, None),
    "i1e": (special.i1e, None, None),
    "k0": (special.k0, None, None),
    "k1": (special.k1, None, None),
    "k0e": (special.k0e, None, None),
    "k1e": (special.k1e, None, None),
    "bessel_j0": (at_infinity(special.j0, 0, 0), lambda x: 1, None),
    "bessel_j1": (at_infinity(special.j1, 0, 0), lambda x: np.minimum(abs(x), 1), None),
    "bessel_y0": (at_infinity(special.y0, NAN, 0), lambda x: 1, None),
    "bessel_y1": (at_infinity(special.y1, NAN, 0), lambda x: 1, None),
    "spherical_bessel_j0": (at_infinity(lambda x: np.sinc(x / np.pi), 0, 0), lambda x: 0.1, None),
    "airy_ai": (
        at_infinity(lambda x: special.airy(x)[0], 0, 0),
        lambda x: 1.0 * (x < 0),
        lambda x: 1 + abs(x),
    ),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-13)])
def test_functions_of_one_operand(dtype, tolerance):
    spread = 10 ** RANDOM.uniform(-6, 1.9, 400) * RANDOM.choice([-1, 1], 400)
    tails = 10 ** RANDOM.uniform(np.log10(np.finfo(dtype).tiny), 0, 200)
    parts = [EDGES, spread, tails, 1 - tails**0.05, RANDOM.uniform(-14, 14, 600)]
    x = np.concatenate(parts).astype(dtype)
    results, wide, found = run(lambda x: [b.apply(n, x) for n in UNARY], [x]), x.astype(float), []
    for (name, (right, floor, cost)), got in zip(UNARY.items(), results, strict=True):
        allowed = tolerance * (cost(wide) if cost else 1)
        found += faults(name, got, right(wide), allowed, floor(wide) if floor else 0, x)
    assert not found, "\n".join(map(str, found))


def by_torch(name):
    return lambda *xs: getattr(torch.special, name)(*map(torch.from_numpy, xs)).numpy()


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-9)])
def test_functions_of_two_operands(dtype, tolerance):
    large = 10 ** RANDOM.uniform(1, 5.7, 40)
    pairs = [
        np.reshape(np.meshgrid(EDGES, EDGES), (2, -1)),
        RANDOM.uniform(-2, 12, (2, 300)),
        [RANDOM.integers(2, 6, 50), RANDOM.uniform(-30, 0, 50)],
        [large, large + np.sqrt(large) * RANDOM.standard_normal(40)],
    ]
    x, y = np.concatenate(pairs, 1).astype(dtype)
    cases = {
        "xlogy": (None, special.xlogy),
        "xlog1py": (None, special.xlog1py),
        "hypot": (None, np.hypot),
        "zeta": (None, lambda s, q: np.where(np.isinf(s) | np.isinf(q), NAN, special.zeta(s, q))),
        "igamma": (b.igamma, special.gammainc),
        "igammac": (b.igammac, special.gammaincc),
        "trigamma": (
            lambda _, y: b.polygamma(1, y),
            lambda _, y: np.where(y == np.inf, 0, special.polygamma(1, y)),
        ),
    }
    results = run(
        lambda x, y: [f(x, y) if f else b.apply(name, x, y) for name, (f, _) in cases.items()],
        [x, y],
    )
    found = []
    for (name, (_, right)), got in zip(cases.items(), results, strict=True):
        # SciPy's zeta gives what its loop happens to leave at infinities and NaN.
        kept = np.isfinite(x) & np.isfinite(y) if name == "zeta" else np.full(x.shape, True)
        floor = {"igammac": 1e-4, "zeta": 100.0 * (y[kept] < 0)}.get(name, 0)
        want = right(x.astype(float), y.astype(float))
        found += faults(name, got[kept], want[kept], tolerance, floor, x[kept], y[kept])
    assert not found, "\n".join(map(str, found))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_exact_functions(dtype):
    limits = np.finfo(dtype)
    edges = [*EDGES, limits.max, limits.tiny, limits.smallest_subnormal, 1024 - 512 * limits.eps]
    x, y = np.reshape(np.meshgrid(edges, edges), (2, -1)).astype(dtype)
    powers = RANDOM.integers(-2 * limits.maxexp, 2 * limits.maxexp, x.shape)
    m, n = RANDOM.integers(-50, 50, (2, 200))

    def function(x, y, powers, m, n):
        scaled = b.apply("ldexp", x, powers.astype(x.dtype))
        return [b.nextafter(x, y), *b.frexp(x), scaled, b.gcd(m, n), b.lcm(m, n)]

    wanted = [np.nextafter(x, y), *np.frexp(x), np.ldexp(x, powers), np.gcd(m, n), np.lcm(m, n)]
    for got, want in zip(run(function, [x, y, powers, m, n]), wanted, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_orthogonal_polynomials():
    kinds = [name for name in torch.special.__all__ if "_polynomial_" in name]
    x, n = RANDOM.uniform(-2, 2, (30, 1)), np.arange(-2, 14, 0.7)
    results = run(lambda x, n: [b.orthogonal_polynomial(kind, x, n) for kind in kinds], [x, n])
    for kind, got in zip(kinds, results, strict=True):
        np.testing.assert_allclose(got, by_torch(kind)(x, n), 1e-10, 1e-11, err_msg=kind)


@pytest.mark.parametrize(("dtype", "dynamic"), [("float64", (3, 7)), ("complex128", ())])
def test_factorizations(dtype, dynamic):
    def draw(*shape):
        return (RANDOM.standard_normal((*shape, 2)) @ [1, 1j]).astype(dtype)

    a, tall, rhs = draw(3, 7, 7), draw(7, 4), draw(7, 2)
    definite = a @ a.conj().mT
    definite[1, 5, 5] = -1

    def function(a, tall, rhs, definite):
        packed, scales = b.qr(tall)
        return [
            *b.lu(tall)[:2],
            b.solve(a, rhs),
            b.inverse(a),
            b.det(a),
            *b.slogdet(a),
            b.solve_triangular(a, b.swapaxes(rhs, 0, 1), lower=True, left=False),
            b.cholesky(definite),
            b.householder_product(packed, scales),
        ]

    roots = np.linalg.cholesky(a @ a.conj().mT)
    roots[1] = np.tril(np.full((7, 7), NAN))
    wanted = [
        *scipy.linalg.lu_factor(tall),
        np.linalg.solve(a, rhs),
        np.linalg.inv(a),
        np.linalg.det(a),
        *np.linalg.slogdet(a),
        rhs.T @ np.linalg.inv(np.tril(a)),
        roots,
        np.linalg.qr(tall).Q,
    ]
    for got, want in zip(run(function, [a, tall, rhs, definite], dynamic), wanted, strict=True):
        np.testing.assert_allclose(got, want, 1e-9, 1e-11)
