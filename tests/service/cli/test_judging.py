"""`cases` and `verify` on a program, and on results that are left from an earlier run."""

import json
from pathlib import Path

import numpy as np
import pytest

from .test_offline import copy_expected_to_results

PROGRAM = {
    "placeholders": {"x": {"dtype": "float32", "shape": ["n", 8]}},
    "constants": {"gain": 3},
    "nodes": [
        {"op": "tanh", "inputs": {"x": "x"}, "outputs": {"out": "t"}},
        {"op": "mul", "inputs": {"x": "t", "y": "gain"}, "outputs": {"out": "../layer/y"}},
    ],
    "outputs": ["../layer/y"],
}


@pytest.fixture(params=["in process", "remote"])
def where(request, tensorpost):
    Path("program.json").write_text(json.dumps(PROGRAM))
    return f"--url {request.getfixturevalue('server_url')}" if request.param == "remote" else ""


def test_a_programs_folder_is_judged_until_its_results_are_cleared(tensorpost, where):
    tensorpost(f"cases program.json --size n=5 --count 3 --out cases {where}")
    assert "output ../layer/y 000/output-0.bin float32 ND 2 5 8" in Path("cases/manifest.txt").read_text()
    copy_expected_to_results("cases")
    assert "All 3 cases passed" in tensorpost(f"verify cases {where}")
    assert "Deleted 3 results" in tensorpost("cases --clear cases")
    assert "3 of 3 cases failed" in tensorpost(f"verify cases {where}", 1)
    assert len(list(Path("cases").glob("*/*.bin"))) == 6


def test_files_are_judged_against_a_program_with_its_inner_values(tensorpost, where):
    x = np.random.default_rng(0).standard_normal((4, 8), np.float32)
    np.save("x.npy", x)
    np.save("y.npy", 2 * np.tanh(x))
    np.tanh(x).tofile("t.bin")
    printed = tensorpost(f"verify program.json x.npy -c y.npy -c t=t.bin --report report.html {where}", 1)
    assert "The first wrong value is ../layer/y, from nodes[1] (mul)." in printed
    assert all(text in Path("report.html").read_text() for text in ("x: float32 [4, 8]", "from nodes[1]"))


def test_clearing_deletes_nothing_outside_the_folder(tensorpost):
    tensorpost("cases neg --count 1 --out cases")
    Path("kept.bin").touch()
    manifest = Path("cases/manifest.json")
    manifest.write_text(manifest.read_text().replace('"000/out.bin"', '"../kept.bin"'))
    assert "outside the folder" in tensorpost("cases --clear cases", 2) and Path("kept.bin").exists()
    assert "--clear DIR alone" in tensorpost("cases neg --clear cases", 2)
