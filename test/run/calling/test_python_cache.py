"""The Python package compiles again exactly when something that affects a kernel has changed."""

import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import pleat
from pleat import _cache, _compile

TABLE = "- {name: scale, def: 'O[i] = %d * X[i]'}"
SCALE = """func.func @f(%x: tensor<2xi32>) -> tensor<2xi32> {
  %y = compute.scale ins(%x : tensor<2xi32>) outs(%x : tensor<2xi32>) -> tensor<2xi32>
  return %y : tensor<2xi32>
}"""


def constant(number):
    return f"func.func @f() -> i32 {{ %r = arith.constant {number} : i32  return %r : i32 }}"


def python(code):
    return subprocess.Popen([sys.executable, "-W", "error", "-c", f"import pleat\n{code}"])


def replace_keeping_times(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture(autouse=True)
def cache(python_package, tmp_path, monkeypatch):
    monkeypatch.setenv("PLEAT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def builds(monkeypatch):
    """Grows by one with each run of the compiler."""
    jobs, build = [], _compile.Job.build
    monkeypatch.setattr(_compile.Job, "build", lambda job: jobs.append(job) or build(job))
    return jobs


def test_each_option_has_its_own_entry(builds):
    variants = [{}, {"threads": 3}, {"cpu": "x86-64-v2"}, {"target": "x86-64"}]
    variants += [{"strict_fp": True}, {"math": "precise"}, {"check_bounds": False}]
    for options in variants * 2:
        assert pleat.compile(constant(1), **{"threads": 1} | options)() == 1
    assert len(builds) == len(variants)


def test_a_changed_source_or_table_is_compiled_again(tmp_path, builds):
    source, table = tmp_path / "f.mlir", tmp_path / "ops.yaml"
    source.touch(), table.touch()
    for number in [2, 3, 2]:
        replace_keeping_times(source, constant(number))
        replace_keeping_times(table, TABLE % number)
        assert pleat.compile(source)() == number
        assert pleat.compile(SCALE, ops=table)(np.int32([1, 5])).tolist() == [number, 5 * number]
    assert len(builds) == 4


def test_a_source_that_changes_meanwhile_is_not_stored(tmp_path, monkeypatch):
    source, build = tmp_path / "f.mlir", _compile.Job.build
    source.write_text(constant(1))
    with monkeypatch.context() as patch:
        patch.setattr(_compile.Job, "build", lambda j: source.write_text(constant(2)) and build(j))
        assert pleat.compile(source)() == 2
    source.write_text(constant(1))
    assert pleat.compile(source)() == 1


def test_another_compiler_or_machine_compiles_again(tmp_path, build, builds, monkeypatch):
    compiler = shutil.copy(build / "bin" / "pleat", tmp_path)
    pleat.compile(constant(1))
    monkeypatch.setenv("PLEAT_COMPILER", compiler)
    pleat.compile(constant(1))
    assert len(builds) == 1
    with open(compiler, "ab") as file:
        file.write(b"another build")
    pleat.compile(constant(1))
    assert len(builds) == 2
    assert "libMLIR" in str(_compile.identify(builds[1].compiler))
    other = builds[0].target | {"L2 bytes": "1"}
    monkeypatch.setattr(_compile, "resolve_target", lambda *_: other)
    pleat.compile(constant(1))
    assert len(builds) == 3


def test_a_changed_library_is_linked_again(tmp_path, builds):
    source = """func.func private @outside() -> i32
      func.func @f() -> i32 { %r = call @outside() : () -> i32  return %r : i32 }"""
    for code in ["int outside() { return 1; }", "int other() { return 1; }"]:
        command = ["gcc", "-shared", "-xc", "-", "-o", tmp_path / "new.so"]
        subprocess.run(command, input=code, text=True, check=True)
        library = (tmp_path / "new.so").replace(tmp_path / "liboutside.so")
        if not builds:
            assert pleat.compile(source, shared_libs=library)() == 1
    with pytest.raises(pleat.CompileError, match="unresolved external @outside"):
        pleat.compile(source, shared_libs=library)
    with pytest.raises(pleat.CompileError, match="cannot have a comma"):
        pleat.compile(source, shared_libs=library.replace(tmp_path / "a,b.so"))


def test_a_folder_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    pleat.compile(constant(1), cache="~/kernels")
    assert len(list((tmp_path / "kernels").iterdir())) == 1


def test_a_damaged_entry_is_replaced(cache, builds):
    pleat.compile(constant(1))
    (entry,) = cache.iterdir()
    pleat.compile(constant(2))
    whole = entry.read_bytes()
    (other,) = set(cache.iterdir()) - {entry}
    for damaged in [b"", whole[:2000], whole[:-1] + b"?", other.read_bytes()]:
        entry.write_bytes(damaged)
        assert pleat.compile(constant(1))() == 1
    assert pleat.compile(constant(1))() == 1
    assert len(builds) == 6


def test_processes_share_a_cache(cache):
    code = f"assert pleat.compile({constant(7)!r})() == 7"
    assert [process.wait() for process in [python(code) for _ in range(4)]] == [0] * 4
    assert [path.suffix for path in cache.iterdir()] == [_cache.ENTRY]


def test_a_killed_writer_leaves_a_draft_that_is_swept_later(cache):
    die = "import os\nos.replace = lambda *_: os.kill(os.getpid(), 9)\n"
    assert python(f"{die}pleat.compile({constant(7)!r})").wait() == -signal.SIGKILL
    (draft,) = cache.iterdir()
    assert pleat.compile(constant(7))() == 7
    assert draft.exists()
    os.utime(draft, (0, 0))
    pleat.compile(constant(8))
    assert not draft.exists()


def test_the_least_recently_used_entry_is_evicted(cache, monkeypatch):
    monkeypatch.setattr(_cache, "MAX_BYTES", 300)
    for age, key in enumerate("ab"):
        _cache.write(cache, key, bytes(100))
        os.utime(cache / f"{key}{_cache.ENTRY}", (age, age))
    (cache / "notes").write_bytes(bytes(1000))
    _cache.read(cache, "a")
    _cache.write(cache, "c", bytes(100))
    assert {path.stem for path in cache.iterdir()} == {"a", "c", "notes"}


def test_compiling_needs_no_cache(cache):
    assert pleat.compile(constant(1), cache=False)() == 1
    assert not cache.exists()
    cache.touch()
    with pytest.warns(RuntimeWarning, match="cannot write to Pleat's cache"):
        assert pleat.compile(constant(1))() == 1
