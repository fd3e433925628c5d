"""A user's package, laid out as an installer would leave it, on the path of new processes."""

import os
import subprocess
import sys

import httpx
import pytest

PLUGIN = '''
import numpy as np
from tensorpost_kernels import Backend, Float, operator

@operator()
def scaled_softplus(x: Float, *, beta: float = 1.0) -> Float:
    """`log(1 + exp(beta * x))`."""
    return np.logaddexp(0, beta * x)

@Backend("toy", priority=-200).kernel("neg", dtypes=("float32",))
def prepare(call):
    return lambda inputs: {"out": -inputs["x"]}
'''


@pytest.fixture
def path(tmp_path):
    (tmp_path / "my_ops.py").write_text(PLUGIN)
    (info := tmp_path / "my_ops-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-ops\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[tensorpost.plugins]\nmine = my_ops:scaled_softplus\nbroken = absent_module\n"
    )
    return {"PYTHONPATH": str(tmp_path)}


def test_a_plugin_gets_a_route_metadata_cases_verdicts_and_a_place_in_programs(start_server, path):
    server = start_server(env=path)
    call = {"inputs": {"x": [0.0, 100]}}
    program = {
        "placeholders": {"x": {"dtype": "float32", "shape": ["n"]}},
        "nodes": [{"op": "scaled_softplus", "inputs": {"x": "x"}, "outputs": {"out": "y"}}],
        "outputs": ["y"],
    }
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        route = "/v1/ops/scaled_softplus"
        assert http.post(route, json=call).json()["outputs"]["out"]["data"] == pytest.approx([0.693147, 100])
        assert http.get(route).json()["attrs"][0]["name"] == "beta"
        assert len({case["attrs"]["beta"] for case in http.get(f"{route}/cases").json()}) > 1
        verdicts = [
            http.post(f"{route}/verify", json=call | {"candidate": {"out": [out, 100]}}) for out in (0.6931472, 0.6932)
        ]
        assert [verdict.json()["passed"] for verdict in verdicts] == [True, False]
        assert http.post("/v1/run", json=call | {"program": program}).json()["outputs"]["y"]["data"][1] == 100
        assert http.post("/v1/ops/neg", json=call | {"backend": "toy"}).json()["backend"] == "toy"
    assert "plugin 'broken' failed to load" in server.log_file.read_text()


def test_a_plugin_may_be_imported_first_and_its_reference_passes_its_own_verdicts(path):
    script = """
import my_ops, tensorpost_kernels as tk
tk.check("scaled_softplus", lambda x, beta: tk.run("scaled_softplus", {"x": x}, {"beta": beta}))
"""
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | path, capture_output=True, text=True)
    assert done.returncode == 0 and "'mine'" not in done.stderr, done.stderr
