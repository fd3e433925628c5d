"""Conversion between dtypes."""

from tensorpost_tensors.dtypes import DType, convert
from tensorpost_tensors.rounding import RoundMode

from ..core.accuracy import EXACT
from ..core.attributes import AnyDType
from ..core.registry import operator
from .types import Anything, Converted, Movable


@operator(
    aliases=["elewise.cast", "paddle.cast"],
    widen=False,
    accuracy=EXACT,
    example={"x": [-1.7, 2.5, 300], "out_dtype": "int8"},
    narrow_attributes=["saturate", "round_mode"],
)
def cast(
    x: Movable,
    *,
    out_dtype: AnyDType,
    in_dtype: DType | None = None,
    saturate: bool = True,
    round_mode: RoundMode = "up",
) -> Converted:
    """`x` converted to `out_dtype`.

    To a float, the exact value is rounded once, to nearest with ties to even; overflow gives infinity. A float goes to
    an integer by truncating toward zero and saturating, and NaN gives 0. Between integers the low bits are kept. To
    bool it is `x != 0`. `in_dtype` is ignored, as in Paddle.

    To an 8-bit float, overflow and infinity give the largest value, as in ONNX. Without `saturate` they give NaN, or
    infinity in float8_e5m2. To float4_e2m1fn they always give the largest value, and NaN gives -0.

    To float8_e8m0fnu, which holds only powers of two, `round_mode` says which way to round, and `nearest` sends ties
    up. A negative value gives NaN. Zero and tiny values give the least value, or NaN without `saturate`.
    """
    return convert(x, out_dtype, saturate=saturate, round_mode=round_mode)


@operator(aliases=["paddle.transfer_dtype"], widen=False, accuracy=EXACT, example=cast.example)
def transfer_dtype(x: Anything, *, out_dtype: DType, in_dtype: DType | None = None) -> Converted:
    """`x` converted to `out_dtype`, exactly as by `cast`.

    Paddle gives this name to the casts that it inserts.
    """
    return convert(x, out_dtype)
