"""Checks large kernels and whole models on a Vulkan device, and times them beside eager PyTorch.

PyTorch uses its own accelerator if it has one, and else the CPU. Arguments, weights and results
stay on the device, and each time is the best wall time of a call that ends when the device does.
The models have seeded weights, so that nothing is downloaded.
"""

import argparse
import copy
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import pleat

PEER = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
# Of the reference's largest value. The reference is PyTorch's result in float32.
TOLERANCES = {torch.float32: 2e-4, torch.float16: 2e-2, torch.bfloat16: 5e-2}


class Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *arguments: Tensor) -> Tensor:
        return self.function(*arguments)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.long = nn.Sequential(
            convolution(inputs, outputs, 3, stride), nn.ReLU(), convolution(outputs, outputs, 3, 1)
        )
        self.short = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.long(x) + self.short(x))


def convolution(inputs: int, outputs: int, side: int, stride: int) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


def resnet(widths: list[int]) -> nn.Module:
    stem = convolution(3, widths[0], 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 1000)
    return nn.Sequential(*stem, *map(Residual, [widths[0], *widths[:-1]], widths), *head)


def encoder(layers: int, width: int, heads: int) -> nn.Module:
    options = {"activation": "gelu", "batch_first": True}
    return nn.Sequential(
        *(nn.TransformerEncoderLayer(width, heads, 4 * width, **options) for _ in range(layers))
    )


@dataclass(frozen=True)
class Case:
    name: str
    module: nn.Module
    shapes: list[tuple[int, ...]]
    dtype: torch.dtype = torch.float32
    flops: int = 0
    is_memory_bound: bool = False


def list_cases(is_small: bool) -> Iterator[Case]:
    side, n = (64, 64) if is_small else (8192, 4096)
    for name, function, count in [
        ("copy", torch.clone, 1),
        ("transpose", lambda x: x.T.contiguous(), 1),
        ("row_sum", lambda x: x.sum(1), 1),
        ("softmax", lambda x: x.softmax(1), 1),
        ("add_layernorm", lambda x, y: functional.layer_norm(x + y, (side,)), 2),
        ("gated_silu", lambda x, y: functional.silu(x) * y, 2),
    ]:
        yield Case(name, Function(function), [(side, side)] * count, is_memory_bound=True)
    for name, dtype in ("f32", torch.float32), ("f16", torch.float16), ("bf16", torch.bfloat16):
        yield Case(f"product_{name}", Function(torch.matmul), [(n, n)] * 2, dtype, 2 * n**3)
    yield Case(
        "linear_gelu_f16",
        nn.Sequential(nn.Linear(n, n), nn.GELU()),
        [(n, n)],
        torch.float16,
        2 * n**3,
    )
    attention = Function(functional.scaled_dot_product_attention)
    yield Case("attention_f16", attention, [(1, 16, n, 64)] * 3, torch.float16, 4 * 16 * 64 * n**2)
    widths = [16, 32] if is_small else [64, 64, 128, 128, 256, 256, 512, 512]
    image, text = ((1, 3, 32, 32), (1, 16, 48)) if is_small else ((8, 3, 224, 224), (8, 128, 384))
    for name, dtype in ("f32", torch.float32), ("f16", torch.float16):
        yield Case(f"resnet18_{name}", resnet(widths), [image], dtype)
        yield Case(f"minilm_{name}", encoder(1 if is_small else 6, text[-1], 12), [text], dtype)


def best_time(call: Callable[[], object], seconds: float) -> float:
    times = [float("inf")]
    while len(times) < 4 or sum(times[1:]) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def to_device(x: Tensor, device: str | None) -> pleat.DeviceArray:
    return pleat.to_device(x.float().numpy().astype(str(x.dtype).removeprefix("torch.")), device)


def measure(case: Case, options: argparse.Namespace) -> str:
    module = case.module.eval().to(case.dtype)
    arguments = tuple(torch.randn(shape).to(case.dtype) for shape in case.shapes)
    compiled = pleat.from_torch(module, arguments, target="vulkan", device=options.device)
    ours, theirs = (
        [to_device(x, options.device) for x in arguments],
        [x.to(PEER) for x in arguments],
    )
    result = np.asarray(compiled(*ours))
    expected = copy.deepcopy(module).to(PEER).float()(*(x.float() for x in theirs)).cpu().numpy()
    error = np.abs(result.astype("f4") - expected).max() / np.abs(expected).max()
    if not error <= TOLERANCES[case.dtype]:
        raise ValueError(f"the result is off by {error:.2g} of its largest value")
    peer = copy.deepcopy(module).to(PEER)

    def call_peer() -> None:
        peer(*theirs)
        if PEER.type != "cpu":
            torch.accelerator.synchronize()

    seconds = 0 if options.small else 0.3
    own, other = best_time(lambda: compiled(*ours), seconds), best_time(call_peer, seconds)
    line = f"{error:9.1e}{own * 1e3:11.3f}{other * 1e3:11.3f}{other / own:9.2f}"
    if case.is_memory_bound:
        return f"{line}{(sum(x.nbytes for x in arguments) + result.nbytes) / own / 1e9:10.1f} GB/s"
    return f"{line}{case.flops / own / 1e12:10.2f} TFLOP/s" if case.flops else line


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="a part of the Vulkan device's name")
    parser.add_argument("--small", action="store_true", help="tiny sizes, for a software driver")
    parser.add_argument("--only", metavar="NAME", action="append", help="may be repeated")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    print(f"PyTorch {torch.__version__} on {PEER}")
    print(f"{'':17}{'error':>9}{'pleat ms':>11}{'torch ms':>11}{'ratio':>9}")
    cases = [x for x in list_cases(options.small) if not options.only or x.name in options.only]
    passed = 0
    for case in cases:
        try:
            print(f"{case.name:17}{measure(case, options)}", flush=True)
            passed += 1
        except (pleat.Error, MemoryError, ValueError) as error:
            print(f"{case.name:17}failed: {str(error)[:300]}", flush=True)
    print(f"pleat: passed {passed}/{len(cases)}")
    return passed < len(cases)


if __name__ == "__main__":
    sys.exit(main())
