"""The scheduler's paths that small random programs seldom reach."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from tensor_builder import Builder
from tensor_programs import Generator, dims

KERNELS = Path(__file__).parents[2] / "benchmarks" / "kernels"
THREADS = ["--threads", "3", "--verify-each"]


def check(run, builder, results, flags=THREADS):
    arrays = [argument.array for argument in builder.arguments]
    values = run(builder.source(results), *arrays, results=len(results), flags=flags)
    for value, result in zip(values, results, strict=True):
        np.testing.assert_array_equal(value, result.array, strict=True)
    return values


def numbers(generator, shape, dtype="float32", kind="static"):
    array = generator.numbers.integers(-3, 4, shape).astype(dtype)
    if kind == "constant":
        text = f'arith.constant dense<"0x{array.tobytes().hex()}"> : RESULT'
        return generator.emit(array, [False] * len(shape), text)
    return generator.argument(array, [kind == "dynamic"] * len(shape))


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


def reduce_rows(builder, x, body, starts, arrays):
    inits = [
        builder.argument(np.full(len(x.array), start, array.dtype), [False])
        for start, array in zip(starts, arrays, strict=True)
    ]
    maps = [dims([0, 1])] + [dims([0])] * len(inits)
    return builder.generic(2, [x], inits, maps, body, arrays)


def awkward_rows(length):
    """Each row has one kind of ordinary value, and one special value somewhere."""
    random = np.random.default_rng(0)
    ordinary = [-abs(random.normal(size=length)), abs(random.normal(size=length)), 0.0, -0.0]
    specials = [np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf, 1e-42, -1e-42]
    rows = np.array([np.broadcast_to(row, length) for row in ordinary for _ in specials], "f4")
    rows[range(len(rows)), random.integers(length, size=len(rows))] = specials * len(ordinary)
    return rows


@pytest.mark.parametrize("op", ["maximumf", "minimumf", "maxnumf", "minnumf"])
@pytest.mark.parametrize("length", [37, 203])
def test_extremes_keep_nans_and_signed_zeros(run, op, length):
    builder, rows = Builder(), awkward_rows(length)
    sign = 1 if op.startswith("max") else -1
    expected = sign * (np.nanmax if "num" in op else np.max)(sign * rows, 1)
    x = builder.argument(rows, [False, False])
    start = builder.fill(-sign * 3e38, [len(rows)], [False], "float32")
    body = [f"%r = arith.{op} %a0, %a1 : f32", "linalg.yield %r : f32"]
    results = builder.generic(2, [x], [start], [dims([0, 1]), dims([0])], body, [expected])
    [result] = check(run, builder, results)
    if "num" not in op:
        positive = (~np.signbit(sign * rows)).any(1)
        zeros = result == 0
        np.testing.assert_array_equal(np.signbit(sign * result)[zeros], ~positive[zeros])


def search_rows(builder, rows, predicate, keeps, dynamic):
    best, found = np.full(len(rows), -np.inf, "f4"), np.full(len(rows), -1)
    for position, column in enumerate(rows.T):
        wins = {"ogt": column > best, "oge": column >= best, "ugt": ~(column <= best)}[predicate]
        best = np.where(wins, column, best) if keeps == "select" else np.maximum(column, best)
        found[wins] = position
    body = [
        "%i = linalg.index 1 : index",
        "%n = arith.index_cast %i : index to i64",
        f"%wins = arith.cmpf {predicate}, %a0, %a1 : f32",
        f"%best = arith.{keeps} {'%wins, ' * (keeps == 'select')}%a0, %a1 : f32",
        "%found = arith.select %wins, %n, %a2 : i64",
        "linalg.yield %best, %found : f32, i64",
    ]
    x = builder.argument(rows, [False, dynamic])
    return reduce_rows(builder, x, body, [-np.inf, -1], [best, found])


@pytest.mark.parametrize("predicate", ["ogt", "oge", "ugt"])
@pytest.mark.parametrize("keeps", ["maximumf", "select"])
def test_searches_break_ties_and_meet_nans_in_order(run, predicate, keeps):
    builder, rows = Builder(), awkward_rows(1100).round(1)
    check(run, builder, search_rows(builder, rows, predicate, keeps, dynamic=True))


SUM = ["%r = arith.addf %a0, %a1 : f32", "linalg.yield %r : f32"]


@pytest.mark.parametrize(("length", "dynamic"), [(500_001, False), (500_001, True), (1, True)])
def test_threads_share_a_long_sum(run, length, dynamic):
    builder = Builder()
    rows = np.random.default_rng(0).integers(-3, 4, (3, length)).astype("f4")
    x = builder.argument(rows, [False, dynamic])
    check(run, builder, reduce_rows(builder, x, SUM, [5], [rows.sum(1) + 5]))


@pytest.mark.parametrize("length", [11, 27])
def test_short_rows_are_summed_whole(run, length):
    generator = Generator(0)
    x, y = numbers(generator, (203, length)), numbers(generator, (length,))
    maps = [dims([0, 1]), dims([1]), dims([0])]
    check(run, generator, [generator.multiply_add(x, y, maps, 2, x.array @ y.array)])


def test_strict_sums_keep_their_order(run):
    builder, rows = Builder(), np.random.default_rng(0).normal(size=(19, 30_001)).astype("f4")
    x = builder.argument(rows, [False, False])
    results = reduce_rows(builder, x, SUM, [0], [rows.cumsum(1)[:, -1]])
    check(run, builder, results, [*THREADS, "--strict-fp"])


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


@pytest.mark.parametrize("shift", [0, 1, 100])
def test_overlapping_memrefs_keep_the_order_of_their_loops(run, shift):
    source = """
    !part = memref<100xi32, strided<[1], offset: ?>>
    func.func @f(%all: memref<200xi32>, %shift: index) {
      %from = memref.subview %all[0] [100] [1] : memref<200xi32> to memref<100xi32, strided<[1]>>
      %to = memref.subview %all[%shift] [100] [1] : memref<200xi32> to !part
      linalg.add ins(%from, %to : memref<100xi32, strided<[1]>>, !part) outs(%to : !part)
      return
    }"""
    expected = np.arange(200, dtype="int32")
    [result] = run(source, expected, np.int64(shift))
    for position in range(100):
        expected[shift + position] += expected[position]
    np.testing.assert_array_equal(result, expected)


def test_checked_gather(run):
    generator = Generator(0)
    table = numbers(generator, (9, 40))
    picks = generator.argument(np.array([8, 0, 3]), [True])
    body = [
        "%row = arith.index_cast %a0 : i64 to index",
        "%column = linalg.index 1 : index",
        f"%exists = arith.cmpi ult, %a0, {generator.constant(9, picks.dtype)} : i64",
        'cf.assert %exists, "no such row"',
        f"%r = tensor.extract {table.name}[%row, %column] : {table.type}",
    ]
    results = [generator.mapped([picks], [dims([0])], body, table.array[picks.array])]
    check(run, generator, results)
    picks.array[1] = 1 << 40
    with pytest.raises(AssertionError, match=r"error: .*no such row"):
        check(run, generator, results)


def test_long_chain_of_reshapes_that_do_not_cancel(run):
    generator = Generator(0)
    x = numbers(generator, (6, 10))
    for _ in range(120):
        x = generator.transpose(x)
        x = generator.collapse(x)
        text = f"tensor.expand_shape {x.name} [[0, 1]] output_shape [6, 10] : {x.type} into RESULT"
        x = generator.emit(x.array.reshape(6, 10), [False, False], text)
    check(run, generator, [x])


def test_long_chain_of_updates_between_many_groups(run):
    builder = Builder()
    x = builder.argument(np.arange(60, dtype="int32").reshape(6, 10), [False, False])
    for step in range(200):
        source, target = step % 5, step % 5 + 1
        text = f"tensor.extract_slice {x.name}[{source}, 0] [1, 10] [1, 1] : {x.type} to RESULT"
        row = builder.emit(x.array[source], [False], text)
        row = builder.emit(row.array * 2, [False], f"arith.addi {row.name}, {row.name} : RESULT")
        array = x.array.copy()
        array[target] = row.array
        text = f"tensor.insert_slice {row.name} into {x.name}[{target}, 0] [1, 10] [1, 1]"
        x = builder.emit(array, x.dynamic, f"{text} : {row.type} into RESULT")
    check(run, builder, [x])


def test_long_chain_of_dynamic_shapes(run):
    builder = Builder()
    x = step = builder.argument(np.arange(6, dtype="int32").reshape(2, 3), [True, True])
    for _ in range(600):
        text = f"arith.addi {x.name}, {step.name} : RESULT"
        x = builder.emit(x.array + step.array, x.dynamic, text)
    check(run, builder, [x])


@pytest.mark.parametrize(
    ("op", "flags", "message"),
    [
        ("tensor.concat dim(0) %a, %b : (!t, !t) -> !t", [], "dimension 1 of operand 1"),
        (
            "tensor.insert_slice %b into %a[0, 0] [%n, %n] [1, 1] : !t into !t",
            ["--check-bounds"],
            "source of another size in dimension 1",
        ),
        (
            "tensor.expand_shape %row [[0, 1]] output_shape [%n, %n] : tensor<?xf32> into !t",
            ["--check-bounds"],
            "sizes that do not make up dimension 0",
        ),
    ],
)
def test_sizes_that_disagree_at_run_time(run, op, flags, message):
    source = f"""
    !t = tensor<?x?xf32>
    func.func @f(%a: !t, %b: !t, %row: tensor<?xf32>, %n: index) -> !t {{
      %0 = {op}
      return %0 : !t
    }}"""

    def call(width):
        a, b = np.ones((4, 4), "float32"), np.ones((4, width), "float32")
        return run(source, a, b, b.ravel(), np.int64(4), flags=flags)[0]

    assert (call(4) == 1).all()
    with pytest.raises(AssertionError, match=f"error: .*{message}"):
        call(3)


@pytest.mark.parametrize("seed", range(6))
def test_arithmetic_on_widened_bytes(run, seed):
    generator = Generator(seed)
    choose, wide = generator.random.choice, np.dtype("int32")
    x = generator.argument(np.arange(-128, 128, dtype="int8"), [False])
    signed = seed % 2
    body = [f"%t0 = arith.ext{'us'[signed]}i %a0 : i8 to i32"]
    value = (x.array if signed else x.array.view("uint8")).astype(wide)
    steps = [
        ("muli", np.multiply, choose([77, 255, -100, 300])),
        ("addi", np.add, choose([128, -500, 510])),
        ("shrsi", np.right_shift, choose([3, 8])),
        ("maxsi", np.maximum, choose([0, -7])),
        ("minsi", np.minimum, 200),
    ]
    for number, (name, function, operand) in enumerate(steps):
        constant = generator.constant(operand, wide)
        body.append(f"%t{number + 1} = arith.{name} %t{number}, {constant} : i32")
        value = function(value, operand)
    body.append(f"%r = arith.trunci %t{len(steps)} : i32 to i8")
    check(run, generator, [generator.mapped([x], [dims([0])], body, value.astype("int8"))])


@pytest.mark.parametrize("cpu", [[], ["--cpu", "x86-64"], ["--cpu", "x86-64-v3"]])
def test_four_bit_weights_round_as_half_precision_does(run, cpu):
    generator = Generator(0)
    packed = generator.argument(generator.numbers.integers(-128, 128, (9, 75), "int8"), [False] * 2)
    scale, zero = (
        generator.argument(generator.numbers.normal(0, 3, 9).astype("f2"), [False]) for _ in "sz"
    )
    body = [
        f"%high = arith.shrui %a0, {generator.constant(4, packed.dtype)} : i8",
        "%real = arith.uitofp %high : i8 to f16",
        "%centred = arith.subf %real, %a2 : f16",
        "%r = arith.mulf %centred, %a1 : f16",
    ]
    nibbles = (packed.array.view("uint8") >> 4).astype("f2")
    expected = (nibbles - zero.array[:, None]) * scale.array[:, None]
    maps = [dims([0, 1]), dims([0]), dims([0])]
    check(run, generator, [generator.mapped([packed, scale, zero], maps, body, expected)], cpu)


@pytest.mark.parametrize(("shape", "dynamic"), [((37, 3, 80), False), ((9, 2, 75), True)])
def test_four_bit_weights_in_a_reduction(run, shape, dynamic):
    """Each row has one activation of 1, so its sum is one weight exactly."""
    generator, hidden = Generator(0), [dynamic, False, dynamic]
    packed = generator.argument(generator.numbers.integers(-128, 128, shape, "int8"), hidden)
    scale, zero = (
        generator.argument(generator.numbers.normal(0, 3, shape[:2]).astype("f2"), hidden[:2])
        for _ in "sz"
    )
    nibbles = np.stack([packed.array & 15, packed.array >> 4 & 15], -1).astype("f2")
    weights = (nibbles - zero.array[..., None, None]) * scale.array[..., None, None]
    body = [
        "%half = linalg.index 3 : index",
        "%byte = arith.index_cast %half : index to i8",
        f"%shift = arith.muli %byte, {generator.constant(4, packed.dtype)} : i8",
        "%moved = arith.shrui %a0, %shift : i8",
        f"%nibble = arith.andi %moved, {generator.constant(15, packed.dtype)} : i8",
        "%real = arith.uitofp %nibble : i8 to f16",
        "%centred = arith.subf %real, %a2 : f16",
        "%scaled = arith.mulf %centred, %a1 : f16",
        "%weight = arith.extf %scaled : f16 to f32",
        "%x = arith.extf %a3 : f16 to f32",
        "%product = arith.mulf %weight, %x : f32",
        "%sum = arith.addf %product, %a4 : f32",
        "linalg.yield %sum : f32",
    ]
    maps = [dims([0, 1, 2]), dims([0, 1]), dims([0, 1]), dims([1, 2, 3]), dims([0])]
    results = []
    for place in [(0, 0, 0), (1, 41, 1), (-1, -1, 0)]:
        x = np.zeros(weights.shape[1:], "f2")
        x[place] = 1
        inputs = [packed, scale, zero, generator.argument(x, [False, dynamic, False])]
        init = generator.fill(0, shape[:1], [dynamic], "float32")
        expected = weights[:, *place].astype("f4")
        results += generator.generic(4, inputs, [init], maps, body, [expected])
    check(run, generator, results)


def test_code_book(run):
    generator = Generator(0)
    packed = generator.argument(generator.numbers.integers(-128, 128, (5, 70), "int8"), [False] * 2)
    book = generator.argument(generator.numbers.normal(size=(5, 16)).astype("f2"), [False] * 2)
    body = [
        "%row = linalg.index 0 : index",
        f"%low = arith.andi %a0, {generator.constant(15, packed.dtype)} : i8",
        "%code = arith.index_cast %low : i8 to index",
        f"%r = tensor.extract {book.name}[%row, %code] : {book.type}",
    ]
    expected = np.take_along_axis(book.array, packed.array & 15, 1)
    check(run, generator, [generator.mapped([packed], [dims([0, 1])], body, expected)])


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


@pytest.mark.parametrize("rows", [1, 13])
def test_half_products_round_once_unless_strict(run, rows):
    generator = Generator(0)
    left, right = (
        generator.argument(generator.numbers.integers(0, 40, shape).astype("f2"), [False] * 2)
        for shape in [(rows, 70), (70, 21)]
    )
    init = generator.fill(3, (rows, 21), [False] * 2, "float16")
    inputs = f"{left.name}, {right.name} : {left.type}, {right.type}"
    text = f"linalg.matmul ins({inputs}) outs({init.name} : RESULT) -> RESULT"
    once = (left.array.astype("f4") @ right.array + 3).astype("f2")
    result = generator.emit(once, init.dynamic, text)
    check(run, generator, [result])
    result.array[:] = sum(
        (np.outer(a, b) for a, b in zip(left.array.T, right.array, strict=True)), 3
    )
    assert (result.array != once).any()
    check(run, generator, [result], ["--strict-fp"])


def test_bfloat_chains_round_after_each_op(run):
    source = """
    !half = tensor<?xbf16>
    func.func @f(%a: !half, %b: !half, %wide: tensor<?xf32>) -> (!half, !half) {
      %product = arith.mulf %a, %b : !half
      %sum = arith.addf %product, %a : !half
      %wins = arith.cmpf ugt, %sum, %b : !half
      %chosen = arith.select %wins, %sum, %b : tensor<?xi1>, !half
      %r = arith.divf %chosen, %a : !half
      %narrow = arith.truncf %wide : tensor<?xf32> to !half
      return %r, %narrow : !half, !half
    }"""
    random = np.random.default_rng(0)
    a = np.arange(2**16, dtype="uint16").view(ml_dtypes.bfloat16)
    b = random.permutation(a)
    low = random.choice([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], len(a))
    wide = (np.arange(2**16) << 16 | low).astype("u4")
    wide[:2] = [0x7FFFFFFF, 0xFFFFFFFF]
    results = run(source, a, b, wide.view("f4"), results=2)
    with np.errstate(all="ignore"):
        total = a * b + a
        expected = [np.where(total <= b, b, total) / a, wide.view("f4").astype(a.dtype)]
        for result, want in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result.view(a.dtype).astype("f4"), want.astype("f4"))


def test_bfloat_rounds_to_nearest_even(run):
    source = """
    func.func @f(%a: tensor<?xbf16>, %b: tensor<?xbf16>) -> tensor<?xbf16> {
      %r = arith.mulf %a, %b : tensor<?xbf16>
      return %r : tensor<?xbf16>
    }"""
    every = np.arange(2**16, dtype="uint16").view(ml_dtypes.bfloat16)
    others = np.random.default_rng(0).permutation(every)
    [result] = run(source, every, others)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            result.view(every.dtype).astype("f4"), (every * others).astype("f4")
        )


@pytest.mark.parametrize("zero_point", [3, -16384, 40_000])
def test_products_with_zero_points(run, zero_point):
    generator = Generator(0)
    left, right = (
        generator.argument(generator.numbers.integers(-128, 128, shape, "int8"), [False] * 2)
        for shape in [(13, 41), (41, 24)]
    )
    init = generator.fill(0, (13, 24), [False] * 2, "int32")
    zero = generator.constant(zero_point, init.dtype)
    expected = (left.array.astype("i4") - zero_point) @ (right.array.astype("i4") - zero_point)
    inputs = f"{left.name}, {right.name}, {zero}, {zero} : {left.type}, {right.type}, i32, i32"
    text = f"linalg.quantized_matmul ins({inputs}) outs({init.name} : RESULT) -> RESULT"
    check(run, generator, [generator.emit(expected, init.dynamic, text)])


@pytest.mark.parametrize("shapes", [[(6, 40), (240,), (4, 3, 20)], [(240,), (240,), (1, 240)]])
def test_reshapes_by_a_shape_tensor_fuse(run, pleat, shapes):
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
    assert "stage 2" not in pleat("explain", "-", input=generator.source([x])).stdout


@pytest.mark.parametrize(("length", "rows"), [(500, 12), (700, 96)], ids=["near", "far"])
def test_attention_holds_a_few_rows_of_scores(run, pleat, length, rows):
    """The longer keys do not stay in this CPU's L2."""
    source = (KERNELS / "attention.mlir").read_text().replace("512", str(length))
    flags = ["--cpu", "haswell", *THREADS]
    report = pleat("explain", "-", *flags, input=source).stdout
    assert "fusion group 2" not in report
    assert report.count(f"matrix product of <={rows} rows") == 2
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
    for cpu, prefetches in [("skylake-avx512", True), ("znver3", False)]:
        done = pleat("compile", source, "--cpu", cpu, "-o", "k.mlir", "--print-after", "schedule")
        assert ("memref.prefetch" in done.stdout + done.stderr) == prefetches


