"""What the accuracy rules of the norms and of their gradients share."""

from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import HALVES, Array, DType, convert

from ..core.accuracy import Bound, Chip, roundoff
from .types import wide


class Normalised(NamedTuple):
    """Rows as a norm leaves them before its scale, and how far a sound kernel's figures for each may be off."""

    normal: Array
    inverse: Array  # of the root by which a row is divided
    inverse_error: Array
    shift: Array  # the error of the mean
    variance_error: Array

    @classmethod
    def of(cls, rows: Array, epsilon: float, chip: Chip, *, centre: bool) -> "Normalised":
        mean = rows.mean(1) if centre else np.zeros(len(rows))
        shift = chip.mean(rows).error + chip.steps(3, mean) if centre else mean
        centred = rows - mean[:, None]
        variance = np.square(centred).mean(1)
        error = chip.mean(np.square(centred)).error + chip.steps(6 if centre else 4, variance)
        # A wrong mean adds its square. Welford's running mean is wrong by another amount at each step, which adds more.
        error += shift * (shift + np.sqrt(variance) / 2)
        exact, most = (1 / np.sqrt(value + epsilon)[:, None] for value in (variance, np.maximum(variance - error, 0)))
        return cls(centred * exact, exact, most - exact, shift[:, None], error)

    def bound(self, chip: Chip) -> Bound:
        size = np.abs(self.normal)
        error = self.shift * (self.inverse + self.inverse_error) + size * (self.inverse_error / self.inverse)
        # Without a mean to subtract, only the inverse and its product can be stored in fewer bits.
        steps = 8 if self.shift.any() else 4
        return Bound(error + chip.steps(steps, size) + (8 - steps) * chip.unit * size, term=size / (2 * size.shape[1]))

    def stored_bound(self, dtype: DType, chip: Chip) -> Bound:
        """As `bound`, if the kernel may round to `dtype` here, as Llama's norm and ONNX's do before their scale."""
        bound = self.bound(chip)
        if dtype not in HALVES or chip.rounding(chip.intermediates, np.ones(())) >= roundoff(
            dtype
        ):  # it counts already
            return bound
        # The rounding that can really happen is often far less than half an ULP, and leaves less room for a fault.
        low, high = (wide(convert(self.normal + side * bound.error, dtype)) for side in (-1, 1))
        return bound._replace(error=bound.error + np.maximum(self.normal - low, high - self.normal))
