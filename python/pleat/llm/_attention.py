"""The attention that `transformers` is given, and what it becomes in the program.

The model sees one row of tokens, which may belong to several sequences. Each *run* of them is a row
of four numbers: its sequence, its first token, how many it has, and its position in the sequence.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import transformers

from pleat.frontends import builder as b
from pleat.frontends.builder import Size, Tensor

NAME = "pleat"
# What layers pass on, though it does not bear on their attention.
_IDLE_TENSORS = ("position_ids", "cache_position")
_LAYER_TYPES = ("full_attention", "sliding_attention")


@torch.library.custom_op("pleat::cached_attention", mutates_args=())  # type: ignore[untyped-decorator]
def _cached_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    scale: float,
    softcap: float,
    window: int,
    is_causal: bool,
) -> torch.Tensor:
    raise NotImplementedError("this op is only traced")


@_cached_attention.register_fake  # type: ignore[untyped-decorator]
def _describe(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *_: Any) -> torch.Tensor:
    return query.new_empty(1, query.shape[2], query.shape[1], value.shape[3])


def _note_mask(windows: set[int], *_: Any, local_size: int | None = None, **__: Any) -> None:
    windows.add(local_size or 0)


def _find_window(windows: set[int], layer: Any, options: dict[str, Any]) -> int:
    """`windows` are those of the masks that the model has asked for, which are what counts."""
    if len(windows) == 1:
        return min(windows)
    if "sliding_window" in options:
        return options["sliding_window"] or 0
    config = getattr(layer, "config", None)
    kinds = getattr(config, "layer_types", None)
    slides = not kinds or kinds[layer.layer_idx] == "sliding_attention"
    return (getattr(config, "sliding_window", 0) or 0) if slides else 0


def _attend(
    windows: set[int], layer: Any, query: Any, key: Any, value: Any, mask: Any, **options: Any
) -> Any:
    extras = [k for k, x in options.items() if torch.is_tensor(x) and k not in _IDLE_TENSORS]
    if extras or mask is not None:
        raise b.Unsupported(f"its attention takes '{(extras or ['attention_mask'])[0]}'")
    scale = options.get("scaling")
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    is_causal = options.get("is_causal")
    is_causal = getattr(layer, "is_causal", True) if is_causal is None else is_causal
    softcap, window = options.get("softcap") or 0.0, _find_window(windows, layer, options)
    return _cached_attention(
        query, key, value, float(scale), float(softcap), window, is_causal
    ), None


def install(model: Any) -> None:
    """Refuses a model in which tokens meet anywhere but in this attention."""
    kinds = set(getattr(model.config, "layer_types", None) or ()) - set(_LAYER_TYPES)
    if kinds:
        raise b.Unsupported(f"it has layers of the kind '{min(kinds)}'")
    windows = set[int]()
    transformers.AttentionMaskInterface.register(NAME, partial(_note_mask, windows))
    transformers.AttentionInterface.register(NAME, partial(_attend, windows))
    model.config._attn_implementation = NAME


def _read_run(runs: Tensor, number: Size) -> list[Size]:
    return [b.as_extent(size) for size in b.to_sizes(b.pick(runs, 0, number))]


def attend_in_runs(
    query: Tensor,
    news: Sequence[Tensor],
    caches: Sequence[Tensor],
    runs: tuple[Tensor, Tensor],
    **options: Any,
) -> list[Tensor]:
    """Appends the new keys and values to their caches, and gives the result and the caches.

    The first `runs` are those of the queries, and the second those of the keys.
    """
    _, heads, tokens, _ = query.shape

    def attend(number: Size, state: list[Tensor]) -> list[Tensor]:
        sequence, first, count, position = _read_run(runs[1], number)
        written = [
            b.insert(
                cache,
                b.narrow(new, 2, first, count).astype(cache.dtype),
                [sequence, 0, position, 0],
            )
            for cache, new in zip(state[1:], news, strict=True)
        ]
        key, value = (
            b.extract(x, [sequence, 0, 0, 0], [1, x.shape[1], position + count, x.shape[3]])
            for x in written
        )
        _, first, count, _ = _read_run(runs[0], number)
        result = b.attention(b.narrow(query, 2, first, count), key, value, **options)
        return [b.insert(state[0], b.swapaxes(result, 1, 2), [0, first, 0, 0]), *written]

    blank = b.full((1, tokens, heads, news[1].shape[3]), 0, query.dtype)
    return b.for_loop(runs[0].shape[0], attend, [blank, *caches])
