"""Tensor programs on every element type, with random bodies, named ops, loops and branches.

Only the interpreter knows their values. A tensor's array gives its shape, and whether it is tame.
"""

import math

import numpy as np
from support.tensor_builder import DTYPE_OF, ELEMENTS, listed, typed
from support.tensor_programs import Generator, dims

from .expressions import COMMON, COMPLEXES, FLOATS, Expressions, Value, draw, is_tame, sums_exactly

# The interpreter may copy a tensor at each update.
MOST_UPDATED = 2500
# The indices of the two inputs and the output. A capital is an output index plus its window's.
NAMED = {
    "dot": "k,k,",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "matmul": "mk,kn,mn",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_matvec": "bmk,bk,bm",
    "batch_reduce_matmul": "bmk,bkn,mn",
    "mmt4d": "mkab,nkcb,mnac",
    "conv_1d": "W,x,w",
    "conv_2d": "HW,yx,hw",
    "conv_1d_nwc_wcf": "nWc,xcf,nwf",
    "conv_1d_ncw_fcw": "ncW,fcx,nfw",
    "conv_2d_nhwc_hwcf": "nHWc,yxcf,nhwf",
    "conv_2d_nchw_fchw": "ncHW,fcyx,nfhw",
    "depthwise_conv_1d_nwc_wc": "nWc,xc,nwc",
    "depthwise_conv_2d_nhwc_hwc": "nHWc,yxc,nhwc",
    "pooling_nwc_max": "nWc,x,nwc",
    "pooling_ncw_sum": "ncW,x,ncw",
    "pooling_nhwc_min": "nHWc,yx,nhwc",
    "pooling_nchw_max": "ncHW,yx,nchw",
}


def unknown(shape, element, tame=False):
    return np.full(shape, 0 if tame else 7, DTYPE_OF[element])


def as_value(name, tensor):
    return Value(name, tensor.element, is_tame(tensor.array))


