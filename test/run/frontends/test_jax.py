"""`pleat.from_jax` against JAX."""

import pickle
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import pleat
from frontends import jax_cases
from pleat.frontends.jax import supported_ops

pytestmark = pytest.mark.usefixtures("python_package")
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return jnp.asarray(RANDOM.standard_normal(shape), jnp.float32)


def assert_same(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    faults = []
    for (path, want), got in zip(
        jax.tree.leaves_with_path(expected), jax.tree.leaves(actual), strict=True
    ):
        assert isinstance(got, jax.Array) and jax.typeof(got) == jax.typeof(want), path
        if jnp.issubdtype(want.dtype, jax.dtypes.prng_key):
            got, want = jax.random.key_data(got), jax.random.key_data(want)
        got, want = np.asarray(got), np.asarray(want)
        try:
            if jnp.issubdtype(want.dtype, jnp.inexact):
                error = max(
                    2e-4 if want.itemsize < 16 else 1e-9, 2 * float(jnp.finfo(want.dtype).eps)
                )
                np.testing.assert_allclose(
                    got.astype(complex), want.astype(complex), error, error / 4
                )
            else:
                np.testing.assert_array_equal(got, want)
        except AssertionError as fault:
            faults.append(f"{jax.tree_util.keystr(path)}: {fault}")
    assert not faults, "\n".join(faults)


def compare_all(cases):
    def function(arrays):
        return {name: jax.named_call(case, name=name)(arrays) for name, case in cases.items()}

    compiled = pleat.from_jax(function, (jax_cases.draw_arrays(0),), cache=False)
    arrays = jax_cases.draw_arrays(1)
    quick = jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})
    assert_same(compiled(arrays), quick(arrays))


@pytest.mark.parametrize("kind", jax_cases.KINDS)
def test_everyday_functions(kind):
    compare_all(jax_cases.KINDS[kind])


def test_64_bits():
    cases = {**jax_cases.INDEXING, **jax_cases.RANDOM}
    with jax.enable_x64():
        compare_all({name: cases[name] for name in ("normal", "bits", "seeds", "two indices")})


def test_arguments_are_spelled_as_the_function_takes_them():
    def function(tree, scale, mode="sum", *, count, shift=0):
        total = getattr(jnp, mode)(tree["x"][:count] * scale) + shift
        return {"total": total, "weak": scale * 2, "same": tree, "constant": 1, "nothing": None}

    tree = {"x": floats(5), "unused": [np.int8(3), floats(2)]}
    named = {"mode": "max", "count": 3, "shift": 1}
    compiled = pleat.from_jax(function, (tree, 2.0), kwargs=named, static="count")
    jitted = jax.jit(function, static_argnames=["mode", "count"])
    tree["x"] = RANDOM.standard_normal(10)[::2]
    assert_same(compiled(scale=3, tree=tree, **named), jitted(tree, 3.0, **named))
    assert_same(
        compiled(tree, 0.5, "max", count=3, shift=7), jitted(tree, 0.5, "max", count=3, shift=7)
    )

    for wrong, message in [
        ({"count": 4}, "'count' is 4, but was compiled as 3"),
        ({"shift": 1.5}, "'shift' is 1.5, but was compiled as int32"),
        ({"shift": jnp.arange(2)}, r"'shift' is int32\[2\]"),
        ({"shift": (1, 2)}, "were compiled as"),
    ]:
        with pytest.raises(pleat.OperandError, match=message):
            compiled(tree, 2.0, **named | wrong)
    with pytest.raises(pleat.OperandError, match="pure_callback"):
        jax.jit(lambda scale: compiled(tree, scale, **named))(2.0)
    with pytest.raises(pleat.CompileError, match="cannot trace"):
        pleat.from_jax(function, (tree, 2.0), kwargs=named)


def test_captured_arrays_are_no_part_of_the_program():
    x, texts = floats(4, 30), set()
    for weight in (floats(30, 20), floats(30, 20)):
        compiled = pleat.from_jax(lambda x, weight=weight: x @ weight, (x,))
        assert_same(compiled(x), x @ weight)
        assert_same(pickle.loads(pickle.dumps(compiled))(x), x @ weight)
        texts.add(compiled.program.text)
    assert len(texts) == 1


