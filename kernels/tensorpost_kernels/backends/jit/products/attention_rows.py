"""What attention does to one query's row: turning a block's scores into weights, and merging the blocks' shares."""

import math
from typing import Any, NamedTuple

from tensorpost_kernels.codegen import functions
from tensorpost_kernels.codegen.ir import Value, Variable, constant, larger, loop, multiply_add, select
from tensorpost_kernels.codegen.vectors import LANES, Pointer, clear, fold_lanes, masked, vectors

from ..rows.running import WIDE
from ..runtime.launch import round_up


class Share(NamedTuple):
    """`size` weighted sums of values. After their last vector come the top score and the sum of the weights."""

    sums: Pointer
    size: Value

    @staticmethod
    def pitch(size: Any) -> Any:
        return round_up(size, LANES) + LANES

    @property
    def _tail(self) -> Pointer:
        filled: Value = round_up(self.size, LANES)
        return self.sums + filled

    def set_totals(self, top: Value, weight: Value) -> None:
        self._tail[0], self._tail[1] = top, weight

    def clear(self) -> None:
        clear(self.sums, self.size)
        self.set_totals(constant(-math.inf, "float32"), constant(0, "float32"))

    def take(self, other: "Share") -> None:
        tops = self._tail[0], other._tail[0]
        top = larger(*tops)
        mine, theirs = (functions.flushed_exp(each - _origin(top)) for each in tops)
        for index in loop(0, self.size, LANES):
            self.sums.store(index, multiply_add(self.sums.load(index), mine, other.sums.load(index) * theirs))
        self.set_totals(top, multiply_add(self._tail[1], mine, other._tail[1] * theirs))

    def finish(self, out: Pointer | None, lse: Pointer | None) -> None:
        top, weight = self._tail[0], self._tail[1]
        if out is not None:
            factor = select(weight.equals(0), 0, 1 / weight)
            for index, mask in vectors(0, self.size):
                out.store(index, self.sums.load(index) * factor, mask)
        if lse is not None:
            lse[0] = top + functions.log(weight)


def _origin(top: Value) -> Value:
    """What scores are measured from. If all are minus infinity, any finite number gives them no weight."""
    return select(top.equals(-math.inf), 0, top)


class Scores(NamedTuple):
    """A query's products with so many `keys`, of which it sees those from `start` up to `stop`."""

    row: Pointer
    start: Value
    stop: Value
    keys: Value


def weigh(
    scores: Scores, scale: Value, cap: Value | None, mask: Pointer | None, masks_keys: bool, share: Share
) -> None:
    """Turn the products into weights, in place. Unless it `masks_keys`, the mask has one value for all of them."""
    row, hidden = scores.row, constant(-math.inf, "float32", WIDE)
    for index in loop(0, scores.start):
        row[index] = hidden.lane(0)
    running = Variable(hidden)
    for index, lanes in vectors(scores.start, scores.stop, WIDE):
        score = row.load(index, lanes=WIDE) * scale
        score = score if cap is None else functions.tanh(score / cap) * cap
        if mask is not None:
            given = mask.read(index, lanes, WIDE) if masks_keys else mask.read(0, lanes=1).spread(WIDE)
            score = select(given, score, hidden) if mask.dtype == "bool" else score + given
        row.store(index, score := masked(score, lanes, hidden))
        running.value = larger(score, running.value)  # a NaN is passed over here, but reaches the result by its weight
    for index in loop(scores.stop, round_up(scores.keys, WIDE), WIDE):
        row.store(index, hidden)
    top, total = fold_lanes(running.value, larger), Variable(constant(0, "float32", WIDE))
    for index in loop(0, scores.keys, WIDE):
        row.store(index, weight := functions.flushed_exp(row.load(index, lanes=WIDE) - _origin(top)))
        total.value += weight
    share.set_totals(top, fold_lanes(total.value, Value.__add__))
