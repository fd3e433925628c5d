"""Measuring the terms of many sums at once: all that their rounding errors depend on."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import Array

from ..runtime.jobs import checkpoint
from .blocks import blockwise, rowwise
from .floats import finite

_BINS_PER_ULP = 32
_RUNS = 4
_MOST_LANES = 32
_SAFE_IN_FLOAT32 = 2.0**30  # values within this factor of 1 can be multiplied and squared


@dataclass(frozen=True)
class Terms:
    """What the error of many sums depends on. Each field has one value for each sum."""

    count: Array  # of terms that are not zero
    magnitude: Array  # the sum of their absolute values
    squares: Array
    drift: Array  # how large a partial sum may get
    alike: Array  # the root of the number of pairs of terms that round the same way
    net: Array | None = None  # for a sum of products, its absolute value
    peak: Array | None = None  # how large a partial sum was seen to get, if that is less than `drift`

    def plus(self, start: Array, unit: float) -> "Terms":
        """The sums when the accumulator may start from `start`, such as a bias, which can swamp the other terms."""
        start = np.abs(finite(start))
        swamped = self.count * np.minimum(1, np.nan_to_num(unit * start * self.count / self.magnitude))
        return replace(
            self,
            count=self.count + (start != 0),
            magnitude=self.magnitude + start,
            squares=self.squares + start**2,
            drift=self.drift + start,
            alike=self.alike + swamped,
            peak=None if self.peak is None else self.peak + start,
        )


class Rows(NamedTuple):
    """The figures of `Terms` for rows of values, and how many of each row vanish beside its partial sums."""

    live: Array
    magnitude: Array
    squares: Array
    drift: Array
    alike: Array
    vanishing: Array

    @classmethod
    def of(cls, rows: Array, unit: float) -> "Rows":
        """`unit` is the accumulator's relative error."""
        return cls(*(np.asarray(each, np.float64) for each in rowwise(lambda block: _measure(block, unit), rows)))


def _measure(rows: Array, unit: float) -> Sequence[Array]:
    rows = np.ascontiguousarray(rows)
    sizes, drift = np.abs(rows), _drift(rows)
    step = 2 * unit * drift[..., None]
    live = np.full(drift.shape, rows.shape[-1]) if sizes.all() else np.count_nonzero(rows, -1)
    zeros = rows.shape[-1] - live
    bins = np.floor(rows / step * _BINS_PER_ULP)
    if zeros.any():
        bins[rows == 0] = np.nan  # which equals no other
    bins.sort()
    vanishing = np.maximum((sizes < step).sum(-1, dtype=np.int32) - zeros, 0)
    squares = np.einsum("...k,...k", rows, rows)
    return live, sizes.sum(-1), squares, drift, np.sqrt(live + 2 * _equal_pairs(bins)), vanishing


