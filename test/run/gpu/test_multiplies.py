"""Products and attention on narrow numbers, with each instruction that the device has."""

import json
import subprocess

import ml_dtypes
import numpy as np
import pytest
from dialects.test_array import attended
from llm import blocks
from numpy.testing import assert_allclose, assert_array_equal
from support.sampling import DEVICE, LAVAPIPE

import pleat as package
from pleat.frontends import builder as b

pytestmark = [
    pytest.mark.usefixtures("python_package", "silent_layers"),
    pytest.mark.skipif(not LAVAPIPE.exists(), reason="scripts/setup found no micromamba"),
]

GPU = {"target": "vulkan", "device": DEVICE}
LIMITS = {
    "matrix": {},
    "dot": {"cooperativeMatrix": 0},
    "plain": {"cooperativeMatrix": 0, "shaderIntegerDotProduct": 0},
}
RANDOM = np.random.default_rng(0)


def draw(dtype, *shape):
    if np.dtype(dtype).kind in "iu":
        return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)
    return RANDOM.standard_normal(shape).astype(dtype)


def trace(function, *arrays, dynamic=False):
    """With `dynamic`, equal sizes are one symbol."""
    with b.Graph() as graph:
        shapes = [[b.symbol(f"n{n}") if dynamic else n for n in x.shape] for x in arrays]
        given = map(graph.argument, "abcd", shapes, (x.dtype for x in arrays))
        return graph.finish([function(*given)])


def product(spec, wide):
    return lambda x, y: b.einsum(spec, x.astype(wide), y.astype(wide))


def plans_of(program, **options):
    return [group.plan for group in package.explain(program, **GPU, **options).groups]


@pytest.mark.parametrize(
    ("left", "right", "kind"),
    [
        ("f2", "f2", "matrix"),
        ("f2", "f2", "plain"),
        ("i1", "i1", "matrix"),
        ("i1", "i1", "dot"),
        ("u1", "i1", "dot"),
        ("u1", "u1", "dot"),
        ("i1", "u1", "plain"),
    ],
)
@pytest.mark.parametrize(("spec", "dynamic"), [("ik,kj->ij", False), ("ki,jk->ij", True)])
def test_products(left, right, kind, spec, dynamic):
    sizes, wide = {"i": 44, "j": 72, "k": 37 if dynamic else 132}, "f4" if left == "f2" else "i4"
    x, y = draw(left, *map(sizes.get, spec[:2])), draw(right, *map(sizes.get, spec[3:5]))
    program = trace(product(spec, wide), x, y, dynamic=dynamic)
    [plan] = plans_of(program, device_limits=LIMITS[kind])
    assert plan.get("instruction", "plain").startswith(kind)
    function = package.compile(program, **GPU, device_limits=LIMITS[kind])
    assert_allclose(function(x, y), np.einsum(spec, x.astype(float), y.astype(float)), atol=2e-5)


def test_f32_stays_f32_and_strict_sums_keep_their_order():
    x = draw("f2", 64, 64)
    for left, options in (x.astype("f4"), {}), (x, {"strict_fp": True}):
        plans = plans_of(trace(product("ik,kj->ij", "f4"), left, x), **options)
        assert plans and not any("instruction" in plan for plan in plans)


def test_an_edge_adds_nothing_to_an_infinity():
    x, y = np.abs(draw("f2", 16, 13)), np.abs(draw("f2", 13, 16))
    x[3, 12], y[12, 5], x[7, 0] = np.inf, -np.inf, np.nan
    program = trace(product("ik,kj->ij", "f4"), x, y)
    assert plans_of(program)[0]["instruction"].startswith("matrix")
    expected = (x.astype("f4")[..., None] * y).sum(1)
    assert_allclose(package.compile(program, **GPU)(x, y), expected, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "kind"), [("f2", "matrix"), ("i1", "matrix"), ("i1", "dot")])
