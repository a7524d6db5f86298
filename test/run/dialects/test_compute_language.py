"""The table language against NumPy, whole and tiled."""

import subprocess

import numpy as np
import pytest

ELEMENTS = {"float16": "f16", "float32": "f32", "float64": "f64", "bool": "i1", "int8": "i8"}
ELEMENTS |= {"int32": "i32", "int64": "i64", "complex64": "complex<f32>"}

random = np.random.default_rng(5)
x, y = random.uniform(-2, 2, (2, 5, 7)).astype(np.float32)
a, b = random.integers(-128, 128, (2, 5, 7)).astype(np.int8)
ua, ub = a.view(np.uint8).astype(np.int32), b.view(np.uint8).astype(np.int32)
z = (x + 1j * y).astype(np.complex64)
row = x.ravel()
batch = random.uniform(-1, 1, (2, 3, 4, 4)).astype(np.float32)
windows = np.lib.stride_tricks.sliding_window_view

# Each is the op, or its def; its inputs; and the result.
ELEMENTWISE = [
    ("O[i, j] = atan2(Y[i, j], X[i, j])", [y, x], np.arctan2(y, x)),
    ("O[...] = -X[...] - -2 * (Y[...] + 1e-1) / 4", [x, y], -x + (y + np.float32(0.1)) / 2),
    ("O[...] = X[...] * s", [x, np.float32(3)], x * 3),
    ("O[...] = X[...] - Y[...]", [x, np.array(2, np.float32)], x - 2),
    ("O[...] = fma(sin(X[...]), 2, log1p(abs(X[...])))", [x], 2 * np.sin(x) + np.log1p(abs(x))),
    ("O[...] = roundeven(X[...] * 40)", [x], np.rint(x * 40).astype(np.int8)),
    ("O[...] = i32(X[...] * 2.5)", [x], np.trunc(x * 2.5)),
    ("O[...] = f16(X[...])", [x], x.astype(np.float16).astype(np.float32)),
    ("O[...] = X[...] < Y[...]", [x, y], x < y),
    ("O[...] = and(X[...] > 0, Y[...] != 0.5)", [x, y], (x > 0).astype(np.float32)),
    ("O[...] = (X[...] > 0) + (Y[...] > 0) > 1", [x, y], (x > 0) & (y > 0)),
    ("O[...] = M[...] * X[...]", [y > 0, x], (y > 0) * x),
    ("O[i, j] = index(i) * 10 + index(j)", [], np.add.outer(np.arange(5) * 10, np.arange(7))),
    ("O[i, j] = select(index(j) <= index(i), X[i, j], 0)", [x], np.tril(x)),
]
INTEGERS = [
    ("O[...] = A[...] * B[...]", [a, b], a.astype(np.int32) * b),
    ("O[...] = A[...] * B[...]", [a, b], a * b),
    ("O[...] = unsigned(A[...]) * B[...]", [a, b], ua * b),
    ("O[...] = abs(unsigned(A[...]) - unsigned(B[...]))", [a, b], abs(ua - ub)),
    ("O[...] = unsigned(A[...]) > B[...]", [a, b], ua > b),
    ("O[...] = unsigned(A[...]) > 200", [a], ua > 200),
    ("O[...] = A[...] < 200", [a], np.ones(a.shape, bool)),
    ("O[...] = unsigned(A[...]) / 3", [a], (ua // 3).astype(np.int8)),
    (
        "O[...] = max(unsigned(A[...]), unsigned(B[...]))",
        [a, b],
        np.maximum(ua, ub).astype(np.int8),
    ),
    ("O[...] = shr(A[...], 2) + A[...] % 5", [a], (a >> 2) + np.fmod(a, 5)),
    ("O[...] = A[...] * 0.5", [a], np.trunc(a / 2).astype(np.int8)),
    ("O[...] = A[...] / 2", [a], (a / 2).astype(np.float32)),
    ("O[...] = shl(A[...], 4)", [a], a.astype(np.int32) << 4),
    ("copy {unsigned}", [a], ua.astype(np.float32)),
    ("matmul_transpose_b {unsigned}", [a, b], ua @ ub.T),
]
COMPLEX = [
    ("O[...] = Z[...] * conj(Z[...]) + X[...] * 2", [z, x], z * z.conj() + x * 2),
    ("O[...] = abs(Z[...]) + im(Z[...])", [z], abs(z) + y),
    ("O[i] += Z[i, k]", [z], z.sum(1)),
]
REDUCTIONS = [
    ("O += X[...]", [x], np.array(x.sum())),
    ("O[j] *= X[i, j]", [x], x.prod(0)),
    ("O[i] max= -abs(X[i, k])", [x], (-abs(x)).max(1)),
    ("O[i] min= A[i, k]", [a], a.min(1)),
    ("O[i] max= unsigned(A[i, k])", [a], ua.max(1).astype(np.int8)),
    ("O[i] += X[i, k] > 0.5", [x], (x > 0.5).sum(1).astype(np.int32)),
    ("O[i] += X[i, k] > 1.5", [x], (x > 1.5).any(1)),
    ("O[i] min= X[i, k] < 1.5", [x], (x < 1.5).all(1)),
    ("O[i, j] += X[i, k] * X[j, k]", [x], x @ x.T),
    ("O[i] += X[i, k] * index(k)", [x], x @ np.arange(7, dtype=np.float32)),
    ("O[..., m, n] += A[..., m, k] * B[..., k, n]", [batch, -batch], batch @ -batch),
    ("O[i] += X[i, i]", [x[:, :5].copy()], np.diag(x)),
]
INDICES = [
    ("O[i] = X[i + 2] - 2 * X[i + 1] + X[i]", [row], np.diff(row, 2)),
    ("O[i] = X[3 * i + 1]", [row], row[1::3]),
    ("O[i] max= X[2 * i + k] over W[k]", [row, row[:5]], windows(row, 5)[::2].max(1)),
    ("O[j] = X[2, j]", [x], x[2]),
]
IRREGULAR = [
    ("O[i, j] = X[i, 6 - j]", [x], x[:, ::-1]),
    ("O[i, j] = X[i, j / 2]", [x], x.repeat(2, 1)),
    ("O[i, j] = X[i, (j + 3) % 7]", [x], np.roll(x, -3, 1)),
]
picks = random.integers(0, 5, 9)
NAMES_AND_CALLS = [
    ("d = X[...] - Y[...]; e = d * d; O[...] = e + d", [x, y], (x - y) ** 2 + x - y),
    ("two = 2; v = X[i, k]; O[i] += v * v * two", [x], 2 * (x * x).sum(1)),
    ("p = A[...] * B[...]; O[...] = p > 200", [a, b], a * b > 200),
    (
        "p = A[...] * B[...]; O[...] = select(p > 200, p, 0)",
        [a, b],
        (p := a.astype(np.int32) * b) * (p > 200),
    ),
    ("O[i, j] = sigmoid(X[i, j] + Y[0, j])", [x, y], 1 / (1 + np.exp(-x - y[0]))),
    ("O[...] = clamp(hard_sigmoid(X[...]), 0.4, 0.6)", [x], np.clip(x / 6 + 0.5, 0.4, 0.6)),
    ("O[...] = poly(X[...] * 2, 1, -2, Y[...])", [x, y], 1 - 4 * x + y * 4 * x * x),
    ("O[i, j] = bits(A[i, j], index(j) % 6, 3)", [a], ua >> np.arange(7, dtype="i4") % 6 & 7),
    ("O[...] = bits(A[...], 4, 12)", [a], ua >> 4),
    (
        "O[...] = pick(A[...] / 40, 5, X[...], -2.5)",
        [a, x],
        np.select([abs(a / 40) < 1, np.trunc(a / 40) == 1], [5, x], -2.5),
    ),
    ("O[...] = asfloat(I[...])", [x.view(np.int32)], x),
    ("O[...] = asfloat(i16(I[...]))", [x.astype("f2").view("u2").astype("i4")], x.astype("f2")),
    ("bits = 2 * X[...]; O[...] = bits * pick", [x, np.float32(3)], 6 * x),
    ("O[i] += X[i, k] / size(k)", [x], x.mean(1)),
    ("O[...] = complex(X[...], -Y[...])", [x, y], z.conj()),
    ("O[...] = ipow(A[...], 3)", [a], a.astype(np.int32) ** 3),
    ('formula {def = "O[j, i] = relu(X[i, j])"}', [x], x.T.clip(0)),
]
LOOKUPS = [
    ("O[i, ...] = X[at(I[i]), ...]", [x, picks], x[picks]),
    ("O[i, j] = X[at(4 - I[i]), 2 * j + 1]", [x, picks], x[4 - picks, 1::2]),
    ("O[j] += X[at(I[k]), j]", [x, picks], x[picks].sum(0)),
    ("O[i] = X[at(size(i) - 1 - index(i))]", [row], row[::-1]),
    ("O[i] = T[at(unsigned(A[0, i]))]", [np.arange(256.0), a], ua[0].astype(np.float64)),
]
INFERRED = INDICES + REDUCTIONS + LOOKUPS[:2]
BEYOND_LINALG = [
    ("atan2", [y, x], np.arctan2(y, x)),
    ("transpose", [batch], batch.swapaxes(-1, -2)),
    ("broadcast", [x], np.stack([x] * 3, -1)),
    ("reduce_sum", [batch], batch.sum(-1)),
    ("reduce_product", [x], x.prod(-1)),
    ("reduce_max", [x], x.max(-1)),
    ("reduce_min", [a], a.min(-1)),
    ("matmul_transpose_a", [x, y], x.T @ y),
    ("matmul_transpose_b", [x, y], x @ y.T),
    ("batch_matmul_transpose_a", [*batch], batch[0].swapaxes(1, 2) @ batch[1]),
    ("batch_matmul_transpose_b", [*batch], batch[0] @ batch[1].swapaxes(1, 2)),
]


def type_of(array, dynamic=False):
    element = ELEMENTS[array.dtype.name]
    if isinstance(array, np.generic):
        return element
    return f"tensor<{''.join('?x' if dynamic else f'{n}x' for n in array.shape)}{element}>"


def write_program(cases, table, inferred=False):
    """One function for all the cases. Its inputs and its inferred results have dynamic shapes."""
    arguments, body, entries = [], [], []
    for number, (op, inputs, expected) in enumerate(cases):
        if "=" in op.partition("{")[0]:
            entries.append(f"- name: case{number}\n  def: {op}\n")
            op = f"case{number}"
        names = [f"%in{number}_{index}" for index in range(len(inputs))]
        types = [type_of(array, dynamic=True) for array in inputs]
        arguments += map("{}: {}".format, names, types)
        ins = f"ins({', '.join(names)} : {', '.join(types)})" if inputs else ""
        result = type_of(expected, inferred)
        outs = "" if inferred else f"outs(%s{number} : !abstract.{result})"
        if outs:
            body.append(f"%s{number} = abstract.make() : !abstract.{result}\n")
        body.append(f"%r{number} = compute.{op} {ins} {outs} -> {result}\n")
    table.write_text("".join(entries) or "[]")
    results = ", ".join(type_of(expected, inferred) for _, _, expected in cases)
    return f"""func.func @f({", ".join(arguments)}) -> ({results}) {{
        {"".join(body)} return {", ".join(f"%r{n}" for n in range(len(cases)))} : {results} }}"""


def optimize(build, source, *flags, status=0):
    command = [build / "bin" / "pleat-opt", *flags]
    done = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


@pytest.mark.parametrize(
    ("cases", "sizes"),
    [
        pytest.param(ELEMENTWISE, "", id="elementwise"),
        pytest.param(ELEMENTWISE[-2:], "2,3", id="positions-tiled"),
        pytest.param(INTEGERS, "", id="integers"),
        pytest.param(COMPLEX, "", id="complex"),
        pytest.param(REDUCTIONS, "", id="reductions"),
        pytest.param(REDUCTIONS, "2,3,2,0,3", id="reductions-tiled"),
        pytest.param(INDICES + IRREGULAR, "", id="indices"),
        pytest.param(INDICES, "4,2", id="indices-tiled"),
        pytest.param(IRREGULAR, "2", id="irregular-tiled"),
        pytest.param(NAMES_AND_CALLS + LOOKUPS, "", id="names-calls-lookups"),
        pytest.param(NAMES_AND_CALLS + LOOKUPS, "2,3", id="names-calls-lookups-tiled"),
        pytest.param(BEYOND_LINALG, "", id="builtin"),
        pytest.param(BEYOND_LINALG, "2,3,2", id="builtin-tiled"),
    ],
)
def test_against_numpy(run, build, tmp_path, cases, sizes, inferred=False):
    table = tmp_path / "ops.yaml"
    source = write_program(cases, table, inferred)
    if sizes:
        source = optimize(build, source, f"--ops={table}", f"--pleat-tile-compute=sizes={sizes}")
    inputs = [array for _, arrays, _ in cases for array in arrays]
    flags = ["--ops", table, "--threads=1", "--verify-each"]
    results = run(source, *inputs, results=len(cases), flags=flags)
    for (op, _, expected), result in zip(cases, results, strict=True):
        assert result.dtype == expected.dtype, op
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, err_msg=op)


@pytest.mark.parametrize("sizes", ["", "2,3,2"])
def test_sizes_are_inferred_without_outs(run, build, tmp_path, sizes):
    test_against_numpy(run, build, tmp_path, INFERRED, sizes, inferred=True)


def test_a_size_that_no_input_tells_needs_outs(pleat, tmp_path):
    source = write_program(IRREGULAR[:1], tmp_path / "ops.yaml", inferred=True)
    message = pleat("run", "-", "--ops=ops.yaml", input=source, status=1).stderr
    assert "no input tells the extent of 'j'" in message


@pytest.mark.parametrize("inferred", [False, True])
def test_the_interpreter_agrees(pleat, tmp_path, inferred):
    cases = INFERRED if inferred else NAMES_AND_CALLS + LOOKUPS
    flags = ["--ops=ops.yaml"]
    for number, array in enumerate(array for _, arrays, _ in cases for array in arrays):
        np.save(tmp_path / f"{number}.npy", array)
        flags.append(f"--input={number}.npy")
    pleat("check", "-", *flags, input=write_program(cases, tmp_path / "ops.yaml", inferred))


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_lookup_is_checked(pleat, tmp_path, command):
    source = write_program(LOOKUPS[:1], tmp_path / "ops.yaml")
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "i.npy", picks - 1)
    flags = ["--ops=ops.yaml", "--input=x.npy", "--input=i.npy"]
    done = pleat(command, "-", *flags, input=source, status=1)
    assert "out of range" in done.stdout + done.stderr


