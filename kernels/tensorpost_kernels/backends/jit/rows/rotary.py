"""`rotary_embedding`. It reads `x` where it lies, since in a decoder that is a transposed view."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.ir import Value, larger, multiply_add, shuffle, smaller, unravel
from tensorpost_kernels.codegen.vectors import LANES, Mask, Pointer, vectors
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.shapes import require_indices
from tensorpost_kernels.operators.rotary import rotary_embedding
from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import INTEGERS, Array

from ..backend import SINGLES, is_empty, too_small
from ..groups import call_kernel
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task
from ..runtime.tape import empty
from .running import Rows, cut_rows, input_bytes, rows_of


class Strided(NamedTuple):
    """An array, and how far one step along the batch, the heads and the tokens moves in it."""

    start: Pointer
    strides: tuple[int, ...]

    def at(self, place: list[Value]) -> Pointer:
        return self.start + sum(index * stride for index, stride in zip(place, self.strides, strict=True))


def _strided(array: Array, shape: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
    return array, tuple(stride // array.itemsize for stride in np.broadcast_to(array, shape).strides[:3])


def _check_positions(call: Call, positions: Array) -> None:
    require_indices("positions", positions, 0, size(call.inputs["cos"].shape[0]))


@call_kernel(
    rotary_embedding,
    dtypes=SINGLES + INTEGERS,
    declines=is_empty,
    declines_auto=too_small,
    checks={"positions": _check_positions},
    scratch=input_bytes,
)
def _build(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    x, cos, sin = inputs["x"], contiguous(inputs["cos"]), contiguous(inputs["sin"])
    x = x if x.strides[-1] == x.itemsize else contiguous(x)
    out, pairs = empty(x.shape, call.inputs["x"].dtype), cos.shape[-1]
    table: tuple[int, ...]
    if "positions" in inputs:
        positions = np.atleast_1d(contiguous(inputs["positions"]))
        looked_up, table = _strided(positions[..., None, :], x.shape[:3]), (0, 0, 0)
    else:
        looked_up, table = None, _strided(cos[..., None, :, :], (*x.shape[:3], pairs))[1]
    tensors = _strided(x, x.shape), (cos, table), (sin, table), looked_up, out
    _rotate(*cut_rows(x.shape, 3), *tensors, x.shape[1:3], pairs, len(cos), interleaved=call.attrs["interleaved"])
    return {"out": out}


@NativeKernel
def _rotate(
    task: Task,
    rows: Rows,
    x: tuple[Pointer, tuple[int, ...]],
    cos: tuple[Pointer, tuple[int, ...]],
    sin: tuple[Pointer, tuple[int, ...]],
    positions: tuple[Pointer, tuple[int, ...]] | None,
    out: Pointer,
    extents: tuple[Value, Value],
    pairs: Value,
    places: Value,
    *,
    interleaved: bool,
) -> None:
    for row, start in rows_of(task, rows):
        place = unravel(row, extents)
        source, cosines, sines = (Strided(*tensor).at(place) for tensor in (x, cos, sin))
        if positions is not None:  # one that is out of range is refused afterwards, and must do no harm till then
            position = smaller(larger(cast(Strided(*positions).at(place)[0], "int64"), 0), places - 1)
            cosines, sines = cosines + position * pairs, sines + position * pairs
        for pair, mask in vectors(0, pairs):
            c, s = cosines.read(pair, mask), sines.read(pair, mask)
            if interleaved:
                _turn_neighbours(source + 2 * pair, out + start + 2 * pair, c, s, mask)
            else:
                a, b = _turned(source.read(pair, mask), source.read(pairs + pair, mask), c, s)
                out.store(start + pair, a, mask)
                out.store(start + pairs + pair, b, mask)
        for column, mask in vectors(2 * pairs, rows.length):
            out.store(start + column, source.load(column, mask), mask)


def _turned(a: Value, b: Value, cos: Value, sin: Value) -> tuple[Value, Value]:
    return multiply_add(a, cos, -(b * sin)), multiply_add(a, sin, b * cos)


def _turn_neighbours(source: Pointer, target: Pointer, cos: Value, sin: Value, mask: Mask) -> None:
    zipped = [lane // 2 + LANES * (lane % 2) for lane in range(2 * LANES)]
    both = None if mask is None else shuffle(mask, mask, zipped)
    values = source.read(0, both, 2 * LANES)
    a, b = (shuffle(values, values, range(member, 2 * LANES, 2)) for member in (0, 1))
    target.store(0, shuffle(*_turned(a, b, cos, sin), zipped), both)
