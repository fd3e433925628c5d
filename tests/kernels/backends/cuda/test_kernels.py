"""Every kernel, against other implementations' results, `jit`, our verdicts, and NVIDIA's assembler."""

import collections
import re
import subprocess

import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, run, verify
from tensorpost_kernels.backends.cuda import on_card
from tensorpost_kernels.backends.cuda.families import BUILDERS
from tensorpost_kernels.backends.cuda.ptx import TARGET, to_ptx
from tensorpost_kernels.backends.cuda.simulator import Simulator
from tensorpost_kernels.backends.cuda.trust import on_trial
from tensorpost_kernels.codegen.formulas import FORMULAS
from tensorpost_kernels.core.registry import find_operator
from tensorpost_kernels.verification import selftest
from tensorpost_tensors.dtypes import NAMES, is_float
from tests import conformance

from ..jit.checks import draw

pytestmark = pytest.mark.simulated


def same_bits(got, want):
    """But for the sign and the payload of NaN."""
    with np.errstate(invalid="ignore"):
        both_nan = np.isnan(got) & np.isnan(want) if is_float(NAMES[want.dtype]) else False
    bits = f"u{want.itemsize}"
    return got.dtype == want.dtype and ((got.view(bits) == want.view(bits)) | both_nan).all()


def test_conformance_cases_pass_and_elementwise_ones_have_the_bits_of_jit(cuda, card):
    counts = collections.Counter()
    for case in conformance.load("ascend") + conformance.load("paddle"):
        if case.get("error"):
            continue
        call = case["op"], case["inputs"], case["attrs"]
        try:
            outputs = run(*call, "cuda")
        except InvalidRequest as refusal:
            assert refusal.code == "unsupported_backend", case["name"]
            counts["declined"] += 1
            continue
        conformance.assert_passes(case, outputs)
        counts["passed"] += 1
        # On a card, NVIDIA's library stands in for the C library, which float64 and the largest angles go to.
        if (operator := find_operator(case["op"])) in FORMULAS and (
            isinstance(card, Simulator) or operator.name not in ("sin", "cos", "tanh")
        ):
            assert all(map(same_bits, outputs.values(), run(*call, "jit").values())), case["name"]
            counts["with the bits of jit"] += 1
    assert counts["passed"] > 800 and counts["with the bits of jit"] > 450


def test_the_self_test_passes_with_some_case_of_every_operator_and_model(cuda):
    outcomes = list(selftest("cuda", count=6))
    assert [each for each in outcomes if each.status == "failed"] == []
    passed = {each.name.partition("-")[0].partition(":")[0] for each in outcomes if each.status == "passed"}
    assert passed == {operator.name for operator in BUILDERS} | {"chain", "convolutional net", "transformer"}


ROWS = [(300, 3), (9, 130), (3, 2052), (2, 1031), (1, 20_000), (2, 9001)]  # for each kind of team
LONG_CALLS = [
    *[(op, {"x": shape}, {}) for op in ("softmax", "layer_norm", "rms_norm", "dynamic_quant") for shape in ROWS],
    *[(op, {"x": shape}, {"dim": [1]}) for op in ("reduce_mean", "reduce_max") for shape in ROWS],
    ("reduce_sum", {"x": (5000, 33)}, {"dim": [0]}),
    ("reduce_min", {"x": (70, 3, 80, 2)}, {"dim": [0, 2]}),
    ("softmax", {"x": (2, 600, 5)}, {"axis": 1}),
    ("attention", {"query": (1, 4, 3, 8), "key": (1, 2, 700, 8), "value": (1, 2, 700, 4)}, {"causal": "bottom_right"}),
    ("matmul", {"x": (3, 1, 5, 4), "y": (2, 6, 5)}, {"transpose_x": True, "transpose_y": True}),
    ("sum", {"x": [(5, 8)] * 64}, {}),
]


def run_long_calls(dtype):
    random = np.random.default_rng(0)
    for op, shapes, attrs in LONG_CALLS:
        inputs = {
            name: [draw(random, each, dtype) for each in shape]
            if isinstance(shape, list)
            else draw(random, shape, dtype)
            for name, shape in shapes.items()
        }
        yield op, inputs, run(op, inputs, attrs, "cuda"), attrs


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_rows_of_every_length_pass_their_verdicts(cuda, dtype):
    for judged in run_long_calls(dtype):
        assert (verdict := verify(*judged, hints=False)), f"{judged[0]}: {verdict}"


def test_a_large_mean_does_not_cancel_and_a_long_sum_keeps_growing(cuda):
    x = (1e4 + np.random.default_rng(0).standard_normal((2, 4096))).astype(np.float32)
    assert verify("layer_norm", {"x": x}, run("layer_norm", {"x": x}, backend="cuda"))
    ones = np.ones(2**20 + 8, np.float32) / 8
    assert run("reduce_sum", {"x": ones}, backend="cuda")["out"] == 2**17 + 1


class Assembling(Simulator):
    """Keeps each kernel as it is traced for a real card, and runs none."""

    def __init__(self):
        super().__init__()
        self.target, self.sources = TARGET, set()

    def load(self, source):
        self.sources.add(source)
        return lambda blocks, words: None


def test_ptxas_takes_every_kernel_for_three_generations(tmp_path):
    from cuda.pathfinder import find_nvidia_binary_utility

    with on_card(card := Assembling()):
        assert "failed" in {each.status for each in selftest("cuda", count=4)}  # since nothing has run
        with on_trial():
            list(run_long_calls("float16"))
    assert len(card.sources) > 200
    for number, source in enumerate(card.sources):
        (tmp_path / f"{number}.ptx").write_text(ptx := to_ptx(source))
        uses_libdevice = re.search(r"^declare \w+ @\w+\(", source, re.MULTILINE)
        assert uses_libdevice or not re.search(r"\.ftz|\.approx", ptx)
    for generation in ("sm_75", "sm_90", "sm_120"):
        for file in tmp_path.glob("*.ptx"):
            command = [find_nvidia_binary_utility("ptxas"), f"-arch={generation}", "-O1", file, "-o", tmp_path / "out"]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, f"{generation}: {done.stderr}"
