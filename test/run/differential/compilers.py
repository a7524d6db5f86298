"""The two sides. For this machine, each compiles many programs into one library, and calls them."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import numpy as np
from c_calls import Function, beside_guard_page, heap_bytes, strides_of, tensors, words

SCRIPT = Path(__file__).with_name("stock.transform")
# Every write of a tensor goes to a fresh copy, so nothing rests on upstream's analysis of aliases.
# `arith-expand` is left out, as its `maximumf` and `minimumf` ignore the sign of zero.
STOCK_PASSES = [
    f"transform-preload-library{{transform-library-paths={SCRIPT}}}",
    "transform-interpreter,inline{default-pipeline=}",
    "func.func(llvm-request-c-wrappers,convert-elementwise-to-linalg,lower-vector-multi-reduction)",
    "func.func(lower-vector-mask)",
    "one-shot-bufferize{bufferize-function-boundaries copy-before-write"
    " allow-return-allocs-from-loops function-boundary-type-conversion=identity-layout-map}",
    "convert-bufferization-to-memref,convert-linalg-to-loops,scf-forall-to-for",
    "func.func(convert-vector-to-scf{full-unroll}),expand-strided-metadata,lower-affine",
    "convert-scf-to-cf,convert-complex-to-standard",
    "convert-vector-to-llvm{force-32bit-vector-indices=false},convert-to-llvm",
    "reconcile-unrealized-casts",
]


def avoid_stock_faults(source):
    """The same program on the same lines."""
    # Bufferizing a call never ends with `copy-before-write`.
    source = source.replace("{no_inline}", "{}")
    # It cancels a complex difference against a sum.
    source = re.sub(
        r"(%\w+) = complex.sub (%\w+), (%\w+) (: complex<\w+>)",
        r"\1.n = complex.neg \3 \4 \1 = complex.add \2, \1.n \4",
        source,
    )
    # A masked write at an origin that it can see loses the rest of the tensor.
    return re.sub(
        r"(%\w+)( = vector.transfer_write %\w+, %\w+\[)(%\w+)",
        r"\1.a = arith.index_cast \3 : index to i64 \1.b = llvm.freeze \1.a : i64"
        r" \1.c = arith.index_cast \1.b : i64 to index \1\2\1.c",
        source,
    )


def as_stored(argument):
    """A .npy file has no type for an `i4`."""
    array = np.asarray(argument)
    return array.view("int8") if array.dtype.name == "int4" else array


class Failure(Exception):
    pass


class Compiler:
    def __init__(self, build, folder):
        self.build, self.folder, self.libraries = build, folder, 0

    def run(self, *command):
        limit = ["prlimit", f"--cpu={self.cpu_seconds}", "--core=0"]
        environment = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
        done = subprocess.run(
            [*limit, *command], cwd=self.folder, env=environment, capture_output=True
        )
        if done.returncode:
            message = done.stderr.decode(errors="replace")[:2000]
            raise Failure(message or f"{Path(command[0]).name} ends with status {done.returncode}")
        return done.stdout.decode(errors="replace")

    def compile_all(self, programs):
        """Gives each program's library and function, or the failure to compile it."""
        if not programs:
            return {}
        sources = [program.renamed(f"_{n}") + "\n" for n, program in enumerate(programs)]
        (self.folder / "programs.mlir").write_text("".join(sources))
        self.libraries += 1
        library = self.folder / f"{self.name}{self.libraries}.so"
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

    def place(self, program):
        """Copies of the arguments that lie against guard pages, and the buffers that hold them."""

        def copy(array):
            placed = beside_guard_page(array.dtype, array.shape, at_end=program.seed % 4 > 0)
            placed[...] = array
            return placed

        if program.memory is None:
            arguments = list(map(copy, program.arguments))
            return arguments, arguments
        memory = copy(program.memory)

        def move(view):
            offset = view.ctypes.data - program.memory.ctypes.data
            return np.ndarray(view.shape, view.dtype, memory, offset, view.strides)

        return [move(a) if a.ndim else copy(a) for a in program.arguments], [memory]


