"""The commands for models, and for what a server stores."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy

from tensorpost import Client
from tensorpost_tensors import __version__

X, W = np.float32([[1, 2], [-3, 4]]), np.float32([[1, 0, 2], [0, -1, 3]])
Y = np.maximum(X @ W, 0)
PROGRAM = {
    "placeholders": {"input:0": {"dtype": "float32", "shape": ["n", 2]}},
    "constants": {"w": W.tolist()},
    "nodes": [
        {"op": "matmul", "inputs": {"x": "input:0", "y": "w"}, "outputs": {"out": "h"}},
        {"op": "relu", "inputs": {"x": "h"}, "outputs": {"out": "y"}},
    ],
    "outputs": ["y"],
}


@pytest.fixture(autouse=True)
def files(tensorpost):
    helper = onnx.helper
    nodes = [helper.make_node("MatMul", ["input:0", "w"], ["h"]), helper.make_node("Relu", ["h"], ["y"])]
    ports = [[helper.make_tensor_value_info(name, 1, ["n", size])] for name, size in [("input:0", 2), ("y", 3)]]
    graph = helper.make_graph(nodes, "model", *ports, [onnx.numpy_helper.from_array(W, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("model.json").write_text(json.dumps(PROGRAM))
    np.save("x.npy", X)


@pytest.fixture
def url(server_url):
    return f"--url {server_url}"


def test_help_and_a_missing_argument(tensorpost):
    for command in ("", "serve", "run", "put", "ls", "rm", "profile", "warm", "upload"):
        assert "Usage:" in tensorpost(f"{command} --help")
    assert "Missing argument" in tensorpost("put", 2)


def test_no_command_loads_numpy_before_it_runs():
    """`serve` sets variables that NumPy's BLAS reads as it loads."""
    check = "import sys, tensorpost_service.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_version(tensorpost):
    assert tensorpost("--version") == f"tensorpost {__version__}\n"


@pytest.mark.parametrize("file", ["model.onnx", "model.json"])
def test_a_model_runs_from_its_file_and_from_the_store(tensorpost, url, file):
    printed = tensorpost(f"put cli-model {file} --batch n --warm n=2 {url}")
    assert "Stored cli-model, version" in printed and "float32 [n, 3]" in printed
    np.savez("case.npz", **{"input:0": X, "y": Y})
    for line in (f"{file} x.npy", f"{file} input:0=x.npy {url}", f"cli-model case.npz {url}"):
        tensorpost(f"run {line} -o y.npy")
        assert np.array_equal(np.load("y.npy"), Y)
        Path("y.npy").unlink()
    inner = json.loads(tensorpost(f"run cli-model x.npy --output h --json {url}"))
    assert inner["outputs"]["h"]["data"] == (X @ W).ravel().tolist()


def test_an_operator_comes_before_a_stored_program_of_its_name(tensorpost, url):
    tensorpost(f"put logical_or model.json {url}")
    assert "y: float32 [2, 3]" in tensorpost(f"run logical_or x.npy --program {url}")
    assert "out: bool" in tensorpost(f"run logical_or true false {url}")
    tensorpost(f"rm logical_or {url}")


def test_put_replaces_only_the_version_given(tensorpost, url):
    version = json.loads(tensorpost(f"put cli-versioned model.json --json {url}"))["version"]
    tensorpost(f"put cli-versioned model.json --if-match {version} {url}")
    assert "Nothing was changed" in tensorpost(f"put cli-versioned model.json --if-match {version} {url}", 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run absent.onnx", "absent.onnx: No such file"),
        ("run minilm x.npy", "For a stored program, give --url"),
        ("run no-such-model x.npy URL", "No stored program has that name"),
        ("run model.onnx x.npy -a axis=1", "only an operator has attributes"),
        ("run model.onnx tokens=x.npy", "Expected one of: input:0"),
        ("run model.onnx", "input:0"),
        ("profile model.onnx --sizes length=2", "--sizes: no input has a dimension named 'length'"),
        ("profile model.onnx x.npy --sizes n=2", "either inputs"),
        ("warm --sizes n=2", "goes with a model"),
        ("put m x.npy URL", "ONNX"),
        ("put m model.json --batch length URL", "length"),
        ("rm URL", "either names"),
        ("rm --prefix '' URL", "not empty"),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(tensorpost, url, line, message):
    assert message in tensorpost(line.replace("URL", url), 2)


@pytest.mark.parametrize("target", ["model.onnx x.npy", "model.json --sizes n=2", "cli-profiled --sizes n=2 URL"])
def test_a_profile_has_every_step_in_a_table_and_in_a_trace(tensorpost, url, target):
    tensorpost(f"put cli-profiled model.json {url}")
    printed = tensorpost(f"profile {target.replace('URL', url)} --backend numpy --trace trace.json")
    assert "All 2 steps took" in printed and "2x2 2x3" in printed and "ms planning" in printed
    first, second = (event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X")
    assert (first["name"], second["name"], first["cat"]) == ("matmul", "relu", "numpy")
    assert second["ts"] == first["ts"] + first["dur"] > 0


def test_a_warmed_model_compiles_nothing_more(tensorpost, tmp_path):
    def compiled_by(*line):
        environment = os.environ | {"TENSORPOST_CACHE": str(tmp_path / "cache")}
        subprocess.run([sys.executable, "-m", "tensorpost_service", *line], env=environment, check=True)
        return set(tmp_path.glob("cache/**/k*"))

    assert set() != compiled_by("warm", "model.onnx", "--sizes", "n=2") == compiled_by("run", "model.onnx", "x.npy")


def test_upload_says_which_names_it_mended(tensorpost, url, server_url):
    safetensors.numpy.save_file({"dense/kernel:0": W, "embed": X}, "tf.safetensors", {"head": "embed"})
    printed = tensorpost(f"upload tf.safetensors --prefix cli-tf. {url}")
    assert "stored as cli-tf.dense.kernel_0" in printed and "Stored 3 tensors" in printed
    assert np.array_equal(Client(server_url).get_tensor("cli-tf.head"), X)


def test_ls_and_rm(tensorpost, url, server_url):
    def listed():
        reply = json.loads(tensorpost(f"ls --prefix cli-tidy --json {url}"))
        return [each["name"] for each in reply["programs"]], [each["ref"] for each in reply["tensors"]]

    for name in ("cli-tidy", "cli-tidy.a", "cli-tidy.b", "cli-tidy2"):
        Client(server_url).put_tensor(name, W)
    for name in ("cli-tidy", "cli-tidy.p"):
        version = json.loads(tensorpost(f"put {name} model.json --json {url}"))["version"]
    printed = tensorpost(f"ls --prefix cli-tidy {url}")
    assert version in printed and "float32 [2, 3]" in printed and "2 programs and 4 tensors" in printed
    assert "nothing was deleted" in tensorpost(f"rm cli-tidy2 cli-tidy3 {url}", 2)
    assert "--program or --tensor" in tensorpost(f"rm cli-tidy2 cli-tidy {url}", 2)
    assert "Deleted 2 tensors" in tensorpost(f"rm --prefix cli-tidy. {url}")
    assert listed() == (["cli-tidy", "cli-tidy.p"], ["cli-tidy", "cli-tidy2"])
    tensorpost(f"rm cli-tidy --tensor {url}")
    tensorpost(f"rm --prefix cli-tidy. --program {url}")
    assert listed() == (["cli-tidy"], ["cli-tidy2"])
    tensorpost(f"rm cli-tidy cli-tidy2 {url}")
    assert listed() == ([], [])
