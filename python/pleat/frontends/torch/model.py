"""A compiled module, which is called as the module is."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import torch

from pleat import _compile, _errors, _report
from pleat._compile import Options, PathLike
from pleat._errors import OperandError
from pleat._frameworks import adopt
from pleat._module import Module
from pleat._program import Program
from pleat._vulkan import DeviceArray
from pleat.frontends.torch import trees
from pleat.frontends.torch.capture import capture
from pleat.frontends.torch.elements import as_array, as_bytes
from pleat.frontends.torch.importing import Output, import_captured
from pleat.frontends.torch.owners import find_owner
from pleat.frontends.torch.parameters import Parameters
from pleat.frontends.torch.translation import draw_key

_ANY_TENSOR = torch.empty(0, device="cpu")


def _tensor_leaves(tree: trees.Tree, are_tensors: Sequence[bool]) -> list[int]:
    if isinstance(tree, trees.Branch):
        return [i for child in tree.children.values() for i in _tensor_leaves(child, are_tensors)]
    return [tree.index] if isinstance(tree, trees.Leaf) and are_tensors[tree.index] else []


def _as_example(value: Any) -> Any:
    return adopt(value.numpy(), _ANY_TENSOR) if isinstance(value, DeviceArray) else value


def _extent(x: torch.Tensor) -> tuple[int, int]:
    """The address of the first byte, and that after the last."""
    if x.is_contiguous():
        return x.data_ptr(), x.data_ptr() + x.nbytes
    reach = 1 + sum((n - 1) * step for n, step in zip(x.shape, x.stride(), strict=True))
    return x.data_ptr(), x.data_ptr() + reach * x.element_size()


def _separate(operands: list[Any], donated: Sequence[int]) -> None:
    """A donated tensor is copied if it is strided, or shares memory with another argument."""
    extents = sorted((*_extent(x), i) for i, x in enumerate(operands) if torch.is_tensor(x))
    shared, farthest = set[int](), (0, -1)
    for start, end, index in extents:
        if start < farthest[0]:
            shared |= {index, farthest[1]}
        farthest = max(farthest, (end, index))
    for index in donated:
        x = operands[index]
        if isinstance(x, DeviceArray):
            continue
        if index in shared or not x.is_contiguous() or x.is_conj() or x.is_neg():
            operands[index] = x.clone(memory_format=torch.contiguous_format)


class CompiledModule:
    """A compiled PyTorch module, as `from_torch` returns it.

    It computes no gradients, and it can be pickled.

    Attributes:
        program: The imported program, which `pleat.tune` takes. `program.text` is its MLIR.
        module: The `pleat.Module` that runs the program.
    """

    program: Program
    module: Module

    def __init__(
        self,
        module: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        dynamic_shapes: Any,
        donate: Sequence[int | str],
        cache: bool | PathLike,
        **options: Unpack[Options],
    ) -> None:
        args, kwargs = list(map(_as_example, args)), {k: _as_example(x) for k, x in kwargs.items()}
        self._parameters, self._options = Parameters(module), options
        names = list(self._parameters.name(args, kwargs))
        for each in donate:
            if each not in names and each not in range(-len(args), len(args)):
                raise ValueError(f"donate has {each!r}, but the arguments are {names}")
        captured = capture(module, args, kwargs, dynamic_shapes)
        given = dict.fromkeys(x if isinstance(x, str) else names[: len(args)][x] for x in donate)
        are_tensors = [isinstance(x, torch.Tensor) for x in captured.examples.values()]
        children = captured.outline.arguments.children
        donated = [i for name in given for i in _tensor_leaves(children[name], are_tensors)]
        self.program, self._binding, self._source = import_captured(
            captured, find_owner(module), donated
        )
        del captured
        self.module = _compile.compile(self.program, cache=cache, **options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes the original module's arguments, and returns its results.

        On a GPU a tensor may be given as a `DeviceArray`, and the results then stay there.

        Raises:
            OperandError: An argument differs from its example in structure, type, a static size
                or a constant value.
            KernelError: A run-time check failed, such as that of an index.
        """
        outline = self._binding.outline
        operands, parts = self._take_apart(args, kwargs)
        results = self.module(*operands)
        results = results if isinstance(results, tuple) else (results,)
        leaves = [self._pick(output, operands, results) for output in self._binding.outputs]
        for index, tree in outline.changes.items():
            trees.refill(parts[index], trees.build(tree, leaves, parts))
        return trees.build(outline.result, leaves, parts)

    @staticmethod
    def _pick(output: Output, operands: Sequence[Any], results: Sequence[Any]) -> Any:
        value = (operands if output.is_argument else results)[output.index]
        if isinstance(value, DeviceArray):
            if not output.number and not output.opaque:
                return value
            value = value.numpy()
        if output.number:
            return output.number(value.item())
        value = value if isinstance(value, torch.Tensor) else adopt(value, _ANY_TENSOR)
        return value.view(output.opaque) if output.opaque else value

    def _take_apart(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], list[Any]]:
        """The function's arguments, and the parts of the call's that `Given` counts."""
        binding, operands, parts = self._binding, list[Any](), list[Any]()
        tree, named = binding.outline.arguments, self._parameters.name(args, kwargs)
        if named.keys() != tree.children.keys():
            named = self._parameters.complete(named, tree.children)
        trees.match(tree, named, "", operands, parts)
        for name, value, is_tensor in zip(
            binding.names, operands, binding.are_tensors, strict=True
        ):
            if not isinstance(value, (torch.Tensor, DeviceArray) if is_tensor else int):
                wanted = "a tensor" if is_tensor else "an integer"
                raise OperandError(f"'{name}' must be {wanted}, and is a {type(value).__name__}")
        for index, order in binding.layouts.items():
            value = operands[index]
            if isinstance(value, DeviceArray):
                value = torch.empty(value.shape, device="meta")
            if value.ndim == len(order) and (
                value.storage_offset() or not value.permute(order).is_contiguous()
            ):
                name = binding.names[index]
                raise OperandError(
                    f"'{name}' must lie in memory as its example did, for as_strided"
                )
        operands += map(self._source.find, binding.state)
        operands = [x.detach() if getattr(x, "requires_grad", False) else x for x in operands]
        for index, dtype in binding.opaque.items():
            if (given := operands[index].dtype) != dtype:
                raise OperandError(f"argument {index} is {given}, but was compiled as {dtype}")
            operands[index] = as_bytes(operands[index])
        if binding.donated:
            _separate(operands, binding.donated)
        if binding.outline.seed is not None:
            torch.manual_seed(binding.outline.seed)
        return [*operands, draw_key()] if binding.is_random else operands, parts

    def load_weights(self, weights: Mapping[str, Any] | None = None) -> None:
        """Replaces the compiled module's copy of the weights, without compiling again.

        Args:
            weights: A `state_dict`. By default, the original module's present weights are used.

        Raises:
            WeightsError: A weight is missing, or has the wrong type or shape.
        """
        replacements = {}
        if weights is not None:
            saved = self._source.list_saved()
            for path, aliases in self._binding.weights.items():
                if (name := next((each for each in aliases if each in weights), None)) is not None:
                    replacements[path] = weights[name]
                elif path in saved:
                    raise _errors.WeightsError(
                        f"the weights do not suit the program: {path!r} is missing"
                    )
        self._source.replacements = replacements
        try:
            self.module.load_weights(self.program.weights)
        finally:
            self._source.replacements = {}

    def save(self, path: str | os.PathLike[str], *, header: PathLike | None = None) -> None:
        """Writes the library and its weights for `pleat.load` or for C, as `Module.save` does."""
        self.module.save(path, header=header)

    def explain(self) -> _report.Report:
        """Reports how the module is compiled, as `pleat.explain` does."""
        return _report.explain(self.program, **self._options)

    def profile(self, /, *args: Any, **kwargs: Any) -> _report.Report:
        """Times each fusion group in a call with these arguments, which are left unchanged."""
        operands, _ = self._take_apart(args, kwargs)
        arrays = (as_array(x) if isinstance(x, torch.Tensor) else x for x in operands)
        return _report.profile(self.program, *arrays, **self._options)

    def __repr__(self) -> str:
        kind, names = type(self._source.owner).__name__, ", ".join(self._binding.names)
        return f"<pleat module of {kind}({names})>"
