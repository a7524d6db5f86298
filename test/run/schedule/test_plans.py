"""The formulas of programs, the plans that they get, and what a given plan does to the code."""

import json
import re

import numpy as np
import pytest

CPU = ["--cpu", "x86-64-v3"]


def generic(maps, kinds, types, body):
    """A function of one `linalg.generic`, whose result starts from its last argument."""
    loops = ", ".join(kinds)
    spelled = ", ".join(f"affine_map<({loops}) -> ({each})>" for each in maps)
    iterators = ", ".join('"reduction"' if name.isupper() else '"parallel"' for name in kinds)
    tensors = [f"tensor<{each}>" for each in types]
    names = [f"%a{number}" for number in range(len(types))]
    scalars = ", ".join(f"%x{n}: {each.split('x')[-1]}" for n, each in enumerate(types))
    return f"""func.func @f({", ".join(map("{}: {}".format, names, tensors))}) -> {tensors[-1]} {{
      %r = linalg.generic {{indexing_maps = [{spelled}], iterator_types = [{iterators}]}}
          ins({", ".join(names[:-1])} : {", ".join(tensors[:-1])})
          outs({names[-1]} : {tensors[-1]}) {{
      ^bb0({scalars}):
        {body}
        linalg.yield %y : {types[-1].split("x")[-1]}
      }} -> {tensors[-1]}
      return %r : {tensors[-1]}
    }}"""


def matmul(m, n, k, kinds="mnK"):
    body = "%p = arith.mulf %x0, %x1 : f32\n%y = arith.addf %x2, %p : f32"
    types = [f"{m}x{k}xf32", f"{k}x{n}xf32", f"{m}x{n}xf32"]
    return generic(["m, K", "K, n", "m, n"], kinds, types, body)


def total(length):
    return generic(["K", ""], "K", [f"{length}xf32", "f32"], "%y = arith.addf %x0, %x1 : f32")


def pool(taps, stride, op="maximumf"):
    side = 39 * stride + taps
    maps = [f"{stride} * h + Y, {stride} * w + X", "Y, X", "h, w"]
    types = [f"{side}x{side}xf32", f"{taps}x{taps}xf32", "40x40xf32"]
    return generic(maps, "hwYX", types, f"%y = arith.{op} %x0, %x2 : f32")


@pytest.fixture
def group_of(explain):
    def find(source, *flags):
        [group] = explain(source, *CPU, *flags)["groups"]
        return group

    return find


@pytest.fixture
def planned(explain, tmp_path):
    """The flags that give a program's one group a plan."""

    def write(source, plan, *flags):
        report = explain(source, *flags)
        entry = {"target": report["target"], "formula": report["groups"][0]["key"], "plan": plan}
        (path := tmp_path / "plans.json").write_text(json.dumps({"version": 1, "plans": [entry]}))
        return [*flags, "--plans", str(path)]

    return write


def test_the_formula_shows_sizes_strides_and_types(group_of):
    assert group_of(matmul(64, "?", 16))["formula"].splitlines() == [
        "for i < 64, j < n0:",
        "  s0 = A[i*n0 + j]",
        "  for k < 16:",
        "    s0 = addf(s0, mulf(B[16*i + k], C[j + k*n0]))",
        "  D[i*n0 + j] = s0",
        "A: f32, B: f32, C: f32, D: f32",
    ]


def test_a_key_is_the_same_for_each_spelling_and_for_no_other_sum(group_of):
    named = """func.func @g(%c: tensor<64x48xf32>, %b: tensor<32x48xf32>, %a: tensor<2048xf32>)
        -> tensor<64x48xf32> {
      %m = tensor.expand_shape %a [[0, 1]] output_shape [64, 32]
          : tensor<2048xf32> into tensor<64x32xf32>
      %r = linalg.matmul ins(%m, %b : tensor<64x32xf32>, tensor<32x48xf32>)
          outs(%c : tensor<64x48xf32>) -> tensor<64x48xf32>
      return %r : tensor<64x48xf32>
    }"""
    key = group_of(matmul(64, 48, 32))["key"]
    assert group_of(named)["key"] == group_of(matmul(64, 48, 32, "Knm"))["key"] == key
    assert key not in [group_of(matmul(64, 48, 33))["key"], group_of(named, "--strict-fp")["key"]]