def test_flags_broadcast_and_widen(run):
    source = """func.func @f(%x: tensor<5x1xf16>, %y: tensor<?xf16>) -> tensor<5x7xf16> {
      %s = abstract.make() : !abstract.tensor<5x7xf16>
      %r = compute.formula {def = "O[...] = X[...] * 4000 * Y[...] / 9000", broadcast, wide}
        ins(%x, %y : tensor<5x1xf16>, tensor<?xf16>)
        outs(%s : !abstract.tensor<5x7xf16>) -> tensor<5x7xf16>
      return %r : tensor<5x7xf16> }"""
    left, right = (x[:, :1] * 50).astype(np.float16), y[0].astype(np.float16)
    [result] = run(source, left, right)
    np.testing.assert_allclose(result, left.astype(np.float32) * right * 4 / 9, rtol=1e-3)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("formula", "needs its definition"),
        ('formula {def = "O[i] = X[i] +"}', "character 14 of its definition: expected a value"),
        ('formula {def = "O[i] = X[at(X[i])]"}', "needs an integer inside 'at'"),
        ('formula {def = "O[i] = bits(i32(X[i]), 0, 32)"}', "a count from 1 to 31"),
        ('formula {def = "O[i] = bits(X[i], 0, 4)"}', "cannot apply 'shr' to 'f32'"),
        ('formula {def = "O[i] = asfloat(i8(X[i]))"}', "no float with the bits of 'i8'"),
        ('formula {def = "O[i] = pick(X[i])"}', "'pick' takes"),
        ('formula {def = "O[i] = X[at(0), i]"}', "needs 'X' to have rank 2"),
    ],
)
def test_a_faulty_formula_is_refused(pleat, tmp_path, op, message):
    source = write_program([(op, [row], row)], tmp_path / "ops.yaml")
    assert message in pleat("run", "-", input=source, status=1).stderr


