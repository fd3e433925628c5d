"""What `precision` describes: tensor cores, fast functions, 16-bit steps, and candidates wider than their outputs."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import verdicts_recorded
from benchmarks.verdicts_fused_kernels import hopper_fp8
from tensorpost_kernels import run, verify
from tensorpost_kernels.core import terms
from tensorpost_kernels.verification import subjects
from tensorpost_tensors.dtypes import convert

from .test_programs import halved, normal, softmax

RECORDS = list(verdicts_recorded.records(Path(__file__).with_name("recorded")))


@pytest.mark.parametrize("family", sorted({record["family"] for record in RECORDS}))
def test_recorded_results_are_judged_by_their_declared_precision_alone(family):
    records = [record for record in RECORDS if record["family"] == family and not record["subtle"]]
    assert records
    assert [record["name"] for record in records if verdicts_recorded.judge(record).passed != record["sound"]] == []


@pytest.mark.parametrize("data", ["both signs", "one sign", "constant"])
def test_fp8_sums_that_are_never_moved_to_float32_need_hopper_fast(data):
    x, y = normal(16, 4096), normal(4096, 16)
    x, y = {"both signs": (x, y), "one sign": (abs(x), abs(y)), "constant": (x * 0 + 1.875, y * 0 + 1.375)}[data]
    inputs = {"x": convert(x, "float8_e4m3fn"), "y": convert(y, "float8_e4m3fn")}
    x, y = (array.astype(np.float32) for array in inputs.values())
    moved = sum(hopper_fp8(x[:, start : start + 128], y[start : start + 128]) for start in range(0, 4096, 128))

    def passes(out, chip):
        return verify("scaled_matmul", inputs, {"out": out}, precision={"chip": chip}, hints=False).passed

    fast = hopper_fp8(x, y)
    assert passes(moved, "hopper") and passes(fast, "hopper-fast") and not passes(fast, "hopper")


def test_a_wider_candidate_is_judged_at_its_own_width_once_precision_says_how_it_computes():
    x, y = normal(8, 64, dtype="bfloat16"), normal(64, 8, dtype="bfloat16")
    out, inputs = x.astype(np.float32) @ y.astype(np.float32), {"x": x, "y": y}
    assert "wrong dtype" in str(verify("matmul", inputs, {"out": out}, precision={"extra_ulp": 1}))
    assert verify("matmul", inputs, {"out": out}, precision={"chip": "hopper"})
    assert not verify("matmul", inputs, {"out": halved(out)}, precision={"chip": "hopper"})
    assert "wrong dtype" in str(verify("matmul", inputs, {"out": out.astype(np.float16)}, precision={"chip": "hopper"}))
    squares = x.astype(np.float32) ** 2
    assert verify("mul", {"x": x, "y": x}, {"out": squares}, precision={"intermediates": "float32"})
    assert not verify("mul", {"x": x, "y": x}, {"out": halved(squares)}, precision={"intermediates": "float32"})


def test_intermediates_pay_for_a_few_roundings_and_not_for_one_in_each_addition():
    x = normal(4, 4096, dtype="bfloat16")
    values = x.astype(np.float32)
    out = values * halved(1 / np.sqrt(halved(halved(halved(values * values).mean(-1, keepdims=True)) + 1e-5)))

    def passes(out, **precision):
        return verify("rms_norm", {"x": x}, {"out": convert(out, "bfloat16")}, precision=precision, hints=False).passed

    assert (
        not passes(out) and passes(out, intermediates="bfloat16") and not passes(out * 1.05, intermediates="bfloat16")
    )


def test_an_accumulator_may_be_a_count_of_bits():
    x = normal(8, 512)
    out = np.cumsum(x.astype(np.float16), 1)[:, -1].astype(np.float32)
    verdicts = [
        verify("reduce_sum", {"x": x}, {"out": out}, {"dim": [1]}, precision={"accumulate": bits}) for bits in (11, 20)
    ]
    assert [verdict.passed for verdict in verdicts] == [True, False]


@pytest.mark.parametrize("op", ["softmax", "rms_norm", "reduce_sum"])
def test_zeros_fail_under_a_bound_so_loose_that_a_right_result_only_warns(op):
    inputs, attrs = {"x": abs(normal(4, 4096, dtype="bfloat16"))}, {"dim": [1]} if op == "reduce_sum" else {}
    right, loose = run(op, inputs, attrs, "numpy")["out"], {"accumulate": "bfloat16"}
    verdict = verify(op, inputs, {"out": right}, attrs, precision=loose)
    assert verdict and verdict["warnings"]
    assert not verify(op, inputs, {"out": np.zeros_like(right)}, attrs, precision=loose)


def test_zeros_pass_where_the_declared_type_underflows():
    x = normal(4, 64) * np.float32(1e-9)
    assert verify(
        "reduce_sum", {"x": x}, {"out": np.zeros(4, np.float32)}, {"dim": [1]}, precision={"accumulate": "half"}
    )


def test_attention_allows_rounded_weights_by_default_and_rounded_scores_when_declared():
    inputs = {name: convert(normal(1, 2, 40, 16, seed=seed) * 2, "bfloat16") for seed, name in enumerate("qkv")}
    q, k, v = (array.astype(np.float32) for array in inputs.values())

    def passes(scores, **precision):
        out = convert(halved(softmax(scores / 4)) @ v, "bfloat16")
        return verify("attention", inputs, {"out": out}, precision=precision, hints=False).passed

    assert passes(q @ k.mT) and not passes(halved(q @ k.mT))
    assert passes(halved(q @ k.mT), values={"scores": "bfloat16"}) and passes(halved(q @ k.mT), intermediates="bf16")


@pytest.mark.parametrize("change", [np.asarray, abs, np.sort, lambda x: x * (x > 0), lambda x: x * np.float32(1e-25)])
def test_a_large_products_cheap_figures_are_never_above_the_full_ones(change, monkeypatch):
    x, y = change(normal(12, 300)), change(normal(9, 300)).T
    with np.errstate(all="ignore"):
        least, full = terms.least_of_matmul(x, y, 2.0**-24), terms.of_matmul(x, y, 2.0**-24, exact_squares=True)
    assert all(np.all(getattr(least, name) <= 1.001 * getattr(full, name)) for name in vars(full))
    monkeypatch.setattr(subjects, "_LARGE_WORK", 0)
    out = np.cumsum(x[:, None] * y.T, -1)[..., -1]
    assert verify("matmul", {"x": x, "y": y}, {"out": out})
    assert verify("matmul", {"x": x, "y": y}, {"out": out + 1})["outputs"]["out"]["mismatches"] == out.size
