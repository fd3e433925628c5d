"""The gradients of `layer_norm` and `rms_norm`. The references compute in float64."""

from typing import Annotated, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Shape, Spec
from tensorpost_tensors.dtypes import Array, DType

from ..core.accuracy import Bound, Chip
from ..core.declaration import Derived
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import require_shape
from .norm import draw_group, group_rows, layer_norm_shapes, rms_norm_shape
from .normalised import Normalised
from .types import Float, Parameter

ScaleGrad = Annotated[Array, Derived(lambda x, scale: scale or x)]
BiasGrad = Annotated[Array, Derived(lambda x, bias: bias or x)]


def _means(rows: Array) -> Array:
    return np.asarray(rows.mean(1, keepdims=True))


def _scaled(incoming: Array, scale: Array | None) -> Array:
    return incoming if scale is None else incoming * scale.reshape(-1)


def _gradients(rows: Array, incoming: Array, scale: Array | None, epsilon: float, *, centre: bool) -> list[Array]:
    """Those of the rows and of the scale."""
    centred = rows - _means(rows) if centre else rows
    inverse = 1 / np.sqrt(_means(np.square(centred)) + epsilon)
    normal, scaled = centred * inverse, _scaled(incoming, scale)
    rest = scaled - normal * _means(scaled * normal)
    return [inverse * (rest - _means(scaled) if centre else rest), (incoming * normal).sum(0)]


def _x_bound(rows: Array, scaled: Array, forward: Normalised, chip: Chip, *, centre: bool) -> Bound:
    normal, inverse, size = forward.normal, forward.inverse, np.abs(forward.normal)
    stretch, shift = forward.inverse_error / inverse, forward.shift * inverse
    along, mean = np.abs(_means(scaled * normal)), np.abs(_means(scaled)) * centre
    # Many kernels add products with x itself, and take the mean's share out afterwards.
    offset = np.abs(_means(rows)) * inverse * centre
    summing = chip.mean(scaled * rows * inverse if centre else scaled * normal)
    mean_error = np.reshape(chip.mean(scaled).error, (-1, 1)) * centre
    along_error = np.reshape(summing.error, (-1, 1)) + stretch * along + (shift + 8 * chip.unit * offset) * mean
    along_error += offset * mean_error
    parts = np.abs(scaled) + mean + size * along
    error = size * (along_error + stretch * along) + (shift + 8 * chip.unit * offset) * along + mean_error
    term = None if summing.term is None else inverse * size * summing.term[:, None]
    return Bound(inverse * (error + stretch * parts) + chip.steps(8, inverse * parts), term=term)


def _scale_bound(incoming: Array, normal: Array, normal_error: Array | float, chip: Chip) -> Bound:
    """The rows' errors add as independent ones do, unless rows repeat, and then as the terms do."""
    terms, errors = incoming * normal, np.abs(incoming) * normal_error
    worst = errors.sum(0)
    likely = 3 * np.sqrt(np.square(errors).sum(0)) + worst * np.nan_to_num(np.abs(terms.sum(0)) / np.abs(terms).sum(0))
    summing = chip.sum(terms.T)
    return summing._replace(error=summing.error + np.minimum(worst, likely))


class LayerNormGrads(NamedTuple):
    x_grad: Float
    scale_grad: ScaleGrad | None
    bias_grad: BiasGrad | None


@operator(
    aliases=["paddle.layer_norm_grad"],
    spellings={"out_grad": "y_grad", "weight": "scale", "eps": "epsilon"},
    example={"x": [[1.0, 2, 4]], "y_grad": [[1, 0, 0]], "scale": [1, 1, 2]},
)
def layer_norm_grad(
    x: Float,
    y_grad: Float,
    scale: Parameter | None = None,
    bias: Parameter | None = None,
    *,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
) -> LayerNormGrads:
    """The gradients of `layer_norm`.

    With `n` the normalised `x`, `g = y_grad * scale`, and the means taken over each group:

        x_grad = (g - mean(g) - n * mean(g * n)) / sqrt(variance + epsilon)
        scale_grad = sum over the groups of y_grad * n        bias_grad = sum over the groups of y_grad

    `scale_grad` and `bias_grad` exist where `scale` and `bias` are given, and have their dtypes.
    """
    incoming = group_rows(y_grad, begin_norm_axis)
    x_grad, scale_grad = _gradients(group_rows(x, begin_norm_axis), incoming, scale, epsilon, centre=True)
    return LayerNormGrads(x_grad.reshape(x.shape), scale_grad, incoming.sum(0))


