"""What `cmake --install` and `cpack` deliver. scripts/check-install tries the packages."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def call(*command, status=0, **options):
    done = subprocess.run(command, text=True, capture_output=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def prefix(build, tmp_path):
    """It is moved after installing, to a name with a space."""
    call("cmake", "--install", build, "--prefix", tmp_path / "first")
    return (tmp_path / "first").rename(tmp_path / "the prefix")


def configure(project, prefix, status=0):
    command = ["cmake", "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"]
    return call(*command, cwd=project, status=status)


@pytest.fixture
def plain_build(build):
    if "__asan_init" in call("nm", build / "bin/pleat"):
        pytest.skip("a sanitized build needs its run-time library, and names its sources")


@pytest.mark.usefixtures("plain_build")
def test_a_project_outside_the_tree_uses_the_passes_and_a_kernel(build, prefix, tmp_path):
    project = shutil.copytree(prefix / "share/doc/pleat/examples/project", tmp_path / "my project")
    configure(project, prefix)
    call("ninja", "-C", "out", cwd=project)
    assert call(project / "out/nearest") == "point 1, at a squared distance of 9\n"
    assert "MLIR" not in call("ldd", project / "out/nearest")
    stages = [
        f"--pleat-{stage}" for stage in ["load", "normalize", "group", "bufferize", "schedule"]
    ]
    scheduled = call(project / "out/example-opt", ROOT / "examples/dot.mlir", *stages)
    assert "vector<" in scheduled and "linalg.dot ins" not in scheduled

    table = project / "ops.yaml"
    table.write_text(table.read_text().replace("+= (", "+= 2 * ("))
    call("ninja", "-C", "out", cwd=project)
    assert call(project / "out/nearest") == "point 1, at a squared distance of 18\n"


def test_a_c_project_needs_only_the_tools(prefix, tmp_path):
    project = shutil.copytree(ROOT / "examples", tmp_path / "project")
    (project / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(Dot LANGUAGES C)
        set(CMAKE_DISABLE_FIND_PACKAGE_MLIR ON)
        find_package(Pleat REQUIRED COMPONENTS Tools)
        pleat_add_kernel(dot dot.mlir PLANS plans.json OPTIONS $<$<CONFIG:Debug>:--check-bounds>)
        add_executable(main dot.c)
        target_link_libraries(main PRIVATE dot)""")
    (project / "plans.json").write_text('{"version": 1, "plans": []}')
    configure(project, prefix)
    call("ninja", "-C", "out", cwd=project)
    assert call(project / "out/main") == "32\n"
    (project / "plans.json").write_text("[]")
    assert "plans.json:1:1: error" in call("ninja", "-C", "out", cwd=project, status=1)
    (project / "plans.json").write_text('{"version": 1, "plans": []}')
    (project / "dot.mlir").write_text("nonsense")
    assert "dot.mlir:1:1: error" in call("ninja", "-C", "out", cwd=project, status=1)


def test_the_installed_files_stand_alone(build, prefix):
    headers = {path.relative_to(prefix) for path in prefix.glob("include/**/*.h")}
    assert headers == {path.relative_to(ROOT) for path in ROOT.glob("include/**/*.h")}
    for file in prefix.glob("lib/cmake/Pleat/*"):
        assert str(ROOT) not in file.read_text() and str(build) not in file.read_text()
    tools = Path((build / "test/llvm-tools-dir").read_text())
    everything = "".join(f'#include "{header.relative_to("include")}"\n' for header in headers)
    includes = [f"-I{prefix}/include", f"-I{tools.parent}/include"]
    call(tools / "clang++", "-std=c++20", "-M", "-xc++", "-", *includes, input=everything)
    for tool in ["pleat", "pleat-opt", "pleat-lsp-server"]:
        assert call(prefix / "bin" / tool, "--version").startswith("pleat ")


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg")
@pytest.mark.usefixtures("plain_build")
def test_the_deb_holds_the_tools_and_names_what_they_need(build, tmp_path):
    config = build / "CPackConfig.cmake"
    call("cpack", "--config", config, "-B", tmp_path, "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=zstd")
    (deb,) = tmp_path.glob("pleat_*.deb")
    depends = call("dpkg-deb", "--field", deb, "Depends").split(", ")
    files = set(call("dpkg-query", "--listfiles", *(x.split()[0] for x in depends)).split())
    call("dpkg-deb", "--extract", deb, tmp_path / "root")
    usr = tmp_path / "root/usr"
    llvm = Path((build / "test/llvm-tools-dir").read_text()).parent
    # Assertions name their sources; any other path is one that the compiler opens.
    strings = call("strings", usr / "bin/pleat").splitlines()
    paths = {text for text in strings if not text.endswith((".h", ".inc", ".cpp"))}
    assert not {path for path in paths if path.startswith((f"{ROOT}/", f"{build}/"))}
    needed = {path for path in paths if re.match(f"{llvm}/.*/", path)}
    assert f"{llvm}/bin/ld.lld" in needed and needed - files == set()
    for file in ["lib/pleat/PleatPlugin.so", "lib/cmake/Pleat/PleatConfig.cmake", "include/pleat"]:
        assert (usr / file).exists()
    examples = usr / "share/doc/pleat/examples"
    printed = call(usr / "bin/pleat", "run", "ops.mlir", "--ops", "ops.yaml", cwd=examples)
    assert printed.split() == ["[[0,", "3,", "10],", "[5,", "4,", "5]]"]


@pytest.mark.usefixtures("plain_build")
def test_the_wheels_compiler_needs_nothing_of_llvm(build, tmp_path):
    call("ninja", "-C", build, "pleat-standalone")
    shutil.copytree(ROOT / "python/pleat", tmp_path / "pleat")
    call("cmake", "--install", build, "--component", "Wheel", "--prefix", tmp_path)
    needed = re.findall(r"NEEDED.*\[(\w+)", call("readelf", "-d", tmp_path / "pleat/bin/pleat"))
    assert set(needed) <= {"ld", "libc", "libdl", "libm", "libpthread", "librt"}
    notices = re.findall(r"`(\S+\.txt)`", (ROOT / "THIRD_PARTY.md").read_text())
    assert notices and all((tmp_path / "pleat/licenses" / name).stat().st_size for name in notices)
    environment = {"PYTHONPATH": str(tmp_path), "PLEAT_CACHE_DIR": str(tmp_path / "cache")}
    environment |= {k: v for k, v in os.environ.items() if k == "PYTHONPYCACHEPREFIX"}
    script = ROOT / "test/install/use_package.py"
    assert "and ONNX" in call(sys.executable, script, cwd=ROOT / "examples", env=environment)
