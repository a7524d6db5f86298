"""Each built-in compute op against the linalg op of its name, which stock MLIR runs.

Every op meets static and dynamic shapes, tiled and untiled, with stock MLIR's lowering after
Pleat's. Pleat's whole pipeline gets an eighth of these cases, or all with PLEAT_EXHAUSTIVE=1.
"""

import itertools
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

STOCK_LOWERING = (
    "builtin.module(one-shot-bufferize{bufferize-function-boundaries},"
    "convert-linalg-to-loops,expand-strided-metadata,lower-affine,convert-scf-to-cf,"
    "convert-math-to-llvm,convert-math-to-libm,convert-to-llvm,reconcile-unrealized-casts)"
)
VARIANTS = list(itertools.product(["static", "dynamic"], ["untiled", "tiled"]))
OUTS = ["tensor", "abstract", "memref"]
FLOAT_ONLY = "abs|ceil|erf|exp|floor|log|negf|powf|reciprocal|round|rsqrt|sqrt|square|tanh"


@dataclass
class Operand:
    element: str
    data: np.ndarray
    is_scalar: bool = False

    def type(self, container="tensor", dynamic=False):
        if self.is_scalar:
            return self.element
        sizes = "".join(f"{'?' if dynamic else size}x" for size in self.data.shape)
        return f"{container}<{sizes}{self.element}>"

    def constant(self):
        text = str(self.data.tolist()).lower()
        return f"arith.constant {text if self.is_scalar else f'dense<{text}>'} : {self.type()}"


def choose_elements(name, formula, random):
    """The types of the inputs and of the output."""
    if name == "fill_rng_2d":
        return "f64", "f32"
    if re.fullmatch(FLOAT_ONLY, name):
        return "f32", "f32"
    if name in ["fill", "select"] or "cast(" not in formula:
        return [("i32", "i32"), ("f32", "f32")][0 if "unsigned" in name else random.integers(2)]
    pairs = [("i8", "i32"), ("i32", "i32"), ("f32", "f32"), ("i8", "f32"), ("f64", "f32")]
    return pairs[random.integers(2 if "unsigned" in name or "zK" in formula else len(pairs))]


class Case:
    """Random operands and attributes for one entry of `pleat ops`."""

    def __init__(self, listing, seed):
        random = np.random.default_rng(seed)
        head, _, formula, *defaults = listing.strip().split("\n")
        self.name, inputs, output = re.match(r"(\w+) ins\((.*)\) outs\((\w+)\)", head).groups()
        self.combiner = re.search(r"\] (\S*)=", formula)[1]
        known = {
            line.split()[0]: random.integers(1, 3, line.count(",") + 1).tolist()
            for line in defaults
        }
        self.attributes = ", ".join(
            f"{k} = dense<{v}> : tensor<{len(v)}xi64>" for k, v in known.items()
        )
        for loop in re.findall(r"\b[a-z]\w*", formula):
            known.setdefault(loop, int(random.integers(1, 3)))
        source, result = choose_elements(self.name, formula, random)

        def operand(name, element):
            found = re.search(rf"\b{name}\[((?:[^][]|\[\d\])*)\]", formula)
            last = (found[1] if found else "").replace("...", "2, 4")
            shape = [index + 1 for index in eval(f"[{last}]", {}, known)]
            element = {"Condition": "i1", "seed": "i32"}.get(name, element)
            data = random.integers(1, 8, shape) * random.choice([-1, 1], shape)
            if self.name in ["log", "sqrt", "rsqrt", "powf"]:
                data = abs(data)
            data = {"f": data / 2, "i": data > 0 if element == "i1" else data}[element[0]]
            return Operand(element, np.asarray(data), is_scalar=not found)

        self.inputs = [operand(name, source) for name in inputs.split(", ")]
        self.output = operand(output, result)

    def identity(self):
        if self.combiner in ["", "+"]:
            return "0.0" if self.output.element == "f32" else "0"
        kind = "unsigned" if "unsigned" in self.name else self.output.element
        least, greatest = {
            "f32": ("0xFF800000", "0x7F800000"),
            "i32": (-(2**31), 2**31 - 1),
            "unsigned": (0, -1),
        }[kind]
        return least if self.combiner == "max" else greatest

    def program(self, dialect, dynamic, outs):
        """A kernel that cannot see its operands, and a function that prints its result."""
        operands = [*self.inputs, self.output]
        names = [f"%a{index}" for index in range(len(operands))]
        types = [operand.type(dynamic=dynamic) for operand in operands]
        used, used_types, result, element = list(names), list(types), types[-1], self.output.element
        before, after = "", f"-> {result}"
        if outs == "abstract" and dialect == "linalg":
            before = f"%id = arith.constant {self.identity()} : {element}\n"
            before += f"%s = linalg.fill ins(%id : {element}) outs({names[-1]} : {result}) {after}"
            used[-1] = "%s"
        elif outs == "abstract":
            before = f"%s = abstract.like {names[-1]} : {result}"
            used[-1], used_types[-1] = "%s", f"!abstract.{result}"
        elif outs == "memref" and dialect == "compute":
            for index, operand in enumerate(operands):
                if not operand.is_scalar:
                    used[index], used_types[index] = f"%m{index}", operand.type("memref", dynamic)
                    before += (
                        f"%m{index} = bufferization.to_buffer {names[index]} "
                        f": {types[index]} to {used_types[index]}\n"
                    )
            after = (
                f"\n%r = bufferization.to_tensor {used[-1]} restrict : {used_types[-1]} to {result}"
            )
        caller = ""
        for name, operand, kind in zip(names, operands, types, strict=True):
            caller += f"{name}{'' if operand.is_scalar else 'c'} = {operand.constant()}\n"
            if not operand.is_scalar:
                caller += f"{name} = tensor.cast {name}c : {operand.type()} to {kind}\n"
        return f"""
        func.func private @{self.name}_kernel({", ".join(map("{}: {}".format, names, types))})
            -> {result} attributes {{no_inline}} {{
          {before}
          {"%r = " if after.startswith("->") else ""}{dialect}.{self.name} {{{self.attributes}}}
              ins({", ".join(used[:-1])} : {", ".join(used_types[:-1])})
              outs({used[-1]} : {used_types[-1]}) {after}
          return %r : {result}
        }}
        func.func private @{self.name}_caller() {{
          {caller}
          %r = call @{self.name}_kernel({", ".join(names)}) : ({", ".join(types)}) -> {result}
          %u = tensor.cast %r : {result} to tensor<*x{element}>
          call @printMemref{element.upper()}(%u) : (tensor<*x{element}>) -> ()
          return
        }}"""


