"""Seeded random calls of every kernel that is not elementwise. Sizes lie around vector widths, tiles and blocks."""

import os

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost_kernels import InvalidRequest
from tensorpost_kernels.dispatch import calls

from .checks import check, draw, pick, restride

SEEDS = range(int(os.environ.get("TENSORPOST_TEST_SEEDS", 20)))
SIZES = [1, 2, 3, 5, 7, 15, 16, 17, 33, 64, 72, 97]


def tensors(random, *, specials=False, **shapes):
    dtype = pick(random, ["float32"] * 4 + ["float16", "bfloat16"])
    drawn = {name: draw(random, shape, dtype) for name, shape in shapes.items()}
    if specials:
        spoiled = drawn[pick(random, list(drawn))]
        spoiled.flat[pick(random, [0, -1])] = pick(random, [np.nan, np.inf, -np.inf])
    return {name: restride(random, array) for name, array in drawn.items()}


def output_shape(op, inputs, attrs):
    [output] = calls.infer(op, inputs, attrs)["outputs"].values()
    return tuple(output["shape"])


def until_valid(random, make):
    while True:
        op, inputs, attrs = make(random)
        try:
            calls.infer(op, inputs, attrs, "jit")
        except InvalidRequest:
            continue
        return op, inputs, attrs


def image_shape(random, attrs, batch, channels, extents):
    spatial = "DHW"[-len(extents) :]
    attrs["data_format"] = pick(random, [f"NC{spatial}", f"NC{spatial}", f"N{spatial}C"])
    return (batch, *extents, channels) if attrs["data_format"].endswith("C") else (batch, channels, *extents)


def convolution(random):
    rank = pick(random, [2, 2, 2, 3])
    groups, channels, filters = pick(random, [1, 1, 1, 2, 3]), pick(random, [1, 3, 8, 17, 33]), pick(random, SIZES[:-1])
    if random.random() < 0.25:
        groups, channels, filters = pick(random, [2, 17, 40]), 1, 1
    attrs = {
        "strides": [pick(random, [1, 1, 1, 2, 3]) for _ in range(rank)],
        "dilations": [pick(random, [1, 1, 2]) for _ in range(rank)],
        "paddings": [pick(random, [0, 1, 1, 3]) for _ in range(2 * rank)],
        "padding_algorithm": pick(random, ["EXPLICIT"] * 3 + ["SAME", "VALID"]),
        "groups": groups,
    }
    taps = [pick(random, [1, 2, 3, 3]) for _ in range(rank)]
    if random.random() < 0.2:
        attrs, taps = attrs | {"strides": [1] * rank, "padding_algorithm": "VALID"}, [1] * rank
    extents = [pick(random, [1, 3]) for _ in range(rank - 2)] + [pick(random, [1, 7, 22, 41]) for _ in range(2)]
    shape = image_shape(random, attrs, pick(random, [1, 2, 3]), groups * channels, extents)
    inputs = tensors(random, specials=random.random() < 0.2, input=shape, filter=(groups * filters, channels, *taps))
    return f"conv{rank}d", inputs, attrs


@pytest.mark.parametrize("seed", [*SEEDS, *(-1 - seed for seed in SEEDS)])
def test_convolution_and_its_gradients(seed):
    random = np.random.default_rng(seed % 2**32)
    op, inputs, attrs = until_valid(random, convolution)
    output = check(op, inputs, attrs)["output"]
    check(
        f"{op}_grad", inputs | {"output_grad": restride(random, draw(random, output.shape, output.dtype.name))}, attrs
    )


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
def test_a_batch_that_is_padded_a_few_images_at_a_time(data_format):
    random = np.random.default_rng(0)
    shape = (5, 40, 100, 100) if data_format == "NCHW" else (5, 100, 100, 40)
    inputs, attrs = {"input": draw(random, shape), "filter": draw(random, (5, 40, 2, 1))}, {"data_format": data_format}
    output = check("conv2d", inputs, attrs)["output"]
    check("conv2d_grad", inputs | {"output_grad": output}, attrs)


