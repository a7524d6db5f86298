"""Reads a folder that `transformers` saved, and may quantize its matrices."""

from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import tokenizers
import torch
import transformers

from pleat._types import Array
from pleat.frontends.torch.elements import as_array
from pleat.llm._errors import ModelError
from pleat.llm._sources import Source, Stored, as_set, make_skeleton, reading

_TYPES = gguf.GGMLQuantizationType
# Those that the `gguf` package can write, and that have an op in the table.
_WRITABLE = ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "MXFP4", "F16", "BF16")
# Of the largest logit.
_MOST_ROUNDING = 0.02
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt")


def _encode(weight: torch.Tensor, kind: Any) -> Array:
    blocks: Array = gguf.quants.quantize(as_array(weight.float().contiguous()), kind)
    return blocks


def _quantize(weight: torch.Tensor, name: str, *, is_transposed: bool) -> Stored:
    rows = weight.T if is_transposed else weight
    if name in ("F16", "BF16"):
        return Stored.of(as_array(weight.to(torch.float16 if name == "F16" else torch.bfloat16)))
    count, size = gguf.GGML_QUANT_SIZES[_TYPES[name]]
    if rows.shape[1] % count:
        return Stored.of(as_array(weight))
    shape, fetch = (
        (rows.shape[0], rows.shape[1] // count * size),
        partial(_encode, rows, _TYPES[name]),
    )
    return Stored(shape, np.dtype(np.uint8), fetch, name.lower(), (count, size), is_transposed)


def _read_tokenizer(folder: Path) -> Any:
    if not any((folder / name).exists() for name in _TOKENIZER_FILES):
        raise ModelError(f"'{folder}' has none of {', '.join(_TOKENIZER_FILES)}")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # Some classes put their own way of splitting words in the place of the model's.
    if (file := folder / "tokenizer.json").exists() and (
        split := tokenizers.Tokenizer.from_file(str(file)).pre_tokenizer
    ):
        tokenizer.backend_tokenizer.pre_tokenizer = split
    return tokenizer


def _check_first_position(model: Any) -> None:
    """The traced program is given positions from 0."""
    tokens = torch.arange(3, 6)[None] % model.get_input_embeddings().num_embeddings
    with torch.no_grad():
        own, counted = (
            model(input_ids=tokens, use_cache=False, **options).logits.float()
            for options in ({}, {"position_ids": torch.arange(3)[None]})
        )
    if (own - counted).abs().max() > _MOST_ROUNDING * own.abs().max():
        kind = model.config.model_type
        raise ModelError(f"the architecture '{kind}' does not count its positions from 0")


def _load(folder: Path) -> Any:
    if not (folder / "config.json").exists():
        raise ModelError(f"'{folder}' has no config.json; if it holds a GGUF file, name that")
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if getattr(config, "quantization_config", None):
        raise ModelError(f"'{folder}' is quantized in a way that only its own library reads")
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise ModelError(f"the architecture '{config.model_type}' does not generate text by itself")
    options = {"dtype": "auto", "use_safetensors": True, "trust_remote_code": False}
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **options
    )
    if missing := sorted(report["missing_keys"]):
        raise ModelError(f"'{folder}' lacks {len(missing)} of the weights, such as '{missing[0]}'")
    _check_first_position(model)
    return model


def read(folder: Path, quantize: str | None) -> Source:
    if quantize and quantize not in _WRITABLE:
        names = ", ".join(_WRITABLE).lower()
        raise ModelError(f"cannot quantize to {quantize.lower()!r}; the formats are {names}")
    with reading(f"'{folder}'"):
        loaded = _load(folder)
        source = Source(make_skeleton(loaded.config))
        source.read_tokenizer(partial(_read_tokenizer, folder))
    source.stops = as_set(loaded.generation_config.eos_token_id)
    source.tensors = {name: Stored.of(as_array(x)) for name, x in loaded.state_dict().items()}
    ends = loaded.get_input_embeddings(), loaded.get_output_embeddings()
    for name, layer in loaded.named_modules() if quantize else ():
        is_transposed = isinstance(layer, transformers.Conv1D)
        if is_transposed or isinstance(layer, torch.nn.Linear) or layer in ends:
            # The table of tokens loses most by rounding, so it keeps 8 bits.
            own = "Q8_0" if layer in ends and quantize not in ("F16", "BF16") else str(quantize)
            weight = layer.weight.detach()
            source.tensors[f"{name}.weight"] = _quantize(weight, own, is_transposed=is_transposed)
    return source
