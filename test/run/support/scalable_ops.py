"""One program for each kind of op, with the scalable dimension in a given position.

Floats hold small whole numbers, so that sums are exact in any order.
"""

import math
import re

import numpy as np

from support.scalable_builder import DTYPES, VSCALES, Dim, at, vector_type
from support.scalable_movements import BASES, ELEMENTS, random_shape, run_of

INTEGERS = ["i8", "i16", "i32", "i64", "index"]
FLOATS = ["f16", "f32", "f64", "bf16"]
KINDS = {
    "add": np.add,
    "mul": np.multiply,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "minimumf": np.minimum,
    "maxnumf": np.maximum,
}


def nibble(array):
    return (array << 4).astype(np.int8) >> 4


def integer_arithmetic(p, shape):
    element = p.pick([*INTEGERS, "i4"])
    x, y = p.load(shape, element), p.load(shape, element, low=1, high=7)
    wrap = nibble if element == "i4" else np.asarray
    for name, compute in [
        ("muli", lambda a, b: wrap(a * b)),
        ("divsi", lambda a, b: np.trunc(a / b)),
        ("floordivsi", np.floor_divide),
        ("remsi", np.fmod),
        ("maxsi", np.maximum),
    ]:
        p.store(p.op(f"arith.{name} {x}, {y} : $T", shape, element, compute, x, y))
    p.store(p.op(f"arith.cmpi slt, {x}, {y} : {x.type}", shape, "i1", np.less, x, y))


def wide_arithmetic(p, shape):
    x, y = p.load(shape, "i128"), p.load(shape, "i128")

    def add(a, b):
        return (a.view(np.int64) + b.view(np.int64)).view(np.complex128)

    p.store(p.op(f"arith.addi {x}, {y} : $T", shape, "i128", add, x, y))
    text = f"arith.trunci {x} : {x.type} to $T"
    low = p.op(text, shape, "i64", lambda a: a.view(np.int64)[..., ::2], x)
    halves = [
        p.value(
            shape, "i64", lambda a, by=by: np.uint64((a.astype(object) ** 2 >> by) % 2**64), low
        )
        for by in (0, 64)
    ]
    p.lines.append(f"{halves[0]}, {halves[1]} = arith.mului_extended {low}, {low} : {low.type}")
    p.store(halves[1])


def float_arithmetic(p, shape):
    element = p.pick(FLOATS)
    x, y, z = (p.load(shape, element, low=1, high=9) for _ in range(3))
    for name, compute in [("subf", np.subtract), ("divf", np.divide), ("remf", np.fmod)]:
        p.store(p.op(f"arith.{name} {x}, {y} : $T", shape, element, compute, x, y))
    p.store(p.op(f"arith.negf {x} : $T", shape, element, np.negative, x))
    p.store(p.op(f"math.sqrt {x} : $T", shape, element, np.sqrt, x))
    text = f"vector.fma {x}, {y}, {z} : $T"
    p.store(p.op(text, shape, element, lambda a, b, c: a * b + c, x, y, z))
    whole = p.op(f"arith.fptosi {x} : {x.type} to $T", shape, p.pick(INTEGERS[:4]), np.asarray, x)
    p.store(p.op(f"arith.sitofp {whole} : {whole.type} to $T", shape, "f64", np.asarray, whole))


