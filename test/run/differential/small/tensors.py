"""The ops of the tensor dialect: views, updates, and tensors that change their size."""

import itertools
import math
from dataclasses import dataclass

from support.tensor_builder import listed

from .scalars import binary, convert, mix
from .values import INDEX, Type, Value, declared, scalar, types_of
from .writer import MOST_ELEMENTS, rule


@dataclass(frozen=True)
class Window:
    """Each offset, size and stride is a number or a value. `kept` omits some sizes of 1."""

    offsets: list
    sizes: list
    strides: list
    kept: list
    type: Type

    def __str__(self):
        return f"[{listed(self.offsets)}] [{listed(self.sizes)}] [{listed(self.strides)}]"


def has_elements(type):
    return type.size > 0


def has_dimensions(type):
    return type.rank > 0 and type.size > 0


def window_at(w, whole, box, kept):
    """A window of the sizes of `box` somewhere in `whole`."""
    offsets, strides = [], []
    for room, size in zip(whole.shape, box.shape, strict=True):
        stride = w.choice([n for n in (1, 1, 1, 1, 2, 3) if (size - 1) * n < room and n <= room])
        offsets.append(w.position(room - 1 - max(size - 1, 0) * stride, may_be_number=True))
        strides.append(w.symbol(stride) if w.chance(0.08) else stride)
    return Window(offsets, w.sizes(box), strides, kept, box.pick(kept))


def window(w, whole):
    def make():
        shape = [
            w.choice([n, n, 1, w.between(1, n), max(n - 1, w.chance(0.9))]) for n in whole.shape
        ]
        dynamic = [
            w.chance(0.85) if hide and size == room else w.chance(w.dynamism / 2) or not size
            for size, room, hide in zip(shape, whole.shape, whole.dynamic, strict=True)
        ]
        box, dropping = (
            whole.shaped([int(size) for size in shape], dynamic),
            w.choice([0, 0.5, 0.5, 1]),
        )
        kept = [d for d, size in enumerate(box.static_shape) if size != 1 or not w.chance(dropping)]
        return window_at(w, whole, box, kept)

    return w.recall(("window", whole.kind, whole.element, whole.shape), make, 0.4)


def with_units(part, kept, rank):
    """The type of this rank whose dimensions `kept` are those of `part`."""
    sizes, hidden = (dict(zip(kept, each, strict=True)) for each in (part.shape, part.dynamic))
    return part.shaped(
        [sizes.get(d, 1) for d in range(rank)], [hidden.get(d, False) for d in range(rank)]
    )


def moved(w, whole, place):
    """A window of the same sizes, which may overlap this one."""
    return window_at(w, whole, with_units(place.type, place.kept, whole.rank), place.kept)


def take(w, x, place):
    return w.emit(place.type, f"tensor.extract_slice {x}{place} : {x.type} to RESULT")


def put(w, part, x, place):
    return w.define(x.type, f"tensor.insert_slice {part} into {x}{place} : {part.type} into RESULT")


@rule(updates=4, views=5, slices=3)
def extract_slice(w):
    x = w.some("tensor", has_dimensions)
    return bool(x) and w.show(take(w, x, window(w, x.type)))


@rule(updates=4, views=3, slices=2)
def insert_slice(w):
    if not (x := w.some("tensor", has_dimensions)):
        return False
    place = window(w, x.type)
    part = take(w, w.get(x.type), moved(w, x.type, place)) if w.chance(0.3) else w.get(place.type)
    return put(w, part, x, place)


@rule(updates=2, views=3, slices=2)
def embed(w):
    """Puts a tensor into a larger one, which may have further dimensions."""
    if not (part := w.some("tensor", lambda type: has_elements(type) and type.rank < 4)):
        return False
    rank = min(part.type.rank + w.choice([0, 1, 1, 2]), 4) or 1
    kept = sorted(w.shuffled(range(rank))[: part.type.rank])
    box = with_units(part.type, kept, rank)
    shape = [size + w.choice([0, 0, 1, 3]) for size in box.shape]
    if math.prod(shape) > MOST_ELEMENTS:
        return False
    dynamic = [hide and w.chance(0.8) for hide in box.dynamic]
    x = w.get(box.shaped(shape, dynamic))
    return put(w, part, x, window_at(w, x.type, box, kept))


@rule(updates=6, views=2, slices=3)
def rework(w):
    """Takes a slice, applies further steps, and puts a result back there or nearby."""
    if not (x := w.some("tensor", has_dimensions)) or len(w.label) > 3:
        return False
    place = window(w, x.type)
    w.show(take(w, x, place))
    for _ in range(w.choice([1, 1, 2])):
        w.step(w.choice(["updates", "updates", None]))
    target = x if w.chance(0.8) else w.get(x.type)
    return put(w, w.get(place.type), target, place if w.chance(0.75) else moved(w, x.type, place))


