import contextlib

import httpx
import pytest

from tests.conftest import running_server
from tests.service import connect, wait_for


@pytest.fixture(scope="session")
def http(server_url):
    with connect(server_url) as client:
        yield client


@pytest.fixture(scope="session")
def strict(tmp_path_factory):
    """A server whose limits are all within easy reach."""
    flags = "--max-body 40MiB --max-json 64KiB --max-result 40MiB --max-work 1e9 --max-memory 96MiB --max-store 1MiB"
    flags += " --client-timeout 0.5 --idle-timeout 0.5 --allow-origin https://App.example.com/"
    with (
        running_server(tmp_path_factory.mktemp("strict"), *flags.split()) as server,
        connect(server.url) as server.http,
    ):
        yield server


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A server with one thread and little memory."""
    with (
        running_server(tmp_path_factory.mktemp("small"), "--threads", 1, "--max-memory", "128MiB") as server,
        connect(server.url) as server.http,
    ):
        yield server


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """A server of two workers, with an open connection to each by its process id."""
    with (
        running_server(tmp_path_factory.mktemp("pair"), "--workers", 2, "--idle-timeout", 3600) as server,
        contextlib.ExitStack() as stack,
    ):
        server.workers = {}

        def has_both():
            http = stack.enter_context(connect(server.url, limits=httpx.Limits(keepalive_expiry=None)))
            request_id = http.get("/v1/runtime").headers["x-request-id"]
            wait_for(lambda: request_id in server.log_file.read_text())
            [pid] = [entry["pid"] for entry in server.log() if entry.get("request_id") == request_id]
            server.workers.setdefault(pid, http)
            return len(server.workers) == 2

        wait_for(has_both)
        yield server
