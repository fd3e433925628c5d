import msgpack
import numpy as np
import pytest

from tests.service import ADD, PROGRAM, outer_sum, output, problem, tensor


def floats(*values):
    return {"dtype": "float32", "shape": [len(values)], "data": list(values)}


def test_a_tensor_is_put_read_listed_and_deleted(http):
    array = np.arange(400_000, dtype=np.int16).reshape(2, -1)
    described = {"ref": "page.a", "dtype": "int16", "shape": [2, 200_000]}
    assert msgpack.unpackb(http.put("/v1/tensors/page.a", content=msgpack.packb(tensor(array))).content) == described
    assert http.put("/v1/tensors/page.b", json={"ref": "page.a"}).json()["shape"] == [2, 200_000]
    got = http.get("/v1/tensors/page.b", headers={"accept": "application/msgpack"})
    assert msgpack.unpackb(got.content)["data"] == array.tobytes()
    assert http.get("/v1/tensors?after=page.&limit=1").json() == {"tensors": [described], "next": "page.a"}
    assert http.delete("/v1/tensors/page.a").status_code == 204
    for method in ("GET", "DELETE"):
        problem(http.request(method, "/v1/tensors/page.a"), 404, "unknown_tensor")
    for query in ("limit=0", "limit=x", "limit=1&limit=2"):
        problem(http.get(f"/v1/tensors?{query}"), 422)


@pytest.mark.parametrize("name", [".hidden", "a%2Fb", "a%00", "a%0A", "%C3%A9", "x" * 201, ""])
def test_a_bad_name_is_refused(http, name):
    assert problem(http.put(f"/v1/tensors/{name}", json=[1]), 422)["field"] == "name"


def test_a_formatted_tensor_is_checked_before_it_is_stored(http):
    transposed = {"dtype": "int32", "shape": [2, 2], "format": "ba", "data": [1, 3, 2, 4]}
    for fault in ({"data": [1]}, {"format": "nonsense"}):
        problem(http.put("/v1/tensors/formatted", json=transposed | fault), 422)
    problem(http.get("/v1/tensors/formatted"), 404)
    http.put("/v1/tensors/formatted", json=transposed)
    reply = http.post("/v1/ops/add", json={"inputs": {"x": {"ref": "formatted"}, "y": 0}})
    assert output(reply).tolist() == [[1, 2], [3, 4]]


def test_operators_read_and_write_the_store(http):
    reply = http.post("/v1/ops/add", json=ADD | {"store": {"Out": "sum"}})
    assert reply.json()["outputs"] == {"out": {"ref": "sum", "dtype": "int64", "shape": [2]}}
    assert (
        output(http.post("/v1/ops/concat", json={"inputs": {"x": [{"ref": "sum"}, {"Ref": "sum"}]}})).tolist()
        == [4, 6] * 2
    )
    split = {"inputs": {"x": {"ref": "sum"}}, "attrs": {"num": 2}}
    assert len(http.post("/v1/ops/split", json=split | {"store": {"out": ["s0", "s1"]}}).json()["outputs"]["out"]) == 2
    assert http.get("/v1/tensors/s1").json()["data"] == [6]
    for names in ("one", ["same", "same"], ["fine", "../up"], ["fine", 1]):
        assert problem(http.post("/v1/ops/split", json=split | {"store": {"out": names}}), 422)["field"] == "store.out"
    problem(http.get("/v1/tensors/fine"), 404)


def test_a_bad_ref_names_its_field(http):
    http.put("/v1/tensors/pair", json=floats(1, 2))
    for ref, status in (({"ref": "absent"}, 404), ({"ref": "pair", "shape": [3]}, 422), ({"ref": 1}, 422)):
        assert problem(http.post("/v1/ops/neg", json={"inputs": {"x": ref}}), status)["field"].startswith("inputs.x")


def test_a_slip_in_the_query_stores_nothing(http):
    problem(http.post("/v1/ops/add?data=hex", json=ADD | {"store": {"out": "slip"}}), 422)
    problem(http.get("/v1/tensors/slip"), 404)


def test_what_cannot_fit_the_store_is_not_run(strict):
    body = msgpack.packb(msgpack.unpackb(outer_sum(1000)) | {"store": {"out": "large"}})
    problem(reply := strict.http.post("/v1/ops/add", content=body), 507)
    assert "run" not in reply.headers["server-timing"]


def test_a_program_is_put_run_replaced_and_deleted(http):
    described = http.put("/v1/programs/step", json=PROGRAM).json()
    assert described["outputs"]["total"] == {"dtype": "float32", "shape": ["n"]} and described["plan"]
    assert http.get("/v1/programs/step").json() == described
    assert "step" in [entry["name"] for entry in http.get("/v1/programs").json()["programs"]]

    http.put("/v1/tensors/weights", json=floats(1, 2))
    run = {"inputs": {"x": [10, 10], "w": {"ref": "weights"}}, "outputs": ["product"], "store": {"total": "weights"}}
    products = [output(http.post("/v1/programs/step/run", json=run), "product").tolist() for _ in range(2)]
    assert products == [[10, 20], [110, 120]]

    fixed = PROGRAM | {"placeholders": {"x": PROGRAM["placeholders"]["x"]}, "constants": {"w": {"ref": "weights"}}}
    http.put("/v1/programs/step", json=fixed).raise_for_status()
    assert output(http.post("/v1/run", json={"program": fixed, "inputs": {"x": [1, 1]}}), "total").tolist() == [22, 23]
    http.delete("/v1/tensors/weights")
    assert output(http.post("/v1/programs/step/run", json={"inputs": {"x": [0, 0]}}), "total").tolist() == [21, 22]

    assert http.delete("/v1/programs/step").status_code == 204
    problem(http.post("/v1/programs/step/run", json=run), 404, "unknown_program")


def test_a_faulty_program_or_run_stores_nothing(http):
    broken = PROGRAM | {"nodes": [PROGRAM["nodes"][0] | {"inputs": {"x": "x", "y": "absent"}}]}
    assert problem(http.put("/v1/programs/broken", json=broken), 422)["field"] == "nodes[0].inputs.y"
    problem(http.get("/v1/programs/broken"), 404)
    run = {"program": PROGRAM, "inputs": {"x": [1], "w": [1]}, "store": {"total": "never", "typo": "other"}}
    assert problem(http.post("/v1/run", json=run), 422)["field"] == "store.typo"
    problem(http.get("/v1/tensors/never"), 404)


def test_refs_cannot_multiply_a_program(strict):
    strict.http.put("/v1/tensors/block", content=msgpack.packb(tensor(np.ones(200_000, np.float32))))
    constants = {f"c{index}": {"ref": "block"} for index in range(100)}
    nodes = [{"op": "sum", "inputs": {"x": [*constants]}, "outputs": {"out": "y"}}]
    problem(strict.http.put("/v1/programs/many", json={"constants": constants, "nodes": nodes, "outputs": ["y"]}), 413)
