"""`attention` as one kernel, which holds the scores of only a few queries and a block of keys at a time.

Each block of keys gives a query a *share*: the values weighted by `exp(score - top)`, the top score, and the sum of the
weights. Shares are merged in the order of their blocks. Blocks always start at multiples of their size, and a hidden
key adds an exact zero. So a query's bits depend neither on other queries, nor on padding, nor on how tasks are cut.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorpost_kernels.codegen.ir import Value, larger, loop, pieces, select, smaller, unravel, when
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES, Pointer, copy_rows
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.wiring import Wiring, gather
from tensorpost_kernels.operators.attention import attention
from tensorpost_kernels.operators.attention_blocks import require_key_lengths
from tensorpost_kernels.runtime.machine import threads
from tensorpost_tensors.dims import size, sizes
from tensorpost_tensors.dtypes import INTEGERS, Array

from ..backend import SINGLES, is_empty, too_small
from ..groups import call_kernel
from ..recutting import Likeness
from ..rows.running import WIDE
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div, round_up
from ..runtime.stand_ins import Layout, layout_of
from ..runtime.tape import empty, suits_other_sizes
from .attention_rows import Scores, Share, weigh
from .microkernel import MOST_VECTORS, ROW_MULTIPLE, TILE_ROWS, Block, Panel, Rows, multiply_block
from .panels import pack_columns, pack_rows

_KEYS = 256
_WIDTH = MOST_VECTORS * LANES  # of a panel
_SCORES_PITCH = _KEYS + WIDE + CACHE_LINE  # a row is written in whole vectors from any key on
_BAND_ROWS = 21 * ROW_MULTIPLE  # each band packs the keys anew
_FEW_ROWS = 16  # with no more for each head of keys, the blocks of keys may go to different tasks
_OPERANDS = ("query", "key", "value", "mask")

_Steps = tuple[Any, ...]


class _Tensor(NamedTuple):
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


class _Geometry(NamedTuple):
    """All of the kernel's arguments that change with the sizes. For each tensor it has the steps of a `_Tensor`."""

    cut: _Sizes
    reach: _Reach
    query: _Steps
    key: _Steps
    value: _Steps
    mask: _Steps
    out: _Steps
    lse: _Steps

    def tensors(self, arrays: Sequence[Pointer | None]) -> list[Any]:
        return [None if data is None else _Tensor(data, *steps) for data, steps in zip(arrays, self[2:], strict=True)]


def _task_scratch(band: int, head_size: int, value_size: int) -> int:
    shares = (band + ROW_MULTIPLE) * Share.pitch(value_size)
    blocks = _KEYS * (head_size + round_up(value_size, _WIDTH))
    return int(shares + blocks + ROW_MULTIPLE * _SCORES_PITCH + band * head_size)


def _scratch(call: Call) -> int:
    """Copies of operands with gaps, the shares of split keys, and each thread's own."""
    (batch, heads, queries, head_size), (_, groups, keys, value_size) = (
        sizes(call.inputs[port].shape) for port in ("query", "value")
    )
    rows = heads // groups * queries
    shares = batch * groups * rows * ceil_div(keys, _KEYS) * Share.pitch(value_size) * (rows <= _FEW_ROWS)
    own = _task_scratch(min(round_up(rows, TILE_ROWS), _BAND_ROWS), head_size, value_size) + 2048
    return int(sum([size(spec.nbytes) for spec in call.tensors]) + 4 * (shares + threads() * own))


def _has_gaps(layout: Layout) -> bool:
    """Whether its last axis has, and so it must be copied."""
    return layout.strides is not None and layout.strides[-1] != layout.dtype.itemsize


def _steps(layout: Layout | None) -> _Steps:
    """A size of 1 broadcasts."""
    steps = [0, 0, 0, 0]
    if layout:
        dtype, shape, strides, *_ = layout
        for axis in range(-len(shape), -1):
            if shape[axis] > 1:
                steps[axis] = strides[axis] // dtype.itemsize if strides else math.prod(shape[axis + 1 :])
    return tuple(steps[:3])


