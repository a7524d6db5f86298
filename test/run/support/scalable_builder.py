"""Builds programs on scalable vectors, and works out with NumPy what they do at each vscale.

All programs of a module read and write one buffer of bytes, so a stray store shows as well.
"""

import itertools
import math
import re
import subprocess
from dataclasses import dataclass

import ml_dtypes
import numpy as np

VSCALES = (1, 2, 3, 4)
# Narrow integers take a byte, and i128 is only ever moved or added.
DTYPES = {
    "i1": np.bool_,
    "i4": np.int8,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "index": np.int64,
    "i128": np.complex128,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
}


@dataclass(frozen=True)
class Dim:
    size: int
    scales: bool = False

    def at(self, vscale):
        return self.size * vscale if self.scales else self.size

    def __str__(self):
        return f"[{self.size}]" if self.scales else str(self.size)


def at(shape, vscale):
    return tuple(dim.at(vscale) for dim in shape)


def vector_type(shape, element):
    return f"vector<{'x'.join([*map(str, shape), element])}>" if shape else element


@dataclass
class Value:
    """A scalar or a vector, or a memref if `memref` is its type. `data` has each vscale's array."""

    name: str
    shape: tuple
    element: str
    data: dict
    memref: str = ""

    @property
    def type(self):
        return self.memref or vector_type(self.shape, self.element)

    def __str__(self):
        return self.name


class Module:
    def __init__(self, streams=False):
        self.streams = streams
        self.programs = []
        self.helpers = []
        # The first word receives vscale.
        self.size = 64

    def add(self, title, rng):
        self.programs.append(Program(self, title, rng))
        return self.programs[-1]

    def text(self):
        buffer = f"memref<{self.size}xi8>"
        functions = [
            f"// {program.title}\nfunc.func private @p{number}(%buffer: memref<?xi8>) "
            "attributes {no_inline} {\n  " + "\n  ".join([*program.lines, "return"]) + "\n}"
            for number, program in enumerate(self.programs)
        ]
        calls = [f"func.call @p{n}(%all) : (memref<?xi8>) -> ()" for n in range(len(functions))]
        main = [
            f"func.func @programs(%buffer: {buffer})",
            "attributes {arm_streaming} {" if self.streams else "{",
            f"%all = memref.cast %buffer : {buffer} to memref<?xi8>",
            "%zero = arith.constant 0 : index",
            "%vscale = vector.vscale",
            "%byte = arith.index_cast %vscale : index to i8",
            "memref.store %byte, %all[%zero] : memref<?xi8>",
            *calls,
            "return\n}\n",
        ]
        return "\n".join([*self.helpers, *functions, "\n  ".join(main)])

    def input(self):
        buffer = np.zeros(self.size, np.uint8)
        for program in self.programs:
            for start, before, _ in program.regions:
                buffer[start : start + before.nbytes] = before.view(np.uint8)
        return buffer

    def failures(self, output):
        """The programs whose memory is not as NumPy leaves it."""
        vscale = int(output[0])
        return [
            program
            for program in self.programs
            if any(
                output[start : start + before.nbytes].tobytes() != after[vscale].tobytes()
                for start, before, after in program.regions
            )
        ]


