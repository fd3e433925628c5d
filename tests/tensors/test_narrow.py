"""The narrow dtypes: conversion against an oracle that knows only each type's list of values, and their bytes."""

import base64
import math

import msgspec
import numpy as np
import pytest

from tensorpost_tensors.codecs import json_codec, msgpack_codec
from tensorpost_tensors.codecs.plain_calls import decode_plain_call
from tensorpost_tensors.dtypes import ALL, EVERY, LIMITS, NARROW, NUMPY, TABLE, convert, find_dtype, read_dtype
from tensorpost_tensors.errors import InvalidRequest, TensorpostError
from tensorpost_tensors.names import nearest
from tensorpost_tensors.packing import bytes_of
from tensorpost_tensors.values import read_tensor

# Mantissa bits, bias, the code of the largest value, and the sign bit.
LAYOUTS = {
    "float8_e4m3fn": (3, 7, 0x7E, 0x80),
    "float8_e5m2": (2, 15, 0x7B, 0x80),
    "float8_e4m3fnuz": (3, 8, 0x7F, 0x80),
    "float8_e5m2fnuz": (2, 16, 0x7F, 0x80),
    "float4_e2m1fn": (1, 1, 0x7, 0x8),
}


def magnitudes(dtype):
    """The value of each code from 0 to the largest, and of the one that would follow."""
    bits, bias, top, _ = LAYOUTS[dtype]
    fields = [divmod(code, 2**bits) for code in range(top + 2)]
    return np.array([math.ldexp(low + (high > 0) * 2**bits, max(high, 1) - bias - bits) for high, low in fields])


def oracle(exact, dtype, saturate):
    """The code of each value, or -1 for any NaN. A midpoint of two neighbours is exact in float64."""
    _, _, top, sign = LAYOUTS[dtype]
    values = magnitudes(dtype)
    midpoints = (values[:-1] + values[1:]) / 2
    below, above = (np.searchsorted(midpoints, np.abs(exact), side) for side in ("left", "right"))
    codes = np.where(below % 2 == 0, below, above)
    overflow = top if saturate or dtype == "float4_e2m1fn" else 0x7C if dtype == "float8_e5m2" else -1
    codes = np.where(codes > top, overflow, codes)
    negative = np.signbit(exact) & (codes >= 0) & ((codes > 0) | (not dtype.endswith("uz")))
    return np.where(np.isnan(exact), sign if dtype == "float4_e2m1fn" else -1, codes | negative * sign)


def codes_of(array):
    return np.where(np.isnan(array.astype(np.float32)), -1, array.view(np.uint8).astype(int))


def sources():
    """Every 16-bit value of four dtypes, and wider floats just beside each one that could be a tie."""
    with np.errstate(all="ignore"):
        for dtype in ("float16", "bfloat16", "int16", "uint16"):
            x = np.arange(2**16, dtype=np.uint16).view(NUMPY[dtype])
            yield x, x.astype(np.float64)
        ties = np.arange(2**16, dtype=np.uint16).view(NUMPY["bfloat16"])
        for wide in (ties.astype(np.float32), ties.astype(np.float64)):
            for x in (np.nextafter(wide, wide.dtype.type(side)) for side in (np.inf, -np.inf)):
                yield x, x.astype(np.float64)


SOURCES = list(sources())


@pytest.mark.parametrize("saturate", [True, False])
@pytest.mark.parametrize("dtype", LAYOUTS)
def test_every_16_bit_value_rounds_once_to_a_narrow_float(dtype, saturate):
    for x, exact in SOURCES:
        assert np.array_equal(codes_of(convert(x, dtype, saturate=saturate)), oracle(exact, dtype, saturate)), x.dtype


@pytest.mark.parametrize("saturate", [True, False])
@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_every_16_bit_value_rounds_to_a_power_of_two(mode, saturate):
    powers = np.array([2.0 ** (code - 127) for code in range(-1, 256)])  # one too many at each end
    edges, side = {"up": (powers[:-1], "left"), "down": (powers[1:], "right"), "nearest": (powers[:-1] * 1.5, "right")}[
        mode
    ]
    for x, exact in SOURCES:
        codes = np.searchsorted(edges, exact, side) - 1
        codes = codes.clip(0, 254) if saturate else np.where(codes > 254, -1, codes)
        got = convert(x, "float8_e8m0fnu", saturate=saturate, round_mode=mode)
        assert np.array_equal(codes_of(got), np.where(exact >= 0, codes, -1)), x.dtype


@pytest.mark.parametrize(("dtype", "low"), [("int4", -8), ("uint4", 0)])
def test_every_16_bit_value_goes_to_4_bits_as_to_any_integer(dtype, low):
    for x, exact in SOURCES:
        with np.errstate(invalid="ignore"):
            wanted = (exact - low) % 16 + low if x.dtype.kind in "iu" else np.trunc(np.nan_to_num(exact))
        assert np.array_equal(convert(convert(x, dtype), "int32"), wanted.clip(low, low + 15)), x.dtype


@pytest.mark.parametrize("dtype", LAYOUTS)
def test_narrow_floats_widen_exactly(dtype):
    values = magnitudes(dtype)[:-1]
    assert np.array_equal(convert(np.arange(len(values), dtype=np.uint8).view(NUMPY[dtype]), "float64"), values)
    assert LIMITS[dtype] == (-values[-1], values[-1])


@pytest.mark.parametrize("source", EVERY)
def test_a_scalar_converts_between_any_two_dtypes(source):
    for target in EVERY:
        one = convert(convert(np.array(1), source), target)
        assert isinstance(one, np.ndarray) and one.dtype == NUMPY[target] and convert(one, "float64") == 1


