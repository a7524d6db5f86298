"""Table files: as they were stored, as editors save them, and with faults."""

import re
from pathlib import Path

import numpy as np
import pytest

STORED = Path(__file__).parents[1] / "stored"
EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize("program", ["program-0.1.mlir", "program-0.1.mlirbc"])
def test_stored_files_keep_their_meaning(pleat, tmp_path, program):
    random = np.random.default_rng(0)
    x, w = random.uniform(0, 3, (5, 9)).astype("f"), random.uniform(-1, 1, (4, 2)).astype("f")
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "w.npy", w)
    files = ["--input=x.npy", "--input=w.npy", *(f"--output={n}.npy" for n in range(3))]
    pleat("run", STORED / program, "--ops", STORED / "ops-v1.yaml", *files)
    sums = (np.lib.stride_tricks.sliding_window_view(x, 3, 1)[:, ::2] * 0.5 + 0.25).sum(2)
    for number, expected in enumerate([(sums @ w) ** 2, x[x > 1].min(), 2]):
        np.testing.assert_allclose(np.load(tmp_path / f"{number}.npy"), expected, atol=1e-4)


def test_bytecode_needs_its_table(pleat):
    done = pleat("run", STORED / "program-0.1.mlirbc", status=1)
    assert re.search(r"program-0.1.mlir:\d+:\d+: error: .*compute.scaled_windows", done.stderr)


def test_example(pleat):
    printed = pleat("run", EXAMPLES / "ops.mlir", "--ops", EXAMPLES / "ops.yaml").stdout
    assert [float(n) for n in re.findall(r"[\d.]+", printed)][-6:] == [0, 3, 10, 5, 4, 5]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
        lambda text: f"%YAML 1.2\n---\n{text}...\n",
        lambda text: text.replace("version: 1\n", "") + "version: '1'\n",
        lambda text: text.replace("version: 1\nops:\n", ""),
    ],
)
def test_other_ways_to_save_a_table(pleat, tmp_path, save):
    original = STORED / "ops-v1.yaml"
    (tmp_path / "saved.yaml").write_bytes(save(original.read_text()).encode())
    assert pleat("ops", "--ops=saved.yaml").stdout == pleat("ops", "--ops", original).stdout


def test_listing(pleat, tmp_path):
    (tmp_path / "mine.yaml").write_text("- {name: matmul, doc: Mine., def: 'C[i] = B[i] + A[i]'}")
    listing = pleat("ops", "--ops=mine.yaml", "--ops", EXAMPLES / "ops.yaml").stdout
    assert listing.count("compute.matmul ") == 1
    assert "compute.matmul ins(B, A) outs(C)\n    Mine.\n    C[i] = B[i] + A[i]\n" in listing
    assert "compute.dot ins(A, B) outs(C)\n    Inner product.\n" in listing
    assert "    alpha defaults to 0.01\n" in listing


def test_a_table_replaces_a_builtin_op_and_holds_a_thousand(run, tmp_path):
    table = tmp_path / "many.yaml"
    entries = [f"- name: op{n}\n  def: O[i] = X[i] + {n}\n" for n in range(1000)]
    table.write_text("".join(entries) + "- name: exp\n  def: O[i] = X[i] * 2\n")
    source = """func.func @f(%x: tensor<3xi32>) -> tensor<3xi32> {
      %a = compute.op987 ins(%x : tensor<3xi32>) outs(%x : tensor<3xi32>) -> tensor<3xi32>
      %b = compute.exp ins(%a : tensor<3xi32>) outs(%x : tensor<3xi32>) -> tensor<3xi32>
      return %b : tensor<3xi32>
    }"""
    [result] = run(source, np.arange(3, dtype=np.int32), flags=["--ops", table])
    assert result.tolist() == [1974, 1976, 1978]