def test_a_padded_convolution_with_its_bias(dtype, kind):
    x, w, wide = draw(dtype, 11, 10, 12), draw(dtype, 3, 3, 12, 20), "f4" if dtype == "f2" else "i4"

    def convolve(x, w):
        padded = b.pad(x.astype(wide), [(1, 1), (1, 1), (0, 0)])
        spelling = "O[h, w, f] += X[h + i, w + j, c] * W[i, j, c, f]"
        return b.apply(
            "max", b.formula(spelling, (11, 10, 20), wide, X=padded, W=w.astype(wide)) + 3, 0
        )

    program = trace(convolve, x, w)
    assert plans_of(program, device_limits=LIMITS[kind])[0]["instruction"].startswith(kind)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1)
    )
    expected = (np.einsum("hwcij,ijcf->hwf", windows.astype(float), w.astype(float)) + 3).clip(0)
    assert_allclose(
        package.compile(program, **GPU, device_limits=LIMITS[kind])(x, w), expected, atol=2e-5
    )


def test_bytes_times_a_vector():
    x, y = draw("u1", 50, 2048), draw("i1", 2048)
    program = trace(product("ik,k->i", "i4"), x, y)
    assert plans_of(program)[0]["instruction"] == "dot u8 i8"
    assert_array_equal(package.compile(program, **GPU)(x, y), x.astype(int) @ y)


@pytest.mark.parametrize("name", ["q4_0", "q8_0", "q5_1", "q2_k", "q4_k", "q6_k", "iq4_nl", "f16"])
def test_quantized_weights_are_decoded_in_registers(name):
    data = blocks.draw(name, 44, 512, limit=4)
    with b.Graph() as graph:
        x = graph.argument("x", (b.symbol("rows"), 512), b.F32)
        program = graph.finish([b.rounded_product(x, blocks.add_weight(graph, data, name), 32)])
    instructions = {group.instruction for group in package.explain(program, **GPU).groups}
    assert ("dot products of bytes" in instructions) == name.startswith("q")
    function = package.compile(program, **GPU)
    for rows in 1, 0, 11:
        x = draw("f4", rows, 512)
        blocks.assert_product(
            function(x), blocks.rounded(x) if rows else x, blocks.dequantize(data, name)
        )


def attend(q, k, v):
    return b.attention(q, k, v, scale=q.shape[-1] ** -0.5)


def spelled_out(q, k, v):
    scores = b.einsum("hid,hjd->hij", q, k) * 0.25
    weights = b.apply("exp", scores - b.reduce("max", scores, [2], keepdims=True))
    return b.einsum("hij,hjd->hid", weights / b.reduce("sum", weights, [2], keepdims=True), v)


@pytest.mark.parametrize(("dtype", "kind"), [("f4", "plain"), ("f2", "plain"), ("f2", "matrix")])
@pytest.mark.parametrize("dynamic", [False, True])
def test_attention_is_one_launch(dtype, kind, dynamic):
    q, k, v = draw(dtype, 4, 41, 24), draw(dtype, 2, 77, 24), draw(dtype, 2, 77, 36)
    with b.Graph() as graph:
        queries, keys = (b.symbol("queries"), b.symbol("keys")) if dynamic else (41, 77)
        shapes = (4, queries, 24), (2, keys, 24), (2, keys, 36)
        given = [
            graph.argument(name, shape, dtype) for name, shape in zip("qkv", shapes, strict=True)
        ]
        program = graph.finish([b.attention(*given, scale=24**-0.5, causal=True)])
    [plan] = plans_of(program, device_limits=LIMITS[kind])
    assert plan["method"] == "fused" and plan.get("instruction", "plain").startswith(kind)
    function = package.compile(program, **GPU, device_limits=LIMITS[kind])
    for n, m in [(41, 77), *[(1, 5), (33, 0), (9, 32)] * dynamic]:
        arrays = q[:, :n], k[:, :m], v[:, :m]
        assert_allclose(
            function(*arrays), attended(*arrays, causal=True), atol=8 * np.finfo(dtype).eps
        )


def with_reciprocal(q, k, v):
    return b.einsum("bij,bjk->bik", b.softmax(b.einsum("bid,bjd->bij", q, k) * 0.25, -1), v)


