import os
import uuid
from pathlib import Path

import pytest

from tests.minio import BUCKET, MinIO


@pytest.fixture(scope="session")
def running_minio(tmp_path_factory):
    minio = MinIO(tmp_path_factory.mktemp("minio"))
    minio.start()
    yield minio
    minio.stop()


@pytest.fixture
def minio(running_minio, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in running_minio.environment.items():
        monkeypatch.setenv(name, value)
    return running_minio


@pytest.fixture
def bucket(minio):
    return f"s3://{BUCKET}/{uuid.uuid4().hex}/store"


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
