"""Small summaries of a comparison, for a report to draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorpost_tensors.dtypes import Array

from .comparison import Comparison
from .places import Axes

_MAP_CELLS = 96
ULP_EDGES = (0, 0.5, 1, 2, 4, *(4**power for power in range(2, 13)))
SHARE_EDGES = tuple(10.0**power for power in range(-3, 7))


def error_maps(comparison: Comparison, axes: Axes) -> dict[str, Any]:
    """The share of failures over two axes and along each, and histograms of errors in ULP and over their bounds."""
    wrong = comparison.wrong.reshape(comparison.wrong.shape or (1,))
    shown = axes.spatial[-2:] or (0,)
    plane = np.atleast_2d(_along(wrong, shown))
    bins, shares = np.searchsorted(ULP_EDGES, comparison.ulps), comparison.shares.reshape(wrong.shape)
    largest = np.atleast_2d(shares.max(tuple(axis for axis in range(wrong.ndim) if axis not in shown)))
    by_share = np.searchsorted((*SHARE_EDGES, float(np.finfo(np.float32).max)), shares.reshape(-1))
    return {
        "shape": list(wrong.shape),
        "axes": list(shown),
        "cells": list(map(_cell_size, wrong.shape)),
        "grid": _shrink(plane * plane.size / wrong.size),
        "used": _shrink(np.minimum(largest, 1).astype(np.float64).round(2)),
        "profiles": [_shrink(_along(wrong, [axis]) * wrong.shape[axis] / wrong.size) for axis in range(wrong.ndim)],
        "ulp_edges": list(ULP_EDGES),
        "passed": np.bincount(bins[~comparison.wrong], minlength=len(ULP_EDGES) + 1).tolist(),
        "failed": np.bincount(bins[comparison.wrong], minlength=len(ULP_EDGES) + 1).tolist(),
        "share_edges": list(SHARE_EDGES),
        "by_share": np.bincount(by_share, minlength=len(SHARE_EDGES) + 2).tolist(),
    }


def _along(wrong: Array, keep: Sequence[int]) -> Array:
    """How many fail at each place on these axes."""
    return np.asarray(wrong.sum(tuple(axis for axis in range(wrong.ndim) if axis not in keep)))


def _cell_size(extent: int) -> int:
    """How many elements a cell of a map covers: a power of two, so that a tile's edges are those of cells."""
    return 1 << max(-(-extent // _MAP_CELLS) - 1, 0).bit_length()


def _shrink(shares: Array) -> Any:
    """Each cell keeps the largest share that it covers, so that a lone failure stays visible."""
    for axis, extent in enumerate(shares.shape):
        shares = np.maximum.reduceat(shares, np.arange(0, extent, _cell_size(extent)), axis)
    return shares.tolist()
