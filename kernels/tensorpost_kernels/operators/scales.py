"""Scales that each serve a block of a tensor. A block has sizes for the last axes, and is cut short at an edge."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorpost_tensors.dims import Shape, Spec
from tensorpost_tensors.dtypes import NARROW_FLOATS, Array, DType

from ..core.attributes import Ints
from ..core.draws import Sizes
from ..core.shapes import bad_attribute, bad_input, require_at_least

FLOAT_CODES: tuple[DType, ...] = tuple(dtype for dtype in NARROW_FLOATS if dtype != "float8_e8m0fnu")
"""The narrow floats that hold values. The one left out has no sign and no zero, and is only for scales."""
SCALES: tuple[DType, ...] = ("float32", "float16", "bfloat16", "float8_e8m0fnu", "float8_e4m3fn")


def count_blocks(attribute: str, block: Ints, shape: Shape) -> Shape:
    """The shape that has one element for each block."""
    if not 1 <= len(block) <= len(shape):
        detail = f"{attribute} gives sizes for one or more of the last axes of {list(shape)}, but has {len(block)}."
        raise bad_attribute(attribute, detail)
    require_at_least(attribute, block, 1)
    whole = len(shape) - len(block)
    return (*shape[:whole], *((dim + (size - 1)) // size for dim, size in zip(shape[whole:], block, strict=True)))


def require_one_value(name: str, tensor: Spec | None) -> None:
    if tensor is not None and tensor.size != 1:
        raise bad_input(name, f"{name} must be one number, but has shape {list(tensor.shape)}.")


def repeated(scale: Array, block: Ints, shape: Sizes) -> Array:
    """Each scale repeated over its block, so that it broadcasts to `shape`."""
    for axis, size in enumerate(block, -len(block)):
        if size > 1 and scale.ndim >= -axis and scale.shape[axis] > 1:
            scale = scale.take(np.arange(shape[axis]) // size, axis)
    return scale


def largest_of_blocks(x: Array, block: Ints) -> Array:
    for axis, size in enumerate(block, -len(block)):
        x = np.maximum.reduceat(x, np.arange(0, x.shape[axis], min(size, max(x.shape[axis], 1))), axis)
    return x


def usual_scales(rng: np.random.Generator, shape: Sizes, inputs: Mapping[str, Any]) -> Array:
    """Powers of two keep ties exact, and the others tell a division from a product with the reciprocal."""
    return np.asarray(rng.choice([1, 0.5, 0.125, 0.3, 0.0173], shape))
