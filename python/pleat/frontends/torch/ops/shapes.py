"""Ops that make tensors, move their elements, or ask for their sizes and values."""

from collections.abc import Sequence
from typing import Any

import torch

from pleat.frontends import builder as b
from pleat.frontends.builder import Operand, Size, Tensor, sizes
from pleat.frontends.torch.elements import OPAQUE
from pleat.frontends.torch.registry import Call, translates


@translates("zeros zeros_like new_zeros zero empty empty_like new_empty empty_permuted")
@translates("empty_strided new_empty_strided _efficientzerotensor")
def _zeros(call: Call, *_: Any) -> Tensor:
    return b.full(call.shape, 0, call.dtype)


@translates("ones ones_like new_ones")
def _ones(call: Call, *_: Any) -> Tensor:
    return b.full(call.shape, 1, call.dtype)


@translates("full full_like fill")
def _full(call: Call, like: Any, value: Operand, *_: Any) -> Tensor:
    return b.full(call.shape, value, call.dtype)


@translates("new_full")
def _new_full(call: Call, like: Tensor, shape: Any, value: Operand, *_: Any) -> Tensor:
    return b.full(call.shape, value, call.dtype)


@translates("scalar_tensor")
def _scalar_tensor(call: Call, value: Operand, *_: Any) -> Tensor:
    return b.full((), value, call.dtype)


def _progression(call: Call, start: Operand, step: Operand) -> Tensor:
    is_whole = b.is_integer(call.dtype) or all(isinstance(x, Size) for x in (start, step))
    dtype = b.I64 if is_whole else b.F64
    values = b.iota(call.shape, 0, dtype)
    values = values if step == 1 else values * b.full((), step, dtype)
    return call.promoted(values if start == 0 else values + b.full((), start, dtype))


@translates("arange")
def _arange(call: Call, first: Operand, _: Any, third: Any, *rest: Any) -> Tensor:
    overload = call.op._overloadname
    start, step = 0 if overload == "default" else first, third if overload == "start_step" else 1
    return _progression(call, start, step)


@translates("prims.iota")
def _iota(call: Call, length: Size, start: Size, step: Size, *_: Any) -> Tensor:
    return _progression(call, start, step)


@translates("alias clone contiguous detach lift_fresh lift_fresh_copy resolve_conj resolve_neg")
@translates("_to_copy to type_as prims.convert_element_type prims.view_of prims.clone")
def _convert(call: Call, x: Tensor, *_: Any) -> Tensor:
    if call.expected.device.type != "cpu":
        raise b.Unsupported(f"it moves a tensor to {call.expected.device}")
    if len(types := {call.arguments[0].dtype, call.expected.dtype}) > 1 and types & OPAQUE:
        raise b.Unsupported("PyTorch has no conversion of 4-bit types")
    if call.expected.dtype == torch.float8_e8m0fnu and x.dtype != call.dtype:
        return b.to_power_of_two(x, call.dtype, "nearest", saturate=False)
    # PyTorch saturates this type alone.
    is_clamped = call.expected.dtype == torch.float8_e4m3fn and b.is_float(x.dtype)
    return b.cast(x, call.dtype, saturate=is_clamped)


@translates("copy")
def _copy(call: Call, target: Tensor, source: Operand, *_: Any) -> Tensor:
    source = call.promoted(source)
    return b.broadcast_to(b.squeeze(source, range(source.ndim - target.ndim)), target.shape)


@translates("view.default _unsafe_view _reshape_alias reshape view_as reshape_as flatten ravel")
@translates("unflatten unsqueeze prims.reshape prims.squeeze prims.split_dim")
@translates("prims.collapse prims.collapse_view")
def _reshape(call: Call, x: Tensor, *_: Any) -> Tensor:
    return b.reshape(x, call.shape)


