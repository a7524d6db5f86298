"""The program and the compiler flags that a seed stands for."""

import copy
import hashlib
import random
import re
import warnings
from dataclasses import dataclass

import numpy as np
from support import loop_programs, tensor_programs
from support.sampling import DEVICE
from support.tensor_builder import DTYPE_OF

from . import small
from .kernels import Bands, Products, Streams, Windows
from .memrefs import Memrefs
from .mixed import Mixed
from .vectors import VectorOp, Vectors

# So many consecutive seeds share their flags, and are compiled as one module.
BATCH = 200
# The seeds from this one on are compiled with random plans. Their programs are larger.
FIRST_PLANNED = 1_000_000_000
PLANNED_BATCH = 10


class Tensors(tensor_programs.Generator):
    most_elements = Mixed.most_elements
    most_products = Mixed.most_products
    zero_chance = Mixed.zero_chance

    def __init__(self, seed, strict):
        super().__init__(seed)


class Loops(loop_programs.Writer):
    def __init__(self, seed, strict):
        super().__init__(seed)
        self.values = []

    def first(self):
        return None

    def step(self):
        self.statements(1)


@dataclass(frozen=True)
class Large:
    """A kind whose tensors are large enough to be tiled and threaded, and so slow to compile."""

    writer: type
    most_steps: int
    # Whether the arrays that `finish` gives are the right results, or only have their types.
    knows_values: bool


LARGE = {
    "mixed": Large(Mixed, 4, False),
    "memrefs": Large(Memrefs, 3, False),
    "vectors": Large(Vectors, 6, False),
    "tensors": Large(Tensors, 4, True),
    "loops": Large(Loops, 3, True),
    "vector-op": Large(VectorOp, 1, True),
}
KERNELS = {
    "products": Large(Products, 2, False),
    "windows": Large(Windows, 2, False),
    "bands": Large(Bands, 2, False),
    "streams": Large(Streams, 2, False),
}
# Each kind's share of a thousand seeds.
KINDS = {
    "aliases": 210,
    "ragged": 20,
    "views": 90,
    "slices": 30,
    "structured": 70,
    "buffers": 90,
    "transfers": 110,
    "lanes": 100,
    "scalars": 220,
    "arrays": 20,
    "mixed": 14,
    "memrefs": 6,
    "vectors": 10,
    "tensors": 3,
    "loops": 2,
    "vector-op": 5,
}
PLANNED_KINDS = {
    "products": 340,
    "windows": 240,
    "bands": 140,
    "streams": 160,
    "mixed": 60,
    "memrefs": 30,
    "tensors": 30,
}

NO_SMALL_TYPES = (
    "shaderFloat16=0,shaderInt8=0,shaderInt16=0,"
    "storageBuffer8BitAccess=0,storageBuffer16BitAccess=0"
)
# For each target, the flag that picks one of its machines, and its values.
MACHINES = {
    # A machine with AVX2 runs the code for these CPUs, but see `needs_amd`.
    "native": ("--cpu", [None] * 6 + ["znver3", "znver3", "x86-64-v2", "x86-64"]),
    "aarch64-neon": ("--cpu", [None, "neoverse-n1"]),
    "aarch64-sve": ("--vector-bits", ["128", "256", "384", "512"]),
    "aarch64-sme": ("--vector-bits", ["128", "256", "512"]),
    "riscv64-v": ("--vector-bits", ["128", "256", "512"]),
    "vulkan": (
        "--device-limits",
        [None, None, "portable", "portable,maxPushConstantsSize=8", NO_SMALL_TYPES],
    ),
}


def batch_of(seed):
    size = PLANNED_BATCH if seed >= FIRST_PLANNED else BATCH
    return range(first := seed - seed % size, first + size)


