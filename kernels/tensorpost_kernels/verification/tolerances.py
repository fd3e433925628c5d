"""The `rtol` and `atol` of a test vector: a loose check for use offline."""

import math
from collections.abc import Mapping

import numpy as np

from tensorpost_tensors.dtypes import NAMES, Array

from ..core.floats import roundoff
from ..operators.types import wide
from .allowances import Allowance
from .simulation import Chance

ROUGH = Chance(runs=12)
"""Fewer runs only make a bound looser."""


def flat_tolerances(allowances: Mapping[str, Allowance], results: Mapping[str, Array]) -> dict[str, float]:
    """One `rtol` and `atol` that admit every finite value that the allowances admit."""
    bounded = [(allowances[name], result) for name, result in results.items() if allowances[name].bound.any()]
    rtol = max(
        (
            max(4 * roundoff(NAMES[result.dtype]), 16 * roundoff("float64" if result.itemsize == 8 else "float32"))
            for _, result in bounded
        ),
        default=0.0,
    )
    atol = 0.0
    for allowance, result in bounded:
        needed = allowance.bound + np.abs(allowance.wanted - wide(result)) - rtol * np.abs(wide(result))
        atol = max(atol, float(np.max(needed, initial=0, where=np.isfinite(needed))))
    return {"rtol": rtol, "atol": math.ldexp(1, min(math.frexp(atol)[1], 1023)) if atol else 0.0}
