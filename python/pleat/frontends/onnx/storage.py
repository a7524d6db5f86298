"""The data of a model's tensors, which is checked at once and read only when it is needed."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from google.protobuf.message import DecodeError
from onnx import SparseTensorProto, TensorProto, numpy_helper

from pleat._errors import CompileError
from pleat._types import Array
from pleat.frontends import builder as b
from pleat.frontends.onnx.files import File, fault, printable
from pleat.frontends.onnx.reader import ENCODED, RAW
from pleat.frontends.onnx.values import (
    MAX_KNOWN,
    Known,
    Weight,
    check_shape,
    element_type,
    to_tensor,
)

# The most elements in a byte.
_DENSEST = 4


class Storage:
    def __init__(self, file: File) -> None:
        self._files = {"": file}
        # The initializers that become part of the program.
        self.constants: dict[str, Array] = {}
        # A loop's body is imported more than once, and must find the same parameters.
        self._values: dict[tuple[str, bytes], Known | Weight] = {}

    def load(self, tensor: TensorProto, name: str, *, is_initializer: bool) -> Known | Weight:
        """An initializer is structure only if it is one number, or a few sizes or indices."""
        key = (name, tensor.SerializeToString())
        if key not in self._values:
            dtype, shape = element_type(tensor.data_type), tuple(tensor.dims)
            check_shape(shape)
            fetch, count = self._locate(tensor, name), math.prod(shape)
            may_be_list = not is_initializer or dtype in (b.I64, b.I32, b.BOOL)
            weight = Weight(printable(name), shape, dtype, fetch)
            if count <= (MAX_KNOWN if may_be_list else 1):
                is_learned = count == 1 and shape and not may_be_list and b.is_float(dtype)
                self._values[key] = Known(np.array(fetch()), dtype, weight if is_learned else None)
                if is_initializer and not is_learned:
                    self.constants[weight.name] = np.array(fetch())
            else:
                self._values[key] = weight
        return self._values[key]

    def load_sparse(self, sparse: SparseTensorProto, name: str) -> b.Tensor:
        values, indices = (
            to_tensor(self.load(part, f"{printable(name)}.{label}", is_initializer=True))
            for part, label in ((sparse.values, "values"), (sparse.indices, "indices"))
        )
        check_shape(shape := tuple(sparse.dims))
        if indices.ndim == 1:
            flat = b.full([b.product(shape)], 0, values.dtype)
            return b.reshape(b.scatter(flat, [indices], values), shape)
        places = [b.pick(indices, 1, axis) for axis in range(len(shape))]
        return b.scatter(b.full(shape, 0, values.dtype), places, values)

    def _damaged(self, name: str, why: object) -> CompileError:
        return fault(self._files[""].path, f"the tensor '{printable(name)}' is damaged: {why}")

    def _locate(self, tensor: TensorProto, name: str) -> Callable[[], Array]:
        entries = {printable(entry.key): entry.value for entry in tensor.external_data}
        count, file = math.prod(tensor.dims), self._files[""]
        needed = -(-count * _stored_bits(element_type(tensor.data_type)) // 8)
        if own := entries.get(RAW) or entries.get(ENCODED):
            start, _, length = printable(own).partition(" ")
        elif tensor.data_location == TensorProto.EXTERNAL:
            if not (location := entries.get("location")):
                raise self._damaged(name, "its external data has no location")
            if location not in self._files:
                is_text = isinstance(location, str)
                self._files[location] = file.beside(location if is_text else printable(location))
            file = self._files[location]
            start, length = entries.get("offset", "0"), entries.get("length", str(needed))
        else:
            array = self._decode(tensor, name)
            return lambda: array
        if not all(n.isascii() and n.isdigit() and len(n) < 20 for n in (start, length)):
            raise self._damaged(name, "the offset or the length of its data is no number")
        offset, size = int(start), int(length)
        if offset + size > file.size:
            raise self._damaged(name, f"its data reaches past the end of '{file.path.name}'")
        is_encoded = ENCODED in entries and RAW not in entries
        if size * _DENSEST < count if is_encoded else size != needed:
            raise self._damaged(name, f"it has {size} bytes for the shape {list(tensor.dims)}")
        heading = TensorProto(dims=tensor.dims, data_type=tensor.data_type)
        read = self._read_encoded if is_encoded else self._read_raw
        return lambda: read(heading, name, partial(file.map, offset, size))

    def _decode(self, tensor: TensorProto, name: str) -> Array:
        try:
            array = np.asarray(numpy_helper.to_array(tensor))
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            raise self._damaged(name, error) from None
        return array.view(np.uint8) != 0 if array.dtype == b.BOOL else array

    def _read_raw(self, heading: TensorProto, name: str, read: Callable[[], Array]) -> Array:
        dtype = element_type(heading.data_type)
        if b.bits(dtype) >= 8:
            return read().view(dtype).reshape(tuple(heading.dims))
        whole = TensorProto(raw_data=read().tobytes())
        whole.MergeFrom(heading)
        return self._decode(whole, name)

    def _read_encoded(self, heading: TensorProto, name: str, read: Callable[[], Array]) -> Array:
        try:
            whole = TensorProto.FromString(read().tobytes())
        except DecodeError as error:
            raise self._damaged(name, error) from None
        if (whole.dims, whole.data_type) != (heading.dims, heading.data_type):
            raise self._damaged(name, "its data is that of another tensor")
        return self._decode(whole, name)


def _stored_bits(dtype: b.DType) -> int:
    return 8 if dtype == b.BOOL else b.bits(dtype)
