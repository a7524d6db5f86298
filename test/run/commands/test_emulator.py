"""`pleat run` on the machines that qemu stands in for."""

import re
import shutil
import subprocess

import numpy as np
import pytest

SVE, SME, RISCV = (("--target", name) for name in ("aarch64-sve", "aarch64-sme", "riscv64-v"))
VSCALE = "func.func @main() -> index {\n%v = vector.vscale\nreturn %v : index\n}"


@pytest.mark.parametrize(
    ("flags", "vscale"),
    [(SVE, 2), ((*SVE, "--vector-bits", "384"), 3), ((*RISCV, "--vector-bits", "512"), 8)],
)
def test_vector_bits(pleat, flags, vscale):
    assert pleat("run", "-", *flags, input=VSCALE).stdout == f"{vscale}\n"


@pytest.mark.parametrize(
    ("flags", "bits"), [(SVE, 200), (SVE, 4096), (SME, 384), (RISCV, 64), (SVE, 0)]
)
def test_impossible_vector_bits(pleat, flags, bits):
    done = pleat("run", "-", *flags, f"--vector-bits={bits}", input=VSCALE, status=2)
    assert "--vector-bits must be" in done.stderr


UTILITIES = """
memref.global @%(name)s : memref<2x2x3x%(type)s> = dense<%(data)s>
func.func private @printMemref%(name)s(memref<*x%(type)s>) attributes {llvm.emit_c_interface}
func.func private @verifyMemRef%(name)s(memref<*x%(type)s>, memref<*x%(type)s>) -> i64
  attributes {llvm.emit_c_interface}
func.func private @show%(name)s() {
  %%all = memref.get_global @%(name)s : memref<2x2x3x%(type)s>
  %%row = memref.subview %%all[1, 0, 1][1, 2, 1][1, 1, 1]
    : memref<2x2x3x%(type)s> to memref<2x%(type)s, strided<[3], offset: 7>>
  %%new = memref.alloca() : memref<2x2x3x%(type)s>
  memref.copy %%all, %%new : memref<2x2x3x%(type)s> to memref<2x2x3x%(type)s>
  %%c0 = arith.constant 0 : index
  %%c1 = arith.constant 1 : index
  %%x = memref.load %%all[%%c0, %%c0, %%c0] : memref<2x2x3x%(type)s>
  memref.store %%x, %%new[%%c1, %%c1, %%c1] : memref<2x2x3x%(type)s>
  %%one = memref.alloca() : memref<%(type)s>
  memref.store %%x, %%one[] : memref<%(type)s>
  %%a = memref.cast %%all : memref<2x2x3x%(type)s> to memref<*x%(type)s>
  %%b = memref.cast %%row : memref<2x%(type)s, strided<[3], offset: 7>> to memref<*x%(type)s>
  %%c = memref.cast %%new : memref<2x2x3x%(type)s> to memref<*x%(type)s>
  %%d = memref.cast %%one : memref<%(type)s> to memref<*x%(type)s>
  call @printMemref%(name)s(%%a) : (memref<*x%(type)s>) -> ()
  call @printMemref%(name)s(%%b) : (memref<*x%(type)s>) -> ()
  call @printMemref%(name)s(%%d) : (memref<*x%(type)s>) -> ()
  %%errors = call @verifyMemRef%(name)s(%%a, %%c) : (memref<*x%(type)s>, memref<*x%(type)s>) -> i64
  vector.print %%errors : i64
  return
}"""


@pytest.mark.parametrize("flags", [SVE, RISCV])
def test_runner_utilities_print_as_mlirs_own(pleat, flags):
    whole = np.arange(65, 77).reshape(2, 2, 3)
    types = {
        name.upper(): name for name in ("i8", "i16", "i32", "i64", "bf16", "f16", "f32", "f64")
    }
    source = "".join(
        UTILITIES
        % {"name": name, "type": type, "data": (whole if name[0] == "I" else whole / -8).tolist()}
        for name, type in types.items()
    )
    calls = "".join(f"call @show{name}() : () -> ()\n" for name in types)
    source += f"func.func @main() {{\n{calls}return\n}}"
    host, emulated = (pleat("run", "-", *each, input=source) for each in ((), flags))
    assert "-9.5" in host.stdout
    assert re.sub("0x\\w+", "", emulated.stdout) == re.sub("0x\\w+", "", host.stdout)
    assert emulated.stderr == host.stderr


@pytest.mark.parametrize(("flags", "setter"), [(SVE, "setArmVLBits"), (SME, "setArmSVLBits")])
def test_lengths_change_between_tensor_ops(run, flags, setter):
    source = f"""
    func.func private @{setter}(i32)
    func.func private @length() -> index {{
      %v = vector.vscale
      return %v : index
    }}
    func.func @main(%a: tensor<70x70xf32>)
        -> (tensor<70x70xf32>, tensor<70x70xf32>, index, index, index) {{
      %short = arith.constant 128 : i32
      %long = arith.constant 512 : i32
      %first = vector.vscale
      %b = arith.addf %a, %a : tensor<70x70xf32>
      call @{setter}(%long) : (i32) -> ()
      %second = call @length() : () -> index
      %c = linalg.matmul ins(%a, %b : tensor<70x70xf32>, tensor<70x70xf32>)
                         outs(%a : tensor<70x70xf32>) -> tensor<70x70xf32>
      call @{setter}(%short) : (i32) -> ()
      %third = vector.vscale
      return %c, %a, %first, %second, %third
        : tensor<70x70xf32>, tensor<70x70xf32>, index, index, index
    }}"""
    a = np.random.default_rng(0).integers(-9, 9, (70, 70)).astype(np.float32)
    product, same, *lengths = run(source, a, results=5, flags=[*flags, "--verify-each"])
    assert lengths == [2, 4, 1]
    np.testing.assert_array_equal(product, a + a @ (a + a))
    np.testing.assert_array_equal(same, a)


