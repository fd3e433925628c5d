"""Operators for object detection."""

import bisect
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Shape, Spec
from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import quote

from ..core.accuracy import Bound, Chip
from ..core.attributes import Floats
from ..core.declaration import OneOf
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import bad_attribute, bad_input, require_length, require_rank

Features = Annotated[Array, OneOf(("float64", "float32"))]
Picture = Annotated[Array, OneOf(("float64", "float32"))]

_SAME_RATIO = 1e-6


@dataclass(frozen=True, kw_only=True)
class Anchors:
    """The attributes of `prior_box`."""

    min_sizes: Floats
    max_sizes: Floats = ()
    aspect_ratios: Floats = ()
    variances: Floats
    flip: bool = True
    clip: bool = True
    step_w: float = 0.0
    step_h: float = 0.0
    offset: float = 0.5
    min_max_aspect_ratios_order: bool = False

    def ratios(self) -> list[float]:
        ratios, ordered = [1.0], [1.0]
        for ratio in self.aspect_ratios:
            place = bisect.bisect(ordered, ratio)
            if all(abs(ratio - near) >= _SAME_RATIO for near in ordered[max(place - 1, 0) : place + 1]):
                for added in (ratio, 1 / ratio) if self.flip else (ratio,):
                    ratios.append(added)
                    bisect.insort(ordered, added)
        return ratios

    def sizes(self) -> Array:
        """The width and height of each of a cell's boxes."""
        sides, roots = np.array(self.min_sizes)[:, None], np.sqrt(self.ratios())
        boxes = np.stack([sides * roots, sides / roots], axis=-1)
        if self.max_sizes:
            squares = np.sqrt(sides * np.array(self.max_sizes)[:, None])
            boxes = np.insert(boxes, 1 if self.min_max_aspect_ratios_order else len(roots), squares, axis=1)
        return boxes.reshape(-1, 2)

    def centres(self, input: Array, image: Array) -> Array:
        """The x and y of each cell's centre, as [H, W, 1, 2]."""
        (height, width), steps = input.shape[2:], [self.step_w, self.step_h]
        if 0 in steps:
            steps = [image.shape[3] / width, image.shape[2] / height]
        cells = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)
        return np.asarray((cells[:, :, None] + self.offset) * steps)


class PriorBoxes(NamedTuple):
    boxes: Features
    variances: Features


@operator(
    aliases=["paddle.prior_box"],
    widen=False,
    example={
        "input": [[[[0]]]],
        "image": [[[[0, 0], [0, 0]]]],
        "min_sizes": [1],
        "aspect_ratios": [4],
        "variances": [0.1, 0.1, 0.2, 0.2],
    },
)
def prior_box(input: Features, image: Picture, *, anchors: Anchors) -> PriorBoxes:
    """The anchor boxes of an SSD detector, for each cell of a feature map `[N, C, H, W]` over an image.

    Only the shapes of the inputs are read. The ratios are 1, then each new one of `aspect_ratios`, followed by its
    inverse under `flip`. For each `m = min_sizes[i]` a cell has a box `m * sqrt(q)` wide and `m / sqrt(q)` high for
    each ratio `q`, and a square of side `sqrt(m * max_sizes[i])`: last, or second under `min_max_aspect_ratios_order`.

        cx = (w + offset) * step_w    cy = (h + offset) * step_h
        box = [(cx - width / 2) / IW, (cy - height / 2) / IH, (cx + width / 2) / IW, (cy + height / 2) / IH]

    If either step is 0, both are the image's size `IW`, `IH` over the map's. `clip` clamps to [0, 1]. Both outputs are
    `[H, W, boxes per cell, 4]`, and `variances` repeats the attribute.
    """
    centres, halves, whole = anchors.centres(input, image), anchors.sizes() / 2, image.shape[:1:-1]
    boxes = np.concatenate([(centres - halves) / whole, (centres + halves) / whole], axis=-1)
    return PriorBoxes(boxes.clip(0, 1) if anchors.clip else boxes, np.broadcast_to(anchors.variances, boxes.shape))


@prior_box.shape
def _(input: Spec, image: Spec, anchors: Anchors) -> Shape:
    require_rank("input", input, 4)
    require_rank("image", image, 4)
    if 0 in image.shape[2:]:
        raise bad_input("image", f"image {list(image.shape)} must have a height and a width above 0.")
    if not anchors.min_sizes:
        raise bad_attribute("min_sizes", "min_sizes must have at least one entry.")
    require_length("max_sizes", anchors.max_sizes, 0, len(anchors.min_sizes))
    require_length("variances", anchors.variances, 4)
    for name in ("min_sizes", "max_sizes", "aspect_ratios", "variances"):
        if not all(value > 0 for value in getattr(anchors, name)):
            raise bad_attribute(name, f"each entry of {name} must be above 0, but got {quote(getattr(anchors, name))}.")
    for name in ("step_w", "step_h"):
        if not getattr(anchors, name) >= 0:
            raise bad_attribute(name, f"{name} must be 0 or more, but is {getattr(anchors, name)}.")
    for least, most in zip(anchors.min_sizes, anchors.max_sizes, strict=False):
        if most <= least:
            raise bad_attribute("max_sizes", f"each of max_sizes must exceed its min size, but {most} <= {least}.")
    return (*input.shape[2:], len(anchors.min_sizes) * len(anchors.ratios()) + len(anchors.max_sizes), 4)


@prior_box.accuracy
def _(input: Array, image: Array, anchors: Anchors, chip: Chip) -> dict[str, Bound]:
    reach = (np.abs(anchors.centres(input, image)) + anchors.sizes() / 2) / image.shape[:1:-1]
    return {"boxes": Bound(chip.steps(8, np.tile(reach, 2))), "variances": Bound(relative=chip.unit)}


@prior_box.cases
def _(draw: Draw) -> None:
    draw.tensor("input", (1, 2, draw.batch(), draw.size(17)))
    draw.tensor("image", (1, 1, draw.between(20, 40), draw.between(20, 40)))
    largest = draw.attrs.get("max_sizes")
    smallest = draw.attr("min_sizes", *([[size / 2 for size in largest]] if largest else [[4.0], [2.5, 9.0]]))
    draw.attr("max_sizes", [], [2 * size for size in smallest])
    draw.attr("aspect_ratios", [], [2.0], [2.0, 0.5, 3.0])
    draw.attr("variances", [0.1, 0.1, 0.2, 0.2])
    draw.attr("step_w", 0.0, 8.0, 2.5)
    draw.attr("step_h", 0.0, 8.0, 3.0)
    draw.attr("offset", 0.5, 0.0, 0.3)
