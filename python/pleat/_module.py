"""The callables of a compiled program; see docs/calling-convention.md for what they wrap."""

import contextlib
import ctypes
import inspect
import keyword
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pleat._dlpack import Tensor, take_over, view
from pleat._errors import Error, KernelError, OperandError, WeightsError
from pleat._frameworks import adopt, adopt_thread_limit, allocate, note_write
from pleat._library import Library
from pleat._operands import UINT, Operands
from pleat._safetensors import replacing
from pleat._types import OperandType, extend, find_dtype, narrow_name, numpy_dtype, parse_type
from pleat._weights import BAD_WEIGHTS, SUFFIX, Parameters, Weights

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
        self._written = [i for i, x in enumerate(self.arguments) if x.updated or x.kind == "memref"]
        self._numbers = {x.name: i for i, x in enumerate(self.arguments) if x.name is not None}
        self._library = library
        symbol, pointers = entry["symbol"], [ctypes.c_void_p] * 2
        self._run = library.find(symbol, ctypes.c_int, *pointers)
        self._find_shapes = library.find(f"{symbol}_shapes", ctypes.c_int, *pointers)
        self._run_allocating = None
        if entry.get("data_dependent"):
            self._run_allocating = library.find(f"{symbol}_allocating", ctypes.c_int, *pointers)
        self._get_message = library.find(f"{symbol}_error", ctypes.c_char_p)
        shapes: Any = tuple(result.shape for result in self.results)
        self._static_shapes = None if any(None in shape for shape in shapes) else shapes

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Gives None, the one result, or a tuple.

        `out` is an array, or one for each result, unless it names an argument that is still wanted.
        """
        out = named.pop("out", None) if self._numbers.get("out", -1) < len(arguments) else None
        if named:
            arguments = self._bind(arguments, named)
        given = Operands(self.name, "argument", self.arguments, arguments)
        if out is not None:
            results = self._fill(given, arguments, out if isinstance(out, tuple | list) else [out])
        else:
            results = self._compute(given, arguments)
        return results[0] if len(results) == 1 else tuple(results) or None

    def shapes(self, /, *arguments: Any, **named: Any) -> tuple[Shape, ...]:
        """The shape of each result, without computing more than that takes."""
        arguments = self._bind(arguments, named) if named else arguments
        return self._ask_shapes(Operands(self.name, "argument", self.arguments, arguments))

    @property
    def __signature__(self) -> inspect.Signature:
        parameter = inspect.Parameter
        names = [argument.name or "" for argument in self.arguments]
        kind: Any = parameter.POSITIONAL_OR_KEYWORD
        if not all(name.isidentifier() and not keyword.iskeyword(name) for name in names):
            names, kind = [f"arg{index}" for index in range(len(names))], parameter.POSITIONAL_ONLY
        parameters = [
            parameter(name, kind, annotation=argument)
            for name, argument in zip(names, self.arguments, strict=True)
        ]
        if "out" not in names:
            parameters.append(parameter("out", parameter.KEYWORD_ONLY, default=None))
        returned = self.results[0] if len(self.results) == 1 else self.results or None
        return inspect.Signature(parameters, return_annotation=returned)

    def __deepcopy__(self, memo: object) -> "Function":
        """As for Python's own functions, so that a model that holds one can be copied."""
        return self

    def __repr__(self) -> str:
        arguments, results = (", ".join(map(repr, x)) for x in (self.arguments, self.results))
        return f"<pleat.Function {self.name}({arguments}) -> ({results})>"

    def _bind(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        for name in named:
            if name not in self._numbers:
                known = list(self._numbers)
                raise OperandError(f"@{self.name} has no argument {name!r}; it has {known}")
            if self._numbers[name] < len(arguments):
                raise OperandError(f"@{self.name} got argument {name!r} twice")
        rest = list(enumerate(self.arguments))[len(arguments) :]
        if missing := [x.name or index for index, x in rest if x.name not in named]:
            raise OperandError(f"@{self.name} lacks the argument(s) {missing}")
        return (*arguments, *(named[x.name or ""] for _, x in rest))

    def _compute(self, given: Operands, arguments: Sequence[Any]) -> list[Any]:
        dtypes = list(map(numpy_dtype, self.results))
        if self._run_allocating is None:
            shapes = self._ask_shapes(given) if self._static_shapes is None else self._static_shapes
            arrays = list(map(allocate, shapes, dtypes))
            made = Operands(self.name, "result", self.results, arrays)
            self._execute(self._run, given, made.tensors, arguments)
        else:
            tensors = self._make_room_for_shapes()
            self._execute(self._run_allocating, given, tensors, arguments)
            arrays = list(map(take_over, tensors, dtypes))
        like = next((x for x in arguments if hasattr(x, "__dlpack__")), None)
        values = []
        for array, result in zip(arrays, self.results, strict=True):
            if result.bits < 8 * array.itemsize:
                if result.kind != "scalar" and (name := narrow_name(result)):
                    array = array.view(find_dtype(name))
                extend(array, result.bits)
            values.append(array.item() if result.kind == "scalar" else adopt(array, like))
        return values

    def _fill(self, given: Operands, arguments: Sequence[Any], out: Sequence[Any]) -> Sequence[Any]:
        made = Operands(self.name, "result", self.results, out)
        for array in out:
            note_write(array)
        self._execute(self._run, given, made.tensors, arguments)
        for tensor, result in zip(made.tensors, self.results, strict=True):
            if result.bits < tensor.bits and tensor.data:
                extend(view(tensor, numpy_dtype(result)), result.bits)
        return out

    def _execute(
        self, function: Callable[..., int], given: Operands, made: Tensors, arguments: Sequence[Any]
    ) -> None:
        for index in self._written:
            note_write(arguments[index])
        adopt_thread_limit()
        self._invoke(function, given, made)
        for index in self._written:
            # The code leaves the sign in the spare bits, which an array of bytes would show.
            operand = self.arguments[index]
            if operand.updated and 1 < operand.bits < 8:
                tensor = given.tensors[index]
                if tensor.code == UINT and tensor.data:
                    extend(view(tensor, find_dtype("uint8")), operand.bits)
        given.copy_back()

    def _make_room_for_shapes(self) -> Tensors:
        tensors = (Tensor * len(self.results))()
        for tensor, result in zip(tensors, self.results, strict=True):
            tensor.shape = (ctypes.c_int64 * len(result.shape))()
        return tensors

    def _ask_shapes(self, given: Operands) -> tuple[Shape, ...]:
        described = self._make_room_for_shapes()
        self._invoke(self._find_shapes, given, described)
        return tuple(tuple(tensor.shape[: tensor.ndim]) for tensor in described)

    def _invoke(self, function: Callable[..., int], given: Operands, made: Tensors) -> None:
        status = function(given.tensors, made)
        # The function checks layouts before it does anything, so the usual call need not.
        if status == BAD_OPERAND and given.compact():
            status = function(given.tensors, made)
        if status != 0:
            kind = {
                BAD_OPERAND: OperandError,
                OUT_OF_MEMORY: MemoryError,
                BAD_WEIGHTS: WeightsError,
            }.get(status, KernelError)
            raise kind(self._get_message().decode(errors="replace"))


class Module:
    """A program's public functions, as attributes and by `module["name"]`.

    Calling the module calls its only function, or else `main`.
    """

    def __init__(
        self, library: Library, entries: list[dict[str, Any]], parameters: Parameters | None = None
    ) -> None:
        self.__library, self.__parameters = library, parameters
        self.parameters = dict(sorted(parameters.types.items())) if parameters else {}
        self.__functions = {entry["name"]: Function(library, entry) for entry in entries}
        vars(self).update(
            {k: v for k, v in self.__functions.items() if not k.startswith("_Module__")}
        )

    def load_weights(self, weights: Weights) -> None:
        """Takes a snapshot of other weights: a mapping to arrays, or the path of a file.

        Calls on other threads end with the old ones, which also stay if this raises.
        """
        if self.__parameters:
            self.__parameters.load(weights)

    def save(
        self, path: str | os.PathLike[str], *, header: str | os.PathLike[str] | None = None
    ) -> None:
        """Writes the library, its weights and perhaps a C header, as `pleat compile` does."""
        with contextlib.ExitStack() as files:
            files.enter_context(replacing(Path(path), 0o777)).write(self.__library.code)
            if header is not None:
                if self.__library.header is None:
                    raise Error("a module from pleat.load has no header")
                files.enter_context(replacing(Path(header))).write(self.__library.header.encode())
            if self.__parameters:
                file = files.enter_context(replacing(Path(os.fspath(path) + SUFFIX)))
                self.__parameters.save(file.fileno())

    def __deepcopy__(self, memo: object) -> "Module":
        return self

    def __getitem__(self, name: str) -> Function:
        if name not in self.__functions:
            raise KeyError(self.__describe_missing(name))
        return self.__functions[name]

    def __getattr__(self, name: str) -> Function:
        """Python asks only for what is no function."""
        raise AttributeError(name if name.startswith("_") else self.__describe_missing(name))

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        name = next(iter(self)) if len(self) == 1 else "main"
        if name not in self.__functions:
            raise TypeError(self.__describe_missing(name))
        return self.__functions[name](*arguments, **named)

    def __iter__(self) -> Iterator[str]:
        return iter(self.__functions)

    def __len__(self) -> int:
        return len(self.__functions)

    def __repr__(self) -> str:
        return f"<pleat.Module of {list(self)}>"

    def __describe_missing(self, name: str) -> str:
        return f"the program has no function {name!r}; it has {list(self)}"
