"""Random nests of loops and branches that read `%x` at computed indices.

Each statement and expression is MLIR text beside a Python function that does the same.
"""

import random


class FaultError(Exception):
    pass


def wrap(number):
    return (number + 2**63) % 2**64 - 2**63


def truncated(left, right):
    if right == 0:
        raise FaultError
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def unsigned(number):
    return number % 2**64


OPS = {
    "addi": lambda a, b: a + b,
    "subi": lambda a, b: a - b,
    "muli": lambda a, b: a * b,
    "minsi": min,
    "maxsi": max,
    "minui": lambda a, b: min(a, b, key=unsigned),
    "andi": lambda a, b: a & b,
    "ori": lambda a, b: a | b,
    "divsi": truncated,
    "remsi": lambda a, b: a - truncated(a, b) * b,
    "remui": lambda a, b: unsigned(a) - truncated(unsigned(a), unsigned(b)) * unsigned(b),
    "floordivsi": lambda a, b: truncated(0, b) + a // b,
    "ceildivsi": lambda a, b: truncated(0, b) - -a // b,
}
TESTS = {
    "eq": lambda a, b: a == b,
    "ne": lambda a, b: a != b,
    "slt": lambda a, b: a < b,
    "sge": lambda a, b: a >= b,
    "ult": lambda a, b: unsigned(a) < unsigned(b),
    "ugt": lambda a, b: unsigned(a) > unsigned(b),
}


class Program:
    """A function of `%x`, `%a` and `%b` that sums what it reads."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.count = [], 0
        self.steps = self.block(["%n", "%a", "%b"], 0)
        body = "\n".join(self.lines)
        self.source = f"""func.func @f{seed}(%x: memref<?xi64>, %a: index, %b: index) -> i64 {{
          %c0 = arith.constant 0 : index
          %n = memref.dim %x, %c0 : memref<?xi64>
          %sum = memref.alloca() : memref<i64>
          %zero = arith.constant 0 : i64
          memref.store %zero, %sum[] : memref<i64>
          {body}
          %r = memref.load %sum[] : memref<i64>
          return %r : i64
        }}\n"""

    def __call__(self, x, a, b):
        values = {"x": x, "%n": len(x), "%a": a, "%b": b, "sum": 0}
        run(self.steps, values)
        return wrap(values["sum"])

    def define(self, steps, text, compute):
        self.count += 1
        name = f"%v{self.count}"
        self.lines.append(f"{name} = {text}")
        steps.append(lambda values: values.__setitem__(name, wrap(compute(values))))
        return name

    def constant(self, steps, number):
        return self.define(steps, f"arith.constant {number} : index", lambda _: number)

    def expression(self, steps, names, depth):
        choice = self.random.random()
        if depth == 0 or choice < 0.25:
            if self.random.random() < 0.3:
                return self.constant(steps, self.random.randint(-1, 4))
            return self.random.choice(names + names[3:] * 2)
        left, right = (self.expression(steps, names, depth - 1) for _ in range(2))
        if choice > 0.93:
            test = self.test(steps, names)
            text = f"arith.select {test}, {left}, {right} : index"
            return self.define(steps, text, lambda v: v[left] if v[test] else v[right])
        op = self.random.choice(["addi", "subi", "muli"] if choice < 0.65 else list(OPS))
        return self.define(
            steps, f"arith.{op} {left}, {right} : index", lambda v: OPS[op](v[left], v[right])
        )

    def test(self, steps, names):
        left, right = self.expression(steps, names, 1), self.expression(steps, names, 0)
        kind = self.random.choice(list(TESTS))
        text = f"arith.cmpi {kind}, {left}, {right} : index"
        return self.define(steps, text, lambda v: TESTS[kind](v[left], v[right]))

    def read(self, steps, names):
        index = self.expression(steps, names, 2)

        def load(values):
            if not 0 <= values[index] < len(values["x"]):
                raise FaultError
            return int(values["x"][values[index]])

        term = self.define(steps, f"memref.load %x[{index}] : memref<?xi64>", load)
        old = self.define(steps, "memref.load %sum[] : memref<i64>", lambda v: v["sum"])
        new = self.define(steps, f"arith.addi {old}, {term} : i64", lambda v: v[old] + v[term])
        self.lines.append(f"memref.store {new}, %sum[] : memref<i64>")
        steps.append(lambda values: values.__setitem__("sum", values[new]))

    def loop(self, steps, names, depth):
        first = (
            self.expression(steps, names, 0)
            if self.random.random() < 0.4
            else self.constant(steps, 0)
        )
        end = self.expression(steps, names, 1)
        step = self.constant(steps, self.random.choice([1, 1, 1, 2, 3]))
        counter = f"%i{self.count}"
        self.lines.append(f"scf.for {counter} = {first} to {end} step {step} {{")
        body = self.block([*names, counter], depth + 1)
        self.lines.append("}")

        def repeat(values):
            for position in range(values[first], values[end], values[step]):
                values[counter] = position
                run(body, values)

        steps.append(repeat)

    def branch(self, steps, names, depth):
        test = self.test(steps, names)
        is_else = self.random.random() < 0.3
        self.lines.append(f"scf.if {test} {{" + ("} else {" if is_else else ""))
        body = self.block(names, depth + 1)
        self.lines.append("}")
        steps.append(lambda values: bool(values[test]) != is_else and run(body, values))

    def block(self, names, depth):
        steps = []
        for _ in range(self.random.choice([1, 1, 2])):
            choice = self.random.random()
            if depth == 0 or (depth < 4 and choice < 0.35):
                self.loop(steps, names, depth)
            elif depth < 4 and choice < 0.6:
                self.branch(steps, names, depth)
            else:
                self.read(steps, names)
        return steps


def run(steps, values):
    for step in steps:
        step(values)
