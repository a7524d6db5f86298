"""Factorizations, solvers and distances. An `info` that is not 0 tells where a routine failed."""

from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Size, Tensor, sizes
from pleat.frontends.builder.linear_algebra import adjoint, diagonal_of, identity_matrix, magnitude
from pleat.frontends.torch.ops.indexing import norm
from pleat.frontends.torch.registry import Call, translates

# With a norm of at most 1, the next term is below the precision of f64.
EXPONENTIAL_TERMS = 18


def _first_of(failures: Tensor) -> Tensor:
    """From 1, or 0 if there is none."""
    beyond = failures.shape[-1] + 1
    places = b.positions(failures.shape[-1], -1, failures.ndim, b.I32) + 1
    first = b.reduce("min", b.where(failures, places, beyond), -1)
    return b.where(first < beyond, first, 0)


def _factor(a: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """As `getrf`: the factors, the pivots from 1 and the `info`; and the permutation."""
    factors, pivots, permutation = b.lu(a)
    return factors, pivots.astype(b.I32) + 1, _first_of(b.eq(diagonal_of(factors), 0)), permutation


def _checked(info: Tensor, checks: bool, name: str) -> Tensor:
    if checks:
        b.check(b.reduce("min", b.eq(info, 0)), f"{name}: a matrix is singular or not definite")
    return info


@translates("_linalg_check_errors")
def _check_errors(call: Call, info: Tensor, name: str, _: bool) -> None:
    _checked(info, True, name)


@translates("linalg_lu_factor_ex")
def _lu_factor(call: Call, a: Tensor, pivots: bool, checks: bool) -> Any:
    factors, swaps, info, _ = _factor(a)
    return factors, swaps, _checked(info, checks, call.name)


@translates("linalg_lu")
def _lu(call: Call, a: Tensor, pivots: bool) -> Any:
    factors, _, permutation = b.lu(a)
    return _unpack(factors, permutation)


def _unpack(factors: Tensor, permutation: Tensor) -> list[Tensor]:
    rows, rank = factors.shape[-2], sizes.minimum(*factors.shape[-2:])
    lower = b.triangle(b.narrow(factors, -1, 0, rank), -1, upper=False)
    return [
        b.eq(b.expand_dims(permutation, -2), b.positions(rows, 0, 2)).astype(factors.dtype),
        lower + identity_matrix(rows, rank, factors.dtype),
        b.triangle(b.narrow(factors, -2, 0, rank), upper=True),
    ]


def _permutation(swaps: Tensor, rows: Size) -> Tensor:
    places = b.iota([*swaps.shape[:-1], rows], swaps.ndim - 1)

    def exchange(turn: Size, state: list[Tensor]) -> list[Tensor]:
        other = b.narrow(swaps, -1, turn, 1).astype(b.I64) - 1
        sources = b.where(b.eq(places, turn), other, b.where(b.eq(places, other), turn, places))
        return [b.take_along_axis(state[0], sources, -1)]

    return b.for_loop(swaps.shape[-1], exchange, [places])[0] if 0 not in swaps.shape else places


@translates("lu_unpack")
def _lu_unpack(call: Call, factors: Tensor, swaps: Tensor, data: bool, pivots: bool) -> Any:
    parts = zip(
        _unpack(factors, _permutation(swaps, factors.shape[-2])), (pivots, data, data), strict=True
    )
    return [part if is_wanted else b.full([0], 0, call.dtype) for part, is_wanted in parts]


@translates("linalg_lu_solve")
def _lu_solve(
    call: Call, factors: Tensor, swaps: Tensor, y: Tensor, left: bool, is_adjoint: bool
) -> Any:
    order, lower, upper = _unpack(factors, _permutation(swaps, factors.shape[-2]))
    x = y if left else adjoint(y)
    if left != is_adjoint:
        x = b.solve_triangular(lower, b.matmul(adjoint(order), x), lower=True)
        x = b.solve_triangular(upper, x, lower=False)
    else:
        x = b.solve_triangular(adjoint(upper), x, lower=True)
        x = b.matmul(order, b.solve_triangular(adjoint(lower), x, lower=False))
    return x if left else adjoint(x)


@translates("_linalg_det")
def _determinant(call: Call, a: Tensor) -> Any:
    return b.det(a), *_factor(a)[:2]


@translates("_linalg_slogdet")
def _log_determinant(call: Call, a: Tensor) -> Any:
    return *b.slogdet(a), *_factor(a)[:2]


@translates("linalg_inv_ex")
def _inverse(call: Call, a: Tensor, checks: bool) -> Any:
    factors, _, info, permutation = _factor(a)
    unit = identity_matrix(a.shape[-1], a.shape[-1], a.dtype)
    return b.lu_solve(factors, permutation, unit), _checked(info, checks, call.name)


@translates("_linalg_solve_ex")
def _solve(call: Call, a: Tensor, y: Tensor, left: bool, checks: bool) -> Any:
    factors, swaps, info, permutation = _factor(a)
    if y.ndim == 1 or y.shape == a.shape[:-1]:
        x = b.squeeze(b.lu_solve(factors, permutation, b.expand_dims(y, -1)), -1)
    else:
        x = (
            b.lu_solve(factors, permutation, y)
            if left
            else adjoint(b.solve(adjoint(a), adjoint(y)))
        )
    return x, factors, swaps, _checked(info, checks, call.name)


@translates("linalg_solve_triangular")
def _solve_triangular(call: Call, a: Tensor, y: Tensor, upper: bool, left: bool, unit: bool) -> Any:
    return b.solve_triangular(a, y, lower=not upper, left=left, unit_diagonal=unit)


@translates("linalg_cholesky_ex")
def _cholesky(call: Call, a: Tensor, upper: bool, checks: bool) -> Any:
    """The `info` of a matrix that is not positive definite is 1, whichever minor fails."""
    lower = b.cholesky(adjoint(a) if upper else a)
    info = _first_of(b.ne(diagonal_of(lower), diagonal_of(lower)))
    return adjoint(lower) if upper else lower, _checked(info, checks, call.name)


@translates("cholesky_solve")
def _cholesky_solve(call: Call, y: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = adjoint(factor) if upper else factor
    return b.solve_triangular(adjoint(lower), b.solve_triangular(lower, y, lower=True), lower=False)


@translates("cholesky_inverse")
def _cholesky_inverse(call: Call, factor: Tensor, upper: bool) -> Tensor:
    unit = identity_matrix(factor.shape[-2], factor.shape[-1], factor.dtype)
    return _cholesky_solve(call, unit, factor, upper)


@translates("geqrf")
def _packed_qr(call: Call, a: Tensor) -> Any:
    return b.qr(a)


@translates("linalg_householder_product")
def _householder_product(call: Call, packed: Tensor, scales: Tensor) -> Tensor:
    return b.householder_product(packed, scales)


@translates("linalg_qr")
def _qr(call: Call, a: Tensor, mode: str) -> Any:
    packed, scales = b.qr(a)
    rank = call.shapes[1][-2]
    upper = b.triangle(b.narrow(packed, -2, 0, rank), upper=True)
    if mode == "r":
        return b.full([0], 0, a.dtype), upper
    return b.householder_product(b.pad(packed, [(0, rank - a.shape[-1])]), scales), upper


@translates("_linalg_eigh")
def _eigh(call: Call, a: Tensor, triangle: str, has_vectors: bool) -> Any:
    values, vectors = b.eigh(a if triangle.upper() == "L" else adjoint(a))
    return values, vectors if has_vectors else b.full([0], 0, a.dtype)


@translates("_linalg_svd")
def _svd(call: Call, a: Tensor, is_full: bool, has_vectors: bool, _: Any) -> Any:
    u, values, vh = b.svd(a, full_matrices=is_full and has_vectors)
    nothing = b.full([0], 0, a.dtype)
    return (u, values, vh) if has_vectors else (nothing, values, nothing)


@translates("linalg_matrix_exp")
def _matrix_exponential(call: Call, a: Tensor) -> Tensor:
    """Taylor's series of a halved matrix, which is then squared as often. Both are in f64."""
    if 0 in a.shape:
        return a
    a = a.astype("complex128" if b.is_complex(a.dtype) else b.F64)
    size = b.reduce("max", b.reduce("sum", magnitude(a), -2, keepdims=True), -1, keepdims=True)
    is_large = (size > 1) & b.apply("is_finite", size, dtype=b.BOOL)
    halvings = b.where(is_large, b.apply("ceil", b.apply("log2", size)), 0)
    a = a * b.apply("exp2", -halvings).astype(a.dtype)
    unit = identity_matrix(a.shape[-2], a.shape[-1], a.dtype)
    state = b.for_loop(
        EXPONENTIAL_TERMS,
        lambda turn, state: [unit + b.matmul(a, state[0]) / (EXPONENTIAL_TERMS - turn)],
        [b.broadcast_to(unit, a.shape)],
    )
    state = b.for_loop(
        b.to_sizes(b.reduce("max", halvings).astype(b.I32))[0],
        lambda turn, state: [b.where(halvings > turn, b.matmul(state[0], state[0]), state[0])],
        state,
    )
    return call.promoted(state[0])


@translates("_cdist_forward")
def _distances(call: Call, x: Tensor, y: Tensor, power: float, _: Any) -> Tensor:
    return norm(b.expand_dims(b.widen(x), -2) - b.expand_dims(b.widen(y), -3), power)


@translates("_pdist_forward")
def _pairwise_distances(call: Call, x: Tensor, power: float) -> Tensor:
    """Pair (i, j) of the upper triangle goes to its place in row-major order."""
    count = x.shape[0]
    rows, columns = b.positions(count, 0, 2), b.positions(count, 1, 2)
    places = b.where(columns > rows, rows * count - rows * (rows + 3) / 2 + columns - 1, -1)
    table = _distances(call, x, x, power, None)
    return b.scatter(b.full(call.shape, 0, table.dtype), [places], table, drop=True)
