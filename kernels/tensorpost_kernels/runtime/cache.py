"""A cache that is bounded by the weight of its entries, and safe across threads."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from .locks import Lock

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
        """It takes no lock: each step is atomic, and an entry that goes between them is just a miss."""
        try:
            self._entries.move_to_end(key)
            value = self._entries[key][0]
        except KeyError:
            return None
        self.hits += 1
        return value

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
