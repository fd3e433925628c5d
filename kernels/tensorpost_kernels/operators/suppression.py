"""Choosing among a detector's boxes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, Symbol, product, size
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import EXACT
from ..core.draws import Draw, Sizes
from ..core.registry import operator
from ..core.shapes import bad_attribute, require_rank, require_shape
from ..runtime.jobs import checkpoint
from .indexing import Position
from .types import Float

_STEPS_OF_AN_OVERLAP = 16


@dataclass(frozen=True, kw_only=True)
class Suppression:
    """The attributes of `non_max_suppression`."""

    limit: Dim
    iou_threshold: float = 0.0
    score_threshold: float | None = None
    centered: bool = False

    def most(self, boxes: Dim) -> Dim:
        """How many of one class's boxes may be chosen."""
        return Symbol() if Symbol in (type(self.limit), type(boxes)) else max(min(self.limit, boxes), 0)

    def choose(self, boxes: Array, scores: Array) -> Iterator[int]:
        left = np.flatnonzero(scores == scores if self.score_threshold is None else scores > self.score_threshold)
        left = left[np.argsort(-scores[left], kind="stable")]
        first, second = boxes[left, :2], boxes[left, 2:]
        first, second = (first - second / 2, first + second / 2) if self.centered else (first, second)
        low, high = np.minimum(first, second), np.maximum(first, second)
        for _ in range(size(self.most(len(left)))):
            if not len(left):
                return
            checkpoint()
            yield int(left[0])
            areas = (high - low).prod(-1)
            shared = np.maximum(np.minimum(high, high[0]) - np.maximum(low, low[0]), 0).prod(-1)
            stays = 1 + np.flatnonzero(~(shared / (areas + areas[0] - shared) > self.iou_threshold)[1:])
            left, low, high = left[stays], low[stays], high[stays]


class Chosen(NamedTuple):
    indices: Position
    found: Position


@operator(
    accuracy=EXACT,
    example={
        "boxes": [[[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]]],
        "scores": [[[0.6, 0.9, 0.3]]],
        "limit": 3,
        "iou_threshold": 0.5,
    },
)
def non_max_suppression(boxes: Float, scores: Float, *, suppression: Suppression) -> Chosen:
    """The best boxes of each class, without those that overlap a better one.

    `boxes` is `[batch, n, 4]` and `scores` is `[batch, classes, n]`. A box is two opposite corners, or under `centered`
    its centre and its sides. For each image and class, the boxes that score above `score_threshold` are tried from the
    best down, the earlier of equals first, until `limit` are chosen. A box is passed over if its intersection with a
    chosen one, over their union, exceeds `iou_threshold`. All this is computed in the working type.

    The first `found` rows of `indices` are the `[image, class, box]` that were chosen, and its other rows are -1.
    """
    rows = [(*key, box) for key in np.ndindex(scores.shape[:2] if scores.size else (0, 0))
            for box in suppression.choose(boxes[key[0]], scores[key])]  # fmt: skip
    indices = np.full((size(_most_chosen(scores.shape, suppression)), 3), -1)
    indices[: len(rows)] = np.reshape(rows, (-1, 3))
    return Chosen(indices, np.array(len(rows)))


def _most_chosen(scores: Shape, suppression: Suppression) -> Dim:
    return product([*scores[:2], suppression.most(scores[2])])


@non_max_suppression.shape
def _(boxes: Spec, scores: Spec, suppression: Suppression) -> dict[str, Shape]:
    require_rank("scores", scores, 3)
    require_shape("boxes", boxes, (scores.shape[0], scores.shape[2], 4), "with a box for each score of a class")
    if suppression.iou_threshold < 0 or suppression.iou_threshold > 1:
        raise bad_attribute("iou_threshold", f"iou_threshold must be from 0 to 1, but is {suppression.iou_threshold}.")
    return {"indices": (_most_chosen(scores.shape, suppression), 3), "found": ()}


@non_max_suppression.work
def _(scores: Spec, suppression: Suppression) -> Dim:
    return _STEPS_OF_AN_OVERLAP * _most_chosen(scores.shape, suppression) * scores.shape[2]


@non_max_suppression.cases
def _(draw: Draw) -> None:
    def whole(rng: np.random.Generator, shape: Sizes, inputs: object) -> Array:
        """With such small whole numbers, no overlap is so near the threshold that rounding would decide."""
        return rng.integers(0, 8, shape)

    shape = draw.given("scores", 0, draw.batch()), draw.given("scores", 2, draw.size(129)), 4
    batch, count, _ = draw.tensor("boxes", shape, whole)
    draw.tensor("scores", (batch, draw.between(1, 3), count), "finite")
    draw.attr("limit", 1, 5, 100)
    draw.attr("iou_threshold", 0.5, 0.25, 0.75)
    draw.attr("score_threshold", None, 0.0, 0.5)
