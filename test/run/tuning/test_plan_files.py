"""Files of plans: as editors save them, with faults, and where no group matches."""

import re
import subprocess
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parent / "layer.mlir"
ENTRY = '{"target": "some machine", "formula": "f", "plan": {"tile": [1, 2], "parts": [{}]}}'
FILE = f'{{\n  "version": 1,\n  "plans": [\n    {ENTRY}\n  ]\n}}\n'
TRIVIAL = "func.func @f() { return }"


def with_plans(pleat, tmp_path, text, status):
    (tmp_path / "p.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    return pleat("compile", "-", "-o=f.mlir", "--plans=p.json", input=TRIVIAL, status=status).stderr


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (FILE, "4:5"),
        ("\ufeff" + FILE.replace("\n", "\r\n").rstrip(), "4:5"),
        (FILE.replace("  ", "\t"), "4:3"),
        (f'{{"plans":[{ENTRY.replace(" ", "", 1)}],"version":1.0}}', "1:11"),
        (FILE.replace('{"t', '{"about": "\\"]}\\\\ \\ud83d\\ude00 é",\n"t'), "4:5"),
    ],
)
def test_a_plan_for_another_target_is_reported_at_its_place(pleat, tmp_path, text, place):
    warning = with_plans(pleat, tmp_path, text, status=0)
    assert warning.startswith(f"p.json:{place}: warning: this plan is ignored: ")
    assert 'for the target "some machine", not "' in warning


def test_many_ignored_plans_make_few_lines(pleat, tmp_path):
    entries = ",\n".join(ENTRY.replace('"f"', f'"{number}"') for number in range(100))
    lines = with_plans(pleat, tmp_path, FILE.replace(ENTRY, entries), status=0).splitlines()
    assert lines[8:] == ["p.json:12:1: warning: this plan and 91 more are ignored too"]


FAULTS = [
    ("", "1:1: .*not valid JSON"),
    (FILE[:-4], "5:3: .*not valid JSON"),
    (FILE + "]\n", "7:1: .*after end"),
    (FILE.replace("1,\n", "1\n"), "3:3: .*expected , or }"),
    (FILE.replace("}}\n", "}},\n"), "5:3: .*not valid JSON"),
    (FILE.replace("  ]", "  // none\n]"), "5:3: .*not valid JSON"),
    (FILE.replace(": 1", ":\u00a01"), "2:13: .*non-breaking space"),
    (FILE.encode("utf-16"), "1:1: .*save it as UTF-8"),
    (FILE.replace("some", "é").encode("latin-1"), "4:17: .*save it as UTF-8"),
    ("[]", "1:1: .*must be an object"),
    ("{}", '1:1: .*needs the field "version"'),
    ('{"other": 1, "version": 2}', "1:25: .*version 2, and needs a newer Pleat"),
    (FILE.replace(": 1", ': "1"'), '2:14: .*"version" must be the number 1'),
    (FILE.replace("plans", "plan"), '3:3: .*"plan" is no field .* version, plans'),
    ('{"version": 1, "plans": {}}', '1:25: .*"plans" must be a list'),
    (FILE.replace(ENTRY, "7"), "4:5: .*an entry must be an object"),
    (FILE.replace('"formula": "f", ', ""), '4:5: .*needs the field "formula"'),
    (FILE.replace('"f"', "15"), '4:43: .*"formula" must be a string'),
    (FILE.replace('"parts"', '"tile"'), '4:73: .*"tile" appears twice'),
    (FILE.replace("[{}]", "[[]]"), "4:83: .*a plan must be an object"),
    (FILE.replace(ENTRY, f"{ENTRY},\n{ENTRY}"), "5:1: .*line 4 has the same target and formula"),
    ("[" * 100_000, "1:17: .*nest more than 16 deep"),
]


@pytest.mark.parametrize(("text", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_a_fault_is_located(pleat, tmp_path, text, message):
    assert re.match(f"p.json:{message}", with_plans(pleat, tmp_path, text, status=1))
    assert not (tmp_path / "f.mlir").exists()


@pytest.mark.parametrize(
    ("path", "cause"),
    [("none", "No such file"), (".", "directory"), ("/dev/zero", "at most 8 MiB")],
)
def test_what_cannot_be_read_is_named(pleat, path, cause):
    done = pleat("run", PROGRAM, "--plans", path, status=1)
    assert re.fullmatch(f"{path}: error: .*{cause}.*\n", done.stderr)


def test_no_output_replaces_the_plans(pleat, tmp_path):
    (tmp_path / "p.json").write_text(FILE)
    done = pleat("compile", PROGRAM, "-o=f.so", "--signatures=p.json", "--plans=p.json", status=2)
    assert "would replace the plans" in done.stderr


def test_the_stage_of_pleat_opt_reads_plans(build, tmp_path):
    command = [build / "bin/pleat-opt", "--pleat-schedule=plans=p.json"]
    for text, status, message in [(FILE, 0, "p.json:4:5: warning"), ("[]", 1, "p.json:1:1: error")]:
        (tmp_path / "p.json").write_text(text)
        done = subprocess.run(command, input=TRIVIAL, cwd=tmp_path, text=True, capture_output=True)
        assert done.returncode == status
        assert message in done.stderr
