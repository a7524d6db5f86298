"""Random arithmetic on every element type, whose value no legal optimization can change.

Nothing is undefined: divisors, shift counts and floats that become integers are first brought into
range. A float is *tame* if it is a whole number from -3 to 3. Products and sums of those are exact,
so only they are multiplied or summed where Pleat may fuse or reorder.
"""

from dataclasses import dataclass

import numpy as np
from support.tensor_builder import DTYPE_OF, listed

FLOATS = ["f16", "bf16", "f32", "f64"]
COMPLEXES = ["complex<f32>", "complex<f64>"]
INTEGERS = ["i1", "i8", "i16", "i32", "i64", "index"]
COMMON = ["f32"] * 5 + ["i32"] * 2 + ["i8"] + FLOATS + INTEGERS
ODD_INTEGERS = ["i2", "i4", "i7", "i24", "i33", "i128"]
INTEGER_OPS = "addi subi muli andi ori xori maxsi minsi maxui minui addi subi muli"
DIVISIONS = "divsi divui remsi remui ceildivsi ceildivui floordivsi"
INTEGER_TESTS = "eq ne slt sle sgt sge ult ule ugt uge"
FLOAT_TESTS = "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno"


def bits(element):
    return 64 if element == "index" else int(element.lstrip("bfi"))


def part(element):
    return element[len("complex<") : -1]


def is_tame(array):
    parts = np.asarray(array, "complex128")
    return bool(np.isin([parts.real, parts.imag], range(-3, 4)).all())


def draw(numbers, shape, element, tame):
    """Data that is tame, or else has all sizes, halves, infinities, NaNs and denormals."""
    dtype = DTYPE_OF[element]
    if element in COMPLEXES:
        pairs = draw(numbers, [*shape, 2], part(element), tame)
        return pairs.view(dtype).reshape(shape)
    values = numbers.integers(-3, 4, shape)
    if element == "i1":
        values = values > 0
    elif not tame and element in FLOATS:
        tiny = np.array(1, f"u{dtype.itemsize}").view(dtype).astype(float)
        special = numbers.choice([np.nan, np.inf, -np.inf, -0.0, 0.0, tiny, 0.5, -2.5], shape)
        plain = numbers.normal(size=shape) * 8.0 ** numbers.integers(-2, 4, shape)
        values = np.where(numbers.random(shape) < numbers.choice([0.01, 0.2]), special, plain)
    elif not tame:
        top = 2 ** (bits(element) - 1)
        choices = [
            values,
            numbers.integers(-top, top, shape),
            numbers.choice([-top, top - 1], shape),
        ]
        values = np.choose(numbers.choice([0, 1, 1, 1, 2], shape), choices)
    return np.asarray(values).astype(dtype)


@dataclass(frozen=True)
class Value:
    name: str
    element: str
    tame: bool = False


