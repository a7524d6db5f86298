"""The backend of `torch.compile`, found by an entry point. See docs/using/pytorch.md."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.eval_frame import innermost_backend
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

from pleat._compile import prepare_job
from pleat._errors import CompileWarning
from pleat.frontends.torch.partition import foresee_refusals, partition

_WITH_EFFECTS = torch.ops.higher_order.with_effects
_TOKEN = torch.empty(0, dtype=torch.float32, device="cpu")


def _find_told() -> set[str]:
    """The reasons that were warned of, in any graph of the same call of `torch.compile`."""
    with contextlib.suppress(AttributeError):
        wrapper = innermost_backend(InstructionTranslator.current_tx().output.compiler_fn)
        if isinstance(wrapper, torch._TorchCompileWrapper):
            return vars(wrapper).setdefault("pleat_told", set())  # type: ignore[no-any-return]
    return set()


class _Backend:
    """For one graph of Dynamo's, which becomes a forward and perhaps a backward graph."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._foreseen: list[str] = []
        self._told = _find_told()

    def split(self, *args: Any, **kwargs: Any) -> tuple[GraphModule, GraphModule]:
        """The backward graph is compiled when it is first run, but belongs in the one warning."""
        forward, backward = min_cut_rematerialization_partition(*args, **kwargs)
        self._foreseen = foresee_refusals(backward)
        return forward, backward

    def compile(self, module: GraphModule, _: Sequence[Any]) -> Callable[[list[Any]], Any]:
        mixed, reasons = partition(module, self._options)
        self._warn([*reasons, *self._foreseen])

        # AOTAutograd passes None for the empty tensors that keep effects in order.
        tokens = [
            place
            for place, node in enumerate(module.graph.find_nodes(op="placeholder"))
            if any(user.target is _WITH_EFFECTS and user.args[0] is node for user in node.users)
        ]

        def run(arguments: list[Any]) -> Any:
            # With this list, AOTAutograd hands over its references to the saved tensors.
            given = arguments[:]
            arguments.clear()
            for place in tokens:
                given[place] = _TOKEN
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