@rule(updates=2, views=1)
def tiles(w):
    """Each trip of an `scf.forall` makes one tile of each result."""
    if not (x := w.some("tensor", has_dimensions)) or w.depth > 1:
        return False
    whole, dims = x.type, w.subset(range(x.type.rank), 1)[:2]
    inits = [x] + [w.get(whole) for _ in range(w.chance(0.25))]
    shape, dynamic = list(whole.shape), list(whole.dynamic)
    for dim in dims:
        shape[dim] = w.choice([n for n in range(1, shape[dim] + 1) if shape[dim] % n == 0])
        dynamic[dim] = False
    counters = {dim: w.value(INDEX, span=(0, whole.shape[dim] - shape[dim])) for dim in dims}
    ends = listed(w.sizes(whole.pick(dims)))
    head = f"({listed(counters.values())}) = ({listed([0] * len(dims))}) to ({ends})"
    shared = [w.value(whole) for _ in inits]
    outs = listed(f"{inner} = {init}" for inner, init in zip(shared, inits, strict=True))
    text = f"scf.forall {head} step ({listed(shape[dim] for dim in dims)}) shared_outs({outs})"
    results = w.begin([whole] * len(inits), f"{text} -> ({types_of(inits)}) {{")
    with w.scope(*counters.values(), is_parallel=True):
        box = whole.shaped(shape, dynamic)
        kept = [d for d, size in enumerate(box.static_shape) if size != 1 or w.chance(0.6)]
        offsets = [counters.get(dim, 0) for dim in range(whole.rank)]
        place = Window(offsets, w.sizes(box), [1] * whole.rank, kept, box.pick(kept))
        w.show(*(take(w, inner if w.chance(0.8) else w.get(whole), place) for inner in shared))
        w.steps((0, 1, 1, 1, 2))
        inserts = " ".join(
            f"tensor.parallel_insert_slice {w.get(place.type)} into {inner}{place}"
            f" : {place.type} into {whole}"
            for inner in shared
        )
        w.leave(f"scf.forall.in_parallel {{ {inserts} }}")
    w.write("}")
    return w.show(*results)


@rule(updates=3, views=3)
def extract(w):
    x = w.some("tensor", has_elements)
    return bool(x) and w.define(
        scalar(x.type.element), f"tensor.extract {x}[{w.place(x.type)}] : {x.type}"
    )


def element_for(w, type):
    """A scalar that often differs from trip to trip."""
    counters = [value for value in w.visible if value.span]
    if counters and w.chance(0.4):
        return convert(w, w.choice(counters), type.element)
    return w.get(scalar(type.element))


@rule(updates=7, views=2)
def insert(w):
    if not (x := w.some("tensor", has_elements)):
        return False
    value = element_for(w, x.type)
    if w.chance(0.4):
        old = w.emit(value.type, f"tensor.extract {w.get(x.type)}[{w.place(x.type)}] : {x.type}")
        value = mix(w, [old, value])
    return w.define(x.type, f"tensor.insert {value} into {x}[{w.place(x.type)}] : RESULT")


@rule(updates=1, views=3)
def cast(w):
    x = w.some("tensor")
    dynamic = [w.chance(0.5) or not size for size in x.type.shape]
    type = x.type.shaped(x.type.shape, dynamic)
    if w.chance(0.9):
        return w.show(w.cast(x, type))
    unranked = f"tensor<*x{type.element}>"
    w.write(f"{(name := w.name())} = tensor.cast {x.typed} to {unranked}")
    w.define(INDEX, f"tensor.rank {name} : {unranked}")
    return w.define(type, f"tensor.cast {name} : {unranked} to RESULT")


def collapsed(w, type):
    """Groups of dimensions, and the type that has one dimension for each."""
    cuts = [0, *w.subset(range(1, type.rank))[: type.rank - 2], type.rank]
    groups = [list(range(*pair)) for pair in itertools.pairwise(cuts)]
    if type.size == 1 and not any(type.dynamic) and w.chance(0.5):
        groups = []
    parts = [type.pick(group) for group in groups]
    return groups, type.shaped([part.size for part in parts], [any(p.dynamic) for p in parts])


