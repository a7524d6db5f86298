"""Eigenvalues of Hermitian matrices, and singular values, by Jacobi's rotations.

A step rotates each column of the left half with its partner in the right half, and then moves the
columns on as players in a round-robin tournament. A vector's sign, or phase, is arbitrary.
"""

import math
from collections.abc import Callable

import numpy as np

from pleat.frontends.builder import dtypes
from pleat.frontends.builder.arrays import sort
from pleat.frontends.builder.broadcasting import broadcast_to
from pleat.frontends.builder.control import for_loop, while_loop
from pleat.frontends.builder.dtypes import BOOL, F64, I32
from pleat.frontends.builder.elementwise import apply, cast, eq, iota, positions, real, where
from pleat.frontends.builder.indexing import take, take_along_axis, triangle
from pleat.frontends.builder.linear_algebra import (
    adjoint,
    as_matrices,
    column_norms,
    conjugate,
    diagonal_of,
    householder_product,
    identity_matrix,
    magnitude,
    qr,
)
from pleat.frontends.builder.movement import concatenate, expand_dims, narrow, pad, split, squeeze
from pleat.frontends.builder.reductions import reduce
from pleat.frontends.builder.tensor import Tensor
from pleat.frontends.builder.values import constant, full

# The error is squared by each sweep but the first few.
MAX_SWEEPS = 40
TOLERANCE = 2.0**-50


def _phase(x: Tensor) -> Tensor:
    return where(eq(x, 0), 1, x / cast(magnitude(x), x.dtype))