def math_functions(p, shape):
    """Compares within the program, as the results are not exact."""
    element = p.pick(["f32", "f64"])
    name = p.pick(["exp", "log", "tanh", "sin", "atan", "cbrt"])
    inputs = p.rng.uniform(0.1, 3, math.prod(at(shape, max(VSCALES))) + 8).astype(DTYPES[element])
    if name == "sin":
        inputs[::3] *= 1e6
    origin = ", ".join([str(p.constant(0))] * len(shape))

    def load(numbers):
        memory = p.memory(shape, element, contents=lambda count: numbers[:count].copy())
        text = f"vector.load {memory}[{origin}] : {memory.type}, $T"
        return p.op(text, shape, element, np.asarray, memory)

    x = load(inputs)
    wanted = load(getattr(np, "arctan" if name == "atan" else name)(inputs))
    y = p.op(f"math.{name} {x} : $T", shape, element, np.asarray, wanted)
    error = p.op(f"arith.subf {y}, {wanted} : $T", shape, element, np.zeros_like, y)
    error = p.op(f"math.absf {error} : $T", shape, element, np.asarray, error)
    bound = p.op("arith.constant dense<1.0e-5> : $T", shape, element, np.ones_like, y)
    text = f"arith.cmpf olt, {error}, {bound} : {x.type}"
    p.store(p.op(text, shape, "i1", np.less, error, bound))


# `X` is the type of the operands %a and %b, and `R` that of the last result.
ON_INTEGERS = [
    *(
        f"arith.{name} %a, %b : X"
        for name in [
            "subi",
            "divui",
            "remui",
            "ceildivsi",
            "ceildivui",
            "shli",
            "shrsi",
            "shrui",
            "minui",
            "xori",
        ]
    ),
    *(f"math.{name} %a : X" for name in ["absi", "ctlz", "cttz", "ctpop"]),
    "math.ipowi %a, %b : X",
    "%low, arith.mulsi_extended %a, %a : X",
    "%low, arith.mului_extended %a, %a : X",
    ("%low, arith.addui_extended %a, %a : X, R", ["i1"]),
    ("arith.cmpi ugt, %a, %b : X", ["i1"]),
    ("arith.trunci %a : X to R", ["i1", "i4"]),
    ("arith.extui %a : X to R", ["i128"]),
    ("arith.index_castui %a : X to R", ["index"]),
    ("arith.sitofp %a : X to R", FLOATS),
    ("arith.uitofp %b : X to R", FLOATS),
]
ON_FLOATS = [
    *(
        f"arith.{name} %a, %b : X"
        for name in ["mulf", "maximumf", "minimumf", "maxnumf", "minnumf"]
    ),
    *(
        f"math.{name} %a : X"
        for name in ["absf", "floor", "ceil", "round", "roundeven", "trunc", "erf", "expm1"]
    ),
    *(f"math.{name} %b : X" for name in ["rsqrt", "log1p", "tan", "asinh"]),
    *(f"math.{name} %b, %a : X" for name in ["copysign", "atan2", "powf"]),
    "math.fma %a, %b, %a : X",
    "math.clampf %a to [%b, %b] : X",
    "%low, math.sincos %a : X",
    *((f"math.{name} %a : X", ["i1"]) for name in ["isnan", "isnormal"]),
    *((f"arith.cmpf {test}, %a, %b : X", ["i1"]) for test in ["one", "uge"]),
    ("arith.fptosi %a : X to R", INTEGERS[:4]),
    ("arith.fptoui %b : X to R", INTEGERS[:4]),
    ("arith.truncf %a : X to R", ["f8E5M2"]),
    ("arith.truncf %a toward_zero : X to R", ["f8E5M2"]),
]
CONVERSIONS = [("f16", "f32"), ("f16", "f64"), ("bf16", "f32"), ("bf16", "f64"), ("f32", "f64")]
FORMULAS = [
    *((each, INTEGERS[:4]) for each in ON_INTEGERS),
    *((each, FLOATS) for each in ON_FLOATS),
    *((("arith.extf %a : X to R", [wide]), [narrow]) for narrow, wide in CONVERSIONS),
    *((("arith.truncf %a : X to R", [narrow]), [wide]) for narrow, wide in CONVERSIONS),
]


