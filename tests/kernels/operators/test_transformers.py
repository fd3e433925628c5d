"""Attention, rotary embedding, the RMS norms and the gradients: values by hand and by PyTorch, and their verdicts."""

import tracemalloc

import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, run, verify
from tensorpost_kernels.dispatch.calls import prepare
from tensorpost_kernels.runtime.jobs import Cancelled, never
from tensorpost_tensors.dtypes import convert


def normal(*shape, seed=0, dtype="float32"):
    return convert(np.random.default_rng(seed).standard_normal(shape), dtype)


def seen(queries, keys, attrs, **inputs):
    """Which keys each query sees, as a string of digits: equal scores spread its weight evenly over those."""
    zeros = np.zeros((1, 1, max(queries, keys), 1))
    inputs |= {"query": zeros[:, :, :queries], "key": zeros[:, :, :keys], "value": np.eye(keys)[None, None]}
    got = run("attention", inputs, attrs)
    kept = got["out"][0, 0] > 0
    np.testing.assert_allclose(np.exp(got["lse"][0, 0]), kept.sum(1))
    return " ".join("".join(map(str, row)) for row in kept.astype(int))


@pytest.mark.parametrize(
    ("queries", "keys", "attrs", "inputs", "wanted"),
    [
        (2, 4, {"causal": "top_left"}, {}, "1000 1100"),
        (2, 4, {"causal": "bottom_right"}, {}, "1110 1111"),
        (3, 2, {"causal": "bottom_right"}, {}, "00 10 11"),
        (2, 4, {"causal": "bottom_right"}, {"key_lengths": [3]}, "1100 1110"),
        (1, 2, {}, {"key_lengths": [0]}, "00"),
        (3, 4, {"window": [0, 1]}, {}, "1100 0110 0011"),
        (2, 4, {"window": [1, 5], "causal": "bottom_right"}, {}, "0110 0011"),
        (2, 2, {"window": [2**63, 2**63]}, {}, "11 11"),
        (2, 3, {"causal": "top_left"}, {"mask": [False, True, True]}, "000 010"),
        (1, 3, {}, {"mask": [0, "-Infinity", 0]}, "101"),
    ],
)
def test_which_keys_a_query_sees(queries, keys, attrs, inputs, wanted):
    assert seen(queries, keys, attrs, **inputs) == wanted


def test_attention_caps_before_it_masks_and_never_reads_unused_keys():
    inputs = {"query": [[[[100.0]]]], "key": [[[[1], [-1], ["NaN"]]]], "value": [[[[1], [0], ["NaN"]]]]}
    got = run("attention", inputs | {"mask": [0, 4, 0], "key_lengths": [2]}, {"softcap": 2})
    assert got["out"].item() == 0.5 and got["lse"].item() == pytest.approx(2 + np.log(2))
    with pytest.raises(InvalidRequest, match="key_lengths holds 4, but each must be from 0 to the number of keys, 3"):
        run("attention", inputs | {"key_lengths": [4]})
    with pytest.raises(InvalidRequest, match="one of 'none', 'top_left', 'bottom_right', but got True"):
        run("attention", inputs, {"causal": True})


@pytest.mark.parametrize("op", ["attention", "attention_grad"])
def test_attention_keeps_to_its_estimate_and_stops_when_its_caller_leaves(op):
    x = normal(1, 1, 1024, 8)
    inputs = dict.fromkeys(["query", "key", "value", "out_grad"][: 3 + (op != "attention")], x)
    job = prepare(op, inputs, {"causal": "top_left", "softcap": 5}, "numpy")
    tracemalloc.start()
    try:
        job.run(never)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= job.cost.scratch_bytes + job.cost.result_bytes < 1024 * 1024 * 2
    with pytest.raises(Cancelled):
        job.run(lambda: True)


@pytest.mark.parametrize("backend", ["numpy", "jit"])
def test_rotary_embedding(backend):
    inputs = {"x": [[[[1.0, 2, 3, 4, 5]]]], "cos": [[1, 1], [0, 0.5]], "sin": [[0, 0], [1, 2]], "positions": [[1]]}
    for interleaved, wanted in ((False, [-3, -7, 1, 6, 5]), (True, [-2, 1, -6.5, 8, 5])):
        out = run("rotary_embedding", inputs, {"rotary_dim": 4, "interleaved": interleaved}, backend)["out"]
        assert out.ravel().tolist() == wanted
    with pytest.raises(InvalidRequest, match="positions holds the index 2"):
        run("rotary_embedding", inputs | {"positions": [[2]]}, {"rotary_dim": 4}, backend)


