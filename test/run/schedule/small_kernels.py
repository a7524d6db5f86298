"""The benchmark's kernels with their sizes replaced by small ones, for emulators."""

import re
from pathlib import Path

import numpy as np
import suite

SIZES = {
    "attention": {8: 2, 512: 75},
    "batch_matmul": {4: 2, 12: 3, 48: 6, 128: 19, 96: 24, 160: 40},
    "column_sum": {4096: 700, 1000: 150},
    "conv_nchw": {128: 24, 28: 9, 30: 11},
    "conv_nhwc": {64: 20, 56: 10, 58: 12},
    "depthwise_conv": {112: 13, 114: 15, 96: 44},
    "dequant_matvec": {4096: 384, 2048: 192, 32: 3},
    "layernorm": {1024: 9},
    "linear_gelu": {128: 21, 768: 48, 3072: 70},
    "matmul_1024": {1024: 96},
    "matmul_dynamic": {300: 35, 700: 61, 500: 83},
    "matmul_i8": {384: 24, 1024: 64, 512: 80},
    "matmul_odd": {383: 67, 509: 29, 251: 101},
    "matvec": {2048: 30, 4096: 333},
    "max_pool": {64: 3, 112: 70, 114: 72, 56: 35},
    "nchw_to_nhwc": {48: 22, 112: 9},
    "pack": {1001: 41, 63: 3, 1500: 44, 188: 6},
    "polar": {1000: 37},
    "rgb_to_gray": {1080: 7, 1920: 301},
    "rmsnorm": {512: 5},
    "softmax": {12: 2, 384: 77},
    "stencil": {1024: 20, 1026: 22, 2048: 131, 2050: 133},
    "transpose": {1536: 70, 2048: 45},
    "unpack": {126: 5, 1001: 33, 94: 3, 1500: 44},
}
# A size in a shape or a list, and not the width in `f32` or part of a name.
SIZE = re.compile(r"(?:(?<=[<x\[])|(?<=, ))\d+(?=x|\]|, )")


def check_small_kernel(run, name, flags):
    kernel, sizes = suite.KERNELS[name], SIZES[name]
    source = (Path(suite.__file__).parent / f"{name}.mlir").read_text()
    source = SIZE.sub(lambda size: str(sizes.get(int(size[0]), size[0])), source)
    arguments = [
        whole[tuple(slice(sizes.get(size)) for size in whole.shape)].copy()
        for whole in kernel.arguments()
    ]
    expected = kernel.reference(arguments)
    results = run(source, *arguments, results=len(expected), flags=flags)
    for result, wanted in zip(results, expected, strict=True):
        scale = np.sqrt(np.mean(np.square(wanted, dtype=float)))
        result = result.view(kernel.dtype or arguments[0].dtype)
        assert result.shape == wanted.shape
        np.testing.assert_allclose(result, wanted, kernel.tolerance, kernel.tolerance * scale)
