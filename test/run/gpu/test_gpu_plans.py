"""The plans of GPU launches: the defaults, given ones and random ones."""

import json
import os

import numpy as np
import pytest
from support.sampling import IS_EXHAUSTIVE
from support.schedule_cases import SUM, awkward_rows, check, numbers, reduce_rows, search_rows
from support.tensor_programs import Generator, dims

from .test_grid import LEAST, VULKAN, einsum, permute, reduce

SPAN = os.environ.get("PLEAT_GPU_PLAN_SEEDS", "0:40" if IS_EXHAUSTIVE else "0:2")
SEEDS = range(*map(int, SPAN.split(":")))
# The limits of no particular device: 128 invocations, 16 KiB of shared memory, no subgroups.
PORTABLE = ["--target", "vulkan"]


def product(generator, kind, sizes=(21, 38, 45)):
    return [einsum(generator, "ik,kj->ij", sizes, kind=kind)]


def batched_bytes(generator, kind):
    return [einsum(generator, "bkil,bjkl->bji", (2, 12, 7, 5, 4), "int8", kind)]


def transposition(generator, kind, shape=(37, 44), dtype="float32"):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    return [permute(generator, generator.argument(array, [kind == "dynamic"] * 2), (1, 0))]


def sums(generator, kind, shape=(3, 6, 5, 28), axes=(1, 3)):
    return [reduce(generator, numbers(generator, shape, kind=kind), axes)]


def centring(generator, kind, shape=(7, 90)):
    x = numbers(generator, shape, kind=kind)
    total = reduce(generator, x, [1])
    body, maps = ["%r = arith.subf %a0, %a1 : f32"], [dims([0, 1]), dims([0])]
    return [generator.mapped([x, total], maps, body, x.array - total.array[:, None])]


def search(generator, kind):
    return search_rows(generator, awkward_rows(70).round(1), "ogt", "maximumf", kind == "dynamic")


def ordered_sums(generator, kind):
    rows = generator.numbers.normal(size=(5, 83)).astype("f4")
    x = generator.argument(rows, [kind == "dynamic"] * 2)
    return reduce_rows(generator, x, SUM, [0], [rows.cumsum(1)[:, -1]])


@pytest.fixture
def group_of(explain):
    """group_of(case, *arguments) gives the one fusion group of a case above."""

    def call(case, *arguments, flags=PORTABLE):
        generator = Generator(0)
        [group] = explain(generator.source(case(generator, *arguments)), *flags)["groups"]
        return group

    return call


@pytest.fixture
def flags_for(group_of, tmp_path):
    """flags_for(plan, case, *arguments) gives the flags that apply a plan to a case."""

    def call(plan, case, *arguments, flags=VULKAN):
        key = group_of(case, *arguments, flags=flags)["key"]
        entry = {"target": "vulkan", "formula": key, "plan": plan}
        (tmp_path / "plans.json").write_text(json.dumps({"version": 1, "plans": [entry]}))
        return [*flags, "--plans", str(tmp_path / "plans.json")]

    return call


def test_a_group_has_a_formula_and_a_whole_plan(group_of):
    group = group_of(product, "static", (1024, 1024, 1024))
    assert group["formula"] == (
        "for i < 1024, j < 1024:\n"
        "  s0 = 0\n"
        "  for k < 1024:\n"
        "    s0 = addf(s0, mulf(A[1024*i + k], B[j + 1024*k]))\n"
        "  C[1024*i + j] = s0\n"
        "A: f32, B: f32, C: f32\n"
    )
    assert group["plan"] == {
        "method": "product",
        "lanes": "j",
        "points": [8, 8],
        "invocations": [8, 16],
        "depth": 8,
        "buffers": 2,
        "cut": 1,
    }
    assert [stage["loops"] for stage in group["stages"]] == ["i < 1024, j < 1024; k < 1024"]


