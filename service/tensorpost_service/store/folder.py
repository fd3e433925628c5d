"""Files in a local folder, which any number of processes may share."""

import contextlib
import fcntl
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from .keys import FOLDERS
from .shelf import Pieces, Stamp, charge, charges, contents_of, require_room

_MARKER = "tensorpost.json"
_UNKNOWN = -1
_RECOUNT_SECONDS = 5.0


class Folder:
    """A file is written in `incoming/`, synced, and then renamed into place."""

    is_local = True

    def __init__(self, root: Path, max_bytes: int) -> None:
        self.root = root
        self.max_bytes = self.cache_bytes = max_bytes
        self._incoming = root / "incoming"
        self._counted_at: float | None = None

    def marker(self, initial: bytes) -> bytes:
        if not (self.root / _MARKER).exists():
            self._make_folders()
            with self._staged({_MARKER: [memoryview(initial)]}) as staged:
                staged[_MARKER].replace(self.root / _MARKER)
            _sync(self.root)
        # With no writer at work, all that lies there was left by one that was killed.
        with contextlib.suppress(OSError), _locked(self._incoming, fcntl.LOCK_EX | fcntl.LOCK_NB):
            for leftover in self._incoming.glob("*.partial"):
                leftover.unlink()
        return (self.root / _MARKER).read_bytes()

    def stamp(self, key: str) -> Stamp:
        return _stamp(os.stat(f"{self.root}/{key}"))

    def open(self, key: str) -> tuple[Stamp, memoryview]:
        with (self.root / key).open("rb", buffering=0) as file:
            return _stamp(os.fstat(file.fileno())), contents_of(file)

    def start_of(self, key: str, count: int) -> bytes:
        with (self.root / key).open("rb") as file:
            return file.read(count)

    def keys(self, folder: str) -> Iterable[str]:
        path = self.root / folder
        return [f"{folder}/{name}" for name in os.listdir(path)] if path.exists() else []

    def write(self, files: Mapping[str, Pieces]) -> None:
        after = charges(files)
        self._make_folders()
        with self._usage() as usage:
            self._total_with(usage, after)  # what cannot fit should never reach the disk
        with self._staged(files) as staged, self._changing(after):
            for key, path in staged.items():
                path.replace(self.root / key)
        for folder in {(self.root / key).parent for key in files}:
            _sync(folder)

    def delete(self, key: str) -> None:
        self.stamp(key)
        with self._changing({key: 0}):
            (self.root / key).unlink()
        _sync((self.root / key).parent)

    def _make_folders(self) -> None:
        for folder in (self._incoming.name, *FOLDERS):
            _make_folder(self.root / folder)

    @contextlib.contextmanager
    def _staged(self, files: Mapping[str, Pieces]) -> Iterator[dict[str, Path]]:
        staged = {key: self._incoming / f"{uuid.uuid4().hex}.partial" for key in files}
        with _locked(self._incoming, fcntl.LOCK_SH):
            try:
                for key, path in staged.items():
                    with path.open("xb") as file:
                        file.writelines(files[key])
                        file.flush()
                        # The kernel's own clock for files is too coarse to tell two quick writes apart.
                        os.utime(file.fileno(), ns=(now := time.time_ns(), now))
                        os.fsync(file.fileno())
                yield staged
            finally:
                for path in staged.values():
                    path.unlink(missing_ok=True)

    def _usage(self) -> contextlib.AbstractContextManager[int]:
        """The file that holds the total of all charges. Its lock lets one writer through at a time."""
        return _locked(self.root / "usage", fcntl.LOCK_EX, os.O_RDWR | os.O_CREAT)

    @contextlib.contextmanager
    def _changing(self, after: Mapping[str, int]) -> Iterator[None]:
        """While files take on these charges the total reads as unknown, so that a crash leads to a new count."""
        with self._usage() as usage:
            total = self._total_with(usage, after)
            _record(usage, _UNKNOWN)
            yield
            _record(usage, total)

    def _total_with(self, usage: int, after: Mapping[str, int]) -> int:
        """The total once files have these charges, if there is room for that."""
        growth = sum(new - self._charge(key) for key, new in after.items())
        text = os.pread(usage, 20, 0).strip()
        used = int(text) if text.isdigit() else _UNKNOWN
        # Files may have been removed by hand, so neither a new process nor a refusal trusts an old total.
        if (
            used == _UNKNOWN
            or self._counted_at is None
            or (used + growth > self.max_bytes and time.monotonic() > self._counted_at + _RECOUNT_SECONDS)
        ):
            used = sum(self._charge(key) for folder in FOLDERS for key in self.keys(folder))
            self._counted_at = time.monotonic()
            _record(usage, used)
        require_room(used, growth, self.max_bytes)
        return used + growth

    def _charge(self, key: str) -> int:
        try:
            return charge(os.stat(f"{self.root}/{key}").st_size)
        except FileNotFoundError:
            return 0


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _record(usage: int, used: int) -> None:
    os.pwrite(usage, b"%19d\n" % used, 0)


@contextlib.contextmanager
def _locked(path: Path, operation: int, flags: int = os.O_RDONLY) -> Iterator[int]:
    """Each use opens the path anew, so the lock holds between threads too. It ends with its process."""
    descriptor = os.open(path, flags, 0o666)
    try:
        fcntl.flock(descriptor, operation)
        yield descriptor
    finally:
        os.close(descriptor)


def _make_folder(path: Path) -> None:
    if not path.is_dir():
        _make_folder(path.parent)
        path.mkdir(exist_ok=True)
        _sync(path.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
