"""Normalisations. The references compute in float64."""

import math
from typing import Literal, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Shape, Spec, differ, product
from tensorpost_tensors.dtypes import Array, DType

from ..core.accuracy import Bound, Chip
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import axis_within, bad_attribute, bad_input, require_rank, require_shape
from .normalised import Normalised
from .types import Float, Parameter, Working, wide


def group_rows(x: Array, begin_norm_axis: int) -> Array:
    """Each group as one row."""
    return wide(x).reshape(math.prod(x.shape[:begin_norm_axis]), math.prod(x.shape[begin_norm_axis:]))


def _affine(normal: Array, scale: Array | None, bias: Array | None = None) -> Array:
    scaled = normal if scale is None else normal * scale.reshape(-1)
    return scaled if bias is None else scaled + bias


def _require_group(x: Spec, axis: int) -> None:
    if product(x.shape[axis:]) == 0:
        raise bad_input("x", f"x {list(x.shape)} has no values from axis {axis} on, so nothing to normalise over.")


def _require_epsilon(epsilon: float, most: float = math.inf) -> None:
    if not 0 <= epsilon <= most:
        legal = f"from 0 to {most}" if most < math.inf else "0 or more"
        raise bad_attribute("epsilon", f"epsilon must be {legal}, but is {epsilon}.")


class LayerNorm(NamedTuple):
    y: Float
    mean: Working
    variance: Working


@operator(aliases=["paddle.layer_norm"], example={"x": [[1.0, 2, 3], [4, 5, 6]], "scale": [1, 1, 2]})
def layer_norm(
    x: Float,
    scale: Parameter | None = None,
    bias: Parameter | None = None,
    *,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
) -> LayerNorm:
    """Normalise each group of `x` to mean 0 and variance 1, then scale and shift it.

    A group is all axes from `begin_norm_axis` on, and has `K` elements:

        mean = sum(x) / K        variance = sum((x - mean)^2) / K
        y = (x - mean) / sqrt(variance + epsilon) * scale + bias

    `scale` and `bias` have shape `[K]`, however many axes a group spans. `epsilon` is from 0 to 0.001, as in Paddle.
    """
    rows = group_rows(x, begin_norm_axis)
    mean = rows.mean(1, keepdims=True)
    # Two passes, because the one-pass variance cancels when the mean is large.
    centred = rows - mean
    variance = np.square(centred).mean(1, keepdims=True)
    y = _affine(centred / np.sqrt(variance + epsilon), scale, bias)
    groups = x.shape[:begin_norm_axis]
    return LayerNorm(y.reshape(x.shape), mean.reshape(groups), variance.reshape(groups))


@layer_norm.shape
def layer_norm_shapes(
    x: Spec, scale: Spec | None, bias: Spec | None, begin_norm_axis: int, epsilon: float
) -> dict[str, Shape]:
    require_rank("x", x, 2, or_more=True)
    if not 1 <= begin_norm_axis < x.ndim:
        detail = f"begin_norm_axis must be from 1 to {x.ndim - 1} for x {list(x.shape)}, but is {begin_norm_axis}."
        raise bad_attribute("begin_norm_axis", detail)
    _require_epsilon(epsilon, 0.001)
    _require_group(x, begin_norm_axis)
    for name, tensor in (("scale", scale), ("bias", bias)):
        if tensor is not None:
            require_shape(name, tensor, (product(x.shape[begin_norm_axis:]),), "one value for each element of a group")
    return {"y": x.shape, "mean": x.shape[:begin_norm_axis], "variance": x.shape[:begin_norm_axis]}


@layer_norm.accuracy
def _(
    x: Array, scale: Array | None, bias: Array | None, begin_norm_axis: int, epsilon: float, chip: Chip
) -> dict[str, Bound]:
    rows = group_rows(x, begin_norm_axis)
    normalised = Normalised.of(rows, epsilon, chip, centre=True)
    y = normalised.bound(chip).mapped(lambda error: np.abs(_affine(error, scale)))
    return {
        "y": y._replace(error=y.error + (0 if bias is None else chip.steps(2, bias)), relative=chip.unit),
        "mean": chip.mean(rows),
        "variance": Bound(normalised.variance_error, term=chip.mean(np.square(rows - rows.mean(1)[:, None])).term),
    }


def draw_group(draw: Draw, least_axis: int) -> int:
    """Draw `x` and the attributes, and return the size of a group."""
    dims = draw.dims(least_axis + 1)
    shape = draw.tensor("x", (*dims[:-1], draw.given("scale", 0, dims[-1])))
    draw.attr("epsilon", 1e-5, 1e-6, 1e-3)
    axis = draw.attr("begin_norm_axis", len(shape) - 1, draw.between(least_axis, len(shape) - 1))
    return math.prod(shape[axis:])


@layer_norm.cases
def _(draw: Draw) -> None:
    group = draw_group(draw, 1)
    for name in filter(draw.has, ["scale", "bias"]):
        draw.tensor(name, (group,), "finite")


