import contextlib
import json
from http.client import HTTPResponse

import msgpack
import numpy as np
import pytest

from tensorpost_tensors.values import read_tensor
from tests.service import head, metric, output, problem, raw, wait_for
from tests.service.routes.running import answer, busy, floats, node, pack, put, run

RANDOM = np.random.default_rng(0)
EMBED = {
    "placeholders": {"tokens": {"dtype": "int64", "shape": ["batch", "length"]}, "scale": floats()},
    "constants": {
        name: RANDOM.standard_normal(shape, np.float32) for name, shape in {"t": (50, 768), "w": (768, 768)}.items()
    },
    "nodes": [
        node("gather", "rows", x="t", index="tokens"),
        node("matmul", "mixed", x="rows", y="w"),
        node("mul", "y", x="mixed", y="scale"),
        node("transpose", "by_time", {"perm": [1, 0, 2]}, x="y"),
    ],
    "outputs": ["y", "by_time"],
}


def inputs(rows=1, length=8, scale=1):
    return {"tokens": RANDOM.integers(50, size=(rows, length)), "scale": np.array(scale, np.float32)}


@pytest.fixture(scope="module")
def server(small):
    put(small.http, "embed", EMBED, batch="batch", warm="length=8")
    return small


def queued(server, bodies, path="/v1/programs/embed/run", leaving=()):
    """The status and body of each call, all of which waited at the same time, and the calls and batches that joined."""

    def counts():
        return np.array([metric(server.http, name) for name in ("batched_calls_total", "batches_total")])

    before = counts()
    with contextlib.ExitStack() as stack:
        with busy(server):
            connections = []
            for body in bodies:
                connections.append(stack.enter_context(raw(server, head(path, len(body)) + body)))
                if len(connections) <= 2 or len(connections) == len(bodies):
                    wait_for(lambda: metric(server.http, "queue_length", lane="large") == len(connections))
            for index in leaving:
                connections.pop(index).close()
            wait_for(lambda: metric(server.http, "queue_length", lane="large") == len(connections))
        replies = []
        for connection in connections:
            with HTTPResponse(connection) as reply:
                reply.begin()
                replies.append((reply.status, reply.read()))
    wait_for(lambda: metric(server.http, "memory_reserved_bytes") == 0)
    return replies, (counts() - before).tolist()


def assert_as_alone(server, calls, replies, name="embed"):
    for call, (status, body) in zip(calls, replies, strict=True):
        alone = run(server.http, name, inputs=call)
        assert status == alone.status_code
        for key, tensor in msgpack.unpackb(body)["outputs"].items() if status == 200 else ():
            np.testing.assert_array_equal(read_tensor(tensor, key), output(alone, key), strict=True)


def test_waiting_calls_that_are_alike_run_together_and_give_the_same_bits(server):
    calls = [inputs(), inputs(3), inputs(length=9), inputs(2), inputs(scale=2), inputs(8, length=9)]
    replies, joined = queued(server, [pack({"inputs": call}) for call in calls])
    assert joined == [5, 2]
    assert_as_alone(server, calls, replies)


def test_a_bad_input_fails_only_its_own_call(server):
    calls = [inputs(), inputs() | {"tokens": np.full((1, 8), 50)}, inputs()]
    replies, _ = queued(server, [pack({"inputs": call}) for call in calls])
    assert [status for status, _ in replies] == [200, 422, 200]
    assert_as_alone(server, calls, replies)


def test_callers_who_leave_do_not_touch_the_others(server):
    calls = [inputs() for _ in range(5)]
    replies, joined = queued(server, [pack({"inputs": call}) for call in calls], leaving=[2, 0])
    assert joined == [3, 1]
    assert_as_alone(server, [calls[1], *calls[3:]], replies)


def test_calls_under_v2_run_together(server):
    calls = [inputs() for _ in range(3)]
    documents = [
        [
            {"name": "tokens", "datatype": "INT64", "shape": [1, 8], "data": call["tokens"].tolist()},
            {"name": "scale", "datatype": "FP32", "shape": [], "data": [1]},
        ]
        for call in calls
    ]
    bodies = [json.dumps({"inputs": each, "outputs": [{"name": "y"}]}).encode() for each in documents]
    replies, joined = queued(server, bodies, "/v2/models/embed/infer")
    assert joined == [3, 1]
    for call, (_, body) in zip(calls, replies, strict=True):
        alone = output(run(server.http, "embed", inputs=call), "y")
        assert np.array_equal(np.float32(json.loads(body)["outputs"][0]["data"]), alone.ravel())


def test_an_output_whose_rows_cannot_be_told_apart_makes_calls_run_alone(server):
    flat = EMBED | {
        "nodes": [*EMBED["nodes"], node("reshape", "flat", {"shape": [-1]}, x="by_time")],
        "outputs": ["flat"],
    }
    put(server.http, "flat", flat, batch="batch", warm="length=8")
    calls = [inputs(), inputs()]
    replies, joined = queued(server, [pack({"inputs": call}) for call in calls], "/v1/programs/flat/run")
    assert joined == [0, 0]
    assert_as_alone(server, calls, replies, "flat")


def test_a_burst_of_small_calls_is_served_whole(server):
    replies, joined = queued(server, [pack({"inputs": inputs(), "outputs": ["y"]})] * 200)
    assert {status for status, _ in replies} == {200} and joined == [200, 4]


def test_a_lone_call_runs_at_once(server):
    before = metric(server.http, "batches_total")
    assert answer(run(server.http, "embed", inputs=inputs()))["outputs"]["y"]["shape"] == [1, 8, 768]
    assert metric(server.http, "batches_total") == before


@pytest.mark.parametrize(
    ("batch", "last", "hint"),
    [("bacth", None, "'batch'"), ("batch", node("reduce_sum", "z", {"dim": [0]}, x="y"), "exactly once")],
)
def test_a_dimension_that_cannot_be_batched_is_refused(http, batch, last, hint):
    program = EMBED | ({"nodes": [*EMBED["nodes"], last], "outputs": ["z"]} if last else {})
    refusal = problem(http.put("/v1/programs/unbatched", content=pack(program), params={"batch": batch}), 422)
    assert refusal["field"] == "batch" and hint in refusal["detail"]
    problem(http.get("/v1/programs/unbatched"), 404)


def test_a_put_warns_of_a_node_that_mixes_rows(http):
    nodes = [node("reduce_max", "peak", {"reduce_all": True}, x="y"), node("realdiv", "z", x="y", y="peak")]
    scaled = EMBED | {"nodes": EMBED["nodes"] + nodes, "outputs": ["z"]}
    [warning] = put(http, "scaled", scaled, batch="batch")["warnings"]
    assert "nodes[4] (reduce_max)" in warning
    assert put(http, "scaled", scaled)["warnings"] == put(http, "scaled", EMBED, batch="batch")["warnings"] == []


def test_a_node_too_small_to_compile_for_alone_gives_the_same_bits_in_a_batch(server):
    placeholders = EMBED["placeholders"] | {"few": floats("batch", 2000)}
    program = EMBED | {"placeholders": placeholders, "nodes": [node("softmax", "odds", x="few"), *EMBED["nodes"]]}
    put(server.http, "uneven", program | {"outputs": ["y", "odds"]}, batch="batch")
    calls = [inputs() | {"few": RANDOM.standard_normal((1, 2000), np.float32)} for _ in range(24)]
    replies, joined = queued(server, [pack({"inputs": call}) for call in calls], "/v1/programs/uneven/run")
    assert joined == [24, 1]
    assert_as_alone(server, calls, replies, "uneven")