class Pleat(Compiler):
    name = "pleat"
    cpu_seconds = 300

    def compile(self, library, flags):
        self.run(self.build / "bin" / "pleat", "compile", "programs.mlir", "-o", library, *flags)

    def call(self, program, library, name):
        """Gives the results, and then the arguments' memory."""
        function, (arguments, memory) = Function(library, name), self.place(program)
        shapes = function.result_shapes(arguments, len(program.result_types))
        results = [
            beside_guard_page(dtype, shape, at_end=program.seed % 4 > 0)
            for (dtype, _), shape in zip(program.result_types, shapes, strict=True)
        ]
        function(arguments, results)
        values = [array.copy() for array in results + memory]
        views = tensors(arguments), tensors(results)

        def growth(calls):
            before = heap_bytes()
            for _ in range(calls):
                function.call(*views)
            return heap_bytes() - before

        if growth(1) > 0 and growth(20) > 0 and (leaked := growth(20)) >= 20 * 16:
            raise Failure(f"leaks {leaked // 20} bytes a call")
        return values


class PleatRun(Compiler):
    """For a device or an emulator, which only `pleat run` reaches."""

    cpu_seconds = 10

    def evaluate(self, program):
        """Gives the results, and then any memory that the arguments are views of."""
        (self.folder / "program.mlir").write_text(program.source)
        command = [self.build / "bin" / "pleat", "run", "program.mlir", *program.flags]
        for number, argument in enumerate(program.arguments):
            np.save(self.folder / f"in{number}.npy", as_stored(argument))
            command.append(f"--input=in{number}.npy")
        dtypes = [dtype for dtype, _ in program.result_types]
        dtypes += [] if program.memory is None else [program.memory.dtype]
        outputs = [self.folder / f"out{number}.npy" for number in range(len(dtypes))]
        try:
            # Vulkan's validation layers report there.
            if printed := self.run(*command, *(f"--output={path}" for path in outputs)):
                return Failure(printed)
        except Failure as failure:
            return failure
        return [np.load(path).view(dtype) for path, dtype in zip(outputs, dtypes, strict=True)]


class Stock(Compiler):
    name = "stock"
    cpu_seconds = 4

    def compile(self, library, flags):
        source = self.folder / "programs.mlir"
        source.write_text(avoid_stock_faults(source.read_text()))
        tools = Path((self.build / "test" / "llvm-tools-dir").read_text())
        pipeline = f"--pass-pipeline=builtin.module({','.join(STOCK_PASSES)})"
        quickly = "--mlir-disable-threading --verify-each=false --mlir-print-op-on-diagnostic=false"
        self.run(tools / "mlir-opt", source.name, pipeline, *quickly.split(), "-o", "stock.mlirbc",
                 "--emit-bytecode")  # fmt: skip
        self.run(tools / "mlir-translate", "--mlir-to-llvmir", "stock.mlirbc", "-o", "stock.ll",
                 "--allow-unregistered-dialect")  # fmt: skip
        plainly = "-O0 -relocation-model=pic -filetype=obj -disable-verify"
        self.run(tools / "llc", *plainly.split(), "stock.ll", "-o", "stock.o")
        runtime = tools.parent / "lib"
        libraries = [f"-L{runtime}", f"-Wl,-rpath,{runtime}", "-lmlir_c_runner_utils"]
        self.run(
            "cc", "-shared", "stock.o", "-o", library, *libraries, "-lmlir_float16_utils", "-lm"
        )

    def call(self, program, library, name):
        arguments, memory = self.place(program)
        operands = [
            ctypes.c_int64(int(given)) if np.isscalar(given) else self.describe(program, placed)
            for given, placed in zip(program.arguments, arguments, strict=True)
        ]
        fields = words([0] * sum(3 + 2 * rank for _, rank in program.result_types))
        library[f"_mlir_ciface_{name}"](*[fields][: bool(program.result_types)], *operands)
        results, fields = [], list(fields)
        for dtype, rank in program.result_types:
            (_, data, _, *rest), fields = fields[: 3 + 2 * rank], fields[3 + 2 * rank :]
            size = int(np.prod(rest[:rank])) * dtype.itemsize
            results.append(np.frombuffer(ctypes.string_at(data, size), dtype).reshape(rest[:rank]))
        return results + [array.copy() for array in memory]

    def describe(self, program, array):
        """Upstream's descriptor of a memref."""
        dense = [int(np.prod(array.shape[dim + 1 :])) for dim in range(array.ndim)]
        strides = dense if program.memory is None else strides_of(array)
        return words([array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides])
