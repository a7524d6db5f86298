"""Ops that only move elements. The compiler takes them as index maps, so they cost nothing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from pleat.frontends.builder import dtypes, sizes
from pleat.frontends.builder.broadcasting import broadcast_to
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.formulas import access, formula, loops
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.sizes import Shape, Size, Symbolic, product
from pleat.frontends.builder.tensor import Operand, Tensor, spell_type
from pleat.frontends.builder.values import full, scalar

Groups = list[list[int]]


def with_size(shape: Shape, axis: int, size: Size) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], size, *shape[axis + 1 :])


def distinct_axes(axes: int | Sequence[int] | None, rank: int) -> list[int]:
    """Counted from the front, in the order given. `None` means all."""
    listed = range(rank) if axes is None else axes if isinstance(axes, Sequence) else [axes]
    found = [int(axis) % rank for axis in listed if -rank <= axis < rank]
    if len(set(found)) != len(listed):
        raise Unsupported(f"{list(listed)} are not distinct axes of a tensor of rank {rank}")
    return found


def _match_groups(old: Shape, new: Shape) -> tuple[Groups, Groups]:
    """Cuts both shapes into as many runs as can be that have equal products."""
    ends = {product(new[:end]): end for end in range(len(new) - 1, 0, -1)}
    cuts = [(0, 0)]
    for end in range(1, len(old)):
        other = ends.get(product(old[:end]), 0)
        if other > cuts[-1][1]:
            cuts.append((end, other))
    cuts.append((len(old), len(new)))
    runs = list(pairwise(cuts))
    return [list(range(a[0], b[0])) for a, b in runs], [list(range(a[1], b[1])) for a, b in runs]


def _joined(shape: Shape, groups: Groups) -> Shape:
    return tuple(product(shape[axis] for axis in group) for group in groups)


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """One size may be -1, for whatever is left."""
    graph, shape = current(), sizes.as_shape(shape)
    if -1 in shape:
        rest = product(size for size in shape if size != -1)
        if shape.count(-1) > 1 or rest == 0:
            raise Unsupported(f"the shape {list(shape)} leaves a size open")
        shape = with_size(shape, shape.index(-1), x.size // rest)
    graph.dynamic_sizes(shape)
    graph.require(x.size, "==", product(shape), "a reshape changes the number of elements")
    if x.splat is not None or 0 in shape or 0 in x.shape:
        return full(shape, 0 if x.splat is None else x.splat[()], x.dtype)
    if x.shape == shape:
        return x
    source = x = x if x.reshaped_from is None else x.reshaped_from
    if x.shape == shape:
        return x
    old, new = _match_groups(x.shape, shape) if x.shape and shape else ([], [])
    if not old:
        x = graph.retype(x, (1,) * x.ndim)
    if len(old) < x.ndim:
        joined = _joined(x.shape, old)
        text = f"tensor.collapse_shape {x.name} {old} : {x.type} into {spell_type(joined, x.dtype)}"
        x = graph.tensor(text, joined, x.dtype)
    x = graph.retype(x, _joined(shape, new))
    if len(new) < len(shape):
        split = shape if new else (1,) * len(shape)
        text = f"tensor.expand_shape {x.name} {new} output_shape {graph.mixed(split)}"
        x = graph.tensor(f"{text} : {x.type} into {spell_type(split, x.dtype)}", split, x.dtype)
    return replace(graph.retype(x, shape), reshaped_from=source)


def expand_dims(x: Tensor, axes: int | Sequence[int]) -> Tensor:
    """`axes` are places in the result."""
    rank = x.ndim + (len(axes) if isinstance(axes, Sequence) else 1)
    added, old = distinct_axes(axes, rank), iter(x.shape)
    return reshape(x, [1 if axis in added else next(old) for axis in range(rank)])


def squeeze(x: Tensor, axes: int | Sequence[int]) -> Tensor:
    dropped = distinct_axes(axes, x.ndim)
    x = current().retype(x, [1 if axis in dropped else n for axis, n in enumerate(x.shape)])
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def split_axis(x: Tensor, axis: int, parts: Sequence[Size]) -> Tensor:
    axis = x.axis(axis)
    return reshape(x, [*x.shape[:axis], *parts, *x.shape[axis + 1 :]])


def join_axes(x: Tensor, first: int, count: int) -> Tensor:
    joined = product(x.shape[first : first + count])
    return reshape(x, [*x.shape[:first], joined, *x.shape[first + count :]])


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    """Axis `i` of the result is axis `order[i]` of `x`."""
    order = distinct_axes(order, x.ndim)
    if len(order) != x.ndim:
        raise Unsupported(f"{order} is no order of {x.ndim} axes")
    shape, names = [x.shape[axis] for axis in order], loops(x.ndim)
    if order == sorted(order) or x.splat is not None:
        return reshape(x, shape)
    target = access("O", [names[axis] for axis in order])
    return formula(f"{target} = {access('X', names)}", shape, x.dtype, X=x)


def moveaxis(x: Tensor, source: int, target: int) -> Tensor:
    order = list(range(x.ndim))
    order.insert(x.axis(target), order.pop(x.axis(source)))
    return transpose(x, order)


def swapaxes(x: Tensor, first: int, second: int) -> Tensor:
    order = list(range(x.ndim))
    order[x.axis(first)], order[x.axis(second)] = x.axis(second), x.axis(first)
    return transpose(x, order)


def flip(x: Tensor, axes: int | Sequence[int]) -> Tensor:
    names, flipped = loops(x.ndim), distinct_axes(axes, x.ndim)
    indices = list(names)
    for axis in flipped:
        name, size = names[axis], x.shape[axis]
        is_dynamic = isinstance(size, Symbolic)
        indices[axis] = (
            f"at(size({name}) - 1 - index({name}))" if is_dynamic else f"{size - 1} - {name}"
        )
    if indices == names:
        return x
    return formula(f"{access('O', names)} = {access('X', indices)}", x.shape, x.dtype, X=x)


def _spell_window(starts: Sequence[Size], shape: Shape, steps: Sequence[Size] | None) -> str:
    lists = (starts, shape, steps or [1] * len(shape))
    return " ".join(current().mixed(sizes.as_shape(values)) for values in lists)


def _check_window(
    whole: Shape, starts: Sequence[Size], shape: Shape, steps: Sequence[Size] | None
) -> None:
    """The compiler checks at run time what is not known here."""
    for size, start, count, step in zip(
        whole, starts, shape, steps or [1] * len(whole), strict=True
    ):
        last = start + (count - 1) * step
        is_outside = sizes.surely_at_most(start, -1) or sizes.surely_at_most(size, last)
        if is_outside and sizes.surely_at_most(1, product(shape)):
            raise Unsupported(f"elements {start} to {last} lie outside a dimension of {size}")


def extract(
    x: Tensor, starts: Sequence[Size], shape: Sequence[Size], steps: Sequence[Size] | None = None
) -> Tensor:
    """A window of `x`, with positive steps. One that reaches outside is an error."""
    shape = sizes.as_shape(shape)
    current().dynamic_sizes(shape)
    _check_window(x.shape, starts, shape, steps)
    if shape == x.shape and all(start == 0 for start in starts):
        return x
    if 0 in shape or 0 in x.shape:
        current().require(product(shape), "==", 0, "elements are taken from an empty tensor")
        return full(shape, 0, x.dtype)
    text = f"tensor.extract_slice {x.name}{_spell_window(starts, shape, steps)}"
    return current().tensor(f"{text} : {x.type} to {spell_type(shape, x.dtype)}", shape, x.dtype)


def insert(
    x: Tensor, update: Tensor, starts: Sequence[Size], steps: Sequence[Size] | None = None
) -> Tensor:
    """`x`, with a window replaced. It is done in place if nothing needs `x` afterwards."""
    _check_window(x.shape, starts, update.shape, steps)
    if 0 in update.shape:
        return x
    update = update.astype(x.dtype)
    if update.shape == x.shape and all(start == 0 for start in starts):
        return update
    window = _spell_window(starts, update.shape, steps)
    text = f"tensor.insert_slice {update.name} into {x.name}{window} : {update.type} into {x.type}"
    return current().tensor(text, x.shape, x.dtype)


def narrow(x: Tensor, axis: int, start: Size, count: Size, step: Size = 1) -> Tensor:
    """`extract` along one axis."""
    axis = x.axis(axis)
    starts, steps = with_size((0,) * x.ndim, axis, start), with_size((1,) * x.ndim, axis, step)
    return extract(x, starts, with_size(x.shape, axis, count), steps)


def count_from_front(index: Size, size: Size) -> Size:
    """`index`, plus `size` if it is negative."""
    return index + size * sizes.minimum(sizes.maximum(-index, 0), 1)


def resolve_slice(
    size: Size, start: Size | None, stop: Size | None, step: int
) -> tuple[Size, Size]:
    """The first position and the count of Python's `[start:stop:step]`."""
    if step == 0:
        raise Unsupported("a slice has a step of 0")
    low, high = (0, size) if step > 0 else (-1, size - 1)
    first, end = (
        default
        if bound is None
        else sizes.minimum(sizes.maximum(count_from_front(bound, size), low), high)
        for bound, default in zip(
            (start, stop), (low, high) if step > 0 else (high, low), strict=True
        )
    )
    span = sizes.maximum(end - first if step > 0 else first - end, 0)
    return first, sizes.ceil_divide(span, min(abs(step), sizes.MAX_SIZE))


