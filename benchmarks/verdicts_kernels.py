"""The kernels that the verdict benchmark judges: float32 models of each operator, sound or with a planted fault."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tensorpost_tensors.dtypes import NUMPY, Array, DType, convert

Total = Callable[[Array], Array]
"""Adds float32 terms along the last axis."""


def sequential(terms: Array) -> Array:
    return np.cumsum(terms, -1)[..., -1]


def pairwise(terms: Array) -> Array:
    return np.asarray(np.ascontiguousarray(terms).sum(-1))


def _in_rows(terms: Array, width: int) -> Array:
    padding = [(0, 0)] * (terms.ndim - 1) + [(0, -terms.shape[-1] % width)]
    return np.pad(terms, padding).reshape(*terms.shape[:-1], -1, width)


ORDERS: dict[str, Total] = {
    "sequential": sequential,
    "reversed": lambda terms: sequential(terms[..., ::-1]),
    "shuffled": lambda terms: sequential(terms[..., np.random.default_rng(0).permutation(terms.shape[-1])]),
    "pairwise": pairwise,
    "8 lanes": lambda terms: sequential(sequential(_in_rows(terms, 8).swapaxes(-1, -2))),
    "blocks of 64": lambda terms: sequential(sequential(_in_rows(terms, 64))),
}


def _places(terms: Array) -> Array:
    return np.arange(terms.shape[-1])


def _in_16_bits(dtype: DType) -> Total:
    return lambda terms: sequential(terms.astype(NUMPY[dtype])).astype(np.float32)


@dataclass(frozen=True)
class Parts:
    """The parts of a kernel that a fault can replace."""

    total: Total = pairwise
    pad_mode: Any = "constant"
    short: int = 0

    def mean(self, terms: Array) -> Array:
        return self.total(terms) / np.float32(terms.shape[-1] - self.short)

    def windows(self, images: Array) -> Array:
        """3 by 3 windows over a padding of 1, as [N, C, H, W, 9]."""
        padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)], self.pad_mode)
        return sliding_window_view(padded, (3, 3), (2, 3)).reshape(*images.shape, 9)


FAULTY_PARTS = {
    "a dropped term": Parts(lambda terms: pairwise(terms * (_places(terms) != terms.shape[-1] // 3))),
    "a dropped tail": Parts(lambda terms: pairwise(terms * (_places(terms) < terms.shape[-1] // 8 * 8))),
    "a float16 accumulator": Parts(_in_16_bits("float16")),
    "a bfloat16 accumulator": Parts(_in_16_bits("bfloat16")),
    "wrong padding": Parts(pad_mode="edge"),
    "n - 1 for n": Parts(short=1),
}


def truncated(values: Array, dtype: DType) -> Array:
    nearest = convert(values, dtype)
    outward = np.abs(nearest.astype(np.float64)) > np.abs(values)
    return np.asarray(nearest.view(f"u{nearest.itemsize}") - outward).view(nearest.dtype)


def spoiled(result: Array) -> Iterator[tuple[str, Array]]:
    """The faults that lie in how a right result is stored."""
    unwritten, with_nan = result.copy(), result.copy()
    unwritten[..., -1] = 0
    with_nan.flat[result.size // 2] = np.nan
    yield from [("an unwritten column", unwritten), ("one NaN", with_nan)]


@dataclass(frozen=True)
class Problem:
    """`model` takes `Parts` and then the inputs, and `peer` takes PyTorch and then the inputs."""

    op: str
    output: str
    shapes: Mapping[str, Any]
    model: Callable[..., Array]
    peer: Callable[..., Any]
    attrs: Mapping[str, Any] = field(default_factory=dict)


def _product(parts: Parts, x: Array, y: Array) -> Array:
    return parts.total(x[:, None, :] * y.T)


def _convolution(parts: Parts, images: Array, filters: Array) -> Array:
    columns = np.moveaxis(parts.windows(images), 1, 3).reshape(len(images), 1, *images.shape[2:], -1)
    return parts.total(columns * filters.reshape(len(filters), 1, 1, -1))


def _filter_gradient(parts: Parts, images: Array, filters: Array, incoming: Array) -> Array:
    columns = parts.windows(images).transpose(1, 4, 0, 2, 3).reshape(-1, incoming[:, 0].size)
    return _product(parts, incoming.swapaxes(0, 1).reshape(len(filters), -1), columns.T).reshape(filters.shape)


def _layer_norm(parts: Parts, x: Array, scale: Array, bias: Array) -> Array:
    centred = x - Parts(parts.total).mean(x)[:, None]
    return np.asarray(centred / np.sqrt(parts.mean(centred * centred)[:, None] + np.float32(1e-5)) * scale + bias)


def _rms_norm(parts: Parts, x: Array, scale: Array) -> Array:
    return np.asarray(x / np.sqrt(parts.mean(x * x)[:, None] + np.float32(1e-5)) * scale)


def _softmax(parts: Parts, x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / parts.total(powers)[:, None])


_PADDED = {"paddings": [1, 1]}
PROBLEMS = [
    Problem("matmul", "out", {"x": (8, 4093), "y": (4093, 9)}, _product, lambda torch, x, y: x @ y),
    Problem(
        "fc",
        "out",
        {"input": (16, 300), "w": (300, 17), "bias": (17,)},
        lambda parts, x, w, bias: _product(parts, x, w) + bias,
        lambda torch, x, w, bias: torch.addmm(bias, x, w),
    ),
    Problem(
        "conv2d",
        "output",
        {"input": (1, 19, 10, 11), "filter": (6, 19, 3, 3)},
        _convolution,
        lambda torch, x, w: torch.conv2d(x, w, padding=1),
        _PADDED,
    ),
    Problem(
        "conv2d_grad",
        "filter_grad",
        {"input": (3, 4, 14, 15), "filter": (5, 4, 3, 3), "output_grad": (3, 5, 14, 15)},
        _filter_gradient,
        lambda torch, x, w, g: torch.nn.grad.conv2d_weight(x, w.shape, g, padding=1),
        _PADDED,
    ),
    Problem(
        "pool2d",
        "out",
        {"x": (2, 3, 12, 13)},
        lambda parts, x: parts.mean(parts.windows(x)),
        lambda torch, x: torch.nn.functional.avg_pool2d(x, 3, 1, 1),
        {"pooling_type": "avg", "ksize": [3, 3], "exclusive": False} | _PADDED,
    ),
    Problem(
        "reduce_sum", "out", {"x": (48, 4093)}, lambda parts, x: parts.total(x), lambda torch, x: x.sum(1), {"dim": [1]}
    ),
    Problem("reduce_mean", "out", {"x": (1021, 64)}, lambda parts, x: parts.mean(x.T), lambda torch, x: x.mean(0)),
    Problem(
        "sum",
        "out",
        {"x": [(9, 33)] * 19},
        lambda parts, x: parts.total(np.stack(x, -1)),
        lambda torch, x: torch.stack(x).sum(0),
    ),
    Problem(
        "layer_norm",
        "y",
        {"x": (8, 773), "scale": (773,), "bias": (773,)},
        _layer_norm,
        lambda torch, x, scale, bias: torch.layer_norm(x, [773], scale, bias),
    ),
    Problem(
        "rms_norm",
        "out",
        {"x": (8, 773), "scale": (773,)},
        _rms_norm,
        lambda torch, x, w: torch.rms_norm(x, [773], w, 1e-5),
    ),
    Problem("softmax", "out", {"x": (8, 1003)}, _softmax, lambda torch, x: x.softmax(-1)),
    Problem("mul", "out", {"x": (31, 33), "y": (33,)}, lambda parts, x, y: x * y, lambda torch, x, y: x * y),
    Problem("tanh", "out", {"x": (31, 33)}, lambda parts, x: np.tanh(x), lambda torch, x: x.tanh()),
]
