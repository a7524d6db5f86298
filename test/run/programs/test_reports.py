"""Programs that show faults which were reported in, or seen with, other MLIR pipelines."""

import csv
import re
from pathlib import Path

import pytest

REPORTS = Path(__file__).with_name("reports")
with (REPORTS / "manifest.tsv").open(newline="") as manifest:
    CASES = list(csv.DictReader(manifest, delimiter="\t"))
# What these print does not depend on the vector length.
CASES += [
    {**case, "target": target}
    for case in CASES
    if case["target"] == "aarch64-sve"
    for target in ("riscv64-v", "native")
]

NUMBER = re.compile(r"(-?(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|nan|inf))")


def split_numbers(output):
    """The text between the numbers, without addresses or spacing, and the numbers."""
    parts = NUMBER.split(re.sub(r"base@ = \S+", "", output))
    return ["".join(text.split()) for text in parts[::2]], [float(n) for n in parts[1::2]]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['file']}-{case['target']}")
def test_report(pleat, case):
    source = REPORTS / case["file"]
    done = pleat("run", source, "--entry", case["entry"], "--target", case["target"])
    text, numbers = split_numbers(done.stdout)
    expected_text, expected_numbers = split_numbers(source.with_suffix(".expected").read_text())
    assert text == expected_text
    # Floats are printed with six digits.
    assert numbers == pytest.approx(expected_numbers, rel=1e-5, abs=1e-12, nan_ok=True)
