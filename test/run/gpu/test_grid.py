"""Linalg on a GPU: each way to distribute a stage, against NumPy."""

import os
import random
import re

import numpy as np
import pytest
from schedule import test_schedule, test_schedule_memory, test_schedule_narrow_types
from support.sampling import DEVICE, IS_EXHAUSTIVE, rarely
from support.schedule_cases import SUM, awkward_rows, check, numbers, reduce_rows, search_rows
from support.tensor_builder import Builder, listed, typed
from support.tensor_programs import Generator, dims

VULKAN = ["--target", "vulkan", "--device", DEVICE, "--verify-each"]
# No subgroups, 128 invocations, 16 KiB of shared memory, and few workgroups along each axis.
LEAST = [*VULKAN, "--device-limits", "portable,maxComputeWorkGroupCountX=7"]
SPAN = os.environ.get("PLEAT_GRID_SEEDS", "0:100" if IS_EXHAUSTIVE else "1:5")
SEEDS = range(*map(int, SPAN.split(":")))

on_each_device = pytest.mark.parametrize(
    "flags", [VULKAN, *rarely(LEAST)], ids=["own", *rarely("least")]
)


def einsum(generator, spelling, sizes, dtype="float32", kind="static"):
    """`sizes` are those of the letters, in alphabetical order."""
    letters = sorted(set(spelling) - set(",->"))
    left, right, result = ([letters.index(c) for c in part] for part in re.split(",|->", spelling))
    x, y = (numbers(generator, [sizes[n] for n in side], dtype, kind) for side in (left, right))
    products = np.einsum(spelling, x.array.astype("i8"), y.array.astype("i8"))
    maps = [dims(left), dims(right), dims(result)]
    return generator.multiply_add(x, y, maps, len(letters), products)


def reduce(generator, x, axes, op="addf", function=np.sum, start=5):
    kept = [dim for dim in range(x.rank) if dim not in axes]
    init = generator.fill(start, [x.shape[d] for d in kept], [x.dynamic[d] for d in kept], x.dtype)
    body = [f"%r = arith.{op} %a0, %a1 : {x.element}", f"linalg.yield %r : {x.element}"]
    array = function(x.array, tuple(axes), initial=start).astype(x.dtype)
    return generator.generic(x.rank, [x], [init], [dims(range(x.rank)), dims(kept)], body, [array])[
        0
    ]


def permute(builder, x, order):
    init = builder.empty([x.shape[d] for d in order], [x.dynamic[d] for d in order], x.dtype)
    text = (
        f"linalg.transpose ins({typed([x])}) outs({typed([init])}) permutation = [{listed(order)}]"
    )
    return builder.emit(x.array.transpose(order), init.dynamic, text)


def count_launches(pleat, tmp_path, builder, results):
    (tmp_path / "program.mlir").write_text(builder.source(results))
    done = pleat("compile", "program.mlir", *VULKAN, "--print-after", "schedule", "-o", "k.spv")
    return done.stderr.count("gpu.launch")


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(run, seed):
    with np.errstate(over="ignore"):
        source, arguments, expected = Generator(seed).program()
    flags = random.Random(seed).choice([VULKAN, VULKAN, LEAST, [*VULKAN, "--strict-fp"]])
    results = run(source, *arguments, results=len(expected), flags=flags)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, f"{flags}\n{source}", strict=True)


@pytest.mark.parametrize(
    ("spelling", "sizes", "dtype", "kind", "flags"),
    [
        *rarely(("ik,kj->ij", (64, 96, 32), "float32", "static", VULKAN)),
        ("ik,jk->ij", (37, 50, 21), "int8", "static", LEAST),
        ("bki,bkj->bji", (3, 20, 12, 18), "float16", "static", VULKAN),
        *rarely(("aikl,akjl->ij", (3, 9, 12, 5, 2), "float64", "static", LEAST)),
        ("ik,kj->ij", (33, 9, 70), "float32", "dynamic", VULKAN),
        ("ik,kj->ij", (9, 8, 3001), "int32", "static", VULKAN),
        *rarely(("ik,kj->ij", (3, 40, 200), "float32", "static", VULKAN)),
        ("ik,k->i", (515, 132), "float32", "static", LEAST),
    ],
)
def test_contractions(run, spelling, sizes, dtype, kind, flags):
    generator = Generator(0)
    check(run, generator, [einsum(generator, spelling, sizes, dtype, kind)], flags)


