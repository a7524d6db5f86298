"""The loops that a transform script makes are kept, and the reports name the ops as written."""

import json
import re
import subprocess

import numpy as np
import pytest

OP = "!transform.any_op"
PROGRAM = """func.func @f(%a: {0}, %b: {1}) -> {2} {{
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : {2}
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : {2}) -> {2}
  %sums = {name} ins(%a, %b : {0}, {1}) outs(%zeros : {2}) -> {2}
  %sizes = linalg.abs ins(%sums : {2}) outs(%empty : {2}) -> {2}
  return %sizes : {2}
}}
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%root: {op} {{transform.readonly}}) {{
    %fill = transform.structured.match ops{{["linalg.fill"]}} in %root : ({op}) -> {op}
    %sums = transform.structured.match ops{{["{name}"]}} in %root : ({op}) -> {op}
    %abs = transform.structured.match ops{{["linalg.abs"]}} in %root : ({op}) -> {op}
    {script}
    transform.yield
  }}
}}"""
SHAPES = {
    "linalg.matmul": [(200, 160), (160, 100), (200, 100)],
    "linalg.conv_2d_nhwc_hwcf": [(1, 22, 22, 8), (3, 3, 8, 16), (1, 20, 20, 16)],
}
MATMUL, CONV = SHAPES


def step(name, results, operands=1):
    return f"%{name[:4]}{operands}:{results} = transform.structured.{name} " + (
        f": ({', '.join([OP] * operands)}) -> ({', '.join([OP] * results)})"
    )


def fused(sizes):
    fuse = f"transform.structured.fuse_into_containing_op {{}} : ({OP}, {OP}) -> ({OP}, {OP})"
    return f"""{step(f"tile_using_forall %abs tile_sizes {sizes}", 2)}
    %one:2 = {fuse.format("%sums into %tile1#1")}
    %two:2 = {fuse.format("%fill into %one#1")}"""


# The op, the script, and then the runs and the loops of the op's group.
CASES = {
    "for": (
        MATMUL,
        step("tile_using_for %sums tile_sizes [50, 32, 80] interchange = [2, 0, 1]", 4),
        4 * 4 * 2,
        "i < 50, j < ? <= 32; k < 80",
    ),
    "forall": (MATMUL, fused([48, 50]), 5 * 2, "i < ? <= 48, j < 50; k < 160"),
    "convolution": (CONV, fused([0, 6]), 4, "? <= 120"),
    "vectors": (
        MATMUL,
        step("tile_using_for %sums tile_sizes [4, 20, 1]", 4)
        + f"\ntransform.structured.vectorize %tile1#0 : {OP}",
        1,
        None,
    ),
    "pack": (MATMUL, step("pack %sums packed_sizes = [8, 16, 32]", 1), 1, ""),
}


def program(name, script):
    types = [f"tensor<{'x'.join(map(str, shape))}xf32>" for shape in SHAPES[name]]
    return PROGRAM.format(*types, name=name, script=script, op=OP)


def count_products(name):
    _, weights, result = SHAPES[name]
    return np.prod(result) * np.prod(weights[:-1])


def assert_bench_counts_the_written_work(line, name):
    operations = 2 * count_products(name) + np.prod(SHAPES[name][2])
    rates = map(float, re.search(r"([\d.]+) GFLOP/s, ([\d.]+) GB/s", line).groups())
    flops, traffic = rates
    # Both rates are of one time, and are rounded to two places.
    expected = flops * 4 * sum(map(np.prod, SHAPES[name])) / operations
    assert traffic == pytest.approx(expected, abs=0.011)


@pytest.mark.parametrize(("name", "script", "runs", "loops"), CASES.values(), ids=CASES)
def test_tiles_are_kept_and_ops_keep_their_names(pleat, run, name, script, runs, loops):
    source = program(name, script)
    a, b = (np.random.default_rng(0).integers(-3, 4, s).astype("f4") for s in SHAPES[name][:2])
    if name == CONV:
        windows = np.lib.stride_tricks.sliding_window_view(a, (3, 3), (1, 2))
        expected = np.einsum("nyxchw,hwcf->nyxf", windows, b)
    else:
        expected = a @ b
    [result] = run(source, a, b, flags=["--apply-transforms"])
    np.testing.assert_array_equal(result, abs(expected))

    report = json.loads(pleat("bench", "-", "--json", "--apply-transforms", input=source).stdout)
    ops = {op["label"] for g in report["groups"] for stage in g["stages"] for op in stage["ops"]}
    assert ops == {"%zeros = linalg.fill", f"%sums = {name}", "%sizes = linalg.abs"}
    main = [{"place": "<stdin>:5:11", "layer": None, "label": f"%sums = {name}"}]
    (group,) = [group for group in report["groups"] if group["copies"] == main]
    assert group["timing"]["runs"] == runs
    if loops is not None:
        assert loops in group["stages"][0]["loops"]
        assert 1 <= group["timing"]["operations"] / (2 * count_products(name)) < 1.13


def test_bench_leaves_out_the_padding_of_a_pack(pleat):
    source = program(*CASES["pack"][:2])
    line = pleat("bench", "-", "--apply-transforms", input=source).stdout
    assert_bench_counts_the_written_work(line, MATMUL)


@pytest.mark.parametrize("case", ["for", "forall"])
def test_a_program_that_another_tool_tiled(pleat, explain, build, tmp_path, case):
    (tmp_path / "plain.mlir").write_text(program(*CASES[case][:2]))
    command = [build / "bin/pleat-opt", "plain.mlir", "--transform-interpreter"]
    subprocess.run([*command, "--mlir-print-debuginfo", "-o=tiled.mlir"], cwd=tmp_path, check=True)
    assert_bench_counts_the_written_work(pleat("bench", "tiled.mlir").stdout, MATMUL)
    first = explain(tmp_path / "tiled.mlir")["groups"][0]
    assert first["copies"] == [{"place": "plain.mlir:5:11", "layer": None, "label": MATMUL}]


def test_the_threads_are_those_of_the_forall(pleat):
    source = program(*CASES["forall"][:2])
    ir = pleat("explain", "-", "--apply-transforms", "--print-after=schedule", input=source).stderr
    assert len(re.findall(r"scf.parallel \(%\w+, %\w+\)", ir)) == ir.count("scf.parallel") == 1
    assert "memref.copy" not in ir
