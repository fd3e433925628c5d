"""What the failed elements have in common: where they lie, and what was written there."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorpost_tensors.dtypes import Array

from ..core.floats import smallest_normal
from ..runtime.jobs import checkpoint
from .comparison import Comparison, distance, sampled
from .places import Axes, find_place

_SHIFTS = (1, -1, 2, -2, 3, -3, 4, -4, 8, -8, 16, -16, 32, -32, 64, -64, 128, -128)
_TRIED = 256  # wrong elements, for each way in which they may be misplaced


def find_pattern(comparison: Comparison, axes: Axes) -> str | None:
    if not comparison.mismatches:
        return _scaled_or_shifted(*sampled(comparison.got, comparison.wanted)) if comparison.used > 1 else None
    kind = _kind(comparison)
    if kind is None and (moved := _misplaced(comparison, axes)):
        return moved
    return "; ".join(filter(None, [find_place(comparison.wrong, axes), kind])) or None


def _kind(comparison: Comparison) -> str | None:
    got, wanted = (array[comparison.wrong].astype(np.float64) for array in (comparison.got, comparison.wanted))
    if not comparison.distance[comparison.wrong].any():
        return "zeros of the wrong sign"
    if comparison.is_float and not got.any() and np.abs(wanted).max() < 16 * smallest_normal(comparison.spec.dtype):
        return "zeros for tiny values, as flushing subnormals gives"
    if not comparison.got.any():
        return "all zeros"
    if not got.any():
        return "zeros there, as if never written"
    if np.isnan(got).all():
        return "NaN there"
    if np.isinf(got).all():
        return "infinity there, as if a step overflowed"
    if not np.isfinite(wanted).any():
        return "NaN or infinity was wanted there"
    if comparison.ulps.max() <= 1 and (np.abs(got) < np.abs(wanted)).all() and got.size > 3:
        return "always toward zero by at most 1 ULP, as truncation in place of rounding gives"
    if got.size < 3:
        return None
    if np.ptp(got) == 0 and np.ptp(wanted) > 0:
        return f"the constant {got[0]:.7g} there"
    return _scaled_or_shifted(got, wanted) or ("always toward zero" if comparison.leans_toward_zero() else None)


def _scaled_or_shifted(got: Array, wanted: Array) -> str | None:
    error = np.abs(got - wanted).sum()
    factor, shift = (got * np.sign(wanted)).sum() / np.abs(wanted).sum(), (got - wanted).mean()
    if np.abs(got - factor * wanted).sum() < min(error, np.abs(got).sum()) / 8:
        return f"a constant factor of {factor:.{7 if abs(factor - 1) > 1e-5 else 16}g}"
    return f"a constant offset of {shift:.7g}" if np.abs(got - shift - wanted).sum() < error / 8 else None


def _misplaced(comparison: Comparison, axes: Axes) -> str | None:
    """How the right values came to stand in the wrong places, if they do."""
    failed, shape = np.flatnonzero(comparison.wrong), comparison.wrong.shape
    if len(failed) < 6:
        return None
    index = np.unravel_index(failed[np.random.default_rng(0).integers(len(failed), size=_TRIED)], shape)
    got = comparison.got[index]
    for text, source in _rearrangements(np.array(index), shape, axes):
        checkpoint()
        inside = ((source >= 0) & (source < np.array(shape)[:, None])).all(0)
        there = tuple(source[:, inside])
        matches = distance(got[inside], comparison.wanted[there]) <= comparison.bound[there]
        # Where there are few different values, or they are as small as their bounds, any matches by chance.
        telling = matches & (np.abs(got[inside]) > 4 * comparison.bound[there])
        if inside.mean() >= 0.4 and matches.mean() >= 0.97 and len(np.unique(got[inside][telling])) >= 4:
            return text
    return None


def _rearrangements(index: Array, shape: tuple[int, ...], axes: Axes) -> Iterator[tuple[str, Any]]:
    """For each way of misplacing values, where those at `index` would belong."""
    rank, flat = len(shape), np.ravel_multi_index(tuple(index), shape)
    for first, second in reversed(list(itertools.combinations(range(rank), 2))):
        order = list(range(rank))
        order[first], order[second] = second, first
        source = np.array(np.unravel_index(flat, [shape[axis] for axis in order]))[order]
        yield f"the right values, transposed: axes {first} and {second} are swapped", source
    for axis in reversed(range(rank)):
        noun, is_axis = axes.noun(axis, rank), (np.arange(rank) == axis)[:, None]
        for shift in _SHIFTS:
            amount = f"{abs(shift)} {noun}{'s' * (abs(shift) > 1)} toward the {'end' if shift > 0 else 'start'}"
            yield f"the right values, shifted by {amount} of axis {axis}", index - shift * is_axis
        yield f"the right values, reversed along axis {axis}", np.where(is_axis, shape[axis] - 1 - index, index)