@pytest.mark.parametrize("rows", [13, *rarely(1)])
def test_half_products_round_once_unless_strict(run_on_device, rows):
    test_schedule_narrow_types.test_half_products_round_once_unless_strict(run_on_device, rows)


def test_infinity_times_a_constant_zero_is_nan(run_on_device):
    test_schedule.test_small_constant_filters_in_one_formula(run_on_device, "float32")


def test_sizes_of_zero(run):
    generator = Generator(0)
    results = [
        einsum(generator, "ik,kj->ij", sizes, kind="dynamic") for sizes in [(9, 9, 0), (0, 9, 9)]
    ]
    results += [
        reduce(generator, numbers(generator, (3, 0), kind=k), [1]) for k in ("static", "dynamic")
    ]
    check(run, generator, results, VULKAN)


@pytest.mark.parametrize("layout", ["nhwc_hwcf", *rarely("nchw_fchw")])
def test_padded_convolution_is_one_launch(run, pleat, tmp_path, layout):
    generator = Generator(0)
    is_last = layout == "nhwc_hwcf"
    x = numbers(generator, (2, 9, 11, 4) if is_last else (2, 4, 9, 11))
    weights = numbers(generator, (3, 3, 4, 12) if is_last else (12, 4, 3, 3))
    margins = [0, 1, 1, 0] if is_last else [0, 0, 1, 1]
    zero = generator.constant(0, x.dtype)
    padded = generator.emit(
        np.pad(x.array, [(m, m) for m in margins]),
        x.dynamic,
        f"tensor.pad {x.name} low{margins} high{margins} {{"
        f" ^bb0(%a: index, %b: index, %c: index, %d: index): tensor.yield {zero} : f32"
        f" }} : {x.type} to RESULT",
    )
    windows = np.lib.stride_tricks.sliding_window_view(
        padded.array, (3, 3), np.flatnonzero(margins)
    )
    spelling = "nhwcij,ijcf->nhwf" if is_last else "nchwij,fcij->nfhw"
    expected = np.einsum(spelling, windows, weights.array)
    init = generator.fill(0, expected.shape, x.dynamic, x.dtype)
    text = (
        f"linalg.conv_2d_{layout} ins({typed([padded, weights])}) outs({typed([init])}) -> RESULT"
    )
    results = [generator.emit(expected, x.dynamic, text)]
    check(run, generator, results, VULKAN)
    assert count_launches(pleat, tmp_path, generator, results) == 1


@on_each_device
def test_transpositions(run, flags):
    generator = Generator(0)
    cases = [
        ((44, 72), (1, 0), "float32", "static"),
        ((2, 45, 33), (0, 2, 1), "int16", "static"),
        ((35, 3, 50), (2, 1, 0), "float64", "dynamic"),
        ((3, 100), (1, 0), "int8", "static"),
        ((100, 3), (1, 0), "float32", "static"),
    ]
    results = []
    for shape, order, dtype, kind in cases:
        x = generator.argument(
            np.arange(np.prod(shape)).reshape(shape).astype(dtype), [kind == "dynamic"] * len(shape)
        )
        results.append(permute(generator, x, order))
    check(run, generator, results, flags)


@on_each_device
def test_reductions(run, flags):
    generator = Generator(0)
    results = [
        reduce(generator, numbers(generator, (5, 2052)), [1]),
        reduce(generator, numbers(generator, (700, 24)), [0]),
        reduce(generator, numbers(generator, (70_001,)), [0]),
        reduce(generator, numbers(generator, (7, 3, 50), "int64"), [0, 2], "addi"),
        reduce(generator, numbers(generator, (3, 96), "int8"), [1], "minsi", np.min),
        reduce(generator, numbers(generator, (2, 9001), kind="dynamic"), [1]),
    ]
    check(run, generator, results, flags)


@on_each_device
def test_extremes_keep_nans_and_signed_zeros(run, flags):
    generator, rows = Generator(0), awkward_rows(100)
    rows[abs(rows) == np.float32(1e-42)] = 1
    x = generator.argument(rows, [False, False])
    ops = {"maximumf": np.max, "minimumf": np.min, "maxnumf": np.nanmax, "minnumf": np.nanmin}
    results = [
        reduce(generator, x, [1], op, function, -9 if op.startswith("max") else 9)
        for op, function in ops.items()
    ]
    most, least, *_ = check(run, generator, results, flags)
    np.testing.assert_array_equal(np.signbit(most)[most == 0], np.signbit(rows).all(1)[most == 0])
    np.testing.assert_array_equal(
        np.signbit(least)[least == 0], np.signbit(rows).any(1)[least == 0]
    )


