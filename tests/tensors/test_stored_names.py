import pytest

from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.stored_names import check_name, legal_names


def test_a_legal_key_keeps_its_name_and_others_are_mended():
    names = legal_names(["layers.0.w", "dense/kernel:0", "a b"], "m.")
    assert list(names.values()) == ["m.layers.0.w", "m.dense.kernel_0", "m.a_b"]


def test_no_two_keys_share_a_name():
    keys = ["a/b", "a.b", "é", "è", "", ".a", "_a", "x" * 300, "x" * 301, "\ud800"]
    names = legal_names(keys)
    assert len({check_name(name) for name in names.values()}) == len(keys)
    assert names["a.b"] == "a.b" and names["_a"] == "_a"


def test_a_prefix_is_not_mended():
    with pytest.raises(InvalidRequest, match="prefix"):
        legal_names(["w"], "my model/")
