"""The benchmark kernels have no bank conflict, and their accesses to buffers are coalesced."""

from pathlib import Path

import pytest

from .traffic import trace

KERNELS = sorted(Path(__file__).parents[3].glob("benchmarks/kernels/*.mlir"))
USUAL = "maxComputeWorkGroupInvocations=1024,maxComputeWorkGroupSizeX=1024"
USUAL += ",maxComputeSharedMemorySize=49152,shaderIntegerDotProduct=1"
SUBGROUPS = "VK_SUBGROUP_FEATURE_ARITHMETIC_BIT=1,VK_SUBGROUP_FEATURE_SHUFFLE_BIT=1"
DEVICES = {
    "least": "portable",
    "32": f"{USUAL},{SUBGROUPS},subgroupSize=32,cooperativeMatrix=1",
    "64": f"{USUAL},{SUBGROUPS},subgroupSize=64",
}


@pytest.mark.parametrize("device", DEVICES)
def test_kernels(pleat, device):
    assert len(KERNELS) == 24
    found, accesses = {}, 0
    for kernel in KERNELS:
        flags = ["--target=vulkan", f"--device-limits={DEVICES[device]}", "--print-after=schedule"]
        launches = trace(pleat("compile", kernel, "-o", "k.spv", *flags).stderr)
        found[kernel.stem] = [(each.conflicts, round(each.coalescing, 2)) for each in launches]
        accesses += sum(each.shared_accesses for each in launches)
    assert all(found.values()) and accesses > 100
    faults = {name: each for name, each in found.items() if any(n > 0 or x < 0.7 for n, x in each)}
    assert faults == {}


def test_the_model_sees_a_conflict_and_a_stride():
    [launch] = trace("""%c1 = arith.constant 1 : index
      %c32 = arith.constant 32 : index
      gpu.launch blocks(%a, %b, %c) in (%d = %c1, %e = %c1, %f = %c1) threads(%x, %y, %z) \
          in (%g = %c32, %h = %c1, %i = %c1) workgroup(%tile : memref<1024xf32>) {
        %at = arith.muli %x, %c32 : index
        %v = memref.load %buffer[%at] : memref<?xf32>
        memref.store %v, %tile[%at] : memref<1024xf32>
      }""")
    assert (launch.conflicts, launch.coalescing) == (31, 1 / 8)


def test_explain_draws_the_tiles(pleat, explain):
    [kernel] = [each for each in KERNELS if each.stem == "matmul_1024"]
    [rows, columns] = explain(kernel, "--target=vulkan")["groups"][0]["stages"][0]["tiles"]
    assert "a gap of" in rows["summary"] and "plain" in columns["summary"]
    assert rows["conflicts"] == columns["conflicts"] == 0
    assert rows["picture"].splitlines()[1] in pleat("explain", kernel, "--target=vulkan").stdout
