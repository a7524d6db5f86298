"""A small function for each op of the vector dialect, with what NumPy says that it gives."""

import re
from dataclasses import dataclass

import numpy as np

DTYPES = {"i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
          "f16": np.float16, "f32": np.float32, "f64": np.float64}  # fmt: skip


@dataclass
class Case:
    """`body` makes %r of the arguments %a, %b, ..., whose types it knows as !a, !b, ... and !r."""

    arguments: list[str]
    result: str
    body: str
    expect: object

    def function(self, name):
        types = dict(zip("abcde", self.arguments, strict=False)) | {"r": self.result}
        body = re.sub(r"!([a-er])\b", lambda match: types[match[1]], self.body)
        parameters = ", ".join(f"%{letter}: {types[letter]}" for letter in types if letter != "r")
        numbers = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(6))
        return f"""func.func private @{name}({parameters}) -> {self.result} {{
          {numbers}
          {body}
          return %r : {self.result}
        }}"""

    def draw(self, rng):
        """Small whole numbers, so that floats are exact in any order."""
        arrays = []
        for spelled in self.arguments:
            *shape, element = re.sub(r"\w+<|>", "", spelled).split("x")
            shape = [int(size) for size in shape]
            low, high = (0, 2) if element == "i1" else (-9, 10)
            arrays.append(np.asarray(rng.integers(low, high, shape)).astype(DTYPES[element]))
        return arrays


def vector(shape, element="f32"):
    return f"vector<{''.join(f'{size}x' for size in shape)}{element}>"


def scalar_or_vector(shape, element):
    return vector(shape, element) if shape else element


KINDS = {"add": np.add, "maximumf": np.maximum, "minnumf": np.minimum, "minsi": np.minimum,
         "xor": np.bitwise_xor, "and": np.bitwise_and, "mul": np.multiply}  # fmt: skip


def reduction(kind, element, shape, dims, masked=False):
    kept = scalar_or_vector([n for dim, n in enumerate(shape) if dim not in dims], element)
    op = f"vector.multi_reduction <{kind}>, %a, %b {list(dims)} : !a to !r"

    def expect(a, b, mask=True):
        terms = np.moveaxis(a, dims, range(len(dims))).reshape(-1, *b.shape)
        masks = np.moveaxis(np.broadcast_to(mask, a.shape), dims, range(len(dims)))
        for term, enabled in zip(terms, masks.reshape(terms.shape), strict=True):
            b = np.where(enabled, KINDS[kind](b, term), b)
        return b

    if masked:
        body = f"%r = vector.mask %c {{ {op} }} : !c -> !r"
        return Case([vector(shape, element), kept, vector(shape, "i1")], kept, body, expect)
    return Case([vector(shape, element), kept], kept, f"%r = {op}", expect)


def contraction(formula, sizes, narrow="f32", wide="f32", box=None, masked=False):
    terms = formula.replace("->", ",").split(",")
    loops = list(sizes)
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(t)})>" for t in terms)
    kinds = ", ".join('"parallel"' if loop in terms[2] else '"reduction"' for loop in loops)
    shapes = [[sizes[loop] for loop in term] for term in terms]
    types = [
        vector(shapes[0], narrow),
        vector(shapes[1], narrow),
        scalar_or_vector(shapes[2], wide),
    ]
    op = f"""vector.contract {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        %a, %b, %c : !a, !b into !c"""
    mask = vector(sizes.values(), "i1")

    def expect(a, b, c, enabled=None):
        if enabled is None:
            enabled = np.zeros(list(sizes.values()), bool)
            enabled[tuple(slice(bound) for bound in box or ())] = True
        operands = [x.astype(c.dtype) for x in (a, b, enabled)]
        return c + np.einsum(formula.replace("->", f",{''.join(loops)}->"), *operands)

    body = f"%r = vector.mask %d {{ {op} }} : {mask} -> !r" if box or masked else f"%r = {op}"
    if box:
        body = f"%d = vector.create_mask {', '.join(f'%c{n}' for n in box)} : {mask}\n{body}"
    return Case(types + [mask] * masked, types[2], body, expect)