def flags_for(seed, target):
    batch = seed // len(batch_of(seed))
    choice = random.Random(f"flags {batch}").choice
    flags = choice([[], [], ["--threads", "1"], ["--threads", "1"], ["--threads", "3"]])
    if seed >= FIRST_PLANNED:
        flags += ["--random-plans", str(batch), *choice([[]] * 7 + [["--strict-fp"]])]
    else:
        flags += choice([[], [], ["--strict-fp"]])
    flags += ["--device", DEVICE] if target == "vulkan" else []
    flag, machines = MACHINES[target]
    machine = choice(machines)
    return ["--target", target, *flags, *([flag, machine] if machine else [])]


def kind_of(seed):
    kinds = PLANNED_KINDS if seed >= FIRST_PLANNED else KINDS
    return random.Random(f"kind {seed}").choices(list(kinds), kinds.values())[0]


@dataclass(frozen=True)
class Call:
    """A program as `pleat run` takes it: each argument is an array of its own."""

    source: str
    arguments: list
    # The numbers of the arguments that are memrefs.
    updated: list


class Program:
    """Each step has a label and random numbers of its own, so any of them can be `omitted`."""

    def __init__(self, seed, target="native", omitted=frozenset()):
        self.seed, self.target, self.omitted = seed, target, omitted
        self.kind, self.flags = kind_of(seed), flags_for(seed, target)
        self.is_strict = "--strict-fp" in self.flags
        # NumPy's results, and the one buffer that all the memref arguments are views of.
        self.expected = self.memory = None
        self.has_mistake = False
        with warnings.catch_warnings(action="ignore"):
            (self.write_large if self.kind in LARGE | KERNELS else self.write_small)()

    def write_small(self):
        writer = small.Writer(self.seed, small.PROFILES[self.kind], self.omitted)
        self.source, arguments, results = writer.program()
        self.labels, self.arguments = writer.labels, list(arguments.values())
        self.has_mistake = writer.has_mistake
        self.result_types = [DTYPE_OF[result.type.element] for result in results]
        updated = [n for n, value in enumerate(arguments) if value.type.kind == "memref"]
        self.plain = Call(self.source, self.arguments, updated)

    def write_large(self):
        kind = (LARGE | KERNELS)[self.kind]
        draw = random.Random(f"steps {self.seed}")
        # Each step of a kernel is a product or the like, so most get only one.
        is_short = self.kind in KERNELS and draw.random() < 0.7
        steps = range(1 if is_short else draw.randint(1, kind.most_steps))
        self.labels = [str(step) for step in steps if str(step) not in self.omitted]
        writer = kind.writer(self.seed, self.is_strict)
        writer.values.append(writer.first())
        for label in self.labels:
            writer.random.seed(f"step {self.seed} {label}")
            writer.step()
        writer.random.seed(f"finish {self.seed}")
        self.source, arguments, results = writer.finish()
        self.arguments = list(map(np.asarray, arguments))
        self.result_types = [result.dtype for result in results]
        self.expected = results if kind.knows_values else None
        self.memory = getattr(writer, "memory", None)
        if self.memory is None:
            self.plain = Call(self.source, self.arguments, [])
        else:
            self.plain = Call(*writer.behind_caller(self.source), [0])

    def with_source(self, source):
        changed = copy.copy(self)
        changed.source, changed.expected = source, None
        old, new = (text.replace("@main", "private @views") for text in (self.source, source))
        plain = source if self.memory is None else self.plain.source.replace(old, new)
        changed.plain = Call(plain, self.plain.arguments, self.plain.updated)
        return changed

    @property
    def output_types(self):
        """Those of the results, and then of the memory that the program may update."""
        if self.memory is not None:
            return [self.memory.dtype]
        return self.result_types + [self.arguments[n].dtype for n in self.plain.updated]

    @property
    def digest(self):
        return hashlib.blake2b(self.source.encode(), digest_size=8).hexdigest()

    def renamed(self, suffix):
        """The source, with a suffix on its functions, globals and type aliases."""
        return re.sub(r"([@!]\w+)", rf"\1{suffix}", self.source)
