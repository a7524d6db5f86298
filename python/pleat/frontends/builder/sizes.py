"""Sizes that are known only at run time, as polynomials with bounds.

A size that is a number is always a plain `int`. `==` tells whether two sizes are the same
polynomial, and so are sure to be equal. `<` and its kin raise `Unsupported` unless the bounds
decide them; `surely_at_most` never raises.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Literal, NoReturn

from pleat.frontends.builder.errors import Unsupported

# The compiler's limit on a dimension.
MAX_SIZE = 2**48
# Bounds look into this many minima and maxima, at twice the work for each.
MAX_CASES = 3

_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Symbol:
    name: str
    low: int
    high: int
    serial: int = field(default_factory=lambda: next(_serials))

    @property
    def order(self) -> tuple[int, str]:
        return self.serial, ""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Derived:
    """`stretch` is the size to which two broadcast: the right one if the left is 1, else that."""

    op: Literal["floordiv", "min", "max", "stretch"]
    left: "Size"
    right: "Size"
    low: int = field(compare=False)
    high: int = field(compare=False)

    @cached_property
    def order(self) -> tuple[int, str]:
        return max(symbol.serial for symbol in symbols_in(self.left, self.right)), self.op

    @cached_property
    def _hash(self) -> int:
        return hash((self.op, self.left, self.right))

    def __hash__(self) -> int:
        return self._hash

    def __str__(self) -> str:
        return f"{self.op}({self.left}, {self.right})"


Atom = Symbol | Derived
Monomial = tuple[Atom, ...]
Terms = dict[Monomial, int]


class Symbolic:
    """A sum of multiples of products of atoms."""

    # NumPy then leaves `array + size` to the elements, and `number + size` to this class.
    __array_priority__ = -1.0

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbolic) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __add__(self, other: "Size") -> "Size":
        if not isinstance(other, Integral | Symbolic):
            return NotImplemented
        return _sum([*self.terms.items(), *terms_of(other).items()])

    def __mul__(self, other: "Size") -> "Size":
        if not isinstance(other, Integral | Symbolic):
            return NotImplemented
        pairs = itertools.product(self.terms.items(), terms_of(other).items())
        return _sum((_in_order(a + b), m * n) for (a, m), (b, n) in pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: "Size") -> "Size":
        return self + -other

    def __rsub__(self, other: "Size") -> "Size":
        return -self + other

    def __floordiv__(self, other: "Size") -> "Size":
        return floor_divide(self, other)

    def __rfloordiv__(self, other: "Size") -> "Size":
        return floor_divide(other, self)

    def __mod__(self, other: "Size") -> "Size":
        return self - self // other * other

    def __rmod__(self, other: "Size") -> "Size":
        return other - other // self * self

    def __le__(self, other: "Size") -> bool:
        if surely_at_most(self, other):
            return True
        if surely_at_most(other + 1, self):
            return False
        return int(self - other) <= 0

    def __lt__(self, other: "Size") -> bool:
        return self <= other - 1

    def __gt__(self, other: "Size") -> bool:
        return not self <= other

    def __ge__(self, other: "Size") -> bool:
        return not self < other

    def __bool__(self) -> bool:
        return self > 0 or self < 0

    def __index__(self) -> NoReturn:
        raise Unsupported(f"the size {self} must be known when the model is compiled")

    def __repr__(self) -> str:
        products = (
            "*".join(map(str, atoms if factor == 1 and atoms else (factor, *atoms)))
            for atoms, factor in self.terms.items()
        )
        return " + ".join(products)


Size = int | Symbolic
Shape = tuple[Size, ...]


def symbol(name: str, low: int = 0, high: int = MAX_SIZE) -> Symbolic:
    """A new unknown. The first argument that has it in its shape gives it its value."""
    return of_atom(Symbol(name, low, min(high, 2**63 - 1)))


def of_atom(atom: Atom) -> Symbolic:
    return Symbolic({(atom,): 1})


def as_atom(size: Size) -> Atom | None:
    match list(terms_of(size).items()):
        case [((atom,), 1)]:
            return atom
    return None


def as_shape(sizes: Iterable[Size]) -> Shape:
    return tuple(size if isinstance(size, Symbolic) else int(size) for size in sizes)


def terms_of(size: Size) -> Terms:
    if isinstance(size, Symbolic):
        return size.terms
    return {(): int(size)} if size else {}


def symbols_in(*sizes: Size) -> Iterator[Symbol]:
    pending, seen = list(sizes), set()
    while pending:
        for atom in itertools.chain(*terms_of(pending.pop())):
            if atom not in seen:
                seen.add(atom)
                if isinstance(atom, Symbol):
                    yield atom
                else:
                    pending += [atom.left, atom.right]


def _in_order(atoms: Iterable[Atom]) -> Monomial:
    return tuple(sorted(atoms, key=lambda atom: atom.order))


def _sum(terms: Iterable[tuple[Monomial, int]]) -> Size:
    total: Terms = {}
    for atoms, factor in terms:
        total[atoms] = total.get(atoms, 0) + factor
    total = {atoms: factor for atoms, factor in total.items() if factor}
    return Symbolic(total) if total.keys() - {()} else total.get((), 0)


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def _least(size: Size, cases: int = MAX_CASES) -> int:
    low = 0
    for atoms, factor in terms_of(size).items():
        ends = [factor]
        for atom in atoms:
            ends = [
                end * bound for end in (min(ends), max(ends)) for bound in (atom.low, atom.high)
            ]
        low += min(ends)
    for atoms, factor in terms_of(size).items() if cases else ():
        match atoms:
            case (Derived("min" | "max") as atom,):
                rest = size - of_atom(atom) * factor
                lows = [_least(rest + side * factor, cases - 1) for side in (atom.left, atom.right)]
                return max(low, max(lows) if (atom.op == "max") == (factor > 0) else min(lows))
    return low


def bounds(size: Size) -> tuple[int, int]:
    return _least(size), -_least(-size)


def surely_at_most(left: Size, right: Size) -> bool:
    return _least(right - left) >= 0


def minimum(left: Size, right: Size) -> Size:
    if surely_at_most(left, right):
        return left
    if surely_at_most(right, left):
        return right
    if not isinstance(left, Symbolic):
        left, right = right, left
    return of_atom(Derived("min", left, right, *map(min, bounds(left), bounds(right))))


def maximum(left: Size, right: Size) -> Size:
    if surely_at_most(left, right):
        return right
    if surely_at_most(right, left):
        return left
    if not isinstance(left, Symbolic):
        left, right = right, left
    return of_atom(Derived("max", left, right, *map(max, bounds(left), bounds(right))))


def exact_quotient(size: Size, divisor: Size) -> Size | None:
    """None unless `size` is a multiple of `divisor` as a polynomial."""
    below = terms_of(divisor)
    if not below:
        return None

    def degree(term: tuple[Monomial, int]) -> object:
        return len(term[0]), [atom.order for atom in reversed(term[0])]

    lead, lead_factor = max(below.items(), key=degree)  # type: ignore[arg-type]
    quotient: Size = 0
    for _ in range(len(terms_of(size)) * len(below) + 1):
        if size == 0:
            return quotient
        atoms, factor = max(terms_of(size).items(), key=degree)  # type: ignore[arg-type]
        rest = list(atoms)
        for atom in lead:
            if atom not in rest:
                return None
            rest.remove(atom)
        if factor % lead_factor:
            return None
        step = _sum([(tuple(rest), factor // lead_factor)])
        quotient, size = quotient + step, size - step * divisor
    return None


def floor_divide(size: Size, divisor: Size) -> Size:
    if divisor == 0:
        raise Unsupported("a size is divided by zero")
    if (quotient := exact_quotient(size, divisor)) is not None:
        return quotient
    if isinstance(divisor, Symbolic):
        low, high = bounds(size)
        reach = max(-low, high)
        least = 0 if low >= 0 and surely_at_most(0, divisor) else -reach
        return of_atom(Derived("floordiv", size, divisor, least, reach))
    if divisor < 0:
        return floor_divide(-size, -divisor)
    # Multiples of the divisor leave the quotient, so that equal sizes are spelled alike.
    terms = terms_of(size).items()
    whole = _sum((atoms, n // divisor) for atoms, n in terms if not atoms or n % divisor == 0)
    rest = size - whole * divisor
    common = math.gcd(divisor, *(n for atoms, n in terms_of(rest).items() if atoms))
    rest, divisor = _sum((a, n // common) for a, n in terms_of(rest).items()), divisor // common
    low, high = (bound // int(divisor) for bound in bounds(rest))
    return whole + (low if low == high else of_atom(Derived("floordiv", rest, divisor, low, high)))


def ceil_divide(size: Size, divisor: Size) -> Size:
    """The divisor is positive."""
    return floor_divide(size + divisor - 1, divisor)


def _unclamped(size: Size) -> Size:
    """A size that is 1 just when this one is."""
    match as_atom(size):
        case Derived("min", inner, int(limit)) if limit > 1:
            return _unclamped(inner)
        case Derived("max", inner, int(limit)) if limit < 1:
            return _unclamped(inner)
    return size


def may_be_one(size: Size) -> bool:
    low, high = bounds(size)
    terms = terms_of(size)
    step = math.gcd(*(factor for atoms, factor in terms.items() if atoms))
    return low <= 1 <= high and (step == 0 or (1 - terms.get((), 0)) % step == 0)


def may_stretch(size: Size, target: Size) -> bool:
    """Whether `size` can be 1 while `target` is not."""
    return may_be_one(size) and _unclamped(size) != _unclamped(target)


def _stretched(size: Size) -> set[Size]:
    atom = as_atom(size)
    if isinstance(atom, Derived) and atom.op == "stretch":
        return _stretched(atom.left) | _stretched(atom.right)
    return {size}


def broadcast_size(left: Size, right: Size) -> Size:
    """What two sizes broadcast to, if they do."""
    if left == 1 or right == 1:
        return right if left == 1 else left
    if isinstance(left, int) and isinstance(right, int) and left != right:
        raise Unsupported(f"the sizes {left} and {right} do not broadcast")
    if isinstance(right, int) or _unclamped(left) == right or _stretched(left) <= _stretched(right):
        return right
    if not may_stretch(left, right) or _stretched(right) <= _stretched(left):
        return left
    if not may_stretch(right, left):
        return right
    (left_low, left_high), (right_low, right_high) = bounds(left), bounds(right)
    low, high = min(left_low, right_low), max(left_high, right_high)
    return of_atom(Derived("stretch", left, right, low, high))


def broadcast_shapes(*shapes: Shape) -> Shape:
    result: list[Size] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            result[axis] = broadcast_size(result[axis], shape[axis])
    return tuple(result)
