"""Each format decodes as the `gguf` package does, alone and inside a product, on every target."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.onnx_models import floats, integers, parse, save

import pleat as package
from llm import blocks
from llm.blocks import FORMATS
from pleat import _safetensors
from pleat.frontends import builder as b

pytestmark = pytest.mark.usefixtures("python_package")

TARGETS = {
    "native": [],
    "sse2": ["--cpu=x86-64", "--target=x86-64"],
    "neon": ["--target=aarch64-neon", "--cpu=neoverse-n1"],
    "sve": ["--target=aarch64-sve", "--cpu=neoverse-v1"],
    "riscv": ["--target=riscv64-v"],
}
RANDOM = np.random.default_rng(1)


@pytest.fixture
def run_program(run, tmp_path):
    def call(program, *arrays, results, flags):
        _safetensors.write(tmp_path / "w.safetensors", program.weights)
        flags = [*flags, f"--weights={tmp_path / 'w.safetensors'}"]
        return run(program.text, *arrays, results=results, flags=flags)

    return call


def activations(rows, depth):
    """The first row is the worst for an instruction that saturates."""
    x = RANDOM.standard_normal((rows, depth), np.float32)
    x[0], x[-1, :32] = -3, 0
    return x


def coded_plans(program, **options):
    groups = package.explain(program, **options).groups
    return [group.plan for group in groups if group.plan.get("method") == "coded"]


@pytest.mark.parametrize("target", ["native", "neon", "sve"])
def test_any_bytes_decode_bit_for_bit(run_program, target):
    data = {name: blocks.draw(name, 24, 512) for name in FORMATS}
    with b.Graph() as graph:
        program = graph.finish([blocks.add_weight(graph, x, name) for name, x in data.items()])
    results = run_program(program, results=len(data), flags=TARGETS[target])
    for (name, x), actual in zip(data.items(), results, strict=True):
        expected = blocks.dequantize(x, name)
        bits = (np.where(np.isnan(y), np.nan, y).view(np.uint32) for y in (actual, expected))
        assert_array_equal(*bits, err_msg=name)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("rounds", [False, True], ids=["f32", "i8"])
def test_products_read_the_packed_weights_exactly(run_program, target, rounds):
    """Rows of the identity come back as the weights, through whole tiles and row by row."""
    names = FORMATS if target in ("native", "neon") else ["q4_0", "q8_0", "q5_k", "iq4_nl", "f16"]
    data = {name: blocks.draw(name, 21, 256, limit=8) for name in names}
    x = np.concatenate([activations(5, 256), np.eye(256, dtype="f") * 127, activations(2, 256)])
    with b.Graph() as graph:
        given = graph.argument("x", (b.symbol("rows"), 256), b.F32)
        weights = [blocks.add_weight(graph, each, name) for name, each in data.items()]
        program = graph.finish(
            [
                b.rounded_product(given, w, 32) if rounds else b.einsum("ik,nk", given, w)
                for w in weights
            ]
        )
    results = run_program(program, x, results=len(data), flags=TARGETS[target])
    for (name, each), actual in zip(data.items(), results, strict=True):
        weight = blocks.dequantize(each, name)
        blocks.assert_product(actual, blocks.rounded(x) if rounds else x, weight)
        if not rounds:
            assert_array_equal(actual[5:-2], 127 * weight.T, err_msg=name)


def layer(name, rows=None, columns=50, depth=256):
    data = blocks.draw(name, columns, depth, limit=2)
    with b.Graph() as graph:
        x = graph.argument("x", (b.symbol("rows") if rows is None else rows, depth), b.F32)
        y = b.rounded_product(x, blocks.add_weight(graph, data, name), 32)
        return graph.finish([b.apply("max", y, 0)]), blocks.dequantize(data, name), data


@pytest.mark.parametrize(
    ("name", "cpu", "instruction"),
    [
        ("q4_0", "znver3", "vpmaddubsw"),
        ("q6_k", "znver3", "vpmaddubsw"),
        ("mxfp4", "znver3", "vpmaddubsw"),
        ("q8_0", "znver3", "vpmaddwd"),
        ("q8_0", "znver4", "vpdpbusd"),
        ("iq4_nl", "neoverse-n1", "sdot"),
    ],
)
def test_codes_meet_the_narrowest_instruction_that_is_exact(name, cpu, instruction):
    target = "aarch64-neon" if cpu.startswith("neo") else "x86-64"
    [plan] = coded_plans(layer(name)[0], target=target, cpu=cpu)
    assert plan["instruction"] == instruction


@pytest.mark.parametrize("name", FORMATS)
def test_packed_weights_take_little_more_room_than_their_blocks(name, tmp_path):
    program, _, data = layer(name, rows=1, columns=64, depth=1024)
    package.compile(program).save(tmp_path / "layer.so")
    assert (tmp_path / "layer.so.weights").stat().st_size < 1.06 * data.nbytes + 1024


@pytest.mark.parametrize("seed", range(12))
def test_any_plan_gives_the_product(run_program, seed):
    random = np.random.default_rng(seed)
    name, rows = str(random.choice(FORMATS)), int(random.choice([1, 3, 37, 200]))
    program, weight, _ = layer(name, [None, rows][seed % 2], int(random.integers(8, 90)), 512)
    x = activations(rows, 512)
    [actual] = run_program(program, x, results=1, flags=[f"--random-plans={seed}"])
    expected = blocks.rounded(x) @ weight.T
    assert np.abs(actual - expected.clip(0)).max() <= 1e-5 * np.abs(expected).max() + 1e-4


def test_rows_may_be_none_or_not_finite_and_threads_change_nothing():
    program, weight, _ = layer("q4_k", columns=1000)
    one, many = (package.compile(program, threads=n) for n in (1, 8))
    assert one(np.zeros((0, 256), "f")).shape == (0, 1000)
    x = activations(403, 256)
    x[7, 5], x[8, 200], x[9] = np.nan, np.inf, 1e-40
    y = one(x)
    assert_array_equal(y, many(x))
    assert np.isnan(y[7:9]).all() and np.abs(y[9]).max() < 1e-30
    assert np.abs(y[10:] - (blocks.rounded(x[10:]) @ weight.T).clip(0)).max() < 1e-3


def test_a_table_adds_a_format(build):
    table = build.parent / "examples/formats.yaml"
    program, weight, _ = layer("tq2_0")
    x = activations(6, 256)
    expected = (blocks.rounded(x) @ weight.T).clip(0)
    np.testing.assert_allclose(package.compile(program, ops=table)(x), expected, atol=1e-4)
    assert coded_plans(program, ops=table)


@pytest.mark.parametrize(("bits", "level"), [(4, 0), (4, 4), (8, 4), (2, 0)])
def test_onnx_products_of_few_bits_stay_packed(bits, level, tmp_path):
    text = f"""g (float[n, 128] x) => () {{ y = com.microsoft.MatMulNBits
        <K = 128, N = 40, bits = {bits}, block_size = 32, accuracy_level = {level}>
        (x, codes, steps, offsets) }}"""
    codes, steps = integers(0, 256, 40, 4, 4 * bits, dtype="u1"), floats(40, 4)
    offsets = integers(0, 256, 40, bits // 2, dtype="u1")
    path = save(parse(text, codes=codes, steps=steps, offsets=offsets), tmp_path)

    def unpack(data):
        return (data[..., None] >> np.arange(0, 8, bits) & 2**bits - 1).reshape(40, 4, -1)

    weight = ((unpack(codes) - unpack(offsets)) * steps[..., None]).reshape(40, 128)
    x = activations(9, 128)
    blocks.assert_product(package.compile(path)(x), blocks.rounded(x) if level else x, weight)
    assert coded_plans(path)


SPELLINGS = {
    "S[n, k / 64] * (Q[n, k] - Z[n, k / 64])": lambda q, z, s: s * (q.astype(int) - z),
    "S[n, 0] * Q[n, k] / 3 + S[n, 1]": lambda q, z, s: s[:, :1] * q / 3 + s[:, -1:],
    "2 * bits(Q[n, k], 1, 3) - 7": lambda q, z, s: 2 * (q >> 1 & 7) - 7,
    "S[n, k / 64] - Q[n, k]": lambda q, z, s: s - q,
    "tanh(S[n, k / 64] * Q[n, k])": lambda q, z, s: np.tanh(s * q),
    "i8(Q[n, k] + Z[n, k / 64]) * S[0, k / 64]": lambda q, z, s: (q + z) * s[0],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("is_left_whole", [False, True])
def test_other_spellings_of_narrow_weights(spelling, is_left_whole):
    random = np.random.default_rng(2)
    q, z, x = (random.integers(-128, 128, shape, "i1") for shape in [(40, 128), (40, 2), (9, 128)])
    s = random.uniform(-0.1, 0.1, (40, 2)).astype("f")
    weight = SPELLINGS[spelling](q, z.repeat(64, 1), s.repeat(64, 1).astype(float))
    spelling = f"O[i, n] += X[i, k] * ({spelling})"
    x = x if is_left_whole else x.astype("f") / 7
    with b.Graph() as graph:
        named = {
            k: graph.parameter(k, v.shape, v.dtype, v.view)
            for k, v in zip("QZS", (q, z, s), strict=True)
        }
        y = b.formula(spelling, (9, 40), b.F32, X=graph.argument("x", x.shape, x.dtype), **named)
        program = graph.finish([y])
    blocks.assert_product(package.compile(program)(x), x, weight)
    assert coded_plans(program)
