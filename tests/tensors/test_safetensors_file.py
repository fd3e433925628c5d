import json

import numpy as np
import pytest
import safetensors.numpy

from tensorpost_tensors.codecs.safetensors_file import Safetensors, read_safetensors
from tensorpost_tensors.errors import InvalidRequest

WHOLE = safetensors.numpy.save({"w": np.float16([1, 2])}, {"note": "kept apart"})


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "does not start"),
        (b"PK\3\4" + bytes(40), "does not start"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (WHOLE[:20], "cut short"),
        (WHOLE[:-1], "cut short"),
        (WHOLE.replace(b"F16", b"C64"), "'C64' is not one of"),
        (WHOLE.replace(b"[2]", b"[3]"), "needs 6 bytes"),
        (WHOLE.replace(b"[0,4]", b"[4,0]"), "data_offsets"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, contents, message):
    (tmp_path / "file").write_bytes(contents)
    with pytest.raises(InvalidRequest, match=message):
        dict(read_safetensors(tmp_path / "file"))


def test_only_the_tensor_that_is_asked_for_must_be_readable():
    spans = {"fine": ("U8", [0, 2]), "complex": ("C64", [2, 18]), "a": ("U8", [18, 20]), "b": ("U8", [19, 21])}
    header = json.dumps({key: {"dtype": code, "shape": [2], "data_offsets": at} for key, (code, at) in spans.items()})
    file = Safetensors(memoryview(len(header).to_bytes(8, "little") + header.encode() + bytes(range(30))))
    assert list(file) == list(spans) and "complex" in file and file["fine"].tolist() == [0, 1]
    for key, message in [("complex", "'C64'"), ("a", "overlaps that of 'b'"), ("b", "overlaps that of 'a'")]:
        with pytest.raises(InvalidRequest, match=message):
            file[key]


def test_a_tied_weight_has_each_of_its_names():
    metadata = {"head.weight": "embed.weight", "format": "pt", "pt": "embed.weight", "note": "text"}
    file = Safetensors(memoryview(safetensors.numpy.save({"embed.weight": np.ones(1), "pt": np.zeros(1)}, metadata)))
    assert {key: array.item() for key, array in file.items()} == {"embed.weight": 1, "head.weight": 1, "pt": 0}
