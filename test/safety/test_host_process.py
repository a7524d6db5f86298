"""Compiled code binds to the right symbols, and leaves the process that loads it alive."""

import platform
import subprocess
from pathlib import Path

import pytest
from isolation import SCALE, build, c_library, cc, command, isolated, or_refused
from numpy.testing import assert_array_equal

import pleat

TABLE = """memref.global constant @{name} : memref<2xf32> = dense<[{first}, 5.0]>
func.func @{function}(%i: index) -> f32 {{
  %g = memref.get_global @{name} : memref<2xf32>
  %v = memref.load %g[%i] : memref<2xf32>
  return %v : f32
}}"""
CALL = """func.func private @{name}(f64) -> f64
func.func @f(%x: f64) -> f64 {{
  %y = call @{name}(%x) : (f64) -> f64
  return %y : f64
}}"""
HOST = """#include <dlfcn.h>
#include <dlpack/dlpack.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static void *library;
/* The status of a call, or -1 for a wrong value. */
static int scale(void) {
  static float in[1 << 22], out[1 << 22];
  int64_t n = 1 << 22;
  if (!library && !(library = dlopen("./scale.so", RTLD_NOW))) puts(dlerror()), exit(3);
  int (*f)(DLTensor *, DLTensor *) = dlsym(library, "pleat_scale");
  DLTensor x = {in, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &n}, y = x;
  y.data = out, in[n - 1] = 21, out[n - 1] = 0;
  int status = f(&x, &y);
  return status ? status : out[n - 1] == 42 ? 0 : -1;
}
int main(void) { BODY }
"""
# Each CPU with a flag of /proc/cpuinfo that it needs.
CPUS = {"x86-64-v4": "avx512f", "bdver2": "fma4", "knl": "avx512er"}


def host(body):
    """Runs a C program that may call `scale()`, and must end with 0."""
    subprocess.run([cc(HOST.replace("BODY", body), "host", "-ldl")], check=True)


@isolated
def test_constant_global_named_like_a_libm_function_keeps_its_values():
    get = pleat.compile(TABLE.format(name="gamma", first=1.0, function="get"))
    assert_array_equal([get(0), get(1)], [1, 5])


@isolated
def test_mutable_global_named_like_a_libc_function_can_be_written():
    count = pleat.compile("""memref.global @step : memref<i64> = dense<0>
    func.func @next() -> i64 {
      %g = memref.get_global @step : memref<i64>
      %v = memref.load %g[] : memref<i64>
      %one = arith.constant 1 : i64
      %n = arith.addi %v, %one : i64
      memref.store %n, %g[] : memref<i64>
      return %n : i64
    }""")
    assert_array_equal([count(), count()], [1, 2])


@isolated
def test_two_libraries_keep_their_own_globals_of_one_name():
    for k in (1, 2):
        build(
            TABLE.format(name="weights", first=float(k), function=f"get{k}"),
            f"lib{k}.so",
            "--header",
            f"{k}.h",
        )
    source = """#include "1.h"
    #include "2.h"
    #include <stdio.h>
    int main(void) {
      int64_t i = 0;
      float v = 0;
      DLTensor index = {&i, {kDLCPU}, 0, {kDLInt, 64, 1}};
      DLTensor value = {&v, {kDLCPU}, 0, {kDLFloat, 32, 1}};
      pleat_get1(&index, &value), printf("%g ", v);
      pleat_get2(&index, &value), printf("%g", v);
    }"""
    printed = subprocess.check_output(
        [cc(source, "host", "-I.", "./lib1.so", "./lib2.so")], text=True
    )
    assert printed == "1 2", printed


@isolated
def test_function_named_like_a_libc_function_does_not_replace_it():
    Path("select.mlir").write_text(SCALE.replace("@scale", "@select").replace("?", "4"))
    if command("compile", "select.mlir", "-o", "select.o") == 0:
        source = """#include <sys/select.h>
        int main(void) { struct timeval t = {0}; return select(0, 0, 0, 0, &t); }"""
        subprocess.run([cc(source, "host", "select.o", "-lm", "-fopenmp")], check=True)


@isolated
def test_shared_libs_come_before_libm():
    library = c_library("double gamma(double x) { return 42; }", "libmine.so")
    assert_array_equal(pleat.compile(CALL.format(name="gamma"), shared_libs=library)(5.0), 42)


@isolated
def test_shared_libs_of_one_soname_are_kept_apart_or_refused():
    def load(k):
        Path(str(k)).mkdir()
        library = c_library(
            f"double mine(double x) {{ return {k}; }}", f"{k}/libmine.so", "-Wl,-soname,libmine.so"
        )
        return pleat.compile(CALL.format(name="mine"), shared_libs=library)

    first = load(1)
    with or_refused(pleat.Error):
        assert_array_equal([first(0.0), load(2)(0.0)], [1, 2])


@isolated(OMP_NUM_THREADS="2")
def test_c_host_survives_dlclose():
    build(SCALE, "scale.so", "--threads", "2")
    host("""for (int i = 0; i < 10; i++) {
      if (scale() || scale()) return 1;
      dlclose(library), library = 0, usleep(50000);
    }""")


@isolated(OMP_NUM_THREADS="2")
def test_c_host_can_call_again_after_fork():
    build(SCALE, "scale.so", "--threads", "2")
    host("""int status;
    if (scale()) return 1;
    if (!fork()) alarm(10), _exit(scale());
    wait(&status);
    if (status) printf("the child's wait status is %d (14 is a hang)", status);
    return status != 0;""")


@isolated
def test_library_for_a_cpu_with_missing_features_returns_a_status():
    flags = Path("/proc/cpuinfo").read_text().split()
    foreign = [cpu for cpu, flag in CPUS.items() if flag not in flags]
    if platform.machine() != "x86_64" or not foreign:
        pytest.skip("needs an x86-64 CPU that lacks a feature of another")
    build(SCALE, "scale.so", "--cpu", foreign[0])
    host("return scale() <= 0;")
