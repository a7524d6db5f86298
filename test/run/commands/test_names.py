"""Names of functions and files stay text in headers, in assembly and in the commands we start."""

import ctypes
import os
import re
import subprocess

import numpy as np
import pytest
from support.c_calls import Function

SPELLABLE = [
    "a b",
    "it's",
    "-o",
    "$(x);`y`",
    "*/ x /*",
    "??/",
    "%s%n",
    "#x",
    "a,b",
    "функция",
    "関数",
]
AWKWARD = ['say "x"', "back\\", "two\n.error\nlines", "\r\t", "\1raw", "a@b", "nul\0byte", ""]
TAKEN = ["class", "main", "exp", "1st", "linux", "DLTensor", "int32_t", "NULL", "GOMP_parallel"]
TAKEN += ["llvm.sqrt.f32", ".text", ".LBB0_1", "abort", "__pleat_check", "printF32"]
NAMES = SPELLABLE + AWKWARD + TAKEN
PATHS = ["a b", "-x", "@x", "50% %s", "\"q' $(x);\\", "two\nlines", "папка 関数"]


def quoted(name):
    return '"' + "".join(f"\\{byte:02X}" for byte in name.encode()) + '"'


def identifier(name):
    return re.sub(rb"\W", lambda match: b"_%03o" % match[0][0], name.encode()).decode()


def numbered(names):
    """Functions that give their numbers, by way of a callee and a constant named like them."""
    return "".join(
        f"""memref.global "private" constant @{quoted(name + " data")} : memref<i32> = dense<{n}>
        func.func private @{quoted(name + " callee")}() -> i32 attributes {{no_inline}} {{
          %data = memref.get_global @{quoted(name + " data")} : memref<i32>
          %r = memref.load %data[] : memref<i32>
          return %r : i32
        }}
        func.func @{quoted(name)}() -> i32 {{
          %r = func.call @{quoted(name + " callee")}() : () -> i32
          return %r : i32
        }}
        """
        for n, name in enumerate(names)
    )


@pytest.mark.parametrize("output", ["k.so", "k.o", "k.s"])
def test_c_calls_any_name(pleat, tmp_path, output):
    pleat("compile", "-", "-o", output, "--header", "k.h", input=numbered(NAMES))
    calls = "".join(
        f"wrong += pleat_{identifier(name)}(0, &result) || number != {n};\n"
        for n, name in enumerate(NAMES)
    )
    (tmp_path / "main.c").write_text(f"""#include "k.h"
        int main(void) {{
          int32_t number = -1, wrong = 0;
          DLTensor result = {{&number, .device = {{kDLCPU, 0}}, .dtype = {{kDLInt, 32, 1}}}};
          {calls}
          return wrong;
        }}""")
    for command in (
        ["gcc", "-Wall", "-Werror", "main.c", f"./{output}", "-o", "by-gcc"],
        ["clang-22", "-Wall", "-Werror", "main.c", f"./{output}", "-o", "by-clang"],
        ["clang++-22", "-Wall", "-Werror", "-fsyntax-only", "-xc++", "k.h"],
        ["./by-gcc"],
        ["./by-clang"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    if output == "k.so":
        library, result = ctypes.CDLL(tmp_path / output), np.array(-1, "int32")
        for name in [*SPELLABLE, *AWKWARD[:5], *TAKEN]:
            Function(library, name)([], [result])
            assert result == NAMES.index(name)


def test_names_that_meet_are_refused(pleat):
    done = pleat("compile", "-", "-o", "k.so", input=numbered(["a.b", "a_056b"]), status=1)
    assert "the symbol pleat_a_056b is taken" in done.stderr


@pytest.mark.parametrize("target", ["native", "aarch64-neon"])
def test_run_takes_any_name(pleat, target):
    name = '-x "$(y)"\n@関数'
    done = pleat("run", "-", f"--entry={name}", "--target", target, input=numbered(["f", name]))
    assert done.stdout == "1\n"


@pytest.mark.parametrize("name", PATHS)
def test_any_path(pleat, tmp_path, name):
    folder = tmp_path / name
    folder.mkdir()
    (folder / f"{name}.mlir").write_text("""func.func @f(%x: i32) -> i32 {
      %zero = arith.constant 0 : i32
      %positive = arith.cmpi sgt, %x, %zero : i32
      cf.assert %positive, "not positive"
      return %x : i32
    }""")
    np.save(folder / f"{name}.npy", np.int32(5))
    stem, scratch = f"{name}/{name}", {"env": os.environ | {"TMPDIR": name}}
    source = f"./{stem}.mlir"
    pleat("compile", source, f"-o={stem}.so", f"--header={stem}.h", **scratch)
    with pytest.raises(Exception, match=re.escape(f"{name}.mlir:4:7: not positive")):
        Function(ctypes.CDLL(folder / f"{name}.so"), "f")([np.array(0, "i4")], [np.array(0, "i4")])
    target = "aarch64-neon" if name in ("50% %s", "@x") else "native"
    pleat(
        "run", source, f"--input={stem}.npy", f"--output={stem}.out", "--target", target, **scratch
    )
    assert np.load(folder / f"{name}.out") == 5
    assert {path.name for path in folder.iterdir()} == {
        f"{name}.{extension}" for extension in ("mlir", "npy", "so", "h", "out")
    }
