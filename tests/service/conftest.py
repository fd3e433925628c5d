import pytest

from tests.conftest import running_server
from tests.service import connect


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
