"""The TypeScript client: its own checks and tests, and the package that npm makes of it."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from scripts.generate_client import TYPESCRIPT_FOLDER, generate_typescript
from tensorpost import __version__
from tests.conftest import running_server
from tests.pages import DOCUMENTED_URL, FENCE

SOURCE = TYPESCRIPT_FOLDER.parent
PAGE = Path(__file__).parents[2] / "docs/typescript.md"


def run(folder, *command, **variables):
    env = os.environ | {"NO_COLOR": "1"} | variables
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_generated_files_and_the_version_are_fresh():
    stale = [name for name, text in generate_typescript().items() if (SOURCE / "src" / name).read_text("utf-8") != text]
    assert not stale, "run: python scripts/generate_client.py"
    assert json.loads((SOURCE / "package.json").read_text("utf-8"))["version"] == __version__


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy, so that no earlier build takes part."""
    folder = tmp_path_factory.mktemp("typescript") / "client"
    shutil.copytree(SOURCE, folder, ignore=shutil.ignore_patterns("node_modules", "dist"))
    run(folder, "npm", "ci", "--ignore-scripts", "--prefer-offline", "--no-audit")
    return folder


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    """A server that needs a key, and lets the browser's test page call it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = "--api-key", "made-up-key", "--allow-origin", f"http://127.0.0.1:{port}"
    with running_server(tmp_path_factory.mktemp("keyed"), *flags) as server:
        yield {"SERVER_URL": server.url, "SERVER_KEY": "made-up-key", "PAGE_PORT": str(port)}


@pytest.mark.clients
@pytest.mark.parametrize("script", ["lint", "typecheck"])
def test_the_checks_pass(project, script):
    run(project, "npm", "run", script)


@pytest.mark.clients
def test_its_tests_pass_in_node(project, variables):
    run(project, "npm", "test", "--", "--project", "node", **variables)


@pytest.mark.clients
def test_its_tests_pass_in_chromium(project, variables):
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert chromium, "install Chromium, or name it in the variable CHROMIUM"
    run(project, "npm", "test", "--", "--project", "chromium", CHROMIUM=chromium, **variables)


@pytest.mark.clients
def test_the_packed_package_runs_the_manuals_examples_from_an_empty_folder(project, server_url, tmp_path):
    run(project, "npm", "pack")
    run(tmp_path, "npm", "install", "--prefix", ".", "--no-audit", project / f"tensorpost-{__version__}.tgz")
    blocks = [block[3] for block in FENCE.finditer(PAGE.read_text("utf-8")) if block[2] == "ts"]
    (tmp_path / "page.mts").write_text("\n".join(blocks).replace(DOCUMENTED_URL, server_url), "utf-8")
    types = "--types", "node", "--typeRoots", project / "node_modules/@types"
    run(tmp_path, project / "node_modules/.bin/tsc", "--strict", "--module", "nodenext", *types, "page.mts")
    assert "Float32Array" in run(tmp_path, "node", "page.mjs")
    assert run(tmp_path, "node", "-p", "typeof require('tensorpost').Client") == "function\n"
