"""What programs hold is counted, shared with requests, and given back."""

import contextlib
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.service import call, connect, head, metric, output, problem, raw, wait_for
from tests.service.routes.running import MIB, answer, floats, layer, node, pack, put, run

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def ones(*shape):
    return np.ones(shape, np.float32)


def delete(http, *names):
    for name in names:
        http.delete(f"/v1/programs/{name}").raise_for_status()


@on_linux
def test_constants_are_costed_before_any_is_converted(small):
    http, proc = small.http, Path(f"/proc/{small.process.pid}")
    blocked = {"dtype": "float32", "shape": [1, 16, 256, 256], "format": "nhwc", "data": ones(2**20).tobytes()}
    http.put("/v1/tensors/blocked", content=pack(blocked)).raise_for_status()

    packed = {"dtype": "int4", "shape": [2**22], "data": bytes(2**21)}
    http.put("/v1/tensors/packed", content=pack(packed)).raise_for_status()

    def program(count, name="blocked"):
        return {"constants": {f"c{index}": {"ref": name} for index in range(count)}, "outputs": ["c0"]}

    def peak():
        return 1024 * int(proc.joinpath("status").read_text().partition("VmHWM:")[2].split()[0])

    before = peak()
    problem(http.put("/v1/programs/copies", json=program(100)), 413, "memory_limit")
    problem(http.put("/v1/programs/copies", json=program(300)), 413, "body_limit")
    problem(http.post("/v1/run", json={"program": program(100), "inputs": {}}), 413, "memory_limit")
    problem(http.put("/v1/programs/copies", json=program(100, "packed")), 413, "memory_limit")
    assert peak() - before < 32 * MIB
    assert output(http.post("/v1/run", content=pack({"program": program(3), "inputs": {}})), "c0").sum() == 2**20


def test_a_model_that_fits_stays_ready_until_a_request_needs_its_room(small):
    http = small.http
    memory = put(http, "third", layer(ones(2560, 4096)))["memory"]
    assert memory["stays_ready"] and 40 * MIB <= memory["bytes"] < 48 * MIB and memory["limit"] == 96 * MIB
    for _ in range(3):
        assert (output(run(http, "third", inputs={"x": ones(8, 2560)}), "y") == 2560).all()
    assert metric(http, "program_loads_total", program="third") == 1
    assert 40 * MIB <= metric(http, "program_bytes", program="third") < 48 * MIB

    assert http.post("/v1/ops/neg", content=call(x=ones(10 * MIB))).status_code == 200
    assert metric(http, "program_drops_total", program="third", reason="memory") == 1
    wait_for(lambda: any(entry.get("reason") == "memory" and entry["level"] == "warning" for entry in small.log()))
    assert (output(run(http, "third", inputs={"x": ones(8, 2560)}), "y") == 2560).all()
    assert metric(http, "program_loads_total", program="third") == 2
    delete(http, "third")


def test_a_put_warns_of_a_model_that_cannot_stay_ready(small):
    http = small.http
    http.put("/v1/tensors/square", content=pack(ones(2048, 2048))).raise_for_status()
    nodes = [node("matmul", f"x{index + 1}", x=f"x{index}", y=f"w{index}") for index in range(7)]
    constants = {f"w{index}": {"ref": "square"} for index in range(7)}
    program = {"placeholders": {"x0": floats("n", 2048)}, "constants": constants, "nodes": nodes, "outputs": ["x7"]}
    reply = put(http, "huge", program)
    assert not reply["memory"]["stays_ready"] and "--max-memory" in reply["warnings"][0]
    problem(run(http, "huge", inputs={"x0": ones(8, 2048)}), 413, "memory_limit")
    delete(http, "huge")


def test_plans_keep_to_their_share(small):
    nodes = [
        {"op": "conv2d", "inputs": {"input": f"x{index}", "filter": "w"}, "outputs": {"output": f"x{index + 1}"}}
        for index in range(4)
    ]
    program = {"placeholders": {"x0": floats(1, 3, "h", 640)}, "constants": {"w": ones(3, 3, 3, 3)}, "nodes": nodes}
    put(small.http, "photo", program | {"outputs": ["x4"]})
    for height in range(480, 488):
        answer(run(small.http, "photo", inputs={"x0": ones(1, 3, height, 640)}))
        assert 0 < metric(small.http, "program_bytes", program="photo") <= 17 * MIB
    delete(small.http, "photo")


@on_linux
def test_replaced_and_deleted_programs_are_let_go_in_every_worker(pair):
    def mapped():
        maps = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in pair.workers)
        return [line for line in maps.splitlines() if str(pair.store) in line]

    first, second = pair.workers.values()
    for value in range(3):
        put(first, "passing", layer(np.full((256, 256), value, np.float32)))
        for http in (first, second):
            assert (output(run(http, "passing", inputs={"x": ones(1, 256)}), "y") == 256 * value).all()
    wait_for(lambda: len(mapped()) == 2)
    delete(first, "passing")
    wait_for(lambda: not mapped())
    wait_for(lambda: metric(first, "program_drops_total", program="passing", reason="deleted") == 2)


def test_planning_delays_nobody_else_and_stops_when_its_callers_leave(small):
    http = small.http
    nodes = [node("muls", f"x{index + 1}", {"var_attr": index}, x=f"x{index}") for index in range(2000)]
    put(http, "long", {"placeholders": {"x0": floats("n")}, "nodes": nodes, "outputs": ["x2000"]})
    put(http, "short", layer(ones(2, 2)))
    http.put("/v1/tensors/few", json=[1, 2])
    with contextlib.ExitStack() as callers:
        for length in range(1, 25):
            body = pack({"inputs": {"x0": ones(length)}, "backend": "numpy"})
            callers.enter_context(raw(small, head("/v1/programs/long/run", len(body)) + body))
        wait_for(lambda: metric(http, "queue_length", lane="planning") > 16)
        with connect(small.url) as other:
            assert other.get("/v1/tensors/few").json()["data"] == [1, 2]
            answer(run(other, "short", inputs={"x": [[1, 1]]}))
        assert metric(http, "queue_length", lane="planning") > 8
    wait_for(lambda: metric(http, "memory_reserved_bytes") == metric(http, "running_calls") == 0)
    assert metric(http, "calls_total", route="/v1/programs/{name}/run", status="499") > 8
    delete(http, "long")
