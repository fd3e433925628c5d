"""Conversion between dtypes."""

from tensorpost_tensors.dtypes import DType, convert

from ..core.accuracy import EXACT
from ..core.registry import operator
from .types import Anything, Converted


@operator(
    aliases=["elewise.cast", "paddle.cast"],
    widen=False,
    accuracy=EXACT,
    example={"x": [-1.7, 2.5, 300], "out_dtype": "int8"},
)
def cast(x: Anything, *, out_dtype: DType, in_dtype: DType | None = None) -> Converted:
    """`x` converted to `out_dtype`.

    To a float, the exact value is rounded once, to nearest with ties to even; overflow gives infinity. A float goes to
    an integer by truncating toward zero and saturating, and NaN gives 0. Between integers the low bits are kept. To
    bool it is `x != 0`. `in_dtype` is ignored, as in Paddle.
    """
    return convert(x, out_dtype)


transfer_dtype = operator(
    example=cast.example,
    name="transfer_dtype",
    aliases=["paddle.transfer_dtype"],
    doc="`x` converted to `out_dtype`, exactly as by `cast`.\n\nPaddle gives this name to the casts that it inserts.",
    widen=False,
    accuracy=EXACT,
)(cast.reference.function)
