import gzip
import json
import time

import pytest

from tensorpost_service.server.connection import MAX_PIPELINED
from tests.service import ADD, head, metric, outer_sum, problem, raw, read_to_end, wait_for

HEALTH = head("/healthz", 0, "GET")


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 400),
        (head("/healthz", 0, "GET", "a: b\r\n" * 14_000), 431),
        (b"GET /healthz HTTP/1.1\r\na: " + b"b" * 66_000, 431),
        (b"GET /healthz HTTP/1.1\r\nhost", 408),
        (head("/v1/ops/add", 100) + b"{", 408),
        (head("/v1/ops/add", 2**24) + b"\x81" * 300_000, 408),
    ],
    ids=range(7),
)
def test_a_bad_or_stalled_request_gets_a_problem_and_is_closed(strict, sent, status):
    headers, _, body = read_to_end(raw(strict, sent)).partition(b"\r\n\r\n")
    assert b"application/problem+json" in headers and json.loads(body)["status"] == status
    wait_for(lambda: metric(strict.http, "memory_reserved_bytes") == 0)


def test_a_silent_connection_is_closed(strict):
    assert read_to_end(raw(strict)) == b""


def test_a_trickle_is_no_progress(strict):
    with raw(strict, head("/v1/ops/add", 2**24)) as connection, pytest.raises(ConnectionError):
        for _ in range(1000):
            connection.sendall(b"\x81")
            time.sleep(0.02)


def test_a_slow_but_steady_body_may_outlast_the_timeout(strict):
    body = b"\x81\xa6inputs\xc6" + (4 * 2**20).to_bytes(4) + bytes(4 * 2**20)
    with raw(strict, head("/v1/ops/add", len(body))) as connection:
        for start in range(0, len(body), 2**20):
            connection.sendall(body[start : start + 2**20])
            time.sleep(0.2)
        assert b" 422 " in connection.recv(100)


def test_endless_trailers_are_cut_off(strict):
    start = b"POST /v1/ops/add HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n1\r\n{\r\n0\r\na: "
    with raw(strict, start) as connection:
        time.sleep(0.05)
        connection.sendall(b"b" * 66_000)
        assert b" 431 " in connection.recv(100)


def test_a_reply_that_nobody_reads_counts_until_it_is_dropped(strict):
    body = outer_sum(3000)
    with raw(strict, head("/v1/ops/add", len(body)) + body) as connection:
        assert b" 200 " in connection.recv(100)
        assert metric(strict.http, "memory_reserved_bytes") >= 4 * 3000**2
        wait_for(lambda: metric(strict.http, "memory_reserved_bytes") == 0)


def test_pipelining_is_answered_up_to_its_cap(strict):
    assert read_to_end(raw(strict, HEALTH * 3)).count(b"200 OK") == 3
    replies = read_to_end(raw(strict, HEALTH * 500))
    assert replies.count(b"200 OK") == MAX_PIPELINED + 1 and replies.count(b"connection: close") == 1


def test_a_request_may_follow_a_large_body_at_once(strict):
    body = b"\x81\xa6inputs\xc6" + (2**21).to_bytes(4) + bytes(2**21)
    replies = read_to_end(raw(strict, (head("/v1/ops/add", len(body)) + body) * 2 + HEALTH))
    assert (replies.count(b" 422 "), replies.count(b" 200 ")) == (2, 1)


@pytest.mark.parametrize("extra", ["expect: 100-continue\r\n", "connection: Upgrade\r\nupgrade: h2c\r\n"])
def test_what_clients_offer_does_not_lose_the_body(strict, extra):
    body = json.dumps(ADD).encode()
    with raw(strict, head("/v1/ops/add", len(body), extra=extra)) as connection:
        if "expect" in extra:
            assert b" 100 " in connection.recv(100)
        connection.sendall(body)
        assert b'"data":[4,6]' in read_to_end(connection)


@pytest.mark.parametrize("size", [2, 400])
def test_http_1_0_gets_no_chunks(strict, size):
    body = outer_sum(size)
    request = head("/v1/ops/add", len(body), extra="accept: application/json\r\n").replace(b"HTTP/1.1", b"HTTP/1.0")
    headers, _, text = read_to_end(raw(strict, request + body)).partition(b"\r\n\r\n")
    assert b"chunked" not in headers and json.loads(text)["outputs"]["out"]["data"] == [2] * size**2


def test_a_refusal_in_place_of_100_continue_closes_the_connection(strict):
    with raw(strict, head("/v1/ops/add", 2**30, extra="expect: 100-continue\r\n")) as connection:
        reply = connection.recv(1000)
    assert reply.startswith(b"HTTP/1.1 413 ") and b"connection: close" in reply


def test_gzip_may_have_several_members(strict):
    text = json.dumps(ADD).encode() + b" " * 60_000
    members = [gzip.compress(part, level) for part, level in ((text[:9], 9), (b"", 9), (text[9:-5], 0), (text[-5:], 9))]

    def post(body):
        return strict.http.post("/v1/ops/add", content=body, headers={"content-encoding": "gzip"})

    assert post(b"".join(members)).json()["outputs"]["out"]["data"] == [4, 6]
    problem(post(b"".join(members)[:-1]), 400, "malformed_body")
    problem(post(b"".join(members) + b"junk"), 400, "malformed_body")
    problem(post(gzip.compress(text) * 2), 413, "json_limit")


def test_a_connection_may_idle_between_requests_for_longer_than_one_may_stall(start_server):
    server = start_server("--client-timeout", 0.2, "--idle-timeout", 60)
    with raw(server, HEALTH) as connection:
        assert b" 200 " in connection.recv(1000)
        time.sleep(0.6)
        connection.sendall(HEALTH)
        assert b" 200 " in connection.recv(1000)
        connection.sendall(HEALTH[:20])
        assert b" 408 " in read_to_end(connection)
