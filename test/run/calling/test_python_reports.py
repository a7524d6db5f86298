"""`pleat.explain` and `pleat.profile` give the reports as data."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import pleat

ROOT = Path(__file__).parents[3]
EXPLAINED = ROOT / "test/run/commands/explained.mlir"
pytestmark = pytest.mark.usefixtures("python_package")


def test_explain_has_all_that_the_json_has(explain):
    report = pleat.explain(EXPLAINED, target="aarch64-neon", threads=2)
    data = explain(EXPLAINED.resolve(), "--target=aarch64-neon", "--threads=2")

    def with_lists(value):
        if isinstance(value, dict):
            return {key: with_lists(item) for key, item in value.items()}
        return list(map(with_lists, value)) if isinstance(value, tuple) else value

    assert with_lists(dataclasses.asdict(report)) == data
    assert report.scalars[0].op.place.endswith(":32:11") and report.movements and report.layouts
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.groups[0].share = 1
    (group,) = pleat.explain(EXPLAINED, entry="layer").groups
    assert group.copies[0].label == "%product = linalg.matmul" and group.timing is None


def test_profile_takes_the_arguments():
    x = np.ones(5000, np.float32)
    report = pleat.profile(ROOT / "examples/dot.mlir", x, x, threads=1)
    timing = report.groups[0].timing
    assert (report.timing.threads, timing.runs, timing.operations) == (1, 1, 10000)
    with pytest.raises(pleat.CompileError, match="float64"):
        pleat.profile(ROOT / "examples/dot.mlir", x, np.ones(5000))
    with pytest.raises(TypeError, match="thread"):
        pleat.profile(ROOT / "examples/dot.mlir", thread=1)
