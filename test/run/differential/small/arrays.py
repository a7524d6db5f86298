"""The ops of the array dialect. Their rows may be long enough for vectors and for counting."""

import numpy as np
from support.tensor_builder import listed

from .values import INDEX, Type, types_of
from .writer import rule

LENGTHS = [0, 1, 2, 7, 16, 17, 31, 40, 64, 150]


def is_numeric(type):
    return type.element != "index" and (type.is_float or type.is_integer)


def rows(w, fits=is_numeric):
    """A tensor and one of its axes."""
    x = w.some("tensor", lambda type: type.rank > 0 and fits(type))
    if not x:
        return None, None
    axis = w.between(0, x.type.rank - 1)
    if w.chance(0.4):
        shape = [w.choice(LENGTHS) if d == axis else min(n, 3) for d, n in enumerate(x.type.shape)]
        x = w.argument(x.type.shaped(shape, w.hide([n or 1 for n in shape])))
    return x, axis


def flags(w, *names):
    return [name for name in names if w.chance(0.35)]


def numbers(values):
    return f"array<i64{': ' * bool(values)}{listed(values)}>"


def apply(w, op, operands, attributes, types):
    text = f"array.{op} {listed(operands)} {{{listed(attributes)}}} : ({types_of(operands)})"
    return w.show(*w.begin(types, f"{text} -> ({listed(types)})"))


@rule(arrays=3)
def sort(w):
    x, axis = rows(w)
    if not x:
        return False
    others = [x.type.of(w.choice("i1 i8 i64 f16 f32")) for _ in range(w.choice([0, 0, 1, 2]))]
    inputs = w.shuffled([x, *map(w.argument, others)])
    keys = w.between(1, len(inputs))
    attributes = [f"axis = {axis}", f"keys = {keys}", *flags(w, "descending")]
    attributes.append(f"unsigned_keys = {numbers(w.subset(range(keys)))}")
    return apply(w, "sort", inputs, attributes, [*(v.type for v in inputs), x.type.of("i64")])


@rule(arrays=3)
def top_k(w):
    x, axis = rows(w)
    if not x:
        return False
    shape, dynamic = list(x.type.shape), list(x.type.dynamic)
    shape[axis] = w.between(0, min(shape[axis], w.choice([3, 9, 200])))
    dynamic[axis] = w.chance(0.3) or not shape[axis]
    k = w.hidden(x.type.shape[axis] + 1) if w.errs() else w.symbol(shape[axis], INDEX.element)
    type = x.type.shaped(shape, dynamic)
    attributes = [f"axis = {axis}", *flags(w, "smallest", "is_unsigned")]
    return apply(w, "top_k", [x, k], attributes, [type, type.of("i64")])


@rule(arrays=4)
def scatter(w):
    if not (x := w.some("tensor", lambda type: is_numeric(type) and type.size > 0)):
        return False
    drops, whole = w.chance(0.4), x.type
    followed = w.subset(range(whole.rank))
    sources = [None] * w.between(0, 2) + followed
    sources = w.shuffled(sources) if w.chance(0.3) else sources
    shape = [w.size() if a is None else w.between(1, whole.shape[a] + drops) for a in sources]
    updates = w.get(whole.shaped(shape, w.hide(shape)))
    along = [sources.index(axis) if axis in followed else -1 for axis in range(whole.rank)]
    indexed = [axis for axis, dim in enumerate(along) if w.chance(0.9 if dim < 0 else 0.3)]
    indices, random = [], np.random.default_rng(w.random.getrandbits(64))
    for axis in indexed:
        sizes = [n if w.chance(0.5) else 1 for n in shape]
        room = whole.shape[axis] - (shape[along[axis]] - 1 if along[axis] >= 0 else 0)
        slack = 2 * (drops or w.errs())
        type = Type("tensor", w.choice("i8 i32 i64 index")).shaped(sizes)
        indices.append(w.argument(type, random.integers(-slack, room + slack, sizes)))
    attributes = [f"indexed = {numbers(indexed)}", f"along = {numbers(along)}"]
    attributes += ["drop"] * drops + flags(w, "is_unsigned")
    op = f"scatter {w.choice('set set add add mul max min')}"
    return apply(w, op, [x, updates, *indices], attributes, [whole])


@rule(arrays=3)
def scan(w):
    x, axis = rows(w)
    if not x:
        return False
    combiner = w.choice("add add mul max min" + " logaddexp" * x.type.is_float)
    chosen, types = flags(w, "reverse", "exclusive", "is_unsigned"), [x.type]
    if combiner in ("max", "min") and "exclusive" not in chosen and w.chance(0.5):
        types.append(x.type.of("i64"))
    return apply(w, f"scan {combiner}", [x], [f"axis = {axis}", *chosen], types)


@rule(arrays=1)
def attention(w):
    query = w.some("tensor", lambda type: type.is_float and 2 <= type.rank <= 4 and type.size > 0)
    if not query:
        return False
    type, count = query.type, w.size()
    leading = [n if w.chance(0.7) else 1 for n in type.shape[:-2]]
    if leading:
        leading[-1] = w.choice([n for n in range(1, 9) if type.shape[-3] % n == 0])
    operands = [query, *(w.get(type.shaped([*leading, count, type.shape[-1]])) for _ in range(2))]
    if w.chance(0.6):
        sizes = [n if w.chance(0.6) else 1 for n in (*type.shape[:-1], count)]
        operands.append(w.get(type.shaped(sizes).of(w.choice(["i1", type.element]))))
    return apply(
        w, "attention", operands, flags(w, "causal", "scale = 0.5", "softcap = 2.0"), [type]
    )


@rule(arrays=1)
def fft(w):
    x, axis = rows(w, lambda type: type.element in ("f32", "f64"))
    # The code for a dynamic length is slow to compile.
    if not x or (x.type.dynamic[axis] and w.chance(0.9)):
        return False
    attributes = [f"axis = {axis}", *flags(w, "inverse")]
    return apply(w, "fft", [x, w.argument(x.type)], attributes, [x.type] * 2)


@rule(arrays=1)
def threefry(w):
    if not (x := w.some("tensor", lambda type: type.element == "i32")):
        return False
    keys = [w.get(w.choice([x.type, x.type.shaped([])])) for _ in range(2)]
    return apply(w, "threefry", [*keys, x, w.get(x.type)], [], [x.type] * 2)