def _plan(call: Call, inputs: Mapping[str, Layout]) -> tuple[Tasks, _Geometry]:
    (batch, heads, queries, head_size), (_, groups, keys, value_size) = inputs["query"].shape, inputs["value"].shape
    rows, matrices, wanted, scoring = heads // groups * queries, batch * groups, 4 * threads(), call.attrs["scoring"]
    bands = max(ceil_div(rows, _BAND_ROWS), min(ceil_div(wanted, matrices), rows // ROW_MULTIPLE))
    band = round_up(ceil_div(rows, bands), TILE_ROWS)
    parts = ceil_div(keys, _KEYS) if rows <= _FEW_ROWS and matrices < wanted else 1
    first, last = scoring.reach(queries, keys)
    work = matrices * (rows + 16) * keys * (head_size + value_size + 32) // 4
    tasks = Tasks(matrices * ceil_div(rows, band) * parts, work, _task_scratch(band, head_size, value_size))
    return tasks, _Geometry(
        _Sizes(groups, heads // groups, rows, keys, head_size, value_size, band, parts),
        _Reach(first, last, int(scoring.causal == "bottom_right")),
        *map(_steps, map(inputs.get, _OPERANDS)),  # type: ignore[misc]
        out=(queries * heads * value_size, value_size, heads * value_size),
        lse=(heads * queries, queries, 1),
    )


def _masks_keys(call: Call) -> bool:
    return "mask" in call.inputs and call.inputs["mask"].shape[-1:] == call.inputs["key"].shape[2:3]


def _likeness(calls: Sequence[Call], reads: Wiring, layouts: Sequence[Layout]) -> Likeness:
    tasks, geometry = _plan(calls[0], gather(reads, layouts))
    lying = [(layout.dtype, layout.offset, layout.strides and layout.strides[-1]) for layout in layouts]
    key = geometry.cut.head_size, geometry.cut.parts, _masks_keys(calls[0]), *lying
    return Likeness((tasks, geometry), key)


def _recut(plan: tuple[Tasks, _Geometry]) -> tuple[Tasks, list[int]]:
    return plan[0], list(itertools.chain.from_iterable(plan[1]))


def _laid(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Layout:
    """Of `lse`, or of `out`, whose heads lie side by side, as the next product wants them."""
    whole = Layout.whole(shape, dtype)
    if len(shape) == 3 or 1 in shape[1:3]:
        return whole
    _, heads, queries, row = *shape[:3], shape[3] * dtype.itemsize
    return whole.viewed(shape, (queries * heads * row, row, heads * row, dtype.itemsize))


@call_kernel(
    attention,
    dtypes=(*SINGLES, *INTEGERS, "bool"),
    declines=is_empty,
    declines_auto=too_small,
    checks={"key_lengths": lambda call, lengths: require_key_lengths(lengths, size(call.inputs["key"].shape[2]))},
    scratch=_scratch,
    likeness=_likeness,
)
def _build(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    given = {port: inputs[port] for port in _OPERANDS if port in inputs}
    operands = {port: contiguous(array) if _has_gaps(layout_of(array)) else array for port, array in given.items()}
    tasks, geometry = _plan(call, {port: layout_of(array) for port, array in operands.items()})
    (batch, heads, queries, _), cut, scoring = operands["query"].shape, geometry.cut, call.attrs["scoring"]
    outputs: dict[str, Array] = {}
    if "out" in call.outputs:
        outputs["out"] = empty((batch, queries, heads, cut.value_size), call.outputs["out"].dtype).swapaxes(1, 2)
    if "lse" in call.outputs:
        outputs["lse"] = empty((batch, heads, queries))
    lengths = contiguous(inputs["key_lengths"], "int64") if "key_lengths" in inputs else None
    matrices, results = batch * cut.groups, (outputs.get("out"), outputs.get("lse"))
    shares = empty((matrices, cut.parts, cut.rows, Share.pitch(cut.value_size))) if cut.parts > 1 else None
    factors = float(scoring.factor(cut.head_size)), float(scoring.softcap) or None
    arrays = (*map(operands.get, _OPERANDS), *results)
    _attend(tasks, geometry, arrays, lengths, factors, shares, masks_keys=_masks_keys(call))
    suits_other_sizes((tasks, geometry), _recut, _laid)
    if shares is not None:
        _merge(Tasks(matrices, shares.size), geometry, shares, arrays)
    return outputs


@NativeKernel
def _attend(
    task: Task,
    geometry: _Geometry,
    arrays: tuple[Pointer | None, ...],
    lengths: Pointer | None,
    factors: tuple[Value, Value | None],
    shares: Pointer | None,
    *,
    masks_keys: bool,
) -> None:
    query, key, value, mask, *results = geometry.tensors(arrays)
    cut, reach = geometry.cut, geometry.reach
    head_size, value_size = cut.head_size, cut.value_size
    item, group, band, part = unravel(task.number, [cut.groups, ceil_div(cut.rows, cut.band), cut.parts])
    top, pitch = band * cut.band, Share.pitch(value_size)
    row_count = smaller(cut.rows - top, cut.band)
    keys = task.scratch
    values = keys + _KEYS * head_size
    scores = values + _KEYS * round_up(value_size, _WIDTH)
    fresh = scores + ROW_MULTIPLE * _SCORES_PITCH
    merged = fresh + ROW_MULTIPLE * pitch
    queries = merged + cut.band * pitch
    if shares is not None:
        merged = shares + task.number * cut.rows * pitch
    # A length that is out of range is refused afterwards, and must do no harm till then.
    length = cut.keys if lengths is None else smaller(larger(lengths[item], 0), cut.keys)
    shift = (length - cut.keys) * reach.follows

    def seen(first_row: Value, last_row: Value, start: Any, stop: Any) -> tuple[Value, Value]:
        """The keys within a range that any of these rows of the band sees."""
        low = smaller(larger((top + first_row) // cut.share + shift + reach.first, start), stop)
        return low, larger(smaller((top + last_row) // cut.share + shift + reach.last + 1, stop), low)

    def prefetch(row: Value) -> None:
        """A row's result, and its share of what the task for the next head will read. Tokens may lie far apart."""
        lines = [
            (query.at(*cut.place(item, group + 1, row)), head_size),
            (key.at(item, group + 1, row), head_size),
            (value.at(item, group + 1, row), value_size),
        ]
        if results[0] is not None:
            lines.append((results[0].at(*cut.place(item, group, row)), value_size))
        for start, count in lines:
            _prefetch(start, count)

    for row in loop(row_count):
        copy_rows(queries + row * head_size, 0, query.at(*cut.place(item, group, top + row)), 0, 1, head_size)
        Share(merged + row * pitch, value_size).clear()
    own = (0, length) if shares is None else (part * _KEYS, larger(smaller((part + 1) * _KEYS, length), part * _KEYS))
    low, high = seen(row_count * 0, row_count - 1, *own)
    for block, count in pieces(select(low < high, low // _KEYS * _KEYS, high), high, _KEYS):
        key_rows, value_rows = key.at(item, group, block), value.at(item, group, block)
        for first, columns in pieces(0, count, _WIDTH):
            pack_columns(keys + first * head_size, _WIDTH, key_rows + first * key.token, key.token, head_size, columns)
            with when(cut.rows <= _FEW_ROWS):  # then a long cache comes from main memory, and is read only once
                for ahead in loop(first, first + columns):
                    _prefetch(value_rows + ahead * value.token, value_size)
                    _prefetch(key_rows + (ahead + _KEYS) * key.token, head_size)
        for first, columns in pieces(0, value_size, _WIDTH):
            pack_rows(values + first * _KEYS, _WIDTH, value_rows + first, value.token, count, columns)
        for upper, height in pieces(0, row_count, ROW_MULTIPLE):
            begin, end = seen(upper, upper + height - 1, block, block + count)
            with when(begin < end):
                used = end - block
                left = _Matrix(queries + upper * head_size, head_size)
                _multiply(left, height, head_size, keys, head_size, used, _Matrix(scores, _SCORES_PITCH))
                for row in loop(height):
                    with when(block <= low):
                        prefetch(top + upper + row)
                    line = None if mask is None else mask.at(*cut.place(item, group, top + upper + row))
                    line = line + block if line is not None and masks_keys else line
                    span = [edge - block for edge in seen(upper + row, upper + row, block, end)]
                    found = Scores(scores + row * _SCORES_PITCH, span[0], span[1], used)
                    weigh(found, *factors, line, masks_keys, Share(fresh + row * pitch, value_size))
                weights = _Matrix(scores, _SCORES_PITCH)
                _multiply(weights, height, used, values, _KEYS, value_size, _Matrix(fresh, pitch))
                for row in loop(height):
                    Share(merged + (upper + row) * pitch, value_size).take(Share(fresh + row * pitch, value_size))
    if shares is None:
        for row in loop(row_count):
            _finish(Share(merged + row * pitch, value_size), results, cut.place(item, group, top + row))


def _prefetch(start: Pointer, count: Value) -> None:
    for at in loop(0, count, CACHE_LINE):
        start.prefetch(at)


class _Matrix(NamedTuple):
    start: Pointer
    pitch: Any

    def row(self, number: Value) -> Pointer:
        offset: Value = number * self.pitch
        return self.start + offset


def _multiply(
    left: _Matrix, rows: Value, terms: Value, panels: Pointer, depth: Any, columns: Value, out: _Matrix
) -> None:
    """Each of the `panels` has room for `depth` terms."""
    for first, width in pieces(0, columns, _WIDTH):
        panel, sums = Panel(panels + first * depth, _WIDTH), _Matrix(out.start + first, out.pitch)
        multiply_block(Block(Rows(left.row, rows, sums.row), terms, panel), ceil_div(width, LANES))


@NativeKernel
def _merge(task: Task, geometry: _Geometry, shares: Pointer, arrays: tuple[Pointer | None, ...]) -> None:
    cut, results = geometry.cut, geometry.tensors(arrays)[-2:]
    item, group = unravel(task.number, [cut.groups])

    def share(part: Any, row: Value) -> Share:
        number = (task.number * cut.parts + part) * cut.rows + row
        return Share(shares + number * Share.pitch(cut.value_size), cut.value_size)

    for row in loop(cut.rows):
        for part in loop(1, cut.parts):
            share(0, row).take(share(part, row))
        _finish(share(0, row), results, cut.place(item, group, row))


def _finish(share: Share, results: Sequence[_Tensor | None], place: tuple[Value, Value, Value]) -> None:
    share.finish(*(None if result is None else result.at(*place) for result in results))
