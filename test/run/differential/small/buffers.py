"""Memrefs: their views, loads and stores, and the ways to and from tensors."""

import itertools
from dataclasses import replace

from support.tensor_builder import listed

from .scalars import mix
from .tensors import (
    collapsed,
    element_for,
    expanded,
    factored,
    has_dimensions,
    has_elements,
    window,
)
from .values import INDEX, Type, Value, affine_map, scalar
from .writer import literal, rule


def known(number):
    return None if isinstance(number, Value) else number


def times(a, b):
    """As MLIR infers a layout, where None is a dynamic number."""
    return 0 if 0 in (a, b) else None if None in (a, b) else a * b


def layout_of(type):
    if type.layout is not None:
        return type.layout
    strides = [1]
    for size in reversed(type.static_shape):
        strides.insert(0, times(strides[0], size))
    return (*strides[1:], 0)


def is_dense(type):
    return type.layout is None and has_elements(type)


def target(w, fits=has_elements):
    """A memref that may be written."""
    x = w.some("memref", fits)
    return x if not x or w.may_write(x) else w.fresh(x.type)


@rule(buffers=8, slices=2)
def subview(w):
    if not (x := w.some("memref", has_dimensions)):
        return False
    place, (*strides, offset) = window(w, x.type), layout_of(x.type)
    for start, stride in zip(place.offsets, strides, strict=True):
        term = times(known(start), stride)
        offset = None if None in (offset, term) else offset + term
    steps = [
        times(stride, known(step)) for stride, step in zip(strides, place.strides, strict=True)
    ]
    # Of two unit dimensions with one stride, the verifier takes the first for the dropped one.
    units = [dim for dim, size in enumerate(place.sizes) if size == 1]
    pairs = itertools.combinations(units, 2)
    if any(a in place.kept and b not in place.kept and steps[a] == steps[b] for a, b in pairs):
        return False
    layout = *(steps[dim] for dim in place.kept), offset
    text = f"memref.subview {x}{place} : {x.type} to RESULT"
    return w.show(w.view(x, replace(place.type, layout=layout), text))


@rule(buffers=3)
def cast(w):
    x = w.some("memref")
    dynamic = tuple(w.chance(0.5) or not size for size in x.type.shape)
    layout = tuple(None if w.chance(0.6) else number for number in layout_of(x.type))
    type = replace(x.type, dynamic=dynamic, layout=layout if w.chance(0.6) else x.type.layout)
    if w.chance(0.9):
        return w.show(w.cast(x, type))
    unranked = f"memref<*x{type.element}>"
    w.write(f"{(name := w.name())} = memref.cast {x.typed} to {unranked}")
    w.define(INDEX, f"memref.rank {name} : {unranked}")
    return w.show(w.view(x, type, f"memref.cast {name} : {unranked} to RESULT"))


@rule(buffers=2)
def transpose(w):
    if not (x := w.some("memref", lambda type: type.rank > 1)):
        return False
    order, (*strides, offset) = w.shuffled(range(x.type.rank)), layout_of(x.type)
    type = replace(x.type.pick(order), layout=(*(strides[dim] for dim in order), offset))
    permutation = affine_map(type.rank, order)[len("affine_map<") : -1]
    return w.show(w.view(x, type, f"memref.transpose {x} {permutation} : {x.type} to RESULT"))


