"""Versions and housekeeping of stored tensors."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tensorpost import Client, ProgramBuilder, Ref
from tests.service import problem


def test_conditional_headers_hold(http):
    path = "/v1/tensors/versioned"
    old = http.put(path, json=[1], headers={"if-none-match": "*"}).headers["etag"]
    problem(http.put(path, json=[2], headers={"if-none-match": "*"}), 412, "precondition_failed")
    new = http.put(path, json=[3], headers={"if-match": old}).headers["etag"]
    for method in ("GET", "PUT", "DELETE"):
        problem(http.request(method, path, json=[4], headers={"if-match": old}), 412, "precondition_failed")
    got = http.get(path, headers={"if-none-match": old})
    assert got.json()["data"] == [3] and got.headers["etag"] == new != old
    for spelling in (new, new.strip('"'), f"W/{new}", f"{old}, {new}", "*"):
        unchanged = http.get(path, headers={"if-none-match": spelling})
        assert (unchanged.status_code, unchanged.content, unchanged.headers["etag"]) == (304, b"", new)
    assert http.delete(path, headers={"if-match": new}).status_code == 204
    problem(http.put(path, json=[5], headers={"if-match": new}), 412)


def test_a_prefix_lists_and_deletes(http):
    def listed(prefix):
        return [entry["ref"] for entry in http.get("/v1/tensors", params={"prefix": prefix}).json()["tensors"]]

    for name in ("tidy1.a", "tidy1.b", "tidy12.a"):
        http.put(f"/v1/tensors/{name}", json=[1])
    assert listed("tidy1.") == ["tidy1.a", "tidy1.b"]
    problem(http.delete("/v1/tensors?prefix=tidy1.", headers={"if-match": "*"}), 422)
    assert http.delete("/v1/tensors?prefix=tidy1.").status_code == 204
    assert listed("tidy") == ["tidy12.a"]


@pytest.mark.parametrize(
    "line", ["GET ?prefx=a", "GET ?name=a", "DELETE ", "DELETE ?prefix=", "DELETE ?prefix=kept&limit=1", "DELETE /"]
)
def test_a_filter_is_never_ignored(http, line):
    method, rest = line.split(" ")
    http.put("/v1/tensors/kept", json=[1])
    problem(http.request(method, f"/v1/tensors{rest}"), 422)
    assert http.get("/v1/tensors/kept").is_success


def test_steps_on_two_workers_leave_a_pair_that_one_step_wrote(start_server):
    def step(number):
        client.run_program("step", {"a": Ref("a"), "b": Ref("b"), "by": number}, store={"a2": "a", "b2": "b"})

    client, p = Client(start_server("--workers", 2).url), ProgramBuilder()
    a, b, by = (p.placeholder(name, "int64", []) for name in ("a", "b", "by"))
    client.put_program("step", p.build(a2=a + by, b2=b + by))
    client.put_tensor("a", 0), client.put_tensor("b", 0)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(step, range(200)))
    assert client.get_tensor("a") == client.get_tensor("b") > 0
