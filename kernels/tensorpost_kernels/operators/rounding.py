"""Rounding to whole numbers, and the size and sign of a number. All are exact."""

import numpy as np

from ..core.accuracy import EXACT, EXACT_BUT_ZEROS
from ..core.declaration import Operator
from ..core.registry import operator
from .types import Float, Number


def _rounding(name: str, function: np.ufunc, direction: str) -> Operator:
    doc = f"`x` rounded {direction}.\n\nThe result is still a float. It keeps the sign of `x`, also when it is zero."

    @operator(name=name, doc=doc, accuracy=EXACT, example={"x": [-1.5, -0.5, 0.7, 2.5]})
    def rounded(x: Float) -> Float:
        return np.asarray(function(x))

    return rounded


floor = _rounding("floor", np.floor, "down to a whole number")
ceil = _rounding("ceil", np.ceil, "up to a whole number")
trunc = _rounding("trunc", np.trunc, "toward zero to a whole number")
round_ = _rounding("round", np.rint, "to the nearest whole number, with ties to the even one")


@operator(name="abs", accuracy=EXACT, example={"x": [-1.5, 0, 2]})
def abs_(x: Number) -> Number:
    """`|x|`.

    The lowest signed integer has no opposite, and stays as it is.
    """
    return np.asarray(np.abs(x))


@operator(accuracy=EXACT_BUT_ZEROS, example={"x": [-1.5, 0, 2]})
def sign(x: Number) -> Number:
    """-1, 0 or 1, as `x` is negative, zero or positive.

    NaN stays NaN.
    """
    return np.asarray(np.sign(x))
