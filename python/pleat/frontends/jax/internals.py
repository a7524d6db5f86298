"""All that is taken from JAX's private modules, so that a new release changes one file."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from jax._src import source_info_util
from jax._src.export import shape_poly
from jax._src.interpreters import mlir, pxla
from jax._src.lax import lax, linalg
from jax._src.random import prng

seed_keys: Callable[..., Any] = prng.random_seed_impl_base
split_keys: Callable[..., Any] = prng.random_split_impl_base
fold_into_keys: Callable[..., Any] = prng.random_fold_in_impl_base
draw_bits: Callable[..., Any] = prng.random_bits_impl_base
multiply_high: Callable[..., Any] = lax._mulhi_impl
solve_tridiagonal: Callable[..., Any] = linalg._tridiagonal_solve_jax
# Unlike `jax.device_put`, it takes microseconds, and can give a weak type.
put_on_device: Callable[..., Any] = pxla.batched_device_put


def generator_of(key_type: Any) -> Any:
    return key_type._impl


def find_user_frame(source_info: Any) -> Any:
    return source_info_util.user_frame(source_info.traceback)


def find_definition(primitive: Any) -> Callable[..., Any] | None:
    """The JAX function through which JAX itself lowers `primitive`, if there is one."""
    for table in (mlir._lowerings, mlir._platform_specific_lowerings["cpu"]):
        rule = getattr(table.get(primitive), "rule", None)
        if inspect.isfunction(rule) and rule.__qualname__.startswith("lower_fun."):
            function: Callable[..., Any] = inspect.getclosurevars(rule).nonlocals["fun"]
            return function
    return None


def variables_of(dimension: Any) -> set[str]:
    return set(dimension._get_vars())


def bounds_of(name: str, scope: Any) -> tuple[float, float]:
    variable = shape_poly._DimExpr._from_var(name, scope)
    low, high = shape_poly._bounds_decision(variable, shape_poly.BoundsPrecision.BEST)
    return low, high


def constraints_of(scope: Any) -> Iterator[tuple[Any, bool, Any, str]]:
    """Each has two sides, whether they are equal or the first is only no less, and its text."""
    for each in scope._explicit_constraints:
        yield each.e1, each.cmp == shape_poly.Comparator.EQ, each.e2, each.debug_str
