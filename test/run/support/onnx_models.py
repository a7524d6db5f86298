"""Small ONNX models from text, and ONNX Runtime as their oracle."""

import numpy as np
import onnx
import onnxruntime

import pleat

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def integers(low, high, *shape, dtype=np.int64):
    return RANDOM.integers(low, high, shape).astype(dtype)


def parse(text, opset=20, **weights):
    """A graph that declares no outputs gives all values whose names start with `y`."""
    imports = f'"" : {opset}, "com.microsoft" : 1, "local" : 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]>\n{text}")
    graph = model.graph
    graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    if not graph.output:
        names = [name for node in graph.node for name in node.output if name.startswith("y")]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return model


def save(model, folder):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def agree(model, folder, *calls, tolerance=1e-4, margin=0, oracle=None):
    """Compiles once, and compares each call with the oracle's. Gives the module.

    `tolerance` is for floats, and `margin` for integers.
    """
    module = pleat.compile(save(model, folder), cache=False)
    if oracle is None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads = 3, 1
        oracle = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [each.name for each in model.graph.input]
    for arrays in calls:
        expected = oracle.run(None, dict(zip(names, arrays, strict=False)))
        results = module(*arrays)
        results = results if isinstance(results, tuple) else [results]
        for output, result, right in zip(model.graph.output, results, expected, strict=True):
            if right.dtype.kind in "iu":
                assert np.all(abs(result.astype(object) - right) <= margin), output.name
            np.testing.assert_allclose(
                result, right, tolerance, tolerance + margin, err_msg=output.name, strict=True
            )
    return module
