"""Dtypes, literals and the reader of tensors."""

import base64
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorpost_tensors.dims import Symbol
from tensorpost_tensors.dtypes import FLOATS, INTEGERS, NUMPY, convert, find_dtype
from tensorpost_tensors.errors import InvalidRequest, TooLarge, from_problem
from tensorpost_tensors.literals import round_number
from tensorpost_tensors.values import read_typed

seeded = settings(derandomize=True, deadline=None, max_examples=300)


def rounded_exactly(value, dtype):
    limits = ml_dtypes.finfo(NUMPY[dtype])
    value = Fraction(value)
    exponent = abs(value).numerator.bit_length() - value.denominator.bit_length()
    step = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    nearest = round(value / step) * step
    return float(nearest) if abs(nearest) <= float(limits.max) else math.copysign(math.inf, value)


# A tie of a narrow float, moved by less than any float in between can hold.
near_ties = st.builds(
    lambda head, shift, nudge, sign: sign * ((2 * head + 1 << shift) + nudge),
    st.one_of(*(st.integers(2 ** (bits - 1), 2**bits - 1) for bits in (8, 11, 24))),
    st.integers(0, 38),
    st.integers(-1, 1),
    st.sampled_from([1, -1]),
)


@seeded
@given(near_ties, st.integers(-180, 70), st.sampled_from(FLOATS))
def test_numbers_round_once(integer, exponent, dtype):
    assert float(convert(np.array(integer), dtype)) == rounded_exactly(integer, dtype)
    assert float(round_number(integer << 40, dtype)) == rounded_exactly(integer << 40, dtype)
    real = math.ldexp(integer, exponent)
    assert float(convert(np.array(real), dtype)) == rounded_exactly(real, dtype)


@seeded
@given(
    st.floats() | st.sampled_from([2.0**63, 2.0**64, 2.0**31, -0.9]), st.sampled_from(FLOATS), st.sampled_from(INTEGERS)
)
def test_floats_truncate_and_saturate(value, source, dtype):
    array, limits = convert(np.array(value), source), np.iinfo(dtype)
    held = float(array)
    assert int(convert(array, dtype)) == (0 if math.isnan(held) else int(min(max(held, limits.min), limits.max)))


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [("bf16", "bfloat16"), ("FP32", "float32"), ("half", "float16"), ("u8", "uint8"), ("torch.int64", "int64"),
     (np.dtype(">f8"), "float64"), (np.bool_, "bool"), ("int", None), ("complex64", None),
     (np.floating, None), (3, None)],
)  # fmt: skip
def test_dtype_spellings(spelling, dtype):
    assert find_dtype(spelling) == dtype


WANTED = np.array([[1, 2], [1000, -0.0]], np.float32)


def document(data, **keys):
    return {"dtype": "float32", "shape": [2, 2], "data": data} | keys


@pytest.mark.parametrize(
    "value",
    [
        [[1, 2.0], (1e3, -0.0)],
        WANTED.astype(">f4"),
        np.asfortranarray(WANTED),
        np.ma.array(WANTED),
        document(WANTED.tobytes(), pad="x"),
        document(memoryview(b"." + WANTED.tobytes())[1:]),
        document(base64.encodebytes(WANTED.tobytes()).decode()),
        document(base64.urlsafe_b64encode(WANTED.tobytes()).decode().rstrip("=")),
        document([1, 2, 1000, -0.0], shape=[2.0, 2]),
        document(WANTED.astype(np.float64)),
        {"Data": WANTED.tolist(), "DType": "FP32"},
    ],
)
def test_every_way_of_writing_a_tensor_gives_the_same_bits(value):
    array = read_typed(value, "x")
    assert (array.dtype, array.shape, array.tobytes(), array.flags.aligned) == (
        WANTED.dtype,
        (2, 2),
        WANTED.tobytes(),
        True,
    )


def test_wide_integers_and_device_masks_are_read_exactly():
    assert read_typed({"dtype": "uint64", "data": [2**64 - 1, 2.0]}, "x").tolist() == [2**64 - 1, 2]
    assert read_typed({"dtype": "bool", "shape": [2], "data": b"\xff\0"}, "x").tobytes() == b"\1\0"


@pytest.mark.parametrize(
    ("value", "field", "message"),
    [
        (document(bytes(32)), "x", "needs 16 bytes, but data has 32. Was it sent as float64?"),
        (document([1, 2, 3]), "x", "needs 4 values"),
        (document([[1, 2, 3, 4]]), "x", r"nested as \[1, 4\]"),
        (document([1, None, 3, 4]), "x.data", "JavaScript writes null for NaN"),
        (document({"0": 1, "1": 2}), "x.data", "typed array"),
        ({"0": 1, "1": 2}, "x", "typed array"),
        (document("1, 2, 3, 4"), "x.data", "must be base64"),
        (document("é"), "x.data", "must be base64"),
        (document(None), "x.data", "needs data"),
        (document([1], shape=[-1]), "x.shape", "from 0 up"),
        (document([1], shape=[1] * 33), "x.shape", "at most 32"),
        (document([1], shape=1), "x.shape", "list of sizes"),
        (document([1, 2, 3, 4], dtpye=1), "x.dtpye", "Did you mean 'dtype'"),
        (document([1, 2, 3, 4], indices=[0]), "x", "only a sparse tensor"),
        ({"dtype": "int32", "data": [1.5]}, "x.data", "element 0 is 1.5"),
        ({"dtype": "int32", "data": ["NaN"]}, "x.data", "whole numbers"),
        ({"dtype": "int64", "data": [2**63]}, "x.data", "whole numbers"),
        ({"dtype": "int64", "data": [2.0**63]}, "x.data", "whole numbers"),
        ({"data": [1]}, "x.dtype", "needs a dtype"),
        ([[1, 2], [3]], "x", "differ in length"),
        ([1, [2]], "x", "mixed with numbers"),
        ([WANTED, WANTED], "x", "Stack them"),
        (b"\0\0\0\0", "x", "expected a tensor"),
        (object(), "x", "expected a tensor"),
        (np.ones(1, complex), "x", "complex128"),
        (np.ma.masked_equal([1, 2], 1), "x", "lose its mask"),
    ],
)
def test_a_bad_tensor_names_its_field_and_the_cure(value, field, message):
    with pytest.raises(InvalidRequest, match=message) as refusal:
        read_typed(value, "x")
    assert refusal.value.field == field


def test_a_shape_that_no_array_can_have_is_too_large():
    with pytest.raises(TooLarge):
        read_typed(document(b"", shape=[0, 2**62, 2**62]), "x")


def test_a_comparison_with_a_name_is_true_only_if_it_is_certain():
    n = Symbol("n")
    assert n == Symbol("n") and n * 1 + 0 == n and (n * 2).name is None and n * 0 == 0 * n == 0
    assert not any([n == 3, n != 3, n < 1, n >= 1, n == Symbol("m"), Symbol() == Symbol()])


def test_an_error_survives_the_wire():
    problem = InvalidRequest("too short.", "x", code="invalid_data").within("inputs").problem()
    error = from_problem(422, problem)
    assert (type(error), error.field, error.code, str(error)) == (
        InvalidRequest,
        "inputs.x",
        "invalid_data",
        "inputs.x: too short.",
    )
