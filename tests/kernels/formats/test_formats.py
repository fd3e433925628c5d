import math

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorpost_kernels import Formatted, InvalidRequest, TooLarge, formats, run
from tensorpost_kernels.core.registry import find_operator
from tensorpost_kernels.dispatch import calls, metadata
from tensorpost_tensors.dims import Spec
from tensorpost_tensors.dtypes import ALL, NUMPY, convert

MATRIX = np.array([[0, 5, 0], [0, 0, 0], [7, 0, 9]], np.float32)


def reorder(x, format=None):
    return run("reorder", {"x": x}, {"format": format})["out"]


def counting(shape, dtype="float32"):
    return convert(np.arange(1, math.prod(shape) + 1).reshape(shape), dtype)


@pytest.mark.parametrize(
    ("tag", "offset", "length"),
    [
        ("abcd", 551, 680),
        ("acdb", 537, 680),
        ("aBcd8b", 730, 960),
        ("ABcd8b8a", 2001, 3840),
        ("ABcd4b16a4b", 2950, 10240),
    ],
)
def test_worked_offsets(tag, offset, length):
    x = counting((2, 17, 5, 4))
    out = reorder(x, tag)
    assert (out.data.size, out.data[offset], out.shape) == (length, x[1, 10, 2, 3], x.shape)
    assert formats.offset_of(Spec("float32", x.shape, tag), (1, 10, 2, 3)) == offset


@pytest.mark.parametrize(
    ("name", "tag", "dtype"),
    [
        *[(name, tag, "float32") for name, tag in map(str.split, [
            "x a", "nc ab", "oi ab", "io ba", "nwc acb", "nchw abcd", "oihw abcd", "nhwc acdb", "ohwi acdb",
            "hwio cdba",
            "chwn bcda", "ihwo bcda", "ncdhw abcde", "goihw abcde", "ndhwc acdeb", "nChw8c aBcd8b", "nChw16c aBcd16b",
            "OIhw8i8o ABcd8b8a", "Ohwi8o Acdb8a", "gOIhw4i4o aBCde4c4b", "ntc bac", "ND abc", "NC1HWC0 aBcd8b",
        ])],
        ("NC1HWC0", "aBcd16b", "float16"),
        ("NC1HWC0", "aBcd32b", "int8"),
        ("FRACTAL_NZ", "BA16a16b", "float16"),
        ("FRACTAL_NZ", "BA16a32b", "int8"),
        ("FRACTAL_NZ", "aCB16b16c", "bfloat16"),
        ("FRACTAL_NZ", "abDC16c8d", "float32"),
    ],
)  # fmt: skip
def test_a_name_means_its_tag(name, tag, dtype):
    x = counting((18, 35, 3, 9, 2)[: len({*tag.lower()} - {*"0123456789"})], dtype)
    assert reorder(x, name).data.tobytes() == reorder(x, tag).data.tobytes()


def test_fractal_nz_has_the_stored_shape_that_ascend_documents():
    x = counting((8, 100, 30), "float16")
    stored = reorder(x, "FRACTAL_NZ").data.reshape(8, 2, 112, 16)
    np.testing.assert_array_equal(stored[:, 1, :100, :14], x[:, :, 16:])


