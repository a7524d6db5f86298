"""`target="vulkan"` from Python: calls, arrays that stay on the device, weights and models."""

import copy
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.sampling import DEVICE

import pleat as package
from pleat.frontends import builder as b

pytestmark = pytest.mark.usefixtures("python_package", "silent_layers")

GPU = {"target": "vulkan", "device": DEVICE}
LAYER = Path(__file__).parents[3] / "examples/layer.mlir"
WEIGHTS = {"weight": np.float32([[1, 0, 0], [0, 1, 1]]), "bias": np.float32([10, 20])}
PICK = """func.func @pick(%x: tensor<?xf32>, %at: index) -> (tensor<?xf32>, f32) {
  %y = arith.addf %x, %x : tensor<?xf32>
  %one = tensor.extract %y[%at] : tensor<?xf32>
  return %y, %one : tensor<?xf32>, f32
}"""


def accumulator():
    with b.Graph() as graph:
        state, x = (graph.argument(name, (b.symbol("n"),), b.F32) for name in ("state", "x"))
        return graph.finish([state * x], ["y"], [(state, state + x)])


def test_a_call_takes_and_refuses_what_it_does_on_a_cpu():
    pick, x = package.compile(PICK, **GPU).pick, np.arange(12, dtype="f")
    for given in x, x[::-2], x[:1]:
        y, one = pick(given, 0)
        assert_array_equal(y, 2 * given)
        assert one == 2 * given[0]
    out = np.empty(12, "f"), np.empty((), "f")
    assert pick(x, 3, out=out)[1] == 6 and pick.shapes(x[:5], 0) == ((5,), ())
    for arguments, options, message in [
        ((x.astype("f8"), 0), {}, r"argument 0 of @pick \(tensor<\?xf32>\) .* not float32"),
        ((x.reshape(3, 4), 0), {}, r"the shape \[3, 4\]"),
        ((x[:5], 0), {"out": out}, "does not have the shape"),
        ((out[0], 0), {"out": out}, "overlaps argument 0"),
    ]:
        with pytest.raises(package.OperandError, match=message):
            pick(*arguments, **options)
    with pytest.raises(package.KernelError, match=r"<stdin>:3:10"):
        pick(x, 12)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda at: pick(x, at)[1], range(12))) == list(2 * x)


def test_states_and_results_stay_on_the_device():
    step, x = package.compile(accumulator(), **GPU), np.arange(5, dtype="f")
    state, on_host = package.to_device(np.ones(5, "f"), DEVICE), np.ones(5, "f")
    results = [step(state, x) for _ in range(3)]
    assert all(isinstance(each, package.DeviceArray) for each in results)
    assert step.main.shapes(state, x) == ((5,),)
    assert_array_equal(results, [step(on_host, x) for _ in range(3)])
    assert_array_equal([state.numpy(), on_host], [1 + 3 * x] * 2)
    y, one = package.compile(PICK, **GPU)(results[0], 2)
    assert (pickle.loads(pickle.dumps(y)).numpy().tolist(), one) == ([0, 2, 4, 6, 8], 4)
    with pytest.raises(package.OperandError, match="overlaps"):
        step(state, state)
    with pytest.raises(package.OperandError, match="not in the CPU's memory"):
        package.compile(PICK)(state, 0)


def test_weights_are_replaced_saved_and_copied(pleat, tmp_path):
    module, x = package.compile(LAYER, **GPU), np.float32([[1, 2, 3]])
    with pytest.raises(package.WeightsError, match="not been loaded"):
        module(x)
    module.load_weights(WEIGHTS)
    module.save(tmp_path / "layer.spv")
    other = copy.deepcopy(module)
    with pytest.raises(package.WeightsError, match="'bias'"):
        module.load_weights(WEIGHTS | {"bias": np.zeros(3, "f")})
    assert_array_equal(module(x), [[11, 25]])
    module.load_weights(WEIGHTS | {"bias": np.zeros(2, "f")})
    assert_array_equal(module(x), [[1, 5]])
    package._safetensors.write(tmp_path / "w.safetensors", WEIGHTS)
    pleat("compile", LAYER, "--target=vulkan", "--weights=w.safetensors", "-o", "made.spv")
    for each in (
        other,
        *(package.load(tmp_path / f, device=DEVICE) for f in ("layer.spv", "made.spv")),
    ):
        assert_array_equal(each(x), [[11, 25]])


