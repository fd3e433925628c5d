"""Integer products are exact, and long products stop when their caller leaves."""

import itertools

import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, run
from tensorpost_kernels.core.registry import OPERATORS
from tensorpost_kernels.operators import multiplying
from tensorpost_kernels.runtime.jobs import Cancelled, watched


def integers(seed, shape, dtype, most=None):
    limits = np.iinfo(dtype)
    low, high = (limits.min, limits.max) if most is None else (-most, most)
    return np.random.default_rng(seed).integers(low, high, shape, dtype, endpoint=True)


@pytest.mark.parametrize("most", [None, 0, 100, 2**21, 2**30])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_matmul_wraps_as_plain_integer_arithmetic_does(dtype, most):
    x, y = integers(0, (2, 1, 9, 4500), dtype, most), integers(1, (3, 4500, 11), dtype, most)
    np.testing.assert_array_equal(run("matmul", {"x": x, "y": y})["out"], x @ y, strict=True)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_equal_extreme_terms_stay_exact(dtype):
    edges = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, -1, 0, 2**21, 2**21 - 1, -(2**21), 1 - 2**21], dtype)
    x = np.repeat(edges[:, None], 9001, 1)
    np.testing.assert_array_equal(run("matmul", {"x": x, "y": x}, {"transpose_y": True})["out"], x @ x.T)


@pytest.mark.parametrize(("left", "right"), [((40, 9), (9, 33)), ((3, 1, 9, 17), (5, 17, 10)), ((7, 1, 30), (30, 1))])
def test_parts_add_up_to_the_whole(monkeypatch, left, right):
    monkeypatch.setattr(multiplying, "_PART_PRODUCTS", 20)
    x, y = integers(0, left, "int64"), integers(1, right, "int64")
    np.testing.assert_array_equal(multiplying.multiply(x, y), x @ y)


@pytest.mark.parametrize(("op", "dtype"), [("matmul", "int32"), ("matmul", "float64"), ("matmul_integer", "int8")])
def test_a_long_product_stops_between_its_parts(monkeypatch, op, dtype):
    monkeypatch.setattr(multiplying, "_PART_PRODUCTS", 4096)
    x, asked = np.ones((100, 100), dtype), itertools.count()
    with pytest.raises(Cancelled):
        watched(lambda: OPERATORS[op].reference.function(x, x))(lambda: next(asked) > 5)


def test_zero_points_for_rows_and_columns():
    inputs = {
        "x": np.uint8([[255, 0], [3, 4]]),
        "y": np.int8([[-128, 1], [127, 2]]),
        "x_zero_point": np.uint8([[255], [1]]),
        "y_zero_point": np.int8([-128, 2]),
    }
    np.testing.assert_array_equal(run("matmul_integer", inputs)["out"], np.int32([[-65025, 0], [765, -2]]), strict=True)


def test_sums_wrap():
    x = np.full((1, 40_000), 255, np.uint8)
    assert run("matmul_integer", {"x": x, "y": x.T}, backend="numpy")["out"].item() == 255 * 255 * 40_000 - 2**32


def test_a_zero_point_that_changes_along_the_terms_is_refused():
    x = np.ones((2, 3), np.uint8)
    with pytest.raises(InvalidRequest) as refusal:
        run("matmul_integer", {"x": x, "y": x.T, "x_zero_point": x[0]})
    assert refusal.value.field == "inputs.x_zero_point"


def test_the_padding_of_an_integer_convolution_is_the_zero_point():
    inputs = {
        "input": np.uint8([[[[11, 12]]]]),
        "filter": np.int8([[[[1, 1]]], [[[5, 7]]]]),
        "input_zero_point": np.uint8(10),
        "filter_zero_point": np.int8([0, 4]),
    }
    assert run("conv_integer", inputs, {"paddings": [0, 1]})["output"].tolist() == [[[[1, 3, 2]], [[3, 7, 2]]]]
