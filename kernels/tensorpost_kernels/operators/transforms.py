"""Determinants and Fourier transforms. The references compute in float64."""

import math
from dataclasses import dataclass

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, product, size, sizes
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import Bound, Chip
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import axis_within, bad_attribute, bad_input, require_rank, with_dim
from .types import Float, wide

_STEPS_OF_A_TRANSFORM = 256  # for each element: 5 log2(n), and three such passes where n is a prime


@operator(widen=False, example={"x": [[1.0, 2], [3, 4]]})
def det(x: Float) -> Float:
    """The determinant of each square matrix in `x`, whose rows and columns are its last two axes.

    That of an empty matrix is 1.
    """
    return np.asarray(np.linalg.det(wide(x)))


@det.shape
def _(x: Spec) -> Shape:
    require_rank("x", x, 2, or_more=True)
    if x.shape[-1] != x.shape[-2]:
        raise bad_input("x", f"the matrices in x {list(x.shape)} must be square.")
    return x.shape[:-2]


@det.work
def _(x: Spec) -> Dim:
    return x.size * x.shape[-1]


@det.accuracy
def _(x: Array, chip: Chip) -> Bound:
    # Elimination gives the determinant of a matrix that is off by about n roundings of its norm. To first order, that
    # moves the result by as much times the cofactors, whose norm is the product of all singular values but the last.
    values = np.linalg.svd(np.nan_to_num(x, posinf=0, neginf=0), compute_uv=False)
    return Bound(chip.steps(8 * x.shape[-1], values[..., :1].sum(-1) * values[..., :-1].prod(-1)))


@det.cases
def _(draw: Draw) -> None:
    side = draw.size(9)
    draw.tensor("x", (*draw.pick((), (draw.batch(),), (2, draw.size(9))), side, side), "finite")


@dataclass(frozen=True)
class Transform:
    """The attributes of `dft`."""

    axis: int = -2
    length: Dim | None = None
    inverse: bool = False
    onesided: bool = False

    def points(self, shape: Shape) -> Dim:
        if self.length is not None:
            return self.length
        return 2 * (shape[self.axis] - 1) if self.inverse and self.onesided else shape[self.axis]


@operator(widen=False, example={"x": [[1.0], [2], [3], [4]], "onesided": True})
def dft(x: Float, *, transform: Transform) -> Float:
    """The discrete Fourier transform along `axis`: `out[k] = sum over j of x[j] * exp(-2 pi i j k / n)`.

    The last axis of `x` holds a real number, or a real and an imaginary part. That of the result holds both. `n` is
    `length`, to which the axis is cut or padded with zeros, or else the size of the axis. Under `inverse` the exponent
    is positive and the sum is divided by `n`.

    `onesided` takes a real signal, and gives only the `n // 2 + 1` values that do not repeat. With `inverse` it takes
    those, and gives the real signal; `n` is then `2 * (size - 1)` by default.
    """
    x, points, axis = wide(x), size(transform.points(x.shape)), transform.axis % x.ndim
    signal = x[..., 0] if x.shape[-1] == 1 else np.ascontiguousarray(x).view(np.complex128)[..., 0]
    if transform.inverse and transform.onesided:
        return np.fft.irfft(signal, points, axis)[..., None] if x.size else np.zeros(sizes(_shape(x.shape, transform)))
    out = (np.fft.ifft if transform.inverse else np.fft.rfft if transform.onesided else np.fft.fft)(
        signal, points, axis
    )
    return np.stack([out.real, out.imag], -1)


def _shape(x: Shape, transform: Transform) -> Shape:
    points, is_half = transform.points(x), transform.onesided and not transform.inverse
    parts = 1 if transform.onesided and transform.inverse else 2
    return *with_dim(x[:-1], transform.axis % len(x), points // 2 + 1 if is_half else points), parts


@dft.shape
def _(x: Spec, transform: Transform) -> Shape:
    require_rank("x", x, 2, or_more=True)
    if axis_within("axis", transform.axis, x.ndim) == x.ndim - 1:
        raise bad_attribute("axis", "the last axis holds the real and imaginary parts. Name another.")
    most = 1 if transform.onesided and not transform.inverse else 2
    if x.shape[-1] < 1 or x.shape[-1] > most:
        wanted = "1, as onesided takes a real signal" if most == 1 else "1 for real numbers or 2 for complex ones"
        raise bad_input("x", f"x is {list(x.shape)}, but its last size must be {wanted}.")
    if (points := transform.points(x.shape)) < 1:
        raise bad_attribute("length", f"a transform needs at least 1 point, but has {points}.")
    return _shape(x.shape, transform)


@dft.work
def _(out: Spec) -> Dim:
    return product([out.size, _STEPS_OF_A_TRANSFORM])


@dft.accuracy
def _(x: Array, transform: Transform, chip: Chip) -> Bound:
    # Each term passes through log2(n) butterflies, or a few times that many where n has a large prime factor.
    points = size(transform.points(x.shape))
    magnitude = np.abs(x).sum((transform.axis, -1), keepdims=True) * (2 / points if transform.inverse else 1)
    return Bound(chip.steps(8 * math.ceil(math.log2(points) + 1), magnitude))


@dft.cases
def _(draw: Draw) -> None:
    is_real = draw.attr("onesided") and not draw.attr("inverse")
    draw.tensor("x", (*draw.dims(1, 3), 1 if is_real else draw.pick(1, 2, 2)), "finite")
    draw.attr("axis", -2, 0)
    draw.attr("length", None, None, draw.size(65))
