#!/usr/bin/env python3
"""Times the ops of the `array` dialect beside NumPy and PyTorch, and checks their results."""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

import pleat
from pleat.frontends import builder as b

RANDOM = np.random.default_rng(0)
SECONDS = 0.15


@dataclass
class Case:
    name: str
    inputs: list[Any]
    build: Callable[..., Any]
    torch: Callable[..., Any]
    numpy: Callable[..., Any] | None = None


def floats(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32)


def add_at(target: Any, index: Any, updates: Any) -> Any:
    result = target.copy()
    np.add.at(result, index, updates)
    return result


def as_complex(parts: Any) -> Any:
    return b.make_complex(*parts)


def cases() -> Iterator[Case]:
    shape: tuple[int, ...]
    for shape in [(1, 1_000_000), (1000, 1000), (16384, 32)]:
        yield Case(
            f"stable argsort of {shape}",
            [floats(*shape)],
            lambda x: b.sort([x, b.iota(x.shape, 1)], 1)[1],
            lambda x: x.argsort(dim=1, stable=True),
            lambda x: x.argsort(stable=True),
        )
    for shape, k in [((1, 50_000), 50), ((4096, 64), 4)]:
        yield Case(
            f"top {k} of {shape}",
            [floats(*shape)],
            lambda x, k=k: b.top_k(x, k, 1)[0],
            lambda x, k=k: x.topk(k).values,
            lambda x, k=k: np.partition(x, -k)[:, -k:],
        )
    for target, count in [((1000,), 1_000_000), ((1000, 256), 4096)]:
        yield Case(
            f"scatter-add of {count} into {target}",
            [floats(*target), RANDOM.integers(0, 1000, count), floats(count, *target[1:])],
            lambda x, at, new: b.scatter(x, b.places_for_take(x, at, 0)[0], new, "sum"),
            lambda x, at, new: x.index_add(0, at, new),
            add_at,
        )
    for shape, axis in [((1_000_000,), 0), ((1000, 1000), 1), ((1000, 1000), 0)]:
        yield Case(
            f"cumsum of {shape} along {axis}",
            [floats(*shape)],
            lambda x, axis=axis: b.scan("sum", x, axis),
            lambda x, axis=axis: x.cumsum(axis),
            lambda x, axis=axis: x.cumsum(axis),
        )
    for shape in [(256, 1024), (3000, 400), (1, 65536), (64, 1009)]:
        yield Case(
            f"complex FFT of {shape}",
            [floats(*shape) + 1j * floats(*shape)],
            lambda x: as_complex(b.fft(b.real(x), b.imag(x), 1)),
            torch.fft.fft,
            np.fft.fft,
        )
    for queries, heads, keys, causal in [
        (512, 8, 512, False),
        (512, 8, 512, True),
        (1, 2, 2048, False),
    ]:
        yield Case(
            f"{'causal ' * causal}attention of (8, {queries}, 64) to ({heads}, {keys}, 64)",
            [floats(1, 8, queries, 64), floats(1, heads, keys, 64), floats(1, heads, keys, 64)],
            lambda *x, causal=causal: b.attention(*x, scale=0.125, causal=causal),
            lambda *x, causal=causal: F.scaled_dot_product_attention(
                *x, is_causal=causal, enable_gqa=True
            ),
        )
    yield Case(
        "nonzero of (1000, 1000), half true",
        [floats(1000, 1000) > 0],
        b.nonzero,
        torch.nonzero,
        np.argwhere,
    )


def best_time(function: Callable[..., Any] | None, inputs: list[Any]) -> str:
    if function is None:
        return ""
    times: list[float] = []
    while len(times) < 3 or sum(times) < SECONDS:
        start = time.perf_counter()
        function(*inputs)
        times.append(time.perf_counter() - start)
    return f"{min(times) * 1e3:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", default="", help="a part of the cases' names")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    print("| Milliseconds | Pleat | PyTorch | NumPy |\n|---|--:|--:|--:|")
    for case in cases():
        if arguments.only not in case.name:
            continue
        with b.Graph() as graph:
            operands = [
                graph.argument(f"x{n}", x.shape, x.dtype) for n, x in enumerate(case.inputs)
            ]
            program = graph.finish([case.build(*operands)])
        compiled = pleat.compile(program.text, threads=arguments.threads)
        tensors = [torch.from_numpy(x) for x in case.inputs]
        expected = case.torch(*tensors).numpy()
        np.testing.assert_allclose(
            compiled(*case.inputs), expected, atol=1e-5 * abs(expected).max()
        )
        runs: list[tuple[Any, list[Any]]] = [
            (compiled, case.inputs),
            (case.torch, tensors),
            (case.numpy, case.inputs),
        ]
        print(f"| {case.name} | {' | '.join(best_time(*run) for run in runs)} |", flush=True)


if __name__ == "__main__":
    main()