@pytest.mark.parametrize(
    ("source", "flags", "settings"),
    [
        (matmul(512, 512, 512), [], {"method": "product", "left": "in place", "right": "packed"}),
        (matmul(6, 16, 512), [], {"method": "product", "right": "in place", "tile": [6, 16]}),
        (matmul("?", 512, 512), [], {"method": "product", "few": 2}),
        (matmul(64, 64, 64), ["--strict-fp"], {"method": None, "lanes": "j"}),
        (matmul(8, 8, 8), [], {"threads": "none"}),
        (total(1 << 20), [], {"algorithm": "split"}),
        (total("?"), [], {"algorithm": "split"}),
        (total(1000), [], {"algorithm": "direct", "lanes": "i"}),
        (total(1 << 20), ["--strict-fp"], {"algorithm": None, "lanes": None}),
        (pool(11, 1), [], {"algorithm": "separable"}),
        (pool(4, 4), [], {"algorithm": None}),
        (pool(11, 1, "addf"), ["--strict-fp"], {"algorithm": None}),
    ],
    ids=range(12),
)
def test_the_cheapest_plan(group_of, source, flags, settings):
    plan = group_of(source, *flags)["plan"]
    assert {name: plan.get(name) for name in settings} == settings


@pytest.mark.parametrize("source", [matmul(200, 300, 900), total(1 << 20)], ids=["product", "sum"])
def test_no_plan_depends_on_the_threads(group_of, source):
    plans = [group_of(source, "--threads", threads)["plan"] for threads in ["1", "2", "64"]]
    assert plans[0] == plans[1] == plans[2]


@pytest.mark.parametrize(
    ("plan", "sums"),
    [
        ({"method": "product", "lanes": "j", "tile": [3, 32]}, 12),
        ({"method": "product", "lanes": "i", "tile": [5, 8]}, 5),
        ({"method": "nest", "lanes": "j", "width": 8, "unroll": [7, 1, 1], "stream": 0}, 7),
    ],
)
def test_the_code_has_the_tile_of_its_plan(pleat, planned, plan, sums):
    source = matmul(96, 128, 200)
    flags = planned(source, plan, *CPU)
    done = pleat("compile", "-", *flags, "-o", "k.mlir", "--print-after", "schedule", input=source)
    loops = re.findall(r"scf\.for .*-> \((.*)\)", done.stdout + done.stderr)
    assert max(loop.count("vector<8xf32>") for loop in loops) == sums


@pytest.mark.parametrize(("taps", "stride"), [(2, 1), (5, 2), (7, 3)])
def test_a_separated_window_has_the_same_values(run, planned, taps, stride):
    source = pool(taps, stride)
    image = np.random.default_rng(0).normal(size=[39 * stride + taps] * 2).astype("f4")
    image[11, 17] = np.nan
    start = np.full((40, 40), 0.5, "f4")
    windows = np.lib.stride_tricks.sliding_window_view(image, (taps, taps))[::stride, ::stride]
    flags = planned(source, {"algorithm": "separable"})
    [result] = run(source, image, np.zeros((taps, taps), "f4"), start, flags=flags)
    np.testing.assert_array_equal(result, np.maximum(windows.max((2, 3)), start))


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("length", [5, 129, 300_007])
def test_a_split_sum_counts_each_element_once(run, planned, length, is_dynamic):
    source = total("?" if is_dynamic else length)
    values = (np.arange(length) % 7).astype("f4")
    flags = planned(source, {"algorithm": "split"}, "--threads", "2")
    assert run(source, values, np.float32(3), flags=flags)[0] == values.sum(dtype="f8") + 3
