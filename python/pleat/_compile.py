"""From a program and options to a loaded module, by way of the cache."""

import contextlib
import hashlib
import importlib
import io
import json
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from pleat import _cache, _safetensors, _vulkan
from pleat._compiler import find_compiler, hash_file, identify, resolve_target, run_compiler
from pleat._errors import CompileError, CompileWarning
from pleat._library import Code, Library, stamp
from pleat._load import open_module
from pleat._module import Module
from pleat._program import Program
from pleat._weights import Weights

PathLike = str | os.PathLike[str]
Source = PathLike | bytes | Program
# Of the layout of an entry in the cache.
FORMAT = 3
_ON_A_DEVICE = "on a device"


class Options(TypedDict, total=False):
    """The keyword options of `compile`, `from_torch`, `from_jax`, `explain`, `profile` and `tune`.

    Attributes:
        target: The kind of machine to compile for. The default, "native", is this one, and "vulkan"
            is a GPU.
        device: The GPU, by its number in `pleat devices` or a part of its name. By default, code
            that runs is for the first, and `explain` assumes no device in particular.
        device_limits: Lower values for the GPU's features and limits: by their names, or in the
            command line's form, such as "portable".
        cpu: LLVM's name for a CPU, such as "x86-64-v3". A list of names gives one library with
            code for each, which runs the best that the machine supports.
        threads: The most threads that a call may use. By default there is no cap.
        ops: One or more YAML tables that add ops to the `compute` dialect.
        no_float: Whether to refuse a program that needs floating point. False by default.
        strict_fp: Whether to keep the source's order and rounding of floating-point operations.
            False by default.
        math: The accuracy of math functions: "fast", the default, is within 3.5 ULP, and
            "precise" is within 1 ULP.
        check_bounds: Whether to check indices, sizes and divisors. True by default.
        keep_memory: Whether to keep the memory of temporaries from call to call. False by default.
        apply_transforms: Whether to run the program's transform script first. False by default.
        shared_libs: One or more libraries that define the program's external functions.
        plans: A file of plans, such as `tune` writes, to use instead of the compiler's choices.
    """

    target: str
    device: int | str | None
    device_limits: Mapping[str, int] | str | None
    cpu: str | Iterable[str] | None
    threads: int | None
    ops: PathLike | Iterable[PathLike]
    no_float: bool
    strict_fp: bool
    math: Literal["fast", "precise"]
    check_bounds: bool
    keep_memory: bool
    apply_transforms: bool
    shared_libs: PathLike | Iterable[PathLike]
    plans: PathLike | None


@dataclass(frozen=True)
class Job:
    compiler: Path
    program: bytes | Path
    options: list[str]
    target: dict[str, str]
    tables: list[Path]
    libraries: list[Path]
    plans: Path | None

    def key(self) -> str:
        """A file's path counts too, as the messages in a kernel name it."""
        if isinstance(self.program, Path):
            program = [str(self.program), hash_file(self.program)]
        else:
            program = [hashlib.sha256(self.program).hexdigest()]
        facts = [
            FORMAT,
            identify(self.compiler),
            program,
            self.options,
            self.target,
            list(map(hash_file, self.tables)),
            list(map(stamp, self.libraries)),
            self.plans and [str(self.plans), hash_file(self.plans)],
        ]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def run(self, command: str, more: Iterable[str]) -> tuple[str, str]:
        """Gives what a command of `pleat` wrote to standard output and to standard error."""
        file, text = (self.program, b"") if isinstance(self.program, Path) else ("-", self.program)
        words = [command, str(file), *more, *self.options]
        words += [f"--ops={table}" for table in self.tables]
        words += [f"--shared-libs={other}" for other in self.libraries]
        words += [f"--plans={self.plans}"] if self.plans else []
        return run_compiler(self.compiler, words, text)

    def build(self) -> bytes:
        """One line of JSON with the C header, the warnings and the size of each of the program's
        files, and then those."""
        is_for_device = self.target["runs here"] == _ON_A_DEVICE
        suffixes = [_vulkan.CODE, _vulkan.DESCRIPTION, _vulkan.DATA] if is_for_device else [""]
        with tempfile.TemporaryDirectory(prefix="pleat-") as folder:
            path = Path(folder, "program.spv" if is_for_device else "program.so").absolute()
            header, log = self.run("compile", [f"-o={path}", *["--header=-"] * (not is_for_device)])
            files = [Path(f"{path}{suffix}").read_bytes() for suffix in suffixes]
        sizes = dict(zip(suffixes, map(len, files), strict=True))
        heading = json.dumps({"header": header + "\n", "warnings": log, "sizes": sizes})
        return b"".join([heading.encode(), b"\n", *files])


def with_device(options: Options) -> Options:
    """Code that is to run is compiled for the very GPU."""
    is_open = options.get("target") == "vulkan" and options.get("device") is None
    return options | {"device": 0} if is_open else options


def _find_files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    found = [Path(path).resolve(strict=True) for path in listed]
    for path in found:
        if not path.is_file():
            raise CompileError(f"error: '{path}' is not a regular file")
    return found


def _find_program(source: PathLike | bytes) -> bytes | Path:
    if isinstance(source, bytes):
        return source
    if isinstance(source, str) and (
        "\n" in source or not (source.endswith((".mlir", ".mlirbc")) or os.path.exists(source))
    ):
        return source.encode()
    return _find_files(Path(source))[0]