def like_scalars(p, shape, formula=None, element=None):
    """An op gives the bits that it gives on each element alone."""
    formula, elements = formula or p.pick(FORMULAS)
    element = element or p.pick(elements)
    text, results = formula if isinstance(formula, tuple) else (formula, [element])
    result = p.pick(results)
    p.title += f": {text} on {element}"
    first, _, text = text.partition(" ") if text.startswith("%low") else ("", "", text)
    scale = 4.1 if element in FLOATS else 1
    a, b = (
        p.memory(
            shape,
            element,
            contents=lambda n, low=low, high=high: (p.rng.integers(low, high, n) / scale).astype(
                DTYPES[element]
            ),
        )
        for low, high in [(-120, 120), (1, 8)]
    )
    bits = {"index": "index", "f8E5M2": "i8"}.get(result, "i" + result.lstrip("bfi"))

    def compute(sizes, load, place):
        x, r, names = vector_type(sizes, element), vector_type(sizes, result), {}
        for operand, memory in [("%a", a), ("%b", b)]:
            names[operand] = next(p.names)
            types = f"{memory.type}, {x}" if sizes else memory.type
            p.lines.append(f"{names[operand]} = {load} {memory}[{place}] : {types}")
        spelled = re.sub(r"%[ab]|\b[XR]\b", lambda m: {**names, "X": x, "R": r}[m[0]], text)
        value = next(p.names)
        p.lines.append(f"{next(p.names) + ', ' if first else ''}{value} = {spelled}")
        if bits == result:
            return value
        p.lines.append(f"{value}b = arith.bitcast {value} : {r} to {vector_type(sizes, bits)}")
        return f"{value}b"

    sizes, zero, one = [p.size(dim) for dim in shape], p.constant(0), p.constant(1)
    wanted, loops = next(p.names), [next(p.names) for _ in shape]
    spelled = a.type.replace(f"x{element}>", f"x{bits}>")
    dynamic = next(size for size, dim in zip(sizes, shape, strict=True) if dim.scales)
    p.lines.append(f"{wanted} = memref.alloca({dynamic}) : {spelled}")
    for loop, size in zip(loops, sizes, strict=True):
        p.lines.append(f"scf.for {loop} = {zero} to {size} step {one} {{")
    place = ", ".join(loops)
    p.lines.append(
        f"memref.store {compute((), 'memref.load', place)}, {wanted}[{place}] : {spelled}"
    )
    p.lines.append("}" * len(loops))
    origin, whole = ", ".join([str(zero)] * len(shape)), vector_type(shape, bits)
    got, expected = compute(shape, "vector.load", origin), next(p.names)
    p.lines.append(f"{expected} = vector.load {wanted}[{origin}] : {spelled}, {whole}")
    text = f"arith.cmpi eq, {got}, {expected} : {whole}"
    p.store(p.op(text, shape, "i1", lambda vscale: np.ones(at(shape, vscale))))


