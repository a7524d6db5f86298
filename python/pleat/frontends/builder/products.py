"""Contractions and convolutions. Each is one formula, whatever its rank and layout."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pleat.frontends.builder import dtypes, sizes
from pleat.frontends.builder.broadcasting import align
from pleat.frontends.builder.dtypes import DType
from pleat.frontends.builder.elementwise import cast
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.formulas import access, formula, loops
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.movement import (
    flip,
    insert,
    join_axes,
    pad,
    split_axis,
    swapaxes,
    transpose,
    with_size,
)
from pleat.frontends.builder.reductions import along_channels
from pleat.frontends.builder.sizes import Size
from pleat.frontends.builder.tensor import Tensor
from pleat.frontends.builder.values import full
from pleat.frontends.builder.windows import Pads, count_windows, spell_sliding

Labels = Sequence[Hashable]


def _factor(name: str, x: Tensor, indices: Sequence[object]) -> str:
    read = access(name, indices)
    return f"cast(unsigned({read}))" if dtypes.is_unsigned(x.dtype) else f"cast({read})"


def _contract_once(
    operands: Sequence[tuple[Tensor, Labels]], output: Labels, dtype: DType
) -> Tensor:
    extents: dict[Hashable, Size] = {}
    for x, labels in operands:
        for label, size in zip(labels, x.shape, strict=True):
            if label in output or size == 1 or extents.get(label, 1) == 1:
                size = sizes.broadcast_size(extents.get(label, 1), size)
            extents[label] = size
    names = dict(zip(extents, loops(len(extents)), strict=True))
    inputs, factors = {}, []
    for name, (x, labels) in zip("AB", operands, strict=False):
        # Summed sizes that are dynamic are taken to be equal, which is checked.
        summed = [
            n if k in output or n == 1 else extents[k] for k, n in zip(labels, x.shape, strict=True)
        ]
        x = inputs[name] = align(current().retype(x, summed), tuple(extents[k] for k in labels))
        pairs = zip(labels, x.shape, strict=True)
        factors.append(_factor(name, x, ["0" if size == 1 else names[k] for k, size in pairs]))
    is_sum = any(label not in output and size != 1 for label, size in extents.items())
    text = (
        f"{access('O', [names[k] for k in output])} {'+=' if is_sum else '='} {' * '.join(factors)}"
    )
    return formula(text, [extents[label] for label in output], dtype, **inputs)  # type: ignore[arg-type]


def contract(
    operands: Sequence[tuple[Tensor, Labels]], output: Labels, dtype: Any = None
) -> Tensor:
    """`einsum`, with a label for each axis. Sizes of 1 broadcast.

    The sum is taken in `dtype`, by default the first operand's, or in f32 if that is narrower.
    """
    dtype = operands[0][0].dtype if dtype is None else np.dtype(dtype)
    for x, labels in operands:
        if len(labels) != x.ndim:
            raise Unsupported(f"a tensor of rank {x.ndim} has {len(labels)} labels")
    present = {label for _, labels in operands for label in labels}
    if len(set(output)) != len(output) or not present.issuperset(output):
        raise Unsupported("the result's labels must be distinct labels of the operands")
    rest, wide = list(operands), dtypes.working_type(dtype)
    while len(rest) > 2:
        needed = {*output, *(label for _, labels in rest[2:] for label in labels)}
        kept = [label for label in dict.fromkeys([*rest[0][1], *rest[1][1]]) if label in needed]
        rest[:2] = [(_contract_once(rest[:2], kept, wide), kept)]
    return cast(_contract_once(rest, output, wide), dtype)


def einsum(equation: str, *tensors: Tensor) -> Tensor:
    """As NumPy's."""
    sides, arrow, target = equation.replace(" ", "").partition("->")
    terms = sides.split(",")
    if len(terms) != len(tensors):
        raise Unsupported(f"the equation {equation!r} does not have {len(tensors)} operands")

    def expand(term: str, batch: int) -> Labels:
        before, dots, after = term.partition("...")
        return [*before, *(range(-batch, 0) if dots else ()), *after]

    batches = [
        x.ndim - len(term) + 3 if "..." in term else 0
        for x, term in zip(tensors, terms, strict=True)
    ]
    if not arrow:
        target = "..." + "".join(sorted(c for c in sides if c.isalpha() and sides.count(c) == 1))
    labels = map(expand, terms, batches)
    return contract(list(zip(tensors, labels, strict=True)), expand(target, max(batches)))


def matmul(x: Tensor, y: Tensor, dtype: Any = None) -> Tensor:
    """As NumPy's."""
    if x.ndim == 0 or y.ndim == 0:
        raise Unsupported("a matrix product has an operand of rank 0")
    current().require(x.shape[-1], "==", y.shape[max(y.ndim - 2, 0)], "the inner sizes differ")
    rows, columns = "m" * (x.ndim > 1), "n" * (y.ndim > 1)
    left, right = [*range(2 - x.ndim, 0), *rows, "k"], [*range(2 - y.ndim, 0), "k", *columns]
    output = [*range(2 - max(x.ndim, y.ndim), 0), *rows, *columns]
    return contract([(x, left), (y, right)], output, dtype)


