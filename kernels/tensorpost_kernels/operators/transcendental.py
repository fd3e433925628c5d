"""Elementwise functions whose last bits are not fixed. The references compute in float64 and round once."""

import numpy as np

from ..core.accuracy import FEW_ULP
from ..core.draws import Draw
from ..core.registry import operator
from .types import Float


@operator(aliases=["elewise.sin"], accuracy=FEW_ULP, example={"x": [-1.0, 0, 2]})
def sin(x: Float) -> Float:
    """The sine of `x` in radians.

    It is within 4 epsilons of the true value (1 for 16-bit floats) for every finite input. An infinity gives NaN.
    """
    return np.asarray(np.sin(x, dtype=np.float64))


@operator(aliases=["elewise.cos"], accuracy=FEW_ULP, example={"x": [-1.0, 0, 2]})
def cos(x: Float) -> Float:
    """The cosine of `x` in radians.

    It is within 4 epsilons of the true value (1 for 16-bit floats) for every finite input. An infinity gives NaN.
    """
    return np.asarray(np.cos(x, dtype=np.float64))


@operator(aliases=["elewise.tanh"], accuracy=FEW_ULP, example={"x": [-1.0, 0, 2]})
def tanh(x: Float) -> Float:
    """The hyperbolic tangent of `x`.

    It is within 4 epsilons of the true value (1 for 16-bit floats).
    """
    return np.asarray(np.tanh(x, dtype=np.float64))


@operator(aliases=["paddle.exp"], accuracy=FEW_ULP, example={"x": [-1.0, 0, 2]})
def exp(x: Float) -> Float:
    """`e^x`.

    Overflow gives infinity.
    """
    return np.asarray(np.exp(x, dtype=np.float64))


@operator(aliases=["paddle.log"], accuracy=FEW_ULP, example={"x": [0, 1, 4]})
def log(x: Float) -> Float:
    """The natural logarithm of `x`.

    Zero gives minus infinity, and a negative number gives NaN.
    """
    return np.asarray(np.log(x, dtype=np.float64))


@operator(aliases=["paddle.sqrt"], accuracy=FEW_ULP, example={"x": [0, 1, 4]})
def sqrt(x: Float) -> Float:
    """The square root of `x`.

    A negative number gives NaN, and -0 gives -0.
    """
    return np.asarray(np.sqrt(x, dtype=np.float64))


@log.cases
@sqrt.cases
def _(draw: Draw) -> None:
    draw.tensor("x", draw.dims(), "positive")
