"""Dropping and joining nodes that only move elements."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core.shapes import distinct_axes
from ..builder import Builder
from ..table import rewrites
from ..values import Extent, Node, Size, Value

_RESHAPES = ("reshape", "unsqueeze", "drop_axes", "flatten")


def _leftover(shape: Sequence[Extent], others: Sequence[Extent]) -> Extent | None:
    """What -1 stands for beside `others`, if the sizes that are not known cancel."""
    have, taken = (Counter(dim for dim in dims if isinstance(dim, Size)) for dims in (shape, others))
    total, part = (math.prod(dim for dim in dims if isinstance(dim, int)) for dims in (shape, others))
    if taken - have or part <= 0 or total % part:
        return None
    return math.prod((have - taken).elements(), start=total // part)


def _new_shape(node: Node) -> list[Extent] | None:
    """The shape that a reshape asks for, without a 0 that copies, and if possible without -1."""
    x, asked = node.inputs["x"], node.attrs["shape"]
    if x.dims is None or isinstance(asked, Value) or any(isinstance(dim, Size) and not dim.natural for dim in asked):
        return None
    dims = [x.dims[axis] if dim == 0 and not node.attr("allowzero") else dim for axis, dim in enumerate(asked)]
    if dims.count(-1) == 1 and (left := _leftover(x.dims, [dim for dim in dims if dim != -1])) is not None:
        dims[dims.index(-1)] = left
    return dims


@rewrites("reshape")
def reshape(g: Builder, node: Node) -> Any:
    """In the form that needs the fewest sizes worked out for it."""
    if (dims := _new_shape(node)) is None:
        return None
    x = node.inputs["x"]
    while (earlier := x.made_by(*_RESHAPES)) and earlier.inputs["x"].dims is not None and x.dims != tuple(dims):
        x = earlier.inputs["x"]
    if x.dims == tuple(dims):
        return x
    if (swapped := _swapped_stack(x, dims)) is not None:
        return swapped
    known = [None if dim == -1 else dim for dim in dims]
    copying = [
        0 if isinstance(dim, Size) and x.dims[axis : axis + 1] == (dim,) else dim for axis, dim in enumerate(dims)
    ]
    unnamed = [dim for dim in copying if isinstance(dim, Size) or dim == -1]
    if 0 in dims or len(unnamed) > 1 or (unnamed and all(dim.is_named for dim in dims if isinstance(dim, Size))):
        return g.emit("reshape", x, shape=dims, allowzero=1).shaped(known)
    return g.emit("reshape", x, shape=[-1 if dim in unnamed else dim for dim in copying], allowzero=0).shaped(known)


def _swapped_stack(x: Value, dims: list[Extent]) -> Any:
    """PyTorch swaps the last two axes of attention's keys by merging the others first, and parting them again."""
    swap = x.made_by("transpose")
    if not swap or swap.attrs["perm"] != (0, 2, 1) or len(dims) < 4 or tuple(dims[-2:]) != x.shape[1:]:
        return None
    leading = len(dims) - 2
    return swap.inputs["x"].reshape([*dims[:-2], dims[-1], dims[-2]]).transpose(*range(leading), leading + 1, leading)


@rewrites("unsqueeze")
def unsqueeze(g: Builder, node: Node) -> Any:
    x, axes = node.inputs["x"], node.attrs["axes"]
    earlier = x.made_by("drop_axes", "unsqueeze")
    if not earlier or not (earlier.is_plain and node.is_plain) or x.dims is None:
        return None
    if earlier.operator.name == "drop_axes":  # as between convolutions over one axis
        return earlier.inputs["x"] if earlier.attrs == node.attrs else None
    rank = x.rank + len(axes)
    added = distinct_axes("axes", axes, rank)
    places = [axis for axis in range(rank) if axis not in added]
    return earlier.inputs["x"].unsqueeze(*sorted([*added, *(places[axis] for axis in earlier.attrs["axes"])]))


@rewrites("transpose")
def transpose(g: Builder, node: Node) -> Any:
    x, perm = node.inputs["x"], node.attrs["perm"]
    if sorted(perm) != list(range(len(perm))) or x.dims is None or x.rank != len(perm):
        return None
    if list(perm) == sorted(perm):
        return x
    earlier = x.made_by("transpose")
    return earlier and earlier.inputs["x"].transpose(*(earlier.attrs["perm"][axis] for axis in perm))


def _covers(x: Value, shape: Sequence[Extent] | Value | None) -> bool:
    """Whether broadcasting against this shape is certain to leave `x` as it is."""
    if x.dims is None or not isinstance(shape, tuple) or len(shape) > x.rank:
        return False
    return all(asked in (1, had) for asked, had in zip(shape[::-1], x.dims[::-1], strict=False))


@rewrites("expand")
def expand(g: Builder, node: Node) -> Any:
    return node.inputs["x"] if _covers(node.inputs["x"], node.attrs["shape"]) else None


@rewrites("strided_slice")
def whole_slice(g: Builder, node: Node) -> Any:
    x, (axes, starts, ends, strides) = node.inputs["x"], map(node.attr, ("axes", "starts", "ends", "strides"))
    if x.dims is None or not all(isinstance(attr, tuple) for attr in (axes, starts, ends, strides)):
        return None
    if {*starts} - {0} or {*strides} - {1} or not all(isinstance(axis, int) for axis in axes):
        return None
    reaches = zip(ends, (x.dims[axis] for axis in axes or range(len(ends))), strict=True)
    return x if all(_reaches(end, extent) for end, extent in reaches) else None


def _reaches(end: Extent, extent: Extent) -> bool:
    return end == extent or (isinstance(end, int) and end >= (extent if isinstance(extent, int) else 2**56))


@rewrites("matmul")
def transposed_weights(g: Builder, node: Node) -> Any:
    """So that the program does not keep large weights twice."""
    swap = node.inputs["y"].made_by("transpose")
    if not swap or not swap.results[0].fixed or swap.attrs["perm"] != (1, 0):
        return None
    attrs = node.attrs | {"transpose_y": not node.attr("transpose_y")}
    return g.op("matmul", node.inputs["x"], swap.inputs["x"], **attrs)


@rewrites("mul", "realdiv")
def by_one(g: Builder, node: Node) -> Any:
    x, y = node.operands
    is_one = y.constant is not None and y.dims == () and y.constant == 1 and x.dtype == y.dtype
    return x if is_one else None


@rewrites("select_v2")
def settled_choice(g: Builder, node: Node) -> Any:
    condition, *choices = node.operands
    if (
        condition.constant is None
        or condition.constant.size > 2**16
        or len(flags := np.unique(condition.constant)) != 1
    ):
        return None
    chosen, other = choices[:: 1 if flags[0] else -1]
    fits = chosen.dtype == other.dtype and _covers(chosen, condition.dims) and _covers(chosen, other.dims)
    return chosen if fits else None
