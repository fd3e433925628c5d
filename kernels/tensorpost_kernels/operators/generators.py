"""Operators that make a tensor from attributes alone."""

import math
from typing import Literal

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Symbol, size, sizes, whole_number
from tensorpost_tensors.dtypes import FLOATS, DType

from ..core.accuracy import Bound, Chip
from ..core.attributes import Dims, Scalar
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import bad_attribute, require_at_least
from .arithmetic import scalar_operand
from .types import Converted

Real = Literal["float64", "float32", "float16", "bfloat16"]
Counted = Literal[Real, "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


@operator(example={"start": 10, "stop": 0, "step": -3})
def arange(*, start: Scalar = 0, stop: Scalar, step: Scalar = 1, out_dtype: Counted = "int64") -> Converted:
    """The vector `start`, `start + step`, `start + 2 * step`, ... up to but not including `stop`.

    It has `ceil((stop - start) / step)` elements, or none if that is negative. Floats are computed in float64 and
    rounded once, so no error builds up along the vector. For integers all three must be whole, and the values wrap.
    """
    count = size(_count(start, stop, step))
    if out_dtype in FLOATS:
        return np.arange(count, dtype=np.float64) * float(step) + float(start)
    return np.asarray(np.arange(count) * scalar_operand(step, "int64") + scalar_operand(start, "int64"))


def _count(start: Scalar | Symbol, stop: Scalar | Symbol, step: Scalar | Symbol) -> Dim:
    if isinstance(start, Symbol) or isinstance(stop, Symbol) or isinstance(step, Symbol):
        return stop if isinstance(stop, Symbol) and start == 0 and step == 1 else Symbol()
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        return max(-((start - stop) // step), 0)
    return math.ceil(min(max((float(stop) - float(start)) / float(step), 0), 2**63))


@arange.shape
def _(start: Scalar, stop: Scalar, step: Scalar, out_dtype: DType) -> Shape:
    for name, value in (("start", start), ("stop", stop), ("step", step)):
        if isinstance(value, Symbol):
            continue
        if not -(2**1000) < value < 2**1000 or (name == "step" and value == 0):
            raise bad_attribute(name, f"{name} must be finite{' and not 0' * (name == 'step')}, but is {value}.")
        if out_dtype not in FLOATS and whole_number(value) is None:
            raise bad_attribute(name, f"{name} is {value}, which is no {out_dtype}. Set out_dtype to a float.")
    return (_count(start, stop, step),)


@arange.accuracy
def _(start: Scalar, stop: Scalar, chip: Chip) -> Bound:
    return Bound(chip.steps(4, np.array(abs(float(start)) + abs(float(stop) - float(start)))))


@arange.cases
def _(draw: Draw) -> None:
    is_float = draw.attr("out_dtype") in FLOATS
    start, step = draw.attr("start", 0, 3, -2.5 if is_float else 7), draw.attr("step", 1, -1, 0.3 if is_float else 3)
    draw.attr("stop", start + step * (0 if draw.edge == "empty" else draw.size(1025)))


_SEEDED = """

The same `seed` always gives the same values, so a program that is run twice repeats itself. They come from the
64-bit words of the PCG64 generator, seeded as by NumPy: each word gives `u = (word >> 11) / 2^53`."""


def _uniform(count: int, seed: int) -> Converted:
    """NumPy promises the same words in every release, but not the same samples."""
    return np.asarray((np.random.PCG64(seed).random_raw(count) >> 11) * 2.0**-53)


@operator(
    doc="Random numbers spread evenly from `low` to `high`." + _SEEDED + " The result is `low + (high - low) * u`.",
    example={"shape": [2, 2], "seed": 1},
)
def random_uniform(
    *, shape: Dims, low: float = 0.0, high: float = 1.0, seed: int = 0, out_dtype: Real = "float32"
) -> Converted:
    return (low + (high - low) * _uniform(math.prod(sizes(shape)), seed)).reshape(sizes(shape))


@operator(
    doc="Random numbers from the normal distribution with this `mean` and the standard deviation `scale`."
    + _SEEDED
    + "\nEach result takes two, and is `mean + scale * sqrt(-2 * log(1 - u1)) * cos(2 * pi * u2)`.",
    example={"shape": [2, 2], "seed": 1},
)
def random_normal(
    *, shape: Dims, mean: float = 0.0, scale: float = 1.0, seed: int = 0, out_dtype: Real = "float32"
) -> Converted:
    first, second = _uniform(2 * math.prod(sizes(shape)), seed).reshape(-1, 2).T
    return np.reshape(mean + scale * np.sqrt(-2 * np.log1p(-first)) * np.cos(2 * np.pi * second), sizes(shape))


@random_uniform.shape
@random_normal.shape
def _(shape: Dims, seed: int) -> Shape:
    require_at_least("shape", shape, 0)
    if seed < 0:
        raise bad_attribute("seed", f"seed must be 0 or more, but is {seed}.")
    return shape


@random_uniform.accuracy
def _(low: float, high: float, chip: Chip) -> Bound:
    return Bound(chip.steps(4, np.array(abs(low) + abs(high))))


@random_normal.accuracy
def _(mean: float, scale: float, chip: Chip) -> Bound:
    # The angle is off by a few units of 2 pi, and the radius is at most 8.6.
    return Bound(chip.steps(4, np.array(abs(mean) + 2 * np.pi * 8.6 * abs(scale))))


@random_uniform.cases
@random_normal.cases
def _(draw: Draw) -> None:
    draw.attr("shape", list(draw.dims()))
    draw.attr("seed", draw.between(0, 1000))
    first, second = ("low", "high") if draw.operator is random_uniform else ("mean", "scale")
    draw.attr(first, 0.0, -1.0, 0.5)
    draw.attr(second, 1.0, 2.5)
