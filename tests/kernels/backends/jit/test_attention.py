"""Attention on `jit`, at sizes around its tiles, bands and blocks of keys."""

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost_kernels import InvalidRequest

from .checks import check, draw, pick, restride


def operands(random, queries, keys, dtype="float32", *, batch=2, groups=2, share=3, head_size=16, value_size=16):
    shapes = {
        "query": (batch, groups * share, queries, head_size),
        "key": (batch, groups, keys, head_size),
        "value": (batch, groups, keys, value_size),
    }
    return {name: draw(random, shape, dtype) for name, shape in shapes.items()}


@pytest.mark.parametrize("seed", range(24))
def test_random_calls_pass_their_verdict(seed):
    random = np.random.default_rng(seed)
    queries, keys, dtype = pick(random, [1, 2, 7, 49, 90]), pick(random, [1, 17, 256, 257, 600]), "float32"
    dtype = {22: "float16", 23: "bfloat16"}.get(seed, dtype)
    sizes = {"share": pick(random, [1, 3]), "head_size": pick(random, [5, 32]), "value_size": pick(random, [3, 40, 64])}
    inputs = operands(random, queries, keys, dtype, **sizes)
    if seed % 3:
        mask = draw(random, pick(random, [(2, 1, 1, keys), (queries, keys), (2 * sizes["share"], queries, keys)]))
        inputs["mask"] = mask > -1 if seed % 3 == 1 else np.where(mask > -1, mask, np.float32(-np.inf))
    attrs = {"causal": pick(random, ["none", "top_left", "bottom_right"]), "softcap": 3.0 * (seed == 21)}
    attrs["window"] = pick(random, [[-1, -1], [-1, -1], [20, 3], [300, 0]])
    check("attention", {name: restride(random, array) for name, array in inputs.items()}, attrs)


@pytest.mark.parametrize("queries", [1, 30])
def test_keys_past_their_length_are_not_read(queries):
    inputs = operands(np.random.default_rng(0), queries, 600, batch=3) | {"key_lengths": np.array([0, 261, 3])}
    for item, length in enumerate(inputs["key_lengths"]):
        inputs["key"][item, :, length:] = inputs["value"][item, :, length:] = np.nan
    outputs = check("attention", inputs, {"causal": "bottom_right"})
    assert np.isfinite(outputs["out"]).all() and not outputs["out"][0].any() and (outputs["lse"][0] == -np.inf).all()
    with pytest.raises(InvalidRequest, match="key_lengths holds 601"):
        tensorpost_kernels.run("attention", inputs | {"key_lengths": np.array([0, 601, 3])}, backend="jit")


def test_a_mask_with_one_value_for_all_keys():
    check("attention", operands(np.random.default_rng(0), 3, 20) | {"mask": np.array([[True], [False], [True]])})


def test_huge_values_and_a_nan_score():
    inputs = operands(np.random.default_rng(0), 4, 300)
    inputs["value"] *= np.float32(1e34)
    inputs["query"][1, 2, 3, 0] = np.nan
    out = check("attention", inputs)["out"]
    assert np.isnan(out[1, 2, 3]).all() and np.isfinite(out).sum() == out.size - 16