def test_a_result_whose_rows_overlap_keeps_the_order_of_its_loops(run):
    source = """
    !frames = memref<64x4xi32, strided<[1, 1]>>
    func.func @f(%signal: memref<67xi32>, %terms: memref<64x4xi32>) {
      %frames = memref.reinterpret_cast %signal to offset: [0], sizes: [64, 4], strides: [1, 1]
          : memref<67xi32> to !frames
      linalg.add ins(%terms, %frames : memref<64x4xi32>, !frames) outs(%frames : !frames)
      return
    }"""
    expected, terms = np.zeros(67, "int32"), np.arange(256, dtype="int32").reshape(64, 4)
    result, _ = run(source, expected, terms, results=2)
    for frame, row in enumerate(terms):
        expected[frame : frame + 4] += row
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("index", ["d0 + 2 - d1", "8 - d0 - d1"])
def test_an_index_that_falls_is_checked_at_both_ends(run, index):
    def call(length, outputs):
        builder = Builder()
        x = builder.argument(np.arange(length, dtype="int32"), [True])
        taps = builder.argument(np.ones(3, "int32"), [False])
        start = builder.argument(np.zeros(outputs, "int32"), [True])
        body = ["%r = arith.addi %a0, %a2 : i32", "linalg.yield %r : i32"]
        sums = 3 * np.arange(1, outputs + 1, dtype="int32")[:: 1 if index[0] == "d" else -1]
        check(run, builder, builder.generic(2, [x, taps], [start], maps, body, [sums]))

    maps = [[index], ["d1"], ["d0"]]
    call(9, 7)
    for sizes in ((8, 7), (9, 8)):
        with pytest.raises(AssertionError, match="dimension 0 of operand 0"):
            call(*sizes)


