import gzip
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.service import PROGRAM, connect, metric, output, problem
from tests.service.routes.running import MIB, answer, pack, run

WEIGHTS = np.arange(64 * 512, dtype=np.float32).reshape(64, 512)


def model(weights=WEIGHTS, location=None):
    initializer = numpy_helper.from_array(weights, "w")
    if location:
        onnx.external_data_helper.set_external_data(initializer, location, 0, weights.nbytes)
        initializer.ClearField("raw_data")
    x, y = (
        helper.make_tensor_value_info(name, 1, ["batch", size]) for name, size in zip("xy", weights.shape, strict=True)
    )
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "layer", [x], [y], [initializer])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def assert_serves(http, name):
    assert np.array_equal(output(run(http, name, inputs={"x": np.eye(64, dtype=np.float32)}), "y"), WEIGHTS)


def as_tensor(data):
    return np.frombuffer(data, np.uint8)


@pytest.mark.parametrize("media_type", ["application/onnx", "application/json", "application/msgpack", "text/plain"])
def test_the_first_bytes_decide_that_a_body_is_a_model(strict, media_type):
    reply = strict.http.put("/v1/programs/onnx?batch=batch", content=model(), headers={"content-type": media_type})
    assert reply.json()["outputs"] == {"y": {"dtype": "float32", "shape": ["batch", 512]}}, reply.text
    assert_serves(strict.http, "onnx")
    strict.http.delete("/v1/programs/onnx")


def test_a_model_may_come_packed_or_in_chunks_and_a_program_may_be_mislabelled(http):
    http.put("/v1/programs/packed", content=gzip.compress(model()), headers={"content-encoding": "gzip"})
    http.put("/v1/programs/chunked", content=iter([model()[:1], model()[1:]]))
    for name in ("packed", "chunked"):
        assert_serves(http, name)
    assert http.put("/v1/programs/labelled", json=PROGRAM, headers={"content-type": "application/onnx"}).is_success


@pytest.mark.parametrize(
    ("body", "word"),
    [
        (model()[:5000], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\x03\x04" + bytes(26) + b"archive/data.pkl", "PyTorch"),
        (b"\x01\x02\x03\x04", "not an ONNX model"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_is_no_model_is_named(http, body, word):
    reply = http.put("/v1/programs/mistaken", content=body, headers={"content-type": "application/onnx"})
    assert reply.is_client_error and word in reply.json()["detail"]


def test_a_path_that_a_model_names_is_never_opened(http, tmp_path):
    (secret := tmp_path / "weights.bin").write_bytes(WEIGHTS.tobytes())
    named = model(location=str(secret))
    for body in (named, pack({"onnx": named, "external": {"other": b""}})):
        assert problem(http.put("/v1/programs/named", content=body), 422)["locations"] == [str(secret)]


def test_a_model_s_files_come_as_pieces(http):
    file, data = model(location="w.data"), WEIGHTS.tobytes()
    http.put("/v1/tensors/piece", content=pack(as_tensor(data[:1001])))
    files = {"onnx": [as_tensor(file[:9]), file[9:]], "external": {"w.data": [{"ref": "piece"}, data[1001:]]}}
    answer(http.put("/v1/programs/pieces", content=pack(files)))
    http.delete("/v1/tensors/piece")
    assert_serves(http, "pieces")
    for fault in ({"onnx": WEIGHTS}, {"onnx": "model.onnx"}, {"external": [1]}, {"external": {"w.data": [1]}}):
        problem(http.put("/v1/programs/pieces", content=pack({"onnx": file} | fault)), 422)


def test_a_model_is_admitted_by_what_reading_it_takes(small):
    def put(body):
        return small.http.put("/v1/programs/costly", content=body)

    assert put(model(np.ones((4096, 1024), np.float32))).status_code == 200
    problem(put(model(np.ones((9216, 1024), np.float32))), 413, "memory_limit")
    empty_nodes = b"\x3a\x80\x80\x80\x02" + b"\x0a\x00" * (2 * MIB)
    problem(put(model() + empty_nodes), 413, "memory_limit")
    small.http.delete("/v1/programs/costly")


def test_serve_makes_its_models_ready(start_server, tmp_path):
    (tmp_path / "whole.onnx").write_bytes(model())
    (tmp_path / "a, b.onnx").write_bytes(model(location="w.data"))
    (tmp_path / "w.data").write_bytes(WEIGHTS.tobytes())
    flags = ["--model", tmp_path / "whole.onnx", "--model", f"apart={tmp_path}/a, b.onnx"]
    with connect(start_server(*flags, "--batch", "batch", "--warm", "batch=64").url) as http:
        assert metric(http, "program_bytes", program="apart") > WEIGHTS.nbytes
        for name in ("whole", "apart"):
            assert http.get(f"/v1/programs/{name}").json()["batch"] == "batch"
            assert_serves(http, name)
        assert metric(http, "program_loads_total") == 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [("--model m=absent.onnx", "no file 'absent.onnx'"), ("--model m=m.onnx --batch n", "They have ['batch']")],
)
def test_serve_says_what_is_wrong_with_a_model(tmp_path, flags, words):
    (tmp_path / "m.onnx").write_bytes(model())
    command = [sys.executable, "-m", "tensorpost_service", "serve", "--port", "0", "--store", "store", *flags.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and words in result.stderr
