"""Each pattern becomes one operator, a near miss does not, and both give what the file's own nodes give."""

import numpy as np
import pytest

from tensorpost_kernels.importers.onnx import import_model

from .written import assert_agree, noise, operators_in, parsed, run

LAYER_NORM = """m (float[n, 8, 8] x) => (y) <float two = {2}, float eps = {1e-5}> {
    mean = ReduceMean<axes = [-1]>(x)
    d = Sub(x, mean)
    p = Pow(d, two)
    variance = ReduceMean<axes = [2]>(p)
    e = Add(variance, eps)
    root = Sqrt(e)
    normal = Div(d, root)
    scaled = Mul(normal, w)
    y = Add(scaled, w)
}"""
RMS_NORM = """m (float[n, 8, 8] x) => (y) <float eps = {1e-5}> {
    p = Mul(x, x)
    mean = ReduceMean<axes = [-1]>(p)
    e = Add(eps, mean)
    root = Sqrt(e)
    inverse = Reciprocal(root)
    normal = Mul(x, inverse)
    y = Mul(w, normal)
}"""
GELU = """m (float[n, 8, 8] x) => (y) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    a = Div(x, root)
    b = Erf(a)
    c = Add(b, one)
    d = Mul(x, c)
    y = Mul(d, half)
}"""
GELU_BY_TANH = """m (float[n, 8, 8] x) => (y)
    <float three = {3}, float k = {0.044715}, float r = {0.7978846}, float one = {1}, float half = {0.5}> {
    cube = Pow(x, three)
    a = Mul(cube, k)
    b = Add(x, a)
    c = Mul(b, r)
    d = Tanh(c)
    e = Add(d, one)
    h = Mul(half, x)
    y = Mul(h, e)
}"""
SILU = "m (float[n, 8, 8] x) => (y) { s = Sigmoid(x) y = Mul(x, s) }"
ROTARY = """m (float[n, 2, l, 8] q, float[l, 4] f) => (y)
    <int64[1] start = {0}, int64[1] middle = {4}, int64[1] end = {99}, int64[1] last = {-1}> {
    g = Neg(f)
    angles = Concat<axis = -1>(f, f)
    cos = Cos(angles)
    sin = Sin(angles)
    first = Slice(q, start, middle, last)
    second = Slice(q, middle, end, last)
    minus = Neg(second)
    turned = Concat<axis = -1>(minus, first)
    a = Mul(q, cos)
    b = Mul(turned, sin)
    y = Add(a, b)
}"""
ATTENTION = """m (float[n, 2, l, 8] q, float[n, 1, s, 8] k, float[n, 1, l, s] mask) => (y)
    <float scale = {0.6}, float zero = {0}, int64[1] two = {2},
     int64[5] twice = {1, 1, 2, 1, 1}, int64[4] heads = {0, 2, -1, 8}> {
    single = Unsqueeze(k, two)
    repeated = Expand(single, twice)
    keys = Reshape(repeated, heads)
    kt = Transpose<perm = [0, 1, 3, 2]>(keys)
    left = Mul(q, scale)
    right = Mul(kt, scale)
    scores = MatMul(left, right)
    masked = Add(scores, mask)
    p = Softmax<axis = -1>(masked)
    bad = IsNaN(p)
    safe = Where(bad, zero, p)
    y = MatMul(safe, keys)
}"""
FILLED = ATTENTION.replace(
    "masked = Add(scores, mask)", "seen = Greater(mask, zero) masked = Where(seen, scores, fill)"
)


def outcome(text):
    model = parsed(text, 13, w=noise(8), column=noise(8, 1), fill=np.finfo(np.float32).min, mild=np.float32(-3))
    mask = noise(3, 1, 5, 7)
    mask[0, 0, 1], mask[1, 0, :, 2] = -np.inf, -np.inf
    given = {"x": noise(3, 8, 8), "q": noise(3, 2, 5, 8), "k": noise(3, 1, 7, 8), "f": noise(5, 4), "mask": mask}
    inputs = {info.name: given[info.name] for info in model.graph.input}
    assert_agree(run(model, inputs), run(model, inputs, fuse=False))
    return operators_in(import_model(model.SerializeToString()))


@pytest.mark.parametrize(
    ("text", "operator"),
    [
        (LAYER_NORM, "layer_norm"),
        (RMS_NORM, "rms_norm"),
        (GELU, "gelu"),
        (GELU_BY_TANH, "gelu"),
        (SILU, "silu"),
        (ATTENTION, "attention"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_pattern_becomes_one_node(text, operator):
    assert outcome(text) == {operator: 1}


@pytest.mark.parametrize(
    ("text", "old", "new", "operator", "fused"),
    [
        (LAYER_NORM, "axes = [-1]", "axes = [1]", "layer_norm", 0),
        (LAYER_NORM, "axes = [2]", "axes = [2], keepdims = 1", "layer_norm", 1),
        (LAYER_NORM, "Mul(normal, w)", "Mul(normal, column)", "mul", 1),
        (LAYER_NORM, "1e-5", "0.5", "rms_norm", 1),
        (RMS_NORM, "axes = [-1]", "axes = [1]", "rms_norm", 0),
        (RMS_NORM, "Mul(x, x)", "Mul(x, w)", "rms_norm", 0),
        (GELU, "1.4142135", "1.41", "gelu", 0),
        (GELU, "Mul(x, c)", "Mul(w, c)", "gelu", 0),
        (GELU_BY_TANH, "{3}", "{2}", "gelu", 0),
        (SILU, "Sigmoid(x)", "Sigmoid(w)", "silu", 0),
        (ROTARY, "", "", "rotary_embedding", 1),
        (ROTARY, "(f, f)", "(f, g)", "rotary_embedding", 0),
        (ROTARY, "(minus, first)", "(first, minus)", "rotary_embedding", 0),
        (ATTENTION, "MatMul(safe", "MatMul(p", "attention", 1),  # and the hidden row stays NaN
        (ATTENTION, "Softmax<axis = -1>", "Softmax<axis = 2>", "attention", 0),
        (ATTENTION, "Where(bad, zero", "Where(bad, scale", "attention", 0),
        (ATTENTION, "Mul(q, scale)", "Mul(q, w)", "attention", 1),
        (FILLED, "", "", "attention", 1),
        (FILLED, "scores, fill", "fill, scores", "attention", 1),
        (FILLED, "scores, fill", "scores, mild", "attention", 0),
    ],
    ids=lambda value: str(value) if len(str(value)) < 30 else "",
)
def test_a_variant_is_fused_only_if_it_means_the_same(text, old, new, operator, fused):
    assert old in text
    assert outcome(text.replace(old, new) if old else text)[operator] == fused


def test_an_empty_bin_has_the_phase_zero():
    text = """m (float[1, 4, 1] x) => (y) <int64 zero = {0}, int64 one = {1}> {
        spectrum = DFT(x)
        real = Gather<axis = 2>(spectrum, zero)
        imaginary = Gather<axis = 2>(spectrum, one)
        ratio = Div(imaginary, real)
        y = Atan(ratio)
    }"""
    assert run(parsed(text), {"x": np.ones((1, 4, 1), np.float32)})["y"].tolist() == [[0, 0, 0, 0]]