@pytest.mark.parametrize(
    ("bits", "before", "after", "message"),
    [
        (100, "", "", "this machine has no vectors of 100 bits"),
        (
            128,
            "%v = vector.step : vector<[2]xindex>",
            "vector.print %v : vector<[2]xindex>",
            "cannot keep a scalable vector across a call",
        ),
    ],
)
def test_bad_changes_of_length(pleat, bits, before, after, message):
    source = f"""func.func private @setArmVLBits(i32)
    func.func @main() {{
      %bits = arith.constant {bits} : i32
      {before}
      call @setArmVLBits(%bits) : (i32) -> ()
      {after}
      return
    }}"""
    assert message in pleat("run", "-", *SVE, input=source, status=1).stderr


def test_riscv_truncates_floats(run):
    """qemu 7.2 crashes on the instructions that LLVM picks for these."""
    source = """func.func @main(%x: tensor<37xf32>)
        -> (tensor<37xi8>, tensor<37xi32>, tensor<37xi64>, tensor<37xf32>, tensor<37xf32>) {
      %size = math.absf %x : tensor<37xf32>
      %narrow = arith.fptosi %x : tensor<37xf32> to tensor<37xi8>
      %same = arith.fptoui %size : tensor<37xf32> to tensor<37xi32>
      %wide = arith.fptosi %x : tensor<37xf32> to tensor<37xi64>
      %cut = math.trunc %x : tensor<37xf32>
      %rounded = arith.divf %cut, %x : tensor<37xf32>
      return %narrow, %same, %wide, %cut, %rounded
        : tensor<37xi8>, tensor<37xi32>, tensor<37xi64>, tensor<37xf32>, tensor<37xf32>
    }"""
    x = np.random.default_rng(0).uniform(-100, 100, 37).astype(np.float32)
    cut = np.trunc(x)
    results = run(source, x, results=5, flags=RISCV)
    for result, wanted in zip(results, [cut, abs(cut), cut, cut, cut / x], strict=True):
        np.testing.assert_array_equal(result, wanted)


@pytest.mark.parametrize("flags", [SVE, RISCV])
def test_mask_of_alternating_lanes(pleat, flags):
    source = """func.func @main() {
      %mask = vector.constant_mask [8, 1] : vector<[8]x2xi1>
      %flat = vector.shape_cast %mask : vector<[8]x2xi1> to vector<[16]xi1>
      vector.print %flat : vector<[16]xi1>
      return
    }"""
    done = pleat("run", "-", *flags, "--vector-bits=128", input=source)
    assert re.fullmatch(r"\( (1, 0, ){7,15}1, 0 \)\n", done.stdout)


def test_libraries_for_the_target(pleat, tmp_path):
    (tmp_path / "twice.c").write_text("int twice(int x) { return 2 * x; }")
    command = ["riscv64-linux-gnu-gcc", "-shared", "-fPIC", "twice.c", "-o", "twice.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    source = """func.func private @twice(i32) -> i32
    func.func @main() -> i32 {
      %x = arith.constant -21 : i32
      %y = call @twice(%x) : (i32) -> i32
      return %y : i32
    }"""
    library = ("--shared-libs", "twice.so")
    assert pleat("run", "-", *RISCV, *library, input=source).stdout == "-42\n"
    assert "not a library for" in pleat("run", "-", *SVE, *library, input=source, status=1).stderr
    assert "unresolved external @twice" in pleat("run", "-", *SVE, input=source, status=1).stderr


def test_missing_compiler_names_its_packages(pleat, tmp_path):
    (tmp_path / "qemu-aarch64").symlink_to(shutil.which("qemu-aarch64"))
    done = pleat("run", "-", *SME, input=VSCALE, status=1, env={"PATH": str(tmp_path)})
    assert "install gcc-aarch64-linux-gnu and libc6-dev-arm64-cross" in done.stderr


def test_crash_keeps_what_was_printed(pleat, tmp_path):
    source = """func.func @main() -> i32 {
      vector.print str "before\\n"
      %address = arith.constant 16 : i64
      %pointer = llvm.inttoptr %address : i64 to !llvm.ptr
      %x = llvm.load volatile %pointer : !llvm.ptr -> i32
      return %x : i32
    }"""
    done = pleat("run", "-", *SVE, input=source, status=1)
    assert done.stdout == "before\n"
    assert "<stdin>:1:1: @main crashed as it ran" in done.stderr
    assert not list(tmp_path.iterdir())
