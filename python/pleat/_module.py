"""A compiled program: its functions and its weights."""

import contextlib
import os
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pleat._errors import Error
from pleat._function import Function
from pleat._library import Library
from pleat._safetensors import replacing
from pleat._weights import SUFFIX, Parameters, Weights, check_constants


class Module:
    """A program's public functions, as attributes and by `module["name"]`.

    Calling the module calls its only function, or else `main`.
    """

    def __init__(
        self,
        library: Library,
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
        """Takes a snapshot of other weights: a mapping to arrays, or the path of a file.

        Calls on other threads end with the old ones, which also stay if this raises.
        """
        if self.__constants:
            check_constants(self.__constants, weights)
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
