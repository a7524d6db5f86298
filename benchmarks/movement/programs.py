"""Seeded random vector programs, and pairs of spellings of one lane mapping."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence

import numpy as np
from builder import DTYPES, Builder, Case, Shape, Value

MAX_LANES = 512
MAX_RANK = 5
EXACT = 2**24  # Whole numbers below this are exact in f32, in any order of summing.
SIZES = (1, 1, 1, 1, 2, 2, 3, 4, 4, 5, 8, 8, 13, 16)


class Unfit(Exception):
    """The op that was drawn does not apply to the value at hand."""


def need(condition: object) -> None:
    if not condition:
        raise Unfit


class Draw(random.Random):
    """Random shapes and positions."""

    def shape(self, rank: int, lanes: int = MAX_LANES, units: bool = True) -> Shape:
        sizes = [n for n in SIZES if units or n > 1]
        while math.prod(shape := tuple(self.choices(sizes, k=rank))) > lanes:
            pass
        return shape

    def order(self, rank: int) -> list[int]:
        """A permutation, other than the identity if there is one."""
        while (order := self.sample(range(rank), rank)) == sorted(order) and rank > 1:
            pass
        return order

    def with_units(self, shape: Shape) -> Shape:
        """`shape` with its unit dims placed anew."""
        dims = [n for n in shape if n > 1]
        for _ in range(self.randint(0, min(3, MAX_RANK - len(dims)))):
            dims.insert(self.randint(0, len(dims)), 1)
        return tuple(dims)

    def regroup(self, lanes: int) -> Shape:
        dims = []
        for _ in range(self.randint(0, 3)):
            dims.append(self.choice([n for n in range(1, lanes + 1) if lanes % n == 0]))
            lanes //= dims[-1]
        return (*dims, lanes)

    def offsets(self, outer: Sequence[int], inner: Sequence[int]) -> list[int]:
        return [self.randint(0, n - m) for n, m in zip(outer, inner, strict=False)]

    def arith(self, element: str) -> str:
        if element[0] == "f":
            return self.choice(["addf", "subf", "mulf", "maximumf"])
        return self.choice(["addi", "subi", "muli", "maxsi", "xori"])


MOVES = ["regroup", "units", "transpose", "transpose", "broadcast", "extract", "insert",
         "extract_slice", "insert_slice", "interleave", "deinterleave", "shuffle",
         "elements"]  # fmt: skip
COMPUTE = ["arith"] * 3 + ["convert", "reduce"] + ["contract"] * 5  # A contract rarely fits.


def step(b: Builder, d: Draw, v: Value, op: str) -> Value:
    """Apply `op` to `v`, drawing its other operands from earlier values or new inputs."""
    shape, rank, lanes = v.shape, v.data.ndim, v.data.size

    def other(wanted: Shape) -> Value:
        known = [x for x in b.args + b.values if not x.scalar and x is not v]
        known = [x for x in known if (x.shape, x.element) == (wanted, v.element)]
        if known and (len(b.args) == 3 or d.random() < 0.7):
            return d.choice(known)
        need(len(b.args) < 3 and math.prod(wanted) <= MAX_LANES)
        return b.arg(wanted, v.element)

    def exact(bound: float) -> None:
        need(v.element[0] == "i" or bound < EXACT)

    def peak(x: Value) -> float:
        return float(np.abs(x.data).max())

    need(not v.scalar or op in ("broadcast", "insert"))
    match op:
        case "regroup" | "units":
            target = d.regroup(lanes) if op == "regroup" else d.with_units(shape)
            need(target != shape)
            return b.shape_cast(v, target)
        case "transpose":
            need(rank > 1)
            return b.transpose(v, d.order(rank))
        case "broadcast":
            stretched = [d.choice(SIZES) if n == 1 else n for n in shape]
            target = (*d.shape(d.randint(0, 2)), *stretched)
            need(v.scalar or target != shape)
            return b.broadcast(v, target)
        case "extract":
            depth = d.randint(min(1, rank), rank) if d.random() < 0.4 else min(1, rank)
            return b.extract(v, [d.randrange(n) for n in shape[:depth]])
        case "insert" if rank > 1 and d.random() < 0.5:
            depth = d.randint(1, rank - 1)
            return b.insert(other(shape[depth:]), v, [d.randrange(n) for n in shape[:depth]])
        case "insert":
            need(v.scalar or rank)
            outer = d.shape(d.randint(0 if v.scalar else 1, 2))
            return b.insert(v, other(outer + shape), [d.randrange(n) for n in outer])
        case "extract_slice":
            need(rank)
            sizes = [d.choice([n, d.randint(1, n)]) for n in shape[: d.randint(1, rank)]]
            need(math.prod(sizes) < math.prod(shape[: len(sizes)]))
            return b.extract_slice(v, d.offsets(shape, sizes), sizes)
        case "insert_slice":
            need(rank)
            outer = d.shape(d.randint(0, 1))
            into = other((*outer, *(n + d.choice([0, 0, 1, 3, n]) for n in shape)))
            return b.insert_slice(v, into, d.offsets(into.shape, (1,) * len(outer) + shape))
        case "interleave":
            return b.interleave(v, other(shape))
        case "deinterleave":
            need(rank and shape[-1] % 2 == 0)
            return d.choice(b.deinterleave(v))
        case "shuffle":
            rows = 2 * (shape[0] if rank else 1)
            return b.shuffle(v, other(shape), d.choices(range(rows), k=d.choice(SIZES)))
        case "elements":
            need(lanes <= 32)
            target = d.shape(d.randint(0, 3), 32)
            return b.elements(v, d.choices(range(lanes), k=math.prod(target)), target)
        case "arith":
            result = b.arith(d.arith(v.element), v, other(shape))
            exact(peak(result))
            return result
        case "convert":
            kin = [e for e in DTYPES if e[0] == v.element[0] and e != v.element]
            return b.convert(v, d.choice(kin))
        case "reduce":
            need(rank)
            dims = sorted(d.sample(range(rank), d.randint(1, rank)))
            acc = other(tuple(n for i, n in enumerate(shape) if i not in dims))
            exact(peak(v) * lanes + peak(acc))
            return b.reduce(v, acc if acc.shape else b.extract(acc, []), dims)
        case "contract":
            need(rank == 2 and lanes <= 64)
            formula = d.choice(["mk,kn->mn", "km,kn->mn", "mk,nk->mn", "mk,k->m"])
            left, right, out = formula.replace("->", ",").split(",")
            size = dict(zip(left, shape, strict=True), n=d.choice([1, 3, 4, 8]))
            rhs, acc = (other(tuple(size[c] for c in term)) for term in (right, out))
            exact(peak(v) * peak(rhs) * size["k"] + peak(acc))
            return b.contract(v, rhs, acc, formula)
    raise ValueError(op)


def program(seed: int, index: int) -> Case:
    """Even indices only move data; odd ones mix in arithmetic."""
    d = Draw(f"program {seed} {index}")
    b = Builder(d.getrandbits(32))
    family = ("move", "mixed")[index % 2]
    v = b.arg(d.shape(d.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5])), d.choice(list(DTYPES)))
    for left in reversed(range(d.randint(2, 8))):
        while True:
            before = b.args[:], b.values[:], b.lines[:]
            ops = COMPUTE if family == "mixed" and d.random() < 0.5 else MOVES
            try:
                result = step(b, d, v, d.choice(ops))
                need(result.data.size <= MAX_LANES and result.data.ndim <= MAX_RANK)
                need(left or not result.scalar)
                need(result.data.size >= 4 or d.random() < 0.3)  # Or most results would be tiny.
                break
            except Unfit:
                b.args, b.values, b.lines = before
        v = result
    return b.on_tensors(f"{family}-{seed}-{index}", v)


Chain = Callable[[Builder, Value], Value]
Spellings = tuple[Shape, list[Chain]]


def unit_dims(d: Draw) -> Spellings:
    """Unit dims added, dropped or moved by shape_cast, extract, broadcast, insert, transpose."""
    core = d.shape(d.randint(0, 2), 128, units=False)
    source, target = d.with_units(core), d.with_units(core)
    need(source != target)
    lead = (1,) * target.count(1)

    def units_first(shape: Shape) -> list[int]:
        return sorted(range(len(shape)), key=lambda i: shape[i] > 1)

    def permute(b: Builder, v: Value, order: list[int]) -> Value:
        return v if order == sorted(order) else b.transpose(v, order)

    def chain(drop: str, add: str) -> Chain:
        def build(b: Builder, v: Value) -> Value:
            if drop == "cast":
                v = b.shape_cast(v, core)
            else:
                v = b.extract(permute(b, v, units_first(source)), [0] * source.count(1))
            if add == "insert" and lead and (v.scalar or core):
                v = b.insert(v, b.constant(lead + core, v.element), [0] * len(lead))
            else:
                v = b.broadcast(v, lead + core)
            return permute(b, v, np.argsort(units_first(target)).tolist())

        return build

    chains = [chain(drop, add) for drop in ("cast", "extract") for add in ("broadcast", "insert")]
    return source, [lambda b, v: b.shape_cast(v, target), *chains]


def transposes(d: Draw) -> Spellings:
    """One transpose, as two, with a dim split around it, or with unit dims around it."""
    shape = d.shape(d.randint(2, 3), 256, units=False)
    rank, first, order = len(shape), d.order(len(shape)), d.order(len(shape))
    target, axis = [shape[i] for i in order], d.randrange(rank)
    factor = d.choice([n for n in (2, 4) if shape[axis] % n == 0] or [1])

    def split(by: int) -> Chain:
        parts = (*shape[:axis], shape[axis] // by, by, *shape[axis + 1 :])
        wide = [j for i in order for j in ([i, i + 1] if i == axis else [i + (i > axis)])]
        return lambda b, v: b.shape_cast(b.transpose(b.shape_cast(v, parts), wide), target)

    return shape, [
        lambda b, v: b.transpose(v, order),
        lambda b, v: b.transpose(b.transpose(v, first), [first.index(i) for i in order]),
        lambda b, v: b.extract(
            b.transpose(b.broadcast(v, (1, *shape)), [0, *(i + 1 for i in order)]), [0]
        ),
        split(factor),
        split(1),
    ]


def round_trips(d: Draw) -> Spellings:
    """Chains that put every lane back where it was."""
    shape = (*d.shape(d.randint(1, 2), 16), d.choice([2, 4, 6, 8]))
    other, order, zeros = d.regroup(math.prod(shape)), d.order(len(shape)), [0] * len(shape)
    half, back = (*shape[:-1], shape[-1] // 2), np.argsort(order).tolist()

    def via_flat(b: Builder, v: Value) -> Value:
        v = b.transpose(b.shape_cast(v, (-1, 2)), [1, 0])
        return b.shape_cast(
            b.transpose(b.shape_cast(b.shape_cast(v, other), v.shape), [1, 0]), shape
        )

    def halves(b: Builder, v: Value) -> Value:
        out = b.constant(shape, v.element)
        for at in (zeros, [*zeros[1:], half[-1]]):
            out = b.insert_slice(b.extract_slice(v, at, half), out, at)
        return out

    def rows(b: Builder, v: Value) -> Value:
        out = b.constant(shape, v.element)
        for i in range(shape[0]):
            out = b.insert(b.extract(v, [i]), out, [i])
        return out

    return shape, [
        lambda b, v: v,
        lambda b, v: b.transpose(b.transpose(v, order), back),
        lambda b, v: b.interleave(*b.deinterleave(v)),
        lambda b, v: b.elements(v, range(v.data.size), shape),
        via_flat,
        halves,
        rows,
    ]


def zips(d: Draw) -> Spellings:
    """The perfect shuffle of a vector's two halves."""
    n = d.choice([2, 3, 4, 5, 8, 13, 16])
    mask = [i + half * n for i in range(n) for half in (0, 1)]

    def rows(b: Builder, v: Value) -> Value:
        v = b.shape_cast(v, (2, n))
        return b.interleave(b.extract(v, [0]), b.extract(v, [1]))

    return (2 * n,), [
        lambda b, v: b.shuffle(v, v, mask),
        lambda b, v: b.interleave(b.extract_slice(v, [0], [n]), b.extract_slice(v, [n], [n])),
        lambda b, v: b.shape_cast(b.transpose(b.shape_cast(v, (2, n)), [1, 0]), (2 * n,)),
        rows,
    ]