@pytest.mark.parametrize("paddings", [[0, 2, 0, 0], [0, 0, 0, 1], [2, 0, 0, 0]])
def test_one_tap_with_padding_on_one_side(paddings):
    random = np.random.default_rng(0)
    inputs, attrs = (
        {"input": draw(random, (2, 3, 20, 20)), "filter": draw(random, (5, 3, 1, 1))},
        {"paddings": paddings},
    )
    check("conv2d_grad", inputs | {"output_grad": check("conv2d", inputs, attrs)["output"]}, attrs)


def pooling(random):
    attrs = {
        "pooling_type": pick(random, ["max", "avg"]),
        "ksize": [pick(random, [1, 2, 3, 7]) for _ in range(2)],
        "strides": [pick(random, [1, 2, 3]) for _ in range(2)],
        "paddings": [pick(random, [0, 0, 1, 2]) for _ in range(4)],
        "padding_algorithm": pick(random, ["EXPLICIT", "EXPLICIT", "SAME"]),
        "ceil_mode": bool(random.random() < 0.3),
        "exclusive": bool(random.random() < 0.5),
        "adaptive": bool(random.random() < 0.2),
        "global_pooling": bool(random.random() < 0.15),
    }
    extents = [pick(random, [1, 7, 18, 67]) for _ in range(2)]
    x = tensors(
        random, specials=True, x=image_shape(random, attrs, pick(random, [1, 3]), pick(random, SIZES[:9]), extents)
    )
    return "pool2d", {"x": np.round(x["x"]) if random.random() < 0.5 else x["x"]}, attrs  # whole numbers tie


@pytest.mark.parametrize("seed", SEEDS)
def test_pooling_and_its_gradient(seed):
    random = np.random.default_rng(seed)
    op, inputs, attrs = until_valid(random, pooling)
    out = check(op, inputs, attrs)["out"]
    check("pool2d_grad", inputs | {"out": out, "out_grad": draw(random, out.shape, out.dtype.name)}, attrs)


@pytest.mark.parametrize("channels", [3, 32, 77])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pooling_with_the_channels_last(kind, dtype, channels):
    x = draw(np.random.default_rng(0), (3, 19, 22, channels), dtype)
    x[1, 4, 5, -1] = np.nan
    attrs = {"pooling_type": kind, "ksize": [3, 2], "strides": [2, 1], "paddings": [1, 1], "data_format": "NHWC"}
    check("pool2d", {"x": x}, attrs)


def matmul(random):
    rows, inner, columns = (pick(random, [*SIZES, 385, 1031]) for _ in range(3))
    attrs = {"transpose_x": bool(random.random() < 0.3), "transpose_y": bool(random.random() < 0.3)}
    batches = pick(random, [((), ()), ((), ()), ((3,), (3,)), ((2, 1), (3,)), ((2,), ()), ((), (2,))])
    x = (*batches[0], *((inner, rows) if attrs["transpose_x"] else (rows, inner)))
    y = (*batches[1], *((columns, inner) if attrs["transpose_y"] else (inner, columns)))
    x, y = pick(random, [(x, y)] * 4 + [((inner,), y), (x, (inner,))])
    return "matmul", tensors(random, specials=random.random() < 0.2, x=x, y=y), attrs


@pytest.mark.parametrize("seed", SEEDS)
def test_products(seed):
    random = np.random.default_rng(seed)
    check(*until_valid(random, matmul))
    rows, inner, columns, padding = *(pick(random, SIZES) for _ in range(3)), pick(random, [0, 4])
    inputs = tensors(random, input=(rows, 2, inner), w=(2 * inner + padding, columns + padding), bias=(columns,))
    check("fc", inputs, {"padding_weights": bool(padding), "activation_type": pick(random, ["", "relu"])})
    inputs, attrs = tensors(random, x=(2, rows, inner), y=(inner, columns, 3)), {"x_num_col_dims": 2}
    check("matmul_with_flatten_grad", inputs | {"out_grad": check("matmul_with_flatten", inputs, attrs)["out"]}, attrs)


