"""Vectors in registers: values on each target, the bounds of accesses, and the reports."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.c_calls import beside_guard_page
from support.vector_ops import GROUPS

CHECK = Path(__file__).parents[3] / "benchmarks" / "movement" / "check.py"
NEON = ("--target", "aarch64-neon")
TARGETS = {"native": (), "sse2": ("--target", "x86-64"), "neon": NEON}


def call_all(cases):
    """One program whose entry calls every case."""
    types = [spelled for case in cases for spelled in case.arguments]
    names = iter(f"%x{number}" for number in range(len(types)))
    calls = [
        f"%y{number} = call @case{number}({', '.join(next(names) for _ in case.arguments)})"
        f" : ({', '.join(case.arguments)}) -> {case.result}"
        for number, case in enumerate(cases)
    ]
    parameters = ", ".join(f"%x{number}: {spelled}" for number, spelled in enumerate(types))
    results = ", ".join(case.result for case in cases)
    return "\n".join(
        [
            *(case.function(f"case{number}") for number, case in enumerate(cases)),
            f"func.func @f({parameters}) -> ({results}) {{",
            *calls,
            f"return {', '.join(f'%y{number}' for number in range(len(cases)))} : {results}\n}}",
        ]
    )


def check_values(run, cases, flags):
    rng = np.random.default_rng(0)
    inputs = [case.draw(rng) for case in cases]
    arrays = [array for some in inputs for array in some]
    results = run(call_all(cases), *arrays, results=len(cases), flags=("--verify-each", *flags))
    for case, some, result in zip(cases, inputs, results, strict=True):
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(result, case.expect(*some), case.function("case"))


@pytest.mark.parametrize("group", GROUPS)
def test_ops_on_this_machine(run, group):
    check_values(run, GROUPS[group], ())


@pytest.mark.parametrize("target", ["sse2", "neon"])
@pytest.mark.parametrize("group", ["reductions", "memory", "widths", "movement", "shuffles"])
def test_ops_on_other_machines(run, group, target):
    check_values(run, GROUPS[group], TARGETS[target])


@pytest.mark.parametrize(
    ("options", "bits"), [("target=aarch64-neon", 128), ("cpu=znver3", 256), ("cpu=x86-64-v4", 512)]
)
def test_only_registers_are_left(build, options, bits):
    cases = [case for cases in GROUPS.values() for case in cases]
    source = "\n".join(case.function(f"case{number}") for number, case in enumerate(cases))
    command = [build / "bin" / "pleat-opt", f"--pleat-lower-to-registers={options}"]
    done = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    assert not re.search(r"\b(lanes|registers)\.\w+", done.stdout)
    # NEON loads and stores up to four registers of records at once.
    most = 4 * bits if "neon" in options else bits
    for spelled in set(re.findall(r"(?<![x<])vector<(\w+)>", done.stdout)):
        lanes, width = re.fullmatch(r"(\d+)x(?:[if](\d+)|index)", spelled).groups()
        assert int(lanes) * int(width or 64) <= most, spelled


def test_strict_sums_keep_their_order(run):
    source = """func.func @f(%a: vector<3x21xf32>, %b: vector<3xf32>) -> vector<3xf32> {
      %r = vector.multi_reduction <add>, %a, %b [1] : vector<3x21xf32> to vector<3xf32>
      return %r : vector<3xf32>
    }"""
    rng = np.random.default_rng(0)
    terms = (rng.normal(size=(3, 22)) * 10.0 ** rng.integers(0, 6, (3, 22))).astype(np.float32)
    [sums] = run(source, terms[:, 1:], terms[:, 0], flags=["--strict-fp"])
    np.testing.assert_array_equal(sums, np.cumsum(terms, 1)[:, -1])


def test_random_programs_on_neon(build):
    command = [sys.executable, "-B", CHECK, "correct", "--compiler", "pleat", *NEON]
    command += ["--suite", "random", "--count", "8", "--seed", "4", "--bin", build / "bin"]
    output = subprocess.run(command, text=True, capture_output=True, check=True).stdout
    assert output.endswith("8/8 (100.0%)\n"), output


def relayout(name, rows, columns, element, order):
    """A function that loads a matrix, doubles it, permutes it and stores it."""
    shape = (rows, columns)
    source = f"{rows}x{columns}x{element}"
    result = f"{shape[order[0]]}x{shape[order[1]]}x{element}"
    return f"""func.func @{name}(%in: memref<{source}>, %out: memref<{result}>) {{
      %c0 = arith.constant 0 : index
      %v = vector.load %in[%c0, %c0] : memref<{source}>, vector<{source}>
      %t = vector.transpose %v, {list(order)} : vector<{source}> to vector<{result}>
      %r = arith.addi %t, %t : vector<{result}>
      vector.store %r, %out[%c0, %c0] : memref<{result}>, vector<{result}>
      return
    }}"""


def test_odd_sizes_touch_nothing_outside(pleat, tmp_path):
    shapes = [(1, 3), (1, 13), (2, 3), (3, 5), (5, 7), (13, 2), (3, 19), (9, 9)]
    cases = [
        (*shape, bits, order) for shape in shapes for bits in (8, 32) for order in ((0, 1), (1, 0))
    ]
    source = "\n".join(
        relayout(f"f{number}", rows, columns, f"i{bits}", order)
        for number, (rows, columns, bits, order) in enumerate(cases)
    )
    pleat("compile", "-", "-o", "odd.o", input=source)
    subprocess.run(["gcc", "-shared", "odd.o", "-o", "odd.so"], cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "odd.so"))
    for number, (rows, columns, bits, order) in enumerate(cases):
        for at_end in (False, True):
            matrix = beside_guard_page(f"int{bits}", (rows, columns), at_end)
            matrix.flat = np.arange(matrix.size) - 40
            result = beside_guard_page(matrix.dtype, matrix.transpose(order).shape, at_end)
            library[f"f{number}"](*(ctypes.c_void_p(x.ctypes.data) for x in (matrix, result)))
            np.testing.assert_array_equal(result, 2 * matrix.transpose(order))


@pytest.mark.parametrize(
    ("rows", "columns", "element", "flags", "pattern", "count"),
    [
        (8, 8, "i32", ("--cpu", "znver3"), r"unpck|shuf|insertps|pinsr", 16),
        (1, 13, "i32", ("--cpu", "znver3"), r"vpaddd", 2),
        (16, 16, "i32", ("--cpu", "skylake-avx512"), r"\bvpinsr|\bvpextr|\binsertps", 0),
        (16, 3, "i8", NEON, r"\bld3\b", 1),
        (4, 16, "i8", NEON, r"\bst4\b", 1),
    ],
)
def test_instructions(pleat, tmp_path, rows, columns, element, flags, pattern, count):
    pleat("compile", "-", "-o", "f.s", *flags, input=relayout("f", rows, columns, element, (1, 0)))
    body = re.search(r"^f:.*?\.size\s+f,", (tmp_path / "f.s").read_text(), re.M | re.S)[0]
    assert len(re.findall(pattern, body)) == count, body


def test_small_floats_pass_through_fences(pleat):
    source = """!m = memref<17x17xf8E5M2>
    !v = vector<16x16xf8E5M2>
    func.func private @turn(%a: !m, %b: !m) attributes {llvm.emit_c_interface} {
      %c0 = arith.constant 0 : index
      %x = vector.load %a[%c0, %c0] : !m, !v
      %y = vector.transpose %x, [1, 0] : !v to !v
      vector.store %y, %b[%c0, %c0] : !m, !v
      return
    }"""
    done = pleat(
        "compile", "-", "-o", "f.o", "--print-after=registers", "--cpu=skylake-avx512", input=source
    )
    assert "llvm.freeze" in done.stderr


def test_neon_prints_and_fails_as_the_host_does(pleat):
    source = """func.func @main() {
      %v = arith.constant dense<[[1.5, 2.0, 3.0], [4.0, 5.0, 6.0]]> : vector<2x3xf32>
      %t = vector.transpose %v, [1, 0] : vector<2x3xf32> to vector<3x2xf32>
      vector.print %t : vector<3x2xf32>
      %false = arith.constant false
      cf.assert %false, "on purpose"
      return
    }"""
    done = pleat("run", "-", *NEON, input=source, status=1)
    assert done.stdout == "( ( 1.5, 4 ), ( 2, 5 ), ( 3, 6 ) )\n"
    assert "<stdin>:6:7: on purpose" in done.stderr


def test_missing_emulator_names_its_package(pleat):
    source = "func.func @main() { return }"
    done = pleat("run", "-", *NEON, input=source, status=1, env={"PATH": "/nonexistent"})
    assert "install qemu-user" in done.stderr
