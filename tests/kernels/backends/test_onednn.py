"""The `onednn` back end, on the calls that test `jit`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost_kernels import InvalidRequest
from tensorpost_kernels.backends.onednn import library
from tensorpost_kernels.dispatch import calls, metadata
from tests import conformance

from .jit.checks import assert_sound, draw
from .jit.test_kernels import SEEDS, convolution, matmul, pooling, until_valid
from .jit.test_runtime import python


def run_if_taken(op, inputs, attrs):
    try:
        return tensorpost_kernels.run(op, inputs, attrs, "onednn")
    except InvalidRequest as refusal:
        assert refusal.code == "unsupported_backend" and "status" not in refusal.detail
        return None


def test_without_the_library_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(library, "_PACKAGE", "a-package-that-is-not-installed")
    monkeypatch.setattr(library, "library", library.library.__wrapped__)
    status = library.status.__wrapped__()
    assert status.runtime == "none" and "tensorpost[onednn]" in status.reason


def test_auto_leaves_it_and_says_why():
    matrix = {"dtype": "float32", "shape": [512, 512]}
    answer = calls.infer("matmul", {"x": matrix, "y": matrix})
    assert answer["backend"] == "jit" and "no faster" in answer["rejected"]["onednn"]


@pytest.mark.peers
def test_it_reports_the_runtime_of_the_library():
    assert {"name": "onednn", "available": True, "runtime": "OpenMP"} in metadata.describe_runtime()["backends"]


@pytest.mark.peers
@pytest.mark.parametrize(
    "op",
    [
        "conv2d",
        "conv2d_grad",
        "depthwise_conv2d",
        "depthwise_conv2d_grad",
        "conv3d",
        "conv3d_grad",
        "pool2d",
        "pool2d_grad",
        "fc",
        "mul",
        "mul_grad",
        "layer_norm",
    ],
)
def test_it_takes_many_conformance_cases_and_passes_them(op):
    cases = [case for case in conformance.load("paddle") if case["op"] == f"paddle.{op}" and not case.get("error")]
    taken = [(case, outputs) for case in cases if (outputs := run_if_taken(case["op"], case["inputs"], case["attrs"]))]
    assert len(taken) >= len(cases) / 3
    for case, outputs in taken:
        conformance.assert_passes(case, outputs)


@pytest.mark.peers
@pytest.mark.parametrize("make", [convolution, pooling, matmul])
def test_random_calls_pass_the_default_verdict(make):
    taken = 0
    for seed in range(3 * len(SEEDS)):
        random = np.random.default_rng(seed)
        op, inputs, attrs = until_valid(random, make)
        inputs = (
            {name: np.where(np.isfinite(array), array, 0).astype(array.dtype) for name, array in inputs.items()}
            if seed % 2
            else inputs
        )
        if (outputs := run_if_taken(op, inputs, attrs)) is None:
            continue
        taken += 1
        assert_sound(op, inputs, attrs, outputs)
        [(name, output)] = outputs.items()
        inputs |= {f"{name}_grad": draw(random, output.shape, output.dtype.name)} | (outputs if make is pooling else {})
        if make is not matmul:
            assert_sound(f"{op}_grad", inputs, attrs, tensorpost_kernels.run(f"{op}_grad", inputs, attrs, "onednn"))
    assert taken >= len(SEEDS)


@pytest.mark.peers
@pytest.mark.parametrize("format", ["nhwc", "nChw8c", "ABcd4b16a4b", "NC1HWC0", "FRACTAL_NZ"])
def test_reorder_both_ways(format):
    x = draw(np.random.default_rng(0), (5, 37, 19, 23))
    packed, expected = (
        tensorpost_kernels.run("reorder", {"x": x}, {"format": format}, each)["out"] for each in ("onednn", "numpy")
    )
    assert packed.data.tobytes() == expected.data.tobytes()
    np.testing.assert_array_equal(tensorpost_kernels.run("reorder", {"x": packed}, backend="onednn")["out"], x)


@pytest.mark.peers
def test_one_primitive_serves_many_threads():
    random = np.random.default_rng(0)
    calls = [{"input": draw(random, (2, 19, 21, 20)), "filter": draw(random, (24, 19, 3, 3))} for _ in range(40)]

    def convolve(inputs):
        return tensorpost_kernels.run("conv2d", inputs, backend="onednn")["output"].tobytes()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(convolve, calls)) == list(map(convolve, calls))


@pytest.mark.peers
def test_a_child_that_is_forked_after_a_call_computes():
    script = """
import os, signal, numpy, tensorpost_kernels
x = numpy.ones((500, 500), "f")
product = lambda: tensorpost_kernels.run("matmul", {"x": x, "y": x}, backend="onednn")["out"][0, 0]
product()
if not (child := os.fork()):
    signal.alarm(30)
    os._exit(int(product() != 500))
print(os.waitpid(child, 0)[1])
"""
    assert python("-c", script, TENSORPOST_THREADS="2") == "0"
