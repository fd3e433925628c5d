"""A tensor's sizes as a tensor, from which a program can work out other sizes."""

from typing import Annotated

import numpy as np

from tensorpost_tensors.dims import Shape, Spec
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import EXACT
from ..core.declaration import OneOf
from ..core.draws import Draw
from ..core.registry import operator
from .types import Anything


@operator(widen=False, accuracy=EXACT, example={"x": [[[1, 2, 3], [4, 5, 6]]], "start": 1})
def shape(x: Anything, *, start: int = 0, end: int | None = None) -> Annotated[Array, OneOf(("int64",))]:
    """`x.shape[start:end]`, as a vector.

    In a program it reads no data, and its result can feed another node's attribute.
    """
    return np.array(x.shape[start:end], np.int64)


@shape.shape
def _(x: Spec, start: int, end: int | None) -> Shape:
    return (len(x.shape[start:end]),)


@shape.cases
def _(draw: Draw) -> None:
    draw.tensor("x", draw.dims())
    draw.attr("start", 0, 1, -1)
    draw.attr("end", None, -1, 2)