@pytest.mark.parametrize("backend", ["numpy", "jit"])
def test_add_rms_norm(backend):
    got = run("add_rms_norm", {"x": [[1, 3]], "residual": [[0, 4]], "scale": [5, 10]}, {"epsilon": 0}, backend)
    assert got["sum"].tolist() == [[1, 7]] and got["out"][0].tolist() == pytest.approx([1, 14])


def llama_norm(h, scale, dtype, epsilon=1e-5):
    h = convert(h, "float32")
    normal = convert(h / np.sqrt((h * h).mean(-1, keepdims=True) + np.float32(epsilon)), dtype)
    return convert(normal, "float32") * convert(scale, "float32")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_an_rms_norm_may_round_before_its_scale_but_not_truncate(dtype):
    x, scale = normal(4, 4096, dtype=dtype), convert(1 + normal(4096, seed=1) / 10, dtype)
    exact = llama_norm(x, scale, "float32")
    nearest = convert(exact, dtype)
    truncated = (nearest.view(np.uint16) - (np.abs(convert(nearest, "float32")) > np.abs(exact))).view(nearest.dtype)
    for out, passes in ((convert(llama_norm(x, scale, dtype), dtype), True), (nearest, True), (truncated, False)):
        assert verify("rms_norm", {"x": x, "scale": scale}, {"out": out})["passed"] == passes


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_fused_norm_may_read_its_sum_rounded_or_not(dtype):
    x, residual, scale = (
        normal(4, 900, dtype=dtype),
        normal(4, 900, seed=1, dtype=dtype),
        normal(900, seed=2, dtype=dtype),
    )
    total = convert(x, "float32") + convert(residual, "float32")
    for read, passes in ((total, True), (convert(total, dtype), True), (total + 0.01, False)):
        for kind in (dtype, "float32"):
            candidate = {"out": convert(llama_norm(read, scale, kind), dtype), "sum": convert(total, dtype)}
            assert verify("add_rms_norm", {"x": x, "residual": residual, "scale": scale}, candidate)["passed"] == passes


def with_pytorch(torch):
    """For each operator with a gradient: its inputs' shapes, its attributes, and the same in PyTorch."""
    F = torch.nn.functional
    heads = {"query": (2, 4, 33, 16), "key": (2, 2, 70, 16), "value": (2, 2, 70, 16)}
    yield (
        "attention",
        heads,
        {"causal": "top_left"},
        lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True),
    )
    yield (
        "layer_norm",
        {"x": (40, 300), "scale": (300,), "bias": (300,)},
        {},
        lambda x, *rest: F.layer_norm(x, [300], *rest),
    )
    yield "rms_norm", {"x": (40, 300), "scale": (300,)}, {}, lambda x, scale: F.rms_norm(x, [300], scale, 1e-5)
    yield "softmax", {"x": (300, 7)}, {"axis": 0}, lambda x: x.softmax(0)
    yield "silu", {"x": (5000,)}, {}, F.silu
    yield "gelu", {"x": (5000,)}, {}, F.gelu
    yield "gelu", {"x": (5000,)}, {"approximate": True}, lambda x: F.gelu(x, approximate="tanh")
    yield "matmul", {"x": (3, 1, 20, 9), "y": (4, 20, 30)}, {"transpose_x": True}, lambda x, y: x.mT @ y
    yield "matmul", {"x": (20,), "y": (4, 30, 20)}, {"transpose_y": True}, lambda x, y: x @ y.mT


@pytest.mark.peers
@pytest.mark.parametrize(("spread", "offset"), [(1, 0), (4, 0), (1, 30)])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_pytorch_gradients_pass_and_slightly_wrong_ones_fail(dtype, spread, offset):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    kind = getattr(torch, dtype)
    precision = {"intermediates": dtype} if kind.itemsize == 2 else None
    for op, shapes, attrs, function in with_pytorch(torch):
        inputs = {name: torch.randn(shape) * spread + offset * (name == "x") for name, shape in shapes.items()}
        inputs = {name: value.to(kind).requires_grad_() for name, value in inputs.items()}
        out = function(*inputs.values())
        out.backward(incoming := torch.randn_like(out))
        gradients = {f"{name}_grad": value.grad for name, value in inputs.items()}
        inputs = ({"out": out} if op == "softmax" else inputs) | {"out_grad": incoming}
        verdict = verify(f"{op}_grad", inputs, gradients, attrs, precision=precision)
        assert verdict["passed"], f"{op}\n{verdict['explanation']}"
        for name, gradient in gradients.items() if not offset else ():
            wrong = {name: gradient * (1.25 if precision else 1.002)}
            assert not verify(f"{op}_grad", inputs, wrong, attrs, precision=precision)["passed"], (op, name)
