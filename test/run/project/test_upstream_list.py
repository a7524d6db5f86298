"""Only lib/Upstream reaches upstream's rewrites, and its list is what `pleat rewrites` shows."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
# The drivers, the sets of patterns, and the helpers that fold or guess inside.
ENTRY_POINTS = r"""
    createOrFold\w* | createFolded\w* | tryFold | tryToFold | OperationFolder | [oO]p->fold\( |
    apply\w*Greedily | walkAndApplyPatterns | PatternApplicator | simplifyRegions |
    apply(Partial|Full|Analysis)Conversion | populate[A-Z]\w* |
    ([a-z]::\w+::|[.>])getCanonicalizationPatterns |
    (affine|bufferization|linalg|memref|scf|vector)::create\w*Pass |
    create(Canonicalizer|CSE|Inliner|SCCP|SymbolDCE|LowerAffine|Convert[A-Z]\w*)(Pass)?\( |
    eliminateCommonSubExpressions | runRegionDCE | eraseUnreachableBlocks | moveLoopInvariantCode |
    transformCFGToSCF | forallToParallelLoop | generalizeNamedOp | linalgOpTo\w*Loops |
    (?<!upstream::)\binlineCall\( | runOneShot\w* | makeComposed\w* | createLoopRanges |
    (?<!::)\breifyResultShapes\((?!mlir::) | (tensor|memref)::getMixedSizes? |
    getStaticTripCount | makeArithReduction
"""


def find_calls(root):
    calls = []
    for folder in ("lib", "include", "tools"):
        for path in sorted((root / folder).rglob("*")):
            if path.suffix not in (".cpp", ".h") or path.is_relative_to(root / "lib/Upstream"):
                continue
            code = re.sub(r"//.*", "", path.read_text())
            calls += [(path.name, call[0]) for call in re.finditer(ENTRY_POINTS, code, re.VERBOSE)]
    return calls


def test_no_other_source_calls_a_rewrite_of_upstream():
    assert find_calls(ROOT) == []


@pytest.mark.parametrize(
    "line",
    [
        "b.createOrFold<arith::AddIOp>(x, y);",
        "(void)applyPatternsGreedily(root, std::move(patterns));",
        "pm.addPass(createCanonicalizerPass());",
        "scf::ForOp::getCanonicalizationPatterns(patterns, context);",
        "tensor::getMixedSizes(b, loc, x);",
    ],
)
def test_such_a_call_would_be_found(tmp_path, line):
    (tmp_path / "lib/Load").mkdir(parents=True)
    (tmp_path / "lib/Load/New.cpp").write_text(line)
    assert len(find_calls(tmp_path)) == 1


def test_no_other_library_links_to_a_driver_or_a_folder(build):
    """This also sees through upstream's inline functions and templates."""
    drivers = (
        r"mlir::(OpBuilder::tryFold|OperationFolder|apply\w*(Greedily|Conversion)|\w+::\w+Op::fold"
        r"|memref::SubViewOp::getDroppedDims)"
    )
    users = set()
    for archive in (build / "lib").glob("libPleat*.a"):
        command = ["nm", "--demangle", "--undefined-only", archive]
        if re.search(drivers, subprocess.check_output(command, text=True)):
            users.add(archive.name)
    assert users == {"libPleatUpstream.a"}


def test_the_log_names_the_entries_that_applied(pleat, tmp_path):
    source = """func.func @f(%a: index) -> index {
      %zero = arith.constant 0 : index
      %r = arith.addi %a, %zero : index
      return %r : index
    }"""
    log = tmp_path / "log"
    environment = {**os.environ, "PLEAT_REWRITE_LOG": str(log)}
    pleat("compile", "-", "-o", "f.ll", input=source, env=environment)
    applied, listed = log.read_text().split(), pleat("rewrites").stdout.split()
    assert len(set(listed)) == len(listed)
    assert {"arith.addi", "func-to-llvm"} <= set(applied) <= set(listed) - {"arith.shrsi"}
