"""Writes a tensor function op by op, and keeps the value that NumPy gives each tensor."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

ELEMENTS = {
    "float16": "f16",
    "float32": "f32",
    "float64": "f64",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "uint64": "index",
    "bool": "i1",
    "int4": "i4",
    "bfloat16": "bf16",
    "complex64": "complex<f32>",
    "complex128": "complex<f64>",
}
DTYPE_OF = {element: np.dtype(getattr(ml_dtypes, n, n)) for n, element in ELEMENTS.items()}


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    array: np.ndarray
    dynamic: tuple

    @property
    def shape(self):
        return self.array.shape

    @property
    def rank(self):
        return self.array.ndim

    @property
    def dtype(self):
        return self.array.dtype

    @property
    def element(self):
        return ELEMENTS[self.dtype.name]

    @property
    def type(self):
        sizes = (
            "?" if hidden else size for size, hidden in zip(self.shape, self.dynamic, strict=False)
        )
        return f"tensor<{''.join(f'{size}x' for size in sizes)}{self.element}>"


def listed(items):
    return ", ".join(map(str, items))


def typed(tensors):
    return f"{listed(t.name for t in tensors)} : {listed(t.type for t in tensors)}"


class Builder:
    def __init__(self):
        self.arguments = []
        self.lines = []
        self.count = 0

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def tensor(self, array, dynamic):
        return Tensor(self.name(), np.array(array, order="C"), tuple(map(bool, dynamic)))

    def emit(self, array, dynamic, text):
        """`text` is the op, with RESULT for its type."""
        result = self.tensor(array, dynamic)
        self.lines.append(f"{result.name} = {text.replace('RESULT', result.type)}")
        return result

    def scalar(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def argument(self, array, dynamic):
        self.arguments.append(self.tensor(array, dynamic))
        return self.arguments[-1]

    def constant(self, value, dtype):
        text = f"{value:.1f}" if dtype.kind == "f" else int(value)
        return self.scalar(f"arith.constant {text} : {ELEMENTS[dtype.name]}")

    def hidden(self, size):
        """An index that equals `size`, which the compiler cannot know."""
        for tensor in self.arguments:
            for dim, (extent, dynamic) in enumerate(
                zip(tensor.shape, tensor.dynamic, strict=False)
            ):
                if dynamic and extent == size:
                    position = self.scalar(f"arith.constant {dim} : index")
                    return self.scalar(f"tensor.dim {tensor.name}, {position} : {tensor.type}")
        self.argument(np.zeros(size, "int8"), [True])
        return self.hidden(size)

    def sizes(self, shape, dynamic):
        return listed(
            self.hidden(n) if hide else n for n, hide in zip(shape, dynamic, strict=False)
        )

    def empty(self, shape, dynamic, dtype):
        sizes = listed(self.hidden(n) for n, hide in zip(shape, dynamic, strict=False) if hide)
        return self.emit(np.zeros(shape, dtype), dynamic, f"tensor.empty({sizes}) : RESULT")

    def fill(self, value, shape, dynamic, dtype):
        empty = self.empty(shape, dynamic, dtype)
        scalar = f"{self.constant(value, empty.dtype)} : {empty.element}"
        text = f"linalg.fill ins({scalar}) outs({typed([empty])}) -> RESULT"
        return self.emit(np.full(shape, value, dtype), dynamic, text)

    def generic(self, loops, inputs, inits, maps, body, arrays):
        """`maps` list index expressions over d0, d1...; `body` names its arguments %a0, %a1..."""
        dims = [f"d{loop}" for loop in range(loops)]
        kinds = listed('"parallel"' if dim in maps[-1] else '"reduction"' for dim in dims)
        indexing = listed(f"affine_map<({listed(dims)}) -> ({listed(m)})>" for m in maps)
        arguments = listed(f"%a{n}: {t.element}" for n, t in enumerate([*inputs, *inits]))
        results = [self.tensor(a, init.dynamic) for a, init in zip(arrays, inits, strict=False)]
        self.lines += [
            f"{listed(r.name for r in results)} = " * bool(results) + "linalg.generic",
            f"    {{indexing_maps = [{indexing}], iterator_types = [{kinds}]}}",
            f"    ins({typed(inputs)})" * bool(inputs) + f" outs({typed(inits)}) {{",
            f"^bb0({arguments}):",
            *(f"  {line}" for line in body),
            "}" + f" -> ({listed(r.type for r in results)})" * bool(results),
        ]
        return results

    def source(self, results):
        arguments = listed(f"{t.name}: {t.type}" for t in self.arguments)
        head = f"func.func @main({arguments}) -> ({listed(r.type for r in results)}) {{"
        last = f"return {typed(results)}" if results else "return"
        return "\n  ".join([head, *self.lines, last]) + "\n}\n"
