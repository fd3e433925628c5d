import json
import tracemalloc

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorpost_tensors import buffers
from tensorpost_tensors.codecs import json_codec, msgpack_codec
from tensorpost_tensors.codecs.plain_calls import decode_plain_call
from tensorpost_tensors.dtypes import ALL, NUMPY
from tensorpost_tensors.errors import InvalidRequest, MalformedBody, TooLarge
from tensorpost_tensors.values import read_tensor
from tests.conformance import assert_matches
from tests.service import tensor

SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False) | st.text()
DOCUMENTS = st.recursive(SCALARS | st.binary(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


def packed(document):
    return b"".join(msgpack_codec.encode(document))


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(DOCUMENTS)
def test_we_and_the_msgpack_package_read_each_other(document):
    assert msgpack_codec.decode(msgpack.packb(document)) == document
    assert msgpack.unpackb(packed(document)) == document


@pytest.mark.parametrize("count", [15, 16, 31, 32, 255, 256, 65535, 65536])
def test_every_width_of_count_is_read(count):
    document = ["a" * count, bytes(count), [-1] * count, dict.fromkeys(map(str, range(count))), 0.5]
    assert msgpack_codec.decode(msgpack.packb(document, use_single_float=True)) == document


@pytest.mark.parametrize("dtype", ALL)
@pytest.mark.parametrize("shape", [(), (0, 3), (7, 3001)])
def test_any_bits_survive_each_encoding(dtype, shape):
    count = int(np.prod(shape)) * NUMPY[dtype].itemsize
    array = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 256, count, np.uint8)
    array = array.view(NUMPY[dtype]).reshape(shape).T
    texts = [b"".join(json_codec.encode(array, as_base64=as_base64)) for as_base64 in (False, True)]
    json.loads(texts[0], parse_constant=pytest.fail)
    for document in [
        msgpack.unpackb(packed(array)),
        msgpack_codec.decode(packed(array)),
        *map(json_codec.decode, texts),
    ]:
        assert_matches(read_tensor(document, "x"), array, signed_zeros=True)


def test_large_tensors_are_written_as_aligned_views():
    arrays = [np.arange(5000 + extra, dtype=np.float32) for extra in range(3)]
    pieces = msgpack_codec.encode({"odd": arrays})
    for array, index in zip(arrays, (1, 3, 5), strict=True):
        assert np.shares_memory(np.asarray(pieces[index]), array) and sum(map(len, pieces[:index])) % 64 == 0


@pytest.mark.parametrize("shift", range(8))
def test_misaligned_tensors_are_moved_within_the_body(shift):
    arrays = [np.arange(3, dtype=np.int8), np.arange(20001, dtype=np.int8), np.arange(9000.0), np.arange(7000.0)]
    data = msgpack.packb({"k" * shift: 0, "arrays": [tensor(array) for array in arrays], "last": b"intact"})
    body = buffers.empty_bytes(len(data))
    body[:] = data
    document = msgpack_codec.decode(body, align=True)
    assert document["last"] == b"intact"
    for item, array in zip(document["arrays"], arrays, strict=True):
        got = read_tensor(item, "x")
        assert np.array_equal(got, array) and np.shares_memory(got, np.asarray(body))


@pytest.mark.parametrize(
    "body",
    [b"", b"\x81", b"\x81\x01\x01", b"\xa1\xff", b"\xc1", b"\xd4\x01\x01", b"\x80\x80", b"\xcb\x00", b"\xc5\x00",
     b"\xdd\xff\xff\xff\xff", b"\xc6\x00\x00\x00\x09abc", b"\x91" * 100_000 + b"\x00"],
    ids=lambda body: body[:6].hex(),
)  # fmt: skip
def test_broken_msgpack_is_malformed(body):
    with pytest.raises(MalformedBody):
        msgpack_codec.decode(body)


def test_a_repeated_key_is_refused_at_any_depth():
    for decode, body in (
        (msgpack_codec.decode, b"\x92\x00\x82\xa1a\x01\xa1a\x02"),
        (json_codec.decode, b'[{"a":1,"a":2}]'),
    ):
        with pytest.raises(InvalidRequest, match="'a' twice"):
            decode(body)


@pytest.mark.parametrize("item", [[], {}, {"a": {}}, b"", "\U0001f600a", 0.5, 1000, [[0.5] * 3]], ids=repr)
def test_the_stated_memory_bounds_what_decoding_takes(item):
    def peak(decode):
        tracemalloc.start()
        try:
            decode()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    body = msgpack.packb([item] * 5000)
    taken = peak(lambda: msgpack_codec.decode(body))
    with pytest.raises(TooLarge):
        msgpack_codec.decode(body, taken)
    if item != b"":
        text = json.dumps([item] * 5000, ensure_ascii=False, separators=",:").encode()
        assert peak(lambda: json_codec.decode(text)) <= json_codec.decoded_bytes(text)


def test_json_of_countless_lists_is_refused_before_parsing():
    with pytest.raises(TooLarge, match="flat list"):
        json_codec.decoded_bytes(b"[" + b"[]," * 2**20 + b"[]]")


def test_a_pooled_buffer_is_reused_only_once_no_view_is_left():
    first = buffers.empty((300_017,), np.dtype(np.uint8))
    address, view = first.ctypes.data, first[5:].data
    del first
    second = buffers.empty((300_017,), np.dtype(np.uint8))
    assert second.ctypes.data != address
    del view
    assert buffers.empty((300_017,), np.dtype(np.uint8)).ctypes.data == address


@pytest.mark.parametrize("dtype", ALL)
@pytest.mark.parametrize("count", [6, 256, 20_000, 65_536])
def test_the_short_way_reads_a_plain_call_as_the_general_one_does(dtype, count):
    x = (np.arange(count) % 100).astype(NUMPY[dtype]).reshape(2, -1)
    document = {
        "inputs": {"x": x, "y": x[0, :1].reshape(())},
        "attrs": {"a": [1, -0.0, True], "b": "c"},
        "backend": "jit",
    }
    short = decode_plain_call(packed(document))
    assert short is None if dtype == "bool" else packed(short) == packed(document)


def test_the_short_way_leaves_every_fault_to_the_general_one():
    x = tensor(np.ones(2, np.int8))
    faults = [{"shape": [3]}, {"shape": [-1]}, {"shape": [2] + [1] * 32}, {"dtype": "int9"}, {"format": "a"}]
    bodies = [msgpack.packb({"inputs": {"x": x | fault}}) for fault in faults]
    bodies += [msgpack.packb({"inputs": {"x": x}, "store": {}}), msgpack.packb({"inputs": {"x": x}})[:-1]]
    bodies += [b"\x81\xa6inputs\x82" + 2 * (b"\xa1x" + msgpack.packb(x))]
    assert [decode_plain_call(body) for body in bodies] == [None] * len(bodies)