@pytest.mark.parametrize("suffix", [".json", ".bin", ".weights"])
def test_a_damaged_file_is_refused(tmp_path, suffix):
    package.compile(LAYER, weights=WEIGHTS, **GPU).save(tmp_path / "k.spv")
    path = tmp_path / f"k.spv{suffix}"
    whole = path.read_bytes()
    changed = (
        whole.replace(b'"buffers"', b'"buffer"') if suffix == ".json" else whole[:-9] + b"12345678!"
    )
    for damaged in whole[: len(whole) // 2], changed:
        path.write_bytes(damaged)
        with pytest.raises(package.Error, match=r"damaged|no JSON"):
            package.load(tmp_path / "k.spv", device=DEVICE)


FAULTS = """
import numpy as np, pleat, sys
x, source = np.ones(1000, "f"), sys.stdin.read()
module = pleat.compile(source, target="vulkan", device="llvmpipe")
for _ in range(8):
    try:
        print(module(x, 0)[1])
    except (MemoryError, pleat.KernelError) as error:
        print(type(error).__name__, error)
print(pleat.compile(source, target="vulkan", device="llvmpipe")(x, 0)[1])
"""


@pytest.mark.parametrize(
    ("function", "first", "count", "result", "lines"),
    [
        ("vkAllocateMemory", 1, 2, -2, ["MemoryError", *["2.0"] * 8]),
        ("vkQueueSubmit", 0, 1, -4, [*["the device was lost"] * 8, "2.0"]),
        # After a first few calls, none records anything or makes a pipeline.
        ("vkBeginCommandBuffer", 6, 4, -1, ["2.0"] * 8),
        ("vkCreateComputePipelines", 4, 4, -1, ["2.0"] * 8),
    ],
)
def test_a_failing_device(faulty_driver, function, first, count, result, lines):
    failure = {
        "FAIL_FUNCTION": function,
        "FAIL_AFTER": first,
        "FAIL_COUNT": count,
        "FAIL_RESULT": result,
    }
    environment = os.environ | faulty_driver | {name: str(x) for name, x in failure.items()}
    done = subprocess.run(
        [sys.executable, "-c", FAULTS], input=PICK, env=environment, text=True, capture_output=True
    )
    printed = done.stdout.splitlines()
    assert len(printed) >= len(lines) and all(map(str.__contains__, printed, lines)), done


def test_a_buffer_past_the_binding_limit():
    module, x = package.compile(PICK, target="vulkan", device="llvmpipe"), np.ones(2**25 + 9, "f")
    x[-1] = 7
    for given in x, x[-3:]:
        y, last = module(given, len(given) - 1)
        assert last == 14 and np.array_equal(y, 2 * given)


def test_profile_and_tune_read_the_devices_clock(tmp_path):
    with b.Graph() as graph:
        x = graph.argument("x", (96, 96), b.F32)
        program = graph.finish([b.reduce("sum", b.matmul(x, x), [1])])
    report = package.profile(program, **GPU)
    product, total = report.groups
    assert product.timing.operations == 2 * 96**3 and product.timing.runs == pytest.approx(1)
    assert product.timing.seconds > 0 and total.timing.seconds > 0
    assert product.timing.roof.name == "copy"
    package.tune(program, output=tmp_path / "plans.json", budget=1, **GPU)
    assert json.loads((tmp_path / "plans.json").read_text())["version"] == 1


def test_pytorch_and_jax():
    import jax.numpy as jnp
    import torch

    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 16, 3, padding=1), torch.nn.BatchNorm2d(16), torch.nn.Flatten(2)
    block = torch.nn.TransformerEncoderLayer(64, 4, 32, batch_first=True)
    model, x = torch.nn.Sequential(*layers, block).eval(), torch.randn(2, 3, 8, 8)
    with torch.no_grad():
        compiled = package.from_torch(model, (x,), **GPU)
        torch.testing.assert_close(compiled(x), model(x))
    assert_array_equal(compiled(package.to_device(x, DEVICE)).numpy(), compiled(x))

    def function(x):
        return jnp.sort(jnp.tanh(x @ x.T)).cumsum(0)

    y = jnp.asarray(x[0, 0].numpy())
    assert_allclose(package.from_jax(function, (y,), **GPU)(y), function(y), atol=1e-5)
    step = package.from_jax(lambda s, y: (s + y, s.sum(0)), (y, y), donate=[0], **GPU)
    state = package.to_device(y, DEVICE)
    updated, sums = step(state, y)
    assert updated is state
    assert_allclose(state.numpy(), 2 * y)
    assert_allclose(sums.numpy(), y.sum(0), atol=1e-6)


def test_an_array_on_the_device_serves_wherever_another_does():
    import torch

    x = package.to_device(torch.arange(3).bfloat16(), DEVICE)
    compiled = package.from_torch(torch.neg, (x,), device_limits="portable", **GPU)
    assert compiled(x).numpy().tolist() == [0, -1, -2]
    weights = {name: package.to_device(each, DEVICE) for name, each in WEIGHTS.items()}
    assert_array_equal(package.compile(LAYER, weights=weights)(np.ones((1, 3), "f")), [[11, 22]])


def test_a_language_model_keeps_its_cache_on_the_device(tmp_path):
    from llm.tiny_models import logits_of, make_model, write_gguf

    model, tokens = make_model("llama", num_hidden_layers=1), list(range(3, 19))
    path = write_gguf(tmp_path / "model.gguf", model, ["Q4_0", "Q8_0"])
    expected = logits_of(model, tokens)[11:]
    for _ in "cold", "warm":
        compiled = package.llm.load(path, context=16, progress=False, **GPU)
        actual = [compiled.feed(tokens[:12]), *(compiled.feed([token]) for token in tokens[12:])]
        assert_allclose(actual, expected, atol=0.03 * np.abs(expected).max())
