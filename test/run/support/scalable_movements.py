"""Random chains of movement ops on vectors with one scalable dimension."""

import math

import numpy as np

from support.scalable_builder import DTYPES, Dim

MAX_LANES = 72
BASES = [1, 2, 2, 3, 4, 4, 4, 5, 6, 8, 8, 12, 16]
ELEMENTS = [*DTYPES, "i32", "f32", "f32", "i16"]


def lanes(shape):
    return math.prod(dim.size for dim in shape)


def scales(shape):
    return any(dim.scales for dim in shape)


def random_shape(p, rank=None, position=None, limit=MAX_LANES // 2):
    rank = rank or p.between(1, 3)
    position = p.between(0, rank - 1) if position is None else position
    while True:
        shape = [Dim(p.pick([1, 2, 2, 3, 3, 4, 4, 5])) for _ in range(rank)]
        shape[position] = Dim(p.pick(BASES), True)
        if lanes(shape) <= limit:
            return tuple(shape)


def reshape(p, x):
    rank = p.between(1, 4)
    sizes, rest = [], lanes(x.shape)
    for _ in range(rank - 1):
        sizes.append(p.pick([size for size in range(1, rest + 1) if rest % size == 0]))
        rest //= sizes[-1]
    sizes = p.rng.permutation([*sizes, rest]).tolist()
    position = p.between(0, rank - 1) if scales(x.shape) else None
    shape = [Dim(size, dim == position) for dim, size in enumerate(sizes)]
    return p.op(f"vector.shape_cast {x} : {x.type} to $T", shape, x.element, np.ravel, x)


def transpose(p, x):
    order = p.rng.permutation(len(x.shape)).tolist()
    text = f"vector.transpose {x}, {order} : {x.type} to $T"
    return p.op(text, [x.shape[dim] for dim in order], x.element, lambda a: a.transpose(order), x)


def broadcast(p, x):
    shape = [Dim(p.between(1, 3)) if dim == Dim(1) else dim for dim in x.shape]
    shape = [Dim(p.between(1, 3))] * p.between(0 if x.shape else 1, 1) + shape
    if not scales(shape):
        units = [dim + len(shape) - len(x.shape) for dim, d in enumerate(x.shape) if d == Dim(1)]
        if not units or p.between(0, 1):
            shape, units = [Dim(1), *shape], [0]
        shape[p.pick(units)] = Dim(p.pick(BASES[:9]), True)
    if lanes(shape) > MAX_LANES or len(shape) > 5:
        return None

    def compute(vscale):
        return np.broadcast_to(x.data[vscale], [dim.at(vscale) for dim in shape])

    return p.op(f"vector.broadcast {x} : {x.type} to $T", shape, x.element, compute)


def position_in(p, shape):
    """A position in the first dimensions: its text, and its indices."""
    words, places = [], []
    for dim in shape[: p.between(1, len(shape))]:
        place = p.between(0, dim.size - 1)
        style = p.pick(["static", "static", "static", "hidden", "from the end"])
        if style == "from the end":
            value = p.size(dim, -1 - place)
        else:
            value = p.hidden(place) if style == "hidden" else p.constant(place)
        words.append(str(place if style == "static" else value))
        places.append(value)
    return f"[{', '.join(words)}]", places


def extract(p, x):
    text, places = position_in(p, x.shape)
    text = f"vector.extract {x}{text} : $T from {x.type}"
    return p.op(text, x.shape[len(places) :], x.element, lambda a, *at: a[at], x, *places)


def replaced(whole, where, part):
    whole = whole.copy()
    whole[where] = part
    return whole


def insert(p, x):
    text, places = position_in(p, x.shape)
    part = p.load(x.shape[len(places) :], x.element)
    text = f"vector.insert {part}, {x}{text} : {part.type} into $T"
    return p.op(text, x.shape, x.element, lambda a, b, *at: replaced(a, at, b), x, part, *places)


def random_box(p, shape):
    box = [dim if dim.scales else Dim(p.between(1, dim.size)) for dim in shape]
    offsets = [p.between(0, dim.size - part.size) for dim, part in zip(shape, box, strict=True)]
    where = tuple(
        slice(None) if dim.scales else slice(start, start + dim.size)
        for start, dim in zip(offsets, box, strict=True)
    )
    return box, offsets, where


def extract_slice(p, x):
    box, offsets, where = random_box(p, x.shape)
    sizes = [dim.size for dim in box]
    layout = f"offsets = {offsets}, sizes = {sizes}, strides = {[1] * len(box)}"
    text = f"vector.extract_strided_slice {x} {{{layout}}} : {x.type} to $T"
    return p.op(text, box, x.element, lambda a: a[where], x)


def insert_slice(p, x):
    leading = [p.between(0, dim.size - 1) for dim in x.shape[: p.between(0, len(x.shape) - 1)]]
    box, offsets, where = random_box(p, x.shape[len(leading) :])
    part = p.load(box, x.element)
    layout = f"offsets = {leading + offsets}, strides = {[1] * len(box)}"
    text = f"vector.insert_strided_slice {part}, {x} {{{layout}}} : {part.type} into $T"
    return p.op(text, x.shape, x.element, lambda a, b: replaced(a, (*leading, *where), b), x, part)


def interleave(p, x):
    if 2 * lanes(x.shape) > MAX_LANES:
        return None
    y = p.pick([x, p.load(x.shape, x.element), p.load(x.shape, x.element)])
    shape = (*x.shape[:-1], Dim(2 * x.shape[-1].size, x.shape[-1].scales))
    text = f"vector.interleave {x}, {y} : {x.type} -> $T"
    return p.op(text, shape, x.element, lambda a, b: np.stack([a, b], -1), x, y)


def deinterleave(p, x):
    if x.shape[-1].size % 2:
        return None
    shape = (*x.shape[:-1], Dim(x.shape[-1].size // 2, x.shape[-1].scales))
    even = p.value(shape, x.element, lambda a: a[..., 0::2], x)
    odd = p.value(shape, x.element, lambda a: a[..., 1::2], x)
    p.lines.append(f"{even}, {odd} = vector.deinterleave {x} : {x.type} -> {even.type}")
    if p.between(0, 1):
        p.store(even)
    return p.pick([even, odd])


def run_of(p, x):
    """Takes or replaces a run of the flattened vector."""
    if not scales(x.shape):
        return None
    size = lanes(x.shape)
    x = p.op(f"vector.shape_cast {x} : {x.type} to $T", [Dim(size, True)], x.element, np.ravel, x)
    run = Dim(p.between(1, min(size, 8)), p.between(0, 3) > 0)
    start = run.size * p.between(0, size // run.size - 1)

    def where(vscale):
        first = Dim(start, run.scales).at(vscale)
        return slice(first, first + run.at(vscale))

    if p.between(0, 1):
        text = f"vector.scalable.extract {x}[{start}] : $T from {x.type}"
        return p.op(text, [run], x.element, lambda v: x.data[v][where(v)])
    part = p.load([run], x.element)
    text = f"vector.scalable.insert {part}, {x}[{start}] : {part.type} into $T"
    return p.op(text, x.shape, x.element, lambda v: replaced(x.data[v], where(v), part.data[v]))


def blend(p, x):
    """An elementwise op, which stands in the way of composing."""
    mask, other = p.load(x.shape, "i1"), p.load(x.shape, x.element)
    text = f"arith.select {mask}, {x}, {other} : {mask.type}, $T"
    return p.op(text, x.shape, x.element, np.where, mask, x, other)


def call(p, x):
    """Makes the value take the layout of its type."""
    name = f"@same{len(p.module.helpers)}"
    p.module.helpers.append(
        f"func.func private {name}(%x: {x.type}) -> {x.type} attributes {{no_inline}} "
        f"{{ return %x : {x.type} }}"
    )
    return p.op(f"func.call {name}({x}) : ($T) -> $T", x.shape, x.element, np.ravel, x)


def swap_in_loop(p, x):
    other, trips = p.load(x.shape, x.element), p.hidden(3)
    kept, last = (p.value(x.shape, x.element, np.ravel, each) for each in (other, x))
    i, a, b = (next(p.names) for _ in range(3))
    types = f"{x.type}, {x.type}"
    p.lines.append(
        f"{kept}, {last} = scf.for {i} = {p.constant(0)} to {trips} step {p.constant(1)} "
        f"iter_args({a} = {x}, {b} = {other}) -> ({types}) {{ scf.yield {b}, {a} : {types} }}"
    )
    return last


STEPS = [reshape] * 5 + [transpose] * 4 + [broadcast, extract, insert, extract_slice]
STEPS += [insert_slice, interleave, deinterleave, run_of, blend, call, swap_in_loop]


def add_movement(module, seed):
    p = module.add(f"movement {seed}", np.random.default_rng(seed))
    x = p.load(random_shape(p), p.pick(ELEMENTS))
    steps = p.between(2, 7)
    while steps > 0:
        step = p.pick(STEPS) if x.shape and (scales(x.shape) or p.between(0, 1)) else broadcast
        moved = step(p, x)
        steps -= moved is not None or not scales(x.shape)
        x = moved or x
        if moved and p.between(0, 7) == 0:
            p.store(x)
    p.store(x)