@rule(buffers=4)
def reshape(w):
    if not (x := w.some("memref", lambda type: is_dense(type) and type.rank)):
        return False
    op = w.choice(
        "collapse_shape expand_shape collapse_shape expand_shape reshape reinterpret_cast"
    )
    if op.endswith("_shape"):
        groups, type = (collapsed if op == "collapse_shape" else expanded)(w, x.type)
        if type.rank == x.type.rank:
            return False
        sizes = f" output_shape [{listed(w.sizes(type))}]" if op == "expand_shape" else ""
        return w.show(w.view(x, type, f"memref.{op} {x} {groups}{sizes} : {x.type} into RESULT"))
    shape = factored(w, x.type.size)
    type = x.type.shaped(shape, w.hide(shape))
    if op == "reshape":
        sizes = w.allocate(Type("memref", "index").shaped([type.rank]))
        for dim, size in enumerate(shape):
            w.write(
                f"memref.store {w.symbol(size)}, {sizes}[{w.constant(INDEX, dim)}] : {sizes.type}"
            )
        text = f"memref.reshape {x}({sizes}) : ({x.type}, {sizes.type}) -> RESULT"
        return w.show(w.view(x, type, text))
    strides = [w.symbol(n) if w.chance(0.2) else n for n in layout_of(type.shaped(shape))[:-1]]
    where = f"offset: [0], sizes: [{listed(w.sizes(type))}], strides: [{listed(strides)}]"
    type = replace(type, layout=(*map(known, strides), 0))
    return w.show(w.view(x, type, f"memref.reinterpret_cast {x} to {where} : {x.type} to RESULT"))


@rule(buffers=1)
def rebuild(w):
    """Takes a view apart, and makes it again."""
    if not (x := w.some("memref", has_dimensions)):
        return False
    rank, base = x.type.rank, x.type.shaped([])
    types = [base, *[INDEX] * (1 + 2 * rank)]
    base, offset, *rest = w.begin(
        types, f"memref.extract_strided_metadata {x.typed} -> {listed(types)}"
    )
    where = f"offset: [{offset}], sizes: [{listed(rest[:rank])}], strides: [{listed(rest[rank:])}]"
    type = replace(x.type, dynamic=(True,) * rank, layout=(None,) * (rank + 1))
    text = f"memref.reinterpret_cast {base} to {where} : {base.type} to RESULT"
    return w.show(w.view(x, type, text))


@rule(buffers=1)
def hint(w):
    if not (x := w.some("memref", has_dimensions)):
        return False
    op = w.choice("assume_alignment distinct_objects memory_space_cast prefetch affine.prefetch")
    if op.endswith("prefetch"):
        at = listed([0] * x.type.rank) if "." in op else w.place(x.type)
        op = op if "." in op else "memref.prefetch"
        return w.write(f"{op} {x}[{at}], read, locality<3>, data : {x.type}")
    if op == "memory_space_cast":
        far = f"{x.type.text[:-1]}, 1>"
        w.write(f"{(name := w.name())} = memref.{op} {x.typed} to {far}")
        return w.show(w.view(x, x.type, f"memref.{op} {name} : {far} to RESULT"))
    if op == "distinct_objects":
        x = w.buffer(x.type)
    return w.show(w.view(x, x.type, f"memref.{op} {x}{', 1' * op.startswith('a')} : RESULT"))


@rule(buffers=2)
def choose(w):
    x = w.some("memref")
    y = w.like(x.type, lambda value: value.type == x.type)
    if y.type != x.type:
        return False
    facts = {"roots": x.roots | y.roots, "is_writable": x.is_writable and y.is_writable}
    test = w.condition()
    arms = f"{{ scf.yield {x.typed} }} else {{ scf.yield {y.typed} }}"
    text = w.choice([f"arith.select {test}, {x}, {y} : RESULT", f"scf.if {test} -> RESULT {arms}"])
    return w.define(x.type, text, **facts)


def affine_place(w, type):
    numbers = (w.between(0, size - 1) for size in type.shape)
    return listed([n if w.chance(0.6) else f"symbol({w.hidden(n + 1)}) - 1" for n in numbers])


@rule(buffers=5)
def load(w):
    if not (x := w.some("memref", has_elements)):
        return False
    op, at = ("affine", affine_place(w, x.type)) if w.chance(0.15) else ("memref", w.place(x.type))
    return w.define(scalar(x.type.element), f"{op}.load {x}[{at}] : {x.type}")


