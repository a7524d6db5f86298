"""Programs that update overlapping views of one buffer, through ops, loops and vectors."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from support.c_calls import strides_of
from support.tensor_builder import DTYPE_OF, listed, typed
from support.tensor_programs import dims

from .expressions import COMMON, COMPLEXES, FLOATS, Expressions, Value, draw
from .mixed import Mixed


@dataclass(frozen=True)
class View:
    name: str
    array: np.ndarray
    type: str
    element: str

    @property
    def shape(self):
        return self.array.shape


class Memrefs(Mixed):
    """All arguments are matrices in `self.memory`, so their addresses say which ones overlap."""

    def first(self):
        self.element = self.random.choice([*COMMON, "complex<f32>"])
        self.shape = [self.size(), self.size()]
        while math.prod(self.shape) > 5000 and not self.chance(0.1):
            self.shape[self.random.randrange(2)] = self.size()
        length = 5 * math.prod(size + 2 for size in self.shape)
        self.memory = draw(self.numbers, [length], self.element, self.chance(0.2))
        self.views, self.is_dense = [], self.chance(0.3)
        return self.new_argument(self.shape)

    def spelled(self, shape, dynamic, layout=""):
        sizes = "".join("?x" if hide else f"{n}x" for n, hide in zip(shape, dynamic, strict=True))
        return f"memref<{sizes}{self.element}{layout}>"

    def new_argument(self, shape):
        rows, columns = shape
        dense = [max(columns, 1), 1]
        others = [[columns + 2, 1], [1, max(rows, 1)], [2 * columns + 1, 2], [-dense[0], 1]]
        strides = self.random.choice([dense] if self.is_dense else [dense] * 2 + others)
        span = sum(max(n - 1, 0) * abs(step) for n, step in zip(shape, strides, strict=True))
        room = self.memory.size - span - 1
        start = min(self.random.choice([0, 0, 1, columns, span, span + 1, room]), room)
        start -= max(rows - 1, 0) * min(strides[0], 0)
        size = self.memory.itemsize
        array = np.ndarray(
            shape, self.memory.dtype, self.memory, start * size, [n * size for n in strides]
        )
        known = listed("?" if n < 0 or self.chance(0.5) else n for n in strides)
        layout = f", strided<[{known}], offset: ?>" * (strides != dense or self.chance(0.2))
        view = View(self.name(), array, self.spelled(shape, self.hide(shape), layout), self.element)
        self.arguments.append(view)
        self.views.append(view)
        return view

    def hidden(self, size):
        self.arguments.append(View(self.name(), np.int64(size), "index", "index"))
        return self.arguments[-1].name

    def subview(self, whole, shape):
        """Its type is whatever the verifier infers, as all offsets and strides are values."""
        steps = [
            self.random.choice([1, 1, 1, 2]) if 2 * n <= m else 1
            for n, m in zip(shape, whole.shape, strict=True)
        ]
        spans = [max(n - 1, 0) * step + (n > 0) for n, step in zip(shape, steps, strict=True)]
        starts = [
            self.random.randint(0, max(min(m - span, m - 1), 0))
            for m, span in zip(whole.shape, spans, strict=True)
        ]
        array = whole.array[
            tuple(slice(s, s + n, step) for s, n, step in zip(starts, spans, steps, strict=True))
        ]
        dynamic = self.hide(shape)
        offsets, strides = listed(map(self.position, starts)), listed(map(self.index, steps))
        window = f"[{offsets}] [{self.sizes(shape, dynamic)}] [{strides}]"
        spelled = self.spelled(shape, dynamic, ", strided<[?, ?], offset: ?>")
        name = self.scalar(f"memref.subview {whole.name}{window} : {whole.type} to {spelled}")
        return View(name, array, spelled, self.element)

    def view(self, shape):
        same = [v for v in self.views if v.shape == tuple(shape)]
        larger = [v for v in self.views if v.array.size and all(np.greater_equal(v.shape, shape))]
        if same and self.chance(0.5):
            return self.random.choice(same)
        if larger and self.chance(0.6):
            return self.subview(self.random.choice(larger), shape)
        return self.new_argument(shape)

    def some_view(self):
        shape = [self.random.choice([n, n, max(n - 1, 0), (n + 1) // 2]) for n in self.shape]
        return self.view(shape)

    def on_views(self, inputs, output, maps, loops, compute):
        body = Expressions(self, [])
        values = [Value(f"%a{n}", self.element) for n in range(len(inputs) + 1)]
        result = compute(body, values)
        lines = [*body.lines, f"linalg.yield {result.name} : {self.element}"]
        self.generic(loops, inputs, [output], maps, lines, [])

    def update(self):
        output = self.some_view()
        orders = [
            self.shuffled([0, 1]) if self.chance(0.4) else [0, 1]
            for _ in range(self.random.randint(1, 2))
        ]
        inputs = [self.view([output.shape[dim] for dim in order]) for order in orders]
        count = len(inputs) + self.chance(0.4)
        maps = [*map(dims, orders), dims([0, 1])]
        self.on_views(inputs, output, maps, 2, lambda body, v: body.of(v[:count], self.element))

    def overlap(self, output, inputs):
        return any(np.may_share_memory(output.array, view.array) for view in inputs)

    def reduce_rows(self):
        """The first value may be any float, so only strict sums keep it exactly."""
        source, dim = self.some_view(), self.random.randrange(2)
        output = self.view([1 if at == dim else size for at, size in enumerate(source.shape)])
        if self.element in COMPLEXES and not self.strict:
            return
        maps = [dims([0, 1]), ["0" if at == dim else f"d{at}" for at in range(2)]]
        self.on_views(
            [source], output, maps, 2, lambda body, v: body.accumulate(v[1], v[0], math.inf, True)
        )

    def product(self):
        output = self.some_view()
        depth = min(self.random.choice([1, 3, 8, *self.shape]), *self.shape)
        inexact = self.element in FLOATS + COMPLEXES and not self.strict
        if inexact or self.element == "index" or output.array.size * depth > self.most_products:
            return
        inputs = [self.view([output.shape[0], depth]), self.view([depth, output.shape[1]])]
        self.lines.append(f"linalg.matmul ins({typed(inputs)}) outs({typed([output])})")

    def fill_view(self):
        value = self.constant(self.random.choice([0, 1, -2]), DTYPE_OF[self.element])
        self.lines.append(
            f"linalg.fill ins({value} : {self.element}) outs({typed([self.some_view()])})"
        )

    def copy(self):
        """`memref.copy` promises nothing of views that overlap, so those go through a buffer."""
        source = self.some_view()
        target = self.view(source.shape)
        chain, kind = [source, target], self.random.choice(["alloc", "alloca"])
        if self.overlap(target, [source]) or self.chance(0.2):
            dynamic = self.hide(source.shape)
            sizes = listed(
                self.hidden(n) for n, hide in zip(source.shape, dynamic, strict=True) if hide
            )
            spelled = self.spelled(source.shape, dynamic)
            chain.insert(
                1,
                View(
                    self.scalar(f"memref.{kind}({sizes}) : {spelled}"), None, spelled, self.element
                ),
            )
        for one, other in itertools.pairwise(chain):
            if self.chance(0.5):
                self.lines.append(f"linalg.copy ins({typed([one])}) outs({typed([other])})")
            else:
                self.lines.append(
                    f"memref.copy {one.name}, {other.name} : {one.type} to {other.type}"
                )
        if len(chain) == 3 and kind == "alloc":
            self.lines.append(f"memref.dealloc {typed([chain[1]])}")

    def open_loops(self, shape, steps, parallel=False):
        """Gives the place in a nest of two loops."""
        counters, zero = [self.name(), self.name()], self.index(0)
        bounds = [
            (self.position(n), self.index(step)) for n, step in zip(shape, steps, strict=True)
        ]
        for counter, (end, step) in zip(counters, bounds, strict=True):
            if parallel and self.chance(0.6):
                self.lines.append(
                    f"scf.parallel ({counter}) = ({zero}) to ({end}) step ({step}) {{"
                )
            else:
                self.lines.append(f"scf.for {counter} = {zero} to {end} step {step} {{")
        return f"[{listed(counters)}]"

    def scalar_loops(self):
        output = self.some_view()
        inputs = [self.view(output.shape) for _ in range(self.random.randint(1, 2))]
        place = self.open_loops(output.shape, [1, 1], parallel=not self.overlap(output, inputs))
        body = self.scalars()
        values = [
            body.emit(self.element, f"memref.load {v.name}{place} : {v.type}") for v in inputs
        ]
        result = body.of(values, self.element)
        self.lines.append(f"memref.store {result.name}, {output.name}{place} : {output.type} }} }}")

    def recurrence(self):
        """Each step needs an earlier one, which the loop carries or else reads back."""
        output, body, distance = self.some_view(), self.scalars(), self.random.choice([0, 0, 1, 2])
        source, order = self.view(output.shape), self.shuffled([0, 1])
        zero, one, start = self.index(0), self.index(1), self.index(distance)
        rows, steps = (self.position(output.shape[dim]) for dim in order)
        row, step, earlier = self.name(), self.name(), Value(self.name(), self.element)
        first = body.constant(1, self.element)

        def at(view, position):
            return f"{view.name}[{listed([row, position][dim] for dim in order)}] : {view.type}"

        head = f"scf.for {step} = {start} to {steps} step {one}"
        self.lines.append(f"scf.for {row} = {zero} to {rows} step {one} {{")
        if distance:
            self.lines.append(f"{head} {{")
            back = self.scalar(f"arith.subi {step}, {start} : index")
            earlier = body.emit(self.element, f"memref.load {at(output, back)}")
        else:
            self.scalar(f"{head} iter_args({earlier.name} = {first.name}) -> {self.element} {{")
        value = body.emit(self.element, f"memref.load {at(source, step)}")
        result = body.of([value, earlier], self.element)
        self.lines.append(f"memref.store {result.name}, {at(output, step)}")
        self.lines.append(f"scf.yield {result.name} : {self.element}" * (not distance) + " } }")

    def vector_loops(self):
        """Each trip reads, writes, and may then read and write again."""
        if self.element in [*COMPLEXES, "i1"]:
            return
        output = self.some_view()
        pairs = [(self.view(output.shape), output) for _ in range(self.random.randint(1, 2))]
        tile = [self.random.choice([1, 1, 2, 3]), self.random.choice([1, 2, 4, 5, 8, 8, 16, 19])]
        place = self.open_loops(output.shape, tile)
        lanes = self.scalars(f"vector<{tile[0]}x{tile[1]}x{{}}>")
        vector, values = lanes.type(self.element), []
        inside = listed(
            str(n % size == 0).lower() for n, size in zip(output.shape, tile, strict=True)
        )
        bounds = f"{{in_bounds = [{inside}]}}"
        for source, target in pairs:
            padding = self.constant(2, DTYPE_OF[self.element])
            text = f"vector.transfer_read {source.name}{place}, {padding} {bounds}"
            values.append(lanes.emit(self.element, f"{text} : {source.type}, {vector}"))
            result = values[0] if self.chance(0.3) else lanes.of(values, self.element)
            text = f"vector.transfer_write {result.name}, {target.name}{place} {bounds}"
            self.lines.append(f"{text} : {vector}, {target.type}")
        self.lines.append("} }")

    def step(self):
        steps = [self.update, self.vector_loops, self.recurrence] * 2 + [self.reduce_rows]
        self.random.choice([*steps, self.product, self.fill_view, self.copy, self.scalar_loops])()

    def finish(self):
        return self.source([]), [view.array for view in self.arguments], []

    def behind_caller(self, source):
        """The program and its arguments for a caller that can pass only dense arrays."""
        whole, size = f"memref<{self.memory.nbytes}xi8>", self.memory.itemsize
        loose = self.spelled([0, 0], [True, True], ", strided<[?, ?], offset: ?>")
        scalars = [view for view in self.arguments if not view.array.ndim]
        self.lines, operands = [], []
        for view in self.arguments:
            if not view.array.ndim:
                operands.append(view.name)
                continue
            start = (view.array.ctypes.data - self.memory.ctypes.data) // size
            # Without a layout, the offset is zero.
            skipped = 0 if "strided" in view.type else start
            rest = self.spelled([self.memory.size - skipped], [False])
            shift = self.index(skipped * size)
            base = self.scalar(f"memref.view %bytes[{shift}][] : {whole} to {rest}")
            offset, sizes, strides = (
                listed(map(self.index, numbers))
                for numbers in ([start - skipped], view.shape, strides_of(view.array))
            )
            window = f"offset: [{offset}], sizes: [{sizes}], strides: [{strides}]"
            cast = self.scalar(f"memref.reinterpret_cast {base} to {window} : {rest} to {loose}")
            operands.append(self.scalar(f"memref.cast {cast} : {loose} to {view.type}"))
        types = listed(view.type for view in self.arguments)
        self.lines.append(f"func.call @views({listed(operands)}) : ({types}) -> ()")
        self.arguments = [View("%bytes", self.memory.view("int8"), whole, "i8"), *scalars]
        caller, arguments, _ = self.finish()
        return source.replace("@main", "private @views") + caller, arguments
