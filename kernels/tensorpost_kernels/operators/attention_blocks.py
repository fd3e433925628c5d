"""Attention's attributes, and its steps on one block of queries at a time, so that the scores are never all held."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import InvalidRequest

from ..core.attributes import Ints
from ..runtime.jobs import checkpoint
from .types import wide

_MOST_SCORES = 2**17


@dataclass(frozen=True)
class Scoring:
    """The attributes that say how a query scores a key, and which keys it sees."""

    scale: float | None = None
    causal: Literal["none", "top_left", "bottom_right"] = "none"
    softcap: float = 0.0
    window: Ints = (-1, -1)

    def factor(self, head_size: int) -> float:
        return 1 / math.sqrt(max(head_size, 1)) if self.scale is None else self.scale

    def reach(self, queries: int, keys: int) -> tuple[int, int]:
        """Query `i` sees the keys from `i + first` to `i + last`, where there are that many keys in all."""
        offset = keys - queries if self.causal == "bottom_right" else 0
        left, right = (min(side, queries + keys) if side >= 0 else queries + keys for side in self.window)
        return offset - left, offset + (right if self.causal == "none" else 0)


class Block(NamedTuple):
    """Some queries of one head, in float64. `rows` indexes the queries and `columns` the keys and values."""

    rows: tuple[int, int, slice]
    columns: tuple[int, int, slice]
    query: Array
    key: Array
    value: Array
    capped: Array  # the scores before the mask
    weights: Array
    lse: Array


def require_key_lengths(key_lengths: Array, keys: int) -> None:
    if (strays := key_lengths[(key_lengths < 0) | (key_lengths > np.uint64(keys))]).size:
        detail = f"key_lengths holds {strays[0]}, but each must be from 0 to the number of keys, {keys}."
        raise InvalidRequest(detail, "inputs.key_lengths", code="invalid_data")


def blocks(
    query: Array, key: Array, value: Array, mask: Array | None, key_lengths: Array | None, scoring: Scoring
) -> Iterator[Block]:
    (batch, heads, queries, head_size), (_, groups, keys, _) = query.shape, key.shape
    if key_lengths is not None:
        require_key_lengths(key_lengths, keys)
    masks = None if mask is None else np.broadcast_to(mask, (batch, heads, queries, keys))
    # A block is small beside the tensors, so that their sizes bound the memory.
    step = max(min(_MOST_SCORES, (query.size + key.size + value.size) // 4) // max(keys, 1), 1)
    for item in range(batch if heads and queries else 0):
        length = keys if key_lengths is None else int(key_lengths[item])
        first, last = scoring.reach(queries, length)
        for head in range(heads):
            columns = (item, head // (heads // groups), slice(length))
            head_key, head_value = wide(key[columns]), wide(value[columns])
            for start in range(0, queries, step):
                checkpoint()
                rows = (item, head, slice(start, start + step))
                some = wide(query[rows])
                capped = (some @ head_key.T) * scoring.factor(head_size)
                if scoring.softcap:
                    capped = scoring.softcap * np.tanh(capped / scoring.softcap)
                scores = _masked(
                    capped, None if masks is None else masks[rows][:, :length], start + first, start + last
                )
                yield Block(rows, columns, some, head_key, head_value, capped, *_softmax(scores))


def head_bias(
    mask: Array | None, key_lengths: Array | None, scoring: Scoring, shape: tuple[int, ...], item: int, head: int
) -> Array:
    """What one head adds to its scores, which have `shape` for all heads: minus infinity where a key is hidden."""
    length = shape[3] if key_lengths is None else int(key_lengths[item])
    own = None if mask is None else np.broadcast_to(mask, shape)[item, head]
    bias = _masked(np.zeros(shape[2:]), own, *scoring.reach(shape[2], length))
    bias[:, length:] = -np.inf
    return bias


def _masked(scores: Array, mask: Array | None, first: int, last: int) -> Array:
    """Row `i` keeps the columns from `i + first` to `i + last`."""
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + wide(mask)
    rows, columns = scores.shape
    if first + rows > 1 or last < columns - 1:
        row, column = np.ogrid[:rows, :columns]
        scores = np.where((column >= row + first) & (column <= row + last), scores, -np.inf)
    return scores


def _softmax(scores: Array) -> tuple[Array, Array]:
    """The weights and each row's log-sum-exp. A row that sees no key has no weight."""
    top = scores.max(1, keepdims=True, initial=-np.inf)
    top[top == -np.inf] = 0
    weights = np.exp(scores - top)
    sums = weights.sum(1, keepdims=True)
    weights /= np.where(sums == 0, 1, sums)
    return weights, (top + np.log(sums))[:, 0]
