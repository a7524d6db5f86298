"""Weights in blocks of a few bits, and the rounding of what they multiply."""

from pleat.frontends.builder.dtypes import F32
from pleat.frontends.builder.formulas import as_input, compute, formula
from pleat.frontends.builder.movement import join_axes, split_axis
from pleat.frontends.builder.tensor import Tensor

_MOST_CODE = 127
# Of a smaller peak, the reciprocal would overflow.
_LEAST_PEAK = 1e-36


def decode_blocks(data: Tensor, name: str, count: int, size: int) -> Tensor:
    """Each `size` bytes along the last axis give `count` floats, by the table's op `gguf.name`."""
    blocks = split_axis(data, -1, [data.shape[-1] // size, size])
    shape = (*blocks.shape[:-1], count)
    return join_axes(compute(f"gguf.{name}", [as_input(blocks)], shape, F32), data.ndim - 1, 2)


def rounded_product(x: Tensor, weight: Tensor, group: int) -> Tensor:
    """`x @ weight.T`, with each `group` of a row of `x` rounded to bytes times one scale."""
    groups = split_axis(x, -1, [x.shape[-1] // group, group])
    peaks = formula("O[..., g] max= abs(X[..., g, j])", groups.shape[:-1], F32, X=groups)
    inverse = f"O[...] = select(P[...] < {_LEAST_PEAK}, 0, {_MOST_CODE} / P[...])"
    codes = formula(
        "O[..., j] = roundeven(select(R[...] > 0, X[..., j] * R[...], 0))",
        groups.shape,
        "int8",
        X=groups,
        R=formula(inverse, peaks.shape, F32, P=peaks),
    )
    return formula(
        f"O[..., n] += S[..., k / {group}] * Q[..., k] * W[n, k]",
        (*x.shape[:-1], weight.shape[0]),
        F32,
        S=peaks * (1 / _MOST_CODE),
        Q=join_axes(codes, x.ndim - 1, 2),
        W=weight,
    )
