"""What the failed elements have in common: where they lie, and what was written there."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import Array

from ..core.accuracy import smallest_normal
from .comparison import Comparison

_CHANCE = 0.02  # a place is named only if failures would gather there by chance less often than this
_MAP_ROWS, _MAP_COLUMNS = 48, 96
ULP_EDGES = (0, 0.5, 1, 2, 4, *(4**power for power in range(2, 13)))


class Axes(NamedTuple):
    """The roles of an output's axes."""

    channel: int | None
    spatial: tuple[int, ...]

    @classmethod
    def of(cls, rank: int, channels_last: bool) -> "Axes":
        if rank < 4:
            return cls(None, tuple(range(rank)[-2:]))
        return cls(rank - 1, tuple(range(1, rank - 1))) if channels_last else cls(1, tuple(range(2, rank)))

    def noun(self, axis: int, rank: int) -> str:
        names = dict(zip(reversed(self.spatial), ["column", "row", "plane"], strict=False))
        return "element" if rank == 1 else "channel" if axis == self.channel else names.get(axis, "slice")


def find_pattern(comparison: Comparison, axes: Axes) -> str | None:
    if not comparison.mismatches:
        return None
    return "; ".join(filter(None, [_place(comparison.wrong, axes), _kind(comparison)])) or None


def _along(wrong: Array, keep: Sequence[int]) -> Array:
    return np.asarray(wrong.sum(tuple(axis for axis in range(wrong.ndim) if axis not in keep)))


def _place(wrong: Array, axes: Axes) -> str | None:
    count = int(wrong.sum())
    if count == wrong.size:
        return "every element" if count > 1 else None
    if count == 1:
        return "only the last element" if wrong.flat[-1] else "only one element"
    found = [(share, text) for share, text in _regions(wrong, axes) if share**count < _CHANCE]
    return min(found, key=lambda region: region[0])[1] if found else None


def _regions(wrong: Array, axes: Axes) -> Iterator[tuple[float, str]]:
    """Regions that hold every failure, each with its share of the tensor."""
    for axis, extent in enumerate(wrong.shape):
        hit, noun = np.flatnonzero(_along(wrong, [axis])), axes.noun(axis, wrong.ndim)
        first, last = int(hit[0]), int(hit[-1])
        if first == last:
            edge = "the last" if last == extent - 1 and noun != "channel" else "one"
            yield 1 / extent, f"only {edge} {noun} (index {first} of axis {axis})"
        elif last == extent - 1 and 2 * first >= extent:
            yield 1 - first / extent, f"only the last {extent - first} {noun}s (axis {axis}, {_from(first, extent)})"
    if wrong.flat[-1] and 2 * (first := int(wrong.argmax())) >= wrong.size:
        yield 1 - first / wrong.size, f"only the last {wrong.size - first} elements ({_from(first, wrong.size)})"
    if len(axes.spatial) > 1:
        plane = _along(wrong, axes.spatial)
        depths = [
            np.minimum(index, extent - 1 - index) for index, extent in zip(np.nonzero(plane), plane.shape, strict=True)
        ]
        width = int(np.min(depths, axis=0).max()) + 1
        if 4 * width <= min(plane.shape) + 2:
            inside = np.prod([max(extent - 2 * width, 0) for extent in plane.shape])
            yield (
                1 - inside / plane.size,
                f"only the border, {width} wide, of axes {list(axes.spatial)}, as wrong padding gives",
            )


def _from(first: int, extent: int) -> str:
    widths = [width for width in (64, 32, 16, 8, 4) if first == extent - extent % width]
    return f"from index {first}" + (f": the tail after whole vectors of {widths[-1]}" if widths else "")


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
    error = np.abs(got - wanted).sum()
    factor, shift = (got * np.sign(wanted)).sum() / np.abs(wanted).sum(), (got - wanted).mean()
    if np.ptp(got) == 0 and np.ptp(wanted) > 0:
        return f"the constant {got[0]:.7g} there"
    if np.abs(got - factor * wanted).sum() < min(error, np.abs(got).sum()) / 8:
        return f"a constant factor of {factor:.{7 if abs(factor - 1) > 1e-5 else 16}g}"
    if np.abs(got - shift - wanted).sum() < error / 8:
        return f"a constant offset of {shift:.7g}"
    return "always toward zero" if comparison.leans_toward_zero() else None


def error_maps(comparison: Comparison, axes: Axes) -> dict[str, Any]:
    """Small summaries for a report: the share of failures over two axes and along each, and a histogram in ULP."""
    wrong = comparison.wrong.reshape(comparison.wrong.shape or (1,))
    shown = axes.spatial[-2:] or (0,)
    plane = np.atleast_2d(_along(wrong, shown))
    bins = np.searchsorted(ULP_EDGES, comparison.ulps)
    return {
        "shape": list(wrong.shape),
        "axes": list(shown),
        "grid": _shrink(plane * plane.size / wrong.size, (_MAP_ROWS, _MAP_COLUMNS)),
        "profiles": [
            _shrink(_along(wrong, [axis]) * wrong.shape[axis] / wrong.size, (_MAP_COLUMNS,))
            for axis in range(wrong.ndim)
        ],
        "ulp_edges": list(ULP_EDGES),
        "passed": np.bincount(bins[~comparison.wrong], minlength=len(ULP_EDGES) + 1).tolist(),
        "failed": np.bincount(bins[comparison.wrong], minlength=len(ULP_EDGES) + 1).tolist(),
    }


def _shrink(shares: Array, most: tuple[int, ...]) -> Any:
    """Each cell keeps the largest share that it covers, so that a lone failure stays visible."""
    for axis, cells in enumerate(most):
        if shares.shape[axis] > cells:
            shares = np.maximum.reduceat(shares, np.arange(cells) * shares.shape[axis] // cells, axis)
    return shares.tolist()
