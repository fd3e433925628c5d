"""Real servers for tests: `server_url` is shared by all, and `start_server(*flags)` makes one for a single test."""

import contextlib
import json
import os
import subprocess
import sys
import time
import urllib.parse

import httpx
import pytest


class Server:
    """A `tensorpost serve` process on a free loopback port. Flags given later override those given here."""

    def __init__(self, folder, *flags, env=None):
        self.store = folder / "store"
        self.log_file = folder / "server.log"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TENSORPOST_")}
        inherited |= {name: os.environ[name] for name in ["TENSORPOST_CACHE"] if name in os.environ}
        command = [sys.executable, "-m", "tensorpost_service", "serve", "--port", "0", "--store", self.store]
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [*map(str, command), "--shutdown-delay", "0", *map(str, flags)], stderr=log, env=inherited | (env or {})
            )

    def wait_until_ready(self):
        deadline = time.monotonic() + 60
        while not (urls := [entry["url"] for entry in self.log() if "url" in entry]):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log_file.read_text()
            time.sleep(0.02)
        self.url = urls[0]
        self.port = urllib.parse.urlsplit(self.url).port
        httpx.get(f"{self.url}/readyz", timeout=60, verify=False, trust_env=False).raise_for_status()

    def log(self):
        """The entries written so far."""
        return [json.loads(line) for line in self.log_file.read_text().split("\n")[:-1] if line.startswith("{")]

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()


@contextlib.contextmanager
def running_server(folder, *flags, env=None):
    server = Server(folder, *flags, env=env)
    try:
        server.wait_until_ready()
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("server")) as server:
        yield server.url


@pytest.fixture
def start_server(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield lambda *flags, env=None: stack.enter_context(
            running_server(tmp_path_factory.mktemp("server"), *flags, env=env)
        )
