"""Activation functions. Those whose last bits are not fixed compute in float64 and round once."""

import math

import numpy as np

from tensorpost_tensors.dims import Shape, Spec
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import EXACT_BUT_ZEROS, Bound, Chip, smallest_normal
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import require_shape
from .transcendental import of_each
from .types import Float, wide

_LOGISTIC_IS_ONE, _GELU_GATE_IS_ONE = 40, 8  # from here on, even in float64


def _logistic(x: Array) -> Array:
    small = np.exp(-np.abs(x))  # never overflows
    return np.asarray(np.where(x < 0, small, 1) / (1 + small))


def _normal_cdf(x: Array) -> Array:
    """By erfc, because 1 + erf cancels for negative x."""
    return of_each(math.erfc, np.asarray(-x * math.sqrt(0.5))) / 2


@operator(aliases=["paddle.relu"], accuracy=EXACT_BUT_ZEROS, example={"x": [-1.0, 0, 2]})
def relu(x: Float) -> Float:
    """`max(x, 0)`.

    NaN stays NaN, and -0 becomes +0.
    """
    return np.where(x <= 0, 0, x)


@operator(
    aliases=["paddle.relu_grad"], output="x_grad", accuracy=EXACT_BUT_ZEROS, example={"out": [0, 2], "out_grad": [5, 6]}
)
def relu_grad(out: Float, out_grad: Float) -> Float:
    """The gradient of `relu`: `out_grad` where `out > 0`, and otherwise +0.

    `out` is the forward result. Where it is NaN, the gradient is 0.
    """
    return np.where(out > 0, out_grad, 0)


@relu_grad.shape
def _(out: Spec, out_grad: Spec) -> Shape:
    require_shape("out_grad", out_grad, out.shape, "that of out")
    return out.shape


@relu_grad.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("out", draw.dims(), lambda rng, shape, inputs: np.maximum(rng.standard_normal(shape), 0))
    draw.tensor("out_grad", shape)


@operator(aliases=["paddle.sigmoid"], example={"x": [-1.0, 0, 2]})
def sigmoid(x: Float) -> Float:
    """`1 / (1 + exp(-x))`."""
    return _logistic(wide(x))


@operator(aliases=["paddle.silu"], example={"x": [-1.0, 0, 2]})
def silu(x: Float) -> Float:
    """`x / (1 + exp(-x))`, also called swish.

    Minus infinity gives NaN, as in PyTorch.
    """
    return np.asarray(x * _logistic(wide(x)))


@sigmoid.accuracy
@silu.accuracy
def _(x: Array, chip: Chip) -> Bound:
    # The formula's exponential overflows, or is flushed, where the logistic function is below the normal numbers.
    return Bound(smallest_normal(chip.working) * np.maximum(np.abs(x), 1) * (x < -1), few_ulp=True)


@operator(aliases=["paddle.gelu"], example={"x": [-1.0, 0, 2]})
def gelu(x: Float, *, approximate: bool = False) -> Float:
    """The Gaussian error linear unit.

        exact:        x / 2 * (1 + erf(x / sqrt(2)))
        approximate:  x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))

    Minus infinity gives NaN, as in PyTorch.
    """
    x = wide(x)
    if approximate:  # rearranged, because 1 + tanh cancels for negative x
        return np.asarray(x * _logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)))
    return np.asarray(x * _normal_cdf(x))


@gelu.accuracy
def _(x: Array, chip: Chip) -> Bound:
    # Kernels form 1 + erf or 1 + tanh, whose error is a few units of 1 however small the sum is.
    return Bound(chip.steps(8, x), few_ulp=True)


@operator(aliases=["paddle.silu_grad"], output="x_grad", example={"x": [-1.0, 0, 2], "out_grad": [1, 1, 1]})
def silu_grad(x: Float, out_grad: Float) -> Float:
    """The gradient of `silu`: `out_grad * s * (1 + x * (1 - s))`, where `s = sigmoid(x)`.

    An infinite `x` gives NaN, as in PyTorch.
    """
    x = wide(x)
    return np.asarray(out_grad * (_logistic(x) * (1 + x * _logistic(-x))))


@silu_grad.accuracy
def _(x: Array, out_grad: Array, chip: Chip) -> Bound:
    # Kernels form 1 - s, whose error is a unit of 1 until s is exactly 1.
    slope = _logistic(x) * (1 + np.abs(np.minimum(x, _LOGISTIC_IS_ONE)))
    flushed = smallest_normal(chip.working) * np.abs(x) * (x < -1)
    return Bound(chip.steps(8, slope * out_grad) + np.abs(flushed * out_grad))


@operator(aliases=["paddle.gelu_grad"], output="x_grad", example={"x": [-1.0, 0, 2], "out_grad": [1, 1, 1]})
def gelu_grad(x: Float, out_grad: Float, *, approximate: bool = False) -> Float:
    """The gradient of `gelu`: `out_grad` times its slope at `x`.

    An infinite `x` gives NaN, as in PyTorch.
    """
    x = wide(x)
    if approximate:
        inner = math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)
        gate = _logistic(inner)
        density = gate * _logistic(-inner) * math.sqrt(8 / math.pi) * (1 + 3 * 0.044715 * x * x)
    else:
        gate, density = _normal_cdf(x), np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    return np.asarray(out_grad * (gate + x * density))


@gelu_grad.accuracy
def _(x: Array, out_grad: Array, approximate: bool, chip: Chip) -> Bound:
    # Kernels form 1 - tanh^2, whose error is a few units of 1 until tanh is exactly 1. A cubic multiplies it.
    size = np.minimum(np.abs(x), _GELU_GATE_IS_ONE) * approximate
    cancelled = 8 * chip.unit * size * (1 + 0.134 * size * size) / 2
    return Bound(chip.steps(8, out_grad) + np.abs(cancelled * out_grad))


@silu_grad.shape
@gelu_grad.shape
def _(x: Spec, out_grad: Spec) -> Shape:
    require_shape("out_grad", out_grad, x.shape, "that of x")
    return x.shape


@silu_grad.cases
@gelu_grad.cases
def _(draw: Draw) -> None:
    draw.tensor("out_grad", draw.tensor("x", draw.dims()), "finite")