@pytest.mark.parametrize(
    ("case", "arguments", "settings"),
    [
        (product, ("static", (3, 400, 400)), {"method": "reduce", "row lanes": "j"}),
        (product, ("dynamic",), {"method": "product", "cut": "auto"}),
        (transposition, ("static", (64, 64)), {"method": "map", "copies": [4, 1], "block": [8, 8]}),
        (transposition, ("static", (64, 64), "int8"), {"method": "transpose", "tile": 32}),
        (sums, ("static", (4096, 512), [1]), {"lanes": "j", "per row": 32, "unroll": True}),
        (sums, ("static", (512, 4096), [0]), {"row lanes": "i", "neighbours": "rows"}),
        (sums, ("static", (1 << 20,), [0]), {"per row": 128, "cut": 128}),
        (centring, ("static", (512, 512)), {"method": "joint"}),
        (centring, ("static", (1, 1 << 20)), {"method": "separate"}),
        (centring, ("dynamic",), {"method": "auto"}),
    ],
)
def test_default_plans(group_of, case, arguments, settings):
    plan = group_of(case, *arguments)["plan"]
    assert {name: plan.get(name) for name in settings} == settings


@pytest.mark.parametrize(
    ("case", "kind", "plan", "flags"),
    [
        (product, "static", {"points": [12, 4], "invocations": [3, 5], "depth": 12, "cut": 3}, []),
        (transposition, "dynamic", {"method": "transpose", "tile": 8, "workgroup": 16}, []),
        (search, "static", {"method": "separate"}, []),
        (ordered_sums, "dynamic", {"cut": 4}, ["--strict-fp"]),
    ],
)
def test_a_given_plan_is_followed(run, group_of, flags_for, case, kind, plan, flags):
    flags = flags_for(plan, case, kind, flags=[*VULKAN, *flags])
    assert group_of(case, kind, flags=flags)["plan"].items() >= plan.items()
    generator = Generator(0)
    check(run, generator, case(generator, kind), flags)


@pytest.mark.parametrize(
    ("case", "plan", "error"),
    [
        (product, {"invocations": [16, 16]}, "the product must be at most 128"),
        (product, {"points": [8, 8], "invocations": [8, 16], "depth": 24}, "of 4 from 4 to 20"),
        (sums, {"method": "product"}, 'it must be "reduce"'),
        (centring, {"per row": 24}, "it must be one of 1, 2, 4, 8, 16, 32, 64, 128"),
    ],
)
def test_an_illegal_plan_is_an_error(pleat, flags_for, case, plan, error):
    flags, generator = flags_for(plan, case, "static", flags=PORTABLE), Generator(0)
    source = generator.source(case(generator, "static"))
    message = pleat("compile", "-", "-o=k.spv", *flags, input=source, status=1).stderr
    assert "plans.json:1:" in message
    assert error in message


@pytest.mark.parametrize(
    ("case", "plan"),
    [(sums, {"lanes": "none", "per row": 1}), (centring, {"method": "joint", "per row": 1})],
)
def test_no_plan_passes_the_limit_on_loops(run, flags_for, case, plan):
    """Lavapipe would cut these short."""
    arguments = ("dynamic", (2, 70_001), *[[1]] * (case is sums))
    generator = Generator(0)
    check(run, generator, case(generator, *arguments), flags_for(plan, case, *arguments))


def test_the_unused_lanes_of_a_small_workgroup_end_their_loops(run, flags_for):
    arguments = ("static", (12, 9), [0])
    plan = {"per row": 2, "workgroup": 2, "copies": [5], "unroll": False, "cut": 2}
    generator = Generator(0)
    check(run, generator, sums(generator, *arguments), flags_for(plan, sums, *arguments))


def test_a_reduction_stays_whole_where_its_parts_would_find_no_bindings(run):
    generator = Generator(0)
    results = search_rows(generator, awkward_rows(9000)[:2].round(1), "ogt", "maximumf", False)
    check(run, generator, results, LEAST)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "case", [product, batched_bytes, transposition, sums, centring, search, ordered_sums]
)
def test_random_plans(run, case, seed):
    generator = Generator(seed)
    flags = [*(LEAST if seed % 3 == 1 else VULKAN), "--random-plans", str(seed)]
    flags += ["--strict-fp"] * (case is ordered_sums or seed % 5 == 4)
    check(run, generator, case(generator, "dynamic" if seed % 2 else "static"), flags)
