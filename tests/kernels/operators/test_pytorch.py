"""PyTorch as a second opinion: its results on our test vectors must pass our verdicts."""

import itertools
import math

import numpy as np
import pytest

from tensorpost_kernels import cases, run, verify
from tensorpost_kernels.operators.windows import Convolution, Convolution3d, Pooling
from tensorpost_tensors.dtypes import FLOATS, HALVES, NAMES

pytestmark = pytest.mark.peers


class Differs(Exception):
    """The two are not meant to agree on this call."""


def channels_first(x, sliding):
    return x.movedim(-1, 1) if sliding.channels_last else x


def in_layout(x, sliding):
    return x.movedim(1, -1) if sliding.channels_last else x


def convolve(torch, input, filter, **attrs):
    conv = (Convolution if input.ndim == 4 else Convolution3d)(**attrs)
    images, rank = channels_first(input, conv), input.ndim - 2
    pads = list(conv.paddings) if len(conv.paddings) > rank else np.repeat(conv.paddings, 2).tolist()
    dilations = conv.dilations
    if conv.padding_algorithm != "EXPLICIT":
        pads = [0] * 2 * rank
    if conv.padding_algorithm == "SAME":
        sizes = zip(images.shape[2:], filter.shape[2:], conv.strides, strict=True)
        totals = [max((math.ceil(n / stride) - 1) * stride + k - n, 0) for n, k, stride in sizes]
        pads, dilations = [side for total in totals for side in (total // 2, total - total // 2)], 1
    padded = torch.nn.functional.pad(images, np.reshape(pads, (-1, 2))[::-1].ravel().tolist())
    function = torch.conv2d if rank == 2 else torch.conv3d
    return in_layout(function(padded, filter, None, conv.strides, 0, dilations, conv.groups), conv)


def pool(torch, x, **attrs):
    pooling, F = Pooling(**attrs), torch.nn.functional
    images, is_max = channels_first(x, pooling), pooling.pooling_type == "max"
    if pooling.global_pooling or pooling.adaptive:
        function = F.adaptive_max_pool2d if is_max else F.adaptive_avg_pool2d
        return in_layout(function(images, 1 if pooling.global_pooling else pooling.ksize), pooling)
    pads = pooling.paddings if pooling.padding_algorithm == "EXPLICIT" else (0, 0)
    if pooling.padding_algorithm == "SAME" or len(pads) > 2 or any(np.multiply(pads, 2) > pooling.ksize):
        raise Differs  # PyTorch pads evenly, and by at most half a window
    window = pooling.ksize, pooling.strides, pads
    if is_max:
        return in_layout(F.max_pool2d(images, *window, ceil_mode=pooling.ceil_mode), pooling)
    return in_layout(F.avg_pool2d(images, *window, pooling.ceil_mode, not pooling.exclusive), pooling)


def gradient(forward, *names):
    def backward(torch, **arguments):
        incoming = arguments.pop("output_grad" if "output_grad" in arguments else "out_grad")
        arguments.pop("out", None)
        varied = [arguments[name].requires_grad_() for name in names]
        gradients = torch.autograd.grad(forward(torch, **arguments), varied, incoming)
        return {f"{name}_grad": value for name, value in zip(names, gradients, strict=True)}

    return backward


def matmul(torch, x, y, transpose_x, transpose_y):
    return (x.mT if transpose_x and x.ndim > 1 else x) @ (y.mT if transpose_y and y.ndim > 1 else y)


def batch_norm(torch, x, scale, bias, mean, variance, epsilon, data_layout):
    if not x.numel():
        raise Differs
    axis = -1 if data_layout == "NHWC" else 1
    statistics = [vector.to(torch.promote_types(x.dtype, torch.float32)) for vector in (mean, variance, scale, bias)]
    return torch.nn.functional.batch_norm(x.movedim(axis, 1), *statistics, eps=epsilon).movedim(1, axis)


def layer_norm(torch, x, begin_norm_axis, epsilon, scale=None, bias=None):
    rows, wide = x.flatten(begin_norm_axis), torch.promote_types(x.dtype, torch.float32)
    scale, bias = (vector if vector is None else vector.to(wide) for vector in (scale, bias))
    variance, mean = torch.var_mean(rows.to(wide), -1, correction=0) if x.numel() else [rows.to(wide).sum(-1)] * 2
    y = torch.layer_norm(rows, rows.shape[-1:], scale, bias, epsilon).reshape(x.shape)
    # Welford's mean of a row with an infinity is NaN, where the formula gives the infinity.
    return {"y": y, "variance": variance} | ({"mean": mean} if x.isfinite().all() else {})


def rms_norm(torch, x, begin_norm_axis, epsilon, scale=None):
    if scale is not None and scale.dtype != x.dtype:
        raise Differs
    rows = x.flatten(begin_norm_axis)
    return torch.rms_norm(rows, rows.shape[-1:], scale, epsilon).reshape(x.shape)


def cross_entropy(torch, logits, label, axis, ignore_index):
    rows = logits.movedim(axis, -1).flatten(0, -2)
    loss = torch.nn.functional.cross_entropy(rows, label.long().flatten(), ignore_index=ignore_index, reduction="none")
    return {"softmax": logits.softmax(axis), "loss": loss.reshape(logits.sum(axis, keepdim=True).shape)}


def gelu(torch, x, approximate):
    if not (x.abs() < 1e30).all():
        raise Differs  # some of PyTorch's paths give NaN for plus infinity
    return torch.nn.functional.gelu(x, approximate="tanh" if approximate else "none")


def gather(torch, x, index, axis):
    axis %= x.ndim
    return x.index_select(axis, index.long().flatten()).reshape(x.shape[:axis] + index.shape + x.shape[axis + 1 :])


def reduction(name):
    def reduce(torch, x, dim, keep_dim, reduce_all, out_dtype=None):
        if out_dtype:
            raise Differs
        return getattr(x, name)(tuple(range(x.ndim)) if reduce_all or not dim else dim, keep_dim)

    return reduce


PEERS = {
    **{
        name: lambda torch, name=name, **inputs: getattr(torch, name)(*inputs.values())
        for name in ["relu", "sigmoid", "exp", "log", "sqrt", "sin", "cos", "tanh", "maximum", "minimum", "add", "mul"]
    },
    "silu": lambda torch, x: torch.nn.functional.silu(x),
    "gelu": gelu,
    "relu_grad": lambda torch, out, out_grad: torch.ops.aten.threshold_backward(out_grad, out, 0),
    "softmax": lambda torch, x, axis: x.softmax(axis),
    "softmax_with_cross_entropy": cross_entropy,
    "matmul": matmul,
    "transpose": lambda torch, x, perm: x.permute(perm),
    "concat": lambda torch, x, axis: torch.cat(x, axis),
    "gather": gather,
    "batch_norm": batch_norm,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "reduce_mean": reduction("mean"),
    "reduce_max": reduction("amax"),
    "pool2d": pool,
    "pool2d_grad": gradient(pool, "x"),
    **dict.fromkeys(["conv2d", "depthwise_conv2d", "conv3d"], convolve),
    **dict.fromkeys(["conv2d_grad", "depthwise_conv2d_grad", "conv3d_grad"], gradient(convolve, "input", "filter")),
}


def window(function):
    def pooled(torch, x, ksize, strides, paddings, dilations, padding_algorithm, ceil_mode, exclusive=None):
        if padding_algorithm != "EXPLICIT" or len(paddings) > len(ksize) or (exclusive is not None and dilations):
            raise Differs
        last = (dilations or 1, ceil_mode) if exclusive is None else (ceil_mode, not exclusive)
        return getattr(torch.nn.functional, f"{function}{len(ksize)}d")(x, ksize, strides or 1, paddings or 0, *last)

    return pooled


def conv_transpose(
    torch, x, filter, strides, paddings, dilations, padding_algorithm, groups, output_padding, output_size
):
    if (
        output_size
        or padding_algorithm != "EXPLICIT"
        or len(paddings) > x.ndim - 2
        or (output_padding and 1 in (strides or [1]))
    ):
        raise Differs
    function = getattr(torch, f"conv_transpose{x.ndim - 2}d")
    return function(x, filter, None, strides or 1, paddings or 0, output_padding or 0, groups, dilations or 1)


def grid_sample(torch, x, grid, mode, outside, align_corners):
    if mode == "cubic" and x.ndim > 4:
        raise Differs
    return torch.nn.functional.grid_sample(x, grid, mode if mode == "nearest" else f"bi{mode}", outside, align_corners)


def scan(name):
    def scanned(torch, x, axis, exclusive, reverse):
        if exclusive:
            raise Differs
        return getattr(x.flip(axis), name)(axis).flip(axis) if reverse else getattr(x, name)(axis)

    return scanned


def dft(torch, x, axis, inverse, onesided, length=None):
    if not x.numel():
        raise Differs
    signal = x[..., 0] if x.shape[-1] == 1 else torch.view_as_complex(x)
    out = getattr(torch.fft, "i" * inverse + "r" * onesided + "fft")(signal, length, axis % x.ndim)
    return torch.view_as_real(out.resolve_conj()) if out.is_complex() else out[..., None]


FUNCTIONS = (
    "erf expm1 log1p tan sinh cosh asin acos atan sinh cosh asinh acosh atanh pow floor ceil trunc round abs det"
)
SINGLE_PEERS = {
    **{name: lambda torch, name=name, **inputs: getattr(torch, name)(*inputs.values()) for name in FUNCTIONS.split()},
    "max_pool": window("max_pool"),
    "avg_pool": window("avg_pool"),
    "conv_transpose": conv_transpose,
    "grid_sample": grid_sample,
    "cumsum": scan("cumsum"),
    "cumprod": scan("cumprod"),
    "dft": dft,
    "gather_elements": lambda torch, x, index, axis: x.gather(axis, index.long()),
}
"""These are tried in float32 alone."""


def precision_of_pytorch(op, dtype):
    """Where PyTorch's 16-bit kernels on the CPU lose more than float32 arithmetic does, and so must be described."""
    if dtype not in HALVES:
        return {}
    keeps_16_bit_steps = op.startswith("softmax") or (op.endswith("_grad") and op != "relu_grad")
    goes_through_onednn = "conv" in op or op in ("matmul", "gelu")
    return {
        "accumulate": dtype if keeps_16_bit_steps else "float32",
        "flush_subnormals": goes_through_onednn and dtype == "bfloat16",
    }


def trips_onednn(op, dtype, case):
    """oneDNN's bfloat16 convolutions disagree with PyTorch's own kernels on these, so the own ones are asked.

    On processors with bfloat16 instructions, an infinity or a NaN makes NaN of outputs that should have none. The
    filter gradient of a dilated depthwise convolution is wrong too.
    """
    if "conv" not in op or dtype != "bfloat16":
        return False
    is_finite = all(np.isfinite(value).all() for value in case["inputs"].values())
    return not is_finite or (op.endswith("_grad") and max(case["attrs"]["dilations"]) > 1)


def to_torch(torch, value):
    if isinstance(value, list):
        return [to_torch(torch, item) for item in value]
    wide = value.astype(np.float64 if NAMES[value.dtype] in FLOATS else np.int64)
    return torch.from_numpy(wide).to(getattr(torch, NAMES[value.dtype]))


@pytest.mark.parametrize(
    ("op", "dtype"), [*itertools.product(PEERS, FLOATS), *((op, "float32") for op in SINGLE_PEERS)]
)
def test_pytorch_passes_the_verdict(op, dtype, monkeypatch):
    import torch

    judged = 0
    for case in cases(
        op, dtype=dtype, count=60 if op in PEERS else 130 if "pool" in op or "conv" in op else 48, errors=False
    ):
        monkeypatch.setattr(torch.backends.mkldnn, "enabled", not trips_onednn(op, dtype, case))
        inputs = {name: to_torch(torch, value) for name, value in case["inputs"].items()}
        try:
            result = (PEERS | SINGLE_PEERS)[op](torch, **inputs, **case["attrs"])
        except Differs:
            continue
        candidate = result if isinstance(result, dict) else {next(iter(case["outputs"])): result}
        verdict = verify(op, case["inputs"], candidate, case["attrs"], precision=precision_of_pytorch(op, dtype))
        assert verdict["passed"], f"{case['name']} {case['attrs']}\n{verdict['explanation']}"
        judged += 1
    assert judged >= 20


def test_cross_entropy_gradient_agrees_with_autograd():
    import torch

    rng = np.random.default_rng(0)
    logits, label, incoming = rng.standard_normal((7, 5)), np.array([0, 4, -100, 2, 2, 1, 3]), rng.standard_normal(7)
    leaf = torch.tensor(logits, requires_grad=True)
    torch.nn.functional.cross_entropy(leaf, torch.tensor(label), reduction="none").backward(torch.tensor(incoming))
    softmax = run("softmax_with_cross_entropy", {"logits": logits, "label": label})["softmax"]
    ours = run("softmax_with_cross_entropy_grad", {"softmax": softmax, "label": label, "loss_grad": incoming})
    np.testing.assert_allclose(ours["logits_grad"], leaf.grad, atol=1e-15)
