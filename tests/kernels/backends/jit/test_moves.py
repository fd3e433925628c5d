"""Lookups, padding, resizing and transposed convolutions: alone at sizes of many tasks, and between other kernels."""

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost_kernels import InvalidRequest

from .checks import check, draw, restride


@pytest.mark.parametrize(("shape", "axis"), [((300, 77), 0), ((70, 301), 1), ((5, 40, 131), 1), ((3, 40_000), 0)])
@pytest.mark.parametrize("dtype", ["float32", "bool"])
def test_gather(shape, axis, dtype):
    random = np.random.default_rng(0)
    index = random.integers(-shape[axis], shape[axis], (3, 7 if shape[1] > 1000 else 150))
    check("gather", {"x": restride(random, draw(random, shape, dtype)), "index": index}, {"axis": axis})


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_gather_elements(axis):
    random = np.random.default_rng(0)
    index = random.integers(-29, 29, (30, 29, 43), np.int32)
    check("gather_elements", {"x": draw(random, (31, 29, 50)), "index": index}, {"axis": axis})


@pytest.mark.parametrize("index", [np.int64(2**62), np.int64(-301), np.int64(300), np.uint64(2**64 - 1)])
def test_a_bad_index_is_refused_alone_and_in_a_program(index):
    table, indices = np.ones((300, 200), np.float32), np.full(200, index)
    nodes = [
        {"op": "maximum", "inputs": {"x": "ids", "y": "ids"}, "outputs": {"out": "computed"}},
        {"op": "gather", "inputs": {"x": "table", "index": "computed"}, "outputs": {"out": "y"}},
    ]
    placeholders = {"ids": {"dtype": indices.dtype.name, "shape": ["n"]}}
    program = {"placeholders": placeholders, "constants": {"table": table}, "nodes": nodes, "outputs": ["y"]}
    with pytest.raises(InvalidRequest, match=f"holds the index {index}"):
        tensorpost_kernels.run("gather", {"x": table, "index": indices}, backend="jit")
    with pytest.raises(InvalidRequest, match=f"holds the index {index}"):
        tensorpost_kernels.compile(program)({"ids": indices}, backend="jit")


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(mode):
    x = draw(np.random.default_rng(0), (3, 90, 131))
    check("pad", {"x": x, "value": np.float32(7)}, {"pads": [1, -4, 20, 2, 9, 3], "mode": mode})


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("sizes", [[80, 262], [13, 50]])
def test_resize(mode, sizes):
    x = draw(np.random.default_rng(0), (2, 5, 40, 131), "float16")
    check("resize", {"x": x}, {"sizes": sizes, "axes": [2, 3], "mode": mode, "antialias": True})


@pytest.mark.parametrize(
    ("x", "filter", "attrs"),
    [
        ((1, 40, 700), (40, 19, 16), {"strides": [8], "paddings": [4]}),
        (
            (2, 34, 9, 21),
            (34, 17, 3, 2),
            {"strides": [2, 3], "groups": 2, "dilations": [2, 1], "output_padding": [1, 2]},
        ),
    ],
)
def test_conv_transpose(x, filter, attrs):
    random = np.random.default_rng(0)
    check("conv_transpose", {"x": draw(random, x), "filter": draw(random, filter)}, attrs)


def test_kernels_read_views_and_channels_that_lie_last():
    random = np.random.default_rng(0)
    steps = [
        ("conv2d", {"input": "x", "filter": "w"}, {}),
        ("resize", {"x": "v0"}, {"scales": [1, 1, 2, 1.5], "mode": "linear"}),
        ("pad", {"x": "v1"}, {"pads": [1, 2, 0, 1], "axes": [2, 3], "mode": "reflect"}),
        ("strided_slice", {"x": "v2"}, {"axes": [2], "starts": [-1], "ends": [-99], "strides": [-1]}),
        ("expand", {"x": "bias"}, {"shape": [2, 1, 15, 1]}),
        ("add", {"x": "v3", "y": "v4"}, {}),
        ("concat", {"x": ["v5", "v2"]}, {"axis": 1}),
        ("strided_slice", {"x": "v6"}, {"axes": [1], "starts": [9], "ends": [28]}),
        ("mul", {"x": "v7", "y": "v5"}, {}),
        ("conv_transpose", {"x": "v8", "filter": "w"}, {"strides": [2, 2]}),
        ("tile", {"x": "v9"}, {"repeats": [1, 2, 1, 1]}),
    ]
    nodes = [
        {"op": op, "inputs": inputs, "attrs": attrs, "outputs": {"output" if op == "conv2d" else "out": f"v{place}"}}
        for place, (op, inputs, attrs) in enumerate(steps)
    ]
    program = tensorpost_kernels.compile(
        {
            "placeholders": {"x": {"dtype": "float32", "shape": [2, 3, 8, 9]}},
            "constants": {"w": draw(random, (19, 3, 2, 2)), "bias": draw(random, (19, 1, 1))},
            "nodes": nodes,
            "outputs": ["v4", "v5", "v10"],
        }
    )
    inputs = {"x": draw(random, (2, 3, 8, 9))}
    ours, truths = program(inputs, backend="jit"), program(inputs, backend="numpy")
    for name, truth in truths.items():
        assert ours[name].flags.c_contiguous and ours[name].flags.writeable
        np.testing.assert_allclose(ours[name], truth, atol=1e-5 * np.abs(truth).max())


@pytest.mark.parametrize(
    ("start", "stop", "step", "dtype"),
    [
        (0, 0, 1, "int64"),
        (7, -200_000, -3, "int32"),
        (-5, 70_000, 1, "uint8"),
        (2**64 - 9, 2**64, 2, "uint64"),
        (-(2**63), 2**63, 2**62, "int64"),
    ],
)
def test_counting(start, stop, step, dtype):
    check("arange", {}, {"start": start, "stop": stop, "step": step, "out_dtype": dtype})