@st.composite
def tagged_shapes(draw):
    letters = "abcde"[: draw(st.integers(1, 5))]
    blocks = draw(st.lists(st.tuples(st.integers(1, 5), st.sampled_from(letters)), max_size=4))
    blocked = {letter for _, letter in blocks}
    outer = [letter.upper() if letter in blocked else letter for letter in draw(st.permutations(letters))]
    shape = tuple(draw(st.integers(0, 40 // len(letters) ** 2 + 3)) for _ in letters)
    return "".join(outer) + "".join(f"{size}{letter}" for size, letter in blocks), shape


@settings(derandomize=True, deadline=None, max_examples=200)
@given(tagged_shapes(), st.sampled_from(ALL))
def test_any_tag_round_trips_and_puts_each_element_at_its_offset(tagged, dtype):
    tag, shape = tagged
    x = counting(shape[::-1], dtype).T
    out = reorder(x, tag)
    expected = np.zeros(out.data.size, NUMPY[dtype])
    for index in np.ndindex(shape):
        expected[formats.offset_of(Spec(dtype, shape, tag), index)] = x[index]
    assert out.data.tobytes() == expected.tobytes()
    assert reorder(out).tobytes() == x.tobytes()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=4), st.sampled_from(ALL), st.integers(0, 99))
def test_sparse_formats_round_trip(shape, dtype, seed):
    x = convert(np.random.default_rng(seed).integers(0, 3, shape), dtype)
    for format in ["coo", "csr"][: 1 + (len(shape) == 2)]:
        assert reorder(reorder(x, format)).tobytes() == x.tobytes()


def test_sparse_buffers_are_the_usual_ones():
    csr = reorder(MATRIX, "csr")
    coo = reorder(csr, "coo")
    assert (csr.data.tolist(), csr.indices.tolist(), csr.pointers.tolist()) == ([5, 7, 9], [1, 0, 2], [0, 1, 1, 3])
    assert (coo.data.tolist(), coo.indices.tolist(), coo.pointers) == ([5, 7, 9], [[0, 2, 2], [1, 0, 2]], None)


def test_any_operator_takes_formats_and_answers_in_plain():
    out = run("add", {"x": scipy.sparse.csr_array(MATRIX), "y": reorder(MATRIX, "FRACTAL_NZ")})["out"]
    np.testing.assert_array_equal(out, 2 * MATRIX)


def test_every_padding_value_is_checked():
    clean = reorder(counting((3, 5)), "AB2b2a2b")
    padding = np.flatnonzero(clean.data == 0)
    assert padding.size == 4 * 8 - 15
    for offset in padding:
        data = clean.data.copy()
        data[offset] = np.nan
        with pytest.raises(InvalidRequest, match=f"padding must be zero.*offset {offset}\\.") as refusal:
            run("neg", {"x": Formatted(data, clean.shape, clean.format)})
        assert refusal.value.field == "inputs.x.data"


@pytest.mark.parametrize(
    ("format", "reason"),
    [
        ("any", "choose"), ("undef", "absent"), ("opaque", "private"), ("", "empty"), ("aa", "once"), ("ac", "once"),
        ("aB", "capital"), ("ab8b", "capital"), ("aB8c", "capital"), ("aB0b", "blocks as"), ("aB8", "blocks as"),
        ("aB8B", "blocks as"), ("ab\n", "blocks as"), ("nchw", "rank 4"), ("NC1HWC0", "rank 4"),
        ("aB" + "2b" * 13, "12"),
    ],
)  # fmt: skip
def test_a_bad_format_is_refused_with_the_reason(format, reason):
    for call, field in [
        (lambda: reorder(MATRIX, format), "attrs.format"),
        (lambda: reorder(Formatted(MATRIX, (3, 3), format)), "inputs.x.format"),
    ]:
        with pytest.raises(InvalidRequest, match=reason) as refusal:
            call()
        assert refusal.value.field == field


@pytest.mark.parametrize(
    ("format", "indices", "pointers", "field", "reason"),
    [
        ("csr", [1, 0, 3], [0, 1, 1, 3], "indices", "index 3 along axis 1"),
        ("csr", [1, -1, 2], [0, 1, 1, 3], "indices", "index -1"),
        ("csr", [1, 2, 0], [0, 1, 1, 3], "indices", "out of order"),
        ("csr", [1, 2, 2], [0, 1, 1, 3], "indices", "repeats"),
        ("csr", [1, 0], [0, 1, 1, 3], "indices", r"shape \[3\]"),
        ("csr", [1, 0, 2], [0, 2, 1, 3], "pointers", "never fall"),
        ("csr", [1, 0, 2], [1, 1, 1, 3], "pointers", "start at 0"),
        ("csr", [1, 0, 2], [0, 1, 1, 2], "pointers", "end at"),
        ("csr", [1, 0, 2], None, "pointers", "none came"),
        ("coo", [[0, 2, 1], [1, 0, 2]], None, "indices", "out of order"),
        ("coo", np.array([[0, 1, 2**64 - 1], [1, 0, 2]], np.uint64), None, "indices", "along axis 0"),
        ("coo", [[0, 1], [2, 0], [2, 2]], None, "indices", r"shape \[2, 3\]"),
        ("coo", [[0, 2, 2], [1, 0, 2]], [0], "pointers", "no pointers"),
        ("ab", [1, 0, 2], None, "format", "only"),
        ("ab", None, None, "data", "needs 9 values"),
    ],
)
def test_bad_buffers_are_refused(format, indices, pointers, field, reason):
    x = {"dtype": "float32", "shape": [3, 3], "data": [5, 7, 9], "format": format}
    with pytest.raises(InvalidRequest, match=reason) as refusal:
        reorder(x | {"indices": indices, "pointers": pointers})
    assert refusal.value.field == f"inputs.x.{field}"


def test_cost_counts_padding_and_densified_size():
    assert (
        calls.prepare("reorder", {"x": counting((1, 1, 4, 4))}, {"format": "ABcd16b16a"}).cost.result_bytes == 64 * 256
    )
    huge = Formatted(np.ones(1, np.float32), (10**6, 10**6), "coo", np.zeros((2, 1), np.int32))
    assert calls.prepare("reduce_sum", {"x": huge}, {"reduce_all": True}).cost.result_bytes == 4 * 10**12
    with pytest.raises(TooLarge):
        reorder(MATRIX, f"AB{2**40}a{2**40}b")


def test_metadata_names_the_kind_of_each_format():
    kinds = metadata.describe_operator(find_operator("reorder"))["format_kinds"]
    assert (kinds["ND"], kinds["FRACTAL_NZ"], kinds["csr"], kinds["coo"]) == ("blocked", "blocked", "sparse", "sparse")
