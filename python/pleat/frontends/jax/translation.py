"""Walks a jaxpr, and gives each equation to the rule for its primitive."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax.extend import core, source_info_util

from pleat.frontends import builder as b
from pleat.frontends.jax import internals
from pleat.frontends.jax.dimensions import Dimensions
from pleat.frontends.jax.values import element_type, from_outside, is_key

# A rule takes the `Equation`, its operands, and its parameters by name.
Rule = Callable[..., b.Tensor | Sequence[b.Tensor]]
AnyRule = TypeVar("AnyRule", bound=Rule)
RULES: dict[str, Rule] = {}

# A primitive without a rule is replaced by the function through which JAX lowers it, if there is
# one. These are JAX's own of that kind; those of other libraries work too.
DEFINED_BY_JAX = """
    cholesky_update custom_linear_solve custom_vmap_call igamma_grad_a linear_call
    lu_pivots_to_permutation ormqr philox2x32 philox4x32 qr ragged_dot_general random_gamma
    regularized_incomplete_beta remat_opt select_and_gather_add symmetric_product
""".split()  # noqa: SIM905

source_info_util.register_exclusion(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))


def rule(*names: str) -> Callable[[AnyRule], AnyRule]:
    def register(function: AnyRule) -> AnyRule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def supported_ops() -> list[str]:
    """The names of the primitives that can be compiled."""
    return sorted([*RULES, *DEFINED_BY_JAX])


class Translation:
    """What the equations of one function share."""

    def __init__(self) -> None:
        self.dimensions = Dimensions()
        # By identity. The array is kept, so that no other takes its address.
        self._captured: dict[int, tuple[Any, b.Tensor]] = {}

    def capture(self, value: Any, aval: Any) -> b.Tensor:
        """Floats are weights, whose values are no part of the program."""
        if id(value) not in self._captured:
            if isinstance(value, jax.core.Tracer | jax.Ref):
                raise b.Unsupported("it captures a tracer or a reference, which has no fixed value")
            dtype = element_type(aval.dtype)
            if aval.dtype == jax.dtypes.float0:
                tensor = b.full(aval.shape, 0, dtype)
            elif is_key(aval.dtype):
                tensor = b.constant(jax.random.key_data(value))
            elif b.is_float(dtype) and aval.size > 1:
                name, fetch = f"captured.{len(self._captured)}", partial(np.asarray, value, dtype)
                tensor = b.current().parameter(name, aval.shape, dtype, fetch)
            else:
                return b.constant(value, dtype)
            self._captured[id(value)] = value, tensor
        return from_outside(self._captured[id(value)][1], aval.dtype)

    def stand_in(self, aval: Any) -> b.Tensor:
        """For a value that was refused, so that the search for other faults goes on."""
        tensor = b.full((), 0, b.F32)
        with contextlib.suppress(b.Unsupported, AttributeError):
            dtype = b.U64 if is_key(aval.dtype) else element_type(aval.dtype)
            tensor = b.full(self.dimensions.shape(aval.shape), 0, dtype)
        return replace(tensor, splat=None)

    def run(self, jaxpr: Any, operands: Sequence[b.Tensor], outer: "Place") -> list[b.Tensor]:
        """`jaxpr` is closed, or else has no constants."""
        closed = jaxpr if isinstance(jaxpr, core.ClosedJaxpr) else core.ClosedJaxpr(jaxpr, ())
        jaxpr, graph = closed.jaxpr, b.current()
        values = dict(zip(jaxpr.invars, operands, strict=True))
        constants = dict(zip(jaxpr.constvars, closed.consts, strict=True))

        def read(atom: Any) -> b.Tensor:
            if isinstance(atom, core.Literal):
                return self.capture(atom.val, atom.aval)
            return self.capture(constants[atom], atom.aval) if atom in constants else values[atom]

        for each in jaxpr.eqns:
            name, place = each.primitive.name, outer.within(each.source_info)
            with graph.at("/".join([*place.scopes, name]), place.file, place.line):
                try:
                    results = Equation(self, each, place).translate(list(map(read, each.invars)))
                except b.Unsupported as reason:
                    graph.refuse(f"'{name}': {reason}")
                    results = [self.stand_in(result.aval) for result in each.outvars]
            values.update(zip(each.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))


@dataclass(frozen=True)
class Place:
    """The names of the scopes and functions around an equation, and the user's nearest line."""

    scopes: tuple[str, ...] = ()
    file: str | None = None
    line: int = 0

    def inside(self, name: str) -> "Place":
        return replace(self, scopes=(*self.scopes, name)) if name else self

    def within(self, source_info: Any) -> "Place":
        place, frame = (
            self.inside(str(source_info.name_stack)),
            internals.find_user_frame(source_info),
        )
        return replace(place, file=frame.file_name, line=frame.start_line) if frame else place


@dataclass(frozen=True)
class Equation:
    translation: Translation
    source: Any
    place: Place

    @property
    def shape(self) -> b.Shape:
        """Of the first result."""
        return self.sizes(self.source.outvars[0].aval.shape)

    @property
    def dtype(self) -> b.DType:
        """Of the first result."""
        return element_type(self.source.outvars[0].aval.dtype)

    @property
    def operand_types(self) -> list[Any]:
        return [operand.aval for operand in self.source.invars]

    def size(self, dimension: Any) -> b.Size:
        return self.translation.dimensions.size(dimension)

    def sizes(self, dimensions: Sequence[Any]) -> b.Shape:
        return self.translation.dimensions.shape(dimensions)

    def pads(self, pairs: Sequence[Sequence[Any]]) -> b.Pads:
        return [(self.size(pair[0]), self.size(pair[1])) for pair in pairs]

    def call(self, jaxpr: Any, operands: Sequence[b.Tensor], name: str = "") -> list[b.Tensor]:
        return self.translation.run(jaxpr, operands, self.place.inside(name))

    def expand(
        self, function: Callable[..., Any], *operands: b.Tensor, types: Sequence[Any] = ()
    ) -> list[b.Tensor]:
        """Calls a function that is written in JAX. `types` are needed for keys and weak types."""
        original = self.translation.dimensions.original
        types = types or [
            jax.ShapeDtypeStruct(tuple(map(original, x.shape)), x.dtype) for x in operands
        ]
        try:
            jaxpr = jax.make_jaxpr(lambda *values: function(*values))(*types)
        except (NotImplementedError, core.InconclusiveDimensionOperation) as error:
            raise b.Unsupported(str(error).partition("\n")[0]) from error
        return self.call(jaxpr, operands, self.source.primitive.name)

    def expand_definition(self, *operands: b.Tensor) -> list[b.Tensor]:
        if (definition := internals.find_definition(self.source.primitive)) is None:
            effects = "calls back into Python" if "callback" in self.source.params else None
            raise b.Unsupported(f"it {effects}" if effects else "Pleat has no rule for it")
        function = partial(definition, **self.source.params)
        return self.expand(function, *operands, types=self.operand_types)

    def translate(self, operands: Sequence[b.Tensor]) -> list[b.Tensor]:
        """The results have the sizes and types that JAX has inferred."""
        if found := RULES.get(self.source.primitive.name):
            made = found(self, *operands, **self.source.params)
        else:
            made = self.expand_definition(*operands)
        results = [made] if isinstance(made, b.Tensor) else made
        return [
            b.current().retype(b.cast(x, element_type(var.aval.dtype)), self.sizes(var.aval.shape))
            for x, var in zip(results, self.source.outvars, strict=True)
        ]
