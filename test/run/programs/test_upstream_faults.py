"""The faults of MLIR and LLVM that Pleat steps around: one program each, in test/upstream.

A program's first lines say what it must give. `Pleat:` is the output, or part of the error, under
`Flags:`. `Stock:` is a pattern for what `Passes:` and the usual lowering give instead, and
`Stock IR:` one for the code that they make.
"""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PROGRAMS = sorted((ROOT / "test/upstream").glob("*.mlir"))
LOWERING = """
--one-shot-bufferize=bufferize-function-boundaries --convert-linalg-to-loops --convert-vector-to-scf
--expand-strided-metadata --lower-affine --convert-scf-to-cf --convert-vector-to-llvm
--convert-to-llvm --reconcile-unrealized-casts
"""


def fields(program):
    return dict(re.findall(r"^// ([A-Za-z ]+): (.*)$", program.read_text(), flags=re.MULTILINE))


def call(*command, given=None):
    """Whether the command succeeded, and its output or else its errors."""
    done = subprocess.run(command, input=given, text=True, capture_output=True, timeout=60)
    return done.returncode == 0, (done.stderr if done.returncode else done.stdout).strip()


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_pleat_avoids_the_fault(build, program):
    says = fields(program)
    assert (ROOT / says["Avoided in"]).exists()
    flags = says.get("Flags", "").split()
    runs, output = call(build / "bin/pleat", "run", program, "--entry", "main", *flags)
    if runs:
        assert output == says["Pleat"]
    else:
        assert says["Pleat"] in output.splitlines()[0].replace(str(program), "")


@pytest.mark.parametrize(
    "program",
    [path for path in PROGRAMS if "// Stock" in path.read_text()],
    ids=lambda path: path.stem,
)
def test_upstream_still_has_the_fault(build, program):
    """When this fails on a new release of LLVM, the workaround can go."""
    says = fields(program)
    tools = Path((build / "test/llvm-tools-dir").read_text())
    passes = [*says.get("Passes", "").split(), *LOWERING.split()]
    runs, output = call(tools / "mlir-opt", "--disable-symbolication", program, *passes)
    if "Stock IR" in says:
        assert runs, output
        assert re.search(says["Stock IR"], output), output
        return
    if runs:
        library = f"--shared-libs={tools.parent}/lib/libmlir_c_runner_utils.so"
        runner = [tools / "mlir-runner", "--disable-symbolication", "--entry-point-result=void"]
        runs, output = call(*runner, library, given=output)
    assert (re.fullmatch if runs else re.search)(says["Stock"], output), output
