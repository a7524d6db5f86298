"""`pleat tune` and the plans that it writes. Nothing here depends on which plan is faster."""

import json
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pleat as package

PROGRAM = Path(__file__).parent / "layer.mlir"
STORED = Path(__file__).parents[1] / "stored" / "plans-v1.json"
FOREIGN = {"about": "mine", "target": "some machine", "formula": "f", "plan": {"tile": [1, 2]}}
SUM = """func.func private @rand() -> i32
func.func @f(%x: tensor<256xf32>) -> tensor<f32> {
  CALL
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<256xf32>) outs(%zero : tensor<f32>)
      dimensions = [0]
  return %sum : tensor<f32>
}"""
UNSTEADY = """func.func private @rand() -> i32
func.func @f(%x: tensor<40x48xi32>, %y: tensor<48x56xi32>) -> tensor<40x56xi32> {
  %start = call @rand() : () -> i32
  %init = tensor.splat %start : tensor<40x56xi32>
  %z = linalg.matmul ins(%x, %y : tensor<40x48xi32>, tensor<48x56xi32>)
      outs(%init : tensor<40x56xi32>) -> tensor<40x56xi32>
  return %z : tensor<40x56xi32>
}"""


def entries_of(text):
    return json.loads(text)["plans"]


def save(path, entries):
    path.write_text(json.dumps({"version": 1, "plans": entries}, indent=1))


def planned(pleat, *words, program=PROGRAM):
    return entries_of(pleat("tune", program, "-o=-", "--budget=0", *words).stdout)


def plans_of(entries):
    return {entry["formula"]: entry["plan"] for entry in entries}


def assembly(pleat, tmp_path, *words):
    assert not pleat("compile", PROGRAM, "-o=f.s", *words).stderr
    return (tmp_path / "f.s").read_text()


def check_layer(layer):
    random = np.random.default_rng(0)
    a, b = (random.uniform(-1, 1, shape).astype("f") for shape in [(26, 40), (40, 52)])
    x = random.integers(0, 1000, (33, 47), "i4")
    weights, transposed = layer(a, b, x)
    powers = np.exp(a.astype(float) @ b)
    np.testing.assert_allclose(weights, powers / powers.sum(1, keepdims=True), rtol=1e-4)
    np.testing.assert_array_equal(transposed, x.T)


@pytest.mark.parametrize("target", ["native", "aarch64-sve", "vulkan"])
def test_plans_read_back_as_they_were_written(pleat, tmp_path, target):
    aim = f"--target={target}"
    pleat("tune", PROGRAM, "-o=p.json", "--budget=0", "--random-plans=1", aim)
    drawn = entries_of((tmp_path / "p.json").read_text())
    assert any(re.match(r"layer.mlir:\d+: .*%c = linalg.matmul", e["about"]) for e in drawn)
    assert plans_of(planned(pleat, "--plans=p.json", aim)) == plans_of(drawn)
    assert plans_of(drawn) != plans_of(planned(pleat, aim))


def test_the_code_follows_the_plans(pleat, tmp_path):
    save(tmp_path / "default.json", planned(pleat))
    save(tmp_path / "drawn.json", planned(pleat, "--random-plans=2"))
    plain, drawn = assembly(pleat, tmp_path), assembly(pleat, tmp_path, "--random-plans=2")
    assert assembly(pleat, tmp_path, "--plans=default.json") == plain
    assert assembly(pleat, tmp_path, "--plans=drawn.json") == drawn != plain


def test_a_plan_carries_over_to_another_program_but_not_to_other_sizes(pleat, tmp_path):
    save(tmp_path / "p.json", drawn := planned(pleat, "--random-plans=3"))
    source = "\n\n" + PROGRAM.read_text().replace("@layer", "@other").replace("%c", "%product")
    (tmp_path / "other.mlir").write_text(source.replace("47", "48"))
    done = pleat("tune", "other.mlir", "-o=-", "--budget=0", "--plans=p.json")
    assert re.fullmatch(r"p.json:\d+:3: warning: .* no fusion group .* formula .*\n", done.stderr)
    kept = [entry for entry in drawn if "transpose" not in entry["about"]]
    assert kept
    assert plans_of(kept).items() <= plans_of(entries_of(done.stdout)).items()


def test_a_stored_file_still_applies(pleat):
    done = pleat("tune", PROGRAM, "-o=-", "--budget=0", "--cpu=x86-64-v3", f"--plans={STORED}")
    assert not done.stderr
    used = plans_of(entries_of(done.stdout))
    for formula, plan in plans_of(entries_of(STORED.read_text())).items():
        assert plan.items() <= used[formula].items()


