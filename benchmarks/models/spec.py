"""What a zoo states about each model, and the helpers that zoos share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import transformers


@dataclass(frozen=True)
class Model:
    """A module that gives one tensor, and the arguments to time it on."""

    module: torch.nn.Module
    arguments: tuple[torch.Tensor, ...]


class Wrapper(torch.nn.Module):
    def __init__(self, inner: torch.nn.Module, call: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, *arguments: torch.Tensor) -> torch.Tensor:
        return self.call(self.inner, *arguments)


def image_model(name: str, size: int = 224, batch: int = 1) -> Model:
    """Published weights for a hub name. Otherwise seeded ones, with batch statistics to match."""
    torch.manual_seed(0)
    published = name.startswith("hf_hub:")
    module = timm.create_model(name, pretrained=published)
    if not published:
        for layer in module.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
                torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
        with torch.no_grad():
            module.train()(torch.randn(4, 3, size, size))
    return Model(module.eval(), (torch.randn(batch, 3, size, size),))


def tokens(count: int, batch: int = 1) -> torch.Tensor:
    return torch.randint(1000, 20000, (batch, count), generator=torch.manual_seed(0))


def text_encoder(
    name: str, count: int, batch: int = 1, kind: Any = transformers.AutoModel
) -> Model:
    """The last eighth of the tokens is padding."""
    mask = (torch.arange(count) < count - count // 8).long().repeat(batch, 1)
    module = Wrapper(
        kind.from_pretrained(name, dtype=torch.float32),
        lambda m, ids, mask: m(input_ids=ids, attention_mask=mask).last_hidden_state,
    )
    return Model(module.eval(), (tokens(count, batch), mask))


def prompt(name: str, count: int) -> Model:
    """The logits that follow a prompt, with no cache."""
    module = Wrapper(
        transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32),
        lambda m, ids: m(input_ids=ids, use_cache=False, logits_to_keep=1).logits,
    )
    return Model(module.eval(), (tokens(count),))


def encoder(inner: torch.nn.Module, *shape: int) -> Model:
    module = Wrapper(inner, lambda m, x: m(x).last_hidden_state)
    return Model(module.eval(), (torch.randn(*shape, generator=torch.manual_seed(0)),))