def scan(shape, dim, inclusive):
    rest = vector([n for at, n in enumerate(shape) if at != dim], "i32")

    def expect(a, b):
        sums = np.cumsum(a, dim, np.int32)
        return sums if inclusive else sums - a + np.expand_dims(b, dim)

    body = f"""%r, %last = vector.scan <add>, %a, %b
        {{inclusive = {str(inclusive).lower()}, reduction_dim = {dim}}} : !a, !b"""
    return Case([vector(shape, "i32"), rest], vector(shape, "i32"), body, expect)


def transpose(shape, order, element="f32"):
    result = vector([shape[dim] for dim in order], element)
    body = f"%r = vector.transpose %a, {list(order)} : !a to !r"
    return Case([vector(shape, element)], result, body, lambda a: a.transpose(order))


def padded_read(memory, shape, at, transposed=False, masked=False):
    attribute = "{permutation_map = affine_map<(i, j) -> (j, i)>}" if transposed else ""

    def expect(a, mask=True):
        padded = np.pad(a, [(0, n) for n in shape], constant_values=77)
        box = np.where(mask, padded[at[0] :, at[1] :][: shape[0], : shape[1]], np.int16(77))
        return box.T if transposed else box

    body = f"""%pad = arith.constant 77 : i16
        %r = vector.transfer_read %a[%c{at[0]}, %c{at[1]}], %pad {", %b" * masked} {attribute}
            : !a, !r"""
    arguments = [f"tensor<{memory[0]}x{memory[1]}xi16>"] + [vector(shape, "i1")] * masked
    return Case(arguments, vector(shape[::-1] if transposed else shape, "i16"), body, expect)


def clipped_write(memory, shape, at, masked=False):
    def expect(a, b, mask=True):
        padded = np.pad(a, [(0, n) for n in shape])
        np.copyto(padded[at[0] :, at[1] :][: shape[0], : shape[1]], b, where=mask)
        return padded[: memory[0], : memory[1]]

    tensor = f"tensor<{memory[0]}x{memory[1]}xf32>"
    body = f"%r = vector.transfer_write %b, %a[%c{at[0]}, %c{at[1]}] {', %c' * masked} : !b, !a"
    return Case([tensor, vector(shape)] + [vector(shape, "i1")] * masked, tensor, body, expect)


def in_memory(lanes, body, expect):
    """`body` works on %m, which starts as %a, with the mask %c and the indices %i, which fall."""
    size = lanes + 2
    text = f"""%m = memref.alloc() : memref<{size}xf32>
        vector.store %a, %m[%c0] : memref<{size}xf32>, !a
        %up = vector.step : vector<{lanes}xindex>
        %top = arith.constant dense<{lanes - 1}> : vector<{lanes}xindex>
        %i = arith.subi %top, %up : vector<{lanes}xindex>
        {body.replace("!m", f"memref<{size}xf32>").replace("!i", f"vector<{lanes}xindex>")}"""
    is_store = "%r" not in body
    if is_store:
        text += f"\n%r = vector.load %m[%c0] : memref<{size}xf32>, !a"
    types = [vector([size]), vector([lanes]), vector([lanes], "i1")]
    text += f"\nmemref.dealloc %m : memref<{size}xf32>"
    return Case(types, types[0 if is_store else 1], text, expect)


def assigned(array, where, values):
    array = array.copy()
    array[where] = values
    return array


def indexed_accesses(n):
    def places(mask):
        return np.flatnonzero(mask)

    return [
        in_memory(n, "%r = vector.gather %m[%c1][%i], %c, %b : !m, !i, !c, !b into !b",
                  lambda a, b, c: np.where(c, a[n:0:-1], b)),
        in_memory(n, "vector.scatter %m[%c1][%i], %c, %b : !m, !i, !c, !b",
                  lambda a, b, c: assigned(a, n - places(c), b[c])),
        in_memory(n, "%r = vector.maskedload %m[%c2], %c, %b : !m, !c, !b into !b",
                  lambda a, b, c: np.where(c, a[2:], b)),
        in_memory(n, "vector.maskedstore %m[%c2], %c, %b : !m, !c, !b",
                  lambda a, b, c: assigned(a, 2 + places(c), b[c])),
        in_memory(n, "%r = vector.expandload %m[%c1], %c, %b : !m, !c, !b into !b",
                  lambda a, b, c: assigned(b, c, a[1 : 1 + c.sum()])),
        in_memory(n, "vector.compressstore %m[%c1], %c, %b : !m, !c, !b",
                  lambda a, b, c: assigned(a, slice(1, 1 + c.sum()), b[c])),
    ]  # fmt: skip


