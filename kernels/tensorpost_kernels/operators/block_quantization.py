"""Quantisation that finds a scale for each block of a tensor: MX, NVFP4 and FP8 blocks."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Shape, Spec, sizes
from tensorpost_tensors.dtypes import FLOATS, LIMITS, NAMES, NARROW, Array, DType, convert, is_float, working

from ..core.accuracy import EXACT, EXACT_BUT_ZEROS, Accuracy, Between, Bound, Chip
from ..core.attributes import Ints
from ..core.declaration import Derived, OneOf
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import require_shape
from .scales import FLOAT_CODES, SCALES, count_blocks, largest_of_blocks, repeated, require_one_value, usual_scales
from .types import Converted, Float, wide

_CODES: tuple[DType, ...] = (*FLOAT_CODES, "int8", "int4")
_STEPS = 4  # the roundings in a quotient that a kernel forms from reciprocals

Codes = Annotated[Array, OneOf(_CODES)]
Scale = Annotated[Array, OneOf(SCALES)]
GlobalScale = Annotated[Array, OneOf(("float32",))]
FoundScale = Annotated[Array, Derived(lambda scale_dtype: scale_dtype)]


@dataclass(frozen=True)
class Recipe:
    """The attributes that say how a tensor is quantised."""

    out_dtype: Annotated[DType, _CODES]
    scale_dtype: Annotated[DType, SCALES] = "float8_e8m0fnu"
    block: Ints = (32,)
    scale_rounding: Literal["floor", "up"] = "floor"

    def scales(self, x: Array, factor: Array, error: float = 0) -> Array:
        """Each block's scale, if the arithmetic is off by the share `error`. `factor` is the global scale."""
        largest, most = largest_of_blocks(np.abs(x), self.block), LIMITS[self.out_dtype][1]
        largest = np.where(np.isinf(largest), np.nan, largest)
        if self.scale_dtype != "float8_e8m0fnu":
            wanted = wide(largest / most / factor) * (1 + error)
            return convert(np.clip(wanted, *LIMITS[self.scale_dtype]), self.scale_dtype)
        if self.scale_rounding == "up":
            return convert(wide(largest) / most / factor * (1 + error), self.scale_dtype, round_mode="up")
        power = 2.0 ** (math.frexp(most)[1] - 1)
        return convert(wide(largest) / power / factor * (1 + error), self.scale_dtype, round_mode="down")

    def codes(self, x: Array, scale: Array, factor: Array, error: float = 0) -> Array:
        divisor = repeated(convert(scale, NAMES[x.dtype]) * factor, self.block, x.shape)
        scaled = np.where(np.abs(divisor) > 0, x / divisor, 0)
        if error:
            scaled = wide(scaled) * (1 + error)
        return convert(scaled if is_float(self.out_dtype) else np.rint(scaled), self.out_dtype)


class BlockQuant(NamedTuple):
    out: Converted
    scale: FoundScale


def _factor(global_scale: Array | None, like: Array) -> Array:
    return np.array(1 if global_scale is None else global_scale, like.dtype).reshape(())


@operator(example={"x": [[0.5, -3, 12, 5], [0.1, 0.2, 0.3, 0]], "out_dtype": "float4_e2m1fn", "block": [4]})
def block_quant(x: Float, global_scale: GlobalScale | None = None, *, recipe: Recipe) -> BlockQuant:
    """Quantise each block of `x` with a scale that follows from its largest magnitude.

    `block` gives sizes for the last axes, and a block at an edge may be short. Let `a` be a block's largest magnitude,
    `M` the largest value of `out_dtype`, and `g` the `global_scale`, or 1.

        float8_e8m0fnu, floor:  scale = 2^(floor(log2(a / g)) - floor(log2(M)))
        float8_e8m0fnu, up:     scale = the least power of two at or above a / M / g
        any other scale_dtype:  scale = cast(a / M / g)
        out = cast(x / (scale * g))

    The first line is the rule of OCP's MX formats, and the second is cuDNN's. NVFP4 is float4_e2m1fn with blocks of 16
    and float8_e4m3fn scales. The arithmetic is in the working type, and every cast rounds to nearest and saturates.
    A block whose scale is 0 gives zeros. So does one with NaN or infinity in it, and its scale is NaN.
    """
    scale = recipe.scales(x, factor := _factor(global_scale, x))
    return BlockQuant(recipe.codes(x, scale, factor), scale)


