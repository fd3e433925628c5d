"""Values worked by hand, and the limits that the conformance cases do not reach."""

import tracemalloc

import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, TooLarge, run
from tensorpost_kernels.dispatch import calls
from tensorpost_kernels.operators import conv
from tensorpost_tensors.dtypes import FLOATS, convert

NAN, INF = float("nan"), float("inf")


def call(op, attrs=None, **inputs):
    return next(iter(run(op, inputs, attrs, "numpy").values()))


def inferred(op, attrs=None, **shapes):
    inputs = {name: {"dtype": "float32", "shape": shape} for name, shape in shapes.items()}
    return next(iter(calls.infer(op, inputs, attrs)["outputs"].values()))["shape"]


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "wanted"),
    [
        ("relu", {"x": [-1, -0.0, 2, NAN]}, {}, [0, 0, 2, NAN]),
        ("relu_grad", {"out": [0, 2, NAN], "out_grad": [-5, -6, 7]}, {}, [0, -6, 0]),
        ("maximum", {"x": [-0.0, 0, -0.0, NAN, 1], "y": [0, -0.0, -0.0, 1, NAN]}, {}, [0, 0, -0.0, NAN, NAN]),
        ("minimum", {"x": [-0.0, 0, 0, NAN, 1], "y": [0, -0.0, 0, 1, NAN]}, {}, [-0.0, -0.0, 0, NAN, NAN]),
        ("sigmoid", {"x": [0, -INF, INF, -1000]}, {}, [0.5, 0, 1, 0]),
        ("softmax", {"x": [[1000, 1000, -INF], [-INF, -INF, -INF]]}, {}, [[0.5, 0.5, 0], [NAN, NAN, NAN]]),
        ("matmul", {"x": [[1.0, 2]], "y": [[3, 4]]}, {"trans_y": True}, [[11]]),
        ("gather", {"x": [1.0, 2, 3], "index": [[2, -3]]}, {}, [[3, 1]]),
        ("transpose", {"x": [[1.0, 2]]}, {"axis": [1, 0]}, [[1], [2]]),
        ("rms_norm", {"x": [[2, -2]], "norm_weight": [3, 4]}, {"epsilon": 0}, [[3, -4]]),
        (
            "pool2d",
            {"x": [[[[0, 1, 2, 3, 4]]]]},
            {"pooling_type": "avg", "ksize": [1, 3], "paddings": [0, 0, 0, 2], "exclusive": False},
            [[[[1, 2, 3, 3.5, 4]]]],
        ),
        ("pool2d", {"x": [[[[NAN, 1, -INF, -INF]]]]}, {"pooling_type": "max", "ksize": [1, 2]}, [[[[NAN, 1, -INF]]]]),
        (
            "pool2d_grad",
            {
                "x": [[[[1, 5], [5, 5]], [[INF, 0], [NAN, NAN]]]],
                "out": [[[[5]], [[NAN]]]],
                "out_grad": [[[[7]], [[8]]]],
            },
            {"pooling_type": "max", "ksize": [2, 2]},
            [[[[0, 7], [0, 0]], [[0, 0], [8, 0]]]],
        ),
    ],
)
def test_worked_values(op, inputs, attrs, wanted):
    got, wanted = call(op, attrs, **inputs), np.array(wanted, np.float32)
    np.testing.assert_array_equal(got, wanted, strict=True)
    assert (np.signbit(got) == np.signbit(wanted))[wanted == 0].all()


def test_gelu_keeps_its_accuracy_in_the_far_tail():
    assert call("gelu", x=np.array([-10.0]))[0] == pytest.approx(-7.61985302416e-23, rel=1e-10, abs=0)


def test_cross_entropy_stays_finite_where_the_softmax_underflows():
    outputs = run("softmax_with_cross_entropy", {"logits": [[0.0, -500], [1, 2]], "label": [1, -100]}, None, "numpy")
    assert outputs["loss"].tolist() == [[500], [0]]


@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-7), ("float64", 1e-14)])
def test_a_long_sum_down_a_column_keeps_its_accuracy(dtype, error):
    x = np.full((3_000_000, 2), 0.1, dtype)
    assert call("reduce_sum", x=x).tolist() == pytest.approx([300_000] * 2, rel=error)


@pytest.mark.parametrize("dtype", FLOATS)
def test_sums_are_never_kept_in_16_bits(dtype):
    ones = convert(np.ones((1, 1, 64, 64)), dtype)
    assert call("conv2d", input=ones, filter=ones).item() == 4096
    assert call("fc", input=ones, w=ones.reshape(-1, 1)).item() == 4096
    assert call("pool2d", {"pooling_type": "avg", "ksize": [64, 64]}, x=ones).item() == 1
    assert call("sum", x=[ones[0, 0, 0]] * 4096)[0] == 4096


