"""Writes a function step by step. A step applies a rule to the values that are in scope.

Rules ask for operands by type, and get an earlier value, an argument or a constant. So each op
meets the results of each other op, and programs read old values after they update them.
"""

import collections
import contextlib
import math
import random
import re
import zlib
from dataclasses import replace

import numpy as np
from support.tensor_builder import DTYPE_OF, listed

from ..expressions import COMPLEXES, FLOATS, bits, draw, part
from .values import BOOL, INDEX, Type, Value, declared, scalar, typed, types_of

SIZES = [1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4, 5, 6, 8]
MOST_ELEMENTS = 200
FLOAT_CONSTANTS = [
    0.0,
    -0.0,
    1.0,
    1.0,
    -1.0,
    2.0,
    0.5,
    3.0,
    0.1,
    -2.5,
    math.inf,
    -math.inf,
    math.nan,
]
NAME = re.compile(r"%\w+")
# For each group, its rules, each as often as its weight.
RULES = collections.defaultdict(list)


def rule(**weights):
    """Adds a rule to groups. It takes the writer, and returns False where it does not apply."""

    def register(function):
        for group, weight in weights.items():
            RULES[group] += [function] * weight
        return function

    return register


def literal(number, element):
    if element == "i1":
        return "true" if int(number) & 1 else "false"
    if element in COMPLEXES:
        number = complex(number)
        return f"({literal(number.real, part(element))}, {literal(number.imag, part(element))})"
    if element not in FLOATS:
        half = 1 << bits(element) - 1
        return str((int(number) + half) % (2 * half) - half)
    rounded = np.array(number, DTYPE_OF[element])
    if math.isfinite(rounded):
        return (
            f"{float(rounded):.17e}"
            if float(rounded) % 0.5 or abs(number) > 1e9
            else f"{number:.1f}"
        )
    return hex(rounded.view(f"u{rounded.itemsize}"))


