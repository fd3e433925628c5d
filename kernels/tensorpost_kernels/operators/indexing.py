"""Reading and writing single elements or slices at places that a tensor of indices names."""

from typing import Annotated, Any, Literal

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, differ, size, sizes
from tensorpost_tensors.dtypes import FLOATS, INTEGERS, NAMES, Array

from ..core.accuracy import EXACT, EXACT_BUT_ZEROS, Accuracy, Bound, Chip
from ..core.declaration import Derived, OneOf
from ..core.draws import Draw, Fill, Sizes
from ..core.registry import operator
from ..core.shapes import axis_within, bad_attribute, bad_input, require_indices, require_rank, require_shape, with_dim
from .types import Anything, Movable, wide

Index = Annotated[Array, OneOf(INTEGERS)]
Position = Annotated[Array, Derived(lambda: "int64")]
Combining = Literal["none", "add", "mul", "max", "min"]

_COMBINE = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_LARGEST_DRAWN = 128  # every integer dtype holds the indices below it


def _checked(index: Array, extent: int) -> Array:
    require_indices("index", index, -extent, extent)
    return index.astype(np.int64, copy=False)


def _element_key(x: Array, index: Array, axis: int) -> Any:
    key = list(np.indices(index.shape if index.size else (0,) * index.ndim, sparse=True))
    key[axis] = _checked(index, x.shape[axis]) if index.size else key[axis]
    return tuple(key)


def _slice_key(x: Array, index: Array, batch_dims: int = 0) -> Any:
    batches = np.indices(index.shape[:-1], sparse=True)[:batch_dims]
    return *batches, *(_checked(index[..., place], x.shape[batch_dims + place]) for place in range(index.shape[-1]))


@operator(widen=False, accuracy=EXACT, example={"x": [[1.0, 2, 3], [4, 5, 6]], "index": [[2, 0], [1, -1]], "axis": 1})
def gather_elements(x: Movable, index: Index, *, axis: int = 0) -> Movable:
    """For each element of `index`, the element of `x` that it names along `axis`: `out[a, i] = x[a, index[a, i]]`.

    `index` has the rank of `x`, and is no larger along the other axes. A negative index counts from the end. One out
    of range is an error.
    """
    return np.reshape(x[_element_key(x, index, axis)], index.shape)


@gather_elements.shape
def _shape_of_elements(x: Spec, index: Spec, axis: int) -> Shape:
    axis = axis_within("axis", axis, x.ndim)
    require_rank("index", index, x.ndim)
    if any(own > most for own, most in zip(with_dim(index.shape, axis, 0), x.shape, strict=True)):
        raise bad_input("index", f"index {list(index.shape)} may exceed x {list(x.shape)} only along axis {axis}.")
    return index.shape


@operator(widen=False, accuracy=EXACT, example={"x": [[1.0, 2, 3], [4, 5, 6]], "index": [[1, 0], [0, -1]]})
def gather_nd(x: Movable, index: Index, *, batch_dims: int = 0) -> Movable:
    """The slices of `x` that the rows of `index` name: `out[i] = x[index[i, 0], index[i, 1], ...]`.

    The last axis of `index` holds one place, and its other axes take the place of those of `x` that are indexed. The
    first `batch_dims` axes are common to both, and are not indexed. A negative index counts from the end. One out of
    range is an error.
    """
    return np.asarray(x[_slice_key(x, index, batch_dims)])


@gather_nd.shape
def _shape_of_slices(x: Spec, index: Spec, batch_dims: int) -> Shape:
    require_rank("index", index, 1, or_more=True)
    if not 0 <= batch_dims < index.ndim:
        raise bad_attribute("batch_dims", f"batch_dims must be from 0 to {index.ndim - 1}, but is {batch_dims}.")
    if differ(x.shape[:batch_dims], index.shape[:batch_dims]):
        raise bad_input(
            "index", f"index {list(index.shape)} and x {list(x.shape)} must share {batch_dims} first sizes."
        )
    depth, most = index.shape[-1], x.ndim - batch_dims
    if not isinstance(depth, int):
        raise bad_input("index", f"the rank would depend on {depth}. Give the last axis of index a fixed size.")
    if not 1 <= depth <= most:
        raise bad_input("index", f"x is {list(x.shape)}, so the last size of index must be 1 to {most}, not {depth}.")
    return index.shape[:-1] + x.shape[batch_dims + depth :]


def _scatter(x: Array, key: Any, updates: Array, reduction: str) -> Array:
    out = np.array(x if reduction == "none" else wide(x))
    if updates.size and reduction == "none":
        out[key] = updates
    elif updates.size:
        _COMBINE[reduction].at(out, key, wide(updates))
    return out


_COMBINING = """

With the `reduction` "none" an update replaces the element, and where two meet the later one wins. With another it is
added to the element, multiplied with it or compared with it, and a NaN stays. Integers wrap."""


@operator(
    doc="`x` with `updates` written where `gather_elements` would read: `out[a, index[a, i]] = updates[a, i]`."
    + _COMBINING,
    widen=False,
    example={"x": [1.0, 2, 3], "index": [2, 0, 2], "updates": [10, 20, 30], "reduction": "add"},
)
def scatter_elements(
    x: Anything, index: Index, updates: Anything, *, axis: int = 0, reduction: Combining = "none"
) -> Anything:
    return _scatter(x, _element_key(x, index, axis), updates, reduction)


