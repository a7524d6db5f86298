"""From a function and example arguments to a program."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from pleat._errors import CompileError, OperandError
from pleat._jax import Choice
from pleat._program import Program
from pleat.frontends import builder as b
from pleat.frontends.jax.translation import Place, Translation
from pleat.frontends.jax.values import count_words, element_type, from_outside, is_key, to_outside

NUMBERS = (bool, int, float, complex)


@dataclass(frozen=True)
class Leaf:
    """A leaf of the example arguments. Only a static one has a `value`."""

    name: str
    is_donated: bool
    is_static: bool
    value: Any


class Arguments:
    """The structure of a function's arguments, however a call spells them."""

    def __init__(
        self, function: Callable[..., Any], args: Any, kwargs: Any, donate: Choice, static: Choice
    ) -> None:
        try:
            self._signature: inspect.Signature | None = inspect.signature(function)
        except ValueError:
            self._signature = None
        args, kwargs = self._normalize(args, kwargs)
        self.tree = jax.tree.structure((args, kwargs))
        self.leaves = self._describe(args, kwargs, donate, static)

    def _normalize(self, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if self._signature and kwargs:
            bound = self._signature.bind(*args, **kwargs)
            return bound.args, bound.kwargs
        return tuple(args), dict(kwargs)

    def _describe(self, args: Any, kwargs: Any, donate: Choice, static: Choice) -> list[Leaf]:
        known = self._signature.parameters.values() if self._signature else ()
        names = [each.name for each in known if each.kind <= each.POSITIONAL_OR_KEYWORD]
        names = [*names, *(f"args[{n}]" for n in range(len(args)))][: len(args)] + sorted(kwargs)

        def choose(choice: Choice) -> set[str]:
            chosen = [choice] if isinstance(choice, int | str) else list(choice)
            if unknown := [n for n in chosen if n not in names and n not in range(len(args))]:
                raise ValueError(f"there is no argument {unknown[0]!r}")
            return {n if isinstance(n, str) else names[n] for n in chosen}

        donated, fixed, leaves = choose(donate), choose(static), []
        for name, tree in zip(names, [*args, *map(kwargs.get, sorted(kwargs))], strict=True):
            for path, value in jax.tree.leaves_with_path(tree):
                is_array = isinstance(value, NUMBERS) or hasattr(value, "dtype")
                is_static = name in fixed or not is_array or isinstance(value, type)
                full_name = name + jax.tree_util.keystr(path)
                leaves.append(
                    Leaf(full_name, name in donated, is_static, value if is_static else None)
                )
        return leaves

    def flatten(self, args: Any, kwargs: Any) -> list[Any]:
        leaves, tree = jax.tree.flatten(self._normalize(args, kwargs))
        if tree != self.tree:
            raise OperandError(f"the arguments are {tree}, but were compiled as {self.tree}")
        return list(leaves)


@dataclass(frozen=True)
class Traced:
    """`inputs` and `outputs` are JAX's types. `updates` maps outputs to donated inputs."""

    program: Program
    arguments: Arguments
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    result_tree: Any
    updates: Mapping[int, int]


def _match_donations(inputs: Sequence[tuple[Leaf, Any]], outputs: Sequence[Any]) -> dict[int, int]:
    """For each result, the first free donated argument of its type, as in `jax.jit`."""
    free: dict[tuple[Any, Any], list[int]] = {}
    for place, (leaf, aval) in enumerate(inputs):
        # XLA packs elements of less than a byte.
        if leaf.is_donated and not is_key(aval.dtype) and b.bits(element_type(aval.dtype)) >= 8:
            free.setdefault((aval.shape, aval.dtype), []).append(place)
    pools = (free.get((aval.shape, aval.dtype)) for aval in outputs)
    return {result: pool.pop(0) for result, pool in enumerate(pools) if pool}


def _build(closed: Any, leaves: Sequence[Leaf], updates: Mapping[int, int]) -> Program:
    translation, arguments, operands = Translation(), [], []
    with b.Graph() as graph:
        for leaf, aval in zip(leaves, closed.in_avals, strict=True):
            shape, dtype = translation.dimensions.shape(aval.shape), element_type(aval.dtype)
            if is_key(aval.dtype):
                shape, dtype = (*shape, count_words(aval.dtype)), b.U32
            arguments.append(graph.argument(leaf.name, shape, dtype))
            operands.append(from_outside(arguments[-1], aval.dtype))
        translation.dimensions.check_constraints()
        made = translation.run(closed, operands, Place())
        graph.raise_refusals()
        made = [to_outside(x, aval.dtype) for x, aval in zip(made, closed.out_avals, strict=True)]
        results = [x for place, x in enumerate(made) if place not in updates]
        return graph.finish(results, updates=[(arguments[updates[n]], made[n]) for n in updates])


def trace(
    function: Callable[..., Any], args: Any, kwargs: Any, donate: Choice, static: Choice
) -> Traced:
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple of arguments, and not {type(args).__name__}")
    arguments = Arguments(function, args, kwargs, donate, static)
    leaves = [leaf for leaf in arguments.leaves if not leaf.is_static]

    def flat_function(*values: Any) -> Any:
        pending = iter(values)
        filled = [leaf.value if leaf.is_static else next(pending) for leaf in arguments.leaves]
        positional, named = arguments.tree.unflatten(filled)
        return function(*positional, **named)

    pairs = zip(arguments.leaves, arguments.flatten(args, kwargs), strict=True)
    examples = [value for leaf, value in pairs if not leaf.is_static]
    try:
        closed, shapes = jax.make_jaxpr(flat_function, return_shape=True)(*examples)
    except Exception as error:
        raise CompileError(f"error: JAX cannot trace the function: {error}") from error
    inputs, outputs = closed.in_avals, closed.out_avals
    try:
        updates = _match_donations(list(zip(leaves, inputs, strict=True)), outputs)
        program = _build(closed, leaves, updates)
    except b.Unsupported as reason:
        raise CompileError(f"error: cannot compile the function: {reason}") from None
    return Traced(program, arguments, inputs, outputs, jax.tree.structure(shapes), updates)
