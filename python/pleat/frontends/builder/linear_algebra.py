"""Factorizations of matrices, as loops over their columns.

The matrices are the last two axes, and are real or complex. Narrow floats are computed in f32.
A singular matrix gives infinities or NaN, and no error.
"""

import math

from pleat.frontends.builder import dtypes, sizes
from pleat.frontends.builder.broadcasting import broadcast_to
from pleat.frontends.builder.control import for_loop
from pleat.frontends.builder.dtypes import I64, DType
from pleat.frontends.builder.elementwise import (
    apply,
    cast,
    eq,
    imag,
    iota,
    ne,
    positions,
    real,
    where,
    widen,
)
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.indexing import Along, gather, triangle
from pleat.frontends.builder.movement import expand_dims, insert, narrow, squeeze, swapaxes
from pleat.frontends.builder.products import matmul
from pleat.frontends.builder.reductions import arg_extreme, reduce
from pleat.frontends.builder.sizes import Size
from pleat.frontends.builder.tensor import Tensor
from pleat.frontends.builder.values import full


def conjugate(x: Tensor) -> Tensor:
    return apply("conj", x) if dtypes.is_complex(x.dtype) else x


def adjoint(a: Tensor) -> Tensor:
    return conjugate(swapaxes(a, -1, -2))


def magnitude(x: Tensor) -> Tensor:
    return apply("abs", x, dtype=dtypes.real_type(x.dtype))


def identity_matrix(rows: Size, columns: Size, dtype: DType) -> Tensor:
    return where(eq(positions(rows, 0, 2), positions(columns, 1, 2)), 1, 0, dtype)


def diagonal_of(a: Tensor) -> Tensor:
    shape = (*a.shape[:-2], sizes.minimum(*a.shape[-2:]))
    return gather(a, [*map(Along, range(a.ndim - 1)), Along(a.ndim - 2)], shape)


def as_matrices(a: Tensor, *, square: bool = False) -> Tensor:
    if a.ndim < 2 or not (dtypes.is_float(a.dtype) or dtypes.is_complex(a.dtype)):
        raise Unsupported(f"{a.dtype}{list(a.shape)} is no matrix of real or complex numbers")
    return widen(current().retype(a, (*a.shape[:-1], a.shape[-2])) if square else a)


def column_norms(a: Tensor) -> Tensor:
    """As one row. The elements are scaled, so that no square overflows or vanishes."""
    size = magnitude(a)
    top = reduce("max", size, -2, keepdims=True)
    top = where(top > 0, top, 1)
    return top * apply("sqrt", reduce("sum", apply("square", size / top), -2, keepdims=True))


def _row(a: Tensor, place: Size) -> Tensor:
    return narrow(a, -2, place, 1)


def _column(a: Tensor, place: Size) -> Tensor:
    return narrow(a, -1, place, 1)


def _put(a: Tensor, part: Tensor, row: Size, column: Size) -> Tensor:
    return insert(a, part, [*[0] * (a.ndim - 2), row, column])


def _take_rows(a: Tensor, order: Tensor) -> Tensor:
    """`order` is a column."""
    return gather(a, [*map(Along, range(a.ndim - 2)), order, Along(a.ndim - 1)], a.shape)