def test_a_gather_that_asks_for_a_size_is_vectorized(run, pleat):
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
    assert "lanes along" in pleat("explain", "-", input=builder.source(results)).stdout


ATOMICS = """
func.func @f(%terms: memref<300000xELEMENT>, %total: memref<ELEMENT>) {
  scf.forall (%i) in (300000) {
    %term = memref.load %terms[%i] : memref<300000xELEMENT>
    %old = memref.atomic_rmw KIND %term, %total[] : (ELEMENT, memref<ELEMENT>) -> ELEMENT
  }
  return
}"""


def test_atomic_updates_get_threads_only_if_they_commute(run, pleat, tmp_path):
    terms = np.random.default_rng(0).normal(size=300_000).astype("f4")
    source = ATOMICS.replace("ELEMENT", "f32").replace("KIND", "addf")
    _, total = run(source, terms, np.float32(0), results=2, flags=THREADS)
    assert total == np.cumsum(terms)[-1]
    source = ATOMICS.replace("ELEMENT", "i32").replace("KIND", "addi")
    pleat("compile", "-", "-o", "f.ll", *THREADS, input=source)
    assert "GOMP_parallel" in (tmp_path / "f.ll").read_text()


def test_a_recursion_keeps_freed_buffers_off_the_stack(run):
    source = """
    func.func private @count(%n: index) -> index {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c512 = arith.constant 512 : index
      %table = memref.alloc() : memref<512xi64>
      scf.for %i = %c0 to %c512 step %c1 {
        %word = arith.index_cast %i : index to i64
        memref.store %word, %table[%i] : memref<512xi64>
      }
      %place = arith.remui %n, %c512 : index
      %found = memref.load %table[%place] : memref<512xi64>
      memref.dealloc %table : memref<512xi64>
      %term = arith.index_cast %found : i64 to index
      %goes_on = arith.cmpi ne, %n, %c0 : index
      %r = scf.if %goes_on -> index {
        %next = arith.subi %n, %c1 : index
        %rest = func.call @count(%next) : (index) -> index
        %gap = arith.subi %term, %rest : index
        scf.yield %gap : index
      } else {
        scf.yield %c0 : index
      }
      return %r : index
    }
    func.func @main(%n: index) -> index {
      %r = func.call @count(%n) : (index) -> index
      return %r : index
    }"""
    terms = np.arange(200_000, 0, -1) % 512
    assert run(source, np.int64(len(terms))) == [terms[::2].sum() - terms[1::2].sum()]
