"""What the clients do when the network or the server fails. A scripted server on loopback plays the faults."""

import contextlib
import email.utils
import multiprocessing
import pickle
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorpost import Client, ConnectionFailed, TensorpostError, Unavailable
from tests.client.scripted import DROP, HANG, OK, RESULT, problem, reply

UNCERTAIN = [
    DROP,
    OK[:-3],
    reply(502, b"<html>"),
    reply(503, b""),
    reply(500, b"died"),
    problem(503, "store_unavailable"),
    problem(503, "upstream_reset"),
    reply(503, b'{"code": "overloaded", "message": "a proxy\'s own"}'),
    reply(502, b'{"code": 502}'),
    reply(500, b'{"code": 13, "message": "upstream died"}'),
]


@pytest.mark.parametrize("fault", UNCERTAIN)
def test_a_call_is_repeated_unless_it_may_have_stored(connect, scripted, fault):
    client = connect(scripted.url)
    scripted.script = [fault, OK]
    assert client.ops.neg(1) == 7
    for call in [
        lambda: client.run("neg", {"x": 1}, store={"out": "w"}),
        lambda: client.run_program("p", {}, store={"out": "w"}),
        lambda: client.put_tensor("w", 1),
        lambda: client.put_program("p", {}),
        lambda: client.delete_tensor("w"),
        lambda: client.delete_tensors("w"),
    ]:
        scripted.script = [fault, OK]
        with pytest.raises(TensorpostError, match="not repeated"):
            call()
        assert scripted.script == [OK]


@pytest.mark.parametrize(
    "refusal", [problem(503, "overloaded"), problem(503, "shutting_down"), reply(429, b"slow down")]
)
def test_a_storing_call_that_was_turned_away_is_repeated(connect, scripted, refusal):
    scripted.script = [refusal, OK]
    assert connect(scripted.url).run("neg", {"x": 1}, store={"out": "w"})["out"] == 7


def test_retry_after_may_be_a_date(scripted, monkeypatch):
    pauses, date = [], email.utils.formatdate(time.time() + 30, usegmt=True)
    monkeypatch.setattr("time.sleep", pauses.append)
    scripted.script = [reply(429, b"", f"Retry-After: {date}"), reply(429, b"", "Retry-After: soon"), OK]
    assert Client(scripted.url).ops.neg(1) == 7 and pauses[0] > 10 and pauses[1] < 1


def test_the_timeout_is_for_silence_and_not_for_the_whole_reply(connect, scripted):
    scripted.script = [[OK[start : start + 8] for start in range(0, len(OK), 8)]]
    assert len(scripted.script[0]) * 0.05 > 0.5
    assert connect(scripted.url, timeout=0.5, retries=0).ops.neg(1) == 7


def test_pauses_grow_respect_retry_after_and_end(scripted, monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    scripted.script = [problem(503, "overloaded")] * 4 + [
        problem(503, "x", "Retry-After: 2"),
        DROP,
    ]
    with pytest.raises(Unavailable):
        Client(scripted.url, retries=5).ops.neg(1)
    assert len(pauses) == 5 and pauses == sorted(pauses) and pauses[3] < 1 and pauses[4] >= 2


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (problem(500, "internal_error"), "as scripted"),
        (reply(200, b"<html>"), "not tensorpost's"),
        (reply(301, b"moved"), "HTTP 301"),
        (HANG, "longer `timeout`"),
    ],
)
def test_what_would_fail_again_is_not_repeated(connect, scripted, answer, message):
    scripted.script = [answer, OK]
    with pytest.raises(TensorpostError, match=message):
        connect(scripted.url, timeout=0.05 if answer is HANG else 30).ops.neg(1)
    assert OK in scripted.script


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.0 200 OK\r\n\r\n" + RESULT,
        b"HTTP/1.1 100 Continue\r\n\r\n" + OK,
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%b0\r\nA: b\r\n\r\n"
        % b"".join(b"%x;note\r\n%b\r\n" % (len(part), part) for part in (RESULT[:20], RESULT[20:])),
    ],
)
def test_replies_as_proxies_frame_them(connect, scripted, answer):
    scripted.script = [answer]
    assert connect(f"{scripted.url}/behind/", retries=0).ops.neg(1) == 7
    assert scripted.heads[0].startswith(b"POST /behind/v1/ops/neg ")
    assert b"accept-encoding: identity\r\n" in scripted.heads[0].lower()


def test_a_port_that_speaks_no_http_or_is_closed(connect, scripted):
    scripted.script = [b"SSH-2.0-x\r\n\r\n"]
    with pytest.raises(ConnectionFailed):
        connect(scripted.url, retries=0).ops.neg(1)
    with socket.socket() as deaf, pytest.raises(ConnectionError, match="tensorpost serve") as caught:
        deaf.bind(("127.0.0.1", 0))
        connect(f"127.0.0.1:{deaf.getsockname()[1]}", retries=1).put_tensor("w", 1)
    assert pickle.loads(pickle.dumps(caught.value)).code == "not_connected"


def test_a_client_outlives_a_restart(start_server):
    server = start_server()
    client = Client(server.url, retries=30)
    client.put_tensor("w", [1])
    server.stop()
    with ThreadPoolExecutor(1) as pool:
        stored = pool.submit(client.put_tensor, "v", [2])
        start_server("--port", server.port, "--store", server.store)
        stored.result()
    assert [ref.name for ref in client.list_tensors()] == ["v", "w"]


def test_a_connection_that_the_server_closed_is_not_used(scripted):
    client, closed = Client(scripted.url, retries=0), threading.Semaphore(0)
    scripted.close_request = lambda request: (request.close(), closed.release())
    scripted.script = [reply(200, RESULT, connection="keep-alive")] * 2
    for _ in range(2):
        assert client.run("neg", {"x": 1}, store={"out": "w"})["out"] == 7
        closed.acquire()


def add_many(client, value):
    for count in [5, 50_000] * 10:
        assert set(client.ops.add(np.zeros(count), value)) == {value}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_one_client_serves_threads_and_forked_processes(server_url):
    with Client(server_url, retries=0, timeout=20) as client, contextlib.ExitStack() as stack:
        add_many(client, 0)
        children = [multiprocessing.get_context("fork").Process(target=add_many, args=[client, -n]) for n in (1, 2)]
        for child in children:
            child.start()
            stack.callback(child.join)
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(add_many, [client] * 6, range(6)))
    assert [child.exitcode for child in children] == [0, 0]
