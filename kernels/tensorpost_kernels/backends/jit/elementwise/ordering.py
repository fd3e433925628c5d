"""Results that lie in memory as their inputs do.

Within a program a convolution leaves its channels last, and the next one wants them there. A kernel between the two
that made its result in C order would cost two transpositions.
"""

from collections.abc import Sequence

from tensorpost_kernels.codegen.vectors import LANES
from tensorpost_tensors.dtypes import Array, DType

from ..runtime.tape import empty


def memory_order(arrays: Sequence[Array], rank: int) -> list[int]:
    """The axes from the slowest to the fastest, as in the first array whose rows fill a vector, or else in C order."""
    for array in arrays:
        if array.flags.c_contiguous and array.shape[-1:] >= (LANES,):
            break
        moving = [axis for axis in range(rank) if array.shape[axis] > 1]
        by_stride = sorted(moving, key=lambda axis: -array.strides[axis])
        if moving and array.strides[by_stride[-1]] == array.itemsize and array.shape[by_stride[-1]] >= LANES:
            places = dict(zip(moving, by_stride, strict=True))
            return [places.get(axis, axis) for axis in range(rank)]
    return list(range(rank))


def empty_in_order(shape: Sequence[int], dtype: DType, order: Sequence[int]) -> Array:
    return restored(empty([shape[axis] for axis in order], dtype), order)


def restored(array: Array, order: Sequence[int]) -> Array:
    """Undoes `transpose(order)`."""
    return array.transpose(sorted(range(len(order)), key=order.__getitem__))
