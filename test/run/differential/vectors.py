"""Chains of ops of the vector dialect, on values that are read from tensors and written to them."""

import math
from dataclasses import dataclass

import numpy as np
from support import vector_ops
from support.tensor_builder import DTYPE_OF, listed
from support.vector_ops import scalar_or_vector, vector

from .expressions import COMMON, FLOATS, Value, bits, sums_exactly
from .mixed import Mixed, as_value, unknown

LANES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 16, 17, 32]
MOST_LANES = 160
INTEGER_KINDS = ["add", "add", "mul", "and", "or", "xor", "maxsi", "minsi", "maxui", "minui"]


@dataclass(frozen=True)
class Vector(Value):
    shape: tuple = ()

    @property
    def type(self):
        return vector(self.shape, self.element)


def permutation_map(rank, results):
    loops = listed(f"d{dim}" for dim in range(rank))
    return f"affine_map<({loops}) -> ({listed(0 if r is None else f'd{r}' for r in results)})>"


class Vectors(Mixed):
    def lanes(self, shape):
        return self.scalars(vector(shape, "{}"))

    def define(self, shape, x, text, tame=None):
        """A vector with the elements of `x`. `text` has RESULT for its type."""
        result = Vector(self.name(), x.element, x.tame if tame is None else tame, tuple(shape))
        self.lines.append(f"{result.name} = {text.replace('RESULT', result.type)}")
        return result

    def shaped(self, value, shape):
        return Vector(value.name, value.element, value.tame, tuple(shape))

    def tamed(self, x):
        return self.shaped(self.lanes(x.shape).tamed(x), x.shape)

    def mask(self, shape):
        spelled, bounds = vector(shape, "i1"), [self.random.randint(1, size) for size in shape]
        if self.chance(0.3):
            return self.scalar(f"vector.constant_mask {bounds} : {spelled}")
        if self.chance(0.3):
            return self.read(shape, "i1").name
        bounds = [self.random.choice([n, n, n, 0, n + 9]) for n in bounds]
        return self.scalar(f"vector.create_mask {listed(map(self.position, bounds))} : {spelled}")

    def access(self, shape, may_broadcast):
        """A tensor's shape, and the text of a transfer's indices, mask and attributes."""
        order = self.shuffled(range(len(shape))) if self.chance(0.3) else list(range(len(shape)))
        starts = [self.random.choice([0, 0, 0, 1, 3]) for _ in shape]
        ragged, masked = self.chance(0.4), self.chance(0.25)
        box = [shape[order.index(dim)] for dim in range(len(shape))]
        slack = [self.random.choice([0, 0, 0, 2, -ragged, -3 * ragged]) for _ in shape]
        sizes = [
            start + max(n + extra, 1) for start, n, extra in zip(starts, box, slack, strict=True)
        ]
        if may_broadcast and not masked and self.chance(0.15):
            order[self.random.randrange(len(order))] = None
        inside = [dim is None or (slack[dim] >= 0 and self.chance(0.8)) for dim in order]
        mapping = permutation_map(len(shape), order)
        attributes = f"{{in_bounds = {str(inside).lower()}, permutation_map = {mapping}}}"
        return (
            sizes,
            f"[{listed(map(self.position, starts))}]",
            f", {self.mask(box)} " * masked + attributes if masked else attributes,
        )

    def read(self, shape, element):
        if element == "i1" or not shape:
            if not shape:
                return self.move(self.read([1], element), "shape_cast", [])
            x = self.read(shape, self.random.choice(["i8", "i32", "i64"]))
            lanes = self.lanes(shape)
            return self.shaped(lanes.compare("sgt", x, lanes.constant(0, x.element)), shape)
        sizes, place, rest = self.access(shape, may_broadcast=True)
        source = self.operand(sizes, DTYPE_OF[element])
        padding = self.constant(2, source.dtype)
        text = (
            f"vector.transfer_read {source.name}{place}, {padding} {rest} : {source.type}, RESULT"
        )
        return self.define(shape, as_value(source.name, source), text)

    def write(self, x):
        if not x.shape:
            x = self.move(x, "shape_cast", [1])
        if x.element == "i1":
            x = self.shaped(self.lanes(x.shape).convert(x, "i8"), x.shape)
        sizes, place, rest = self.access(x.shape, may_broadcast=False)
        target = self.operand(sizes, DTYPE_OF[x.element])
        text = f"vector.transfer_write {x.name}, {target.name}{place} {rest} : {x.type}, RESULT"
        return self.emit(unknown(sizes, x.element), target.dynamic, text)

    def other(self, shape, element):
        known = [x for x in self.vectors if (x.shape, x.element) == (tuple(shape), element)]
        return (
            self.random.choice(known) if known and self.chance(0.5) else self.read(shape, element)
        )

    def move(self, x, op, shape):
        return self.define(shape, x, f"vector.{op} {x.name} : {x.type} to RESULT")

    def compute(self, x, element=None):
        others = [self.other(x.shape, self.random.choice([x.element, x.element, *COMMON[::4]]))]
        return self.shaped(
            self.lanes(x.shape).of([x, *others[: self.chance(0.6)]], element), x.shape
        )

    def permute(self, x):
        order = self.shuffled(range(len(x.shape)))
        text = f"vector.transpose {x.name}, {order} : {x.type} to RESULT"
        return self.define([x.shape[dim] for dim in order], x, text)

    def reshape(self, x):
        shape, rest = [], math.prod(x.shape)
        for _ in range(self.random.choice([0, 1, 1, 2])):
            shape.append(self.random.choice([n for n in range(1, rest + 1) if rest % n == 0]))
            rest //= shape[-1]
        return self.move(x, "shape_cast", [*shape, rest])

    def spread(self, x):
        shape = [self.random.choice(LANES[:12]) if size == 1 else size for size in (1, *x.shape)]
        return self.move(x, "broadcast", shape[len(shape) > 3 :])

    def box(self, x):
        sizes = [self.random.choice([size, self.random.randint(1, size)]) for size in x.shape]
        starts = [self.random.randint(0, n - size) for n, size in zip(x.shape, sizes, strict=True)]
        return sizes, f"offsets = {starts}, strides = {[1] * len(sizes)}"

    def cut(self, x):
        sizes, where = self.box(x)
        text = f"vector.extract_strided_slice {x.name} {{{where}, sizes = {sizes}}}"
        return self.define(sizes, x, f"{text} : {x.type} to RESULT")

    def paste(self, x):
        sizes, where = self.box(x)
        part = self.other(sizes, x.element)
        text = f"vector.insert_strided_slice {part.name}, {x.name} {{{where}}}"
        return self.define(x.shape, x, f"{text} : {part.type} into RESULT", x.tame and part.tame)

    def move_row(self, x):
        depth = self.random.randint(1, len(x.shape))
        source, target = ([self.random.randrange(n) for n in x.shape[:depth]] for _ in range(2))
        for place in (source, target):
            if self.chance(0.4):
                dim = self.random.randrange(depth)
                place[dim] = self.hidden(place[dim])
        row = scalar_or_vector(x.shape[depth:], x.element)
        taken = self.define(
            x.shape[depth:], x, f"vector.extract {x.name}[{listed(source)}] : {row} from {x.type}"
        )
        if taken.shape and self.chance(0.5):
            return taken
        return self.define(
            x.shape,
            x,
            f"vector.insert {taken.name}, {x.name}[{listed(target)}] : {row} into RESULT",
        )

    def shuffle(self, x):
        y = self.other([self.random.choice([x.shape[0], 1, 4]), *x.shape[1:]], x.element)
        picks = [
            self.random.randrange(x.shape[0] + y.shape[0]) for _ in range(self.random.choice(LANES))
        ]
        text = f"vector.shuffle {x.name}, {y.name} {picks} : {x.type}, {y.type}"
        return self.define([len(picks), *x.shape[1:]], x, text, x.tame and y.tame)

    def weave(self, x):
        *outer, last = x.shape
        if last % 2 == 0 and self.chance(0.5):
            halves = [Vector(self.name(), x.element, x.tame, (*outer, last // 2)) for _ in range(2)]
            text = f"vector.deinterleave {x.name} : {x.type} -> {halves[0].type}"
            self.lines.append(f"{listed(half.name for half in halves)} = {text}")
            self.vectors += halves
            return self.random.choice(halves)
        y = self.other(x.shape, x.element)
        text = f"vector.interleave {x.name}, {y.name} : {x.type} -> RESULT"
        return self.define([*outer, 2 * last], x, text, x.tame and y.tame)

    def reinterpret(self, x):
        element = self.random.choice(["i1", "i4", "i8", "i16", "i32", "i64"])
        lanes, rest = divmod(x.shape[-1] * bits(x.element), bits(element))
        if rest or x.element in [*FLOATS, "index"]:
            return None
        shape = [*x.shape[:-1], lanes]
        result = self.define(
            shape, Value("", element), f"vector.bitcast {x.name} : {x.type} to RESULT"
        )
        return (
            self.shaped(self.lanes(shape).convert(result, "i8"), shape)
            if element == "i4"
            else result
        )

    def combiner(self, terms, *vectors):
        """A kind of reduction, and the vectors in a form that it takes exactly in any order."""
        element = vectors[0].element
        if element not in FLOATS:
            return self.random.choice(INTEGER_KINDS), *vectors
        if sums_exactly(element, 3 * terms) and self.chance(0.6):
            return "add", *map(self.tamed, vectors)
        return self.random.choice(["maximumf", "minimumf"]), *vectors

    def accumulator(self, x):
        """An operand that is a scalar where `x` has no dimensions."""
        if x.shape:
            return x.name, x.type
        return self.scalar(f"vector.extract {x.name}[] : {x.element} from {x.type}"), x.element

    def total(self, shape, x, text):
        if shape:
            return self.define(shape, x, text, False)
        return self.define(
            [1], x, f"vector.broadcast {self.scalar(text)} : {x.element} to RESULT", False
        )

    def fold(self, x):
        reduced = self.subset(range(len(x.shape)), 1)
        kept = [size for dim, size in enumerate(x.shape) if dim not in reduced]
        kind, x, start = self.combiner(
            math.prod(x.shape) // math.prod(kept), x, self.other(kept, x.element)
        )
        name, spelled = self.accumulator(start)
        text = (
            f"vector.multi_reduction <{kind}>, {x.name}, {name} {reduced} : {x.type} to {spelled}"
        )
        if len(x.shape) == 1 and self.chance(0.7):
            text = f"vector.reduction <{kind}>, {x.name}, {name} : {x.type} into {spelled}"
        return self.total(kept, x, text)

    def prefix(self, x):
        dim = self.random.randrange(len(x.shape))
        if len(x.shape) < 2 or x.shape[dim] > 8:
            return None
        rest = [size for at, size in enumerate(x.shape) if at != dim]
        kind, x, start = self.combiner(x.shape[dim], x, self.other(rest, x.element))
        result, inclusive = (
            Vector(self.name(), x.element, False, x.shape),
            str(self.chance(0.5)).lower(),
        )
        self.lines.append(
            f"{result.name}, {self.name()} = vector.scan <{kind}>, {x.name}, {start.name}"
            f" {{inclusive = {inclusive}, reduction_dim = {dim}}} : {x.type}, {start.type}"
        )
        return result

    def multiply(self, x):
        rank, depth = len(x.shape), self.random.randrange(len(x.shape))
        extents = [*x.shape, self.random.choice(LANES)]
        if (
            rank > 2
            or math.prod(extents) > 400
            or x.element in ("i1", "index")
            or not sums_exactly(x.element, 9 * x.shape[depth])
        ):
            return None
        new = [rank] * self.chance(0.7)
        right, result = (
            self.shuffled([depth, *new]),
            self.shuffled([dim for dim in range(rank) if dim != depth] + new),
        )
        x, y, start = map(
            self.tamed,
            [
                x,
                *(
                    self.other([extents[dim] for dim in loops], x.element)
                    for loops in (right, result)
                ),
            ],
        )
        loops = rank + len(new)
        maps = listed(permutation_map(loops, m) for m in (range(rank), right, result))
        kinds = listed('"reduction"' if dim == depth else '"parallel"' for dim in range(loops))
        name, spelled = self.accumulator(start)
        attributes = f"{{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
        text = f"vector.contract {attributes} {x.name}, {y.name}, {name}"
        return self.total(start.shape, x, f"{text} : {x.type}, {y.type} into {spelled}")

    def pick(self, x):
        if x.element == "i1" or len(x.shape) > 1:
            return None
        table, lanes = (
            self.operand([self.random.choice(LANES)], DTYPE_OF[x.element]),
            self.lanes(x.shape),
        )
        places = self.read(x.shape, self.random.choice(["i32", "i64", "index"]))
        places = lanes.op("remui", places, lanes.constant(table.shape[0], places.element))
        types = f"{table.type}, {lanes.type(places.element)}, {lanes.type('i1')}, {x.type}"
        source = f"{table.name}[{self.index(0)}][{places.name}]"
        text = f"vector.gather {source}, {self.mask(x.shape)}, {x.name}"
        return self.define(x.shape, x, f"{text} : {types} into RESULT", False)

    def through_tensor(self, x):
        self.values.append(self.write(x))
        return self.read(x.shape, x.element)

    def iterate(self, x):
        carried, trips = (
            Vector(self.name(), x.element, False, x.shape),
            self.position(self.random.randrange(4)),
        )
        head = f"scf.for {self.name()} = {self.index(0)} to {trips} step {self.index(1)}"
        result = self.define(
            x.shape, carried, f"{head} iter_args({carried.name} = {x.name}) -> RESULT {{"
        )
        value = self.move(self.permute(self.compute(carried, x.element)), "shape_cast", x.shape)
        self.lines.append(f"scf.yield {value.name} : {x.type} }}")
        return result

    def first(self):
        shape = [MOST_LANES, 2]
        while math.prod(shape) > MOST_LANES // 2:
            shape = [
                self.random.choice(LANES) for _ in range(self.random.choice([1, 1, 2, 2, 2, 3]))
            ]
        self.vectors = [self.read(shape, self.random.choice(COMMON))]
        return self.arguments[0]

    def step(self):
        x = self.vectors[-1]
        steps = [
            self.compute,
            self.compute,
            self.compute,
            self.permute,
            self.permute,
            self.reshape,
            self.reshape,
        ]
        steps += [
            self.spread,
            self.cut,
            self.paste,
            self.move_row,
            self.shuffle,
            self.weave,
            self.reinterpret,
        ]
        steps += [
            self.fold,
            self.fold,
            self.prefix,
            self.multiply,
            self.pick,
            self.through_tensor,
            self.iterate,
        ]
        result = self.random.choice(steps)(x)
        if result and math.prod(result.shape) <= MOST_LANES:
            self.vectors.append(result)

    def finish(self):
        kept = [x for x in self.vectors[:-1] if self.chance(0.1)] + self.vectors[-1:]
        results = list(map(self.write, kept))
        return self.source(results), [t.array for t in self.arguments], [t.array for t in results]


class VectorOp(Vectors):
    """One op of `vector_ops` at a random size, with NumPy's value. These have masks and memory."""

    def case(self):
        def size():
            return self.random.choice(LANES[:-1])

        shape = [size() for _ in range(self.random.choice([1, 2, 2]))]
        element = self.random.choice(["i8", "i16", "i32", "i64", "f32", "f64"])
        kinds = (
            ["add", "maximumf", "minnumf"]
            if element in FLOATS
            else ["add", "mul", "minsi", "xor", "and"]
        )
        formula = self.random.choice(["mk,kn->mn", "mk,nk->nm", "km,kn->mn", "mk,k->m", "k,k->"])
        sizes = {letter: self.random.randint(1, 5) for letter in "mnk" if letter in formula}
        types = self.random.choice([("f32", "f32"), ("i8", "i32"), ("f16", "f32"), ("i16", "i16")])
        box = [self.random.randint(0, n) for n in sizes.values()] if self.chance(0.5) else None
        memory, tile, masked = [size() + 2, size() + 2], [size() // 3 + 1, size()], self.chance(0.5)
        at = [self.random.randrange(3), self.random.randrange(3)]
        reduced = self.subset(range(len(shape)), 1)
        return self.random.choice([
            vector_ops.reduction(self.random.choice(kinds), element, shape, reduced, True),
            vector_ops.contraction(formula, sizes, *types, box=box),
            vector_ops.padded_read(memory, tile, at, self.chance(0.5), masked),
            vector_ops.clipped_write(memory, tile, at, masked),
            *self.random.sample(vector_ops.indexed_accesses(size()), 3),
            vector_ops.fields(size(), self.random.choice([1, 2, 4]), self.chance(0.5)),
            vector_ops.packed(size(), self.random.choice([1, 2, 4])),
            *vector_ops.irregular_shuffles(self.random.getrandbits(32), 1),
        ])  # fmt: skip

    def first(self):
        return None

    def step(self):
        pass

    def load(self, array, spelled):
        tensor = self.argument(
            array.astype("int8") if array.dtype == bool else array, [False] * array.ndim
        )
        if spelled.startswith("tensor"):
            return tensor.name
        origin = listed([self.index(0)] * array.ndim)
        if not spelled.startswith("vector"):
            return self.scalar(f"tensor.extract {tensor.name}[] : {tensor.type}")
        padding = self.constant(0, tensor.dtype)
        text = f"vector.transfer_read {tensor.name}[{origin}], {padding} : {tensor.type}, RESULT"
        value = self.define(array.shape, as_value("", tensor), text)
        return (
            self.lanes(array.shape).convert(value, "i1").name if array.dtype == bool else value.name
        )

    def finish(self):
        case = self.case()
        arrays = case.draw(self.numbers)
        names = listed(map(self.load, arrays, case.arguments))
        value = self.scalar(
            f"func.call @case({names}) : ({listed(case.arguments)}) -> {case.result}"
        )
        element = case.result.split("x")[-1].rstrip(">")
        array = np.asarray(case.expect(*arrays)).astype(DTYPE_OF[element])
        static = [False] * array.ndim
        if case.result.startswith("tensor"):
            text = f"tensor.cast {value} : RESULT to RESULT"
        elif array.ndim:
            target, origin = (
                self.empty(array.shape, static, array.dtype),
                listed([self.index(0)] * array.ndim),
            )
            text = f"vector.transfer_write {value}, {target.name}[{origin}] : {case.result}, RESULT"
        else:
            text = f"tensor.from_elements {value} : RESULT"
        source = self.source([self.emit(array, static, text)])
        return f"{case.function('case')}\n{source}", [t.array for t in self.arguments], [array]
