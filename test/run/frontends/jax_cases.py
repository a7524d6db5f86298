"""Everyday JAX functions by kind. Each takes the arrays of `draw_arrays`, as attributes."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn, random
from jax.scipy import linalg, signal, special, stats


class Arrays(NamedTuple):
    x: Any
    y: Any
    v: Any
    square: Any
    image: Any
    filters: Any
    z: Any
    half: Any
    edges: Any
    i: Any
    j: Any
    wild: Any
    ints: Any
    key: Any


def draw_arrays(seed):
    source = np.random.default_rng(seed)

    def floats(*shape):
        return jnp.asarray(source.standard_normal(shape), float)

    return Arrays(
        *(
            floats(*shape)
            for shape in [(6, 10), (6, 10), (11,), (5, 5), (2, 7, 8, 4), (3, 2, 4, 6)]
        ),
        z=floats(4, 6) + 1j * floats(4, 6),
        half=floats(6, 10).astype(jnp.bfloat16),
        edges=jnp.array([0.0, -0.0, np.inf, -np.inf, np.nan, 2.5, -1.5, 3e9, -3e9, 300, 1e20]),
        i=jnp.asarray(source.integers(0, 6, 9), jnp.int32),
        j=jnp.asarray(source.integers(0, 10, (6, 3)), jnp.int32),
        wild=jnp.asarray(source.permutation([-20, -6, -1, 0, 2, 5, 6, 9, 2**31 - 1]), jnp.int32),
        ints=jnp.array([0, 1, -1, 7, -7, 31, 32, 33, 255, -(2**31), 2**31 - 1], jnp.int32),
        key=random.key(seed),
    )


def each(module, names, *operands):
    """The named functions of a module, on the operands that some functions make of the arrays."""
    return {
        name: partial(lambda f, a: f(*(make(a) for make in operands)), getattr(module, name))
        for name in names.split()
    }


def pairs(function, values):
    return function(values[:, None], values[None, :])


ELEMENTWISE = {
    **each(jnp, "sin tan arctan sinh arcsinh expm1 exp2 cbrt sinc i0 rint angle", lambda a: a.x),
    **each(jnp, "sign signbit isnan isinf ceil trunc round nan_to_num frexp", lambda a: a.edges),
    **each(jnp, "hypot logaddexp arctan2 fmod mod fmax copysign", lambda a: a.x, lambda a: a.y),
    **each(nn, "gelu silu selu softplus mish hard_tanh log_sigmoid glu log_softmax", lambda a: a.x),
    **each(special, "gammaln digamma erfc expit log_ndtr i1e gamma", lambda a: abs(a.x) * 3),
    **each(special, "erfinv ndtri logit entr", lambda a: nn.sigmoid(a.x)),
    **each(special, "gammainc gammaincc betaln xlogy", lambda a: abs(a.x), lambda a: abs(a.y)),
    "polygamma": lambda a: special.polygamma(a.j[:, :1] % 3, abs(a.x) + 1),
    "betainc": lambda a: special.betainc(abs(a.v) + 1, 2.0, nn.sigmoid(a.v)),
    "powers": lambda a: (a.x**5, a.x**-2, a.x**0, abs(a.x) ** a.y, a.v ** a.j[0, 0], a.i**a.i),
    "extremes": lambda a: (pairs(jnp.maximum, a.edges), jnp.clip(a.edges, -1, 1)),
    "bfloat16": lambda a: (nn.softmax(a.half), a.half * 3 + 1, a.half.mean(0), a.half @ a.half.T),
    "narrow": lambda a: [a.x.astype(t) for t in (jnp.float16, jnp.float8_e4m3fn, jnp.int4)],
    "precision": lambda a: lax.reduce_precision(jnp.append(a.v, a.edges), 5, 4),
    "select": lambda a: (lax.select_n(a.i % 3, a.i, -a.i, a.wild), nn.one_hot(a.wild, 6)),
    "logpdf": lambda a: stats.norm.logpdf(a.x, a.y, 2.0),
}

INTEGERS = {
    **each(
        jnp,
        "floor_divide mod left_shift right_shift",
        lambda a: a.ints[:, None],
        lambda a: a.ints[:9],
    ),
    **each(lax, "population_count clz sign abs bitwise_not", lambda a: a.ints),
    **{
        f"{function.__name__} {dtype}": partial(
            lambda f, t, a: f(*jnp.meshgrid(a.ints.astype(t), a.ints.astype(t))), function, dtype
        )
        for function in (
            lax.div,
            lax.rem,
            lax.shift_right_arithmetic,
            lax.shift_right_logical,
            lax.max,
            lax.mulhi,
        )
        for dtype in ("int32", "uint8")
    },
    "gcd": lambda a: pairs(jnp.gcd, a.ints[:9]),
    "saturation": lambda a: [
        a.edges.astype(t) for t in ["int32", "uint32", "int8", "uint16", "bool"]
    ],
    "unsigned": lambda a: (
        a.ints.astype(jnp.uint32).astype(float),
        a.ints.astype(jnp.uint32).argmax(),
    ),
    "bits": lambda a: (a.v.view(jnp.uint8), a.j[:, :2].astype(jnp.int16).view(jnp.int32)),
    "packbits": lambda a: (jnp.packbits(a.x > 0), jnp.unpackbits(a.i.astype(jnp.uint8))),
    "bitwise": lambda a: [f(a.j, (1,)) for f in (lax.reduce_and, lax.reduce_or, lax.reduce_xor)],
    "logical": lambda a: ((a.x > 1).any(0), (a.x < 1).all(), lax.reduce_xor(a.x > 0, (0,))),
    "products": lambda a: (a.j @ a.j.T, (a.x > 1) @ (a.y > 1).T, a.j.prod(1)),
    "bytes": lambda a: jnp.dot(
        a.ints.astype(jnp.uint8), a.ints.astype(jnp.uint8), preferred_element_type=jnp.int32
    ),
    "nextafter": lambda a: pairs(jnp.nextafter, a.edges[2:]).view(int),
}

INDEXING = {
    **{
        f"{name} {mode}": partial(lambda f, m, a: f(a, m), function, mode)
        for mode in ("clip", "fill")
        for name, function in {
            "get": lambda a, mode: a.x.at[a.wild].get(mode=mode),
            "add": lambda a, mode: a.x.at[a.wild].add(a.v[:9, None], mode=mode),
            "windows": lambda a, mode: lax.scatter_add(
                a.v,
                a.wild[:, None],
                a.x.T[:9, :3],
                lax.ScatterDimensionNumbers((1,), (), (0,)),
                mode=mode,
            ),
            "apply": lambda a, mode: a.v.at[a.wild].apply(jnp.cos, mode=mode),
        }.items()
    },
    "two indices": lambda a: (a.x[a.i, a.wild], a.image[:, a.i, :, a.i % 4], a.x[::-2, a.j]),
    "updates": lambda a: [
        getattr(a.x.at[a.i, 1:3], n)(2.0) for n in ["set", "mul", "min", "max", "subtract"]
    ],
    "along": lambda a: (jnp.take_along_axis(a.x, a.j, 1), jnp.take(a.ints, a.wild)),
    "batched": lambda a: jax.vmap(lambda row, j: (row[j], row.at[j].add(1)))(a.x, a.j),
    "slices": lambda a: jax.vmap(lambda i: lax.dynamic_slice(a.x, (i, i), (2, 4)))(a.wild),
    "clamped": lambda a: [lax.dynamic_update_slice(a.x, a.y[:2, :3], (i, 4)) for i in a.wild[:3]],
    "gradient": lambda a: jax.grad(lambda x: (x[a.i] ** 2).sum())(a.x),
    "counts": lambda a: (
        jnp.bincount(a.i, length=5),
        jnp.histogram(a.v, 4),
        jax.ops.segment_max(a.v[:9], a.i, 7),
    ),
    "sized": lambda a: (
        jnp.nonzero(a.x > 1, size=12),
        jnp.unique(a.i, size=6),
        jnp.repeat(a.v[:9], a.i, total_repeat_length=9),
    ),
    "search": lambda a: (jnp.searchsorted(jnp.sort(a.v), a.x), jnp.interp(a.x, jnp.sort(a.v), a.v)),
    "pads": lambda a: [
        jnp.pad(a.x, (2, 1), mode) for mode in ("constant", "edge", "reflect", "wrap")
    ],
    "interior": lambda a: lax.pad(a.x, a.v[0], [(-1, 2, 1), (3, -2, 2)]),
    "joins": lambda a: (
        jnp.stack(jnp.split(a.x, 2), 2),
        jnp.unstack(a.j, axis=1),
        jnp.tile(a.j, (2, 1, 2)),
    ),
    **each(jnp, "tril diag rot90 trace diff gradient", lambda a: a.x),
    "roll": lambda a: (jnp.roll(a.x, a.i[0], 1), a.x.reshape(4, 15, order="F"), jnp.kron(a.j, a.j)),
    "empty": lambda a: (
        a.x[:0].sum(0),
        a.x[a.i[:0]],
        a.x[:, :0] @ a.y[:0],
        jnp.append(a.v[:0], a.v),
    ),
}


def pool(x, start=-jnp.inf, function=lax.max):
    return lax.reduce_window(x, start, function, (1, 3, 2, 1), (1, 2, 1, 1), "SAME")


def convolve(x, w, strides=(1, 1), pads="SAME", **options):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, w, strides, pads, dimension_numbers=layout, **options)


def gradients(function, *operands):
    return jax.grad(lambda xs: jnp.sin(function(*xs)).sum())(operands)


def later_maximum(left, right):
    return jax.tree.map(partial(lax.select, right[0] >= left[0]), right, left)


REDUCTIONS = {
    **each(jnp, "var median nanmax ptp argmin argsort cumprod cov", lambda a: a.x),
    **each(jnp, "sort argsort argmax argmin nansum", lambda a: a.edges),
    **each(lax, "cumsum cummax cummin cumlogsumexp", lambda a: a.x),
    "reverse": lambda a: lax.cumsum(a.j, 1, reverse=True),
    "keys": lambda a: (
        lax.sort((a.j % 2, a.j, a.x[:, :3]), 0, num_keys=2),
        jnp.argsort(a.i, descending=True),
    ),
    "top": lambda a: (lax.top_k(a.edges, 9), lax.top_k(a.j, 2), lax.approx_min_k(a.x, 3)),
    "body": lambda a: lax.reduce((a.x, a.y), (-jnp.inf, 0.0), later_maximum, (1,)),
    "start": lambda a: lax.reduce(a.x, a.v[0], lax.add, (0,)),
    "associative": lambda a: lax.associative_scan(jnp.add, a.v),
    "pools": lambda a: (pool(a.image), pool(a.image, 0.0, lax.add), pool(a.image, 1.0, lax.mul)),
    "window body": lambda a: pool(a.image, 0.0, lambda p, q: lax.max(abs(p), abs(q))),
    "dilated": lambda a: lax.reduce_window(
        a.x, jnp.inf, lax.min, (2, 3), (1, 2), [(1, 0), (2, 2)], (2, 1), (1, 2)
    ),
    "pool gradients": lambda a: [
        gradients(partial(pool, start=s, function=f), a.image.round())
        for s, f in [(-jnp.inf, lax.max), (jnp.inf, lax.min), (0.0, lax.add)]
    ],
    "pool tangent": lambda a: jax.jvp(pool, (a.image,), (a.image**2,)),
    "select and scatter": lambda a: jax._src.lax.windowed_reductions._select_and_scatter(
        a.x, lax.gt, (2, 3), (2, 2), [(0, 0), (1, 0)], a.y[:3, :5], 1.0, lax.mul
    ),
}

PRODUCTS = {
    "einsum": lambda a: (
        jnp.einsum("bhwc,bhwd->cbd", a.image, a.image),
        jnp.outer(a.v, a.v),
        a.v @ a.v,
    ),
    "attention": lambda a: nn.dot_product_attention(
        a.image, a.image[:, :, :4], a.image[:, :, 4:], is_causal=True
    ),
    "strided": lambda a: gradients(partial(convolve, strides=(2, 2)), a.image, a.filters),
    "grouped": lambda a: gradients(
        partial(convolve, feature_group_count=2), a.image, a.filters[:, :, :2]
    ),
    "dilated": lambda a: convolve(
        a.image, a.filters, (2, 1), [(2, -1), (0, 3)], lhs_dilation=(2, 3), rhs_dilation=(1, 2)
    ),
    "transposed": lambda a: lax.conv_transpose(a.image, a.filters, (2, 2), "VALID"),
    "signals": lambda a: (jnp.convolve(a.v, a.v[:3]), signal.convolve2d(a.x, a.square, "same")),
    "resize": lambda a: [jax.image.resize(a.x, (9, 4), kind) for kind in ("nearest", "cubic")],
}

COMPLEX = {
    **each(
        jnp,
        "abs sign exp log sqrt tanh sinh cosh arcsin arccos arctan arcsinh arccosh arctanh",
        lambda a: a.z,
    ),
    **each(jnp, "conj cumsum cumprod prod max sort var", lambda a: a.z),
    **each(jnp.fft, "fft ifft2 irfft irfft2", lambda a: a.z),
    **each(jnp.fft, "rfft rfft2", lambda a: a.x),
    "odd": lambda a: jnp.fft.irfft(jnp.fft.rfft(a.v) ** 2, 11),
    "arithmetic": lambda a: (
        a.z @ a.z.T / a.z[0, 0] ** 2,
        a.z ** a.z[0],
        a.z == a.z[0],
        a.z.at[a.i].add(1j),
    ),
}


def definite(a):
    return a.square @ a.square.T + jnp.eye(5)


def remake(u, s, vh):
    return s, (u[..., : s.shape[-1]] * s) @ vh[: s.shape[-1]], u.conj().T @ u


LINEAR_ALGEBRA = {
    **each(jnp.linalg, "inv slogdet cholesky", definite),
    "solve": lambda a: gradients(lambda m: jnp.linalg.solve(m, a.v[:5]), definite(a)),
    "triangular": lambda a: linalg.solve_triangular(definite(a), a.x[:5], trans=1, lower=True),
    "lu": lambda a: linalg.lu(a.x),
    "qr": lambda a: jnp.linalg.qr(a.x.T, "complete"),
    "eigh": lambda a: (lambda w, v: remake(v, w, v.T))(*jnp.linalg.eigh(a.square)),
    "svd": lambda a: remake(*jnp.linalg.svd(a.z[:3].T)),
    "tridiagonal": lambda a: lax.linalg.tridiagonal_solve(
        a.x[0].at[0].set(0), a.x[1] + 9, a.x[2].at[-1].set(0), a.y.T
    ),
}


@jax.custom_vjp
def reversed_gradient(x):
    return jnp.tanh(x)


reversed_gradient.defvjp(lambda x: (jnp.tanh(x), x), lambda x, g: (-g * x,))


def recur(w, xs, reverse=False):
    def step(h, x):
        return jnp.tanh(jax.checkpoint(jnp.dot)(w, h) + x), h.sum()

    return lax.scan(step, xs[0], xs, reverse=reverse)[1]


def collatz(n):
    def step(state):
        n, count = state
        return lax.cond(n % 2, lambda: 3 * n + 1, lambda: n // 2), count + 1

    return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))[1]


CONTROL = {
    "scan": lambda a: (recur(a.square, a.x[:, :5], True), gradients(recur, a.square, a.x[:, :5])),
    "no turns": lambda a: lax.scan(lambda c, x: (c + x, c), a.x[0], a.x[:0]),
    "while": lambda a: (collatz(a.i[0] + 20), jax.vmap(collatz)(a.i)),
    "switch": lambda a: lax.map(lambda i: lax.switch(i, [jnp.sin, abs, jnp.square], a.v), a.wild),
    "swap": lambda a: lax.fori_loop(0, a.i[0] + 3, lambda _, s: (s[1], s[0] + s[1]), (a.x, a.y)),
    "custom": lambda a: gradients(lambda x: reversed_gradient(nn.relu(x)), a.x),
    "hessian": lambda a: jax.hessian(lambda v: special.logsumexp(v * lax.stop_gradient(v)))(a.v),
    "platform": lambda a: lax.platform_dependent(a.v, tpu=jnp.sin, default=jnp.cos),
    "conjugate gradients": lambda a: jax.scipy.sparse.linalg.cg(definite(a), a.v[:5])[0],
}

RANDOM = {
    **each(
        random,
        "uniform normal gumbel exponential rademacher bits",
        lambda a: a.key,
        lambda a: (5, 7),
    ),
    "keys": lambda a: (
        random.split(a.key, (2, 3))[a.i % 2],
        random.fold_in(a.key, a.i[0]),
        a.key == a.key,
    ),
    "seeds": lambda a: jax.vmap(lambda n: random.bits(random.PRNGKey(n), (3,), jnp.uint8))(a.ints),
    "integers": lambda a: (random.randint(a.key, (9,), -5, 1000), random.permutation(a.key, 20)),
    "choices": lambda a: (
        random.categorical(a.key, a.x),
        random.choice(a.key, a.v, (4,), p=abs(a.v)),
    ),
    "carried": lambda a: lax.scan(lambda k, _: tuple(random.split(k)), a.key, length=3),
    "gamma": lambda a: random.gamma(a.key, abs(a.v) + 0.5),
}

KINDS = {
    "elementwise": ELEMENTWISE,
    "integers": INTEGERS,
    "indexing": INDEXING,
    "reductions": REDUCTIONS,
    "products": PRODUCTS,
    "complex": COMPLEX,
    "linear algebra": LINEAR_ALGEBRA,
    "control": CONTROL,
    "random": RANDOM,
}