def _import_if_model(source: Source) -> Source:
    name = "" if isinstance(source, bytes | Program) else os.fspath(source)
    if name.lower().endswith(".onnx") and "\n" not in name:
        source = importlib.import_module("pleat.frontends.onnx").import_model(source)
    return source


def open_source(source: Source, weights: Weights | None) -> tuple[PathLike | bytes, Weights | None]:
    """A program that the compiler reads, and `weights` or else the source's own."""
    source = _import_if_model(source)
    if isinstance(source, Program):
        return source.text.encode(), source.weights if weights is None else weights
    return source, weights


@contextlib.contextmanager
def pass_weights(weights: Weights | None) -> Iterator[list[str]]:
    """Gives the words that pass them to `pleat`."""
    if not isinstance(weights, Mapping):
        yield [] if weights is None else [f"--weights={os.fspath(weights)}"]
        return
    with tempfile.TemporaryDirectory(prefix="pleat-") as folder:
        _safetensors.write(path := Path(folder, "weights.safetensors"), weights)
        yield [f"--weights={path}"]


def _build_through_cache(job: Job, folder: Path) -> bytes:
    key = job.key()
    if (entry := _cache.read(folder, key)) is not None:
        return entry
    entry = job.build()
    try:
        # A file that changed meanwhile may have been read in either state.
        if job.key() == key:
            _cache.write(folder, key, entry)
    except OSError as error:
        warnings.warn(f"cannot write to Pleat's cache: {error}", RuntimeWarning, stacklevel=3)
    return entry


def prepare_job(source: PathLike | bytes, **options: Unpack[Options]) -> Job:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    program, compiler = _find_program(source), find_compiler()
    cpu = options.get("cpu") or ""
    cpus = cpu if isinstance(cpu, str) else ",".join(cpu)
    aim: tuple[str, ...] = (f"--target={options.get('target', 'native')}", f"--cpu={cpus}")
    if (device := options.get("device")) is not None:
        aim += (f"--device={device}",)
    limits = options.get("device_limits") or {}
    settings = [limits] if isinstance(limits, str) else [f"{k}={n:d}" for k, n in limits.items()]
    aim += tuple(f"--device-limits={each}" for each in settings)
    facts = resolve_target(compiler, aim)
    switches = {
        "--no-float": options.get("no_float"),
        "--strict-fp": options.get("strict_fp"),
        "--check-bounds=false": not options.get("check_bounds", True),
        "--keep-memory": options.get("keep_memory"),
        "--apply-transforms": options.get("apply_transforms"),
    }
    words = [*aim, f"--math={options.get('math', 'fast')}", *filter(switches.get, switches)]
    if (threads := options.get("threads")) is not None:
        words.append(f"--threads={threads}")
    plans = options.get("plans")
    book = None if plans is None else _find_files(Path(plans))[0]
    tables = _find_files(options.get("ops", ()))
    libraries = _find_files(options.get("shared_libs", ()))
    for library in libraries:
        if "," in str(library):
            raise CompileError(f"error: '{library}': a shared library's path cannot have a comma")
    return Job(compiler, program, words, facts, tables, libraries, book)


def compile(
    source: Source,
    *,
    weights: Weights | None = None,
    cache: bool | PathLike = True,
    **options: Unpack[Options],
) -> Module:
    """Compiles an ONNX model or an MLIR program, and loads it into this process.

    Args:
        source: The path of an ONNX or MLIR file, MLIR as text or bytes, or the `program` of a
            compiled PyTorch module or JAX function. A string counts as a path if it has one line
            and either names a file or ends in `.onnx`, `.mlir` or `.mlirbc`.
        weights: The program's weights, in any form that `Module.load_weights` takes. By default,
            a model uses its own.
        cache: The folder of the cache, True for the default folder, or False for no cache.
        **options: The compiler's options, which `Options` lists.

    Returns:
        A module with the program's public functions.

    Raises:
        CompileError: The program or an option is invalid, or this CPU cannot run the target's code.
        WeightsError: The weights do not suit the program.
    """
    source = _import_if_model(source)
    program, weights = open_source(source, weights)
    job = prepare_job(program, **with_device(options))
    if (runs := job.target["runs here"]) not in ("yes", _ON_A_DEVICE):
        raise CompileError(f"error: this process cannot call the code ({runs})")

    if cache is False:
        entry = job.build()
    else:
        folder = _cache.default_folder() if cache is True else cache
        entry = _build_through_cache(job, Path(os.path.expanduser(folder)))
    stream = io.BytesIO(entry)
    description = json.loads(stream.readline())
    files = {suffix: stream.read(size) for suffix, size in description["sizes"].items()}
    if description["warnings"]:
        warnings.warn(description["warnings"], CompileWarning, stacklevel=2)
    constants = source.constants if isinstance(source, Program) else {}
    library: Code = (
        _vulkan.DeviceLibrary(files, options.get("device"))
        if runs == _ON_A_DEVICE
        else Library(files[""], job.libraries, description["header"])
    )
    module = open_module(library, constants)
    if weights is not None:
        Module.load_weights(module, weights)
    return module