# The fault is at the ^.
BAD_FORMULAS = [
    ("O[i] = X[i] +^", "expected a value, but the formula ends"),
    ("O[i] ^-= X[i]", "expected '=', '+=', '*=', 'max=' or 'min=', but found '-'"),
    ("O[i] = X[i ^Y[i]", "expected ',' or ']'"),
    ("O[i] = X[i] ^Y[i]", "expected an operator"),
    ("O[i] = X[i] ^\u00d7 Y[i]", "not ASCII"),
    ("O[i] = ^sine(X[i])", "no function or type 'sine'"),
    ("O[i] = ^atan2(X[i])", "takes 2 arguments, but has 1"),
    ("O[i] = X[i, ^k]", "'k' is not an index of the output"),
    ("O[i] += X[i + ^k]", "no operand gives the extent of 'k'"),
    ("O[i] += X[i ^* s + k] * W[k]", "declare a stride under 'attrs'"),
    ("O[i] += X[i * ^s[0]]", "'s' is not declared"),
    ("O[i] = X[^1.5]", "must be an integer"),
    ("O[i, ^i] = X[i]", "distinct names"),
    ("O[^i + 1] = X[i]", "distinct names"),
    ("O[i] = X[i] + ^O[i]", "cannot be read"),
    ("O[i] = X[i] + ^i", "write index(i)"),
    ("O[...] = X[..., ^...]", "only one '...'"),
    ("O[i] = ^matmul(X[i], Y[i])", "it is not elementwise"),
    ("O[i] = ^sigmoid(X[i], 1)", "takes 1 argument, but has 2"),
    ("O[i] = ^f(X[i])", "no function or type 'f'"),
    ("O[i] = ^poly(X[i])", "a value and its coefficients"),
    ("a = 1; ^a = 2; O = a", "already has a meaning"),
    ("a = X[i] ^b = 2; O[i] = a", "expected ';'"),
    ("O[i] max= X[i + k] over ^W[at(k)]", "cannot be indexed with 'at'"),
    ("O[i] = ^99999999999999999999", "fits 64 bits"),
    ("O[i] = " + "(" * 64 + "^" + "(" * 100_000, "nested at most 64 levels"),
    ("O[i] = 1" + " + 1" * 512 + " ^" + "+ 1" * 100_000, "at most 1024 terms"),
]
BAD_TABLES = [
    *((f"- name: f\n  def: {formula}\n", message) for formula, message in BAD_FORMULAS),
    ("^", "expected a table"),
    ("^ops: []", "no 'version'"),
    ("version: ^2\nfuture: []", "has version '2', but this release reads version 1"),
    ("version: 1\nops: ^matmul", "expected a list under 'ops'"),
    ("- ^name: f\n", "has no 'def'"),
    ("- name: f\n  ^defn: O = 1\n", "unknown key 'defn'"),
    ("- name: f\n  ^name: g\n", "appears twice"),
    ("- name: ^my op\n  def: O = 1\n", "only letters"),
    ("- {name: f, def: O = 1}\n- {name: ^f, def: O = 2}\n", "'f' is already defined"),
    ("- name: f\n  def: O = s\n  attrs: {s: ^two}\n", "must be a number"),
    ("- name: f\n  def: O = s[^2]\n  attrs: {s: [1, 1]}\n", "a position from 0 to 1"),
    ("- name: f\n  def: O = a + b\n  ins: [^a, a]\n", "each input once: a, b"),
    ("- name: f\n^\tdef: O = 1\n", "indented with a tab"),
    ("^version:\u00a01: 1\n", "non-breaking space"),
    ("- name: f\n  def: O = 1\n---\n^- name: g\n", "a second one"),
    ("- name: f\n  doc: caf^\udce9\n", "not UTF-8"),
]


@pytest.mark.parametrize(("text", "message"), BAD_TABLES, ids=range(len(BAD_TABLES)))
def test_a_bad_table_gets_a_located_error(pleat, tmp_path, text, message):
    lines = text[: text.index("^")].split("\n")
    (tmp_path / "t.yaml").write_text(text.replace("^", ""), errors="surrogateescape")
    done = pleat("ops", "--ops=t.yaml", status=1)
    assert done.stdout == ""
    assert done.stderr.startswith(f"t.yaml:{len(lines)}:{len(lines[-1]) + 1}: error: ")
    assert message in done.stderr


def test_unreadable_tables(pleat, tmp_path):
    (tmp_path / "deep.yaml").write_text("- " * 100_000)
    assert "nested more than" in pleat("ops", "--ops=deep.yaml", status=1).stderr
    assert "none.yaml: error: cannot read" in pleat("ops", "--ops=none.yaml", status=1).stderr
