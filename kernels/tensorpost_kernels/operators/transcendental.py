"""Elementwise functions whose last bits are not fixed. The references compute in float64 and round once."""

import math
from collections.abc import Callable

import numpy as np

from tensorpost_tensors.dtypes import FLOATS, NAMES, Array

from ..core.accuracy import FEW_ULP
from ..core.declaration import Operator
from ..core.draws import Draw, Sizes
from ..core.registry import operator
from .types import Float, Number, wide

_CHUNK = 16_384  # other threads get the interpreter between chunks


def of_each(function: Callable[[float], float], x: Array) -> Array:
    """A function that NumPy lacks, such as the C library's `erf`, mapped over the elements."""
    flat, result = x.reshape(-1), np.empty(x.size)
    for start in range(0, x.size, _CHUNK):
        result[start : start + _CHUNK] = list(map(function, flat[start : start + _CHUNK].tolist()))
    return result.reshape(x.shape)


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


def _function(name: str, function: Callable[[Array], Array], summary: str, edges: str) -> Operator:
    @operator(name=name, doc=f"{summary}\n\n{edges}", accuracy=FEW_ULP, example={"x": [-0.5, 0, 1, 2]})
    def computed(x: Float) -> Float:
        return np.asarray(function(wide(x)))

    return computed


_OVERFLOWS = "Overflow gives an infinity."
_WITHIN_ONE = "Outside [-1, 1] it is NaN."

erf = _function("erf", lambda x: of_each(math.erf, x), "The error function of `x`.", "It runs from -1 to 1.")
expm1 = _function("expm1", np.expm1, "`e^x - 1`, which keeps its digits for a tiny `x`.", _OVERFLOWS)
log1p = _function("log1p", np.log1p, "`log(1 + x)`, which keeps its digits for a tiny `x`.", "Below -1 it is NaN.")
tan = _function("tan", np.tan, "The tangent of `x` in radians.", "An infinity gives NaN.")
asin = _function("asin", np.arcsin, "The angle from -pi/2 to pi/2 whose sine is `x`.", _WITHIN_ONE)
acos = _function("acos", np.arccos, "The angle from 0 to pi whose cosine is `x`.", _WITHIN_ONE)
atan = _function("atan", np.arctan, "The angle whose tangent is `x`.", "It runs from -pi/2 to pi/2.")
sinh = _function("sinh", np.sinh, "The hyperbolic sine of `x`.", _OVERFLOWS)
cosh = _function("cosh", np.cosh, "The hyperbolic cosine of `x`.", _OVERFLOWS)
asinh = _function("asinh", np.arcsinh, "The inverse hyperbolic sine of `x`.", "It is finite for every finite `x`.")
acosh = _function("acosh", np.arccosh, "The inverse hyperbolic cosine of `x`.", "Below 1 it is NaN.")
atanh = _function("atanh", np.arctanh, "The inverse hyperbolic tangent of `x`.", _WITHIN_ONE)


@asin.cases
@acos.cases
@atanh.cases
def _(draw: Draw) -> None:
    draw.tensor("x", draw.dims(), draw.pick("any", lambda rng, shape, inputs: rng.uniform(-0.99, 0.99, shape)))


@acosh.cases
def _(draw: Draw) -> None:
    draw.tensor("x", draw.dims(), draw.pick("positive", lambda rng, shape, inputs: 1 + rng.lognormal(0, 2, shape)))


@operator(name="pow", accuracy=FEW_ULP, example={"x": [-2.0, 4, 9], "y": [3, -1, 0.5]})
def pow_(x: Number, y: Number) -> Number:
    """`x` to the power `y`, with broadcasting.

    Floats follow C: a negative `x` with a fractional `y` gives NaN, and a `y` of 0 gives 1 even for NaN. Integers are
    exact and wrap. With a negative `y` they are truncated toward zero, and 0 gives 0.
    """
    if NAMES[x.dtype] in FLOATS:
        return np.asarray(np.float_power(x, y))
    return np.asarray(x ** np.where(y < 0, y & 1, y) * ((y >= 0) | (np.abs(x) == 1)))


@pow_.cases
def _(draw: Draw) -> None:
    def usual(rng: np.random.Generator, shape: Sizes, inputs: object) -> Array:
        return rng.choice([2, 3, 0.5, -0.5, -1, 1, 0, 1.5], shape)

    shape = draw.tensor("x", draw.fixed_shapes.get("y", draw.dims()), draw.pick("any", "positive"))
    draw.tensor("y", draw.broadcast_with(shape), draw.pick("any", usual))
