import os
import uuid
from pathlib import Path

import pytest

from tests.s3 import BUCKET, S3Server
from tests.service.store.relay import Relay


@pytest.fixture(scope="session")
def running_s3(tmp_path_factory):
    s3 = S3Server(tmp_path_factory.mktemp("s3"))
    s3.start()
    yield s3
    s3.stop()


@pytest.fixture
def s3(running_s3, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in running_s3.environment.items():
        monkeypatch.setenv(name, value)
    return running_s3


@pytest.fixture
def bucket(s3):
    return f"s3://{BUCKET}/{uuid.uuid4().hex}/store"


@pytest.fixture
def relay(s3, monkeypatch):
    with Relay(s3.url) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        yield relay


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path / "new" / "store")


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.servers)])
def location(request):
    return request.getfixturevalue(request.param)


class Files:
    """A store's files, as another tool reads and writes them."""

    def __init__(self, location):
        self.root, self.s3 = Path(location), None
        if location.startswith("s3://"):
            from obstore.store import S3Store

            self.s3 = S3Store.from_url(location, client_options={"allow_http": True})

    def __getitem__(self, key):
        return bytes(self.s3.get(key).bytes()) if self.s3 else (self.root / key).read_bytes()

    def __setitem__(self, key, data):
        self.s3.put(key, data) if self.s3 else (self.root / key).write_bytes(data)


@pytest.fixture
def files(location):
    return Files(location)
