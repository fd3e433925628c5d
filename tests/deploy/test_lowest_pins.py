"""pip keeps an installed version that meets a pin, so the lowest that each pin allows must work."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.installs
ROOT = Path(__file__).parents[2]
# A short way through every dependency but obstore, with the places where older releases have been seen to differ.
SHORT_RUN = [
    "tests/service/cli/test_models.py::test_a_model_runs_from_its_file_and_from_the_store",
    "tests/service/cli/test_models.py::test_help_and_a_missing_argument",
    "tests/service/cli/test_files.py::test_narrow_dtypes_are_read_as_numpy_saves_them",
    "tests/service/routes/test_openapi.py::test_every_example_runs_from_the_top_down_and_fits_its_types",
    "tests/service/routes/test_tensors.py",
    "tests/service/server/test_connections.py",
    "tests/tensors/test_values.py",
]


def test_the_lowest_pins_work(tmp_path):
    def run(*command):
        # The tests must find the installed package, and not the checkout's.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(command, cwd=ROOT, env=environment, text=True, capture_output=True)
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
        return done.stdout

    python, uv = tmp_path / "venv/bin/python", [sys.executable, "-m", "uv"]
    install = [*uv, "pip", "install", "--python", python, "--only-binary", ":all:"]
    run(*uv, "venv", "--python", sys.executable, tmp_path / "venv")
    run(*install, "--resolution", "lowest-direct", "--requirement", "pyproject.toml")
    (tmp_path / "lowest.txt").write_text(lowest := run(*uv, "pip", "freeze", "--python", python))
    assert "numpy==2.0.0" in lowest.split()
    run(*install, "--constraint", tmp_path / "lowest.txt", "--requirement", "pyproject.toml", "--extra", "test")
    run(*uv, "pip", "install", "--python", python, "--no-deps", ".")
    assert " passed" in run(python, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *SHORT_RUN)
