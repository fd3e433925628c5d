import numpy as np
import pytest
import safetensors.numpy

from tensorpost_tensors.codecs.safetensors_file import read_safetensors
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
        read_safetensors(tmp_path / "file")