def slices(d: Draw) -> Spellings:
    """One row of a matrix."""
    m, n = d.shape(2, 128, units=False)
    row = d.randrange(m)
    return (m, n), [
        lambda b, v: b.extract(v, [row]),
        lambda b, v: b.shape_cast(b.extract_slice(v, [row], [1]), (n,)),
        lambda b, v: b.extract(b.shuffle(v, v, [row]), [0]),
        lambda b, v: b.extract_slice(b.shape_cast(v, (m * n,)), [row * n], [n]),
        lambda b, v: b.shape_cast(b.extract_slice(b.transpose(v, [1, 0]), [0, row], [n, 1]), (n,)),
    ]


def broadcasts(d: Draw) -> Spellings:
    """A vector repeated along a new inner dim."""
    m, n = d.shape(2, 128, units=False)
    return (m,), [
        lambda b, v: b.transpose(b.broadcast(v, (n, m)), [1, 0]),
        lambda b, v: b.broadcast(b.shape_cast(v, (m, 1)), (m, n)),
        lambda b, v: b.broadcast(b.transpose(b.broadcast(v, (1, m)), [1, 0]), (m, n)),
        lambda b, v: b.transpose(b.broadcast(b.shape_cast(v, (1, m)), (n, m)), [1, 0]),
    ]


PAIR_KINDS = (unit_dims, transposes, round_trips, zips, slices, broadcasts)


def pair(seed: int, index: int) -> tuple[Case, Case]:
    """Two spellings of one function. In `+op` pairs each side squares its lanes at some point."""
    d = Draw(f"pair {seed} {index}")
    kind, squares = PAIR_KINDS[index // 2 % len(PAIR_KINDS)], index % 2
    name = f"{kind.__name__}{'+op' * squares}-{seed}-{index}"
    element = d.choice(list(DTYPES))

    def build(shape: Shape, chain: Chain, inputs: int, early: bool) -> Case:
        b = Builder(inputs)
        v = b.arg(shape, element)
        op = "mulf" if element[0] == "f" else "muli"
        v = chain(b, b.arith(op, v, v) if squares and early else v)
        return b.on_vectors(name, b.arith(op, v, v) if squares and not early else v)

    while True:
        try:
            shape, chains = kind(d)
        except Unfit:
            continue
        sides = [(chain, d.random() < 0.5) for chain in d.sample(chains, 2)]
        for inputs in range(3):
            left, right = (build(shape, chain, inputs, early) for chain, early in sides)
            assert np.array_equal(left.expected, right.expected), name
        if left.text != right.text:
            return left, right
