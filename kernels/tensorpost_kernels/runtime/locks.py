"""A lock that a forked child does not inherit."""

import os
import threading
import weakref


class Lock:
    """In a child, the thread that held a lock is gone, and nobody would ever release it. So there each starts free."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        _all.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()


def _free_all() -> None:
    for lock in _all:
        lock._lock = threading.Lock()


_all: weakref.WeakSet[Lock] = weakref.WeakSet()
os.register_at_fork(after_in_child=_free_all)
