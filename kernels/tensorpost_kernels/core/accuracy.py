"""What an operator's accuracy rule is written with: the chip that computes, and what its arithmetic can lose.

docs/bounds.md derives the bounds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import Array

from . import terms as measuring
from .blocks import blockwise
from .floats import FloatType, Kind, roundoff, smallest_normal, ulp
from .terms import Terms

__all__ = [
    "EXACT", "EXACT_BUT_ZEROS", "FEW_ULP", "Accuracy", "Between", "Bound", "Chip", "Exact", "NearTie", "Parts",
    "TensorCore", "Terms", "roundoff", "smallest_normal", "ulp",
]  # fmt: skip

_ROUNDINGS_PER_TERM = 8
_SIGMAS = 3  # of an error that is uniform in [-u, u], this is 5.2 standard deviations
_FEW_PARTS = 4


class Exact(NamedTuple):
    """The result must equal the reference. Its zeros must have the same sign, unless `any_zero`."""

    any_zero: bool = False


class Bound(NamedTuple):
    """Before its last rounding, the result may be off the float64 truth by `error` plus `relative` times its size.

    `term` is how far leaving out a typical term would move it. With `few_ulp` it also gets what `sin` gets. `bias` is
    the part of `error` that pulls every element toward zero, and so does not cancel in a later sum.
    """

    error: Array | float = 0.0
    relative: float = 0.0
    term: Array | None = None
    few_ulp: bool = False
    bias: Array | None = None

    def mapped(self, change: Callable[[Array], Array]) -> "Bound":
        """The bound of the result once it is scaled or rearranged."""
        term, bias = (None if part is None else change(part) for part in (self.term, self.bias))
        return self._replace(error=change(np.asarray(self.error)), term=term, bias=bias)


class NearTie(NamedTuple):
    """A quantiser's result: `value`, or any number within `distance` of it, rounded to the output's dtype.

    Where `distance` is not finite, any result passes.
    """

    value: Array
    distance: Array


class Between(NamedTuple):
    """The result may be the reference's, or anything from `low` to `high`. Where `free` is true, any result passes."""

    low: Array
    high: Array
    free: Array | None = None


Accuracy = Exact | Bound | NearTie | Between
EXACT, EXACT_BUT_ZEROS, FEW_ULP = Exact(), Exact(any_zero=True), Bound(few_ulp=True)


class Parts(NamedTuple):
    """A sum is split into `count` parts, which are rounded to `kind` and added up in it."""

    kind: Kind
    count: int  # type: ignore[assignment]


class TensorCore(NamedTuple):
    """A unit that adds `group` products at a time to a running sum, and cuts each of them toward zero.

    They keep `kept` bits below the largest one's exponent, and their sum keeps `bits`. After `span` terms the sum
    moves to float32, and a new one starts.
    """

    group: int
    kept: int
    bits: int
    span: float = np.inf

    def loss(self, terms: Terms, peak: Array, mean_drift: Array, term: Array) -> Array:
        """The most that it loses. A partial sum is on average `mean_drift` of the largest, and `term` a usual term."""
        count, per_group = terms.count, 2.0 ** (1 - self.bits) / self.group
        # Varied terms lose half of their last place on average, but equal ones may each lose all of it.
        cut = (1 + terms.alike / np.maximum(count, 1)) / 2
        if self.bits >= 24:  # so little is lost that it may all have one sign
            return np.asarray(count * terms.drift * mean_drift * (2.0**-self.kept * cut + per_group))
        span = np.minimum(count, self.span)
        share = span / np.maximum(count, 1)
        running = np.minimum(share * peak + np.sqrt(share * terms.squares), terms.magnitude)
        # Products of FP8 have 8 bits, so even ones lose little until the running sum is many times larger.
        reached = np.fmin(np.maximum(np.sqrt(8 * 2.0**-self.kept * running / term), (2 * mean_drift - 1) ** 2), 1)
        cuts = 0.75 * np.sqrt(count) + count * cut * mean_drift * reached * np.fmin(peak / terms.magnitude, 1)
        return np.asarray(
            running * (2.0**-self.kept * cuts + per_group * np.sqrt(np.maximum(span * count, self.group**2)))
        )


