"""Where the largest and smallest elements are. NaN counts as larger than any number, unless a page says otherwise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, size
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import EXACT
from ..core.declaration import Operator
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import axis_within, bad_attribute, bad_input, with_dim
from ..runtime.jobs import checkpoint
from .indexing import Position
from .types import Anything

_LONG_ROW = 512
_STEPS_OF_A_SORT = 32  # for each element


def _search(name: str, find: Callable[..., Array], which: str) -> Operator:
    doc = f"""The index of the {which} element of `x` along `axis`.

    Of equal elements the first wins, or under `last` the last. A NaN beats every number, as in NumPy. The axis may not
    be empty. It vanishes, or stays with size 1 under `keep_dim`.
    """

    @operator(name=name, doc=doc, accuracy=EXACT, example={"x": [[1.0, 7, 7], [6, 5, 4]]})
    def search(x: Anything, *, axis: int = -1, keep_dim: bool = False, last: bool = False) -> Position:
        found = find(np.flip(x, axis) if last else x, axis, keepdims=keep_dim)
        return np.asarray(x.shape[axis] - 1 - found if last else found)

    return search


argmax = _search("argmax", np.argmax, "largest")
argmin = _search("argmin", np.argmin, "smallest")


@argmax.shape
@argmin.shape
def _(x: Spec, axis: int, keep_dim: bool) -> Shape:
    axis = axis_within("axis", axis, x.ndim)
    if x.shape[axis] == 0:
        raise bad_input("x", f"x is {x}, so axis {axis} is empty and has no index to give.")
    return x.shape[:axis] + (1,) * keep_dim + x.shape[axis + 1 :]


@argmax.cases
@argmin.cases
def draw_axis(draw: Draw) -> int:
    """Draw `x` and an axis of it, and return the size along that axis."""
    shape = draw.tensor("x", draw.dims(1))
    return int(shape[draw.attr("axis", -1, 0, draw.between(0, len(shape) - 1))])


def _ranked(rows: Array, largest: bool) -> Array:
    if largest:  # reversed twice, so that equal elements keep their order
        return np.asarray(rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], kind="stable")[..., ::-1])
    return np.argsort(rows, kind="stable")


def _best_of_many(row: Array, k: int, largest: bool) -> Array:
    """Only the elements that are no worse than the last one wanted are sorted."""
    checkpoint()
    place = -k if largest else k - 1
    last = np.partition(row, place)[place]
    candidates = np.flatnonzero(~(row < last if largest else row > last))
    return np.asarray(candidates[_ranked(row[candidates], largest)[:k]])


class TopK(NamedTuple):
    values: Anything
    indices: Position


@operator(accuracy=EXACT, example={"x": [[1.0, 7, 7], [6, 5, 4]], "k": 2})
def top_k(x: Anything, *, k: Dim, axis: int = -1, largest: bool = True) -> TopK:
    """The `k` largest elements of `x` along `axis`, largest first, and their indices.

    Without `largest` they are the `k` smallest, smallest first. Equal elements keep their order, and NaN counts as
    larger than any number. With a `k` of the whole axis, this is a stable sort.
    """
    rows = np.moveaxis(x, axis, -1)
    if not rows.size or rows.shape[-1] < max(_LONG_ROW, 4 * size(k)):
        order = _ranked(rows, largest)[..., : size(k)]
    else:
        order = np.apply_along_axis(_best_of_many, -1, rows, size(k), largest)
    indices = np.moveaxis(order, -1, axis)
    return TopK(np.take_along_axis(x, indices, axis), indices)


@top_k.shape
def _(x: Spec, k: Dim, axis: int) -> Shape:
    axis = axis_within("axis", axis, x.ndim)
    if k < 0 or k > x.shape[axis]:
        raise bad_attribute("k", f"k must be from 0 to {x.shape[axis]}, the size of axis {axis}, but is {k}.")
    return with_dim(x.shape, axis, k)


@top_k.work
def _(x: Spec) -> Dim:
    return x.size * _STEPS_OF_A_SORT


@top_k.cases
def _(draw: Draw) -> None:
    extent = draw_axis(draw)
    draw.attr("k", min(extent, 1), extent, draw.between(0, extent))
