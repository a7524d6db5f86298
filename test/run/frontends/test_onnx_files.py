"""Where an ONNX model's weights come from, and what a damaged or hostile file gets."""

import os
import random
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import TensorProto
from support.onnx_models import floats, integers, parse, save

import pleat
from pleat.frontends.onnx import import_model

pytestmark = pytest.mark.usefixtures("python_package")
WEIGHT = floats(40, 30)


def product():
    return parse("g (float[n, 40] x) => () { y = MatMul(x, w) }", w=WEIGHT)


def external(**entries):
    model = product()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value)
    return model


def refusal(model, folder):
    with pytest.raises(pleat.CompileError) as caught:
        import_model(save(model, folder))
    return str(caught.value)


def test_weights_are_not_read_while_importing(tmp_path):
    large = floats(2048, 2048)
    model = parse("g (float[1, 2048] x) => () { y = MatMul(x, w) }")
    constant = onnx.helper.make_node(
        "Constant", [], ["w"], value=onnx.numpy_helper.from_array(large)
    )
    model.graph.node.append(constant)
    path = save(model, tmp_path)
    tracemalloc.start()
    program = import_model(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 16 and len(program.text) < 2000
    np.testing.assert_array_equal(program.weights["w"], large)
    os.truncate(path, 1000)
    with pytest.raises(pleat.CompileError, match="has changed"):
        program.weights["w"]


@pytest.mark.parametrize("is_raw", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i1", "u8", "bool", ml_dtypes.int4])
def test_each_encoding_of_a_large_tensor(tmp_path, dtype, is_raw):
    array = integers(-8, 8, 3, 1001).astype(dtype)
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    model = parse("g () => () { y = Identity(w) }", 21)
    listed = onnx.helper.make_tensor("w", code, array.shape, array)
    model.graph.initializer.append(onnx.numpy_helper.from_array(array, "w") if is_raw else listed)
    np.testing.assert_array_equal(
        import_model(save(model, tmp_path)).weights["w"], array, strict=True
    )


def test_a_sparse_initializer(tmp_path):
    model = parse("g (float[2, 3] x) => () { y = Add(x, w) }")
    values = onnx.numpy_helper.from_array(np.float32([5, 7]), "w")
    places = onnx.numpy_helper.from_array(np.array([1, 5]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2, 3]))
    result = pleat.compile(save(model, tmp_path))(np.ones((2, 3), "f4"))
    np.testing.assert_array_equal(result, [[1, 6, 1], [1, 1, 8]])


def test_the_command_follows_the_links_of_hugging_faces_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    (blobs / "1234").write_bytes(b"odd" + WEIGHT.tobytes())
    (snapshot / "data").symlink_to("../blobs/1234")
    (snapshot / "a.onnx").symlink_to(save(external(location="data", offset="3"), blobs))
    command = [sys.executable, "-m", "pleat.frontends.onnx", snapshot / "a.onnx"]
    command += ["--program=a.mlir", "--weights=a.safetensors"]
    subprocess.run(command, cwd=tmp_path, check=True)
    weights = safetensors.numpy.load_file(tmp_path / "a.safetensors")
    x = floats(2, 40)
    for module in (pleat.compile(tmp_path / "a.mlir", weights=weights), pleat.compile(command[3])):
        np.testing.assert_allclose(module(x), x @ WEIGHT, atol=1e-4)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "../outside"}, "outside the model's folder"),
        ({"location": "{folder}/outside"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
        ({"location": "up/outside"}, "outside the model's folder"),
        ({"location": "pipe"}, "not a regular file"),
        ({"location": "absent"}, "cannot read"),
        ({"location": "data", "offset": "1"}, "past the end"),
        ({"location": "data", "offset": "-1"}, "no number"),
        ({"location": "data", "length": "8"}, "8 bytes"),
        ({}, "no location"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    (inner := tmp_path / "inner").mkdir()
    for path in (tmp_path / "outside", inner / "data"):
        path.write_bytes(WEIGHT.tobytes())
    (inner / "link").symlink_to("../outside")
    (inner / "up").symlink_to("..")
    os.mkfifo(inner / "pipe")
    model = external(**{key: value.format(folder=tmp_path) for key, value in entries.items()})
    assert message in refusal(model, inner)


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ([40, 31], "damaged"),
        ([2**20, 2**20], "damaged"),
        ([2**40] * 2, "shape"),
        ([-40, -30], "shape"),
    ],
)
def test_dimensions_that_the_data_does_not_have(tmp_path, dims, message):
    model = product()
    model.graph.initializer[0].dims[:] = dims
    assert message in refusal(model, tmp_path)


def function(name, body):
    return f'<domain: "local", opset_import: ["" : 20, "local" : 1]> {name} (a) => (b) {{ {body} }}'


DOUBLING = "".join(
    function(f"F{i}", f"c = local.F{i + 1}(a) b = local.F{i + 1}(c)") for i in range(30)
)


@pytest.mark.parametrize(
    ("nodes", "functions", "message"),
    [
        ("a = Add(x, y) y = Relu(a)", "", "depends on itself"),
        ("y = Relu(x) y = Tanh(x)", "", "two nodes give 'y'"),
        ("y = Add(x, absent)", "", "nothing gives 'absent'"),
        ("y = Add(x)", "", "'B' is missing"),
        ("y = Not(x)", "", "cannot be a tensor of float32"),
        ("y = Softmax <axis = 1.0> (x)", "", "'axis' is not of the type INT"),
        ("y = Softmax <axis = 7> (x)", "", "rank 2"),
        ("y = Relu <alpha = 1.0> (x)", "", "'alpha' is not supported"),
        ("y = Cast <to = 99> (x)", "", "no element type"),
        ("y = DepthToSpace <blocksize = 0> (x)", "", "malformed"),
        ("y = RandomNormal <shape = [1000000000, 1000000000]> ()", "", "cannot have the shape"),
        ("y = local.F(x)", function("F", "b = local.F(a)"), "calls itself"),
        ("y = local.F0(x)", DOUBLING, "over 1000000 nodes"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_graphs(tmp_path, nodes, functions, message):
    assert message in refusal(parse(f"g (float[2, 3] x) => () {{ {nodes} }} {functions}"), tmp_path)


def test_sizes_do_not_grow_exponentially(tmp_path):
    steps = (f"a{i} = Mul(s{i}, s{i}) s{i + 1} = Sub(a{i}, s{i})" for i in range(100))
    model = parse(f"g (float[n] x) => () {{ s0 = Shape(x) {' '.join(steps)} y = Neg(s100) }}")
    assert pleat.compile(save(model, tmp_path))(floats(2)) == -2


def test_a_bias_of_one_number_is_a_weight(tmp_path):
    text = """g (float[n, 2] x) => () {
        z = Gemm(x, __metadata__, bias)
        gains = Unsqueeze(gain, axes)
        y = Mul(z, gains)
    }"""
    weights = {"__metadata__": floats(2, 1), "bias": floats(1), "gain": floats(1)}
    module = pleat.compile(save(parse(text, axes=np.array([0]), **weights), tmp_path))
    (matrix,) = module.parameters.keys() - weights.keys()
    module.load_weights(
        {matrix: np.ones((2, 1), "f4"), "bias": np.float32([3]), "gain": np.float32([10])}
    )
    assert module(np.float32([[1, 2]])).tolist() == [[60]]


def test_a_tensor_that_was_compiled_in_cannot_be_replaced(tmp_path):
    weights = {"scale": np.array(2, "f4"), "w": floats(2)}
    model = parse("g (float[2] x) => () { z = Mul(x, scale) y = Add(z, w) }", **weights)
    module = pleat.compile(save(model, tmp_path))
    module.load_weights(weights | {"w": np.float32([1, 2])})
    safetensors.numpy.save_file(weights | {"scale": np.array(5, "f4")}, tmp_path / "other")
    for other in (tmp_path / "other", weights | {"scale": np.float32(5)}):
        with pytest.raises(pleat.WeightsError, match="'scale' is part of the program"):
            module.load_weights(other)
    assert module(np.float32([1, 1])).tolist() == [3, 4]


def test_names_stay_text(tmp_path):
    model = parse("g (float[n] NAME) => () { [NODE] y = Add(NAME, WGHT) }", WGHT=floats(3))
    data = model.SerializeToString().replace(b"NAME", b'\xff"%0').replace(b"NODE", b'")\n\x1b')
    (tmp_path / "model.onnx").write_bytes(data.replace(b"WGHT", b"@\xfe\\\0"))
    module = pleat.compile(tmp_path / "model.onnx")
    assert module(floats(3)).shape == (3,)
    with pytest.raises(pleat.KernelError, match="do not broadcast") as caught:
        module(floats(2))
    assert "\x1b" not in str(caught.value)


def test_a_changed_or_cut_file_raises_nothing_else(tmp_path):
    text = """g (float[n, 2, 4, 5] x) => () {
        c = Conv <pads = [1, 1, 1, 1], strides = [1, 2]> (x, w)
        s = Shape <end = 2> (c)
        open = Constant <value_ints = [-1]> ()
        t = Concat <axis = 0> (s, open)
        r = Reshape(c, t)
        y = Shrink <lambd = 0.1> (r)
    }"""
    data, draw = parse(text, w=floats(16, 2, 3, 3)).SerializeToString(), random.Random(0)
    structure = [*range(data.index(b"w") + 300), *range(len(data) - 90, len(data))]
    refused = 0
    for _ in range(600):
        changed = bytearray(data[: draw.choice([len(data)] * 5 + [draw.randrange(len(data))])])
        if (place := draw.choice(structure)) < len(changed):
            changed[place] = draw.choice([0, 1, 2, 127, 255, draw.randrange(256)])
        (tmp_path / "model.onnx").write_bytes(changed)
        try:
            dict(import_model(tmp_path / "model.onnx").weights)
        except pleat.CompileError:
            refused += 1
    assert 200 < refused < 600