class Mixed(Generator):
    most_elements = 120_000
    most_products = 1_500_000
    zero_chance = 0.03
    dtypes = tuple(DTYPE_OF[element] for element in [*COMMON, *COMPLEXES, "i4"])

    def __init__(self, seed, strict):
        super().__init__(seed)
        self.strict, self.depth = strict, 0

    def scalars(self, shaped="{}"):
        return Expressions(self, self.lines, shaped)

    def constant(self, value, dtype):
        return self.scalars().constant(value, ELEMENTS[dtype.name]).name

    def index(self, number):
        return self.scalar(f"arith.constant {number} : index")

    def position(self, number):
        return self.hidden(number) if self.chance(self.dynamism) else self.index(number)

    def operand(self, shape, dtype, tame=False):
        known = [t for t in self.values if t.shape == tuple(shape) and t.dtype == dtype]
        if known and self.chance(0.8):
            return self.small(self.random.choice(known)) if tame else self.random.choice(known)
        element = ELEMENTS[np.dtype(dtype).name]
        tame = tame and element in FLOATS + COMPLEXES
        array = draw(self.numbers, shape, element, tame or self.chance(0.2))
        if (
            self.values
            and 0 < array.size < 999
            and element not in ("i1", "i4")
            and self.chance(0.2)
        ):
            text = f'arith.constant dense<"0x{array.tobytes().hex()}"> : RESULT'
            return self.emit(array, [False] * array.ndim, text)
        return self.argument(array, self.hide(shape))

    def init(self, shape, dtype):
        if self.chance(0.3):
            return self.operand(shape, dtype, tame=True)
        return self.fill(self.random.choice([0, 0, -0.0, 1]), shape, self.hide(shape), dtype)

    def start_body(self, tensors):
        body = Expressions(self, [])
        return body, [as_value(f"%a{n}", tensor) for n, tensor in enumerate(tensors)]

    def structured(self, loops, inputs, inits, maps, body, results):
        lines = [*body.lines, f"linalg.yield {listed(r.name for r in results)} : "]
        lines[-1] += listed(r.element for r in results)
        arrays = [unknown(t.shape, r.element, r.tame) for t, r in zip(inits, results, strict=True)]
        *others, last = self.generic(loops, inputs, inits, maps, lines, arrays)
        self.values += others
        return last

    def small(self, x):
        if x.element not in FLOATS + COMPLEXES or is_tame(x.array):
            return x
        body, [value] = self.start_body([x])
        init, maps = self.empty(x.shape, x.dynamic, x.dtype), [dims(range(x.rank))] * 2
        return self.structured(x.rank, [x], [init], maps, body, [body.tamed(value)])

    def inputs_beside(self, x):
        """`x` and up to two tensors that are broadcast or transposed to it, with their maps."""
        inputs, maps = [x], [dims(range(x.rank))]
        for _ in range(self.random.choice([0, 1, 1, 2])):
            loops = list(range(x.rank)) if self.chance(0.5) else self.subset(range(x.rank))
            loops = self.shuffled(loops) if self.chance(0.3) else loops
            dtype = x.dtype if self.chance(0.6) else self.random.choice(self.dtypes)
            inputs.append(self.operand([x.shape[loop] for loop in loops], dtype))
            maps.append(dims(loops))
        return inputs, maps

    def some_index(self, body, rank):
        if not rank or self.chance(0.8):
            return []
        return [body.emit("index", f"linalg.index {self.random.randrange(rank)} : index")]

    def elementwise(self, x, keeps_type=True):
        inputs, maps = self.inputs_beside(x)
        body, values = self.start_body(inputs)
        values += self.some_index(body, x.rank)
        order = range(x.rank) if keeps_type or self.chance(0.8) else self.shuffled(range(x.rank))
        shape, inits, results = [x.shape[loop] for loop in order], [], []
        for number in range(1 + self.chance(0.15)):
            if self.chance(0.2):
                inits.append(self.operand(shape, x.dtype))
                own = as_value(f"%a{len(inputs) + number}", inits[-1])
                results.append(body.of([*values, own], x.element))
            else:
                results.append(body.of(values, x.element if keeps_type else None))
                inits.append(self.empty(shape, self.hide(shape), DTYPE_OF[results[-1].element]))
        maps += [dims(order)] * len(inits)
        return self.structured(x.rank, inputs, inits, maps, body, results)

    def cast(self, x):
        return self.elementwise(x, keeps_type=False)

    def reduce(self, x):
        if x.rank == 0:
            return None
        inputs, maps = self.inputs_beside(x)
        reduced = [x.rank - 1] if self.chance(0.4) else self.subset(range(x.rank), 1)
        kept = [dim for dim in range(x.rank) if dim not in reduced]
        kept = self.shuffled(kept) if self.chance(0.2) else kept
        body, values = self.start_body(inputs)
        values += self.some_index(body, x.rank)
        terms, inits, results = math.prod(x.shape[dim] for dim in reduced), [], []
        for number in range(1 + self.chance(0.2)):
            term = values[0] if len(values) == 1 and self.chance(0.6) else body.of(values)
            inits.append(self.init([x.shape[dim] for dim in kept], DTYPE_OF[term.element]))
            total = Value(f"%a{len(inputs) + number}", term.element)
            in_order = len(reduced) == 1 or self.strict
            result = body.accumulate(total, term, terms, in_order)
            results.append(Value(result.name, result.element))
        return self.structured(
            x.rank, inputs, inits, maps + [dims(kept)] * len(inits), body, results
        )

    def named(self, x):
        names = [name for name, indices in NAMED.items() if indices.index(",") == x.rank]
        if not names or x.element in ("i1", "i4", "index"):
            return None
        name = self.random.choice(names)
        left, right, result = NAMED[name].split(",")
        extents, has_steps = (
            dict(zip(left, x.shape, strict=True)),
            left.lower() != left != left.upper(),
        )
        step, gap = (self.random.choice([1, 1, 2]) if has_steps else 1 for _ in range(2))
        for whole, position, tap in ("Hhy", "Wwx"):
            if whole in extents:
                extents[tap] = self.random.choice([1, 2, 3, 3, 5])
                extents[position] = (extents.pop(whole) - (extents[tap] - 1) * gap - 1) // step + 1
                if extents[position] < 1:
                    return None
        extents = {letter: extents.get(letter, self.size()) for letter in right + result}
        terms = math.prod(size for letter, size in extents.items() if letter not in result)
        wider = {"i8": "i8 i32 i32", "i16": "i16 i32", "f16": "f16 f32", "bf16": "bf16 f32"}
        element = self.random.choice(wider.get(x.element, x.element).split())
        if math.prod(max(size, 1) for size in extents.values()) > self.most_products:
            return None
        if "pooling" in name and element in COMPLEXES:
            return None
        tame = element in COMPLEXES or not (self.strict or name.endswith(("max", "min")))
        if tame and not sums_exactly(element, 18 * terms):
            return None
        x = self.small(x) if tame else x
        y = self.operand([extents[letter] for letter in right], x.dtype, tame)
        init = self.init([extents[letter] for letter in result], DTYPE_OF[element])
        window = f"tensor<{sum(map(str.isupper, left))}xi64>"
        steps = f"{{strides = dense<{step}> : {window}, dilations = dense<{gap}> : {window}}}"
        text = f"linalg.{name} {steps * has_steps} ins({typed([x, y])}) outs({typed([init])})"
        return self.emit(unknown(init.shape, element), init.dynamic, f"{text} -> RESULT")

    def arithmetic(self, x):
        """Ops of `arith` and `math` on whole tensors."""
        if any(x.dynamic) or x.element in [*COMPLEXES, "i4"]:
            return None
        y = self.like(self.operand(x.shape, x.dtype), x)
        whole = self.scalars(x.type.removesuffix(f"{x.element}>") + "{}>")
        result = whole.of([as_value(x.name, x), as_value(y.name, y)])
        text = f"tensor.cast {result.name} : RESULT to RESULT"
        return self.emit(unknown(x.shape, result.element, result.tame), x.dynamic, text)

    def like(self, x, other):
        if x.dynamic == other.dynamic:
            return x
        return self.emit(x.array, other.dynamic, f"tensor.cast {typed([x])} to RESULT")

    def lookup(self, x):
        """`tensor.generate`, which reads `x` at clamped, wrapped or strided places."""
        if x.array.size == 0:
            return None
        shape = [max(1, size + self.random.choice([0, 0, -1, 2])) for size in x.shape]
        dynamic, body, places = self.hide(shape), Expressions(self, []), []
        for dim, size in enumerate(x.shape):
            place = Value(f"%i{dim}", "index")
            if self.chance(0.3):
                place = body.op(
                    body.one_of("addi muli subi shrui"), place, body.constant(2, "index")
                )
            if self.chance(0.5):
                place = body.op("maxsi", place, body.constant(0, "index"))
                places.append(body.op("minsi", place, body.constant(size - 1, "index")))
            else:
                places.append(body.op("remui", place, body.constant(size, "index")))
        sizes = listed(self.hidden(n) for n, hide in zip(shape, dynamic, strict=True) if hide)
        indices = listed(f"%i{dim}: index" for dim in range(x.rank))
        text = "\n    ".join([
            f"tensor.generate {sizes} {{ ^bb0({indices}):",
            *body.lines,
            f"%r = tensor.extract {x.name}[{listed(p.name for p in places)}] : {x.type}",
            f"tensor.yield %r : {x.element} }} : RESULT",
        ])  # fmt: skip
        return self.emit(unknown(shape, x.element, is_tame(x.array)), dynamic, text)

    def move_element(self, x):
        if x.array.size == 0:
            return None
        source, target = (
            listed(self.position(self.random.randrange(size)) for size in x.shape) for _ in range(2)
        )
        element = self.scalar(f"tensor.extract {x.name}[{source}] : {x.type}")
        return self.emit(
            x.array, x.dynamic, f"tensor.insert {element} into {x.name}[{target}] : RESULT"
        )

    def rework_slice(self, x):
        """Takes a slice that may be strided or empty, computes on it, and puts it back."""
        steps = [self.random.choice([1, 1, 2, 3]) for _ in x.shape]
        rooms = [-(-size // step) for size, step in zip(x.shape, steps, strict=True)]
        shape = [self.random.choice([room, self.random.randint(0, room)]) for room in rooms]
        dynamic = [hide or size == 0 for hide, size in zip(self.hide(shape), shape, strict=True)]
        if x.array.size == 0:
            return None

        def window():
            spans = (max(size - 1, 0) * step for size, step in zip(shape, steps, strict=True))
            starts = [
                self.random.randrange(n - span) for n, span in zip(x.shape, spans, strict=True)
            ]
            return self.window_of(starts, shape, dynamic, steps)

        source = window()
        text = f"tensor.extract_slice {x.name}{source} : {x.type} to RESULT"
        part = self.emit(unknown(shape, x.element, is_tame(x.array)), dynamic, text)
        part = self.like(self.elementwise(part), part) if self.chance(0.8) else part
        target = source if self.chance(0.6) else window()
        text = f"tensor.insert_slice {part.name} into {x.name}{target} : {part.type} into RESULT"
        return self.emit(unknown(x.shape, x.element), x.dynamic, text)

    def region(self, x, *indices):
        """Yields a tensor of the type of `x`, and `indices`, and closes the region."""
        outside, self.values = self.values, [*self.values, x]
        self.depth += 1
        steps = [self.elementwise, self.elementwise, self.rework_slice, self.move_element]
        result = self.like(self.random.choice([*steps, self.branch, self.in_vectors])(x) or x, x)
        types = listed([result.type] + ["index"] * len(indices))
        self.lines.append(f"scf.yield {listed([result.name, *indices])} : {types} }}")
        self.depth -= 1
        self.values = outside

    def open_loop(self, x, start, end, step):
        """Gives the loop's result, its counter and the tensor that it carries."""
        carried, counter = self.tensor(unknown(x.shape, x.element), x.dynamic), self.name()
        head = f"scf.for {counter} = {start} to {end} step {self.index(step)}"
        text = f"{head} iter_args({carried.name} = {x.name}) -> RESULT {{"
        return self.emit(carried.array, x.dynamic, text), counter, carried

    def close_loops(self, innermost, results):
        """Each loop yields the result of the one inside it."""
        for inner in [innermost, *results[:-1]]:
            self.lines.append(f"scf.yield {typed([inner])} }}")
        return results[-1]

    def repeat(self, x):
        result, _, carried = self.open_loop(
            x, self.index(0), self.position(self.random.randrange(4)), 1
        )
        self.region(carried)
        return result

    def repeat_while(self, x):
        carried, count = self.tensor(unknown(x.shape, x.element), x.dynamic), self.name()
        zero, one, trips = self.index(0), self.index(1), self.position(self.random.randrange(4))
        result, types = self.tensor(carried.array, x.dynamic), f"{x.type}, index"
        head = f"scf.while ({carried.name} = {x.name}, {count} = {zero}) : ({types}) -> ({types})"
        self.lines.append(f"{result.name}, {self.name()} = {head} {{")
        test = self.scalar(f"arith.cmpi slt, {count}, {trips} : index")
        self.lines += [
            f"scf.condition({test}) {carried.name}, {count} : {types} }}",
            f"do {{ ^bb0({carried.name}: {x.type}, {count}: index):",
        ]
        self.region(carried, self.scalar(f"arith.addi {count}, {one} : index"))
        return result

    def branch(self, x):
        if self.depth > 1:
            return None
        test = self.scalar(
            f"arith.cmpi eq, {self.hidden(self.random.randint(1, 2))}, {self.index(1)} : index"
        )
        result = self.emit(unknown(x.shape, x.element), x.dynamic, f"scf.if {test} -> RESULT {{")
        self.region(x)
        self.lines.append("else {")
        self.region(x)
        return result

    def in_vectors(self, x):
        """A loop that updates the last dimensions of `x` a vector at a time."""
        if not 0 < x.rank < 3 or x.element in [*COMPLEXES, "i1", "i4"]:
            return None
        if x.array.size > MOST_UPDATED:
            return None
        tile = [self.random.choice([1, 2, 3]), self.random.choice([1, 3, 4, 8, 8, 13, 16])][
            -x.rank :
        ]
        results, counters, carried = [], [], x
        for size, step in zip(x.shape, tile, strict=True):
            result, counter, carried = self.open_loop(
                carried, self.index(0), self.position(size), step
            )
            results, counters = [result, *results], [*counters, counter]
        lanes = self.scalars(f"vector<{''.join(f'{size}x' for size in tile)}{{}}>")
        vector, place = lanes.type(x.element), f"[{listed(counters)}]"
        source, padding = self.random.choice([x, carried]), self.constant(1, x.dtype)
        text = f"vector.transfer_read {source.name}{place}, {padding} : {x.type}, {vector}"
        value = lanes.of([lanes.emit(x.element, text)], x.element)
        text = f"vector.transfer_write {value.name}, {carried.name}{place} : {vector}, RESULT"
        return self.close_loops(self.emit(carried.array, x.dynamic, text), results)

    def scan(self, x):
        """Loops over the elements, each of which needs the one before it along some dimension."""
        if not 0 < x.rank < 4 or not 0 < x.array.size <= MOST_UPDATED:
            return None
        along, results, counters, carried = self.random.randrange(x.rank), [], {}, x
        for dim in self.shuffled(range(x.rank)):
            start, end = self.index(int(dim == along)), self.position(x.shape[dim])
            result, counters[dim], carried = self.open_loop(carried, start, end, 1)
            results.insert(0, result)
        before = self.scalar(f"arith.subi {counters[along]}, {self.index(1)} : index")
        here, back = (
            listed(map(c.get, range(x.rank))) for c in (counters, counters | {along: before})
        )
        body = self.scalars()
        reads = [f"{self.random.choice([x, carried]).name}[{here}]", f"{carried.name}[{back}]"]
        values = [body.emit(x.element, f"tensor.extract {read} : {x.type}") for read in reads]
        text = f"tensor.insert {body.of(values, x.element).name} into {carried.name}[{here}]"
        return self.close_loops(self.emit(carried.array, x.dynamic, f"{text} : RESULT"), results)

    def steps(self):
        steps = [self.elementwise, self.cast, self.reduce, self.reduce, self.named, self.named] * 2
        steps += [self.arithmetic, self.lookup, self.move_element, self.rework_slice, self.gather]
        steps += [self.repeat, self.branch, self.in_vectors, self.hide_sizes, self.pack, self.pad]
        steps += [self.transpose, self.broadcast, self.collapse, self.expand, self.slice]
        return [*steps, self.insert, self.concat, self.repeat_while, self.scan]