@pytest.mark.parametrize("keeps", ["maximumf", "select"])
@pytest.mark.parametrize(
    ("predicate", "length"), [("ogt", 5000), *rarely(("oge", 90), ("ugt", 90))]
)
def test_searches_break_ties_and_meet_nans_in_order(run, predicate, length, keeps):
    builder = Builder()
    check(
        run,
        builder,
        search_rows(builder, awkward_rows(length).round(1), predicate, keeps, False),
        VULKAN,
    )


def test_strict_sums_keep_their_order_however_long(run):
    generator, rows = Generator(0), np.random.default_rng(0).normal(size=(2, 70_001)).astype("f4")
    x = generator.argument(rows, [False, False])
    results = reduce_rows(generator, x, SUM, [0], [rows.cumsum(1)[:, -1]])
    left, right = (
        generator.argument(generator.numbers.normal(size=shape).astype("f4"), [False, False])
        for shape in [(8, 33_001), (33_001, 8)]
    )
    init = generator.fill(0, (8, 8), [False, False], "float32")
    expected = (left.array[:, :, None] * right.array).cumsum(1)[:, -1]
    text = f"linalg.matmul ins({typed([left, right])}) outs({typed([init])}) -> RESULT"
    results.append(generator.emit(expected, init.dynamic, text))
    check(run, generator, results, [*VULKAN, "--strict-fp"])


@pytest.mark.parametrize(
    ("shape", "axis", "dynamic", "flags"),
    [
        ((2, 5, 100), 2, False, VULKAN),
        ((9, 1001), 1, False, LEAST),
        *rarely(((3, 50, 24), 1, False, VULKAN)),
        *rarely(((4, 77), 1, True, VULKAN)),
        ((1, 60_000), 1, True, VULKAN),
    ],
)
def test_softmax(run, pleat, tmp_path, shape, axis, dynamic, flags):
    builder = Builder()
    array = np.random.default_rng(0).normal(100, 3, shape).astype("f4")
    x = builder.argument(array, [dynamic] * len(shape))
    init = builder.empty(shape, x.dynamic, x.dtype)
    text = f"linalg.softmax dimension({axis}) ins({typed([x])}) outs({typed([init])}) -> RESULT"
    results = [builder.emit(array, x.dynamic, text)]
    [result] = run(builder.source(results), array, flags=flags)
    powers = np.exp(array - array.max(axis, keepdims=True), dtype="f8")
    np.testing.assert_allclose(result, powers / powers.sum(axis, keepdims=True), rtol=1e-5)
    assert dynamic or count_launches(pleat, tmp_path, builder, results) == 1


def test_a_residual_sum_and_its_centring_are_one_launch(run, pleat, tmp_path):
    generator = Generator(0)
    x, y = (numbers(generator, (6, 72)) for _ in "xy")
    both = generator.emit(x.array + y.array, x.dynamic, f"arith.addf {x.name}, {y.name} : RESULT")
    peak = reduce(generator, both, [1], "maximumf", np.max, -9)
    body = ["%r = arith.subf %a0, %a1 : f32"]
    centred = generator.mapped(
        [both, peak], [dims([0, 1]), dims([0])], body, both.array - peak.array[:, None]
    )
    check(run, generator, [both, peak, centred], VULKAN)
    assert count_launches(pleat, tmp_path, generator, [both, peak, centred]) == 1


def test_views_of_memrefs(run):
    source = """
    !part = memref<10x12xf32, strided<[30, 1], offset: ?>>
    func.func @f(%all: memref<30x30xf32>, %square: memref<12x12xf32>, %at: index) {
      %from = memref.subview %all[0, %at] [10, 12] [1, 1] : memref<30x30xf32> to !part
      %to = memref.subview %all[15, %at] [10, 12] [1, 1] : memref<30x30xf32> to !part
      linalg.matmul ins(%from, %square : !part, memref<12x12xf32>) outs(%to : !part)
      linalg.add ins(%square, %square : memref<12x12xf32>, memref<12x12xf32>)
                 outs(%square : memref<12x12xf32>)
      return
    }"""
    whole, square = (
        np.random.default_rng(n).integers(-3, 4, (n, n)).astype("f4") for n in (30, 12)
    )
    results = run(source, whole, square, np.int64(3), results=2, flags=VULKAN)
    whole[15:25, 3:15] += whole[:10, 3:15] @ square
    np.testing.assert_array_equal(results[0], whole)
    np.testing.assert_array_equal(results[1], 2 * square)


