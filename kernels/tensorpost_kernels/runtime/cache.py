"""A cache that is bounded by the weight of its entries, and safe across threads."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class BoundedCache(Generic[V]):
    """Forgets the least recently used entries once the weights of all come to more than `capacity`."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.weight = self.hits = self.misses = 0
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable, make: Callable[[], V], weigh: Callable[[V], int] = lambda value: 1) -> V:
        """The entry under `key`, made if it is absent. Two threads may both make it, so that neither has to wait."""
        with self._lock:
            if (entry := self._entries.get(key)) is not None:
                self._entries.move_to_end(key)
                self.hits += 1
                return entry[0]
            self.misses += 1
        value = make()
        weight = weigh(value)
        with self._lock:
            if weight <= self.capacity and key not in self._entries:
                self._entries[key] = value, weight
                self.weight += weight
            while self.weight > self.capacity:
                self.weight -= self._entries.popitem(last=False)[1][1]
        return value