@translates("squeeze")
def _squeeze(call: Call, x: Tensor, axes: Any = None) -> Tensor:
    """PyTorch keeps a dynamic size while it traces, and would drop it where it is 1."""
    chosen = range(x.ndim) if axes is None else [axes] if isinstance(axes, int) else axes
    for size in (x.shape[axis] for axis in chosen if x.ndim and not isinstance(x.shape[axis], int)):
        distance = b.sizes.maximum(size - 1, 1 - size)
        b.current().require(1, "<=", distance, f"squeeze gives another rank where {size} is 1")
    return b.reshape(x, call.shape)


@translates("view.dtype")
def _reinterpret(call: Call, x: Tensor, _: Any) -> Tensor:
    """Bytes are in little-endian order."""
    if b.is_complex(x.dtype):
        x = b.stack([b.real(x), b.imag(x)], -1)
    target = b.real_type(call.dtype)
    old, new = (b.integer_type(8 * t.itemsize, unsigned=True) for t in (x.dtype, target))
    x = x.astype(old) if x.dtype == b.BOOL else b.bitcast(x, old)
    narrow, wide = sorted((old, new), key=b.bits)
    if (count := wide.itemsize // narrow.itemsize) > 1:
        shifts = b.iota([count], 0, wide) * b.bits(narrow)
        if old == wide:
            x = (b.expand_dims(x, -1) >> shifts).astype(new)
        else:
            x = b.reduce("sum", b.reshape(x, [x.size // count, count]).astype(new) << shifts, 1)
    x = x.astype(target) if target == b.BOOL else b.bitcast(x, target)
    if target == call.dtype:
        return b.reshape(x, call.shape)
    x = b.reshape(x, [*call.shape, 2])
    return b.make_complex(b.pick(x, -1, 0), b.pick(x, -1, 1))


@translates("expand expand_as broadcast_to")
def _expand(call: Call, x: Tensor, *_: Any) -> Tensor:
    return b.broadcast_to(x, call.shape)


@translates("prims.broadcast_in_dim")
def _broadcast_in_dim(call: Call, x: Tensor, shape: Any, axes: Sequence[int]) -> Tensor:
    added = [axis for axis in range(len(shape)) if axis not in axes]
    return b.broadcast_to(b.expand_dims(x, added), call.shape)


@translates("repeat")
def _repeat(call: Call, x: Tensor, repeats: Sequence[Size]) -> Tensor:
    return b.tile(b.expand_dims(x, range(len(repeats) - x.ndim)), repeats)


@translates("permute prims.transpose")
def _permute(call: Call, x: Tensor, order: Sequence[int]) -> Tensor:
    return b.transpose(x, order)


@translates("transpose t")
def _transpose(call: Call, x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    return b.swapaxes(x, first, second) if x.ndim else x


@translates("flip prims.rev")
def _flip(call: Call, x: Tensor, axes: Sequence[int]) -> Tensor:
    return b.flip(x, axes) if x.ndim else x


@translates("slice.Tensor")
def _slice(call: Call, x: Tensor, axis: int, start: Any, stop: Any, step: Size) -> Tensor:
    first, count = _resolve(x.shape[axis], start, stop, step)
    if call.translation.symbols.knows(call.expected.shape[axis]):
        traced = call.translation.symbols.number(call.expected.shape[axis])
        b.current().require(count, "==", traced, "a slice is not as long as when it was traced")
        count = traced
    _learn_offset(call, axis, first)
    return b.narrow(x, axis, first, count, 1 if count == 1 else step)


def _learn_offset(call: Call, axis: int, first: Size) -> None:
    """A view that starts at a place that depends on data has a new symbol for its offset."""
    fake, symbols = call.arguments[0], call.translation.symbols
    offset, stride = fake.storage_offset(), fake.stride(axis)
    if (
        symbols.knows(offset)
        and symbols.knows(stride)
        and not symbols.knows(call.expected.storage_offset())
    ):
        moved = symbols.number(offset) + first * symbols.number(stride)
        symbols.learn(call.expected.storage_offset(), moved)


def _resolve(size: Size, start: Any, stop: Any, step: Size) -> tuple[Size, Size]:
    first, span = b.resolve_slice(size, start, stop, 1)
    return first, sizes.ceil_divide(span, sizes.minimum(step, sizes.MAX_SIZE))


@translates("slice_scatter")
def _slice_scatter(
    call: Call, x: Tensor, update: Tensor, axis: int, start: Any, stop: Any, step: Size
) -> Tensor:
    first, count = _resolve(x.shape[axis], start, stop, step)
    b.current().require(count, "==", update.shape[axis], "the slice and its value differ in size")
    starts, steps = (b.with_size((n,) * x.ndim, axis, at) for n, at in ((0, first), (1, step)))
    return b.insert(x, update, starts, steps)


@translates("select.int")
def _select(call: Call, x: Tensor, axis: int, index: Size) -> Tensor:
    _learn_offset(call, axis, b.count_from_front(index, x.shape[axis]))
    return b.pick(x, axis, index)


@translates("select_scatter")
def _select_scatter(call: Call, x: Tensor, update: Tensor, axis: int, index: Size) -> Tensor:
    starts = b.with_size((0,) * x.ndim, axis, b.count_from_front(index, x.shape[axis]))
    return b.insert(x, b.expand_dims(update, axis), starts)


@translates("split unsafe_split split_with_sizes unsafe_split_with_sizes chunk unsafe_chunk")
def _split(call: Call, x: Tensor, _: Any, axis: int) -> list[Tensor]:
    return b.split(x, [shape[axis] for shape in call.shapes], axis)


@translates("unbind")
def _unbind(call: Call, x: Tensor, axis: int) -> list[Tensor]:
    return [b.pick(x, axis, index) for index in range(len(call.expected))]


@translates("cat prims.cat")
def _concatenate(call: Call, tensors: Sequence[Tensor], axis: int) -> Tensor:
    """An empty vector is left out, whatever the rank of the others."""
    parts = [call.promoted(x) for x in tensors if x.shape != (0,)]
    return b.concatenate(parts, axis) if parts else b.full((0,), 0, call.dtype)


@translates("stack")
def _stack(call: Call, tensors: Sequence[Tensor], axis: int) -> Tensor:
    return b.stack([call.promoted(x) for x in tensors], axis)


@translates("roll")
def _roll(call: Call, x: Tensor, shifts: Sequence[Size], axes: Sequence[int]) -> Tensor:
    y = x if axes and x.ndim else b.reshape(x, [x.size])
    for shift, axis in zip(shifts, axes or [0], strict=True):
        moved = shift % sizes.maximum(y.shape[axis], 1)
        y = b.concatenate(b.split(y, [y.shape[axis] - moved, moved], axis)[::-1], axis)
    return b.reshape(y, x.shape)


def _pairs(amounts: Sequence[Size]) -> list[tuple[Size, Size]]:
    return list(zip(amounts[::2], amounts[1::2], strict=True))[::-1]


@translates("constant_pad_nd")
def _pad(call: Call, x: Tensor, amounts: Sequence[Size], value: Operand) -> Tensor:
    return b.pad(x, _pairs(amounts), value)


@translates("reflection_pad1d reflection_pad2d reflection_pad3d")
@translates("replication_pad1d replication_pad2d replication_pad3d")
def _pad_from_edges(call: Call, x: Tensor, amounts: Sequence[Size]) -> Tensor:
    """A negative amount cuts afterwards."""
    grown = _pairs([sizes.maximum(amount, 0) for amount in amounts])
    padded = b.pad_from_edges(x, grown, "reflect" if "reflection" in call.name else "edge")
    return b.pad(padded, _pairs([sizes.minimum(amount, 0) for amount in amounts]))


@translates("tril triu")
def _triangle(call: Call, x: Tensor, diagonal: Size) -> Tensor:
    return b.triangle(x, diagonal, upper=call.name == "triu")


@translates("unfold")
def _unfold(call: Call, x: Tensor, axis: int, size: int, step: int) -> Tensor:
    if x.ndim == 0 or 0 in call.shape:
        return b.reshape(x, call.shape) if 0 not in call.shape else _zeros(call)
    windows = b.sliding_windows(b.moveaxis(x, axis, -1), [size], [step], [1])
    return b.moveaxis(windows, -2, x.axis(axis))


def _diagonal_places(x: Tensor, offset: int, *axes: int) -> list[b.Place]:
    first, second = map(x.axis, axes)
    kept = [axis for axis in range(x.ndim) if axis not in (first, second)]
    places: dict[int, b.Place] = {axis: b.Along(place) for place, axis in enumerate(kept)}
    for axis, start in ((first, -offset), (second, offset)):
        places[axis] = b.Along(len(kept), b.full((), start, b.I64) if start > 0 else None)
    return [places[axis] for axis in range(x.ndim)]


@translates("diagonal.default")
def _diagonal(call: Call, x: Tensor, *which: int) -> Tensor:
    return b.gather(x, _diagonal_places(x, *which), call.shape)


@translates("diagonal_scatter")
def _diagonal_scatter(call: Call, x: Tensor, update: Tensor, *which: int) -> Tensor:
    return (
        x if 0 in update.shape else b.scatter(x, _diagonal_places(x, *which), call.promoted(update))
    )


def _addresses(shape: Sequence[Size], strides: Sequence[Size], offset: Size) -> Tensor:
    total = b.full((), offset, b.I64)
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        total = total + b.positions(size, axis, len(shape)) * stride
    return total


def _strided_window(call: Call, shape: Any, strides: Any, offset: Any) -> tuple[Tensor, Tensor]:
    """The memory of the first argument, and the place in it of each element of a view."""
    fake, symbols = call.arguments[0], call.translation.symbols
    memory, first = call.translation.storages.contents(fake)
    start = (symbols.number(fake.storage_offset()) if offset is None else offset) - symbols.number(
        first
    )
    if 0 not in shape:
        last = start + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        b.current().require(0, "<=", start, "it reads before the tensor")
        b.current().require(last + 1, "<=", memory.size, "it reads past the tensor")
    return memory, _addresses(shape, strides, start)


@translates("as_strided prims.as_strided")
def _as_strided(call: Call, x: Tensor, shape: Any, strides: Any, offset: Any) -> Tensor:
    memory, places = _strided_window(call, shape, strides, offset)
    return b.gather(memory, [places], shape)


@translates("as_strided_scatter prims.as_strided_scatter")
def _as_strided_scatter(
    call: Call, x: Tensor, update: Tensor, shape: Any, strides: Any, offset: Any
) -> Tensor:
    memory, places = _strided_window(call, shape, strides, offset)
    own_strides = list(map(call.translation.symbols.number, call.arguments[0].stride()))
    _, own = _strided_window(call, x.shape, own_strides, None)
    return b.gather(b.scatter(memory, [places], call.promoted(update)), [own], x.shape)


@translates("sym_size.int")
def _size(call: Call, x: Tensor, axis: int) -> Size:
    return x.shape[axis]


@translates("sym_numel")
def _count(call: Call, x: Tensor) -> Size:
    return x.size


@translates("sym_stride.int sym_storage_offset sym_is_contiguous")
def _layout(call: Call, *_: Any) -> Any:
    return call.translation.symbols.number(call.expected)


@translates("_local_scalar_dense item")
def _item(call: Call, x: Tensor) -> Tensor:
    if b.is_complex(x.dtype):
        raise b.Unsupported("a complex number cannot leave its tensor")
    return x


@translates("_assert_scalar")
def _assert_scalar(call: Call, holds: Size, message: str) -> None:
    b.current().require(1, "<=", holds, message)


@translates("_assert_async _functional_assert_async")
def _assert_tensor(
    call: Call, holds: Tensor, message: str = "an assertion failed", *_: Any
) -> None:
    b.check(holds, message)


@translates("sym_constrain_range sym_constrain_range_for_size")
def _constrain(call: Call, size: Size, low: int | None, high: int | None) -> None:
    if low is not None or call.name.endswith("size"):
        b.current().require(low or 0, "<=", size, "a number is less than allowed")
    if high is not None:
        b.current().require(size, "<=", high, "a number is more than allowed")


@translates("_assert_tensor_metadata")
def _assert_metadata(call: Call, *_: Any) -> None:
    """Types and shapes are those of the trace."""