@block_quant.shape
def _(x: Spec, global_scale: Spec | None, block: Ints) -> dict[str, Shape]:
    require_one_value("global_scale", global_scale)
    return {"out": x.shape, "scale": count_blocks("block", block, x.shape)}


def _between(first: Array, second: Array, free: Array | None = None) -> Between:
    return Between(np.minimum(wide(first), wide(second)), np.maximum(wide(first), wide(second)), free)


@block_quant.accuracy
def _(
    x: Array,
    global_scale: Array | None,
    recipe: Recipe,
    dtypes: dict[str, DType],
    candidate: dict[str, Array],
    chip: Chip,
) -> dict[str, Accuracy]:
    x = convert(x, working(dtypes["x"]))
    factor = _factor(global_scale, x)
    # Dividing by a power of two is exact however it is done.
    is_exact = recipe.scale_dtype == "float8_e8m0fnu" and global_scale is None
    error = 0 if is_exact else _STEPS * chip.unit
    low, high = (recipe.scales(x, factor, side * error) for side in (-1, 1))
    # A scale at a tie may go either way, and then the codes must suit the one that the kernel chose.
    own = candidate.get("scale", np.full(low.shape, np.nan))
    fits = (wide(low) <= own) & (own <= wide(high))
    least = recipe.codes(x, np.where(fits, own, wide(high)), factor, -error)
    most = recipe.codes(x, np.where(fits, own, wide(low)), factor, error)
    unscaled = np.broadcast_to(repeated(np.isnan(low), recipe.block, x.shape), x.shape)
    return {"out": _between(least, most, unscaled), "scale": EXACT if is_exact else _between(low, high)}


def _draw_block(draw: Draw, rank: int) -> Ints:
    block: Ints = draw.attr("block", (32,), (16,), (128,), (8, 8) if rank > 1 else (5,))
    return block


def _draw_global_scale(draw: Draw) -> None:
    if draw.has("global_scale"):
        draw.tensor("global_scale", (), usual_scales)


@block_quant.cases
def _(draw: Draw) -> None:
    _draw_block(draw, len(draw.tensor("x", draw.dims(1))))
    _draw_global_scale(draw)


@operator(example={"x": [[1, -2, 6, 3]], "scale": [[0.5, 2]], "block": [2]})
def block_dequant(
    x: Codes,
    scale: Scale,
    global_scale: GlobalScale | None = None,
    *,
    block: Ints = (32,),
    out_dtype: Annotated[DType, FLOATS] = "float32",
) -> Converted:
    """`x * scale * global_scale`, rounded once, with one scale for each block.

    It undoes `block_quant`, up to that operator's rounding.
    """
    scale = wide(scale)
    return np.asarray(x * repeated(scale * _factor(global_scale, scale), block, x.shape))


@block_dequant.shape
def _(x: Spec, scale: Spec, global_scale: Spec | None, block: Ints) -> Shape:
    require_one_value("global_scale", global_scale)
    reason = f"one value for each block of {list(block)} in x {list(x.shape)}"
    require_shape("scale", scale, count_blocks("block", block, x.shape), reason)
    return x.shape


@block_dequant.accuracy
def _(global_scale: Array | None, dtypes: dict[str, DType], chip: Chip) -> Accuracy:
    # The product of two narrow values is exact in float32.
    return EXACT_BUT_ZEROS if global_scale is None and dtypes["scale"] in NARROW else Bound(relative=2 * chip.unit)


@block_dequant.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("x", draw.dims(1))
    draw.tensor("scale", sizes(count_blocks("block", _draw_block(draw, len(shape)), shape)), usual_scales)
    _draw_global_scale(draw)