def _equal_pairs(ordered: Array) -> Array:
    """How many pairs of equal values each sorted row has."""
    repeats = np.zeros(ordered.shape, bool)
    repeats[..., 1:] = ordered[..., 1:] == ordered[..., :-1]
    flat = np.append(repeats, False)
    starts, ends = np.flatnonzero(flat[1:] != flat[:-1]).reshape(-1, 2).T
    pairs = (ends - starts) * (ends - starts + 1.0) / 2
    rows = ordered.shape[:-1]
    return np.bincount(starts // max(ordered.shape[-1], 1), pairs, math.prod(rows)).reshape(rows).astype(np.float64)


def _drift(rows: Array) -> Array:
    """The largest sum of consecutive terms, or the typical sum of one SIMD lane if that is larger."""
    prefixes = np.cumsum(rows, -1)
    drift = prefixes.max(-1, initial=0) - prefixes.min(-1, initial=0)
    whole = rows.shape[-1] // _MOST_LANES
    lanes = (
        rows[..., : whole * _MOST_LANES].reshape(*rows.shape[:-1], whole, _MOST_LANES).sum(-2)
        if whole
        else rows[..., :0]
    )
    while (half := lanes.shape[-1] // 2) > 0:
        drift = np.maximum(drift, np.hypot.reduce(lanes, -1) / math.sqrt(2 * half))
        lanes = lanes[..., :half] + lanes[..., half:]
    return np.asarray(drift)


def of_rows(rows: Array, unit: float) -> Terms:
    """The terms of the sum of each row."""
    return Terms(*Rows.of(finite(rows), unit)[:5])


def least_of_matmul(x: Array, y: Array, unit: float) -> Terms:
    """Figures that are no larger than those of `of_matmul`, and that take one product in float32."""
    x, y, count, magnitude = _sizes(x, y, unit)
    has_one_sign = all(operand.min(initial=0) == 0 or operand.max(initial=0) == 0 for operand in (x, y))
    drift, nothing = magnitude if has_one_sign else magnitude / (4 * _RUNS), np.zeros((), x.dtype)
    return Terms(count, magnitude, nothing, drift, nothing, nothing, nothing)


def _sizes(x: Array, y: Array, unit: float) -> Sequence[Array]:
    """The operands in the cheapest type that serves, and the `count` and `magnitude` of their product's terms."""
    x, y = _cheapest(x, y, unit)
    count = np.asarray(x.shape[-1], np.float32)
    if not (x.all() and y.all()):
        left, right = np.count_nonzero(x, -1, keepdims=True), np.count_nonzero(y, -2, keepdims=True)
        both = (left < count).any() and (right < count).any()
        count = (x != 0).astype(np.float32) @ (y != 0).astype(np.float32) if both else np.minimum(left, right)
    magnitude = np.abs(x) @ np.abs(y)
    if x.dtype == np.float32 and np.any((magnitude < _SAFE_IN_FLOAT32**-2) & (count > 0)):
        x, y = x.astype(np.float64), y.astype(np.float64)
        magnitude = np.abs(x) @ np.abs(y)
    return x, y, count.astype(x.dtype), magnitude


def of_matmul(x: Array, y: Array, unit: float, *, exact_squares: bool) -> Terms:
    """The terms of `x @ y`. They are too many to hold, so each figure is one more product, of changed operands."""
    x, y, count, magnitude = _sizes(x, y, unit)
    left = Rows(*(each[..., :, None] for each in Rows.of(x, unit)))
    right = Rows(*(each[..., None, :] for each in Rows.of(y.swapaxes(-1, -2), unit)))
    inner = x.shape[-1]
    drift, net, peak = _wandering(_partial_products(x, y), magnitude)

    def per_row(*figures: Array) -> list[Array]:
        return [figure.astype(x.dtype) for figure in figures]

    # Products are equal only where both factors are, but tiny where either is.
    alike = np.minimum(*per_row(left.alike, right.alike))
    alike += np.maximum(*per_row(left.vanishing, right.vanishing))
    if exact_squares:
        return Terms(count, magnitude, np.square(x) @ np.square(y), drift, alike, net, peak)
    # Here the squares only say how even the terms are, and two factors' unevenness multiplies.
    squares = np.multiply(*per_row(*(finite(side.squares / side.magnitude**2 * inner**0.5) for side in (left, right))))
    squares.clip(max=1, out=squares)
    squares *= magnitude
    squares *= magnitude
    return Terms(count, magnitude, squares, drift, alike, net, peak)


def _cheapest(x: Array, y: Array, unit: float) -> Sequence[Array]:
    """Finite operands, in float32 where that loses nothing that matters."""
    short = [operand.astype(np.float32) for operand in (x, y)]
    if unit >= 2.0**-24 and all(
        operand.size and 1 / _SAFE_IN_FLOAT32 < max(operand.max(), -operand.min()) < _SAFE_IN_FLOAT32 / 2**10
        for operand in short
    ):
        return short
    return finite(x), finite(y)


def _partial_products(x: Array, y: Array) -> Iterator[Array]:
    """A few runs of the inner axis, each split into odd and even. Each is valid until the next is asked for."""
    edges, subtotal = [-(-x.shape[-1] * run // _RUNS) for run in range(_RUNS + 1)], None
    for start, end in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        for part in (slice(start, end, 2), slice(start + 1, end, 2)):
            subtotal = np.matmul(
                np.ascontiguousarray(x[..., part]), np.ascontiguousarray(y[..., part, :]), out=subtotal
            )
            yield subtotal


def _wandering(subtotals: Iterable[Array], magnitude: Array) -> Sequence[Array]:
    """`drift`, `net` and `peak`, from the sums of the parts of each sum."""
    total, parts = np.zeros_like(magnitude), np.zeros_like(magnitude)
    for subtotal in subtotals:
        checkpoint()
        total += subtotal
        parts += np.abs(subtotal, out=subtotal)

    def figures(total: Array, parts: Array, magnitude: Array) -> Sequence[Array]:
        net = np.abs(total)
        # A partial sum is some whole parts, and a piece of one more whose drift is unseen.
        return (np.minimum(parts + magnitude / (2 * _RUNS), magnitude) + net) / 2, net, (parts + net) / 2

    return blockwise(figures, total, parts, magnitude)


def of_products(multiply: Callable[[Array, Array], Array], rows: Array, other: Array, axis: int, unit: float) -> Terms:
    """The terms of a bilinear `multiply(rows, other)`, whose results along `axis` each sum over one of `rows`."""
    rows, other = finite(rows), finite(other)
    magnitude = multiply(np.abs(rows), np.abs(other))
    place = np.arange(rows.shape[-1])
    part_of = place * _RUNS // max(len(place), 1) * 2 + place % 2
    subtotals = (np.array(multiply(rows * (part_of == part), other)) for part in np.unique(part_of))
    drift, net, peak = _wandering(subtotals, magnitude)
    count = multiply(np.float64(1) * (rows != 0), np.float64(1) * (other != 0))
    alike = Rows.of(rows, unit).alike.reshape(-1, *[1] * (count.ndim - 1 - axis))
    return Terms(count, magnitude, multiply(np.square(rows), np.square(other)), drift, alike, net, peak)


def of_contraction(contract: Callable[..., Array], operands: Sequence[Array]) -> Terms:
    """The terms of any sum of products, such as `einsum`'s, whose order is unknown."""
    operands = [finite(operand) for operand in operands]
    count, magnitude, squares, total = (
        np.asarray(contract(*map(change, operands)))
        for change in (lambda operand: np.float64(1) * (operand != 0), np.abs, np.square, np.asarray)
    )
    evenness, net = finite(magnitude**2 / (count * squares)), np.abs(total)
    drift = np.minimum(net + magnitude / (2 * _RUNS), magnitude)
    # Only terms that are all but equal are this even.
    return Terms(count, magnitude, squares, drift, count * evenness**32, net, net + np.sqrt(squares))