@rule(buffers=7)
def store(w):
    if not (x := target(w)):
        return False
    value = element_for(w, x.type)
    op, at = ("affine", affine_place(w, x.type)) if w.chance(0.15) else ("memref", w.place(x.type))
    return w.write(f"{op}.store {value}, {x}[{at}] : {x.type}")


@rule(buffers=1)
def atomic(w):
    if not (
        x := target(w, lambda type: has_elements(type) and type.element not in ("i1", "index"))
    ):
        return False
    value, at = element_for(w, x.type), w.place(x.type)
    if w.chance(0.7):
        kinds = "addf mulf maximumf minimumf" if x.type.is_float else "addi muli maxs minu ori andi"
        text = f"memref.atomic_rmw {w.choice(f'{kinds} assign')} {value}, {x}[{at}]"
        return w.define(value.type, f"{text} : ({value.type}, {x.type}) -> RESULT")
    old = w.value(value.type)
    text = f"memref.generic_atomic_rmw {x}[{at}] : {x.type} {{ ^bb0({old}: {old.type}):"
    [result] = w.begin([value.type], text)
    with w.scope():
        w.leave(f"memref.atomic_yield {mix(w, [old, value]).typed} }}")
    return w.show(result)


@rule(buffers=4)
def copy(w):
    x = w.some("memref")
    y = w.like(x.type, lambda value: w.may_write(value) and not value.roots & x.roots)
    if w.may_write(x) and w.chance(0.05):
        return w.write(f"memref.copy {x}, {x} : {x.type} to {x.type}")
    if x.type.rank != 1 or not (is_dense(x.type) and is_dense(y.type)) or w.chance(0.6):
        return w.write(f"memref.copy {x}, {y} : {x.type} to {y.type}")
    tag, zero = w.allocate(Type("memref", "i32").shaped([1])), w.constant(INDEX, 0)
    count = w.symbol(w.between(1, x.type.size))
    dialect = w.choice("memref affine")
    rest = f"{count}, {tag}[{zero}]" if dialect == "memref" else f"{tag}[{zero}], {count}"
    w.write(
        f"{dialect}.dma_start {x}[{zero}], {y}[{zero}], {rest} : {x.type}, {y.type}, {tag.type}"
    )
    return w.write(f"{dialect}.dma_wait {tag}[{zero}], {count} : {tag.type}")


@rule(buffers=2)
def measure(w):
    x = w.some("memref", lambda type: type.rank)
    return bool(x) and w.define(INDEX, f"memref.dim {x}, {w.position(x.type.rank - 1)} : {x.type}")


@rule(buffers=1)
def table(w):
    type = w.usual.as_kind("memref").shaped(w.usual.shape)
    name, data = w.name("@"), w.array(type)
    text = literal(data.flat[0], type.element)
    if type.element != "i1" and w.chance(0.7):
        text = f'"0x{data.tobytes().hex()}"'
    w.definitions.append(f'memref.global "private" constant {name} : {type} = dense<{text}>')
    return w.define(type, f"memref.get_global {name} : RESULT", is_writable=False)


@rule(buffers=1)
def own(w):
    """The rarer ways to get a buffer, and to free it."""
    if not (source := w.some("tensor", lambda type: has_elements(type) and type.rank == 1)):
        return False
    type, op = source.type.as_kind("memref"), w.choice("realloc view clone")
    if op == "view":
        if type.element == "i1":
            return False
        raw = w.allocate(Type("memref", "i8").shaped([8 * type.size + 16]))
        where = f"[{w.symbol(w.choice([0, 8, 16]))}][{w.dynamic_sizes(type)}]"
        x = w.view(raw, type, f"memref.view {raw}{where} : {raw.type} to RESULT")
        w.initialize(x)
        return w.show(x)
    x = w.allocate(type, is_freed=op == "clone")
    w.initialize(x)
    if op == "clone":
        x = w.define(type, f"bufferization.clone {x.typed} to RESULT", is_writable=False)
        return w.endings.append(f"memref.dealloc {x.typed}")
    size = w.between(1, type.size + 2)
    text = f"memref.realloc {x}({w.symbol(size)}) : {type} to RESULT"
    x = w.view(x, type.shaped([size], [True]), text)
    for at in range(type.size, size):
        w.write(f"memref.store {element_for(w, type)}, {x}[{w.symbol(at)}] : {x.type}")
    w.endings.append(f"bufferization.dealloc ({x.typed}) if ({w.constant(scalar('i1'), 1)})")
    return w.show(x)


