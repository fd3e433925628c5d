"""Reductions, scans and searches along axes."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import FLOATS

from ..builder import Builder
from ..table import translates
from ..values import Extent, Value
from .elementwise import widened
from .structure import Sizes, entries


def with_rank_of(x: Value, result: Value, change: int = 0) -> Value:
    """`result`, having noted its rank, which an attribute that is fed would hide."""
    return result if x.dims is None else result.shaped([None] * (x.rank + change))


class Reducer(NamedTuple):
    """Reduces over `axes`, or over all axes if that is empty, or over none if it is None."""

    g: Builder
    axes: list[Extent] | None
    keep: bool

    def __call__(self, name: str, x: Value) -> Any:
        if self.axes is None:
            return x
        result = self.g.op(name, x, dim=self.axes, keep_dim=self.keep).cast(x.dtype)
        if self.keep or self.axes:
            return with_rank_of(x, result, 0 if self.keep else -min(len(self.axes), len(x.dims or ())))
        return result.shaped([])


def _reduction(*op_types: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def declare(formula: Callable[[Builder, Value, Reducer], Value]) -> Callable[..., Any]:
        @translates(*op_types)
        def translation(
            g: Builder, x: Value, axes: Sizes | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
        ) -> Value:
            listed = [] if axes is None else entries(axes)
            reduce = Reducer(g, None if noop_with_empty_axes and not listed else listed, bool(keepdims))
            return formula(g, x, reduce).cast(x.dtype)

        return formula

    return declare


def _real(x: Value) -> Value:
    return widened(x) if x.dtype in FLOATS else x.cast("float64")


def _extreme(name: str, g: Builder, x: Value, reduce: Reducer) -> Any:
    if 0 in (x.dims or ()):  # Either the result is empty, or each of its elements is the extreme of nothing.
        limits = (-math.inf, math.inf) if x.dtype in FLOATS else (False, True) if x.dtype == "bool" else None
        lowest, highest = limits or (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        nothing = reduce("reduce_sum", x)
        return g.op("select_v2", True, lowest if name == "reduce_max" else highest, nothing)
    if x.dtype == "uint64":  # With the top bit flipped, these keep their order as int64.
        return reduce(name, x.cast("int64") + -(2**63)) + -(2**63)
    return reduce(name, x if x.dtype in (*FLOATS, "int32") else x.cast("int64"))


_reduction("ReduceMax")(functools.partial(_extreme, "reduce_max"))
_reduction("ReduceMin")(functools.partial(_extreme, "reduce_min"))
_reduction("ReduceSum")(lambda g, x, reduce: reduce("reduce_sum", x))
_reduction("ReduceProd")(lambda g, x, reduce: reduce("reduce_prod", x))
_reduction("ReduceMean")(lambda g, x, reduce: reduce("reduce_mean", x.cast("int64") if x.dtype == "uint32" else x))
_reduction("ReduceL1")(lambda g, x, reduce: reduce("reduce_sum", g.op("abs", x)))
_reduction("ReduceSumSquare")(lambda g, x, reduce: reduce("reduce_sum", widened(x) * widened(x)))
_reduction("ReduceL2")(lambda g, x, reduce: g.op("sqrt", reduce("reduce_sum", _real(x) * _real(x))))
_reduction("ReduceLogSum")(lambda g, x, reduce: g.op("log", reduce("reduce_sum", _real(x))))


@_reduction("ReduceLogSumExp")
def log_sum_exp(g: Builder, x: Value, reduce: Reducer) -> Any:
    # The largest term is taken out, so that no exponential overflows. An infinite one would give NaN.
    largest = _extreme("reduce_max", g, _real(x), reduce._replace(keep=True))
    shift = g.op("select_v2", g.op("abs", largest) < math.inf, largest, 0)
    return g.op("log", reduce("reduce_sum", g.op("exp", _real(x) - shift))) + reduce("reduce_sum", shift)


def _search(name: str, g: Builder, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    return g.op(name, x, axis=axis, keep_dim=keepdims, last=select_last_index)


def _scan(name: str, g: Builder, x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Any:
    result = g.op(name, x, axis=axis, exclusive=exclusive, reverse=reverse)
    return result if x.dims is None else result.shaped(x.dims)


translates("ArgMax")(functools.partial(_search, "argmax"))
translates("ArgMin")(functools.partial(_search, "argmin"))
translates("CumSum")(functools.partial(_scan, "cumsum"))
translates("CumProd")(functools.partial(_scan, "cumprod"))


@translates("TopK")
def top_k(g: Builder, x: Value, k: Value | int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    return g.op("top_k", x, k=k, axis=axis, largest=largest)


def positions(g: Builder, count: Extent, trailing: int = 0) -> Any:
    """0, 1, 2, ... along an axis that has `trailing` more after it."""
    return g.op("arange", stop=count).shaped([count]).unsqueeze(*range(1, trailing + 1))


@translates("Hardmax")
def hardmax(g: Builder, x: Value, *, axis: int | None = None) -> Any:
    if g.opset < 13:
        rows, axis = g.op("flatten", x, axis=range(x.rank)[1 if axis is None else axis]), 1
    else:
        rows, axis = x, range(x.rank)[-1 if axis is None else axis]
    winners = g.op("argmax", rows, axis=axis, keep_dim=True)
    return g.op("equal", winners, positions(g, rows.shape[axis], rows.rank - 1 - axis)).cast(x.dtype).reshape(x.shape)
