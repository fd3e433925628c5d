"""The references' matrix product. It works in parts, so it can be cancelled, and has BLAS multiply integers too."""

import math

import numpy as np

from tensorpost_tensors.dtypes import Array

from ..runtime.jobs import checkpoint

_PART_PRODUCTS = 2**30
_LEAST_SIDE = 8  # with fewer rows or columns, splitting integers into digits costs more than it saves
_DIGIT_BITS = 22
_EXACT_TERMS = 2048  # so many products of two digits add up to at most 2^53


def multiply(x: Array, y: Array) -> Array:
    """`x @ y`, for float64 or for signed integers of 32 bits or more, which wrap."""
    if x.ndim == 1 or y.ndim == 1:
        return np.asarray(x @ y)
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    out = np.empty((*batch, x.shape[-2], y.shape[-1]), np.result_type(x, y))
    _fill(out, *(np.expand_dims(operand, tuple(range(out.ndim - operand.ndim))) for operand in (x, y)))
    return out


def _fill(out: Array, x: Array, y: Array) -> None:
    if out.size * x.shape[-1] > _PART_PRODUCTS and out.size > 1:
        axis = out.ndim - 2 + (out.shape[-1] > out.shape[-2])
        axis = int(np.argmax(out.shape[:-2])) if math.prod(out.shape[:-2]) > 1 else axis
        xs = [x, x] if axis == out.ndim - 1 or x.shape[axis] == 1 else np.array_split(x, 2, axis)
        ys = [y, y] if axis == out.ndim - 2 or y.shape[axis] == 1 else np.array_split(y, 2, axis)
        for halves in zip(np.array_split(out, 2, axis), xs, ys, strict=True):
            _fill(*halves)
        return
    checkpoint()
    if out.dtype.kind == "f" or min(*out.shape[-2:], x.shape[-1]) < _LEAST_SIDE:
        np.matmul(x, y, out=out)
    else:
        _fill_by_digits(out, x, y)


def _fill_by_digits(out: Array, x: Array, y: Array) -> None:
    """Long multiplication, in which float64 holds each sum exactly."""
    out[...] = 0
    step = min(_EXACT_TERMS, -(-x.shape[-1] // 2))  # the digits of half the terms take little more room than all did
    for start in range(0, x.shape[-1], step):
        left, right = _digits(x[..., start : start + step]), _digits(y[..., start : start + step, :])
        for i, row_digits in enumerate(left):
            for j, column_digits in enumerate(right):
                if (shift := (i + j) * _DIGIT_BITS) < 8 * out.itemsize:
                    out += (row_digits @ column_digits).astype(np.int64).astype(out.dtype, copy=False) << shift


def _digits(numbers: Array) -> list[Array]:
    """The lowest comes first. They have signs, so that a small number has just one, whatever its own sign."""
    digits: list[Array] = []
    spare_bits = 8 * numbers.itemsize - _DIGIT_BITS
    while len(digits) * _DIGIT_BITS < 8 * numbers.itemsize and numbers.any():
        lowest = numbers << spare_bits >> spare_bits
        digits.append(lowest.astype(np.float64))
        numbers = (numbers - lowest) >> _DIGIT_BITS
    return digits
