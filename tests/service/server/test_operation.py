import contextlib
import os
import shutil
import signal

import httpx
import msgpack
import numpy as np
import pytest

from tests.service import ADD, call, connect, head, metric, problem, raw, read_to_end, tensor, wait_for


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_fails_readiness_and_finishes_what_was_admitted(start_server, workers):
    server = start_server("--workers", workers)
    x = np.arange(300_000, dtype=np.int32)
    body = call(x=x)
    with connect(server.url) as http, raw(server, head("/v1/ops/neg", len(body)) + body[:-1]) as admitted:
        wait_for(lambda: metric(http, "memory_reserved_bytes") == len(body))
        server.process.terminate()
        wait_for(lambda: is_draining(server))
        with connect(server.url) as late:
            problem(refused := late.post("/v1/ops/add", json=ADD), 503, "shutting_down")
            assert refused.headers["connection"] == "close"
        admitted.sendall(body[-1:])
        assert (-x).tobytes() in (reply := read_to_end(admitted)) and b"connection: close" in reply
    assert server.process.wait(30) == 0


def is_draining(server):
    """A worker with nothing to finish leaves at once, and may take a connection with it."""
    with contextlib.suppress(httpx.TransportError), connect(server.url) as http:
        return http.get("/readyz").status_code == 503
    return False


def test_workers_share_their_metrics_and_their_store_and_are_replaced(start_server):
    server = start_server("--workers", 2, "--threads", 4, "--max-memory", "512MiB")

    def pids():
        return {entry["pid"] for entry in server.log() if entry.get("op") == "add"}

    def add():
        with raw(server, head("/v1/ops/add", len(body), extra="connection: close\r\n") + body) as connection:
            replies.append(read_to_end(connection))

    body, replies = b'{"inputs": {"x": {"ref": "shared"}, "y": 1}}', []
    with connect(server.url, headers={"connection": "close"}) as http:
        http.put("/v1/tensors/shared", json=[41])
        assert http.get("/v1/runtime").json()["threads"] == 2
        wait_for(lambda: add() or len(pids()) == 2)
        assert all(b'"data":[42]' in reply for reply in replies)
        http.post("/v1/ops/made-up-name", json=ADD)
        wait_for(lambda: metric(http, "calls_total", op="add", backend="numpy", status="200") == len(replies))
        wait_for(lambda: metric(http, "plan_cache_lookups_total", result="hit") == len(replies) - 2)
        assert metric(http, "memory_limit_bytes") == 15 / 16 * 2**29 and "made-up" not in http.get("/metrics").text

        os.kill(min(pids()), signal.SIGKILL)
        wait_for(lambda: any("another starts" in entry["message"] for entry in server.log()))
        wait_for(lambda: add() or len(pids()) == 3)
        wait_for(lambda: metric(http, "call_seconds_count", op="add") == len(replies))
        wait_for(lambda: metric(http, "memory_limit_bytes") == 15 / 16 * 2**29)
    assert server.stop() == 0


def test_workers_need_no_temporary_files_and_the_server_ends_when_none_can_start(start_server, tmp_path):
    def pids():
        with connect(server.url) as http:
            http.get("/v1/ops")
        return {entry["pid"] for entry in server.log() if entry.get("path") == "/v1/ops"}

    server = start_server("--workers", 2, env={"TMPDIR": str(tmp_path)})
    wait_for(lambda: len(pids()) == 2)
    stuck, other = pids()
    os.kill(stuck, signal.SIGSTOP)
    try:
        with connect(server.url) as http:
            assert metric(http, "calls_total", route="/v1/ops") >= 1 and not any(tmp_path.iterdir())
        shutil.rmtree(server.store)
        server.store.touch()
    finally:
        for pid in (stuck, other):
            os.kill(pid, signal.SIGKILL)
    assert server.process.wait(30) == 2
    assert "every worker fails as it starts: the store must be a folder" in server.log_file.read_text()


def test_a_program_stops_once_its_caller_has_left(http, server_url):
    nodes = [
        {"op": "matmul", "inputs": {"x": f"v{n}", "y": "v0"}, "outputs": {"out": f"v{n + 1}"}} for n in range(1500)
    ]
    program = {
        "placeholders": {"v0": {"dtype": "float64", "shape": [1024, 1024]}},
        "nodes": nodes,
        "outputs": ["v1500"],
    }
    body = msgpack.packb({"program": program, "inputs": {"v0": tensor(np.eye(1024))}})
    before = metric(http, "calls_total", route="/v1/run", status="499")
    with raw(httpx.URL(server_url), head("/v1/run", len(body)) + body):
        wait_for(lambda: metric(http, "running_calls", lane="large") == 1)
    wait_for(lambda: metric(http, "calls_total", route="/v1/run", status="499") == before + 1)
    assert metric(http, "running_calls") == metric(http, "memory_reserved_bytes") == 0
