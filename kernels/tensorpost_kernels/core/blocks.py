"""Working through large arrays a block at a time, so that a long formula stays in the cache and can be cancelled."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tensorpost_tensors.dtypes import Array

from ..runtime.jobs import checkpoint

_ELEMENTS = 16_000  # of float64, which is just under the size from which malloc asks the system for fresh pages


def blocks(shape: Sequence[int], weight: int = 1) -> Iterator[tuple[Any, ...]]:
    """Indices that cover an array in order. Each element counts as `weight` elements."""
    axis = next((at for at in range(len(shape)) if math.prod(shape[at + 1 :]) * weight <= _ELEMENTS), len(shape) - 1)
    step = max(_ELEMENTS // max(math.prod(shape[axis + 1 :]) * weight, 1), 1)
    for outer in np.ndindex(*shape[:axis]):
        for start in range(0, shape[axis], step):
            checkpoint()
            yield (*outer, slice(start, start + step))


def blockwise(formula: Callable[..., Sequence[Any]], *operands: Any) -> list[Array]:
    """`formula(*operands)`, for an elementwise formula that gives several arrays."""
    shape = np.broadcast(*operands).shape
    if math.prod(shape) <= _ELEMENTS:
        return [np.asarray(part) for part in formula(*operands)]
    spread = [np.broadcast_to(operand, shape) if np.ndim(operand) else operand for operand in operands]
    return _collected(shape, 1, lambda at: formula(*(each[at] if np.ndim(each) else each for each in spread)))


def rowwise(formula: Callable[[Array], Sequence[Any]], rows: Array) -> list[Array]:
    """`formula(rows)`, for a formula that gives several figures for each row along the last axis."""
    if rows.size <= _ELEMENTS or rows.ndim < 2:
        return [np.asarray(part) for part in formula(rows)]
    return _collected(rows.shape[:-1], -(-rows.shape[-1] // 4), lambda at: formula(rows[at]))


def _collected(shape: Sequence[int], weight: int, compute: Callable[[Any], Sequence[Any]]) -> list[Array]:
    results: list[Array] = []
    for index in blocks(shape, weight):
        parts = compute(index)
        results = results or [np.empty(shape, np.asarray(part).dtype) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result[index] = part
    return results