@rule(bridges=3)
def to_buffer(w):
    """The tensor keeps its value, whatever becomes of the buffer."""
    x, is_writable = w.some("tensor"), w.chance(0.3)
    type = x.type.as_kind("memref")
    type = replace(type, layout=(None,) * (type.rank + 1)) if w.chance(0.5) else type
    text = f"bufferization.to_buffer {x} {'read_only ' * (not is_writable)}: {x.type} to RESULT"
    return w.define(type, text, roots=frozenset(["tensors"]), is_writable=is_writable)


@rule(bridges=4)
def to_tensor(w):
    """Without `restrict`, the buffer may get its elements between this op and the first read."""
    source = w.some(w.choice("tensor memref"))
    x = w.allocate(source.type.as_kind("memref"), is_freed=False)
    promise = w.choice(["", "", "restrict", "restrict writable"])
    text = f"bufferization.to_tensor {x} {promise} : {x.type} to RESULT"
    early = not promise and w.chance(0.5) and w.emit(x.type.as_kind("tensor"), text)
    if source.type.kind == "memref":
        w.write(f"memref.copy {source}, {x} : {source.type} to {x.type}")
    else:
        w.write(f"linalg.fill ins({element_for(w, x.type).typed}) outs({x.typed})")
    for _ in range(w.choice([0, 1, 2]) * has_elements(x.type)):
        w.write(f"memref.store {element_for(w, x.type)}, {x}[{w.place(x.type)}] : {x.type}")
    return w.show(early or w.emit(x.type.as_kind("tensor"), text))


@rule(bridges=2)
def materialize(w):
    x = target(w, lambda type: True)
    return w.initialize(x)


@rule(bridges=2)
def look_through(w):
    """Each op that takes this tensor reads the buffer as it is then."""
    x = w.some("memref")
    return w.define(x.type.as_kind("tensor"), f"bufferization.to_tensor {x.typed} to RESULT")


@rule(bridges=1)
def update_through(w):
    """Lends a buffer to tensor ops, whose result must end up in it."""
    if not (model := w.some("tensor", has_elements)):
        return False
    x, type = w.buffer(model.type), model.type
    lent = w.emit(type, f"bufferization.to_tensor {x} restrict writable : {x.type} to RESULT")
    result = mix(w, w.shuffled([lent, model]))
    if w.chance(0.5):
        text = f"tensor.insert {element_for(w, type)} into {w.choice([lent, result])}"
        result = w.emit(type, f"{text}[{w.place(type)}] : RESULT")
    text = f"bufferization.materialize_in_destination {result} in {lent}"
    return w.define(type, f"{text} : ({type}, {type}) -> RESULT")


@rule(buffers=1)
def as_one_vector(w):
    x = w.some("memref", lambda t: is_dense(t) and t.rank == 1 and not any(t.dynamic))
    if not x or x.type.element == "i1":
        return False
    # Only a buffer of the program's own has the alignment of a vector.
    type, name = x.type.as_kind("vector"), w.name()
    own = w.emit(x.type, "memref.alloca() {alignment = 512} : RESULT")
    w.write(f"memref.copy {x}, {own} : {x.type} to {x.type}")
    w.write(f"{name} = vector.type_cast {own.typed} to memref<{type}>")
    return w.define(type, f"memref.load {name}[] : memref<{type}>")
