"""Programs with parameters, as text, and data for them."""

import numpy as np

ELEMENTS = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "float64": "f64", "bool": "i1"}


def whole_numbers(*shape, seed=0, dtype=np.float32):
    """Their products and sums are exact in any order."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


def type_of(array):
    element = ELEMENTS.get(array.dtype.name, f"i{8 * array.itemsize}")
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"


def program(weights, signature, body):
    """`@main`, in whose body each parameter is a value of its own name."""
    types = {name: type_of(array) for name, array in weights.items()}
    declared = [
        f"ml_program.global private @{name}(#ml_program.extern<{type}>) : {type}"
        for name, type in types.items()
    ]
    loads = [f"%{name} = ml_program.global_load_const @{name} : {t}" for name, t in types.items()]
    return "\n".join([*declared, f"func.func @main{signature} {{", *loads, body, "}", ""])


def dense_layers(count, rows, width, seed=0):
    """Gives the program of `x = x @ w.T + b`, so many times, and its weights."""
    weights, lines = {}, ["%c0 = arith.constant 0 : index"]
    data, square = f"tensor<{rows}x{width}xf32>", f"tensor<{width}x{width}xf32>"
    lines += [f"%n = tensor.dim %x0, %c0 : {data}", f"%square = tensor.empty() : {square}"]
    lines += [f"%empty = tensor.empty({'%n' if rows == '?' else ''}) : {data}"]
    for at in range(count):
        weights[f"w{at}"] = whole_numbers(width, width, seed=seed + at)
        weights[f"b{at}"] = whole_numbers(width, seed=seed + at)
        lines += [
            f"%t{at} = linalg.transpose ins(%w{at} : {square}) outs(%square : {square})",
            "  permutation = [1, 0]",
            f"%s{at} = linalg.broadcast ins(%b{at} : tensor<{width}xf32>) outs(%empty : {data})",
            "  dimensions = [0]",
            f"%x{at + 1} = linalg.matmul ins(%x{at}, %t{at} : {data}, {square})",
            f"  outs(%s{at} : {data}) -> {data}",
        ]
    lines.append(f"return %x{count} : {data}")
    return program(weights, f"(%x0: {data}) -> {data}", "\n".join(lines)), weights


def apply_layers(x, weights):
    for at in range(len(weights) // 2):
        x = x @ weights[f"w{at}"].T + weights[f"b{at}"]
    return x
