"""Working through a long graph in which most steps repeat others, at the price of the different ones alone.

A model of a thousand nodes has a few dozen different calls, and a new size changes only some of those.
"""

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from tensorpost_tensors.errors import TensorpostError

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
Picker = Callable[[Sequence[Any]], tuple[Any, ...]]


class Shared(Generic[K, V]):
    """Gives one object for equal keys for as long as anyone holds it. It keeps nothing alive, so it needs no bound."""

    def __init__(self) -> None:
        self._alive: weakref.WeakValueDictionary[K, V] = weakref.WeakValueDictionary()

    def get(self, key: K, make: Callable[[K], V]) -> V:
        if (value := self._alive.get(key)) is None:
            value = self._alive[key] = make(key)
        return value


@lru_cache(maxsize=4096)
def token(value: Hashable) -> object:
    """Stands for a value in a key that has one for each node, and is quicker to hash. No other value gets it."""
    return object()


def picker(indexes: Sequence[int]) -> Picker:
    """The function that takes these items from a list."""
    return itemgetter(*indexes) if len(indexes) > 1 else lambda items: tuple([items[index] for index in indexes])


class Outcome(Protocol):
    @property
    def results(self) -> Sequence[Hashable]: ...


T = TypeVar("T", bound=Outcome)


class _Pattern(NamedTuple):
    """Which items were equal in a pass. Equal ones share a number, and `steps` are the different steps over those."""

    numbers: list[int]
    firsts: Picker
    given: Picker
    steps: list[tuple[Picker, list[int]]]
    all_items: Picker
    all_outcomes: Picker


class _Outcomes(dict[K, V]):
    def __init__(self, before: Mapping[K, V], make: Callable[[K], V]) -> None:
        self._before, self._make = before, make

    def __missing__(self, key: K) -> V:
        value = self[key] = self._before.get(key) or self._make(key)
        return value


class Repeats(Generic[T]):
    """Passes over steps that each read some items of a list, and add their outcome's results to it.

    A step's outcome is made from the items that it reads, unless this pass or the one before has met the same.

    A pass guesses that the items which were equal before are equal again, and so takes only the different steps. If
    that proves wrong, it takes them all, and guesses more carefully from then on.
    """

    def __init__(self, reads: Sequence[Sequence[int]], make: Callable[[tuple[Any, ...]], T]) -> None:
        self._reads, self._make = reads, make
        self._pattern: _Pattern | None = None
        self._latest: Mapping[tuple[Any, ...], T] = {}

    def run(self, given: list[Any], found: list[T]) -> Sequence[Any]:
        """All items. `found` gets each step's outcome, so after an error its length is the number of that step."""
        outcomes = _Outcomes(self._latest, self._make)
        items = self._pass(given, outcomes, found)
        self._latest = dict(outcomes)
        return items

    def _pass(self, given: list[Any], outcomes: Mapping[tuple[Any, ...], T], found: list[T]) -> Sequence[Any]:
        if self._pattern and (guessed := _guess(self._pattern, given, outcomes)):
            found += guessed[1]
            return guessed[0]
        items = list(given)
        for reads in self._reads:
            found.append(outcomes[tuple([items[index] for index in reads])])
            items += found[-1].results
        self._pattern = self._learn(items, len(given), found)
        return items

    def _learn(self, items: list[Any], given: int, found: list[T]) -> _Pattern:
        before = self._pattern.numbers if self._pattern else [0] * len(items)
        places: dict[Hashable, int] = {}
        firsts = [places.setdefault((item, before[at]), at) for at, item in enumerate(items)]
        number_at = {first: number for number, first in enumerate(places.values())}
        numbers = [number_at[first] for first in firsts]
        steps: dict[tuple[tuple[int, ...], tuple[int, ...]], int] = {}
        kinds, start = [], given
        for reads, outcome in zip(self._reads, found, strict=True):
            written, start = numbers[start : start + len(outcome.results)], start + len(outcome.results)
            kinds.append(steps.setdefault((tuple([numbers[index] for index in reads]), tuple(written)), len(steps)))
        return _Pattern(
            numbers,
            firsts=picker([first for first in places.values() if first < given]),
            given=picker(numbers[:given]),
            steps=[(picker(reads), list(written)) for reads, written in steps],
            all_items=picker(numbers),
            all_outcomes=picker(kinds),
        )


def _guess(
    pattern: _Pattern, given: list[Any], outcomes: Mapping[tuple[Any, ...], T]
) -> tuple[Sequence[Any], Sequence[T]] | None:
    values, found = list(pattern.firsts(given)), []
    if pattern.given(values) != tuple(given):
        return None
    for pick, written in pattern.steps:
        try:
            found.append(outcome := outcomes[pick(values)])
        except TensorpostError:  # the whole pass meets it again, and knows where
            return None
        for number, result in zip(written, outcome.results, strict=True):
            if number == len(values):
                values.append(result)
            elif values[number] != result:
                return None
    return pattern.all_items(values), pattern.all_outcomes(found)
