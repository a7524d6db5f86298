"""The oracle: the interpreter, which `pleat-reference` serves a line of JSON at a time."""

import functools
import json
import os
import subprocess
from dataclasses import dataclass, field

import numpy as np
from support.c_calls import strides_of

MOST_STEPS = 20_000_000
# What the interpreter's statuses mean for compiled code, where they mean anything.
STATUSES = {"assertion": "error", "undefined": "error", "unknown": "uses an undefined value"}


@dataclass(frozen=True)
class Expected:
    """`status` is "ok", "error", or why the program cannot be judged."""

    status: str
    message: str = ""
    values: list = field(default_factory=list)
    # For each of the values, None or how far each element may be from it.
    bounds: list = field(default_factory=list)


@functools.cache
def server(executable, owner):
    """Each process starts one of its own."""
    return subprocess.Popen([executable], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def ask(executable, request):
    process = server(executable, os.getpid())
    process.stdin.write(json.dumps(request) + "\n")
    process.stdin.flush()
    if line := process.stdout.readline():
        return json.loads(line)
    server.cache_clear()
    return {"status": "invalid", "message": f"the interpreter ends with {process.wait()}"}


def describe(program, argument):
    if program.memory is None or not argument.ndim:
        return {"shape": argument.shape, "hex": argument.tobytes().hex()}
    offset = (argument.ctypes.data - program.memory.ctypes.data) // argument.itemsize
    return {"shape": argument.shape, "buffer": 0, "offset": offset, "strides": strides_of(argument)}


def decode(text, dtype, shape):
    return text if text is None else np.frombuffer(bytes.fromhex(text), dtype).reshape(shape)


def overlay(program, whole, parts):
    """Lays the interpreter's outputs, one for each view, into an array like their memory."""
    places = np.arange(whole.size)
    views = (describe(program, view) for view in program.arguments if view.ndim)
    for view, part in zip(views, parts, strict=True):
        strides = [places.itemsize * stride for stride in view["strides"]]
        at = np.lib.stride_tricks.as_strided(places[view["offset"] :], view["shape"], strides)
        whole[at] = 0 if part is None else part
    return [whole]


def request_for(program):
    return {
        "source": program.source,
        "entry": "main",
        "inputs": [describe(program, argument) for argument in program.arguments],
        "buffers": [] if program.memory is None else [program.memory.tobytes().hex()],
        "strict_fp": program.is_strict,
        "max_steps": MOST_STEPS,
    }


def executed_ops(build, program):
    request = request_for(program) | {"list_ops": True}
    return ask(build / "bin" / "pleat-reference", request).get("ops", [])


def interpret(build, program):
    reply = ask(build / "bin" / "pleat-reference", request_for(program))
    if reply["status"] != "ok":
        return Expected(STATUSES.get(reply["status"], reply["status"]), reply["message"])
    if reply.get("fragile"):
        return Expected("depends on a rounding")
    outputs = reply["outputs"]
    dtypes = program.output_types * (1 if program.memory is None else len(outputs))
    values = [decode(o["hex"], t, o["shape"]) for o, t in zip(outputs, dtypes, strict=True)]
    bounds = [decode(output["bounds"], "float64", output["shape"]) for output in outputs]
    if program.memory is not None:
        values = overlay(program, program.memory.copy(), values)
        bounds = overlay(program, np.zeros(program.memory.size), bounds)
    return Expected("ok", "", values, bounds)
