"""Choosing a Vulkan device, its limits, and what it may do wrong."""

import os
import re

import numpy as np
import pytest

LAVAPIPE = ("--target", "vulkan", "--device", "lavapipe")
DOUBLE = """func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}"""


@pytest.fixture
def refusal(pleat, tmp_path, monkeypatch):
    """The message of a run that must fail, and leave no output."""
    monkeypatch.delenv("VK_INSTANCE_LAYERS")

    def run(*flags, source=DOUBLE, argument=None, status=1, **variables):
        np.save(tmp_path / "x.npy", np.ones(2000, "f4") if argument is None else argument)
        words = ["run", "-", *LAVAPIPE, "--input", "x.npy", "--output", "y.npy", *flags]
        done = pleat(*words, input=source, status=status, env=os.environ | variables)
        assert not (tmp_path / "y.npy").exists()
        return done.stderr

    return run


def test_devices_are_listed_and_chosen(pleat, refusal):
    number = re.search(r"^(\d+): llvmpipe.*CPU", pleat("devices").stdout, re.M)[1]
    assert "  maxStorageBufferRange=134217728\n" in pleat("devices", "--device", number).stdout
    assert re.search(r"no Vulkan device 'abacus'.*llvmpipe", refusal("--device", "abacus"), re.S)


def test_no_device_and_no_loader(pleat, refusal, tmp_path):
    assert "found no Vulkan device" in refusal(VK_ICD_FILENAMES=str(tmp_path / "none.json"))
    for name in ("libvulkan.so", "libvulkan.so.1"):
        (tmp_path / name).touch()
    assert "cannot load libvulkan.so.1" in refusal(LD_LIBRARY_PATH=str(tmp_path))
    without = {"env": os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}, "input": DOUBLE}
    pleat("compile", "-", "--target", "vulkan", "-o", "k.spv", **without)
    assert pleat("run", "-", "--input", "x.npy", **without).stdout.startswith("[2")


def test_a_driver_that_fails(refusal, faulty_driver):
    for function, after, result, message in [
        ("vkCreateDevice", 0, -3, "cannot open llvmpipe.*: the driver failed"),
        ("vkAllocateMemory", 2, -2, "cannot allocate 8000 bytes: the device is out of memory"),
        ("vkCreateComputePipelines", 0, -1, "cannot compile the kernel .*host is out of memory"),
        ("vkQueueSubmit", 1, -4, "cannot run on llvmpipe.*: the device was lost"),
    ]:
        failure = {"FAIL_FUNCTION": function, "FAIL_AFTER": str(after), "FAIL_RESULT": str(result)}
        assert re.search(message, refusal(**faulty_driver, **failure, FAIL_COUNT="9"))


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (
            "maxStorageBufferRange=1024,bufferDeviceAddress=0",
            "8000 bytes is past the device's maxStorageBufferRange",
        ),
        ("heapSize=12000", "the device is out of memory"),
        (
            "maxComputeWorkGroupCountX=1,maxComputeWorkGroupCountY=1",
            "past the device's maxComputeWorkGroupCount",
        ),
        ("maxComputeSharedMemorySize=999999", "maxComputeSharedMemorySize is only"),
    ],
)
def test_limits_are_named(refusal, limits, message):
    assert message in refusal("--device-limits", limits)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "k.spv"], "need --target vulkan"),
        (["-o", "k.so", "--target", "vulkan"], "must end in .spv or .mlir"),
        (["-o", "k.spv", "--target", "vulkan", "--header", "k.h"], "has no --header"),
        (["-o", "k.spv", "--target", "vulkan", "--device-limits", "speed=9"], "shaderFloat16"),
    ],
)
def test_bad_usage(pleat, words, message):
    assert message in pleat("compile", "-", *words, input=DOUBLE, status=2).stderr


@pytest.mark.parametrize(("independence", "widths"), [(2, {32, 64}), (1, {32}), (0, set())])
def test_widths_that_must_share_a_float_control_keep_it_only_together(
    pleat, tmp_path, independence, widths
):
    source = """func.func @f(%x: f64, %y: f32, %z: f16) -> (f64, f32, f16) {
      %a = arith.addf %x, %x : f64
      %b = arith.addf %y, %y : f32
      %c = arith.addf %z, %z : f16
      return %a, %b, %c : f64, f32, f16
    }"""
    limits = "shaderDenormPreserveFloat32=1,shaderDenormPreserveFloat64=1"
    limits += f",shaderRoundingModeRTEFloat16=0,denormBehaviorIndependence={independence}"
    limits += f",roundingModeIndependence={independence}"
    pleat("compile", "-", "--target=vulkan", f"--device-limits={limits}", "-o=k.spv", input=source)
    description = (tmp_path / "k.spv.json").read_text()
    for control in "DenormPreserve", "RoundingModeRTE":
        assert set(map(int, re.findall(rf"{control}Float(\d+)", description))) == widths


