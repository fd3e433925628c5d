"""The code that calls NVIDIA's driver and libraries, against mocks of them."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, TooLarge, cases, compile, run, verify
from tensorpost_kernels.backends.cuda import driver, libraries, on_card
from tensorpost_kernels.backends.cuda.card import CardError
from tensorpost_kernels.backends.cuda.ptx import to_ptx
from tensorpost_kernels.backends.cuda.trust import on_trial
from tensorpost_kernels.codegen.target import target
from tensorpost_kernels.verification.selftest_programs import PROGRAMS
from tensorpost_tensors.errors import Unavailable

from ...importers.onnx.written import assert_agree, noise
from .mocks import MockBlas, MockDnn, MockDriver


@pytest.fixture
def mocks(monkeypatch):
    mock = MockDriver(total_bytes=2**22)
    by_name = {"cublasLt": MockBlas(mock), "cudnn": MockDnn(mock)}

    def translate(source):
        mock.sources[ptx := to_ptx(source)] = source
        return ptx

    monkeypatch.setattr(driver, "to_ptx", translate)
    monkeypatch.setattr(driver, "PINNED_BYTES", 1000)
    monkeypatch.setattr(libraries, "load", by_name.get)
    card = driver.Driver(mock, "mocks")
    card.target = target()
    with on_card(card) as cuda, on_trial():
        yield SimpleNamespace(driver=mock, cuda=cuda, **by_name)
    assert not mock.mistakes


def test_a_model_runs_and_is_replayed_and_its_descriptors_go_with_it(mocks):
    model = compile(PROGRAMS["convolutional net"]())
    for number in range(3):
        inputs = {"images": noise(2, 3, 12, 9) + number}
        assert_agree(model(inputs, "cuda"), model(inputs, "numpy"))
    assert mocks.driver.graph_launches == 2
    del model
    gc.collect()
    assert len(mocks.cublasLt.objects) == len(mocks.cudnn.objects) == 1  # their handles


@pytest.mark.parametrize("op", ["matmul", "fc", "conv2d", "conv3d"])
def test_the_libraries_are_told_the_layout_of_each_case(mocks, op):
    ran = 0
    for case in cases(op, count=10, errors=False):
        try:
            outputs = run(op, case["inputs"], case["attrs"], "cuda")
        except InvalidRequest:  # integers, or an empty tensor
            continue
        assert verify(op, case["inputs"], outputs, case["attrs"], hints=False), case["name"]
        ran += 1
    assert ran >= 6


def test_a_convolution_takes_the_first_engine_with_full_precision(mocks):
    def convolve(dtype, side):
        run(
            "conv2d",
            {"input": noise(1, 1, side, side, dtype=dtype), "filter": noise(1, 1, 2, 2, dtype=dtype)},
            backend="cuda",
        )

    convolve(np.float32, 3)
    convolve(np.float16, 3)
    assert mocks.cudnn.used == [[], [0]]  # never Winograd's, and tensor cores only where they cannot mean TF32
    mocks.cudnn.engines = [[5], [0]]
    with pytest.raises(InvalidRequest, match="no engine"):
        convolve(np.float32, 4)
    convolve(np.float16, 4)


def test_the_drivers_errors_become_a_refusal_or_a_fault(mocks):
    with pytest.raises(TooLarge, match="OUT_OF_MEMORY"):
        run("neg", {"x": np.ones(2**21, np.float32)}, backend="cuda")
    assert run("neg", {"x": [1.0]}, backend="cuda")["out"] == -1
    mocks.driver.queued.append(lambda: mocks.driver.card.array(0, [1]))
    with pytest.raises(Unavailable, match="ILLEGAL_ADDRESS"):
        run("neg", {"x": [1.0]}, backend="cuda")


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"version": 12080}, "CUDA 12, but 13"), ({"cards": 0}, "no card.*NO_DEVICE"), ({"capability": (7, 0)}, "older")],
)
def test_a_driver_or_card_that_will_not_do_gives_the_reason(options, reason):
    with pytest.raises(CardError, match=reason):
        driver.Driver(MockDriver(**options), "mocks")


def test_opening_a_card_makes_no_context():
    card = driver.Driver(mock := MockDriver(), "mocks")
    assert (card.identity, card.total_bytes, mock.objects) == ("Mock, CUDA 13000, mocks", 2**33, {})
