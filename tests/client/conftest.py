import asyncio
import inspect
import socketserver
import threading
import uuid

import httpx
import pytest

from tensorpost import AsyncClient, Client
from tests.client.scripted import Scripted


class Awaited:
    """An `AsyncClient` whose calls look blocking, so that one test serves both clients."""

    def __init__(self, target, runner):
        self.target, self.runner = target, runner

    def __getattr__(self, name):
        return Awaited(getattr(self.target, name), self.runner)

    def __call__(self, *args, **kwargs):
        call = self.target(*args, **kwargs)
        if self.target.__name__ == "sequence":
            return Awaited(call, self.runner)
        assert inspect.iscoroutine(call)
        return self.runner.run(call)


@pytest.fixture(params=["sync-sockets", "async-sockets", "sync-httpx", "async-httpx"])
def connect(request):
    """Makes clients of each kind in turn."""
    closers = []

    def make(url, *args, **options):
        options.setdefault("timeout", 30)
        if request.param.startswith("sync"):
            client = Client(url, *args, transport=httpx.HTTPTransport() if by_httpx else None, **options)
            closers.append(client.close)
        else:
            transport = httpx.AsyncHTTPTransport() if by_httpx else None
            client = Awaited(AsyncClient(url, *args, transport=transport, **options), runner)
            closers.append(client.aclose)
        return client

    by_httpx = request.param.endswith("httpx")
    with asyncio.Runner() as runner:
        yield make
        for close in closers:
            close()


@pytest.fixture
def scripted():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Scripted) as server:
        server.daemon_threads, server.heads, server.url = True, [], f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("tensorpost._steps._FIRST_PAUSE_SECONDS", 0.005)


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def client(connect, server_url):
    return connect(server_url)
