"""Ops that make tensors: constants, ranges and random numbers."""

from typing import Any

import numpy as np

from pleat.frontends import builder as b
from pleat.frontends.builder import Size, Tensor, Unsupported, sizes
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.signatures import op
from pleat.frontends.onnx.values import Data, Known, Value, is_small, known_sizes, to_tensor


@op("Constant")
def constant(n: Node) -> Value:
    given = {name: value for name, value in n.attr.items() if value is not None}
    if len(given) != 1:
        raise Unsupported("it does not have one value")
    ((name, value),) = given.items()
    if name == "value":
        return n.storage.load(value, n.outputs[0], is_initializer=False)
    if name == "sparse_value":
        return n.storage.load_sparse(value, n.outputs[0])
    if "string" in name:
        raise Unsupported("there are no tensors of strings")
    array = np.array(value, b.F32 if "float" in name else b.I64)
    return Known(array, array.dtype) if is_small(array.shape) else b.constant(array)


@op("ConstantOfShape")
def constant_of_shape(n: Node) -> Data:
    shape, value = n.extents(0), np.zeros((), b.F32)
    if n.attr["value"] is not None:
        loaded = n.storage.load(n.attr["value"], n.outputs[0], is_initializer=False)
        if not isinstance(loaded, Known) or loaded.elements.size != 1:
            raise Unsupported("its value is not one number")
        value = loaded.elements.reshape(())
    if is_small(shape):
        return Known(np.broadcast_to(value, list(map(int, shape))), value.dtype)
    number: Any = value[()]
    return b.full(shape, number, value.dtype)


def _whole(x: Data) -> Size | None:
    """The one element, if that is sure to be an integer."""
    if isinstance(x, Tensor):
        return None if b.is_float(x.dtype) else b.to_sizes(b.reshape(x, ()))[0]
    number = x.elements.item()
    if isinstance(number, float):
        return int(number) if number.is_integer() and abs(number) < 2**24 else None
    size: Size = number
    return size


@op("Range")
def range_(n: Node) -> Data:
    dtype, (start, limit, step) = n.data(0).dtype, (_whole(n.data(i)) for i in range(3))
    if start is None or limit is None or step is None:
        first, last, delta = (b.reshape(b.widen(n[i]), ()) for i in range(3))
        if all(n.constant(i) is not None for i in range(3)):
            ends = [np.float64(n.number(i)) for i in range(3)]  # type: ignore[arg-type]
            count: Size = int(np.ceil(float(ends[1] - ends[0]) / float(ends[2])))
        else:
            turns = b.cast(last, b.F64) - b.cast(first, b.F64)
            turns = b.apply("ceil", turns / b.cast(delta, b.F64))
            (count,) = b.to_sizes(b.cast(turns, b.I64, saturate=True))
        return b.cast(b.iota([sizes.maximum(count, 0)], 0, first.dtype) * delta + first, dtype)
    count = sizes.maximum(-((start - limit) // step), 0)
    if is_small([count]) and not b.is_float(dtype):
        return known_sizes((start + i * step for i in range(int(count))), dtype=dtype)
    y = b.iota([count]) if step == 1 else b.iota([count]) * step
    return b.cast(y if start == 0 else y + start, dtype)


@op("EyeLike")
def eye_like(n: Node) -> Tensor:
    rows, columns = n.data(0).shape
    is_on = b.eq(b.positions(columns, 1, 2) - b.positions(rows, 0, 2), n.attr["k"])
    return b.cast(is_on, n.dtype("dtype", n.data(0).dtype))


@op("OneHot")
def one_hot(n: Node) -> Tensor:
    depth, indices = b.as_extent(n.size("depth")), b.cast(n[0], b.I64)
    indices = b.expand_dims(b.wrap_index(indices, depth), n.attr["axis"])
    off, on = b.split(n["values"], [1, 1], 0)
    return b.where(b.eq(indices, b.positions(depth, n.attr["axis"], indices.ndim)), on, off)


@op("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def random(n: Node) -> Tensor:
    like = to_tensor(n.inputs[0]) if n.inputs else b.full(n.attr["shape"], 0, b.F32)
    if not b.is_float(dtype := n.dtype("dtype", like.dtype)):
        raise Unsupported(f"it cannot draw numbers of {dtype}")
    if "Normal" in n.op:
        wide = b.normal(like.shape, b.working_type(dtype))
        return b.cast(wide * n.attr["scale"] + n.attr["mean"], dtype)
    low, high = float(n.attr["low"]), float(n.attr["high"])
    return b.uniform(like.shape, dtype) * (high - low) + low


@op("Bernoulli")
def bernoulli(n: Node) -> Tensor:
    chances = b.widen(n[0])
    return b.cast(b.uniform(chances.shape, chances.dtype) < chances, n.dtype("dtype", n[0].dtype))


@op("Multinomial")
def multinomial(n: Node) -> Tensor:
    (batch, classes), logits = n[0].shape, b.widen(n[0])
    running = b.expand_dims(b.scan("sum", b.softmax(logits, 1), 1), 1)
    draws = b.uniform([batch, n.attr["sample_size"], 1], logits.dtype)
    is_past = running <= draws * b.narrow(running, 2, classes - 1, 1)
    return b.cast(b.reduce("sum", is_past, 2, dtype=b.I64), n.dtype("dtype", b.I32))
