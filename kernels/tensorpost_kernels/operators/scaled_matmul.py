"""The product of quantised matrices. The reference scales them and adds in float64."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, differ, sizes
from tensorpost_tensors.dtypes import FLOATS, HALVES, Array, DType, is_float

from ..core.accuracy import Bound, Chip
from ..core.attributes import Ints
from ..core.declaration import OneOf
from ..core.draws import Draw, Sizes, whole_numbers
from ..core.registry import operator
from ..core.shapes import bad_input, broadcast, require_broadcasts_to, require_rank
from .multiplying import multiply
from .scales import FLOAT_CODES, SCALES, count_blocks, repeated, require_one_value, usual_scales
from .types import Converted, wide

_WHOLE: tuple[DType, ...] = ("int8", "uint8", "int4", "uint4")
_FACTORS: tuple[DType, ...] = ("float32", *HALVES, *FLOAT_CODES, *_WHOLE)

Left = Annotated[Array, OneOf(_FACTORS)]
Right = Annotated[Array, OneOf(_FACTORS)]
LeftScale = Annotated[Array, OneOf(SCALES, free=True)]
RightScale = Annotated[Array, OneOf(SCALES, free=True)]
ZeroPoint = Annotated[Array, OneOf((*_WHOLE, "float32", *HALVES), free=True)]
GlobalScale = Annotated[Array, OneOf(("float32",))]
Bias = Annotated[Array, OneOf(("float32", *HALVES, "float64"), free=True)]


@dataclass(frozen=True)
class Storage:
    """The attributes that say how the factors and their scales are stored."""

    x_block: Ints = ()
    y_block: Ints = ()
    transpose_y: bool = False

    def left(self, x: Array, scale: Array | None) -> Array:
        return _scaled(x, scale, None, self.x_block)

    def right(self, y: Array, scale: Array | None, zero_point: Array | None) -> Array:
        values = _scaled(y, scale, zero_point, self.y_block)
        return values.swapaxes(-1, -2) if self.transpose_y else values


def _scaled(codes: Array, scale: Array | None, zero_point: Array | None, block: Ints) -> Array:
    values = codes.astype(np.float64)
    if zero_point is not None:
        values -= repeated(wide(zero_point), block, codes.shape)
    if scale is not None:
        values *= repeated(wide(scale), block, codes.shape)
    return values


def _one_or(global_scale: Array | None) -> float:
    return 1.0 if global_scale is None else float(global_scale.item())


@operator(
    spellings={"trans_y": "transpose_y", "scale_a": "x_scale", "scale_b": "y_scale"},
    widen=False,
    example={"x": [[1, 2, 3, 4]], "y": [[1, 2, 3, 4]], "y_scale": [[0.5, 2]], "y_block": [2], "transpose_y": True},
)
def scaled_matmul(
    x: Left,
    y: Right,
    x_scale: LeftScale | None = None,
    y_scale: RightScale | None = None,
    y_zero_point: ZeroPoint | None = None,
    global_scale: GlobalScale | None = None,
    bias: Bias | None = None,
    *,
    storage: Storage,
    out_dtype: Annotated[DType, FLOATS] = "float32",
) -> Converted:
    """The matrix product of quantised factors, which may differ in dtype.

        out = global_scale * (x * x_scale) @ ((y - y_zero_point) * y_scale) + bias

    `x` is `[..., M, K]`. `y` is `[..., K, N]`, or `[..., N, K]` with `transpose_y`. Leading axes broadcast, and so does
    `bias`. `x_block` and `y_block` give sizes for the last axes of a factor as it is stored, and each scale or zero
    point then serves one such block. Without a block they broadcast to their factor.

    This covers FP8, MX and NVFP4 products, 8-bit and 4-bit weights, and 16-bit factors with a float32 result.
    """
    out = multiply(storage.left(x, x_scale), storage.right(y, y_scale, y_zero_point))
    out *= _one_or(global_scale)
    return out if bias is None else out + wide(bias)


def _require_scales(factor: str, stored: Spec, block: Ints, **parameters: Spec | None) -> None:
    blocks = count_blocks(f"{factor}_block", block, stored.shape) if block else stored.shape
    for name, tensor in parameters.items():
        if tensor is None:
            continue
        # Along an axis with blocks, one value for all is more likely a forgotten axis than a wish.
        last = tensor.shape[max(tensor.ndim - len(block), 0) :] if block and tensor.size != 1 else None
        if last is not None and differ(last, blocks[-len(block) :]):
            reason = f"one value for each block of {list(block)} in {factor} {list(stored.shape)}"
            raise bad_input(name, f"{name} must have shape {list(blocks)}, {reason}, but has {list(tensor.shape)}.")
        require_broadcasts_to(name, tensor, blocks)


@scaled_matmul.shape
def _(
    x: Spec,
    y: Spec,
    x_scale: Spec | None,
    y_scale: Spec | None,
    y_zero_point: Spec | None,
    global_scale: Spec | None,
    bias: Spec | None,
    storage: Storage,
) -> Shape:
    require_rank("x", x, 2, or_more=True)
    require_rank("y", y, 2, or_more=True)
    inner, columns = y.shape[:-3:-1] if storage.transpose_y else y.shape[-2:]
    if x.shape[-1] != inner:
        detail = f"x {list(x.shape)} has an inner size of {x.shape[-1]}, but y {list(y.shape)} has {inner}."
        raise bad_input("y", f"{detail} Check transpose_y.")
    _require_scales("x", x, storage.x_block, x_scale=x_scale)
    _require_scales("y", y, storage.y_block, y_scale=y_scale, y_zero_point=y_zero_point)
    require_one_value("global_scale", global_scale)
    shape = (*broadcast({"x": x.shape[:-2], "y": y.shape[:-2]}), x.shape[-2], columns)
    if bias is not None:
        require_broadcasts_to("bias", bias, shape)
    return shape


@scaled_matmul.work
def _(x: Spec, out: Spec) -> Dim:
    return 2 * out.size * x.shape[-1]


@scaled_matmul.accuracy
def _(
    x: Array,
    y: Array,
    x_scale: Array | None,
    y_scale: Array | None,
    y_zero_point: Array | None,
    global_scale: Array | None,
    bias: Array | None,
    storage: Storage,
    chip: Chip,
) -> Bound:
    left = storage.left(x, x_scale) * _one_or(global_scale)
    terms = chip.matmul(left, storage.right(y, y_scale, y_zero_point))
    bound = chip.bound(terms if bias is None else terms.plus(bias, chip.unit))
    if y_zero_point is None:
        return bound
    # Many kernels multiply by the codes as they are, and subtract the zero point's share from the larger sum.
    share = np.abs(left) @ np.abs(storage.right(np.zeros(y.shape), y_scale, y_zero_point))
    return bound._replace(error=bound.error + chip.steps(8, share))


def _draw_scales(draw: Draw, factor: str, shape: Sizes, inner_axis: int) -> Sizes:
    """Draw a factor's block, and return the shape of its scales."""
    along_inner = (32,) if inner_axis == -1 else (32, 1)
    if block := draw.attr(f"{factor}_block", (), (), along_inner, along_inner, (16, 16)):
        return sizes(count_blocks(f"{factor}_block", block, shape))
    return draw.pick((), (shape[-2], 1) if inner_axis == -1 else (1, shape[-1]))


@scaled_matmul.cases
def _(draw: Draw) -> None:
    flipped = draw.attr("transpose_y")
    batch = () if draw.fixed_shapes else draw.pick((), (), (draw.batch(),))
    x = draw.tensor("x", (*batch, draw.size(33), draw.given("y", -1 if flipped else -2, draw.size(257))))
    y = draw.tensor("y", (x[-1], draw.size(65))[:: -1 if flipped else 1])
    x_scales, y_scales = _draw_scales(draw, "x", x, -1), _draw_scales(draw, "y", y, -1 if flipped else -2)
    for name, shape in (("x_scale", x_scales), ("y_scale", y_scales), ("global_scale", ())):
        if draw.has(name):
            draw.tensor(name, shape, usual_scales)
    if not is_float(draw.dtypes["y"]) and draw.has("y_zero_point"):
        draw.tensor("y_zero_point", y_scales, whole_numbers(0, 8))
    if draw.has("bias"):
        draw.tensor("bias", (y[-2 if flipped else -1],), "finite")
