import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tests.service import PROGRAM, connect, problem
from tests.service.routes.contract import Contract

X = {"name": "x", "datatype": "INT32", "shape": [2]}


def test_json_in_and_out(http):
    request = {"id": "7", "inputs": [X | {"data": [1, 2]}], "parameters": {"priority": 1, "triton_x": 1}}
    reply = http.post("/v2/models/neg/versions/1/infer", json=request).json()
    assert (reply["id"], reply["outputs"]) == ("7", [X | {"name": "out", "data": [-1, -2]}])


@pytest.mark.parametrize(
    ("inputs", "tail", "length", "status"),
    [
        ([X | {"parameters": {"binary_data_size": 8}}], bytes(7), None, 422),
        ([X | {"parameters": {"binary_data_size": 8}}], bytes(9), None, 422),
        ([X | {"parameters": {"binary_data_size": 4}}], bytes(4), None, 422),
        ([X | {"parameters": {"binary_data_size": -1}}], b"", None, 422),
        ([X | {"parameters": {"shared_memory_region": "a"}}], b"", None, 422),
        ([X | {"datatype": "BYTES", "data": ["a", "b"]}], b"", None, 422),
        ([X | {"data": [1, 2]}] * 2, b"", None, 422),
        ([X | {"name": "x.1", "data": [1, 2]}], b"", None, 422),
        ([X], b"", "0", 400),
        ([X], b"", "9999", 400),
        ([X], b"", "-1", 400),
    ],
)
def test_a_bad_request_has_its_text_in_error(http, inputs, tail, length, status):
    header = json.dumps({"inputs": inputs}).encode()
    headers = {"inference-header-content-length": length or str(len(header))}
    document = problem(http.post("/v2/models/neg/infer", content=header + tail, headers=headers), status)
    assert document["error"] == document["detail"]


def test_unknown_models_versions_and_routes(http):
    for path in ("models/nothing", "models/add/versions/2/ready", "models/%C3%A9/config", "logging"):
        assert problem(http.get(f"/v2/{path}"), 404)["error"]


@pytest.mark.parametrize(
    "extra",
    [
        {"model_name": "neg", "model_version": "1"},
        {"parameters": {"content_type": "np", "headers": None}},
        {"id": None, "parameters": None, "outputs": None},
        {"inputs": [X | {"name": "input-0", "data": [1, 2], "parameters": {"content_type": "np"}}]},
    ],
)
def test_what_clients_add_of_their_own_is_ignored(http, extra):
    reply = http.post("/v2/models/neg/infer", json={"inputs": [X | {"data": [1, 2]}]} | extra)
    assert reply.json()["outputs"][0]["data"] == [-1, -2]


def test_null_is_nan_only_from_a_codec_that_writes_it_so(http):
    request = {"inputs": [X | {"datatype": "FP32", "data": [1, None]}]}
    problem(http.post("/v2/models/neg/infer", json=request), 422)
    reply = http.post("/v2/models/neg/infer", json=request | {"parameters": {"content_type": "np"}})
    assert reply.json()["outputs"][0]["data"] == [-1, "NaN"]


def test_a_stock_name_is_no_guess_among_several_inputs(http):
    request = {"inputs": [X | {"name": "input-0", "data": [1, 2]}]}
    problem(http.post("/v2/models/add/infer", json=request), 422, "unknown_name")


def test_a_dtype_that_the_protocol_lacks_is_refused(http):
    request = {"inputs": [X | {"datatype": "float8_e5m2", "data": [1, 2]}], "parameters": {"shape": "[2]"}}
    assert "float8_e5m2" in problem(http.post("/v2/models/reshape/infer", json=request), 422)["detail"]


def test_metadata_lists_only_the_inputs_that_are_required(http):
    listed = [tensor["name"] for tensor in http.get("/v2/models/sgd").json()["inputs"]]
    optional = {port["name"]: port.get("optional", False) for port in http.get("/v2/models/sgd/config").json()["input"]}
    assert listed == ["param", "grad", "learning_rate"] == [name for name in optional if not optional[name]]
    assert optional["grad_rows"] and optional["master_param"]


