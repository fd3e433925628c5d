"""Resizing, as ONNX defines it. It works along one axis at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, Symbol, product, size
from tensorpost_tensors.dtypes import FLOATS, NAMES, Array, convert
from tensorpost_tensors.errors import quote

from ..core.accuracy import EXACT, Accuracy, Chip
from ..core.attributes import Dims, Floats, Ints
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import bad_attribute, bad_input, distinct_axes, require_at_least, require_length
from ..runtime.jobs import checkpoint
from .sampling import RADIUS, Interpolation, filter_weights, interpolation_bound
from .types import Anything, wide

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda place: np.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: np.floor(place + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


class Stretch(NamedTuple):
    """What happens to one axis. `start` and `end` are the part of it that is kept, as fractions."""

    axis: int
    extent: Dim
    out: Dim
    scale: float
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class Resizing:
    """The attributes of `resize`."""

    sizes: Dims = ()
    scales: Floats = ()
    axes: Ints = ()
    mode: Interpolation = "nearest"
    coordinates: Literal[
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"
    ] = "half_pixel"
    rounding: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] = "round_prefer_floor"
    aspect: Literal["stretch", "not_larger", "not_smaller"] = "stretch"
    antialias: bool = False
    exclude_outside: bool = False
    cubic_a: float = -0.75
    roi: Floats = ()
    fill: float = 0.0

    def stretches(self, shape: Shape) -> list[Stretch]:
        """The axes that change. Those that shrink come first, so no step is larger than both `x` and the result."""
        axes = distinct_axes("axes", self.axes, len(shape)) or range(len(shape))
        extents, crop = [shape[axis] for axis in axes], [(0.0, 1.0)] * len(axes)
        if self.coordinates == "tf_crop_and_resize" and self.roi:
            require_length("roi", self.roi, 2 * len(axes))
            if any(abs(bound) > 2**32 or bound != bound for bound in self.roi if not isinstance(bound, Symbol)):
                raise bad_attribute("roi", f"roi holds fractions of each axis, but got {quote(list(self.roi))}.")
            crop = list(zip(self.roi[: len(axes)], self.roi[len(axes) :], strict=True))
        stretches = map(Stretch, axes, extents, *zip(*self._targets(extents), strict=True), *zip(*crop, strict=True))
        changed = [each for each in stretches if not each[2:] == (each.extent, 1, 0, 1)]  # noqa: SIM201
        return sorted(changed, key=lambda each: each.scale)

    def _targets(self, extents: list[Dim]) -> list[tuple[Dim, float]]:
        """The new size and the scale of each listed axis."""
        if bool(self.sizes) == bool(self.scales):
            raise bad_attribute("sizes", "give either sizes or scales, with one entry for each axis that is resized.")
        require_length("sizes" if self.sizes else "scales", self.sizes or self.scales, len(extents))
        if self.scales:
            if not all(isinstance(scale, Symbol) or 0 < scale < 2**56 for scale in self.scales):
                raise bad_attribute("scales", f"each scale must be finite and above 0, but got {quote(self.scales)}.")
            return [(_scaled(extent, scale), scale) for extent, scale in zip(extents, self.scales, strict=True)]
        require_at_least("sizes", self.sizes, 0)
        pairs = list(zip(extents, self.sizes, strict=True))
        known = [isinstance(extent, int) and isinstance(out, int) for extent, out in pairs]
        scales = [size(out) / size(n) if n and sure else 1.0 for (n, out), sure in zip(pairs, known, strict=True)]
        if self.aspect == "stretch":
            return list(zip(self.sizes, scales, strict=True))
        scale = min(scales) if self.aspect == "not_larger" else max(scales)
        return [(int(size(extent) * scale + 0.5) if all(known) else Symbol(), scale) for extent in extents]

    def places(self, stretch: Stretch) -> Array:
        """Where in `x` each element of the result lies."""
        extent, out = size(stretch.extent), size(stretch.out)
        real: Any = np.float32 if self.mode == "nearest" else np.float64
        at, scale, last = np.arange(out, dtype=real), real(stretch.scale), extent - 1
        match self.coordinates:
            case "asymmetric":
                return np.asarray(at / scale)
            case "align_corners":
                return np.asarray(at * last / max(out - 1, 1))
            case "tf_crop_and_resize":
                start, end = real(stretch.start), real(stretch.end)
                spread = at * (end - start) * last / (out - 1) if out > 1 else at + (end - start) * last / 2
                return np.asarray(start * last + spread)
            case "half_pixel_symmetric":
                return np.asarray(extent / 2 * (1 - out / (scale * extent)) + (at + 0.5) / scale - 0.5)
        return np.asarray(at if self.coordinates == "pytorch_half_pixel" and out == 1 else (at + 0.5) / scale - 0.5)

    def reach(self, stretch: Stretch) -> float:
        """By how much the filter is widened."""
        return max(1 / stretch.scale, 1) if self.antialias and stretch.out else 1

    def taps(self, stretch: Stretch) -> tuple[Array, Array]:
        """For each element of the result, the indices that it reads and their weights, both as `[taps, out]`."""
        places, last = self.places(stretch), size(stretch.extent) - 1
        if self.mode == "nearest":
            nearest = _ROUNDINGS[self.rounding](places.astype(np.float64)).clip(0, last)
            return nearest.astype(np.int64)[None], np.ones((1, len(places)))
        reads, weights = filter_weights(places, self.mode, self.cubic_a, self.reach(stretch))
        if self.exclude_outside:
            weights *= (reads >= 0) & (reads <= last)
        return reads.clip(0, last), weights / weights.sum(0)


def _scaled(extent: Dim, scale: float) -> Dim:
    if isinstance(scale, Symbol):
        return Symbol()
    if scale.is_integer():
        return extent * int(scale)
    return Symbol() if isinstance(extent, Symbol) else int(np.float32(scale) * np.float32(extent))


@operator(widen=False, example={"x": [[1.0, 2], [3, 4]], "sizes": [2, 4], "mode": "linear"})
def resize(x: Anything, *, resizing: Resizing) -> Anything:
    """`x` resampled along `axes`, or along all axes if none are listed, as by ONNX's Resize.

    Give either `sizes`, or `scales`, under which an extent `n` becomes `m = floor(n * scale)`, multiplied in float32.
    With `sizes` the scale is `m / n`, unless `aspect` asks for one scale for all axes: the smallest of those under
    "not_larger", or the largest under "not_smaller". `coordinates` says where in `x` element `i` of the result lies:

        half_pixel:            (i + 0.5) / scale - 0.5
        half_pixel_symmetric:  the same, plus (n - m / scale) / 2
        pytorch_half_pixel:    as half_pixel, but 0 if m is 1
        align_corners:         i * (n - 1) / (m - 1), or 0 if m is 1
        asymmetric:            i / scale
        tf_crop_and_resize:    (start + (end - start) * i / (m - 1)) * (n - 1), with i / (m - 1) = 0.5 if m is 1

    For the last, `roi` has the `start` of each axis and then the `end` of each, and a place outside `x` gives `fill`.

    "nearest" takes any dtype. It finds the place in float32, as ONNX Runtime does, and rounds it by `rounding`.
    "linear" and "cubic" take floats, and weigh 2 or 4 neighbours along each axis; `cubic_a` is Keys' coefficient. A
    neighbour outside `x` repeats the edge, or is left out under `exclude_outside`. `antialias` widens the filter by
    `1 / scale` along an axis that shrinks.
    """
    stretches, dtype = resizing.stretches(x.shape), NAMES[x.dtype]
    for stretch in stretches:
        reads, weights = resizing.taps(stretch)
        x = x.take(reads[0], stretch.axis) if resizing.mode == "nearest" else _mixed(x, reads, weights, stretch.axis)
    for stretch in stretches if resizing.coordinates == "tf_crop_and_resize" else ():
        places = resizing.places(stretch)
        outside = (places < 0) | (places > size(stretch.extent) - 1)
        np.moveaxis(x, stretch.axis, 0)[outside] = convert(np.array(resizing.fill), dtype)
    return x


def _mixed(x: Array, reads: Array, weights: Array, axis: int) -> Array:
    total = np.zeros((*x.shape[:axis], reads.shape[1], *x.shape[axis + 1 :]))
    for read, weight in zip(reads, weights, strict=True):
        checkpoint()
        total += wide(x.take(read, axis)) * weight.reshape(-1, *[1] * (x.ndim - 1 - axis))
    return total


@resize.shape
def _(x: Spec, resizing: Resizing) -> Shape:
    if resizing.mode != "nearest" and x.dtype not in FLOATS:
        raise bad_attribute("mode", f"x is {x.dtype}, but {resizing.mode} takes only floats. Cast x first.")
    changed = {stretch.axis: stretch.out for stretch in resizing.stretches(x.shape)}
    if any(x.shape[axis] == 0 and out > 0 for axis, out in changed.items()):
        raise bad_input("x", f"x {list(x.shape)} is empty along an axis that is to grow, so there is nothing to read.")
    return tuple(changed.get(axis, dim) for axis, dim in enumerate(x.shape))


@resize.work
def _(x: Spec, out: Spec, resizing: Resizing) -> Dim:
    return product([x.size + out.size, 8 * RADIUS[resizing.mode] * len(resizing.stretches(x.shape))])


@resize.accuracy
def _(x: Array, resizing: Resizing, chip: Chip) -> Accuracy:
    if resizing.mode == "nearest":
        return EXACT
    stretches = resizing.stretches(x.shape)
    taps = math.prod(math.ceil(2 * RADIUS[resizing.mode] * resizing.reach(stretch)) for stretch in stretches)
    return interpolation_bound(x, sum(size(stretch.extent) for stretch in stretches), taps, chip)


@resize.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("x", (draw.batch(), draw.size(3), draw.between(2, 7), draw.size(129)), "finite")
    listed = len(draw.attrs.get("sizes") or draw.attrs.get("scales") or ())
    axes = draw.attr("axes", *([list(range(-listed, 0))] if listed else [[-2, -1], [-1], []]))
    changes = [axis % len(shape) >= len(shape) - 2 for axis in axes or range(len(shape))]
    if not listed and draw.pick(True, False):
        draw.attrs["scales"] = [draw.pick(2.0, 2.0, 0.5, 1.5, 3.0) if moves else 1.0 for moves in changes]
    elif not listed:
        pairs = zip(axes or range(len(shape)), changes, strict=True)
        draw.attrs["sizes"] = [draw.between(1, 2 * shape[axis]) if moves else shape[axis] for axis, moves in pairs]
    draw.attr("mode", *(("nearest", "linear", "cubic") if draw.dtypes["x"] in FLOATS else ("nearest",)))
    draw.attr("cubic_a", -0.75, -0.5)
    draw.attr("aspect", "stretch", *(("not_larger", "not_smaller") if axes else ()))
    if draw.attr("coordinates") == "tf_crop_and_resize":
        draw.attr("roi", [0.13 * moves for moves in changes] + [1 + 0.21 * moves for moves in changes])
        draw.attr("fill", 0.0, 7.0)
