"""Giving a module its weights from Python, saving it and loading it."""

import json
import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from support.weighted_programs import apply_layers, dense_layers, program, type_of, whole_numbers

import pleat
from pleat import _safetensors
from pleat._program import Program

ROOT = Path(__file__).parents[3]
SOURCE, WEIGHTS = dense_layers(2, "?", 64)
OTHERS = dense_layers(2, "?", 64, seed=5)[1]
X = whole_numbers(20, 64, seed=9)
pytestmark = pytest.mark.usefixtures("python_package")


class Lazy(Mapping):
    def __init__(self, names, make):
        self.names, self.make = list(names), make

    def __getitem__(self, name):
        return self.make(name)

    def __iter__(self):
        return iter(self.names)

    def __len__(self):
        return len(self.names)


class Foreign:
    """An array that only speaks DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


@pytest.fixture
def module():
    return pleat.compile(SOURCE, weights=WEIGHTS)


def unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 1, np.uint8), 1)
    moved[...] = array
    moved.flags.writeable = False
    return moved


@pytest.mark.parametrize(
    "disguise",
    [np.asfortranarray, unaligned, lambda a: a.astype(">f4"), lambda a: Foreign(a.T.copy().T)],
)
def test_arrays_of_any_layout_are_taken(module, disguise):
    module.load_weights({name: disguise(array) for name, array in OTHERS.items()} | {"spare": 1})
    assert_array_equal(module(X), apply_layers(X, OTHERS))


def test_each_type_arrives_from_memory_and_from_a_file(tmp_path):
    kinds = [np.bool_, np.uint8, np.int16, np.int64, np.float16, ml_dtypes.bfloat16, np.float64]
    weights = {f"p{at}": whole_numbers(3, 5, seed=at, dtype=kind) for at, kind in enumerate(kinds)}
    weights |= {"empty": np.zeros((0, 4), np.float32), "one": np.array(7, np.int32)}
    types = ", ".join(map(type_of, weights.values()))
    body = f"return {', '.join(f'%{name}' for name in weights)} : {types}"
    _safetensors.write(tmp_path / "own.safetensors", weights)
    safetensors.numpy.save_file(weights, tmp_path / "theirs.safetensors")
    for given in (weights, tmp_path / "own.safetensors", tmp_path / "theirs.safetensors"):
        results = pleat.compile(program(weights, f"() -> ({types})", body), weights=given)()
        assert [r.tobytes() for r in results] == [w.tobytes() for w in weights.values()]


def test_items_are_fetched_once_and_held_one_at_a_time(module):
    fetched = {}

    def make(name):
        assert name not in fetched and not any(earlier() for earlier in fetched.values())
        array = OTHERS[name].copy()
        fetched[name] = weakref.ref(array)
        return array

    module.load_weights(Lazy([*OTHERS, "spare"], make))
    assert fetched.keys() == OTHERS.keys()
    assert_array_equal(module(X), apply_layers(X, OTHERS))


def test_new_weights_need_no_compilation_and_are_a_snapshot(tmp_path):
    first = pleat.compile(Program(SOURCE, WEIGHTS), cache=tmp_path / "cache")
    copies = {name: array.copy() for name, array in OTHERS.items()}
    second = pleat.compile(Program(SOURCE, WEIGHTS), weights=copies, cache=tmp_path / "cache")
    copies["b0"] += 1
    assert len(list((tmp_path / "cache").iterdir())) == 1
    assert_array_equal(first(X), apply_layers(X, WEIGHTS))
    assert_array_equal(second(X), apply_layers(X, OTHERS))


def test_a_call_without_weights_is_an_error(tmp_path):
    module = pleat.compile(SOURCE)
    for use in (lambda: module(X), lambda: module.save(tmp_path / "none.so")):
        with pytest.raises(pleat.WeightsError, match="have not been loaded"):
            use()
    assert not list(tmp_path.iterdir())


def test_all_faults_are_listed_and_the_old_weights_stay(module):
    wrong = OTHERS | {"w0": OTHERS["w0"][1:], "b0": OTHERS["b0"].astype(np.int32), "b1": [1.0]}
    faults = r"'b0'.*int32.*\n.*'b1'.*list.*\n.*'w0'.*\[63, 64\]"
    with pytest.raises(pleat.WeightsError, match=faults):
        module.load_weights(wrong)
    wrong["w1_"] = wrong.pop("w1")
    with pytest.raises(pleat.WeightsError, match=faults + r"\n.*'w1'.*missing; there is 'w1_'"):
        module.load_weights(wrong)

    def interrupt(name):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        module.load_weights(Lazy(OTHERS, interrupt))
    assert_array_equal(module(X), apply_layers(X, WEIGHTS))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_see_one_set_of_weights_while_another_thread_loads(module):
    allowed = {apply_layers(X, weights).tobytes() for weights in (WEIGHTS, OTHERS)}
    done = threading.Event()

    def call():
        seen = {module(X).tobytes()}
        while not done.is_set():
            seen.add(module(X).tobytes())
        return seen

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(call) for _ in range(3)]
        try:
            for turn in range(40):
                module.load_weights([WEIGHTS, OTHERS][turn % 2])
            # A child has none of its parent's calls to wait for.
            for _ in range(5):
                if (child := os.fork()) == 0:
                    signal.alarm(20)
                    module.load_weights(WEIGHTS)
                    os._exit(module(X).tobytes() != apply_layers(X, WEIGHTS).tobytes())
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
    assert all(caller.result() <= allowed for caller in callers)


def test_shards_are_found_by_their_index_or_their_folder(module, tmp_path):
    places = {name: f"part{name[-1]}.safetensors" for name in OTHERS}
    for shard in set(places.values()):
        own = {name: OTHERS[name] for name in places if places[name] == shard}
        safetensors.numpy.save_file(own, tmp_path / shard)
    (tmp_path / "index.json").write_text(json.dumps({"weight_map": places}))
    for path in (tmp_path, tmp_path / "index.json"):
        module.load_weights(WEIGHTS)
        module.load_weights(path)
        assert_array_equal(module(X), apply_layers(X, OTHERS))


def test_a_saved_module_loads_without_a_compiler(module, tmp_path, monkeypatch):
    module.save(tmp_path / "m.so", header=tmp_path / "m.h")
    pleat.compile(ROOT / "examples/dot.mlir").save(tmp_path / "dot.so")
    assert {path.name for path in tmp_path.iterdir()} == {"m.so", "m.so.weights", "m.h", "dot.so"}
    assert "pleat_main_load" in (tmp_path / "m.h").read_text()
    monkeypatch.setenv("PLEAT_COMPILER", "/nowhere")
    loaded = pleat.load(tmp_path / "m.so")
    assert str(tmp_path / "m.so.weights") in Path("/proc/self/maps").read_text()
    pleat.load(tmp_path / "m.so", weights=OTHERS).save(tmp_path / "m.so")
    assert_array_equal(loaded(X), apply_layers(X, WEIGHTS))
    assert_array_equal(pleat.load(tmp_path / "m.so")(X), apply_layers(X, OTHERS))
    assert pleat.load(tmp_path / "dot.so").dot(X[0], X[1]) == X[0] @ X[1]
    del loaded
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


@pytest.mark.parametrize(
    "file, damage, message",
    [
        ("m.so.weights", lambda data: data[:-1], "should have"),
        ("m.so.weights", lambda data: data + b"\0", "should have"),
        ("m.so.weights", lambda data: b"", "no file of a library's weights"),
        ("m.so.weights", lambda data: flip(data, 5000), "checksum"),
        ("m.so.weights", lambda data: flip(data, 500), "header"),
        ("m.so.weights", lambda data: flip(data, data.index(b"library") + 12), "another library"),
        ("m.so.weights", lambda data: data.replace(b':"1"', b':"2"', 1), "another version"),
        ("m.so", lambda data: data[: len(data) // 2], "cut short"),
        ("m.so", lambda data: b"text", "no shared library"),
        ("m.so", lambda data: flip(data, 18), "another kind of machine"),
    ],
)
def test_a_damaged_pair_is_refused(module, tmp_path, file, damage, message):
    module.save(tmp_path / "m.so")
    (tmp_path / file).write_bytes(damage((tmp_path / file).read_bytes()))
    with pytest.raises(pleat.Error, match=message):
        pleat.load(tmp_path / "m.so")


def test_the_first_version_of_the_file_still_loads(tmp_path):
    weights = {"w": np.zeros(20, np.float32)}
    t = "tensor<20xf32>"
    module = pleat.compile(program(weights, f"() -> {t}", f"return %w : {t}"), weights=weights)
    module.save(tmp_path / "m.so")
    own = (tmp_path / "m.so.weights").read_bytes()
    stored = (ROOT / "test/run/stored/prepared-v1.weights").read_bytes()
    # The fingerprint changes with the compiler.
    fingerprint = own[own.index(b'"library":') :][:28]
    start = stored.index(b'"library":')
    (tmp_path / "m.so.weights").write_bytes(stored[:start] + fingerprint + stored[start + 28 :])
    assert_array_equal(pleat.load(tmp_path / "m.so")(), np.arange(20))


def test_loading_takes_little_more_memory_than_the_weights():
    script = """
