"""Reads a GGUF file. `transformers` knows its names, and the matrices stay in their blocks."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
import tokenizers
import torch
import transformers
from transformers import modeling_gguf_pytorch_utils as mappings
from transformers.integrations.gguf import gguf_tokenizer_mapping as vocabularies

from pleat._types import Array
from pleat.llm._gguf_settings import Settings
from pleat.llm._sources import Source, Stored, make_skeleton, reading

_MOST_ITEMS = 1 << 22
# A probe of fewer rows could not be told from its transpose.
_LEAST_ROWS = 3
# These split digits apart first, which `transformers` leaves out.
_DIGIT_SPLITS = ("smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b")
_PLAIN_SPLITS = (None, "default", "gpt-2", "phi-2", "mpt", "olmo", "jais")


class _Reader(gguf.GGUFReader):
    """The package reads past the end of a file as if there were nothing there."""

    data: Array

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        if (end := int(offset) + np.dtype(dtype).itemsize * int(count)) > len(self.data):
            raise ValueError(
                f"it is cut short: it has {len(self.data)} bytes, and needs {end} or more"
            )
        # Each slice of a `memmap` costs microseconds, and a vocabulary needs a million.
        self.data = np.asarray(self.data)
        return super()._get(offset, dtype, count, override_order)

    def _get_field_parts(self, offset: int, kind: int) -> Any:
        is_list = kind == gguf.GGUFValueType.ARRAY
        if is_list and self._get(offset + 4, np.uint64)[0] > _MOST_ITEMS:
            raise ValueError(f"it is damaged: a list has over {_MOST_ITEMS} items")
        return super()._get_field_parts(offset, kind)


def _open(path: Path) -> Any:
    if not path.is_file():
        raise ValueError("it is not a regular file")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ValueError("it is no GGUF file")
    try:
        reader = _Reader(path)
    except ValueError as error:
        if "GGMLQuantizationType" not in str(error):
            raise
        raise ValueError(f"a tensor has an unknown format ({error})") from error
    if reader.byte_order == "S":
        raise ValueError("its bytes are in the order of another kind of machine")
    return reader


def _store(tensor: Any, order: Array | None, *, is_transposed: bool) -> Stored:
    data = np.asarray(tensor.data)
    if tensor.tensor_type == gguf.GGMLQuantizationType.BF16:
        data = data.view(ml_dtypes.bfloat16)
    fetch = data.view if order is None else partial(data.take, order, 0)
    if data.dtype != np.uint8:
        return Stored(data.shape, data.dtype, fetch, is_transposed=is_transposed)
    name, block = tensor.tensor_type.name.lower(), gguf.GGML_QUANT_SIZES[tensor.tensor_type]
    return Stored(data.shape, data.dtype, fetch, name, block, is_transposed)


class _Converter:
    """`transformers` undoes what a file's writer did to a tensor, but only to plain numbers. What
    it does to a small probe shows how to move the rows of blocks."""

    def __init__(self, model: Any, settings: Settings) -> None:
        kind = mappings.TENSOR_PROCESSORS.get(settings.architecture, mappings.TensorProcessor)
        self._processor = kind(config=settings.config)
        self._names = mappings.get_gguf_hf_weights_map(
            model, self._processor, settings.architecture
        )

    def _process(self, numbers: Array, name: str) -> tuple[str, Array]:
        aside: dict[str, Any] = {}
        result = self._processor.process(
            numbers, name, tensor_key_mapping=self._names, parsed_parameters={"tensors": aside}
        )
        if aside:
            return next((key, np.asarray(value)) for key, value in aside.items())
        if result.name not in self._names:
            raise ValueError(f"the architecture has no use for the tensor '{name}'")
        return self._names[result.name], result.weights

    def convert(self, tensor: Any) -> tuple[str, Stored]:
        if tensor.data.ndim > 2:
            raise ValueError(f"'{tensor.name}' is a stack of experts, which is not supported")
        if tensor.data.ndim == 2 and (rows := len(tensor.data)) >= _LEAST_ROWS:
            probe = np.arange(2.0 * rows).reshape(rows, 2)
            name, moved = self._process(probe, tensor.name)
            is_transposed = moved.shape == (2, rows)
            moved = moved.T if is_transposed else moved
            if moved.shape == probe.shape and np.array_equal(np.sort(moved, 0), probe):
                order = None if np.array_equal(moved, probe) else (moved[:, 0] // 2).astype(int)
                return name, _store(tensor, order, is_transposed=is_transposed)
        numbers = gguf.dequantize(np.array(tensor.data), tensor.tensor_type)
        name, numbers = self._process(numbers, tensor.name)
        return name, Stored.of(numbers)


def _read_tokenizer(path: Path) -> Any:
    architecture, words, options = vocabularies.get_gguf_tokenizer(str(path))
    backend = vocabularies.convert_gguf_tokenizer(architecture, words)[0]
    split = words.get("pre_tokenizer_type")
    if split in _DIGIT_SPLITS:
        steps = [tokenizers.pre_tokenizers.Digits(individual_digits=True), backend.pre_tokenizer]
        backend.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(steps)
    elif split not in (*_PLAIN_SPLITS, *vocabularies.GGUF_PRE_TOKENIZER_SPLITS):
        raise ValueError(f"`transformers` does not know how {split!r} splits text into words")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **options)
    tokenizer.add_bos_token = options.get("add_bos_token", False)
    return tokenizer


def _scale_rotations(source: Source, tensors: dict[str, Any], settings: Settings) -> None:
    """GGUF has a table of divisors where a configuration has a rule."""
    tensors.pop("rope_factors_long.weight", None)
    if short := tensors.pop("rope_factors_short.weight", None):
        source.fixed_context = settings.original_context
    if divisors := short or tensors.pop("rope_freqs.weight", None):
        [layer] = [each for each in source.model.modules() if hasattr(each, "inv_freq")]
        layer.inv_freq = layer.inv_freq / torch.tensor(divisors.data)
        layer.attention_scaling *= settings.rotation_factor


def read(path: Path) -> Source:
    with reading(f"'{path}'"), warnings.catch_warnings(action="ignore"):
        reader = _open(path)
        tensors = {tensor.name: tensor for tensor in reader.tensors}
        settings = Settings(path, reader)
        source = Source(make_skeleton(transformers.AutoConfig.for_model(**settings.config)))
        source.stops = settings.stops
        _scale_rotations(source, tensors, settings)
        source.tensors = dict(map(_Converter(source.model, settings).convert, tensors.values()))
        source.read_tokenizer(partial(_read_tokenizer, path))
    return source
