import threading

import msgpack
import numpy as np
import pytest

from tests.service import PROGRAM, connect, metric, output, problem
from tests.service.routes.contract import Contract
from tests.service.routes.running import answer, at_once, floats, layer, node, pack, put, run

PAIR = {
    "placeholders": {"x": floats("n")},
    "constants": {"a": np.float32([1]), "b": np.float32([1])},
    "nodes": [node("mul", "scaled", x="x", y="a"), node("add", "y", x="scaled", y="b")],
    "outputs": ["y"],
}


def patch(http, name, headers=None, **constants):
    return http.patch(f"/v1/programs/{name}", content=pack({"constants": constants}), headers=headers)


def test_the_list_filters_and_refuses_what_it_does_not_know(http):
    versions = {name: put(http, name, PROGRAM)["version"] for name in ("listed.a", "listed.b", "listedc")}
    page = http.get("/v1/programs?prefix=listed.").json()["programs"]
    assert {entry["name"]: entry["version"] for entry in page} == {name: versions[name] for name in [*versions][:2]}
    assert all(entry["bytes"] > 100 and entry["modified"].endswith("Z") for entry in page)
    assert http.get("/v1/programs?prefix=listed.&limit=1").json()["next"] == "listed.a"
    assert "prefix" in problem(http.get("/v1/programs?prefx=listed."), 422)["detail"]


def test_replies_carry_the_version_and_conditions_hold(http):
    first = put(http, "versioned", PAIR)["version"]
    url, stale = "/v1/programs/versioned", {"if-match": f'"{first}"'}
    problem(http.put(url, content=pack(PAIR), headers={"if-none-match": "*"}), 412)
    assert answer(run(http, "versioned", stale, inputs={"x": [1]}))["version"] == first
    assert http.get(url, headers={"if-none-match": f'"{first}"'}).status_code == 304

    second = answer(http.put(url, content=pack(PAIR), headers=stale))["version"]
    assert second != first and http.get(url).headers["etag"] == f'"{second}"'
    for method, path in (("PUT", ""), ("DELETE", ""), ("GET", ""), ("GET", "/document")):
        problem(http.request(method, url + path, content=pack(PAIR) if method == "PUT" else None, headers=stale), 412)
    problem(patch(http, "versioned", stale, a=[2]), 412)
    problem(run(http, "versioned", stale, inputs={"x": [1]}), 412)
    assert http.get(url).json()["version"] == second


@pytest.mark.parametrize("accept", ["application/json", "application/msgpack"])
def test_a_program_is_fetched_back_and_put_again(http, accept):
    version = put(http, "fetched", PAIR | {"constants": {"a": np.float32([0.1]), "b": 3}}, batch="n")["version"]
    fetched = http.get("/v1/programs/fetched/document", headers={"accept": accept})
    assert fetched.headers["etag"] == f'"{version}"'
    http.put("/v1/programs/refetched", content=fetched.content).raise_for_status()
    assert output(run(http, "refetched", inputs={"x": [1]}), "y") == np.float32(0.1) + np.float32(3)


def test_constants_are_replaced_together_or_not_at_all(http):
    put(http, "patched", PAIR, batch="n")
    http.put("/v1/tensors/patched.b", content=pack(np.float32([5])))
    assert answer(patch(http, "patched", a=[2], b={"ref": "patched.b"}))["batch"] == "n"
    for fault in ({"b": [1, 2]}, {"b": np.float64([1])}, {"c": [1]}):
        assert problem(patch(http, "patched", a=[7], **fault), 422)["field"] == f"constants.{min(fault)}"
    problem(patch(http, "patched"), 422)
    problem(patch(http, "never.put", a=[1]), 404, "unknown_program")
    assert output(run(http, "patched", inputs={"x": [10]}), "y") == 25


def test_changes_made_at_once_are_all_kept(http):
    names = [f"c{index}" for index in range(6)]
    put(http, "shared", {"constants": dict.fromkeys(names, np.float32([0])), "outputs": names})
    for reply in at_once([lambda name=name: patch(http, "shared", **{name: [1]}) for name in names]):
        answer(reply)
    assert [output(run(http, "shared", inputs={}), name).item() for name in names] == [1] * 6


