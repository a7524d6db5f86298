"""Random programs on vectors with two scalable dimensions, which compete for SME's tiles.

Numbers are small, positive and whole, so that each product is exact.
"""

import copy

import numpy as np
from support import scalable_movements as movements
from support import scalable_ops as ops
from support.scalable_builder import Dim, at

# The lanes on a side of a tile.
SIDES = {"i8": 16, "i16": 8, "f16": 8, "i32": 4, "f32": 4, "i64": 2, "f64": 2}
SMALL = {"low": 1, "high": 5}


def is_float(element):
    return element.startswith("f")


def matrix_shape(p, rank):
    """Any shape with two or three scalable dimensions."""
    shape = [Dim(p.pick([1, 2, 2, 3, 4, 4]), True) for _ in range(2)]
    if rank == 3:
        shape.insert(p.between(0, 2), p.pick([Dim(1), Dim(2), Dim(3), Dim(1, True)]))
    return tuple(shape)


def tile_shape(p, element):
    """Mostly a grid of tiles that fits."""
    grids = [(1, 1)] * 4 + [(1, 2), (2, 1), (2, 2)] * (SIDES[element] < 8)
    return tuple(Dim(SIDES[element] * count, True) for count in p.pick(grids))


class Pool:
    """The matrices that are in scope. Each step takes some, and adds what it makes."""

    def __init__(self, p, values, depth=0):
        self.p, self.values, self.depth = p, list(values), depth

    def any(self):
        return self.p.pick([self.values[-1], self.p.pick(self.values)])

    def like(self, x):
        found = [each for each in self.values if each.type == x.type]
        return self.p.pick(found) if found else self.p.load(x.shape, x.element, **SMALL)

    def grow(self, count):
        for _ in range(count):
            x = self.any()
            made = self.p.pick(STEPS)(self, self.p, x)
            self.values += made if isinstance(made, list) else [made] * (made is not None)


def load(pool, p, x):
    return p.load(x.shape, x.element, **SMALL)


def load_other_type(pool, p, x):
    element = p.pick(list(SIDES))
    return p.load(tile_shape(p, element), element, **SMALL)


def store(pool, p, x):
    p.store(x)


def constant(pool, p, x):
    number = p.pick([0, 0, 3])
    text = f"arith.constant dense<{float(number) if is_float(x.element) else number}> : $T"
    return p.op(text, x.shape, x.element, lambda a: np.full_like(a, number), x)


def broadcast(pool, p, x):
    source = p.load(x.shape[p.between(1, 2) :], x.element, **SMALL)
    text = f"vector.broadcast {source} : {source.type} to $T"
    return p.op(text, x.shape, x.element, lambda v: np.broadcast_to(source.data[v], at(x.shape, v)))


def transpose(pool, p, x):
    text = f"vector.transpose {x}, [1, 0] : {x.type} to $T"
    return p.op(text, x.shape[::-1], x.element, np.transpose, x)


def arithmetic(pool, p, x):
    names = ("addf", "maximumf") if is_float(x.element) else ("addi", "maxsi")
    name, compute = p.pick(list(zip(names, (np.add, np.maximum), strict=True)))
    y = pool.like(x)
    return p.op(f"arith.{name} {x}, {y} : $T", x.shape, x.element, compute, x, y)


def select(pool, p, x):
    mask, y = ops.any_mask(p, x.shape), pool.like(x)
    text = f"arith.select {mask}, {x}, {y} : {mask.type}, $T"
    return p.op(text, x.shape, x.element, np.where, mask, x, y)


def convert(pool, p, x):
    casts = {"i8": ("extsi", "i32"), "i32": ("sitofp", "f32"), "f32": ("extf", "f64")}
    casts |= {"i64": ("trunci", "i16"), "f16": ("extf", "f32"), "i16": ("trunci", "i8")}
    if x.element not in casts:
        return None
    name, element = casts[x.element]
    return p.op(f"arith.{name} {x} : {x.type} to $T", x.shape, element, np.asarray, x)


