"""`check`: how a kernel is called, which bugs its cases reach, and what it reports."""

import functools

import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, cases, check


def softmax_from(top, x):
    powers = np.exp(x - top)
    return powers / powers.sum(-1, keepdims=True)


def online_softmax(x):
    top, mass = np.float32(-np.inf), 0
    for start in range(0, x.shape[-1], 32):
        tile = x[..., start : start + 32]
        new = np.maximum(top, tile.max(-1, keepdims=True))
        top, mass = new, mass * np.exp(top - new) + np.exp(tile - new).sum(-1, keepdims=True)
    return np.exp(x - top) / mass


def one_pass_norm(x):
    mean = x.mean(-1, keepdims=True)
    return (x - mean) / np.sqrt((x * x).mean(-1, keepdims=True) - mean * mean + np.float32(1e-5))


def rms_norm(x, weight=None, eps=1e-5):
    normal = x / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(eps))
    return normal if weight is None else normal * weight


# The garbage collector may come across the sockets of earlier tests at any time.
warns_of_nothing = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
SMALL = {"dtype": "float32", "shape": [8, 128]}


@pytest.mark.parametrize(
    ("op", "kernel", "special", "theme"),
    [
        ("softmax", lambda x: softmax_from(np.maximum(x.max(-1, keepdims=True), 0), x), False, "low"),
        ("softmax", lambda x: softmax_from(0, x), False, "high"),
        ("softmax", online_softmax, True, "masked"),
        ("layer_norm", one_pass_norm, False, "high"),
    ],
)
def test_the_default_cases_catch_classic_bugs(op, kernel, special, theme):
    with np.errstate(all="ignore"), pytest.raises(AssertionError, match=f"float32-{theme}"):
        check(op, kernel, special=special, **SMALL)


@pytest.mark.parametrize("op", ["softmax", "layer_norm", "matmul", "add", "reduce_sum"])
def test_the_default_cases_pass_the_usual_size_limits(op):
    firsts = [case["inputs"]["x"] for case in cases(op, dtype="float32", vary="", errors=False)]
    tensors = [
        tensor for case in cases(op, errors=False) for side in ("inputs", "outputs") for tensor in case[side].values()
    ]
    assert max(x.shape[-1] for x in firsts if x.ndim) > 4096 and max(tensor.size for tensor in tensors) > 65_536


@warns_of_nothing
def test_other_names_for_parameters_are_honoured():
    check("rms_norm", rms_norm, special=False, **SMALL)
    for forgetful in (lambda x, weight=None: rms_norm(x), lambda x, eps=1e-5: rms_norm(x)):
        with pytest.raises(AssertionError):
            check("rms_norm", forgetful, special=False, count=8, **SMALL)


@warns_of_nothing
def test_a_parameter_with_no_default_always_gets_a_tensor():
    check("rms_norm", lambda x, scale: rms_norm(x) * scale, special=False, count=6, **SMALL)


def test_a_parameter_that_matches_nothing_draws_a_warning_unless_the_caller_fixed_it(recwarn):
    def kernel(x, gain=None):
        return rms_norm(x)

    check("rms_norm", functools.partial(kernel, gain=None), count=1, **SMALL)
    assert not recwarn
    with pytest.warns(UserWarning, match="gain matches nothing of rms_norm"):
        check("rms_norm", kernel, count=1, **SMALL)


def test_a_kernel_that_writes_only_zeros_fails_under_any_precision():
    with pytest.raises(AssertionError, match="zero where the truth is far from that"):
        check(
            "softmax", lambda x: 0 * x, dtype="bfloat16", shape=[4, 4096], count=1, precision={"accumulate": "bfloat16"}
        )


def test_none_is_an_output_that_is_left_out_and_never_a_result():
    check("layer_norm", lambda x: (None, x.mean(-1), None), count=1, **SMALL)
    with pytest.raises(InvalidRequest, match="the kernel returned None"):
        check("neg", lambda x: None)


def test_the_report_is_written_whether_it_passes_or_not(tmp_path):
    check("neg", np.negative, count=2, report=tmp_path / "report.html", **SMALL)
    assert "All 2 cases passed" in (tmp_path / "report.html").read_text()
    with pytest.raises(AssertionError, match=r"The report is .*report\.html"):
        check("neg", lambda x: np.tril(-x), count=2, report=tmp_path / "report.html", **SMALL)
    page = (tmp_path / "report.html").read_text()
    assert "x: float32 [8, 128]" in page and "map of errors" in page and "ratio of error to bound" in page


@pytest.mark.peers
@warns_of_nothing
def test_a_pytorch_kernel_gets_tensors():
    import torch
    from torch.nn import functional

    check("silu", functional.silu, dtype="bfloat16", device="cpu", special=False, count=6)
    check("softmax", lambda input, dim: input.requires_grad_().softmax(dim), dtype=torch.float32, count=12)
    check("cast", lambda x: x.float(), dtype="float8_e4m3fn", attrs={"out_dtype": "float32"}, device="cpu", count=3)
    check("silu", torch.nn.SiLU(), dtype=torch.float16, special=False, count=2)
    with pytest.raises(TypeError) as raised:
        check("silu", functional.silu, dtype="float32")
    assert 'pass device="cpu"' in raised.value.__notes__[-1]