@operator(
    aliases=["paddle.rms_norm"],
    spellings={"norm_weight": "scale", "weight": "scale", "y": "out"},
    example={"x": [[3, 4]], "scale": [1, 2]},
)
def rms_norm(x: Float, scale: Parameter | None = None, *, epsilon: float = 1e-5, begin_norm_axis: int = -1) -> Float:
    """`x / sqrt(mean(x^2) + epsilon) * scale`, with the mean taken over all axes from `begin_norm_axis` on.

    `scale` has the shape of those axes, or is flat. A kernel may round to the dtype of `x` before it scales, as Llama's
    does, and still pass.
    """
    rows = group_rows(x, begin_norm_axis)
    return _affine(rows / np.sqrt(np.square(rows).mean(1, keepdims=True) + epsilon), scale).reshape(x.shape)


@rms_norm.shape
def rms_norm_shape(x: Spec, scale: Spec | None, epsilon: float, begin_norm_axis: int) -> Shape:
    axis = axis_within("begin_norm_axis", begin_norm_axis, x.ndim)
    _require_epsilon(epsilon)
    _require_group(x, axis)
    if scale is not None and differ(scale.shape, x.shape[axis:]):
        require_shape("scale", scale, (product(x.shape[axis:]),), "one value for each element of a group")
    return x.shape


@rms_norm.accuracy
def rms_norm_bound(
    x: Array, scale: Array | None, epsilon: float, begin_norm_axis: int, dtypes: dict[str, DType], chip: Chip
) -> Bound:
    normalised = Normalised.of(group_rows(x, begin_norm_axis), epsilon, chip, centre=False)
    if scale is None:
        return normalised.bound(chip)
    return normalised.stored_bound(dtypes["x"], chip).mapped(lambda error: np.abs(_affine(error, scale)))


@rms_norm.cases
def _(draw: Draw) -> None:
    group = draw_group(draw, 0)
    if draw.has("scale"):
        draw.tensor("scale", (group,), "finite")


def channel_axis(data_layout: str, rank: int) -> int:
    return rank - 1 if data_layout.endswith("C") else 1


def _by_channel(x: Array, data_layout: str, *vectors: Array) -> list[Array]:
    trailing = (1,) * (x.ndim - 1 - channel_axis(data_layout, x.ndim))
    return [wide(vector).reshape(len(vector), *trailing) for vector in vectors]


@operator(
    aliases=["paddle.batch_norm"],
    spellings={"data_format": "data_layout", "out": "y"},
    output="y",
    example={
        "x": [[1.0, 2], [3, 4]],
        "scale": [1, 2],
        "bias": [0, 1],
        "mean": [2, 3],
        "variance": [1, 4],
        "epsilon": 0,
    },
)
def batch_norm(
    x: Float,
    scale: Parameter,
    bias: Parameter,
    mean: Parameter,
    variance: Parameter,
    *,
    epsilon: float = 1e-5,
    data_layout: Literal["NCHW", "NHWC", "NCL", "NLC", "NCDHW", "NDHWC"] = "NCHW",
) -> Float:
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with stored statistics for each channel.

    This is the form for inference. `x` has rank 2 or more. Its channels lie along axis 1, or along the last axis if
    `data_layout` ends in C.
    """
    scale, bias, mean, variance = _by_channel(x, data_layout, scale, bias, mean, variance)
    return np.asarray((x - mean) / np.sqrt(variance + epsilon) * scale + bias)


@batch_norm.shape
def _(x: Spec, scale: Spec, bias: Spec, mean: Spec, variance: Spec, epsilon: float, data_layout: str) -> Shape:
    require_rank("x", x, 2, or_more=True)
    _require_epsilon(epsilon)
    channels = x.shape[channel_axis(data_layout, x.ndim)]
    for name, tensor in (("scale", scale), ("bias", bias), ("mean", mean), ("variance", variance)):
        require_shape(name, tensor, (channels,), f"one value for each channel of x {list(x.shape)} in {data_layout}")
    return x.shape


@batch_norm.accuracy
def _(
    x: Array, scale: Array, bias: Array, mean: Array, variance: Array, epsilon: float, data_layout: str, chip: Chip
) -> Array:
    # Kernels fold the statistics into one factor and one offset, so x and the mean are scaled before they cancel.
    scale, bias, mean, variance = _by_channel(x, data_layout, scale, bias, mean, variance)
    return chip.steps(8, (np.abs(x) + np.abs(mean)) / np.sqrt(variance + epsilon) * scale) + chip.steps(2, bias)


@batch_norm.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("x", draw.dims(2))
    channels = (shape[channel_axis(draw.attr("data_layout", "NCHW", "NHWC"), len(shape))],)
    draw.tensor("scale", channels, lambda rng, shape, inputs: rng.uniform(0.5, 2, shape) * rng.choice([-1, 1], shape))
    draw.tensor("bias", channels, "finite")
    draw.tensor("mean", channels, "finite")
    draw.tensor("variance", channels, lambda rng, shape, inputs: np.exp(rng.uniform(-9, 3, shape)))
    draw.attr("epsilon", 1e-5, 1e-3)
