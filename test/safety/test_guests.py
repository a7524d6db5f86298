"""More ways in which a program meets its host: old CPUs, taken names, odd memory, open files."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from isolation import SCALE, build, c_library, cc, command, isolated

import pleat
from pleat import _cache as cache

CALLER = """#include <dlpack/dlpack.h>
#include <stdio.h>
int pleat_scale(DLTensor *, DLTensor *);
const char *pleat_scale_error(void);
static float in[1 << 18] = {[(1 << 18) - 1] = 21}, out[1 << 18];
int main(void) {
  int64_t n = 1 << 18;
  DLTensor x = {in, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &n}, y = x;
  y.data = out;
  int status = pleat_scale(&x, &y);
  printf("%d %g %s", status, out[n - 1], pleat_scale_error());
}"""


@pytest.mark.parametrize(
    ("machine", "options", "old", "feature", "new"),
    [
        ("x86_64", ["--cpu=x86-64-v3"], "qemu64", "ssse3", "max"),
        ("x86_64", ["--cpu=x86-64-v3"], "max,-xsave", "avx", "max"),
        ("aarch64", ["--target=aarch64-sve"], "max,sve=off,sme=off", "sve", "max,pauth=off"),
        ("aarch64", ["--target=aarch64-sme"], "max,sme=off", "sme", "max,pauth=off"),
        ("riscv64", ["--target=riscv64-v"], "rv64,v=false", "v", None),
    ],
)
def test_a_cpu_without_a_feature_gives_a_status(tmp_path, machine, options, old, feature, new):
    # GNU's assembler does not know all the extensions that LLVM names for RISC-V.
    code = tmp_path / ("scale.o" if machine == "riscv64" else "scale.s")
    build(SCALE, code, *options)
    (tmp_path / "main.c").write_text(CALLER)
    compiler = [f"{machine}-linux-gnu-gcc", "-idirafter", "/usr/include"]
    subprocess.run([*compiler, "main.c", code, "-o", "main"], cwd=tmp_path, check=True)

    def run_on(cpu):
        words = [f"qemu-{machine}", "-L", f"/usr/{machine}-linux-gnu", "-cpu", cpu, "./main"]
        return subprocess.check_output(words, cwd=tmp_path, text=True, timeout=120)

    assert run_on(old) == f"4 0 @scale was compiled for a CPU with {feature}, which this one lacks"
    assert not new or run_on(new) == "0 42 "


@isolated
def test_globals_may_have_the_names_of_what_compiled_code_calls():
    names = ["malloc", "free", "memcpy", "strlen", "getpid", "erf", "printF32", "pleat_f"]
    table = "memref<1xf64>"
    lines = [f"memref.global @{name} : {table} = dense<{k}.0>" for k, name in enumerate(names)]
    lines.append("func.func @f(%n: index, %s0: f64) -> f64 {\n%c0 = arith.constant 0 : index")
    for k, name in enumerate(names):
        lines.append(f"""%g{k} = memref.get_global @{name} : {table}
          %v{k} = memref.load %g{k}[%c0] : {table}
          %s{k + 1} = arith.addf %s{k}, %v{k} : f64""")
    lines.append(f"""%m = memref.alloc(%n) : memref<?xf64>
      linalg.fill ins(%s{len(names)} : f64) outs(%m : memref<?xf64>)
      %r = memref.load %m[%c0] : memref<?xf64>
      memref.dealloc %m : memref<?xf64>
      return %r : f64
    }}""")
    assert pleat.compile("\n".join(lines))(1 << 20, 0.5) == 0.5 + sum(range(len(names)))


def test_an_object_defines_no_symbol_of_the_c_library(tmp_path):
    taken = ["select", "poll", "index", "y0", "signal", "environ", "pthread_create", "_init"]
    source = "".join(f"func.func @{name}() {{ return }}\n" for name in [*taken, "mine"])
    source += "memref.global @weights : memref<f32> = dense<1.0>\nllvm.func @own() { llvm.return }"
    build(source, tmp_path / "k.o")
    words = ["nm", "--extern-only", "--defined-only", "--just-symbols", tmp_path / "k.o"]
    symbols = subprocess.check_output(words, text=True).split()
    assert [name for name in symbols if not name.startswith("pleat_")] == ["mine"]


def test_each_external_comes_from_the_first_library_that_defines_it(tmp_path, capfd):
    """LLVM knows `sin`, the first library leads to libm, and the second has the first's soname."""
    flags = ["-Wl,-soname,libsame.so,--no-as-needed", "-lm"]
    first = c_library("double measure(double x) { return x + 1; }", tmp_path / "1.so", *flags)
    second = c_library("double sin(double x) { return 10 * x; }", tmp_path / "2.so", *flags)
    (tmp_path / "libsame.so").symlink_to(first)
    source = """func.func private @measure(f64) -> f64
    func.func private @sin(f64) -> f64
    func.func @f() attributes {llvm.emit_c_interface} {
      %two = arith.constant 2.0 : f64
      %a = call @sin(%two) : (f64) -> f64
      %b = call @measure(%a) : (f64) -> f64
      vector.print %b : f64
      return
    }"""
    libraries = f"--shared-libs={first},{second}"
    assert command("run", "-", libraries, input=source.encode()) == 0
    build(source, tmp_path / "k.so", libraries)
    host = "int main(void) { _mlir_ciface_f(); return pleat_f(0, 0); }"
    flags = ["-Wl,--no-as-needed,--allow-shlib-undefined", "-lm", tmp_path / "k.so"]
    subprocess.run([cc(host, tmp_path / "host", *flags)], check=True)
    assert capfd.readouterr().out.split() == ["21"] * 3


