"""The ops of the `array` dialect: what a formula cannot say."""

from collections.abc import Sequence
from typing import Any, Literal

from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.indexing import Place
from pleat.frontends.builder.sizes import Size
from pleat.frontends.builder.tensor import Operand, Tensor


def sort(
    tensors: Sequence[Tensor], axis: int, *, keys: int = 1, descending: bool = False
) -> list[Tensor]:
    """Sorts tensors of one shape by the first `keys` of them, in lexicographic order.

    Equal elements keep their order, also when descending. NaN is the greatest, and -0 equals +0.
    """
    raise Unsupported("sort")


def top_k(x: Tensor, k: Size, axis: int, *, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The first `k` values in `sort`'s order, and their positions as `int64`."""
    raise Unsupported("top_k")


def scatter(
    x: Tensor,
    places: Sequence[Place],
    updates: Tensor,
    combine: Literal["set", "sum", "prod", "max", "min"] = "set",
    *,
    drop: bool = False,
) -> Tensor:
    """The reverse of `gather`: one place for each axis of `x`, for each element of `updates`.

    Updates of one element are made in row-major order. A position out of range, or negative,
    fails the call, or with `drop` is left out.
    """
    raise Unsupported("scatter")


def scan(
    kind: Literal["sum", "prod", "max", "min", "logsumexp"],
    x: Tensor,
    axis: int,
    *,
    reverse: bool = False,
    exclusive: bool = False,
) -> Tensor:
    """A running reduction. Narrow floats are combined in f32."""
    raise Unsupported("scan")


def scan_extreme(kind: Literal["max", "min"], x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The running extreme, and its latest position as `int64`. A NaN is the extreme."""
    raise Unsupported("scan")


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    scale: Operand,
    causal: bool = False,
    softcap: float = 0.0,
) -> Tensor:
    """softmax(query @ key.T * scale + mask) @ value, over the last two axes.

    The axes before those broadcast, and axis -3 of `key` and `value` may also divide that of
    `query`, whose neighbouring heads then share one. `mask` broadcasts to the scores, and is added
    or, if it is `bool`, true where a key is seen. `causal` lets query `i` see keys up to `i`. A
    `softcap` makes the scaled scores `softcap * tanh(scores / softcap)` before the mask. A query
    that sees no key gives zeros. Narrow floats are computed in f32.
    """
    raise Unsupported("attention")


def fft(re: Tensor, im: Tensor, axis: int, *, inverse: bool = False) -> tuple[Tensor, Tensor]:
    """The parts of the discrete Fourier transform, in f32 or f64. Neither direction is scaled."""
    raise Unsupported("fft")


def nonzero(x: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, in order, as `int64[count, x.ndim]`."""
    raise Unsupported("nonzero")


def threefry(key: tuple[Tensor, Tensor], counter: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """Threefry-2x32 with 20 rounds, on `uint32` that broadcast."""
    raise Unsupported("threefry")


def random_bits(shape: Sequence[Size], key: Tensor | None = None) -> Tensor:
    """`uint32` that differ from those of every other draw.

    They follow from `key`, which is `uint32[2]`. By default each run of the op takes a new key from
    the library's own state, which its function `seed` sets. The caller that gives a key gives
    another to each op: `threefry` derives them.
    """
    raise Unsupported("random_bits")


def uniform(shape: Sequence[Size], dtype: Any, key: Tensor | None = None) -> Tensor:
    """Floats from 0 up to, and without, 1."""
    raise Unsupported("uniform")


def normal(shape: Sequence[Size], dtype: Any, key: Tensor | None = None) -> Tensor:
    raise Unsupported("normal")
