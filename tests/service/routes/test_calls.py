import asyncio
import base64
import gzip
import json
import zlib

import httpx
import msgpack
import numpy as np
import pytest

from tensorpost_service.app import create_app
from tensorpost_service.settings import Settings
from tests.service import ADD, call, output, problem

JSON, MSGPACK = "application/json", "application/msgpack"
LARGE = np.arange(1_500_001, dtype=np.float32)


@pytest.mark.parametrize(
    ("encode", "content_type", "accept", "replied"),
    [
        (json.dumps, None, "*/*", JSON),
        (json.dumps, "application/x-www-form-urlencoded", MSGPACK, MSGPACK),
        (json.dumps, "Application/JSON; charset=utf-8", "text/html", JSON),
        (json.dumps, JSON, f"{JSON};q=0.5, application/vnd.msgpack", MSGPACK),
        (json.dumps, JSON, f"{MSGPACK};q=0", JSON),
        (msgpack.packb, None, "*/*", MSGPACK),
        (msgpack.packb, "application/x-msgpack", f"{JSON}, */*", JSON),
        (msgpack.packb, "application/octet-stream", f"{JSON}, {MSGPACK}", MSGPACK),
    ],
)
def test_the_reply_follows_accept_and_else_the_request(http, encode, content_type, accept, replied):
    headers = {"accept": accept} | ({"content-type": content_type} if content_type else {})
    reply = http.post("/v1/ops/add", content=encode(ADD), headers=headers)
    assert reply.headers["content-type"] == replied and output(reply).tolist() == [4, 6]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_json_as_people_type_it(http, encoding):
    text = '\r\n{"Inputs": {"X": {"DType": "FP32", "shape": [2.0], "data": [1e3, NaN]},\r\n"y": [1, 2]}}\r\n'
    reply = http.post("/v1/ops/ELEWISE_ADD", content=text.encode(encoding))
    assert reply.json() == {
        "outputs": {"out": {"dtype": "float32", "shape": [2], "data": [1001, "NaN"]}},
        "backend": "numpy",
    }


def test_base64_in_a_reply(http):
    data = http.post("/v1/ops/add?data=base64", json=ADD).json()["outputs"]["out"]["data"]
    assert base64.b64decode(data) == np.array([4, 6], np.int64).tobytes()


@pytest.mark.parametrize("accept", [JSON, MSGPACK])
@pytest.mark.parametrize("way", ["whole", "chunked", "gzip", "deflate"])
def test_a_large_body_arrives_however_it_is_sent(http, way, accept):
    x = LARGE if accept == MSGPACK else LARGE[:50_000]
    body, headers = call(x=x, y=x[::-1]), {"accept": accept}
    if way == "chunked":
        body = iter([body[:1], body[1:70_000], body[70_000:]])
    elif way != "whole":
        body, headers["content-encoding"] = (gzip if way == "gzip" else zlib).compress(body, 1), way
    assert (output(http.post("/v1/ops/add", content=body, headers=headers)) == x[-1]).all()
    assert http.get("/healthz").status_code == 200


@pytest.mark.parametrize(
    ("body", "status", "field", "hint"),
    [
        (b"", 400, None, "empty"),
        (b"{'inputs': 1}", 400, None, "double quotes"),
        (call(x=np.full(4, 10, np.int32)).replace(b"\n", b""), 400, None, "--data-binary"),
        (b"[" * 100_000, 400, None, "too deep"),
        (b"[1, 2]", 422, None, "must be a map"),
        (b'{"input": {}}', 422, "input", "Did you mean 'inputs'"),
        (b'{"inputs": {"x": [1, null], "y": 1}}', 422, "inputs.x", "JavaScript"),
        (b'{"inputs": {"x": {"0": 1}, "y": 1}}', 422, "inputs.x", "typed array"),
        (b'{"inputs": {"x": 1, "y": 1}, "backend": "tpu"}', 422, "backend", "no back end"),
        (b'{"inputs": {"\\ud800": 1}}', 422, None, "surrogate"),
    ],
    ids=range(10),
)
def test_a_bad_body_is_explained(http, body, status, field, hint):
    document = problem(http.post("/v1/ops/add", content=body, headers={"accept": MSGPACK}), status)
    assert document.get("field") == field and hint in document["detail"]


def test_bad_compression_is_explained(http):
    packed = gzip.compress(json.dumps(ADD).encode())
    for body in (b"plain", packed[:-9], packed + b"more"):
        problem(http.post("/v1/ops/add", content=body, headers={"content-encoding": "gzip"}), 400)
    problem(http.post("/v1/ops/add", content=packed, headers={"content-encoding": "br"}), 415)


def test_wrong_routes_and_methods_are_problems(http):
    assert "'add'" in problem(http.post("/v1/ops/addd", json=ADD), 404, "unknown_operator")["detail"]
    assert "/v1/runtime" in problem(http.get("/v1/runtim"), 404, "unknown_route")["detail"]
    problem(http.get("/docs/static/absent.js"), 404, "unknown_route")
    problem(http.post("/docs"), 405)
    problem(reply := http.delete("/v1/ops/add"), 405)
    assert reply.headers["allow"] == "GET, POST"
    assert http.head("/healthz").status_code == 200


def test_metadata_and_inference(http):
    names = [op["name"] for op in http.get("/v1/ops").json()["ops"]]
    for name in names:
        described = http.get(f"/v1/ops/{name}").json()
        assert described["name"] == name and described["signatures"] and described["kernels"]
    spec = {"dtype": "float32", "shape": ["n", 3]}
    inferred = http.post("/v1/ops/add/infer", json={"inputs": {"x": spec, "y": 1}, "backend": "numpy"}).json()
    assert inferred == {"outputs": {"out": spec}, "backend": "numpy", "rejected": {}}


def test_a_reply_has_an_id_and_its_timing(http):
    reply = http.post("/v1/ops/add", json=ADD, headers={"x-request-id": "mine-1"})
    assert reply.headers["x-request-id"] == "mine-1"
    assert [part.split(";")[0] for part in reply.headers["server-timing"].split(", ")] == [
        "receive",
        "check",
        "run",
        "total",
    ]
    assert len({http.get("/nowhere").headers["x-request-id"] for _ in range(3)}) == 3


def test_the_app_runs_under_any_asgi_server(tmp_path):
    transport = httpx.ASGITransport(create_app(Settings(store=str(tmp_path))))

    async def post():
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            problem(await client.post("/v1/ops/nothing", json=ADD), 404)
            return await client.post("/v1/ops/add", content=call(x=LARGE, y=LARGE))

    for _ in range(2):  # on two event loops
        assert np.array_equal(output(asyncio.run(post())), 2 * LARGE)


def test_cases_pass_their_own_verdicts_and_a_wrong_candidate_fails(http):
    reply = http.get("/v1/ops/mul/cases?count=6&dtype=float16&errors=false&vary=", headers={"accept": MSGPACK})
    cases = msgpack.unpackb(reply.content)
    assert len(cases) == 6
    for case in cases:
        body = msgpack.packb({"inputs": case["inputs"], "attrs": case["attrs"], "candidate": case["outputs"]})
        assert msgpack.unpackb(http.post("/v1/ops/mul/verify", content=body).content)["passed"]
    http.put("/v1/tensors/candidate", json=[4, 7])
    verdict = http.post("/v1/ops/add/verify", json=ADD | {"candidate": {"out": {"ref": "candidate"}}}).json()
    assert not verdict["passed"] and verdict["outputs"]["out"]["mismatches"] == 1
    problem(http.get("/v1/ops/add/cases?count=1000&shape=4096,4096"), 413)
