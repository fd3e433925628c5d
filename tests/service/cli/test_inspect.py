import json

import numpy as np
import onnx
import pytest

from tests.kernels.importers.onnx.written import noise, parsed

NORM = """m (float16[batch, 8] x) => (float16[batch, 8] y) {
    ["project"] h = MatMul(x, w)
    ["square"] p = Mul(h, h)
    ["mean"] mean = ReduceMean<axes = [-1]>(p)
    ["guard"] e = Add(mean, tiny)
    ["root"] root = Sqrt(e)
    ["divide"] y = Div(h, root)
}"""


@pytest.fixture(autouse=True)
def files(tensorpost):
    onnx.save(parsed(NORM, 13, w=noise(8, 8, dtype=np.float16), tiny=np.float16(1e-3)), "norm.onnx")
    np.save("large.npy", noise(3, 8, dtype=np.float16) * 500)


def test_a_model_is_described(tensorpost):
    printed = " ".join(tensorpost("inspect norm.onnx").split())
    assert "input x float16 [batch, 8] output y float16 [batch, 8]" in printed
    assert "64 weights in 128 bytes" in printed and "rms_norm" in printed
    report = json.loads(tensorpost("inspect norm.onnx --json"))
    assert [step["ops"] for step in report["plan"]] == [["matmul"], ["rms_norm"]]


def test_every_missing_operator_is_listed(tensorpost):
    onnx.save(parsed('m (float[1] x) => (y) { ["a"] h = local.One(x) ["b"] y = local.Two(h) }'), "odd.onnx")
    printed = tensorpost("inspect odd.onnx", status=1)
    assert "local.One (node 'a')" in printed and "local.Two (node 'b')" in printed


def test_an_overflow_is_traced_to_its_node_although_a_run_would_fuse_it_away(tensorpost):
    report = json.loads(tensorpost("inspect norm.onnx x=large.npy --accuracy --json"))["accuracy"]
    assert [each["node"] for each in report["overflows"]] == ["square"]
    assert report["outputs"][0]["error"] > 0.9 and not report["made_up"]
    assert "square" in tensorpost("inspect norm.onnx large.npy --accuracy").partition("overflow")[2]


def test_a_sound_model_has_small_errors_on_made_up_inputs(tensorpost):
    report = json.loads(tensorpost("inspect norm.onnx --accuracy --sizes batch=5 --json"))["accuracy"]
    assert report["made_up"] == {"x": [5, 8]} and not report["overflows"]
    assert 0 < report["outputs"][0]["error"] < 0.003


def test_a_cancellation_is_where_the_error_grows(tensorpost):
    text = 'm (float16[8] x) => (y) { ["up"] h = Add(x, big) ["down"] d = Sub(h, big) ["turn"] y = Neg(d) }'
    onnx.save(parsed(text, big=np.float16(1000)), "cancel.onnx")
    growth = json.loads(tensorpost("inspect cancel.onnx --accuracy --json"))["accuracy"]["growth"]
    assert [each["node"] for each in growth] == ["up", "down"] and growth[1]["error"] > 0.05


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("nowhere.onnx", "nowhere.onnx"),
        ("large.npy", "not an ONNX model"),
        ("norm.onnx large.npy", "Add --accuracy"),
        ("norm.onnx --accuracy --sizes rows=2", "batch"),
        ("norm.onnx --accuracy --sizes 2", "--sizes"),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(tensorpost, line, said):
    assert said in tensorpost(f"inspect {line}", status=2)
