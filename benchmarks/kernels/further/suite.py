"""Kernels in other shapes, types and spellings than those that the compiler was tuned on."""

from spec import EXACT, Array, Kernel, Module, conv, integers, normal, rounding, windows

SOBEL = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]


def conv_3d(xp: Module, x: Array, w: Array) -> Array:
    return sum(conv(xp, x[0, d : d + 10], w[d]) for d in range(3))[None]  # type: ignore[index]


def quantized_through_f32(xp: Module, a: Array, b: Array) -> Array:
    """Exact, since 768 * 131 * 132 is under 2^24."""
    product = (xp.asarray(a, dtype=xp.float32) - 3) @ (xp.asarray(b, dtype=xp.float32) + 5)
    return xp.asarray(product, dtype=xp.int32)


def gradient_magnitude(xp: Module, image: Array) -> Array:
    taps = list(windows(image[None], 3))
    x = sum(view * SOBEL[i][j] for i, j, view in taps if SOBEL[i][j])
    y = sum(view * SOBEL[j][i] for i, j, view in taps if SOBEL[j][i])
    return xp.sqrt(x * x + y * y)[0]


def cross_entropy(xp: Module, logits: Array, labels: Array) -> Array:
    shifted = logits - logits.max(1, keepdims=True)
    return xp.log(xp.exp(shifted).sum(1)) - shifted[xp.arange(len(labels)), labels]


KERNELS = {
    "mmt4d": Kernel(
        [normal(48, 128, 8, 4), normal(40, 128, 16, 4)],
        lambda xp, a, b: xp.moveaxis(xp.tensordot(a, b, ([1, 3], [1, 3])), 1, 2),
        rounding(512),
        flops=2 * 384 * 640 * 512,
    ),
    "conv_3d": Kernel(
        [normal(1, 12, 26, 26, 24), normal(3, 3, 3, 24, 40)],
        conv_3d,
        rounding(27 * 24),
        flops=2 * 10 * 24 * 24 * 40 * 27 * 24,
        torch=lambda t, x, w: t.conv3d(x.movedim(4, 1), w.permute(4, 3, 0, 1, 2)).movedim(1, 4),
        xla=lambda jax, x, w: jax.lax.conv_general_dilated(
            x, w, (1, 1, 1), "VALID", dimension_numbers=("NDHWC", "DHWIO", "NDHWC")
        ),
    ),
    "conv_strided": Kernel(
        [normal(2, 67, 67, 32), normal(96, 5, 5, 32)],
        lambda xp, x, w: conv(xp, x, xp.moveaxis(w, 0, 3), stride=2),
        rounding(25 * 32),
        flops=2 * 2 * 32 * 32 * 96 * 25 * 32,
        torch=lambda t, x, w: t.conv2d(x.movedim(3, 1), w.movedim(3, 1), stride=2).movedim(1, 3),
        xla=lambda jax, x, w: jax.lax.conv_general_dilated(
            x, w, (2, 2), "VALID", dimension_numbers=("NHWC", "OHWI", "NHWC")
        ),
    ),
    "quantized_matmul": Kernel(
        [integers(*shape, low=-128, high=128, dtype="int8") for shape in [(200, 768), (768, 640)]],
        quantized_through_f32,
        EXACT,
        flops=2 * 200 * 768 * 640,
        dtype="int32",
    ),
    "batch_vecmat_f64": Kernel(
        [normal(24, 300, dtype="float64"), normal(24, 300, 200, dtype="float64")],
        lambda _, x, a: (x[:, None] @ a)[:, 0],
        rounding(300, 2.0**-52),
    ),
    "batch_reduce_matmul": Kernel(
        [normal(60, 100, 70), normal(60, 70, 120)],
        lambda xp, a, b: xp.tensordot(a, b, ([0, 2], [0, 1])),
        rounding(60 * 70),
        flops=2 * 60 * 100 * 70 * 120,
    ),
    "sum_pool": Kernel(
        [normal(2, 58, 58, 144)],
        lambda _, x: sum(view for _, _, view in windows(x, 3)) / 9,
        rounding(9),
        torch=lambda t, x: t.nn.functional.avg_pool2d(x.movedim(3, 1), 3, 1).movedim(1, 3),
    ),
    "gradient_magnitude": Kernel([normal(722, 1282)], gradient_magnitude, rounding(9)),
    "cross_entropy": Kernel(
        [normal(600, 1001, std=3), integers(600, low=0, high=1001, dtype="int64")],
        cross_entropy,
        rounding(1001),
        torch=lambda t, *args: t.nn.functional.cross_entropy(*args, reduction="none"),
    ),
    "center_channels": Kernel(
        [normal(4, 96, 96, 40, mean=1)],
        lambda _, x: x - x.mean((1, 2))[:, None, None],
        rounding(9216),
    ),
    "reverse_axes_i16": Kernel(
        [integers(120, 90, 250, low=-30000, high=30000, dtype="int16")],
        lambda _, x: x.swapaxes(0, 2),
        EXACT,
    ),
    "shortest_paths": Kernel(
        [normal(250, 250, mean=10)],
        lambda xp, d: xp.minimum(d, xp.amin(d[:, :, None] + d, 1)),
        rounding(1),
        flops=2 * 250**3,
    ),
}
