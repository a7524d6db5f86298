"""The function that an importer builds: its arguments, parameters, sizes and results."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from pleat._errors import CompileError
from pleat._program import Program
from pleat.frontends.builder import dtypes, sizes
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.sizes import MAX_SIZE, Derived, Shape, Size, Symbol, Symbolic
from pleat.frontends.builder.tensor import Tensor, spell_shape, spell_type
from pleat.frontends.builder.text import Block, Op, quote

# Those of functions, and one that a safetensors file cannot hold.
RESERVED_NAMES = ("main", "seed", "__metadata__")

_current: ContextVar["Graph"] = ContextVar("graph")


def current() -> "Graph":
    return _current.get()


class _Weights(Mapping[str, Any]):
    """Fetches a parameter's data each time, and keeps none."""

    def __init__(self, sources: dict[str, Callable[[], Any]]) -> None:
        self._sources = sources

    def __getitem__(self, name: str) -> Any:
        return self._sources[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)


class Graph:
    """Inside `with Graph() as graph`, the builder's functions add to this one."""

    def __init__(self) -> None:
        self.entry = self.block = Block()
        # Globals and functions besides `main`, by name.
        self.declarations: dict[str, str] = {}
        # What every call checks a symbol to reach. Declaring that would simplify other sizes.
        self.checked_lows: dict[Symbol, int] = {}
        self._numbers = itertools.count()
        self._arguments: dict[Tensor, str] = {}
        self._parameters: dict[str, tuple[Tensor, Callable[[], Any]]] = {}
        self._locations: dict[str, str] = {}
        # A line of the text that is written here would tell the model's user nothing.
        self._place, self._location = "", " loc(unknown)"
        self._refusals: dict[str, list[str]] = {}
        # Dimensions of arguments that wait for the values of their symbols.
        self._unchecked: list[tuple[str, Size, str]] = []

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    @contextmanager
    def at(self, name: str, file: str | None = None, line: int = 0) -> Iterator[None]:
        """Errors and reports speak of the ops made inside by `name`, such as a layer's path."""
        location = quote(name) + (f"({quote(file)}:{line}:1)" if file else "")
        outer = self._place, self._location
        self._place = f"{name} ({file}:{line})" if file else name
        alias = self._locations.setdefault(location, f"#place{len(self._locations)}")
        self._location = f" loc({alias})"
        try:
            yield
        finally:
            self._place, self._location = outer

    def refuse(self, what: str) -> None:
        """Notes that something at the current place cannot be compiled. The import goes on."""
        places = self._refusals.setdefault(what, [])
        if self._place not in places:
            places.append(self._place)

    def raise_refusals(self) -> None:
        if self._refusals:
            lines = [
                f"{place or 'model'}: error: cannot compile {what}"
                for what, places in self._refusals.items()
                for place in places
            ]
            printable = ("".join(c if c.isprintable() else repr(c)[1:-1] for c in s) for s in lines)
            raise CompileError("\n".join(printable))

    def new_value(self) -> str:
        return f"%{next(self._numbers)}"

    def emit(self, text: str, results: int = 1, *, has_effect: bool = False) -> list[str]:
        """Adds an op, given without its results, and gives their names."""
        if not has_effect and (earlier := self.block.find(text)):
            return earlier
        names = [self.new_value() for _ in range(results)]
        self.block.ops.append(Op(names, text + self._location, has_effect))
        if not has_effect:
            self.block.known[text] = names
        return names

    def value(self, text: str) -> str:
        return self.emit(text)[0]

    def tensor(self, text: str, shape: Sequence[Size], dtype: dtypes.DType) -> Tensor:
        return Tensor(self.value(text), sizes.as_shape(shape), dtype)

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def constant(self, text: str) -> str:
        """An op without operands, placed where every region sees it."""
        with self.inside(self.entry):
            return self.value(text)

    def index(self, size: Size) -> str:
        """`size` as a value of type `index`."""
        if not isinstance(size, Symbolic):
            if not -(2**63) <= size < 2**63:
                raise Unsupported(f"the size {size} does not fit 64 bits")
            return self.constant(f"arith.constant {size} : index")
        if known := self.block.find(size):
            return str(known[0])
        if atom := sizes.as_atom(size):
            if isinstance(atom, Symbol):
                raise Unsupported(f"nothing gives the size '{atom}' its value")
            name = self._derive(atom)
        else:
            products = [
                self._combine("muli", [*map(sizes.of_atom, atoms), *[n][: n != 1 or not atoms]])
                for atoms, n in sorted(size.terms.items(), key=lambda t: [a.order for a in t[0]])
            ]
            name = products.pop()
            for other in products:
                name = self.value(f"arith.addi {name}, {other} : index")
        self.block.known[size] = [name]
        return name

    def _combine(self, op: str, operands: Sequence[Size]) -> str:
        name = self.index(operands[0])
        for operand in operands[1:]:
            name = self.value(f"arith.{op} {name}, {self.index(operand)} : index")
        return name

    def _derive(self, atom: Derived) -> str:
        if atom.op == "stretch":
            left, right = self.index(atom.left), self.index(atom.right)
            is_one = self.compare("eq", atom.left, 1)
            return self.value(f"arith.select {is_one}, {right}, {left} : index")
        op = {"floordiv": "floordivsi", "min": "minsi", "max": "maxsi"}[atom.op]
        return self._combine(op, [atom.left, atom.right])

    def mixed(self, values: Sequence[Size]) -> str:
        """A list of numbers and values, as slices have."""
        words = (self.index(v) if isinstance(v, Symbolic) else str(v) for v in values)
        return f"[{', '.join(words)}]"

    def dynamic_sizes(self, shape: Shape) -> str:
        if any(not isinstance(size, Symbolic) and not 0 <= size <= MAX_SIZE for size in shape):
            raise Unsupported(f"a tensor cannot have the shape {list(shape)}")
        return ", ".join(self.index(size) for size in shape if isinstance(size, Symbolic))

    def compare(self, predicate: str, left: Size, right: Size) -> str:
        return self.value(
            f"arith.cmpi {predicate}, {self.index(left)}, {self.index(right)} : index"
        )

    def bind(self, value: str, low: int = 0, high: int = MAX_SIZE, name: str = "n") -> Symbolic:
        """A size for an `index` that is sure to lie within these bounds."""
        if not (known := self.block.find(key := (value, low, high))):
            known = self.block.known[key] = [sizes.symbol(name, low, high)]
            self.block.known[known[0]] = [value]
        size: Symbolic = known[0]
        return size

    def can_see(self, size: Size) -> bool:
        """Whether the symbols of `size` have values in the current region."""
        return all(self.block.find(sizes.of_atom(symbol)) for symbol in sizes.symbols_in(size))

    def dimension(self, value: str, spelled_type: str, axis: int) -> str:
        return self.value(f"tensor.dim {value}, {self.index(axis)} : {spelled_type}")

    def measure(self, value: str, shape: Sequence[Size | None], dtype: dtypes.DType) -> Tensor:
        """A tensor whose op does not tell its sizes. Each `None` becomes a new symbol."""
        blank = sizes.symbol("?")
        spelled = spell_type(tuple(blank if size is None else size for size in shape), dtype)
        measured = (
            self.bind(self.dimension(value, spelled, axis)) if size is None else size
            for axis, size in enumerate(shape)
        )
        return Tensor(value, sizes.as_shape(measured), dtype)

    def fail_unless(self, holds: str, message: str) -> None:
        if not self.block.find(("holds", holds)):
            self.block.known["holds", holds] = [holds]
            self.emit(f"cf.assert {holds}, {quote(message)}", 0, has_effect=True)

    def require(self, left: Size, relation: Literal["==", "<="], right: Size, message: str) -> None:
        """Refuses the op if the sizes are known not to be so, and else checks them in each call."""
        low, high = sizes.bounds(right - left)
        if high < 0 or (relation == "==" and low > 0):
            raise Unsupported(f"{message} ({left} and {right})")
        if low < 0 and self.block is self.entry:
            self._note_low(right - left)
        if low < 0 or (relation == "==" and high > 0):
            self.fail_unless(
                self.compare("eq" if relation == "==" else "sle", left, right), message
            )

    def _note_low(self, margin: Size) -> None:
        terms = dict(sizes.terms_of(margin))
        offset = terms.pop((), 0)
        match list(terms.items()):
            case [((Symbol() as symbol,), factor)] if factor > 0:
                least = -(offset // factor)
                self.checked_lows[symbol] = max(least, self.checked_lows.get(symbol, least))

    def argument(self, name: str, shape: Sequence[Size], dtype: Any) -> Tensor:
        """The next argument. A size may be `a * symbol + b`, or use other arguments' symbols."""
        shape, dtype, value = sizes.as_shape(shape), np.dtype(dtype), self.new_value()
        outer = _boundary_type(shape, dtype)
        attributes = [f"pleat.name = {quote(name)}"]
        if any(isinstance(size, Symbolic) for size in shape):
            ends = (min(max(end, 0), MAX_SIZE) for size in shape for end in sizes.bounds(size))
            attributes.append(f"pleat.ranges = array<i64: {', '.join(map(str, ends))}>")
            attributes.append(f"pleat.sizes = [{', '.join(quote(str(size)) for size in shape)}]")
        tensor = Tensor(value, shape, dtype)
        if outer != tensor.type:
            tensor = self.tensor(f"tensor.bitcast {value} : {outer} to {tensor.type}", shape, dtype)
        for axis, size in enumerate(shape):
            if isinstance(size, Symbolic):
                subject = f"dimension {axis} of '{name}'"
                self._unchecked.append((self.dimension(value, outer, axis), size, subject))
        self._unchecked = [each for each in self._unchecked if not self._solve(*each)]
        self._arguments[tensor] = f"{value}: {outer} {{{', '.join(attributes)}}}"
        return tensor

    def _solve(self, actual: str, size: Size, subject: str) -> bool:
        """Gives a new symbol its value, checks the size, and tells whether that could be done."""
        unknown = [s for s in map(sizes.of_atom, sizes.symbols_in(size)) if not self.can_see(s)]
        given = self.bind(actual)
        if unknown:
            offset = sizes.terms_of(size).get((), 0)
            factor = sizes.exact_quotient(size - offset, unknown[0])
            if not isinstance(factor, int):
                return False
            self.block.known[unknown[0]] = [self.index((given - offset) // factor)]
            low, high = sizes.bounds(size)
            self.require(low, "<=", given, f"{subject} must be at least {low}")
            self.require(given, "<=", high, f"{subject} must be at most {high}")
        if self.index(size) != actual:
            self.require(given, "==", size, f"{subject} must be {size}, as the other sizes say")
        return True

    def parameter(
        self, name: str, shape: Sequence[int], dtype: Any, fetch: Callable[[], Any]
    ) -> Tensor:
        """A weight, whose data `fetch` gives at load. A name that is taken gets a number."""
        taken = (RESERVED_NAMES, self._parameters, self.declarations)
        names = itertools.chain([name or "unnamed"], (f"{name}.{n}" for n in self._numbers))
        name = next(n for n in names if not any(n in others for others in taken))
        spelled = spell_type(sizes.as_shape(shape), np.dtype(dtype))
        value = self.constant(f"ml_program.global_load_const @{quote(name)} : {spelled}")
        tensor = Tensor(value, sizes.as_shape(shape), np.dtype(dtype))
        self._parameters[name] = tensor, fetch
        return tensor

    def finish(
        self,
        results: Sequence[Tensor],
        names: Sequence[str] = (),
        updates: Sequence[tuple[Tensor, Tensor]] = (),
    ) -> Program:
        """Each of `updates` is an argument and the value that a call leaves in it.

        Raises `CompileError` if anything was refused.
        """
        for _, size, subject in [each for each in self._unchecked if not self._solve(*each)]:
            self.refuse(f"{subject}: its size {size} does not follow from the others")
        self.raise_refusals()
        positions = {argument: place for place, argument in enumerate(self._arguments)}
        attributes = [f" {{pleat.name = {quote(name)}}}" for name in names] or [""] * len(results)
        attributes += [f" {{pleat.updates = {positions[old]} : i64}}" for old, _ in updates]
        values = [*results, *(self.retype(new, old.shape) for old, new in updates)]
        types = [_boundary_type(value.shape, value.dtype) for value in values]
        returned = [
            v.name if t == v.type else self.value(f"tensor.bitcast {v.name} : {v.type} to {t}")
            for v, t in zip(values, types, strict=True)
        ]
        operands = f" {', '.join(returned)} : {', '.join(types)}" if values else ""
        self.emit(f"return{operands}", 0, has_effect=True)

        live = {name for op in self.entry.live_ops() for name in op.results}
        used = {name: each for name, each in self._parameters.items() if each[0].name in live}
        signature = ", ".join(map("".join, zip(types, attributes, strict=True)))
        lines = [
            *(f"{alias} = loc({location})" for location, alias in self._locations.items()),
            *(
                f"ml_program.global private @{quote(name)}(#ml_program.extern<{t.type}>) : {t.type}"
                for name, (t, _) in used.items()
            ),
            *self.declarations.values(),
            f"func.func @main({', '.join(self._arguments.values())}) -> ({signature}) {{",
            f"{self.entry.render()}}} loc(unknown)\n",
        ]
        return Program("\n".join(lines), _Weights({name: each[1] for name, each in used.items()}))

    def retype(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        """`x` with other names for its sizes, which are checked to be the same numbers."""
        shape = sizes.as_shape(shape)
        if len(shape) != x.ndim:
            raise Unsupported(f"a tensor of shape {list(x.shape)} is used as one of {list(shape)}")
        for have, want in zip(x.shape, shape, strict=True):
            self.require(have, "==", want, "sizes that must be equal differ")
        if (spelled := spell_type(shape, x.dtype)) != x.type:
            return self.tensor(f"tensor.cast {x.name} : {x.type} to {spelled}", shape, x.dtype)
        return x if shape == x.shape else replace(x, shape=shape)


def _boundary_type(shape: Shape, dtype: dtypes.DType) -> str:
    """With its sign, so that an array of the other sign is an error."""
    return f"tensor<{spell_shape(shape)}{dtypes.spell_with_sign(dtype)}>"
