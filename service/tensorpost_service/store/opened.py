"""Files that have been checked and mapped, kept for as long as their stamps hold."""

import contextlib
import resource
import threading
import time
from collections import OrderedDict
from typing import NamedTuple

from .archive import Archive, unpack
from .shelf import Shelf, Stamp

_MOST_FILES = 2048
_SWEEP_SECONDS = 1.0


class _File(NamedTuple):
    stamp: Stamp
    archive: Archive
    nbytes: int


class OpenedFiles:
    """Every read asks the shelf for the stamp, so a write by anyone is seen by the next read."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]  # each mapping holds one
        self._most_files = min(_MOST_FILES, descriptors // 4) if descriptors > 0 else _MOST_FILES
        self._files: OrderedDict[str, _File] = OrderedDict()
        self._lock = threading.Lock()
        self._swept_at = time.monotonic()
        self.nbytes = 0

    def read(self, key: str) -> Archive:
        try:
            stamp = self._shelf.stamp(key)
        except FileNotFoundError:
            self.forget(key)
            raise
        with self._lock:
            if (file := self._files.get(key)) and file.stamp == stamp:
                self._files.move_to_end(key)
                return file.archive
        self._sweep()
        stamp, contents = self._shelf.open(key)
        file = _File(stamp, unpack(contents), len(contents))
        with self._lock:
            self._drop(key)
            self._files[key] = file
            self.nbytes += file.nbytes
            while len(self._files) > self._most_files or self.nbytes > self._shelf.cache_bytes:
                self._drop(next(iter(self._files)))
        return file.archive

    def forget(self, key: str) -> None:
        with self._lock:
            self._drop(key)

    def _drop(self, key: str) -> None:
        if file := self._files.pop(key, None):
            self.nbytes -= file.nbytes

    def _sweep(self) -> None:
        """A mapping keeps its disk space, even after another process has deleted the file."""
        if not self._shelf.is_local or time.monotonic() < self._swept_at + _SWEEP_SECONDS:
            return
        self._swept_at = time.monotonic()
        with self._lock:
            stamps = {key: file.stamp for key, file in self._files.items()}
        for key, stamp in stamps.items():
            with contextlib.suppress(OSError):
                if self._shelf.stamp(key) == stamp:
                    continue
            self.forget(key)
