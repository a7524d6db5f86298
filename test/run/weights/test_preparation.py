"""What is computed as the weights are loaded, what is kept, and that results stay the same."""

import subprocess

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from support.weighted_programs import apply_layers, dense_layers, program, type_of, whole_numbers

import pleat

pytestmark = pytest.mark.usefixtures("python_package")


@pytest.fixture
def kept_bytes(tmp_path):
    def measure(module):
        module.save(tmp_path / "kept.so")
        return safetensors.numpy.load_file(tmp_path / "kept.so.weights")["prepared"].size

    return measure


def formulas_of(source):
    return "".join(group.formula for group in pleat.explain(source).groups)


def gather(table, indices, result):
    return f"""
      %none = tensor.empty() : {result}
      %picked = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                                 iterator_types = ["parallel"]}}
          ins(%at : {indices}) outs(%none : {result}) {{
      ^bb0(%i: i32, %o: f32):
        %place = arith.index_cast %i : i32 to index
        %v = tensor.extract %table[%place] : {table}
        linalg.yield %v : f32
      }} -> {result}"""


@pytest.mark.parametrize("rows, width", [(40, 128), ("?", 128), (33, 77), (1, 64)])
def test_a_factor_is_packed_once_and_kept_once(rows, width, kept_bytes):
    source, weights = dense_layers(2, rows, width)
    module = pleat.compile(source, weights=weights)
    for count in [1, 2, 37] if rows == "?" else [rows]:
        x = whole_numbers(count, width, seed=9)
        assert_array_equal(module(x), apply_layers(x, weights))
    assert kept_bytes(module) < 1.3 * sum(array.nbytes for array in weights.values())
    if rows != 1:
        assert all("constant" in str(group.plan) for group in pleat.explain(source).groups)


def test_a_parameter_gets_the_plan_of_a_constant():
    source, weights = dense_layers(1, 48, 96)
    inlined = source
    for array in weights.values():
        value = f'dense<"0x{array.tobytes().hex()}"> : {type_of(array)}'
        inlined = inlined.replace(f"#ml_program.extern<{type_of(array)}>", value)
    plans = [[(g.key, g.plan) for g in pleat.explain(text).groups] for text in (source, inlined)]
    assert plans[0] == plans[1]
    x = whole_numbers(48, 96)
    assert_array_equal(pleat.compile(inlined)(x), apply_layers(x, weights))


def test_the_shuffles_of_packing_are_not_reported():
    report = pleat.explain(dense_layers(1, 48, 96)[0])
    shuffles = [each.outcome for each in report.movements if "shuffle" in each.outcome]
    assert all(outcome.endswith("broadcast)") for outcome in shuffles)


def test_identical_layers_share_their_steps(build, tmp_path):
    def count_functions(layers):
        (tmp_path / "in.mlir").write_text(dense_layers(layers, 48, 96)[0])
        command = [build / "bin/pleat", "compile", "in.mlir", "-o", "out.mlir"]
        subprocess.run(command, cwd=tmp_path, check=True)
        return (tmp_path / "out.mlir").read_text().count("llvm.func")

    assert count_functions(7) == count_functions(3)


@pytest.mark.parametrize("strict_fp", [False, True])
def test_the_statistics_of_a_batch_norm_are_folded(strict_fp, kept_bytes):
    random, size = np.random.default_rng(0), 1024
    weights = {name: random.random(size, np.float32) + 0.5 for name in ("g", "b", "mean", "var")}
    weights["var"][3], weights["g"][4] = 0, np.nan
    t = f"tensor<{size}xf32>"
    body = f"""
      %root = math.sqrt %var : {t}
      %scale = arith.divf %g, %root : {t}
      %moved = arith.mulf %mean, %scale : {t}
      %shift = arith.subf %b, %moved : {t}
      %scaled = arith.mulf %x, %scale : {t}
      %y = arith.addf %scaled, %shift : {t}
      return %y : {t}"""
    source = program(weights, f"(%x: {t}) -> {t}", body)
    module = pleat.compile(source, weights=weights, strict_fp=strict_fp)
    x = random.random(size, np.float32)
    with np.errstate(all="ignore"):
        scale = weights["g"] / np.sqrt(weights["var"])
        expected = x * scale + (weights["b"] - weights["mean"] * scale)
    assert_allclose(module(x), expected, rtol=0, atol=0 if strict_fp else 1e-6)
    assert kept_bytes(module) == 2 * x.nbytes
    assert "sqrt" not in formulas_of(source)


@pytest.mark.parametrize(
    "dtype, cast, bytes_kept",
    [(np.int8, "sitofp", 1), (ml_dtypes.bfloat16, "extf", 2), (np.float64, "truncf", 4)],
)
def test_a_cast_is_stored_only_if_it_does_not_grow(dtype, cast, bytes_kept, kept_bytes):
    weights = {"w": whole_numbers(64, 128, dtype=dtype)}
    left, right, result = "tensor<9x64xf32>", "tensor<64x128xf32>", "tensor<9x128xf32>"
    body = f"""
      %wide = arith.{cast} %w : {type_of(weights["w"])} to {right}
      %zero = arith.constant dense<0.0> : {result}
      %y = linalg.matmul ins(%x, %wide : {left}, {right}) outs(%zero : {result}) -> {result}
      return %y : {result}"""
    module = pleat.compile(program(weights, f"(%x: {left}) -> {result}", body), weights=weights)
    x = whole_numbers(9, 64)
    assert_array_equal(module(x), x @ weights["w"].astype(np.float32))
    assert bytes_kept <= kept_bytes(module) / weights["w"].size < 1.3 * bytes_kept