class Writer:
    """Each step has a label and random numbers of its own, so it can be `omitted` by itself."""

    def __init__(self, seed, profile, omitted=()):
        self.seed, self.profile, self.omitted = seed, profile, omitted
        self.random = random.Random(f"small {seed}")
        self.label, self.labels, self.children, self.count = "", [], 0, 0
        self.lines, self.definitions, self.endings = [], [], []
        self.visible, self.memory, self.used = [], {}, set()
        self.arguments, self.values, self.needed = {}, {}, []
        self.depth, self.is_parallel, self.may_branch = 0, False, True
        # What most values of this program have in common, so that they fit each other.
        self.element = self.choice(profile.elements)
        self.dynamism = self.choice(profile.dynamism)
        self.constancy = self.choice([0.05, 0.15, 0.3, 0.7])
        self.usual = self.new_type("tensor")
        # The chance that a place, a size or a divisor is wrong, which must give an error.
        self.recklessness, self.has_mistake = 0.25 * self.chance(0.1), False

    def chance(self, probability):
        return self.random.random() < probability

    def choice(self, items):
        return self.random.choice(items.split() if isinstance(items, str) else items)

    def between(self, low, high):
        return self.random.randint(low, high)

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def subset(self, items, least=0):
        return sorted(self.random.sample(list(items), self.between(least, len(items))))

    def errs(self):
        errs = self.chance(self.recklessness)
        self.has_mistake |= errs
        return errs

    # Text

    def name(self, sigil="%"):
        self.count += 1
        return f"{sigil}{self.label or 'v'}{self.count}"

    def value(self, type, **facts):
        value = Value(self.name(), type, **facts)
        self.values[value.name] = value
        return value

    def write(self, line):
        self.lines.append("  " * (self.depth + 1) + line)

    def emit(self, type, text, **facts):
        """A value that no later rule sees. `text` has RESULT for its type."""
        value = self.value(type, **facts)
        self.write(f"{value} = {text.replace('RESULT', type.text)}")
        return value

    def define(self, type, text, **facts):
        return self.show(self.emit(type, text, **facts))

    def begin(self, types, text):
        """Starts an op with several results or with regions. Its rule shows them afterwards."""
        results = list(map(self.value, types))
        self.write(f"{listed(results)} = {text}" if results else text)
        return results

    def show(self, *values):
        self.visible += values
        return values[0] if values else None

    # Scopes and steps

    @contextlib.contextmanager
    def scope(self, *values, is_parallel=False, may_branch=False):
        outside = self.visible, self.memory, self.endings, self.is_parallel, self.may_branch
        self.visible, self.memory, self.endings = [*self.visible, *values], dict(self.memory), []
        self.is_parallel, self.may_branch = self.is_parallel or is_parallel, may_branch
        self.depth += 1
        yield
        self.depth -= 1
        self.visible, self.memory, self.endings, self.is_parallel, self.may_branch = outside

    def leave(self, terminator):
        for line in [*self.endings, terminator]:
            self.write(line)

    def next_label(self):
        """None if that part of the program is omitted."""
        self.children += 1
        label = self.label + chr(ord("a") + self.children - 1)
        if label in self.omitted:
            return None
        self.labels.append(label)
        return label

    def step(self, group=None):
        outside = self.random, self.label, self.count
        if self.children > 24 or not (label := self.next_label()):
            return
        children = self.children
        self.random = random.Random(f"{self.seed} {label}")
        self.label, self.count, self.children = label, 0, 0
        for _ in range(8):
            chosen = group or self.choice(self.profile.groups)
            if chosen == "control" and not self.chance(0.5**self.depth * (self.depth < 3)):
                continue
            if self.choice(RULES[chosen])(self) is not False:
                break
        self.random, self.label, self.count = outside
        self.children = children

    def steps(self, counts=(0, 1, 1, 1, 2, 2)):
        for _ in range(self.choice(counts)):
            self.step()

    def recall(self, key, make, chance=0.6):
        """Often what `make` last gave for this key in this scope: folds look for equal places."""
        if not (self.chance(chance) and key in self.memory):
            self.memory[key] = make()
        return self.memory[key]

    # Choosing operands

    def pick(self, values):
        """Omitting one of the other `values` seldom changes the choice."""
        roll, salt = self.random.random(), self.random.getrandbits(32) | 1
        unused = [value for value in values if value not in self.used]
        if roll < 0.6:
            value = (unused if unused and roll < 0.5 else values)[-1]
        else:
            value = min(values, key=lambda v: zlib.crc32(v.name.encode()) * salt % 2**32)
        self.used.add(value)
        return value

    def hide(self, shape):
        """Each dynamic dimension multiplies the code of a loop nest, so few types have many."""
        chance = min(self.dynamism, self.profile.dynamic_dims / max(len(shape), 1))
        return tuple(self.chance(chance) or not size for size in shape)

    def size(self):
        return self.choice(SIZES)

    def new_type(self, kind, rank=None, element=None):
        element = element or self.element
        if kind in ("scalar", "ragged"):
            return Type(kind, element)
        rank = self.choice(self.profile.ranks) if rank is None else rank
        shape = [MOST_ELEMENTS]
        while math.prod(shape) > (16 if kind == "vector" else 48):
            shape = [self.size() for _ in range(rank)]
        return Type(kind, element).shaped(shape, kind != "vector" and self.hide(shape))

    def some(self, kind, fits=lambda type: True):
        """A value of this kind whose type `fits`, or None if none is easily made."""
        known = [v for v in self.visible if v.type.kind == kind and fits(v.type)]
        if self.chance(0.92) and known:
            return self.pick(known)
        usual = [self.usual.as_kind(kind)] if kind in ("tensor", "memref") else []
        for attempt in range(8):
            element = self.choice(self.profile.elements) if attempt > 3 else None
            type = usual.pop() if usual else self.new_type(kind, element=element)
            if fits(type):
                return self.fresh(type)
        return None

    def get(self, type):
        """A value of just this type."""
        wanted = type.kind, type.element, type.shape
        known = [v for v in self.visible if (v.type.kind, v.type.element, v.type.shape) == wanted]
        return self.cast(self.pick(known), type) if self.chance(0.9) and known else self.fresh(type)

    def cast(self, x, type):
        if x.type == type:
            return x
        return self.view(x, type, f"{type.kind}.cast {x.typed} to RESULT")

    def view(self, x, type, text):
        return self.emit(type, text, roots=x.roots, is_writable=x.is_writable)

    def fresh(self, type):
        if type.kind == "ragged":
            start = self.some(
                "tensor", lambda t: t.rank == 1 and t.size and t.element == type.element
            )
            start = start or self.fresh(self.new_type("tensor", 1, type.element))
            value = self.emit(type, f"tensor.cast {start.typed} to RESULT")
        elif type.kind == "memref":
            value = self.buffer(type)
        elif self.chance(self.constancy):
            value = self.constant(type)
        else:
            value = self.argument(type)
        self.used.add(value)
        return self.show(value)

    def destination(self, type):
        """A tensor whose elements the op overwrites."""
        return self.empty(type) if self.chance(0.35) else self.get(type)

    # Sources of values

    def array(self, type):
        numbers = np.random.default_rng(self.random.getrandbits(64))
        if self.chance(0.5 if type.shape else 0.25) and type.element != "i1":
            return numbers.integers(-99, 100, type.shape).astype(DTYPE_OF[type.element])
        return draw(numbers, list(type.shape), type.element, tame=self.chance(0.2))

    def argument(self, type, array=None):
        if array is None and any(type.dynamic) and self.errs():
            # Only a size that is too large is sure to keep the rest of the program in range.
            shape = [n + hide for n, hide in zip(type.shape, type.dynamic, strict=True)]
            array = self.array(type.shaped(shape))
        value = self.value(type)
        if type.kind == "memref":
            value = self.values[value.name] = replace(value, roots=frozenset([value.name]))
        array = self.array(type) if array is None else array
        self.arguments[value] = np.asarray(array, DTYPE_OF[type.element])
        return value

    def number(self, element):
        if element in COMPLEXES:
            return complex(self.number(part(element)), self.number(part(element)))
        if element in FLOATS:
            return self.choice(FLOAT_CONSTANTS) if self.chance(0.8) else self.random.gauss(0, 9)
        half = 1 << bits(element) - 1
        others = [
            half - 1,
            -half,
            self.between(-half, half - 1),
            1 << self.between(0, bits(element)),
        ]
        return self.choice([0, 0, 1, 1, -1, -1, 2, 3, self.between(-9, 300), *others])

    def constant(self, type, number=None):
        """With one `number` throughout, if one is given."""
        is_splat = number is not None or self.chance(0.5) or not 1 < type.size < 50
        number = self.number(type.element) if number is None else number
        text = literal(number, type.element)
        if type.kind == "scalar":
            if type.element in COMPLEXES:
                parts = (f"{half} : {part(type.element)}" for half in text[1:-1].split(", "))
                return self.emit(type, f"complex.constant [{listed(parts)}] : RESULT")
            if type.element == "index" and self.chance(0.05):
                return self.emit(type, f"index.constant {text}")
            return self.emit(type, f"arith.constant {text}" + " : RESULT" * (type != BOOL))
        if is_splat and type.kind == "tensor" and self.chance(0.3):
            value = self.constant(scalar(type.element), number)
            if self.chance(0.5) and type.element not in COMPLEXES:
                return self.splat(value, type)
            text = f"linalg.fill ins({value.typed}) outs({self.empty(type).typed}) -> RESULT"
            return self.emit(type, text)
        if not is_splat:
            texts = [literal(n, type.element) for n in self.array(type).ravel().tolist()]
            for size in reversed(type.shape):
                texts = [f"[{listed(texts[at : at + size])}]" for at in range(0, len(texts), size)]
            [text] = texts
        static = self.emit(type.shaped(type.shape), f"arith.constant dense<{text}> : RESULT")
        return self.cast(static, type)

    def splat(self, value, type):
        sizes = f"[{self.dynamic_sizes(type)}]" * any(type.dynamic)
        return self.emit(type, f"tensor.splat {value}{sizes} : RESULT")

    def empty(self, type):
        op = "tensor.empty" if self.chance(0.9) else "bufferization.alloc_tensor"
        return self.emit(type, f"{op}({self.dynamic_sizes(type)}) : RESULT")

    def allocate(self, type, is_freed=True):
        op = "alloca" if is_freed and not any(type.dynamic) and self.chance(0.3) else "alloc"
        sizes, root = self.dynamic_sizes(type), frozenset([self.name()])
        value = self.emit(type, f"memref.{op}({sizes}) : RESULT", roots=root)
        if op == "alloc" and is_freed:
            self.endings.append(f"memref.dealloc {value.typed}")
        return value

    def initialize(self, buffer):
        source = self.get(buffer.type.as_kind("tensor"))
        types = f"({source.type}, {buffer.type}) -> ()"
        self.write(
            f"bufferization.materialize_in_destination {source} in writable {buffer} : {types}"
        )

    def buffer(self, type):
        type = type.as_kind("memref")
        if self.chance(0.6) and not self.is_parallel:
            return self.argument(type)
        buffer = self.allocate(type)
        self.initialize(buffer)
        return buffer

    def like(self, type, fits=lambda value: True):
        """A memref of these sizes, in any layout."""
        known = [
            value
            for value in self.visible
            if (value.type.kind, value.type.element) == ("memref", type.element)
            and value.type.shape == type.shape
            and fits(value)
        ]
        return self.pick(known) if self.chance(0.85) and known else self.fresh(type)

    def may_write(self, buffer):
        return buffer.is_writable and not self.is_parallel

    def writable(self, type):
        return self.like(type, self.may_write)

    # Indices

    def hidden(self, number, element="index"):
        """An argument with this value."""
        name = f"%{element}_{number}".replace("-", "minus")
        if name not in self.values:
            self.values[name] = Value(name, scalar(element))
            array = np.array(int(literal(number, element)), "int64").astype(DTYPE_OF[element])
            self.arguments[self.values[name]] = array
        return self.values[name]

    def symbol(self, number, element="index"):
        if self.chance(0.15 + 0.6 * self.dynamism):
            return self.hidden(number, element)
        return self.constant(scalar(element), number)

    def extent(self, number):
        """A size that is not in a type: that of another value, an argument or a constant."""
        known = [
            (value, dim)
            for value in self.visible
            if value.type.kind in ("tensor", "memref")
            for dim, size in enumerate(value.type.static_shape)
            if size is None and value.type.shape[dim] == number
        ]
        if self.chance(0.6) and known:
            return self.dim(*(known[-1] if self.chance(0.5) else self.choice(known)))
        if self.errs():
            return self.hidden(number + self.choice([1, 1, 2, 40]))
        return self.hidden(number) if self.chance(0.8) else self.constant(INDEX, number)

    def dim(self, x, dim):
        dialect = "memref" if x.type.kind == "memref" else "tensor"
        return self.emit(INDEX, f"{dialect}.dim {x}, {self.constant(INDEX, dim)} : {x.type}")

    def sizes(self, type):
        pairs = zip(type.shape, type.dynamic, strict=True)
        return [self.extent(size) if hide else size for size, hide in pairs]

    def dynamic_sizes(self, type):
        return listed(size for size in self.sizes(type) if isinstance(size, Value))

    def position(self, last, may_be_number=False):
        """An index from 0 to `last`, which often moves with a loop."""
        if self.errs():
            return self.hidden(
                self.choice([last + 1, last + 1, last + 2, -1, -1, 1 << 40, -(1 << 62)])
            )
        counters = [v for v in self.visible if v.span and v.type == INDEX and v.span[0] >= 0]
        if self.chance(0.6) and counters and last > 0:
            counter = self.choice(counters)
            if counter.span[1] <= last:
                mirror = f"affine.apply affine_map<(i) -> ({last} - i)>({counter})"
                return counter if self.chance(0.8) else self.emit(INDEX, mirror)
            op, limit = self.choice([("remui", last + 1), ("minsi", last)])
            return self.emit(INDEX, f"arith.{op} {counter}, {self.constant(INDEX, limit)} : index")
        number = self.choice([0, last, self.between(0, last)])
        return number if may_be_number and self.chance(0.7) else self.symbol(number)

    def place(self, type):
        def make():
            return listed([self.position(size - 1) for size in type.shape])

        return self.recall(("place", type.shape), make, 0.5)

    def condition(self):
        known = [value for value in self.visible if value.type == BOOL]
        if self.chance(0.7) and known:
            return self.pick(known)
        counters = [value for value in self.visible if value.span]
        if self.chance(0.7) and counters:
            counter = self.choice(counters)
            limit = self.constant(counter.type, self.between(*counter.span))
            test = self.choice("eq ne slt sge ugt")
            return self.define(BOOL, f"arith.cmpi {test}, {counter}, {limit} : {counter.type}")
        if self.chance(0.03):
            return self.emit(BOOL, f"index.bool.constant {self.choice('true false')}")
        return self.fresh(BOOL)

    # The whole program

    def named_in(self, text):
        names = dict.fromkeys(NAME.findall(text))
        return [self.values[name] for name in names if name in self.values]

    def results(self):
        """What nothing reads yet, and then any values: old ones, arguments, or the same twice."""
        text = collections.Counter(NAME.findall("\n".join(self.lines)))
        values = [v for v in self.visible if v.type.element in DTYPE_OF]
        unread = [v for v in values if text[v.name] == 1 and v not in self.arguments]
        written = [v for v in values if v.type.kind == "memref" and v not in self.arguments]
        chosen = (written[:1] + unread)[-self.profile.most_results :]
        for _ in range(self.choice([0, 0, 1, 1, 2]) + (not chosen) if values else 0):
            chosen.append(self.pick(values))
        self.children, self.label = 0, "result_"
        return [self.exported(value) for value in chosen if self.next_label()] + self.needed

    def exported(self, x):
        if x.type.kind != "memref":
            return x
        copy = self.allocate(x.type.as_kind("memref"), is_freed=False)
        self.write(f"memref.copy {x}, {copy} : {x.type} to {copy.type}")
        if self.chance(0.5):
            return copy
        text = f"bufferization.to_tensor {copy} restrict : {copy.type} to RESULT"
        return self.emit(x.type.as_kind("tensor"), text)

    def program(self):
        """The source, and the value and the data of each argument."""
        self.steps(self.profile.steps)
        results = self.results()
        self.leave(f"func.return {typed(results)}")
        read = set(NAME.findall("\n".join(self.lines)))
        arguments = {value: data for value, data in self.arguments.items() if value.name in read}
        head = f"func.func @main({declared(arguments)}) -> ({types_of(results)}) {{"
        return "\n".join([*self.definitions, head, *self.lines, "}\n"]), arguments, results
