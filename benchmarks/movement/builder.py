"""Emits vector-dialect ops and evaluates each one with NumPy as it goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

Shape = tuple[int, ...]
DTYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i16": np.int16, "i8": np.int8}
ELEMENTS = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
ARITH: dict[str, Callable[..., np.ndarray]] = {
    "addf": np.add, "subf": np.subtract, "mulf": np.multiply, "maximumf": np.maximum,
    "addi": np.add, "subi": np.subtract, "muli": np.multiply, "maxsi": np.maximum,
    "xori": np.bitwise_xor,
}  # fmt: skip


def spell(kind: str, shape: Sequence[int], element: str) -> str:
    """Spell a shaped type, such as `vector<2x3xf32>`."""
    return f"{kind}<{''.join(f'{size}x' for size in shape)}{element}>"


@dataclass(frozen=True, eq=False)
class Value:
    """An SSA value and the lanes it holds on the case's inputs."""

    name: str
    data: np.ndarray
    scalar: bool = False

    @property
    def shape(self) -> Shape:
        return self.data.shape

    @property
    def element(self) -> str:
        return ELEMENTS[self.data.dtype]

    @property
    def type(self) -> str:
        return self.element if self.scalar else spell("vector", self.shape, self.element)

    @property
    def tensor(self) -> str:
        return spell("tensor", self.shape, self.element)


@dataclass(frozen=True)
class Case:
    """A function `@f`, its inputs and the result it must give."""

    name: str
    text: str
    inputs: list[np.ndarray]
    expected: np.ndarray


