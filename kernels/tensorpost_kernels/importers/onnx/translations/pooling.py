"""Pooling, and the transposed convolution."""

import math
from collections.abc import Sequence
from typing import Any

from tensorpost_tensors.dtypes import FLOATS

from ..builder import Builder
from ..table import translates
from ..values import Extent, Refusal, Value
from .elementwise import power, widened
from .reductions import Reducer
from .structure import entries

Ints = Sequence[int]
_ALGORITHMS = {"NOTSET": "EXPLICIT", "VALID": "EXPLICIT", "SAME_UPPER": "SAME", "SAME_LOWER": "SAME_LOWER"}


def stepping(strides: Ints = (), dilations: Ints = (), pads: Ints = (), auto_pad: str = "NOTSET") -> dict[str, Any]:
    """ONNX lists all paddings before and then all after, and we list them axis by axis."""
    if auto_pad not in _ALGORITHMS:
        raise Refusal(f"the auto_pad {auto_pad!r} is not supported")
    pairs = zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True) if auto_pad == "NOTSET" else ()
    paddings = [side for pair in pairs for side in pair]
    return {
        "strides": strides,
        "dilations": dilations,
        "paddings": paddings,
        "padding_algorithm": _ALGORITHMS[auto_pad],
    }


def _by_pool2d(g: Builder, x: Value, kind: str, ksize: Ints, steps: dict[str, Any], ceil: int, exclusive: bool) -> Any:
    """The same pooling by `pool2d`, which has the faster kernels, or None where the two might differ."""
    rank, algorithm = len(ksize), steps["padding_algorithm"]
    if rank > 2 or x.dtype not in FLOATS or set(steps["dilations"]) - {1} or algorithm == "SAME_LOWER":
        return None
    ksize, strides = [1, *ksize][-2:], [1, 1, *steps["strides"]][-2:]
    paddings = [0, 0, 0, 0, *steps["paddings"]][-4:]
    for size, stride, before, after in zip(ksize, strides, paddings[::2], paddings[1::2], strict=True):
        may_hold_nothing = before >= size or after + (stride if ceil else 1) > size
        if may_hold_nothing or (not exclusive and (before != after or algorithm == "SAME")):
            return None
    attrs = {"strides": strides, "paddings": paddings, "padding_algorithm": algorithm, "exclusive": exclusive}
    added = [2] * (2 - rank)
    return g.op("pool2d", x.unsqueeze(*added), pooling_type=kind, ksize=ksize, ceil_mode=ceil, **attrs).squeeze(*added)


@translates("MaxPool")
def max_pool(
    g: Builder, x: Value, *, kernel_shape: Ints, ceil_mode: int = 0, storage_order: int = 0, **window: Any
) -> Any:
    steps = stepping(**window)
    if not any(g.wanted[1:]) and (out := _by_pool2d(g, x, "max", kernel_shape, steps, ceil_mode, True)):
        return out
    out, indices = g.op("max_pool", x, ksize=kernel_shape, ceil_mode=ceil_mode, **steps)
    if storage_order:  # Within each image, the first axis then runs fastest.
        within: Any = 0
        for extent in reversed(x.shape[2:]):
            within, indices = g.op("mod", indices, extent) + g.op("mul", within, g.sizes(extent)), indices / extent
        indices = indices * math.prod(x.shape[2:]) + within
    return out, indices


@translates("AveragePool")
def average_pool(
    g: Builder, x: Value, *, kernel_shape: Ints, ceil_mode: int = 0, count_include_pad: int = 0, **window: Any
) -> Any:
    steps, exclusive = stepping(**window), not count_include_pad
    quick = _by_pool2d(g, x, "avg", kernel_shape, steps, ceil_mode, exclusive)
    return quick or g.op("avg_pool", x, ksize=kernel_shape, ceil_mode=ceil_mode, exclusive=exclusive, **steps)


@translates("LpPool")
def lp_pool(g: Builder, x: Value, *, kernel_shape: Ints, p: int = 2, ceil_mode: int = 0, **steps: Any) -> Any:
    if ceil_mode:
        raise Refusal("ceil_mode is not supported")
    terms = power(g, g.op("abs", widened(x)), p)
    sums = average_pool(g, terms, kernel_shape=kernel_shape, count_include_pad=1, **steps) * math.prod(kernel_shape)
    return g.op("pow", sums, 1 / p).cast(x.dtype)


def _over_images(g: Builder, name: str, x: Value) -> Any:
    if x.rank == 4 and name != "reduce_sum":
        return g.op(
            "pool2d", x, pooling_type="max" if name == "reduce_max" else "avg", ksize=[1, 1], global_pooling=True
        )
    return Reducer(g, list(range(2, x.rank)) or None, keep=True)(name, x)


@translates("GlobalAveragePool")
def global_average_pool(g: Builder, x: Value) -> Any:
    return _over_images(g, "reduce_mean", x)


@translates("GlobalMaxPool")
def global_max_pool(g: Builder, x: Value) -> Any:
    return _over_images(g, "reduce_max", x)


@translates("GlobalLpPool")
def global_lp_pool(g: Builder, x: Value, *, p: int = 2) -> Any:
    return g.op("pow", _over_images(g, "reduce_sum", power(g, g.op("abs", widened(x)), p)), 1 / p).cast(x.dtype)


@translates("LRN")
def lrn(g: Builder, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Any:
    wide, pads = widened(x), [(size - 1) // 2, 0, size // 2, 0]
    squares = g.op("reshape", wide * wide, shape=[0, 0, -1], allowzero=0).unsqueeze(1)
    means = average_pool(g, squares, kernel_shape=[size, 1], pads=pads, count_include_pad=1).reshape(x.shape)
    return (wide * g.op("pow", means * alpha + bias, -beta)).cast(x.dtype)


@translates("MaxUnpool")
def max_unpool(
    g: Builder,
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    pads: Ints = (),
) -> Any:
    rank = len(kernel_shape)
    shape: list[Extent] = list(x.shape[:2])
    for axis, (size, stride) in enumerate(zip(kernel_shape, strides or [1] * rank, strict=True)):
        shape.append((x.shape[2 + axis] - 1) * stride + (size - sum(pads[axis::rank])))
    zeros = g.op("expand", g.constant(0, x.dtype), shape=shape if output_shape is None else entries(output_shape))
    return g.op("scatter_elements", zeros.reshape([-1]), indices.reshape([-1]), x.reshape([-1])).reshape(zeros.shape)


@translates("ConvTranspose")
def conv_transpose(
    g: Builder,
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    group: int = 1,
    output_padding: Ints = (),
    output_shape: Ints = (),
) -> Any:
    # With an output_shape the pads are ignored, and the odd element of the padding comes first.
    steps = stepping(strides, dilations, pads, "SAME_LOWER" if output_shape and auto_pad != "SAME_UPPER" else auto_pad)
    output_size = output_shape[2 - w.rank :]
    out = g.op("conv_transpose", x, w, groups=group, output_padding=output_padding, output_size=output_size, **steps)
    return out if bias is None else out + bias.unsqueeze(*range(1, w.rank - 1))


@translates("Col2Im")
def col2im(
    g: Builder, x: Value, image: Value, block: Value, *, strides: Ints = (), dilations: Ints = (), pads: Ints = ()
) -> Any:
    return g.op("col2im", x, output_size=image, ksize=block, **stepping(strides, dilations, pads))
