"""One function of a compiled program. It wraps docs/reference/calling-convention.md."""

import ctypes
import inspect
import keyword
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from pleat._dlpack import Tensor, take_over, view
from pleat._errors import KernelError, OperandError, WeightsError
from pleat._frameworks import adopt, adopt_thread_limit, allocate, note_write
from pleat._library import Code
from pleat._operands import UINT, Operands
from pleat._repeats import NUMPY, Repeat, find_library, was_borrowed
from pleat._types import (
    Array,
    OperandType,
    box,
    extend,
    find_dtype,
    narrow_name,
    numpy_dtype,
    parse_type,
)
from pleat._vulkan import VULKAN, DeviceArray
from pleat._weights import BAD_WEIGHTS, Parameters

BAD_OPERAND, OUT_OF_MEMORY = 1, 3
# So many layouts of its arguments a function remembers.
MAX_REPEATS = 256

Tensors = ctypes.Array[Tensor]
Shape = tuple[int, ...]


def _take_result(tensor: Tensor, dtype: np.dtype[Any]) -> Any:
    if tensor.device_type == VULKAN:
        return DeviceArray(tensor.data, tuple(tensor.shape[: tensor.ndim]), dtype)
    return take_over(tensor, dtype)


class Function:
    """One public function of a `Module`.

    Any number of threads may call it at once, and it can be pickled.

    Attributes:
        name: The function's name in the program.
        arguments: The type of each argument.
        results: The type of each result.
    """

    name: str
    arguments: tuple[OperandType, ...]
    results: tuple[OperandType, ...]

    def __init__(self, library: Code, entry: dict[str, Any], parameters: Parameters | None) -> None:
        self._origin = library, entry, parameters
        self.name = self.__name__ = entry["name"]
        self.arguments = tuple(map(parse_type, entry["arguments"]))
        self.results = tuple(map(parse_type, entry["results"]))
        self._written = [i for i, x in enumerate(self.arguments) if x.updated or x.kind == "memref"]
        self._numbers = {x.name: i for i, x in enumerate(self.arguments) if x.name is not None}
        symbol, pointers = entry["symbol"], [ctypes.c_void_p] * 2
        self._run = library.find(symbol, "", ctypes.c_int, *pointers)
        self._find_shapes = library.find(symbol, "_shapes", ctypes.c_int, *pointers)
        self._run_allocating = None
        if entry.get("data_dependent"):
            self._run_allocating = library.find(symbol, "_allocating", ctypes.c_int, *pointers)
        self._get_message = library.find(symbol, "_error", ctypes.c_char_p)
        shapes: Any = tuple(result.shape for result in self.results)
        self._static_shapes = None if any(None in shape for shape in shapes) else shapes
        self._prepare_to_repeat(entry.get("sized_by_shapes", False))

    def _prepare_to_repeat(self, is_sized_by_shapes: bool) -> None:
        self._repeats: dict[Hashable, Repeat] = {}
        # That of the last call which can be repeated.
        self._array_library = NUMPY
        self._scalars = [i for i, x in enumerate(self.arguments) if x.kind == "scalar"]
        is_narrow = any(x.updated and 1 < x.bits < 8 for x in self.arguments)
        has_known_shapes = is_sized_by_shapes or self._static_shapes is not None
        self._can_repeat = has_known_shapes and not self._run_allocating and not is_narrow
        self._has_plain_results = all(
            x.kind != "scalar" and x.dtype in (f"float{x.bits}", f"int{x.bits}")
            for x in self.results
        )

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Runs the function.

        Args:
            *arguments: Numbers, or CPU arrays of NumPy, PyTorch, JAX or any library with DLPack.
                A function for a GPU also takes a `DeviceArray`.
            **named: Arguments by name, and optionally `out`: an array to hold the result, or a
                tuple with one for each result. If the function has an argument named `out` that
                is not passed by position, the keyword refers to that argument instead.

        Returns:
            None, the single result, or a tuple of results.

        Raises:
            OperandError: An argument or `out` has the wrong type, shape, layout or device.
            KernelError: An assertion or a run-time check failed.
            WeightsError: The program's weights have not been loaded.
            MemoryError: An allocation failed, or the stack is full.
        """
        return self.call(arguments, named)

    def call(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if named:
            out = named.pop("out", None) if self._numbers.get("out", -1) < len(arguments) else None
            arguments = self._bind(arguments, named) if named else arguments
            if out is not None:
                return self._fill(arguments, out if isinstance(out, tuple | list) else [out])
        if (results := self._repeat(arguments)) is None:
            results = self._compute(arguments)
        return results[0] if len(results) == 1 else tuple(results) or None

    def shapes(self, /, *arguments: Any, **named: Any) -> tuple[Shape, ...]:
        """Returns the shape that each result would have for these arguments.

        It computes only as much of the function as the shapes depend on.
        """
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

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, self._origin

    def _bind(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        if (
            not arguments
            and len(named) == len(self.arguments)
            and named.keys() == self._numbers.keys()
        ):
            return tuple(map(named.__getitem__, self._numbers))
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

    def _box_numbers(self, arguments: Sequence[Any]) -> Sequence[Any]:
        boxed = list(arguments)
        for index in self._scalars:
            if type(boxed[index]) in (float, int):
                boxed[index] = box(boxed[index], self.arguments[index])
        return boxed

    def _repeat(self, arguments: Sequence[Any]) -> list[Any] | None:
        """None unless a call with such arguments has been seen, or if the code refuses one."""
        library = self._array_library
        try:
            arrays = self._box_numbers(arguments) if self._scalars else arguments
            repeat = self._repeats[tuple(map(library.describe, arrays))]
        except Exception:
            return None
        for index in self._written:
            if library is NUMPY and not arrays[index].flags.writeable:
                return None
            note_write(arrays[index])
        adopt_thread_limit()
        status, results = repeat.call(self._run, arrays)
        if status != 0:
            # Only an address can be at fault, which the code checks before it does anything.
            return None if status == BAD_OPERAND else self._fail(status)
        if not self._has_plain_results:
            return self._deliver(results, arguments)
        return list(map(library.adopt, results)) if library.adopt else results

    def _remember(
        self, arguments: Sequence[Any], given: Operands, made: Operands, results: Sequence[Array]
    ) -> None:
        arrays = self._box_numbers(arguments)
        library = find_library(arrays)
        kept = [i for i, x in enumerate(arguments) if x is arrays[i]]
        if library is None:
            return
        if was_borrowed(library, [arrays[i] for i in kept], [given.tensors[i] for i in kept]):
            if len(self._repeats) >= MAX_REPEATS:
                self._repeats.clear()
            repeat = Repeat(library, list(given.tensors), list(made.tensors), results)
            self._repeats[tuple(map(library.describe, arrays))] = repeat
            self._array_library = library

    def _compute(self, arguments: Sequence[Any]) -> list[Any]:
        given = Operands(self.name, "argument", self.arguments, arguments)
        dtypes = list(map(numpy_dtype, self.results))
        if self._run_allocating is None:
            shapes = self._ask_shapes(given) if self._static_shapes is None else self._static_shapes
            arrays = list(map(allocate, shapes, dtypes))
            made = Operands(self.name, "result", self.results, arrays)
            self._execute(self._run, given, made.tensors, arguments)
            if self._can_repeat:
                self._remember(arguments, given, made, arrays)
        else:
            tensors = self._make_room_for_shapes()
            self._execute(self._run_allocating, given, tensors, arguments)
            arrays = list(map(_take_result, tensors, dtypes))
        return self._deliver(arrays, arguments)

    def _deliver(self, arrays: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
        like = next((x for x in arguments if hasattr(x, "__dlpack__")), None)
        values = []
        for array, result in zip(arrays, self.results, strict=True):
            if isinstance(array, DeviceArray):
                if result.kind != "scalar" and result.bits in (1, 8 * array.dtype.itemsize):
                    values.append(array)
                    continue
                array = array.numpy()
            if result.bits < 8 * array.itemsize:
                if result.kind != "scalar" and (name := narrow_name(result)):
                    array = array.view(find_dtype(name))
                extend(array, result.bits)
            values.append(array.item() if result.kind == "scalar" else adopt(array, like))
        return values

    def _fill(self, arguments: Sequence[Any], out: Sequence[Any]) -> Any:
        given = Operands(self.name, "argument", self.arguments, arguments)
        made = Operands(self.name, "result", self.results, out)
        for array in out:
            note_write(array)
        self._execute(self._run, given, made.tensors, arguments)
        for tensor, result in zip(made.tensors, self.results, strict=True):
            if result.bits < tensor.bits and tensor.data and tensor.device_type != VULKAN:
                extend(view(tensor, numpy_dtype(result)), result.bits)
        return out[0] if len(out) == 1 else tuple(out) or None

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
                if tensor.code == UINT and tensor.data and tensor.device_type != VULKAN:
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
            self._fail(status)

    def _fail(self, status: int) -> NoReturn:
        kinds = {BAD_OPERAND: OperandError, OUT_OF_MEMORY: MemoryError, BAD_WEIGHTS: WeightsError}
        raise kinds.get(status, KernelError)(self._get_message().decode(errors="replace"))
