"""Sequences whose lengths are known only at run time: what a split makes, and what a loop fills."""

from dataclasses import dataclass, replace

from pleat.frontends import builder as b
from pleat.frontends.builder import Size, Tensor, Unsupported, sizes
from pleat.frontends.onnx.values import Outline, Series


def _extents(x: Tensor) -> list[Size]:
    return [b.as_extent(size) for size in b.to_sizes(x)]


@dataclass(frozen=True)
class Parts(Series):
    """The pieces of a tensor along an axis."""

    whole: Tensor
    axis: int
    starts: Tensor
    counts: Tensor

    @classmethod
    def of(cls, whole: Tensor, axis: int, counts: Tensor, *, keeps_axis: bool) -> "Parts":
        own = [None if counts.splat is None else int(counts.splat)] * keeps_axis
        outline = (*whole.shape[:axis], *own, *whole.shape[axis + 1 :])
        b.check(b.eq(b.reduce("sum", counts), whole.shape[axis]), "the parts do not add up")
        starts = b.scan("sum", counts, 0, exclusive=True)
        return cls(outline, whole.dtype, counts.shape[0], whole, axis, starts, counts)

    def at(self, position: Size) -> Tensor:
        (start,) = _extents(b.pick(self.starts, 0, position))
        if len(self.outline) < self.whole.ndim:
            return b.pick(self.whole, self.axis, start)
        if (count := self.outline[self.axis]) is None:
            (count,) = _extents(b.pick(self.counts, 0, position))
        return b.narrow(self.whole, self.axis, start, count)


@dataclass(frozen=True)
class Pile(Series):
    """Tensors end to end. A row of the table has where one starts, and its shape."""

    elements: Tensor
    table: Tensor

    @classmethod
    def empty(cls, outline: Outline, dtype: b.DType) -> "Pile":
        return cls(
            outline, dtype, 0, b.full([0], 0, dtype), b.full([0, len(outline) + 1], 0, b.I64)
        )

    def holding(self, elements: Tensor, table: Tensor) -> "Pile":
        return replace(self, length=table.shape[0], elements=elements, table=table)

    def plus(self, x: Tensor) -> "Pile":
        if (x.ndim, x.dtype) != (len(self.outline), self.dtype):
            raise Unsupported("the tensors of a sequence that a loop fills differ in rank or type")
        row = b.from_sizes([self.elements.size, *x.shape], [1, x.ndim + 1])
        pairs = zip(self.outline, x.shape, strict=True)
        return replace(self, outline=tuple(a if a == size else None for a, size in pairs)).holding(
            b.concatenate([self.elements, b.reshape(x, [x.size])], 0),
            b.concatenate([self.table, row], 0),
        )

    def at(self, position: Size) -> Tensor:
        start, *stored = _extents(b.pick(self.table, 0, position))
        shape = [s if size is None else size for size, s in zip(self.outline, stored, strict=True)]
        return b.reshape(b.narrow(self.elements, 0, start, sizes.product(shape)), shape)


def concatenate(series: Series, axis: int, *, is_new: bool) -> Tensor:
    def item(position: Size) -> Tensor:
        return b.expand_dims(series.at(position), axis) if is_new else series.at(position)

    def count(position: Size, state: list[Tensor]) -> list[Tensor]:
        return [state[0] + item(position).shape[axis]]

    def put(position: Size, state: list[Tensor]) -> list[Tensor]:
        x, (start,) = item(position), _extents(state[0])
        x = b.current().retype(x, b.with_size(shape, axis, x.shape[axis]))
        return [state[0] + x.shape[axis], b.insert(state[1], x, b.with_size(origin, axis, start))]

    b.current().require(1, "<=", series.length, "the sequence is empty")
    first, zero = item(0), b.full((), 0, b.I64)
    axis, origin = first.axis(axis), (0,) * first.ndim
    if (each := 1 if is_new else series.outline[axis]) is None:
        (total,) = _extents(b.for_loop(series.length, count, [zero])[0])
    else:
        total = each * series.length
    shape = b.with_size(first.shape, axis, total)
    return b.for_loop(series.length, put, [zero, b.full(shape, 0, series.dtype)])[1]
