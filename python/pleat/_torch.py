"""The entry point for PyTorch, which is imported only when it is called."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from pleat._compile import Options, PathLike

if TYPE_CHECKING:
    from pleat.frontends.torch import CompiledModule


def from_torch(
    module: Any,
    args: Sequence[Any],
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    donate: Sequence[int | str] = (),
    cache: bool | PathLike = True,
    **options: Unpack[Options],
) -> "CompiledModule":
    """Compiles a PyTorch module for inference.

    The module is traced once, in its present mode, and its weights are copied.

    Args:
        module: A `torch.nn.Module`, or a function of tensors.
        args: A tuple of example arguments. Only the types and shapes of their tensors matter;
            other values, such as numbers, are compiled in as constants.
        kwargs: Example keyword arguments.
        dynamic_shapes: The sizes that may vary between calls, as for `torch.export.export`.
        donate: The positions or names of arguments whose memory may be reused for a result.
        cache: The folder of the cache, True for the default folder, or False for no cache.
        **options: The compiler's options, which `Options` lists.

    Returns:
        An object that you call as you would call `module`.

    Raises:
        CompileError: The module cannot be traced, or has ops that cannot be compiled. The message
            lists each such op with its layer.
    """
    from pleat.frontends.torch import CompiledModule

    if not callable(module):
        raise TypeError(f"a module or a function is needed, and not a {type(module).__name__}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple of examples, and not a {type(args).__name__}")
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return CompiledModule(
        module, args, dict(kwargs or {}), dynamic_shapes, donate, cache, **options
    )
