"""The workloads in ONNX Runtime, with weights as initializers and all graph optimisations on."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from tensorpost_kernels.runtime.machine import threads
from tensorpost_tensors.dtypes import NUMPY, Array

from .workloads import Workload


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []

    def constant(self, array: Any) -> str:
        self.initializers.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.initializers)}"))
        return str(self.initializers[-1].name)

    def __call__(self, op: str, *inputs: str, **attrs: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"n{len(self.nodes)}"], **attrs))
        return str(self.nodes[-1].output[0])


def _dynamic_quant(g: _Graph, x: str) -> list[str]:
    wide, last = g("Cast", x, to=TensorProto.FLOAT), g.constant([-1])
    scale = g("Squeeze", g("Div", g("ReduceMax", g("Abs", wide), last), g.constant(np.float32(127))), last)
    return [g("QuantizeLinear", wide, scale, axis=0, output_dtype=TensorProto.INT8), scale]


def _pool(g: _Graph, x: str, pooling_type: str, ksize: Any, strides: Any, paddings: Any) -> str:
    return g(
        "MaxPool" if pooling_type == "max" else "AveragePool", x, kernel_shape=ksize, strides=strides, pads=2 * paddings
    )


def _convolve(g: _Graph, input: str, filter: str, strides: Any, paddings: Any, groups: int = 1) -> str:
    return g("Conv", input, filter, strides=strides, pads=2 * paddings, group=groups)


def _same(op: str) -> Callable[..., str]:
    return lambda g, **inputs: g(op, *inputs.values())


def _reduction(op: str) -> Callable[..., str]:
    return lambda g, x, dim: g(op, x, g.constant(dim), keepdims=0)


_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _same(name.capitalize()) for name in ("add", "mul", "tanh", "sin", "relu", "gelu", "softmax")},
    **{f"reduce_{name}": _reduction(f"Reduce{name.capitalize()}") for name in ("sum", "mean", "max")},
    **dict.fromkeys(["conv2d", "depthwise_conv2d", "conv3d"], _convolve),
    "muls": lambda g, x, var_attr: g("Mul", x, g.constant(np.float32(var_attr))),
    "cast": lambda g, x, out_dtype: g("Cast", x, to=helper.np_dtype_to_tensor_dtype(NUMPY[out_dtype])),
    "select_v2": _same("Where"),
    "dynamic_quant": _dynamic_quant,
    "layer_norm": _same("LayerNormalization"),
    "rms_norm": _same("RMSNormalization"),
    "batch_norm": _same("BatchNormalization"),
    "transpose": lambda g, x, perm: g("Transpose", x, perm=perm),
    "sgd": lambda g, param, grad, learning_rate: g("Sub", param, g("Mul", grad, learning_rate)),
    "pool2d": _pool,
    "fc": _same("Gemm"),
    "matmul": lambda g, x, y, transpose_y: g("MatMul", x, g("Transpose", y, perm=[0, 1, 3, 2])),
}


def prepare(workload: Workload, arrays: dict[str, Array]) -> Callable[[], Any] | None:
    """None where ONNX Runtime has no such kernel: for gradients, and for arithmetic in bfloat16."""
    graph = _Graph()
    fed = {name: array for name, array in arrays.items() if name not in workload.weights}
    values = {name: name if name in fed else graph.constant(array) for name, array in arrays.items()}
    if workload.program is not None:
        document = workload.program()
        values |= {name: graph.constant(array) for name, array in document.get("constants", {}).items()}
        for node in document["nodes"]:
            arguments = {port: values[name] for port, name in node["inputs"].items()}
            values[next(iter(node["outputs"].values()))] = _OPERATORS[node["op"]](
                graph, **arguments, **node.get("attrs", {})
            )
        results = values[document["outputs"][0]]
    elif workload.op in _OPERATORS:
        results = _OPERATORS[workload.op](graph, **values, **workload.attrs)
    else:
        return None
    types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in fed.items()}
    inputs = [helper.make_tensor_value_info(name, types[name], array.shape) for name, array in fed.items()]
    outputs = [
        helper.make_empty_tensor_value_info(name) for name in (results if isinstance(results, list) else [results])
    ]
    body = helper.make_graph(graph.nodes, "workload", inputs, outputs, graph.initializers)
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 23)], ir_version=11)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads(), 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        return None
    feed = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, types[name]) for name, array in fed.items()
    }
    return lambda: session.run_with_ort_values(None, feed)


def arrays_of(result: Any) -> list[Array]:
    def array_of(value: Any) -> Array:
        if value.element_type() != TensorProto.BFLOAT16:
            return np.array(value.numpy())
        data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
        return np.frombuffer(data, NUMPY["bfloat16"]).reshape(value.shape())

    return [array_of(value) for value in result]