def test_the_usual_groups_hold_no_narrow_dtype():
    assert len(ALL) == 13 and len(NARROW) == 8 and set(ALL + NARROW) == set(TABLE)


def test_onnx_numbers_name_the_same_dtypes():
    from onnx.helper import tensor_dtype_to_np_dtype

    assert all(tensor_dtype_to_np_dtype(row.onnx) == row.numpy for row in TABLE.values())


def test_4_bit_values_are_packed_across_rows_with_the_first_low():
    rows = [[1, -2, 3], [4, 5, -6], [7, 0, 1]]
    assert bytes_of(read_tensor({"dtype": "int4", "data": rows}, "x")).hex() == "e143a50701"
    spare = {"dtype": "int4", "shape": [3, 3], "data": bytes.fromhex("e143a507f1")}
    assert read_tensor(spare, "x").tolist() == rows
    with pytest.raises(InvalidRequest, match=r"needs 5 bytes, but data has 9\. Pack two"):
        read_tensor(spare | {"data": bytes(9)}, "x")


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5), (40_001,)])
@pytest.mark.parametrize("dtype", NARROW)
def test_every_code_survives_each_encoding(dtype, shape):
    x = (np.arange(math.prod(shape)) * 37 % 2 ** TABLE[dtype].bits).astype(np.uint8).view(NUMPY[dtype]).reshape(shape)
    documents = [msgpack_codec.decode(b"".join(msgpack_codec.encode(x)))]
    documents += [json_codec.decode(b"".join(json_codec.encode(x, as_base64=flag))) for flag in (True, False)]
    assert (
        len(base64.b64decode(documents[1]["data"]))
        == len(documents[0]["data"])
        == math.ceil(x.size * TABLE[dtype].bits / 8)
    )
    for document in documents:
        back = read_tensor(document, "x")
        assert back.dtype == x.dtype and np.array_equal(codes_of(back), codes_of(x))


def test_the_short_way_leaves_packed_tensors_to_the_general_reader():
    body = msgspec.msgpack.encode({"inputs": {"x": {"dtype": "uint4", "shape": [1], "data": b"\xf1"}}})
    assert decode_plain_call(body) is None


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("float8_e4m3fn", 465), ("float8_e4m3fn", "Infinity"), ("float4_e2m1fn", 7), ("float4_e2m1fn", "NaN"),
     ("float8_e8m0fnu", 0), ("int4", 8), ("uint4", -1)],
)  # fmt: skip
def test_a_written_number_that_a_narrow_dtype_cannot_hold_is_refused(dtype, value):
    with pytest.raises(InvalidRequest, match=f"{dtype} holds"):
        read_tensor({"dtype": dtype, "data": [1, value]}, "x")


@pytest.mark.peers
def test_pytorch_tensors_keep_their_narrow_dtype():
    torch = pytest.importorskip("torch")
    for dtype in NARROW[:5]:
        x = read_tensor(torch.tensor([[0.5, 2], [4, 8]]).to(getattr(torch, dtype)).T, "x")
        assert x.dtype == NUMPY[dtype] and x.tolist() == [[0.5, 4], [2, 8]]
        assert find_dtype(getattr(torch, dtype)) == dtype
    pairs = torch.tensor([[0x21, 0xF7]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert read_tensor(pairs, "x").tolist() == [[0.5, 1, 6, -6]]
    with pytest.raises(InvalidRequest, match=r"torch\.complex64 are not supported"):
        read_tensor(torch.zeros(2, dtype=torch.complex64), "x")


def test_arrays_that_an_npy_file_left_without_a_dtype():
    assert read_tensor(np.array([1.5], NUMPY["bfloat16"]).view("V2"), "x").tolist() == [1.5]
    assert read_tensor(np.array([0x38], np.uint8).view([("float8_e4m3fn", "u1")]), "x").tolist() == [1]
    with pytest.raises(InvalidRequest, match="has lost its dtype"):
        read_tensor(np.zeros(2, "V1"), "x")


@pytest.mark.parametrize("name", ["float6_e2m3fn", "int2", "complex64", "float128", "f4"])
def test_an_unsupported_dtype_gets_no_misleading_hint(name):
    with pytest.raises(InvalidRequest, match="supported ones are") as refusal:
        read_dtype(name, "dtype")
    assert "Did you mean" not in refusal.value.detail


@pytest.mark.parametrize(
    ("name", "wanted"),
    [("attention", None), ("conv1d", None), ("conv2", "conv2d"), ("mlu", "mul"), ("eps", "epsilon"),
     ("Flaten", "flatten"), ("Where", "select_v2"), ("embedding", None)],
)  # fmt: skip
def test_a_name_is_suggested_only_if_it_is_close_or_usual(name, wanted):
    known = ["flatten", "conv2d", "conv2d_grad", "mul", "muls", "epsilon", "select_v2"]
    assert nearest(name, known, {"where": "select_v2", "embedding": "gather"}) == wanted


@pytest.mark.parametrize("body", [rb'"\ud800"', rb'{"a\uDC00": 1}', rb'"\ud83d\u0041"', b'"\xed\xa0\x80"'])
def test_half_a_surrogate_pair_is_refused(body):
    with pytest.raises(TensorpostError, match=r"surrogate|not valid JSON"):
        json_codec.decode(body)
    assert json_codec.decode(rb'["\ud83d\ude00", "\\ud800"]') == ["\U0001f600", "\\ud800"]


@pytest.mark.parametrize("count", [1, 50, 576, 5000])
def test_data_of_any_size_is_aligned_in_a_msgpack_body(count):
    x = np.arange(count) + 0.1
    for name in ("a" * length for length in range(8)):
        assert b"".join(msgpack_codec.encode({name: x})).index(x.tobytes()) % 8 == 0
