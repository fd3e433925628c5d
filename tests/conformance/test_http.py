import json

import httpx
import msgpack
import pytest

from tests import conformance

CASES = conformance.load("ascend") + conformance.load("paddle")


@pytest.fixture(scope="module")
def http(server_url):
    with httpx.Client(base_url=server_url, timeout=60) as client:
        yield client


@pytest.mark.parametrize("op", sorted({case["op"] for case in CASES}))
def test_cases_pass_over_http_in_both_encodings(http, op):
    for case in (case for case in CASES if case["op"] == op):
        body = msgpack.packb({"inputs": case["inputs"], "attrs": case["attrs"]})
        for accept, decode in (("application/msgpack", msgpack.unpackb), ("application/json", json.loads)):
            reply = http.post(f"/v1/ops/{op}", content=body, headers={"accept": accept})
            assert reply.status_code == (422 if case.get("error") else 200), (case["name"], reply.text)
            if case.get("error"):
                assert reply.json()["field"], case["name"]
            else:
                conformance.assert_passes(case, decode(reply.content)["outputs"])
