"""URLs, credentials, proxies, TLS and event loops."""

import asyncio
import base64
import os
import socket
import subprocess
import sys
import traceback

import httpx
import pytest

from tensorpost import AsyncClient, Client, ConnectionFailed, InvalidRequest
from tests.client.scripted import OK

SECRET = "made-up:p@ss"
CREDENTIALS = "me:made-up%3Ap%40ss"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def closed_port():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield deaf.getsockname()[1]


@pytest.mark.parametrize("url", ["", "ftp://host", "http://", "http://host:port", "http://host:99999", "http://h/?q"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(InvalidRequest, match="expected a URL"):
        Client(url)


@pytest.mark.parametrize("url", ["http://me:made-up@127.0.0.1:{}", "ftp://me:made-up@127.0.0.1", "me:made-up/@x@:port"])
def test_no_error_shows_a_password(connect, closed_port, url):
    with pytest.raises((ConnectionFailed, InvalidRequest)) as caught:
        connect(url.format(closed_port), retries=0).ops.neg(1)
    assert "made-up" not in "".join(traceback.format_exception(caught.value))


def test_a_key_wins_over_a_password_in_the_url(connect, scripted):
    scripted.script, url = [OK, OK], scripted.url.replace("//", f"//{CREDENTIALS}@")
    connect(url, "key").ops.neg(1)
    connect(url).ops.neg(1)
    assert b": Bearer key\r\n" in scripted.heads[0] and b"Basic" not in scripted.heads[0]
    assert b": Basic " + base64.b64encode(f"me:{SECRET}".encode()) in scripted.heads[1]


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
def test_a_proxy_from_the_environment_is_used_except_for_loopback(scripted, server_url, monkeypatch, variable):
    monkeypatch.setenv(variable, scripted.url.removeprefix("http://"))
    scripted.script = [OK]
    assert Client(server_url).ops.neg(1) == -1
    assert Client("http://127.0.0.2:9").ops.neg(1) == 7


@pytest.mark.parametrize("scheme", ["socks5", "gopher"])
def test_a_proxy_that_cannot_be_used_is_our_own_error_or_is_bypassed(monkeypatch, closed_port, scheme):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://{CREDENTIALS}@127.0.0.1:{closed_port}")
    url = f"https://127.0.0.2:{closed_port}"
    for call in (lambda: Client(url).runtime(), lambda: asyncio.run(AsyncClient(url).runtime())):
        with pytest.raises(ConnectionFailed, match="NO_PROXY") as caught:
            call()
        assert "made-up" not in str(caught.value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.2")
    with pytest.raises(ConnectionFailed, match=r"cannot connect to https://127\.0\.0\.2"):
        Client(url, retries=0).runtime()


def test_https_on_loopback_uses_no_proxy_and_outlives_its_event_loop(start_server, tmp_path, monkeypatch, closed_port):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    url = start_server("--tls-cert", certificate, "--tls-key", key).url
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{closed_port}")
    assert Client(url, retries=0).ops.neg(1) == -1
    client = AsyncClient(url, retries=0)
    assert [asyncio.run(client.ops.neg(number)) for number in range(3)] == [0, -1, -2]


def test_a_transport_of_the_callers_own_outlives_its_event_loop(server_url):
    client = AsyncClient(server_url, retries=0, transport=httpx.AsyncHTTPTransport())
    assert [asyncio.run(client.ops.neg(number)) for number in range(3)] == [0, -1, -2]


def test_a_socket_stays_one_object_on_one_event_loop(server_url):
    """Windows ties a socket's handle to a completion port once, for the first object and loop that use it."""
    users = {}

    class Loop(asyncio.SelectorEventLoop):
        async def sock_connect(self, sock, address):
            users[sock] = self
            await super().sock_connect(sock, address)

        async def sock_sendall(self, sock, data):
            assert users[sock] is self
            await super().sock_sendall(sock, data)

    client = AsyncClient(server_url, retries=0)
    for _ in range(2):
        with asyncio.Runner(loop_factory=Loop) as runner:
            assert [runner.run(client.ops.neg(number)) for number in range(3)] == [0, -1, -2]
    assert len(users) == 2
