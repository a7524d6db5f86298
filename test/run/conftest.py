"""Tests that run Pleat's tools and compare values with NumPy. PLEAT_BUILD names the build tree."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.sampling import DEVICE, LAVAPIPE

BUILD = Path(os.environ.get("PLEAT_BUILD", Path(__file__).parents[2] / "build")).resolve()
# glibc then scrambles new and freed memory, so reading either gives a wrong value.
os.environ["MALLOC_PERTURB_"] = "165"
# Vulkan's loader then checks every call, and reports on standard output.
os.environ["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"
os.environ["VK_LAYER_ENABLES"] = "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
if LAVAPIPE.exists():
    os.environ["VK_LAYER_PATH"] = str(LAVAPIPE / "layers")
    if "PLEAT_DEVICE" not in os.environ:
        os.environ["VK_ICD_FILENAMES"] = str(next(LAVAPIPE.glob("share/vulkan/icd.d/*.json")))


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def python_package(tmp_path_factory):
    """Points `import pleat`, here and in child processes, at this build and at a new cache."""
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2] / "python")
    os.environ["PLEAT_COMPILER"] = str(BUILD / "bin" / "pleat")
    os.environ["PLEAT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def run(tmp_path):
    """run(source, *arrays, results=1, flags=()) gives the results of `pleat run` as a list."""

    def run_program(source, *arrays, results=1, flags=()):
        command = [BUILD / "bin" / "pleat", "run", "-", *flags]
        for index, array in enumerate(arrays):
            np.save(tmp_path / f"in{index}.npy", array)
            command += ["--input", tmp_path / f"in{index}.npy"]
        outputs = [tmp_path / f"out{index}.npy" for index in range(results)]
        for output in outputs:
            command += ["--output", output]
        done = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
        assert done.returncode == 0, f"{done.stderr}\n{source}"
        assert "Validation" not in done.stdout, f"{done.stdout}\n{source}"
        return [np.load(output) for output in outputs]

    return run_program


@pytest.fixture
def run_on_device(run):
    """Like `run`, on the Vulkan device."""

    def run_program(source, *arrays, results=1, flags=()):
        flags = [*flags, "--target", "vulkan", "--device", DEVICE, "--verify-each"]
        return run(source, *arrays, results=results, flags=flags)

    return run_program


@pytest.fixture
def pleat(tmp_path):
    """pleat(*words, status=0) runs the program in the test's folder and checks its exit status."""

    def call(*words, status=0, **options):
        command = [BUILD / "bin" / "pleat", *words]
        done = subprocess.run(
            command, cwd=tmp_path, text=True, capture_output=True, timeout=120, **options
        )
        assert done.returncode == status, done.stderr
        return done

    return call


@pytest.fixture
def explain(pleat):
    """explain(source, *flags) gives what `pleat explain --json` tells of MLIR text or a path."""

    def call(source, *flags):
        file, text = (source, None) if isinstance(source, Path) else ("-", source)
        return json.loads(pleat("explain", file, "--json", *flags, input=text).stdout)

    return call
