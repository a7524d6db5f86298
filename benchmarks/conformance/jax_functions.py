"""Runs ordinary JAX functions, and compares them with JAX's own op-by-op results."""

import argparse
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from outcomes import Refused, add_sample_options, compare, report, sample

# A function, then its arguments. JAX does not survive a fork once it has made an array, so an
# argument is a pytree of NumPy values, or of callables that the child process calls.
Case = tuple[Any, ...]
Builder = Callable[[Callable[..., Any], tuple[Any, ...]], Callable[..., Any]]
RANDOM = np.random.default_rng(0)


def floats(*shape: int, dtype: Any = np.float32) -> Any:
    return RANDOM.standard_normal(shape).astype(dtype)


def integers(limit: int, *shape: int, dtype: Any = np.int32) -> Any:
    return RANDOM.integers(0, limit, shape, dtype)


def attention(q: Any, k: Any, v: Any) -> Any:
    scores = jnp.einsum("hqd,hkd->hqk", q, k) / 8
    scores = jnp.where(jnp.tril(jnp.ones(scores.shape[1:], bool)), scores, -jnp.inf)
    return jnp.einsum("hqk,hkd->hqd", jax.nn.softmax(scores), v)


def scanned(q: Any, keys: Any, values: Any) -> Any:
    return lax.scan(lambda x, pair: (x + attention(x, *pair), None), q, (keys, values))[0]


def max_pool(x: Any) -> Any:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def convolve(x: Any, w: Any, **options: Any) -> Any:
    return lax.conv_general_dilated(
        x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"), **options
    )


def net_loss(layers: Any, x: Any, labels: Any) -> Any:
    for layer in layers:
        x = jnp.tanh(x @ layer["w"] + layer["b"])
    return -jnp.take_along_axis(jax.nn.log_softmax(x), labels[:, None], axis=1).mean()


def sgd_step(layers: Any, x: Any, labels: Any) -> Any:
    loss, gradient = jax.value_and_grad(net_loss)(layers, x, labels)
    return {"loss": loss, "layers": jax.tree.map(lambda p, g: p - 0.1 * g, layers, gradient)}


def dropout(key: Any, x: Any) -> Any:
    return jnp.where(jax.random.bernoulli(jax.random.split(key)[1], 0.8, x.shape), x / 0.8, 0)


