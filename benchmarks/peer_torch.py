"""The workloads in PyTorch."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from tensorpost_tensors.dtypes import Array

from .workloads import MODEL, Workload


def _dynamic_quant(x: Any) -> Any:
    scale = x.abs().amax(-1, keepdim=True).float() / 127
    return (x / scale).round_().to(torch.int8), scale[..., 0]


def _pool(x: Any, pooling_type: str, ksize: Any, strides: Any, paddings: Any) -> Any:
    if pooling_type == "max":
        return functional.max_pool2d(x, ksize, strides, paddings)
    return functional.avg_pool2d(x, ksize, strides, paddings, count_include_pad=False)


def _max_pool_gradient(
    x: Any, out: Any, out_grad: Any, pooling_type: str, ksize: Any, strides: Any, paddings: Any
) -> Any:
    """The operator is not given the winners' indices, so finding them is part of the work."""
    _, indices = functional.max_pool2d(x, ksize, strides, paddings, return_indices=True)
    return torch.ops.aten.max_pool2d_with_indices_backward(
        out_grad, x, ksize, strides, paddings, [1, 1], False, indices
    )


def _convolve(input: Any, filter: Any, strides: Any, paddings: Any, groups: int = 1) -> Any:
    return (functional.conv2d if input.ndim == 4 else functional.conv3d)(
        input, filter, None, strides, paddings, 1, groups
    )


def _convolution_gradients(input: Any, filter: Any, output_grad: Any, strides: Any, paddings: Any, groups: int) -> Any:
    options = strides, paddings, [1, 1], False, [0, 0], groups, [True, True, False]
    return torch.ops.aten.convolution_backward(output_grad, input, filter, None, *options)[:2]


_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": lambda x, y: x + y,
    "mul": lambda x, y: x * y,
    "muls": lambda x, var_attr: x * var_attr,
    "tanh": lambda x: x.tanh(),
    "sin": lambda x: x.sin(),
    "relu": lambda x: x.relu(),
    "gelu": lambda x: functional.gelu(x),
    "softmax": lambda x: x.softmax(-1),
    "cast": lambda x, out_dtype: x.to(getattr(torch, out_dtype)),
    "select_v2": lambda condition, x1, x2: torch.where(condition, x1, x2),
    "dynamic_quant": _dynamic_quant,
    "layer_norm": lambda x, scale, bias: functional.layer_norm(x, scale.shape, scale, bias),
    "rms_norm": lambda x, scale: functional.rms_norm(x, scale.shape, scale, 1e-5),
    "batch_norm": lambda x, scale, bias, mean, variance: functional.batch_norm(x, mean, variance, scale, bias),
    "reduce_sum": lambda x, dim: x.sum(dim),
    "reduce_mean": lambda x, dim: x.mean(dim),
    "reduce_max": lambda x, dim: x.amax(dim),
    "transpose": lambda x, perm: x.permute(perm).contiguous(),
    "sgd": lambda param, grad, learning_rate: torch.add(param, grad, alpha=-float(learning_rate)),
    "pool2d": _pool,
    "pool2d_grad": _max_pool_gradient,
    **dict.fromkeys(["conv2d", "depthwise_conv2d", "conv3d"], _convolve),
    **dict.fromkeys(["conv2d_grad", "depthwise_conv2d_grad"], _convolution_gradients),
    "fc": lambda input, w, bias: torch.addmm(bias, input, w),
    "matmul": lambda x, y, transpose_y: x @ y.mT,
}


def _tensor(array: Array) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16).clone()
    return torch.from_numpy(array).clone()  # into PyTorch's own aligned memory


class _Program(torch.nn.Module):
    def __init__(self, document: dict[str, Any]) -> None:
        super().__init__()
        self.document = document
        self.constants = {name: _tensor(array) for name, array in document.get("constants", {}).items()}

    def forward(self, *inputs: Any) -> Any:
        values = self.constants | dict(zip(self.document["placeholders"], inputs, strict=True))
        for node in self.document["nodes"]:
            arguments = {port: values[name] for port, name in node["inputs"].items()}
            values[next(iter(node["outputs"].values()))] = _OPERATORS[node["op"]](**arguments, **node.get("attrs", {}))
        return values[self.document["outputs"][0]]


def prepare(workload: Workload, arrays: dict[str, Array], *, compiled: bool = False) -> Callable[[], Any]:
    torch.set_grad_enabled(False)
    inputs = {name: _tensor(array) for name, array in arrays.items()}
    if workload.program is None:
        return lambda: _OPERATORS[workload.op](**inputs, **workload.attrs)
    module: Any = _Program(workload.program()).eval()
    if workload.section == MODEL:  # folds the normalisations, packs the weights and keeps oneDNN's layout
        with warnings.catch_warnings(action="ignore"):
            traced = torch.jit.trace(module, tuple(inputs.values()))  # type: ignore[no-untyped-call]
            module = torch.jit.optimize_for_inference(traced)
    if compiled:
        module = torch.compile(module, dynamic=False, options={"compile_threads": 1})
    return lambda: module(*inputs.values())


def arrays_of(result: Any) -> list[Array]:
    return [tensor.float().numpy() for tensor in (result if isinstance(result, tuple) else [result])]