@layer_norm_grad.shape
def _(
    x: Spec, y_grad: Spec, scale: Spec | None, bias: Spec | None, begin_norm_axis: int, epsilon: float
) -> dict[str, Shape]:
    layer_norm_shapes(x, scale, bias, begin_norm_axis, epsilon)
    require_shape("y_grad", y_grad, x.shape, "that of x")
    return {f"{name}_grad": tensor.shape for name, tensor in (("x", x), ("scale", scale), ("bias", bias)) if tensor}


@layer_norm_grad.accuracy
def _(
    x: Array, y_grad: Array, scale: Array | None, begin_norm_axis: int, epsilon: float, chip: Chip
) -> dict[str, Bound]:
    rows, incoming = group_rows(x, begin_norm_axis), group_rows(y_grad, begin_norm_axis)
    forward = Normalised.of(rows, epsilon, chip, centre=True)
    return {
        "x_grad": _x_bound(rows, _scaled(incoming, scale), forward, chip, centre=True),
        "scale_grad": _scale_bound(incoming, forward.normal, forward.bound(chip).error, chip),
        "bias_grad": chip.sum(incoming.T),
    }


class RmsNormGrads(NamedTuple):
    x_grad: Float
    scale_grad: ScaleGrad | None


@operator(
    aliases=["paddle.rms_norm_grad"],
    spellings={"y_grad": "out_grad", "norm_weight": "scale", "weight": "scale", "eps": "epsilon"},
    example={"x": [[3, 4]], "out_grad": [[1, 0]], "scale": [1, 2]},
)
def rms_norm_grad(
    x: Float, out_grad: Float, scale: Parameter | None = None, *, epsilon: float = 1e-5, begin_norm_axis: int = -1
) -> RmsNormGrads:
    """The gradients of `rms_norm`.

    With `n` the normalised `x`, `g = out_grad * scale`, and the means taken over each group:

        x_grad = (g - n * mean(g * n)) / sqrt(mean(x^2) + epsilon)
        scale_grad = sum over the groups of out_grad * n

    `scale_grad` exists where `scale` is given, and has its dtype and shape.
    """
    rows, incoming = group_rows(x, begin_norm_axis), group_rows(out_grad, begin_norm_axis)
    x_grad, scale_grad = _gradients(rows, incoming, scale, epsilon, centre=False)
    return RmsNormGrads(x_grad.reshape(x.shape), None if scale is None else scale_grad.reshape(scale.shape))


@rms_norm_grad.shape
def _(x: Spec, out_grad: Spec, scale: Spec | None, epsilon: float, begin_norm_axis: int) -> dict[str, Shape]:
    require_shape("out_grad", out_grad, rms_norm_shape(x, scale, epsilon, begin_norm_axis), "that of x")
    return {"x_grad": x.shape} | ({"scale_grad": scale.shape} if scale else {})


@rms_norm_grad.accuracy
def _(
    x: Array,
    out_grad: Array,
    scale: Array | None,
    epsilon: float,
    begin_norm_axis: int,
    dtypes: dict[str, DType],
    chip: Chip,
) -> dict[str, Bound]:
    rows, incoming = group_rows(x, begin_norm_axis), group_rows(out_grad, begin_norm_axis)
    forward = Normalised.of(rows, epsilon, chip, centre=False)
    return {
        "x_grad": _x_bound(rows, _scaled(incoming, scale), forward, chip, centre=False),
        "scale_grad": _scale_bound(incoming, forward.normal, forward.stored_bound(dtypes["x"], chip).error, chip),
    }


@layer_norm_grad.cases
@rms_norm_grad.cases
def _(draw: Draw) -> None:
    _, incoming, *parameters = draw.operator.inputs
    group = draw_group(draw, int(draw.operator is layer_norm_grad))
    draw.tensor(incoming, draw.inputs["x"].spec.shape, "finite")
    for name in filter(draw.has, parameters):
        draw.tensor(name, (group,), "finite")
