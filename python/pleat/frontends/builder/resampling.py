"""Reading between the elements of a tensor. A coordinate counts elements from 0."""

from collections.abc import Sequence
from typing import Literal

from pleat.frontends.builder import sizes
from pleat.frontends.builder.broadcasting import broadcast_arrays
from pleat.frontends.builder.dtypes import I32, I64
from pleat.frontends.builder.elementwise import apply, cast, iota, where, widen
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.formulas import access, formula, loops
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.indexing import Along, gather
from pleat.frontends.builder.movement import expand_dims, pad, pick, with_size
from pleat.frontends.builder.reductions import reduce
from pleat.frontends.builder.sizes import Size
from pleat.frontends.builder.tensor import Tensor
from pleat.frontends.builder.values import to_sizes

Kernel = Literal["nearest", "linear", "cubic"]
Padding = Literal["zeros", "border", "reflection"]


def _taps(
    coordinates: Tensor, kernel: Kernel, cubic_slope: float = -0.75, stretch: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The positions and the weights of the elements around each coordinate, along a new axis."""
    reach: Size = 2 if kernel == "cubic" else 1
    if stretch is not None:
        reach = sizes.maximum(
            to_sizes(cast(apply("ceil", stretch * reach), I32, saturate=True))[0], 1
        )
    centers = expand_dims(coordinates, -1)
    below, offsets = apply("floor", centers), iota([2 * reach]) + (1 - reach)
    distances = cast(offsets, centers.dtype) - (centers - below)
    distances = distances if stretch is None else distances / cast(stretch, centers.dtype)
    attributes = {"slope": float(cubic_slope)} if kernel == "cubic" else {}
    places = cast(cast(below, I32, saturate=True), I64) + offsets
    return places, apply(f"{kernel}_weight", distances, **attributes)


def resample(
    x: Tensor,
    axis: int,
    coordinates: Tensor,
    kernel: Kernel,
    *,
    cubic_slope: float = -0.75,
    stretch: Tensor | None = None,
    exclude_outside: bool = False,
) -> Tensor:
    """Interpolates floats along one axis, at a vector of coordinates, linearly or cubically.

    `stretch`, one float from 1 up, widens the kernel against aliasing. Beyond the ends lie copies
    of them, or with `exclude_outside` nothing.
    """
    axis, names = x.axis(axis), loops(x.ndim)
    places, weights = _taps(coordinates, kernel, cubic_slope, stretch)
    if exclude_outside:
        weights = where((places >= 0) & (places < x.shape[axis]), weights, 0)
    if exclude_outside or stretch is not None:
        weights = weights / reduce("sum", weights, 1, keepdims=True)
    source = access(
        "X", [f"at(P[{name}, k])" if a == axis else name for a, name in enumerate(names)]
    )
    return formula(
        f"{access('O', names)} += {source} * W[{names[axis]}, k]",
        with_size(x.shape, axis, coordinates.shape[0]),
        x.dtype,
        X=x,
        P=apply("pad_edge", places, x.shape[axis]),
        W=cast(weights, x.dtype),
    )


def sample_at(
    x: Tensor,
    coordinates: Sequence[Tensor],
    kernel: Kernel,
    padding: Padding,
    align_corners: bool = False,
) -> Tensor:
    """`x` is [batch, channels, ...], and has [batch, ...] coordinates for each further axis.

    The mirrors of `reflection` stand on the outer elements if `align_corners`, or beside them.
    """
    if len(coordinates) != x.ndim - 2:
        raise Unsupported(f"{len(coordinates)} coordinates are no place in {list(x.shape)}")
    coordinates = broadcast_arrays(*coordinates)
    batch, *points = coordinates[0].shape
    x, shape = current().retype(x, [batch, *x.shape[1:]]), [batch, x.shape[1], *points]
    if is_framed := padding == "zeros":
        x = pad(x, [(1, 1)] * len(coordinates))
    mode = "edge" if padding != "reflection" else "reflect" if align_corners else "symmetric"

    def inside(places: Tensor, axis: int) -> Tensor:
        return apply(f"pad_{mode}", places + 1 if is_framed else places, x.shape[2 + axis])

    if kernel == "nearest":
        rounded = (cast(cast(apply("roundeven", c), I32, saturate=True), I64) for c in coordinates)
        places = [expand_dims(inside(each, axis), 1) for axis, each in enumerate(rounded)]
        return gather(x, [Along(0), Along(1), *places], shape)
    wide, names, axes = widen(x), loops(len(points)), range(len(coordinates))
    inputs = {"X": wide}
    for axis, each in enumerate(coordinates):
        near, weights = _taps(each, kernel)
        inputs |= {f"P{axis}": inside(near, axis), f"W{axis}": cast(weights, wide.dtype)}
    taps = [["n", *names, f"k{axis}"] for axis in axes]
    source = access("X", ["n", "c", *(f"at({access(f'P{a}', taps[a])})" for a in axes)])
    factors = " * ".join([source, *(access(f"W{a}", taps[a]) for a in axes)])
    text = f"{access('O', ['n', 'c', *names])} += {factors}"
    return cast(formula(text, shape, wide.dtype, **inputs), x.dtype)  # type: ignore[arg-type]


def grid_sample(
    x: Tensor, grid: Tensor, kernel: Kernel, padding: Padding, align_corners: bool
) -> Tensor:
    """The last axis of `grid` has coordinates from -1 to 1, that of the last axis of `x` first."""
    grid, coordinates = current().retype(grid, [*grid.shape[:-1], x.ndim - 2]), []
    for axis, size in enumerate(x.shape[2:]):
        shifted = widen(pick(grid, -1, x.ndim - 3 - axis)) + 1
        place = shifted / 2 * (size - 1) if align_corners else (shifted * size - 1) / 2
        # A kernel of two taps reads the same there, and its weights then stay finite.
        is_clamped = padding == "border" and kernel != "cubic"
        coordinates.append(apply("clamp", place, 0, size - 1) if is_clamped else place)
    return sample_at(x, coordinates, kernel, padding, align_corners)
