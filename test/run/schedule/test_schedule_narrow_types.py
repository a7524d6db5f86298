"""The scheduler on bytes, 4-bit weights, f16 and bf16."""

import ml_dtypes
import numpy as np
import pytest
from support.schedule_cases import check
from support.tensor_programs import Generator, dims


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