def expanded(w, type):
    groups, shape, dynamic = [], [], []
    for size, hide in zip(type.shape, type.dynamic, strict=True):
        factors = [size]
        if len(shape) < 3 and w.chance(0.6):
            inner = w.choice([n for n in range(1, size + 1) if size % n == 0])
            factors = [size // inner, inner]
        groups.append(list(range(len(shape), len(shape) + len(factors))))
        shape += factors
        dynamic += w.shuffled([hide, hide and w.chance(0.3)][: len(factors)])
    return groups, type.shaped(shape or [1], dynamic)


@rule(updates=1, views=4)
def collapse(w):
    if not (x := w.some("tensor", lambda type: type.rank > 1)):
        return False
    groups, type = collapsed(w, x.type)
    return w.define(type, f"tensor.collapse_shape {x} {groups} : {x.type} into RESULT")


@rule(updates=1, views=4)
def expand(w):
    if not (x := w.some("tensor", lambda type: has_elements(type) and type.rank < 4)):
        return False
    groups, type = expanded(w, x.type)
    if type.rank == x.type.rank:
        return False
    head = f"tensor.expand_shape {x} {groups} output_shape [{listed(w.sizes(type))}]"
    return w.define(type, f"{head} : {x.type} into RESULT")


def factored(w, size):
    shape = []
    for _ in range(w.choice([0, 1, 1, 2])):
        shape.append(w.choice([n for n in range(1, size + 1) if size % n == 0]))
        size //= shape[-1]
    return [*shape, size]


@rule(updates=1, views=2)
def reshape(w):
    if not (x := w.some("tensor", has_elements)):
        return False
    shape = x.type.shape if x.type.rank and w.chance(0.2) else factored(w, x.type.size)
    type = x.type.shaped(shape, w.hide(shape))
    sizes = [size if isinstance(size, Value) else w.constant(INDEX, size) for size in w.sizes(type)]
    kind = Type("tensor", "index").shaped([type.rank])
    sizes = w.emit(kind, f"tensor.from_elements {listed(sizes)} : RESULT")
    return w.define(type, f"tensor.reshape {x}({sizes}) : ({x.type}, {kind}) -> RESULT")


def with_elements(w, type, head, tail, varies):
    """A `tensor.generate` or a `tensor.pad`, with its region."""
    indices = [w.value(INDEX, span=(0, max(size - 1, 0))) for size in type.shape]
    value = w.get(scalar(type.element))
    [result] = w.begin([type], f"{head} ^bb0({declared(indices)}):")
    with w.scope(*indices, is_parallel=True):
        if varies and w.chance(0.5) and (source := w.some("tensor", has_elements)):
            text = f"tensor.extract {source}[{w.place(source.type)}] : {source.type}"
            value = mix(w, [value, w.emit(scalar(source.type.element), text)])
        elif varies:
            value = mix(w, [value, *indices[-2:]])
        w.leave(f"tensor.yield {value.typed}")
    w.write(tail)
    return w.show(result)


@rule(updates=1, views=5)
def pad(w):
    """A negative amount cuts elements off."""
    if not (x := w.some("tensor", lambda type: has_dimensions(type) and type.size < 50)):
        return False
    amounts = w.choice([[0], [0, 0, 1, 2], [0, 0, 1, 2], [0, 1, -1], [1, -1]])
    low, high, shape, dynamic = [], [], [], []
    for size, hide in zip(x.type.shape, x.type.dynamic, strict=True):
        pair = [w.choice(amounts), w.choice(amounts)]
        pair = pair if size + sum(min(n, 0) for n in pair) > 0 else [0, 0]
        shape.append(size + sum(pair))
        pair = [w.symbol(n) if w.chance(0.1) else n for n in pair]
        dynamic.append(hide or any(isinstance(n, Value) for n in pair))
        low.append(pair[0])
        high.append(pair[1])
    type = x.type.shaped(shape, dynamic)
    if type.size > MOST_ELEMENTS:
        return False
    head = f"tensor.pad {x} {'nofold ' * w.chance(0.1)}low[{listed(low)}] high[{listed(high)}] {{"
    return with_elements(w, type, head, f"}} : {x.type} to {type}", varies=w.chance(0.2))


@rule(updates=1, views=2)
def generate(w):
    type = w.some("tensor").type
    return with_elements(
        w, type, f"tensor.generate {w.dynamic_sizes(type)} {{", f"}} : {type}", True
    )


@rule(updates=1, views=3)
def concat(w):
    if not (x := w.some("tensor", lambda type: type.rank and type.size < 50)):
        return False
    dim, parts = w.between(0, x.type.rank - 1), [x]
    for _ in range(w.choice([0, 1, 1, 1, 2])):
        shape = list(x.type.shape)
        shape[dim] = w.choice([shape[dim], shape[dim], 1, 2])
        parts.append(w.get(x.type.shaped(shape, w.hide(shape))))
    parts, shape = w.shuffled(parts), list(x.type.shape)
    shape[dim] = sum(part.type.shape[dim] for part in parts)
    dynamic = [any(part.type.dynamic[d] for part in parts) for d in range(len(shape))]
    text = f"tensor.concat dim({dim}) {listed(parts)} : ({types_of(parts)}) -> RESULT"
    return w.define(x.type.shaped(shape, dynamic), text)


@rule(views=2)
def from_scalars(w):
    type = w.usual if w.chance(0.6) else w.new_type("tensor")
    if type.size > 6 or any(type.dynamic) or w.chance(0.3):
        return w.show(w.splat(element_for(w, type), type))
    elements = listed([element_for(w, type) for _ in range(type.size)])
    return w.define(type, f"tensor.from_elements {elements} : RESULT")


@rule(views=2)
def measure(w):
    if not (x := w.some("tensor", lambda type: type.rank)):
        return False
    if w.chance(0.1):
        return w.define(INDEX, f"tensor.rank {x.typed}")
    return w.define(INDEX, f"tensor.dim {x}, {w.position(x.type.rank - 1)} : {x.type}")


@rule(updates=1, views=1)
def gather_or_scatter(w):
    if not (x := w.some("tensor", lambda type: has_dimensions(type) and not any(type.dynamic))):
        return False
    dims = w.subset(range(x.type.rank), 1)
    cells = w.shuffled(list(itertools.product(*(range(x.type.shape[dim]) for dim in dims))))[:3]
    kind = Type("tensor", w.choice("i32 i64")).shaped([len(cells), len(dims)])
    cells = [[n + 9 * (w.errs() and not w.depth) for n in cell] for cell in cells]
    if w.chance(0.5) and not w.recklessness:
        at = w.emit(kind, f"arith.constant dense<{cells}> : RESULT")
    else:
        at = w.argument(kind, cells)
    rest = [1 if dim in dims else size for dim, size in enumerate(x.type.shape)]
    if w.chance(0.5):
        rest = [size for dim, size in enumerate(rest) if dim not in dims]
    slices = x.type.shaped([len(cells), *rest])
    if w.chance(0.5):
        text = f"tensor.gather {x}[{at}] gather_dims({dims}) : ({x.type}, {kind}) -> RESULT"
        # Only an element that is needed must be checked.
        w.needed += [result := w.define(slices, text)] * (w.has_mistake and not w.depth)
        return result
    text = f"tensor.scatter {w.get(slices)} into {x}[{at}] scatter_dims({dims}) unique"
    return w.define(x.type, f"{text} : ({slices}, {x.type}, {kind}) -> RESULT")


@rule(updates=1, views=1)
def copy(w):
    x = w.some("tensor")
    if w.chance(0.5):
        twin = w.emit(x.type, f"bufferization.alloc_tensor() copy({x}) : RESULT")
        if w.chance(0.8):
            return w.show(twin)
        w.show(mix(w, [twin, x]))
        return w.write(f"bufferization.dealloc_tensor {twin.typed}")
    target = w.emit(x.type, f"bufferization.alloc_tensor({w.dynamic_sizes(x.type)}) : RESULT")
    text = f"bufferization.materialize_in_destination {x} in {target}"
    return w.define(x.type, f"{text} : ({x.type}, {x.type}) -> RESULT")


@rule(ragged=1)
def ragged(w):
    """Ops on a tensor whose size differs from trip to trip, or from branch to branch."""
    x, kind = w.some("ragged"), w.choice("grow grow cut cut update update double read")
    element, one = scalar(x.type.element), w.constant(INDEX, 1)
    size = w.dim(x, 0)
    last = binary(w, "subi", size, one)
    if kind == "grow":
        parts = w.shuffled([x, w.get(w.new_type("tensor", 1, element.element))])
        w.define(x.type, f"tensor.concat dim(0) {listed(parts)} : ({types_of(parts)}) -> RESULT")
    elif kind == "cut":
        rest = binary(w, "maxsi", last, one)
        start = binary(w, "subi", size, rest) if w.chance(0.5) else 0
        w.define(x.type, f"tensor.extract_slice {x}[{start}] [{rest}] [1] : RESULT to RESULT")
    elif kind == "update":
        w.define(x.type, f"tensor.insert {element_for(w, x.type)} into {x}[{last}] : RESULT")
    elif kind == "double":
        w.show(binary(w, "addf" if element.is_float else "addi", x, x))
    else:
        w.define(element, f"tensor.extract {x}[{last}] : {x.type}")