@isolated
def test_a_shared_lib_that_changed_since_it_was_loaded_is_refused():
    source = """func.func private @mine() -> i32
    func.func @f() -> i32 {
      %r = call @mine() : () -> i32
      return %r : i32
    }"""

    def load(k):
        library = c_library(f"int mine(void) {{ return {k}; }}", "libmine.so")
        return pleat.compile(source, shared_libs=library)

    first = load(1)
    with pytest.raises(pleat.Error, match="has changed"):
        load(2)
    assert first() == 1
    del first
    assert load(3)() == 3


@isolated
def test_a_memref_whose_rows_overlap_is_updated_in_order():
    """Neither the strides nor the sizes tell of it alone."""
    for layout in ("strided<[?, ?]>", "strided<[20, 1]>"):
        add = pleat.compile(f"""!m = memref<?x?xf32, {layout}>
        func.func @f(%x: memref<?x?xf32>, %o: !m) {{
          linalg.add ins(%x, %o : memref<?x?xf32>, !m) outs(%o : !m)
          return
        }}""")
        for columns in (20, 21, 45):
            memory, expected = np.zeros((2, 200), "f4")
            rows = np.lib.stride_tricks.as_strided(memory, (8, columns), (80, 4))
            add(np.ones((8, columns), "f4"), rows)
            for row in range(8):
                expected[20 * row : 20 * row + columns] += 1
            np.testing.assert_array_equal(memory, expected)


def test_output_to_a_descriptor_is_written_in_place(tmp_path):
    with open(tmp_path / "log", "a") as log:
        print("earlier", file=log, flush=True)
        (tmp_path / "k.h").symlink_to(f"/dev/fd/{log.fileno()}")
        words = ["compile", "-", "-o", tmp_path / "k.o", "--header", tmp_path / "k.h"]
        assert command(*words, input=SCALE.encode(), pass_fds=[log.fileno()]) == 0
        print("later", file=log)
    text = Path(log.name).read_text()
    assert text.startswith("earlier\n") and "pleat_scale" in text and text.endswith("later\n")


@pytest.mark.parametrize("shared", ["folder", "entry"])
@isolated
def test_neither_a_shared_folder_nor_a_shared_entry_is_read(shared):
    folder = Path("cache")
    cache.write(folder, "key", b"code")
    assert cache.read(folder, "key") == b"code"
    path = folder if shared == "folder" else next(folder.iterdir())
    os.chmod(path, path.stat().st_mode | 0o020)
    assert cache.read(folder, "key") is None
