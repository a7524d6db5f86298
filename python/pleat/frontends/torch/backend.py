"""The backend of `torch.compile`, which PyTorch finds by an entry point. See docs/pytorch.md."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

from pleat._compile import prepare_job
from pleat._errors import CompileWarning
from pleat.frontends.torch.partition import foresee_refusals, partition


class _Backend:
    """For one graph of Dynamo's, which becomes a forward and perhaps a backward graph."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._foreseen: list[str] = []
        self._told: set[str] = set()

    def split(self, *args: Any, **kwargs: Any) -> tuple[GraphModule, GraphModule]:
        """The backward graph is compiled when it is first run, but belongs in the one warning."""
        forward, backward = min_cut_rematerialization_partition(*args, **kwargs)
        self._foreseen = foresee_refusals(backward)
        return forward, backward

    def compile(self, module: GraphModule, _: Sequence[Any]) -> Callable[[list[Any]], Any]:
        mixed, reasons = partition(module, self._options)
        self._warn([*reasons, *self._foreseen])

        def run(arguments: list[Any]) -> Any:
            # With this list, AOTAutograd hands over its references to the saved tensors.
            given = arguments[:]
            arguments.clear()
            return mixed.forward(*given)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    def _warn(self, reasons: Iterable[str]) -> None:
        if new := [reason for reason in dict.fromkeys(reasons) if reason not in self._told]:
            self._told.update(new)
            warnings.warn(f"Pleat leaves these to PyTorch: {'; '.join(new)}", CompileWarning, 2)


def compile_graph(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    **_: Any,
) -> Any:
    """`options` are those of `pleat.compile`. `torch.compile`'s other settings are Inductor's."""
    options = dict(options or {})
    # A wrong option is an error, and no reason to leave the graph to PyTorch.
    prepare_job(b"", **{name: value for name, value in options.items() if name != "cache"})
    backend = _Backend(options)
    compiler = aot_autograd(
        fw_compiler=backend.compile, partition_fn=backend.split, keep_inference_input_mutations=True
    )
    return compiler(module, examples)
