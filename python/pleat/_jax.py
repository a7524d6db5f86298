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
    """Compiles a JAX function for arguments like `args` and `kwargs`, and is called as it is.

    The examples are pytrees of arrays, numbers or `jax.ShapeDtypeStruct`, whose sizes may be
    symbolic. Their values are not kept, but for those of the `static` arguments. A call may
    overwrite and delete the arguments in `donate`. The options are those of `pleat.compile`.
    `CompileError` lists every primitive that cannot be compiled.
    """
    from pleat.frontends.jax import CompiledFunction, trace

    return CompiledFunction(trace(function, args, kwargs or {}, donate, static), cache, options)
