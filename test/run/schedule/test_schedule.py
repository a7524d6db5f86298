"""The scheduler's blocks, bands, fusion and prefetches, which small programs seldom reach."""

from pathlib import Path

import numpy as np
import pytest
from support.schedule_cases import THREADS, check, numbers
from support.tensor_builder import Builder
from support.tensor_programs import Generator, dims

KERNELS = Path(__file__).parents[3] / "benchmarks" / "kernels"


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype", "kind"),
    [
        (49, 2100, 72, "float32", "constant"),
        (20, 300, 501, "float32", "constant"),
        (1100, 1300, 40, "float32", "static"),
        (8, 700, 1100, "float64", "static"),
        (37, 1501, 45, "int8", "static"),
        *((rows, 2500, 19, "float32", "dynamic") for rows in (0, 2, 3, 130)),
        (9, 0, 9, "float32", "dynamic"),
    ],
)
def test_blocked_products(run, rows, depth, columns, dtype, kind):
    generator = Generator(0)
    left = numbers(generator, (rows, depth), dtype, "static" if kind == "constant" else kind)
    right = numbers(generator, (depth, columns), dtype, kind)
    maps = [dims([0, 2]), dims([2, 1]), dims([0, 1])]
    products = left.array.astype(float) @ right.array
    check(run, generator, [generator.multiply_add(left, right, maps, 3, products.astype(int))])


@pytest.mark.parametrize("seed", range(6))
def test_chains_of_windows_on_large_images(run, seed):
    generator = Generator(seed)
    image = numbers(generator, [(150, 90, 16), (3, 420, 330), (2, 70, 40, 24)][seed % 3])
    for _ in range(2):
        image = generator.convolve(image)
    check(run, generator, [image])


def test_a_formula_repeated_for_each_row(run):
    generator = Generator(0)
    x = numbers(generator, (40, 50), kind="dynamic")
    body = [
        "%row = linalg.index 0 : index",
        "%column = linalg.index 1 : index",
        "%whole = arith.index_cast %column : index to i64",
        "%real = arith.sitofp %whole : i64 to f32",
        f"%scaled = arith.divf %real, {generator.constant(3, x.dtype)} : f32",
        "%floor = arith.fptosi %scaled : f32 to i64",
        "%source = arith.index_cast %floor : i64 to index",
        f"%r = tensor.extract {x.name}[%row, %source] : {x.type}",
    ]
    check(run, generator, [generator.mapped([], [], body, x.array.repeat(3, 1))])


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_small_constant_filters_in_one_formula(run, dtype):
    generator = Generator(0)
    image = numbers(generator, (23, 45), dtype)
    real = image.dtype.kind == "f"
    image.array[7, 9] = np.inf if real else 100
    views = np.lib.stride_tricks.sliding_window_view(image.array, (3, 3))
    edges = []
    with np.errstate(all="ignore"):
        for _ in range(3):
            taps = numbers(generator, (3, 3), dtype, "constant")
            init = generator.fill(1, views.shape[:2], [False] * 2, dtype)
            inputs = f"{image.name}, {taps.name} : {image.type}, {taps.type}"
            text = f"linalg.conv_2d ins({inputs}) outs({init.name} : RESULT) -> RESULT"
            sums = (views * taps.array).sum((2, 3), dtype) + 1
            edges.append(generator.emit(sums, init.dynamic, text))
        total = edges[0]
        for edge in edges[1:]:
            text = f"arith.sub{'if'[real]} {total.name}, {edge.name} : RESULT"
            total = generator.emit(total.array - edge.array, total.dynamic, text)
    check(run, generator, [total])


@pytest.mark.parametrize("shapes", [[(6, 40), (240,), (4, 3, 20)], [(240,), (240,), (1, 240)]])
def test_reshapes_by_a_shape_tensor_fuse(run, explain, shapes):
    generator = Generator(0)
    x = numbers(generator, shapes[0])
    for shape in shapes[1:]:
        x = generator.emit(-x.array, x.dynamic, f"arith.negf {x.name} : RESULT")
        sizes = generator.emit(
            np.array(shape), [False], f"arith.constant dense<{[*shape]}> : RESULT"
        )
        text = f"tensor.reshape {x.name}({sizes.name}) : ({x.type}, {sizes.type}) -> RESULT"
        x = generator.emit(x.array.reshape(shape), [False] * len(shape), text)
    check(run, generator, [x])
    [group] = explain(generator.source([x]))["groups"]
    assert len(group["stages"]) == 1


@pytest.mark.parametrize(("length", "rows"), [(500, 12), (700, 96)], ids=["near", "far"])
def test_attention_holds_a_few_rows_of_scores(run, explain, length, rows):
    """The longer keys do not stay in this CPU's L2."""
    source = (KERNELS / "attention.mlir").read_text().replace("512", str(length))
    flags = ["--cpu", "haswell", *THREADS]
    [group] = explain(source, *flags)["groups"]
    plan = group["plan"]
    assert (plan["share"], plan["step"]) == ("j", rows)
    assert [part.get("method") for part in plan["parts"]].count("product") == 2
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 8, length, 64)).astype("f4")
    weights = np.exp(q.astype("f8") @ k.swapaxes(2, 3) / 8)
    [result] = run(source, q, k, v, flags=flags)
    np.testing.assert_allclose(result, weights @ v / weights.sum(3)[..., None], atol=1e-5)


def test_prefetching_kernels(run):
    """A batch of small products and a transposition, each of more than an L2 holds."""
    generator = Generator(0)
    x = numbers(generator, (90, 100, 130))
    y = numbers(generator, (90, 130, 70))
    maps = [dims([0, 1, 3]), dims([0, 3, 2]), dims([0, 1, 2])]
    product = generator.multiply_add(x, y, maps, 4, (x.array @ y.array).astype(int))
    turned = generator.mapped(
        [x],
        [dims([0, 2, 1])],
        ["%r = arith.negf %a0 : f32"],
        -x.array.swapaxes(1, 2),
    )
    check(run, generator, [product, turned])


@pytest.mark.parametrize("kernel", ["softmax", "batch_matmul", "nchw_to_nhwc"])
def test_prefetches_follow_the_target(pleat, kernel):
    source = KERNELS / f"{kernel}.mlir"
    for cpu, prefetches in [
        ("skylake-avx512", True),
        ("znver3", kernel != "nchw_to_nhwc"),
        ("haswell", False),
    ]:
        done = pleat("compile", source, "--cpu", cpu, "-o", "k.mlir", "--print-after", "schedule")
        assert ("memref.prefetch" in done.stdout + done.stderr) == prefetches


def test_a_gather_that_asks_for_a_size_is_vectorized(run, explain):
    builder = Builder()
    x = builder.argument(np.arange(50, dtype="int32"), [True])
    body = [
        "%zero = arith.constant 0 : index",
        "%one = arith.constant 1 : index",
        f"%size = tensor.dim {x.name}, %zero : {x.type}",
        "%last = arith.subi %size, %one : index",
        "%i = linalg.index 0 : index",
        "%back = arith.subi %last, %i : index",
        f"%r = tensor.extract {x.name}[%back] : {x.type}",
        "linalg.yield %r : i32",
    ]
    init = builder.empty([40], [False], "int32")
    results = builder.generic(1, [], [init], [["d0"]], body, [x.array[:-41:-1]])
    check(run, builder, results)
    assert explain(builder.source(results))["groups"][-1]["plan"]["lanes"] == "i"
