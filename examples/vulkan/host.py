"""A Vulkan host that shares no code with Pleat, and follows only docs/reference/vulkan-format.md.

cc -shared -fPIC device.c -lvulkan -o device.so
python host.py ./device.so dot.spv dot --input a.npy --input b.npy --output sum.npy
"""

import argparse
import ctypes
import json
import operator
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

WORDS = 2**64
LACKING = {"cooperativeMatrix", "shaderIntegerDotProduct", "subgroupSizeControl"}


def quotient(a: int, b: int) -> int:
    return abs(a) // (abs(b) or 1) * (-1 if (a < 0) != (b < 0) else 1)


def unsigned(function: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return lambda a, b: function(a % WORDS, b % WORDS)


OPERATORS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": quotient,
    "rem": lambda a, b: a - quotient(a, b) * (b or 1),
    "udiv": unsigned(lambda a, b: a // (b or 1)),
    "urem": unsigned(lambda a, b: a % (b or 1)),
    "min": min,
    "max": max,
    "umin": unsigned(min),
    "umax": unsigned(max),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << b % 64,
    "shr": lambda a, b: a >> b % 64,
    "ushr": unsigned(lambda a, b: a >> b % 64),
    "eq": operator.eq,
    "lt": operator.lt,
    "ult": unsigned(operator.lt),
}


class Buffer:
    """Python frees it when the last name lets go, as the description asks."""

    def __init__(self, device: ctypes.CDLL, size: int) -> None:
        padded, contents = max(-(-size // 16), 1) * 16, ctypes.c_void_p()
        self.device = device
        self.handle = device.make_buffer(ctypes.c_size_t(padded), ctypes.byref(contents))
        mapped = memoryview((ctypes.c_uint8 * size).from_address(contents.value or 0))
        self.bytes: NDArray[np.uint8] = np.frombuffer(mapped, np.uint8)

    def __del__(self) -> None:
        self.device.free_buffer(ctypes.c_void_p(self.handle))


class Host:
    def __init__(self, library: str, module: Path) -> None:
        self.description = json.loads(Path(f"{module}.json").read_text())
        if self.description["format"] != "pleat-dispatch" or self.description["version"] > 2:
            sys.exit(f"error: {module}.json has an unknown format")
        if lacking := LACKING.intersection(self.description["features"]):
            sys.exit(f"error: this host does not enable {min(lacking)}; compile without --device")
        self.device = ctypes.CDLL(library)
        self.device.make_buffer.restype = self.device.make_kernel.restype = ctypes.c_void_p
        code, features = module.read_bytes(), " ".join(self.description["features"])
        self.device.open_device(features.encode(), code, ctypes.c_size_t(len(code)))
        self.kernels = {
            each["name"]: self.device.make_kernel(
                each["name"].encode(), len(each["bindings"]), each["pushConstantBytes"]
            )
            for each in self.description["kernels"]
        }
        self.variables: dict[str, int] = {}
        self.buffers: dict[str, Buffer] = {}
        for each in self.description["globals"]:
            buffer = self.buffers[each["buffer"]] = Buffer(self.device, each["bytes"])
            if count := each["dataBytes"]:
                data = np.fromfile(f"{module}.bin", "u1", count, offset=each["dataOffset"])
                buffer.bytes[:] = np.resize(data, each["bytes"])

    def load_weights(self, parameters: Mapping[str, NDArray[Any]]) -> None:
        for each in self.description.get("weights", []):
            if "parameter" in each:
                buffer = self.buffers[each["buffer"]] = Buffer(self.device, each["bytes"])
                buffer.bytes[:] = parameters[each["parameter"]].ravel().view("u1")
                continue
            function = self.description["preparations"][each["preparation"]]
            for argument, name in zip(function["arguments"], each["inputs"], strict=True):
                self.buffers[argument["buffer"]] = self.buffers[name]
            self.run(function["steps"])
            self.buffers[each["buffer"]] = self.buffers[function["results"][0]["buffer"]]

    def call(self, name: str, arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
        """Gives the results, and then the arguments that the call may have written."""
        [function] = [each for each in self.description["functions"] if each["name"] == name]
        for argument, array in zip(function["arguments"], arrays, strict=True):
            dense = np.array(array, argument["element"], order="C")
            strides = [stride // dense.itemsize for stride in dense.strides]
            numbers = zip(argument["shape"], dense.shape, strict=True)
            for size, given in [*numbers, *zip(argument.get("strides", []), strides, strict=False)]:
                if isinstance(size, str):
                    self.variables[size] = given
                elif size != given:
                    sys.exit(f"error: {argument['buffer']} is no {argument['type']}")
            buffer = self.buffers[argument["buffer"]] = Buffer(self.device, dense.nbytes)
            buffer.bytes[:] = dense.ravel().view("u1")
        self.run(function["steps"])
        return [
            self.buffers[each["buffer"]]
            .bytes.copy()
            .view(each["element"])
            .reshape([self.evaluate(size) for size in each["shape"]])
            for each in function["results"] + [a for a in function["arguments"] if a["writable"]]
        ]

    def evaluate(self, expression: Any) -> int:
        match expression:
            case int():
                return expression
            case str():
                return self.variables[expression]
            case ["bytes", buffer]:
                return len(self.buffers[buffer].bytes)
            case ["select", condition, yes, no]:
                return self.evaluate(yes if self.evaluate(condition) else no)
        name, left, right = expression
        value = OPERATORS[name](self.evaluate(left), self.evaluate(right))
        return (value + WORDS // 2) % WORDS - WORDS // 2

    def part(self, buffer: str, offset: Any, size: Any) -> NDArray[np.uint8]:
        return self.buffers[buffer].bytes[self.evaluate(offset) :][: self.evaluate(size)]

    def dispatch(self, step: dict[str, Any]) -> None:
        counts = [self.evaluate(count) for count in step["workgroups"]]
        buffers = np.array([self.buffers[name].handle for name in step["buffers"]], np.uintp)
        words = np.array([self.evaluate(word) for word in step["pushConstants"]], np.int32)
        if min(counts) > 0:
            kernel = ctypes.c_void_p(self.kernels[step["kernel"]])
            self.device.dispatch(
                kernel, buffers.tobytes(), len(buffers), words.tobytes(), len(words), *counts
            )

    def run(self, steps: list[dict[str, Any]]) -> None:
        for step in steps:
            match step["op"]:
                case "set":
                    self.variables[step["variable"]] = self.evaluate(step["value"])
                case "allocate":
                    size = self.evaluate(step["count"]) * step["elementBytes"]
                    self.buffers[step["buffer"]] = Buffer(self.device, size)
                case "alias":
                    self.buffers[step["buffer"]] = self.buffers[step["source"]]
                case "release":
                    self.buffers.pop(step["buffer"], None)
                case "dispatch":
                    self.dispatch(step)
                case "copy":
                    source = self.part(step["source"], step["sourceOffset"], step["bytes"])
                    self.part(step["buffer"], step["offset"], step["bytes"])[:] = source
                case "write":
                    word = self.evaluate(step["value"]) % 2**32
                    self.part(step["buffer"], step["offset"], 4).view("u4")[0] = word
                case "read":
                    part = self.part(step["buffer"], step["offset"], step["bytes"]).tobytes()
                    value = int.from_bytes(part, "little", signed=len(part) == 8)
                    self.variables[step["variable"]] = value
                case "if":
                    self.run(step["then" if self.evaluate(step["condition"]) else "else"])
                case "while":
                    self.run(step["before"])
                    while self.evaluate(step["condition"]):
                        self.run(step["steps"] + step["before"])
                case "check":
                    if not self.evaluate(step["condition"]):
                        sys.exit(f"error: {step['message']}")
                case "report":
                    if number := self.part(step["buffer"], 0, 4).view("u4")[0]:
                        sys.exit(f"error: {self.description['failures'][number - 1]}")
                case other:
                    sys.exit(f"error: unknown step '{other}'")


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a function of a module that Pleat compiled.")
    parser.add_argument("library", help="the build of device.c")
    parser.add_argument("module", type=Path, help="a .spv file")
    parser.add_argument("function")
    parser.add_argument("--weights", metavar="W.npz", help="the parameters, by their names")
    parser.add_argument("--input", action="append", default=[], metavar="A.npy")
    parser.add_argument("--output", action="append", default=[], metavar="R.npy")
    options = parser.parse_args()
    host = Host(options.library, options.module)
    host.load_weights(np.load(options.weights) if options.weights else {})
    results = host.call(options.function, [np.load(path) for path in options.input])
    for path, result in zip(options.output, results, strict=False):
        np.save(path, result)


if __name__ == "__main__":
    main()
