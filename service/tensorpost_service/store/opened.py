"""Files that have been checked and mapped, kept for as long as their stamps hold."""

import contextlib
import resource
import threading
from collections import OrderedDict
from typing import NamedTuple

from .archive import Archive, check, unpack
from .shelf import Shelf, Stamp
from .versions import version_of

_MOST_FILES = 2048


class _File(NamedTuple):
    stamp: Stamp
    version: str
    contents: memoryview
    archive: Archive | None
    """None if keeping it would take memory that no budget counts."""


class OpenedFiles:
    """Every read asks the shelf for the stamp, so a write by anyone is seen by the next read."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]  # each mapping holds one
        self._most_files = min(_MOST_FILES, descriptors // 4) if descriptors > 0 else _MOST_FILES
        self._files: OrderedDict[str, _File] = OrderedDict()
        self._lock = threading.Lock()
        self.nbytes = 0

    def read(self, key: str) -> tuple[Archive, str]:
        """A file's contents and version."""
        try:
            stamp = self._shelf.stamp(key)
        except FileNotFoundError:
            self.forget(key)
            raise
        with self._lock:
            if file := self._files.get(key):
                self._files.move_to_end(key)
        if file and file.stamp == stamp:
            return file.archive or unpack(file.contents), file.version
        stamp, contents = self._shelf.open(key)
        check(contents)
        archive = unpack(contents)
        file = _File(stamp, version_of(contents), contents, archive if archive.is_mapped else None)
        with self._lock:
            self._drop(key)
            self._files[key] = file
            self.nbytes += len(contents)
            while len(self._files) > self._most_files or self.nbytes > self._shelf.cache_bytes:
                self._drop(next(iter(self._files)))
        return archive, file.version

    def forget(self, key: str) -> None:
        with self._lock:
            self._drop(key)

    def _drop(self, key: str) -> None:
        if file := self._files.pop(key, None):
            self.nbytes -= len(file.contents)

    def sweep(self) -> None:
        """Let go of the files that have been replaced or deleted."""
        with self._lock:
            stamps = {key: file.stamp for key, file in self._files.items()}
        for key, stamp in stamps.items():
            with contextlib.suppress(OSError):
                if self._shelf.stamp(key) == stamp:
                    continue
            self.forget(key)