def test_an_op_of_a_table_hides_a_later_function_of_its_name(run, tmp_path):
    table = tmp_path / "ops.yaml"
    source = write_program([("O[...] = pick(X[...], Y[...])", [x, y], x)], table)
    table.write_text(f"- name: pick\n  def: O[...] = X[...] - Y[...]\n{table.read_text()}")
    np.testing.assert_array_equal(run(source, x, y, flags=["--ops", table]), [x - y])


def test_a_loop_that_cannot_be_tiled_is_refused(build, tmp_path):
    table = tmp_path / "ops.yaml"
    source = write_program(IRREGULAR[:1], table)
    message = optimize(build, source, f"--ops={table}", "--pleat-tile-compute=sizes=0,2", status=1)
    assert "cannot be tiled along 'j'" in message


def test_a_reversed_index_is_checked_at_run_time(pleat, tmp_path):
    source = write_program(IRREGULAR[:1], tmp_path / "ops.yaml")
    np.save(tmp_path / "x.npy", x[:, :6])
    done = pleat("run", "-", "--ops=ops.yaml", "--input=x.npy", input=source, status=1)
    assert "compute.case0 reaches outside dimension 1 of 'X'" in done.stderr


def test_dynamic_sizes_must_agree(pleat, tmp_path):
    source = write_program([("matmul", [x, x], x)], tmp_path / "ops.yaml")
    np.save(tmp_path / "x.npy", x)
    done = pleat("run", "-", "--input=x.npy", "--input=x.npy", input=source, status=1)
    assert "compute.matmul needs dimension 0 of 'B' to have the extent of 'k'" in done.stderr