def test_an_integer_mean_is_exact_even_if_the_sum_overflows():
    x = np.array([[2**63 - 1, 2**63 - 2], [-(2**63), -(2**63) + 1], [-7, 0], [7, 0]])
    assert call("reduce_mean", {"dim": [1]}, x=x).tolist() == [2**63 - 2, -(2**63) + 1, -3, 3]


@pytest.mark.parametrize("op", ["conv2d", "conv2d_grad"])
def test_convolution_scratch_stays_bounded(op):
    image, filter = np.ones((8, 1, 256, 256), np.float32), np.ones((1, 1, 7, 7), np.float32)
    inputs = {"input": image, "filter": filter} | ({"output_grad": image} if op.endswith("grad") else {})
    tracemalloc.start()
    try:
        run(op, inputs, {"paddings": [3, 3]}, "numpy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6  # all the windows at once would take 200 MB


def test_convolution_gives_the_same_in_blocks_of_any_size(monkeypatch):
    rng = np.random.default_rng(0)
    shapes = {"input": (3, 6, 5, 4), "filter": (6, 2, 3, 2), "output_grad": (3, 6, 6, 6)}
    inputs = {name: rng.integers(-9, 9, shape).astype(np.float32) for name, shape in shapes.items()}
    attrs = {"paddings": [1, 1], "groups": 2, "data_format": "NHWC"}

    def results():
        forward = call("conv2d", attrs, input=inputs["input"], filter=inputs["filter"])
        return [forward, *run("conv2d_grad", inputs, attrs, "numpy").values()]

    whole = results()
    monkeypatch.setattr(conv, "_BLOCK_ELEMENTS", 150)
    np.testing.assert_equal(results(), whole)


def test_a_gradient_computes_only_the_outputs_asked_for(monkeypatch):
    monkeypatch.setattr(conv, "input_gradient", None)
    inputs = {"input": [[[[2.0]]]], "filter": [[[[3]]]], "output_grad": [[[[5]]]]}
    assert run("conv2d_grad", inputs, None, "numpy", ["filter_grad"]) == {"filter_grad": 10}


def test_huge_paddings_and_windows_cost_nothing():
    one, far = [[[[3.0]]]], [2**40] * 2
    assert call("conv2d", {"paddings": far, "strides": far}, input=one, filter=one).ravel().tolist()[3:6] == [0, 9, 0]
    pooling = {"pooling_type": "avg", "ksize": [2**41] * 2, "paddings": far, "strides": far}
    assert call("pool2d", pooling, x=one).item() == 3
    nothing = np.empty((0, 1, 1, 1))
    assert call("pool2d", {"pooling_type": "max", "ksize": [2**40, 1], "adaptive": True}, x=nothing).shape[2] == 2**40
    assert call("pad2d", {"paddings": [2**40, 0, 0, 0], "mode": "edge"}, x=nothing).shape[2] == 2**40 + 1


@pytest.mark.parametrize(
    ("op", "attrs", "shapes", "wanted"),
    [
        ("conv2d", {"strides": [2, 2]}, {"input": ["n", 3, 9, "w"], "filter": [8, 3, 3, 3]}, ["n", 8, 4, None]),
        (
            "pool2d",
            {"pooling_type": "max", "ksize": [2, 2], "adaptive": True},
            {"x": ["n", "c", "h", "w"]},
            ["n", "c", 2, 2],
        ),
        ("reshape", {"shape": ["b", 0, -1]}, {"x": ["b", "t", 3, 4]}, ["b", "t", None]),
        ("slice", {"axes": [0], "starts": [0], "ends": ["t"]}, {"input": [512, "d"]}, [None, "d"]),
        ("squeeze", {"axes": [1]}, {"x": ["n", 1]}, ["n"]),
        ("flatten", {}, {"x": ["n", 3, 4]}, ["n", 12]),
        ("matmul", {}, {"x": ["b", 1, "t", 4], "y": [5, 4, "t"]}, ["b", 5, "t", "t"]),
        ("pool2d", {"pooling_type": "avg", "ksize": [1, 2]}, {"x": [1, 1, 1, 2**50]}, [1, 1, 1, 2**50 - 1]),
        ("slice", {"axes": [0], "starts": [1], "ends": [2**63]}, {"input": [2**50]}, [2**50 - 1]),
    ],
)
def test_inferred_shapes(op, attrs, shapes, wanted):
    assert inferred(op, attrs, **shapes) == wanted


IMAGE = np.ones((1, 1, 4, 4), np.float32)
POOL = {"pooling_type": "max", "ksize": [2, 2]}
PRIORS = {"min_sizes": [4], "variances": [1, 1, 1, 1]}
STEP = {"param": [[1.0]], "grad": [[1.0]], "learning_rate": 1}


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "field"),
    [
        ("reshape", {"x": np.ones((2, 0))}, {"shape": [0, -1]}, "attrs.shape"),
        ("reshape", {"x": IMAGE}, {"shape": ["n"]}, "attrs.shape"),
        ("reshape2_grad", {"xshape": np.ones((1, 2)), "out_grad": np.ones(2)}, {}, "inputs.xshape"),
        ("slice", {"input": IMAGE}, {"axes": [0, -4], "starts": [0, 0], "ends": [1, 1]}, "attrs.axes"),
        ("slice", {"input": IMAGE}, {"axes": [], "decrease_axis": [-4]}, "attrs.decrease_axis"),
        ("pad2d", {"x": IMAGE}, {"paddings": [-1, 0, 0, 0]}, "attrs.paddings"),
        ("pad2d", {"x": IMAGE[:, :, :0]}, {"paddings": [0, 0, 0, 0], "mode": "edge"}, "inputs.x"),
        ("reduce_mean", {"x": np.ones((0, 2), np.int32)}, {}, "inputs.x"),
        ("layer_norm", {"x": np.ones((2, 0))}, {}, "inputs.x"),
        ("layer_norm", {"x": IMAGE}, {"epsilon": NAN}, "attrs.epsilon"),
        ("layer_norm", {"x": IMAGE, "scale": np.ones(16, np.float16)}, {}, "inputs.scale"),
        ("pool2d", {"x": IMAGE}, POOL | {"paddings": [2, 0]}, "attrs.paddings"),
        ("pool2d", {"x": IMAGE}, POOL | {"strides": [4, 4], "ceil_mode": True}, "attrs.ceil_mode"),
        ("pool2d", {"x": IMAGE}, POOL | {"ksize": [0, 1], "adaptive": True}, "attrs.ksize"),
        ("pool2d_grad", {"x": IMAGE, "out": IMAGE[..., 1:, 1:], "out_grad": IMAGE}, POOL, "inputs.out_grad"),
        ("conv2d", {"input": IMAGE, "filter": IMAGE}, {"dilations": [2, 1]}, "inputs.filter"),
        ("conv2d", {"input": IMAGE, "filter": IMAGE}, {"paddings": [-1, 0]}, "attrs.paddings"),
        ("conv2d", {"input": IMAGE[:, :0], "filter": IMAGE[:, :0]}, {}, "inputs.input"),
        ("prior_box", {"input": IMAGE, "image": IMAGE}, PRIORS | {"aspect_ratios": [0]}, "attrs.aspect_ratios"),
        ("prior_box", {"input": IMAGE, "image": IMAGE}, PRIORS | {"step_h": -1}, "attrs.step_h"),
        ("prior_box", {"input": IMAGE, "image": IMAGE[..., :0]}, PRIORS, "inputs.image"),
        ("sgd", STEP, {"multi_precision": True}, "inputs.master_param"),
        ("sgd", STEP | {"grad_rows": [-1]}, {}, "inputs.grad_rows"),
        ("gather", {"x": [1, 2], "index": [2]}, {}, "inputs.index"),
        ("gather", {"x": [1, 2], "index": np.array([2**64 - 1], np.uint64)}, {}, "inputs.index"),
        ("softmax_with_cross_entropy", {"logits": [[1, 2]], "label": [-1]}, {}, "inputs.label"),
        ("concat", {"x": [IMAGE, IMAGE[0]]}, {}, "inputs.x[1]"),
        ("transpose", {"x": IMAGE}, {"perm": [0, 1, 2, -2]}, "attrs.perm"),
        ("matmul", {"x": 1.0, "y": [1]}, {}, "inputs.x"),
    ],
)
def test_refusals_name_the_field(op, inputs, attrs, field):
    with pytest.raises(InvalidRequest) as refusal:
        run(op, inputs, attrs)
    assert refusal.value.field == field


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("split", {"x": np.ones(0)}, {"num": 10**12}),
        ("pad2d", {"x": IMAGE}, {"paddings": [2**62] * 4}),
        ("conv2d", {"input": IMAGE, "filter": IMAGE}, {"paddings": [2**63] * 2, "strides": [2**63] * 2}),
    ],
)
def test_what_no_array_could_hold_is_too_large(op, inputs, attrs):
    with pytest.raises(TooLarge):
        calls.prepare(op, inputs, attrs)
