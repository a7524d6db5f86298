"""Linalg on the emulated machines: the benchmark's kernels, and the code of their inner loops.

A sample of the kernels runs, each on one machine; with PLEAT_EXHAUSTIVE=1, all run on all.
"""

import itertools
import os
import re
import subprocess
from pathlib import Path

import pytest
import suite

from schedule.small_kernels import SIZES, check_small_kernel

MACHINES = [
    ("aarch64-sve", 128),
    ("riscv64-v", 128),
    ("aarch64-sve", 384),
    ("aarch64-neon", 128),
    ("riscv64-v", 256),
    ("aarch64-sve", 2048),
]
PRODUCTS = [name for name in SIZES if "matmul" in name or "conv_" in name]
PRODUCTS += ["attention", "linear_gelu"]
TILE_MACHINES = [("aarch64-sme", bits) for bits in (128, 512, 2048)]


def pairs(names, machines, step):
    if os.environ.get("PLEAT_EXHAUSTIVE"):
        return [(name, *machine) for name in names for machine in machines]
    return [(name, *machine) for name, machine in zip(names[::step], itertools.cycle(machines))]


@pytest.mark.parametrize(
    ("name", "target", "bits"), pairs(list(SIZES), MACHINES, 2) + pairs(PRODUCTS, TILE_MACHINES, 3)
)
def test_kernel(run, name, target, bits):
    check_small_kernel(run, name, ["--target", target, "--vector-bits", str(bits), "--verify-each"])


def innermost_loops(assembly):
    """Each loop of one block, as its lines."""
    blocks = re.finditer(
        r"^(\.LBB\w+):.*\n((?:(?!\.LBB).*\n)*?\tb\S*\t(?:\w+, )*\1\n)", assembly, re.M
    )
    return [re.findall(r"^\t([a-z].*)", block[2], re.M) for block in blocks]


def count(loop, instruction):
    return sum(line.startswith(instruction) for line in loop)


@pytest.fixture
def hottest_loop(pleat, tmp_path):
    def find(name, instruction, *flags):
        source = Path(suite.__file__).with_name(f"{name}.mlir")
        pleat("compile", source, "--threads", "2", "-o", "k.s", *flags)
        loops = innermost_loops((tmp_path / "k.s").read_text())
        # A register tile stores nothing, unlike the transforms around Winograd's products.
        loops = [
            each for each in loops if all("Spill" in line for line in each if line[:2] == "st")
        ]
        loop = max(loops, key=lambda lines: count(lines, instruction))
        assert not [line for line in loop if re.search(r"Spill|Reload|\bsp\b", line)]
        return loop

    return find


@pytest.mark.parametrize("name", ["matmul_1024", "matmul_odd", "matmul_dynamic", "conv_nhwc"])
@pytest.mark.parametrize(("target", "register"), [("aarch64-neon", "v"), ("aarch64-sve", "z")])
def test_modelled_share_of_the_peak(build, hottest_loop, name, target, register):
    multiply_add, pipes, trips = f"fmla\t{register}", 4, 100
    loop = hottest_loop(name, multiply_add, "--target", target, "--cpu", "neoverse-v2")
    mca = Path((build / "test" / "llvm-tools-dir").read_text().strip()) / "llvm-mca"
    command = [mca, "-mtriple=aarch64", "-mcpu=neoverse-v2", f"-iterations={trips}"]
    report = subprocess.check_output(command, input="\n".join(loop), text=True)
    cycles = int(re.search(r"Total Cycles: +(\d+)", report)[1])
    share = trips * count(loop, multiply_add) / (pipes * cycles)
    print(f"{name} on {target}: {share:.3f}")
    assert share >= (0.85 if "matmul" in name else 0.8)


@pytest.mark.parametrize(
    ("target", "instruction", "least"),
    [("aarch64-sme", "fmopa", 4), ("riscv64-v", "vfmacc.vf", 12)],
)
def test_products_use_the_machine(hottest_loop, target, instruction, least):
    assert count(hottest_loop("matmul_odd", instruction, "--target", target), instruction) >= least


def test_edges_are_predicated_and_records_are_split_by_loads(pleat, tmp_path):
    source = Path(suite.__file__).with_name("rgb_to_gray.mlir")
    pleat("compile", source, "--target", "aarch64-sve", "-o", "k.s")
    assert {"whilelo", "ld3b"} <= set((tmp_path / "k.s").read_text().split())
