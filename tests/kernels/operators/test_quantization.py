"""Casts and quantisers with narrow dtypes, against values worked by hand."""

import numpy as np
import pytest

from tensorpost_kernels import Formatted, InvalidRequest, cases, run, verify
from tensorpost_kernels.core.binding import each
from tensorpost_tensors.dtypes import NAMES, NARROW, NUMPY, convert
from tensorpost_tensors.packing import bytes_of

E4M3, E2M1, E8M0 = "float8_e4m3fn", "float4_e2m1fn", "float8_e8m0fnu"
NVFP4 = {"out_dtype": E2M1, "scale_dtype": E4M3, "block": [16]}
NAN, INF = np.nan, np.inf


def tensor(dtype, values):
    return convert(np.array(values, np.float64), dtype)


def assert_is(array, dtype, values):
    assert NAMES[array.dtype] == dtype
    np.testing.assert_array_equal(convert(array, "float64"), np.array(values, np.float64), strict=True)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("x", "attrs", "wanted"),
    [
        ([464, 465, -INF, 1.0625 + 2**-40], {"out_dtype": E4M3}, [448, 448, -448, 1.125]),
        ([464, 465, -INF], {"out_dtype": E4M3, "saturate": False}, [448, NAN, NAN]),
        ([61439, 61440], {"out_dtype": "float8_e5m2", "saturate": False}, [57344, INF]),
        ([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, INF], {"out_dtype": E2M1}, [0, 1, 1, 2, 2, 4, 4, 6]),
        ([1.1, 3, 0, INF, -1], {"out_dtype": E8M0}, [2, 4, 2**-127, 2.0**127, NAN]),
        ([1.4, 3, 0], {"out_dtype": E8M0, "round_mode": "nearest", "saturate": False}, [1, 4, NAN]),
        ([-9, -1.9, 7.9, NAN], {"out_dtype": "int4"}, [-8, -1, 7, 0]),
        ([1e9], {"out_dtype": "float16", "saturate": True}, [INF]),
    ],
)
def test_cast(x, attrs, wanted):
    assert_is(run("cast", {"x": tensor("float64", x)}, attrs)["out"], attrs["out_dtype"], wanted)


@pytest.mark.parametrize("op", ["cast", "transfer_dtype", "reshape", "concat"])
def test_default_vectors_of_older_operators_have_nothing_new(op):
    for case in cases(op, count=40):
        assert not case["attrs"].keys() & {"saturate", "round_mode"}
        tensors = [*case["inputs"].values(), *case.get("outputs", {}).values()]
        assert not any(NAMES[array.dtype] in NARROW for value in tensors for array in each(value))


def test_other_operators_refuse_narrow_dtypes():
    with pytest.raises(InvalidRequest, match=r"x is float8_e4m3fn, but must be .* Cast it first"):
        run("add", {"x": tensor(E4M3, [1]), "y": 1})
    with pytest.raises(InvalidRequest, match="out_dtype"):
        run("reduce_sum", {"x": [1.0]}, {"out_dtype": E4M3})


@pytest.mark.parametrize("dtype", NARROW)
def test_moves_keep_narrow_values(dtype):
    x = tensor(dtype, [[1, 2, 4], [4, 2, 1]])
    assert_is(run("transpose", {"x": x}, {"axis": [1, 0]})["out"], dtype, [[1, 4], [2, 2], [4, 1]])
    assert_is(run("reshape", {"x": x}, {"shape": [6]})["out"], dtype, [1, 2, 4, 4, 2, 1])
    assert_is(run("concat", {"x": [x, x[:1]]})["out"], dtype, [[1, 2, 4], [4, 2, 1], [1, 2, 4]])
    assert_is(run("gather", {"x": x, "index": [1]})["out"], dtype, [[4, 2, 1]])


