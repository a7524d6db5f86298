"""Bad programs and bad data get exit status 1 and a located message, and lose no output file."""

import io
import re

import numpy as np
import pytest

IDENTITY = "func.func @f(%a: tensor<2x3xf32>) -> tensor<2x3xf32> { return %a : tensor<2x3xf32> }"


def returning_i32(body, declarations=""):
    return f"func.func @f() -> i32 {{\n{body}\nreturn %r : i32\n}}\n{declarations}"


ONE = "%r = arith.constant 1 : i32"
BAD_PROGRAMS = {
    "syntax": (returning_i32("%r = arith.constant 1 i32"), r"a.mlir:2:\d+: error: "),
    "truncated": (returning_i32(ONE)[:30], r"a.mlir:2:\d+: error: "),
    "empty": ("", "a.mlir: the program is empty"),
    "only-comments": ("// nothing\n", "a.mlir: the program is empty"),
    "invalid": (returning_i32("%r = arith.constant 1 : i64"), r"a.mlir:3:\d+: error: .*i64"),
    "other-dialect": (
        returning_i32(ONE + "\n%id = gpu.thread_id x"),
        r"a.mlir:3:\d+: error: cannot compile 'gpu.thread_id'",
    ),
    "unknown-dialect": (
        returning_i32('%r = "toy.one"() : () -> i32'),
        r"a.mlir:2:.*cannot compile 'toy.one'",
    ),
    "no-entry": (
        returning_i32(ONE) + returning_i32(ONE).replace("@f", "@g"),
        "no function @main; choose one with --entry: @f, @g",
    ),
    "unresolved": (
        returning_i32("%r = call @absent() : () -> i32", "func.func private @absent() -> i32"),
        r"a.mlir:5:\d+: .*unresolved external @absent",
    ),
    "assertion": (
        returning_i32(ONE + '\n%no = arith.constant false\ncf.assert %no, "100%s wrong"'),
        r"a.mlir:4:1: .*100%s wrong",
    ),
    "allocation": (
        returning_i32(
            """%n = arith.constant 0x1000000000000000 : index
        %m = memref.alloc(%n) : memref<?xi32>
        %u = memref.cast %m : memref<?xi32> to memref<*xi32>
        call @printMemrefI32(%u) : (memref<*xi32>) -> ()
        %r = arith.constant 1 : i32""",
            "func.func private @printMemrefI32(memref<*xi32>)",
        ),
        r"a.mlir:3:\d+: .*cannot allocate memref<",
    ),
    "crash": (
        returning_i32(ONE + "\ncall @abort() : () -> ()", "func.func private @abort()"),
        r"a.mlir:1:1: .*@f crashed as it ran \(Aborted\)",
    ),
    "endless-recursion": (
        returning_i32("%s = call @f() : () -> i32\nvector.print %s : i32\n" + ONE),
        r"a.mlir:1:1: the stack has no room for a deeper recursion",
    ),
    "missing-resource": (
        returning_i32("""%w = arith.constant dense_resource<weights> : tensor<4xi32>
        %i = arith.constant 1 : index
        %r = tensor.extract %w[%i] : tensor<4xi32>"""),
        r"a.mlir:2:\d+: error: .*weights",
    ),
    "nested-brackets": ("#a = " + "[" * 100_000, r"a.mlir:1:518: error: .*512 levels"),
    "nested-regions": ("module {\n" * 100_000 + "}\n" * 100_000, r"a.mlir:513:.*512 levels"),
    "rank": (returning_i32(f"%e = tensor.empty() : tensor<{'1x' * 33}i32>\n{ONE}"), "32 dimen"),
    "vector-size": (
        returning_i32(f"%v = ub.poison : vector<1000000000xi32>\n{ONE}"),
        r"a.mlir:2:.*at most 65536 elements",
    ),
}


def refusal(pleat, folder, source, *words):
    """The message with which `pleat run` refuses, having checked that nothing else changed."""
    (folder / "a.mlir").write_text(source)
    (folder / "r.npy").write_text("precious")
    files = set(folder.iterdir())
    done = pleat("run", "a.mlir", "--output", "r.npy", *words, status=1)
    assert (folder / "r.npy").read_text() == "precious"
    assert set(folder.iterdir()) == files
    return done.stderr


@pytest.mark.parametrize("name", BAD_PROGRAMS)
def test_bad_program(pleat, tmp_path, name):
    source, message = BAD_PROGRAMS[name]
    assert re.search(message, refusal(pleat, tmp_path, source))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


GOOD = npy(np.zeros((2, 3), np.float32))
BAD_DATA = {
    "shape": (npy(np.zeros((3, 2), np.float32)), r"float32 of shape \[3, 2\].*tensor<2x3xf32>"),
    "type": (npy(np.zeros((2, 3))), r"float64 of shape \[2, 3\].*tensor<2x3xf32>"),
    "strings": (npy(np.array(["a"])), "element type '<U1'"),
    "cut-data": (GOOD[:-1], "23 bytes of data, but its shape needs 24"),
    "cut-header": (GOOD[:40], "cut short"),
    "text": (b"1,2,3\n4,5,6\n", "not a .npy file"),
    "empty": (b"", "not a .npy file"),
}


@pytest.mark.parametrize("name", BAD_DATA)
def test_bad_data(pleat, tmp_path, name):
    data, message = BAD_DATA[name]
    (tmp_path / "x.npy").write_bytes(data)
    assert re.search("x.npy.*" + message, refusal(pleat, tmp_path, IDENTITY, "--input", "x.npy"))


def test_missing_input(pleat, tmp_path):
    assert "takes 1 argument(s), but got 0" in refusal(pleat, tmp_path, IDENTITY)
    assert "No such file" in refusal(pleat, tmp_path, IDENTITY, "--input", "x.npy")


def test_compile_writes_all_its_outputs_or_none(pleat, tmp_path):
    (tmp_path / "a.so").write_text("precious")
    done = pleat("compile", "-", "-o", "a.so", "--header", "absent/a.h", input=IDENTITY, status=1)
    assert "absent/a.h" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


ACCESSES = {
    "memref.load": "%r = memref.load %m[%i] : memref<8xi32>",
    "tensor.extract": "%r = tensor.extract %t[%i] : tensor<8xi32>",
    "tensor.extract_slice": """%s = tensor.extract_slice %t[%i][1][1] : tensor<8xi32> to tensor<i32>
        %r = tensor.extract %s[] : tensor<i32>""",
    "vector.load": """%j = affine.apply affine_map<(i) -> (i - 3)>(%i) %v = vector.load %m[%j] \
            : memref<8xi32>, vector<4xi32>
        %r = vector.extract %v[3] : i32 from vector<4xi32>""",
}


@pytest.mark.parametrize("op", ACCESSES)
def test_check_bounds(pleat, run, tmp_path, op):
    source = f"""func.func @f(%m: memref<8xi32>, %t: tensor<8xi32>, %i: index) -> i32 {{
        {ACCESSES[op]}
        return %r : i32
    }}"""
    data = np.arange(8, dtype=np.int32) * 10
    assert run(source, data, data, np.int64(7)) == [70]
    np.save(tmp_path / "in2.npy", np.int64(8))
    inputs = [f"--input=in{index}.npy" for index in range(3)]
    message = refusal(pleat, tmp_path, source, *inputs)
    assert re.search(rf"a.mlir:2:\d+: .*'{op}' is out of range", message)