def lu(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Gaussian elimination with partial pivoting, as LAPACK's `getrf`.

    Gives L and U in one matrix, the row that each step exchanged with its own, and the row of `a`
    that each row of the product stands for. Rows are `int64`, and count from 0.
    """
    wide = as_matrices(a)
    *batch, m, n = a.shape
    count, rows, columns = sizes.minimum(m, n), positions(m, 0, 2), positions(n, 1, 2)

    def eliminate(j: Size, state: list[Tensor]) -> list[Tensor]:
        work, pivots, order = state
        column = _column(work, j)
        size = magnitude(column)
        if dtypes.is_complex(a.dtype):
            size = magnitude(real(column)) + magnitude(imag(column))
        best = arg_extreme("max", where(rows >= j, size, -1), -2, keepdims=True)
        exchange = where(eq(rows, j), best, where(eq(rows, best), j, rows))
        work = _take_rows(work, exchange)
        row, column = _row(work, j), _column(work, j)
        pivot = _column(row, j)
        factors = where(eq(pivot, 0), column, column / pivot)
        below = where(columns > j, work - factors * row, where(eq(columns, j), factors, work))
        return [where(rows > j, below, work), _put(pivots, best, j, 0), _take_rows(order, exchange)]

    state = [wide, full([*batch, count, 1], 0, I64), iota([*batch, m, 1], -2)]
    work, pivots, order = state if 0 in a.shape else for_loop(count, eliminate, state)
    return cast(work, a.dtype), squeeze(pivots, -1), squeeze(order, -1)


def _broadcast_batches(a: Tensor, b: Tensor) -> Tensor:
    """`b`, with the batch of the solution and as many rows as `a`."""
    b = current().retype(b, (*b.shape[:-2], a.shape[-1], b.shape[-1]))
    return broadcast_to(b, (*sizes.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]))


def solve_triangular(
    a: Tensor, b: Tensor, *, lower: bool, left: bool = True, unit_diagonal: bool = False
) -> Tensor:
    """The `x` of `a @ x = b`, or else of `x @ a = b`. Only one triangle of `a` is read."""
    if not left:
        a, b = swapaxes(a, -1, -2), swapaxes(b, -1, -2)
        return swapaxes(
            solve_triangular(a, b, lower=not lower, unit_diagonal=unit_diagonal), -1, -2
        )
    a, n = as_matrices(a, square=True), a.shape[-2]

    def substitute(turn: Size, state: list[Tensor]) -> list[Tensor]:
        j, first = (turn, 0) if lower else (n - 1 - turn, n - turn)
        row = _row(a, j)
        rest = _row(state[0], j)
        rest -= matmul(narrow(row, -1, first, turn), narrow(state[0], -2, first, turn))
        return [_put(state[0], rest if unit_diagonal else rest / _column(row, j), j, 0)]

    x = _broadcast_batches(a, as_matrices(b))
    return cast(x if 0 in x.shape else for_loop(n, substitute, [x])[0], b.dtype)


def lu_solve(factors: Tensor, permutation: Tensor, b: Tensor) -> Tensor:
    """The `x` of `a @ x = b`, from the first and the last result of `lu(a)`."""
    x = _take_rows(_broadcast_batches(factors, as_matrices(b)), expand_dims(permutation, -1))
    x = solve_triangular(factors, x, lower=True, unit_diagonal=True)
    return cast(solve_triangular(factors, x, lower=False), b.dtype)


def solve(a: Tensor, b: Tensor) -> Tensor:
    """The `x` of `a @ x = b`, where `b` is a matrix too."""
    factors, _, permutation = lu(as_matrices(a, square=True))
    return lu_solve(factors, permutation, b)


def inverse(a: Tensor) -> Tensor:
    n = as_matrices(a).shape[-2]
    return solve(a, identity_matrix(n, n, a.dtype))


def _signed_pivots(a: Tensor) -> Tensor:
    """Numbers whose product is the determinant."""
    factors, pivots, _ = lu(as_matrices(a, square=True))
    diagonal = diagonal_of(factors)
    return where(ne(pivots, iota(pivots.shape[-1:])), -diagonal, diagonal)


def det(a: Tensor) -> Tensor:
    return cast(reduce("prod", _signed_pivots(a), -1), a.dtype)


def slogdet(a: Tensor) -> tuple[Tensor, Tensor]:
    """The determinant's sign, which is 0 or has magnitude 1, and the logarithm of its magnitude."""
    pivots = _signed_pivots(a)
    size = magnitude(pivots)
    signs = apply("sign", pivots) if dtypes.is_float(a.dtype) else pivots / cast(size, a.dtype)
    sign = reduce("prod", where(eq(size, 0), 0, signs), -1)
    logarithm = reduce("sum", apply("log", size), -1)
    return cast(sign, a.dtype), cast(logarithm, dtypes.real_type(a.dtype))


def cholesky(a: Tensor) -> Tensor:
    """The lower factor, from the lower triangle. It is all NaN unless `a` is positive definite."""
    wide = as_matrices(a, square=True)
    n = wide.shape[-1]
    rows = positions(n, 0, 2)

    def add_column(j: Size, state: list[Tensor]) -> list[Tensor]:
        known = narrow(state[0], -1, 0, j)
        column = _column(wide, j) - matmul(known, adjoint(_row(known, j)))
        square = real(_row(column, j))
        root = cast(where(square > 0, apply("sqrt", square), math.nan), wide.dtype)
        return [_put(state[0], where(rows > j, column / root, where(eq(rows, j), root, 0)), 0, j)]

    if 0 in a.shape:
        return a
    [factor] = for_loop(n, add_column, [full(wide.shape, 0, wide.dtype)])
    is_definite = expand_dims(reduce("min", real(diagonal_of(factor)) > 0, -1), [-2, -1])
    return cast(triangle(where(is_definite, factor, math.nan), upper=False), a.dtype)


def _reflect(a: Tensor, packed: Tensor, scale: Tensor, j: Size) -> Tensor:
    """(I - scale v v*) a, where v is 1 at row `j`, and below that the column `packed`."""
    rows = positions(a.shape[-2], 0, 2)
    v = where(rows > j, packed, cast(eq(rows, j), a.dtype))
    return a - scale * v * matmul(adjoint(v), a)


def qr(a: Tensor) -> tuple[Tensor, Tensor]:
    """As LAPACK's `geqrf`: R with Householder's vectors below it, and the scale of each."""
    wide = as_matrices(a)
    *batch, m, n = a.shape
    count, rows, columns = sizes.minimum(m, n), positions(m, 0, 2), positions(n, 1, 2)

    def clear_column(j: Size, state: list[Tensor]) -> list[Tensor]:
        work, scales = state
        column = _column(work, j)
        head, rest = _row(column, j), column_norms(where(rows > j, column, 0))
        is_clear = eq(rest, 0) & eq(imag(head), 0)
        length = apply("copysign", apply("hypot", magnitude(head), rest), -real(head))
        new_head = where(is_clear, head, cast(length, wide.dtype))
        scale = where(is_clear, 0, (new_head - head) / new_head)
        below = where(is_clear, column, column / (head - new_head))
        column = where(rows > j, below, where(eq(rows, j), new_head, column))
        reflected = _reflect(work, column, conjugate(scale), j)
        work = where(columns > j, reflected, where(eq(columns, j), column, work))
        return [work, _put(scales, scale, j, 0)]

    state = [wide, full([*batch, count, 1], 0, wide.dtype)]
    work, scales = state if 0 in a.shape else for_loop(count, clear_column, state)
    return cast(work, a.dtype), cast(squeeze(scales, -1), a.dtype)


def householder_product(packed: Tensor, scales: Tensor) -> Tensor:
    """As LAPACK's `orgqr`: as many columns of Q as `packed` has, from the results of `qr`."""
    wide, count = as_matrices(packed), scales.shape[-1]
    scales = expand_dims(widen(scales), -1)

    def apply_next(turn: Size, state: list[Tensor]) -> list[Tensor]:
        j = count - 1 - turn
        return [_reflect(state[0], _column(wide, j), _row(scales, j), j)]

    q = broadcast_to(identity_matrix(wide.shape[-2], wide.shape[-1], wide.dtype), wide.shape)
    return cast(q if 0 in (*q.shape, count) else for_loop(count, apply_next, [q])[0], packed.dtype)
