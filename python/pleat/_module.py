"""A compiled program: its functions and its weights."""

import contextlib
import os
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pleat._errors import Error
from pleat._function import Function
from pleat._library import Code
from pleat._safetensors import replacing
from pleat._weights import SUFFIX, Parameters, Weights, check_constants


class Module:
    """A compiled program, as `compile` and `load` return it.

    Get one of its public functions as `module.name` or `module["name"]`, and iterate over the
    module for their names. A module can be pickled, and a deep copy has weights of its own.

    Attributes:
        parameters (dict[str, OperandType]): The type of each tensor of weights, by name.
    """

    def __init__(
        self,
        library: Code,
        entries: list[dict[str, Any]],
        parameters: Parameters | None,
        constants: Mapping[str, Any] | None,
    ) -> None:
        self.__library, self.__parameters, self.__constants = library, parameters, constants
        self.parameters = dict(sorted(parameters.types.items())) if parameters else {}
        self.__functions = {
            entry["name"]: Function(library, entry, parameters) for entry in entries
        }
        self.__default = self.__functions.get(entries[0]["name"] if len(entries) == 1 else "main")
        vars(self).update(
            {k: v for k, v in self.__functions.items() if not k.startswith("_Module__")}
        )

    def load_weights(self, weights: Weights) -> None:
        """Replaces the module's weights with a copy of `weights`, without compiling again.

        Calls in progress on other threads finish with the old weights, which also remain if this
        method raises.

        Args:
            weights: A mapping from names to arrays, or the path of a safetensors file, of a sharded
                checkpoint's index or folder, or of a `.weights` file for this library.

        Raises:
            WeightsError: A tensor is missing or has the wrong type or shape, or a file is damaged.
                A module from `compile` also refuses a different value for an ONNX initializer
                that was compiled in.
        """
        if self.__constants:
            check_constants(self.__constants, weights)
        if self.__parameters:
            self.__parameters.load(weights)

    def save(
        self, path: str | os.PathLike[str], *, header: str | os.PathLike[str] | None = None
    ) -> None:
        """Writes the shared library and its weights, as `pleat compile` does.

        Args:
            path: The library's file. Any weights go to the same path with `.weights` added. For a
                GPU it is a `.spv` file, with a `.json` and a `.bin` beside it.
            header: Where to write a C header, if you want one.

        Raises:
            Error: You asked for a header, but the module came from `load` or is for a GPU.
        """
        with contextlib.ExitStack() as files:
            is_library = len(self.__library.files) == 1
            for suffix, data in self.__library.files.items():
                target = Path(os.fspath(path) + suffix)
                files.enter_context(replacing(target, 0o777 if is_library else 0o666)).write(data)
            if header is not None:
                if self.__library.header is None:
                    raise Error("a module from pleat.load, or for a GPU, has no header")
                files.enter_context(replacing(Path(header))).write(self.__library.header.encode())
            if self.__parameters:
                file = files.enter_context(replacing(Path(os.fspath(path) + SUFFIX)))
                self.__parameters.save(file.fileno())

    def __deepcopy__(self, memo: object) -> "Module":
        """Only weights can change, so only a module that has some needs a copy."""
        return pickle.loads(pickle.dumps(self)) if self.__parameters else self

    def __getitem__(self, name: str) -> Function:
        if name not in self.__functions:
            raise KeyError(self.__describe_missing(name))
        return self.__functions[name]

    def __getattr__(self, name: str) -> Function:
        """Python asks only for what is no function."""
        raise AttributeError(name if name.startswith("_") else self.__describe_missing(name))

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Calls the program's only function, or `main` if it has several."""
        if self.__default is None:
            raise TypeError(self.__describe_missing("main"))
        return self.__default.call(arguments, named)

    def __iter__(self) -> Iterator[str]:
        return iter(self.__functions)

    def __len__(self) -> int:
        return len(self.__functions)

    def __repr__(self) -> str:
        return f"<pleat.Module of {list(self)}>"

    def __describe_missing(self, name: str) -> str:
        return f"the program has no function {name!r}; it has {list(self)}"
