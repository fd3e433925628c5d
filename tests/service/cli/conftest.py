import shlex

import pytest
from typer.testing import CliRunner

from tensorpost_service.cli import app


@pytest.fixture
def tensorpost(tmp_path, monkeypatch):
    """Runs a command line in a temporary folder, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def invoke(line, status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke
