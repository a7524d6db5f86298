"""By default a program gives its value or an error, and most of its checks cost nothing."""

import itertools
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.sampling import IS_EXHAUSTIVE, rarely

from checking.check_cases import CASES, MIN32, PRELUDE, Case, count, ints, mapped
from checking.index_programs import FaultError, Program

SEEDS = range(2000 if IS_EXHAUSTIVE else 60)


@pytest.fixture(scope="module")
def package(python_package):
    import pleat

    return pleat


@pytest.fixture(scope="module")
def compiled(package):
    return package.compile(PRELUDE + "".join(case.source(name) for name, case in CASES.items()))


@pytest.mark.parametrize("name", CASES)
def test_a_call_gives_its_value_or_a_located_error(package, compiled, name):
    function = getattr(compiled, name)
    for *arguments, outcome in CASES[name].calls:
        if isinstance(outcome, str):
            with pytest.raises((package.Error, MemoryError), match=rf":\d+:\d+: .*{outcome}"):
                function(*arguments)
        else:
            assert_array_equal(function(*arguments), outcome)


def test_a_nest_fails_just_if_one_of_its_iterations_would(package):
    programs = {f"f{seed}": Program(seed) for seed in SEEDS}
    module = package.compile("".join(each.source for each in programs.values()), threads=1)
    outcomes = set()
    for (name, program), size, a, b in itertools.product(
        programs.items(), [0, 3, 8], [-2, 0, 1, 3, 8], [-1, 0, 2, 5]
    ):
        x = 3 ** np.arange(size)
        try:
            expected = program(x, a, b)
        except FaultError:
            expected = None
        try:
            actual = getattr(module, name)(x, a, b)
        except package.KernelError:
            actual = None
        assert actual == expected, f"{size} elements, {a}, {b}\n{program.source}"
        outcomes.add(expected is None)
    assert outcomes == {True, False}