def test_a_program_s_names_are_taken_as_they_are(http):
    names = ["x.0", "X.0", "input-0", "model/input:0"]
    program = {
        "placeholders": {name: {"dtype": "int32", "shape": ["n"]} for name in names},
        "nodes": [{"op": "concat", "inputs": {"x": names}, "outputs": {"out": "present.0.key"}}],
        "outputs": ["present.0.key"],
    }
    http.put("/v1/programs/odd-names", json=program).raise_for_status()
    given = [X | {"name": name, "shape": [1], "data": [number]} for number, name in enumerate(names)]
    [joined] = http.post("/v2/models/odd-names/infer", json={"inputs": given}).json()["outputs"]
    assert (joined["name"], joined["data"]) == ("present.0.key", [0, 1, 2, 3])
    assert http.get("/v2/models/odd-names").json()["outputs"][0]["shape"] == [-1]


def test_a_program_s_shape_may_be_unknown_until_it_runs(http):
    program = {
        "placeholders": {"x": {"dtype": "int32", "shape": ["n"]}, "negated": {"dtype": "int64", "shape": ["rank"]}},
        "nodes": [
            {"op": "neg", "inputs": {"x": "negated"}, "outputs": {"out": "sizes"}},
            {"op": "reshape", "inputs": {"x": "x"}, "attrs": {"shape": {"value": "sizes"}}, "outputs": {"out": "y"}},
        ],
        "outputs": ["y"],
    }
    contract = Contract(http)
    contract.check(http.put("/v1/programs/open-rank", json=program).raise_for_status(), "/v1/programs/{name}")
    contract.check(described := http.get("/v2/models/open-rank"), "/v2/models/{name}")
    assert described.json()["outputs"][0]["shape"] == [-1]
    given = [X | {"data": [5, 6]}, {"name": "negated", "datatype": "INT64", "shape": [3], "data": [-1, -2, -1]}]
    reply = http.post("/v2/models/open-rank/infer", json={"inputs": given})
    assert reply.json()["outputs"] == [{"name": "y", "datatype": "INT32", "shape": [1, 2, 1], "data": [5, 6]}]


def test_without_a_store_an_operator_answers_to_the_name_that_no_program_can_hide(start_server):
    server = start_server()
    shutil.rmtree(server.store)
    server.store.touch()
    request = {"inputs": [X | {"data": [1, 2]}]}
    with connect(server.url) as http:
        problem(http.post("/v2/models/neg/infer", json=request), 503, "store_unavailable")
        assert http.post("/v2/models/tensorpost.neg/infer", json=request).json()["outputs"][0]["data"] == [-1, -2]


@pytest.mark.installs
@pytest.mark.parametrize("requirement", ["kserve==0.21.0", "mlserver==1.7.1"])
def test_a_client_with_pins_of_its_own_drives_the_server(http, server_url, tmp_path, requirement):
    uv, python = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "bin" / "python"
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, requirement], check=True)
    http.put("/v1/programs/for-clients", json=PROGRAM).raise_for_status()
    script = Path(__file__).with_name(f"by_{requirement.partition('=')[0]}.py")
    subprocess.run([python, "-I", script, server_url, "for-clients"], check=True, timeout=120)


@pytest.fixture
def triton(server_url):
    import tritonclient.http

    with tritonclient.http.InferenceServerClient(server_url.removeprefix("http://")) as client:
        yield client


def inputs(binary=True, **arrays):
    from tritonclient.http import InferInput
    from tritonclient.utils import np_to_triton_dtype

    return [
        InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)
        for name, array in arrays.items()
    ]


