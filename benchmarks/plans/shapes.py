"""Contractions and convolutions of random shapes, as programs."""

import math
import random
from collections.abc import Sequence

import numpy as np

# Of one program: enough to be timed, and few enough to be tuned in seconds.
FEWEST_PRODUCTS, MOST_PRODUCTS = 20_000, 400_000_000
MOST_ELEMENTS = 5_000_000


def size(rng: random.Random, most: int = 2048) -> int:
    """Skinny, a multiple of 16, or anything, with each order of magnitude as likely."""
    kind = rng.random()
    if kind < 0.2:
        return rng.randint(2, 12)
    number = round(math.exp(rng.uniform(math.log(13), math.log(most))))
    return -(-number // 16) * 16 if kind < 0.6 else number


def tensor(shape: Sequence[int], element: str) -> str:
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"


def write(rng: random.Random, kind: str, spec: str, loops: dict[str, int], **window: int) -> str:
    """`spec` has the indices of the factors and the result. A capital slides a window."""
    stride, taps = window.get("stride", 1), window.get("taps", 1)
    pad = taps // 2
    loops |= {"y": taps, "x": taps}
    operands = spec.split(",")
    names = list(dict.fromkeys("".join(reversed(operands)).lower()))
    indices = {"H": f"h * {stride} + y", "W": f"w * {stride} + x"}
    if taps == 1:
        indices = {"H": f"h * {stride}", "W": f"w * {stride}"}
    extents = loops | {c: (loops.get(c.lower(), 1) - 1) * stride + taps for c in indices}
    shapes = [[extents[c] for c in operand] for operand in operands]
    products = math.prod(loops[name] for name in names)
    if not FEWEST_PRODUCTS < products < MOST_PRODUCTS:
        return ""
    if max(map(math.prod, shapes)) > MOST_ELEMENTS:
        return ""

    element, total = ("i8", "i32") if rng.random() < 0.15 else ("f32", "f32")
    zero, is_constant = "0" if element == "i8" else "0.0", rng.random() < 0.3
    margins = [pad * c.isupper() for c in operands[0]]
    unpadded = tensor([n - 2 * m for n, m in zip(shapes[0], margins, strict=True)], element)
    left, right, result = map(tensor, shapes, [element, element, total])
    lines = [f"%zero = arith.constant {zero} : {total}"]
    if is_constant:
        weights = np.random.default_rng(0).integers(-3, 4, shapes[1])
        data = weights.astype("int8" if element == "i8" else "float32").tobytes().hex()
        lines.append(f'%b = arith.constant dense<"0x{data}"> : {right}')
    if pad:
        places = ", ".join(f"%i{dim}: index" for dim in range(len(margins)))
        lines += [
            f"%edge = arith.constant {zero} : {element}",
            f"%padded = tensor.pad %a low{margins} high{margins} {{",
            f"^bb0({places}): tensor.yield %edge : {element} }} : {unpadded} to {left}",
        ]
    maps = ", ".join(
        f"affine_map<({', '.join(names)}) -> ({', '.join(indices.get(c, c) for c in operand)})>"
        for operand in operands
    )
    kinds = ", ".join('"parallel"' if name in operands[2] else '"reduction"' for name in names)
    widen = [f"%{v}w = arith.extsi %{v} : i8 to i32" for v in "uv"] if element == "i8" else []
    factors, suffix = ("%uw, %vw", "i") if widen else ("%u, %v", "f")
    lines += [
        f"%empty = tensor.empty() : {result}",
        f"%init = linalg.fill ins(%zero : {total}) outs(%empty : {result}) -> {result}",
        f"%c = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
        f"    ins({'%padded' if pad else '%a'}, %b : {left}, {right}) outs(%init : {result}) {{",
        f"^bb0(%u: {element}, %v: {element}, %sum: {total}):",
        *widen,
        f"%product = arith.mul{suffix} {factors} : {total}",
        f"%more = arith.add{suffix} %sum, %product : {total}",
        f"linalg.yield %more : {total} }} -> {result}",
        f"return %c : {result}",
    ]
    sizes = " ".join(f"{name}={loops[name]}" for name in names)
    about = f"{kind} {spec} {sizes}{f' stride={stride}' * (stride > 1)} {element}"
    arguments = f"%a: {unpadded}" + f", %b: {right}" * (not is_constant)
    head = f"// {about}{' constant' * is_constant}\nfunc.func @kernel({arguments}) -> {result} {{"
    return "\n  ".join([head, *lines]) + "\n}\n"


def contraction(rng: random.Random) -> str:
    kind, specs = rng.choice(
        [("matmul", ["mk,kn,mn", "mk,kn,mn", "mk,nk,mn", "km,kn,mn"])] * 4
        + [("batched", ["bmk,bkn,bmn", "bmk,bnk,bmn"]), ("matvec", ["k,nk,n", "k,kn,n"])]
    )
    loops = {"b": size(rng, 64), "m": size(rng), "n": size(rng), "k": size(rng)}
    return write(rng, kind, rng.choice(specs), loops)


def convolution(rng: random.Random) -> str:
    kind, taps, specs = rng.choice(
        [("convolution", rng.choice([3, 3, 3, 5, 7]), ["nHWc,yxcf,nhwf", "ncHW,fcyx,nfhw"])] * 2
        + [("pointwise", 1, ["nHWc,cf,nhwf", "ncHW,fc,nfhw"])]
        + [("depthwise", rng.choice([3, 3, 5]), ["nHWc,yxc,nhwc", "ncHW,cyx,nchw"])]
    )
    height = size(rng, 128)
    loops = {"n": rng.choice([1, 1, 1, 2, 4]), "c": size(rng, 512), "f": size(rng, 512)}
    loops |= {"h": height, "w": rng.choice([height, height, size(rng, 128)])}
    return write(rng, kind, rng.choice(specs), loops, stride=rng.choice([1, 1, 1, 2]), taps=taps)


def draw(seed: int, number: int) -> str:
    """The program's first line says what it is. Even numbers are contractions."""
    rng = random.Random(f"{seed} {number}")
    while not (source := (convolution if number % 2 else contraction)(rng)):
        pass
    return source
