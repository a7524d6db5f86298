"""The complex functions, against NumPy in long double: accuracy, and special values."""

import itertools

import numpy as np
import pytest

WIDE = np.clongdouble


def expm1(z):
    half = np.sin(z.imag / 2)
    result = np.exp(z)
    near = np.expm1(z.real) * np.cos(z.imag) - 2 * half * half
    result.real = np.where(abs(z.real) < 1, near, result.real - 1)
    return result


def log1p(z):
    moved = z.copy()
    moved.real += 1
    result = np.log(moved)
    near = np.log1p(z.real * (z.real + 2) + z.imag**2) / 2
    result.real = np.where(abs(z) < 0.5, near, result.real)
    return result


UNARY = {
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "tanh": np.tanh,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "expm1": expm1,
    "log1p": log1p,
    "rsqrt": lambda z: np.conj(np.sqrt(z)) / abs(z),
    "sign": lambda z: z / abs(z),
}
# C's Annex G fixes the special values of these.
STANDARD = ["sin", "cos", "tan", "tanh", "exp", "log", "sqrt"]


def compute(run, lines, *operands):
    """Each line is an op on %a and %b, without its type."""
    element = f"complex<f{4 * operands[0].itemsize}>"
    count = len(lines)
    names = ["%a", "%b"][: len(operands)]
    maps = ", ".join(["affine_map<(i) -> (i)>"] * (len(names) + count))
    types = ", ".join(["!t"] * count)
    arguments = ", ".join(f"{name}: !z" for name in [*names, *(f"%o{i}" for i in range(count))])
    body = "\n".join(
        f"%r{i} = {line}" if ":" in line else f"%r{i} = {line} : !z" for i, line in enumerate(lines)
    )
    source = f"""!z = {element}
    !t = tensor<?x!z>
    func.func @f({", ".join(f"{name}s: !t" for name in names)}) -> ({types}) {{
      %five = arith.constant 5 : i32
      %minus3 = arith.constant -3 : i32
      %r:{count} = linalg.generic
          {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
          ins({", ".join(name + "s" for name in names)} : {", ".join(["!t"] * len(names))})
          outs({", ".join(["%as"] * count)} : {types}) {{
      ^bb0({arguments}):
        {body}
        linalg.yield {", ".join(f"%r{i}" for i in range(count))} : {", ".join(["!z"] * count)}
      }} -> ({types})
      return {", ".join(f"%r#{i}" for i in range(count))} : {types}
    }}"""
    return run(source, *operands, results=count)


def pairs(parts, dtype):
    return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)


def samples(dtype, seed=0):
    """Parts of every size, of sizes near 1, and of sizes at which an exponential overflows."""
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    edge = np.log(limits.max)
    sizes = np.concatenate(
        [
            2 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 0.01, 2000),
            2 ** rng.uniform(-30, 5, 3000),
            rng.uniform(edge - 2, edge + 2, 300),
            rng.uniform(0.5, 1, 100) * limits.max,
            rng.uniform(0.01, 1, 100) * limits.tiny,
        ]
    )
    real, imaginary = (rng.permutation(sizes) * rng.choice([-1, 1], sizes.size) for _ in "ri")
    return np.concatenate([real + 1j * imaginary, sizes + 1j * sizes * 0.7]).astype(dtype)


def assert_close(name, actual, exact, ulps):
    """To `ulps` of the magnitude. A part that overflows must do so, and only such a part."""
    limits = np.finfo(actual.dtype)
    allowed = ulps * (limits.eps * abs(exact) + limits.smallest_subnormal)
    for got, want in ((actual.real, exact.real), (actual.imag, exact.imag)):
        bounded = np.clip(got, -limits.max, limits.max) - np.clip(want, -limits.max, limits.max)
        wrong = ~(abs(bounded) <= allowed) & np.isfinite(exact)
        assert not wrong.any(), (name, np.flatnonzero(wrong), actual[wrong], exact[wrong])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@np.errstate(all="ignore")
def test_functions_of_one_operand(run, dtype):
    z = samples(dtype)
    special = pairs([0.0, -0.0, 1, -2, np.inf, -np.inf, np.nan], dtype)
    results = compute(run, [f"complex.{name} %a" for name in UNARY], np.r_[z, special])
    for (name, function), result in zip(UNARY.items(), results, strict=True):
        assert_close(name, result[: z.size], function(z.astype(WIDE)), ulps=8)
        if name not in STANDARD:
            continue
        got, want = (
            x.view(z.real.dtype).reshape(-1, 2) for x in (result[z.size :], function(special))
        )
        # Where an operand is not finite, C leaves some signs open.
        finite = np.isfinite(special)
        np.testing.assert_allclose(abs(got), abs(want), rtol=1e-5, err_msg=name)
        np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(want[finite]), name)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@np.errstate(all="ignore")
def test_quotients(run, dtype):
    z, w = samples(dtype), np.random.default_rng(1).permutation(samples(dtype, seed=1))
    z = np.r_[z, z, np.array([complex(np.inf, np.nan), 1 + 2j, 1 - 1j], dtype)]
    w = np.r_[w, z[: w.size] * dtype(0.6 - 0.3j), np.array([2, complex(np.inf, np.inf), 0], dtype)]
    [result] = compute(run, ["complex.div %a, %b"], z, w)
    assert_close("div", result[:-3], (z.astype(WIDE) / w)[:-3], ulps=4)
    assert np.isinf(result[-3]) and result[-2] == 0 and result[-1] == complex(np.inf, -np.inf)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_powers_and_arctangents(run, dtype):
    rng = np.random.default_rng(0)
    z, w = (
        (rng.normal(size=(2, 1000)) * 10 ** rng.uniform(-6, 0.3, (2, 500)).repeat(2, axis=1))
        .astype(np.finfo(dtype).dtype)
        .view(dtype)
    )
    lines = [f"complex.powi %a, %{n} : !z, i32" for n in ("five", "minus3")]
    results = compute(run, ["complex.pow %a, %b", *lines, "complex.atan2 %a, %b"], z, w)
    z, w = z.astype(WIDE), w.astype(WIDE)
    # The arctangent of the ratio, on the branch that the dialect's formula takes.
    rough = -1j * np.log((w + 1j * z) / np.sqrt(w * w + z * z))
    angle = np.arctan(z / w)
    angle += np.round((rough - angle).real / np.pi) * np.arccos(np.longdouble(-1))
    assert_close("pow", results[0], z**w, ulps=4 * (2 + abs(w * np.log(z))))
    assert_close("fifth", results[1], z**5, ulps=8)
    assert_close("inverse cube", results[2], z**-3, ulps=8)
    assert_close("atan2", results[3], angle, ulps=16)
