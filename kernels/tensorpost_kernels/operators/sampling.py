"""Reading images between their elements: at the points of a grid, or in boxes."""

import itertools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, product
from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import InvalidRequest

from ..core.accuracy import EXACT_BUT_ZEROS, Accuracy, Bound, Chip
from ..core.attributes import Ints
from ..core.draws import Draw, Sizes, whole_numbers
from ..core.registry import operator
from ..core.shapes import (
    bad_attribute,
    bad_input,
    require_at_least,
    require_indices,
    require_length,
    require_rank,
    require_shape,
)
from ..runtime.jobs import checkpoint
from .indexing import Index
from .types import Float, wide

Interpolation = Literal["nearest", "linear", "cubic"]
Outside = Literal["zeros", "border", "reflection"]

RADIUS = {"nearest": 1, "linear": 1, "cubic": 2}
_FAR = 2.0**52  # a place beyond this has no fraction, and is outside any image
_MOST_SAMPLES = 64
_LARGEST_BOX = 4  # times the image, since the number of samples grows with it


def filter_weights(places: Array, mode: str, a: float = -0.75, reach: float = 1) -> tuple[Array, Array]:
    """The indices around each place, and their linear or cubic weights. A first axis of taps is added to both."""
    radius = math.ceil(RADIUS[mode] * reach)
    reads = np.add.outer(np.arange(1 - radius, radius + 1), np.floor(places))
    far = np.abs(reads - places) / reach
    if mode == "linear":
        weights = np.maximum(1 - far, 0)
    else:
        weights = np.where(far <= 1, ((a + 2) * far - a - 3) * far**2 + 1, a * (far - 1) * np.minimum(far - 2, 0) ** 2)
    return np.nan_to_num(reads).clip(-_FAR, _FAR).astype(np.int64), weights


def interpolation_bound(x: Array, places: Array | int, taps: int, chip: Chip) -> Bound:
    """A place as large as `places` is off by a few roundings, which move the result by that share of a neighbour."""
    return Bound(chip.steps(8 * places + 4 * taps, np.abs(x).max(initial=0, where=np.isfinite(x))))


def _folded(places: Array, extent: int, outside: str, align_corners: bool) -> Array:
    """Places moved into the image, unless zeros lie outside it."""
    low, span = (0, extent - 1) if align_corners else (-0.5, extent)
    if outside == "reflection" and span:
        places = low + span - np.abs((places - low) % (2 * span) - span)
    return places if outside == "zeros" else places.clip(0, extent - 1)


def _grid_taps(grid: Array, extent: int, mode: str, outside: str, align_corners: bool) -> list[tuple[Array, Array]]:
    places = ((grid + 1) / 2 * (extent - 1) if align_corners else ((grid + 1) * extent - 1) / 2).clip(-_FAR, _FAR)
    if mode != "cubic":
        places = _folded(places, extent, outside, align_corners)
    reads, weights = filter_weights(np.rint(places) if mode == "nearest" else places, mode.replace("nearest", "linear"))
    reads = _folded(reads, extent, outside, align_corners).astype(np.int64)
    taps = list(zip(reads.clip(0, extent - 1), weights * ((reads >= 0) & (reads < extent)), strict=True))
    return taps[:1] if mode == "nearest" else taps


