"""Elementwise arithmetic. Each result is one IEEE operation in the working type, rounded once; integers wrap."""

import numpy as np

from tensorpost_tensors.dims import Shape, Spec, whole_number
from tensorpost_tensors.dtypes import FLOATS, NAMES, NUMPY, Array, DType, working
from tensorpost_tensors.literals import round_number

from ..core.accuracy import EXACT, EXACT_BUT_ZEROS
from ..core.attributes import Scalar
from ..core.registry import operator
from ..core.shapes import bad_attribute
from .types import Float, Number


@operator(aliases=["elewise.add"], accuracy=EXACT, example={"x": [[1.0, 2], [3, 4]], "y": [2, 4]})
def add(x: Number, y: Number) -> Number:
    """`x + y`, with broadcasting.

    Integers wrap.
    """
    return np.asarray(x + y)


@operator(aliases=["elewise.sub"], accuracy=EXACT, example={"x": [[1.0, 2], [3, 4]], "y": [2, 4]})
def sub(x: Number, y: Number) -> Number:
    """`x - y`, with broadcasting.

    Integers wrap.
    """
    return np.asarray(x - y)


@operator(aliases=["elewise.mul"], accuracy=EXACT, example={"x": [[1.0, 2], [3, 4]], "y": [2, 4]})
def mul(x: Number, y: Number) -> Number:
    """`x * y` element by element, with broadcasting.

    Integers wrap. Paddle's `mul` is a matrix product: see `matmul_with_flatten`.
    """
    return np.asarray(x * y)


@operator(aliases=["elewise.realdiv"], accuracy=EXACT, example={"x": [[1.0, 2], [3, 4]], "y": [2, 4]})
def realdiv(x: Float, y: Float) -> Float:
    """`x / y`, with broadcasting.

    It is a true division, never a product with a reciprocal. Division by zero gives an infinity or NaN.
    """
    return np.asarray(x / y)


@operator(aliases=["elewise.neg"], accuracy=EXACT, example={"x": [-1.0, 0, 2]})
def neg(x: Number) -> Number:
    """`-x`.

    The sign of a float zero flips. Unsigned integers and the lowest signed one wrap.
    """
    return np.asarray(-x)


@operator(
    aliases=["paddle.maximum", "elementwise_max"],
    accuracy=EXACT_BUT_ZEROS,
    example={"x": [[1.0, 2], [3, 4]], "y": [2, 4]},
)
def maximum(x: Number, y: Number) -> Number:
    """`max(x, y)`, with broadcasting.

    It is NaN if either is, and +0 is larger than -0.
    """
    return np.where((x == 0) & (y == 0), x + y, np.maximum(x, y))


@operator(
    aliases=["paddle.minimum", "elementwise_min"],
    accuracy=EXACT_BUT_ZEROS,
    example={"x": [[1.0, 2], [3, 4]], "y": [2, 4]},
)
def minimum(x: Number, y: Number) -> Number:
    """`min(x, y)`, with broadcasting.

    It is NaN if either is, and -0 is smaller than +0.
    """
    return np.where((x == 0) & (y == 0), -(-x - y), np.minimum(x, y))


@operator(accuracy=EXACT_BUT_ZEROS, example={"x": [-1.0, 2, 9], "low": 0, "high": 6})
def clip(x: Number, low: Number | None = None, high: Number | None = None) -> Number:
    """`x` raised to `low` where it is below it, and then lowered to `high` where it is above it, with broadcasting.

    NaN stays NaN, and a bound that is NaN or absent does nothing.
    """
    raised = x if low is None else np.where(x < low, low, x)
    return np.array(raised) if high is None else np.where(raised > high, high, raised)


@operator(aliases=["elewise.muls"], accuracy=EXACT, example={"x": [1.0, 2], "var_attr": 2.5})
def muls(x: Number, *, var_attr: Scalar = 0.0) -> Number:
    """`x * var_attr`, for a number `var_attr`.

    The factor is rounded to the working type, never to 16 bits. For integers it must be whole; it may be negative or
    wider than the dtype, and the exact product wraps.
    """
    return np.asarray(x * scalar_operand(var_attr, NAMES[x.dtype]))


@muls.shape
def _(x: Spec, var_attr: Scalar) -> Shape:
    if x.dtype not in FLOATS and whole_number(var_attr) is None:
        raise bad_attribute(
            "var_attr", f"x is {x.dtype}, so the factor must be whole, but is {var_attr}. Cast x first."
        )
    return x.shape


def scalar_operand(value: Scalar, dtype: DType) -> Array:
    """A number as arithmetic on `dtype` sees it: rounded to the working type, or wrapped."""
    if dtype in FLOATS:
        return round_number(value, working(dtype))
    return np.array(int(value) % 2**64, np.uint64).astype(NUMPY[dtype])
