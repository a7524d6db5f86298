"""The reference interpreter, against NumPy and the recorded output of stock MLIR."""

import subprocess
from fractions import Fraction

import numpy as np
import pytest
from dialects import test_compute_language as language
from numerics import test_math, test_small_floats
from programs import test_programs, test_reports
from support import scalable_ops
from support.interpreter import Interpreter
from support.scalable_builder import Module
from support.scalable_movements import add_movement
from support.vector_ops import GROUPS
from vectors import test_registers


@pytest.fixture(scope="module")
def interpreter(build, tmp_path_factory):
    with Interpreter(build, tmp_path_factory.mktemp("reference")) as running:
        yield running


def function(arguments, results, body):
    numbers = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(5))
    return f"func.func @f({arguments}) -> ({results}) {{\n{numbers}{body}\n}}"


def numbers_of(output, dtype):
    values = np.frombuffer(bytes.fromhex(output["hex"]), dtype)
    bounds = np.frombuffer(bytes.fromhex(output["bounds"] or "00" * 8 * values.size))
    return values, bounds


def test_every_op_has_semantics(build):
    command = [build / "bin" / "pleat-reference", "--list-ops"]
    listed = subprocess.run(command, text=True, capture_output=True, check=True).stdout.split("\n")
    assert {"affine.dma_start yes", "compute.matmul yes", "kernel.group yes"} < set(listed)
    assert len(listed) > 450
    assert [line for line in listed if line.endswith(" no")] == []


# The compiler's own tests hold values from NumPy. These run them with the interpreter in its place.


@pytest.mark.parametrize(("given", "expect", "source"), list(test_programs.read_cases()))
def test_programs_of_each_dialect(interpreter, given, expect, source):
    test_programs.test_program(interpreter.run, given, expect, source)


@pytest.mark.parametrize("group", GROUPS)
def test_vector_ops(interpreter, group):
    test_registers.check_values(interpreter.run, GROUPS[group], ())