@operator(example={"x": [[[[1.0, 2], [3, 4]]]], "grid": [[[[0, 0], [1, -1]]]], "align_corners": True})
def grid_sample(
    x: Float, grid: Float, *, mode: Interpolation = "linear", outside: Outside = "zeros", align_corners: bool = False
) -> Float:
    """The images `x` read at the points in `grid`, as by PyTorch and ONNX.

    `x` is `[batch, channels, ...]` with `r` axes after those two, `grid` is `[batch, *points, r]`, and the result is
    `[batch, channels, *points]`. A point lists its last axis first, as `(x, y)`. -1 and 1 are the outer edges of the
    image, or under `align_corners` the centres of its first and last elements. Beyond those lie zeros, the border
    repeated, or the image reflected. "nearest" rounds ties to even, and "cubic" has Keys' coefficient -0.75. A point
    that holds NaN gives NaN.
    """
    images, batches = np.moveaxis(x, 1, -1), np.arange(len(x)).reshape(-1, *[1] * (grid.ndim - 2))
    points = np.moveaxis(grid if mode == "nearest" else wide(grid), -1, 0)[::-1]
    taps = [_grid_taps(along, n, mode, outside, align_corners) for along, n in zip(points, x.shape[2:], strict=True)]
    total = np.zeros((*grid.shape[:-1], x.shape[1]))
    for corner in itertools.product(*taps):
        checkpoint()
        reads, weights = zip(*corner, strict=True)
        weight = np.prod(weights, 0)[..., None]
        total += np.where(weight == 0, 0, images[batches, *reads] * weight)
    return np.moveaxis(total, -1, 1)


@grid_sample.shape
def _(x: Spec, grid: Spec) -> Shape:
    require_rank("x", x, 3, or_more=True)
    require_rank("grid", grid, x.ndim)
    require_shape("grid", grid, (x.shape[0], *grid.shape[1:-1], x.ndim - 2), "with a place for each axis of the images")
    _require_elements(x)
    return *x.shape[:2], *grid.shape[1:-1]


def _require_elements(x: Spec) -> None:
    if 0 in x.shape[2:]:
        raise bad_input("x", f"the images in x {list(x.shape)} are empty, so there is nothing to read.")


@grid_sample.work
def _(x: Spec, out: Spec, mode: str) -> Dim:
    return out.size * x.ndim * product([2 * RADIUS[mode]] * (x.ndim - 2))


@grid_sample.accuracy
def _(x: Array, grid: Array, mode: str, chip: Chip) -> Accuracy:
    if mode == "nearest":
        return EXACT_BUT_ZEROS
    places = ((np.abs(grid) + 1) * x.shape[:1:-1]).sum(-1)[:, None]
    return interpolation_bound(x, places, (2 * RADIUS[mode]) ** (x.ndim - 2), chip)


@grid_sample.cases
def _(draw: Draw) -> None:
    extents = [draw.between(2, 9) for _ in range(draw.given("grid", -1, draw.pick(2, 2, 3)))]
    batch, _, *extents = draw.tensor("x", (draw.given("grid", 0, draw.batch()), draw.size(5), *extents), "finite")
    points = *(draw.between(1, 4) for _ in extents[1:]), draw.size(129)
    draw.tensor("grid", (batch, *points, len(extents)), lambda rng, shape, inputs: rng.uniform(-1.4, 1.4, shape))


@dataclass(frozen=True, kw_only=True)
class Binning:
    """The attributes of `roi_align`."""

    output_size: Ints
    spatial_scale: float = 1.0
    sampling_ratio: int = 0
    aligned: bool = True
    mode: Literal["avg", "max"] = "avg"

    def taps(self, start: Array, end: Array, extent: int, bins: int) -> tuple[Array, Array]:
        """Along one axis of a box, what each bin reads and with which weights, both as `[bins, 2 * samples]`."""
        start, end = (edge * self.spatial_scale - 0.5 * self.aligned for edge in (start, end))
        length = end - start if self.aligned else np.maximum(end - start, 1)
        if not abs(length) <= _LARGEST_BOX * extent:
            detail = f"a box spans {length} along an axis of only {extent} elements. Check spatial_scale."
            raise InvalidRequest(detail, "inputs.boxes", code="invalid_data")
        samples = self.sampling_ratio or max(math.ceil(length / bins), 0)
        places = float(start) + np.add.outer(np.arange(bins), (np.arange(samples) + 0.5) / samples) * length / bins
        reads, weights = filter_weights(places.clip(0, extent - 1), "linear")
        return np.hstack(list(reads.clip(0, extent - 1))), np.hstack(weights * (places >= -1) * (places <= extent))


