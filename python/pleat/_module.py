"""The callables of a compiled program; see docs/calling-convention.md for what they wrap."""

import ctypes
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pleat._dlpack import Tensor, borrow, compact, view
from pleat._errors import KernelError, OperandError
from pleat._frameworks import adopt, adopt_thread_limit, allocate, note_write, prepare
from pleat._library import Library
from pleat._types import OperandType, box, extend, numpy_dtype, parse_type

BAD_OPERAND, OUT_OF_MEMORY = 1, 3

Tensors = ctypes.Array[Tensor]
Shape = tuple[int, ...]


class Function:
    """One public function of a program. Any number of threads may call it at once."""

    name: str
    arguments: tuple[OperandType, ...]
    results: tuple[OperandType, ...]

    def __init__(self, library: Library, entry: dict[str, Any]) -> None:
        self.name = self.__name__ = entry["name"]
        self.arguments = tuple(map(parse_type, entry["arguments"]))
        self.results = tuple(map(parse_type, entry["results"]))
        self._memrefs = [i for i, operand in enumerate(self.arguments) if operand.kind == "memref"]
        self._library = library
        symbol, pointers = entry["symbol"], [ctypes.c_void_p] * 2
        self._run = library.find(symbol, ctypes.c_int, *pointers)
        self._find_shapes = library.find(f"{symbol}_shapes", ctypes.c_int, *pointers)
        self._get_message = library.find(f"{symbol}_error", ctypes.c_char_p)
        shapes: Any = tuple(result.shape for result in self.results)
        self._static_shapes = None if any(None in shape for shape in shapes) else shapes

    def __call__(self, *arguments: Any, out: Any = None) -> Any:
        """Gives None, the one result, or a tuple. `out` is an array, or one for each result."""
        loans: list[object] = []
        given = self._borrow_all("argument", self.arguments, arguments, loans)
        if out is None:
            results: Sequence[Any] = [
                allocate(shape, numpy_dtype(result))
                for shape, result in zip(self._shapes(given, loans), self.results, strict=True)
            ]
        else:
            results = out if isinstance(out, tuple | list) else [out]
        made = self._borrow_all("result", self.results, results, loans)
        for index in self._memrefs:
            note_write(arguments[index])
        if out is not None:
            for result in results:
                note_write(result)
        adopt_thread_limit()
        self._invoke(self._run, given, made, loans)

        values = []
        for value, tensor, result in zip(results, made, self.results, strict=True):
            if result.bits < tensor.bits and tensor.data:
                extend(view(tensor, numpy_dtype(result)), result.bits)
            if out is None and result.kind == "scalar":
                value = value.item()
            elif out is None:
                value = adopt(value, next((x for x in arguments if hasattr(x, "__dlpack__")), None))
            values.append(value)
        return values[0] if len(values) == 1 else tuple(values) or None

    def shapes(self, *arguments: Any) -> tuple[Shape, ...]:
        """The shape of each result, without computing it."""
        loans: list[object] = []
        return self._ask_shapes(
            self._borrow_all("argument", self.arguments, arguments, loans), loans
        )

    @property
    def __signature__(self) -> inspect.Signature:
        parameter = inspect.Parameter
        parameters = [
            parameter(f"arg{index}", parameter.POSITIONAL_ONLY, annotation=argument)
            for index, argument in enumerate(self.arguments)
        ]
        parameters.append(parameter("out", parameter.KEYWORD_ONLY, default=None))
        returned = self.results[0] if len(self.results) == 1 else self.results or None
        return inspect.Signature(parameters, return_annotation=returned)

    def __deepcopy__(self, memo: object) -> "Function":
        """As for Python's own functions, so that a model that holds one can be copied."""
        return self

    def __repr__(self) -> str:
        arguments, results = (", ".join(map(repr, x)) for x in (self.arguments, self.results))
        return f"<pleat.Function {self.name}({arguments}) -> ({results})>"

    def _borrow_all(
        self, role: str, types: Sequence[OperandType], values: Sequence[Any], loans: list[object]
    ) -> Tensors:
        if len(values) != len(types):
            raise OperandError(f"@{self.name} has {len(types)} {role}(s), but got {len(values)}")
        tensors = (Tensor * len(types))()
        for index, (value, operand) in enumerate(zip(values, types, strict=True)):
            writable = role == "result" or operand.kind == "memref"
            try:
                if type(value) is np.ndarray:
                    array = value
                elif hasattr(value, "__dlpack__"):
                    array = prepare(value, writable=writable)
                elif not operand.shape and not writable:
                    array = box(value, operand)
                else:
                    raise OperandError(f"was given {type(value).__name__}, which is no array")
                tensors[index] = borrow(array, loans, writable=writable)
            except OperandError as error:
                subject = f"{role} {index} of @{self.name} ({operand.type})"
                raise OperandError(f"{subject} {error}") from None
        return tensors

    def _shapes(self, given: Tensors, loans: list[object]) -> tuple[Shape, ...]:
        return (
            self._ask_shapes(given, loans) if self._static_shapes is None else self._static_shapes
        )

    def _ask_shapes(self, given: Tensors, loans: list[object]) -> tuple[Shape, ...]:
        sizes = [(ctypes.c_int64 * len(result.shape))() for result in self.results]
        described = (Tensor * len(sizes))()
        for tensor, shape in zip(described, sizes, strict=True):
            tensor.shape = shape
        self._invoke(self._find_shapes, given, described, loans)
        return tuple(tuple(shape) for shape in sizes)

    def _invoke(
        self, function: Callable[..., int], given: Tensors, made: Tensors, loans: list[object]
    ) -> None:
        status = function(given, made)
        # The function checks layouts before it does anything, so the usual call need not.
        if status == BAD_OPERAND and sum(
            compact(tensor, loans)
            for tensor, operand in zip(given, self.arguments, strict=True)
            if operand.kind != "memref"
        ):
            status = function(given, made)
        if status != 0:
            kind = {BAD_OPERAND: OperandError, OUT_OF_MEMORY: MemoryError}.get(status, KernelError)
            raise kind(self._get_message().decode(errors="replace"))


class Module:
    """A program's public functions, as attributes and by `module["name"]`.

    Calling the module calls its only function, or else `main`.
    """

    def __init__(self, library: Library, entries: list[dict[str, Any]]) -> None:
        self.__functions = {entry["name"]: Function(library, entry) for entry in entries}
        vars(self).update({k: v for k, v in self.__functions.items() if k not in vars(self)})

    def __getitem__(self, name: str) -> Function:
        if name not in self.__functions:
            raise KeyError(self.__describe_missing(name))
        return self.__functions[name]

    def __getattr__(self, name: str) -> Function:
        """Python asks only for what is no function."""
        raise AttributeError(name if name.startswith("_") else self.__describe_missing(name))

    def __call__(self, *arguments: Any, out: Any = None) -> Any:
        name = next(iter(self)) if len(self) == 1 else "main"
        if name not in self.__functions:
            raise TypeError(self.__describe_missing(name))
        return self.__functions[name](*arguments, out=out)

    def __iter__(self) -> Iterator[str]:
        return iter(self.__functions)

    def __len__(self) -> int:
        return len(self.__functions)

    def __repr__(self) -> str:
        return f"<pleat.Module of {list(self)}>"

    def __describe_missing(self, name: str) -> str:
        return f"the program has no function {name!r}; it has {list(self)}"
