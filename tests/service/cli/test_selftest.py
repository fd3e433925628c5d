import json

import pytest

from tensorpost_kernels import Backend
from tensorpost_kernels.backends.interface import BACKENDS, Status


@pytest.fixture
def plugin():
    backend = Backend("mine", priority=-200)
    backend.kernel("neg", dtypes=("float32",))(lambda call: lambda inputs: {"out": -inputs["x"]})
    yield backend
    del BACKENDS["mine"]


def test_a_sound_plugin_passes_with_counts(tensorpost, plugin):
    report = json.loads(tensorpost("selftest --backend mine --count 12 --json"))
    assert report["failed"] == 0 < report["passed"] and report["passed"] + report["declined"] == 12 + 6
    assert "it takes float32" in report["cases"][0]["reason"]
    assert f"mine: {report['passed']} passed, 0 failed" in tensorpost("selftest --backend Mine --count 12")


def test_a_wrong_kernel_and_one_that_raises_each_fail(tensorpost, plugin):
    plugin.kernel("relu")(lambda call: lambda inputs: {"out": abs(inputs["x"])})
    plugin.kernel("tanh")(lambda call: lambda inputs: 1 / 0)
    printed = tensorpost("selftest --backend mine --count 1", status=1)
    assert "relu-000-float32-normal failed" in printed and "elements are wrong" in printed
    assert "ZeroDivisionError" in printed and "mine: 1 passed, 2 failed" in printed


def test_a_run_in_which_nothing_passes_is_a_failure(tensorpost, plugin):
    plugin.kernels.clear()
    assert "0 passed, 0 failed" in tensorpost("selftest --backend mine", status=1)


def test_what_cannot_be_tested_is_refused_with_the_reason(tensorpost, plugin):
    plugin.status = lambda: Status("unknown", "its chip is away")
    assert "its chip is away" in tensorpost("selftest --backend mine", status=2)
    assert "jit" in tensorpost("selftest --backend jti", status=2)
    assert "name one back end" in tensorpost("selftest --backend auto", status=2)
    assert "only cuda has a simulator" in tensorpost("selftest --backend jit --simulate", status=2)


@pytest.mark.simulated
@pytest.mark.parametrize(("flags", "name"), [("--simulate", "cuda"), ("", "jit")])
def test_the_built_in_back_ends_pass(tensorpost, flags, name):
    report = json.loads(tensorpost(f"selftest {flags} --count 1 --json"))
    assert (report["backend"], report["failed"]) == (name, 0) and report["passed"] > 100
