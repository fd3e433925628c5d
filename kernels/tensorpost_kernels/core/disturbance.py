"""Arithmetic that is disturbed as a kernel's may be. The spread of many such runs bounds a fused kernel's error.

docs/bounds.md explains the method.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import Array

from .accuracy import Bound, Chip, Parts
from .blocks import blockwise
from .fast_functions import fast_loss
from .floats import Kind, finite, narrowest, roundoff, smallest_normal, ulp

AMPLIFIED = 4
"""Every disturbance is this many times too large, so that it reaches the kinks of functions nearby."""
_DEVIATIONS_PER_BOUND = 8
_SHARED_BY_A_ROW = 0.4
_FEW_ULP_IN_ROUNDOFFS = 8
_HUGE = 2.0**1000


class Noise(NamedTuple):
    """The standard deviation of each element's error, and its bias toward zero. Both have the element's sign."""

    deviation: Array
    bias: Array | None

    @classmethod
    def within(cls, bound: Bound, values: Array, chip: Chip) -> "Noise":
        """The noise of a result that keeps to `bound`. It is at least that of one rounding."""
        relative = bound.relative + (_FEW_ULP_IN_ROUNDOFFS * bound.few_ulp + 2 * chip.extra_ulp) * _unit(chip)

        def sizes(values: Array, error: Array, bias: Array) -> Sequence[Array]:
            size = np.abs(values)
            deviation = np.maximum((error - bias + relative * size) / _DEVIATIONS_PER_BOUND, _unit(chip) * size)
            deviation = finite(deviation + chip.underflow(chip.working) * (values != 0))
            return [np.copysign(part, values).astype(chip.working) for part in (deviation, finite(bias))]

        bias = 0.0 if bound.bias is None else fitted(bound.bias, values)
        deviation, bias = blockwise(sizes, values, fitted(bound.error, values), bias)
        return cls(deviation, None if bound.bias is None else bias)


def _unit(chip: Chip) -> float:
    return roundoff(chip.working) * (2 if chip.working == "float64" else 1)  # the truth errs as well


def fitted(figures: Any, values: Array) -> Array:
    """What a rule gave for each of `values`, in their shape."""
    array: Array = np.asarray(figures)
    return array.reshape(values.shape) if array.size == values.size else array


class Run:
    """The chance in one disturbed run."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._bias = rng.uniform(0.25, 0.75)

    def _dice(self) -> Callable[[Array], Array]:
        """A random function of each value's significand, so that equal values err alike, as on a chip."""
        bits = int(self.rng.bit_generator.random_raw())
        # The factor's nine low zeros shift the sign and the exponent out.
        factor, phase = np.uint32((bits | 1) << 9 & 0xFFFFFFFF), np.uint32(bits >> 32)

        def roll(values: Array) -> Array:
            bits = np.asarray(values.astype(np.float32)).view(np.uint32) * factor + phase
            return np.asarray(np.asarray(bits).view(np.int32).astype(np.float32) * np.float32(math.sqrt(3) * 2**-31))

        return roll

    def noisy(self, values: Array, noise: Noise) -> Array:
        """The values, each with its noise. Part of it is shared along the last axis, as a divisor's error is."""
        roll = self._dice()
        shared = _SHARED_BY_A_ROW * self._dice()(values[..., :1] if values.ndim else values)

        def add(values: Array, shared: Array, deviation: Array, bias: Array | None) -> Sequence[Array]:
            error = (roll(values) + shared) * deviation.astype(np.float64, copy=False)
            return [values + AMPLIFIED * (error if bias is None else error - self._bias * bias)]

        return blockwise(add, values, shared, *noise)[0]

    def jittered(self, values: Array, relative: float, underflow: float) -> Array:
        """The values, with noise whose deviation is a share of each, and no less than `underflow` unless it is 0."""
        roll = self._dice()

        def add(values: Array) -> Sequence[Array]:
            deviation = values * (AMPLIFIED * relative) + np.sign(values) * (AMPLIFIED * underflow)
            return [values + roll(values) * deviation.clip(-_HUGE, _HUGE)]  # so an infinity stays one

        return blockwise(add, values)[0]

    def rounded(self, values: Array, kind: Kind) -> Array:
        """The values with the error of rounding them to `kind`, on a grid that is stretched at random."""
        stretch = self.rng.uniform(0.5, 1)

        def round_off(values: Array) -> Sequence[Array]:
            stretched = values * stretch
            spacing = ulp(stretched, kind)
            error = np.rint(stretched / spacing) * spacing - stretched
            return [values + np.fmax(error, -spacing) * (AMPLIFIED / stretch)]  # an infinity's error is NaN

        return blockwise(round_off, values)[0]


