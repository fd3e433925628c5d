"""Values worked by hand for the operators that imported models need, above all at their edges."""

import math

import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, TooLarge, run
from tensorpost_kernels.core.registry import BUILT_IN
from tensorpost_kernels.dispatch import calls

NAN, INF, LOWEST = math.nan, math.inf, -(2**63)
ROWS = [[1.0, 2, 3], [4, 5, 6]]
HALVES = [-2.5, -0.5, 1.5, 2.5]

VALUES = [
    ("floor", {"x": HALVES}, [-3, -1, 1, 2]),
    ("ceil", {"x": HALVES}, [-2, 0, 2, 3]),
    ("trunc", {"x": HALVES}, [-2, 0, 1, 2]),
    ("round", {"x": HALVES}, [-2, 0, 2, 2]),
    ("abs", {"x": [-3, LOWEST]}, [3, LOWEST]),
    ("sign", {"x": [-0.1, 0, INF, NAN]}, [-1, 0, 1, NAN]),
    ("clip", {"x": [-1, 3, 9, NAN], "low": 0, "high": 6}, [0, 3, 6, NAN]),
    ("clip", {"x": [0, 9], "low": 5, "high": 2}, [2, 2]),
    ("div", {"x": [7, -7, 7, 5, LOWEST], "y": [2, 2, -2, 0, -1]}, [3, -3, -3, 0, LOWEST]),
    ("mod", {"x": [7, -7, 7, 5, LOWEST], "y": [3, 3, -3, 0, -1]}, [1, 2, -2, 0, 0]),
    ("mod", {"x": [-7.5, 7.5, 1], "y": [2, -2, 0], "truncate": True}, [-1.5, 1.5, NAN]),
    ("pow", {"x": [3, 2, -1, -1, 0, 2], "y": [39, -1, -3, -2, -1, 64]}, [3**39, 0, -1, 1, 0, 0]),
    ("pow", {"x": [-8, NAN, -2, 0], "y": [0.5, 0, 3, -1]}, [NAN, 1, -8, INF]),
    ("shift_left", {"x": np.int8([3, 3, 3]), "y": [6, 8, -1]}, [-64, 0, 0]),
    ("shift_right", {"x": np.int8([-5, -5, 5]), "y": [1, 9, -1]}, [-3, -1, 0]),
    ("bitwise_and", {"x": 12, "y": 10}, 8),
    ("bitwise_or", {"x": 12, "y": 10}, 14),
    ("bitwise_xor", {"x": [True, True], "y": [True, False]}, [False, True]),
    ("bitwise_not", {"x": np.uint8(5)}, 250),
    ("bitcast", {"x": np.float32(-2), "out_dtype": "uint32"}, 0xC0000000),
    ("less_equal", {"x": [1, 2, 3, NAN], "y": 2}, [True, True, False, False]),
    ("greater_equal", {"x": [1, 2, 3, NAN], "y": 2}, [False, True, True, False]),
    ("not_equal", {"x": [-0.0, NAN], "y": [0, NAN]}, [False, True]),
    ("is_nan", {"x": [INF, NAN]}, [False, True]),
    ("arange", {"start": 10, "stop": 0, "step": -3}, [10, 7, 4, 1]),
    ("arange", {"start": 2**62, "stop": 2**62 + 2}, [2**62, 2**62 + 1]),
    ("arange", {"stop": 1, "step": 0.25, "out_dtype": "float16"}, [0, 0.25, 0.5, 0.75]),
    ("arange", {"stop": -1}, []),
    ("expand", {"x": [[1], [2]], "shape": [1, 1, 2]}, [[[1, 1], [2, 2]]]),
    ("tile", {"x": [[1, 2]], "repeats": [2, 2]}, [[1, 2, 1, 2], [1, 2, 1, 2]]),
    ("transpose", {"x": ROWS}, [[1, 4], [2, 5], [3, 6]]),
    ("unsqueeze", {"x": [1, 2], "axes": [-1, 0]}, [[[1], [2]]]),
    ("drop_axes", {"x": [[[1], [2]]], "axes": [-1]}, [[1, 2]]),
    ("strided_slice", {"x": [0, 1, 2, 3, 4], "starts": [2**63 - 1], "ends": [LOWEST], "strides": [-2]}, [4, 2, 0]),
    ("strided_slice", {"x": [7, 8], "starts": [-9], "ends": [-9], "strides": [-1]}, [7]),
    ("trilu", {"x": ROWS, "k": 1}, [[0, 2, 3], [0, 0, 6]]),
    ("trilu", {"x": ROWS, "k": LOWEST, "upper": False}, [[0, 0, 0], [0, 0, 0]]),
    ("pad", {"x": [1, 2, 3], "pads": [5, 0], "mode": "reflect"}, [2, 1, 2, 3, 2, 1, 2, 3]),
    ("pad", {"x": [1, 2, 3], "pads": [-1, 3], "mode": "wrap"}, [2, 3, 2, 3, 2]),
    ("pad", {"x": [1, 2, 3], "pads": [-4, 2], "value": 2**62 + 1}, [2**62 + 1]),
    ("gather_elements", {"x": ROWS, "index": [[2, -3]], "axis": 1}, [[3, 1]]),
    ("gather_nd", {"x": ROWS, "index": [[2], [-3]], "batch_dims": 1}, [3, 4]),
    ("scatter_elements", {"x": [1, 2], "index": [1, -1], "updates": [3, 4], "reduction": "mul"}, [1, 24]),
    ("scatter_nd", {"x": ROWS, "index": [[1, 0], [1, 0]], "updates": [8, 9]}, [[1, 2, 3], [9, 5, 6]]),
    ("nonzero", {"x": [[0, NAN], [7, -0.0]], "count": 3}, [[0, 1, -1], [1, 0, -1]]),
    ("argmax", {"x": [[1, 7, 7], [9, NAN, 0]], "last": True}, [2, 1]),
    ("argmin", {"x": [[1, 1], [9, 0]], "keep_dim": True}, [[0], [1]]),
    ("top_k", {"x": [3, 7, NAN, 7], "k": 3}, [NAN, 7, 7], [2, 1, 3]),
    ("top_k", {"x": np.uint8([3, 0, 255, 0]), "k": 3, "largest": False}, [0, 0, 3], [1, 3, 0]),
    ("cumsum", {"x": [1, 2, 3], "exclusive": True, "reverse": True}, [5, 3, 0]),
    ("cumsum", {"x": np.float16([2048, 1, 1])}, [2048, 2048, 2050]),
    ("cumprod", {"x": ROWS, "axis": 0}, [[1, 2, 3], [4, 10, 18]]),
    ("reduce_prod", {"x": np.int8([16, 17])}, 16),
    (
        "max_pool",
        {"x": [[[1, 5, 5, 2, 4]]], "ksize": [2], "strides": [2], "ceil_mode": True},
        [[[5, 5, 4]]],
        [[[1, 2, 4]]],
    ),
    ("max_pool", {"x": [[[3.0]]], "ksize": [1], "paddings": [1, 0]}, [[[-INF, 3]]], [[[-1, 0]]]),
    ("avg_pool", {"x": [[[2, 4]]], "ksize": [2], "padding_algorithm": "SAME_LOWER", "exclusive": False}, [[[1, 3]]]),
    ("conv_transpose", {"x": [[[1, 2]]], "filter": [[[1, 10, 100]]], "strides": [2]}, [[[1, 10, 102, 20, 200]]]),
    ("col2im", {"x": [[[1, 2], [10, 20]]], "output_size": [3], "ksize": [2]}, [[[1, 12, 20]]]),
    ("resize", {"x": [1.0, 3], "sizes": [4], "mode": "linear"}, [1, 1.5, 2.5, 3]),
    ("resize", {"x": list(range(10)), "scales": [0.7]}, [0, 2, 3, 4, 6, 7, 9]),
    ("grid_sample", {"x": [[[2, 4]]], "grid": [[[0], [1], [INF], [NAN]]]}, [[[3, 2, 0, NAN]]]),
    (
        "roi_align",
        {"x": [[[[1, 2], [3, 4]]]], "boxes": [[0, 0, 2, 2]], "batch_index": [0], "output_size": [1, 2]},
        [[[[2, 3]]]],
    ),
    (
        "non_max_suppression",
        {
            "boxes": [[[0, 0, 2, 2], [2, 3, 0, 0], [0, 0, 1, 3]]],
            "scores": [[[6, 9, 3]]],
            "limit": 9,
            "iou_threshold": 0.5,
        },
        [[0, 0, 1], [0, 0, 2], [-1, -1, -1]],
        2,
    ),
    ("det", {"x": [[[1, 2], [3, 4]], [[0, 1], [1, 0]]]}, [-2, -1]),
    ("dft", {"x": [[1], [2], [3], [4]], "onesided": True}, [[10, 0], [-2, 2], [-2, 0]]),
    ("dft", {"x": [[10, 0], [-2, 2], [-2, 0]], "onesided": True, "inverse": True}, [[1], [2], [3], [4]]),
]

