"""Random nests of loops, branches and calls, whose tensors are needed for data, shape or nothing.

`pleat run` allocates what `pleat_f_shapes` says, so this checks abstract evaluation too.
PLEAT_EXHAUSTIVE=1 runs more seeds.
"""

import itertools
import os
import random

import numpy as np
import pytest

T = "tensor<?xi64>"
SEEDS = range(150 if os.environ.get("PLEAT_EXHAUSTIVE") else 6)


class Generator:
    """Each step gives its text, and a function that performs it on a dict of NumPy arrays."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.functions = []

    def name(self):
        return f"%v{next(self.numbers)}"

    def block(self, scope, depth):
        """Its text, two of its values, and a function from its arguments to those."""
        scope, text, steps = list(scope), "", []
        for _ in range(self.random.randint(2, 4)):
            leaves = [self.concat, self.fill, self.add_sizes, self.halve, self.take_by_value]
            nested = [self.loop, self.branch, self.call] if depth else []
            r, a, b = self.name(), self.random.choice(scope[-3:]), self.random.choice(scope)
            line, step = self.random.choice(leaves + nested)(r, a, b, scope, depth - 1)
            text += line + "\n"
            steps.append((r, step))
            scope.append(r)
        results = [scope[-1], self.random.choice(scope)]

        def perform(values):
            values = dict(values)
            for name, step in steps:
                values[name] = step(values)
            return [values[name] for name in results]

        return text, results, perform

    @staticmethod
    def size(r, a):
        return f"""{r}n = tensor.dim {a}, %c0 : {T}
            {r}w = arith.index_cast {r}n : index to i64\n"""

    def concat(self, r, a, b, *_):
        text = f"{r} = tensor.concat dim(0) {a}, {b} : ({T}, {T}) -> {T}"
        return text, lambda v: np.concatenate([v[a], v[b]])

    def fill(self, r, a, b, *_):
        text = self.size(r, b) + f"{r} = linalg.fill ins({r}w : i64) outs({a} : {T}) -> {T}"
        return text, lambda v: np.full(len(v[a]), len(v[b]))

    def add_sizes(self, r, a, b, *_):
        text = f"""{self.size(r, b)} {r}s = abstract.like {a} : {T}
            {r} = compute.add ins({a}, {r}w : {T}, i64) outs({r}s : !abstract.{T}) -> {T}"""
        return text, lambda v: v[a] + len(v[b])

    def halve(self, r, a, *_):
        text = f"""{self.size(r, a)} {r}h = arith.ceildivui {r}n, %c2 : index
            {r} = tensor.extract_slice {a}[0] [{r}h] [2] : {T} to {T}"""
        return text, lambda v: v[a][::2]

    def take_by_value(self, r, a, b, *_):
        text = f"""{self.size(r, a)} {r}e = tensor.extract {b}[%c0] : {T}
            {r}i = arith.index_cast {r}e : i64 to index
            {r}k = arith.remui {r}i, {r}n : index
            {r}m = arith.addi {r}k, %c1 : index
            {r} = tensor.extract_slice {a}[0] [{r}m] [1] : {T} to {T}"""
        return text, lambda v: v[a][: v[b][0] % len(v[a]) + 1]

    def loop(self, r, a, b, scope, depth):
        p, q = self.name(), self.name()
        body, results, perform = self.block([*scope, p, q], depth)
        text = f"""{r}, {r}o = scf.for {r}i = %c0 to %c2 step %c1
            iter_args({p} = {a}, {q} = {b}) -> ({T}, {T}) {{
            {body} scf.yield {", ".join(results)} : {T}, {T} }}"""

        def step(v):
            carried = v[a], v[b]
            for _ in range(2):
                carried = perform(v | {p: carried[0], q: carried[1]})
            return carried[0]

        return text, step

    def branch(self, r, a, b, scope, depth):
        body, results, perform = self.block(scope, depth)
        text = f"""{self.size(r, a)} {r}c = arith.trunci {r}w : i64 to i1
            {r}o, {r} = scf.if {r}c -> ({T}, {T}) {{
              {body} scf.yield {results[1]}, {results[0]} : {T}, {T}
            }} else {{ scf.yield {a}, {b} : {T}, {T} }}"""
        return text, lambda v: perform(v)[0] if len(v[a]) % 2 else v[b]

    def call(self, r, a, b, _, depth):
        perform = self.function(f"private @{r[1:]}", depth, "attributes {no_inline}")
        text = f"{r}, {r}o = func.call @{r[1:]}({a}, {b}) : ({T}, {T}) -> ({T}, {T})"
        return text, lambda v: perform(v[a], v[b])[0]

    def function(self, head, depth, attributes=""):
        body, results, perform = self.block(["%x", "%y"], depth)
        constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(3))
        self.functions.append(f"""func.func {head}(%x: {T}, %y: {T}) -> ({T}, {T}) {attributes} {{
            {constants} {body} return {", ".join(results)} : {T}, {T} }}""")
        return lambda x, y: perform({"%x": x, "%y": y})


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(run, seed):
    generator = Generator(seed)
    reference = generator.function("@f", depth=2)
    source, x, y = "\n".join(generator.functions), np.arange(3, 8), np.arange(11, 13)
    results = run(source, x, y, results=2, flags=["--threads=1", "--verify-each"])
    for result, expected in zip(results, reference(x, y), strict=True):
        np.testing.assert_array_equal(result, expected, err_msg=source)
