import pytest

import tensorpost_kernels
from tensorpost_kernels.backends.interface import BACKENDS
from tensorpost_tensors.errors import InvalidRequest
from tests import conformance

CASES = conformance.load("ascend") + conformance.load("paddle")


def test_every_case_is_here():
    assert (len(conformance.load("ascend")), len(conformance.load("paddle"))) == (651, 934)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case_passes_on_every_back_end_that_takes_it(case):
    call = case["op"], case["inputs"], case["attrs"]
    if case.get("error"):
        with pytest.raises(InvalidRequest) as refusal:
            tensorpost_kernels.run(*call)
        assert refusal.value.field
        return
    for backend in BACKENDS:
        try:
            outputs = tensorpost_kernels.run(*call, backend)
        except InvalidRequest as refusal:
            if backend == "numpy" or refusal.code != "unsupported_backend":
                raise
        else:
            conformance.assert_passes(case, outputs)


def test_the_other_implementations_results_pass_the_verdict():
    for case in CASES:
        if not case.get("error"):
            # Paddle's float64 kernels for these keep an attribute or a reciprocal in float32.
            narrow = case["op"] in ("paddle.layer_norm", "paddle.pool2d_grad", "paddle.prior_box")
            call = case["op"], case["inputs"], case["outputs"], case["attrs"]
            verdict = tensorpost_kernels.verify(*call, precision={"accumulate": "float32"} if narrow else None)
            assert verdict["passed"], f"{case['name']}\n{verdict['explanation']}"
