"""C programs call compiled code through the generated header."""

import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[2] / "examples"


def output_of(folder, *command):
    done = subprocess.run(command, cwd=folder, text=True, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_c(folder, source, *flags):
    output_of(folder, "cc", "-Wall", "-Wextra", "-Werror", "-I.", source, *flags, "-o", "program")
    return output_of(folder, "./program")


def test_shared_library(pleat, tmp_path):
    pleat("compile", HERE / "caller.mlir", "--threads=3", "-o", "k.so", "--header", "caller.h")
    assert run_c(tmp_path, HERE / "caller.c", "./k.so") == "done\n"
    needed = re.findall(r"NEEDED.*\[(\w+)", output_of(tmp_path, "readelf", "-d", "k.so"))
    assert {"libc"} <= set(needed) <= {"libc", "libdl", "libm", "libpthread"}


@pytest.mark.parametrize("name", ["k.o", "k.s"])
def test_object(pleat, tmp_path, name):
    pleat("compile", HERE / "caller.mlir", "--threads=1", "-o", name, "--header", "caller.h")
    assert run_c(tmp_path, HERE / "caller.c", name, "-DWITH_BARE_SYMBOLS", "-lm") == "done\n"


def test_example(pleat, tmp_path):
    pleat("compile", EXAMPLES / "dot.mlir", "-o", "libdot.so", "--header", "dot.h")
    assert run_c(tmp_path, EXAMPLES / "dot.c", "./libdot.so") == "32\n"


def test_any_name_makes_a_valid_header(pleat, tmp_path):
    names = ["a.b", "*/ x", "class", "main", "exp", "1st"]
    source = "".join(f'func.func @"{name}"() {{ return }}\n' for name in names)
    pleat("compile", "-", "-o", "k.o", "--header", "k.h", input=source)
    (tmp_path / "main.c").write_text(
        '#include "k.h"\nint main(void) { return pleat_a_056b(0, 0) + pleat_main(0, 0); }'
    )
    assert run_c(tmp_path, "main.c", "k.o") == ""
    output_of(tmp_path, "clang++-22", "-fsyntax-only", "-Werror", "-xc++", "k.h")


def test_a_library_allocates_results(pleat, tmp_path):
    pleat("compile", HERE / "allocating.mlir", "-o", "k.so", "--header", "allocating.h")
    assert run_c(tmp_path, HERE / "allocating.c", "./k.so") == "done\n"