class Expressions:
    """Writes ops into `lines`. `shaped` is the type of a value, such as "vector<4x{}>"."""

    def __init__(self, writer, lines, shaped="{}"):
        self.writer, self.random, self.lines, self.type = (
            writer,
            writer.random,
            lines,
            shaped.format,
        )
        self.is_scalar = shaped == "{}"

    def emit(self, element, text, tame=False):
        self.lines.append(f"{(name := self.writer.name())} = {text}")
        return Value(name, element, tame)

    def one_of(self, words):
        return self.random.choice(words.split())

    def op(self, name, *values, tame=False):
        element, name = values[0].element, name if "." in name else f"arith.{name}"
        text = f"{name} {listed(v.name for v in values)} : {self.type(element)}"
        return self.emit(element, text, tame)

    def cast(self, name, x, element, tame=False):
        text = f"arith.{name} {x.name} : {self.type(x.element)} to {self.type(element)}"
        return self.emit(element, text, tame)

    def constant(self, number, element):
        tame = is_tame(number)
        if element in COMPLEXES:
            parts = f"{float(number)} : {part(element)}, 1.0 : {part(element)}"
            return self.emit(element, f"complex.constant [{parts}] : {element}", tame)
        text = float(number) if element in FLOATS else int(number) % 2 ** min(bits(element), 63)
        if element == "index" or element in ("i64", "i128"):
            text = int(number)
        text = text if self.is_scalar else f"dense<{text}>"
        return self.emit(element, f"arith.constant {text} : {self.type(element)}", tame)

    def compare(self, test, x, y):
        name = "cmpf" if x.element in FLOATS else "cmpi"
        return self.emit("i1", f"arith.{name} {test}, {x.name}, {y.name} : {self.type(x.element)}")

    def select(self, test, x, y):
        types = x.element if self.is_scalar else f"{self.type('i1')}, {self.type(x.element)}"
        text = f"arith.select {test.name}, {x.name}, {y.name} : {types}"
        return self.emit(x.element, text, x.tame and y.tame)

    def clamp(self, x, low, high):
        x = self.op("maxnumf", x, self.constant(low, x.element))
        return self.op("minnumf", x, self.constant(high, x.element))

    def component(self, which, x):
        return self.emit(part(x.element), f"complex.{which} {x.name} : {x.element}", x.tame)

    def join(self, real, imaginary):
        element = f"complex<{real.element}>"
        text = f"complex.create {real.name}, {imaginary.name} : {element}"
        return self.emit(element, text, real.tame and imaginary.tame)

    def tamed(self, x):
        if x.tame or x.element not in FLOATS + COMPLEXES:
            return x
        if x.element in COMPLEXES:
            return self.join(*(self.tamed(self.component(which, x)) for which in ("re", "im")))
        return self.op("math.floor", self.clamp(x, -3, 3), tame=True)

    def convert(self, x, to):
        source, sign = x.element, self.one_of("s s u")
        if source == to:
            return x
        if source in COMPLEXES:
            return self.convert(self.component(self.one_of("re im"), x), to)
        if to in COMPLEXES:
            x = self.convert(x, part(to))
            return self.join(x, self.op("negf", x, tame=x.tame))
        if "index" in (source, to):
            if source in FLOATS or to in FLOATS:
                return self.convert(self.convert(x, self.one_of("i32 i64")), to)
            return self.cast("index_cast" + "ui" * (sign == "u"), x, to)
        if source in FLOATS and to in FLOATS:
            if bits(source) == bits(to):
                return self.convert(self.convert(x, "f32"), to)
            return self.cast("extf" if bits(to) > bits(source) else "truncf", x, to, x.tame)
        if source in FLOATS:
            if bits(to) < 8:
                return self.convert(self.convert(x, "i32"), to)
            limit = 2 ** min(bits(to) - 1, 15 if source == "f16" else 50)
            if sign == "u":
                return self.cast("fptoui", self.clamp(x, -0.5, 1.5 * limit), to)
            return self.cast("fptosi", self.clamp(x, -limit, 0.75 * limit), to)
        if to in FLOATS:
            return self.cast(f"{sign}itofp", x, to, bits(source) <= 2)
        return self.cast(f"ext{sign}i" if bits(to) > bits(source) else "trunci", x, to)

    def on_integers(self, x, y):
        element, kind = x.element, self.random.randrange(10)
        if kind == 0 and bits(element) >= 7:
            y = self.op("andi", y, self.constant(15, element))
            divisor = self.op("addi", y, self.constant(self.random.choice([1, 3, -17]), element))
            return self.op(self.one_of(DIVISIONS), x, divisor)
        if kind == 1 and bits(element) >= 7:
            divisor = self.constant(self.random.choice([1, 2, 3, 7, 8, 16, -4, -5]), element)
            return self.op(self.one_of(DIVISIONS), x, divisor)
        if kind == 2 and element != "i1":
            most = 2 ** (bits(element).bit_length() - 1) - 1
            count = self.constant(self.random.randint(0, most), element)
            count = count if self.writer.chance(0.5) else self.op("andi", y, count)
            return self.op(self.one_of("shli shrsi shrui"), x, count)
        if kind == 3 and element != "index":
            return self.op("math." + self.one_of("absi ctlz cttz ctpop"), x)
        if kind == 4 and element in ("i32", "i64"):
            # A clear top bit of the exponent keeps NaNs out, whose payloads are free.
            x = self.op("andi", x, self.constant(~(1 << bits(element) - 2), element))
            return self.cast("bitcast", x, f"f{bits(element)}")
        return self.op(self.one_of(INTEGER_OPS), x, y)

    def on_floats(self, x, y):
        kind, element = self.random.randrange(12), x.element
        if kind < 2:
            x, y = (v if self.writer.strict else self.tamed(v) for v in (x, y))
            return self.op("mulf", x, y)
        if kind == 2:
            name = self.one_of("absf floor ceil trunc round roundeven")
            return self.op(f"math.{name}", x, tame=x.tame)
        if kind == 3:
            return self.op(self.one_of("negf math.sqrt"), x)
        if kind == 4:
            # Either zero may come of these two, and adding zero hides which.
            extreme = self.op(self.one_of("maxnumf minnumf"), x, y)
            return self.op("addf", extreme, self.constant(0, element), tame=x.tame and y.tame)
        if kind == 5:
            return self.op("math.copysign", x, self.clamp(y, -1, 1), tame=x.tame)
        if kind == 6 and bits(element) >= 32:
            return self.op("math.fma", x, y, x)
        return self.op(self.one_of("addf addf subf subf divf maximumf minimumf"), x, y)

    def combine(self, x, y):
        """A function of both, most often in the type of `x`."""
        y = self.convert(y, x.element)
        if x.element in COMPLEXES:
            name = self.one_of("add sub mul neg conj")
            operands = [self.tamed(x), self.tamed(y)] if name == "mul" else [x, y]
            return self.op(f"complex.{name}", *operands[: 1 if name in ("neg", "conj") else 2])
        if self.writer.chance(0.15):
            tests = FLOAT_TESTS if x.element in FLOATS else INTEGER_TESTS
            test = self.compare(self.one_of(tests), x, y)
            return test if self.writer.chance(0.3) else self.select(test, y, x)
        return self.on_floats(x, y) if x.element in FLOATS else self.on_integers(x, y)

    def of(self, values, element=None):
        """A function of all the `values`."""
        x, *others = values
        for _ in range(self.random.choice([0, 0, 1, 2]) + (not others)):
            number = self.random.choice([0, 1, 2, -1, 3, 0.5, -128, 127, 255])
            others.append(self.random.choice([*values, None, None]) or number)
        for y in others:
            if self.writer.chance(0.15):
                x = self.convert(x, self.random.choice(COMMON + ODD_INTEGERS[: self.is_scalar * 6]))
            y = y if isinstance(y, Value) else self.constant(y, x.element)
            x = self.combine(x, y)
        keeps = x.element in COMMON or (x.element in DTYPE_OF and self.is_scalar)
        return self.convert(x, element or (x.element if keeps else values[0].element))

    def accumulate(self, total, term, terms, in_order):
        """One step of a reduction of `terms` terms. With `in_order`, it need not commute."""
        element = total.element
        term = self.convert(term, element)
        if element in COMPLEXES:
            return self.op("complex.add", total, self.tamed(term))
        if element not in FLOATS:
            if in_order and self.writer.chance(0.2):
                return self.convert(self.combine(term, total), element)
            name = self.one_of("addi addi addi muli andi ori xori maxsi minsi maxui minui")
        elif self.writer.strict and self.writer.chance(0.7):
            name = self.one_of("addf addf subf mulf")
        elif sums_exactly(element, 3 * terms) and self.writer.chance(0.6):
            name, term = "addf", self.tamed(term)
        else:
            name = self.one_of("maximumf minimumf")
        return self.op(name, *self.writer.shuffled([total, term]))


def sums_exactly(element, largest):
    precision = {"bf16": 8, "f16": 11, "f32": 24, "f64": 53, **dict.fromkeys(COMPLEXES, 24)}
    return largest + 3 <= 2 ** precision.get(element, 63)
