"""Failures that explain themselves."""

import numpy as np
import pytest

from tensorpost_kernels import run, verify
from tensorpost_tensors.verdicts import Verdict

from .test_programs import normal

X, Y = normal(256, 96), normal(96, 256)
OUT = X @ Y


def changed(region, value):
    got = OUT.copy()
    got[region] = value
    return got


def test_a_verdict_is_false_when_it_fails():
    verdict = verify("neg", {"x": [1.0]}, {"out": np.float32([5])})
    assert isinstance(verdict, Verdict) and not verdict and "got 5.0, wanted -1.0" in repr(verdict)
    assert verify("neg", {"x": [1.0]}, {"out": [-1]})


@pytest.mark.parametrize(
    ("got", "pattern"),
    [
        (changed(np.s_[64:128, 128:192], X[64:128, 8:] @ Y[8:, 128:192]), "rows 64 to 127, columns 128 to 191"),
        (changed(np.s_[32:64], X[32:64, 8:] @ Y[8:]), "only rows 32 to 63"),
        (OUT.T, "transposed: axes 0 and 1"),
        (np.roll(OUT, 1, 0), "shifted by 1 row toward the end"),
        (np.pad(OUT[:, 2:], [(0, 0), (0, 2)]), "shifted by 2 columns toward the start"),
        (OUT[::-1], "reversed along axis 0"),
        (changed(np.s_[:, 15::16], 0), "every 16th column (period 16, from index 15 of axis 1); zeros"),
        (changed(np.arange(256) % 32 >= 24, 0), "rows 24 to 31 of every 32"),
        (np.tril(OUT), "the upper triangle (column >= row + 1); zeros"),
        (np.triu(OUT, 1), "the lower triangle (column <= row); zeros"),
        (changed(np.eye(256, dtype=bool), 0), "only the diagonal"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tiled_kernels_failure_names_its_pattern(got, pattern):
    assert pattern in verify("matmul", {"x": X, "y": Y}, {"out": got}, hints=False)["outputs"]["out"]["pattern"]


def test_a_tile_in_a_batch_is_named_with_its_batch():
    x, y = normal(2, 8, 64, 4), normal(2, 8, 4, 64)
    got = x @ y
    got[1, 5, 16:32, 32:48] += 1
    pattern = verify("matmul", {"x": x, "y": y}, {"out": got}, hints=False)["outputs"]["out"]["pattern"]
    assert "one tile of 16 x 16: index 1 of axis 0, index 5 of axis 1, rows 16 to 31, columns 32 to 47" in pattern


def test_cut_factors_get_a_hint_and_a_dropped_term_gets_none():
    x, y = X[:32], Y[:, :32]
    cut = [(np.ascontiguousarray(array).view(np.uint32) & 0xFFFFE000).view(np.float32) for array in (x, y)]
    verdict = verify("matmul", {"x": x, "y": y}, {"out": cut[0] @ cut[1]})
    assert verdict["would_pass_with"] == [{"multiply": "tf32"}] and "passes with multiply=tf32" in str(verdict)
    assert verify("matmul", {"x": x, "y": y}, {"out": x[:, 1:] @ y[1:]})["would_pass_with"] == []


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "other"),
    [
        ("gelu", {"x": X[0]}, {}, {"approximate": True}),
        (
            "attention",
            dict(zip("qkv", [normal(1, 1, n, 8) for n in (3, 7, 7)], strict=True)),
            {"causal": "top_left"},
            {"causal": "bottom_right"},
        ),
        ("block_quant", {"x": X[:8]}, {"out_dtype": "float4_e2m1fn", "block": [32]}, {"scale_rounding": "up"}),
    ],
)
def test_a_kernel_that_follows_another_convention_is_told_so(op, inputs, attrs, other):
    verdict = verify(op, inputs, run(op, inputs, attrs | other), attrs)
    assert not verdict and verdict["would_pass_with_attrs"] == [other]