def test_an_empty_loop_reaches_no_element(run):
    source = """func.func @f(%x: tensor<3xf32>, %none: tensor<0xf32>, %m: memref<3xf32>,
                             %empty: memref<0xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
      %s = abstract.like %x : tensor<3xf32>
      %kept = compute.conv_1d ins(%x, %none : tensor<3xf32>, tensor<0xf32>)
                              outs(%x : tensor<3xf32>) -> tensor<3xf32>
      %fresh = compute.conv_1d ins(%x, %none : tensor<3xf32>, tensor<0xf32>)
                               outs(%s : !abstract.tensor<3xf32>) -> tensor<3xf32>
      compute.conv_1d ins(%m, %empty : memref<3xf32>, memref<0xf32>) outs(%m : memref<3xf32>)
      return %kept, %fresh : tensor<3xf32>, tensor<3xf32> }"""
    kept, fresh = run(source, *[row[:3], row[:0]] * 2, results=2, flags=["--verify-each"])
    assert kept.tolist() == row[:3].tolist() and fresh.tolist() == [0, 0, 0]


def test_a_matmul_from_any_table_is_the_code_of_linalg_matmul(pleat, tmp_path):
    (tmp_path / "ops.yaml").write_text("- name: mine\n  def: C[m, n] += A[m, k] * B[k, n]")
    t = "tensor<64x64xf32>"
    listings = []
    for op in ["linalg.matmul", "compute.matmul", "compute.mine"]:
        source = f"""func.func @f(%a: {t}, %b: {t}, %c: {t}) -> {t} {{
          %r = {op} ins(%a, %b : {t}, {t}) outs(%c : {t}) -> {t}
          return %r : {t}
        }}"""
        pleat("compile", "-", "--ops=ops.yaml", "--threads=1", "-o", "k.s", input=source)
        listings.append((tmp_path / "k.s").read_text())
    assert "mul" in listings[0] or "fmadd" in listings[0]
    assert listings[0] == listings[1] == listings[2]


