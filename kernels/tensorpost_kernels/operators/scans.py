"""Running sums and products, and the product over axes. The references compute floats in float64."""

from dataclasses import dataclass

import numpy as np

from tensorpost_tensors.dims import Shape, Spec
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import Bound, Chip
from ..core.draws import Draw, Sizes
from ..core.registry import operator
from ..core.shapes import axis_within
from .ranking import draw_axis
from .reduce import Reduction
from .types import Number, wide


@dataclass(frozen=True)
class Scan:
    """The attributes that say which elements come before each one."""

    axis: int = -1
    exclusive: bool = False
    reverse: bool = False

    def apply(self, combine: np.ufunc, x: Array, start: int) -> Array:
        out = np.empty(x.shape, x.dtype)
        order = slice(None, None, -1 if self.reverse else 1)
        source, target = (np.moveaxis(array, self.axis, -1)[..., order] for array in (x, out))
        if self.exclusive:
            target[..., :1] = start
            source, target = source[..., :-1], target[..., 1:]
        combine.accumulate(source, -1, x.dtype, target)
        return out

    def counts(self, x: Array) -> Array:
        """How many elements go into each result."""
        return self.apply(np.add, np.ones(x.shape), 0)


@operator(widen=False, example={"x": [1.0, 2, 3, 4]})
def cumsum(x: Number, *, scan: Scan) -> Number:
    """The running sum of `x` along `axis`: `out[i] = x[0] + ... + x[i]`.

    Under `exclusive` a sum leaves out its own `x[i]`, so the first is 0. Under `reverse` the sums run from the end.
    Integers wrap.
    """
    return scan.apply(np.add, wide(x), 0)


@operator(widen=False, example={"x": [1.0, 2, 3, 4]})
def cumprod(x: Number, *, scan: Scan) -> Number:
    """The running product of `x` along `axis`: `out[i] = x[0] * ... * x[i]`.

    Under `exclusive` a product leaves out its own `x[i]`, so the first is 1. Under `reverse` the products run from the
    end. Integers wrap.
    """
    return scan.apply(np.multiply, wide(x), 1)


@cumsum.shape
@cumprod.shape
def _(x: Spec, scan: Scan) -> Shape:
    axis_within("axis", scan.axis, x.ndim)
    return x.shape


@cumsum.accuracy
def _(x: Array, scan: Scan, chip: Chip) -> Bound:
    # A scan, also a parallel one, adds runs of neighbours. No run's sum exceeds the spread of the running sums.
    sums, within = scan.apply(np.add, x, 0), Scan(scan.axis, False, scan.reverse)
    spread = np.maximum(within.apply(np.maximum, sums, 0), 0) - np.minimum(within.apply(np.minimum, sums, 0), 0)
    counts = scan.counts(x)
    return Bound(chip.steps(counts, spread), term=scan.apply(np.add, np.abs(x), 0) / np.maximum(counts, 1))


@cumprod.accuracy
def _(x: Array, scan: Scan, chip: Chip) -> Bound:
    return Bound(chip.steps(scan.counts(x), scan.apply(np.multiply, x, 1)))


cumsum.cases(draw_axis)


@operator(widen=False, example={"x": [[1.0, 2, 3], [4, 5, 6]], "dim": [1]})
def reduce_prod(x: Number, *, reduction: Reduction) -> Number:
    """The product of `x` over the axes in `dim`, which are chosen as in `reduce_sum`.

    Integers wrap, and an empty product is 1.
    """
    return reduction.apply(np.multiply, wide(x))


@reduce_prod.shape
def _(x: Spec, reduction: Reduction) -> Shape:
    return reduction.shape(x.shape)


@reduce_prod.accuracy
def _(x: Array, reduction: Reduction, chip: Chip) -> Bound:
    return Bound(chip.steps(reduction.count(x.shape), reduction.apply(np.multiply, x)))


@cumprod.cases
@reduce_prod.cases
def _(draw: Draw) -> None:
    def factors(rng: np.random.Generator, shape: Sizes, inputs: object) -> Array:
        """Floats so near 1 that no partial product overflows, and odd integers, whose product never wraps to 0."""
        if "float" not in draw.dtypes["x"]:
            return rng.integers(0, 4, shape) * 2 + 1
        return np.asarray(rng.choice([-1, 1], shape) * rng.lognormal(0, 1 / np.sqrt(np.prod(shape) + 1), shape))

    rank = max(len(draw.tensor("x", draw.dims(int(draw.operator is cumprod)), factors)), 1)
    if draw.operator is cumprod:
        draw.attr("axis", -1, 0, draw.between(0, rank - 1))
    else:
        draw.attr("dim", [-1], [0], sorted({0, rank - 1}))
        draw.attr("reduce_all", False, False, False, True)
