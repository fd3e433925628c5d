"""How one value strayed over the disturbed runs, and the limits that follow for a kernel's errors."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import Array

from ..core.disturbance import AMPLIFIED
from ..core.floats import finite
from ..runtime.jobs import checkpoint

_FALSE_ALARMS = 1e-4  # for each tensor
_LEAST_DEVIATIONS = 7  # a rule's bound is 8 of them, and a function may use most of its bound
_SHORTEST_ROW = 8
_DROPPED_BITS = 47  # every run's errors are kept, each in two bytes: a float64's exponent and five bits more


class _Limit(NamedTuple):
    """The size of many errors together may be `margin` times what the runs reach at `deviations` above their mean."""

    margin: float
    deviations: float

    def over(self, runs: Array) -> Array:
        return np.asarray(self.margin * np.maximum(runs.mean(0) + self.deviations * runs.std(0), 1))


_FOR_A_TENSOR, _FOR_A_ROW = _Limit(1.4, 4), _Limit(1.6, 6)


class Spread(NamedTuple):
    """Each element's standard deviation, and the limits for the root mean square of errors that are measured in it."""

    deviation: Array
    tensor_limit: float
    row_limits: Array

    def shares(self, errors: Array) -> tuple[float, Array]:
        """How much of its limit the whole tensor uses, and how much each row does."""
        whole, rows = _sizes(errors, self.deviation)
        return whole / self.tensor_limit, rows / self.row_limits * (errors.shape[-1:] >= (_SHORTEST_ROW,))


def _sizes(errors: Array, deviation: Array) -> tuple[float, Array]:
    squares, live = np.atleast_1d(np.square(finite(errors / deviation)), deviation > 0)
    sums, counts = squares.sum(-1), live.sum(-1)
    return math.sqrt(sums.sum() / max(counts.sum(), 1)), np.sqrt(sums / np.maximum(counts, 1))


class Strays:
    """Gathers the runs of a float value."""

    def __init__(self, truth: Array) -> None:
        self._truth = truth
        self._scale = float(np.abs(finite(truth)).max(initial=0)) or 1.0
        self._runs: list[Array] = []
        self.unbounded = np.zeros(truth.shape, bool)

    def add(self, values: Array) -> None:
        self.unbounded |= ~np.isfinite(values) & np.isfinite(self._truth)
        sizes = np.asarray(np.abs(finite((values - self._truth) / self._scale))).view(np.uint64)
        self._runs.append(np.asarray((sizes + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS).astype(np.uint16))

    def _errors(self) -> Iterator[Array]:
        for run in self._runs:
            checkpoint()
            yield np.asarray(run.astype(np.uint64) << _DROPPED_BITS).view(np.float64)

    def limits(self, *, jumps: bool) -> tuple[Array, Spread | None]:
        """The most that each element may err, and the spread. With `jumps`, steps on the way were not amplified."""
        squares, furthest = np.zeros(self._truth.shape), np.zeros(self._truth.shape)
        for errors in self._errors():
            squares += np.square(errors)
            if jumps:
                np.maximum(furthest, errors, out=furthest)
        deviations = max(_students_t(_FALSE_ALARMS / max(self._truth.size, 1), len(self._runs)), _LEAST_DEVIATIONS)
        # Then what any run has reached is allowed, and nothing is known of many errors together.
        deviation = np.maximum(np.sqrt(squares / len(self._runs)), furthest * (1.1 * AMPLIFIED / deviations))
        wholes, rows = zip(*(_sizes(errors, deviation) for errors in self._errors()), strict=True)
        deviation = np.asarray(deviation * (self._scale / AMPLIFIED))
        spread = Spread(deviation, float(_FOR_A_TENSOR.over(np.array(wholes))), _FOR_A_ROW.over(np.array(rows)))
        return np.where(self.unbounded, np.inf, deviations * deviation), None if jumps else spread


def _students_t(chance: float, degrees: int) -> float:
    """The size that Student's t exceeds with this chance, by inverting the normal approximation of its logarithm."""
    normal = NormalDist().inv_cdf(chance / 2)
    return math.sqrt(degrees * math.expm1(normal**2 * (degrees - 1.5) / (degrees - 1) ** 2))
