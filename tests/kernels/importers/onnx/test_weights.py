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


CONV, GROUPED = "Conv<pads = [1, 0, 1, 2], strides = [1, 2]>(v, w, b)", "Conv<group = 2>(v, w, b)"
BOTH_QUANTISED = [
    ("MatMul(v, w)", (2, 5, SIDE), (SIDE, SIDE), 1, "matmul_integer"),
    ("MatMul(v, w)", (40,), (40, 7), None, "matmul_integer"),
    ("Gemm<transB = 1>(v, w, b)", (5, 400), (SIDE, 400), 0, "matmul_integer"),
    (CONV, (2, 7, 9, 8), (20, 7, 3, 3), 0, "conv_integer"),
    (CONV, (1, 128, 5, 5), (64, 128, 3, 3), None, "conv_integer"),
    ("Conv(v, w, b)", (2, 7, 9), (20, 7, 3), 0, "conv2d"),
    (CONV, (2, 7, 9, 8), (20, 7, 3, 3), 1, "conv2d"),
    (GROUPED, (2, 8, 9, 8), (20, 4, 3, 3), 0, "conv2d"),
    ("MatMul(v, w)", (5, 40), (40, 40), 0, "matmul"),
    ("MatMul(v, w)", (2, 34_000), (34_000, 1), None, "matmul"),
]


def quantised_layer(product, shape, weights, axis, dtypes):
    """With symmetric weights if they are signed, as quantisers make them."""
    random, (x_type, w_type) = np.random.default_rng(0), dtypes
    scales, sizes = () if axis is None else (weights[axis],), ", ".join(map(str, shape))
    text = f"""m (float[{sizes}] x) => (float[{", ".join("?" * len(shape))}] y) {{
        c = QuantizeLinear(x, step, zero)
        v = DequantizeLinear(c, step, zero)
        w = DequantizeLinear<axis = {axis or 0}>(q, s, z)
        y = {product}
    }}"""
    codes, zeros = (random.integers(*LIMITS[w_type], each).astype(w_type) for each in (weights, scales))
    constants = {"q": codes // 2, "s": noise(*scales), "z": zeros * (w_type == "uint8"), "b": noise(weights[0])}
    return parsed(text, 21, step=np.float32(0.03), zero=np.array(99, x_type), **constants), {"x": noise(*shape)}


@pytest.mark.parametrize("dtypes", [("uint8", "int8"), ("int8", "int8"), ("uint8", "uint8")], ids="-".join)
@pytest.mark.parametrize("form", BOTH_QUANTISED)
def test_two_quantised_factors_are_multiplied_as_integers(form, dtypes):
    model, inputs = quantised_layer(*form[:-1], dtypes)
    document = import_model(model.SerializeToString())
    assert form[-1] in operators_in(document)
    assert_agree(compile(document)(inputs, "jit"), run(model, inputs, fuse=False))


@pytest.mark.peers
@pytest.mark.parametrize("form", BOTH_QUANTISED)
def test_onnx_runtime_agrees_on_two_quantised_factors(form):
    model, inputs = quantised_layer(*form[:-1], ("uint8", "int8"))
    file = model.SerializeToString()
    assert_agree(compile(import_model(file))(inputs), onnx_runtime(file)(inputs))
