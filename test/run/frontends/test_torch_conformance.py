"""A seeded sample of PyTorch's own operator samples; benchmarks/conformance has them all."""

import re
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[3] / "benchmarks" / "conformance" / "torch_ops.py"


def test_a_sample_in_each_type_is_right(python_package):
    types = ["float32", "bfloat16", "int64", "bool"]
    command = [sys.executable, SCRIPT, "--dtype", *types, "--sample", "6"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"percent (\S+)", done.stdout) == ["100.0"] * len(types), done.stdout
