"""Parses a model and leaves its large tensors in the file, where `onnx.load` would copy them twice.

Such a tensor comes out with one more entry of external data, whose value is an offset and a length.
"""

from typing import Any, BinaryIO

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from pleat.frontends.onnx.files import File, fault

# The keys of that entry: the span holds the elements as `raw_data` does, or the whole message.
RAW, ENCODED = "pleat.raw", "pleat.encoded"
# A shorter field is copied without a look inside.
LARGE = 1024
# Protobuf's own limits.
MAX_DEPTH, MAX_BYTES = 100, 2**31 - 1

_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_RAW_FIELDS = ("raw_data", "float_data", "double_data")
_ENCODED_FIELDS = ("int32_data", "int64_data", "uint64_data", "string_data")


def _read_varint(stream: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        if not (byte := stream.read(1)):
            break
        number |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return number
    raise DecodeError("a number has no end")


def _spell_varint(number: int) -> bytes:
    digits = bytearray()
    while number >= 128:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])


def _reference(key: str, start: int, end: int) -> bytes:
    tensor = TensorProto()
    tensor.external_data.add(key=key, value=f"{start} {end - start}")
    return bytes(tensor.SerializeToString())


def _skim(stream: BinaryIO, end: int, message: Any, depth: int) -> bytearray:
    """The fields of a message up to `end`, less the data of large tensors."""
    if depth > MAX_DEPTH:
        raise DecodeError("its messages are nested too deeply")
    start, kept = stream.tell(), bytearray()
    is_tensor, references = message is TensorProto.DESCRIPTOR, list[bytes]()
    while stream.tell() < end:
        tag = _read_varint(stream)
        field, kind = message.fields_by_number.get(min(tag >> 3, 2**29)), tag & 7
        if tag >> 3 == 0 or kind not in (_VARINT, _DELIMITED, *_FIXED_WIDTHS):
            raise DecodeError("it is no protobuf message")
        if kind == _VARINT:
            kept += _spell_varint(tag) + _spell_varint(_read_varint(stream))
            continue
        length = _FIXED_WIDTHS.get(kind) or _read_varint(stream)
        if (stop := stream.tell() + length) > end:
            break
        if length < LARGE:
            content: bytes | bytearray = stream.read(length)
        elif field and field.message_type:
            content = _skim(stream, stop, field.message_type, depth + 1)
        elif field and not (is_tensor and field.name in _RAW_FIELDS + _ENCODED_FIELDS):
            if length > MAX_BYTES:
                raise DecodeError("a field is larger than 2 GiB")
            content = stream.read(length)
        else:
            if field:
                is_raw = field.name in _RAW_FIELDS and not references
                span = (RAW, stream.tell(), stop) if is_raw else (ENCODED, start, end)
                references = [_reference(*span)]
            stream.seek(stop)
            continue
        kept += _spell_varint(tag) + _spell_varint(len(content)) * (kind == _DELIMITED) + content
    else:
        if stream.tell() == end:
            return kept + b"".join(references)
    raise DecodeError("it is cut short")


def read_model(file: File) -> ModelProto:
    try:
        with file.open() as stream:
            if stream.peek().startswith(b"version https://git-lfs"):  # type: ignore[attr-defined]
                raise DecodeError("it is a pointer of Git LFS")
            skimmed = _skim(stream, file.size, ModelProto.DESCRIPTOR, 0)
        model: ModelProto = ModelProto.FromString(bytes(skimmed))
        if not model.HasField("graph"):
            raise DecodeError("it has no graph")
    except (DecodeError, UnicodeDecodeError) as error:
        raise fault(file.path, f"this is no ONNX model, or a damaged one: {error}") from None
    return model
