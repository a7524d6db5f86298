"""Each file of cases/ holds cases of the input dialects, whose values NumPy checks.

A case starts with three comments, and has one public function:

    // case: NAME
    // given: a, b = floats(4), np.int64(2)    (Python; every name it binds is the next argument)
    // expect: a * 2, b                        (the results, then any memref arguments)
"""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

CASE = re.compile(r"^// case: (.*)\n// given:(.*)\n// expect: (.*)\n", re.MULTILINE)
TOLERANCES = {"float16": 2e-3, "bfloat16": 1e-2, "float64": 1e-12, "complex128": 1e-12}


def read_cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.mlir")):
        parts = CASE.split(path.read_text())[1:]
        for name, given, expect, source in zip(*[iter(parts)] * 4, strict=True):
            yield pytest.param(given.strip(), expect, source, id=f"{path.stem}-{name}")


@pytest.mark.parametrize(("given", "expect", "source"), list(read_cases()))
def test_program(run, given, expect, source):
    random = np.random.default_rng(0)
    names = {
        "np": np,
        "bf16": ml_dtypes.bfloat16,
        "floats": lambda *shape: random.uniform(-2, 2, shape).astype(np.float32),
        "ints": lambda *shape: random.integers(-100, 100, shape, np.int32),
        "bools": lambda *shape: random.uniform(size=shape) < 0.5,
    }
    arguments = {}
    exec(given, names, arguments)
    expected = eval(f"[{expect}]", names | arguments)
    results = run(source, *arguments.values(), results=len(expected))
    for stored, wanted in zip(results, expected, strict=True):
        result = stored.view(ml_dtypes.bfloat16) if stored.dtype.kind == "V" else stored
        assert result.shape == np.shape(wanted)
        if result.dtype.kind in "biu":
            np.testing.assert_array_equal(result, wanted)
        else:
            tolerance = TOLERANCES.get(result.dtype.name, 1e-5)
            np.testing.assert_allclose(
                result.astype(complex), np.asarray(wanted).astype(complex), tolerance, tolerance
            )
