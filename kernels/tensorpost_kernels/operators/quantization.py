"""Quantisation to int8 and back, with Ascend's formulas computed in the working type."""

from typing import Annotated, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Shape, Spec
from tensorpost_tensors.dtypes import NAMES, Array, convert

from ..core.accuracy import EXACT, EXACT_BUT_ZEROS, Accuracy, Chip, NearTie
from ..core.attributes import Scalar
from ..core.declaration import OneOf
from ..core.draws import Draw, Sizes
from ..core.registry import operator
from ..core.shapes import bad_attribute, bad_input, require_broadcasts_to
from .arithmetic import scalar_operand
from .types import Float, Integer, Working

Int8 = Annotated[Array, OneOf(("int8",))]

FLAT_SPAN = 1e-12


def _to_int8(values: Array) -> Array:
    return convert(np.asarray(np.rint(values)), "int8")


def _offset_like(offset: Array | None, scale: Array) -> Array:
    return convert(offset if offset is not None and offset.size else np.zeros(()), NAMES[scale.dtype])


def _in_working_type(values: Array, chip: Chip) -> Array:
    return values.astype(chip.working)


def _near_tie(scaled: Array, offset: Array, chip: Chip) -> NearTie:
    return chip.near_tie(np.asarray(scaled + offset), np.asarray(np.abs(scaled) + np.abs(offset)))


@operator(aliases=["elewise.quant"], example={"x": [0.25, 0.75, 100], "input_scale": 2, "input_offset": 1})
def quant(x: Float, *, input_scale: Scalar = 1.0, input_offset: int = 0) -> Int8:
    """`x * input_scale + input_offset`, rounded to int8.

    The product and the sum are each rounded in the working type. Ties go to even, the result is clipped to
    [-128, 127], and NaN gives 0. `input_offset` must fit in int32.
    """
    dtype = NAMES[x.dtype]
    return _to_int8(x * scalar_operand(input_scale, dtype) + scalar_operand(input_offset, dtype))


@quant.shape
def _(x: Spec, input_offset: int) -> Shape:
    if not -(2**31) <= input_offset < 2**31:
        raise bad_attribute("input_offset", f"the offset must fit in int32, but is {input_offset}.")
    return x.shape


@quant.accuracy
def _(x: Array, input_scale: Scalar, input_offset: int, chip: Chip) -> NearTie:
    x = _in_working_type(x, chip)
    scaled = x * scalar_operand(input_scale, NAMES[x.dtype])
    return _near_tie(scaled, scalar_operand(input_offset, NAMES[x.dtype]), chip)


@quant.cases
def _(draw: Draw) -> None:
    draw.tensor("x", draw.dims())
    draw.attr("input_scale", 1.0, 3.0, 0.1, 37.3, -20.0)
    draw.attr("input_offset", 0, 1, -7, 120)


@operator(
    aliases=["elewise.quant_per_channel"], example={"x": [[1.0, 2], [3, 4]], "scale": [0.5, 0.25], "offset": [0, -10]}
)
def quant_per_channel(x: Float, scale: Float, offset: Int8 | None = None) -> Int8:
    """`x / scale + offset`, rounded to int8.

    `scale` and `offset` broadcast to the shape of `x`; an absent or empty offset counts as 0. Unlike in ONNX, the
    offset is added before rounding. Ties go to even, the result is clipped to [-128, 127], and NaN gives 0.
    """
    return _to_int8(x / scale + _offset_like(offset, scale))


@operator(
    aliases=["elewise.dequant_per_channel"],
    accuracy=EXACT,
    example={"x": [[2, -2], [6, 6]], "scale": [0.5, 0.25], "offset": [0, -10]},
)
def dequant_per_channel(x: Integer, scale: Float, offset: Integer | None = None) -> Float:
    """`(x - offset) * scale`, in the dtype of `scale`.

    `scale` and `offset` broadcast to the shape of `x`; an absent or empty offset counts as 0. The subtraction is in
    the working type, so it never wraps. Overflow gives infinity.
    """
    return np.asarray((convert(x, NAMES[scale.dtype]) - _offset_like(offset, scale)) * scale)