def test_donated_arrays_are_updated_in_place():
    def step(cache, row, place):
        return row.sum(), lax.dynamic_update_slice(cache, row, (place, 0))

    cache, row = jnp.zeros((64, 64)), floats(1, 64)
    compiled = pleat.from_jax(step, (cache, row, 0), donate=[0])
    address, expected = cache.unsafe_buffer_pointer(), np.zeros((64, 64), np.float32)
    for place in (3, 5):
        old, (_, cache) = cache, compiled(cache, row, place)
        expected[place] = row[0]
        assert old.is_deleted() and cache.unsafe_buffer_pointer() == address

    # Memory that NumPy can see stays as it is.
    view = np.asarray(cache)
    assert_same(compiled(cache, row, 9)[1][9], row[0])
    np.testing.assert_array_equal(view, expected)
    aligned = pleat.from_jax(lambda x: x + 1, (expected,))(expected)
    for shared in (expected, aligned, jnp.from_dlpack(jnp.ones((64, 64)))):
        before = np.array(shared)
        before[7] = row[0]
        np.testing.assert_array_equal(compiled(shared, row, 7)[1], before)
    assert not expected[7].any()


def test_symbolic_shapes():
    def function(x, ids, key):
        n = x.shape[0]
        return (
            jax.nn.softmax(x @ x.T / n),
            jnp.concatenate([x, x])[1::2].reshape(-1)[::-1],
            x.at[ids].add(1.0)[ids].cumsum(0),
            lax.scan(lambda total, row: (total + row, total), x[0], x),
            lax.conv(x[None, None], jnp.ones((1, 1, 2, 2)), (2, 1), "SAME"),
            lax.reduce(x, 0.0, lambda p, q: lax.max(abs(p), abs(q)), (0,)),
            jax.random.uniform(key, x.shape),
            jnp.sort(x, 0)[:2],
        )

    n, m = jax.export.symbolic_shape("n, m", constraints=["n >= 2", "m <= n"])
    key = jax.random.key(0)
    types = jax.ShapeDtypeStruct((n, 4), jnp.float32), jax.ShapeDtypeStruct((2 * m,), jnp.int32)
    compiled = pleat.from_jax(function, (*types, key))
    for rows, count in [(2, 2), (19, 6)]:
        x, ids = floats(rows, 4), jnp.asarray(RANDOM.integers(-3, 22, count))
        assert_same(compiled(x, ids, key), jax.jit(function)(x, ids, key))
    for rows, count, message in [(1, 2, "at least 2"), (4, 3, "2\\*m"), (2, 6, "m <= n")]:
        with pytest.raises(pleat.Error, match=message):
            compiled(floats(rows, 4), jnp.zeros(count, jnp.int32), key)


def test_one_error_lists_all_that_cannot_be_compiled():
    def function(x):
        with jax.named_scope("spectrum"):
            values = jnp.linalg.eigvals(x)
        back = lambda: jax.pure_callback(np.sin, x, x)  # noqa: E731
        return lax.cond(values[0].real > 0, lambda: x, back), jax.random.key(0, impl="rbg")

    with pytest.raises(pleat.CompileError) as caught:
        pleat.from_jax(function, (floats(3, 3),))
    first, second, third = str(caught.value).splitlines()
    line = function.__code__.co_firstlineno
    assert first.startswith("spectrum/") and f"{__file__}:{line + 2}" in first and "'eig'" in first
    assert f":{line + 3})" in second and "'pure_callback'" in second
    assert "rbg" in third
    assert "scan" in supported_ops() and "eig" not in supported_ops()


def test_importing_pleat_imports_no_framework():
    program = "import sys, pleat; pleat.from_jax; assert not {'jax', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_static_value_keeps_its_type():
    compiled = pleat.from_jax(lambda x, factor: x * factor, (jnp.arange(2), 2), static=1)
    assert compiled(jnp.arange(2), 2).tolist() == [0, 2]
    with pytest.raises(pleat.OperandError, match=r"'factor' is 2\.0"):
        compiled(jnp.arange(2), 2.0)


def test_a_seeded_sample_of_the_conformance_script_is_right():
    script = Path(__file__).parents[3] / "benchmarks/conformance/jax_functions.py"
    printed = subprocess.check_output([sys.executable, script, "--sample", "5"], text=True)
    assert "right 5/5" in printed
