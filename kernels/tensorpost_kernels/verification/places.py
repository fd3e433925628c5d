"""Where the failed elements lie: a tail, a tile, a border, a triangle or a period."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import Array

_CHANCE = 0.02  # a place is named only if failures would gather there by chance less often than this
_LONGEST_PERIOD = 256
_TILE_SIZES = (256, 128, 64, 32, 16, 8)

Region = tuple[float, str]
"""A part of a tensor that holds every failure: its share of the whole, and its description."""


class Axes(NamedTuple):
    """The roles of an output's axes."""

    channel: int | None
    spatial: tuple[int, ...]

    @classmethod
    def of_matrices(cls, rank: int) -> "Axes":
        return cls(None, tuple(range(rank)[-2:]))

    @classmethod
    def of_images(cls, rank: int, *, channels_last: bool) -> "Axes":
        if rank < 4:
            return cls.of_matrices(rank)
        return cls(rank - 1, tuple(range(1, rank - 1))) if channels_last else cls(1, tuple(range(2, rank)))

    def noun(self, axis: int, rank: int) -> str:
        names = dict(zip(reversed(self.spatial), ["column", "row", "plane"], strict=False))
        return "element" if rank == 1 else "channel" if axis == self.channel else names.get(axis, "slice")


def _anywhere(wrong: Array, keep: Sequence[int]) -> Array:
    """Whether any element fails at each place on these axes."""
    return np.asarray(wrong.any(tuple(axis for axis in range(wrong.ndim) if axis not in keep)))


def find_place(wrong: Array, axes: Axes) -> str | None:
    count = int(np.count_nonzero(wrong))
    if count == wrong.size:
        return "every element" if count > 1 else None
    if count == 1:
        return "only the last element" if wrong.flat[-1] else "only one element"
    hits = [np.flatnonzero(_anywhere(wrong, [axis])) for axis in range(wrong.ndim)]
    regions = [*_on_one_axis(wrong.shape, hits, axes), *_at_the_end(wrong), *_in_the_plane(wrong, axes)]
    # Regions that were fitted to the failures hold a few of them by design, so those prove nothing.
    fitted = [*_periods(wrong.shape, hits, axes), *_box(wrong.shape, hits, axes)]
    found = [region for region in regions if region[0] ** count < _CHANCE]
    found += [(share * 1.05, text) for share, text in fitted if count > 8 and share ** (count - 8) < _CHANCE]
    return min(found, key=lambda region: region[0])[1] if found else None


def _on_one_axis(shape: Sequence[int], hits: Sequence[Array], axes: Axes) -> Iterator[Region]:
    for axis, (extent, hit) in enumerate(zip(shape, hits, strict=True)):
        first, last, noun = int(hit[0]), int(hit[-1]), axes.noun(axis, len(shape))
        if first == last:
            edge = "the last" if last == extent - 1 and noun != "channel" else "one"
            yield 1 / extent, f"only {edge} {noun} (index {first} of axis {axis})"
        elif last == extent - 1 and 2 * first >= extent:
            yield 1 - first / extent, f"only the last {extent - first} {noun}s (axis {axis}, {_from(first, extent)})"


def _at_the_end(wrong: Array) -> Iterator[Region]:
    if wrong.flat[-1] and 2 * (first := int(wrong.argmax())) >= wrong.size:
        yield 1 - first / wrong.size, f"only the last {wrong.size - first} elements ({_from(first, wrong.size)})"


def _from(first: int, extent: int) -> str:
    widths = [width for width in (64, 32, 16, 8, 4) if first == extent - extent % width]
    return f"from index {first}" + (f": the tail after whole vectors of {widths[-1]}" if widths else "")


def _in_the_plane(wrong: Array, axes: Axes) -> Iterator[Region]:
    if len(axes.spatial) < 2:
        return
    plane = _anywhere(wrong, axes.spatial)
    places = np.nonzero(plane)
    depths = [np.minimum(index, extent - 1 - index) for index, extent in zip(places, plane.shape, strict=True)]
    width = int(np.min(depths, axis=0).max()) + 1
    if 4 * width <= min(plane.shape) + 2:
        inside = math.prod(max(extent - 2 * width, 0) for extent in plane.shape)
        yield (
            1 - inside / plane.size,
            f"only the border, {width} wide, of axes {list(axes.spatial)}, as wrong padding gives",
        )
    if plane.ndim != 2 or min(plane.shape) < 4:
        return
    (rows, columns), offsets = plane.shape, places[1] - places[0]
    low, high = int(offsets.min()), int(offsets.max())
    if low == high:
        yield min(rows, columns) / plane.size, "only the diagonal" + f" where column = row {_plus(low)}" * bool(low)
    # A causal mask's edge passes through the top left corner or the bottom right one.
    for side, sign, edge in (("upper", ">=", low), ("lower", "<=", high)):
        if low < high and min(abs(edge), abs(edge - columns + rows)) <= 1:
            lengths = columns - np.arange(rows) - edge if side == "upper" else np.arange(rows) + edge + 1
            if (share := lengths.clip(0, columns).sum() / plane.size) < 0.9:
                yield share, f"only the {side} triangle (column {sign} row {_plus(edge)}".rstrip() + ")"


def _plus(offset: int) -> str:
    return f"{'-' if offset < 0 else '+'} {abs(offset)}" if offset else ""


def _periods(shape: Sequence[int], hits: Sequence[Array], axes: Axes) -> Iterator[Region]:
    """Failures in the same few places of each block along an axis."""
    for axis, (extent, hit) in enumerate(zip(shape, hits, strict=True)):
        noun = axes.noun(axis, len(shape))
        for period in range(2, min(extent // 2, _LONGEST_PERIOD) + 1) if len(hit) < extent else ():
            phases = np.flatnonzero(np.bincount(hit % period))
            first, last = int(phases[0]), int(phases[-1])
            in_region = (last - first + 1) * extent / period
            if last - first + 1 == len(phases) < period and len(hit) >= max(0.8 * in_region, 2 * len(phases)):
                if first == last:
                    text = f"only every {_ordinal(period)} {noun} (period {period}, from index {first} of axis {axis})"
                else:
                    text = f"only {noun}s {first} to {last} of every {period} (period {period}, axis {axis})"
                yield in_region / extent, text
                break


def _ordinal(number: int) -> str:
    return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _box(shape: Sequence[int], hits: Sequence[Array], axes: Axes) -> Iterator[Region]:
    share, parts, ranges = 1.0, [], []
    for axis, (extent, hit) in enumerate(zip(shape, hits, strict=True)):
        first, last = _aligned(int(hit[0]), int(hit[-1]), extent)
        if last - first + 1 < extent:
            noun, is_spatial = axes.noun(axis, len(shape)), axis in axes.spatial
            share *= (last - first + 1) / extent
            span = f"{noun} {first}" if first == last else f"{noun}s {first} to {last}"
            parts.append(
                span if is_spatial else f"{span} of axis {axis}".replace("slices", "indices").replace("slice", "index")
            )
            ranges += [last - first + 1] * (is_spatial and last > first)
    if parts and share < 0.8:
        tile = f"one tile of {ranges[0]} x {ranges[1]}: " if len(ranges) == 2 else ""
        yield share, f"only {tile}{', '.join(parts)}"


def _aligned(first: int, last: int, extent: int) -> tuple[int, int]:
    """The range, widened a little if that makes it whole tiles, since a few wrong elements pass by luck."""
    for size in _TILE_SIZES:
        start, end = first // size * size, min(-(-(last + 1) // size) * size, extent)
        if end - start <= (last - first + 1) * 17 / 16:
            return start, end - 1
    return first, last
