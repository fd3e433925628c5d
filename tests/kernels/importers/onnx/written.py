"""Models written in ONNX's text syntax, and what another runtime makes of them."""

import collections

import numpy as np
import onnx
import onnx.parser

from tensorpost_kernels import compile
from tensorpost_kernels.importers.onnx import import_model


def parsed(text, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>\n{text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model


def imported(text, opset=18, **weights):
    return import_model(parsed(text, opset, **weights).SerializeToString())


def operators_in(document):
    return collections.Counter(node["op"].removeprefix("tensorpost.") for node in document["nodes"])


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def run(model, inputs, **options):
    return compile(import_model(model.SerializeToString(), **options))(inputs, "numpy")


def onnx_runtime(model):
    """A function like that of `compile`. The graph runs as it is written, for the optimiser changes its roundings."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def assert_agree(actual, expected, tolerance=1e-5):
    """Within a share of each output's largest finite magnitude."""
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        peak = float(np.abs(wanted[np.isfinite(wanted)].astype(np.float64)).max(initial=0))
        np.testing.assert_allclose(actual[name], wanted, rtol=0, atol=tolerance * peak, err_msg=name, strict=True)
