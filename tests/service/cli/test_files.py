"""Files as people really save and name them."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tensorpost_service.cli.output_files import write_tensors
from tensorpost_service.cli.tensor_files import SUFFIXES, Named, read_source
from tensorpost_tensors.codecs import safetensors_file
from tensorpost_tensors.dtypes import NARROW, NUMPY
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.values import read_tensor

M = np.float32([[1, 2, 4], [0.5, 3, 6]])


def result(tensorpost, line):
    out = json.loads(tensorpost(f"run {line} --json"))["outputs"]["out"]
    return np.reshape(out["data"], out["shape"]).tolist()


def save_safetensors(tensors, metadata=None, change=(b"", b"")):
    Path("m.safetensors").write_bytes(b"".join(safetensors_file.encode(tensors, metadata)).replace(*change))


def save_in(folder):
    Path(folder).mkdir()
    np.save(f"{folder}/x.npy", M)


@pytest.mark.parametrize(
    ("source", "save"),
    [
        ("x=m.safetensors:scale", lambda: save_safetensors({"w": np.int16([1]), "scale": M}, change=(b"I16", b"C64"))),
        ("x=a.npz:x", lambda: np.savez("a.npz", x=M, bias=None)),
        ("x=a.npz", lambda: np.savez("a.npz", X=M, config={"lr": 1})),
        ("x=m.safetensors:dense/kernel:0", lambda: save_safetensors({"dense/kernel:0": M})),
        ("x=m.safetensors:fc.bin", lambda: save_safetensors({"fc.bin": M})),
        ("x=m.safetensors:head.weight", lambda: save_safetensors({"embed": M}, {"head.weight": "embed"})),
        ("x=m.safetensors:gates.1", lambda: save_safetensors({"gates.0": -M, "gates.1": M})),
        ("a.npz", lambda: np.savez("a.npz", M)),
        ("a.npz", lambda: np.savez("a.npz", activations=M)),
        ("a.npz", lambda: np.savez("a.npz", x=M, out=-M)),
        ("lr=0.1/x.npy", lambda: save_in("lr=0.1")),
        ("x=0.1/x.npy", lambda: save_in("x=0.1")),
        ("x=lr=0.1/x.npy", lambda: save_in("lr=0.1")),
        ("12:30/x.npy", lambda: save_in("12:30")),
        ("dump.raw:float32:2x3", lambda: M.tofile("dump.raw")),
        ("x=dump:float32:2x3", lambda: M.tofile("dump")),
        ("dump.bin:int32_t:2x3", lambda: (2 * M).astype("i4").tofile("dump.bin")),
        ("dump.bin:float32:2x3:BA", lambda: M.T.tofile("dump.bin")),
    ],
)
def test_the_tensor_that_is_meant_is_read(tensorpost, source, save):
    save()
    assert result(tensorpost, f"neg {source}") == (-M * (2 if "int32" in source else 1)).tolist()


def test_nhwc_may_be_in_capitals(tensorpost):
    M.tofile("dump.bin")
    assert (
        result(tensorpost, "neg dump.bin:float32:1x2x3x1:NHWC")
        == (-M.reshape(1, 3, 1, 2).transpose(0, 3, 1, 2)).tolist()
    )


def test_numbered_arrays_are_the_inputs_in_order(tensorpost):
    np.savez("a.npz", M, 3 * M)
    assert result(tensorpost, "sub a.npz") == (-2 * M).tolist()
    np.savez("many.npz", *np.arange(12)[:, None])
    assert result(tensorpost, "concat many.npz") == list(range(12))
    assert "a.npz:arr_1' is one tensor too many" in tensorpost("run neg a.npz", 2)


def test_a_misspelt_optional_input_is_not_taken_for_the_next(tensorpost):
    np.save("a.npy", M)
    np.savez("b.npz", bais=M[0])
    assert "Did you mean 'bias'" in tensorpost("run layer_norm a.npy b.npz", 2)


@pytest.mark.parametrize("candidate", ["out=case.npz", "case.npz", "case.npz:out"])
def test_one_file_holds_a_whole_case(tensorpost, candidate):
    np.savez("case.npz", x=M, y=M, out=M + M)
    tensorpost(f"verify add case.npz --candidate {candidate}")
    np.savez("case.npz", x=M, y=M, out=M * M)
    tensorpost(f"verify add case.npz --candidate {candidate}", 1)


def test_inputs_are_never_judged_as_the_candidate(tensorpost):
    np.savez("case.npz", x=M)
    assert "must hold one or more" in tensorpost("verify relu case.npz --candidate case.npz", 2)


@pytest.mark.parametrize("source", ["x=result.json", "result.json", "x=result.json:out"])
def test_what_json_printed_reads_back(tensorpost, source):
    np.save("m.npy", M)
    Path("result.json").write_text(tensorpost("run neg m.npy --json"))
    assert result(tensorpost, f"neg {source}") == M.tolist()
    tensorpost("verify neg m.npy -c result.json")


@pytest.mark.parametrize("word", ["f4", "flaot32", "<f4"])
def test_an_unknown_dtype_is_quoted(tensorpost, word):
    M.tofile("dump.bin")
    assert f"'{word}' is no dtype" in tensorpost(f"run neg 'dump.bin:{word}:6'", 2)


def assert_reads_as(source, array):
    read = read_source(source)
    read = read_tensor(read["out"] if isinstance(read, Named) else read, "")
    assert (read.dtype, read.shape, read.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_dtypes_are_read_as_numpy_saves_them(tensorpost, dtype):
    narrow = np.asfortranarray(M.astype(NUMPY[dtype]))
    np.save("a.npy", narrow)
    np.savez_compressed("a.npz", w=narrow, other=M)
    for source in ("a.npy", "a.npz:w"):
        assert_reads_as(f"{source}:{dtype}", narrow)
        if dtype == "float8_e5m2":
            assert_reads_as(source, narrow)
        else:
            assert f"as in {source}:float8_e4m3fn" in tensorpost(f"run neg {source}", 2)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "uint4"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_narrow_dtypes_that_are_written_read_back(tmp_path, dtype, suffix):
    for narrow in (M.astype(NUMPY[dtype]), M[0].astype(NUMPY[dtype])):
        path = tmp_path / f"{narrow.size}{suffix}"
        if suffix == ".safetensors" and (dtype == "uint4" or ("float4" in dtype and narrow.size % 2)):
            with pytest.raises(InvalidRequest, match=r"Use \.npz"):
                write_tensors(path, {"out": narrow})
            assert not path.exists()
            continue
        write_tensors(path, {"out": narrow})
        assert_reads_as(f"{path}:{dtype}:{narrow.shape}" if suffix == ".bin" else str(path), narrow)
        if suffix == ".npy":
            assert np.load(path).view(narrow.dtype).tobytes() == narrow.tobytes()
        elif suffix == ".safetensors":
            assert safetensors.deserialize(path.read_bytes())[0][1]["shape"] == list(narrow.shape)


@pytest.mark.parametrize(("offset", "value"), [(6, 99), (8, 1), (10, 77)], ids=["version", "encrypted", "method"])
def test_an_archive_that_zipfile_cannot_read_is_bad_input(tensorpost, offset, value):
    np.savez("a.npz", x=M)
    contents = bytearray(Path("a.npz").read_bytes())
    contents[contents.index(b"PK\1\2") + offset] = value
    Path("a.npz").write_bytes(contents)
    assert "a.npz: it is damaged" in tensorpost("verify neg a.npz -c a.npz", 2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.safetensors"])
def test_any_damage_gives_an_error_that_names_the_file(tmp_path, name):
    path, rng = tmp_path / name, random.Random(0)
    np.save(tmp_path / "a.npy", M)
    np.savez_compressed(tmp_path / "a.npz", x=M)
    safetensors.numpy.save_file({"x": M}, tmp_path / "a.safetensors")
    whole, refused = path.read_bytes(), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + rng.randbytes(1) + whole[at + 1 :])
        try:
            if isinstance(file := read_source(str(path)), Named):
                [file[key] for key in file.keys]
        except InvalidRequest as error:
            assert name in str(error)
            refused += 1
    assert refused > len(whole) / 3