NET = [{"w": floats(12, 16) / 4, "b": floats(16)}, {"w": floats(16, 5) / 4, "b": floats(5)}]
CASES: dict[str, Case] = {
    "attention": (attention, floats(8, 256, 64), floats(8, 256, 64), floats(8, 256, 64)),
    "scan": (scanned, floats(8, 128, 64), floats(3, 8, 128, 64), floats(3, 8, 128, 64)),
    "while": (
        lambda x: lax.while_loop(lambda y: y.sum() < 1e4, lambda y: y * y + 1, x),
        floats(64),
    ),
    "cond": (lambda x: lax.cond(x[0] > 0, jnp.sin, jnp.cos, x), floats(64)),
    "scatter_add": (
        lambda x, i, u: x.at[i].add(u),
        floats(64, 8),
        integers(64, 100),
        floats(100, 8),
    ),
    "at_set": (lambda x, i: x.at[i].set(1.0), floats(64, 8), np.int32(3)),
    "gather": (lambda x, i: x[i], floats(64, 8), integers(64, 100)),
    "update_slice": (
        lambda x, u, i: lax.dynamic_update_slice(x, u, (i, 0)),
        floats(64, 8),
        floats(1, 8),
        np.int32(3),
    ),
    "sort": (jnp.sort, floats(64)),
    "top_k": (lambda x: lax.top_k(x, 4)[0], floats(64)),
    "argmax": (lambda x: x.argmax(-1), floats(8, 1000)),
    "cumsum": (lambda x: x.cumsum(-1), floats(8, 4096)),
    "gelu_erf": (lambda x: jax.nn.gelu(x, approximate=False), floats(64)),
    "erf": (lax.erf, floats(64)),
    "random_raw_key": (lambda key: jax.random.uniform(key, (64,)), np.array([1, 2], np.uint32)),
    "uint8": (lambda x: x // 3 + 1, np.arange(0, 256, 4, dtype=np.uint8)),
    "fft": (lambda x: jnp.fft.fft(x).real, floats(64)),
    "mlp_grad": (
        jax.grad(lambda w, x: jax.nn.log_softmax(jax.nn.relu(x @ w) @ w.T)[:, 0].mean()),
        floats(256, 256) / 16,
        floats(128, 256),
    ),
    "conv_grad": (
        jax.grad(lambda w, x: (lax.conv(x, w, (2, 2), "SAME") ** 2).mean()),
        floats(32, 16, 3, 3),
        floats(8, 16, 32, 32),
    ),
    "pool_grad": (jax.grad(lambda x: max_pool(x).sum()), floats(2, 8, 8, 4)),
    "conv": (convolve, floats(2, 9, 9, 3), floats(3, 3, 3, 8)),
    "conv_depthwise": (
        partial(convolve, feature_group_count=4),
        floats(2, 9, 9, 4),
        floats(3, 3, 1, 4),
    ),
    "max_pool": (max_pool, floats(2, 9, 9, 4)),
    "window_sum": (
        lambda x: lax.reduce_window(x, 0.0, lax.add, (3, 3), (1, 2), "SAME"),
        floats(7, 10),
    ),
    "cumsum_integers": (lambda x: lax.cumsum(x, axis=0, reverse=True), integers(100, 33, 5)),
    "uint32_hash": (
        lambda x: ((x ^ (x >> 16)) * np.uint32(0x85EBCA6B)) % 1009,
        integers(2**32, 50, dtype=np.uint32),
    ),
    "uint16_max": (
        lambda x: (x.max(0), x.astype(jnp.float32)),
        integers(2**16, 9, 7, dtype=np.uint16),
    ),
    "bf16_matmul": (
        jnp.matmul,
        floats(9, 32, dtype=jnp.bfloat16),
        floats(32, 17, dtype=jnp.bfloat16),
    ),
    "bf16_softmax": (jax.nn.softmax, floats(5, 33, dtype=jnp.bfloat16)),
    "pytree_argument": (
        lambda p: p["x"] @ p["layer"][0] + p["layer"][1],
        {"x": floats(3, 4), "layer": (floats(4, 5), floats(5))},
    ),
    "pytree_result": (
        lambda x: {"sum": x.sum(), "parts": (x[:2], [x > 0, None]), "same": x},
        floats(6),
    ),
    "unused_argument": (lambda unused, x: x + 1, floats(3), floats(5)),
    "captured_array": (partial(jnp.matmul, floats(20, 30)), floats(30, 4)),
    "cond_pytree": (
        lambda x: lax.cond(x.sum() > 0, lambda: (x * 2, x.max()), lambda: (x - 1, x.min())),
        floats(9),
    ),
    "fori_loop": (
        lambda x, n: lax.fori_loop(0, n, lambda i, y: y * 0.5 + x[i], x),
        floats(16),
        np.int32(7),
    ),
    "random_normal": (lambda key: jax.random.normal(key, (8, 9)), partial(jax.random.key, 0)),
    "random_dropout": (dropout, partial(jax.random.key, 1), floats(8, 9)),
    "vmap": (
        jax.vmap(lambda x, i: lax.dynamic_slice(x, (i,), (3,)).sum()),
        floats(6, 10),
        integers(8, 6),
    ),
    "layernorm": (lambda x, g: jax.nn.standardize(x) * g, floats(7, 48), floats(48)),
    "net_grad": (jax.grad(net_loss), NET, floats(10, 12), integers(5, 10)),
    "sgd_step": (sgd_step, NET, floats(10, 12), integers(5, 10)),
}


def pleat(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    library = import_module("pleat")
    try:
        return library.from_jax(function, args, cache=False)
    except library.CompileError as error:
        raise Refused(error) from error


def jit(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    return jax.jit(function)


def varied(x: Any) -> Any:
    """Other values of the same type, which show up a function that keeps its examples."""
    if jnp.issubdtype(x.dtype, jax.dtypes.prng_key):
        return jax.random.fold_in(x, 1)
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return -x
    return jnp.flip(x) if x.ndim else x + 1


def check(build: Builder, function: Callable[..., Any], *values: Any) -> None:
    args = jax.tree.map(lambda value: value() if callable(value) else jnp.asarray(value), values)
    compiled = build(function, args)
    for inputs in (args, jax.tree.map(varied, args)):
        expected, tree = jax.tree.flatten(function(*inputs))
        actual, actual_tree = jax.tree.flatten(compiled(*inputs))
        assert actual_tree == tree, f"{actual_tree}, not {tree}"
        for got, want in zip(actual, expected, strict=True):
            sizes = abs(np.asarray(want).astype(np.complex128))
            largest = float(np.max(sizes[np.isfinite(sizes)], initial=0))
            compare([got], [want], 1e-4, 2e-5 * largest)  # sums that cancel to zero


def main(cases: dict[str, Case]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--use", choices=["pleat", "jax"], default="pleat")
    parser.add_argument("--only", metavar="REGEX", default="")
    add_sample_options(parser)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    jax.config.update("jax_platforms", "cpu")
    import_module(options.use)
    build = {"pleat": pleat, "jax": jit}[options.use]
    chosen = {name: case for name, case in cases.items() if re.search(options.only, name)}
    checks = {name: partial(check, build, *case) for name, case in chosen.items()}
    return report(options.use, sample(checks, options.sample, options.sample_seed))


if __name__ == "__main__":
    sys.exit(main(CASES))
