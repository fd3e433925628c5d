import gzip
import json
import urllib.error
import urllib.request

import msgpack
import numpy as np
import pytest

from tests.service import ADD, call, connect, head, metric, outer_sum, output, problem, raw, wait_for

MIB = 2**20


def test_limits_show_in_the_runtime(strict, http):
    limits = strict.http.get("/v1/runtime").json()["limits"]
    assert {"max_body": 40 * MIB, "max_json": 65536, "max_work": 1e9, "max_memory": 96 * MIB}.items() <= limits.items()
    defaults = {"max_body": 2**30, "max_result": 2**30, "max_json": 32 * MIB, "max_work": 4e12, "max_store": 2**36}
    assert defaults.items() <= http.get("/v1/runtime").json()["limits"].items()


@pytest.mark.parametrize(
    ("start", "code"),
    [
        (head("/v1/ops/add", 41 * MIB, extra="expect: 100-continue\r\n"), b"body_limit"),
        (head("/v1/ops/add", MIB, extra="content-type: application/json\r\n"), b"json_limit"),
        (head("/v1/ops/add", MIB) + b"{", b"json_limit"),
    ],
)
def test_an_announced_body_is_refused_before_it_is_sent(strict, start, code):
    with raw(strict, start) as connection, connection.makefile("rb") as stream:
        assert b" 413 " in stream.readline() and code in stream.read()


def test_unannounced_and_inflating_bodies_are_counted(strict):
    post = strict.http.post
    assert "msgpack" in problem(post("/v1/ops/add", content=iter([b"[", b"1," * MIB])), 413, "json_limit")["detail"]
    problem(post("/v1/ops/add", content=iter([b"\x80", *[bytes(MIB)] * 41])), 413, "body_limit")
    for start, code in ((b"\x80", "body_limit"), (b"{", "json_limit")):
        bomb = gzip.compress(start + bytes(41 * MIB), 1)
        problem(post("/v1/ops/add", content=bomb, headers={"content-encoding": "gzip"}), 413, code)


def test_urllib_gets_the_refusal_and_no_reset(strict):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{strict.url}/v1/ops/add", bytes(41 * MIB))
    assert json.load(refusal.value)["code"] == "body_limit"


def test_structure_is_bounded_but_lists_of_numbers_pass(strict, http):
    problem(strict.http.post("/v1/ops/add", content=b"\xdd\x01\0\0\0" + b"\x90" * 2**24), 413, "structure_limit")
    body = msgpack.packb({"inputs": {"x": list(range(100_000)), "y": 1}})
    assert output(http.post("/v1/ops/add", content=body))[-1] == 100_000


def test_a_call_is_refused_by_its_cost(strict):
    post = strict.http.post
    problem(post("/v1/ops/add", content=outer_sum(200_000)), 413, "result_limit")
    square = np.ones((1024, 1024), np.float32)
    problem(post("/v1/ops/matmul", content=call(x=square, y=square)), 413, "work_limit")
    x = np.ones(10_000_000, np.float32)
    problem(post("/v1/ops/neg", content=call(x=x)), 413, "memory_limit")


def test_a_full_memory_sheds_large_calls_and_keeps_small_ones(start_server):
    server = start_server("--max-memory", "96MiB")
    large = call(x=np.ones(4 * MIB, np.float32))
    with connect(server.url) as http:
        with raw(server, head("/v1/ops/add", 70 * MIB) + b"\x81"):
            wait_for(lambda: metric(http, "memory_reserved_bytes") == 70 * MIB)
            problem(refused := http.post("/v1/ops/neg", content=large), 503, "overloaded")
            assert refused.headers["retry-after"] == "1"
            assert output(http.post("/v1/ops/add", json=ADD)).tolist() == [4, 6]
        wait_for(lambda: metric(http, "memory_reserved_bytes") == 0)
        assert (output(http.post("/v1/ops/neg", content=large)) == -1).all()