@dataclass(frozen=True)
class Chip:
    """The arithmetic of the kernel under judgement. Its methods take float64 arrays, and bound what it loses.

    `data` is the call's own float dtype. Each step's result may be rounded to `intermediates`. A `hasty` chip gives
    large products bounds that are cheaper and may be too tight.
    """

    working: FloatType
    multiply: Kind
    accumulate: Kind
    flush_subnormals: bool = False
    extra_ulp: float = 0.0
    data: Kind | None = None
    intermediates: Kind | None = None
    parts: Parts | None = None
    approximate: bool = False
    tensor_core: TensorCore | None = None
    hasty: bool = False

    @property
    def unit(self) -> float:
        """The relative error of one step of arithmetic."""
        return max(self._adding, roundoff(self.working))

    @property
    def _adding(self) -> float:
        # The truth is computed in float64 too, so there it may be off by as much as the kernel.
        return roundoff(self.accumulate) * (2 if self.accumulate == "float64" else 1)

    @property
    def is_fine(self) -> bool:
        """Whether a product loses nothing but what its accumulator does."""
        return not (self._split or self._cuts_factors or (self.tensor_core and self.tensor_core.bits < 24))

    def is_narrow(self, kind: Kind | None) -> bool:
        """Whether rounding to `kind` loses more than rounding to the working type does."""
        return kind is not None and roundoff(kind) > roundoff(self.working)

    def underflow(self, kind: Kind) -> float:
        """The absolute error of one step whose result is tiny."""
        return smallest_normal(kind) * (1 if self.flush_subnormals else 2 * roundoff(kind))

    def rounding(self, kind: Kind | None, magnitude: Array) -> Any:
        """The most that one rounding to `kind` loses, beyond the working type's."""
        if kind is None or not self.is_narrow(kind):
            return 0.0
        return roundoff(kind) * np.abs(magnitude) + self.underflow(kind) * (magnitude != 0)

    def stored(self, magnitude: Array) -> Any:
        """The most that is lost by storing a value in the call's own dtype on the way."""
        return self.rounding(self.data, magnitude)

    def steps(self, count: Array | int, magnitude: Array) -> Array:
        """The most that `count` roundings lose, of values no larger than `magnitude`."""
        underflow = max(self.underflow(self.working), self.underflow(self.accumulate))
        error = count * (self.unit * np.abs(magnitude) + underflow * (magnitude != 0))
        if self.is_narrow(self.intermediates):  # a rule counts generously, and only a few of its steps are stored
            error = error + np.sqrt(count) * self.rounding(self.intermediates, magnitude)
        return np.asarray(error)

    def sum(self, rows: Array) -> Bound:
        """The bound of the sum of each row, that is, along the last axis."""
        return self.bound(measuring.of_rows(rows, self._adding))

    def mean(self, rows: Array) -> Bound:
        """The bound of the mean of each row."""
        return self.sum(rows / max(rows.shape[-1], 1))._replace(relative=3 * self.unit)

    def matmul(self, x: Array, y: Array) -> Terms:
        """The terms of `x @ y`, for operands of rank 2 or more."""
        if self.hasty:
            return measuring.least_of_matmul(x, y, self._adding)
        return measuring.of_matmul(x, y, self._adding, exact_squares=not self.is_fine)

    def products(self, multiply: Callable[[Array, Array], Array], rows: Array, other: Array, axis: int) -> Terms:
        """The terms of a bilinear `multiply(rows, other)`, whose results along `axis` each sum over one of `rows`."""
        return measuring.of_products(multiply, rows, other, axis, self._adding)

    def bound(self, terms: Terms) -> Bound:
        """What sums of these terms lose in the accumulator, in any usual order."""
        peak = terms.drift if terms.peak is None else terms.peak
        figures = (terms.count, terms.magnitude, terms.squares, terms.drift, terms.alike, peak, terms.net)
        error, term, *bias = blockwise(self._losses, *figures)
        return Bound(error, term=term, bias=bias[0] if bias else None)

    def near_tie(self, value: Array, magnitude: Array) -> NearTie:
        """What a quantiser may give for `value`, whose steps were no larger than `magnitude`."""
        ulps = self.extra_ulp + 3 * (self.is_narrow(self.multiply) or self.approximate)
        distance = ulps * ulp(magnitude, self.multiply) + 2 * self.rounding(self.intermediates, magnitude)
        return NearTie(value.astype(np.float64), np.where(np.isfinite(magnitude), distance, 0))

    @property
    def _cuts_factors(self) -> bool:
        return roundoff(self.multiply) > roundoff(self.accumulate)

    @property
    def _split(self) -> Parts | None:
        parts = self.parts or Parts(self.intermediates or self.working, _FEW_PARTS)
        return parts if self.is_narrow(parts.kind) else None

    def _losses(
        self, count: Array, magnitude: Array, squares: Array, drift: Array, alike: Array, peak: Array, net: Array | None
    ) -> Sequence[Array]:
        some, root = np.maximum(count, 1), np.sqrt(count)
        evenness = np.fmin(np.square(magnitude) / squares / some, 1)
        alike = np.minimum(np.maximum(alike, root), count)
        mean_drift = 1 - evenness / 2  # even terms' partial sums average half of the largest
        likely = _ROUNDINGS_PER_TERM * magnitude + np.minimum(_SIGMAS * alike, count * mean_drift) * drift
        error = self._adding * np.minimum(likely, (count + 1) * magnitude) + count * self.underflow(self.accumulate)
        # Where terms are uneven, the usual one is smaller than their mean. For log-normal terms this is the median.
        term = magnitude / some * np.sqrt(evenness)
        if self._split:
            kind, parts = self._split
            # The parts of equal terms are equal, and round the same way.
            roundings = np.maximum(np.sqrt(parts / (2.5 if self.parts else _FEW_PARTS)), parts * alike / some / 6)
            size = np.minimum(2 * np.sqrt(squares) + 3 * peak, 3 * magnitude)
            error = error + roundings * roundoff(kind) * size + np.minimum(count, parts) * self.underflow(kind)
        if net is None or not (self._cuts_factors or self.tensor_core):
            return error, term
        bias, sameness = 0 * error, alike / some
        if self._cuts_factors:
            # Both factors may be truncated, and the product rounded: five units, which cancel as the terms do.
            spread = np.maximum(np.sqrt(squares), magnitude * sameness)
            error = error + roundoff(self.multiply) * np.minimum(5 * magnitude, 5 * spread + 3 * net)
            error, bias = error + count * self.underflow(self.multiply), 3 * roundoff(self.multiply) * net
        if self.tensor_core:
            terms = Terms(count, magnitude, squares, drift, alike)
            cut = np.minimum(self.tensor_core.loss(terms, peak, mean_drift, term), magnitude)
            error, bias = error + cut, bias + cut * np.fmin(net / peak, 1) / 2
        return error, term, bias
