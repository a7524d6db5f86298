"""Random tensor programs. Floats hold small whole numbers, so every order of summing is exact."""

import itertools
import math
import random

import numpy as np

from support.tensor_builder import ELEMENTS, Builder, listed, typed

SIZES = sorted([*range(1, 10), 1, 2, 3, 8, 12, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100, 257])
DTYPES = ["float32"] * 6 + ["int32"] * 2
DTYPES += ["float16", "float32", "float64", "int8", "int16", "int32", "int64"]
OPS = {
    "add": (np.add, "addf", "addi"),
    "sub": (np.subtract, "subf", "subi"),
    "mul": (np.multiply, "mulf", "muli"),
    "max": (np.maximum, "maximumf", "maxsi"),
    "min": (np.minimum, "minnumf", "minsi"),
}


def apply(result, op, left, right, tensor):
    name = OPS[op][1 if tensor.dtype.kind == "f" else 2]
    return f"{result} = arith.{name} {left}, {right} : {tensor.element}"


def convert(result, value, source, target):
    name = {"ff": "extf", "ii": "extsi", "if": "sitofp", "fi": "fptosi"}[source.kind + target.kind]
    if source.kind == target.kind and target.itemsize <= source.itemsize:
        name = "bitcast" if source == target else f"trunc{source.kind}"
    return f"{result} = arith.{name} {value} : {ELEMENTS[source.name]} to {ELEMENTS[target.name]}"


def dims(loops):
    return [f"d{loop}" for loop in loops]