def test_the_programs_own_loops_become_invocations(run):
    """Each has more iterations than lavapipe gives one invocation."""
    source = """
    !all = tensor<300x400xi32>
    !tile = tensor<3x4xi32>
    #same = affine_map<(i, j) -> (i, j)>
    func.func @f(%x: !all, %grid: memref<300x400xi32>, %end: index) -> (!all, !all, i32) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c400 = arith.constant 400 : index
      %zero = arith.constant 0 : i32
      %tiled = scf.forall (%i, %j) = (0, 0) to (300, 400) step (3, 4)
          shared_outs(%out = %x) -> !all {
        %tile = tensor.extract_slice %out[%i, %j] [3, 4] [1, 1] : !all to !tile
        %twice = arith.addi %tile, %tile : !tile
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %twice into %out[%i, %j] [3, 4] [1, 1] : !tile into !all
        }
      }
      %branched = linalg.generic {indexing_maps = [#same, #same],
          iterator_types = ["parallel", "parallel"]} ins(%x : !all) outs(%x : !all) {
      ^bb0(%a: i32, %unused: i32):
        %positive = arith.cmpi sgt, %a, %zero : i32
        %r = scf.if %positive -> i32 { scf.yield %a : i32 } else { scf.yield %zero : i32 }
        linalg.yield %r : i32
      } -> !all
      affine.parallel (%i) = (0) to (300) {
        affine.parallel (%j) = (0) to (400) {
          %a = tensor.extract %x[%i, %j] : !all
          memref.store %a, %grid[%i, %j] : memref<300x400xi32>
        }
      }
      %sum = scf.parallel (%i, %j) = (%c3, %c0) to (%end, %c400) step (%c1, %c1)
          init(%zero) -> i32 {
        %a = memref.load %grid[%i, %j] : memref<300x400xi32>
        scf.reduce(%a : i32) {
        ^bb0(%l: i32, %r: i32):
          %s = arith.addi %l, %r : i32
          scf.reduce.return %s : i32
        }
      }
      return %tiled, %branched, %sum : !all, !all, i32
    }"""
    x = np.random.default_rng(0).integers(-9, 10, (300, 400), "int32")
    results = run(source, x, np.zeros_like(x), np.int64(299), results=4, flags=VULKAN)
    for result, wanted in zip(results, [2 * x, np.maximum(x, 0), x[3:299].sum(), x], strict=True):
        np.testing.assert_array_equal(result, wanted)


def test_a_combiner_may_use_a_value_of_its_iteration(run_on_device):
    source = """func.func @f(%x: memref<200xi32>, %cell: memref<i32>) -> i32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %end = arith.constant 200 : index
      %zero = arith.constant 0 : i32
      %r = scf.parallel (%i) = (%c0) to (%end) step (%c1) init (%zero) -> i32 {
        %modulus = memref.load %cell[] : memref<i32>
        %term = memref.load %x[%i] : memref<200xi32>
        scf.reduce(%term : i32) {
        ^bb0(%a: i32, %b: i32):
          %sum = arith.addi %a, %b : i32
          %rest = arith.remui %sum, %modulus : i32
          scf.reduce.return %rest : i32
        }
      }
      return %r : i32
    }"""
    x = np.arange(200, dtype="int32")
    assert run_on_device(source, x, np.int32(1009)) == [x.sum() % 1009]


def test_a_long_gather_checks_its_last_index(run):
    generator = Generator(0)
    table = numbers(generator, (9,))
    picks = generator.argument(generator.numbers.integers(0, 9, 70_000), [False])
    body = [
        "%row = arith.index_cast %a0 : i64 to index",
        f"%exists = arith.cmpi ult, %a0, {generator.constant(9, picks.dtype)} : i64",
        'cf.assert %exists, "no such row"',
        f"%r = tensor.extract {table.name}[%row] : {table.type}",
    ]
    results = [generator.mapped([picks], [dims([0])], body, table.array[picks.array])]
    check(run, generator, results, VULKAN)
    picks.array[-1] = 9
    with pytest.raises(AssertionError, match=r"error: .*no such row"):
        check(run, generator, results, VULKAN)


def test_a_result_whose_rows_overlap_keeps_the_order_of_its_loops(run_on_device):
    test_schedule_memory.test_a_result_whose_rows_overlap_keeps_the_order_of_its_loops(
        run_on_device
    )