@pytest.mark.parametrize("lacking", ["", ",storageBuffer8BitAccess=0,storageBuffer16BitAccess=0"])
def test_buffers_that_are_too_large_to_bind(run_on_device, lacking):
    source = """func.func @f(%x: tensor<?x64xf16>, %w: tensor<64x64xf16>, %c: tensor<?x64xf32>)
        -> (tensor<?x64xf32>, tensor<?x64xi8>) {
      %y = linalg.matmul ins(%x, %w : tensor<?x64xf16>, tensor<64x64xf16>)
                         outs(%c : tensor<?x64xf32>) -> tensor<?x64xf32>
      %z = arith.fptosi %x : tensor<?x64xf16> to tensor<?x64xi8>
      return %y, %z : tensor<?x64xf32>, tensor<?x64xi8>
    }"""
    x = np.random.default_rng(0).integers(-9, 9, (64, 64)).astype("f2")
    for rows in 3, 37:
        flags = [f"--device-limits=maxStorageBufferRange=512{lacking}"]
        y, z = run_on_device(source, x[:rows], x, x[:rows].astype("f4"), results=2, flags=flags)
        np.testing.assert_array_equal(y, x[:rows].astype(int) @ x.astype(int) + x[:rows])
        np.testing.assert_array_equal(z, x[:rows])


def test_more_buffers_and_scalars_than_a_kernel_can_be_given(run_on_device):
    tensor, count = "tensor<?x?xi32>", 7
    parameters = ", ".join(f"%a{n}: {tensor}" for n in range(count))
    lines = [f"%s0 = arith.muli %a0, %a0 : {tensor}"]
    lines += [f"%s{n} = arith.subi %a{n}, %s{n - 1} : {tensor}" for n in range(1, count)]
    source = f"""func.func @f({parameters}) -> ({tensor}, {tensor}) {{
      {" ".join(lines)}
      return %s5, %s6 : {tensor}, {tensor}
    }}"""
    arrays = np.random.default_rng(0).integers(-99, 99, (count, 5, 13), "i4")
    sums = [arrays[0] ** 2]
    for array in arrays[1:]:
        sums.append(array - sums[-1])
    flags = ["--device-limits", "portable,maxPushConstantsSize=4"]
    np.testing.assert_array_equal(run_on_device(source, *arrays, results=2, flags=flags), sums[5:])


def test_loops_that_the_device_cuts_short_are_an_error(run_on_device, older_lavapipe, refusal):
    source = """func.func @f(%n: i32) -> i32 {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %r = scf.for %i = %zero to %n step %one iter_args(%s = %one) -> i32 : i32 {
        %square = arith.muli %s, %s : i32
        %next = arith.addi %square, %i : i32
        scf.yield %next : i32
      }
      return %r : i32
    }"""
    value = 1
    for trip in range(65_000):
        value = (value * value + trip) % 2**32
    assert run_on_device(source, np.int32(65_000))[0].view("u4") == value
    message = refusal(source=source, argument=np.int32(66_000))
    assert re.search(r"<stdin>:\d+:\d+: .* after 65535 trips", message)


def test_an_access_out_of_range_is_located(refusal):
    source = """func.func @f(%x: tensor<?xi32>) -> i32 {
      %c0 = arith.constant 0 : index
      %first = tensor.extract %x[%c0] : tensor<?xi32>
      %at = arith.index_cast %first : i32 to index
      %r = tensor.extract %x[%at] : tensor<?xi32>
      return %r : i32
    }"""
    assert "<stdin>:5:12: " in refusal(source=source, argument=np.int32([10**9]))


def test_bench_reads_the_devices_clock(pleat):
    line = pleat("bench", "-", *LAVAPIPE, input=DOUBLE).stdout
    assert re.fullmatch(r"@f: [\d.]+ \w?s \(median of \d+ calls; best .*GB/s\n", line)
