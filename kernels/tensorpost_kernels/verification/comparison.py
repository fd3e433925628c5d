"""One candidate tensor beside its allowance: which elements fail, by how much, and what a pass proves."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tensorpost_tensors.dims import Spec
from tensorpost_tensors.dtypes import FLOATS, Array, convert

from .. import formats
from ..core.accuracy import smallest_normal, ulp
from ..operators.types import wide
from .allowances import Allowance

WORST_SHOWN = 10
_ENOUGH_FOR_A_TREND = 12


def _distance(got: Array, wanted: Array) -> Array:
    """0 where both are NaN or the same infinity, and infinite where only one is. Integers subtract exactly."""
    if wanted.dtype.kind != "f":
        high, low = np.maximum(got, wanted).astype(np.uint64), np.minimum(got, wanted).astype(np.uint64)
        return np.asarray(high - low).astype(np.float64)
    gap = np.abs(got - wanted)
    return np.where((got == wanted) | (np.isnan(got) & np.isnan(wanted)), 0, np.where(np.isnan(gap), np.inf, gap))


def _admits(allowance: Allowance, got: Array, distance: Array) -> Array:
    passes = (distance <= allowance.bound) & (distance < np.inf)
    if allowance.also is not None:
        passes |= (allowance.also[0] <= got) & (got <= allowance.also[1])
    if allowance.signed_zeros:
        passes &= (got != 0) | (np.signbit(got) == np.signbit(allowance.wanted))
    return np.asarray(passes)


def _varied(values: Array) -> bool:
    """Whether there are enough different values to show a trend. The first few usually settle it."""
    coarse = (sample.astype(np.float32) for sample in (values.flat[:256], values))
    return any(np.unique(sample).size >= _ENOUGH_FOR_A_TREND for sample in coarse)


class Comparison:
    """`spec` describes the candidate as it came. An element passes under any one of the `allowances`."""

    def __init__(self, candidate: Array, spec: Spec, allowances: Sequence[Allowance], *, flush: bool) -> None:
        self.spec = spec
        self.is_float = spec.dtype in FLOATS
        self.got = wide(candidate)
        if formats.is_sparse(spec.format):  # it keeps no zeros, so they have no sign
            allowances = [allowance._replace(signed_zeros=False) for allowance in allowances]
        self.allowance = allowances[0]
        self.wanted, self.bound = self.allowance.wanted, self.allowance.bound
        self.distance = _distance(self.got, self.wanted)
        passes = _admits(self.allowance, self.got, self.distance)
        for other in allowances[1:]:
            passes |= _admits(other, self.got, _distance(self.got, other.wanted))
        for allowance in allowances if flush and self.is_float else ():
            passes |= (self.got == 0) & (np.abs(allowance.wanted) - allowance.bound < smallest_normal(spec.dtype))
        self.wrong = np.asarray(~passes)
        self.mismatches = int(self.wrong.sum())
        if self.allowance.also is not None:  # a permitted overflow is no error
            self.distance = np.where(passes & np.isinf(self.distance), 0, self.distance)

    @cached_property
    def ulps(self) -> Array:
        return np.asarray(self.distance / ulp(self.wanted, self.spec.dtype)) if self.is_float else self.distance

    def worst(self) -> list[dict[str, Any]]:
        """The failed elements that lie furthest outside their bounds."""
        failed = np.flatnonzero(self.wrong)
        bound, distance = self.bound.flat[failed], self.distance.flat[failed]
        excess = np.where(bound > 0, distance / bound, self.ulps.flat[failed])
        entries = []
        for position in failed[np.argsort(-excess, kind="stable")[:WORST_SHOWN]]:
            index = tuple(map(int, np.unravel_index(position, self.wrong.shape)))
            values = {"got": self.got, "wanted": self.wanted, "bound": self.bound}
            where = {"index": list(index), "offset": formats.offset_of(self.spec, index)}
            entries.append(where | {key: array[index].item() for key, array in values.items()})
        return entries

    def leans_toward_zero(self) -> bool:
        """Whether many different elements miss the nearest value, and all on the side of zero."""
        if not self.is_float:
            return False
        nearest = wide(convert(self.wanted, self.spec.dtype))
        missed = (self.got != nearest) & np.isfinite(nearest)
        got, nearest = self.got[missed], nearest[missed]
        inward = (np.abs(got) < np.abs(nearest)) & (got * np.sign(nearest) >= 0)
        return bool(inward.all()) and _varied(nearest)

    def weaknesses(self) -> Iterator[str]:
        """Why a pass would prove little."""
        if not self.got.size:
            return
        zeros = np.zeros_like(self.got)
        zero_passes = _admits(self.allowance._replace(signed_zeros=False), zeros, _distance(zeros, self.wanted))
        live = np.asarray(self.wanted != 0)
        if zero_passes.all():
            yield "zeros would pass too. Use inputs whose results are larger, or tighter tolerances."
        elif zero_passes[live].mean() >= 0.5:
            yield f"zeros would pass in {zero_passes[live].mean():.0%} of the elements that should not be zero."
        elif not np.isfinite(self.wanted).any():
            yield "no wanted element is finite, so no arithmetic was checked."
        if (term := self.allowance.term) is not None and (summed := (term > 0) & np.isfinite(self.wanted)).any():
            # Terms vary, so one hides within a bound about as often as the bound is a share of the typical term.
            hidden = np.minimum(self.bound[summed] / term[summed], 1)
            if np.median(hidden) >= 0.5 or np.log(hidden).sum() > math.log(0.1):
                yield (
                    "a dropped term could pass, as the bound is not far below a typical term. "
                    "Use shorter sums, terms of both signs, or a wider dtype."
                )
        if self.bound.any() and self.got.size >= 4 * _ENOUGH_FOR_A_TREND and not _varied(self.wanted):
            yield "the wanted elements take only a few values, so misplaced ones or biased rounding could pass."
        if not self.mismatches and self.leans_toward_zero():
            yield "the errors are within the bound, but always toward zero, as truncation would give."
