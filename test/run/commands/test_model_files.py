"""The commands take an ONNX file, and speak of its inputs and layers."""

import json
import os
import signal
import subprocess
import time
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.integers(-4, 5, (2, 48)).astype(np.float32)
MATRIX = RANDOM.integers(-4, 5, (48, 32)).astype(np.float32)
IDS, SCALE = RANDOM.integers(0, 2, (3, 5)), np.float32([1, 2, 3]).reshape(3, 1, 1)

LAYERS = r"""
func.func @f(%x: tensor<64x64xf32>, %at: index) -> (tensor<64x64xf32>, tensor<64x64xf32>, f32) {
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32> loc(unknown)
  %a = linalg.matmul ins(%x, %x : tensor<64x64xf32>, tensor<64x64xf32>)
    outs(%zeros : tensor<64x64xf32>) -> tensor<64x64xf32> loc("<b>fc\0A\FF"("model.py":12:3))
  %e = tensor.extract %a[%at, %at] : tensor<64x64xf32>
    loc(callsite("helper.mlir":3:1 at fused["pick"]))
  %b = math.exp %a : tensor<64x64xf32> loc("act")
  return %a, %b, %e : tensor<64x64xf32>, tensor<64x64xf32>, f32
}"""
ODD = r"<b>fc\x0A\xFF"


