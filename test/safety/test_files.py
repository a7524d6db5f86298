"""Outputs destroy no other data, and code is loaded only from a cache that can be trusted."""

import os
import shlex
from pathlib import Path

import numpy as np
from isolation import COMPILER, SCALE, c_library, command, isolated, or_refused
from numpy.testing import assert_array_equal

import pleat

TABLE = """version: 1
ops:
  - name: twice
    doc: Twice each element.
    def: Y[i] = X[i] + X[i]
"""


@isolated
def test_output_to_dev_stdout_keeps_the_rest_of_a_log():
    Path("scale.mlir").write_text(SCALE)
    Path("build.log").write_text("earlier\n")
    with open("build.log", "a") as log:
        status = command(
            "compile", "scale.mlir", "-o", "scale.o", "--signatures", "/dev/stdout", stdout=log
        )
        log.write("later\n")
    text = Path("build.log").read_text()
    assert text.startswith("earlier\n") and text.endswith("later\n"), "the log lost its other lines"
    assert status != 0 or "pleat_scale" in text


@isolated
def test_output_does_not_overwrite_an_op_table():
    Path("scale.mlir").write_text(SCALE)
    Path("ops.yaml").write_text(TABLE)
    words = ["compile", "scale.mlir", "--ops", "ops.yaml", "-o", "scale.o", "--signatures"]
    assert command(*words, "scale.json") == 0
    status = command(*words, "ops.yaml")
    assert Path("ops.yaml").read_text() == TABLE, "the table was overwritten"
    assert status != 0


@isolated
def test_output_does_not_overwrite_a_shared_lib():
    Path("scale.mlir").write_text(SCALE)
    library = Path(c_library("double mine(double x) { return x; }", "libmine.so"))
    before = library.read_bytes()
    status = command("compile", "scale.mlir", "--shared-libs", "libmine.so", "-o", "libmine.so")
    assert library.read_bytes() == before, "the library was overwritten"
    assert status != 0


@isolated
def test_replaced_output_stays_private():
    os.umask(0o022)
    Path("scale.mlir").write_text(SCALE)
    np.save("x.npy", np.float32([1, 2, 3]))
    Path("y.npy").touch(0o600)
    assert command("run", "scale.mlir", "--input", "x.npy", "--output", "y.npy") == 0
    assert_array_equal(np.load("y.npy"), [2, 4, 6])
    assert (mode := os.stat("y.npy").st_mode & 0o777) == 0o600, oct(mode)


@isolated(XDG_CACHE_HOME="relative")
def test_relative_xdg_cache_home_is_ignored():
    del os.environ["PLEAT_CACHE_DIR"]
    Path("home").mkdir(0o700)
    os.environ["HOME"] = os.path.abspath("home")
    pleat.compile(SCALE)
    assert not Path("relative").exists(), "the cache is under the working folder"


@isolated
def test_cache_that_others_may_write_is_not_loaded_from():
    log, spy, folder = (Path(name).absolute() for name in ("commands", "spy", "shared"))
    spy.write_text(
        f'#!/bin/sh\necho "$1" >> {shlex.quote(str(log))}\nexec {shlex.quote(COMPILER)} "$@"\n'
    )
    spy.chmod(0o700)
    os.environ["PLEAT_COMPILER"] = str(spy)

    def compiles():
        log.write_text("")
        assert_array_equal(pleat.compile(SCALE, cache=folder)(np.float32([1])), [2])
        return "compile" in log.read_text().split()

    assert [compiles(), compiles()] == [True, False], "a private cache is used"
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o777 if path.is_dir() else 0o666)
    with or_refused(pleat.Error, PermissionError):
        assert compiles(), "the code came from a folder that anyone may write"
