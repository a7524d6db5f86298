"""What `pleat explain` and `pleat bench --profile` tell, as data."""

import json
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from pleat._compile import Options, PathLike, Source, open_source, pass_weights, prepare_job
from pleat._errors import CompileWarning
from pleat._weights import Weights


@dataclass(frozen=True)
class Op:
    """An op of the source: `model.mlir:9:14`, and `%y = linalg.matmul`."""

    place: str
    label: str
    layer: str | None = None


@dataclass(frozen=True)
class Layer:
    """The groups whose main ops come from one layer of a model, or with no `name`, from none."""

    name: str | None
    share: float
    seconds: float | None


@dataclass(frozen=True)
class Tile:
    """How a tile passes between a GPU's invocations, and the bank `conflicts` that this has."""

    summary: str
    picture: str
    conflicts: int


@dataclass(frozen=True)
class Stage:
    """One nest of loops, with the ops that are fused into it."""

    ops: tuple[Op, ...]
    loops: str | None
    instruction: str | None
    why_scalar: str | None
    tiles: tuple[Tile, ...] = ()


@dataclass(frozen=True)
class Roof:
    """The measured rate that bounds a group, in `unit` a second, and the `share` it reaches."""

    name: str
    unit: Literal["operations", "bytes"]
    rate: float
    share: float


@dataclass(frozen=True)
class GroupTiming:
    """What all copies of a group do in one call. `rough` runs are too short to time well."""

    seconds: float
    runs: float
    operations: float
    bytes: float
    rough: bool
    roof: Roof | None


@dataclass(frozen=True)
class Group:
    """The fusion groups that have one formula and one plan. `copies` has the main op of each."""

    copies: tuple[Op, ...]
    share: float
    cycles: float
    instruction: str | None
    key: str | None
    formula: str | None
    plan: dict[str, Any]
    stages: tuple[Stage, ...]
    timing: GroupTiming | None


@dataclass(frozen=True)
class Timing:
    """The median time of a call, without the `clock_seconds` that timing its groups took."""

    seconds: float
    seconds_outside: float
    clock_seconds: float
    calls: int
    threads: int


@dataclass(frozen=True)
class Scalar:
    """An op or a loop that got no vectors."""

    op: Op
    reason: str


@dataclass(frozen=True)
class Movement:
    """What a movement of lanes became."""

    op: Op
    what: str
    outcome: str


@dataclass(frozen=True)
class Layout:
    """How the values of `ops` lie in registers."""

    type: str
    registers: int
    lanes: int
    ops: tuple[Op, ...]


@dataclass(frozen=True)
class Report:
    """What the compiler decided, and from `profile` also how long each part took.

    A report and its parts are frozen dataclasses.

    Attributes:
        version: The version of the report's format.
        target: The machine that the program was compiled for.
        timing: The time of a whole call, or None if the program did not run.
        groups: The fusion groups, which are the sets of ops that are computed together. They are
            ranked by time if there is a `timing`, and otherwise by estimated cost.
        scalars: The ops and loops that were not vectorized, with the reasons.
        movements: What each op that rearranges a vector was compiled to.
        layouts: How vectors are laid out in registers.
        layers: A model's layers, ranked as the groups are.
    """

    version: int
    target: str
    timing: Timing | None
    groups: tuple[Group, ...]
    scalars: tuple[Scalar, ...]
    movements: tuple[Movement, ...]
    layouts: tuple[Layout, ...]
    layers: tuple[Layer, ...] = ()


_PARTS: dict[str, type] = {
    "copies": Op,
    "groups": Group,
    "layers": Layer,
    "layouts": Layout,
    "movements": Movement,
    "op": Op,
    "ops": Op,
    "roof": Roof,
    "scalars": Scalar,
    "stages": Stage,
}


def _read(kind: type, data: Any) -> Any:
    if isinstance(data, list):
        return tuple(_read(kind, item) for item in data)
    if data is None:
        return None
    parts = _PARTS | {"timing": GroupTiming if kind is Group else Timing}
    return kind(**{k: _read(parts[k], v) if k in parts else v for k, v in data.items()})


def save_inputs(arguments: tuple[ArrayLike, ...], folder: str) -> list[str]:
    """Gives the words that pass them to `pleat`."""
    paths = [Path(folder, f"argument{number}.npy") for number in range(len(arguments))]
    for path, argument in zip(paths, arguments, strict=True):
        np.save(path, np.asarray(argument), allow_pickle=False)
    return [f"--input={path}" for path in paths]


def _ask(source: PathLike | bytes, words: list[str], entry: str | None, options: Options) -> Report:
    words = ["--json", *words, *([f"--entry={entry}"] if entry else [])]
    output, log = prepare_job(source, **options).run("explain", words)
    if log:
        warnings.warn(log, CompileWarning, stacklevel=3)
    report: Report = _read(Report, json.loads(output))
    return report


def explain(
    source: Source,
    *,
    entry: str | None = None,
    weights: Weights | None = None,
    **options: Unpack[Options],
) -> Report:
    """Reports how a program is compiled, without running it.

    Args:
        source: The program, in any form that `compile` takes.
        entry: The one function to report on. By default the report covers them all.
        weights: Ignored, since the report does not depend on the weights.
        **options: The compiler's options. Any target is allowed, even one that cannot run here.

    Returns:
        A report whose groups are ranked by estimated cost.

    Raises:
        CompileError: The program or an option is invalid.
    """
    return _ask(open_source(source, weights)[0], [], entry, options)


def profile(
    source: Source,
    *arguments: ArrayLike,
    entry: str | None = None,
    weights: Weights | None = None,
    **options: Unpack[Options],
) -> Report:
    """Runs a function of a program, and reports how long each fusion group takes.

    Args:
        source: The program, in any form that `compile` takes.
        *arguments: NumPy arrays and scalars of exactly the function's types. If you give none,
            random ones are used.
        entry: The function to run. By default it is the only public one, or else `main`.
        weights: The program's weights. By default they are a model's own, or else random.
        **options: The compiler's options, which `Options` lists.

    Returns:
        The report that `explain` gives, with times added and the groups ranked by them.

    Raises:
        CompileError: The program is invalid, or it failed as it ran. It runs in the compiler's
            process, so a failed check does not raise `KernelError`.
    """
    program, weights = open_source(source, weights)
    with tempfile.TemporaryDirectory(prefix="pleat-") as folder, pass_weights(weights) as given:
        return _ask(program, ["--profile", *given, *save_inputs(arguments, folder)], entry, options)