@pytest.mark.parametrize("vscale", [1, 4])
def test_scalable_vectors(interpreter, vscale):
    module = Module()
    for seed, op in enumerate(scalable_ops.OPS * 3):
        add_movement(module, seed)
        scalable_ops.add_op(module, op, seed // len(scalable_ops.OPS), seed)
    (output,) = interpreter.run(module.text(), module.input(), entry="programs", vscale=vscale)
    assert [program.title for program in module.failures(output.view(np.uint8))] == []


@pytest.mark.parametrize("name", test_small_floats.FORMATS)
def test_small_formats(interpreter, name):
    test_small_floats.test_every_value_and_every_tie(interpreter.run, name)


def test_roundings_and_integer_math(interpreter):
    test_small_floats.test_directed_rounding(interpreter.run)
    test_math.test_integer_ops(interpreter.run, 8)
    test_math.test_f16_fma_rounds_once(interpreter.run)
    test_math.test_fpowi_keeps_every_bit_of_its_exponent(interpreter.run, "f64", 64, ())


def test_definitions_of_compute(build, tmp_path):
    cases = [
        *(*language.ELEMENTWISE, *language.INTEGERS, *language.COMPLEX, *language.REDUCTIONS),
        *(*language.INDICES, *language.IRREGULAR, *language.BEYOND_LINALG),
    ]
    source = language.write_program(cases, tmp_path / "ops.yaml")
    inputs = [array for _, arrays, _ in cases for array in arrays]
    with Interpreter(build, tmp_path, [tmp_path / "ops.yaml"]) as interpreter:
        results = interpreter.run(source, *inputs, results=len(cases))
    for (op, _, expected), result in zip(cases, results, strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, err_msg=op)


# That one multiplies 400 million pairs.
@pytest.mark.parametrize(
    "name", sorted({case["file"] for case in test_reports.CASES} - {"matmul-odd-sizes.mlir"})
)
def test_recorded_output(interpreter, name):
    source = test_reports.REPORTS / name
    entry = next(case["entry"] for case in test_reports.CASES if case["file"] == name)
    reply = interpreter.ask(source.read_text(), entry=entry, vscale=2)
    assert reply["status"] == "ok", reply["message"]
    text, numbers = test_reports.split_numbers(reply["printed"])
    wanted_text, wanted = test_reports.split_numbers(source.with_suffix(".expected").read_text())
    assert text == wanted_text
    assert numbers == pytest.approx(wanted, rel=1e-5, abs=1e-12, nan_ok=True)


@pytest.mark.parametrize("bits", [7, 64, 200])
def test_integers_of_any_width(interpreter, bits):
    def signed(number):
        return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)

    a, b = signed(-(3**150)), 5 + 2 ** (bits // 2)
    wanted = {
        "muli": a * b,
        "subi": a - b,
        "divsi": int(Fraction(a, b)),
        "floordivsi": a // b,
        "ceildivsi": -(-a // b),
        "remsi": a - int(Fraction(a, b)) * b,
        "remui": a % 2**bits % b,
        "ceildivui": -(-(a % 2**bits) // b),
    }
    body = f"%a = arith.constant {a} : i{bits}\n%b = arith.constant {b} : i{bits}\n"
    for op in wanted:
        body += f"%{op} = arith.{op} %a, %b : i{bits}\nvector.print %{op} : i{bits}\n"
    printed = interpreter.ask(function("", "", body + "return"))["printed"]
    assert list(map(int, printed.split())) == [signed(number) for number in wanted.values()]


@pytest.mark.parametrize("name", ["exp", "expm1", "log1p", "sin", "cos", "tan", "tanh", "cbrt"])
def test_math_functions_are_rounded_from_a_higher_precision(interpreter, name):
    x = np.random.default_rng(0).uniform(-0.9, 30, 500).astype(np.float32)
    t = "tensor<500xf32>"
    source = function(f"%x: {t}", t, f"%r = math.{name} %x : {t}\nreturn %r : {t}")
    values, bounds = numbers_of(interpreter.ask(source, x)["outputs"][0], np.float32)
    np.testing.assert_array_equal(values, getattr(np, name)(x.astype(np.float64)).astype("f"))
    assert np.all((bounds >= 4 * abs(np.spacing(values))) & (bounds < 10 * abs(np.spacing(values))))


@pytest.mark.parametrize(("fmr", "m", "r"), [("F_2_3", 2, 3), ("F_4_3", 4, 3), ("F_2_5", 2, 5)])
def test_winograd_gives_a_convolution(interpreter, fmr, m, r):
    n = m + r - 1
    image, kernel = f"tensor<1x{n + m}x{n}x1xf64>", f"tensor<1x{r}x{r}x1xf64>"
    taps, tiles = f"tensor<{n}x{n}x1x1xf64>", f"tensor<{n}x{n}x2x1x1x1xf64>"
    result = f"tensor<1x{2 * m}x{m}x1xf64>"
    body = f"""%e = tensor.empty() : {taps}
      %t = tensor.empty() : {tiles}
      %u = linalg.winograd_filter_transform fmr({fmr}) ins(%w : {kernel}) outs(%e : {taps})
          -> {taps}
      %v = linalg.winograd_input_transform fmr({fmr}) ins(%x : {image}) outs(%t : {tiles})
          -> {tiles}
      %b = linalg.broadcast ins(%u : {taps}) outs(%t : {tiles}) dimensions = [2, 3]
      %p = arith.mulf %b, %v : {tiles}
      %one = arith.constant dense<1.0> : {result}
      %r = linalg.winograd_output_transform fmr({fmr}) ins(%p : {tiles}) outs(%one : {result})
          -> {result}
      return %r : {result}"""
    random = np.random.default_rng(0)
    x, w = random.uniform(-1, 1, (1, n + m, n, 1)), random.uniform(-1, 1, (1, r, r, 1))
    (got,) = interpreter.run(function(f"%x: {image}, %w: {kernel}", result, body), x, w)
    windows = np.lib.stride_tricks.sliding_window_view(x[0, :, :, 0], (r, r))
    wanted = 1 + np.einsum("ijkl,kl", windows, w[0, :, :, 0])
    np.testing.assert_allclose(got[0, :, :, 0], wanted, atol=1e-5)


BUFFER = "%m = memref.alloc() : memref<4xi32>\n"
LOAD = "%v = memref.load %m[%c1] : memref<4xi32>\n"
FREE = "memref.dealloc %m : memref<4xi32>\n"
FAULTS = [
    (BUFFER + "%v = memref.load %m[%c4] : memref<4xi32>", "undefined", "reaches [4] in sizes [4]"),
    (BUFFER + "%v = vector.load %m[%c1] : memref<4xi32>, vector<4xi32>", "undefined", "of range"),
    (
        BUFFER + "%s = memref.subview %m[%c2] [3] [1] : memref<4xi32> to "
        "memref<3xi32, strided<[1], offset: ?>>",
        "undefined",
        "takes 2 to 4",
    ),
    (
        "%a = memref.alloc(%c2) : memref<?xi8>\n%b = memref.alloc(%c3) : memref<?xi8>\n"
        "memref.copy %a, %b : memref<?xi8> to memref<?xi8>",
        "undefined",
        "sizes [2] where it needs [3]",
    ),
    (
        "%a = tensor.empty(%c2) : tensor<?xi8>\n%b = tensor.cast %a : tensor<?xi8> to tensor<3xi8>",
        "undefined",
        "gives sizes [2]",
    ),
    ("%v = arith.remui %c1, %c0 : index", "undefined", "divides by zero"),
    (
        "%a = arith.constant -128 : i8\n%b = arith.constant -1 : i8\n%v = arith.divsi %a, %b : i8",
        "undefined",
        "overflows",
    ),
    ("%z = arith.subi %c1, %c1 : index\nscf.for %i = %c0 to %c1 step %z {}", "undefined", "step"),
    (BUFFER + FREE + LOAD, "misuse", "after it was freed"),
    (BUFFER + FREE + FREE, "misuse", "already freed"),
    (
        "%m = memref.alloca_scope -> memref<4xi32> { %a = memref.alloca() : memref<4xi32>\n"
        "memref.alloca_scope.return %a : memref<4xi32> }\n" + LOAD,
        "misuse",
        "after its scope",
    ),
    (
        BUFFER + LOAD + "%b = arith.trunci %v : i32 to i1\nscf.if %b {}",
        "unknown",
        "'memref.load' read it before anything had written it",
    ),
    (
        "%a = arith.constant 100 : i8\n%s = arith.addi %a, %a overflow<nsw> : i8\n"
        "%v = arith.divui %a, %s : i8",
        "unknown",
        "divides by poison",
    ),
    ('%no = arith.constant false\ncf.assert %no, "never"', "assertion", "fails: never"),
    ("%v = llvm.mlir.constant(1 : i32) : i32", "unsupported", "the llvm dialect"),
    ("%v = tensor.empty() : tensor<99999999999xi8>", "unsupported", "cannot hold"),
    ("func.call @f() : () -> ()", "unsupported", "nests more than"),
]


@pytest.mark.parametrize(("body", "status", "message"), FAULTS, ids=[f[2] for f in FAULTS])
def test_faults(interpreter, body, status, message):
    reply = interpreter.ask(function("", "", body + "\nreturn"))
    assert reply["status"] == status
    assert message in reply["message"]
    assert reply["message"].startswith(f"source:{7 + body.strip().count(chr(10))}:")


def test_unknown_lanes_matter_only_where_they_are_observed(interpreter):
    body = """%m = memref.alloc() : memref<4xi32>
      %nine = arith.constant 9 : i32
      memref.store %nine, %m[%c0] : memref<4xi32>
      memref.store %nine, %m[%c1] : memref<4xi32>
      %v = vector.load %m[%c0] : memref<4xi32>, vector<4xi32>
      %by = arith.constant dense<[1, 32, 1, 1]> : vector<4xi32>
      %s = arith.shli %v, %by : vector<4xi32>
      %keep = arith.constant dense<[true, true, true, false]> : vector<4xi1>
      %r = arith.select %keep, %s, %by : vector<4xi1>, vector<4xi32>
      return %r : vector<4xi32>"""
    (output,) = interpreter.ask(function("", "vector<4xi32>", body))["outputs"]
    values, bounds = numbers_of(output, np.int32)
    assert (list(values[[0, 3]]), list(bounds)) == ([18, 1], [0, np.inf, np.inf, 0])
    assert output["undefined"] == 2


def test_each_use_of_a_to_tensor_sees_the_buffer(interpreter):
    body = """%m = memref.alloc() : memref<1xindex>
      %t = bufferization.to_tensor %m : memref<1xindex> to tensor<1xindex>
      memref.store %c2, %m[%c0] : memref<1xindex>
      %early = arith.addi %t, %t : tensor<1xindex>
      memref.store %c3, %m[%c0] : memref<1xindex>
      memref.dealloc %m : memref<1xindex>
      return %early, %t : tensor<1xindex>, tensor<1xindex>"""
    source = function("", "tensor<1xindex>, tensor<1xindex>", body)
    np.testing.assert_array_equal(interpreter.run(source, results=2), [[4], [3]])


def test_updates_in_a_loop_copy_nothing(interpreter):
    """A copy for each would move 10^11 elements."""
    t = "tensor<4000000xindex>"
    body = f"""%n = arith.constant 50000 : index
      %start = tensor.splat %c1 : {t}
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %start) -> {t} {{
        %odd = arith.index_cast %i : index to i1
        %next = scf.if %odd -> {t} {{
          %u = func.call @put(%t, %i) : ({t}, index) -> {t}
          scf.yield %u : {t}
        }} else {{
          scf.yield %t : {t}
        }}
        scf.yield %next : {t}
      }}
      %new = tensor.extract %r[%c3] : {t}
      %old = tensor.extract %start[%c3] : {t}
      return %new, %old : index, index"""
    put = f"""func.func private @put(%t: {t}, %i: index) -> {t} {{
      cf.br ^next
    ^next:
      %u = tensor.insert %i into %t[%i] : {t}
      return %u : {t}
    }}"""
    assert interpreter.run(function("", "index, index", body) + put, results=2) == [3, 1]


DOT = function(
    "%x: tensor<?xf32>, %y: tensor<?xf32>",
    "tensor<f32>",
    """%zero = arith.constant dense<0.0> : tensor<f32>
    %r = linalg.dot ins(%x, %y : tensor<?xf32>, tensor<?xf32>) outs(%zero : tensor<f32>)
        -> tensor<f32>
    return %r : tensor<f32>""",
)


def dot_with_bound(interpreter, x, y, **keys):
    values, bounds = numbers_of(interpreter.ask(DOT, x, y, **keys)["outputs"][0], np.float32)
    return values[0], bounds[0]


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_of_a_sum_holds_for_any_order(interpreter, seed):
    """The terms cancel in the source's order, and in no other."""
    random = np.random.default_rng(seed)
    x = np.repeat(random.uniform(1, 2, 100) * 10.0 ** random.integers(0, 2 * seed + 1, 100), 2)
    x, y = x.astype("f"), np.tile(np.float32([0.7, -0.7]), 100)
    value, bound = dot_with_bound(interpreter, x, y)
    assert value == 0
    terms = x * y
    orders = [np.sort(terms), terms[np.argsort(abs(terms))], random.permutation(terms)]
    sums = [np.cumsum(order)[-1] for order in orders] + [terms.reshape(-1, 8).sum(0).sum()]
    assert 0 < max(map(abs, sums)) <= bound


def test_the_bound_of_a_sum_is_far_less_than_one_term(interpreter):
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 256)).astype("f")
    value, bound = dot_with_bound(interpreter, x, y)
    assert 0 < bound < 0.002
    assert interpreter.ask(DOT, x, y, actual=[np.dot(x, y)])["differences"] == []
    (difference,) = interpreter.ask(DOT, x, y, actual=[np.dot(x[1:], y[1:])])["differences"]
    assert "but should be" in difference["message"]
    assert dot_with_bound(interpreter, x, y, strict_fp=True) == (np.cumsum(x * y)[-1], 0)
    assert value == np.cumsum(x * y)[-1]


def test_sums_that_no_order_rounds_are_exact(interpreter):
    x, y = np.random.default_rng(0).integers(-50, 50, (2, 3000)).astype("f")
    assert dot_with_bound(interpreter, x, y / 8) == (np.dot(x, y) / 8, 0)
    assert dot_with_bound(interpreter, x * 1001, y)[1] > 0


def test_what_a_rounding_decides_has_no_bound(interpreter):
    body = """%e = math.exp %x : f32
      %same = arith.cmpf ogt, %e, %y : f32
      %far = arith.cmpf ogt, %e, %x : f32
      %r = arith.select %same, %e, %y : f32
      scf.if %same {}
      return %same, %far, %r : i1, i1, f32"""
    source = function("%x: f32, %y: f32", "i1, i1, f32", body)
    reply = interpreter.ask(source, np.float32(1), np.float32(np.e))
    assert [output["unbounded"] for output in reply["outputs"]] == [1, 0, 0]
    assert numbers_of(reply["outputs"][2], np.float32)[1] < 1e-5
    assert reply["fragile"]