def _finish(y: Tensor, bias: Tensor | None, dtype: DType) -> Tensor:
    return cast(y if bias is None else y + along_channels(cast(bias, y.dtype), y.ndim), dtype)


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
    groups: int = 1,
    dtype: Any = None,
) -> Tensor:
    """`x` is [batch, channels, ...], and `weight` is [filters, channels / groups, ...]."""
    dtype = x.dtype if dtype is None else np.dtype(dtype)
    if x.ndim != weight.ndim or x.ndim != len(strides) + 2 or groups < 1:
        raise Unsupported(f"{list(weight.shape)} are no filters for {list(x.shape)}")
    x = pad(current().retype(x, with_size(x.shape, 1, weight.shape[1] * groups)), pads)
    counts = count_windows(x.shape[2:], weight.shape[2:], strides, dilations)
    points, taps = loops(len(counts)), loops(len(counts), "k")
    sliding = spell_sliding(x.shape[2:], counts, weight.shape[2:], strides, dilations)
    if groups == 1:
        target, source, filters = ["f"], ["c"], ["f", "c"]
    elif weight.shape[:2] == (groups, 1):
        target, source, filters = ["g"], ["g"], ["g", "0"]
    else:
        x = split_axis(x, 1, [groups, weight.shape[1]])
        weight = split_axis(weight, 0, [groups, weight.shape[0] // groups])
        target, source, filters = ["g", "f"], ["g", "c"], ["g", "f", "c"]
    left = _factor("X", x, ["n", *source, *sliding])
    right = _factor("W", weight, [*filters, *taps])
    text = f"{access('O', ['n', *target, *points])} += {left} * {right}"
    shape = [x.shape[0], *weight.shape[: len(target)], *counts]
    y = formula(text, shape, dtypes.working_type(dtype), X=x, W=weight)
    return _finish(join_axes(y, 1, len(target)), bias, dtype)


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
    groups: int = 1,
) -> Tensor:
    """`weight` is [channels, filters / groups, ...].

    `pads` are cut from the full result, and a negative one adds zeros, as an output padding does.
    """
    if x.ndim != weight.ndim or x.ndim != len(strides) + 2 or min(groups, *strides) < 1:
        raise Unsupported(f"{list(weight.shape)} are no filters for {list(x.shape)}")
    rank, dtype = len(strides), x.dtype
    weight = split_axis(weight, 0, [groups, weight.shape[0] // groups])
    weight = flip(join_axes(swapaxes(weight, 1, 2), 0, 2), range(2, rank + 2))
    # Where the stride divides the filter, each phase of the result is a small convolution of its
    # own. Otherwise zeros go between the elements: padding the filter would spread an infinity.
    phases = [
        stride if dilation == 1 and taps % stride == 0 else 1
        for taps, stride, dilation in zip(weight.shape[2:], strides, dilations, strict=True)
    ]
    steps = [1, 1, *(stride // n for stride, n in zip(strides, phases, strict=True))]
    spread = [size * step for size, step in zip(x.shape, steps, strict=True)]
    x = insert(full(spread, 0, dtype), x, [0] * x.ndim, steps)
    for axis in reversed(range(rank)):
        parts = [weight.shape[2 + axis] // phases[axis], phases[axis]]
        weight = flip(split_axis(weight, 2 + axis, parts), 3 + axis)
    # With the phases outside the filters, they interleave by themselves once channels come last.
    filters = weight.shape[0] // groups
    weight = split_axis(weight, 0, [groups, filters])
    weight = transpose(weight, [0, *range(4, 2 * rank + 3, 2), 1, 2, *range(3, 2 * rank + 3, 2)])
    weight = join_axes(weight, 0, rank + 2)
    reach = [(taps - 1) * step for taps, step in zip(weight.shape[2:], dilations, strict=True)]
    options: dict[str, Any] = {"dilations": dilations, "groups": groups, "strides": [1] * rank}
    around = [(n, n + 1 - step) for n, step in zip(reach, steps[2:], strict=True)]
    y = conv(x, weight, pads=around, dtype=dtypes.working_type(dtype), **options)
    y = split_axis(y, 1, [groups, *phases, filters])
    places = (2 + axis + side for axis in range(rank) for side in (rank + 1, 0))
    y = join_axes(transpose(y, [0, 1, 2 + rank, *places]), 1, 2)
    for axis in range(rank):
        y = join_axes(y, 2 + axis, 2)
    return _finish(pad(y, [(-low, -high) for low, high in pads]), bias, dtype)
