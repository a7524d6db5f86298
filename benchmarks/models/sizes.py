"""Times long attentions beside PyTorch, and dynamic compilations beside static ones."""

import argparse
import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from bench import Entry, pin, take_turn
from spec import Wrapper, tokens

import pleat


class Attention(torch.nn.Module):
    def __init__(self, causal: bool) -> None:
        super().__init__()
        self.causal = causal

    def forward(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        return F.scaled_dot_product_attention(
            query, key, value, is_causal=self.causal, enable_gqa=True
        )


def compare(name: str, first: Callable[[], Any], second: Callable[[], Any], rounds: int) -> None:
    expected = second()
    torch.testing.assert_close(first(), expected, rtol=0, atol=2e-4 * expected.abs().max())
    entries = [Entry(first, 0), Entry(second, 0)]
    for entry in entries * rounds:
        take_turn(entry)
    one, other = (min(entry.times) * 1e3 for entry in entries)
    print(f"| {name} | {one:.3g} | {other:.3g} | {other / one:.2f} |", flush=True)


def time_attention(build: Callable[..., Any], rounds: int) -> None:
    print("| Milliseconds | Pleat | PyTorch | Ratio |\n|---|--:|--:|--:|")
    for shared, depth, causal in [(4, 64, False), (4, 64, True), (1, 128, False), (1, 128, True)]:
        module = Attention(causal)
        inputs = tuple(torch.randn(1, heads, 4096, depth) for heads in (4, shared, shared))
        name = f"{'causal ' * causal}attention, 4 heads on {shared} of 4,096 by {depth}"
        compare(
            name, partial(build(module, inputs), *inputs), partial(module.forward, *inputs), rounds
        )


def time_dynamic_sizes(build: Callable[..., Any], rounds: int) -> None:
    print("| Milliseconds | Dynamic | Static | Ratio |\n|---|--:|--:|--:|")
    free = torch.export.Dim.DYNAMIC
    layers = [torch.nn.Linear(256, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 256)]
    perceptron = Wrapper(torch.nn.Sequential(*layers), lambda m, x: m(x))
    encoder = Wrapper(
        transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2"),
        lambda m, ids: m(input_ids=ids).last_hidden_state,
    )
    sentences = [tokens(length, batch) for batch, length in [(8, 33), (1, 9), (1, 128), (1, 512)]]
    for name, module, inputs, sizes in [
        ("a perceptron", perceptron, [torch.randn(n, 256) for n in (64, 1, 4)], {0: free}),
        ("MiniLM", encoder.eval(), sentences, {0: free, 1: free}),
    ]:
        dynamic = build(module, (inputs[0],), dynamic_shapes=((sizes,),))
        for x in inputs:
            static = build(copy.deepcopy(module), (x,))
            label = f"{name} on {' by '.join(map(str, x.shape))}"
            compare(label, partial(dynamic, x), partial(static, x), rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", choices=["attention", "dynamic"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    pin(options.threads)
    torch.set_grad_enabled(False)
    build = partial(pleat.from_torch, threads=options.threads, cache=False)
    if options.only != "dynamic":
        time_attention(build, options.rounds)
    if options.only != "attention":
        time_dynamic_sizes(build, options.rounds)


if __name__ == "__main__":
    main()