def pipe(text, *command):
    done = subprocess.run(command, input=text, text=True, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr[:4000]
    return done.stdout


def module(cases, dialect, variant):
    """The kinds of `outs` go round the ops, shifted for each variant."""
    dynamic = variant[0] == "dynamic"
    functions = [
        case.program(dialect, dynamic, OUTS[(number + VARIANTS.index(variant)) % len(OUTS)])
        for number, case in enumerate(cases)
    ]
    calls = "".join(f"call @{case.name}_caller() : () -> ()\n" for case in cases)
    return f"""func.func private @printMemrefF32(tensor<*xf32>)
        func.func private @printMemrefI32(tensor<*xi32>)
        {"".join(functions)}
        func.func @main() {{ {calls} return }}"""


def read_printed(text):
    blocks = [block.split("data =")[1] for block in text.split("Unranked Memref")[1:]]
    return [np.array(re.findall(r"[-+.\w]+", block), dtype=float) for block in blocks]


@pytest.fixture(scope="module")
def tools(build):
    return Path((build / "test" / "llvm-tools-dir").read_text())


@pytest.fixture(scope="module")
def linalg_names(tools):
    folder = tools.parent / "include" / "mlir" / "Dialect" / "Linalg" / "IR"
    text = (folder / "LinalgNamedStructuredOps.yamlgen.td").read_text()
    generated = re.findall(r'LinalgStructuredBase_Op<"(\w+)"', text)
    return {*generated, "matmul", "batch_matmul", "batch_reduce_matmul"}


@pytest.fixture(scope="module")
def listings(build, linalg_names):
    entries = re.split(r"^compute\.", pipe("", build / "bin" / "pleat", "ops"), flags=re.M)[1:]
    return [entry for entry in entries if entry.split()[0] in linalg_names]


def test_every_named_op_of_linalg_is_in_the_table(listings, linalg_names):
    assert len(linalg_names) > 80
    assert {listing.split()[0] for listing in listings} == linalg_names


@pytest.mark.parametrize("variant", VARIANTS, ids="-".join)
@pytest.mark.parametrize("backend", ["stock", "pleat"])
def test_builtin_ops_equal_linalg(build, tools, listings, variant, backend):
    def run_stock(text):
        lowered = pipe(text, tools / "mlir-opt", f"--pass-pipeline={STOCK_LOWERING}")
        libraries = [tools.parent / "lib" / f"libmlir_{c}runner_utils.so.22.1" for c in ["", "c_"]]
        flags = ["-O0", "--entry-point-result=void", *(f"--shared-libs={x}" for x in libraries)]
        return pipe(lowered, tools / "mlir-runner", *flags)

    position = VARIANTS.index(variant)
    cases = [Case(listing, [position, number]) for number, listing in enumerate(listings)]
    if backend == "pleat" and not os.environ.get("PLEAT_EXHAUSTIVE"):
        cases = cases[2 * position :: 8]
    expected = read_printed(run_stock(module(cases, "linalg", variant)))

    text, opt = module(cases, "compute", variant), build / "bin" / "pleat-opt"
    if variant[1] == "tiled":
        text = pipe(text, opt, "--pleat-tile-compute=sizes=2,2,0,2,1,2,0,2,2")
        assert text.count("scf.for") > len(cases)
    if backend == "stock":
        printed = run_stock(pipe(text, opt, "--pleat-lower-compute", "--pleat-lower-abstract"))
    else:
        printed = pipe(text, build / "bin" / "pleat", "run", "-", "--threads=1")
    for case, got, wanted in zip(cases, read_printed(printed), expected, strict=True):
        assert got.size == case.output.data.size
        np.testing.assert_allclose(got, wanted, rtol=2e-5, err_msg=case.name)
