"""What worked with the first release still does: its client, and the store that its server wrote."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tensorpost import Client

pytestmark = pytest.mark.installs
ROOT = Path(__file__).parents[2]
RELEASE = "5508c5c"
FOLDERS = ["tensors", "kernels", "service", "clients/python"]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The variables under which Python imports the release."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", RELEASE, *FOLDERS], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a git checkout that has the commit {RELEASE}: {archive.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    path = os.pathsep.join(str(folder / name) for name in FOLDERS)
    return {"PYTHONPATH": path, "TENSORPOST_CACHE": str(folder / "cache")}


def use(released, server, *steps):
    command = [sys.executable, Path(__file__).with_name("released_client.py"), server.url, *steps]
    imported = subprocess.run(command, env=os.environ | released, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert imported.startswith(released["PYTHONPATH"].split(os.pathsep)[-1])


def test_its_client_works_against_this_server(released, start_server):
    use(released, start_server(), "write", "read", "call")


def test_its_store_opens_whole_and_has_versions(released, start_server):
    old = start_server(env=released)
    use(released, old, "write")
    assert "version" not in Client(old.url).get_program("model")  # so it was the release that wrote
    old.stop()
    new = start_server("--store", old.store)
    use(released, new, "read")
    client = Client(new.url)
    client.delete_program("model", if_match=client.get_program("model")["version"])