def fields(count, bits, signed):
    """Bytes as fields of `bits`, extended."""
    lanes = count * 8 // bits

    def expect(a):
        digits = np.unpackbits(a.view(np.uint8), bitorder="little").reshape(lanes, bits)
        weights = 1 << np.arange(bits)
        weights[-1] *= -1 if signed else 1
        return digits @ weights

    body = f"""%n = vector.bitcast %a : !a to vector<{lanes}xi{bits}>
        %r = arith.{"extsi" if signed else "extui"} %n : vector<{lanes}xi{bits}> to !r"""
    return Case([vector([count], "i8")], vector([lanes], "i32"), body, expect)


def packed(count, bits):
    lanes = count * 8 // bits

    def expect(a):
        digits = (a[:, None] >> np.arange(bits) & 1).astype(np.uint8)
        return np.packbits(digits.ravel(), bitorder="little").view(np.int8)

    body = f"""%n = arith.trunci %a : !a to vector<{lanes}xi{bits}>
        %r = vector.bitcast %n : vector<{lanes}xi{bits}> to !r"""
    return Case([vector([lanes], "i32")], vector([count], "i8"), body, expect)


def bit_cast(shape, source, to):
    result = np.zeros(shape, DTYPES[source]).view(DTYPES[to])
    return Case([vector(shape, source)], vector(result.shape, to),
                "%r = vector.bitcast %a : !a to !r", lambda a: a.view(DTYPES[to]))  # fmt: skip


def control_flow(shape):
    square = vector(shape, "i32")
    swapping = """%r, %s = scf.for %i = %c0 to %c3 step %c1
            iter_args(%x = %a, %y = %b) -> (!a, !a) {
          %t = vector.transpose %x, [1, 0] : !a to !a
          %sum = arith.addi %t, %y : !a
          scf.yield %sum, %x : !a, !a
        }"""
    branching = """cf.cond_br %c, ^join(%a, %b : !a, !a), ^join(%b, %a : !a, !a)
        ^join(%x: !a, %y: !a):
        %r = arith.subi %x, %y : !a"""
    counting = """%n, %last = scf.while (%i = %c0, %x = %a) : (index, !a) -> (index, !a) {
          %more = arith.cmpi ult, %i, %c2 : index
          scf.condition(%more) %i, %x : index, !a
        } do {
        ^body(%i: index, %x: !a):
          %next = arith.addi %i, %c1 : index
          %y = arith.muli %x, %b : !a
          scf.yield %next, %y : index, !a
        }
        %r = scf.if %c -> !a { scf.yield %last : !a } else { scf.yield %b : !a }"""

    def swapped(x, y):
        for _ in range(3):
            x, y = x.T + y, x
        return x

    return [
        Case([square] * 2, square, swapping, swapped),
        Case([square, square, "i1"], square, branching, lambda a, b, c: a - b if c else b - a),
        Case([square, square, "i1"], square, counting, lambda a, b, c: a * b * b if c else b),
    ]


def dynamic_positions(shape):
    whole, row = vector(shape), vector(shape[1:])
    at = "%flag = arith.index_castui %c : i1 to index\n%i = arith.addi %flag, %c1 : index\n"
    return [
        Case([whole, row, "i1"], row, at + "%r = vector.extract %a[%i] : !r from !a",
             lambda a, b, c: a[1 + c]),
        Case([whole, row, "i1"], whole, at + "%r = vector.insert %b, %a[%i] : !b into !a",
             lambda a, b, c: assigned(a, 1 + c, b)),
    ]  # fmt: skip