def slice_axis(
    x: Tensor, axis: int, start: Size | None, stop: Size | None, step: int = 1
) -> Tensor:
    """Python's slice: negative bounds count from the end, and all are clamped."""
    size, step = x.shape[x.axis(axis)], int(step)
    first, count = resolve_slice(size, start, stop, step)
    if step < 0:
        x, first = flip(x, axis), size - 1 - first
    return narrow(x, axis, first, count, 1 if count == 1 else min(abs(step), sizes.MAX_SIZE))


def pick(x: Tensor, axis: int, index: Size) -> Tensor:
    """One position of an axis, which is dropped. A negative index counts from the end."""
    return squeeze(narrow(x, axis, count_from_front(index, x.shape[x.axis(axis)]), 1), axis)


def split(x: Tensor, counts: Sequence[Size], axis: int) -> list[Tensor]:
    current().require(sum(counts), "==", x.shape[x.axis(axis)], "the parts do not add up")
    parts, start = [], sum(counts[:0])
    for count in counts:
        parts.append(narrow(x, axis, start, count))
        start = start + count
    return parts


def concatenate(tensors: Sequence[Tensor], axis: int) -> Tensor:
    graph, first = current(), tensors[0]
    axis = first.axis(axis)
    if any(x.ndim != first.ndim or x.dtype != first.dtype for x in tensors):
        raise Unsupported("the tensors to join differ in rank or type")
    # Numbers are the better names for sizes that must be equal.
    columns = zip(*(x.shape for x in tensors), strict=True)
    shape = tuple(min(column, key=lambda size: isinstance(size, Symbolic)) for column in columns)
    parts = [graph.retype(x, with_size(shape, axis, x.shape[axis])) for x in tensors]
    shape = with_size(shape, axis, sum(x.shape[axis] for x in parts))
    parts = [x for x in parts if x.shape[axis] != 0]
    if len(parts) < 2 or 0 in shape:
        return parts[0] if len(parts) == 1 else full(shape, 0, first.dtype)
    names, types = ", ".join(x.name for x in parts), ", ".join(x.type for x in parts)
    text = f"tensor.concat dim({axis}) {names} : ({types}) -> {spell_type(shape, first.dtype)}"
    return graph.tensor(text, shape, first.dtype)


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concatenate([expand_dims(x, axis) for x in tensors], axis)