@operator(example={"x": [[[[1.0, 2], [3, 4]]]], "boxes": [[0, 0, 2, 2]], "batch_index": [0], "output_size": [1, 2]})
def roi_align(x: Float, boxes: Float, batch_index: Index, *, binning: Binning) -> Float:
    """Each box of the images `x`, pooled into `output_size` bins, as in Mask R-CNN.

    `x` is `[batch, channels, H, W]`. Box `i` is `[x1, y1, x2, y2]` in the image `batch_index[i]`, and is first scaled
    by `spatial_scale`. Under `aligned` it is then moved by -0.5, and otherwise its sides are at least 1. A box may be
    at most four times as large as the image.

    Along each axis a bin is read at `sampling_ratio` evenly spaced points, or if that is 0 at `ceil(its side)`, by
    linear interpolation. A point more than one element outside the image gives 0. "avg" is the mean of the points.
    "max" is, as in ONNX, the largest of their weighted neighbours.
    """
    require_indices("batch_index", batch_index, 0, len(x))
    out = np.zeros((len(boxes), x.shape[1], *binning.output_size))
    for pooled, (left, top, right, bottom), image in zip(out, boxes, batch_index, strict=True):
        rows = binning.taps(top, bottom, x.shape[2], out.shape[2])
        columns, across = binning.taps(left, right, x.shape[3], out.shape[3])
        for row, (reads, down) in enumerate(zip(*rows, strict=True) if rows[0].size and columns.size else ()):
            checkpoint()
            terms = x[image][:, reads][:, :, columns] * np.multiply.outer(down, across)
            pooled[:, row] = 4 * terms.mean((1, 3)) if binning.mode == "avg" else terms.max((1, 3))
    return out


@roi_align.shape
def _(x: Spec, boxes: Spec, batch_index: Spec, binning: Binning) -> Shape:
    require_rank("x", x, 4)
    _require_elements(x)
    require_rank("batch_index", batch_index, 1)
    require_shape("boxes", boxes, (*batch_index.shape, 4), "with a box for each entry of batch_index")
    require_length("output_size", binning.output_size, 2)
    require_at_least("output_size", binning.output_size, 1)
    if not 0 <= binning.sampling_ratio <= _MOST_SAMPLES:
        detail = f"sampling_ratio must be from 0 to {_MOST_SAMPLES}, but is {binning.sampling_ratio}."
        raise bad_attribute("sampling_ratio", detail)
    return boxes.shape[0], x.shape[1], *binning.output_size


@roi_align.work
def _(x: Spec, out: Spec, binning: Binning) -> Dim:
    return 8 * (out.size * binning.sampling_ratio**2 or out.size + product(out.shape[:2] + x.shape[2:]))


@roi_align.accuracy
def _(x: Array, binning: Binning, chip: Chip) -> Bound:
    samples = binning.sampling_ratio**2 or x[0, 0].size // math.prod(binning.output_size) + 1
    return interpolation_bound(x, 2 * sum(x.shape[2:]), samples, chip)


@roi_align.cases
def _(draw: Draw) -> None:
    batch, _, *extents = draw.tensor("x", (2, draw.size(9), draw.between(4, 12), draw.size(33) + 3), "finite")
    scale = draw.attr("spatial_scale", 1.0, 0.25) or 1.0

    def corners(rng: np.random.Generator, shape: Sizes, inputs: object) -> Array:
        return np.asarray(np.sort(rng.random((shape[0], 2, 2)), 1) * extents[::-1] / scale).reshape(shape)

    count = draw.tensor("boxes", (draw.batch(), 4), corners)[0]
    draw.tensor("batch_index", (count,), whole_numbers(0, min(batch, 128)))
    draw.attr("output_size", [2, 3], [7, 7], [1, 1])
    draw.attr("sampling_ratio", 0, 2, 1)
