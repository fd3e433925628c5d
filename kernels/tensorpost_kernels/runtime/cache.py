"""Two ways to avoid making a thing twice. Both are safe across threads."""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from .locks import Lock

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class BoundedCache(Generic[V]):
    """Forgets the least recently used entries once the weights of all come to more than `capacity`."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.weight = self.hits = self.misses = 0
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        self._lock = Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def find(self, key: Hashable) -> V | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            self.hits += 1
            return entry[0]

    def get(self, key: Hashable, make: Callable[[], V], weigh: Callable[[V], int] = lambda value: 1) -> V:
        """The entry under `key`, made if it is absent. Two threads may both make it, so that neither has to wait."""
        if (value := self.find(key)) is None:
            self.misses += 1
            value = make()
            self.put(key, value, weigh(value))
        return value

    def put(self, key: Hashable, value: V, weight: int) -> None:
        """Add an entry, or give one its new weight."""
        with self._lock:
            if key in self._entries:
                self.weight -= self._entries.pop(key)[1]
            if weight <= self.capacity:
                self._entries[key] = value, weight
                self.weight += weight
        self.trim(self.capacity)

    def trim(self, weight: int) -> None:
        """Forget the oldest entries until the rest weigh at most this."""
        with self._lock:
            while self._entries and self.weight > weight:
                self.weight -= self._entries.popitem(last=False)[1][1]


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