def outer_product(pool, p, x):
    column, row = (p.load([dim], x.element, **SMALL) for dim in x.shape)
    # Without a sum, upstream leaves open what the lanes that are masked off hold.
    has_sum = p.between(0, 5) > 0
    mask = p.pick([ops.box_mask, ops.any_mask])(p, x.shape) if has_sum and p.between(0, 1) else None
    operands = ", ".join(map(str, [column, row, x][: 2 + has_sum]))
    text = f"vector.outerproduct {operands} : {column.type}, {row.type}"

    def compute(v):
        product = np.multiply.outer(column.data[v], row.data[v])
        total = x.data[v] + product if has_sum else product
        return np.where(mask.data[v], total, x.data[v]) if mask else total

    return p.op(ops.under(mask, text), x.shape, x.element, compute)


def contraction(pool, p, x):
    if x.element == "f16":
        return None
    sizes = {"m": x.shape[0], "n": x.shape[1], "k": p.pick([Dim(1), Dim(3), Dim(2, True)])}
    narrow = p.pick([x.element, {"f32": "f16", "i32": "i8"}.get(x.element, x.element)])
    maps = [p.pick(["mk", "km"]), p.pick(["kn", "nk"]), "mn"]
    left, right = (p.load([sizes[loop] for loop in each], narrow, **SMALL) for each in maps[:2])
    mask = ops.box_mask(p, list(sizes.values())) if p.between(0, 1) else None
    spelled = ", ".join(f"affine_map<(m, n, k) -> ({', '.join(loops)})>" for loops in maps)
    text = (
        f"vector.contract {{indexing_maps = [{spelled}], "
        f'iterator_types = ["parallel", "parallel", "reduction"]}} {left}, {right}, {x} '
        f": {left.type}, {right.type} into $T"
    )

    def compute(v):
        terms = np.einsum(f"{maps[0]},{maps[1]}->mnk", left.data[v], right.data[v])
        terms = terms * mask.data[v] if mask else terms
        return x.data[v] + terms.sum(-1, x.data[v].dtype)

    return p.op(ops.under(mask, text), x.shape, x.element, compute)


def insert(pool, p, x):
    text, places = movements.position_in(p, x.shape)
    part = p.load(x.shape[len(places) :], x.element, **SMALL)
    text = f"vector.insert {part}, {x}{text} : {part.type} into $T"

    def compute(whole, new, *where):
        return movements.replaced(whole, where, new)

    return p.op(text, x.shape, x.element, compute, x, part, *places)


def extract(pool, p, x):
    p.store(movements.extract(p, x))


def call(pool, p, x):
    """The callee takes tiles too, and so has to save those of its caller."""
    name, corner = f"@mark{len(p.module.helpers)}", p.constant(7, x.element)
    p.module.helpers.append(f"""
func.func private {name}(%x: {x.type}, %corner: {x.element}) -> {x.type} {{
  %y = vector.insert %corner, %x[0, 0] : {x.element} into {x.type}
  return %y : {x.type}
}}""")
    text = f"func.call {name}({x}, {corner}) : ($T, {x.element}) -> $T"
    return p.op(text, x.shape, x.element, lambda a: movements.replaced(a, (0, 0), 7), x)


