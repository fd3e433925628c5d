"""Padding of images and volumes."""

from typing import Literal

import numpy as np

from tensorpost_tensors.dims import Shape, Spec
from tensorpost_tensors.dtypes import NAMES, Array, convert

from ..core.accuracy import EXACT
from ..core.attributes import Ints
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import bad_attribute, bad_input, require_at_least, require_length, require_rank
from .types import FloatOrLong


def margins(paddings: Ints, data_format: str) -> list[tuple[int, int]]:
    """The padding before and after every axis. `pad3d` lists the axes from the last, and `pad2d` from the first."""
    pairs = list(zip(paddings[::2], paddings[1::2], strict=True))
    by_letter = dict(zip("HW" if len(data_format) == 4 else "WHD", pairs, strict=True))
    return [by_letter.get(letter, (0, 0)) for letter in data_format]


def _pad(x: Array, paddings: Ints, mode: str, fill: float, data_format: str) -> Array:
    widths = margins(paddings, data_format)
    if mode == "constant":
        shape = [before + extent + after for extent, (before, after) in zip(x.shape, widths, strict=True)]
        out = np.full(shape, convert(np.array(fill), NAMES[x.dtype]))
        out[tuple(slice(before, before + extent) for extent, (before, _) in zip(x.shape, widths, strict=True))] = x
        return out
    for axis, (before, after) in enumerate(widths):
        if before or after:
            last = x.shape[axis] - 1
            read = np.arange(-before, last + 1 + after)
            if mode == "reflect":
                read = last - np.abs(last - np.abs(read))
            x = x.take(read % (last + 1) if mode == "circular" else read, axis, mode="clip")
    return x


@operator(
    aliases=["paddle.pad2d"],
    widen=False,
    accuracy=EXACT,
    example={"x": [[[[1.0, 2, 3], [4, 5, 6]]]], "paddings": [0, 0, 2, 1], "mode": "reflect"},
)
def pad2d(
    x: FloatOrLong,
    *,
    paddings: Ints,
    mode: Literal["constant", "reflect", "edge"] = "constant",
    pad_value: float = 0.0,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> FloatOrLong:
    """A batch of images padded by `[top, bottom, left, right]`.

    Padded by 2 and 2, `a b c` becomes:

        constant:  v v a b c v v    where v is pad_value, converted as by cast
        reflect:   c b a b c b a    the padding must be less than the extent
        edge:      a a a b c c c
    """
    return _pad(x, paddings, mode, pad_value, data_format)


@operator(
    aliases=["paddle.pad3d"],
    spellings={"pad_value": "value"},
    widen=False,
    accuracy=EXACT,
    example={"x": [[[[[1.0, 2, 3], [4, 5, 6]]]]], "paddings": [2, 1, 0, 0, 0, 0], "mode": "circular"},
)
def pad3d(
    x: FloatOrLong,
    *,
    paddings: Ints,
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: float = 0.0,
    data_format: Literal["NCDHW", "NDHWC"] = "NCDHW",
) -> FloatOrLong:
    """A batch of volumes padded by `[left, right, top, bottom, front, back]`: width first, unlike in `pad2d`.

    Padded by 2 and 2, `a b c` becomes:

        constant:   v v a b c v v    where v is value, converted as by cast
        reflect:    c b a b c b a    the padding must be less than the extent
        replicate:  a a a b c c c
        circular:   b c a b c a b    it may wrap several times
    """
    return _pad(x, paddings, mode, value, data_format)


@pad2d.shape
@pad3d.shape
def _(x: Spec, paddings: Ints, mode: str, data_format: str) -> Shape:
    require_rank("x", x, len(data_format))
    require_length("paddings", paddings, 2 * (x.ndim - 2))
    require_at_least("paddings", paddings, 0)
    widths = margins(paddings, data_format)
    for letter, extent, width in zip(data_format, x.shape, widths, strict=True):
        if letter not in "NC" and mode != "constant" and extent == 0:
            raise bad_input("x", f"x {list(x.shape)} is empty along {letter}, so {mode} padding has nothing to read.")
        if letter not in "NC" and mode == "reflect" and extent <= max(width):
            detail = f"reflect needs paddings below the extent, but {letter} is {extent} and has {list(width)}."
            raise bad_attribute("paddings", detail)
    return tuple(extent + sum(width) for extent, width in zip(x.shape, widths, strict=True))


@pad2d.cases
@pad3d.cases
def _(draw: Draw) -> None:
    rank = len(draw.attr("data_format"))
    least = max([*draw.attrs.get("paddings", ()), 0]) * draw.pick(0, 1)  # so that reflect can work
    draw.tensor("x", (draw.batch(), *(least + draw.between(2, 5) for _ in range(rank - 2)), least + draw.size(33)))
    draw.attr("paddings", [draw.between(0, draw.pick(1, 3, 7)) for _ in range(2 * rank - 4)])
    draw.attr("pad_value" if rank == 4 else "value", 0.0, 1.5, -2.75)
