"""The sum of a residual stream and its RMS norm, which decoders compute in one kernel."""

from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dims import Shape, Spec
from tensorpost_tensors.dtypes import Array, DType, convert

from ..core.accuracy import EXACT, Accuracy, Bound, Chip
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import require_shape
from .norm import draw_group, rms_norm, rms_norm_bound, rms_norm_shape
from .types import Float, Parameter, wide


class ResidualNorm(NamedTuple):
    out: Float
    sum: Float


def _normed(total: Array, scale: Array | None, epsilon: float, begin_norm_axis: int) -> Array:
    return np.asarray(rms_norm.reference.function(total, scale, epsilon=epsilon, begin_norm_axis=begin_norm_axis))


@operator(
    aliases=["fused_add_rms_norm"],
    spellings={"weight": "scale", "skip": "residual", "eps": "epsilon", "y": "out", "residual_out": "sum"},
    example={"x": [[1, 1]], "residual": [[2, 3]], "scale": [1, 2]},
)
def add_rms_norm(
    x: Float, residual: Float, scale: Parameter | None = None, *, epsilon: float = 1e-5, begin_norm_axis: int = -1
) -> ResidualNorm:
    """`sum = x + residual`, and `out = rms_norm(sum, scale)`.

    Here the norm reads the sum before it is rounded. A kernel that reads it afterwards passes too.
    """
    total = wide(x) + residual
    return ResidualNorm(_normed(total, scale, epsilon, begin_norm_axis), total)


@add_rms_norm.shape
def _(x: Spec, residual: Spec, scale: Spec | None, epsilon: float, begin_norm_axis: int) -> Shape:
    require_shape("residual", residual, x.shape, "that of x")
    return rms_norm_shape(x, scale, epsilon, begin_norm_axis)


@add_rms_norm.accuracy
def _(
    x: Array,
    residual: Array,
    scale: Array | None,
    epsilon: float,
    begin_norm_axis: int,
    dtypes: dict[str, DType],
    chip: Chip,
) -> dict[str, Accuracy]:
    total = x + residual
    rounded = wide(convert(total, dtypes["x"]))
    first, second = (rms_norm_bound(each, scale, epsilon, begin_norm_axis, dtypes, chip) for each in (total, rounded))
    apart = _normed(rounded, scale, epsilon, begin_norm_axis) - _normed(total, scale, epsilon, begin_norm_axis)
    error = np.fmax(first.error, np.abs(apart).reshape(np.shape(second.error)) + second.error)
    return {"out": Bound(error, term=first.term), "sum": EXACT}


@add_rms_norm.cases
def _(draw: Draw) -> None:
    group = draw_group(draw, 0)
    draw.tensor("residual", draw.inputs["x"].spec.shape, "finite")
    if draw.has("scale"):
        draw.tensor("scale", (group,), "finite")
