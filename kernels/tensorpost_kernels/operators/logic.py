"""Comparisons, logical operators and selection."""

from typing import Annotated, Literal

import numpy as np

from tensorpost_tensors.dtypes import Array

from ..core.accuracy import EXACT
from ..core.declaration import Derived, Operator
from ..core.draws import Draw, elementwise
from ..core.registry import operator
from .types import Anything, Bool, Converted, Float

Truth = Literal["bool", "int8"]  # Ascend answers in int8
Answer = Annotated[Array, Derived(lambda: "bool")]


@operator(aliases=["elewise.less"], accuracy=EXACT, example={"x": [[1.0, 2], [3, 4]], "y": [2, 4]})
def less(x: Anything, y: Anything, *, out_dtype: Truth = "bool") -> Converted:
    """`x < y`, with broadcasting.

    NaN compares false with everything, false is less than true, and integers compare exactly.
    """
    return np.asarray(x < y)


@operator(aliases=["elewise.greater"], accuracy=EXACT, example={"x": [[1.0, 2], [3, 4]], "y": [2, 4]})
def greater(x: Anything, y: Anything, *, out_dtype: Truth = "bool") -> Converted:
    """`x > y`, with broadcasting.

    NaN compares false with everything, true is greater than false, and integers compare exactly.
    """
    return np.asarray(x > y)


@operator(aliases=["elewise.equal"], accuracy=EXACT, example={"x": [[1.0, 2], [3, 4]], "y": [2, 4]})
def equal(x: Anything, y: Anything, *, out_dtype: Truth = "bool") -> Converted:
    """`x == y`, with broadcasting and no tolerance.

    NaN equals nothing, and -0 equals 0.
    """
    return np.asarray(x == y)


def _comparison(name: str, function: np.ufunc, sign: str, nan: str) -> Operator:
    doc = (
        f"`x {sign} y`, with broadcasting.\n\nIt is {nan} if either is NaN. -0 equals 0, and integers compare exactly."
    )

    @operator(name=name, doc=doc, accuracy=EXACT, example={"x": [[1.0, 2], [3, 4]], "y": [2, 4]})
    def compared(x: Anything, y: Anything) -> Answer:
        return np.asarray(function(x, y))

    return compared


less_equal = _comparison("less_equal", np.less_equal, "<=", "false")
greater_equal = _comparison("greater_equal", np.greater_equal, ">=", "false")
not_equal = _comparison("not_equal", np.not_equal, "!=", "true")


@operator(accuracy=EXACT, example={"x": [1.0, "NaN", "Infinity"]})
def is_nan(x: Float) -> Answer:
    """Whether `x` is NaN."""
    return np.asarray(np.isnan(x))


@operator(aliases=["elewise.logical_not"], accuracy=EXACT, example={"x": [0, 5]})
def logical_not(x: Anything, *, out_dtype: Truth = "bool") -> Converted:
    """`x == 0`.

    NaN counts as true, and -0 as false.
    """
    return np.asarray(x == 0)


@operator(aliases=["elewise.logical_and"], accuracy=EXACT, example={"x": [0, 0, 5, 5], "y": [0, 7, 0, 7]})
def logical_and(x: Anything, y: Anything, *, out_dtype: Truth = "bool") -> Converted:
    """`x != 0 and y != 0`, with broadcasting.

    NaN counts as true, and -0 as false.
    """
    return np.asarray((x != 0) & (y != 0))


@operator(aliases=["elewise.logical_or"], accuracy=EXACT, example={"x": [0, 0, 5, 5], "y": [0, 7, 0, 7]})
def logical_or(x: Anything, y: Anything, *, out_dtype: Truth = "bool") -> Converted:
    """`x != 0 or y != 0`, with broadcasting.

    NaN counts as true, and -0 as false.
    """
    return np.asarray((x != 0) | (y != 0))


@equal.cases
@less_equal.cases
@greater_equal.cases
@not_equal.cases
@logical_not.cases
@logical_and.cases
@logical_or.cases
def _(draw: Draw) -> None:
    elementwise(draw, "often zero")  # or nearly every answer would be the same


@operator(
    output="y", widen=False, accuracy=EXACT, example={"condition": [True, False], "x1": [[1.0, 2], [3, 4]], "x2": 0}
)
def select_v2(condition: Bool, x1: Anything, x2: Anything) -> Anything:
    """`x1` where `condition` holds, and otherwise `x2`.

    All three broadcast together, so a vector of conditions runs along the last axis. Values are copied bit for bit.
    """
    return np.where(condition, x1, x2)
