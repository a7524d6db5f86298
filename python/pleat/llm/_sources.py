"""A model as it was read: an architecture of `transformers`, and weights as they are stored."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import transformers
from transformers.initialization import no_init_weights

from pleat._types import Array
from pleat.llm._errors import ModelError
from pleat.llm._store import Facts

# These rescale with the length of the sequence, once that passes the original context.
_CHANGING_ROPES = ("dynamic", "longrope")


@dataclass(frozen=True)
class Stored:
    """`fetch` gives an array of `shape` and `dtype`: numbers, or rows of blocks in `format`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fetch: Callable[[], Array]
    format: str | None = None
    # The elements and the bytes of a block.
    block: tuple[int, int] = (1, 1)
    # Whether the model has the matrix the other way round.
    is_transposed: bool = False

    @staticmethod
    def of(array: Array) -> "Stored":
        return Stored(array.shape, array.dtype, lambda: array)

    @property
    def model_shape(self) -> tuple[int, ...]:
        if not self.shape:
            return ()
        shape = (*self.shape[:-1], self.shape[-1] // self.block[1] * self.block[0])
        return shape[::-1] if self.is_transposed else shape


@dataclass
class Source:
    # In f32. The values of its parameters are not used.
    model: Any
    # By the names of its parameters. Of tied ones, any one will do.
    tensors: dict[str, Stored] = field(default_factory=dict)
    tokenizer: Any = None
    tokenizer_fault: str | None = None
    stops: set[int] = field(default_factory=set)
    # A limit that the model's configuration does not show.
    fixed_context: int | None = None

    @property
    def tokenizer_text(self) -> str:
        return str(self.tokenizer.backend_tokenizer.to_str()) if self.tokenizer else ""

    def read_tokenizer(self, read: Callable[[], Any]) -> None:
        """Tokens can be fed without one, so a fault shows only once text is given."""
        try:
            tokenizer = read()
            tokenizer.backend_tokenizer.to_str()
            self.tokenizer = tokenizer
        except Exception as error:
            self.tokenizer_fault = first_line(error)

    def fix_rotations(self) -> None:
        """Keeps the rotary embedding that short sequences get, and so limits the context."""
        for layer in self.model.modules():
            kinds = getattr(layer, "rope_type", "")
            if any(kind in str(kinds) for kind in _CHANGING_ROPES):
                layer.forward = _unwrap(type(layer).forward).__get__(layer)
                original = layer.config.rope_parameters.get("original_max_position_embeddings")
                self.fixed_context = original or layer.config.max_position_embeddings

    def describe(self) -> Facts:
        config, tokenizer = self.model.config, self.tokenizer
        names = ("max_position_embeddings", "max_target_positions")
        context = next(filter(None, (getattr(config, name, None) for name in names)), None)
        has_table = sum(isinstance(x, torch.nn.Embedding) for x in self.model.modules()) > 1
        stops = self.stops | as_set(getattr(config, "eos_token_id", None))
        template = tokenizer and tokenizer.chat_template
        special = tokenizer.special_tokens_map if tokenizer else {}
        return Facts(
            vocabulary=self.model.get_input_embeddings().num_embeddings,
            context=self.fixed_context or context,
            is_context_fixed=has_table or self.fixed_context is not None,
            sources=getattr(config, "max_source_positions", 0),
            stops=sorted(stops | as_set(tokenizer and tokenizer.eos_token_id)),
            chat_template=template.get("default") if isinstance(template, dict) else template,
            special_tokens={k: v for k, v in special.items() if isinstance(v, str)},
            tokenizer_fault=self.tokenizer_fault,
        )


def _unwrap(function: Any) -> Any:
    return _unwrap(function.__wrapped__) if hasattr(function, "__wrapped__") else function


def as_set(tokens: int | list[int] | None) -> set[int]:
    return set() if tokens is None else {tokens} if isinstance(tokens, int) else set(tokens)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    """The libraries raise errors of every kind on a bad file, and warn of what is checked here."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    except (ModelError, ModuleNotFoundError, MemoryError):
        raise
    except Exception as error:
        raise ModelError(f"cannot read {what}: {first_line(error)}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def make_skeleton(config: Any) -> Any:
    """Its parameters are never written, and so take no memory."""
    with no_init_weights():
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    model.tie_weights()
    return model.eval()
