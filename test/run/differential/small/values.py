"""Types and values, with what the generator knows of them at run time."""

import functools
import math
from dataclasses import dataclass, replace

from support.tensor_builder import listed

from ..expressions import COMPLEXES, FLOATS


def spelled(number):
    return "?" if number is None else str(number)


@dataclass(frozen=True)
class Type:
    """`shape` has the true sizes, even of `dynamic` dimensions.

    The kind "ragged" is a tensor of one dimension whose size only the program knows.
    """

    kind: str
    element: str
    shape: tuple = ()
    dynamic: tuple = ()
    # A memref's strides and then its offset, with None for a dynamic one.
    layout: tuple | None = None

    @functools.cached_property
    def text(self):
        if self.kind == "scalar":
            return self.element
        if self.kind == "ragged":
            return f"tensor<?x{self.element}>"
        sizes = "".join(f"{spelled(size)}x" for size in self.static_shape)
        if self.layout is None:
            return f"{self.kind}<{sizes}{self.element}>"
        *strides, offset = map(spelled, self.layout)
        return f"memref<{sizes}{self.element}, strided<[{listed(strides)}], offset: {offset}>>"

    def __str__(self):
        return self.text

    @property
    def static_shape(self):
        return [None if hide else n for n, hide in zip(self.shape, self.dynamic, strict=True)]

    @property
    def rank(self):
        return len(self.shape)

    @property
    def size(self):
        return math.prod(self.shape)

    @property
    def is_float(self):
        return self.element in FLOATS

    @property
    def is_integer(self):
        return self.element not in FLOATS + COMPLEXES

    def of(self, element):
        return replace(self, element=element)

    def shaped(self, shape, dynamic=None):
        return Type(self.kind, self.element, tuple(shape), tuple(dynamic or [False] * len(shape)))

    def as_kind(self, kind):
        return Type(kind, self.element, self.shape, self.dynamic)

    def pick(self, dims):
        return self.shaped([self.shape[d] for d in dims], [self.dynamic[d] for d in dims])


def scalar(element):
    return Type("scalar", element)


def vector(shape, element):
    return Type("vector", element).shaped(shape)


INDEX, BOOL = scalar("index"), scalar("i1")


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    type: Type
    # The least and the greatest value of a loop's counter.
    span: tuple | None = None
    # The allocations and arguments that a memref may be a view of.
    roots: frozenset = frozenset()
    is_writable: bool = True

    def __str__(self):
        return self.name

    @property
    def typed(self):
        return f"{self.name} : {self.type}"


def types_of(values):
    return listed(value.type for value in values)


def typed(values):
    return f"{listed(values)} : {types_of(values)}" if values else ""


def declared(values):
    return listed(f"{value}: {value.type}" for value in values)


def affine_map(rank, results):
    """A number among the `results` stands for that dimension."""
    texts = (f"d{result}" if isinstance(result, int) else result for result in results)
    return f"affine_map<({listed(f'd{dim}' for dim in range(rank))}) -> ({listed(texts)})>"
