"""Division with a remainder, and operators on the bits of integers."""

from typing import Annotated

import numpy as np

from tensorpost_tensors.dtypes import ALL, INTEGERS, NUMPY, Array, DType

from ..core.accuracy import EXACT
from ..core.declaration import Derived, OneOf, Operator
from ..core.draws import Draw, whole_numbers
from ..core.registry import operator
from .types import Converted, Integer, Number

Bits = Annotated[Array, OneOf((*INTEGERS, "bool"))]
AsWide = Annotated[
    Array, Derived(lambda out_dtype: tuple(each for each in ALL if NUMPY[each].itemsize == NUMPY[out_dtype].itemsize))
]


@operator(accuracy=EXACT, example={"x": [7, -7], "y": 2})
def div(x: Integer, y: Integer) -> Integer:
    """`x / y` for integers, truncated toward zero as in C, with broadcasting.

    Division by zero gives 0, and the lowest signed integer over -1 wraps. For floats, see `realdiv`.
    """
    return np.asarray((x - np.fmod(x, y)) // y)


@operator(accuracy=EXACT, example={"x": [7, -7], "y": 3})
def mod(x: Number, y: Number, *, truncate: bool = False) -> Number:
    """The remainder of `x / y`, with broadcasting.

    It has the sign of `y`, as Python's `%` has. Under `truncate` it has the sign of `x`, as C's `%` and `fmod` have.
    Division by zero gives NaN, or for integers 0.
    """
    return np.asarray(np.fmod(x, y) if truncate else np.mod(x, y))


def _bitwise(name: str, function: np.ufunc, sign: str) -> Operator:
    doc = f"`x {sign} y`, bit by bit, with broadcasting.\n\nA bool counts as one bit."

    @operator(name=name, doc=doc, accuracy=EXACT, example={"x": [12, 12], "y": [10, -1]})
    def combined(x: Bits, y: Bits) -> Bits:
        return np.asarray(function(x, y))

    return combined


bitwise_and = _bitwise("bitwise_and", np.bitwise_and, "&")
bitwise_or = _bitwise("bitwise_or", np.bitwise_or, "|")
bitwise_xor = _bitwise("bitwise_xor", np.bitwise_xor, "^")


@operator(accuracy=EXACT, example={"x": [0, 5]})
def bitwise_not(x: Bits) -> Bits:
    """`~x`: each bit flipped.

    A bool counts as one bit.
    """
    return np.asarray(~x)


@operator(accuracy=EXACT, example={"x": [1, -3], "y": 4})
def shift_left(x: Integer, y: Integer) -> Integer:
    """`x << y`, with broadcasting.

    Bits that leave the dtype are lost. A `y` that is negative, or not below the dtype's width, shifts all bits out.
    """
    return np.asarray(x << y)


@operator(accuracy=EXACT, example={"x": [16, -3], "y": 1})
def shift_right(x: Integer, y: Integer) -> Integer:
    """`x >> y`, with broadcasting.

    A signed integer keeps its sign, so the result is rounded down. A `y` that is negative, or not below the dtype's
    width, shifts all bits out.
    """
    return np.asarray(x >> y)


@shift_left.cases
@shift_right.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("x", draw.fixed_shapes.get("y", draw.dims()))
    draw.tensor("y", draw.broadcast_with(shape), whole_numbers(0, 8 * NUMPY[draw.dtypes["y"]].itemsize + 2))


@operator(widen=False, accuracy=EXACT, example={"x": [1.0, -2.0], "out_dtype": "int32"})
def bitcast(x: AsWide, *, out_dtype: DType) -> Converted:
    """The bits of `x`, read as `out_dtype`.

    The two dtypes must have the same width. Any byte but 0 is read as true.
    """
    return np.asarray(x.view(np.uint8) != 0) if out_dtype == "bool" else x.view(NUMPY[out_dtype])
