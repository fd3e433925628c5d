"""Forms of operators that ONNX's node tests leave out, with every size left open, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from tensorpost_kernels import compile
from tensorpost_kernels.importers.onnx import import_model

from .written import assert_agree, noise, onnx_runtime

pytestmark = pytest.mark.peers


def check(op_type, inputs, constants=(), outputs=1, opset=18, tolerance=1e-5, **attrs):
    """`constants` are the places of the inputs that the file holds. None leaves an input out."""
    named = {f"x{place}": np.asarray(array) for place, array in enumerate(inputs) if array is not None}
    fed = {name: array for name, array in named.items() if int(name[1:]) not in constants}
    results = [f"y{place}" for place in range(outputs)]
    node = onnx.helper.make_node(op_type, [f"x{at}" * (x is not None) for at, x in enumerate(inputs)], results, **attrs)
    graph = onnx.helper.make_graph(
        [node],
        "model",
        [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
            for name, x in fed.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
        [onnx.numpy_helper.from_array(array, name) for name, array in named.items() if name not in fed],
    )
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", opset)])
    data = model.SerializeToString()
    assert_agree(compile(import_model(data))(fed), onnx_runtime(data)(fed), tolerance)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"])
@pytest.mark.parametrize("stride", [1, 3])
def test_conv(rank, auto_pad, stride):
    explicit = {"pads": list(range(2 * rank)), "dilations": [2] * rank} if auto_pad == "NOTSET" else {}
    inputs = [noise(2, 4, *(8, 7, 9)[:rank]), noise(6, 2, *(4, 2, 3)[:rank]), noise(6)]
    check("Conv", inputs, [1, 2], group=2, auto_pad=auto_pad, strides=[stride] * rank, **explicit)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhld,lrd->bhlr", [(2, 3, 4, 5), (4, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("i,j", [(3,), (4,)]),
        ("iij,ka->ka", [(3, 3, 2), (2, 5)]),
        ("dc,ba", [(2, 3), (4, 5)]),
    ],
)
def test_einsum(equation, shapes):
    check("Einsum", [noise(*shape) for shape in shapes], equation=equation)


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("attrs", [{}, {"axis": 0}, {"axis": -2}, {"axis": 2}])
def test_old_softmaxes_span_several_axes(op_type, attrs):
    check(op_type, [noise(2, 3, 4)], opset=11, **attrs)


@pytest.mark.parametrize(("op_type", "gates", "states"), [("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)])
@pytest.mark.parametrize("direction", ["reverse", "bidirectional"])
@pytest.mark.parametrize("variant", [0, 1, 2])
def test_recurrent_layers_with_uneven_lengths(op_type, gates, states, direction, variant):
    ways, width = 1 + (direction == "bidirectional"), 11
    weights = [noise(ways, gates * width, 5), noise(ways, gates * width, width) / 3, noise(ways, 2 * gates * width)]
    starts = [noise(ways, 3, width) / (1 + state) for state in range(states)]
    peepholes = [noise(ways, 3 * width)] * (op_type == "LSTM" and variant == 1)
    attrs = {
        "GRU": {"linear_before_reset": variant % 2},
        "RNN": {"activations": [("Tanh", "Relu")[variant % 2]] * ways},
    }
    attrs = attrs.get(op_type, {}) | ({"clip": 0.8} if variant == 2 else {})
    inputs = [noise(6, 3, 5), *weights, np.int32([6, 1, 4]), *starts, *peepholes]
    check(op_type, inputs, [1, 2, 3, 7], 1 + states, hidden_size=width, direction=direction, **attrs)


@pytest.mark.parametrize("epsilon", [1e-5, 0.1])
def test_norms(epsilon):
    x, vector = noise(2, 6, 3, 4) + 3, noise(6)
    check("LayerNormalization", [x, noise(3, 4), noise(3, 4)], [1, 2], 3, axis=2, epsilon=epsilon)
    check("LayerNormalization", [noise(6), vector], epsilon=epsilon)
    check("InstanceNormalization", [x, vector, -vector], [1, 2], epsilon=epsilon)
    check("GroupNormalization", [x, vector, -vector], [1, 2], opset=21, num_groups=2, epsilon=epsilon)
    for shape in [(5, 6), (2, 6, 3), (1, 6, 2, 2, 2, 2)]:
        check("BatchNormalization", [noise(*shape), vector, -vector, vector, vector**2], [1, 2, 3, 4], epsilon=epsilon)


def test_moves():
    x = noise(2, 1, 7)
    check("Split", [x], outputs=3, axis=-1, num_outputs=3)
    check("Split", [x, np.int64([0, 3, 4])], [1], 3, axis=2)
    check("Split", [x], outputs=2, opset=11, axis=2, split=[5, 2])
    check("Squeeze", [x])
    check("Flatten", [x], axis=-1)
    check("Size", [x])
    check("Slice", [x, *np.int64([[-1], [-(2**63)], [2], [-2]])], [1, 2, 3, 4])
    check("Slice", [x], opset=9, starts=[1], ends=[5], axes=[2])
    check("Reshape", [noise(2, 0, 4), np.int64([0, 0, 2, 2])], [1])
    check("Concat", [noise(2, 0, 7), x], axis=1)


@pytest.mark.parametrize("past", [0, 3])
@pytest.mark.parametrize("fresh", [2, 4])
def test_causal_attention_behind_a_cache(past, fresh):
    inputs = [noise(2, 4, 4, 8), noise(2, 2, fresh, 8), noise(2, 2, fresh, 6), None]
    check("Attention", [*inputs, noise(2, 2, past, 8), noise(2, 2, past, 6)], outputs=3, opset=23, is_causal=1)


def test_quantised_operators():
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 256, (2, 4, 9)).astype(np.uint8), rng.integers(0, 256, (6, 2, 3)).astype(np.uint8)
    zero, scale, scales = np.uint8(119), np.float32(0.02), np.float32([1, 2, 3, 1, 2, 3]) / 500
    for values in (noise(3, 50), noise(4) ** 2, np.zeros(3, np.float32)):
        check("DynamicQuantizeLinear", [values], outputs=3, tolerance=1e-7)
    check("MatMulInteger", [x, w.reshape(9, 4), zero, w.ravel()[:4]], [1, 3], tolerance=0)
    check("ConvInteger", [x, w, zero, zero], [1, 3], tolerance=0, group=2, pads=[1, 2])
    inputs = [x, scale, zero, w, scales, zero, scale, zero, np.arange(6, dtype=np.int32) * 99]
    check("QLinearConv", inputs, range(1, 9), tolerance=0, group=2)


@pytest.mark.parametrize("zeros", [[0, 0, 0], [0, 0, 1]])
def test_zero_points_of_weights_count_unless_all_are_0(zeros):
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 256, (40, 90)).astype(np.uint8), rng.integers(-64, 64, (90, 3)).astype(np.int8)
    check("MatMulInteger", [x, w, np.uint8(119), np.int8(zeros)], [1, 3], tolerance=0)
