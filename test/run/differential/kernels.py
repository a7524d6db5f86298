"""Programs that leave the planners much to choose: products, windows, bands and long reductions."""

import math

from support.tensor_builder import DTYPE_OF
from support.tensor_programs import dims

from .expressions import FLOATS, Value, draw
from .mixed import Mixed, as_value, unknown

EXTENTS = [1, 1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 19, 24, 29, 32, 33, 40, 47, 64, 70]
# For each type of a left factor, those of the right factor and of the sum.
PRODUCTS = {
    "f32": ["f32 f32"] * 6 + ["i8 f32", "i4 f32", "f16 f32"],
    "f64": ["f64 f64"],
    "f16": ["f16 f32", "f16 f16", "i8 f16"],
    "bf16": ["bf16 f32", "bf16 bf16"],
    "i8": ["i8 i32"] * 6 + ["i4 i32", "i8 i8", "i8 i16", "i16 i32"],
    "i16": ["i16 i32", "i16 i32", "i8 i32", "i16 i16"],
    "i32": ["i32 i32", "i8 i32"],
}
LARGEST_CONSTANT = 20_000


class Kernels(Mixed):
    """A subclass gives the first shape, and the steps that it is about."""

    most_elements = 40_000
    zero_chance = 0.002
    elements = ("f32",) * 9 + ("i8",) * 4 + ("i16", "i16", "f16", "f16", "bf16", "f64", "i32")

    def __init__(self, seed, strict):
        super().__init__(seed, strict)
        self.dynamism = self.random.choice([0, 0, 0, 0, 0.3, 1])
        self.most_products = self.random.choice([200_000] * 7 + [2_000_000])
        # NaNs and infinities show a lane that is padded with zeros, but blunt the bounds.
        self.is_wild = self.chance(0.1)

    def size(self):
        return 0 if self.chance(self.zero_chance) else self.random.choice(EXTENTS)

    def size_within(self, work):
        return min(self.size(), max(self.most_products // max(work, 1), 1))

    def data(self, shape, element, may_be_constant=True):
        array = draw(self.numbers, shape, element, element in FLOATS and not self.is_wild)
        may_be_constant &= 0 < array.size <= LARGEST_CONSTANT and element != "i4"
        if may_be_constant and self.chance(0.3):
            text = f'arith.constant dense<"0x{array.tobytes().hex()}"> : RESULT'
            return self.emit(array, [False] * array.ndim, text)
        return self.argument(array, self.hide(shape))

    def first(self):
        while math.prod(shape := self.shape()) > self.most_elements:
            pass
        return self.data(shape, self.random.choice(self.elements), may_be_constant=False)

    def step(self):
        x = self.values[-1]
        for _ in range(8 if x.array.size <= self.most_elements else 0):
            if result := self.random.choice(self.steps())(x):
                self.values.append(result)
                return

    def factor(self, body, value, element):
        """Widens with either sign, perhaps from half a byte, and perhaps takes off a zero point."""
        if value.element == "i8" and self.chance(0.15):
            name, number = self.random.choice([("andi", 15), ("shrui", 4), ("shrsi", 4)])
            value = body.op(name, value, body.constant(number, "i8"))
        is_integer, value = value.element not in FLOATS, body.convert(value, element)
        if is_integer and self.chance(0.2):
            zero = body.constant(self.random.choice([8, 3, -7, 128]), element)
            return body.op("subf" if element in FLOATS else "subi", value, zero)
        return value

    def sum_products(self, x, left, right, result, extents):
        """`left` has the indices of `x`. The others list loops."""
        weight, element = self.random.choice(PRODUCTS[x.element]).split()
        inputs = [x, self.data([extents[loop] for loop in right], weight)]
        maps, kind = [left, dims(right)], "f" if element in FLOATS else "i"
        if self.chance(0.5 if weight not in FLOATS and kind == "f" else 0.05):
            maps.append(dims(scaled := self.subset(right)))
            inputs.append(self.data([extents[loop] for loop in scaled], element))
        body, (a, b, *scales) = self.start_body(inputs)
        a, b = self.factor(body, a, element), self.factor(body, b, element)
        for scale in scales:
            b = body.op(f"mul{kind}", b, scale)
        init = self.init([extents[loop] for loop in result], DTYPE_OF[element])
        product = body.op(f"mul{kind}", *self.shuffled([a, b]))
        total = body.op(f"add{kind}", *self.shuffled([as_value(f"%a{len(inputs)}", init), product]))
        maps.append(dims(result))
        return self.then(self.structured(len(extents), inputs, [init], maps, body, [total]))

    def then(self, x):
        """What may follow a sum."""
        if self.chance(0.5) or x.rank == 0:
            return x
        if self.chance(0.4):
            return self.elementwise(x, keeps_type=self.chance(0.6))
        dim, kind = self.random.randrange(x.rank), "f" if x.element in FLOATS else "i"
        inputs, every = [x, self.data([x.shape[dim]], x.element)], dims(range(x.rank))
        body, values = self.start_body(inputs)
        biased, zero = body.op(f"add{kind}", *values), body.constant(0, x.element)
        result = body.op("maximumf" if kind == "f" else "maxsi", biased, zero)
        init = self.empty(x.shape, x.dynamic, x.dtype)
        return self.structured(x.rank, inputs, [init], [every, dims([dim]), every], body, [result])

    def as_factor(self, x):
        """Tame data keeps a sum exact, and the ops that tame it are fused into the factor."""
        return x if self.is_wild else self.small(x)

    def contract(self, x, depth=None):
        """With `depth`, sums along that dimension of `x`, whose values then stay as they are."""
        if x.rank == 0 or x.element not in PRODUCTS:
            return None
        if depth is not None:
            reduced = [depth]
        elif self.chance(0.5):
            x, reduced = self.as_factor(x), [x.rank - 1]
        else:
            x, reduced = self.as_factor(x), self.shuffled(range(x.rank))[: 1 + self.chance(0.3)]
        kept, extents = [dim for dim in range(x.rank) if dim not in reduced], list(x.shape)
        columns = range(x.rank, x.rank + self.random.choice([0] + [1] * 8 + [2]))
        for _ in columns:
            extents.append(self.size_within(math.prod(extents)))
        right = [*(dim for dim in kept[:-1] if self.chance(0.5)), *reduced, *columns]
        right = self.shuffled(right) if self.chance(0.5) else right
        result = self.shuffled([*kept, *columns]) if self.chance(0.2) else [*kept, *columns]
        return self.sum_products(x, dims(range(x.rank)), right, result, extents)

    def slide(self, x):
        """Pads `x`, and lays a window over one or two dimensions. Another one is the channel."""
        orders = {4: [[3, 1, 2, 0], [1, 2, 3, 0]], 3: [[2, 0, 1], [0, 1, 2]]}.get(x.rank, [])
        channel, *others = self.random.choice([*orders, *orders, self.shuffled(range(x.rank))])
        taps, step, gap = (
            self.random.choice(n) for n in ([1, 2, 3, 3, 5], [1, 1, 2], [1, 1, 1, 2])
        )
        sliding, reach = others[:2], (taps - 1) * gap + 1
        if self.chance(0.6) or any(x.shape[dim] < reach for dim in sliding):
            x = self.pad(x, [[reach // 2 * (dim in sliding) for dim in range(x.rank)]] * 2)
        indices, extents = dims(range(x.rank)), list(x.shape)
        for dim in sliding:
            if x.shape[dim] >= reach:
                indices[dim] = f"d{dim} * {step} + d{len(extents)} * {gap}"
                extents[dim] = (x.shape[dim] - reach) // step + 1
                extents.append(taps)
        return x, indices, extents, channel, others[2:]

    def convolve(self, x):
        if x.rank < 2 or x.element not in PRODUCTS:
            return None
        x, indices, extents, channel, batches = self.slide(self.as_factor(x))
        groups = [dim for dim in batches if self.chance(0.3)]
        right, result = [*groups, *range(x.rank, len(extents)), channel], list(range(x.rank))
        # Otherwise it is depthwise, or one filter for all channels.
        if self.chance(0.7):
            right.append(len(extents))
            result[channel] = len(extents)
            extents.append(self.size_within(math.prod(extents)))
        elif self.chance(0.3):
            right.remove(channel)
        right = self.shuffled(right) if self.chance(0.5) else right
        return self.sum_products(x, indices, right, result, extents)

    def pool(self, x):
        if x.rank < 2 or x.element not in PRODUCTS:
            return None
        x, indices, extents, *_ = self.slide(x)
        taps, loops = extents[x.rank :], range(len(extents))
        inputs = [x, self.empty(taps, [False] * len(taps), x.dtype)]
        body, (term, _) = self.start_body(inputs)
        init = self.init(extents[: x.rank], x.dtype)
        total = body.accumulate(Value("%a2", x.element), term, math.prod(taps), in_order=False)
        maps = [indices, dims(loops[x.rank :]), dims(loops[: x.rank])]
        return self.structured(len(loops), inputs, [init], maps, body, [total])

    def softmax(self, x, dim=None):
        if x.rank == 0 or x.element not in ("f32", "f64") or x.array.size == 0:
            return None
        dim = self.random.choice([x.rank - 1] * 2 + list(range(x.rank))) if dim is None else dim
        x, init = self.as_factor(x), self.empty(x.shape, x.dynamic, x.dtype)
        operands = f"ins({x.name} : {x.type}) outs({init.name} : {init.type})"
        text = f"linalg.softmax dimension({dim}) {operands} -> RESULT"
        return self.emit(unknown(x.shape, x.element), x.dynamic, text)

    def attend(self, x):
        scores = self.contract(self.as_factor(x), depth=x.rank - 1)
        weights = scores and self.softmax(scores, scores.rank - 1)
        return self.contract(weights, depth=weights.rank - 1) if weights else scores

    def normalize(self, x):
        """Combines each element with what its row or column reduces to."""
        if x.rank == 0 or x.element not in PRODUCTS:
            return None
        dim = x.rank - 1 if self.chance(0.7) else self.random.randrange(x.rank)
        every, kept = dims(range(x.rank)), [d for d in range(x.rank) if d != dim]
        body, [term] = self.start_body([x])
        total = body.accumulate(Value("%a1", x.element), term, x.shape[dim], in_order=False)
        init = self.init([x.shape[d] for d in kept], x.dtype)
        inputs = [x, self.structured(x.rank, [x], [init], [every, dims(kept)], body, [total])]
        body, values = self.start_body(inputs)
        init, maps = self.empty(x.shape, x.dynamic, x.dtype), [every, dims(kept), every]
        return self.structured(x.rank, inputs, [init], maps, body, [body.of(values, x.element)])

    def search(self, x):
        return self.argmax(x) if x.element in PRODUCTS and x.element != "bf16" else None


class Products(Kernels):
    def shape(self):
        shape = [self.size() for _ in range(self.random.choice([1, 2, 2, 2, 2, 3, 3, 4]))]
        shape[self.random.randrange(len(shape))] *= self.random.choice([1, 1, 1, 5, 9])
        return shape

    def steps(self):
        return [self.contract] * 5 + [self.named]


class Windows(Kernels):
    def shape(self):
        batch = [self.random.choice([1, 1, 2, 3])] * self.chance(0.7)
        return batch + [self.size() for _ in range(self.random.choice([2, 3, 3, 3]))]

    def steps(self):
        return [self.convolve] * 5 + [self.pool, self.pool, self.named]


class Bands(Products):
    elements = ("f32",) * 8 + ("f64", "f16", "i32")

    def steps(self):
        return [self.softmax, self.attend, self.attend, self.normalize, self.normalize]


class Streams(Kernels):
    def shape(self):
        shape = [self.size() for _ in range(self.random.choice([1, 2, 2, 2, 3]))]
        shape[self.random.randrange(len(shape))] *= self.random.choice([1, 1, 7, 60, 500])
        return shape

    def steps(self):
        steps = [self.reduce, self.search, self.transpose] * 2
        return [*steps, self.scan, self.elementwise, self.cast, self.pack, self.gather]