class Builder:
    """A function under construction. Methods are named after the ops they emit."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.args: list[Value] = []
        self.values: list[Value] = []
        self.lines: list[str] = []

    def arg(self, shape: Shape, element: str) -> Value:
        """Add an input of whole numbers, all distinct where the type allows."""
        size = int(np.prod(shape))
        span = 2 * size + 64 if element[0] == "f" else 2 ** int(element[1:])
        lanes = self.rng.choice(span, size, replace=size > span) - span // 2
        self.args.append(Value(f"%a{len(self.args)}", lanes.astype(DTYPES[element]).reshape(shape)))
        return self.args[-1]

    def emit(self, text: str, data: np.ndarray, scalar: bool = False) -> Value:
        """Append an op; `$` in `text` stands for its result type."""
        value = Value(f"%v{len(self.lines)}", np.array(data, order="C"), scalar)
        self.lines.append(f"{value.name} = {text.replace('$', value.type)}")
        self.values.append(value)
        return value

    def constant(self, shape: Shape, element: str, fill: int = 0) -> Value:
        data = np.full(shape, fill, DTYPES[element])
        return self.emit(f"arith.constant dense<{data.flat[0]}> : $", data)

    def shape_cast(self, v: Value, shape: Sequence[int]) -> Value:
        return self.emit(f"vector.shape_cast {v.name} : {v.type} to $", v.data.reshape(shape))

    def transpose(self, v: Value, order: Sequence[int]) -> Value:
        text = f"vector.transpose {v.name}, {list(order)} : {v.type} to $"
        return self.emit(text, v.data.transpose(order))

    def broadcast(self, v: Value, shape: Sequence[int]) -> Value:
        text = f"vector.broadcast {v.name} : {v.type} to $"
        return self.emit(text, np.broadcast_to(v.data, shape))

    def extract(self, v: Value, at: Sequence[int]) -> Value:
        text = f"vector.extract {v.name}{list(at)} : $ from {v.type}"
        return self.emit(text, v.data[tuple(at)], scalar=len(at) == v.data.ndim)

    def insert(self, v: Value, into: Value, at: Sequence[int]) -> Value:
        data = into.data.copy()
        data[tuple(at)] = v.data
        return self.emit(f"vector.insert {v.name}, {into.name}{list(at)} : {v.type} into $", data)

    def extract_slice(self, v: Value, at: Sequence[int], sizes: Sequence[int]) -> Value:
        attrs = f"offsets = {list(at)}, sizes = {list(sizes)}, strides = {[1] * len(at)}"
        data = v.data[tuple(slice(o, o + n) for o, n in zip(at, sizes, strict=True))]
        return self.emit(f"vector.extract_strided_slice {v.name} {{{attrs}}} : {v.type} to $", data)

    def insert_slice(self, v: Value, into: Value, at: Sequence[int]) -> Value:
        data = into.data.copy()
        sizes = (1,) * (data.ndim - v.data.ndim) + v.shape
        data[tuple(slice(o, o + n) for o, n in zip(at, sizes, strict=True))] = v.data
        attrs = f"{{offsets = {list(at)}, strides = {[1] * v.data.ndim}}}"
        text = f"vector.insert_strided_slice {v.name}, {into.name} {attrs} : {v.type} into $"
        return self.emit(text, data)

    def interleave(self, a: Value, b: Value) -> Value:
        data = np.stack([a.data, b.data], -1).reshape(*a.shape[:-1], -1)
        return self.emit(f"vector.interleave {a.name}, {b.name} : {a.type} -> $", data)

    def deinterleave(self, v: Value) -> list[Value]:
        even, odd = (Value(f"%v{len(self.lines)}_{i}", v.data[..., i::2].copy()) for i in (0, 1))
        op = f"vector.deinterleave {v.name} : {v.type} -> {even.type}"
        self.lines.append(f"{even.name}, {odd.name} = {op}")
        self.values += [even, odd]
        return [even, odd]

    def shuffle(self, a: Value, b: Value, mask: Sequence[int]) -> Value:
        data = np.concatenate([np.atleast_1d(a.data), np.atleast_1d(b.data)])[list(mask)]
        text = f"vector.shuffle {a.name}, {b.name} {list(mask)} : {a.type}, {b.type}"
        return self.emit(text, data)

    def elements(self, v: Value, picks: Sequence[int], shape: Shape) -> Value:
        """`to_elements`, then `from_elements` of the lanes in `picks`."""
        name = f"%e{len(self.lines)}"
        self.lines.append(f"{name}:{v.data.size} = vector.to_elements {v.name} : {v.type}")
        lanes = ", ".join(f"{name}#{i}" for i in picks)
        data = v.data.ravel()[list(picks)].reshape(shape)
        return self.emit(f"vector.from_elements {lanes} : $", data)

    def arith(self, op: str, a: Value, b: Value) -> Value:
        return self.emit(f"arith.{op} {a.name}, {b.name} : $", ARITH[op](a.data, b.data))

    def convert(self, v: Value, element: str) -> Value:
        """Sign-extend or truncate, between two integer or two float types."""
        data = v.data.astype(DTYPES[element])
        ops = ("truncf", "extf") if element[0] == "f" else ("trunci", "extsi")
        op = ops[data.itemsize > v.data.itemsize]
        return self.emit(f"arith.{op} {v.name} : {v.type} to $", data)

    def reduce(self, v: Value, acc: Value, dims: Sequence[int]) -> Value:
        data = np.add(v.data.sum(tuple(dims), v.data.dtype), acc.data)
        text = f"vector.multi_reduction <add>, {v.name}, {acc.name} {list(dims)} : {v.type} to $"
        return self.emit(text, data, acc.scalar)

    def contract(self, a: Value, b: Value, acc: Value, formula: str) -> Value:
        """`acc + einsum(formula, a, b)`, with a formula such as `mk,kn->mn`."""
        terms = formula.replace("->", ",").split(",")
        dims = sorted(set("".join(terms)), key=lambda d: (d not in terms[2], d))
        maps = ", ".join(f"affine_map<({', '.join(dims)}) -> ({', '.join(t)})>" for t in terms)
        kinds = ", ".join('"parallel"' if d in terms[2] else '"reduction"' for d in dims)
        attrs = f"{{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
        text = f"vector.contract {attrs} {a.name}, {b.name}, {acc.name} : {a.type}, {b.type} into $"
        return self.emit(text, np.add(np.einsum(formula, a.data, b.data), acc.data))

    def on_vectors(self, name: str, result: Value) -> Case:
        """Finish as a function from vectors to a vector."""
        params = [f"{a.name}: {a.type}" for a in self.args]
        body = [*self.lines, f"return {result.name} : {result.type}"]
        return self._finish(name, params, result.type, body, result)

    def on_tensors(self, name: str, result: Value) -> Case:
        """Finish as a function that reads whole tensors and writes a fresh one."""

        def access(v: Value) -> tuple[str, str]:
            rank = v.data.ndim
            return ", ".join(["%c0"] * rank), f"{{in_bounds = [{', '.join(['true'] * rank)}]}}"

        body = ["%c0 = arith.constant 0 : index"]
        for i, a in enumerate(self.args):
            at, attrs = access(a)
            body += [
                f"%pad{i} = arith.constant {a.data.dtype.type(0)} : {a.element}",
                f"{a.name} = vector.transfer_read %t{i}[{at}], %pad{i} {attrs}"
                f" : {a.tensor}, {a.type}",
            ]
        at, attrs = access(result)
        body += [
            *self.lines,
            f"%empty = tensor.empty() : {result.tensor}",
            f"%out = vector.transfer_write {result.name}, %empty[{at}] {attrs}"
            f" : {result.type}, {result.tensor}",
            f"return %out : {result.tensor}",
        ]
        params = [f"%t{i}: {a.tensor}" for i, a in enumerate(self.args)]
        return self._finish(name, params, result.tensor, body, result)

    def _finish(self, name: str, params: list[str], to: str, body: list[str], v: Value) -> Case:
        text = "\n  ".join([f"func.func @f({', '.join(params)}) -> {to} {{", *body]) + "\n}\n"
        return Case(name, text, [a.data for a in self.args], v.data)
