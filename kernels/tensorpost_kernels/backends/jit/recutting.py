"""Tapes for another number of rows, made from one that was recorded, without running the kernel's Python again.

Most kernels of a sequence model treat each row alike. A new length changes only how many rows their one launch has, and
how those are cut into tasks.
"""

import math
from array import array as Words
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tensorpost_kernels.core.binding import Call
from tensorpost_tensors.dims import sizes

from .groups import BUILDERS
from .runtime.launch import crew
from .runtime.stand_ins import Layout
from .runtime.tape import Launch, Tape, aligned


class Rows(NamedTuple):
    """How many a group has, and a key that is equal for groups which differ in nothing else."""

    number: int
    key: Hashable


def rows_in(calls: Sequence[Call], layouts: Sequence[Layout]) -> Rows | None:
    """None if an input that varies neither has the result's rows nor is the same for all of them."""
    row_rank = BUILDERS[calls[0].operator].row_rank
    if row_rank is None or len(shape := sizes(calls[0].results[0].shape)) < row_rank:
        return None
    rank = len(shape) - row_rank
    leading, number = shape[:rank], math.prod(shape[:rank])
    # Kernels choose their method by size, so one tape serves only up to the next power of 2.
    key: list[Hashable] = [rank, shape[rank:], number.bit_length(), *[id(call.attrs) for call in calls]]
    for layout in layouts:
        dtype, own, strides, offset, _, role = layout
        if role == "varying" and strides is None and own[:rank] == leading:
            key += dtype, offset, own[rank:]
        elif role.endswith("constant") or math.prod(own[: len(own) - row_rank]) == 1:
            key.append(layout)
        else:
            return None
    return Rows(number, tuple(key))


def can_be_recut(tape: Tape, rows: Rows) -> bool:
    are_whole = all(result == Layout.whole(result.shape, result.dtype) for result in tape.results)
    return tape.cut is not None and tape.cut.rows == rows.number and are_whole


def recut(model: Tape, rows: int, shapes: Sequence[tuple[int, ...]]) -> Tape:
    """`model` for so many rows, at which its results have these shapes."""
    assert model.cut
    tasks, cut = model.cut.at(rows)
    workers, pitch, scratch = crew(tasks)
    words = model.cut.words[:]
    words[3 : 5 + 2 * len(cut) : 2] = Words("q", [pitch, *cut])
    results = [Layout.whole(shape, old.dtype) for shape, old in zip(shapes, model.results, strict=True)]
    launch = Launch(model.cut.address, tasks.number, tasks.work, workers, words)
    return Tape(results, model.homes, model.derived, results, aligned(4 * scratch), [launch], model.tables)