@pytest.mark.parametrize("command", ["run", "bench", "check", "explain", "compile", "tune"])
def test_an_illegal_edit_is_located(pleat, tmp_path, command):
    entry = next(entry for entry in planned(pleat) if "transpose" in entry["about"])
    name = next(iter(entry["plan"]))
    entry["plan"][name] = -7
    save(tmp_path / "p.json", [entry])
    lines = (tmp_path / "p.json").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if ": -7" in text)
    words = {"compile": ["-o=f.so"], "tune": ["-o=out.json"]}.get(command, [])
    arrays = [np.zeros((26, 40), "f"), np.zeros((40, 52), "f"), np.zeros((33, 47), "i4")]
    for number, array in enumerate(arrays * (command == "run")):
        np.save(tmp_path / f"{number}.npy", array)
        words.append(f"--input={number}.npy")
    done = pleat(command, PROGRAM, "--plans=p.json", *words, status=1)
    assert re.search(rf'p.json:{line}:5: error: "{name}" cannot be -7 here: it must', done.stderr)
    assert not (tmp_path / "out.json").exists()


def test_a_search_times_new_plans_and_keeps_what_else_the_file_has(build, pleat, tmp_path):
    save(tmp_path / "p.json", [FOREIGN])
    command = [build / "bin/pleat", "tune", PROGRAM, "-o=p.json", "--budget=1000"]
    with subprocess.Popen(
        [*command, "--trials=/dev/stdout"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as process:
        trials = [json.loads(process.stdout.readline()) for _ in range(8)]
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert len({json.dumps([trial["formula"], trial["plan"]]) for trial in trials}) == len(trials)
    assert all(trial["seconds"] > 0 and trial["cycles"] > 0 for trial in trials)
    *own, foreign = entries_of((tmp_path / "p.json").read_text())
    assert foreign == FOREIGN
    assert any("matmul" in entry["about"] for entry in own)
    save(tmp_path / "p.json", own)
    assert not pleat("check", PROGRAM, "--plans=p.json").stderr


def test_a_program_with_nothing_to_tune_gets_an_empty_file(pleat):
    source = 'func.func @f() { vector.print str "noise" return }'
    assert entries_of(pleat("tune", "-", "-o=-", "--budget=1000", input=source).stdout) == []


def test_a_program_that_never_gives_the_same_results_is_not_laid_at_the_compiler(pleat):
    done = pleat("tune", "-", "-o=-", "--budget=1000", input=UNSTEADY, status=1)
    assert "change from run to run" in done.stderr
    assert "compiler" not in done.stderr


@pytest.mark.parametrize("can_interpret", [False, True])
def test_other_results_need_the_word_of_the_interpreter(pleat, tmp_path, can_interpret):
    """All that is left of this sum is its roundings, so each order gives another."""
    terms = np.random.default_rng(0).uniform(0, 1e9, 128).astype("f")
    np.save(tmp_path / "x.npy", np.concatenate([terms, -np.sort(terms)]))
    call = "" if can_interpret else "%r = call @rand() : () -> i32"
    (tmp_path / "f.mlir").write_text(SUM.replace("CALL", call))
    words = ["--input=x.npy", "--budget=1000", "--threads=1", "--trials=t.jsonl"]
    log = pleat("tune", "f.mlir", "-o=p.json", *words).stderr
    assert "no more are worth it" in log
    pattern = r"warning: .* output 0 has .*\nnote: the plan is ({.*}), for .*linalg.reduce"
    refused = [json.loads(plan) for plan in re.findall(pattern, log)]
    assert bool(refused) != can_interpret
    timed = [json.loads(line)["plan"] for line in (tmp_path / "t.jsonl").read_text().splitlines()]
    assert len(timed) > can_interpret
    [kept] = entries_of((tmp_path / "p.json").read_text())
    assert kept["plan"] in timed


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["-o=notes.json"], 1, "tune replaces only a file of plans"),
        (["-o=f.mlir"], 2, "would replace the program"),
        (["-o=p.json", "--trials=f.mlir"], 2, "would replace the program"),
        (["-o=none/p.json"], 1, "No such file"),
        (["-o=p.json", "--budget=-1"], 2, "--budget"),
        (["-o=p.json", "--budget=nan"], 2, "--budget"),
        (["-o=p.json", "--target=aarch64-sve"], 1, "cannot time"),
    ],
)
def test_a_refusal_leaves_all_files_as_they_were(pleat, tmp_path, words, status, message):
    files = {"notes.json": '{"mine": 1}', "f.mlir": PROGRAM.read_text()}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert message in pleat("tune", "f.mlir", *words, status=status).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


@pytest.mark.usefixtures("python_package")
def test_python_tunes_and_sees_each_change_of_the_plans(tmp_path):
    path = tmp_path / "p.json"
    package.tune(PROGRAM, path, budget=0.5, threads=1)
    check_layer(package.compile(PROGRAM, plans=path, threads=1))
    entries = entries_of(path.read_text())
    save(path, [*entries, FOREIGN])
    for _ in ["compiled", "cached"]:
        with pytest.warns(package.CompileWarning, match=r"p.json:\d+:3: warning: .*some machine"):
            check_layer(package.compile(PROGRAM, plans=path, threads=1))
    entries[0]["plan"]["nonsense"] = 1
    save(path, entries)
    with pytest.raises(package.CompileError, match=r'p.json:\d+:\d+: error: "nonsense" is no'):
        package.compile(PROGRAM, plans=path, threads=1)