class Generator(Builder):
    """Each step takes a tensor and gives another, or None where it does not apply."""

    most_elements = 400_000
    most_products = 30_000_000
    zero_chance = 0.005
    dtypes = DTYPES

    def __init__(self, seed):
        super().__init__()
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.dynamism = self.random.choice([0, 0, 0.3, 1])
        self.values = []

    def chance(self, probability):
        return self.random.random() < probability

    def size(self):
        return 0 if self.chance(self.zero_chance) else self.random.choice(SIZES)

    def hide(self, shape):
        return [self.chance(self.dynamism) for _ in shape]

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def subset(self, items, least=0):
        return sorted(self.random.sample(list(items), self.random.randint(least, len(items))))

    def operand(self, shape, dtype):
        known = [t for t in self.values if t.shape == tuple(shape) and t.dtype == dtype]
        if known and self.chance(0.8):
            return self.small(self.random.choice(known))
        array = self.numbers.integers(-3, 4, shape).astype(dtype)
        if self.values and array.size and self.chance(0.3):
            text = f'arith.constant dense<"0x{array.tobytes().hex()}"> : RESULT'
            return self.emit(array, [False] * array.ndim, text)
        return self.argument(array, self.hide(shape))

    def init(self, shape, dtype):
        if self.chance(0.3):
            return self.operand(shape, dtype)
        return self.fill(self.random.choice([0, 0, -2]), shape, self.hide(shape), dtype)

    def mapped(self, inputs, maps, body, array):
        """A parallel generic whose body ends in %r."""
        array = np.asarray(array)
        init = self.empty(array.shape, self.hide(array.shape), array.dtype)
        if self.chance(0.15):
            init = self.operand(array.shape, array.dtype)
        maps = [*maps, dims(range(array.ndim))]
        body = [*body, f"linalg.yield %r : {init.element}"]
        return self.generic(array.ndim, inputs, [init], maps, body, [array])[0]

    def small(self, x):
        if x.dtype.kind != "f" or np.all(abs(x.array) <= 7):
            return x
        low, high = self.constant(-3, x.dtype), self.constant(3, x.dtype)
        body = [apply("%t", "max", "%a0", low, x), apply("%r", "min", "%t", high, x)]
        return self.mapped([x], [dims(range(x.rank))], body, np.clip(x.array, -3, 3))

    def elementwise(self, x):
        x, op = self.small(x), self.random.choice(list(OPS))
        loops = list(range(x.rank)) if self.chance(0.4) else self.subset(range(x.rank))
        order = self.shuffled(loops) if self.chance(0.3) else loops
        y = self.operand([x.shape[loop] for loop in order], x.dtype)
        spread = y.array.transpose([order.index(loop) for loop in loops])
        spread = spread.reshape([n if dim in loops else 1 for dim, n in enumerate(x.shape)])
        maps, body = [dims(range(x.rank)), dims(order)], [apply("%r", op, "%a0", "%a1", x)]
        return self.mapped([x, y], maps, body, OPS[op][0](x.array, spread))

    def divide(self, x):
        if x.dtype.kind == "f":
            return None
        y = self.argument(self.numbers.integers(1, 5, x.shape).astype(x.dtype), x.dynamic)
        body = [f"%r = arith.floordivsi %a0, %a1 : {x.element}"]
        return self.mapped([x, y], [dims(range(x.rank))] * 2, body, x.array // y.array)

    def cast(self, x):
        x, dtype = self.small(x), np.dtype(self.random.choice(self.dtypes))
        if dtype.kind == "f" and x.dtype.kind == "i" and np.any(abs(x.array.astype(float)) > 2000):
            return None
        body = [convert("%r", "%a0", x.dtype, dtype)]
        return self.mapped([x], [dims(range(x.rank))], body, x.array.astype(dtype))

    def hide_sizes(self, x):
        return self.emit(x.array, self.hide(x.shape), f"tensor.cast {typed([x])} to RESULT")

    def gather(self, x):
        if x.rank == 0 or x.array.size == 0:
            return None
        dim, body = self.random.randrange(x.rank), []
        body += [f"%i{loop} = linalg.index {loop} : index" for loop in range(x.rank)]
        if self.chance(0.5):
            picks, inputs = np.arange(x.shape[dim])[::-1], []
            last = self.scalar(f"arith.constant {x.shape[dim] - 1} : index")
            body.append(f"%pick = arith.subi {last}, %i{dim} : index")
        else:
            picks = self.numbers.integers(0, x.shape[dim], self.size()).astype("int32")
            inputs = [self.argument(picks, self.hide([0]))]
            body.append("%pick = arith.index_cast %a0 : i32 to index")
        place = listed("%pick" if loop == dim else f"%i{loop}" for loop in range(x.rank))
        body.append(f"%r = tensor.extract {x.name}[{place}] : {x.type}")
        return self.mapped(inputs, [dims([dim])] * len(inputs), body, x.array.take(picks, dim))

    def transpose(self, x):
        order = self.shuffled(range(x.rank))
        array, dynamic = x.array.transpose(order), [x.dynamic[dim] for dim in order]
        operands = f"ins({typed([x])}) outs({typed([self.empty(array.shape, dynamic, x.dtype)])})"
        return self.emit(array, dynamic, f"linalg.transpose {operands} permutation = {order}")

    def broadcast(self, x):
        dim, shape, dynamic = self.random.randint(0, x.rank), list(x.shape), list(x.dynamic)
        shape.insert(dim, self.random.choice(SIZES[:18]))
        dynamic.insert(dim, self.chance(self.dynamism))
        operands = f"ins({typed([x])}) outs({typed([self.empty(shape, dynamic, x.dtype)])})"
        array = np.broadcast_to(np.expand_dims(x.array, dim), shape)
        return self.emit(array, dynamic, f"linalg.broadcast {operands} dimensions = [{dim}]")

    def collapse(self, x):
        if x.rank < 2:
            return None
        cuts = [0, *self.subset(range(1, x.rank))[: x.rank - 2], x.rank]
        groups = [list(range(*pair)) for pair in itertools.pairwise(cuts)]
        array = x.array.reshape([math.prod(x.shape[dim] for dim in group) for group in groups])
        dynamic = [any(x.dynamic[dim] for dim in group) for group in groups]
        text = f"tensor.collapse_shape {x.name} {groups} : {x.type} into RESULT"
        return self.emit(array, dynamic, text)

    def expand(self, x):
        if not 0 < x.rank < 5 or x.array.size == 0:
            return None
        dim, shape, dynamic = self.random.randrange(x.rank), list(x.shape), list(x.dynamic)
        inner = self.random.choice([n for n in range(1, shape[dim] + 1) if shape[dim] % n == 0])
        shape[dim : dim + 1] = shape[dim] // inner, inner
        dynamic.insert(dim + self.chance(0.7), False)
        groups = [[d] if d < dim else [d, d + 1] if d == dim else [d + 1] for d in range(x.rank)]
        head = f"tensor.expand_shape {x.name} {groups} output_shape [{self.sizes(shape, dynamic)}]"
        return self.emit(x.array.reshape(shape), dynamic, f"{head} : {x.type} into RESULT")

    def window_of(self, starts, shape, dynamic, steps):
        starts = self.sizes(starts, self.hide(starts))
        return f"[{starts}] [{self.sizes(shape, dynamic)}] [{listed(steps)}]"

    def slice(self, x):
        if x.array.size == 0:
            return None
        starts = [self.random.randrange(n // 3 + 1) * self.chance(0.5) for n in x.shape]
        steps = [self.random.choice([1, 1, 1, 1, 2, 3, 8, 9]) for _ in x.shape]
        ends = [
            max(n - self.random.choice([0, 0, 1, 3]), s + 1)
            for n, s in zip(x.shape, starts, strict=False)
        ]
        array = x.array[tuple(map(slice, starts, ends, steps))]
        dynamic = self.hide(array.shape)
        window = self.window_of(starts, array.shape, dynamic, steps)
        if x.rank and array.shape[-1] == 1 and not dynamic[-1]:
            array, dynamic = array[..., 0], dynamic[:-1]
        return self.emit(
            array, dynamic, f"tensor.extract_slice {x.name}{window} : {x.type} to RESULT"
        )

    def margins(self, x):
        return [[self.random.choice([0, 0, 0, 1, 1, 2, 5]) for _ in x.shape] for _ in range(2)]

    def insert(self, x):
        low, high = self.margins(x)
        target = self.operand(list(map(sum, zip(low, x.shape, high, strict=False))), x.dtype)
        array = target.array.copy()
        array[tuple(slice(start, start + n) for start, n in zip(low, x.shape, strict=False))] = (
            x.array
        )
        window = self.window_of(low, x.shape, x.dynamic, [1] * x.rank)
        text = f"tensor.insert_slice {x.name} into {target.name}{window} : {x.type} into RESULT"
        return self.emit(array, target.dynamic, text) if x.array.size else None

    def pad(self, x, margins=None):
        if x.rank == 0:
            return None
        (low, high), hidden, value = (
            margins or self.margins(x),
            self.hide(x.shape),
            self.random.choice([0, -2]),
        )
        array = np.pad(x.array, list(zip(low, high, strict=False)), constant_values=value)
        head = f"tensor.pad {x.name} low[{self.sizes(low, hidden)}] high[{listed(high)}]"
        indices = listed(f"%i{dim}: index" for dim in range(x.rank))
        body = f"^bb0({indices}): tensor.yield {self.constant(value, x.dtype)} : {x.element}"
        dynamic = map(any, zip(x.dynamic, hidden, strict=False))
        return self.emit(array, dynamic, f"{head} {{ {body} }} : {x.type} to RESULT")

    def concat(self, x):
        if x.rank == 0:
            return None
        dim, shape = self.random.randrange(x.rank), list(x.shape)
        shape[dim] = self.random.choice([shape[dim], 1, 3])
        parts = self.shuffled([x, self.operand(shape, x.dtype)])
        text = f"tensor.concat dim({dim}) {typed(parts).replace(': ', ': (')}) -> RESULT"
        dynamic = map(any, zip(parts[0].dynamic, parts[1].dynamic, strict=False))
        return self.emit(np.concatenate([part.array for part in parts], dim), dynamic, text)

    def pack(self, x):
        """Packs, perhaps computes on the packed form, and perhaps unpacks."""
        if not 0 < x.rank < 4 or x.array.size == 0:
            return None
        tiled = self.shuffled(self.subset(range(x.rank), 1))[:2]
        tile = [self.random.choice([2, 3, 4, 8, 16]) if d in tiled else 1 for d in range(x.rank)]
        order = self.shuffled(range(x.rank))
        outer = [-(-n // size) for n, size in zip(x.shape, tile, strict=False)]
        padded = np.pad(
            x.array,
            [(0, o * t - n) for o, t, n in zip(outer, tile, x.shape, strict=False)],
            constant_values=1,
        )
        split = [n for pair in zip(outer, tile, strict=False) for n in pair]
        untiled = [dim for dim in range(x.rank) if dim not in tiled]
        axes = [2 * dim for dim in order] + [2 * dim + 1 for dim in tiled + untiled]
        tiles = [tile[dim] for dim in tiled]
        array = padded.reshape(split).transpose(axes).reshape([outer[dim] for dim in order] + tiles)
        dynamic = [x.dynamic[dim] for dim in order] + [False] * len(tiles)
        layout = f"outer_dims_perm = {order} inner_dims_pos = {tiled} inner_tiles = {tiles}"
        padding = f"padding_value({self.constant(1, x.dtype)} : {x.element})"
        target = self.empty(array.shape, dynamic, x.dtype).name
        text = f"linalg.pack {x.name} {padding} {layout} into {target} : {x.type} -> RESULT"
        packed = self.emit(array, dynamic, text)
        if self.chance(0.4):
            return packed
        other = self.elementwise(packed)
        packed = self.emit(other.array, dynamic, f"tensor.cast {typed([other])} to RESULT")
        array = packed.array.reshape([split[axis] for axis in axes]).transpose(np.argsort(axes))
        array = array.reshape(padded.shape)[tuple(map(slice, x.shape))]
        target = self.empty(x.shape, x.dynamic, x.dtype).name
        text = f"linalg.unpack {packed.name} {layout} into {target} : {packed.type} -> RESULT"
        return self.emit(array, x.dynamic, text)

    def sums_exactly(self, dtype, terms):
        return dtype.kind != "f" or 49 * terms < 2 ** (np.finfo(dtype).nmant + 1)

    def reduce(self, x):
        if x.rank == 0:
            return None
        x, op = self.small(x), self.random.choice(["add", "add", "max", "min"])
        reduced = [x.rank - 1] if self.chance(0.4) else self.subset(range(x.rank), 1)
        if op == "add" and not self.sums_exactly(
            x.dtype, math.prod(x.shape[d] for d in reduced) / 7
        ):
            return None
        kept = [dim for dim in range(x.rank) if dim not in reduced]
        init, function = self.init([x.shape[dim] for dim in kept], x.dtype), OPS[op][0]
        array = init.array
        if x.array.size:
            array = function(array, function.reduce(x.array, tuple(reduced), x.dtype))
        body = [apply("%r", op, "%a0", "%a1", x), f"linalg.yield %r : {x.element}"]
        maps = [dims(range(x.rank)), dims(kept)]
        total = self.generic(x.rank, [x], [init], maps, body, [array])[0]
        if self.chance(0.5):
            return total
        array = x.array - np.expand_dims(total.array, reduced)
        return self.mapped([x, total], maps, [apply("%r", "sub", "%a0", "%a1", x)], array)

    def argmax(self, x):
        if x.rank == 0 or x.array.size == 0:
            return None
        dim = self.random.randrange(x.rank)
        kept = [d for d in range(x.rank) if d != dim]
        shape = [x.shape[d] for d in kept]
        inits = [self.fill(-2, shape, self.hide(shape), dtype) for dtype in (x.dtype, "int64")]
        peak = x.array.max(dim)
        arrays = [np.maximum(peak, inits[0].array), np.where(peak > -2, x.array.argmax(dim), -2)]
        body = [
            f"%i = linalg.index {dim} : index",
            "%n = arith.index_cast %i : index to i64",
            f"%more = arith.{'cmpf ogt' if x.dtype.kind == 'f' else 'cmpi sgt'}, "
            f"%a0, %a1 : {x.element}",
            apply("%r", "max", "%a0", "%a1", x),
            "%s = arith.select %more, %n, %a2 : i64",
            f"linalg.yield %r, %s : {x.element}, i64",
        ]
        maps = [dims(range(x.rank)), dims(kept), dims(kept)]
        self.values += self.generic(x.rank, [x], inits, maps, body, arrays)
        return self.random.choice(self.values[-2:])

    def multiply_add(self, x, y, maps, loops, products):
        """Adds up `x` times `y`, which comes to `products`, perhaps in a wider type."""
        wide = np.dtype("float32" if x.dtype.kind == "f" else "int32")
        dtype = (
            wide if x.dtype.itemsize < 4 and (x.dtype.kind == "f" or self.chance(0.8)) else x.dtype
        )
        init = self.init(np.shape(products), dtype)
        body = [
            convert("%x", "%a0", x.dtype, dtype) if dtype != x.dtype else "",
            convert("%y", "%a1", x.dtype, dtype) if dtype != x.dtype else "",
            apply("%p", "mul", *(["%x", "%y"] if dtype != x.dtype else ["%a0", "%a1"]), init),
            apply("%r", "add", *self.shuffled(["%p", "%a2"]), init),
            f"linalg.yield %r : {init.element}",
        ]
        array = init.array + np.asarray(products).astype(dtype)
        return self.generic(loops, [x, y], [init], maps, body, [array])[0]

    def contract(self, x):
        x = self.small(x)
        if x.rank == 0 or not self.sums_exactly(np.dtype("float32"), x.array.size):
            return None
        reduced = self.shuffled(range(x.rank))[: self.random.choice([1, 1, 2])]
        kept = [dim for dim in range(x.rank) if dim not in reduced]
        extents = [*x.shape, min(self.size(), self.most_products // max(x.array.size, 1))]
        right = [dim for dim in kept[:-1] if self.chance(0.5)] + reduced + [x.rank]
        right, result = (
            self.shuffled(s) if self.chance(0.4) else s for s in (right, [*kept, x.rank])
        )
        if math.prod(extents[loop] for loop in right) > 4 * self.most_elements:
            return None
        y = self.operand([extents[loop] for loop in right], x.dtype)
        left = list(range(x.rank))
        products = np.einsum(x.array.astype("int64"), left, y.array.astype("int64"), right, result)
        return self.multiply_add(
            x, y, [dims(left), dims(right), dims(result)], x.rank + 1, products
        )

    def convolve(self, x):
        """A convolution along one or two dimensions: over channels, or else depthwise."""
        if not 1 < x.rank < 5:
            return None
        x = self.small(self.pad(x) if self.chance(0.6) else x)
        channel, *others = self.shuffled(range(x.rank))
        indices, weights, view, loops = dims(range(x.rank)), [channel], x.array, x.rank
        for dim in others[:2]:
            taps, step, gap = (self.random.choice(n) for n in ([2, 3, 3, 5], [1, 1, 2], [1, 1, 2]))
            if (reach := (taps - 1) * gap + 1) > x.shape[dim]:
                continue
            view = np.lib.stride_tricks.sliding_window_view(view, reach, dim)[..., ::gap]
            view = view[(slice(None),) * dim + (slice(None, None, step),)]
            indices[dim] = f"d{dim} * {step} + d{loops} * {gap}"
            weights.append(loops)
            loops += 1
        extents, result = list(view.shape), list(range(x.rank))
        if self.chance(0.6):
            extents.append(
                min(self.random.choice(SIZES), self.most_products // max(view.size, 1) + 1)
            )
            weights.append(loops)
            result[channel] = loops
        weights = self.shuffled(weights)
        y = self.operand([extents[loop] for loop in weights], x.dtype)
        products = np.einsum(view, range(loops), y.array.astype("int64"), weights, result)
        return self.multiply_add(
            x, y, [indices, dims(weights), dims(result)], len(extents), products
        )

    def first(self):
        shape = [self.size() for _ in range(self.random.choice([1, 2, 2, 2, 3, 3, 4]))]
        if self.chance(0.4):
            room = self.most_elements // 2 // max(math.prod(shape), 1)
            shape[self.random.randrange(len(shape))] *= max(min(room, 70), 1)
        if math.prod(shape) > self.most_elements:
            return self.first()
        return self.operand(shape, self.random.choice(self.dtypes))

    def steps(self):
        steps = [self.elementwise, self.reduce, self.contract] * 3 + [self.convolve] * 2
        steps += [self.divide, self.cast, self.hide_sizes, self.gather, self.argmax, self.pack]
        steps += [self.transpose, self.broadcast, self.collapse, self.expand, self.slice]
        return [*steps, self.insert, self.pad, self.concat]

    def step(self):
        if self.values[-1].array.size > self.most_elements:
            return
        x = self.values[-1] if self.chance(0.9) else self.random.choice(self.values)
        if result := self.random.choice(self.steps())(x):
            self.values.append(result)

    def finish(self):
        """The source, its arguments, and the results that it must give."""
        results = [value for value in self.values[:-1] if self.chance(0.1)] + self.values[-1:]
        return self.source(results), [t.array for t in self.arguments], [t.array for t in results]

    def program(self):
        self.values.append(self.first())
        length = self.random.randint(2, 8)
        while len(self.values) < length and self.values[-1].array.size <= self.most_elements:
            self.step()
        return self.finish()
