"""What an operator's accuracy rule is written with: the chip that computes, and what its arithmetic can lose.

docs/verification.md derives the bounds.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import Array

from ..runtime.jobs import checkpoint

FloatType = Literal["float64", "float32", "tf32", "float16", "bfloat16"]
# The bits of the significand, and the exponent of the smallest normal number.
FLOAT_TYPES = {
    "float64": (53, -1022),
    "float32": (24, -126),
    "tf32": (11, -126),
    "float16": (11, -14),
    "bfloat16": (8, -126),
}

_ROUNDINGS_PER_TERM = 8
_SIGMAS = 3  # of an error that is uniform in [-u, u], this is 5.2 standard deviations
_BINS_PER_ULP = 32
_RUNS = 4
_MOST_LANES = 32


def roundoff(kind: str) -> float:
    """The largest relative error of one rounding to nearest."""
    return 2.0 ** -FLOAT_TYPES[kind][0]


def smallest_normal(kind: str) -> float:
    return 2.0 ** FLOAT_TYPES[kind][1]


def ulp(values: Array, kind: str) -> Array:
    """The spacing of a float type at each value."""
    finite = np.nan_to_num(np.abs(values))
    return np.asarray(np.ldexp(roundoff(kind), np.frexp(np.maximum(finite, smallest_normal(kind)))[1]))


class Exact(NamedTuple):
    """The result must equal the reference. Its zeros must have the same sign, unless `any_zero`."""

    any_zero: bool = False


class Bound(NamedTuple):
    """Before its last rounding, the result may be off the float64 truth by `error` plus `relative` times its size.

    `term` is how far leaving out a typical term would move it. With `few_ulp` it also gets what `sin` gets.
    """

    error: Array | float = 0.0
    relative: float = 0.0
    term: Array | None = None
    few_ulp: bool = False

    def mapped(self, change: Callable[[Array], Array]) -> "Bound":
        """The bound of the result once it is scaled or rearranged."""
        term = None if self.term is None else change(self.term)
        return self._replace(error=change(np.asarray(self.error)), term=term)


class NearTie(NamedTuple):
    """A quantiser's result: `value`, or any number within `distance` of it, rounded to the output's integer dtype."""

    value: Array
    distance: Array


Accuracy = Exact | Bound | NearTie
EXACT, EXACT_BUT_ZEROS, FEW_ULP = Exact(), Exact(any_zero=True), Bound(few_ulp=True)


@dataclass(frozen=True)
class Terms:
    """What the error of many sums depends on. Each field has one value for each sum."""

    count: Array  # of terms that are not zero
    magnitude: Array  # the sum of their absolute values
    squares: Array
    drift: Array  # how large a partial sum gets
    alike: Array  # the root of the number of pairs of terms that round the same way
    net: Array | None = None  # for a sum of products, its absolute value

    def plus(self, start: Array, unit: float) -> "Terms":
        """The sums when the accumulator may start from `start`, such as a bias, which can swamp the other terms."""
        start = np.abs(_finite(start))
        swamped = self.count * np.minimum(1, np.nan_to_num(unit * start * self.count / self.magnitude))
        return replace(
            self,
            count=self.count + (start != 0),
            magnitude=self.magnitude + start,
            squares=self.squares + start**2,
            drift=self.drift + start,
            alike=self.alike + swamped,
        )


@dataclass(frozen=True)
class Chip:
    """The arithmetic of the kernel under judgement. Its methods take float64 arrays, and bound what it loses."""

    working: FloatType
    multiply: FloatType
    accumulate: FloatType
    flush_subnormals: bool = False
    extra_ulp: float = 0.0

    @property
    def unit(self) -> float:
        """The relative error of one step of arithmetic."""
        return max(self._adding, roundoff(self.working))

    @property
    def _adding(self) -> float:
        # The truth is computed in float64 too, so there it may be off by as much as the kernel.
        return roundoff(self.accumulate) * (2 if self.accumulate == "float64" else 1)

    def _underflow(self, kind: str) -> float:
        """The absolute error of one step whose result is tiny."""
        return smallest_normal(kind) * (1 if self.flush_subnormals else 2 * roundoff(kind))

    def steps(self, count: Array | int, magnitude: Array) -> Array:
        """The most that `count` roundings lose, of values no larger than `magnitude`."""
        underflow = max(self._underflow(self.working), self._underflow(self.accumulate))
        return np.asarray(count * (self.unit * np.abs(magnitude) + underflow * (magnitude != 0)))

    def sum(self, rows: Array) -> Bound:
        """The bound of the sum of each row, that is, along the last axis."""
        rows = _finite(rows)
        drift = _drift(rows)
        magnitude, squares = np.abs(rows).sum(-1), np.square(rows).sum(-1)
        return self.bound(Terms((rows != 0).sum(-1), magnitude, squares, drift, self._crowding(rows, drift)[0]))

    def mean(self, rows: Array) -> Bound:
        """The bound of the mean of each row."""
        return self.sum(rows / max(rows.shape[-1], 1))._replace(relative=3 * self.unit)

    def matmul(self, x: Array, y: Array) -> Terms:
        """The terms of `x @ y`, for operands of rank 2 or more."""
        x, y = _finite(x), _finite(y)
        left = [share[..., :, None] for share in self._crowding(x, _drift(x))]
        right = [share[..., None, :] for share in self._crowding(y.swapaxes(-1, -2), _drift(y.swapaxes(-1, -2)))]
        # Products are equal only where both factors are, but tiny where either is.
        return _products(np.matmul, x, y, np.minimum(left[0], right[0]) + np.maximum(left[1], right[1]))

    def products(self, multiply: Callable[[Array, Array], Array], rows: Array, other: Array, axis: int) -> Terms:
        """The terms of a bilinear `multiply(rows, other)`, whose results along `axis` each sum over one of `rows`."""
        rows = _finite(rows)
        terms = _products(multiply, rows, _finite(other), np.zeros(()))
        alike = self._crowding(rows, _drift(rows))[0]
        return replace(terms, alike=alike.reshape(-1, *[1] * (terms.count.ndim - 1 - axis)))

    def bound(self, terms: Terms) -> Bound:
        """What sums of these terms lose in the accumulator, in any usual order."""
        count, magnitude = terms.count, terms.magnitude
        evenness = np.nan_to_num(magnitude**2 / (count * terms.squares), posinf=0).clip(0, 1)
        alike = np.clip(terms.alike, np.sqrt(count), count)
        roundings = np.minimum(_SIGMAS * alike, count * (1 - evenness / 2))
        likely = _ROUNDINGS_PER_TERM * magnitude + roundings * terms.drift
        error = self._adding * np.minimum(likely, (count + 1) * magnitude) + count * self._underflow(self.accumulate)
        if terms.net is not None and roundoff(self.multiply) > roundoff(self.accumulate):
            # Both factors may be truncated, and the product rounded: five units, which cancel as the terms do.
            spread = np.maximum(np.sqrt(terms.squares), magnitude * alike / np.maximum(count, 1))
            error += roundoff(self.multiply) * np.minimum(5 * magnitude, 5 * spread + 3 * terms.net)
            error += count * self._underflow(self.multiply)
        # Where terms are uneven, the usual one is smaller than their mean. For log-normal terms this is the median.
        return Bound(error, term=magnitude / np.maximum(count, 1) * np.sqrt(evenness))

    def near_tie(self, value: Array, magnitude: Array) -> NearTie:
        """What a quantiser may give for `value`, whose steps were no larger than `magnitude`."""
        narrow = roundoff(self.multiply) > roundoff(self.working)
        distance = (self.extra_ulp + 3 * narrow) * ulp(magnitude.astype(np.float64), self.multiply)
        return NearTie(value.astype(np.float64), distance)

    def _crowding(self, rows: Array, drift: Array) -> tuple[Array, Array]:
        """For each row, `Terms.alike`, and how many values vanish beside its partial sums."""
        step = 2 * self._adding * drift[..., None]
        live = rows != 0
        bins = np.sort(np.where(live, np.floor(rows / step * _BINS_PER_ULP), np.nan))  # NaN equals no other
        place = np.arange(rows.shape[-1])
        starts = np.where(np.diff(bins, prepend=np.nan) != 0, place, 0)
        earlier = (place - np.maximum.accumulate(starts, axis=-1)).sum(-1, dtype=np.float64)
        return np.sqrt(live.sum(-1) + 2 * earlier), np.asarray((live & (np.abs(rows) < step)).sum(-1))


def _finite(array: Array) -> Array:
    """A result with a term that is not finite is not finite itself, and needs no bound."""
    return np.nan_to_num(array.astype(np.float64, copy=False), nan=0, posinf=0, neginf=0)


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


def _products(multiply: Callable[[Array, Array], Array], rows: Array, other: Array, alike: Array) -> Terms:
    """The products are too many to hold, so each statistic is one more evaluation, on changed operands."""
    magnitude = multiply(np.abs(rows), np.abs(other))
    place = np.arange(rows.shape[-1])
    part_of = place * _RUNS // max(len(place), 1) * 2 + place % 2  # a few runs, each split into odd and even
    total, parts = np.zeros_like(magnitude), np.zeros_like(magnitude)
    for part in np.unique(part_of):
        checkpoint()
        subtotal = multiply(rows * (part_of == part), other)
        total += subtotal
        parts += np.abs(subtotal)
    # A partial sum is some whole parts, and a piece of one more whose drift is unseen.
    drift = (np.minimum(parts + magnitude / (2 * _RUNS), magnitude) + np.abs(total)) / 2
    count = multiply(np.float64(1) * (rows != 0), np.float64(1) * (other != 0))
    return Terms(count, magnitude, multiply(np.square(rows), np.square(other)), drift, alike, np.abs(total))
