"""NumPy's basic indexing, as calls of operators. The rank is not known, so axes after `...` count from the end."""

import operator
from collections.abc import Iterator
from types import EllipsisType
from typing import Any, SupportsIndex

Index = SupportsIndex | slice | EllipsisType | None

_PAST_ANY_END = 2**62


def indexing_calls(key: tuple[Index, ...]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The operators, with their attributes, that together give `x[key]`."""
    if sum(part is ... for part in key) > 1:
        raise TypeError("an index can have only one `...`.")
    parts = _by_axis([part for part in key if part is not None])
    cuts = {axis: part if isinstance(part, slice) else _one_element(part) for axis, part in parts.items()}
    # Reversing first, and then cutting forward, keeps Python's meaning for a start that lies before the axis.
    backward = {axis: _mirrored(cut) for axis, cut in cuts.items() if cut.step is not None and cut.step < 0}
    yield from _cut(dict.fromkeys(backward, slice(-1, -_PAST_ANY_END, -1)))
    yield from _cut({axis: cut for axis, cut in (cuts | backward).items() if not _is_whole(cut)})
    if dropped := [axis for axis, part in parts.items() if not isinstance(part, slice)]:
        yield "tensorpost.drop_axes", {"axes": dropped}
    result = _by_axis([part for part in key if part is None or part is ... or isinstance(part, slice)])
    if added := [axis for axis, part in result.items() if part is None]:
        yield "tensorpost.unsqueeze", {"axes": added}


def _by_axis(parts: list[Index]) -> dict[int, Index]:
    gap = next((place for place, part in enumerate(parts) if part is ...), len(parts))
    return {place - len(parts) * (place > gap): part for place, part in enumerate(parts) if place != gap}


def _one_element(part: object) -> slice:
    if isinstance(part, bool) or not isinstance(part, SupportsIndex) or getattr(part, "shape", None):
        raise TypeError(f"expected an integer, a slice, None or `...`, but got {part!r}. Use ops.gather.")
    return slice(index := operator.index(part), index + 1 or None)


def _mirrored(cut: slice) -> slice:
    start, stop = (None if bound is None else ~operator.index(bound) for bound in (cut.start, cut.stop))
    return slice(start, stop, -cut.step)


def _is_whole(cut: slice) -> bool:
    return cut.start is None and cut.stop is None and cut.step in (None, 1)


def _cut(cuts: dict[int, slice]) -> Iterator[tuple[str, dict[str, Any]]]:
    starts = [0 if cut.start is None else cut.start for cut in cuts.values()]
    ends = [_PAST_ANY_END if cut.stop is None else cut.stop for cut in cuts.values()]
    strides = [1 if cut.step is None else cut.step for cut in cuts.values()]
    if cuts:
        yield "tensorpost.strided_slice", {"axes": list(cuts), "starts": starts, "ends": ends, "strides": strides}
