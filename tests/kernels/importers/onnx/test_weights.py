"""Quantised weights stay quantised, and give what the file's own nodes give."""

import numpy as np
import pytest

from tensorpost_kernels import compile
from tensorpost_kernels.importers.onnx import import_model
from tensorpost_tensors.dtypes import LIMITS, NUMPY

from .written import assert_agree, noise, onnx_runtime, operators_in, parsed, run

SIDE = 300  # smaller weights are dequantised while they are imported
MATMUL, GEMM = "MatMul(x, w)", "Gemm<transB = 1>(x, w, b)"
FORMS = [
    ("int4", "axis = 0, block_size = 32", (10, SIDE), MATMUL, True),
    ("uint4", "axis = -1, block_size = 128", (SIDE, 3), GEMM, True),
    ("int8", "axis = 1", (SIDE,), MATMUL, True),
    ("uint8", "axis = 0", (SIDE,), GEMM, True),
    ("uint8", "axis = 0", (), MATMUL, True),
    ("int8", "axis = 0", (SIDE,), MATMUL, False),
    ("int4", "axis = 1, block_size = 32", (SIDE, 10), MATMUL, False),
    ("int4", "axis = 0, block_size = 4", (75, SIDE), MATMUL, False),
    ("int16", "axis = 1", (SIDE,), MATMUL, False),
]


def layer(dtype, attrs, scales, product):
    random = np.random.default_rng(0)
    codes, zeros = (random.integers(*LIMITS[dtype], shape).astype(NUMPY[dtype]) for shape in ((SIDE, SIDE), scales))
    text = f"m (float[n, {SIDE}] x) => (float[n, {SIDE}] y) {{ w = DequantizeLinear<{attrs}>(q, s, z) y = {product} }}"
    return parsed(text, 21, q=codes, s=noise(*scales), z=zeros, b=noise(SIDE))


@pytest.mark.parametrize("form", FORMS)
def test_weights_stay_quantised_where_a_kernel_takes_them(form):
    model, inputs = layer(*form[:-1]), {"x": noise(5, SIDE)}
    document = import_model(model.SerializeToString())
    assert ("dequantize_linear" not in operators_in(document)) == form[-1]
    assert_agree(compile(document)(inputs, "jit" if form[-1] else "auto"), run(model, inputs, fuse=False))


@pytest.mark.peers
@pytest.mark.parametrize("form", FORMS)
def test_onnx_runtime_agrees(form):
    file, inputs = layer(*form[:-1]).SerializeToString(), {"x": noise(5, SIDE)}
    assert_agree(compile(import_model(file))(inputs), onnx_runtime(file)(inputs))
