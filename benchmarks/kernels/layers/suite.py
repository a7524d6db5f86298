"""Layers of common networks, in other shapes, types and spellings than the main suite's."""

from spec import EXACT, Array, Kernel, Module, conv_nchw, integers, normal, rounding


def widen(xp: Module, x: Array) -> Array:
    """To f32, unless it is the reference's wider type."""
    return x if x.dtype.itemsize == 8 else xp.asarray(x, dtype=xp.float32)


def dilated_conv_1d(xp: Module, x: Array, w: Array) -> Array:
    taps = xp.concatenate([x[:, :, 8 * tap :][:, :, :2000] for tap in range(3)], 1)
    return w.swapaxes(1, 2).reshape(72, -1) @ taps


def grouped_conv(xp: Module, x: Array, w: Array) -> Array:
    parts = [conv_nchw(xp, x[:, c : c + 8], w[c : c + 8], 1) for c in range(0, 128, 8)]
    return xp.concatenate(parts, 1)


def group_norm_silu(xp: Module, image: Array) -> Array:
    x = image.reshape(2, 20, -1)
    centred = x - x.mean(2, keepdims=True)
    n = centred / xp.sqrt((centred * centred).mean(2, keepdims=True) + 1e-5)
    return (n / (1 + xp.exp(-n))).reshape(image.shape)


def causal_softmax(xp: Module, x: Array) -> Array:
    masked = xp.where(xp.tri(x.shape[1], dtype=bool), x, -xp.inf)
    powers = xp.exp(masked - masked.max(2, keepdims=True))
    return powers / powers.sum(2, keepdims=True)


def causal_softmax_torch(torch: Module, x: Array) -> Array:
    hidden = torch.ones(x.shape[1:], dtype=torch.bool).triu(1)
    return x.masked_fill(hidden, -torch.inf).softmax(2)


KERNELS = {
    "decode_linear": Kernel(
        [normal(6, 1280), normal(1000, 1280), normal(1000)],
        lambda _, x, w, bias: x @ w.T + bias,
        rounding(1280),
        torch=lambda t, *args: t.nn.functional.linear(*args),
    ),
    "gram_f16": Kernel(
        [normal(700, 200, dtype="float16"), normal(700, 328, dtype="float16")],
        lambda xp, a, b: widen(xp, a).T @ widen(xp, b),
        rounding(700),
        flops=2 * 700 * 200 * 328,
        dtype="float32",
    ),
    "byte_weights": Kernel(
        [integers(3000, 2304, low=-128, high=128, dtype="int8"), normal(3000), normal(2304)],
        lambda xp, w, scale, x: widen(xp, w) @ x * scale,
        rounding(2304),
        dtype="float32",
    ),
    "dilated_conv_1d": Kernel(
        [normal(2, 56, 2016), normal(72, 56, 3)],
        dilated_conv_1d,
        rounding(168),
        flops=2 * 2 * 72 * 2000 * 168,
        torch=lambda t, x, w: t.conv1d(x, w, dilation=8),
        xla=lambda jax, x, w: jax.lax.conv_general_dilated(x, w, (1,), "VALID", rhs_dilation=(8,)),
    ),
    "grouped_conv": Kernel(
        [normal(1, 128, 44, 44), normal(128, 8, 3, 3)],
        grouped_conv,
        rounding(72),
        flops=2 * 128 * 44 * 44 * 72,
        torch=lambda t, x, w: t.conv2d(x, w, padding=1, groups=16),
        xla=lambda jax, x, w: jax.lax.conv_general_dilated(
            x, w, (1, 1), "SAME", feature_group_count=16
        ),
    ),
    "group_norm_silu": Kernel(
        [normal(2, 160, 48, 48, mean=1)],
        group_norm_silu,
        rounding(18432),
        torch=lambda t, x: t.nn.functional.silu(t.group_norm(x, 20)),
    ),
    "rotary": Kernel(
        [normal(20, 400, 80), normal(400, 80), normal(400, 80)],
        lambda xp, x, cos, sin: x * cos + xp.concatenate([-x[..., 40:], x[..., :40]], 2) * sin,
        rounding(3),
    ),
    "embedding_bag": Kernel(
        [normal(20000, 96), integers(900, 24, low=0, high=20000, dtype="int64")],
        lambda _, table, ids: table[ids].sum(1),
        rounding(24),
        torch=lambda t, table, ids: t.nn.functional.embedding_bag(ids, table, mode="sum"),
    ),
    "class_argmax": Kernel([normal(21, 240, 320)], lambda _, x: x.argmax(0), EXACT, dtype="int64"),
    "running_sum": Kernel([normal(700, 1100)], lambda _, x: x.cumsum(1), rounding(1100)),
    "pixel_shuffle": Kernel(
        [normal(27, 180, 250)],
        lambda _, x: x.reshape(3, 3, 3, 180, 250).transpose(0, 3, 1, 4, 2).reshape(3, 540, 750),
        EXACT,
        torch=lambda t, x: t.pixel_shuffle(x, 3),
    ),
    "causal_softmax": Kernel(
        [normal(10, 300, 300, std=2)], causal_softmax, rounding(300), torch=causal_softmax_torch
    ),
}