def tile(x: Tensor, repeats: Sequence[Size]) -> Tensor:
    """One count for each axis."""
    pairs = list(zip(repeats, x.shape, strict=True))
    spread = reshape(x, [size for _, own in pairs for size in (1, own)])
    repeated = broadcast_to(spread, [size for pair in pairs for size in pair])
    return reshape(repeated, [count * size for count, size in pairs])


def repeat(x: Tensor, count: Size, axis: int) -> Tensor:
    """Each element `count` times in a row."""
    axis = x.axis(axis)
    spread = expand_dims(x, axis + 1)
    return join_axes(broadcast_to(spread, with_size(spread.shape, axis + 1, count)), axis, 2)


def dilate(x: Tensor, steps: Sequence[int], value: Operand = 0) -> Tensor:
    """Puts `step - 1` copies of `value` between neighbours, along each axis."""
    shape = [sizes.maximum((n - 1) * step + 1, 0) for n, step in zip(x.shape, steps, strict=True)]
    return insert(full(shape, value, x.dtype), x, [0] * x.ndim, steps)


def pad(x: Tensor, amounts: Sequence[tuple[Size, Size]], value: Operand = 0) -> Tensor:
    """One pair of amounts, before and after, for each of the last axes. A negative one cuts."""
    graph = current()
    amounts = [*[(0, 0)] * (x.ndim - len(amounts)), *amounts]
    lows, highs = ([sizes.maximum(pair[side], 0) for pair in amounts] for side in (0, 1))
    final = [size + low + high for size, (low, high) in zip(x.shape, amounts, strict=True)]
    shape = sizes.as_shape(
        n + low + high for n, low, high in zip(x.shape, lows, highs, strict=True)
    )
    if 0 in x.shape:
        return full(final, value, x.dtype)
    if shape != x.shape:
        filler = scalar(value.astype(x.dtype) if isinstance(value, Tensor) else value, x.dtype)
        indices = ", ".join(f"%p{axis}: index" for axis in range(x.ndim))
        element = dtypes.spell(x.dtype)
        text = f"tensor.pad {x.name} low{graph.mixed(lows)} high{graph.mixed(highs)} {{\n"
        text += f"^bb0({indices}):\n  tensor.yield {filler} : {element}\n}}"
        x = graph.tensor(f"{text} : {x.type} to {spell_type(shape, x.dtype)}", shape, x.dtype)
    return extract(x, [low - pair[0] for low, pair in zip(lows, amounts, strict=True)], final)
