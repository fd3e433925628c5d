"""Each way to install, into a clean environment outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.installs
ROOT = Path(__file__).parents[2]


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def install(source, folder):
    output(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv/bin/python"
    output(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile", source)
    return python


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_readme_runs_on_a_plain_install(way, tmp_path, start_server, monkeypatch):
    if way == "wheel":
        output(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)  # builds the sdist, and the wheel from that
    python = install(next(tmp_path.glob("*.whl")) if way == "wheel" else f"git+{ROOT.as_uri()}", tmp_path)
    monkeypatch.setattr(sys, "executable", str(python))  # so that the server too is the installed one
    assert '"outputs"' in output(python, ROOT / "tests/pages.py", ROOT / "README.md", start_server().url, cwd=tmp_path)


def test_the_light_client_brings_no_server(server_url, tmp_path):
    python = install(ROOT / "clients/python", tmp_path)
    installed = output(sys.executable, "-m", "pip", "--python", python, "list", "--format=freeze", cwd=tmp_path)
    names = {line.partition("=")[0].lower().replace("-", "_") for line in installed.split()}
    for_httpx = {"anyio", "certifi", "h11", "httpcore", "idna", "sniffio", "typing_extensions"}
    assert names - for_httpx == {"tensorpost_client", "httpx", "ml_dtypes", "msgspec", "numpy"}
    call = f"from tensorpost import Client; print(Client({server_url!r}).ops.add([1, 2], [3, 4]))"
    assert output(python, "-c", call, cwd=tmp_path) == "[4 6]\n"
    assert list(tmp_path.glob("venv/lib/*/site-packages/*/py.typed"))
