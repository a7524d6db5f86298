"""Draws the next token from its logits."""

import math

import numpy as np

from pleat._errors import KernelError
from pleat._types import Array


class Sampler:
    def __init__(
        self, temperature: float | None, top_k: int | None, top_p: float | None, seed: int | None
    ) -> None:
        if temperature is None:
            temperature = float((top_k, top_p, seed) != (None, None, None))
        if not 0 <= temperature < math.inf:
            raise ValueError(f"the temperature must be 0 or more, but is {temperature}")
        if top_k is not None and top_k < 0:
            raise ValueError(f"top_k must not be negative, but is {top_k}")
        if top_p is not None and not 0 <= top_p <= 1:
            raise ValueError(f"top_p must be from 0 to 1, but is {top_p}")
        if seed is not None and seed < 0:
            raise ValueError(f"the seed must not be negative, but is {seed}")
        self._temperature, self._top_k, self._top_p = temperature, top_k, top_p
        self._random = np.random.default_rng(seed) if temperature > 0 else None

    def draw(self, logits: Array) -> int:
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise KernelError("the model's logits are not finite; if keys overflow, try kv='f32'")
        if self._random is None:
            return best
        tokens = np.arange(len(logits))
        if self._top_k and self._top_k < len(logits):
            tokens = np.sort(np.argpartition(logits, -self._top_k)[-self._top_k :])
        with np.errstate(over="ignore"):
            weights = np.exp((logits[tokens] - logits[best]).astype(float) / self._temperature)
        if self._top_p is not None and self._top_p < 1:
            tokens, weights = _find_nucleus(tokens, weights / weights.sum(), self._top_p)
        return int(self._random.choice(tokens, p=weights / weights.sum()))


def _find_nucleus(tokens: Array, chances: Array, mass: float) -> tuple[Array, Array]:
    # All that are less likely than this weigh too little to be needed, and so need no sorting.
    likely = np.flatnonzero(chances >= min((1 - mass) / len(chances), chances.max()))
    order = likely[np.argsort(-chances[likely], kind="stable")]
    kept = order[: np.searchsorted(np.cumsum(chances[order]), mass) + 1]
    return tokens[kept], chances[kept]
