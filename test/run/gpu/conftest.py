import ctypes
import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def silent_layers(capfd):
    """For a test that uses Vulkan in its own process."""
    yield
    ctypes.CDLL(None).fflush(None)
    assert "Validation" not in (printed := capfd.readouterr().out), printed


@pytest.fixture
def older_lavapipe(monkeypatch):
    """For commands. Unlike the newer one, Debian's keeps denormals and cuts long loops short."""
    if "PLEAT_DEVICE" not in os.environ:
        monkeypatch.delenv("VK_ICD_FILENAMES", raising=False)


@pytest.fixture(scope="session")
def faulty_driver(tmp_path_factory):
    """The variables that put faulty_vulkan.c in the place of Vulkan's loader."""
    folder = tmp_path_factory.mktemp("faulty")
    real = subprocess.check_output(["gcc", "-print-file-name=libvulkan.so.1"], text=True).strip()
    command = ["gcc", "-shared", "-fPIC", Path(__file__).with_name("faulty_vulkan.c")]
    subprocess.check_call([*command, f'-DREAL="{real}"', "-o", folder / "libvulkan.so.1"])
    return {"LD_LIBRARY_PATH": str(folder)}
