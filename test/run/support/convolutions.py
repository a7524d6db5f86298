"""Convolutions as `linalg.generic`, and their values by NumPy."""

import json

import numpy as np

import pleat
from support.weighted_programs import program, type_of


def literal(array):
    return f'arith.constant dense<"0x{array.tobytes().hex()}"> : {type_of(array)}'


def convolution(x, taps, dilation=1, kind="weight", dynamic=False):
    """`x` is [batch, places..., channels] and `taps` is [taps..., channels, filters].

    The `kind` of the filter is "weight", "literal" or "argument". Gives the text and its weights.
    """
    rank = x.ndim - 2
    reach = [dilation * (count - 1) for count in taps.shape[:rank]]
    sizes = [x.shape[0], *(np.array(x.shape[1:-1]) - reach)]

    def spell(leading, last):
        return f"tensor<{''.join('?x' if dynamic else f'{n}x' for n in leading)}{last}xf32>"

    data, result = spell(x.shape[:-1], x.shape[-1]), spell(sizes, taps.shape[-1])
    places, steps = [f"p{n}" for n in range(rank)], [f"t{n}" for n in range(rank)]
    reads = [f"{place} + {dilation} * {step}" for place, step in zip(places, steps, strict=True)]
    loops = ", ".join(["n", *places, "f", *steps, "c"])
    maps = ", ".join(
        f"affine_map<({loops}) -> ({', '.join(indices)})>"
        for indices in (["n", *reads, "c"], [*steps, "c", "f"], ["n", *places, "f"])
    )
    lines = [f"%taps = {literal(taps)}"] if kind == "literal" else []
    for axis, less in enumerate([0, *reach] if dynamic else []):
        lines += [
            f"%axis{axis} = arith.constant {axis} : index",
            f"%less{axis} = arith.constant {less} : index",
            f"%all{axis} = tensor.dim %x, %axis{axis} : {data}",
            f"%size{axis} = arith.subi %all{axis}, %less{axis} : index",
        ]
    given = f"[{', '.join(f'%size{n}' for n in range(rank + 1))}]" * dynamic
    kinds = json.dumps(["parallel"] * (rank + 2) + ["reduction"] * (rank + 1))
    body = f"""
      %zero = arith.constant 0.0 : f32
      %zeros = tensor.splat %zero{given} : {result}
      %y = linalg.generic {{indexing_maps = [{maps}], iterator_types = {kinds}}}
          ins(%x, %taps : {data}, {type_of(taps)}) outs(%zeros : {result}) {{
      ^bb0(%a: f32, %b: f32, %sum: f32):
        %term = arith.mulf %a, %b : f32
        %next = arith.addf %sum, %term : f32
        linalg.yield %next : f32
      }} -> {result}
      return %y : {result}"""
    weights = {"taps": taps} if kind == "weight" else {}
    more = f", %taps: {type_of(taps)}" if kind == "argument" else ""
    return program(weights, f"(%x: {data}{more}) -> {result}", "\n".join([*lines, body])), weights


def windows_of(x, shape, dilation=1):
    """As [batch, places..., channels, taps...]."""
    spans = [dilation * (count - 1) + 1 for count in shape]
    views = np.lib.stride_tricks.sliding_window_view(x, spans, range(1, x.ndim - 1))
    return views[(..., *[slice(None, None, dilation)] * len(shape))]


def convolve(x, taps, dilation=1):
    """In float64, a product at a time, so that NaN and infinity land where they belong."""
    rank = x.ndim - 2
    views = windows_of(x.astype(float), taps.shape[:rank], dilation)
    letters = "uvw"[:rank]
    with np.errstate(invalid="ignore"):
        return np.einsum(f"...c{letters},{letters}cf->...f", views, taps.astype(float))


def compile_with(algorithm, source, folder, **options):
    """Gives the program's one group with a sum that algorithm."""
    report = pleat.explain(source)
    [key] = [group.key for group in report.groups if "s0" in group.formula]
    plan = {"target": report.target, "formula": key, "plan": {"algorithm": algorithm}}
    path = folder / "plans.json"
    path.write_text(json.dumps({"version": 1, "plans": [plan]}))
    assert algorithm in str([group.plan for group in pleat.explain(source, plans=path).groups])
    return pleat.compile(source, plans=path, **options)