class Program:
    def __init__(self, module, title, rng):
        self.module, self.title, self.rng = module, title, rng
        self.lines = []
        self.regions = []
        self.names = (f"%v{number}" for number in itertools.count())

    def __str__(self):
        return "\n  ".join([self.title, *self.lines])

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def value(self, shape, element, compute, *operands):
        """A value with no op yet. `compute` takes the operands' arrays, or else vscale."""
        data = {}
        for vscale in VSCALES:
            arrays = [operand.data[vscale] for operand in operands] or [vscale]
            data[vscale] = np.array(compute(*arrays)).astype(DTYPES[element])
            data[vscale] = data[vscale].reshape(at(shape, vscale))
        return Value(next(self.names), tuple(shape), element, data)

    def op(self, text, shape, element, compute, *operands):
        """`$T` in `text` stands for the type of the result."""
        result = self.value(shape, element, compute, *operands)
        self.lines.append(f"{result} = {text.replace('$T', result.type)}")
        return result

    def constant(self, number, element="index"):
        is_float = element[0] in "fb"
        text = f"arith.constant {float(number) if is_float else int(number)} : $T"
        if element == "i128":
            number = np.array([number, 0], np.int64).view(np.complex128)
        return self.op(text, (), element, lambda _: number)

    def size(self, dim, extra=0):
        """`dim` and `extra` more, as an index."""
        size = self.constant(dim.size)
        if dim.scales:
            vscale = self.op("vector.vscale", (), "index", lambda vscale: vscale)
            size = self.op(f"arith.muli {vscale}, {size} : $T", (), "index", dim.at)
        text = f"arith.addi {size}, {self.constant(extra)} : $T"
        return self.op(text, (), "index", lambda size: size + extra, size)

    def random(self, count, element, low, high):
        if element == "i1":
            return self.rng.integers(0, 2, count).astype(np.bool_)
        if element == "i128":
            return self.rng.integers(1, 2**60, 2 * count).view(np.complex128)
        limit = {"i4": 7, "f8E5M2": 7, "i8": 127}.get(element, 250)
        numbers = self.rng.integers(max(low, -limit), min(high, limit) + 1, count)
        return numbers.astype(DTYPES[element])

    def memory(self, shape, element, extra=None, low=-250, high=250, contents=None):
        """A memref of `shape`, with `extra` more in each dimension, full of random numbers."""
        extra = extra or [0] * len(shape)

        def sizes(vscale):
            return [dim.at(vscale) + more for dim, more in zip(shape, extra, strict=True)]

        count = math.prod(sizes(max(VSCALES))) + 8
        before = contents(count) if contents else self.random(count, element, low, high)
        after = {vscale: before.copy() for vscale in VSCALES}
        start = self.module.size
        self.module.size += -(-before.nbytes // 64) * 64
        self.regions.append((start, before, after))
        pairs = list(zip(shape, extra, strict=True))
        dynamic = ", ".join(str(self.size(dim, more)) for dim, more in pairs if dim.scales)
        spelled = ["?" if dim.scales else str(dim.size + more) for dim, more in pairs]
        memory = Value(
            next(self.names),
            tuple(shape),
            element,
            {v: after[v][: math.prod(sizes(v))].reshape(sizes(v)) for v in VSCALES},
            f"memref<{'x'.join([*spelled, element])}>",
        )
        self.lines.append(
            f"{memory} = memref.view %buffer[{self.constant(start)}][{dynamic}] "
            f": memref<?xi8> to {memory.type}"
        )
        return memory

    def _place(self, shape, element, **options):
        """A memref that holds `shape`, often with room to spare, and where in it to begin."""
        extra = [self.pick([0, 0, 0, 1, 3]) for _ in shape]
        memory = self.memory(shape, element, extra, **options)
        origin = [self.between(0, more) for more in extra]
        place = f"{memory}[{', '.join(str(self.constant(start)) for start in origin)}]"

        def box(vscale):
            pairs = zip(origin, at(shape, vscale), strict=True)
            return (*(slice(start, start + size) for start, size in pairs), ...)

        return memory, place, box

    def load(self, shape, element, **options):
        memory, place, box = self._place(shape, element, **options)
        text = f"vector.load {place} : {memory.type}, $T"
        if not shape:
            text = f"memref.load {place} : {memory.type}"
        return self.op(text, shape, element, lambda vscale: memory.data[vscale][box(vscale)])

    def store(self, value):
        memory, place, box = self._place(value.shape, value.element)
        if value.shape:
            self.lines.append(f"vector.store {value}, {place} : {memory.type}, {value.type}")
        else:
            self.lines.append(f"memref.store {value}, {place} : {memory.type}")
        for vscale in VSCALES:
            memory.data[vscale][box(vscale)] = value.data[vscale]

    def hidden(self, number):
        """An index that the compiler cannot know."""
        return self.load((), "index", contents=lambda count: np.full(count, number))


DRIVER = """
#include <stdio.h>
void programs(char *);
_Alignas(64) static char buffer[SIZE];
int main(void) {
  if (fread(buffer, 1, SIZE, stdin) != SIZE) return 1;
  programs(buffer);
  return fwrite(buffer, 1, SIZE, stdout) != SIZE;
}
"""


def arm_cpu(bits):
    lengths = f"sve-default-vector-length={bits // 8},sme-default-vector-length={bits // 8}"
    return ["qemu-aarch64", "-cpu", f"max,pauth=off,sme_fa64=off,{lengths}"]


def riscv_cpu(bits):
    listed = subprocess.run(["qemu-riscv64", "-cpu", "help"], capture_output=True, text=True).stdout
    model = "max" if "max" in listed else "rv64,v=true,vext_spec=v1.0,Zfh=true"
    return ["qemu-riscv64", "-cpu", f"{model},vlen={bits}"]


def machines(target):
    """The C compiler for `target`, and how to run at each vscale. None is whatever it has."""
    if target == "riscv64-v":
        return "riscv64-linux-gnu-gcc", {vscale: riscv_cpu(64 * vscale) for vscale in (2, 4)}
    vscales = {"aarch64-neon": [1], "aarch64-sve": VSCALES, "aarch64-sme": [1, 4]}.get(target)
    if vscales:
        return "aarch64-linux-gnu-gcc", {vscale: arm_cpu(128 * vscale) for vscale in vscales}
    return "cc", {None: []}


def compile_for_old_qemu(pleat, folder, flags):
    """qemu 7.2 crashes on RISC-V's truncating conversions, so the rounding mode is set instead."""
    pleat("compile", "programs.mlir", "-o", "programs.s", *flags)
    around = (
        r"addi sp, sp, -16; sd t0, 0(sp); fsrmi t0, 1; \1\2; fsrm t0; ld t0, 0(sp); addi sp, sp, 16"
    )
    assembly = re.sub(r"(vf[wn]?cvt)\.rtz(.*)", around, (folder / "programs.s").read_text())
    command = [
        "clang-22",
        "--target=riscv64-linux-gnu",
        "-c",
        "-xassembler",
        "-",
        "-o",
        "programs.o",
    ]
    subprocess.run(command, input=assembly, text=True, cwd=folder, check=True)


def check(module, pleat, folder, target, *flags):
    """Compiles `module` once, and runs that binary at every vector length."""
    compiler, runs = machines(target)
    (folder / "programs.mlir").write_text(module.text())
    (folder / "driver.c").write_text(DRIVER)
    flags = ["--target", target, *flags]
    if target == "riscv64-v":
        compile_for_old_qemu(pleat, folder, flags)
    else:
        pleat("compile", "programs.mlir", "-o", "programs.o", *flags)
    link = [compiler, f"-DSIZE={module.size}", "driver.c", "programs.o", "-static", "-lm"]
    subprocess.run([*link, "-o", "programs"], cwd=folder, check=True)
    for vscale, emulator in runs.items():
        done = subprocess.run(
            [*emulator, folder / "programs"],
            input=module.input().tobytes(),
            stdout=subprocess.PIPE,
            timeout=120,
            check=True,
        )
        output = np.frombuffer(done.stdout, np.uint8)
        assert vscale in (None, output[0])
        failures = module.failures(output)
        titles = [program.title for program in failures]
        assert not failures, f"at vscale {output[0]}: {titles}\n{failures[0]}"
