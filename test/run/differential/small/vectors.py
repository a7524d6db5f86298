"""Vectors: transfers to and from tensors and memrefs, and short chains of the other ops."""

from dataclasses import dataclass

from support.tensor_builder import listed

from ..expressions import bits
from .buffers import affine_place, layout_of, target
from .scalars import binary, compare
from .tensors import element_for, factored, has_dimensions, has_elements
from .values import INDEX, affine_map, scalar, vector
from .writer import rule

MOST_LANES = 32


@dataclass(frozen=True)
class Access:
    """`dims` has, for each dimension of the vector, that of the base or None for a broadcast."""

    indices: str
    dims: list
    shape: list
    inside: list

    def attributes(self, w, rank):
        inside = [
            dim is None or (fits and w.chance(0.85))
            for dim, fits in zip(self.dims, self.inside, strict=True)
        ]
        results = ["0" if dim is None else dim for dim in self.dims]
        return (
            f"{{in_bounds = {str(inside).lower()}, permutation_map = {affine_map(rank, results)}}}"
        )

    @property
    def mask_shape(self):
        pairs = zip(self.dims, self.shape, strict=True)
        return [size for _, size in sorted(pair for pair in pairs if pair[0] is not None)]


def access(w, base):
    def make():
        rank = w.choice([base.rank, base.rank, 1, w.between(0, base.rank)])
        dims = list(range(base.rank))[-min(rank, 3) :] if rank else []
        dims = w.shuffled(range(base.rank))[: len(dims)] if w.chance(0.25) else dims
        indices, sizes, inside, lanes = [], {}, {}, 1
        for dim, room in enumerate(base.shape):
            size = w.choice([room, room, room, w.between(1, room), room + 1]) if dim in dims else 1
            sizes[dim] = size = min(size, MOST_LANES // lanes)
            lanes *= size
            inside[dim] = dim not in dims or (size <= room and w.chance(0.85))
            if inside[dim]:
                indices.append(w.position(room - size))
            else:
                indices.append(w.position(room) if w.chance(0.9) else w.symbol(-1))
        return Access(listed(indices), dims, [sizes[d] for d in dims], [inside[d] for d in dims])

    return w.recall(("access", base.shape), make, 0.7)


def mask(w, shape):
    type, roll = vector(shape, "i1"), w.random.random()
    if roll < 0.25:
        bounds = [w.choice([size, w.between(1, size)]) for size in shape]
        bounds = [0] * len(shape) if w.chance(0.1) else bounds
        return w.emit(type, f"vector.constant_mask {bounds} : RESULT")
    if roll < 0.75:
        bounds = [
            w.position(n) if w.chance(0.7) else w.symbol(w.choice([n, n + 3, -1])) for n in shape
        ]
        return w.emit(type, f"vector.create_mask {listed(bounds)} : RESULT")
    return w.get(type)


def transfer(w, place, op, attributes, types, result):
    """Writes a read or a write: bare, with a mask, or inside `vector.mask`."""
    roll, text = w.random.random(), f"{op} {attributes} : {types}"
    if roll < 0.45 and place.mask_shape and None not in place.dims:
        if result and w.chance(0.15):
            w.define(result, text)
        lanes = mask(w, place.mask_shape)
        wrapped = f"vector.mask {lanes} {{ {text} }} : {lanes.type}" + " -> RESULT" * bool(result)
        text = wrapped if roll < 0.22 else f"{op}, {lanes} {attributes} : {types}"
    return w.define(result, text) if result else w.write(text)


@rule(updates=2, transfers=8)
def read(w):
    if not (x := w.some(w.choice(w.profile.shaped), has_elements)):
        return False
    place = access(w, x.type)
    if place.dims and w.chance(0.08) and place.inside[0]:
        place = Access(place.indices, [None, *place.dims[1:]], place.shape, place.inside)
    type, padding = vector(place.shape, x.type.element), w.get(scalar(x.type.element))
    op = f"vector.transfer_read {x}[{place.indices}], {padding}"
    return transfer(w, place, op, place.attributes(w, x.type.rank), f"{x.type}, {type}", type)


@rule(updates=4, transfers=9)
def write(w):
    is_tensor = w.choice(w.profile.shaped) == "tensor"
    if not (x := w.some("tensor", has_elements) if is_tensor else target(w)):
        return False
    place = access(w, x.type)
    if (
        is_tensor
        and all(place.inside)
        and vector(place.shape, "i8").size == x.type.size
        and w.chance(0.2)
    ):
        x = w.empty(x.type) if not w.recklessness else x
    value = w.get(vector(place.shape, x.type.element))
    op = f"vector.transfer_write {value}, {x}[{place.indices}]"
    types = f"{value.type}, {x.type}"
    return transfer(w, place, op, place.attributes(w, x.type.rank), types, is_tensor and x.type)


def has_rows(type):
    return has_dimensions(type) and type.element != "i1" and layout_of(type)[-2] == 1


@rule(transfers=5)
def row(w):
    """The accesses to one row of a memref, which are given no bounds."""
    op = w.choice(
        "load store maskedload maskedstore expandload compressstore"
        " affine.vector_load affine.vector_store"
    )
    if "memref" not in w.profile.shaped:
        return False
    if not (x := target(w, has_rows) if op.endswith("store") else w.some("memref", has_rows)):
        return False
    *outer, room = x.type.shape
    type = vector([w.between(1, room)], x.type.element)
    at = listed([*(w.position(size - 1) for size in outer), w.position(room - type.size)])
    if "." in op:
        at = affine_place(w, x.type.shaped([*outer, room - type.size + 1]))
    name = op if "." in op else f"vector.{op}"
    if op.endswith("_load") or op == "load":
        return w.define(type, f"{name} {x}[{at}] : {x.type}, RESULT")
    if op.endswith("_store") or op == "store":
        return w.write(f"{name} {w.get(type)}, {x}[{at}] : {x.type}, {type}")
    lanes = mask(w, type.shape)
    text = f"{name} {x}[{at}], {lanes}, {w.get(type)} : {x.type}, {lanes.type}, {type}"
    return w.write(text) if op.endswith("store") else w.define(type, f"{text} into RESULT")


@rule(transfers=2)
def gather_or_scatter(w):
    kind, scatters = w.choice(w.profile.shaped), w.chance(0.4)
    if not (x := target(w, has_rows) if scatters and kind == "memref" else w.some(kind, has_rows)):
        return False
    *outer, room = x.type.shape
    start = w.between(0, room - 1)
    picks = w.shuffled(range(room - start))[: w.between(1, 4)]
    picks = [n + 300 * w.errs() for n in (sorted(picks) if w.chance(0.4) else picks)]
    at = listed([*(w.position(size - 1) for size in outer), w.symbol(start)])
    kind, type = (
        vector([len(picks)], w.choice("i32 i64 index")),
        vector([len(picks)], x.type.element),
    )
    if w.chance(0.4) and not w.recklessness:
        offsets = w.emit(kind, f"arith.constant dense<{picks}> : RESULT")
    else:
        offsets = w.argument(kind, picks)
    lanes = mask(w, type.shape)
    text = f"{x}[{at}][{offsets}], {lanes}, {w.get(type)} : {x.type}, {kind}, {lanes.type}, {type}"
    if not scatters:
        return w.define(type, f"vector.gather {text} into RESULT")
    if x.type.kind == "memref":
        return w.write(f"vector.scatter {text}")
    return w.define(x.type, f"vector.scatter {text} -> RESULT")


def ranked(w, fits=lambda type: True):
    return w.some("vector", lambda type: type.rank and type.size <= MOST_LANES and fits(type))


def lane(w, size, is_last):
    return w.position(size - 1) if is_last and w.chance(0.25) else w.between(0, size - 1)


def sublanes(w, x):
    """A position in `x`, and the type of what lies there."""

    def make():
        depth = w.between(1, x.type.rank)
        at = listed([lane(w, size, w.chance(0.5)) for size in x.type.shape[:depth]])
        return at, x.type.shape[depth:]

    at, rest = w.recall(("lanes", x.type.shape), make, 0.4)
    return at, x.type.shaped(rest) if rest else scalar(x.type.element)


@rule(vectors=6)
def extract_or_insert(w):
    if not (x := ranked(w)):
        return False
    at, type = sublanes(w, x)
    if w.chance(0.55):
        return w.define(type, f"vector.extract {x}[{at}] : RESULT from {x.type}")
    return w.define(x.type, f"vector.insert {w.get(type)}, {x}[{at}] : {type} into RESULT")


@rule(vectors=8)
def move(w):
    op = w.choice("broadcast broadcast shape_cast transpose")
    x = w.some(w.choice("scalar vector")) if op == "broadcast" and w.chance(0.6) else ranked(w)
    if not x:
        return False
    if op == "transpose":
        order = w.shuffled(range(x.type.rank))
        return w.define(x.type.pick(order), f"vector.transpose {x}, {order} : {x.type} to RESULT")
    if op == "shape_cast":
        shape = factored(w, x.type.size)
    else:
        shape = [w.size() if size == 1 else size for size in (*[1] * w.chance(0.7), *x.type.shape)]
    type = vector(shape, x.type.element)
    return type.size <= MOST_LANES and w.define(type, f"vector.{op} {x.typed} to RESULT")


@rule(vectors=3)
def strided_slice(w):
    if not (x := ranked(w)):
        return False
    sizes = [w.choice([size, w.between(1, size)]) for size in x.type.shape]
    starts = [w.between(0, room - size) for room, size in zip(x.type.shape, sizes, strict=True)]
    where, type = f"offsets = {starts}, strides = {[1] * len(sizes)}", x.type.shaped(sizes)
    if w.chance(0.5):
        text = f"vector.extract_strided_slice {x} {{{where}, sizes = {sizes}}}"
        return w.define(type, f"{text} : {x.type} to RESULT")
    text = f"vector.insert_strided_slice {w.get(type)}, {x} {{{where}}}"
    return w.define(x.type, f"{text} : {type} into RESULT")


@rule(vectors=3)
def shuffle(w):
    if not (x := ranked(w, lambda type: type.size <= MOST_LANES // 2)):
        return False
    (first, *inner), (*outer, last) = x.type.shape, x.type.shape
    if w.chance(0.6):
        picks = [w.between(0, 2 * first - 1) for _ in range(w.between(1, 2 * first))]
        text = f"vector.shuffle {x}, {w.get(x.type)} {picks} : {x.type}, {x.type}"
        return w.define(x.type.shaped([len(picks), *inner]), text)
    if last % 2 or w.chance(0.4):
        text = f"vector.interleave {x}, {w.get(x.type)} : {x.type} -> RESULT"
        return w.define(x.type.shaped([*outer, 2 * last]), text)
    half = x.type.shaped([*outer, last // 2])
    return w.show(*w.begin([half, half], f"vector.deinterleave {x.typed} -> {half}"))


@rule(vectors=3)
def elements(w):
    if not (x := ranked(w, lambda type: type.size <= 6)):
        return False
    element, parts = scalar(x.type.element), []
    if w.chance(0.6):
        parts = w.begin([element] * x.type.size, f"vector.to_elements {x.typed}")
        parts = parts if w.chance(0.4) else [w.choice(parts) for _ in parts]
    parts = parts or [element_for(w, x.type) for _ in range(x.type.size)]
    if w.chance(0.3):
        return w.show(w.choice(parts))
    return w.define(x.type, f"vector.from_elements {listed(parts)} : RESULT")


@rule(vectors=2)
def masks(w):
    type = w.new_type("vector", w.between(1, 2), "index")
    if type.rank > 1 or w.chance(0.5):
        return w.show(mask(w, type.shape))
    steps = w.emit(type, "vector.step : RESULT")
    return w.show(steps if w.chance(0.3) else compare(w, steps, w.constant(type, w.between(0, 8))))


@rule(vectors=1)
def bitcast(w):
    if not (x := ranked(w, lambda type: type.is_integer and type.element not in ("index", "i1"))):
        return False
    element = w.choice("i8 i16 i32 i64")
    lanes, rest = divmod(x.type.shape[-1] * bits(x.type.element), bits(element))
    type = vector([*x.type.shape[:-1], lanes], element)
    return not rest and w.define(type, f"vector.bitcast {x.typed} to RESULT")


def combiner(w, type):
    return w.choice(
        "add maximumf minimumf" if type.is_float else "add add mul and or xor maxsi minui"
    )


def maybe_masked(w, type, text, shape):
    """Sometimes beside the same op without a mask."""
    if w.chance(0.3):
        if w.chance(0.3):
            w.define(type, text)
        lanes = mask(w, shape)
        text = f"vector.mask {lanes} {{ {text} }} : {lanes.type} -> RESULT"
    return w.define(type, text)


@rule(vectors=4)
def reduce(w):
    if not (x := ranked(w)):
        return False
    dims, kind = w.subset(range(x.type.rank), 1), combiner(w, x.type)
    rest = x.type.pick([dim for dim in range(x.type.rank) if dim not in dims])
    start = w.get(rest if rest.rank else scalar(rest.element))
    if len(dims) == 1 and rest.rank and w.chance(0.2):
        attributes = f"{{inclusive = {w.choice('true false')}, reduction_dim = {dims[0]}}}"
        text = f"vector.scan <{kind}>, {x}, {start} {attributes} : {x.type}, {rest}"
        return w.show(w.begin([x.type, rest], text)[0])
    text = f"vector.multi_reduction <{kind}>, {x}, {start} {dims} : {x.type} to RESULT"
    if x.type.rank == 1 and w.chance(0.7):
        text = (
            f"vector.reduction <{kind}>, {x}{f', {start}' * w.chance(0.5)} : {x.type} into RESULT"
        )
    return maybe_masked(w, start.type, text, x.type.shape)


@rule(vectors=2)
def multiply(w):
    if not (x := ranked(w, lambda type: type.rank < 3 and type.element not in ("i1", "index"))):
        return False
    if x.type.is_float and w.chance(0.3):
        return w.define(x.type, f"vector.fma {x}, {w.get(x.type)}, {w.get(x.type)} : RESULT")
    columns = w.between(1, 3)
    if x.type.rank == 1:
        y, type = w.get(x.type.shaped([columns])), x.type.shaped([x.type.size, columns])
        start = f", {w.get(type)}" if w.chance(0.6) else ""
        text = f"vector.outerproduct {x}, {y}{start} : {x.type}, {y.type}"
        return maybe_masked(w, type, text, type.shape) if start else w.define(type, text)
    loops = x.type.shaped([*x.type.shape, columns])
    right, result = w.shuffled([1, 2]), w.shuffled([0, 2])
    y, start = w.get(loops.pick(right)), w.get(loops.pick(result))
    maps = listed(affine_map(3, each) for each in ([0, 1], right, result))
    attributes = (
        f'{{indexing_maps = [{maps}], iterator_types = ["parallel", "reduction", "parallel"]}}'
    )
    text = f"vector.contract {attributes} {x}, {y}, {start} : {x.type}, {y.type} into RESULT"
    return maybe_masked(w, start.type, text, loops.shape)


@rule(vectors=1)
def scalable(w):
    """A visit to a scalable vector, which gives the same at every vector length."""
    if not (x := ranked(w, lambda type: type.rank == 1 and type.size in (1, 2, 4))):
        return False
    long, name = f"vector<[4]x{x.type.element}>", w.name()
    w.write(f"{name} = vector.broadcast {w.get(scalar(x.type.element)).typed} to {long}")
    there, back = (x.type.size * w.between(0, 4 // x.type.size - 1) for _ in range(2))
    w.write(f"{name}_with = vector.scalable.insert {x}, {name}[{there}] : {x.type} into {long}")
    if w.chance(0.3):
        length = w.emit(INDEX, "vector.vscale")
        w.show(binary(w, "minui", length, w.symbol(1)))
    return w.define(x.type, f"vector.scalable.extract {name}_with[{back}] : RESULT from {long}")