def test_a_table_of_positions_is_computed_at_load():
    weights = {"rate": np.linspace(0, 1, 16, dtype=np.float32)}
    t = "tensor<50x16xf32>"
    body = f"""
      %none = tensor.empty() : {t}
      %angles = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (j)>,
                                                  affine_map<(i, j) -> (i, j)>],
                                 iterator_types = ["parallel", "parallel"]}}
          ins(%rate : tensor<16xf32>) outs(%none : {t}) {{
      ^bb0(%r: f32, %o: f32):
        %i = linalg.index 0 : index
        %n = arith.index_cast %i : index to i32
        %f = arith.sitofp %n : i32 to f32
        %a = arith.mulf %f, %r : f32
        linalg.yield %a : f32
      }} -> {t}
      %sines = math.sin %angles : {t}
      %y = arith.mulf %x, %sines : {t}
      return %y : {t}"""
    source = program(weights, f"(%x: {t}) -> {t}", body)
    x = whole_numbers(50, 16)
    expected = x * np.sin(np.arange(50, dtype=np.float32)[:, None] * weights["rate"])
    assert_allclose(pleat.compile(source, weights=weights)(x), expected, atol=1e-5)
    assert "sin" not in formulas_of(source)


def test_a_lookup_that_every_call_makes_fails_the_load():
    weights = {"table": whole_numbers(1000), "at": np.int32([5, 999, 0])}
    t = "tensor<3xf32>"
    body = gather("tensor<1000xf32>", "tensor<3xi32>", t) + f"\nreturn %picked : {t}"
    module = pleat.compile(program(weights, f"() -> {t}", body), weights=weights)
    with pytest.raises(pleat.KernelError, match=r"tensor\.extract"):
        module.load_weights(weights | {"at": np.int32([5, 1 << 30, 0])})
    assert_array_equal(module(), weights["table"][weights["at"]])


def test_a_lookup_on_one_path_fails_only_there():
    weights = {"table": whole_numbers(1000), "at": np.int32([5, 1 << 30, 0])}
    t = "tensor<3xf32>"
    body = f"""
      %y = scf.if %looks -> {t} {{
        {gather("tensor<1000xf32>", "tensor<3xi32>", t)}
        scf.yield %picked : {t}
      }} else {{
        scf.yield %x : {t}
      }}
      return %y : {t}"""
    module = pleat.compile(program(weights, f"(%looks: i1, %x: {t}) -> {t}", body), weights=weights)
    assert_array_equal(module(False, whole_numbers(3)), whole_numbers(3))
    with pytest.raises(pleat.KernelError):
        module(True, whole_numbers(3))


@pytest.mark.parametrize("start", ["%far", "%read"])
def test_a_slice_past_the_end_of_a_parameter_fails_only_the_call(start):
    weights = {"w": whole_numbers(80, 64), "from": np.array(100_000_000)}
    left, right = "tensor<40x64xf32>", "tensor<64x64xf32>"
    body = f"""
      %far = arith.constant 100000000 : index
      %number = tensor.extract %from[] : tensor<i64>
      %read = arith.index_cast %number : i64 to index
      %part = tensor.extract_slice %w[{start}, 0] [64, 64] [1, 1] : tensor<80x64xf32> to {right}
      %y = linalg.matmul ins(%x, %part : {left}, {right}) outs(%x : {left}) -> {left}
      return %y : {left}"""
    module = pleat.compile(program(weights, f"(%x: {left}) -> {left}", body), weights=weights)
    with pytest.raises(pleat.KernelError, match="extract_slice"):
        module(whole_numbers(40, 64))


def test_a_factor_in_a_loop_is_packed_once_however_often_it_is_used(kept_bytes):
    weights = {"w": np.eye(64, dtype=np.float32)[::-1].copy()}
    t, square = "tensor<40x64xf32>", "tensor<64x64xf32>"
    body = f"""
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %none = tensor.empty() : {square}
      %t = linalg.transpose ins(%w : {square}) outs(%none : {square}) permutation = [1, 0]
      %first = linalg.matmul ins(%x, %t : {t}, {square}) outs(%x : {t}) -> {t}
      %y = scf.for %i = %c0 to %n step %c1 iter_args(%h = %first) -> {t} {{
        %next = linalg.matmul ins(%h, %t : {t}, {square}) outs(%h : {t}) -> {t}
        scf.yield %next : {t}
      }}
      return %y : {t}"""
    module = pleat.compile(program(weights, f"(%x: {t}, %n: index) -> {t}", body), weights=weights)
    x = expected = whole_numbers(40, 64)
    for _ in range(4):
        expected = expected + expected @ weights["w"].T
    assert_array_equal(module(x, 3), expected)
    assert kept_bytes(module) < 1.3 * weights["w"].nbytes


def test_a_parameter_that_is_updated_or_returned_stays_as_it_was():
    weights = {"w": whole_numbers(8)}
    t = "tensor<8xf32>"
    body = f"%y = tensor.insert %x into %w[%i] : {t}\nreturn %y, %w : {t}, {t}"
    source = program(weights, f"(%x: f32, %i: index) -> ({t}, {t})", body)
    module = pleat.compile(source, weights=weights)
    for at in (2, 5):
        changed, same = module(9, at)
        assert_array_equal(changed, np.where(np.arange(8) == at, 9, weights["w"]))
        assert_array_equal(same, weights["w"])