@pytest.mark.parametrize("dtype", [E4M3, E8M0, "float32"])
def test_block_scales_lie_as_nvidia_has_them(dtype):
    scales = convert(np.exp2(np.rint(normal(130, 6))), dtype)
    laid_out = run("reorder", {"x": scales}, {"format": "F8_128x4"})["out"]
    r, c = np.indices(scales.shape)
    wanted = np.zeros(256 * 8, NUMPY[dtype])
    wanted[(r // 128 * 2 + c // 4) * 512 + r % 32 * 16 + r % 128 // 32 * 4 + c % 4] = scales
    assert laid_out.data.tobytes() == wanted.tobytes()
    assert run("cast", {"x": laid_out}, {"out_dtype": dtype})["out"].tobytes() == scales.tobytes()
    spoiled = Formatted(wanted.copy(), scales.shape, "F8_128x4")
    spoiled.data[512 + 16 + 4 + 1] *= 2
    [worst] = verify("reorder", {"x": scales}, {"out": spoiled}, {"format": "F8_128x4"})["outputs"]["out"]["worst"]
    assert (worst["index"], worst["offset"]) == ([33, 5], 533)


@pytest.mark.parametrize("format", ["ba", "coo"])
def test_an_odd_number_of_packed_values_in_a_format(format):
    x = tensor("int4", [[1, 2, 3]])
    laid_out = run("reorder", {"x": x}, {"format": format})["out"]
    document = {"dtype": "int4", "shape": [1, 3], "format": format, "indices": laid_out.indices}
    out = run("cast", {"x": document | {"data": bytes_of(laid_out.data)}}, {"out_dtype": "int8"})["out"]
    assert out.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("inputs", "attrs", "dtype", "wanted"),
    [
        ({"x": [0.5, 1.5, -3, 300, "NaN"], "scale": 1, "zero_point": 1}, {}, "uint8", [1, 3, 0, 255, 0]),
        ({"x": [[2, 2], [-90, 9]], "scale": [1, 0.5], "zero_point": [0, -1]}, {"out_dtype": "int4"},
         "int4", [[2, 3], [-8, 7]]),
        ({"x": [[2, 2], [4, 4]], "scale": [1, 0.5]}, {"axis": 0, "out_dtype": "int8"}, "int8", [[2, 2], [8, 8]]),
        ({"x": [[4, 4, 4]], "scale": [[1, 2]]}, {"block_size": 2}, "uint8", [[4, 4, 2]]),
        ({"x": [0.3, 1e4], "scale": [2], "zero_point": tensor(E4M3, [0])}, {}, E4M3, [0.15625, 448]),
        ({"x": [1e4], "scale": 2}, {"out_dtype": E4M3, "saturate": False}, E4M3, [NAN]),
    ],
)  # fmt: skip
def test_quantize_linear(inputs, attrs, dtype, wanted):
    assert_is(run("quantize_linear", inputs, attrs)["out"], dtype, wanted)


def test_dequantize_linear():
    inputs = {"x": tensor("uint8", [0, 255]), "scale": np.float16(0.5), "zero_point": 128}
    assert_is(run("dequantize_linear", inputs)["out"], "float16", [-64, 63.5])
    inputs = {"x": tensor(E2M1, [[1], [6], [-3]]), "scale": tensor(E8M0, [[4], [0.5]])}
    assert_is(run("dequantize_linear", inputs, {"axis": 0, "block_size": 2})["out"], "float32", [[4], [24], [-1.5]])
    with pytest.raises(InvalidRequest, match=r"scale must have shape \[3\], one value for each index along axis 1"):
        run("dequantize_linear", {"x": np.zeros((2, 3), np.int8), "scale": [1, 2]})


def test_a_quantiser_that_adds_its_zero_point_before_rounding_fails():
    inputs = {"x": np.float32([0.5, 1.5, 2.2]), "scale": 1, "zero_point": 1}
    assert verify("quantize_linear", inputs, {"out": np.uint8([1, 3, 3])})["passed"]
    assert not verify("quantize_linear", inputs, {"out": np.uint8([2, 2, 3])})["passed"]


def test_scaled_matmul():
    inputs = {
        "x": tensor(E4M3, [[1, 2, 3]]),
        "x_scale": tensor(E8M0, [[2, 4]]),
        "y": tensor("uint4", [[9, 10, 15], [0, 8, 7]]),
        "y_scale": np.float16([[1, 0.5], [2, 1]]),
        "y_zero_point": 8,
        "global_scale": 0.5,
        "bias": [1, 2],
    }
    attrs = {"x_block": [2], "y_block": [2], "transpose_y": True, "out_dtype": "bfloat16"}
    # x is [2, 4, 12], and the rows of y are [1, 2, 3.5] and [-16, 0, -1].
    assert_is(run("scaled_matmul", inputs, attrs)["out"], "bfloat16", [[27, -20]])
    with pytest.raises(InvalidRequest, match=r"y_scale must have shape \[2, 2\], one value for each block"):
        run("scaled_matmul", inputs | {"y_scale": [[1], [2]]}, attrs)


def test_a_block_product_passes_with_scaled_sums_and_fails_with_a_misplaced_scale():
    x, y = convert(normal(16, 256), E4M3), convert(normal(256, 24, seed=1), E4M3)
    x_scale, y_scale = np.exp(normal(16, 2, seed=2)), np.exp(normal(2, 1, seed=3))
    sums = [convert(x[:, k : k + 128], "float32") @ convert(y[k : k + 128], "float32") for k in (0, 128)]
    inputs = {"x": x, "y": y, "x_scale": x_scale, "y_scale": y_scale}
    for order, passes in (([0, 1], True), ([1, 0], False)):
        out = sum(part * x_scale[:, [k]] * y_scale[order[k]] for k, part in enumerate(sums))
        assert (
            verify("scaled_matmul", inputs, {"out": out}, {"x_block": [128], "y_block": [128, 128]})["passed"] == passes
        )


@pytest.mark.parametrize(
    ("x", "attrs", "scale", "out"),
    [
        ([7, 1, 0, 0, 1023.99994], {"out_dtype": E2M1}, [1, 2**-127, 128], [6, 1, 0, 0, 6]),
        ([7, 1, 6, 1, NAN], {"out_dtype": E2M1, "scale_rounding": "up"}, [2, 1, NAN], [4, 0.5, 6, 1, 0]),
        ([1, -0.3, INF, 1, 3], {"out_dtype": E4M3}, [2**-8, NAN, 2**-7], [256, -80, 0, 0, 384]),
        ([1, 0.2, 1e6, 1, 1e-9], {"out_dtype": E2M1, "scale_dtype": E4M3}, [0.171875, 448, 0], [6, 1, 6, 0, 0]),
        ([896, 3, 0, 0, -7], {"out_dtype": E4M3, "scale_dtype": "float32"}, [2, 0, 1 / 64], [448, 1.5, 0, 0, -448]),
        ([14, -5, 7, 2.5, 0], {"out_dtype": "int4", "scale_dtype": "float16"}, [2, 1, 0], [7, -2, 7, 2, 0]),
    ],
)
def test_block_quant(x, attrs, scale, out):
    got = run("block_quant", {"x": np.float32(x)}, attrs | {"block": [2]})
    assert_is(got["scale"], attrs.get("scale_dtype", E8M0), scale)
    assert_is(got["out"], attrs["out_dtype"], out)


def test_square_blocks_with_a_global_scale_come_back():
    x, attrs = np.float32([[6, 1, 24], [-3, 2, 4], [12, 3, 1.5]]), NVFP4 | {"block": [2, 2]}
    got = run("block_quant", {"x": x, "global_scale": 0.25}, attrs)
    assert_is(got["scale"], E4M3, [[4, 16], [8, 1]])
    back = run("block_dequant", {"x": got["out"], "scale": got["scale"], "global_scale": 0.25}, {"block": [2, 2]})
    assert_is(back["out"], "float32", x)


def test_mx_verdicts_are_exact_but_for_blocks_without_a_scale():
    inputs, attrs = {"x": normal(4, 256)}, {"out_dtype": E2M1}
    inputs["x"][0, 0] = NAN
    right = run("block_quant", inputs, attrs)
    right["out"][0, :32] = 3
    assert verify("block_quant", inputs, right, attrs)["passed"]
    assert not verify("block_quant", inputs, run("block_quant", inputs, attrs | {"scale_rounding": "up"}), attrs)[
        "passed"
    ]
    right["out"].view(np.uint8)[3, 9] ^= 1
    assert not verify("block_quant", inputs, right, attrs)["passed"]


def test_nvfp4_by_reciprocals_passes_and_a_truncated_scale_fails():
    x = convert(normal(64, 1024), "bfloat16")
    blocks = convert(x, "float32").reshape(64, -1, 16)
    factor = np.float32(7 / 4096)  # with so few bits, many quotients are ties

    def kernel(shrink):
        scale = convert(np.abs(blocks).max(-1) * np.float32(shrink / 6) * (1 / factor), E4M3)
        out = convert(blocks * (1 / convert(scale, "float32"))[..., None] * (1 / factor), E2M1)
        return {"out": out.reshape(x.shape), "scale": scale}

    inputs = {"x": x, "global_scale": factor}
    assert kernel(1)["out"].tobytes() != run("block_quant", inputs, NVFP4)["out"].tobytes()
    assert verify("block_quant", inputs, kernel(1), NVFP4)["passed"]
    assert not verify("block_quant", inputs, kernel(0.97), NVFP4)["passed"]
    assert not verify("block_quant", inputs, kernel(1) | {"out": kernel(0.97)["out"]}, NVFP4)["passed"]
