"""Working through a long graph in which most steps repeat others, at the price of a lookup for each repeat.

A model of a thousand nodes has a few dozen different calls, and a new size changes only some of those.
"""

import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Generic, Protocol, TypeVar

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

    def lookup(self, make: Callable[[K], V]) -> dict[K, V]:
        """A map with every key, for one pass over many. A key that comes again costs only a dictionary's lookup."""
        return Filling(lambda key: self.get(key, make))


class Filling(dict[K, V]):
    """A dictionary that makes the entries that it lacks."""

    def __init__(self, make: Callable[[K], V]) -> None:
        self._make = make

    def __missing__(self, key: K) -> V:
        value = self[key] = self._make(key)
        return value


def picker(indexes: Sequence[int]) -> Picker:
    """The function that takes these items from a list."""
    return itemgetter(*indexes) if len(indexes) > 1 else lambda items: tuple([items[index] for index in indexes])


class Outcome(Protocol):
    @property
    def results(self) -> Sequence[object]: ...


T = TypeVar("T", bound=Outcome)


def propagate(known: list[Any], steps: Iterable[Picker], outcomes: Mapping[tuple[Any, ...], T]) -> list[T]:
    """Each step picks its key from `known`, and the results of its outcome are added there for later steps."""
    found = []
    for pick in steps:
        outcome = outcomes[pick(known)]
        known += outcome.results
        found.append(outcome)
    return found
