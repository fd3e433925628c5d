"""Calls that between them compile the kernels that most users meet."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import NUMPY, DType

from ..backends.jit.backend import JIT, SINGLES
from ..codegen.formulas import FORMULAS
from ..core.binding import bind, signatures
from ..core.registry import BUILT_IN, find_operator, lasting_name
from .calls import infer, read_inputs, run

Shapes = dict[str, tuple[int, ...]]


class Sample(NamedTuple):
    """Compiled code depends on dtypes and on which operands broadcast, but seldom on sizes, so small ones do."""

    op: str
    inputs: dict[str, Any]
    attrs: dict[str, Any]

    @property
    def has_kernel(self) -> bool:
        operator = find_operator(self.op)
        return JIT.refusal(bind(operator, read_inputs(operator, self.inputs)[1], self.attrs), auto=False) is None

    def compile(self) -> None:
        run(self.op, self.inputs, self.attrs, JIT.name)


def samples(dtype: DType) -> Iterator[Sample]:
    """Those whose first tensor, not counting a condition, has this dtype."""
    yield from (sample for sample in _elementwise(dtype) if sample.has_kernel)
    if dtype in SINGLES:
        for op, shapes, attrs in _others():
            sample = Sample(op, {name: np.ones(shape, NUMPY[dtype]) for name, shape in shapes.items()}, attrs)
            yield sample
            if BUILT_IN.get(f"{op}_grad") in JIT.kernels:
                yield _gradient(sample)


def _elementwise(dtype: DType) -> Iterator[Sample]:
    for operator in FORMULAS:
        required = [name for name, port in operator.inputs.items() if port.kind != "optional"]
        for signature in signatures(operator):
            dtypes = signature["inputs"]
            if next(dtypes[name] for name in required if name != "condition") != dtype:
                continue
            if operator.name == "batch_norm":
                shapes: list[Shapes] = [{name: (2, 4, 8) if name == "x" else (4,) for name in required}]
            elif "block_size" in operator.attributes:  # one scale in all, or one for each column
                shapes = [{"x": (4, 8), "scale": scale} for scale in [(), (8,)]]
            else:  # the last operand is whole, a row or a number
                lasts: list[tuple[int, ...]] = [()] if operator.name == "sgd" else [(4, 8), (8,), ()]
                whole = operator.name in ("relu_grad", "sum") or len(required) == 1
                shapes = [dict.fromkeys(required, (4, 8)) | {required[-1]: last} for last in lasts[: 1 if whole else 3]]
            for each in shapes:
                inputs: dict[str, Any] = {name: np.ones(each[name], NUMPY[dtypes[name]]) for name in required}
                yield Sample(
                    lasting_name(operator),
                    {"x": [inputs["x"]] * 2} if operator.name == "sum" else inputs,
                    signature["attrs"],
                )


def _others() -> Iterator[tuple[str, Shapes, dict[str, Any]]]:
    for op in ("dynamic_quant", "softmax", "layer_norm", "rms_norm"):
        yield op, {"x": (4, 8)}, {}
    yield "layer_norm", {"x": (4, 8), "scale": (8,), "bias": (8,)}, {}
    yield "rms_norm", {"x": (4, 8), "scale": (8,)}, {}
    yield "transpose", {"x": (64, 64)}, {"perm": [1, 0]}
    for op in ("reduce_sum", "reduce_mean", "reduce_max", "reduce_min"):
        for shape, axis in itertools.product([(300, 9000), (4, 8)], [0, 1]):
            yield op, {"x": shape}, {"dim": [axis]}
    for height in (1, 2, 3, 64, 2048):
        for flag in (False, True):
            yield "matmul", {"x": (height, 128), "y": (128, 128)}, {"transpose_y": flag}
        yield "fc", {"input": (height, 128), "w": (128, 128), "bias": (128,)}, {}
    for kind in ("max", "avg"):
        yield "pool2d", {"x": (1, 16, 8, 8)}, {"pooling_type": kind, "ksize": [2, 2]}
    for filters, taps, stride in ((64, 3, 1), (24, 3, 1), (64, 3, 2), (64, 1, 1)):
        attrs = {"paddings": [taps // 2] * 2, "strides": [stride] * 2}
        yield "conv2d", {"input": (2, 32, 40, 40), "filter": (filters, 32, taps, taps)}, attrs
    yield "conv2d", {"input": (2, 32, 8, 8), "filter": (32, 1, 3, 3)}, {"groups": 32}


def _gradient(forward: Sample) -> Sample:
    [(name, spec)] = infer(*forward)["outputs"].items()
    op, incoming = f"{forward.op}_grad", np.ones(spec["shape"], NUMPY[spec["dtype"]])
    inputs = forward.inputs | {port: incoming for port in (name, f"{name}_grad") if port in BUILT_IN[op].inputs}
    return Sample(op, inputs, forward.attrs)
