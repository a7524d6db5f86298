"""From a GGUF file's metadata to a configuration of `transformers`.

That library has a table of each architecture's keys. Without the others, a model would be subtly
wrong, so the format's standard keys are filled in here, and any other is an error.
"""

from pathlib import Path
from typing import Any

from transformers import CONFIG_MAPPING
from transformers.integrations.ggml import GGUF_CONFIG_MAPPING

from pleat.llm._errors import ModelError

_RENAMED = {
    "context_length": "max_position_embeddings",
    "attention.key_length": "head_dim",
    "attention.sliding_window": "sliding_window",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "rope.freq_base": "rope_theta",
    "rope.freq_base_swa": "rope_local_base_freq",
}
_SCALING = {
    "rope.scaling.type": "rope_type",
    "rope.scaling.factor": "factor",
    "rope.scaling.original_context_length": "original_max_position_embeddings",
    "rope.scaling.yarn_beta_fast": "beta_fast",
    "rope.scaling.yarn_beta_slow": "beta_slow",
}
# The tensors' shapes say the same, or generating does not depend on them.
_IDLE = ("attention.value_length", "vocab_size", "pooling_type", "rope.scaling.finetuned")
_STOPS = ("eos", "eot", "eom")
# No key says that these, by their numbers of layers, scale queries by the width over the heads.
_SCALED_BY_WIDTH = (("gemma2", 46), ("gemma3", 62))


class Settings:
    def __init__(self, path: Path, reader: Any) -> None:
        def get(key: str) -> Any:
            return reader.fields[key].contents() if key in reader.fields else None

        name = self.architecture = get("general.architecture")
        if name is None or (get("split.count") or 0) > 1:
            raise ModelError(
                f"'{path}' is no whole model; if it is one of several parts, merge them"
            )
        if "block_count" not in GGUF_CONFIG_MAPPING.get(name, ()):
            raise ModelError(f"'{path}' has the architecture {name!r}, which is not supported")
        tensors = {tensor.name: tensor for tensor in reader.tensors}
        self.config: dict[str, Any] = {
            "model_type": f"{name}_text" if f"{name}_text" in CONFIG_MAPPING else name,
            "tie_word_embeddings": "output.weight" not in tensors,
            "vocab_size": len(tensors["token_embd.weight"].data),
            **dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"]),
        }
        self.stops = {n for k in _STOPS if (n := get(f"tokenizer.ggml.{k}_token_id")) is not None}
        own = {
            k.removeprefix(f"{name}."): get(k) for k in reader.fields if k.startswith(f"{name}.")
        }
        self.original_context: int | None = own.get("rope.scaling.original_context_length")
        self.rotation_factor: float = 1.0
        if any(each.startswith("rope_f") for each in tensors):
            self.rotation_factor = own.pop("rope.scaling.attn_factor", 1.0)
        self._fill_in(own)
        known = {*GGUF_CONFIG_MAPPING[name], *_RENAMED, *_SCALING, *_IDLE}
        known.add("rope.dimension_count")
        if unknown := [key for key, value in own.items() if value and key not in known]:
            raise ModelError(f"'{path}' sets '{name}.{unknown[0]}', which is not supported")

    def _fill_in(self, own: dict[str, Any]) -> None:
        config = self.config
        for names in GGUF_CONFIG_MAPPING[self.architecture], _RENAMED:
            config |= {theirs: own[key] for key, theirs in names.items() if theirs and own.get(key)}
        if own.get("rope.scaling.type", "none") != "none":
            config["rope_scaling"] = {theirs: own[k] for k, theirs in _SCALING.items() if k in own}
        by_width = own["embedding_length"] // own["attention.head_count"]
        depth = own.get("attention.key_length", by_width)
        if (turned := own.get("rope.dimension_count", depth)) != depth:
            if GGUF_CONFIG_MAPPING[self.architecture].get("rope.dimension_count"):
                raise ValueError("it rotates only part of each head, which its architecture cannot")
            config["partial_rotary_factor"] = turned / depth
        if self.architecture.startswith("gemma"):
            is_by_width = (self.architecture, own["block_count"]) in _SCALED_BY_WIDTH
            config["query_pre_attn_scalar"] = by_width if is_by_width else depth