import re, sys, numpy as np, pleat
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
class Lazy(dict):
    def __getitem__(self, name):
        return np.ones(module.parameters[name].shape, np.float32)
module = pleat.compile(sys.stdin.read())
before = peak()
module.load_weights(Lazy.fromkeys(module.parameters))
print(peak() - before)
"""
    source, weights = dense_layers(16, 64, 1024)
    done = subprocess.run(
        [sys.executable, "-c", script], input=source, text=True, capture_output=True, check=True
    )
    assert int(done.stdout) < 1.3 * sum(array.nbytes for array in weights.values())


@pytest.mark.filterwarnings("ignore::pleat.CompileWarning")
def test_the_reports_take_weights(tmp_path):
    whole = Program(*dense_layers(1, 20, 64))
    assert len(pleat.explain(whole).groups) == 1
    (group,) = pleat.profile(whole, X).groups
    assert group.timing.operations >= 2 * 20 * 64 * 64
    pleat.tune(whole, tmp_path / "plans.json", X, budget=0.2)
    tuned = pleat.compile(whole, plans=tmp_path / "plans.json")
    assert_array_equal(tuned(X), apply_layers(X, whole.weights))
    with pytest.raises(pleat.CompileError, match=r"'w0'.* is missing"):
        pleat.profile(whole, X, weights={"b0": X[0]})
