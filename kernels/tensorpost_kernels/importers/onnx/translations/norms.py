"""Normalisations and softmax. 16-bit floats are worked on in float32, whatever `stash_type` says."""

import math
from collections.abc import Sequence
from typing import Any

from tensorpost_tensors.dtypes import working

from ....core.shapes import axis_within
from ..builder import Builder
from ..table import translates
from ..values import Refusal, Value
from .products import along_channels

_LARGEST_EPSILON = 0.001  # that `layer_norm` takes


def _wide(x: Value) -> Value:
    return x.cast(working(x.dtype))


def _centred(g: Builder, x: Value, axes: Sequence[int]) -> tuple[Value, Value, Value]:
    """`x` less its mean, the mean, and the variance."""
    mean: Value = g.op("reduce_mean", _wide(x), dim=axes, keep_dim=True)
    centred = _wide(x) - mean
    return centred, mean, g.op("reduce_mean", centred * centred, dim=axes, keep_dim=True)


def standardised(g: Builder, x: Value, axis: int, epsilon: float) -> Any:
    """`x` with mean 0 and variance 1 over the axes from `axis` on, which is counted from the front."""
    if epsilon > _LARGEST_EPSILON:
        centred = _centred(g, x, range(axis, x.rank))[0]
        return g.emit("rms_norm", centred, begin_norm_axis=axis, epsilon=epsilon).cast(x.dtype)
    if axis == 0:
        return standardised(g, x.unsqueeze(0), 1, epsilon).squeeze(0)
    return g.op("layer_norm", x, begin_norm_axis=axis, epsilon=epsilon)[0]


@translates("LayerNormalization")
def layer_normalization(
    g: Builder,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    axis = axis_within("axis", axis, x.rank)
    if (
        axis
        and epsilon <= _LARGEST_EPSILON
        and all(each is None or each.dims == x.shape[axis:] for each in (scale, bias))
    ):
        flat = [each and each.reshape([-1]) for each in (scale, bias)]
        y = g.op("layer_norm", x, *flat, begin_norm_axis=axis, epsilon=epsilon)[0]
    else:
        y = standardised(g, _wide(x), axis, epsilon) * _wide(scale)
        y = (y if bias is None else y + _wide(bias)).cast(x.dtype)
    if not any(g.wanted[1:]):
        return [y]
    _, mean, variance = _centred(g, x, range(axis, x.rank))
    statistics = [mean, 1 / g.op("sqrt", variance + epsilon)]
    return [y, *(each.cast("bfloat16" if stash_type == 16 else "float32") for each in statistics)]


@translates("RMSNormalization")
def rms_normalization(
    g: Builder, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    if scale.dtype == x.dtype and scale.dims == x.shape[axis:]:
        return g.op("rms_norm", x, scale, begin_norm_axis=axis, epsilon=epsilon)
    return g.op("rms_norm", _wide(x), begin_norm_axis=axis, epsilon=epsilon).cast(scale.dtype) * scale


def _per_channel(normal: Value, scale: Value, bias: Value) -> Value:
    factor, shift = (along_channels(each, normal.rank).cast(normal.dtype) for each in (scale, bias))
    return normal * factor + shift


@translates("InstanceNormalization")
def instance_normalization(g: Builder, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    return _per_channel(standardised(g, _wide(x), 2, epsilon), scale, bias).cast(x.dtype)


@translates("GroupNormalization")
def group_normalization(
    g: Builder, x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    grouped = _wide(x).reshape([x.shape[0], num_groups, math.prod(x.shape[1:]) // num_groups])
    normal = standardised(g, grouped, 2, epsilon)
    if g.opset < 21:  # There was one scale for each group then.
        return _per_channel(normal, scale, bias).reshape(x.shape).cast(x.dtype)
    return _per_channel(normal.reshape(x.shape), scale, bias).cast(x.dtype)


@translates("BatchNormalization")
def batch_normalization(
    g: Builder,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> list[Value]:
    if not spatial or (any(g.wanted[1:]) and not training_mode):
        raise Refusal("this form of it is not supported. Export the model in evaluation mode")
    running = []
    if training_mode:
        _, *found = _centred(g, x, [axis for axis in range(x.rank) if axis != 1])
        pairs = list(zip((mean, variance), (each.reshape([-1]) for each in found), strict=True))
        running = [old * momentum + new.cast(old.dtype) * (1 - momentum) for old, new in pairs]
        mean, variance = (new for _, new in pairs)
    parameters = [each.cast(working(x.dtype)) for each in (scale, bias, mean, variance)]
    if 2 <= x.rank <= 5:
        return [g.op("batch_norm", x, *parameters, epsilon=epsilon), *running]
    flat = x.reshape([-1, 1] if x.rank == 1 else [*x.shape[:2], -1])
    return [g.op("batch_norm", flat, *parameters, epsilon=epsilon).reshape(x.shape), *running]


@translates("LpNormalization")
def lp_normalization(g: Builder, x: Value, *, axis: int = -1, p: int = 2) -> Any:
    if p not in (1, 2):
        raise Refusal(f"p must be 1 or 2, but is {p}")
    wide = _wide(x)
    total = g.op("reduce_sum", g.op("abs", wide) if p == 1 else wide * wide, dim=[axis], keep_dim=True)
    norm = total if p == 1 else g.op("sqrt", total)
    return g.op("select_v2", g.op("equal", norm, 0), 0, wide / norm).cast(x.dtype)


def _rows(g: Builder, x: Value, axis: int | None) -> tuple[Value, int]:
    """Before opset 13, a softmax spans all axes from `axis` on."""
    if g.opset >= 13 or axis == -1:
        return x, -1 if axis is None else axis
    axis = axis_within("axis", 1 if axis is None else axis, x.rank)
    return (x if axis == x.rank - 1 else g.op("flatten", x, axis=axis)), -1


@translates("Softmax")
def softmax(g: Builder, x: Value, *, axis: int | None = None) -> Any:
    rows, axis = _rows(g, x, axis)
    result = g.op("softmax", rows, axis=axis)
    return result if rows is x else result.reshape(x.shape)


def log_probabilities(g: Builder, x: Value, axis: int) -> Value:
    """The largest term of the sum is 1. Leaving it to `log1p` keeps the digits of a probability that is close to 1."""

    def total(terms: Value) -> Any:
        return g.op("reduce_sum", terms, dim=[axis], keep_dim=True)

    shifted: Value = _wide(x) - g.op("reduce_max", _wide(x), dim=[axis], keep_dim=True)
    is_largest = g.op("equal", shifted, 0)
    others = total(g.op("select_v2", is_largest, 0, g.op("exp", shifted))) + (total(is_largest.cast(shifted.dtype)) - 1)
    logarithm: Value = g.op("log1p", others)
    return (shifted - logarithm).cast(x.dtype)


@translates("LogSoftmax")
def log_softmax(g: Builder, x: Value, *, axis: int | None = None) -> Value:
    rows, axis = _rows(g, x, axis)
    result = log_probabilities(g, rows, axis)
    return result if rows is x else result.reshape(x.shape)
