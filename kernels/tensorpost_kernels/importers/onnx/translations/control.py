"""Branches, and the loops and sequences whose lengths are known at import, which are unrolled."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..builder import Builder
from ..table import translates
from ..values import Refusal, Size, Unknown, Value
from .structure import stacked

Subgraph = Callable[..., list[Any]]
_MOST_TURNS = 1024


@translates("If")
def if_(g: Builder, condition: Value, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Any]:
    if condition.constant is not None:
        return then_branch() if condition.constant.item() else else_branch()
    # Inside another branch, these flags are nodes of that branch, so that neither is there unless it runs.
    flags = [g.emit("reorder", condition) if g.when else condition, ~condition]
    results = []
    for flag, branch in zip(flags, (then_branch, else_branch), strict=True):
        with g.only_if(flag):
            results.append(branch())
    return [_merged(g, flags, pair) for pair in zip(*results, strict=True)]


def _merged(g: Builder, flags: list[Value], pair: tuple[Any, Any]) -> Value:
    first, second = pair
    if not (isinstance(first, Value) and isinstance(second, Value)):
        raise Refusal("a branch that gives a sequence is not supported")
    if first.dtype != second.dtype:
        raise Unknown(f"one branch gives {first.dtype} where the other gives {second.dtype}")
    return g.either(dict(zip(flags, pair, strict=True)))


def _turns(count: object) -> range:
    if not isinstance(count, int):
        raise Refusal("only a loop or sequence whose length is fixed in the file is supported")
    if not 1 <= count <= _MOST_TURNS:
        raise Refusal(f"its length is {count}, but only 1 to {_MOST_TURNS} are supported")
    return range(count)


@translates("Loop")
def loop(g: Builder, count: Value | None, going: Value | None = None, *state: Any, body: Subgraph) -> list[Any]:
    limit = None if count is None else count.entries()[0]
    flag, collected = going or g.constant(True), []
    for turn in itertools.count():
        if turn == limit or (flag.constant is not None and not flag.constant.item()):
            break
        _turns(None if isinstance(limit, Size) or flag.constant is None else turn + 1)
        flag, *results = body(g.constant(turn), flag, *state)
        state = tuple(results[: len(state)])
        collected.append(results[len(state) :])
    _turns(len(collected))
    return [*state, *(stacked(g, parts, 0) for parts in zip(*collected, strict=True))]


@translates("Scan", since=9)
def scan(
    g: Builder,
    *inputs: Value,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Any]:
    def settings(values: Sequence[Any], axes: Sequence[int], directions: Sequence[int]) -> list[Any]:
        return list(itertools.zip_longest(values, axes, directions, fillvalue=0))

    state = list(inputs[:-num_scan_inputs])
    scanned = settings(inputs[-num_scan_inputs:], scan_input_axes, scan_input_directions)
    collected = []
    for turn in _turns(scanned[0][0].shape[scanned[0][1]]):
        results = body(*state, *(x.take(axis, ~turn if backwards else turn) for x, axis, backwards in scanned))
        state = results[: len(state)]
        collected.append(results[len(state) :])
    outputs = settings(list(zip(*collected, strict=True)), scan_output_axes, scan_output_directions)
    return [*state, *(stacked(g, parts[:: -1 if backwards else 1], axis) for parts, axis, backwards in outputs)]


@translates("SequenceConstruct", "SequenceEmpty")
def sequence_construct(g: Builder, *items: Value, dtype: int = 1) -> list[Any]:
    return [list(items)]


@translates("SequenceAt")
def sequence_at(g: Builder, sequence: Sequence[Value], position: Value) -> Any:
    return sequence[position.known("the position").item()]


@translates("SequenceInsert")
def sequence_insert(g: Builder, sequence: Sequence[Value], item: Value, position: Value | None = None) -> list[Any]:
    place = len(sequence) if position is None else position.known("the position").item()
    items = list(sequence)
    return [[*items[:place], item, *items[place:]]]


@translates("SequenceLength")
def sequence_length(g: Builder, sequence: Sequence[Value]) -> Value:
    return g.constant(len(sequence))


@translates("ConcatFromSequence")
def concat_from_sequence(g: Builder, sequence: Sequence[Value], *, axis: int, new_axis: int = 0) -> Any:
    return stacked(g, sequence, axis) if new_axis else g.op("concat", sequence, axis=axis)


@dataclass
class _Pieces(Sequence[Value]):
    """A tensor's pieces, cut as they are asked for. Exporters read some without knowing how many there are."""

    x: Value
    axis: int
    sizes: Value | None
    keepdims: int

    def __len__(self) -> int:
        if self.sizes is not None and self.sizes.rank:
            return len(_turns(self.sizes.shape[0]))
        return len(_turns((self.x.shape[self.axis] - 1) // (self.sizes.entries()[0] if self.sizes else 1) + 1))

    def __iter__(self) -> Iterator[Value]:
        return (self[place] for place in range(len(self)))

    def __getitem__(self, place: Any) -> Any:
        place = place if place >= 0 else range(len(self))[place]
        if self.sizes is None:
            return self.x.take(self.axis, [place] if self.keepdims else place)
        if self.sizes.rank:
            [size], [end] = (x.take(0, place).entries() for x in (self.sizes, self.x.graph.op("cumsum", self.sizes)))
            return self.x.cut(self.axis, end - size, end)
        [size] = self.sizes.entries()
        return self.x.cut(self.axis, place * size, (place + 1) * size)


@translates("SplitToSequence")
def split_to_sequence(g: Builder, x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> Any:
    return [_Pieces(x, axis, split, keepdims)]
