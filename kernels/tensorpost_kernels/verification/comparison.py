"""One candidate tensor beside its allowance: which elements fail, by how much, and what a pass proves."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import Spec
from tensorpost_tensors.dtypes import Array, DType, convert, is_float

from .. import formats
from ..core.blocks import blockwise
from ..core.floats import smallest_normal, ulp
from ..operators.types import wide
from .allowances import Allowance

WORST_SHOWN = 10
_ENOUGH_FOR_A_TREND = 12
_SAMPLE = 32_768  # elements, which say enough about a tendency


def sampled(*arrays: Array) -> list[Array]:
    """The same few elements of each array, from all over it."""
    if arrays[0].size <= _SAMPLE:
        return list(arrays)
    places = np.sort(np.random.default_rng(0).integers(arrays[0].size, size=_SAMPLE))
    return [array[np.unravel_index(places, array.shape)] for array in arrays]


def distance(got: Array, wanted: Array) -> Array:
    """0 where both are NaN or the same infinity, and infinite where only one is. Integers subtract exactly."""
    if wanted.dtype.kind != "f":
        high, low = np.maximum(got, wanted).astype(np.uint64), np.minimum(got, wanted).astype(np.uint64)
        return np.asarray(high - low).astype(np.float64)
    gap = np.abs(got - wanted)
    if np.isfinite(gap).all():
        return np.asarray(gap)
    return np.where((got == wanted) | (np.isnan(got) & np.isnan(wanted)), 0, np.where(np.isnan(gap), np.inf, gap))


def _measured(allowance: Allowance, got: Array, dtype: DType) -> Sequence[Array]:
    """Each element's distance, the share of its allowed error that it uses, and whether it passes."""

    def formula(got: Array, wanted: Array, bound: Array, error: Array) -> Sequence[Array]:
        gap = distance(got, wanted)
        share = np.fmax((gap - (bound - error)) / error, 0).astype(np.float32)
        return gap, share, (gap <= bound) & (gap < np.inf)

    gap, share, passes = blockwise(formula, got, allowance.wanted, allowance.bound, allowance.error)
    if allowance.also is not None:
        low, high, free = allowance.also
        passes |= (low <= got) & (got <= high) | (False if free is None else free)
    if allowance.truth is not None and not passes.all():
        # Rounding is monotonic, so the ends of the range say where a result may have overflowed.
        odd = np.isinf(gap)
        low, high = (wide(convert(allowance.truth[odd] + side * allowance.error[odd], dtype)) for side in (-1, 1))
        passes[odd] |= (low <= got[odd]) & (got[odd] <= high)
    if allowance.signed_zeros:
        passes &= (got != 0) | (np.signbit(got) == np.signbit(allowance.wanted))
    return gap, share, passes


def _varied(values: Array) -> bool:
    """Whether there are enough different values to show a trend. The first few usually settle it."""
    coarse = (sample.astype(np.float32) for sample in (values.flat[:256], values))
    return any(np.unique(sample).size >= _ENOUGH_FOR_A_TREND for sample in coarse)


