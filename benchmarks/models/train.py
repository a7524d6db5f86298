"""Trains a small CNN and a small transformer under torch.compile, beside eager PyTorch.

Both runs start from the same weights and see the same batches, with cross-entropy and Adam. It
prints their losses and the median time of a step, and fails if the losses drift apart.
"""

import argparse
import copy
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

import pleat

CLASSES, WORDS, LENGTH, BATCH = 10, 64, 32, 32
# Of the first loss. Rounding makes two runs of eager PyTorch drift too, as Adam amplifies it.
MAX_DRIFT = 0.02

Batch = tuple[torch.Tensor, torch.Tensor]


def make_cnn() -> nn.Module:
    def block(channels: int, filters: int) -> list[nn.Module]:
        convolution = nn.Conv2d(channels, filters, 3, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(filters), nn.ReLU(), nn.MaxPool2d(2)]

    return nn.Sequential(*block(3, 16), *block(16, 32), nn.Flatten(), nn.Linear(2048, CLASSES))


def draw_images(steps: int) -> list[Batch]:
    """Each class is a faint pattern under noise."""
    patterns, labels = torch.randn(CLASSES, 3, 32, 32), torch.randint(CLASSES, (steps, BATCH))
    return [(patterns[y] / 4 + torch.randn(BATCH, 3, 32, 32), y) for y in labels]


class Transformer(nn.Module):
    def __init__(self, width: int = 128, depth: int = 2) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, width), nn.Embedding(LENGTH, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True)
            for _ in range(depth)
        )
        self.head = nn.Linear(width, WORDS)

    def forward(self, words: torch.Tensor) -> Any:
        x = self.words(words) + self.places(torch.arange(words.shape[1]))
        mask = nn.Transformer.generate_square_subsequent_mask(words.shape[1])
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        return self.head(x).flatten(0, 1)


def draw_texts(steps: int) -> list[Batch]:
    """The answer at each place is the word before it."""
    texts = torch.randint(WORDS, (steps, BATCH, LENGTH + 1))
    return [(text[:, 1:].contiguous(), text[:, :-1].flatten()) for text in texts]


MODELS: dict[str, tuple[Callable[[], nn.Module], Callable[[int], list[Batch]]]] = {
    "cnn": (make_cnn, draw_images),
    "transformer": (Transformer, draw_texts),
}


@dataclass
class Run:
    losses: list[float]
    seconds: list[float]


def train(model: nn.Module, batches: list[Batch], wrap: Callable[[Any], Any]) -> Run:
    optimizer, run = torch.optim.Adam(model.parameters(), 1e-3), Run([], [])
    find_loss = wrap(lambda x, y: nn.functional.cross_entropy(model(x), y))
    update = wrap(optimizer.step)
    for x, y in batches:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = find_loss(x, y)
        loss.backward()
        update()
        run.losses.append(loss.item())
        run.seconds.append(time.perf_counter() - start)
    return run


def compare(name: str, steps: int, seed: int) -> bool:
    torch.manual_seed(seed)
    make_model, draw_batches = MODELS[name]
    model, batches = make_model(), draw_batches(steps)
    eager = train(copy.deepcopy(model), batches, lambda function: function)
    ours = train(model, batches, lambda function: torch.compile(function, backend="pleat"))
    drift = max(abs(a - b) for a, b in zip(ours.losses, eager.losses, strict=True))
    for label, run in (("eager", eager), ("pleat", ours)):
        print(
            f"{name:12}{label}  loss {run.losses[0]:.4f} to {run.losses[-1]:.4f}"
            f"  step {1e3 * statistics.median(run.seconds):.1f} ms  first {run.seconds[0]:.1f} s"
        )
    print(f"{name:12}the losses differ by at most {drift:.1e}", flush=True)
    return drift <= MAX_DRIFT * eager.losses[0] and ours.losses[-1] < ours.losses[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=MODELS)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    # No op may be left to PyTorch.
    warnings.simplefilter("error", pleat.CompileWarning)
    names = [options.only] if options.only else MODELS
    tracked = [compare(name, options.steps, options.seed) for name in names]
    return 0 if all(tracked) else 1


if __name__ == "__main__":
    sys.exit(main())
