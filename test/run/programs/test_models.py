"""A transformer block and a CNN against NumPy, with the weights as arguments and as constants."""

import math
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest


def transformer(x, qkv, out, up, down, gain, bias):
    normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    q, k, v = ((normal * gain + bias) @ qkv.T).reshape(2, 40, 3, 4, 16).transpose(2, 0, 3, 1, 4)
    weights = np.exp(q @ k.swapaxes(2, 3) / 4)
    heads = weights / weights.sum(-1, keepdims=True) @ v
    x = x + heads.swapaxes(1, 2).reshape(2, 40, 64) @ out.T
    hidden = x @ up.T
    return x + (hidden * (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2) @ down.T


def windows(x, size, step, outside):
    padded = np.pad(x, [(0, 0)] * 2 + [(size // 2, size // 2)] * 2, constant_values=outside)
    every = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))
    return every[:, :, ::step, ::step]


def cnn(x, stem, first, second, head):
    def convolve(image, weights, step=1):
        taps = windows(image, weights.shape[-1], step, 0)
        return np.einsum("nchwij,fcij->nfhw", taps, weights, optimize=True)

    x = windows(convolve(x, stem, 2).clip(0), 3, 2, -np.inf).max((4, 5))
    y = convolve(convolve(x, first).clip(0), second)
    return (x + y).clip(0).mean((2, 3)) @ head.T


@pytest.mark.parametrize("model", [transformer, cnn])
@pytest.mark.parametrize(("frozen", "threads"), [(False, "1"), (True, "2")])
def test_model(run, model, frozen, threads):
    source = (Path(__file__).with_name("models") / f"{model.__name__}.mlir").read_text()
    parameters = re.findall(r"(%arg\d+): (tensor<(.*?)xf32>)", re.search("@main.*", source)[0])
    random = np.random.default_rng(0)
    arrays = [random.normal(0, 0.2, [*map(int, p[2].split("x"))]).astype("f4") for p in parameters]
    expected = model(*(array.astype(float) for array in arrays))
    if frozen:
        constants = "".join(
            f'\n{name} = arith.constant dense<"0x{array.tobytes().hex()}"> : {type_}'
            for (name, type_, _), array in zip(parameters[1:], arrays[1:], strict=True)
        )
        source = re.sub(r"(@main\(.*?>),.*(\) ->.*)", lambda m: m[1] + m[2] + constants, source)
        arrays = arrays[:1]
    [result] = run(source, *arrays, flags=["--threads", threads])
    np.testing.assert_allclose(result, expected, atol=1e-5 * abs(expected).max())


def test_only_a_terminal_is_shown_progress(build, pleat, tmp_path):
    source = Path(__file__).with_name("models") / "cnn.mlir"
    (tmp_path / "large.mlir").write_text(source.read_text() + "//" * 2**20)
    assert pleat("compile", "large.mlir", "-o", "out.mlir").stderr == ""
    ours, theirs = pty.openpty()
    command = [build / "bin" / "pleat", "compile", "large.mlir", "-o", "out.mlir"]
    subprocess.run(command, cwd=tmp_path, stderr=theirs, check=True)
    shown = os.read(ours, 4096).decode()
    assert "] schedule (" in shown
    assert shown.endswith("\r\033[K")