class Arithmetic:
    """What the steps of one operator compute with in one run. Each method gives its result, disturbed.

    A step may have a `name`, under which `values` and `partials` describe it. `noises` keeps each sum's noise from the
    first run for the others, which take the same steps.
    """

    def __init__(
        self, run: Run, chip: Chip, values: Mapping[str, Kind], partials: Mapping[str, Parts], noises: list[Noise]
    ) -> None:
        self.chip, self._run, self._values, self._partials, self._noises = chip, run, values, partials, noises
        self.summing = replace(chip, intermediates=None)
        """The chip, for a sum of which only the result is stored."""
        self.jumped = False
        """Whether a step has compared or rounded floats, so that a small error may become a large one."""
        self._steps_taken = 0

    def bounded(self, result: Array, bound: Callable[[], Bound]) -> Array:
        """A result that keeps to a bound, which is worked out only once."""
        at, self._steps_taken = self._steps_taken, self._steps_taken + 1
        if at == len(self._noises) or self._noises[at].deviation.shape != result.shape:
            self._noises[at : at + 1] = [Noise.within(bound(), result, self.chip)]
        return self._run.noisy(result, self._noises[at])

    def product(self, x: Array, y: Array, name: str = "", *, split: bool = True) -> Array:
        """`x @ y`. With `split` it may be added up from a few parts that are stored in `intermediates`."""
        chip = replace(self.chip if split else self.summing, parts=self._partials.get(name))
        return self.bounded(x @ y, lambda: chip.bound(chip.matmul(x, y)))

    def total(self, rows: Array) -> Array:
        """The sum of each row, with the last axis kept."""
        return self.stored(self.bounded(rows.sum(-1, keepdims=True), lambda: self.summing.sum(rows)))

    def function(self, name: str, x: Array, result: Array) -> Array:
        """The result of a function such as `exp`, which may be a fast one."""

        def bound() -> Bound:
            error = fast_loss(name, [x], result, {}) if self.chip.approximate else None
            return Bound(0.0 if error is None else error, few_ulp=True)

        return self.stored(self.bounded(result, bound))

    def step(self, result: Array, name: str = "", *, roundings: float = 1, kind: Kind | None = None) -> Array:
        """The result of a few elementwise steps, which is then `stored`."""
        if self.chip.is_narrow(self._kind(name, kind)):
            return self.stored(result, name, kind=kind)
        return self.in_working_type(result, roundings=roundings)

    def in_working_type(self, result: Array, *, roundings: float = 1) -> Array:
        """The result of a few elementwise steps, which no kernel stores in less."""
        relative = (roundings + self.chip.extra_ulp / 4) * _unit(self.chip)
        return self._run.jittered(result, relative, self.chip.underflow(self.chip.working))

    def flushed(self) -> float:
        """The error of the smallest results of `exp`, which most kernels flush to zero."""
        return AMPLIFIED * smallest_normal(self.chip.working) * float(self._run.rng.uniform(-1, 1))

    def stored(self, values: Array, name: str = "", *, kind: Kind | None = None) -> Array:
        """Values that may be rounded to `intermediates`, or to `kind`."""
        kind = self._kind(name, kind)
        return self._run.rounded(values, kind) if self.chip.is_narrow(kind) else values

    def _kind(self, name: str, kind: Kind | None) -> Kind:
        return self._values.get(name) or narrowest(self.chip.working, self.chip.intermediates, kind)


class Steps(NamedTuple):
    """An accuracy rule for an operator whose kernels take many steps: `take` computes it as they do.

    `take` is given an `arithmetic` and, by name, the inputs and attributes, and returns the outputs by name. `names`
    are those of its steps. `inner` is given the inputs' specs, and says as how many more elements its steps count.
    """

    take: Callable[..., Mapping[str, Array]]
    names: tuple[str, ...]
    inner: Callable[[Mapping[str, Any]], int]
