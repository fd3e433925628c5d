"""ONNX's own node tests, as whole files over HTTP."""

import collections

import onnx
import pytest

from scripts.generate_onnx_support import PAGE, page

from .backend import Backend
from .node_cases import difference, node_cases, outcome
from .written import onnx_runtime

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def outcomes(server_url, tmp_path_factory):
    backend = Backend(server_url, tmp_path_factory.mktemp("models"))

    def run(model, inputs):
        prepared = backend.prepare(onnx.load_from_string(model))
        return dict(zip(prepared.described["outputs"], prepared.run(list(inputs.values())), strict=True))

    with backend.client:
        return {case.name: outcome(case, run) for case in node_cases()}


def onnx_runtime_passes(case):
    try:
        return difference(case, onnx_runtime(case.model)(case.inputs)) is None
    except Exception:  # It raises classes of its own, and `difference` knows only tensors of numbers.
        return False


def test_none_is_wrong(outcomes):
    assert {name: why for name, (result, why) in outcomes.items() if result == "wrong"} == {}


def test_nearly_all_pass_that_pass_in_onnx_runtime(outcomes):
    results = collections.Counter(outcomes[case.name][0] for case in node_cases() if onnx_runtime_passes(case))
    assert results.total() > 1000 and results["passed"] >= 0.95 * results.total()
    assert results.keys() <= {"passed", "refused"}


def test_the_table_of_support_is_current(outcomes):
    if f"onnx {onnx.__version__}" not in (written := PAGE.read_text("utf-8")):
        pytest.skip("the table is of another version's tests")
    assert written == page(outcomes), "run `python -m scripts.generate_onnx_support`"
