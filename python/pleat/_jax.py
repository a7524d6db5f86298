"""The way in for JAX functions. JAX is imported only when it is taken."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from pleat._compile import Options, PathLike

if TYPE_CHECKING:
    from pleat.frontends.jax import CompiledFunction

# Arguments, by position or by name.
Choice = int | str | Iterable[int | str]


def from_jax(
    function: Callable[..., Any],
    args: Sequence[Any],
    *,
    kwargs: Mapping[str, Any] | None = None,
    donate: Choice = (),
    static: Choice = (),
    cache: bool | PathLike = True,
    **options: Unpack[Options],
) -> "CompiledFunction":
    """Compiles a JAX function.

    Args:
        function: The function, which JAX traces once.
        args: Example arguments: pytrees of arrays, numbers or `jax.ShapeDtypeStruct`, whose sizes
            may be symbolic. Their values do not matter unless they are static.
        kwargs: Example keyword arguments.
        donate: The positions or names of arguments that a call may overwrite and delete, to reuse
            their memory for a result.
        static: The positions or names of arguments whose values are compiled in, as for `jax.jit`.
        cache: The folder of the cache, True for the default folder, or False for no cache.
        **options: The compiler's options, which `Options` lists.

    Returns:
        An object that you call as you would call `function`.

    Raises:
        CompileError: Some primitives cannot be compiled. The message lists them all.
    """
    from pleat.frontends.jax import CompiledFunction, trace

    return CompiledFunction(trace(function, args, kwargs or {}, donate, static), cache, options)
