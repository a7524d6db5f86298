"""`--profile` counts what each fusion group does. No test here depends on a time."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[3]
LAYERS = """
!x = tensor<?x64xf32>
!w = tensor<64x64xf32>
func.func @f(%x: !x, %w: !w, %bytes: tensor<900xi8>) -> (!x, !x, tensor<900xi8>) {
  %first = linalg.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  vector.print str "between\\n"
  %second = linalg.matmul ins(%first, %w : !x, !w) outs(%first : !x) -> !x
  vector.print str "between\\n"
  %twice = arith.addi %bytes, %bytes : tensor<900xi8>
  return %first, %second, %twice : !x, !x, tensor<900xi8>
}"""
ROWS = """
!row = memref<COLUMNSxf32, strided<[1], offset: ?>>
func.func @f(%m: memref<ROWSxCOLUMNSxf32>) {
  LOOP {
    %row = memref.subview %m[%i, 0] [1, COLUMNS] [1, 1] : memref<ROWSxCOLUMNSxf32> to !row
    linalg.abs ins(%row : !row) outs(%row : !row)
  }
  return
}"""


@pytest.fixture
def profile(pleat):
    def call(source, *flags):
        report = json.loads(pleat("bench", "-", "--json", *flags, input=source).stdout)
        times = [group["timing"]["seconds"] for group in report["groups"]]
        assert times == sorted(times, reverse=True) and min(times, default=0) >= 0
        whole = report["timing"]
        assert sum(times) + whole["seconds_outside"] == pytest.approx(whole["seconds"])
        for group in report["groups"]:
            if roof := group["timing"]["roof"]:
                assert 0 < roof["share"] <= 1 and not group["timing"]["rough"]
        return report

    return call


def work_of(report):
    """For each group, by its first op: the copies, runs, operations and bytes."""
    return {
        group["copies"][0]["label"]: (
            len(group["copies"]),
            *(group["timing"][figure] for figure in ["runs", "operations", "bytes"]),
        )
        for group in report["groups"]
    }


def test_the_work_follows_the_sizes_at_run_time(profile, tmp_path):
    arrays = [np.ones((70, 64), "f4"), np.ones((64, 64), "f4"), np.ones(900, "i1")]
    for number, array in enumerate(arrays):
        np.save(tmp_path / f"{number}.npy", array)
    report = profile(LAYERS, *(f"--input={number}.npy" for number in range(3)))
    assert work_of(report) == {
        "%first = linalg.matmul": (2, 2, 2 * 2 * 70 * 64 * 64, 2 * 4 * (2 * 70 + 64) * 64),
        "%twice = arith.addi": (1, 1, 900, 1800),
    }


def test_windows_slices_and_temporaries_count_each_element_once(profile):
    source = """!rows = tensor<128x256xf32>
    func.func @f(%x: tensor<2000xf32>, %w: tensor<20xf32>, %r: !rows) -> (tensor<500xf32>, !rows) {
      %zeros = arith.constant dense<0.0> : tensor<500xf32>
      %part = tensor.extract_slice %x[100] [519] [1] : tensor<2000xf32> to tensor<519xf32>
      %y = linalg.conv_1d ins(%part, %w : tensor<519xf32>, tensor<20xf32>)
                          outs(%zeros : tensor<500xf32>) -> tensor<500xf32>
      vector.print str "between\\n"
      %s = linalg.softmax dimension(1) ins(%r : !rows) outs(%r : !rows) -> !rows
      return %y, %s : tensor<500xf32>, !rows
    }"""
    work = work_of(profile(source))
    assert work["%y = linalg.conv_1d"] == (1, 1, 2 * 500 * 20, 4 * (519 + 20 + 500))
    assert work["%s = linalg.softmax"][3] == 2 * 4 * 128 * 256


@pytest.mark.parametrize(
    ("loop", "rows", "columns"),
    [("affine.for %i = 0 to ROWS", 5000, 8), ("scf.forall (%i) in (ROWS)", 300, 8000)],
    ids=["tiny", "threaded"],
)
def test_every_run_in_a_loop_counts(profile, loop, rows, columns):
    source = ROWS.replace("LOOP", loop).replace("ROWS", str(rows)).replace("COLUMNS", str(columns))
    work = work_of(profile(source, "--threads=2"))
    assert work == {"linalg.abs": (1, rows, rows * columns, 4 * rows * columns)}


def test_a_group_may_call_a_recursive_function_that_has_groups(profile):
    source = """!m = memref<300xf32>
    func.func private @down(%m: !m, %depth: index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %deeper = arith.cmpi sgt, %depth, %c0 : index
      scf.if %deeper {
        %less = arith.subi %depth, %c1 : index
        func.call @down(%m, %less) : (!m, index) -> ()
        linalg.abs ins(%m : !m) outs(%m : !m)
      }
      return
    }
    func.func @f(%m: !m, %few: memref<3xf32>) {
      %depth = arith.constant 5 : index
      linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          outs(%few : memref<3xf32>) {
      ^bb0(%x: f32):
        func.call @down(%m, %depth) : (!m, index) -> ()
        linalg.yield %x : f32
      }
      return
    }"""
    assert work_of(profile(source)) == {
        "linalg.abs": (1, 15, 15 * 300, 15 * 1200),
        "linalg.generic": (1, 1, 0, 0),
    }


@pytest.mark.parametrize(
    ("factor", "total", "name"),
    [("f64", "f64", "f64"), ("f16", "f32", "f32"), ("i8", "i32", "i8 products")],
)
def test_a_product_is_held_to_the_roof_of_its_type(profile, factor, total, name):
    a, c = f"memref<160x160x{factor}>", f"memref<160x160x{total}>"
    source = f"""func.func @f(%a: {a}, %c: {c}) {{
      linalg.matmul ins(%a, %a : {a}, {a}) outs(%c : {c})
      return
    }}"""
    # There is none where the machine was so busy that the group beat it.
    roof = profile(source, "--threads=1")["groups"][0]["timing"]["roof"]
    assert roof is None or (roof["name"], roof["unit"]) == (name, "operations")


def test_the_programs_own_loops_and_copies_are_timed(profile):
    source = """func.func @f(%m: memref<500xf32>, %other: memref<500xf32>) {
      affine.for %step = 0 to 3 {
        memref.copy %m, %other : memref<500xf32> to memref<500xf32>
        linalg.abs ins(%m : memref<500xf32>) outs(%m : memref<500xf32>)
        affine.for %i = 1 to 500 {
          %x = affine.load %m[%i - 1] : memref<500xf32>
          affine.store %x, %m[%i] : memref<500xf32>
        }
      }
      return
    }"""
    report = profile(source)
    runs = {group["copies"][0]["place"]: group["timing"]["runs"] for group in report["groups"]}
    assert runs == {"<stdin>:3:9": 3, "<stdin>:4:9": 3, "<stdin>:5:9": 3}
    assert [scalar["op"]["place"] for scalar in report["scalars"]] == ["<stdin>:5:9"]


def test_the_table_and_the_page_rank_the_groups(pleat, tmp_path):
    lines = pleat("bench", "-", "--profile", "--threads=1", input=LAYERS).stdout.splitlines()
    assert re.fullmatch(r"@f: [\d.]+ \w?s \(median of \d+ calls; best .* GFLOP/s, .*", lines[0])
    assert lines[2] == "2 fusion groups, by time on 1 thread"
    assert " ".join(lines[3].split()) == "# share copies time runs GOP/s GB/s roof op place"
    (product,) = [line for line in lines if line.endswith("<stdin>:5:12")]
    assert re.search(r"% +2 .* 2 .* %first = linalg.matmul", product)
    assert lines[6].endswith("outside all groups")
    assert sum(float(line[3:].split("%")[0]) for line in lines[4:7]) == pytest.approx(100, abs=0.2)
    pleat("explain", "-", "--profile", "-o", "page.html", input=LAYERS)
    ranking = re.search('id="ranking".*?</section>', (tmp_path / "page.html").read_text(), re.S)[0]
    assert ranking.count("<meter") == 2 and "by time" in ranking and "outside all" in ranking


def test_code_without_the_option_has_no_probes(pleat):
    assert "probe" not in pleat("explain", "-", "--print-after=llvm", input=LAYERS).stderr


def test_a_failing_program_gets_its_error(pleat):
    source = """func.func @f(%m: memref<8xf32>, %x: tensor<8xi32>) -> tensor<8xi32> {
      %zero = arith.subi %x, %x : tensor<8xi32>
      %y = arith.divsi %x, %zero : tensor<8xi32>
      return %y : tensor<8xi32>
    }"""
    done = pleat("bench", "-", "--profile", input=source, status=1)
    assert "<stdin>:3:12" in done.stderr and done.stdout == ""


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["bench", "--profile", "--target=riscv64-v"], 1, "an emulator's times mean nothing"),
        (["explain", "--input=a.npy"], 2, "only with --profile"),
        (["explain", "--json", "-o=a.html"], 2, "give one of them"),
    ],
)
def test_what_cannot_be_profiled_is_refused(pleat, words, status, message):
    assert message in pleat(*words, ROOT / "examples/dot.mlir", status=status).stderr
