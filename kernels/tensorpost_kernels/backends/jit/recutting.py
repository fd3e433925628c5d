"""Tapes for another size, made from one that was recorded, without running the kernel's Python again.

Most kernels of a sequence model are one launch. A new length changes only its first few arguments, such as the number
of rows, and how it is cut into tasks.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.wiring import Wiring
from tensorpost_tensors.dims import Spec

from .runtime.launch import crew
from .runtime.stand_ins import CONSTANT_ROLES, Layout
from .runtime.tape import WORK_BETWEEN_CHECKPOINTS, Tape

# Kernels have other methods for very few rows and for large results. So one tape serves from several rows to many
# elements, and beyond that up to the next power of 2.
_SEVERAL_ROWS, _MANY_ELEMENTS = 4, 2**20


class Likeness(NamedTuple):
    """A group's size as its kernel's `Cut` takes it, and a key that is equal for groups which differ only in that."""

    size: object
    key: Hashable


Liken = Callable[[Sequence[Call], Wiring, Sequence[Layout]], Likeness | None]
"""It gets a group's calls, where each input of the first is among the group's inputs, and how those lie."""


def by_rows(row_rank: int) -> Liken:
    """For a kernel whose size is its number of rows. So many of its result's last axes make up a row."""
    return partial(_by_rows, row_rank)


def _by_rows(row_rank: int, calls: Sequence[Call], _: Wiring, layouts: Sequence[Layout]) -> Likeness | None:
    """None if an input that varies neither has the result's rows nor is the same for all of them."""
    shape: Any = calls[0].results[0].shape
    if (rank := len(shape) - row_rank) < 0:
        return None
    rows = math.prod(leading := shape[:rank])
    # A constant that has all rows at one size can be repeated at another, but only along axes of size 1.
    key: list[Hashable] = [tuple([dim == 1 for dim in leading]), shape[rank:]]
    key += min(rows, _SEVERAL_ROWS), (math.prod(shape) // _MANY_ELEMENTS).bit_length()
    for layout in layouts:
        if layout.role in CONSTANT_ROLES:
            key.append(layout)
        elif layout.role == "varying" and layout.strides is None and layout.shape[:rank] == leading:
            key += layout.dtype, layout.offset, layout.shape[rank:]
        elif math.prod(layout.shape[: len(layout.shape) - row_rank]) == 1:
            key.append(layout)
        else:
            return None
    return Likeness(rows, tuple(key))


def can_be_recut(tape: Tape, size: object) -> bool:
    cut = tape.cut
    return bool(cut and cut.size == size and all(each == cut.lay(each.shape, each.dtype) for each in tape.results))


def recut(model: Tape, size: object, gives: Sequence[Spec]) -> Tape | None:
    """`model` at a size at which it gives these. None if that is too much work for one launch."""
    assert model.cut
    _, at, lay = model.cut
    tasks, numbers = at(size)
    if tasks.work > WORK_BETWEEN_CHECKPOINTS:
        return None
    workers, pitch, scratch = crew(tasks)
    results = [lay(spec.shape, model.results[number].dtype) for number, spec in enumerate(gives)]
    return model.relaunched(tasks.number, tasks.work, workers, (pitch, *numbers), results, 4 * scratch)
