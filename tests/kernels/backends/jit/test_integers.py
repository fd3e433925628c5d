"""8-bit products and convolutions on `jit` give the reference's exact sums."""

import numpy as np
import pytest

from tensorpost import ProgramBuilder
from tensorpost_kernels.programs import Profile, Program
from tensorpost_kernels.runtime.jobs import finish

from .checks import check, draw, pick, restride


@pytest.mark.parametrize("seed", range(16))
def test_products(seed):
    random = np.random.default_rng(seed)
    rows, terms, columns = (pick(random, [1, 2, 7, 16, 33, 97, 1301][: 7 - (axis == 0)]) for axis in range(3))
    left, right = pick(random, [((), ()), ((), ()), ((3,), (3,)), ((2, 1), (3,)), ((2,), ())])
    x_type, y_type = ("uint8", "int8")[seed % 2], ("int8", "uint8")[seed // 2 % 2]
    inputs = {"x": draw(random, (*left, rows, terms), x_type), "y": draw(random, (*right, terms, columns), y_type)}
    if seed >= 2:
        inputs["x_zero_point"] = np.asarray(draw(random, pick(random, [(), (rows, 1), (*left, rows, 1)]), x_type))
        inputs["y_zero_point"] = np.asarray(draw(random, pick(random, [(), (columns,), (*right, 1, columns)]), y_type))
    check("matmul_integer", {name: restride(random, array) for name, array in inputs.items()})


@pytest.mark.parametrize("seed", range(16))
def test_products_with_symmetric_weights(seed):
    random = np.random.default_rng(seed)
    rows, terms, columns = (pick(random, [1, 2, 7, 16, 33, 97, 2703][: 7 - (axis == 0)]) for axis in range(3))
    left, x_type = pick(random, [(), (rows,), (rows,), (3, rows)]), ("uint8", "int8")[seed % 2]
    inputs = {"x": draw(random, (*left, terms), x_type), "y": draw(random, (terms, columns), "int8")}
    if seed >= 4:
        shape = pick(random, [(), (1,), (*left[-1:], 1), (*left, 1), (*left[:-1], *[1] * bool(left), 1)])
        inputs["x_zero_point"] = np.asarray(draw(random, shape, x_type))
    check("matmul_integer", {name: restride(random, array) for name, array in inputs.items()})


def test_a_zero_point_is_taken_off_sums_that_have_wrapped():
    inputs = {"x": np.full((2, 70_001), 255, np.uint8), "y": np.full((70_001, 3), -128, np.int8)}
    sums = check("matmul_integer", inputs | {"x_zero_point": np.uint8([[254], [0]])})["out"]
    assert sums[:, 0].tolist() == [-128 * 70_001, 2**32 - 255 * 128 * 70_001]


def test_the_largest_products_do_not_saturate_and_their_sum_wraps():
    inputs = {"x": np.full((2, 40_000), 255, np.uint8), "y": np.full((40_000, 3), -128, np.int8)}
    sums = check("matmul_integer", inputs | {"y_zero_point": np.int8([127, -128, 0])})["out"]
    assert sums[1].tolist() == [2**32 - 255 * 255 * 40_000, 0, -255 * 128 * 40_000]


@pytest.mark.parametrize("left_out", [(), ("filter_zero_point",), ("filter_zero_point", "input_zero_point")])
@pytest.mark.parametrize("seed", range(12))
def test_convolutions(seed, left_out):
    random = np.random.default_rng(seed)
    groups, channels, filters = pick(random, [(1, 3, 20), (1, 32, 70), (2, 9, 17), (5, 1, 1), (1, 256, 8)])
    attrs = {"groups": groups, "strides": [1, 1 + seed % 2], "paddings": pick(random, [[0, 0], [1, 2]])}
    attrs["data_format"] = pick(random, ["NCHW", "NHWC"])
    shape = (2, groups * channels, 9, 11) if attrs["data_format"] == "NCHW" else (2, 9, 11, groups * channels)
    dtype = ("uint8", "int8")[seed // 2 % 2]
    inputs = {
        "input": draw(random, shape, dtype),
        "filter": draw(random, (groups * filters, channels, pick(random, [1, 3]), 3), "int8"),
        "input_zero_point": np.asarray(draw(random, (), dtype)),
        "filter_zero_point": np.asarray(draw(random, pick(random, [(), (groups * filters,)]), "int8")),
    }
    check("conv_integer", {name: restride(random, inputs[name]) for name in inputs if name not in left_out}, attrs)


@pytest.mark.parametrize("is_symmetric", [False, True])
def test_scales_and_a_bias_run_inside_the_product(is_symmetric):
    random, p = np.random.default_rng(0), ProgramBuilder()
    x, row_scales = p.placeholder("x", "uint8", [2, 19, 45]), p.placeholder("scales", "float32", [2, 19, 1])
    zeros = None if is_symmetric else draw(random, (37,), "int8")
    sums = p.ops.matmul_integer(x, draw(random, (45, 37), "int8"), np.uint8(7), zeros)
    document = p.build(y=p.ops.cast(sums, out_dtype="float32") * row_scales * draw(random, (37,)) + draw(random, (37,)))
    inputs, profile = {"x": draw(random, (2, 19, 45), "uint8"), "scales": draw(random, (2, 19, 1))}, Profile()
    fused, plain = (
        finish(Program(document).prepare(inputs, *how)) for how in (("jit", None, profile), ("numpy", None))
    )
    assert [step["ops"] for step in profile.document()["steps"]] == [["matmul_integer", "cast", "mul", "mul", "add"]]
    np.testing.assert_array_equal(fused["y"], plain["y"], strict=True)


def test_a_convolution_with_constant_symmetric_weights_pads_with_each_runs_zero_point():
    random, p = np.random.default_rng(0), ProgramBuilder()
    x, zero = p.placeholder("x", "uint8", ["n", 6, 30, 31]), p.placeholder("zero", "uint8", [])
    sums = p.ops.conv_integer(x, draw(random, (10, 3, 3, 3), "int8"), zero, groups=2, paddings=[1, 2])
    program = Program(p.build(y=p.ops.cast(sums, out_dtype="float32") * draw(random, (10, 1, 1))))
    for batch, value in [(1, 0), (1, 200), (3, 255)]:
        inputs = {"x": draw(random, (batch, 6, 30, 31), "uint8"), "zero": np.uint8(value)}
        fused, plain = (finish(program.prepare(inputs, backend, None)) for backend in ("jit", "numpy"))
        np.testing.assert_array_equal(fused["y"], plain["y"], strict=True)