def mixed_widths(shape):
    body = f"""%wide = arith.sitofp %a : !a to !b
        %less = arith.cmpf olt, %wide, %b : !b
        %one = arith.constant dense<1> : !a
        %odd = arith.ori %a, %one : !a
        %narrow = arith.fptosi %b : !b to !a
        %rest = arith.divsi %narrow, %odd : !a
        %r = arith.select %less, %rest, %a : {vector(shape, "i1")}, !a"""
    return Case([vector(shape, "i8"), vector(shape, "f64")], vector(shape, "i8"), body,
                lambda a, b: np.where(a < b, np.trunc(b / (a | 1)), a))  # fmt: skip


def movements(rows, columns):
    whole, box = vector([rows, columns]), vector([rows - 2, columns - 3])
    slicing = f"offsets = [1, 2], sizes = [{rows - 2}, {columns - 3}], strides = [1, 1]"
    picks = [(7 * row * row + 3) % (2 * rows) for row in range(rows)]
    return [
        transpose([rows, columns], [1, 0]),
        Case([whole], box, f"%r = vector.extract_strided_slice %a {{{slicing}}} : !a to !r",
             lambda a: a[1:-1, 2:-1]),
        Case([whole, box], whole,
             "%r = vector.insert_strided_slice %b, %a {offsets = [1, 2], strides = [1, 1]}"
             " : !b into !a",
             lambda a, b: assigned(a, np.s_[1:-1, 2:-1], b)),
        Case([whole] * 2, vector([rows, 2 * columns]), "%r = vector.interleave %a, %b : !a -> !r",
             lambda a, b: np.stack([a, b], -1).reshape(rows, -1)),
        Case([whole] * 2, whole, f"%r = vector.shuffle %a, %b {picks} : !a, !b",
             lambda a, b: np.concatenate([a, b])[picks]),
        Case([vector([rows, 1])], whole, "%r = vector.broadcast %a : !a to !r",
             lambda a: np.repeat(a, columns, 1)),
        Case([whole], "f32", "%r = vector.extract %a[2, 3] : f32 from !a", lambda a: a[2, 3]),
        Case([vector([rows]), vector([columns]), whole], whole,
             "%r = vector.outerproduct %a, %b, %c : !a, !b", lambda a, b, c: np.outer(a, b) + c),
    ]  # fmt: skip


def shuffle_of_memory(element, size, picks):
    """The planner may load any window of the two tensors, and reuse it for several purposes."""
    tensor, whole = f"tensor<{size}x{element}>", vector([size], element)
    body = f"""%pad = ub.poison : {element}
        %x = vector.transfer_read %a[%c0], %pad : !a, {whole}
        %y = vector.transfer_read %b[%c0], %pad : !b, {whole}
        %s = vector.shuffle %x, %y {picks} : {whole}, {whole}
        %empty = tensor.empty() : !r
        %r = vector.transfer_write %s, %empty[%c0] : {vector([len(picks)], element)}, !r"""
    result = f"tensor<{len(picks)}x{element}>"
    return Case([tensor] * 2, result, body, lambda a, b: np.concatenate([a, b])[picks])


def irregular_shuffles(seed, count):
    """Short runs that repeat, as broadcasts and insertions from memory make them."""
    rng = np.random.default_rng(seed)
    cases = []
    for _ in range(count):
        size = int(rng.integers(2, 12))
        picks = []
        for _ in range(rng.integers(2, 12)):
            run = (rng.integers(2 * size) + np.arange(rng.choice([1, 1, 2, 4]))) % (2 * size)
            picks += run.tolist() * int(rng.choice([1, 1, 2, 4]))
        cases.append(shuffle_of_memory(rng.choice(["i8", "i16", "f32", "f64"]), size, picks))
    return cases


