"""The commands and options of docs/reference/command-line.md."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"
ANSWER = """func.func @answer() -> i32 {
  %r = arith.constant 42 : i32
  return %r : i32
}
"""
IDENTITY = "func.func @f(%a: {0}) -> {0} {{ return %a : {0} }}"
WITH_SCRIPT = """
func.func @main() {
  %r = arith.constant 4 : i32
  vector.print %r : i32
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %four = transform.structured.match ops{["arith.constant"]} in %root
        : (!transform.any_op) -> !transform.any_op
    transform.structured.replace %four { %seven = arith.constant 7 : i32 }
        : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
"""


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.rstrip().encode(),
    ],
    ids=["crlf", "bom", "no-final-newline"],
)
def test_text_as_editors_save_it(pleat, tmp_path, encode):
    (tmp_path / "a.mlir").write_bytes(encode("// größe\n" + ANSWER))
    assert pleat("run", "a.mlir").stdout == "42\n"


def test_bytecode(pleat, build, tmp_path):
    command = [build / "bin" / "pleat-opt", "--emit-bytecode", "-o", tmp_path / "a.mlirbc"]
    subprocess.run(command, input=ANSWER.encode(), check=True)
    assert pleat("run", "a.mlirbc").stdout == "42\n"


@pytest.mark.parametrize(
    ("store", "version"),
    [
        (np.asfortranarray, (1, 0)),
        (lambda a: a.astype(">c8"), (2, 0)),
        (lambda a: np.asfortranarray(a.astype(">c8")), (3, 0)),
    ],
    ids=["fortran", "big-endian-2", "both-3"],
)
def test_npy_as_numpy_saves_it(pleat, tmp_path, store, version):
    array = (np.arange(24) * (1 - 2j)).astype(np.complex64).reshape(2, 3, 4)
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array(file, store(array), version)
    source = IDENTITY.format("tensor<2x?x4xcomplex<f32>>")
    pleat("run", "-", "--input", "a.npy", "--output", "r.npy", input=source)
    np.testing.assert_array_equal(np.load(tmp_path / "r.npy"), array, strict=True)


def test_printed_results(pleat):
    source = """func.func @f() -> (f32, tensor<2x2xf32>, i1, tensor<0xi8>) {
      %s = arith.constant 2.5 : f32
      %t = arith.constant dense<[[1.0, 0.1], [-3.0, 4.0]]> : tensor<2x2xf32>
      %b = arith.constant true
      %e = tensor.empty() : tensor<0xi8>
      return %s, %t, %b, %e : f32, tensor<2x2xf32>, i1, tensor<0xi8>
    }"""
    assert pleat("run", "-", input=source).stdout == "2.500000e+00\n[[1, 0.1],\n [-3, 4]]\n1\n[]\n"


def test_prints_and_a_scalar_result_come_in_the_order_of_mlir_runner(pleat):
    source = ANSWER.replace("return", 'vector.print str "first\\n"\n return')
    assert pleat("run", "-", input=source).stdout == "42\nfirst\n"


def test_entry_defaults_to_main(pleat):
    source = ANSWER + ANSWER.replace("answer", "main").replace("42", "7")
    assert pleat("run", "-", input=source).stdout == "7\n"
    assert pleat("run", "-", "--entry", "answer", input=source).stdout == "42\n"


def test_transform_script_runs_only_when_asked(pleat):
    assert pleat("run", "-", input=WITH_SCRIPT).stdout == "4\n"
    assert pleat("run", "-", "--apply-transforms", input=WITH_SCRIPT).stdout == "7\n"


def test_shared_libs(pleat, tmp_path):
    command = ["cc", "-shared", "-xc", "-", "-o", tmp_path / "libtriple.so"]
    subprocess.run(command, input=b"int triple(int x) { return 3 * x; }", check=True)
    source = """func.func private @triple(i32) -> i32
    func.func @f() -> i32 {
      %x = arith.constant 5 : i32
      %r = call @triple(%x) : (i32) -> i32
      return %r : i32
    }"""
    assert pleat("run", "-", "--shared-libs", "libtriple.so", input=source).stdout == "15\n"


def test_stages_and_timing_go_to_standard_error(pleat):
    done = pleat("run", "-", "--print-after", "all", "--timing", input=ANSWER)
    assert done.stdout == "42\n"
    stages = re.findall(r"^// After (\w+)", done.stderr, re.MULTILINE)
    assert stages[0] == "load" and stages[-1] == "llvm"
    for phase in ["parse", *stages, "optimize", "emit", "total"]:
        assert re.search(rf"^{phase} +[\d.]+ ms", done.stderr, re.MULTILINE)


def test_bench_counts_the_work(pleat):
    report = pleat("bench", EXAMPLES / "dot.mlir").stdout
    microseconds, gflops, gigabytes = (
        float(re.search(rf"([\d.]+) {unit}", report)[1]) for unit in ("us", "GFLOP/s", "GB/s")
    )
    assert microseconds > 0
    assert gflops / gigabytes == pytest.approx(2 * 256 / (2 * 256 * 4 + 4), rel=0.1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "pleat run"),
        (["launch", "a.mlir"], "unknown command 'launch'"),
        (["run"], "positional"),
        (["run", "a.mlir", "--fast"], "--fast"),
        (["run", "a.mlir", "--threads", "0"], "--threads must be"),
        (["run", "a.mlir", "--target", "pdp11"], "unknown target 'pdp11'"),
        (["run", "a.mlir", "--cpu", "zen"], "'zen'"),
        (["run", "a.mlir", "--print-after", "x"], "the stages are load"),
        (["compile", "a.mlir"], "-o"),
        (["compile", "a.mlir", "-o", "a.exe"], "must end in"),
        (["compile", "a.mlir", "-o", "./a.mlir"], "would replace the program"),
        (["compile", "a.mlir", "-o", "a.so", "--header", "./a.so"], "is named twice"),
    ],
)
def test_bad_usage(pleat, tmp_path, words, message):
    (tmp_path / "a.mlir").write_text(ANSWER)
    done = pleat(*words, status=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_an_output_is_written_through_a_link(pleat, tmp_path):
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "a.mlir").symlink_to("../new.mlir")
    done = pleat("compile", "-", "-o", "links/a.mlir", "--print-after=spirv", input=ANSWER)
    assert "llvm.func" in (tmp_path / "new.mlir").read_text()
    assert done.stderr == "warning: this target has no stage 'spirv' to print after\n"
    assert pleat("compile", "--version").stdout == pleat("--version").stdout
