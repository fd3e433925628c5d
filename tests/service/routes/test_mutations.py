import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.service.fuzz import DOCUMENTS, PATHS, Target, bodies

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
INDEXES = range(len(PATHS))
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    2**31,
    2**64 - 1,
    0.5,
    1e300,
    float("nan"),
    "",
    "\ud800",
    "x" * 300,
    [],
    [[]],
    [None],
    [-1, "n"],
]
ODD_VALUES += [{}, {"ref": "t"}, [{"ref": "t"}], {"a": {}}, [2**40, 2**40], [0, 2**62]]


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    target = Target(tmp_path_factory.mktemp("store"))
    yield target
    target.loop.close()


def variants(value):
    """Each way to drop one part of a document, or to put an odd value in its place."""
    yield from ODD_VALUES
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        without = copy.copy(value)
        del without[key]
        yield without
        for variant in variants(value[key]):
            changed = copy.copy(value)
            changed[key] = variant
            yield changed


@pytest.mark.parametrize("index", INDEXES, ids=PATHS)
def test_no_odd_value_in_any_place_is_a_500(target, index):
    assert {target.status(index, body) for body in bodies(index, DOCUMENTS[index])} == {200}
    for document in variants(DOCUMENTS[index]):
        assert target.status(index, bodies(index, document)[0]) < 500, document


@seeded
@given(
    st.sampled_from(INDEXES),
    st.booleans(),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=3),
)
def test_no_mutated_body_is_a_500(target, index, as_msgpack, edits):
    body = bytearray(bodies(index, DOCUMENTS[index])[-as_msgpack])
    for place, removed, inserted in edits:
        start = int(place * len(body))
        body[start : start + removed] = inserted
    assert target.status(index, bytes(body)) < 500


@seeded
@given(
    st.lists(
        st.sampled_from([*"abcdABCDnchwNCHWoiOIg_", "0", "1", "8", "16", "9" * 30, "\u0663", "\u00b2"]), max_size=8
    ).map("".join)
)
def test_no_format_tag_is_a_500(target, tag):
    document = DOCUMENTS[1]
    tagged_input = document | {"inputs": {"x": document["inputs"]["x"] | {"format": tag}}}
    for variant in (document | {"attrs": {"format": tag}}, tagged_input):
        assert target.status(1, bodies(1, variant)[0]) in (200, 413, 422)
