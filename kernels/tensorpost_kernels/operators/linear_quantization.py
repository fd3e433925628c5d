"""ONNX's quantisation, with a scale and a zero point for a tensor, for each slice of it, or for each block."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from tensorpost_tensors.dims import Shape, Spec, sizes
from tensorpost_tensors.dtypes import FLOATS, NAMES, Array, DType, convert, is_float

from ..core.accuracy import EXACT, Between, Chip
from ..core.declaration import Derived, OneOf
from ..core.draws import Draw, Sizes, whole_numbers
from ..core.registry import operator
from ..core.shapes import axis_within, bad_attribute, require_shape, with_dim
from .scales import FLOAT_CODES, repeated, usual_scales

_CODES: tuple[DType, ...] = ("uint8", "int8", "uint16", "int16", "uint4", "int4", *FLOAT_CODES)

Real = Annotated[Array, OneOf((*FLOATS, "int32"))]
Scale = Annotated[Array, OneOf((*FLOATS, "float8_e8m0fnu"))]
ZeroPoint = Annotated[Array, Derived(lambda out_dtype: out_dtype or _CODES)]
Quantized = Annotated[Array, Derived(lambda zero_point, out_dtype: out_dtype or zero_point or "uint8")]
Codes = Annotated[Array, OneOf(("int8", *(dtype for dtype in _CODES if dtype != "int8"), "int32"))]
Restored = Annotated[Array, Derived(lambda scale, out_dtype: out_dtype or (scale if scale in FLOATS else "float32"))]


@dataclass(frozen=True)
class Granularity:
    """The attributes that say which elements share a scale."""

    axis: int = 1
    block_size: int = 0

    def scale_shape(self, shape: Shape) -> Shape:
        """That of the scales, where there is more than one."""
        axis = axis_within("axis", self.axis, len(shape))
        if not self.block_size:
            return (shape[axis],)
        return with_dim(shape, axis, (shape[axis] + (self.block_size - 1)) // self.block_size)

    def aligned(self, parameter: Sizes, rank: int) -> Sizes:
        """The shape in which a scale or a zero point broadcasts, once any blocks are repeated."""
        if all(dim == 1 for dim in parameter):
            return ()
        return parameter if self.block_size else (*parameter, *(1,) * (rank - 1 - self.axis % rank))

    def spread(self, parameter: Array, shape: Sizes) -> Array:
        parameter = parameter.reshape(self.aligned(parameter.shape, len(shape)))
        if not (self.block_size and parameter.ndim):
            return parameter
        return repeated(parameter, (self.block_size, *(1,) * (len(shape) - 1 - self.axis % len(shape))), shape)


def _working(*dtypes: DType | None) -> DType:
    return "float64" if "float64" in dtypes else "float32"


def _steps(x: Array, scale: Array, zero_point: Array | None, shared: Granularity, kind: DType) -> tuple[Array, Array]:
    """`x / scale` and the zero point, in the working type `kind`."""
    zero = np.array(-0.0) if zero_point is None else zero_point  # adding -0 changes no sign
    scale, zero = (shared.spread(convert(parameter, kind), x.shape) for parameter in (scale, zero))
    return np.asarray(convert(x, kind) / scale), zero


def _codes(scaled: Array, zero: Array, dtype: DType, saturate: bool) -> Array:
    return convert(np.asarray((scaled if is_float(dtype) else np.rint(scaled)) + zero), dtype, saturate=saturate)


@operator(
    spellings={"y_scale": "scale", "y_zero_point": "zero_point", "output_dtype": "out_dtype", "y": "out"},
    widen=False,
    example={"x": [-1, 0.25, 0.75, 200], "scale": 0.5, "zero_point": 10},
    narrow_attributes=["saturate"],
)
def quantize_linear(
    x: Real,
    scale: Scale,
    zero_point: ZeroPoint | None = None,
    *,
    shared: Granularity,
    out_dtype: Annotated[DType, _CODES] | None = None,
    saturate: bool = True,
) -> Quantized:
    """`x / scale`, rounded to a small dtype and moved by a zero point, as in ONNX.

        to integers:  clip(round(x / scale) + zero_point)
        to floats:    cast(x / scale + zero_point)

    `scale` is one number, or a vector along `axis`. With `block_size` it has the shape of `x`, but with one value for
    each block along `axis`. `zero_point` has the shape of `scale`. The result has the dtype `out_dtype`, or else that
    of `zero_point`, or else uint8.

    The division is in the working type, and ties go to even. To an integer, NaN gives 0. `saturate` is as in `cast`.
    """
    dtype = out_dtype or ("uint8" if zero_point is None else NAMES[zero_point.dtype])
    scaled, zero = _steps(x, scale, zero_point, shared, _working(NAMES[x.dtype], NAMES[scale.dtype]))
    return _codes(scaled, zero, dtype, saturate)


@operator(
    spellings={"x_scale": "scale", "x_zero_point": "zero_point", "output_dtype": "out_dtype", "y": "out"},
    widen=False,
    accuracy=EXACT,
    example={"x": [8, 10, 12], "scale": 0.5, "zero_point": 10},
)
def dequantize_linear(
    x: Codes,
    scale: Scale,
    zero_point: Codes | None = None,
    *,
    shared: Granularity,
    out_dtype: Annotated[DType, FLOATS] | None = None,
) -> Restored:
    """`(x - zero_point) * scale`, as in ONNX.

    `scale` and `zero_point` are shaped as for `quantize_linear`. Each step is in the working type, so the subtraction
    never wraps. The result has the dtype `out_dtype`, or else that of `scale`, with float32 for float8_e8m0fnu.
    """
    kind = _working(NAMES[scale.dtype], out_dtype)
    centred = convert(x, kind)
    if zero_point is not None:
        centred = centred - shared.spread(convert(zero_point, kind), x.shape)
    return np.asarray(centred * shared.spread(convert(scale, kind), x.shape))


@quantize_linear.shape
@dequantize_linear.shape
def _(x: Spec, scale: Spec, zero_point: Spec | None, shared: Granularity) -> Shape:
    if shared.block_size < 0:
        raise bad_attribute("block_size", f"block_size must be 0 or more, but is {shared.block_size}.")
    if shared.block_size or scale.size != 1:
        part = f"block of {shared.block_size}" if shared.block_size else "index"
        reason = f"one value for each {part} along axis {shared.axis} of x {list(x.shape)}"
        require_shape("scale", scale, shared.scale_shape(x.shape), reason)
    if zero_point is not None and (scale.size != 1 or zero_point.size != 1):
        require_shape("zero_point", zero_point, scale.shape, "that of scale")
    return x.shape


@quantize_linear.accuracy
def _(
    x: Array,
    scale: Array,
    zero_point: Array | None,
    shared: Granularity,
    saturate: bool,
    dtypes: dict[str, DType],
    chip: Chip,
) -> Between:
    scaled, zero = _steps(x, scale, zero_point, shared, _working(dtypes["x"], dtypes["scale"]))
    value, distance = chip.near_tie(scaled, np.abs(scaled))
    low, high = (_codes(value + side * distance, zero, dtypes["out"], saturate) for side in (-1, 1))
    return Between(low, high, np.isnan(value) & (dtypes["out"] == "float4_e2m1fn"))  # which has no code for NaN


@quantize_linear.cases
@dequantize_linear.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("x", draw.dims())
    axis = draw.attr("axis", draw.between(-len(shape), len(shape) - 1))
    shared = Granularity(axis, draw.attr("block_size", 0, 0, 4, 32))
    for_all = not shared.block_size and draw.pick(True, False, False)
    scales = draw.tensor("scale", () if for_all else sizes(shared.scale_shape(shape)), usual_scales)
    if draw.has("zero_point"):
        draw.tensor("zero_point", scales, whole_numbers(0, 1 if is_float(draw.dtypes["zero_point"]) else 8))
