"""`attention` as one kernel, which holds the scores of only a few queries and a block of keys at a time.

Each block of keys gives a query a *share*: the values weighted by `exp(score - top)`, the top score, and the sum of the
weights. Shares are merged in the order of their blocks. Blocks always start at multiples of their size, and a hidden
key adds an exact zero. So a query's bits depend neither on other queries, nor on padding, nor on how tasks are cut.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorpost_kernels.codegen.ir import Value, larger, loop, pieces, select, smaller, unravel, when
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES, Pointer, copy_rows
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.attention import attention
from tensorpost_kernels.operators.attention_blocks import require_key_lengths
from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import INTEGERS, Array

from ..backend import SINGLES, is_empty, too_small
from ..groups import call_kernel
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div, round_up
from ..runtime.stand_ins import layout_of
from ..runtime.tape import empty, suits_other_sizes
from .attention_plan import (
    FEW_ROWS,
    KEYS,
    OPERANDS,
    SCORES_PITCH,
    WIDTH,
    Geometry,
    Strided,
    flattened,
    is_mask_by_key,
    likeness,
    plan,
    result_layout,
    scratch_bytes,
)
from .attention_rows import Scores, Share, weigh
from .microkernel import ROW_MULTIPLE, Block, Panel, Rows, multiply_block
from .panels import pack_columns, pack_rows


def _without_gaps(array: Array) -> Array:
    """It is copied only if its last axis has gaps."""
    return contiguous(array) if array.ndim and array.strides[-1] != array.itemsize else array


@call_kernel(
    attention,
    dtypes=(*SINGLES, *INTEGERS, "bool"),
    declines=is_empty,
    declines_auto=too_small,
    checks={"key_lengths": lambda call, lengths: require_key_lengths(lengths, size(call.inputs["key"].shape[2]))},
    scratch=scratch_bytes,
    likeness=likeness,
)
def _build(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    operands = {port: _without_gaps(inputs[port]) for port in OPERANDS if port in inputs}
    tasks, geometry = plan(call, {port: layout_of(array) for port, array in operands.items()})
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
    arrays = (*map(operands.get, OPERANDS), *results)
    _attend(tasks, geometry, arrays, lengths, factors, shares, masks_keys=is_mask_by_key(call))
    suits_other_sizes((tasks, geometry), flattened, result_layout)
    if shares is not None:
        _merge(Tasks(matrices, shares.size), geometry, shares, arrays)
    return outputs


@NativeKernel
def _attend(
    task: Task,
    geometry: Geometry,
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
    values = keys + KEYS * head_size
    scores = values + KEYS * round_up(value_size, WIDTH)
    fresh = scores + ROW_MULTIPLE * SCORES_PITCH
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
    own = (0, length) if shares is None else (part * KEYS, larger(smaller((part + 1) * KEYS, length), part * KEYS))
    low, high = seen(row_count * 0, row_count - 1, *own)
    for block, count in pieces(select(low < high, low // KEYS * KEYS, high), high, KEYS):
        key_rows, value_rows = key.at(item, group, block), value.at(item, group, block)
        for first, columns in pieces(0, count, WIDTH):
            pack_columns(keys + first * head_size, WIDTH, key_rows + first * key.token, key.token, head_size, columns)
            with when(cut.rows <= FEW_ROWS):  # then a long cache comes from main memory, and is read only once
                for ahead in loop(first, first + columns):
                    _prefetch(value_rows + ahead * value.token, value_size)
                    _prefetch(key_rows + (ahead + KEYS) * key.token, head_size)
        for first, columns in pieces(0, value_size, WIDTH):
            pack_rows(values + first * KEYS, WIDTH, value_rows + first, value.token, count, columns)
        for upper, height in pieces(0, row_count, ROW_MULTIPLE):
            begin, end = seen(upper, upper + height - 1, block, block + count)
            with when(begin < end):
                used = end - block
                left = _Matrix(queries + upper * head_size, head_size)
                _multiply(left, height, head_size, keys, head_size, used, _Matrix(scores, SCORES_PITCH))
                for row in loop(height):
                    with when(block <= low):
                        prefetch(top + upper + row)
                    line = None if mask is None else mask.at(*cut.place(item, group, top + upper + row))
                    line = line + block if line is not None and masks_keys else line
                    span = [edge - block for edge in seen(upper + row, upper + row, block, end)]
                    found = Scores(scores + row * SCORES_PITCH, span[0], span[1], used)
                    weigh(found, *factors, line, masks_keys, Share(fresh + row * pitch, value_size))
                weights = _Matrix(scores, SCORES_PITCH)
                _multiply(weights, height, used, values, KEYS, value_size, _Matrix(fresh, pitch))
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
    for first, width in pieces(0, columns, WIDTH):
        panel, sums = Panel(panels + first * depth, WIDTH), _Matrix(out.start + first, out.pitch)
        multiply_block(Block(Rows(left.row, rows, sums.row), terms, panel), ceil_div(width, LANES))


@NativeKernel
def _merge(task: Task, geometry: Geometry, shares: Pointer, arrays: tuple[Pointer | None, ...]) -> None:
    cut, results = geometry.cut, geometry.tensors(arrays)[-2:]
    item, group = unravel(task.number, [cut.groups])

    def share(part: Any, row: Value) -> Share:
        number = (task.number * cut.parts + part) * cut.rows + row
        return Share(shares + number * Share.pitch(cut.value_size), cut.value_size)

    for row in loop(cut.rows):
        for part in loop(1, cut.parts):
            share(0, row).take(share(part, row))
        _finish(share(0, row), results, cut.place(item, group, row))


def _finish(share: Share, results: Sequence[Strided | None], place: tuple[Value, Value, Value]) -> None:
    share.finish(*(None if result is None else result.at(*place) for result in results))
