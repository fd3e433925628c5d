"""Gathers and scatters, and the operators whose result has a size that follows from data."""

from typing import Any

from ..builder import Builder
from ..table import translates
from ..values import Refusal, Value
from .reductions import positions, with_rank_of


@translates("GatherElements")
def gather_elements(g: Builder, x: Value, indices: Value, *, axis: int = 0) -> Any:
    return g.op("gather_elements", x, indices, axis=axis)


@translates("GatherND")
def gather_nd(g: Builder, x: Value, indices: Value, *, batch_dims: int = 0) -> Any:
    return g.op("gather_nd", x, indices, batch_dims=batch_dims)


@translates("Scatter", "ScatterElements")
def scatter_elements(
    g: Builder, x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Any:
    return g.op("scatter_elements", x, indices, updates, axis=axis, reduction=reduction)


@translates("ScatterND")
def scatter_nd(g: Builder, x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Any:
    return g.op("scatter_nd", x, indices, updates, reduction=reduction)


@translates("TensorScatter")
def tensor_scatter(
    g: Builder, cache: Value, update: Value, starts: Value | None = None, *, axis: int = -2, mode: str = "linear"
) -> Any:
    axis = range(cache.rank)[axis]
    places = positions(g, update.shape[axis], cache.rank - 1 - axis)
    if starts is not None:
        places += starts.unsqueeze(*range(1, cache.rank))
    if mode == "circular":
        places = g.op("mod", places, cache.shape[axis])
    elif mode != "linear":
        raise Refusal(f"the mode {mode!r} is not supported")
    return scatter_elements(g, cache, g.op("expand", places, shape=update.shape), update, axis=axis)


@translates("ReverseSequence")
def reverse_sequence(g: Builder, x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    times = positions(g, x.shape[time_axis], x.rank - 1 - time_axis)
    lengths = lengths.unsqueeze(*range(1, x.rank - batch_axis))
    places = g.op("select_v2", times < lengths, lengths - 1 - times, times)
    return gather_elements(g, x, g.op("expand", places, shape=x.shape), axis=time_axis)


@translates("OneHot")
def one_hot(g: Builder, indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Any:
    [count], places = depth.cast("int64").entries(), indices.cast("int64").unsqueeze(axis)
    if g.opset >= 11:
        places = g.op("select_v2", places < 0, places + count, places)
    classes = positions(g, count, ~axis if axis < 0 else indices.rank - axis)
    return g.op("select_v2", g.op("equal", places, classes), values.take(0, 1), values.take(0, 0))


@translates("NonZero")
def non_zero(g: Builder, x: Value) -> Any:
    count = g.op("reduce_sum", x.cast("bool"), reduce_all=True).shaped([])
    return g.op("nonzero", x.reshape([1]) if x.dims == () else x, count=count).shaped([None, None])


@translates("Compress")
def compress(g: Builder, x: Value, condition: Value, *, axis: int | None = None) -> Value:
    chosen = non_zero(g, condition).squeeze(0)
    return x.reshape([-1]).take(0, chosen) if axis is None else x.take(axis, chosen)


@translates("Unique")
def unique(g: Builder, x: Value, *, axis: int | None = None, sorted: int = 1) -> Any:
    if axis is not None and x.rank != 1:
        raise Refusal("unique slices along an axis are not supported, only unique elements")

    def sort(vector: Value) -> Any:
        return g.op("top_k", vector, k=vector.shape[0], largest=False)

    ordered, order = sort(x.reshape([-1]).shaped([None]))
    places = positions(g, ordered.shape[0])
    is_first = g.op("not_equal", ordered, ordered.take(0, places - 1)) | (places < 1)
    starts = non_zero(g, is_first).squeeze(0)
    counts = g.op("concat", [starts, g.sizes(ordered.shape)]).cut(0, 1) - starts
    values, firsts = ordered.take(0, starts), order.take(0, starts)
    inverse = scatter_elements(g, order, order, g.op("cumsum", is_first.cast("int64")) - 1)
    if sorted:
        return values, firsts, inverse, counts
    firsts, by_first = sort(firsts)
    return values.take(0, by_first), firsts, sort(by_first)[1].take(0, inverse), counts.take(0, by_first)


@translates("NonMaxSuppression")
def non_max_suppression(
    g: Builder,
    boxes: Value,
    scores: Value,
    limit: Value | None = None,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Any:
    thresholds = {"iou_threshold": iou_threshold, "score_threshold": score_threshold}
    chosen, count = g.op(
        "non_max_suppression", boxes, scores, limit=limit or 0, centered=center_point_box, **thresholds
    )
    return chosen.shaped([None, 3]).cut(0, 0, *count.shaped([]).entries())


@translates("Trilu")
def trilu(g: Builder, x: Value, k: Value | None = None, *, upper: int = 1) -> Any:
    result = g.op("trilu", x, k=k, upper=upper)
    return result if x.dims is None else result.shaped(x.dims)


@translates("Tile")
def tile(g: Builder, x: Value, repeats: Value) -> Value:
    return with_rank_of(x, g.op("tile", x, repeats=repeats))


@translates("Pad")
def pad(
    g: Builder,
    x: Value,
    pads: Value | list[int],
    value: Value | float | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Value:
    fill = None if isinstance(value, Value) and value.dims == (0,) else value
    return with_rank_of(x, g.op("pad", x, fill, pads=pads, axes=axes, mode=mode))