def test_a_long_row_of_checks_stops_at_the_first_that_fails(package):
    steps = [
        f"""%k{k} = arith.constant {k} : index
        %n{k} = memref.load %at[%k{k}] : memref<100xi32>
        %i{k} = arith.index_cast %n{k} : i32 to index
        %q{k} = arith.divui %all, %n{k} : i32
        memref.store %q{k}, %out[%i{k}] : memref<?xi32>\n"""
        for k in range(100)
    ]
    scatter = package.compile(f"""func.func @f(%at: memref<100xi32>, %out: memref<?xi32>) {{
        %all = arith.constant 1000 : i32
        {"".join(steps)} return }}""")
    for bad, fault in [(0, "divides by zero"), (110, "out of range"), (1 << 30, "out of range")]:
        at, out = count(100) + 1, np.zeros(120, "int32")
        at[60], at[62] = bad, -1
        with pytest.raises(package.KernelError, match=rf":30[67]:\d+: .*{fault}"):
            scatter(at, out[:101])
        assert_array_equal(out, [0, *(1000 // at[:60]), *[0] * 59])


def test_undefined_indices_stay_in_range(package):
    module = package.compile("""
    func.func @unset(%x: memref<8xi32>) -> i32 {
      %place = memref.alloca() : memref<index>
      %at = memref.load %place[] : memref<index>
      %r = memref.load %x[%at] : memref<8xi32>
      return %r : i32
    }
    func.func @converted(%x: memref<256xi32>) -> i32 {
      %huge = arith.constant 1.0e9 : f32
      %byte = arith.fptoui %huge : f32 to i8
      %at = arith.index_castui %byte : i8 to index
      %r = memref.load %x[%at] : memref<256xi32>
      return %r : i32
    }""")
    sevens = np.full(256, 7, "int32")
    assert module.converted(sevens) == 7
    try:
        assert module.unset(sevens[:8]) == 7
    except package.KernelError as error:
        assert "out of range" in str(error)


def test_shapes_read_no_data_for_a_check(package, compiled):
    assert compiled.lookup.shapes(count(2), ints(5, 5, 5), count(3)) == ((3,),)
    assert compiled.divsi.shapes(count(3), count(3)) == ((3,),)


def test_checks_can_be_turned_off(package):
    source = """func.func @f(%x: memref<?xi32>, %i: index) -> i32 {
      %r = memref.load %x[%i] : memref<?xi32>
      return %r : i32
    }"""
    assert package.compile(source, check_bounds=False)(count(8)[:4], 6) == 6


TILES = """%n = tensor.dim %x, %c0 : !t
%c8 = arith.constant 8 : index
%r = scf.for %i = %c0 to %n step %c8 iter_args(%t = %x) -> !t {
  %size = affine.min affine_map<(i)[n] -> (8, n - i)>(%i)[%n]
  %tile = tensor.extract_slice %t[%i] [%size] [1] : !t to !t
  %twice = arith.addi %tile, %tile : !t
  %next = tensor.insert_slice %twice into %t[%i] [%size] [1] : !t into !t
  scf.yield %next : !t
}"""
SHIFT = """%n = tensor.dim %x, %c0 : !t
%r = affine.for %i = 0 to %n iter_args(%t = %out) -> !t {
  %inner = arith.cmpi sgt, %i, %c0 : index
  %next = scf.if %inner -> !t {
    %before = arith.subi %i, %c1 : index
    %v = tensor.extract %x[%before] : !t
    %stored = tensor.insert %v into %t[%i] : !t
    scf.yield %stored : !t
  } else {
    scf.yield %t : !t
  }
  scf.yield %next : !t
}""".replace("scf.yield %next", "affine.yield %next")


def lookup(size, index):
    body = f"{index}\n%y = tensor.extract %table[%at] : tensor<{size}xi32>"
    return Case(f"%table: tensor<{size}xi32>, %out: !t", "!t", mapped(["%out"], "#id", body), [])


def narrowed(op, constant):
    return f"""%k = arith.constant {constant} : i32
    %small = arith.{op} %oute, %k : i32
    %at = arith.index_cast %small : i32 to index"""


@pytest.mark.parametrize(
    ("case", "outside", "inside"),
    [
        (Case("%x: !t", "!t", TILES, []), 0, 0),
        (Case("%x: !t, %out: !t", "!t", SHIFT, []), 1, 0),
        (lookup(16, narrowed("andi", 15)), 0, 0),
        (lookup(15, narrowed("andi", 15)), 0, 1),
        (lookup(10, narrowed("remui", 10)), 0, 0),
        (lookup(10, narrowed("remsi", 10)), 0, 1),
        (lookup(16, narrowed("shrui", 28)), 0, 0),
        (lookup(9, narrowed("minui", 8)), 0, 0),
        (
            lookup(
                256, "%b = arith.trunci %oute : i32 to i8 %at = arith.index_castui %b : i8 to index"
            ),
            0,
            0,
        ),
        (lookup("?", "%i = linalg.index 0 : index %at = arith.addi %i, %i : index"), 1, 0),
    ],
)
def test_checks_are_proved_or_leave_their_loops(pleat, case, outside, inside):
    source = PRELUDE + case.source("f")
    loaded = pleat("compile", "-", "-o", "f.mlir", "--print-after=load", input=source).stderr
    entry = re.search(r"func.func @f.entry.*?\n  }", loaded, re.DOTALL)[0]
    depths = [len(indent) for indent in re.findall(r"^( +)cf.assert", entry, re.MULTILINE)]
    assert (depths.count(4), len(depths)) == (outside, outside + inside), entry


def test_a_checked_gather_stays_fused_and_vectorized(pleat):
    case = CASES["shifted_lookup"]
    source = PRELUDE + case.source("f").replace(
        "return %r", "%s = arith.addi %r, %x : !t return %s"
    )
    flags = ["--cpu=x86-64-v3", "--threads=1", "--print-after=schedule"]
    scheduled = pleat("compile", "-", "-o", "f.mlir", *flags, input=source).stderr
    assert "vector.gather" in scheduled
    assert "vector.reduction <and>" in scheduled
    assert "memref.alloc" not in scheduled.split("@f.entry")[1].split("func.func")[0]


def fits_a_device(call):
    return all(not isinstance(each, int) or MIN32 <= each < 2**31 for each in call[:-1])


@pytest.mark.parametrize(
    "name", ["lookup", "reinterpret", *rarely(*sorted(CASES.keys() - {"lookup", "reinterpret"}))]
)
def test_a_device_checks_the_same(run_on_device, name):
    source = PRELUDE + CASES[name].source("f")
    for *arguments, outcome in filter(fits_a_device, CASES[name].calls):
        if isinstance(outcome, str):
            with pytest.raises(AssertionError, match=f"error: .*{outcome}"):
                run_on_device(source, *arguments)
        else:
            assert_array_equal(run_on_device(source, *arguments)[0], outcome)


WRAPS = "32 bits"
WIDE = {
    "product": (
        """%a = arith.index_cast %xe : i32 to index
        %square = arith.muli %a, %a : index
        %k = arith.constant 1000 : index
        %rest = arith.remsi %square, %k : index
        %y = arith.index_cast %rest : index to i32""",
        [(ints(46340, -46340), [600, 600]), (ints(1, 46341), WRAPS)],
    ),
    "low_bits": (
        """%a = arith.index_cast %xe : i32 to index
        %k = arith.constant 2654435761 : index
        %hash = arith.muli %a, %k : index
        %mask = arith.constant 255 : index
        %low = arith.andi %hash, %mask : index
        %half = arith.shrui %low, %c1 : index
        %y = arith.index_cast %half : index to i32""",
        [(ints(77777), [77777 * 2654435761 % 256 // 2])],
    ),
    "unsigned": (
        """%a = arith.index_cast %xe : i32 to index
        %half = arith.shrui %a, %c1 : index
        %y = arith.index_cast %half : index to i32""",
        [(ints(6), [3]), (ints(-2), WRAPS)],
    ),
    "cast": (
        """%a = arith.extsi %xe : i32 to i64
        %square = arith.muli %a, %a : i64
        %at = arith.index_cast %square : i64 to index
        %y = tensor.extract %out[%at] : !t""",
        [(ints(1, 0), [0, 1]), (ints(65536), WRAPS)],
    ),
}


@pytest.mark.parametrize("name", WIDE)
def test_an_index_that_would_wrap_on_a_device_is_an_error(run_on_device, name):
    body, calls = WIDE[name]
    source = PRELUDE + Case("%x: !t, %out: !t", "!t", mapped(["%x"], "#id", body), []).source("f")
    for x, outcome in calls:
        if isinstance(outcome, str):
            with pytest.raises(AssertionError, match=f"error: .*{outcome}"):
                run_on_device(source, x, x)
        else:
            assert_array_equal(run_on_device(source, x, x)[0], outcome)


@pytest.mark.parametrize(
    ("result", "body"),
    [
        ("index", "%k = arith.constant 4294967296 : index %r = arith.addi %k, %c1 : index"),
        ("index", "%r = arith.constant 9223372036854775807 : index"),
        ("tensor<2xindex>", "%r = arith.constant dense<4294967295> : tensor<2xindex>"),
    ],
)
def test_a_wide_constant_is_never_cut_short_on_a_device(run_on_device, result, body):
    with pytest.raises(AssertionError, match=f"error: .*{WRAPS}"):
        run_on_device(Case("", result, body, []).source("f"))


def test_indices_in_an_argument_must_fit_a_device(run_on_device):
    source = """func.func @f(%x: tensor<?xindex>) -> tensor<?xindex> {
      %r = arith.addi %x, %x : tensor<?xindex>
      return %r : tensor<?xindex>
    }"""
    assert_array_equal(run_on_device(source, np.int64([-3, 5]))[0], [-6, 10])
    for wide in [1 << 32, 1 << 30]:
        with pytest.raises(AssertionError, match=WRAPS):
            run_on_device(source, np.int64([0] * 200 + [wide]))