@pytest.mark.parametrize("attention", [spelled_out, with_reciprocal])
def test_a_spelled_out_attention_to_no_keys_is_zero(attention):
    q, k = draw("f4", 5, 20, 8), draw("f4", 5, 70, 8)
    with b.Graph() as graph:
        keys = graph.argument("k", [5, b.symbol("n"), 8], "f4")
        program = graph.finish([attention(graph.argument("q", q.shape, "f4"), keys, keys)])
    assert [plan["method"] for plan in plans_of(program)] == ["fused"]
    assert_array_equal(package.compile(program, **GPU)(k[:, :0], q), np.zeros_like(q))


@pytest.mark.parametrize("attention", [spelled_out, with_reciprocal])
def test_a_spelled_out_attention_keeps_its_special_values(attention):
    q, k, v = np.abs(draw("f4", 5, 20, 8)), draw("f4", 5, 70, 8), draw("f4", 5, 70, 8)
    k[0, :40], k[1], k[2, 50, 0], k[3, 69, 1], v[4, 3, 2] = -np.inf, -np.inf, np.inf, np.nan, np.inf
    program = trace(attention, q, k, v)
    assert [plan["method"] for plan in plans_of(program)] == ["fused"]
    with np.errstate(invalid="ignore"):
        scores = (q[:, :, None] * k[:, None]).sum(-1) * 0.25
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        expected = ((weights / weights.sum(-1, keepdims=True))[..., None] * v[:, None]).sum(2)
    assert_allclose(package.compile(program, **GPU)(q, k, v), expected, atol=1e-6)


def test_attention_may_replace_its_own_keys():
    x, v = draw("f4", 1, 200, 16), draw("f4", 1, 200, 16)
    program = trace(
        lambda x, v: b.for_loop(3, lambda _, s: [spelled_out(s[0], s[0], v)], [x * 2])[0], x, v
    )
    expected = x * 2
    for _ in range(3):
        expected = attended(expected, expected, v)
    assert_allclose(package.compile(program, **GPU)(x, v), expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_any_plan_gives_the_result(run_on_device, seed):
    dtype, wide = [("f2", "f4"), ("i1", "i4")][seed % 2]
    x, y, q = draw(dtype, 2, 29, 52), draw(dtype, 2, 52, 40), draw("f2", 2, 35, 16)
    flags = [f"--random-plans={seed}"]
    program = trace(product("bik,bkj->bij", wide), x, y, dynamic=seed % 4 > 1)
    [actual] = run_on_device(program.text, x, y, flags=flags)
    assert_allclose(actual, x.astype(float) @ y.astype(float), atol=2e-5)
    [actual] = run_on_device(trace(attend, q, q, q).text, q, q, q, flags=flags)
    assert_allclose(actual, attended(q, q, q), atol=4e-3)


@pytest.mark.parametrize("subgroup", [32, 64])
@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "u1"])
def test_code_for_other_devices_is_valid(pleat, tmp_path, subgroup, dtype):
    """Lavapipe has none of these shapes, and no bf16."""
    x = draw(dtype, 2, 256, 64)
    limits = f"subgroupSize={subgroup},cooperativeMatrix=1,maxComputeSharedMemorySize=49152"
    functions = [product("bik,bjk->bij", "i4" if dtype == "u1" else "f4")]
    for function in functions + [lambda q, k: attend(q, k, k)] * (dtype != "u1"):
        flags = ["--target=vulkan", f"--device-limits={limits}", "--verify-each"]
        pleat("compile", "-", "-o", "k.spv", *flags, input=trace(function, x, x).text)
        description = json.loads((tmp_path / "k.spv.json").read_text())
        assert description["version"] == 2 and description["matrices"][0].startswith("matrix 16x16")
        subprocess.run(
            [LAVAPIPE / "bin/spirv-val", "--target-env", "vulkan1.3", tmp_path / "k.spv"],
            check=True,
        )
        with pytest.raises(package.Error, match="lacks"):
            package.load(tmp_path / "k.spv", device="llvmpipe")
