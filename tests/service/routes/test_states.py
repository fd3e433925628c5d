import numpy as np
import pytest

from tests.service import connect, metric, output, problem, wait_for
from tests.service.routes.running import MIB, answer, at_once, floats, node, pack, put, run

SUMS = {
    "placeholders": {"x": floats("new"), "past": floats("old")},
    "nodes": [node("concat", "present", x=["past", "x"]), node("reduce_sum", "total", x="present")],
    "outputs": ["total", "present"],
}
CARRY = {"present": "past"}


def start(http, name="sums", x=(1,)):
    return answer(run(http, name, inputs={"x": np.float32(x), "past": np.float32([])}, carry=CARRY))["state"]


def step(http, token, x=(1,), name="sums", **options):
    return run(http, name, inputs={"x": np.float32(x)}, state=token, **{"carry": CARRY} | options)


@pytest.fixture(scope="module", autouse=True)
def sums(http):
    put(http, "sums", SUMS)


def test_a_state_is_carried_left_out_of_replies_and_used_once(http):
    tokens = [start(http)]
    for value, total in ((2, 3), (4, 7)):
        reply = step(http, tokens[-1], [value], outputs=["total"] if value == 2 else None)
        assert output(reply, "total") == total and list(answer(reply)["outputs"]) == ["total"]
        tokens.append(answer(reply)["state"])
    last = step(http, tokens[-1], [8], carry=None)
    assert output(last, "present").tolist() == [1, 2, 4, 8] and "state" not in answer(last)
    for token in (*tokens, "", "nonsense", "0" * 48, tokens[0][:16] + "0" * 32):
        assert problem(step(http, token), 404, "unknown_state")["field"] == "state"


def test_of_several_calls_with_one_token_one_runs(http):
    token = start(http)
    assert sorted(reply.status_code for reply in at_once([lambda: step(http, token)] * 6)) == [200] + [404] * 5


@pytest.mark.parametrize(
    ("fault", "field"),
    [
        ({"inputs": {"x": [[1]]}}, "inputs.x"),
        ({"inputs": {"x": [1], "past": [1]}}, "inputs.past"),
        ({"carry": {"present": "pas"}}, "carry.present"),
        ({"carry": {"present": 1}}, "carry.present"),
        ({"carry": {"present": "past", "total": "past"}}, "carry.total"),
        ({"carry": {"absent": "past"}}, "outputs"),
        ({"carry": ["present"]}, "carry"),
        ({"state": 7}, "state"),
    ],
)
def test_a_refused_run_leaves_its_token_usable(http, fault, field):
    token = start(http)
    assert problem(run(http, "sums", **{"inputs": {"x": [1]}, "state": token} | fault), 422)["field"] == field
    assert output(step(http, token), "total") == 2


def test_an_output_that_its_placeholder_cannot_take_is_refused_at_once(http):
    program = SUMS | {"nodes": [node("less", "present", x="x", y="x")], "outputs": ["present"]}
    reply = http.post("/v1/run", json={"program": program, "inputs": {"x": [1]}, "carry": CARRY})
    assert problem(reply, 422)["field"] == "carry.present"


def test_a_state_belongs_to_one_version_of_one_program(http):
    put(http, "other.sums", SUMS)
    token = start(http, "other.sums")
    problem(step(http, token), 404, "unknown_state")
    token = answer(step(http, token, name="other.sums"))["state"]
    put(http, "other.sums", SUMS)
    assert "replaced" in problem(step(http, token, name="other.sums"), 404, "unknown_state")["detail"]


def test_a_program_that_is_sent_along_can_carry_too(http):
    first = {"program": SUMS, "inputs": {"x": [1], "past": [2]}, "carry": CARRY}
    token = answer(http.post("/v1/run", content=pack(first)))["state"]
    assert output(http.post("/v1/run", json={"program": SUMS, "inputs": {"x": [4]}, "state": token}), "total") == 7


def test_a_sequence_goes_on_in_any_worker(pair):
    first, second = pair.workers.values()
    put(first, "sums", SUMS)
    token = start(first, x=np.ones(MIB))
    for count, http in enumerate([second, second, first, second], 1):
        problem(step(http, token, [[1]]), 422)
        reply = step(http, used := token)
        assert output(reply, "total") == MIB + count
        token = answer(reply)["state"]
        for each in (first, second):
            problem(step(each, used), 404, "unknown_state")
    assert first.delete(f"/v1/states/{token}").status_code == 204
    problem(step(second, token), 404, "unknown_state")
    wait_for(lambda: metric(first, "states") == metric(first, "state_bytes") == 0)


def test_abandoned_states_keep_to_the_budget_and_the_oldest_go_first(small):
    http = small.http
    put(http, "sums", SUMS)
    tokens = [start(http, x=np.ones(MIB)) for _ in range(24)]
    assert 56 * MIB < metric(http, "state_bytes") <= 64 * MIB
    problem(step(http, tokens[0]), 404, "unknown_state")
    assert output(step(http, tokens[-1], carry=None, outputs=["total"]), "total") == MIB + 1
    for token in tokens:
        http.delete(f"/v1/states/{token}")
    assert metric(http, "state_bytes") == 0


def test_a_small_part_of_a_large_input_is_kept_without_the_rest(small):
    tail = {"op": "slice", "inputs": {"input": "x"}, "attrs": {"axes": [0], "starts": [0], "ends": [4]}}
    put(small.http, "tail", SUMS | {"nodes": [tail | {"outputs": {"out": "present"}}], "outputs": ["present"]})
    token = start(small.http, "tail", np.ones(MIB))
    assert 0 < metric(small.http, "state_bytes") < 8192
    small.http.delete(f"/v1/states/{token}")


def test_a_state_expires(start_server):
    with connect(start_server("--state-timeout", 0.05).url) as http:
        put(http, "sums", SUMS)
        token = start(http)
        wait_for(lambda: metric(http, "states_ended_total", reason="expired") == 1)
        problem(step(http, token), 404, "unknown_state")


def test_a_cache_that_grows_in_place_survives_faults_other_workers_and_the_store(pair):
    first, second = pair.workers.values()
    program = {
        "placeholders": {"x": floats(2, "new", 40), "past": floats(2, "old", 40)},
        "nodes": [node("concat", "present", x=["past", "x"]) | {"attrs": {"axis": 1}}],
        "outputs": ["present"],
    }
    put(first, "cache", program)
    whole = np.arange(2 * 530 * 40, dtype=np.float32).reshape(2, -1, 40)
    token = answer(run(first, "cache", inputs={"x": whole[:, :512], "past": whole[:, :0]}, carry=CARRY))["state"]
    for at in range(512, 529):
        http, stored = (first, second)[at // 4 % 2], {"present": "cache.copy"} if at == 518 else None
        problem(step(http, token, whole[:, at : at + 1, :3], "cache"), 422)
        token = answer(step(http, token, whole[:, at : at + 1], "cache", store=stored))["state"]
    np.testing.assert_array_equal(output(step(first, token, whole[:, 529:], "cache", carry=None), "present"), whole)
