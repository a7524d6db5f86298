"""Small programs, in which any op meets any other. A profile says which rules a kind draws on."""

from dataclasses import dataclass, field

from . import arrays, buffers, control, scalars, structured, tensors, vectors
from .writer import Writer

__all__ = [
    "PROFILES",
    "Writer",
    "arrays",
    "buffers",
    "control",
    "scalars",
    "structured",
    "tensors",
    "vectors",
]

USUAL = ["i32"] * 6 + ["f32"] * 4 + ["i64", "i64", "i8", "i8", "i16", "f64"]
ALL = [*USUAL, "i1", "index", "f16", "bf16"]


def weighted(**weights):
    return [name for name, weight in weights.items() for _ in range(weight)]


@dataclass(frozen=True)
class Profile:
    groups: list
    steps: tuple = (1, 2, 2, 3, 3, 4)
    # The kinds of value that control flow carries, that arithmetic takes, and that linalg ops and
    # transfers take.
    carried: list = field(default_factory=lambda: weighted(tensor=6, scalar=1))
    computed: list = field(default_factory=lambda: ["tensor"])
    shaped: list = field(default_factory=lambda: ["tensor"])
    elements: list = field(default_factory=lambda: ALL)
    dynamism: tuple = (0, 0, 0, 0, 0.3, 0.3, 1)
    dynamic_dims: float = 1.2
    ranks: tuple = (0, *[1, 1, 2, 2, 2, 3] * 3, 4, 4)
    most_results: int = 3


PROFILES = {
    "aliases": Profile(
        weighted(updates=10, control=9, bridges=1), steps=(1, 2, 2, 3), elements=USUAL
    ),
    "ragged": Profile(
        weighted(ragged=3, control=2), steps=(1, 2, 2, 3), carried=["ragged"], elements=USUAL
    ),
    "views": Profile(weighted(views=14, structured=2, scalars=1, control=1)),
    "slices": Profile(
        weighted(slices=8, updates=2, control=1),
        steps=(1, 2, 2, 3),
        shaped=weighted(tensor=3, memref=1),
        elements=USUAL,
        dynamism=(0, 0.3, 0.3, 0.5),
        dynamic_dims=2,
        ranks=(2, 3, 3, 4, 4),
    ),
    "structured": Profile(weighted(structured=6, views=2, scalars=1), steps=(1, 2, 2, 3)),
    "arrays": Profile(weighted(arrays=8, views=2, updates=1, control=2), steps=(1, 2, 2, 3)),
    "buffers": Profile(
        weighted(buffers=14, bridges=4, structured=2, transfers=2, updates=1, control=2),
        steps=(2, 3, 3, 4, 5),
        carried=weighted(scalar=2, tensor=1),
        shaped=weighted(memref=4, tensor=1),
    ),
    "transfers": Profile(
        weighted(transfers=14, vectors=2, views=2, scalars=1, control=2),
        carried=weighted(tensor=2, vector=1),
        computed=["vector"],
        shaped=weighted(tensor=4, memref=1),
    ),
    "lanes": Profile(
        weighted(vectors=12, scalars=3, control=1),
        steps=(2, 3, 3, 4, 5),
        carried=["vector"],
        computed=["vector"],
    ),
    "scalars": Profile(
        weighted(scalars=3, control=2),
        steps=(2, 3, 4, 5),
        carried=["scalar"],
        computed=["scalar"],
        elements=[*ALL, "index", "index", "i8", "i1"],
        most_results=6,
    ),
}
