"""Random programs that update square tensors in loops, branches, calls and tiles.

Each statement is written twice, in MLIR and in Python. All tensors have one type, so any of them
can be read, overwritten, carried or returned anywhere: that is what bufferization must get right.
"""

import itertools
import random
import textwrap

import numpy as np

ADD_TRANSPOSED = """linalg.generic {{
    indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]}} ins(%{0} : !whole) outs(%{1} : !whole) {{
  ^bb0(%x: i32, %y: i32):
    %sum = arith.addi %x, %y : i32
    linalg.yield %sum : i32
  }} -> !whole"""
CALLEES = f"""
func.func private @keep(%a: !whole, %b: !whole) -> (!whole, !whole) attributes {{no_inline}} {{
  %0 = {ADD_TRANSPOSED.format("a", "b")}
  return %0, %a : !whole, !whole
}}
func.func private @twice(%a: !whole, %b: !whole) -> (!whole, !whole) attributes {{no_inline}} {{
  %0 = {ADD_TRANSPOSED.format("a", "b")}
  return %0, %0 : !whole, !whole
}}"""
# From this seed on, programs also have the rarer kinds of control flow.
FIRST_RARE_SEED = 20000


def replaced(whole, where, part):
    result = whole.copy()
    result[where] = part
    return result


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.has_rare_kinds = seed >= FIRST_RARE_SEED
        self.numbers = np.random.default_rng(seed)
        self.size = self.random.choice([6, 12, 21])
        self.names = (f"v{number}" for number in itertools.count())
        self.mlir, self.python, self.depth = [], [], 0
        self.tensors, self.positions = ["a", "b", "c"], ["c0", "c1", "c2"]

    def write(self, mlir, python):
        self.mlir.append(mlir)
        self.python.append(textwrap.indent(python, " " * self.depth))

    def define(self, mlir, python):
        name = next(self.names)
        self.write(f"%{name} = {mlir}", f"{name} = {python}")
        return name

    def pick(self):
        return self.random.choice(self.tensors[-3:] if self.random.random() < 0.6 else self.tensors)

    def window(self, row=None):
        row, column = row or self.random.choice(self.positions), self.random.choice(self.positions)
        mlir = f"[%{row}, %{column}] [3, %width] [1, 1]"
        return mlir, f"np.s_[{row} : {row} + 3, {column} : {column} + width]"

    def slice(self, whole, window):
        mlir = f"tensor.extract_slice %{whole}{window[0]} : !whole to !part"
        return self.define(mlir, f"{whole}[{window[1]}]")

    def subtract(self, kind, left, right, init):
        mlir = (
            f"linalg.sub ins(%{left}, %{right} : {kind}, {kind}) outs(%{init} : {kind}) -> {kind}"
        )
        if self.random.random() < 0.3:
            mlir = f"arith.subi %{left}, %{right} : {kind}"
        return self.define(mlir, f"{left} - {right}")

    def tile(self, whole, window):
        own = self.slice(whole, window)
        other = self.slice(self.pick(), self.window())
        return self.subtract("!part", other, own, self.random.choice([own, own, other]))

    def elementwise(self):
        return [self.subtract("!whole", self.pick(), self.pick(), self.pick())]

    def transposed(self):
        x, y = self.pick(), self.pick()
        return [self.define(ADD_TRANSPOSED.format(x, y), f"{x}.T + {y}")]

    def product(self):
        x, y, z = self.pick(), self.pick(), self.pick()
        mlir = f"linalg.matmul ins(%{x}, %{y} : !whole, !whole) outs(%{z} : !whole) -> !whole"
        return [self.define(mlir, f"{x} @ {y} + {z}")]

    def fill(self):
        x, init = self.pick(), self.pick()
        value = self.define(f"tensor.extract %{x}[%c1, %c2] : !whole", f"{x}[1, 2]")
        mlir = f"linalg.fill ins(%{value} : i32) outs(%{init} : !whole) -> !whole"
        python = f"np.full_like(a, {value})"
        if self.random.random() < 0.5:
            mlir = f"tensor.insert %{value} into %{init}[%c2, %c0] : !whole"
            python = f"replaced({init}, (2, 0), {value})"
        return [self.define(mlir, python)]

    def update(self):
        whole, window = self.pick(), self.window()
        part = self.tile(whole, window if self.random.random() < 0.7 else self.window())
        mlir = f"tensor.insert_slice %{part} into %{whole}{window[0]} : !part into !whole"
        return [self.define(mlir, f"replaced({whole}, {window[1]}, {part})")]

    def call(self):
        x, y, first, second = self.pick(), self.pick(), next(self.names), next(self.names)
        mlir = f"func.call @keep(%{x}, %{y}) : (!whole, !whole) -> (!whole, !whole)"
        self.write(f"%{first}, %{second} = {mlir}", f"{first}, {second} = {x}.T + {y}, {x}")
        return [first, second]

    def call_twice(self):
        x, y, first, second = self.pick(), self.pick(), next(self.names), next(self.names)
        mlir = f"func.call @twice(%{x}, %{y}) : (!whole, !whole) -> (!whole, !whole)"
        self.write(f"%{first}, %{second} = {mlir}", f"{first} = {second} = {x}.T + {y}")
        return [first, second]

    def condition(self):
        position = self.random.choice([*self.positions[3:], "one"])
        return self.define(f"arith.cmpi eq, %{position}, %c1 : index", f"{position} == 1")

    def select(self):
        test, x, y = self.condition(), self.pick(), self.pick()
        return [
            self.define(f"arith.select %{test}, %{x}, %{y} : !whole", f"{x} if {test} else {y}")
        ]

    def region(self, targets, tensors=(), positions=(), end="scf.yield {} : !whole, !whole }}"):
        outside = self.tensors, self.positions
        self.tensors, self.positions = [*self.tensors, *tensors], [*self.positions, *positions]
        self.depth += 1
        self.statements(self.random.randint(0, 3))
        x, y = self.pick(), self.pick()
        self.write(end.format(f"%{x}, %{y}"), f"{', '.join(targets)} = {x}, {y}")
        self.depth -= 1
        self.tensors, self.positions = outside

    def branch(self):
        test, results = self.condition(), [next(self.names), next(self.names)]
        head = f"%{results[0]}, %{results[1]} = scf.if %{test} -> (!whole, !whole) {{"
        self.write(head, f"if {test}:")
        self.region(results)
        self.write("else {", "else:")
        self.region(results)
        return results

    def switch(self):
        position = self.random.choice([*self.positions[3:], "zero", "one"])
        results = [next(self.names), next(self.names)]
        head = f"%{results[0]}, %{results[1]} = scf.index_switch %{position} -> !whole, !whole"
        self.write(head + " case 1 {", f"if {position} == 1:")
        self.region(results)
        self.write("default {", "else:")
        self.region(results)
        return results

    def blocks(self):
        test = self.condition()
        first, second, p, q = itertools.islice(self.names, 4)
        jump = f"cf.br ^{first}_end({{}} : !whole, !whole)"
        self.write(
            f"%{first}, %{second} = scf.execute_region -> (!whole, !whole) {{"
            f" cf.cond_br %{test}, ^{first}_then, ^{first}_else ^{first}_then:",
            f"if {test}:",
        )
        self.region([first, second], end=jump)
        self.write(f"^{first}_else:", "else:")
        self.region([first, second], end=jump)
        end = f"^{first}_end(%{p}: !whole, %{q}: !whole): scf.yield %{p}, %{q} : !whole, !whole }}"
        self.write(end, "")
        return [first, second]

    def repeat(self):
        first, second, step, p, q, r, s = itertools.islice(self.names, 7)
        x, y, trips = self.pick(), self.pick(), self.random.choice(["c2", "zero", "one"])
        types = "!whole, !whole, index"
        self.write(
            f"%{first}, %{second}, %{step}_last = scf.while (%{p} = %{x}, %{q} = %{y},"
            f" %{step} = %c0) : ({types}) -> ({types}) {{"
            f" %{step}_goes = arith.cmpi slt, %{step}, %{trips} : index",
            f"{p}, {q} = {x}, {y}\nfor {step} in range({trips} + 1):",
        )
        end = f"scf.condition(%{step}_goes) {{}}, %{step} : {types} }}}}"
        self.region([r, s], [p, q], [step], end)
        self.write(
            f"do {{ ^body(%{r}: !whole, %{s}: !whole, %{step}_now: index):"
            f" %{step}_next = arith.addi %{step}_now, %c1 : index",
            f" if {step} == {trips}: break",
        )
        self.region([p, q], [r, s], end=f"scf.yield {{}}, %{step}_next : {types} }}}}")
        self.write("", f"{first}, {second} = {r}, {s}")
        return [first, second]

    def loop(self):
        first, second, step, p, q = itertools.islice(self.names, 5)
        x, y, trips = self.pick(), self.pick(), self.random.choice(["c3", "c3", "c2", "zero"])
        self.write(
            f"%{first}, %{second} = scf.for %{step} = %c0 to %{trips} step %c1"
            f" iter_args(%{p} = %{x}, %{q} = %{y}) -> (!whole, !whole) {{",
            f"{p}, {q} = {x}, {y}\nfor {step} in range({trips}):",
        )
        self.region([p, q], [p, q], [step])
        self.write("", f"{first}, {second} = {p}, {q}")
        return [first, second]

    def tiled(self):
        result, row, shared = itertools.islice(self.names, 3)
        x = self.pick()
        self.write(
            f"%{result} = scf.forall (%{row}) = (0) to ({self.size}) step (3)"
            f" shared_outs(%{shared} = %{x}) -> !whole {{",
            f"{result} = {shared} = {x}\nfor {row} in range(0, {self.size}, 3):",
        )
        self.depth += 1
        window = self.window(row)
        part = self.tile(shared, window)
        insert = f"tensor.parallel_insert_slice %{part} into %{shared}{window[0]}"
        self.write(
            f"scf.forall.in_parallel {{ {insert} : !part into !whole }} }}",
            f"{result} = replaced({result}, {window[1]}, {part})",
        )
        self.depth -= 1
        return [result]

    def statements(self, count):
        kinds = [self.elementwise, self.transposed, self.product, self.fill, self.update]
        kinds += [self.update, self.call, self.select, self.tiled]
        if self.depth < 2:
            kinds += [self.branch, self.loop, self.loop]
        if self.has_rare_kinds:
            kinds += [self.call_twice, *[self.switch, self.blocks, self.repeat] * (self.depth < 2)]
        for _ in range(count):
            made = self.random.choice(kinds)()
            self.tensors = [*self.tensors, *made]

    def finish(self):
        """The source, its arguments, and the results that it must give."""
        results = [self.tensors[-1], self.pick(), self.pick()]
        side = self.random.choice([self.size, "?"])
        constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(4))
        body = "\n".join(self.mlir)
        source = f"""
        !whole = tensor<{side}x{side}xi32>
        !part = tensor<3x?xi32>
        {CALLEES}
        func.func @main(%a: !whole, %b: !whole, %c: !whole,
                        %width: index, %zero: index, %one: index) -> (!whole, !whole, !whole) {{
          {constants}{body}
          return {", ".join(f"%{result}" for result in results)} : !whole, !whole, !whole
        }}"""
        squares = self.numbers.integers(-9, 9, (3, self.size, self.size), "int32")
        arguments = dict(zip("abc", squares, strict=True))
        arguments |= {"width": np.int64(self.size - 2), "zero": np.int64(0), "one": np.int64(1)}
        names = {"np": np, "replaced": replaced, **{f"c{n}": n for n in range(4)}, **arguments}
        exec("\n".join(self.python), names)
        return source, list(arguments.values()), [names[result] for result in results]
