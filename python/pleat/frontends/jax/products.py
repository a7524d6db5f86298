"""Contractions, convolutions, Fourier transforms and linear algebra."""

from collections.abc import Sequence
from typing import Any

import jax

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor, linear_algebra
from pleat.frontends.jax import internals
from pleat.frontends.jax.translation import Equation, rule

FftType = jax.lax.FftType


@rule("dot_general")
def dot(equation: Equation, x: Tensor, y: Tensor, *, dimension_numbers: Any, **_: Any) -> Tensor:
    (x_summed, y_summed), (x_batch, y_batch) = dimension_numbers
    shared = dict(zip([*y_summed, *y_batch], [*x_summed, *x_batch], strict=True))
    left, right = range(x.ndim), [shared.get(axis, x.ndim + axis) for axis in range(y.ndim)]
    free = [label for label in (*left, *right) if label not in shared.values()]
    return b.contract([(x, left), (y, right)], [*x_batch, *free], equation.dtype)


@rule("conv_general_dilated")
def convolve(equation: Equation, x: Tensor, weight: Tensor, **given: Any) -> Tensor:
    if 0 in (*equation.shape, *x.shape, *weight.shape):
        return b.full(equation.shape, 0, equation.dtype)
    x_order, weight_order, order = given["dimension_numbers"]
    x, weight = b.transpose(x, x_order), b.transpose(weight, weight_order)
    strides, spread, dilations = (
        list(map(int, equation.sizes(given[name])))
        for name in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    groups, batches = (int(equation.size(given[f"{n}_group_count"])) for n in ("feature", "batch"))
    if batches > 1:
        x = b.split_axis(x, 0, [batches, x.shape[0] // batches])
        x, groups = b.join_axes(b.swapaxes(x, 0, 1), 1, 2), batches
    pads = equation.pads(given["padding"])
    options: dict[str, Any] = {"dilations": dilations, "groups": groups}
    if set(strides) == {1} and set(spread) != {1} and x.dtype == equation.dtype:
        # The gradient of a strided convolution, which need not multiply the zeros.
        weight = b.split_axis(weight, 0, [groups, weight.shape[0] // groups])
        weight = b.flip(b.join_axes(b.swapaxes(weight, 1, 2), 0, 2), range(2, x.ndim))
        reach = [(taps - 1) * step for taps, step in zip(weight.shape[2:], dilations, strict=True)]
        cuts = [(n - low, n - high) for n, (low, high) in zip(reach, pads, strict=True)]
        y = b.conv_transpose(x, weight, strides=spread, pads=cuts, **options)
    else:
        x = b.dilate(x, [1, 1, *spread])
        y = b.conv(x, weight, strides=strides, pads=pads, dtype=equation.dtype, **options)
    return b.transpose(y, sorted(range(y.ndim), key=order.__getitem__))


@rule("fft")
def fft(equation: Equation, x: Tensor, *, fft_type: Any, fft_lengths: Sequence[Any]) -> Tensor:
    lengths, inverse = equation.sizes(fft_lengths), fft_type in (FftType.IFFT, FftType.IRFFT)
    if 0 in (*x.shape, *lengths):
        return b.full(equation.shape, 0, equation.dtype)
    re, im = b.real(x), b.imag(x)
    if fft_type == FftType.RFFT:
        re, im = (b.narrow(part, -1, 0, equation.shape[-1]) for part in b.fft(re, im, -1))
    for axis in range(-len(lengths), -(fft_type in (FftType.RFFT, FftType.IRFFT))):
        re, im = b.fft(re, im, axis, inverse=inverse)
    if fft_type == FftType.IRFFT:
        # The half that is left out mirrors the other.
        count = lengths[-1] - x.shape[-1]
        more_re, more_im = (b.flip(b.narrow(part, -1, 1, count), -1) for part in (re, im))
        re, im = b.concatenate([re, more_re], -1), b.concatenate([im, -more_im], -1)
        return b.fft(re, im, -1, inverse=True)[0] / b.product(lengths)
    if inverse:
        re, im = re / b.product(lengths), im / b.product(lengths)
    return b.make_complex(re, im)


@rule("lu")
def lu(_: Equation, a: Tensor) -> Sequence[Tensor]:
    return b.lu(a)


@rule("cholesky")
def cholesky(_: Equation, a: Tensor) -> Tensor:
    return b.cholesky(a)


@rule("geqrf")
def qr(_: Equation, a: Tensor) -> Sequence[Tensor]:
    return b.qr(a)


@rule("householder_product")
def householder_product(_: Equation, packed: Tensor, scales: Tensor) -> Tensor:
    return b.householder_product(packed, scales)


@rule("triangular_solve")
def solve_triangular(_: Equation, a: Tensor, rhs: Tensor, **given: bool) -> Tensor:
    a = linear_algebra.conjugate(a) if given["conjugate_a"] else a
    return b.solve_triangular(
        b.swapaxes(a, -1, -2) if given["transpose_a"] else a,
        rhs,
        lower=given["lower"] != given["transpose_a"],
        left=given["left_side"],
        unit_diagonal=given["unit_diagonal"],
    )


@rule("tridiagonal_solve")
def solve_tridiagonal(equation: Equation, *operands: Tensor, **given: Any) -> list[Tensor]:
    return equation.expand(lambda *xs: internals.solve_tridiagonal(*xs, **given), *operands)


@rule("eigh")
def eigh(_: Equation, a: Tensor, *, lower: bool, subset_by_index: Any, **__: Any) -> list[Tensor]:
    values, vectors = b.eigh(a if lower else linear_algebra.adjoint(a))
    return [b.slice_axis(x, -1, *(subset_by_index or (None, None))) for x in (vectors, values)]


@rule("svd")
def svd(
    _: Equation, a: Tensor, *, full_matrices: bool, compute_uv: bool, **__: Any
) -> list[Tensor]:
    u, values, v = b.svd(a, full_matrices=full_matrices)
    return [values, u, v] if compute_uv else [values]