class Comparison:
    """`spec` describes the candidate as it came. An element passes under any one of the `allowances`.

    `shares` has how much of its allowed error each element uses, beyond its last rounding. It is over 1 if it fails.
    """

    def __init__(self, candidate: Array, spec: Spec, allowances: Sequence[Allowance], *, flush: bool) -> None:
        self.spec = spec
        self.is_float = is_float(spec.dtype)
        self.got = wide(candidate)
        if formats.is_sparse(spec.format):  # it keeps no zeros, so they have no sign
            allowances = [allowance._replace(signed_zeros=False) for allowance in allowances]
        self.allowance = allowances[0]
        self.wanted, self.bound = self.allowance.wanted, self.allowance.bound
        self.distance, self.shares, passes = _measured(self.allowance, self.got, spec.dtype)
        for other in allowances[1:]:
            passes |= _measured(other, self.got, spec.dtype)[2]
        for allowance in allowances if flush and self.is_float else ():
            passes |= (self.got == 0) & (np.abs(allowance.wanted) - allowance.bound < smallest_normal(spec.dtype))
        self.wrong = np.asarray(~passes)
        self.mismatches = int(np.count_nonzero(self.wrong))
        if self.mismatches or self.shares.max(initial=0) > 1 or self.distance.max(initial=0) == np.inf:
            overflowed, shares = np.isinf(self.distance), self.shares[self.wrong]
            self.shares[(self.shares > 1) | overflowed] = 0  # which leaves those that pass by their bounds
            self.shares[self.wrong] = np.where((shares > 0) & ~overflowed[self.wrong], shares.clip(1.0001), np.inf)
            self.distance[passes & overflowed] = 0  # a permitted overflow is no error

    @cached
    def ulps(self) -> Array:
        if not self.is_float:
            return self.distance
        return blockwise(lambda gap, wanted: [gap / ulp(wanted, self.spec.dtype)], self.distance, self.wanted)[0]

    @cached
    def together(self) -> tuple[float, Array]:
        """The share of its limit that the errors of the whole tensor use, and that of each row."""
        if (spread := self.allowance.spread) is None:
            return 0.0, np.zeros(())
        return spread.shares(self.shares * self.allowance.error)

    @cached
    def used(self) -> float:
        """The largest share of any limit."""
        return max(float(self.shares.max(initial=0)), self.together[0], float(self.together[1].max(initial=0)))

    def crowding(self) -> str | None:
        """What is wrong with errors that pass one by one."""
        whole, rows = self.together
        if self.mismatches or max(whole, rows.max(initial=0)) <= 1:
            return None
        if whole > 1:
            return f"each element is within its bound, but together their errors are {whole:.3g} times the limit."
        worst = [int(at) for at in np.unravel_index(rows.argmax(), rows.shape)]
        return (
            f"each element is within its bound, but in {np.count_nonzero(rows > 1)} of {rows.size} rows their errors "
            f"are too large together. The worst is row {worst}, at {rows.max():.3g} times its limit."
        )

    def worst(self) -> list[dict[str, Any]]:
        """The failed elements that lie furthest outside their bounds."""
        if not self.mismatches:
            return []
        failed = np.flatnonzero(self.wrong)
        bound, gap = self.bound[self.wrong], self.distance[self.wrong]
        excess = np.where(bound > 0, gap / bound, self.ulps[self.wrong])
        least = np.partition(excess, max(len(excess) - WORST_SHOWN, 0))[-WORST_SHOWN:][0]
        failed, excess = failed[excess >= least], excess[excess >= least]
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
        got, wanted = sampled(self.got, self.wanted)
        nearest = wide(convert(wanted, self.spec.dtype))
        missed = (got != nearest) & np.isfinite(nearest)
        got, nearest = got[missed], nearest[missed]
        inward = (np.abs(got) < np.abs(nearest)) & (got * np.sign(nearest) >= 0)
        return bool(inward.all()) and _varied(nearest)

    def _zeros_pass(self, choose: Callable[..., list[Array]]) -> tuple[Array, Array]:
        """Which of some elements would pass if they were zero, and which should not be zero."""
        wanted, bound = choose(self.wanted, self.bound)
        passes = distance(np.zeros((), wanted.dtype), wanted) <= bound
        if self.allowance.also is not None:
            low, high = choose(*self.allowance.also[:2])
            passes |= (low <= 0) & (high >= 0)
        return np.asarray(passes), np.asarray(wanted != 0)

    def weaknesses(self) -> Iterator[str]:
        """Why a pass would prove little."""
        if not self.got.size:
            return
        zero_passes, live = self._zeros_pass(sampled)
        if zero_passes.all() and self._zeros_pass(lambda *arrays: list(arrays))[0].all():
            yield "zeros would pass too. Use inputs whose results are larger, or tighter tolerances."
        elif (share := zero_passes[live].mean() if live.any() else 0) >= 0.5:
            yield f"zeros would pass in {share:.0%} of the elements that should not be zero."
        elif not np.isfinite(self.wanted.flat[0]) and not np.isfinite(self.wanted).any():
            yield "no wanted element is finite, so no arithmetic was checked."
        if self.allowance.term is not None and self._hides_a_term(self.allowance.term):
            yield (
                "a dropped term could pass, as the bound is not far below a typical term. "
                "Use shorter sums, terms of both signs, or a wider dtype."
            )
        if self.got.size >= 4 * _ENOUGH_FOR_A_TREND and not _varied(self.wanted) and self.bound.any():
            yield "the wanted elements take only a few values, so misplaced ones or biased rounding could pass."
        if not self.mismatches and self.leans_toward_zero():
            yield "the errors are within the bound, but always toward zero, as truncation would give."

    def _hides_a_term(self, term: Array) -> bool:
        term, wanted, bound = sampled(term, self.wanted, self.bound)
        if not (summed := (term > 0) & np.isfinite(wanted)).any():
            return False
        # Terms vary, so one hides within a bound about as often as the bound is a share of the typical term.
        hidden = np.minimum(bound[summed] / term[summed], 1)
        return bool(np.median(hidden) >= 0.5 or np.log(hidden).sum() > math.log(0.1))