def bit_cast(p, shape):
    widths = {"i1": 1, "i4": 4, "i8": 8, "bf16": 16, "i32": 32, "f32": 32, "i64": 64, "i128": 128}
    source, target = p.pick(list(widths)), p.pick(list(widths))
    if max(widths[source], widths[target]) > 8 * min(widths[source], widths[target]):
        source, target = p.pick([("i1", "i8"), ("i4", "i1"), ("i8", "i1"), ("i32", "i4")])
    total = shape[-1].size * max(widths[source], widths[target])
    before, after = (
        (*shape[:-1], Dim(total // widths[element], shape[-1].scales))
        for element in (source, target)
    )

    def compute(a):
        bits = np.unpackbits(a.ravel().view(np.uint8), bitorder="little")
        bits = bits.reshape(a.size, -1)[:, : widths[source]].reshape(-1, widths[target])
        packed = np.packbits(bits, axis=1, bitorder="little").view(DTYPES[target])
        return nibble(packed) if target == "i4" else packed

    x = p.load(before, source)
    p.store(p.op(f"vector.bitcast {x} : {x.type} to $T", after, target, compute, x))


def box_mask(p, shape):
    bounds = [
        p.size(dim, -p.between(0, 2)) if p.between(0, 2) else p.hidden(p.between(-1, dim.size + 2))
        for dim in shape
    ]

    def compute(vscale):
        grid = np.indices(at(shape, vscale))
        return np.all([g < b.data[vscale] for g, b in zip(grid, bounds, strict=True)], axis=0)

    return p.op(f"vector.create_mask {', '.join(map(str, bounds))} : $T", shape, "i1", compute)


def any_mask(p, shape):
    return box_mask(p, shape) if p.between(0, 1) else p.load(shape, "i1")


def masks(p, shape):
    p.store(box_mask(p, shape))
    sizes = [dim.size if dim.scales else p.between(1, dim.size) for dim in shape]

    def compute(vscale):
        grid = zip(np.indices(at(shape, vscale)), sizes, shape, strict=True)
        return np.all([(g < size) | dim.scales for g, size, dim in grid], axis=0)

    p.store(p.op(f"vector.constant_mask {sizes} : $T", shape, "i1", compute))
    line = Dim(p.pick(BASES), True)
    p.store(p.op("vector.step : $T", [line], "index", lambda v: np.arange(line.at(v))))


def combining(p):
    """A kind, an element type, and a range of numbers on which the result is exact."""
    kind = p.pick([*KINDS, "add", "add"])
    if kind.endswith("f"):
        return kind, p.pick(FLOATS), {"low": 1}
    if kind in ("add", "mul") and p.between(0, 1):
        return kind, p.pick(["f32", "f64"]), {"low": -1, "high": 1}
    if kind in ("and", "or", "xor") and p.between(0, 1):
        return kind, "i1", {}
    return kind, p.pick(INTEGERS), {}


def under(mask, text, result="$T"):
    return f"vector.mask {mask} {{ {text} }} : {mask.type} -> {result}" if mask else text


def fold(kind, values, start, axes, mask):
    """Combines `values` along `axes` with `start`, one after another."""
    values, mask = (
        np.moveaxis(each, axes, range(len(axes))).reshape(-1, *start.shape)
        for each in (values, np.broadcast_to(mask, values.shape))
    )
    with np.errstate(over="ignore"):
        for value, is_on in zip(values, mask, strict=True):
            start = np.where(is_on, KINDS[kind](start, value), start)
    return start


def reduction(p, shape, is_ordered=False):
    kind, element, numbers = combining(p)
    if is_ordered:
        kind, element = "add", p.pick(["f16", "f32", "f64"])
        numbers = {"contents": lambda count: p.rng.normal(size=count).astype(DTYPES[element])}
    axes = sorted(p.rng.permutation(len(shape))[: p.between(1, len(shape))].tolist())
    kept = [dim for axis, dim in enumerate(shape) if axis not in axes]
    x, start = p.load(shape, element, **numbers), p.load(kept, element, **numbers)
    mask = any_mask(p, shape) if p.between(0, 1) else None
    text = f"vector.multi_reduction <{kind}>, {x}, {start} {axes} : {x.type} to $T"

    def compute(v):
        return fold(kind, x.data[v], start.data[v], axes, mask.data[v] if mask else True)

    p.store(p.op(under(mask, text), kept, element, compute))


def ordered_reduction(p, shape):
    reduction(p, shape, is_ordered=True)


def scan(p, shape):
    kind, element, numbers = combining(p)
    axis, inclusive = p.between(0, len(shape) - 1), p.between(0, 1)
    kept = shape[:axis] + shape[axis + 1 :]
    x, start = p.load(shape, element, **numbers), p.load(kept, element, **numbers)

    def compute(a, first):
        if not inclusive:
            a = np.delete(np.concatenate([np.expand_dims(first, axis), a], axis), -1, axis)
        return KINDS[kind].accumulate(a, axis, a.dtype)

    sums = p.value(shape, element, compute, x, start)
    last = p.value(kept, element, lambda a: np.take(a, -1, axis), sums)
    options = f"inclusive = {str(bool(inclusive)).lower()}, reduction_dim = {axis} : i64"
    p.lines.append(
        f"{sums}, {last} = vector.scan <{kind}>, {x}, {start} {{{options}}} "
        f": {x.type}, {start.type}"
    )
    p.store(sums)
    p.store(last)


def contraction(p, shape):
    sizes = dict(zip("mnk", shape, strict=True))
    small, element = p.pick([("f32", "f32"), ("f16", "f32"), ("i8", "i32"), ("bf16", "bf16")])
    maps = ["".join(p.rng.permutation(list(loops))) for loops in ("mk", "kn", "mn")]
    x, y, start = (
        p.load([sizes[loop] for loop in loops], each, low=-1, high=2)
        for loops, each in zip(maps, (small, small, element), strict=True)
    )
    mask = any_mask(p, shape) if p.between(0, 1) else None
    spelled = ", ".join(f"affine_map<(m, n, k) -> ({', '.join(loops)})>" for loops in maps)
    text = (
        f"vector.contract {{indexing_maps = [{spelled}], "
        f'iterator_types = ["parallel", "parallel", "reduction"]}} {x}, {y}, {start} '
        f": {x.type}, {y.type} into $T"
    )

    def compute(v):
        enabled = mask.data[v] if mask else np.ones(at(shape, v))
        factors = (each.astype(float) for each in (x.data[v], y.data[v], enabled))
        return np.einsum(f"{maps[0]},{maps[1]},mnk->{maps[2]}", *factors) + start.data[v]

    p.store(p.op(under(mask, text), start.shape, element, compute))


def outer_product(p, shape):
    """Upstream verifies no product whose left operand alone is scalable."""
    element = p.pick(["f32", "f64", "i16"])
    line = next(dim for dim in shape if dim.scales)
    is_axpy = shape[0].scales
    shape = [line] if is_axpy else [shape[0], line]
    x, y, start = (p.load(each, element, high=9, low=1) for each in (shape[:1], shape[1:], shape))
    mask = any_mask(p, shape) if p.between(0, 1) else None
    text = f"vector.outerproduct {x}, {y}, {start} : {x.type}, {y.type}"

    def compute(v):
        product = np.multiply.outer(x.data[v], y.data[v])
        return start.data[v] + product * (mask.data[v] if mask else 1)

    p.store(p.op(under(mask, text), shape, element, compute))


def masked_access(p, shape):
    element = p.pick(ELEMENTS)
    source, target = p.memory(shape, element), p.memory(shape, element)
    mask, other = any_mask(p, shape), p.load(shape, element)
    origin = ", ".join([str(p.constant(0))] * len(shape))
    types = f"{source.type}, {mask.type}, {other.type}"
    text = f"vector.maskedload {source}[{origin}], {mask}, {other} : {types} into $T"
    x = p.op(text, shape, element, np.where, mask, source, other)
    mask = any_mask(p, shape)
    p.lines.append(f"vector.maskedstore {target}[{origin}], {mask}, {x} : {types}")
    for v in VSCALES:
        np.copyto(target.data[v], x.data[v], where=mask.data[v])


def masked_records(p, shape, element=None, fields=None):
    """The last trip of a loop over records."""
    element, fields = element or p.pick(ELEMENTS), fields or p.between(2, 5)
    line = Dim(p.pick([1, 1, 2]) * max(1, 16 // np.dtype(DTYPES[element]).itemsize), True)
    rows = [Dim(2)] * (not shape[0].scales)
    shape, extra = [*rows, line, Dim(fields)], [*[0] * len(rows), -1 if line.size > 1 else 0, 0]
    source, target = p.memory(shape, element, extra), p.memory(shape, element, extra)
    origin, padding = ", ".join([str(p.constant(0))] * len(shape)), p.load((), element)
    options = f"{{in_bounds = {str([not dim.scales for dim in shape]).lower()}}}"

    def read(v):
        records = np.full(at(shape, v), padding.data[v])
        records[..., : source.data[v].shape[-2], :] = source.data[v]
        return records

    text = f"vector.transfer_read {source}[{origin}], {padding} {options} : {source.type}, $T"
    x = p.op(text, shape, element, read)
    p.store(x)
    p.lines.append(
        f"vector.transfer_write {x}, {target}[{origin}] {options} : {x.type}, {target.type}"
    )
    for v in VSCALES:
        target.data[v][...] = source.data[v]


def gather_scatter(p, shape):
    element, index = p.pick(ELEMENTS), p.pick(["i8", "i32", "i64", "index"])
    source, target = p.memory([Dim(40)], element), p.memory([Dim(40)], element)
    offsets = p.load(shape, index, low=-5, high=34)
    mask, other, start = any_mask(p, shape), p.load(shape, element), p.constant(5)
    types = f"{source.type}, {offsets.type}, {mask.type}, {other.type}"
    text = f"vector.gather {source}[{start}][{offsets}], {mask}, {other} : {types} into $T"

    def compute(memory, places, enabled, rest):
        return np.where(enabled, memory[places + 5], rest)

    p.store(p.op(text, shape, element, compute, source, offsets, mask, other))
    p.lines.append(f"vector.scatter {target}[{start}][{offsets}], {mask}, {other} : {types}")
    for v in VSCALES:
        for lane in zip(*np.nonzero(mask.data[v]), strict=True):
            target.data[v][offsets.data[v][lane] + 5] = other.data[v][lane]


def transfer(p, shape, is_read):
    """With a permutation, broadcasts, a mask, and a memref that may be too small."""
    element = p.pick(ELEMENTS)
    walking = [axis for axis in range(len(shape)) if not is_read or p.between(0, 4)] or [0]
    order = p.rng.permutation(walking).tolist()
    box = [shape[axis] for axis in order]
    extra = [p.between(-1 if dim.size > 1 else 0, 1) for dim in box]
    memory = p.memory(box, element, extra)
    results = [f"d{order.index(axis)}" if axis in order else "0" for axis in range(len(shape))]
    fits = [axis not in order or extra[order.index(axis)] >= 0 for axis in range(len(shape))]
    options = (
        f"{{permutation_map = affine_map<({', '.join(f'd{d}' for d in range(len(box)))}) -> "
        f"({', '.join(results)})>, in_bounds = {str(fits).lower()}}}"
    )
    place = f"{memory}[{', '.join([str(p.constant(0))] * len(box))}]"
    mask = any_mask(p, box) if p.between(0, 2) else None
    wraps = mask and len(box) == len(shape) and p.between(0, 1)
    own_mask = f", {mask}" if mask and not wraps else ""

    def overlap(v):
        inside = tuple(map(slice, np.minimum(at(box, v), memory.data[v].shape)))
        return inside, mask.data[v][inside] if mask else True

    if not is_read:
        x = p.load(shape, element)
        text = f"vector.transfer_write {x}, {place}{own_mask} {options} : {x.type}, {memory.type}"
        p.lines.append(f"vector.mask {mask} {{ {text} }} : {mask.type}" if wraps else text)
        for v in VSCALES:
            inside, enabled = overlap(v)
            np.copyto(memory.data[v][inside], x.data[v].transpose(order)[inside], where=enabled)
        return
    padding = p.load((), element)

    def compute(v):
        read = np.full(at(box, v), padding.data[v])
        inside, enabled = overlap(v)
        np.copyto(read[inside], memory.data[v][inside], where=enabled)
        repeated = [axis for axis in range(len(shape)) if axis not in order]
        read = np.expand_dims(read.transpose(np.argsort(order)), repeated)
        return np.broadcast_to(read, at(shape, v))

    text = f"vector.transfer_read {place}, {padding}{own_mask} {options} : {memory.type}, $T"
    if not wraps or order != sorted(order):
        p.store(p.op(under(mask if wraps else None, text), shape, element, compute))
        return
    other = p.load(shape, element)
    text = f"vector.mask {mask}, {other} {{ {text} }} : {mask.type} -> $T"
    p.store(p.op(text, shape, element, lambda v: np.where(mask.data[v], compute(v), other.data[v])))


def transfer_read(p, shape):
    transfer(p, shape, is_read=True)


def transfer_write(p, shape):
    transfer(p, shape, is_read=False)


def control_flow(p, shape):
    """Doubles a vector in a while loop, in branches, and in a function called by address."""
    element = p.pick(["i8", "i32", "i64"])
    x, trips = p.load(shape, element), p.hidden(3)
    name, t = f"@flow{len(p.module.helpers)}", x.type
    p.module.helpers.append(f"""
func.func private {name}(%x: {t}, %n: index) -> {t} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y, %left = scf.while (%a = %x, %i = %n) : ({t}, index) -> ({t}, index) {{
    %more = arith.cmpi ugt, %i, %c0 : index
    scf.condition(%more) %a, %i : {t}, index
  }} do {{
  ^next(%a: {t}, %i: index):
    %is_last = arith.cmpi eq, %i, %c1 : index
    %b = scf.if %is_last -> {t} {{
      scf.yield %a : {t}
    }} else {{
      %twice = arith.addi %a, %a : {t}
      scf.yield %twice : {t}
    }}
    %j = arith.subi %i, %c1 : index
    scf.yield %b, %j : {t}, index
  }}
  %is_short = arith.cmpi ult, %n, %c1 : index
  cf.cond_br %is_short, ^end(%x : {t}), ^again(%y : {t})
^again(%c: {t}):
  %d = arith.addi %c, %x : {t}
  cf.br ^end(%d : {t})
^end(%result: {t}):
  return %result : {t}
}}""")
    address, signature = next(p.names), f"({t}, index) -> {t}"
    p.lines.append(f"{address} = func.constant {name} : {signature}")
    text = f"func.call_indirect {address}({x}, {trips}) : {signature}"
    p.store(p.op(text, shape, element, lambda a: a * 5, x))


def memref_of_vectors(p, shape):
    element = p.pick(ELEMENTS)
    values = [p.load(shape, element) for _ in range(3)]
    memory, spelled = next(p.names), f"memref<3x{vector_type(shape, element)}>"
    p.lines.append(f"{memory} = memref.alloca() : {spelled}")
    for place, value in enumerate(values):
        p.lines.append(f"memref.store {value}, {memory}[{p.constant(place)}] : {spelled}")
    text = f"memref.load {memory}[{p.hidden(1)}] : {spelled}"
    p.store(p.op(text, shape, element, np.asarray, values[1]))


def long_line(p, shape):
    """The ops that take only one dimension."""
    line = Dim(math.prod(dim.size for dim in shape), True)
    step = p.op("vector.step : $T", [line], "index", lambda v: np.arange(line.at(v)))
    x = run_of(p, run_of(p, step) if p.between(0, 1) else step) or step
    p.store(x)
    kind, mask, start = p.pick(["add", "maxsi"]), any_mask(p, [line]), p.load((), "index")
    text = f"vector.reduction <{kind}>, {step}, {start} : {step.type} into $T"

    def compute(a, enabled, first):
        return KINDS[kind].reduce(a, initial=first, where=enabled)

    p.store(p.op(under(mask, text), (), "index", compute, step, mask, start))


OPS = [
    long_line,
    integer_arithmetic,
    wide_arithmetic,
    float_arithmetic,
    math_functions,
    like_scalars,
    bit_cast,
    masks,
    reduction,
    scan,
    contraction,
    outer_product,
    masked_access,
    masked_records,
    gather_scatter,
    transfer_read,
    transfer_write,
    control_flow,
    memref_of_vectors,
]


def add_op(module, make, position, seed):
    """`position` is that of the scalable dimension among three."""
    title = f"{make.__name__} at {position}, seed {seed}"
    p = module.add(title, np.random.default_rng([*title.encode()]))
    is_costly = make in (math_functions, wide_arithmetic, float_arithmetic, like_scalars, bit_cast)
    make(p, random_shape(p, 3, position, 8 if is_costly else 36))
