"""Windows along any number of axes, walked one tap at a time. A tap is one place within the window."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tensorpost_tensors.dims import Dim, Shape, sizes

from ..core.attributes import Ints
from ..core.draws import Draw
from ..core.shapes import bad_attribute, require_length
from ..runtime.jobs import checkpoint
from .windows import Axis, require_steps


@dataclass(frozen=True, kw_only=True)
class Stepping:
    """The attributes that move a window. An empty list stands for 1 along every axis, or for no padding."""

    strides: Ints = ()
    paddings: Ints = ()
    dilations: Ints = ()
    padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER"] = "EXPLICIT"

    def steps(self, rank: int) -> list[tuple[int, int, int, int]]:
        """The stride, the dilation, and the padding before and after, along each axis."""
        strides, dilations = self.strides or (1,) * rank, self.dilations or (1,) * rank
        paddings = self.paddings or (0,) * rank
        for name, values in (("strides", strides), ("dilations", dilations)):
            require_length(name, values, rank)
            require_steps(name, values, 1)
        require_length("paddings", paddings, rank, 2 * rank)
        require_steps("paddings", paddings, 0)
        sides = (paddings, paddings) if len(paddings) == rank else (paddings[::2], paddings[1::2])
        return list(zip(strides, dilations, *sides, strict=True))

    def shared(self, total: Dim) -> tuple[Dim, Dim]:
        """The padding before and after an axis that needs `total`."""
        total = 0 if total < 0 else total
        less, more = total // 2, total - total // 2
        return (less, more) if self.padding_algorithm == "SAME" else (more, less)

    def slide(self, extents: Shape, window: Shape, field: str, *, ceil: bool = False) -> list[Axis]:
        """The axes of a window that slides over `extents`. `field` is the attribute to blame if it does not fit."""
        axes = []
        for extent, size, (stride, dilation, *sides) in zip(extents, window, self.steps(len(extents)), strict=True):
            span, needed = dilation * (size - 1) + 1, (extent - 1) // stride * stride - extent
            before, after = sides if self.padding_algorithm == "EXPLICIT" else self.shared(needed + span)
            out = (extent + before + after - span + (stride - 1) * ceil) // stride + 1
            if ceil and (out - 1) * stride >= extent + before:
                out -= 1
            if out < 1:
                raise bad_attribute(field, f"a window that spans {span} does not fit in {extent + before + after}.")
            axes.append(Axis(extent, size, stride, dilation, before, after, out))
        return axes


def walk(axes: Sequence[Axis]) -> Iterator[tuple[Any, Any, Any]]:
    """For each tap in C order, keys for the last axes: the tap, its windows that are no padding, and what it reads."""
    for choice in itertools.product(*map(_walk_axis, axes)):
        checkpoint()
        tap, windows, elements = zip(*choice, strict=True)
        yield (..., *tap), (..., *windows), (..., *elements)


def _walk_axis(axis: Axis) -> Iterator[tuple[int, slice, slice]]:
    extent, size, stride, dilation, before, _, out = sizes(axis)
    for tap in range(max((before - (out - 1) * stride) // dilation, 0), min((before + extent) // dilation + 1, size)):
        offset = tap * dilation - before
        first, stop = max(-(offset // stride), 0), min((extent - 1 - offset) // stride + 1, out)
        if first < stop:
            yield tap, slice(first, stop), slice(first * stride + offset, (stop - 1) * stride + offset + 1, stride)


def draw_steps(draw: Draw, rank: int) -> None:
    draw.attr("strides", [], [2] * rank, [draw.between(1, 3) for _ in range(rank)])
    draw.attr("dilations", [], [], [draw.between(1, 2) for _ in range(rank)])
    draw.attr("paddings", [], [1] * rank, [draw.between(0, 1) for _ in range(2 * rank)])
    draw.attr("padding_algorithm", "EXPLICIT", "EXPLICIT", "EXPLICIT", "SAME", "SAME_LOWER")
