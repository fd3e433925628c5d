"""Branches, and the loops and sequences whose lengths are known at import, which are unrolled."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ..builder import Builder
from ..table import translates
from ..values import Refusal, Size, Unknown, Value
from .structure import entries, stacked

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
        raise Refusal("a loop is supported only if its number of turns is fixed in the file")
    if not 1 <= count <= _MOST_TURNS:
        raise Refusal(f"a loop is supported only with 1 to {_MOST_TURNS} turns, but has {count}")
    return range(count)


@translates("Loop")
def loop(g: Builder, count: Value | None, going: Value | None = None, *state: Any, body: Subgraph) -> list[Any]:
    limit = None if count is None else count.entries()[0]
    flag, collected = going or g.constant(True), []
    for turn in itertools.count():
        if turn == limit or (going and flag.constant is not None and not flag.constant.item()):
            break
        _turns(None if isinstance(limit, Size) or (going and flag.constant is None) else turn + 1)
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
def sequence_at(g: Builder, sequence: list[Value], position: Value) -> Any:
    return sequence[position.known("the position").item()]


@translates("SequenceInsert")
def sequence_insert(g: Builder, sequence: list[Value], item: Value, position: Value | None = None) -> list[Any]:
    place = len(sequence) if position is None else position.known("the position").item()
    return [[*sequence[:place], item, *sequence[place:]]]


@translates("SequenceLength")
def sequence_length(g: Builder, sequence: list[Value]) -> Value:
    return g.constant(len(sequence))


@translates("ConcatFromSequence")
def concat_from_sequence(g: Builder, sequence: list[Value], *, axis: int, new_axis: int = 0) -> Any:
    return stacked(g, sequence, axis) if new_axis else g.op("concat", sequence, axis=axis)


@translates("SplitToSequence")
def split_to_sequence(g: Builder, x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Any]:
    if split is not None and split.rank == 1:
        bounds = [0, *itertools.accumulate(entries(split))]
    else:
        step = 1 if split is None else split.known("the size of the pieces").item()
        bounds = [step * turn for turn in range(len(_turns(-(-int(x.shape[axis]) // step))) + 1)]
    pieces = [x.cut(axis, start, end) for start, end in itertools.pairwise(bounds)]
    return [pieces if keepdims or split is not None else [piece.squeeze(axis) for piece in pieces]]
