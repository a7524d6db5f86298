"""What the inner loops of the benchmark's kernels are made of, by spirv-dis."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

KERNELS = Path(__file__).parents[3] / "benchmarks" / "kernels"
ARITHMETIC = re.compile(r"%v4float %\w+ Fma|OpIMul %v4uint")


def inner_loop(pleat, tmp_path, name):
    """The outermost loop that multiplies vectors, so for a matmul with the fetches of its tiles."""
    pleat("compile", KERNELS / f"{name}.mlir", "--target", "vulkan", "-o", "k.spv")
    subprocess.run(["spirv-val", "--target-env", "vulkan1.2", "k.spv"], cwd=tmp_path, check=True)
    text = subprocess.check_output(["spirv-dis", "k.spv"], cwd=tmp_path, text=True)
    assert text.count("OpEntryPoint") == 1
    loop = re.search(r"OpLoopMerge (%\w+).*\1 = OpLabel", text, re.S)[0]
    assert ARITHMETIC.search(loop)
    return loop


def count_loads(loop):
    """By storage class and type."""
    pointers = dict(re.findall(r"(%\w+) = OpAccessChain %_ptr_(\w+)", loop))
    return Counter(pointers[p] for p in re.findall(r"OpLoad \S+ (%\w+)", loop) if p in pointers)


def assert_nothing_is_rebuilt(loop):
    """A vector may be made only of one scalar, in all its lanes."""
    assert not re.search(r"OpCompositeInsert|OpVectorInsertDynamic|OpVectorExtractDynamic", loop)
    for parts in re.findall(r"OpCompositeConstruct \S+ (.*)", loop):
        assert len(set(parts.split())) == 1, parts


@pytest.mark.parametrize("name", ["matmul_1024", "batch_matmul", "linear_gelu", "matmul_i8"])
def test_aligned_matmuls_load_only_vectors(pleat, tmp_path, name):
    loop = inner_loop(pleat, tmp_path, name)
    loads = {re.sub(r"v4\w+", "v4", kind) for kind in count_loads(loop)}
    assert loads == {"StorageBuffer_v4", "Workgroup_v4"}
    assert_nothing_is_rebuilt(loop)


def test_dequantization_is_fused_and_stays_in_vectors(pleat, tmp_path):
    loop = inner_loop(pleat, tmp_path, "dequant_matvec")
    loads = count_loads(loop)
    assert set(loads) == {f"StorageBuffer_{kind}" for kind in ("v4uchar", "v4half", "half")}
    # The only scalars are a scale and a zero point, for at least 32 weights.
    assert 2 * loads["StorageBuffer_half"] <= loads["StorageBuffer_v4uchar"]
    assert "OpCompositeExtract" not in loop
    assert_nothing_is_rebuilt(loop)