@pytest.mark.parametrize("rows", range(1, 14))
def test_products_with_few_rows(rows):
    check("matmul", tensors(np.random.default_rng(rows), x=(2, rows, 139), y=(2, 139, 1100)))


def any_shape(random, least_rank=1):
    shape = [pick(random, SIZES[:9]) for _ in range(random.integers(least_rank, 5))]
    shape[random.integers(len(shape))] = pick(random, [*SIZES, 300_000 // np.prod(shape) + 1])
    return tuple(map(int, shape))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("op", ["reduce_sum", "reduce_mean", "reduce_max", "reduce_min"])
def test_reductions(op, seed):
    random = np.random.default_rng([seed, *op.encode()])
    shape = any_shape(random)
    attrs = {"dim": [axis for axis in range(len(shape)) if random.random() < 0.5], "keep_dim": bool(seed % 2)}
    check(op, tensors(random, specials=random.random() < 0.4, x=shape), attrs)


@pytest.mark.parametrize("shape", [(3_000_000,), (3_000_000, 2)])
def test_a_long_sum_of_equal_terms_keeps_its_accuracy(shape):
    sums = tensorpost_kernels.run("reduce_sum", {"x": np.full(shape, 0.1, np.float32)}, backend="jit")["out"]
    np.testing.assert_allclose(sums, 300_000, rtol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_normalisations_and_softmax(seed):
    random = np.random.default_rng(seed)
    shape = any_shape(random, least_rank=2)
    axis = int(random.integers(1, len(shape)))
    group = (int(np.prod(shape[axis:])),)
    inputs = tensors(random, specials=random.random() < 0.3, x=shape, scale=group, bias=group)
    check(
        "layer_norm", {name: inputs[name] for name in ["x", "scale", "bias"][: seed % 3 + 1]}, {"begin_norm_axis": axis}
    )
    check("rms_norm", {name: inputs[name] for name in ["x", "scale"][: seed % 2 + 1]}, {"begin_norm_axis": axis})
    check("softmax", {"x": inputs["x"]}, {"axis": int(random.integers(-len(shape), len(shape)))})


@pytest.mark.parametrize("op", ["layer_norm", "rms_norm", "softmax"])
def test_rows_that_are_streamed_at_any_alignment(op):
    check(op, {"x": draw(np.random.default_rng(0), (3100, 1027)) + np.float32(300)})


@pytest.mark.parametrize("seed", SEEDS)
def test_movement(seed):
    random = np.random.default_rng(seed)
    shape = any_shape(random)
    x, axis = (
        restride(random, draw(random, shape, pick(random, ["float32", "int8", "float16", "int64"]))),
        seed % len(shape),
    )
    check("transpose", {"x": x}, {"perm": random.permutation(len(shape)).tolist()})
    check("reshape2", {"x": x}, {"shape": [-1]})
    check("slice", {"input": x}, {"axes": [axis], "starts": [1], "ends": [9]})
    check("split", {"x": x}, {"axis": axis, "sections": [0, -1]})
    check("concat", {"x": [x, np.ascontiguousarray(x)]}, {"axis": axis})


@pytest.mark.parametrize("format", ["nhwc", "nChw8c", "nChw16c", "ABcd4b16a4b", "chwn", "FRACTAL_NZ"])
def test_reorder_both_ways(format):
    x = draw(np.random.default_rng(0), (5, 37, 19, 23))
    packed, expected = (
        tensorpost_kernels.run("reorder", {"x": x}, {"format": format}, each)["out"] for each in ("jit", "numpy")
    )
    assert packed.data.tobytes() == expected.data.tobytes()
    np.testing.assert_array_equal(tensorpost_kernels.run("reorder", {"x": packed}, backend="jit")["out"], x)
