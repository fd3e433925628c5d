"""The maths of the fused kernels that the verdict benchmarks judge, as programs of plain operators."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorpost import ProgramBuilder
from tensorpost_tensors.dtypes import NAMES, Array

Inputs = Mapping[str, Array]
Document = dict[str, Any]


def placeholders(p: ProgramBuilder, inputs: Inputs) -> list[Any]:
    return [p.placeholder(name, NAMES[array.dtype], array.shape) for name, array in inputs.items()]


def attention(inputs: Inputs, *, causal: bool) -> Document:
    p = ProgramBuilder()
    (_, heads, queries, size), (_, groups, keys, _) = (array.shape for array in list(inputs.values())[:2])
    q, k, v = placeholders(p, inputs)
    if heads != groups:
        k, v = (p.ops.gather(each, np.arange(heads) // (heads // groups), axis=1) for each in (k, v))
    scores = p.ops.muls(p.ops.matmul(q, k, transpose_y=True), var_attr=size**-0.5)
    if causal:
        scores = p.ops.select_v2(np.tri(queries, keys, dtype=bool), scores, -np.inf)
    return p.build(out=p.ops.softmax(scores) @ v)


def add_rms_norm(inputs: Inputs) -> Document:
    p = ProgramBuilder()
    x, residual, scale = placeholders(p, inputs)
    total = x + residual
    return p.build(out=p.ops.rms_norm(total) * scale, sum=total)


def swiglu(inputs: Inputs) -> Document:
    p = ProgramBuilder()
    gate, up = placeholders(p, inputs)
    return p.build(out=p.ops.silu(gate) * up)


def mlp(inputs: Inputs) -> Document:
    p = ProgramBuilder()
    x, w1, b1, w2 = placeholders(p, inputs)
    return p.build(out=p.ops.gelu(x @ w1 + b1) @ w2)


def gated_mlp(inputs: Inputs) -> Document:
    p = ProgramBuilder()
    x, w_gate, w_up, w_down = placeholders(p, inputs)
    return p.build(out=(p.ops.silu(x @ w_gate) * (x @ w_up)) @ w_down)


def chain(inputs: Inputs) -> Document:
    p = ProgramBuilder()
    x, *weights = placeholders(p, inputs)
    for weight in weights:
        x = x @ weight
    return p.build(out=x)


def norm_then_product(inputs: Inputs) -> Document:
    p = ProgramBuilder()
    x, scale, bias, w = placeholders(p, inputs)
    return p.build(out=p.ops.layer_norm(x, scale, bias).y @ w)


def relu_backward(inputs: Inputs) -> Document:
    """The gradients of `relu(x @ w1) @ w2` by `x` and by `w1`."""
    p = ProgramBuilder()
    x, w1, w2, out_grad = placeholders(p, inputs)
    hidden_grad = p.ops.relu_grad(p.ops.relu(x @ w1), p.ops.matmul(out_grad, w2, transpose_y=True))
    return p.build(
        x_grad=p.ops.matmul(hidden_grad, w1, transpose_y=True), w1_grad=p.ops.matmul(x, hidden_grad, transpose_x=True)
    )


def quantised_product(inputs: Inputs) -> Document:
    """A norm whose result is quantised to FP8, with a scale for each row, and multiplied by FP8 weights."""
    p = ProgramBuilder()
    x, w, w_scale = placeholders(p, inputs)
    normal = p.ops.rms_norm(p.ops.cast(x, out_dtype="float32"))
    scale = p.ops.reduce_max(p.ops.abs(normal), dim=[1], keep_dim=True) / 448
    codes = p.ops.cast(normal / scale, out_dtype="float8_e4m3fn")
    return p.build(out=p.ops.scaled_matmul(codes, w, scale, w_scale, out_dtype=NAMES[inputs["x"].dtype]))
