"""Finds a model, and its compiled form if there is one. Only compiling imports PyTorch."""

import hashlib
import json
import os
import warnings
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal, Unpack

from pleat import __version__, _cache
from pleat._compile import Options, PathLike, prepare_job, with_device
from pleat.llm import _store
from pleat.llm._errors import ModelError
from pleat.llm._model import Model

# What `transformers` reads of a model's folder.
_FILES = ["*.json", "*.safetensors", "*.jinja", "*.model", "merges.txt", "vocab.txt"]


@dataclass(frozen=True)
class Recipe:
    """What decides the program, beside the model and the compiler's options."""

    quantize: str | None
    activations: str
    kv: str


def _is_hub_name(name: str) -> bool:
    is_path = name.startswith(("/", ".", "~")) or name.lower().endswith(".gguf")
    return not is_path and name.count("/") <= 1 and not os.path.exists(name)


def _fetch(name: str, *, is_local: bool) -> Path | None:
    hub = import_module("huggingface_hub")
    try:
        found = hub.snapshot_download(
            name, allow_patterns=_FILES, ignore_patterns="*/*", local_files_only=is_local
        )
    except Exception as error:
        if is_local:
            return None
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(f"'{name}' is no file or folder, and the hub says: {reason}") from error
    return Path(found)


def _stamp(path: Path) -> list[object]:
    """A file that is rewritten gets another `ctime`, whatever its other times are set to."""
    files = sorted({f for kind in _FILES for f in path.glob(kind)}) if path.is_dir() else [path]
    try:
        return [(str(f), (s := f.stat()).st_size, s.st_ino, s.st_ctime_ns) for f in files]
    except OSError as error:
        raise ModelError(f"cannot read '{error.filename}': {error.strerror}") from error


def _find_entry(
    name: str, recipe: Recipe, cache: Path | None, progress: bool, options: Options
) -> _store.Entry:
    job, device = prepare_job(b"", **options).key(), options.get("device")

    def place_of(path: Path, cache: Path) -> Path:
        facts = [_store.VERSION, __version__, job, asdict(recipe), _stamp(path)]
        return cache / (hashlib.sha256(json.dumps(facts).encode()).hexdigest() + _store.FOLDER)

    is_remote = _is_hub_name(name)
    path = _fetch(name, is_local=True) if is_remote else Path(name).expanduser().resolve()
    if path and cache and (entry := _store.read(place_of(path, cache), device)):
        return entry
    path = _fetch(name, is_local=False) if is_remote else path
    assert path is not None
    before = _stamp(path)
    with ExitStack() as drafts:
        try:
            draft = drafts.enter_context(_store.drafting(cache))
        except OSError as error:
            warnings.warn(f"cannot write to Pleat's cache: {error}", RuntimeWarning, stacklevel=3)
            cache, draft = None, drafts.enter_context(_store.drafting(None))
        import_module("pleat.llm._build").build(path, recipe, draft, progress, options)
        if _stamp(path) != before:
            raise ModelError(f"'{path}' changed while it was being read")
        if cache is None:
            return _store.open_entry(draft, device)
        return _store.publish(draft, place_of(path, cache), device)


def load(
    path: PathLike,
    *,
    context: int | None = None,
    sequences: int = 1,
    quantize: str | None = None,
    activations: Literal["i8", "f32"] = "i8",
    kv: Literal["f16", "f32"] = "f16",
    cache: bool | PathLike = True,
    progress: bool = True,
    **options: Unpack[Options],
) -> Model:
    """Compiles a language model, or finds it in the cache.

    Args:
        path: A GGUF file, a folder that `transformers` saved, or the name of a model on the hub.
        context: The most tokens in a sequence. By default, as many as the model was made for. The
            cache of keys and values takes memory only as it fills. On a GPU it takes all at once,
            and so the default is at most 4,096.
        sequences: How many sequences the model holds at once.
        quantize: A format such as "q4_0", for the matrices of a model that is no GGUF file.
        activations: With "i8", what a quantized matrix multiplies is first rounded to bytes, with a
            scale for each 32 numbers. With "f32" it is not.
        kv: The type in which keys and values are kept.
        cache: The folder of the cache, True for the default folder, or False for no cache.
        progress: Whether a compilation tells its steps on standard error.
        **options: The compiler's options, which `Options` lists. `keep_memory` is on by default.

    Raises:
        ModelError: The model is missing or damaged, or its architecture or a format is unknown.
        CompileError: An option is invalid, or the model has an op that cannot be compiled.
    """
    for name, value, choices in (
        ("activations", activations, ("i8", "f32")),
        ("kv", kv, ("f16", "f32")),
    ):
        if value not in choices:
            raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    if sequences < 1 or (context is not None and context < 1):
        raise ValueError("context and sequences must be at least 1")
    options.setdefault("keep_memory", True)
    folder = _cache.default_folder() if cache is True else cache
    recipe = Recipe(quantize and quantize.upper(), activations, kv)
    try:
        kept = None if folder is False else Path(folder).expanduser()
        entry = _find_entry(os.fspath(path), recipe, kept, progress, with_device(options))
    except ModuleNotFoundError as error:
        raise ModelError(f"{error}; run pip install 'pleat-mlir[llm]'") from error
    return Model(entry, context, sequences)