@pytest.mark.parametrize("depth", [0, 7])
@pytest.mark.parametrize("outs", ["%c : tensor<?x?xf32>", "%s : !abstract.tensor<?x?xf32>"])
def test_upstream_tiling_carries_partial_sums(run, outs, depth):
    source = f"""module attributes {{transform.with_named_sequence}} {{
      func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>)
          -> tensor<?x?xf32> {{
        %s = abstract.like %c : tensor<?x?xf32>
        %r = compute.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>)
            outs({outs}) -> tensor<?x?xf32>
        return %r : tensor<?x?xf32>
      }}
      transform.named_sequence @__transform_main(%root: !transform.any_op) {{
        %op = transform.structured.match ops{{["compute.matmul"]}} in %root
            : (!transform.any_op) -> !transform.any_op
        %tile, %loops:3 = transform.structured.tile_using_for %op tile_sizes [2, 4, 3]
            interchange = [2, 0, 1] : (!transform.any_op)
            -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
        transform.yield
      }}
    }}"""
    left, right, start = x[:, :depth], y.T[:depth], x[:, :5]
    [result] = run(source, left, right, start, flags=["--apply-transforms", "--threads=1"])
    expected = left @ right + (start if outs.startswith("%c") else 0)
    np.testing.assert_allclose(result, expected, atol=1e-5)
