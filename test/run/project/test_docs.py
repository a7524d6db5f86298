"""The manual's examples work, its links lead somewhere, and its references are current.

The blocks of one page run in order, in a folder that has `examples`, `build`, `a.npy` and `b.npy`:
  console   each `$ command` must print what follows it, in which `...` is any text
  pycon     a doctest
  sh        each command of Pleat or mlir-opt that names an example must succeed
  mlir      must verify, whatever values it leaves undefined
A block that starts with a comment of one path quotes that file of the checkout, or else is saved.
"""

import doctest
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import pleat

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
FILE_NAME = re.compile(r"(?://|#) ([\w/-]+\.\w+)\n")
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks_of(page):
    return [(kind, textwrap.dedent(text)) for kind, text in BLOCK.findall(page.read_text())]


def shell(command):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": 120}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", command], text=True, **options)
    return done.returncode, done.stdout


def check_console(text):
    for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
        command, expected = step.split("\n", 1)
        status, printed = shell(command)
        assert doctest.OutputChecker().check_output(expected, printed, LOOSELY), (command, printed)
        assert (status != 0) == ("error:" in expected), command


def check_commands(text):
    for command in text.splitlines():
        if re.match(r"(build/bin/)?(pleat|mlir-opt).* examples/", command):
            status, printed = shell(command)
            assert status == 0, f"{command}\n{printed}"


def check_quotation(path, text):
    lines = iter(line.strip() for line in path.read_text().splitlines())
    for line in filter(None, map(str.strip, text.splitlines()[1:])):
        assert line in lines, path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_work(page, build, python_package, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").symlink_to(build)
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", np.ones(3, np.float32))
    monkeypatch.chdir(tmp_path)
    for folder in Path(sys.executable).parent, build / "bin":
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    names = {}
    for kind, text in blocks_of(page):
        if (file := FILE_NAME.match(text)) and "/" in file[1]:
            check_quotation(ROOT / file[1], text)
        elif file:
            Path(file[1]).write_text(text)
        elif kind == "pycon":
            session = doctest.DocTestParser().get_doctest(text, names, page.name, None, None)
            runner = doctest.DocTestRunner(verbose=False, optionflags=LOOSELY)
            assert runner.run(session, clear_globs=False).failed == 0
            names = session.globs
        elif kind == "console":
            check_console(text.replace("\\\n", ""))
        elif kind == "sh":
            check_commands(text.replace("\\\n", ""))


def defined_in(op):
    return re.findall(r"%\w+(?=:|(?:, %\w+)* =)", op)


def test_each_op_in_the_manual_verifies(build):
    """An op's operands start as `none`, and then get the types that the parser asks for."""
    texts = [text for page in PAGES for kind, text in blocks_of(page) if kind == "mlir"]
    fragments = "".join(text for text in texts if not FILE_NAME.match(text))
    ops = re.findall(r"^[%\w].*\n(?:[ }^].*\n)*", fragments, re.M)
    assert len(ops) > 30
    operands = [
        dict.fromkeys(set(re.findall(r"%\w+", op)) - set(defined_in(op)), "none") for op in ops
    ]
    command = [build / "bin/pleat-opt", "--ops", ROOT / "examples/ops.yaml", "--split-input-file"]
    command += ["--allow-unregistered-dialect"]
    while True:
        cases = [
            "".join(f'{name} = "case.{number}"() : () -> {type}\n' for name, type in types.items())
            + op
            for number, (op, types) in enumerate(zip(ops, operands, strict=True))
        ]
        done = subprocess.run(
            command, input="// -----\n".join(cases), text=True, capture_output=True
        )
        mismatch = r"value '(%\w+)' expects .*: '(.*)' vs 'none'\n(?:.*\n){3}.*\"case\.(\d+)"
        if not (wanted := re.findall(mismatch, done.stderr)):
            break
        for name, type, number in wanted:
            operands[int(number)][name] = type
    assert done.returncode == 0, done.stderr


def test_every_link_leads_somewhere():
    def anchors_of(page):
        headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings}

    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken, "\n".join(broken)


def test_the_references_are_current(build, tmp_path):
    script = [sys.executable, ROOT / "scripts/reference.py", "--build", build, "--output", tmp_path]
    subprocess.run(script, check=True)
    made, kept = (
        {page.name: page.read_text() for page in folder.iterdir()}
        for folder in (tmp_path, ROOT / "docs/reference/generated")
    )
    assert kept == made, "run scripts/reference.py"
    passes = re.findall(r'Pass<"(pleat-[\w-]+)"', (ROOT / "include/pleat/Passes.td").read_text())
    assert passes and all(f"`--{name}`" in made["passes.md"] for name in passes)


def test_the_site_builds_with_no_broken_link_and_has_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    index = json.loads((tmp_path / "search/search_index.json").read_text())
    places = {entry["location"] for entry in index["docs"]}
    assert {f"reference/api.html#pleat.{name}" for name in pleat.__all__} <= places
