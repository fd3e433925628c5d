"""8-bit products and convolutions on `jit` give the reference's exact sums."""

import numpy as np
import pytest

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


def test_the_largest_products_do_not_saturate_and_their_sum_wraps():
    inputs = {"x": np.full((2, 40_000), 255, np.uint8), "y": np.full((40_000, 3), -128, np.int8)}
    sums = check("matmul_integer", inputs | {"y_zero_point": np.int8([127, -128, 0])})["out"]
    assert sums[1].tolist() == [2**32 - 255 * 255 * 40_000, 0, -255 * 128 * 40_000]
