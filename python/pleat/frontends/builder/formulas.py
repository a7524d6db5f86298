"""Ops of the `compute` dialect: the entries of its table, and formulas written in place."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pleat.frontends.builder import dtypes, sizes
from pleat.frontends.builder.dtypes import F64, I64, DType
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.sizes import Shape, Size, Symbolic
from pleat.frontends.builder.tensor import Tensor, spell_shape, spell_type
from pleat.frontends.builder.text import quote
from pleat.frontends.builder.values import scalar


@dataclass(frozen=True)
class Input:
    """An operand as MLIR spells it."""

    name: str
    type: str


def as_input(value: Tensor | Input | Size) -> Input:
    if isinstance(value, int | Symbolic):
        return Input(scalar(value, I64), "i64")
    return Input(value.name, value.type)


def abstract(shape: Sequence[Size], dtype: DType = I64) -> Input:
    """A shape without data: the `outs` of an op, or the window after `over`."""
    graph, shape = current(), sizes.as_shape(shape)
    spelled = f"!abstract.tensor<{spell_shape(shape)}{dtypes.spell(dtype)}>"
    return Input(graph.value(f"abstract.make({graph.dynamic_sizes(shape)}) : {spelled}"), spelled)


def _spell_attribute(name: str, value: Any) -> str:
    if value is True:
        return name
    if isinstance(value, str):
        return f"{name} = {quote(value)}"
    if isinstance(value, int | np.integer):
        return f"{name} = {value}"
    return f"{name} = {dtypes.spell_number(value, F64)} : f64"


def compute(
    name: str, inputs: Sequence[Input], shape: Shape, dtype: DType, /, **attributes: Any
) -> Tensor:
    """An attribute that is `True` is a flag, and one that is `False` is left out."""
    words = [_spell_attribute(k, v) for k, v in attributes.items() if v is not False]
    text = f"compute.{name}" + (f" {{{', '.join(words)}}}" if words else "")
    if inputs:
        text += f" ins({', '.join(i.name for i in inputs)} : {', '.join(i.type for i in inputs)})"
    # Dynamic sizes are given, so that those that are equal are one value.
    if current().dynamic_sizes(shape) or not inputs:
        output = abstract(shape, dtype)
        text += f" outs({output.name} : {output.type})"
    return current().tensor(f"{text} -> {spell_type(shape, dtype)}", shape, dtype)


def formula(
    definition: str,
    shape: Sequence[Size],
    dtype: Any,
    *,
    unsigned: bool = False,
    **inputs: Tensor | Input | Size,
) -> Tensor:
    """A definition in the table's language, with its inputs by name. A size is an `i64`.

    >>> formula("O[i, j] += A[i, k] * B[j, k]", (m, n), F32, A=a, B=b)
    """
    order = dict.fromkeys(word for word in re.findall(r"\w+", definition) if word in inputs)
    operands = [as_input(inputs[name]) for name in order]
    flags = {"def": definition, "unsigned": unsigned}
    return compute("formula", operands, sizes.as_shape(shape), np.dtype(dtype), **flags)


def loops(count: int, letter: str = "i") -> list[str]:
    return [f"{letter}{number}" for number in range(count)]


def access(name: str, indices: Iterable[object]) -> str:
    return f"{name}[{', '.join(map(str, indices))}]"


def indices_within(shape: Shape, names: Sequence[str]) -> list[str]:
    """How a tensor that broadcasts along its sizes of 1 is indexed by the last of `names`."""
    tail = names[len(names) - len(shape) :]
    return ["0" if size == 1 else name for size, name in zip(shape, tail, strict=True)]