def _halves(a: Tensor, axis: int = -1) -> list[Tensor]:
    return split(a, [a.shape[axis] // 2] * 2, axis)


def _find_rotation(left: Tensor, right: Tensor, mixed: Tensor) -> Callable[[Tensor], Tensor]:
    """What makes each [[left, mixed], [mixed*, right]] diagonal, and then changes the partners."""
    slope = (right - left) / (2 * magnitude(mixed))
    tangent = apply("copysign", 1, slope) / (apply("abs", slope) + apply("hypot", slope, 1))
    tangent = where(eq(mixed, 0), 0, tangent)
    cosine = cast(apply("rsqrt", 1 + tangent * tangent), mixed.dtype)
    sine = cosine * cast(tangent, mixed.dtype) * _phase(mixed)
    half = int(left.shape[-1])
    order = [0, half, *range(1, half - 1), *range(half + 1, 2 * half), half - 1]

    def rotate(a: Tensor) -> Tensor:
        x, y = _halves(a)
        a = concatenate([x * cosine - y * conjugate(sine), x * sine + y * cosine], -1)
        return take(a, constant(order, I32), -1) if half > 1 else a

    return rotate


def _sweep(a: Tensor, step: Callable[[Tensor, Tensor], list[Tensor]]) -> list[Tensor]:
    """Gives `a` and the product of the rotations, once `step` finds nothing left to do."""
    count = int(a.shape[-1])

    def once(_: object, state: list[Tensor]) -> list[Tensor]:
        work, vectors, is_far = step(state[0], state[1])
        return [work, vectors, state[2] | reduce("max", is_far)]

    def sweep(state: list[Tensor]) -> list[Tensor]:
        return [*for_loop(count - 1, once, [*state[:2], full((), False, BOOL)]), state[3] + 1]

    vectors = broadcast_to(identity_matrix(count, count, a.dtype), (*a.shape[:-2], count, count))
    start = [a, vectors, full((), True, BOOL), full((), 0, I32)]
    return while_loop(lambda state: state[2] & (state[3] < MAX_SWEEPS), sweep, start)[:2]


def _normalize(a: Tensor) -> tuple[Tensor, Tensor]:
    """In f64 and with no element above 1, and the factor, which is NaN unless all are finite."""
    a = cast(a, np.promote_types(a.dtype, F64))
    top = reduce("max", magnitude(a), [-2, -1], keepdims=True)
    top = where(top > 0, where(top < math.inf, top, math.nan), top + 1)
    return a / cast(top, a.dtype), top


def _in_order(values: Tensor, *matrices: Tensor, descending: bool) -> list[Tensor]:
    """`values` is a row, with one for each column."""
    values, order = sort([values, iota(values.shape, -1, I32)], -1, descending=descending)
    moved = (take_along_axis(a, broadcast_to(order, a.shape), -1) for a in matrices)
    return [squeeze(values, -2), *moved]


def eigh(a: Tensor) -> tuple[Tensor, Tensor]:
    """The ascending eigenvalues, and the eigenvectors as columns, from the lower triangle."""
    wide = as_matrices(a, square=True)
    n, real_type = int(wide.shape[-1]), dtypes.real_type(a.dtype)
    if 0 in a.shape:
        return full(a.shape[:-1], 0, real_type), a
    lower = triangle(wide, upper=False)
    is_diagonal = eq(positions(n, 0, 2), positions(n, 1, 2))
    wide, scale = _normalize(where(is_diagonal, real(lower), lower + adjoint(lower), wide.dtype))

    def step(work: Tensor, vectors: Tensor) -> list[Tensor]:
        left, right = _halves(expand_dims(real(diagonal_of(work)), -2))
        mixed = expand_dims(diagonal_of(_halves(_halves(work, -2)[0])[1]), -2)
        rotate = _find_rotation(left, right, mixed)
        is_far = magnitude(mixed) > TOLERANCE * (1 + magnitude(left) + magnitude(right))
        return [rotate(adjoint(rotate(work))), rotate(vectors), is_far]

    # An added column is coupled to none, and a sweep brings it back to the end.
    work, vectors = _sweep(pad(wide, [(0, n % 2)] * 2), step)
    values = narrow(expand_dims(real(diagonal_of(work)), -2), -1, 0, n) * scale
    values, vectors = _in_order(values, pad(vectors, [(0, -(n % 2))] * 2), descending=False)
    return cast(values, real_type), cast(vectors, a.dtype)


def svd(a: Tensor, *, full_matrices: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """U, the descending singular values, and the adjoint of V."""
    m, n = map(int, as_matrices(a).shape[-2:])
    if m < n:
        v, values, u = svd(adjoint(a), full_matrices=full_matrices)
        return adjoint(u), values, adjoint(v)
    batch, count, real_type = a.shape[:-2], m if full_matrices else n, dtypes.real_type(a.dtype)
    if 0 in a.shape:
        u = broadcast_to(identity_matrix(m, count, a.dtype), (*batch, m, count))
        return u, full((*batch, n), 0, real_type), full((*batch, n, n), 0, a.dtype)
    wide, scale = _normalize(as_matrices(a))

    def step(work: Tensor, vectors: Tensor) -> list[Tensor]:
        x, y = _halves(work)
        left, right, mixed = (
            reduce("sum", conjugate(p) * q, -2, keepdims=True) for p, q in ((x, x), (y, y), (x, y))
        )
        rotate = _find_rotation(real(left), real(right), mixed)
        lengths = apply("sqrt", real(left) * real(right)) + TOLERANCE**2
        return [rotate(work), rotate(vectors), magnitude(mixed) > TOLERANCE * m**0.5 * lengths]

    work, v = _sweep(pad(wide, [(0, n % 2)]), step)
    work, v = narrow(work, -1, 0, n), pad(v, [(0, -(n % 2))] * 2)
    values, work, v = _in_order(column_norms(work) * scale, work, v, descending=True)
    # Reflections also give directions to the columns that are zero, and to those beyond `n`.
    packed, scales = qr(work)
    phases = pad(_phase(diagonal_of(packed)), [(0, count - n)], 1)
    u = householder_product(pad(packed, [(0, count - n)]), scales) * expand_dims(phases, -2)
    return cast(u, a.dtype), cast(values, real_type), cast(adjoint(v), a.dtype)