@quant_per_channel.shape
@dequant_per_channel.shape
def _(x: Spec, scale: Spec, offset: Spec | None) -> Shape:
    require_broadcasts_to("scale", scale, x.shape)
    if offset is not None and offset.size != 0:
        require_broadcasts_to("offset", offset, x.shape)
    return x.shape


@quant_per_channel.accuracy
def _(x: Array, scale: Array, offset: Array | None, chip: Chip) -> NearTie:
    scale = _in_working_type(scale, chip)
    return _near_tie(_in_working_type(x, chip) / scale, _offset_like(offset, scale), chip)


@quant_per_channel.cases
@dequant_per_channel.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("x", draw.dims())
    per_channel = draw.tensor("scale", shape[-1:] if draw.fixed_shapes else draw.broadcast_with(shape), _scales)
    if draw.has("offset"):
        draw.tensor("offset", per_channel)


def _scales(rng: np.random.Generator, shape: Sizes, inputs: object) -> Array:
    """Powers of two keep ties exact, and the others tell a division from a product with the reciprocal."""
    return np.asarray(rng.choice([1, 0.5, 0.125, 0.3, 0.0173, -0.07], shape))


class DynamicQuant(NamedTuple):
    out: Int8
    scale: Working
    offset: Working | None


@operator(aliases=["elewise.dynamic_quant"], example={"x": [[1, -2, 4], [0, 0, 0]]})
def dynamic_quant(x: Float, *, asymmetric: bool = False) -> DynamicQuant:
    """Quantise each row of the last axis to int8, with a scale of its own.

    With `hi` and `lo` a row's largest and smallest values:

        symmetric:   span = max(|x|)   scale = span / 127   out = x / scale
        asymmetric:  span = hi - lo    scale = span / 255   offset = -(hi + lo) / (2 * scale)
                     out = x / scale + offset

    `out` is rounded as in `quant`, and `offset` exists only when `asymmetric`. A row whose span is at most 1e-12 gets
    0 for `out` and `offset`, so the asymmetric form loses a constant row. NaN or infinity in a row gives an `out` of 0.
    """
    scaled, scale, offset = _dynamic_steps(x, asymmetric)
    return DynamicQuant(_to_int8(scaled + offset), scale[..., 0], offset[..., 0] if asymmetric else None)


def _dynamic_steps(x: Array, asymmetric: bool) -> tuple[Array, Array, Array]:
    """`x / scale`, the scale and the offset."""
    if asymmetric:
        hi, lo = x.max(-1, keepdims=True), x.min(-1, keepdims=True)
        span = hi - lo + 0  # adding 0 settles the sign when both are zeros
        scale = span / 255
        offset = np.where(span <= FLAT_SPAN, 0, -(hi + lo) / (2 * scale))
    else:
        span = np.abs(x).max(-1, keepdims=True)
        scale, offset = span / 127, np.zeros_like(span)
    return np.where(span <= FLAT_SPAN, 0, x / scale), scale, offset


@dynamic_quant.shape
def _(x: Spec, asymmetric: bool) -> dict[str, Shape]:
    if x.ndim == 0 or x.shape[-1] == 0:
        raise bad_input("x", f"x needs a last axis with at least one value, but has shape {list(x.shape)}.")
    return {"out": x.shape, "scale": x.shape[:-1]} | ({"offset": x.shape[:-1]} if asymmetric else {})


@dynamic_quant.accuracy
def _(x: Array, asymmetric: bool, chip: Chip) -> dict[str, Accuracy]:
    scaled, _, offset = _dynamic_steps(_in_working_type(x, chip), asymmetric)
    return {"out": _near_tie(scaled, offset, chip), "scale": EXACT_BUT_ZEROS, "offset": EXACT_BUT_ZEROS}