@pytest.mark.peers
def test_tritonclient_reads_health_and_metadata(triton):
    assert triton.is_server_live() and triton.is_server_ready() and triton.is_model_ready("add", "1")
    assert not triton.is_model_ready("nothing")
    assert {"binary_tensor_data", "parameters"} <= set(triton.get_server_metadata()["extensions"])
    for model in triton.get_model_repository_index():
        assert triton.get_model_metadata(model["name"])["outputs"]
    assert triton.get_model_metadata("concat")["inputs"] == [{"name": "x.0", "datatype": "FP32", "shape": [-1]}]
    assert triton.get_model_config("add")["input"][0]["data_type"] == "TYPE_FP32"


@pytest.mark.peers
@pytest.mark.parametrize("shape", [(), (2, 0), (3, 7001)])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", ml_dtypes.bfloat16, "int8", "uint64", "bool"])
def test_tritonclient_sends_json_and_binary(triton, dtype, shape):
    from tritonclient.http import InferRequestedOutput

    rng = np.random.default_rng(0)
    x, y = (np.asarray(rng.integers(0, 100, shape)).astype(dtype) for _ in range(2))
    if x.size and dtype in ("float64", "float32", "float16"):
        x.flat[0], y.flat[-1] = np.nan, -np.inf
    mask = np.asarray(rng.random(shape) < 0.5)
    for binary in [True] if dtype is ml_dtypes.bfloat16 else [True, False]:
        given = inputs(condition=mask) + inputs(binary, x1=x, x2=y)
        got = triton.infer("select_v2", given, outputs=[InferRequestedOutput("y", binary)]).as_numpy("y")
        assert (got.dtype, got.shape) == (x.dtype, shape)
        np.testing.assert_array_equal(got.astype(np.float64), np.where(mask, x, y).astype(np.float64))


@pytest.mark.peers
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_tritonclient_sends_attributes_and_lists(triton, compression):
    from tritonclient.http import InferRequestedOutput

    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    options = {"request_compression_algorithm": compression, "response_compression_algorithm": compression}
    for dim in ([0, 2], "[0, 2]"):
        reply = triton.infer("paddle.reduce_sum", inputs(X=x), parameters={"dim": dim}, timeout=5, **options)
        assert np.array_equal(reply.as_numpy("out"), x.sum((0, 2)))
    joined = triton.infer("concat", inputs(**{"x.1": -x, "x.0": x}), parameters={"backend": "numpy"}, **options)
    assert np.array_equal(joined.as_numpy("out"), np.concatenate([x, -x]))
    mixed = [InferRequestedOutput("out.1", False), InferRequestedOutput("Out.0")]
    for wanted, first in ((None, "out.0"), (mixed, "Out.0")):
        halves = triton.infer("split", inputs(x=x), outputs=wanted, parameters={"num": 2}, **options)
        assert np.array_equal(halves.as_numpy(first), x[:1]) and np.array_equal(halves.as_numpy("out.1"), x[1:])


@pytest.mark.peers
def test_tritonclient_runs_a_program_that_hides_an_operator(triton, http, server_url):
    import tritonclient.http.aio

    async def infer():
        async with tritonclient.http.aio.InferenceServerClient(server_url.removeprefix("http://")) as client:
            return await client.infer("cos", inputs(False, x=x, w=x))

    x = np.array([2, 3], np.float32)
    http.put("/v1/programs/cos", json=PROGRAM)
    try:
        assert triton.get_model_metadata("cos")["outputs"][0] == {"name": "product", "datatype": "FP32", "shape": [-1]}
        assert asyncio.run(infer()).as_numpy("product").tolist() == [4, 9]
    finally:
        http.delete("/v1/programs/cos")


@pytest.mark.peers
def test_tritonclient_shows_our_errors(triton):
    from tritonclient.utils import InferenceServerException

    with pytest.raises(InferenceServerException, match=r"\[422\].*must share a dtype"):
        triton.infer("add", inputs(x=np.ones(2, np.int8), y=np.ones(2, np.int16)))
    with pytest.raises(InferenceServerException, match=r"\[404\].*Did you mean 'add'"):
        triton.get_model_metadata("addd")