REFUSALS = [
    ("gather_elements", {"x": ROWS, "index": [[2]]}, "holds the index 2"),
    ("scatter_nd", {"x": ROWS, "index": [[0, -4]], "updates": [1]}, "holds the index -4"),
    ("drop_axes", {"x": ROWS, "axes": [0]}, "must have size 1"),
    ("expand", {"x": ROWS, "shape": [2]}, "do not broadcast"),
    ("arange", {"stop": 1, "step": 0}, "not 0"),
    ("arange", {"stop": 1.5}, "Set out_dtype"),
    ("arange", {"stop": 1e300, "step": 1e-300, "out_dtype": "float32"}, "too large"),
    ("pad", {"x": [1, 2], "pads": [-2, 1], "mode": "edge"}, "nothing is left"),
    ("top_k", {"x": [1, 2], "k": 3}, "from 0 to 2"),
    ("resize", {"x": np.uint8([1]), "sizes": [2], "mode": "linear"}, "only floats"),
    ("roi_align", {"x": [[[[1]]]], "boxes": [[0, 0, 1e9, 1]], "batch_index": [0], "output_size": [1, 1]}, "box spans"),
]


def call(op, arguments):
    inputs = {name: value for name, value in arguments.items() if name in BUILT_IN[op].inputs}
    return list(run(op, inputs, {name: arguments[name] for name in arguments.keys() - inputs}).values())