def loop(pool, p, x):
    """Builds the same body for each trip, and keeps the text of the last."""
    if pool.depth == 2:
        return None
    starts = [x, *(pool.any() for _ in range(p.between(0, 3)))]
    bounds = f"{p.constant(0)} to {p.hidden(2)} step {p.constant(1)}"
    before = (len(p.lines), len(p.regions), p.module.size, p.rng)
    carried = starts
    for _ in range(2):
        del p.lines[before[0] :], p.regions[before[1] :]
        p.module.size, p.rng = before[2], copy.deepcopy(before[3])
        arguments = [p.value(each.shape, each.element, np.asarray, each) for each in carried]
        inner = Pool(p, pool.values + arguments, pool.depth + 1)
        inner.grow(p.between(1, 4))
        made = Pool(p, inner.values[len(pool.values) :])
        carried = [made.like(each) for each in arguments]
    results = [p.value(each.shape, each.element, np.asarray, each) for each in carried]
    types = ", ".join(each.type for each in starts)
    pairs = ", ".join(f"{a} = {start}" for a, start in zip(arguments, starts, strict=True))
    p.lines.insert(
        before[0],
        f"{', '.join(map(str, results))} = scf.for {next(p.names)} = {bounds} "
        f"iter_args({pairs}) -> ({types}) {{",
    )
    p.lines += [f"scf.yield {', '.join(map(str, carried))} : {types}", "}"]
    return results


def branch(pool, p, x):
    number, one = p.hidden(p.between(0, 1)), p.constant(1)
    taken = p.op(f"arith.cmpi eq, {number}, {one} : index", (), "i1", np.equal, number, one)
    start = len(p.lines)
    first = outer_product(pool, p, x)
    p.lines += [f"scf.yield {first} : {x.type}", "} else {"]
    second = pool.like(x)
    p.lines += [f"scf.yield {second} : {x.type}", "}"]
    result = p.value(x.shape, x.element, np.where, taken, first, second)
    p.lines.insert(start, f"{result} = scf.if {taken} -> {x.type} {{")
    return result


STEPS = [outer_product] * 3 + [transpose, arithmetic, loop] * 2
STEPS += [load, load_other_type, store, constant, broadcast, select, convert, contraction]
STEPS += [insert, extract, call, branch]


def add_tile_program(module, seed):
    p = module.add(f"tiles {seed}", np.random.default_rng(seed))
    element = p.pick([*SIDES, "f32", "f32", "f32"])
    pool = Pool(p, [p.load(tile_shape(p, element), element, **SMALL)])
    pool.grow(p.between(2, 7))
    for value in [pool.values[-1], pool.any()]:
        p.store(value)


def reshape(p, x):
    sizes = [dim.size for dim in x.shape]
    sizes = [sizes[0] * sizes[1], 1, *sizes[2:]] if p.between(0, 1) else sizes
    flags = p.rng.permutation([dim.scales for dim in x.shape])
    shape = [Dim(int(n), bool(s)) for n, s in zip(p.rng.permutation(sizes), flags, strict=True)]
    return p.op(f"vector.shape_cast {x} : {x.type} to $T", shape, x.element, np.ravel, x)


MOVES = [reshape, movements.transpose] * 2
MOVES += [movements.broadcast, movements.insert, movements.extract_slice, movements.insert_slice]
MOVES += [movements.interleave, movements.deinterleave, movements.blend, movements.swap_in_loop]


def movement(p, shape):
    x = p.load(shape, p.pick(movements.ELEMENTS))
    for _ in range(3):
        x = p.pick(MOVES)(p, x) or x
    p.store(x)
    p.store(movements.extract(p, x))


OPS = [
    movement,
    ops.transfer_read,
    ops.transfer_write,
    ops.masked_access,
    ops.integer_arithmetic,
    ops.float_arithmetic,
    ops.math_functions,
    ops.bit_cast,
    ops.masks,
    ops.reduction,
    ops.scan,
    ops.contraction,
    ops.gather_scatter,
]


def add_matrix_op(module, seed):
    """Seeds take each kind of op in turn. Most shapes are grids of tiles of some type."""
    make = OPS[seed % len(OPS)]
    p = module.add(f"{make.__name__} {seed}", np.random.default_rng(seed))
    if make is ops.contraction or p.between(0, 2) == 0:
        make(p, matrix_shape(p, 3))
    elif make in OPS[1:4]:
        make(p, p.pick([(Dim(4, True), Dim(8, True)), (Dim(8, True),) * 2, (Dim(4, True),) * 2]))
    else:
        make(p, matrix_shape(p, 2))
