"""The side under test. For this machine, many programs are compiled into one library and called."""

import ctypes
import functools
import math
import mmap
import os
import re
import subprocess
from pathlib import Path

import numpy as np
from support.c_calls import CallError, Function, beside_guard_page, heap_bytes, tensors

ASSERTION_FAILED = 2
FILLER = 0xA5


def as_stored(argument):
    """A .npy file has no type for an `i4`."""
    array = np.asarray(argument)
    return array.view("int8") if array.dtype.name == "int4" else array


class Failure(Exception):
    pass


class Stop(Failure):
    """The compiled code returned an error from one of its checks."""


@functools.cache
def guarded_bytes(slot, pages):
    return beside_guard_page("uint8", [pages * mmap.PAGESIZE], at_end=True)


class Operands:
    """Each array has a guard page on one side, and on the other bytes that must not change."""

    def __init__(self, at_end):
        self.at_end, self.margins = at_end, []

    def allocate(self, dtype, shape):
        size = dtype.itemsize * math.prod(shape)
        memory = guarded_bytes(len(self.margins), 1 << (size // mmap.PAGESIZE).bit_length())
        memory[:] = FILLER
        start = memory.size - size if self.at_end else 0
        self.margins.append(memory[:start] if self.at_end else memory[size:])
        return memory[start : start + size].view(dtype).reshape(shape)

    def copy(self, array):
        placed = self.allocate(array.dtype, array.shape)
        placed[...] = array
        return placed

    def place(self, program):
        """Copies of the arguments, and those of the arrays that the program may update."""
        if program.memory is None:
            arguments = list(map(self.copy, program.arguments))
            return arguments, [arguments[number] for number in program.plain.updated]
        memory = self.copy(program.memory)

        def move(view):
            offset = view.ctypes.data - program.memory.ctypes.data
            return np.ndarray(view.shape, view.dtype, memory, offset, view.strides)

        return [move(a) if a.ndim else self.copy(a) for a in program.arguments], [memory]

    def check(self, program, arguments):
        if any(margin.tobytes().strip(bytes([FILLER])) for margin in self.margins):
            raise Failure("writes beside an operand")
        for number, (placed, given) in enumerate(zip(arguments, program.arguments, strict=True)):
            is_fixed = program.memory is None and number not in program.plain.updated
            if is_fixed and placed.tobytes() != given.tobytes():
                raise Failure(f"writes argument {number}, which is no memref")


class Compiler:
    def __init__(self, executable, folder):
        self.executable, self.folder, self.libraries = executable, folder, 0

    def run(self, *words):
        command = ["prlimit", f"--cpu={self.cpu_seconds}", "--core=0", self.executable, *words]
        environment = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True)
        if done.returncode:
            message = done.stderr.decode(errors="replace")[:4000]
            raise Failure(message or f"{Path(self.executable).name} ends with {done.returncode}")
        return done.stdout.decode(errors="replace")


class Pleat(Compiler):
    cpu_seconds = 120

    def compile(self, library, flags):
        self.run("compile", "programs.mlir", "-o", library, *flags)

    def compile_all(self, programs):
        """Gives each program's library and function, or the failure to compile it."""
        if not programs:
            return {}
        sources = [program.renamed(f"_{n}") + "\n" for n, program in enumerate(programs)]
        (self.folder / "programs.mlir").write_text("".join(sources))
        self.libraries += 1
        library = self.folder / f"programs{self.libraries}.so"
        try:
            self.compile(library, programs[0].flags)
            return {program: (library, f"main_{n}") for n, program in enumerate(programs)}
        except Failure as failure:
            if len(programs) == 1:
                return {programs[0]: failure}
            # Set apart the programs that the messages name, or else look in each half.
            ends = np.cumsum([source.count("\n") for source in sources])
            lines = re.findall(r"programs\.mlir:(\d+):\d+: error", str(failure))
            blamed = {programs[np.searchsorted(ends, int(line))] for line in lines}
        half = len(programs) // 2
        groups = [[p] for p in blamed] + [[p for p in programs if p not in blamed]]
        groups = groups if blamed else [programs[:half], programs[half:]]
        return {p: made for group in groups for p, made in self.compile_all(group).items()}


load = functools.cache(ctypes.CDLL)


def leak(function, arguments, results):
    views = tensors(arguments), tensors(results)

    def growth(calls):
        before = heap_bytes()
        for _ in range(calls):
            function.call(*views)
        return heap_bytes() - before

    # glibc counts the few chunks that each thread keeps for itself as given out.
    if growth(8) > 0 and growth(20) > 0 and (leaked := growth(20)) >= 20 * 16:
        return f"leaks {leaked // 20} bytes a call"
    return None


def call(program, library, name):
    """Gives the results and the memory that the program may update, or a failure; and any leak."""
    function, operands = Function(load(library), name), Operands(at_end=program.seed % 4 > 0)
    (arguments, updated), results = operands.place(program), None
    try:
        shapes = function.result_shapes(arguments, len(program.result_types))
        if any(not 0 <= math.prod(shape) < 1 << 24 for shape in shapes):
            raise Stop(f"asks for results of the shapes {shapes}")
        results = list(map(operands.allocate, program.result_types, shapes))
        function(arguments, results)
        outcome = [array.copy() for array in results + updated]
    except CallError as error:
        outcome = (Stop if error.status == ASSERTION_FAILED else Failure)(str(error))
    operands.check(program, arguments)
    return outcome, results is not None and leak(function, arguments, results)


class PleatRun(Compiler):
    """For a device or an emulator, which only `pleat run` reaches."""

    cpu_seconds = 10

    def evaluate(self, program):
        """Gives the results, and then the memory that the program may update."""
        (self.folder / "program.mlir").write_text(program.plain.source)
        words = ["run", "program.mlir", *program.flags]
        for number, argument in enumerate(program.plain.arguments):
            np.save(self.folder / f"in{number}.npy", as_stored(argument))
            words.append(f"--input=in{number}.npy")
        dtypes = program.output_types
        outputs = [self.folder / f"out{number}.npy" for number in range(len(dtypes))]
        try:
            # Vulkan's validation layers report there.
            if printed := self.run(*words, *(f"--output={path}" for path in outputs)):
                return Failure(printed)
        except Failure as failure:
            return failure
        return [np.load(path).view(dtype) for path, dtype in zip(outputs, dtypes, strict=True)]