@pytest.mark.parametrize("row", VALUES, ids=lambda row: row[0])
def test_value(row):
    op, arguments, *expected = row
    for result, wanted in zip(call(op, arguments), expected, strict=True):
        np.testing.assert_array_equal(result, np.array(wanted, result.dtype), strict=True)


@pytest.mark.parametrize(("op", "arguments", "words"), REFUSALS, ids=[row[0] for row in REFUSALS])
def test_refusal(op, arguments, words):
    with pytest.raises((InvalidRequest, TooLarge), match=words):
        call(op, arguments)


@pytest.mark.parametrize(
    ("given", "shape", "allowzero", "expected"),
    [([1, 0, 6], [0, 0, -1, 2], 0, [1, 0, 3, 2]), ([3, 0], [0, 3], 1, [0, 3]), (["n", 6], [0, -1, 2], 0, ["n", 3, 2])],
)
def test_reshape_has_both_meanings_of_zero(given, shape, allowzero, expected):
    inferred = calls.infer(
        "reshape", {"x": {"dtype": "int8", "shape": given}}, {"shape": shape, "allowzero": allowzero}
    )
    assert inferred["outputs"]["out"]["shape"] == expected


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("k", [1, 7, 200])
def test_the_top_of_a_long_row_is_the_start_of_its_stable_sort(k, largest):
    x = np.random.default_rng(0).choice([*range(300), NAN], (2, 2000))
    by_python = [sorted(range(2000), key=row.__getitem__, reverse=largest) for row in np.nan_to_num(x, nan=1e9)]
    assert call("top_k", {"x": x, "k": k, "largest": largest})[1].tolist() == [order[:k] for order in by_python]


def test_random_tensors_have_their_distribution_and_follow_their_seed():
    [uniform] = call("random_uniform", {"shape": [100_000], "low": -1, "high": 3, "seed": 5})
    [normal] = call("random_normal", {"shape": [100_000], "mean": 1, "scale": 2})
    np.testing.assert_array_equal(uniform, (4 * np.random.default_rng(5).random(100_000) - 1).astype(np.float32))
    np.testing.assert_allclose(np.quantile(normal, [0.02275, 0.5, 0.84134]), [-3, 1, 3], atol=0.05)
    assert call("random_normal", {"shape": [], "mean": 1, "scale": 2, "seed": 1})[0] != normal[0]
