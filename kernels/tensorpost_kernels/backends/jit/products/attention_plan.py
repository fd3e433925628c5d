"""How a call of `attention` is cut into tasks, and the numbers by which the kernel finds its way in the tensors."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorpost_kernels.codegen.ir import Value, unravel
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES, Pointer
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.wiring import Wiring, gather
from tensorpost_kernels.runtime.machine import threads
from tensorpost_tensors.dims import size, sizes

from ..recutting import Likeness
from ..rows.running import WIDE
from ..runtime.launch import Tasks, ceil_div, round_up
from ..runtime.stand_ins import Layout
from .attention_rows import Share
from .microkernel import MOST_VECTORS, ROW_MULTIPLE, TILE_ROWS

KEYS = 256
WIDTH = MOST_VECTORS * LANES  # of a panel
SCORES_PITCH = KEYS + WIDE + CACHE_LINE  # a row is written in whole vectors from any key on
_BAND_ROWS = 21 * ROW_MULTIPLE  # each band packs the keys anew
FEW_ROWS = 16  # with no more for each head of keys, the blocks of keys may go to different tasks
OPERANDS = ("query", "key", "value", "mask")

_Steps = tuple[Any, ...]


class Strided(NamedTuple):
    """An array, and how far a step along its batch, its heads and its tokens moves in it."""

    data: Pointer
    item: Value
    head: Value
    token: Value

    def at(self, item: Value, head: Value, token: Value) -> Pointer:
        return self.data + (item * self.item + head * self.head + token * self.token)


class _Sizes(NamedTuple):
    """Each of the `groups` heads of keys has `rows`: for each query, one for each of the `share` heads that use it.

    A task is `band` of those rows, and one of the `parts` into which the keys are split.
    """

    groups: Any
    share: Any
    rows: Any
    keys: Any
    head_size: Any
    value_size: Any
    band: Any
    parts: Any

    def place(self, item: Value, group: Value, row: Value) -> tuple[Value, Value, Value]:
        query, member = unravel(row, [self.share])
        return item, group * self.share + member, query


class _Reach(NamedTuple):
    """Of all keys, query `i` sees `i + first` to `i + last`. With fewer in use, that moves if it `follows` them."""

    first: Any
    last: Any
    follows: Any


class Geometry(NamedTuple):
    """All of the kernel's arguments that change with the sizes. For each tensor it has the steps of a `Strided`."""

    cut: _Sizes
    reach: _Reach
    query: _Steps
    key: _Steps
    value: _Steps
    mask: _Steps
    out: _Steps
    lse: _Steps

    def tensors(self, arrays: Sequence[Pointer | None]) -> list[Any]:
        return [None if data is None else Strided(data, *steps) for data, steps in zip(arrays, self[2:], strict=True)]


def _task_scratch(band: int, head_size: int, value_size: int) -> int:
    shares = (band + ROW_MULTIPLE) * Share.pitch(value_size)
    blocks = KEYS * (head_size + round_up(value_size, WIDTH))
    return int(shares + blocks + ROW_MULTIPLE * SCORES_PITCH + band * head_size)


def scratch_bytes(call: Call) -> int:
    """Copies of operands with gaps, the shares of split keys, and each thread's own."""
    (batch, heads, queries, head_size), (_, groups, keys, value_size) = (
        sizes(call.inputs[port].shape) for port in ("query", "value")
    )
    rows = heads // groups * queries
    shares = batch * groups * rows * ceil_div(keys, KEYS) * Share.pitch(value_size) * (rows <= FEW_ROWS)
    own = _task_scratch(min(round_up(rows, TILE_ROWS), _BAND_ROWS), head_size, value_size) + 2048
    return int(sum([size(spec.nbytes) for spec in call.tensors]) + 4 * (shares + threads() * own))


def _steps(layout: Layout | None) -> _Steps:
    """A size of 1 broadcasts."""
    steps = [0, 0, 0, 0]
    if layout:
        dtype, shape, strides, *_ = layout
        for axis in range(-len(shape), -1):
            if shape[axis] > 1:
                steps[axis] = strides[axis] // dtype.itemsize if strides else math.prod(shape[axis + 1 :])
    return tuple(steps[:3])


def plan(call: Call, inputs: Mapping[str, Layout]) -> tuple[Tasks, Geometry]:
    (batch, heads, queries, head_size), (_, groups, keys, value_size) = inputs["query"].shape, inputs["value"].shape
    rows, matrices, wanted, scoring = heads // groups * queries, batch * groups, 4 * threads(), call.attrs["scoring"]
    bands = max(ceil_div(rows, _BAND_ROWS), min(ceil_div(wanted, matrices), rows // ROW_MULTIPLE))
    band = round_up(ceil_div(rows, bands), TILE_ROWS)
    parts = ceil_div(keys, KEYS) if rows <= FEW_ROWS and matrices < wanted else 1
    first, last = scoring.reach(queries, keys)
    work = matrices * (rows + 16) * keys * (head_size + value_size + 32) // 4
    tasks = Tasks(matrices * ceil_div(rows, band) * parts, work, _task_scratch(band, head_size, value_size))
    return tasks, Geometry(
        _Sizes(groups, heads // groups, rows, keys, head_size, value_size, band, parts),
        _Reach(first, last, int(scoring.causal == "bottom_right")),
        *map(_steps, map(inputs.get, OPERANDS)),  # type: ignore[misc]
        out=(queries * heads * value_size, value_size, heads * value_size),
        lse=(heads * queries, queries, 1),
    )


def is_mask_by_key(call: Call) -> bool:
    return "mask" in call.inputs and call.inputs["mask"].shape[-1:] == call.inputs["key"].shape[2:3]


def likeness(calls: Sequence[Call], reads: Wiring, layouts: Sequence[Layout]) -> Likeness:
    tasks, geometry = plan(calls[0], gather(reads, layouts))
    # With split keys, or an operand that has gaps, there are more launches. So those match no tape that can be recut.
    lying = [(layout.dtype, layout.offset, layout.strides and layout.strides[-1]) for layout in layouts]
    key = geometry.cut.head_size, geometry.cut.parts, is_mask_by_key(calls[0]), *lying
    return Likeness((tasks, geometry), key)


def flattened(planned: tuple[Tasks, Geometry]) -> tuple[Tasks, list[int]]:
    tasks, geometry = planned
    return tasks, list(itertools.chain.from_iterable(geometry))


def result_layout(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Layout:
    """Of `lse`, or of `out`, whose heads lie side by side, as the next product wants them."""
    whole = Layout.whole(shape, dtype)
    if len(shape) == 3 or 1 in shape[1:3]:
        return whole
    heads, queries, row = shape[1], shape[2], shape[3] * dtype.itemsize
    return whole.viewed(shape, (queries * heads * row, row, heads * row, dtype.itemsize))