@scatter_elements.shape
def _(x: Spec, index: Spec, updates: Spec, axis: int) -> Shape:
    require_shape("updates", updates, _shape_of_elements(x, index, axis), "that of index")
    return x.shape


@operator(
    doc="`x` with `updates` written where `gather_nd` would read: `out[index[i, 0], index[i, 1], ...] = updates[i]`."
    + _COMBINING,
    widen=False,
    example={"x": [[1.0, 2], [3, 4]], "index": [[1]], "updates": [[10, 20]]},
)
def scatter_nd(x: Anything, index: Index, updates: Anything, *, reduction: Combining = "none") -> Anything:
    return _scatter(x, _slice_key(x, index), updates, reduction)


@scatter_nd.shape
def _(x: Spec, index: Spec, updates: Spec) -> Shape:
    require_shape("updates", updates, _shape_of_slices(x, index, 0), "that of the slices which index names")
    return x.shape


def _scatter_accuracy(x: Array, key: Any, updates: Array, reduction: str, chip: Chip) -> Accuracy:
    if reduction not in ("add", "mul") or NAMES[x.dtype] not in FLOATS:
        return EXACT if reduction == "none" else EXACT_BUT_ZEROS
    count = _scatter(np.zeros(x.shape), key, np.ones(updates.shape), "add")
    return Bound(chip.steps(count, _scatter(np.abs(x), key, np.abs(updates), reduction)))


@scatter_elements.accuracy
def _(x: Array, index: Array, updates: Array, axis: int, reduction: str, chip: Chip) -> Accuracy:
    return _scatter_accuracy(x, _element_key(x, index, axis), updates, reduction, chip)


@scatter_nd.accuracy
def _(x: Array, index: Array, updates: Array, reduction: str, chip: Chip) -> Accuracy:
    return _scatter_accuracy(x, _slice_key(x, index), updates, reduction, chip)


def _may_repeat(draw: Draw) -> bool:
    """Kernels differ on which of two updates wins, so a plain scatter is tried with distinct places."""
    return "updates" not in draw.operator.inputs or draw.attr("reduction") != "none"


def _places(extents: Sizes, axis: int, repeats: bool) -> Fill:
    """Indices into `extents`, with one more axis if there are several. Unless they repeat, they differ along `axis`."""
    extents = tuple(min(max(extent, 1), _LARGEST_DRAWN) for extent in extents)

    def fill(rng: np.random.Generator, shape: Sizes, inputs: object) -> Array:
        total, own = int(np.prod(extents)), shape[:-1] if len(extents) > 1 else shape
        flat = rng.integers(total, size=own)
        if not repeats and flat.size:
            flat = rng.random(sizes(with_dim(own, axis, max(total, own[axis])))).argsort(axis) % total
            flat = flat.take(range(own[axis]), axis)
        return np.stack(np.unravel_index(flat, extents), -1).reshape(shape)

    return fill


@gather_elements.cases
@scatter_elements.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("x", draw.dims(1, 3))
    axis = draw.attr("axis", 0, -1, draw.between(0, len(shape) - 1)) % len(shape)
    own = sizes(with_dim(tuple(draw.pick(dim, (dim + 1) // 2) for dim in shape), axis, min(shape[axis], draw.size(17))))
    own = draw.tensor("index", own, _places(shape[axis : axis + 1], axis, _may_repeat(draw)))
    if draw.operator is scatter_elements:
        draw.tensor("updates", own)


@gather_nd.cases
@scatter_nd.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("x", draw.dims(1))
    batch_dims = draw.attr("batch_dims", 0, 0, 1) if draw.operator is gather_nd else 0
    indexed = shape[batch_dims:][: draw.given("index", -1, draw.between(1, 3))]
    count = min(int(np.prod(indexed)), draw.size(17))
    own = draw.tensor("index", (*shape[:batch_dims], count, len(indexed)), _places(indexed, 0, _may_repeat(draw)))
    if draw.operator is scatter_nd:
        draw.tensor("updates", own[:-1] + shape[len(indexed) :])


@operator(accuracy=EXACT, example={"x": [[0, 5], [7, 0]], "count": 3})
def nonzero(x: Anything, *, count: Dim) -> Position:
    """The places of the first `count` elements of `x` that are not zero, in C order, as `[rank, count]`.

    If `x` has fewer, the remaining columns are -1. NaN counts as not zero. To get all in a program, feed `count` with
    their number.
    """
    out, found = np.full((x.ndim, size(count)), -1), np.flatnonzero(x)[: size(count)]
    if x.ndim and found.size:
        out[:, : len(found)] = np.unravel_index(found, x.shape)
    return out


@nonzero.shape
def _(x: Spec, count: Dim) -> Shape:
    if count < 0:
        raise bad_attribute("count", f"count must be 0 or more, but is {count}.")
    return x.ndim, count


@nonzero.cases
def _(draw: Draw) -> None:
    total = int(np.prod(draw.tensor("x", draw.dims(), "often zero")))
    draw.attr("count", total, total // 4)