def test_replacing_under_load_fails_no_call_and_mixes_no_weights(server_url, http):
    values, done = {put(http, "hot", PAIR)["version"]: 1}, threading.Event()

    def replace():
        try:
            for value in range(2, 14):
                constants = {"a": np.float32([value]), "b": np.float32([value])}
                reply = put(http, "hot", PAIR | {"constants": constants}) if value % 2 else None
                values[(reply or answer(patch(http, "hot", **constants)))["version"]] = value
        finally:
            done.set()
        return []

    def call():
        with connect(server_url) as own:
            return [run(own, "hot", inputs={"x": [100]}) for _ in iter(done.is_set, True)]

    replies = [reply for replies in at_once([call, call, call, replace]) for reply in replies]
    assert all(output(reply, "y") == 101 * values[answer(reply)["version"]] for reply in replies)
    assert len({answer(reply)["version"] for reply in replies}) > 1


def test_a_put_warms_its_program_at_the_sizes_given(small):
    http = small.http
    put(http, "warmed", layer(np.ones((64, 48), np.float32)), warm="n=3;n=40")
    assert metric(http, "program_loads_total", program="warmed") == 1
    for rows, planned in ((3, 0), (40, 0), (41, 1)):
        before = metric(http, "plan_cache_lookups_total", result="miss")
        answer(run(http, "warmed", inputs={"x": np.ones((rows, 64), np.float32)}))
        assert metric(http, "plan_cache_lookups_total", result="miss") - before == planned


@pytest.mark.parametrize(("warm", "status"), [("m=3", 422), ("n", 422), ("n=-1", 422), ("n=99999999999", 413)])
def test_sizes_that_cannot_be_warmed_store_nothing(http, warm, status):
    problem(http.put("/v1/programs/cold", content=pack(PAIR), params={"warm": warm}), status)
    problem(http.get("/v1/programs/cold"), 404)


def test_a_run_gives_inner_values_and_a_profile(http):
    put(http, "profiled", PAIR | {"constants": {"a": 3, "b": 1}})
    assert output(run(http, "profiled", inputs={"x": [2]}, outputs=["scaled"]), "scaled") == 6
    reply = http.post("/v1/programs/profiled/run", json={"inputs": {"x": [2]}, "profile": True})
    Contract(http).check(reply, "/v1/programs/{name}/run")
    steps = reply.json()["profile"]["steps"]
    assert [op for step in steps for op in step["ops"]] == ["mul", "add"] and all(step["ms"] > 0 for step in steps)
    assert "profile" not in answer(run(http, "profiled", inputs={"x": [2]}, profile=False))
    assert problem(run(http, "profiled", inputs={"x": [2]}, profile="yes"), 422)["field"] == "profile"


def test_metrics_tell_stored_programs_apart(small):
    put(small.http, "counted", PAIR)
    for name in ("counted", "counted", "absent"):
        run(small.http, name, inputs={"x": [1]})
    assert metric(small.http, "calls_total", program="counted", route="/v1/programs/{name}/run") == 2
    assert metric(small.http, "calls_total", program="absent") == 0


def test_a_further_stage_is_admitted_in_its_turn(strict):
    program = {
        "placeholders": {"x": {"dtype": "int64", "shape": [4096]}},
        "nodes": [
            node("reduce_sum", "count", {"dim": [0], "keep_dim": True}, x="x"),
            node("expand", "y", {"shape": {"value": "count"}}, x="count"),
        ],
        "outputs": ["y"],
    }
    replies = [
        strict.http.post("/v1/run", content=pack({"program": program, "inputs": {"x": np.full(4096, each)}}))
        for each in (1, 2**20)
    ]
    assert msgpack.unpackb(replies[0].content)["outputs"]["y"]["shape"] == [4096]
    problem(replies[1], 413, "result_limit")
