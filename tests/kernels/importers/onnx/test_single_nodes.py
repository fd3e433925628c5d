"""Nodes with drawn attributes and named sizes, beside ONNX Runtime. ONNX's own node tests have one size each."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tensorpost_kernels import compile
from tensorpost_kernels.importers.onnx import import_model

pytestmark = pytest.mark.peers
DRAWS = 12


def pick(random, *options):
    return options[random.integers(len(options))]


def some(random, low, high, count):
    return random.integers(low, high + 1, count).tolist()


def images(random, rank, least=5):
    return random.standard_normal((2, 4, *some(random, least, 11, rank)), np.float32)


def resize(random):
    mode = pick(random, "nearest", "nearest", "linear", "cubic")
    places = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attrs = {"mode": mode, "coordinate_transformation_mode": pick(random, *places)}
    attrs["nearest_mode"] = pick(random, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    if mode != "nearest":
        attrs["exclude_outside"] = attrs["antialias"] = pick(random, 0, 0, 1)
    if pick(random, True, False):
        return "Resize", [images(random, 2), None, None, np.array([2, 4, *some(random, 1, 25, 2)])], attrs
    scales = [1, 1, *(pick(random, 0.5, 0.7, 1.5, 2, 3) for _ in range(2))]
    return "Resize", [images(random, 2), None, np.float32(scales)], attrs


def pool(random):
    rank, op = pick(random, 1, 2, 2, 3), pick(random, "MaxPool", "AveragePool")
    attrs = {"kernel_shape": some(random, 2, 3, rank), "strides": some(random, 1, 3, rank)}
    if pick(random, True, True, False):
        attrs |= {"pads": some(random, 0, 1, 2 * rank), "ceil_mode": pick(random, 0, 1)}
        attrs["dilations"] = some(random, 1, pick(random, 1, 2), rank)
    else:
        attrs |= {"auto_pad": pick(random, "SAME_UPPER", "SAME_LOWER", "VALID"), "strides": some(random, 1, 2, rank)}
    own = {"count_include_pad" if op == "AveragePool" else "storage_order": pick(random, 0, 1)}
    return op, [images(random, rank)], attrs | own, 1 if op == "AveragePool" else pick(random, 1, 2)


def conv_transpose(random):
    rank, groups = pick(random, 1, 2, 3), pick(random, 1, 2, 4)
    attrs = {"group": groups, "strides": some(random, 2, 3, rank), "dilations": some(random, 1, 2, rank)}
    padded = {"pads": some(random, 0, 2, 2 * rank), "output_padding": some(random, 0, 1, rank)}
    attrs |= pick(random, padded, padded, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"})
    filter = random.standard_normal((4, 3, *some(random, 3, 4, rank)), np.float32)
    return "ConvTranspose", [images(random, rank), filter, random.standard_normal(3 * groups, np.float32)], attrs


def pad(random):
    inputs = [images(random, 2), np.array(some(random, -1, 2, 4)), np.float32(3), np.array([-1, 2])]
    return "Pad", inputs, {"mode": pick(random, "constant", "reflect", "edge")}


def reduce(random):
    op = "Reduce" + pick(random, "Max", "Min", "Sum", "Mean", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
    axes = np.array(pick(random, [-1], [0, 2], [1]))
    x = (images(random, 1) * 2).astype(pick(random, "float32", "float64", "float32" if "Log" in op else "int32"))
    return op, [x, axes], {"keepdims": pick(random, 0, 1)}


def activate(random):
    op = pick(random, "Softplus", "Mish", "Elu", "Selu", "Celu", "HardSwish", "HardSigmoid", "Softsign", "LeakyRelu")
    return op, [images(random, 2) * pick(random, 1, 50)], {}


def rearrange(random):
    x, whole = random.standard_normal((2, 8, 4, 6), np.float32), np.array(some(random, -3, 3, 9))
    return pick(
        random,
        ("DepthToSpace", [x], {"blocksize": 2, "mode": pick(random, "DCR", "CRD")}),
        ("SpaceToDepth", [x], {"blocksize": 2}),
        ("Hardmax", [x], {"axis": pick(random, 1, -1)}),
        ("LRN", [x], {"size": 5, "alpha": 0.5}),
        ("OneHot", [whole, np.int64(3), np.float32([1, 5])], {"axis": pick(random, 0, -1)}),
        ("Unique", [whole], {"sorted": pick(random, 0, 1)}, 4),
        ("NonZero", [x > 1], {}),
        ("TopK", [x.round(), np.array([3])], {"axis": 1, "largest": pick(random, 0, 1)}, 2),
        ("ReverseSequence", [x, np.array([3, 8])], {"batch_axis": 0, "time_axis": 1}),
        ("STFT", [x.reshape(2, -1, 1), np.int64(7), np.hanning(20).astype(np.float32)], {}),
    )


def roi_align(random):
    corners = np.sort(random.uniform(-3, 24, (5, 2, 2)), 1).reshape(5, 4).astype(np.float32)
    attrs = {"mode": pick(random, "avg", "max"), "sampling_ratio": pick(random, 0, 2), "spatial_scale": 0.5}
    attrs |= {"coordinate_transformation_mode": pick(random, "half_pixel", "output_half_pixel"), "output_width": 3}
    return "RoiAlign", [images(random, 2), corners, np.array(some(random, 0, 1, 5))], attrs


def model_of(op, inputs, attrs, outputs=1):
    """Each size of the first input is named, and the other inputs are constants."""
    names = ["" if value is None else f"in{place}" for place, value in enumerate(inputs)]
    results = [f"out{place}" for place in range(outputs)]
    x, code = inputs[0], helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attrs)],
        op,
        [helper.make_tensor_value_info("in0", code, [f"size{axis}" for axis in range(x.ndim)])],
        [onnx.ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in zip(names, inputs, strict=True) if name][
            1:
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()


@pytest.mark.parametrize("family", [resize, pool, conv_transpose, pad, reduce, activate, rearrange, roi_align])
def test_agrees_with_onnx_runtime(family):
    import onnxruntime

    for seed in range(DRAWS):
        op, inputs, attrs, *count = family(np.random.default_rng(seed))
        model, feeds = model_of(op, inputs, attrs, *count), {"in0": inputs[0]}
        ours = compile(import_model(model))(feeds).values()
        for result, wanted in zip(ours, onnxruntime.InferenceSession(model).run(None, feeds), strict=True):
            about = (
                f"seed {seed}: {op} {attrs} of {inputs[0].shape}, {[each for each in inputs[1:] if np.size(each) < 9]}"
            )
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4, strict=True, err_msg=about)
