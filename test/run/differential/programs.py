"""The program and the compiler flags that a seed stands for."""

import random
import re
import warnings
from dataclasses import dataclass

import loop_programs
import tensor_programs
from sampling import DEVICE
from tensor_builder import DTYPE_OF

from .memrefs import Memrefs
from .mixed import Mixed
from .vectors import VectorOp, Vectors

# So many consecutive seeds share their flags, and are compiled as one module.
BATCH = 50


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
class Kind:
    writer: type
    weight: int
    most_steps: int
    # Whether the arrays that `finish` gives are the right results, or only have their types.
    knows_values: bool


KINDS = {
    "mixed": Kind(Mixed, 30, 4, False),
    "memrefs": Kind(Memrefs, 18, 3, False),
    "vectors": Kind(Vectors, 30, 6, False),
    "tensors": Kind(Tensors, 7, 4, True),
    "loops": Kind(Loops, 3, 3, True),
    "vector-op": Kind(VectorOp, 12, 1, True),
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


def flags_for(seed, target):
    choice = random.Random(f"flags {seed // BATCH}").choice
    flags = ["--threads", choice(["1", "1", "1", "2", "3"]), *choice([[], [], ["--strict-fp"]])]
    flags += ["--device", DEVICE] if target == "vulkan" else []
    flag, machines = MACHINES[target]
    machine = choice(machines)
    return ["--target", target, *flags, *([flag, machine] if machine else [])]


class Program:
    """Each step has random numbers of its own, so `steps` can leave any of them out."""

    def __init__(self, seed, target="native", steps=None):
        choices = random.Random(f"kind {seed}")
        [self.kind] = choices.choices(list(KINDS), [kind.weight for kind in KINDS.values()])
        kind = KINDS[self.kind]
        self.seed, self.target, self.flags = seed, target, flags_for(seed, target)
        self.steps = list(range(choices.randint(1, kind.most_steps))) if steps is None else steps
        with warnings.catch_warnings(action="ignore"):
            writer = kind.writer(seed, "--strict-fp" in self.flags)
            writer.values.append(writer.first())
            for step in self.steps:
                writer.random.seed(f"step {seed} {step}")
                writer.step()
            writer.random.seed(f"finish {seed}")
            self.source, self.arguments, results = writer.finish()
        self.result_types = [(result.dtype, result.ndim) for result in results]
        self.expected = results if kind.knows_values else None
        # The one buffer that all the memref arguments are views of.
        self.memory = getattr(writer, "memory", None)
        if self.memory is not None and target != "native":
            self.source, self.arguments = writer.behind_caller(self.source)
        self.has_index_data = getattr(writer, "has_index_data", False) or any(
            argument.dtype == DTYPE_OF["index"] for argument in self.arguments
        )

    def renamed(self, suffix):
        """The source, with a suffix on its functions and type aliases."""
        return re.sub(r"([@!]\w+)", rf"\1{suffix}", self.source)
