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
    """Compiles a `torch.nn.Module`, or a function of tensors. The result is called as that is.

    `args` and `kwargs` are examples, whose values are not kept. `dynamic_shapes` is as for
    `torch.export.export`. `donate` lists the arguments whose memory a result may take, by position
    or name. The options are those of `compile`. What cannot be compiled raises `CompileError`.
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