MEMREF_OF_VECTORS = Case(
    [vector([2, 3]), vector([2, 3])],
    vector([2, 2, 3]),
    """%m = memref.alloca() : memref<2x!a>
    memref.store %a, %m[%c0] : memref<2x!a>
    memref.store %b, %m[%c1] : memref<2x!a>
    %pad = arith.constant dense<5.0> : !a
    %r = vector.transfer_read %m[%c1], %pad : memref<2x!a>, !r""",
    lambda a, b: np.stack([b, np.full_like(a, 5)]),
)

GROUPS = {
    "reductions": [
        reduction("add", "i32", [8, 8], [1]),
        reduction("add", "f32", [5, 13], [1]),
        reduction("add", "i8", [7, 35], [1]),
        reduction("mul", "i16", [19, 2], [0]),
        reduction("maximumf", "f64", [3, 5, 6], [0, 2]),
        reduction("minnumf", "f32", [3, 7], [1], masked=True),
        reduction("minsi", "i64", [11], [0], masked=True),
        reduction("xor", "i16", [9, 3], [0, 1]),
        reduction("and", "i1", [6, 4], [1]),
        scan([3, 5], 1, inclusive=True),
        scan([4, 2, 3], 0, inclusive=False),
        scan([70], 0, inclusive=False),
    ],
    "contractions": [
        contraction("mk,kn->mn", {"m": 5, "n": 11, "k": 3}),
        contraction("mk,nk->nm", {"m": 3, "n": 2, "k": 19}, "i8", "i32"),
        contraction("mk,k->m", {"m": 7, "k": 9}, "f16", "f32"),
        contraction("ij,ij->", {"i": 3, "j": 5}),
        contraction("bkm,bkn->bmn", {"b": 2, "m": 3, "n": 1, "k": 6}, "f64", "f64"),
        contraction("mk,kn->mn", {"m": 4, "n": 6, "k": 5}, box=[3, 5, 2]),
        contraction("mk,kn->mn", {"m": 2, "n": 3, "k": 4}, masked=True),
    ],
    "memory": [
        padded_read([4, 9], [4, 11], [1, 2]),
        padded_read([5, 7], [3, 10], [3, 0], transposed=True, masked=True),
        clipped_write([4, 9], [4, 11], [1, 2]),
        clipped_write([3, 12], [3, 9], [1, 0], masked=True),
        clipped_write([3, 3], [3, 5], [0, 0], masked=True),
        *indexed_accesses(11),
        MEMREF_OF_VECTORS,
    ],
    "widths": [
        fields(9, 4, signed=True),
        fields(5, 2, signed=False),
        fields(3, 1, signed=False),
        fields(6, 3, signed=True),
        packed(9, 4),
        packed(5, 1),
        packed(3, 6),
        bit_cast([3, 6], "i8", "i16"),
        bit_cast([11], "f64", "i8"),
        bit_cast([1], "f32", "i32"),
        mixed_widths([5, 7]),
        transpose([3, 5], [1, 0], "i1"),
    ],
    "movement": [*movements(5, 7), *dynamic_positions([3, 5]), *control_flow([5, 5])],
    "shuffles": [
        shuffle_of_memory("f32", 2, [0, 2, 0, 2, 0, 0, 0, 0]),
        *irregular_shuffles(seed=0, count=24),
    ],
    "large movement": [
        *movements(33, 27),
        *movements(70, 65)[:5],
        transpose([9, 3, 50], [2, 0, 1], "i8"),
        *dynamic_positions([3, 600]),
        *control_flow([25, 25]),
    ],
    "large arithmetic": [
        reduction("add", "f32", [37, 29], [1], masked=True),
        reduction("minsi", "i16", [5, 300], [0]),
        reduction("xor", "i32", [1500], [0]),
        scan([30, 40], 1, inclusive=True),
        contraction("mk,kn->mn", {"m": 21, "n": 24, "k": 33}),
        contraction("k,k->", {"k": 700}, "i8", "i32"),
        mixed_widths([3, 201]),
        fields(300, 4, signed=True),
    ],
    "large memory": [
        padded_read([20, 30], [24, 32], [1, 2], transposed=True),
        clipped_write([20, 30], [24, 32], [1, 2], masked=True),
        *indexed_accesses(515),
    ],
}
