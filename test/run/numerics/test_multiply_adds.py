"""All readers of a product, or of a sum that one was fused into, see the same value."""

import numpy as np
import pytest

MAPS = """!t = tensor<8x200xf32>
!r = tensor<8xf32>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
"""
# Each gives %v from %a and %s, in the body of both ops, and what is to come before them.
SPELLINGS = {
    "one product": ("%y = arith.mulf %x, %scale : !t", "%v = arith.addf %a, %none : f32"),
    "a product in each body": ("%y = tensor.cast %x : !t to !t", "%v = arith.mulf %a, %s : f32"),
    "a fused sum": (
        "%p = arith.mulf %x, %scale : !t\n%y = arith.addf %p, %x : !t",
        "%v = arith.addf %a, %none : f32",
    ),
}
TARGETS = [[], ["--target=aarch64-sve"], ["--target=riscv64-v"], ["--target=vulkan"]]


def distance_to_peak(name, before, value):
    return f"""func.func private @{name}(%x: !t) -> !t {{
      %s = arith.constant 0.0883883 : f32
      %none = arith.constant -0.0 : f32
      %scale = arith.constant dense<0.0883883> : !t
      %least = arith.constant dense<0xFF800000> : !r
      {before}
      %peak = linalg.generic {{indexing_maps = [#all, #row],
                               iterator_types = ["parallel", "reduction"]}}
          ins(%y : !t) outs(%least : !r) {{
      ^bb0(%a: f32, %m: f32):
        {value}
        %n = arith.maximumf %v, %m : f32
        linalg.yield %n : f32
      }} -> !r
      %e = tensor.empty() : !t
      %d = linalg.generic {{indexing_maps = [#all, #row, #all],
                            iterator_types = ["parallel", "parallel"]}}
          ins(%y, %peak : !t, !r) outs(%e : !t) {{
      ^bb0(%a: f32, %m: f32, %unused: f32):
        {value}
        %n = arith.subf %v, %m : f32
        linalg.yield %n : f32
      }} -> !t
      return %d : !t
    }}
    """


@pytest.mark.parametrize("flags", TARGETS, ids=str)
def test_the_largest_product_is_at_no_distance_from_itself(run, run_on_device, flags):
    count = len(SPELLINGS)
    types = ", ".join(["!t"] * count)
    source = MAPS + "".join(
        distance_to_peak(f"f{k}", *spelling) for k, spelling in enumerate(SPELLINGS.values())
    )
    source += f"func.func @main({', '.join(f'%x{k}: !t' for k in range(count))}) -> ({types}) {{\n"
    source += "".join(f"%r{k} = call @f{k}(%x{k}) : (!t) -> !t\n" for k in range(count))
    source += f"return {', '.join(f'%r{k}' for k in range(count))} : {types}\n}}"
    x = np.random.default_rng(0).standard_normal((8, 200), np.float32) * np.float32(1e12)
    if "--target=vulkan" in flags:
        results = run_on_device(source, *[x] * count, results=count)
    else:
        results = run(source, *[x] * count, results=count, flags=flags)
    for name, distances in zip(SPELLINGS, results, strict=True):
        np.testing.assert_array_equal(distances.max(axis=1), 0, err_msg=name)
