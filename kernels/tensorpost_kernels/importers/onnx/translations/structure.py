"""Constants, shapes, and the operators that only move elements."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorpost_tensors.dtypes import TABLE, Array

from ..builder import Builder
from ..files import dtype_of
from ..table import translates
from ..values import Extent, Size, Value

Sizes = Sequence[Extent] | Value
"""An attribute of the older opsets that is an input of the newer."""


def entries(sizes: Sizes) -> list[Extent]:
    return sizes.entries() if isinstance(sizes, Value) else list(sizes)


@translates("Constant")
def constant(
    g: Builder,
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Value:
    forms: list[tuple[Any, Any]] = [(value, None), (value_int, "int64"), (value_ints, "int64")]
    forms += [(value_float, "float32"), (value_floats, "float32")]
    [given] = [g.constant(data, dtype) for data, dtype in forms if data is not None]
    return given


@translates("Identity", "OptionalGetElement")
def identity(g: Builder, x: Any) -> list[Any]:
    return [x]


@translates("OptionalHasElement")
def optional_has_element(g: Builder, x: Any = None) -> Value:
    return g.constant(x is not None)


@translates("Shape")
def shape(g: Builder, x: Value, *, start: int = 0, end: int | None = None) -> Any:
    return g.op("shape", x, start=start, end=end).shaped([None])


@translates("Size")
def size(g: Builder, x: Value) -> Any:
    return g.op("reduce_prod", shape(g, x), reduce_all=True) if x.dims is None else g.sizes(math.prod(x.dims))


@translates("Cast")
def cast(g: Builder, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    dtype = dtype_of(to)
    if dtype.startswith("float8"):
        return g.op("cast", x, out_dtype=dtype, saturate=saturate, round_mode=round_mode)
    return (x.cast("int32") if dtype in ("int4", "uint4") else x).cast(dtype)  # ONNX wraps these, even from floats.


@translates("CastLike")
def cast_like(g: Builder, x: Value, like: Value, **attrs: Any) -> Any:
    return cast(g, x, to=TABLE[like.dtype].onnx, **attrs)


@translates("Reshape")
def reshape(g: Builder, x: Value, shape: Value, *, allowzero: int = 0) -> Any:
    return g.op("reshape", x, shape=shape, allowzero=allowzero)


@translates("Flatten")
def flatten(g: Builder, x: Value, *, axis: int = 1) -> Any:
    return g.op("flatten", x, axis=axis + x.rank if axis < 0 else axis)


@translates("Squeeze")
def squeeze(g: Builder, x: Value, axes: Sizes | None = None) -> Any:
    if axes is not None and (axes := entries(axes)):
        result = g.op("drop_axes", x, axes=axes)
        return result if x.dims is None else result.shaped([None] * (x.rank - len(axes)))
    if x.dims is not None and not any(isinstance(dim, Size) for dim in x.dims):
        return x.squeeze(*(axis for axis, dim in enumerate(x.dims) if dim == 1))
    # The rank depends on the sizes, so the new shape is worked out in each run.
    sizes = shape(g, x)
    kept = g.op("not_equal", sizes, 1)
    places = g.op("nonzero", kept, count=g.op("reduce_sum", kept.cast("int64"), reduce_all=True))
    return x.reshape(sizes.take(0, places.take(0, 0)))


@translates("Unsqueeze")
def unsqueeze(g: Builder, x: Value, axes: Sizes) -> Any:
    result = g.op("unsqueeze", x, axes=entries(axes))
    return result if x.dims is None else result.shaped([None] * (x.rank + len(entries(axes))))


@translates("Transpose")
def transpose(g: Builder, x: Value, *, perm: list[int] | None = None) -> Value:
    order = range(x.rank)[::-1] if perm is None else perm
    return x.transpose(*order).shaped([None] * len(order))


@translates("Concat")
def concat(g: Builder, *parts: Value, axis: int) -> Any:
    # Exporters start a cache as a vector of no elements, whatever the rank of what is joined to it.
    kept = [part for part in parts if part.dims != (0,)] or parts[:1]
    if len(kept) == 1:
        return kept[0]
    result = g.op("concat", kept, axis=axis)
    if not (shapes := [part.dims for part in kept if part.dims is not None]):
        return result
    dims: list[Extent | None] = [None] * len(shapes[0])
    if len(shapes) == len(kept):  # Other nodes may add up the same sizes, and must meet this one.
        dims[axis] = sum(shape[axis] for shape in shapes)
    return result.shaped(dims)


def stacked(g: Builder, parts: Sequence[Value], axis: int) -> Any:
    return concat(g, *(part.unsqueeze(axis) for part in parts), axis=axis)


@translates("Split")
def split(g: Builder, x: Value, split: Sizes | None = None, *, axis: int = 0, num_outputs: int = 0) -> Any:
    count = len(g.wanted)
    if split is None:
        [extent] = shape(g, x).take(0, axis).entries()
        piece = (extent + (count - 1)) // count
        ends = [piece * (index + 1) for index in range(count)]
    else:
        ends = list(itertools.accumulate(entries(split)))
        if x.dims is not None and all(isinstance(size, int) for size in [x.dims[axis], *ends]):
            return g.op("split", x, axis=axis, sections=entries(split))
    return [x.cut(axis, start, end) for start, end in itertools.pairwise([0, *ends])]


@translates("Slice")
def slice_(
    g: Builder, x: Value, starts: Sizes, ends: Sizes, axes: Sizes | None = None, steps: Sizes | None = None
) -> Any:
    result = g.op("strided_slice", x, starts=starts, ends=ends, axes=() if axes is None else axes, strides=steps)
    return result if x.dims is None else result.shaped([None] * x.rank)


@translates("Gather")
def gather(g: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return x.take(axis, indices)


@translates("Expand")
def expand(g: Builder, x: Value, shape: Value) -> Any:
    return g.op("expand", x, shape=shape)


@translates("ConstantOfShape")
def constant_of_shape(g: Builder, shape: Value, *, value: Array | None = None) -> Any:
    return g.op("expand", g.constant(np.float32(0) if value is None else value.reshape(())), shape=shape)


@translates("Range")
def range_(g: Builder, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Any:
    return g.op("arange", start=start, stop=limit, step=delta, out_dtype=start.dtype)