@pytest.fixture
def environment(tmp_path):
    """Writes model.onnx and its inputs. The commands must find Python alone, and leave no file."""
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["rows"], "embedding"),
        helper.make_node("MatMul", ["rows", "matrix"], ["mixed"], "encoder/fc"),
        helper.make_node("Mul", ["mixed", "a=b"], ["y"], "scale"),
    ]
    inputs = [
        helper.make_tensor_value_info("ids", TensorProto.INT64, ["batch", "length"]),
        helper.make_tensor_value_info("a=b", TensorProto.FLOAT, ["batch", 1, 1]),
    ]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", "length", 32])
    weights = [numpy_helper.from_array(TABLE, "table"), numpy_helper.from_array(MATRIX, "matrix")]
    graph = helper.make_graph(nodes, "model", inputs, [output], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="data.so")
    np.save(tmp_path / "ids.npy", IDS)
    np.save(tmp_path / "scale.npy", SCALE)
    (tmp_path / "numpy.py").write_text("raise SystemExit('imported from the working folder')")
    (temporaries := tmp_path / "temporaries").mkdir()
    yield {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | {"TMPDIR": str(temporaries)}
    assert not list(temporaries.iterdir())


def test_run(pleat, environment, tmp_path):
    inputs = ["--input", "a=b=scale.npy", "--input", "ids.npy"]
    pleat("run", "model.onnx", *inputs, "--output", "y.npy", env=environment)
    assert_array_equal(np.load(tmp_path / "y.npy"), TABLE[IDS] @ MATRIX * SCALE)
    np.save(tmp_path / "ids.npy", IDS + 2)
    log = pleat("run", "model.onnx", *inputs, env=environment, status=1).stderr
    assert log.startswith("error: embedding: ")


def test_bench_draws_what_it_is_not_given(pleat, environment):
    done = pleat("bench", "model.onnx", "--profile", "--input=a=b=scale.npy", env=environment)
    assert "the sizes are batch=3,length=256" in done.stderr
    assert "by time\n" in done.stdout.split("outside all groups")[1] and "encoder/fc" in done.stdout


def test_check_and_tune(pleat, environment):
    assert "agrees" in pleat("check", "model.onnx", "--size=batch=2", env=environment).stdout
    done = pleat("tune", "model.onnx", "-o", "plans.json", "--budget=0.2", env=environment)
    assert "batch=1,length=256" in done.stderr


def test_compile(pleat, environment, tmp_path, python_package):
    import pleat as package

    pleat("compile", "model.onnx", "-o", "model.so", env=environment)
    result = package.load(tmp_path / "model.so")(ids=IDS, **{"a=b": SCALE})
    assert_array_equal(result, TABLE[IDS] @ MATRIX * SCALE)
    log = pleat("compile", "model.onnx", "-o", "data.so", env=environment, status=2).stderr
    assert "would replace the model's external data" in log


def test_faults_of_the_model_and_of_python(pleat, environment, tmp_path):
    (tmp_path / "-bad.onnx").write_bytes(b"\xff" * 40)
    log = pleat("explain", "--", "-bad.onnx", env=environment, status=1).stderr
    assert log.startswith("-bad.onnx: error: ") and "Traceback" not in log
    (tmp_path / "onnx.py").write_text("raise ModuleNotFoundError(\"No module named 'onnx'\")")
    (tmp_path / "numpy.py").unlink()
    for more in [{"PYTHONPATH": str(tmp_path)}, {"PLEAT_PYTHON": "no-such-python"}]:
        log = pleat("explain", "model.onnx", env=environment | more, status=1).stderr
        assert "pip install 'pleat-mlir[onnx]'" in log and "Traceback" not in log


def test_a_signal_during_the_import_leaves_no_file(build, environment, tmp_path):
    (python := tmp_path / "slow").write_text("#!/bin/sh\ntouch started\nexec sleep 60\n")
    python.chmod(0o700)
    command = [build / "bin/pleat", "explain", "model.onnx"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment | {"PLEAT_PYTHON": python}) as job:
        while not (tmp_path / "started").exists() and job.poll() is None:
            time.sleep(0.01)
        job.terminate()
        assert job.wait(30) == -signal.SIGTERM


def test_inputs_by_name(pleat, tmp_path):
    source = """func.func @f(%a: f32 {pleat.name = "a"}, %b: tensor<?xf32> {pleat.name = "b"})
        -> f32 {
      return %a : f32
    }"""
    np.save(tmp_path / "b=1.npy", np.float32(1))
    np.save(tmp_path / "1.npy", np.float32([2]))
    # A file of that very name comes first.
    assert float(pleat("run", "-", "--input=b=1.npy", "--input=1.npy", input=source).stdout) == 1
    for words, message in [
        (["run", "--input=a=b=1.npy"], "takes 2 argument(s) ('a', 'b'), but got 1"),
        (["run", "--input=a=b=1.npy", "--input=1.npy"], "got argument 0 'a' twice"),
        (["run", "--input=c=1.npy"], "names no argument of @f; it has 'a', 'b'"),
        (["bench", "--size=n=3"], "no dynamic size 'n'; it has b.shape[0]=256"),
        (["bench", "--size=b.shape[0]=-1"], "must be NAME=N"),
    ]:
        assert message in pleat(*words, "-", input=source, status=1).stderr


def test_errors_name_the_layer(pleat, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((64, 64), np.float32))
    np.save(tmp_path / "at.npy", np.int64(64))
    for command in ["run", "check"]:
        log = pleat(command, "-", "--input=x.npy", "--input=at.npy", input=LAYERS, status=1).stderr
        assert "pick: " in log and "helper.mlir" not in log and "<stdin>" not in log
    bad = LAYERS.replace("64x64xf32", "64x8xf32")
    log = pleat("explain", "-", input=bad, status=1).stderr
    assert log.startswith(f"{ODD} (model.py:12:3): error: ")


def test_reports_rank_the_layers(pleat, tmp_path):
    report = json.loads(pleat("bench", "-", "--json", input=LAYERS).stdout)
    assert {layer["name"] for layer in report["layers"]} == {ODD, "act"}
    inside = report["timing"]["seconds"] - report["timing"]["seconds_outside"]
    assert sum(layer["seconds"] for layer in report["layers"]) == pytest.approx(inside)
    main = {"place": f"{ODD} (model.py:12:3)", "layer": ODD, "label": "linalg.matmul"}
    assert main in [group["copies"][0] for group in report["groups"]]

    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, attributes))
    parser.handle_data = texts.append
    pleat("explain", "-", "-o", "page.html", input=LAYERS)
    parser.feed((tmp_path / "page.html").read_text())
    assert f"{ODD} (model.py:12:3): linalg.matmul" in map(str.strip, texts)
    assert ("section", [("id", "layers"), ("class", "ranking")]) in tags
    assert not any("outs(" in text for text in texts)
