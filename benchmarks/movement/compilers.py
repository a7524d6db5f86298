"""Stock MLIR and Pleat behind one interface: canonicalize, assemble, run, and make SPIR-V."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from builder import Case

ARCH = {"znver3": "x86_64", "neoverse-v2": "aarch64", "skylake-avx512": "x86_64"}


class Failure(Exception):
    """A case failed. The message is a one-line cause."""


@functools.cache
def llvm(tool: str) -> str:
    bindir = subprocess.check_output(["llvm-config-22", "--bindir"], text=True)
    return str(Path(bindir.strip(), tool))


@dataclass
class Shell:
    """Runs tools, with a time limit and a folder for their files."""

    folder: Path
    timeout: float

    def __call__(self, *command: str | Path, stdin: str = "") -> str:
        tool = Path(command[0]).name
        try:
            done = subprocess.run(
                command, input=stdin, capture_output=True, text=True, timeout=self.timeout
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"{tool}: time-out") from None
        if done.returncode:
            found = re.search(r"(?:error|ERROR): (.*)", done.stderr)
            found = found or re.search(r"0x\w+ ((?:mlir|llvm)::(?!sys::)[\w:]+)", done.stderr)
            cause = found[1] if found else done.stderr.strip().partition("\n")[0]
            raise Failure(f"{tool}: {'CRASH ' * (done.returncode < 0)}{cause[:160]}")
        return done.stdout

    def fresh(self, name: str) -> Path:
        (self.folder / name).unlink(missing_ok=True)
        return self.folder / name


def patterns(*names: str) -> str:
    """Passes that run the named sequences of `recipes.mlir`."""
    return ",".join(f"transform-interpreter{{entry-point={name}}}" for name in names)


BUFFERIZE = (
    "one-shot-bufferize{bufferize-function-boundaries"
    " function-boundary-type-conversion=identity-layout-map},"
    "buffer-results-to-out-params{hoist-static-allocs modify-public-functions},canonicalize,cse"
)
TO_LLVM = (
    "func.func(lower-vector-multi-reduction,convert-vector-to-scf{full-unroll}),canonicalize,"
    "convert-vector-to-llvm{vector-contract-lowering=outerproduct},expand-strided-metadata,"
    "lower-affine,convert-scf-to-cf,convert-func-to-llvm{use-bare-ptr-memref-call-conv},"
    "convert-to-llvm,reconcile-unrealized-casts"
)
FLATTEN = "func.func(test-vector-transfer-flatten-patterns),canonicalize"
LINEARIZE = "test-vector-linearize,canonicalize,cse"
SCALAR_IO = "func.func(convert-vector-to-scf{full-unroll target-rank=0})"
ROW_OPS = patterns("narrow", "parallel")
CPU_RECIPES = {
    "default": "cse",
    "shuffle": patterns("narrow", "shuffle_16x16"),
    "avx2": f"{ROW_OPS},{patterns('avx2')}",
    "unit-dims": f"{patterns('unit_dims')},{ROW_OPS},{FLATTEN}",
    "linearize": f"{ROW_OPS},{FLATTEN},{patterns('shuffle_1d')},{LINEARIZE}",
    "rows": f"{ROW_OPS},{patterns('rows', 'shuffle_1d')},{LINEARIZE}",
    "scalar": f"{ROW_OPS},{SCALAR_IO}",
    "loops": "func.func(convert-vector-to-scf)",
}
CANONICAL_RECIPES = {
    "canonicalize": "canonicalize,cse",
    "unit-dims+sink": f"canonicalize,{patterns('unit_dims')},canonicalize,cse",
}
UNROLL = (
    "test-spirv-vector-unrolling,func.func(test-vector-extract-strided-slice-lowering),"
    "canonicalize,cse"
)
# Vulkan rejects the pointer casts that stock `vector.load` becomes, so memory is accessed by lane.
BY_LANE = f"{SCALAR_IO},{patterns('transfers')}"
PIECES = f"{patterns('pieces')},{UNROLL}"
SPIRV_RECIPES = {
    "unroll": f"{patterns('parallel')},{BY_LANE},{UNROLL}",
    "linearize": f"{patterns('parallel')},{BY_LANE},{patterns('pieces')},{LINEARIZE},{UNROLL}",
    "unit-dims": f"{patterns('unit_dims', 'parallel')},{BY_LANE},{PIECES},{PIECES}",
    "flat": f"{patterns('parallel')},{FLATTEN},{BY_LANE},fold-memref-alias-ops,{PIECES},{PIECES}",
}
VULKAN = (
    "#spirv.target_env<#spirv.vce<v1.3, [Shader, Int8, Int16, Int64, Float64,"
    " StorageBuffer8BitAccess, StorageBuffer16BitAccess], [SPV_KHR_storage_buffer_storage_class,"
    " SPV_KHR_8bit_storage, SPV_KHR_16bit_storage]>, #spirv.resource_limits<>>"
)


@dataclass(eq=False)
class Upstream:
    """Stock MLIR. It has many pipelines, so each job comes with recipes to choose from."""

    sh: Shell
    name = "upstream"
    cpu_recipes = tuple(CPU_RECIPES)
    canonical_recipes = tuple(CANONICAL_RECIPES)
    spirv_recipes = tuple(SPIRV_RECIPES)

    def opt(self, text: str, passes: str) -> str:
        if "transform-interpreter" in passes:
            library = Path(__file__).with_name("recipes.mlir")
            passes = f"transform-preload-library{{transform-library-paths={library}}},{passes}"
        pipeline = f"--pass-pipeline=builtin.module({passes})"
        return self.sh(llvm("mlir-opt"), "--mlir-disable-threading", pipeline, stdin=text)

    def canonicalize(self, case: Case, recipe: str) -> str:
        return self.opt(case.text, CANONICAL_RECIPES[recipe])

    @functools.lru_cache(len(CPU_RECIPES))  # noqa: B019 (one instance, which lives to the end)
    def to_llvm(self, text: str, recipe: str) -> str:
        ir = self.opt(text, f"{BUFFERIZE},{CPU_RECIPES[recipe]},{TO_LLVM}")
        if left := re.search(r"= (vector\.\w+)|(vector\.(?:store|transfer_write))", ir):
            raise Failure(f"mlir-opt: {left[1] or left[2]} is not lowered")
        ir = self.sh(llvm("mlir-translate"), "--mlir-to-llvmir", stdin=ir)
        return re.sub(r"define void @f.*", lambda m: m[0].replace("ptr ", "ptr noalias "), ir)

    def assemble(self, case: Case, recipe: str, cpu: str) -> str:
        flags = ["-O3", f"-mtriple={ARCH[cpu]}-linux-gnu", f"-mcpu={cpu}"]
        flags += ["-mattr=-sve"] if ARCH[cpu] == "aarch64" else []
        ir = self.sh(llvm("opt"), "-S", *flags, stdin=self.to_llvm(case.text, recipe))
        return self.sh(llvm("llc"), "-relocation-model=pic", *flags, stdin=ir)

    def run(self, case: Case, recipe: str) -> np.ndarray:
        return execute(self.sh, self.assemble(case, recipe, "znver3"), case)

    def spirv(self, case: Case, recipe: str) -> Path:
        ir = self.opt(case.text, f"{BUFFERIZE},{SPIRV_RECIPES[recipe]}")
        abi = "spirv.entry_point_abi = #spirv.entry_point_abi<workgroup_size = [1, 1, 1]>"
        ir = re.sub(r"func\.func (.*) \{", rf"gpu.func \1 kernel attributes {{{abi}}} {{", ir)
        ir = ir.replace("module {", "gpu.module @m {").replace(" return", " gpu.return")
        ir = f"module attributes {{gpu.container_module, spirv.target_env = {VULKAN}}} {{{ir}}}"
        ir = self.opt(
            ir,
            "test-convert-to-spirv{convert-gpu-modules},"
            "spirv.module(canonicalize,spirv-lower-abi-attrs,spirv-update-vce)",
        )
        module = "".join(re.findall(r"^  spirv\.module.*?^  }", ir, re.M | re.S))
        if left := re.search(r"(?<![.\w])(?:vector|arith|memref|ub)\.\w+", module):
            raise Failure(f"mlir-opt: {left[0]} is not converted")
        out = self.sh.fresh("f.spv")
        flags = ["--no-implicit-module", "--serialize-spirv"]
        self.sh(llvm("mlir-translate"), *flags, "-o", out, stdin=module)
        return out


@dataclass
class Pleat:
    """Pleat, through its command line."""

    sh: Shell
    bin: Path
    target: str
    name = "pleat"
    cpu_recipes = canonical_recipes = spirv_recipes = ("pleat",)

    def source(self, case: Case) -> Path:
        path = self.sh.fresh("f.mlir")
        path.write_text(case.text)
        return path

    def compile(self, case: Case, name: str, *flags: str) -> Path:
        out = self.sh.fresh(name)
        self.sh(self.bin / "pleat", "compile", self.source(case), *flags, "-o", out)
        return out

    def canonicalize(self, case: Case, recipe: str) -> str:
        return self.sh(self.bin / "pleat-opt", "--pleat-canonicalize", "--cse", self.source(case))

    def assemble(self, case: Case, recipe: str, cpu: str) -> str:
        target = "x86-64" if ARCH[cpu] == "x86_64" else "aarch64-neon"
        return self.compile(case, "f.s", "--target", target, "--cpu", cpu).read_text()

    def run(self, case: Case, recipe: str) -> np.ndarray:
        out = self.sh.fresh("out.npy")
        flags: list[str | Path] = ["--entry", "f", "--output", out, "--target", self.target]
        for i, data in enumerate(case.inputs):
            flags += ["--input", self.sh.fresh(f"in{i}.npy")]
            np.save(flags[-1], data)
        self.sh(self.bin / "pleat", "run", self.source(case), *flags)
        return np.asarray(np.load(out))

    def spirv(self, case: Case, recipe: str) -> Path:
        return self.compile(case, "f.spv", "--target", "vulkan")


def execute(sh: Shell, assembly: str, case: Case) -> np.ndarray:
    """Call `f(inputs..., out)` in a child process, with guard bytes around `out`."""
    library, size, guard = sh.fresh("f.so"), case.expected.nbytes, b"\xa5" * 264
    flags = ["-shared", "-nostdlib", "-fuse-ld=lld", "-xassembler", "-"]
    sh(llvm("clang"), *flags, "-o", library, stdin=assembly)
    memory = mmap.mmap(-1, size + 2 * len(guard))
    memory.write(b"\xa5" * len(memory))
    out = np.frombuffer(memory, case.expected.dtype, case.expected.size, len(guard))
    sys.stdout.flush()
    if (child := os.fork()) == 0:
        try:
            ctypes.CDLL(str(library)).f(
                *(ctypes.c_void_p(x.ctypes.data) for x in [*case.inputs, out])
            )
            os._exit(0)
        finally:
            os._exit(1)
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise Failure(f"CRASH at run time (status {status})")
    if not memory[: len(guard)] == memory[-len(guard) :] == guard:
        raise Failure("WRONG: wrote outside the result")
    return out.reshape(case.expected.shape)
