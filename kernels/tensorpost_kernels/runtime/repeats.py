"""Working through a long graph in which most steps repeat others, at the price of the different ones alone.

A model of a thousand nodes has a few dozen different calls, and a new size changes only some of those.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from tensorpost_tensors.errors import TensorpostError

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
Key = tuple[Any, ...]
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
    """Which items were equal in a pass. Equal ones share a number, which is their place in a short list.

    That list has the different ones among the `fixed` and the given items, and then the results of the different
    `steps`. A step picks what it reads, and has the places of those results that should equal an earlier one.
    """

    numbers: list[int]
    fixed: tuple[Any, ...]
    firsts: Picker
    given: Picker
    steps: list[tuple[Picker, list[tuple[int, int]]]]
    all_outcomes: Picker


class Items(NamedTuple):
    """The items after a pass. Equal ones may share a place among the `values`."""

    values: Sequence[Any]
    numbers: Sequence[int]

    def at(self, index: int) -> Any:
        return self.values[self.numbers[index]]


class Repeats(Generic[T]):
    """Passes over steps that each read some items of a list, and add their outcome's results to it.

    The list starts with the `fixed` items, and then has those that are given to a pass. A step's outcome is made from
    the items that it reads, unless this pass or the one before has met the same.

    A pass guesses that the items which were equal before are equal again, and so takes only the different steps. If
    that proves wrong, it takes them all, and guesses more carefully from then on.
    """

    def __init__(self, fixed: Sequence[Hashable], reads: Sequence[Sequence[int]]) -> None:
        self._fixed, self._reads = fixed, reads
        self._pattern: _Pattern | None = None
        self._latest: dict[Key, T] = {}

    def run(self, given: Key, make: Callable[[Key], T], found: list[T]) -> Items:
        """`found` gets each step's outcome, so after an error its length is the number of that step."""
        outcomes: dict[Key, T] = {}
        latest, pattern = self._latest, self._pattern

        def outcome_of(key: Key) -> T:
            outcome = outcomes[key] = outcomes.get(key) or latest.get(key) or make(key)
            return outcome

        items = (pattern and self._guess(pattern, given, outcome_of, found)) or self._take_all(given, outcome_of, found)
        self._latest = outcomes
        return items

    @staticmethod
    def _guess(pattern: _Pattern, given: Key, outcome_of: Callable[[Key], T], found: list[T]) -> Items | None:
        values, different = [*pattern.fixed, *pattern.firsts(given)], []
        if pattern.given(values) != given:
            return None
        for pick, twins in pattern.steps:
            try:
                different.append(outcome := outcome_of(pick(values)))
            except TensorpostError:  # the whole pass meets it again, and knows where
                return None
            values += outcome.results
            for own, earlier in twins:
                if values[own] != values[earlier]:
                    return None
        found += pattern.all_outcomes(different)
        return Items(values, pattern.numbers)

    def _take_all(self, given: Key, outcome_of: Callable[[Key], T], found: list[T]) -> Items:
        items = [*self._fixed, *given]
        for reads in self._reads:
            found.append(outcome_of(tuple([items[index] for index in reads])))
            items += found[-1].results
        self._pattern = self._learn(items, len(self._fixed) + len(given), found)
        return Items(items, range(len(items)))

    def _learn(self, items: list[Any], start: int, found: list[T]) -> _Pattern:
        """The results begin at `start`. Items that have differed before stay apart."""
        keys = list(zip(items, self._pattern.numbers if self._pattern else [0] * len(items), strict=True))
        number_of: dict[Hashable, int] = {}
        numbers = [number_of.setdefault(key, len(number_of)) for key in keys[:start]]
        places, count, fixed = {number: at for at, number in enumerate(numbers)}, len(number_of), len(self._fixed)
        known = len(set(numbers[:fixed]))
        kind_of: dict[Hashable, int] = {}
        steps: list[tuple[Picker, list[tuple[int, int]]]] = []
        kinds = []
        for reads, outcome in zip(self._reads, found, strict=True):
            read, own = [numbers[index] for index in reads], range(count, count + len(outcome.results))
            written = list(map(number_of.setdefault, keys[len(numbers) : len(numbers) + len(own)], own))
            numbers += written
            kinds.append(kind := kind_of.setdefault((*read, None, *written), len(steps)))
            if kind == len(steps):
                steps.append((picker(read), [pair for pair in zip(own, written, strict=True) if pair[0] != pair[1]]))
                count = own.stop
        return _Pattern(
            numbers,
            fixed=tuple([items[places[number]] for number in range(known)]),
            firsts=picker([places[number] - fixed for number in range(known, len(places))]),
            given=picker(numbers[fixed:start]),
            steps=steps,
            all_outcomes=picker(kinds),
        )
