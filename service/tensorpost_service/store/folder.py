"""Files in a local folder, which any number of processes may share."""

import contextlib
import fcntl
import os
import stat
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from .keys import FOLDERS, MARKER
from .shelf import Peek, Pieces, Stamp, charge, charges, contents_of, require_room
from .versions import ALWAYS, VERSION_BYTES, Condition, version_of

T = TypeVar("T")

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
        if not (self.root / MARKER).exists():
            self._make_folders()
            with self._staged({MARKER: [memoryview(initial)]}) as staged:
                staged[MARKER].replace(self.root / MARKER)
            _sync(self.root)
        # With no writer at work, all that lies there was left by one that was killed.
        with contextlib.suppress(OSError), _locked(self._incoming, fcntl.LOCK_EX | fcntl.LOCK_NB):
            for leftover in self._incoming.glob("*.partial"):
                leftover.unlink()
        return (self.root / MARKER).read_bytes()

    def stamp(self, key: str) -> Stamp:
        status = os.stat(f"{self.root}/{key}")
        if not stat.S_ISREG(status.st_mode):
            raise FileNotFoundError(key)
        return _stamp(status)

    def open(self, key: str) -> tuple[Stamp, memoryview]:
        with (self.root / key).open("rb", buffering=0) as file:
            return _stamp(os.fstat(file.fileno())), contents_of(file)

    def peek(self, key: str, count: int) -> Peek:
        self.stamp(key)
        with open(f"{self.root}/{key}", "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            return Peek(file.read(count), _stamp(status), status.st_size, datetime.fromtimestamp(status.st_mtime, UTC))

    def keys(self, folder: str, prefix: str = "", after: str = "") -> Iterable[str]:
        path = self.root / folder
        return [f"{folder}/{entry.name}" for entry in os.scandir(path) if _is_file(entry)] if path.exists() else []

    def unmixed(self, keys: Sequence[str], read: Callable[[], T]) -> T:
        with self._turn(fcntl.LOCK_SH):
            return read()

    def write(self, files: Mapping[str, Pieces], condition: Condition = ALWAYS) -> None:
        after = charges(files)
        self._make_folders()
        with self._usage() as usage:
            self._total_with(usage, after, condition)  # what cannot be kept should never reach the disk
        with self._staged(files) as staged, self._changing(after, condition):
            for key, path in staged.items():
                path.replace(self.root / key)
        self._sync_folders(files)

    def delete(self, keys: Sequence[str], condition: Condition = ALWAYS) -> None:
        with self._changing(dict.fromkeys(keys, 0), condition):
            for key in keys:
                (self.root / key).unlink(missing_ok=True)
        self._sync_folders(keys)

    def _sync_folders(self, keys: Iterable[str]) -> None:
        for folder in {(self.root / key).parent for key in keys}:
            _sync(folder)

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
    def _turn(self, operation: int) -> Iterator[None]:
        """Readers share a turn, and a writer has its own. All queue at the root, or readers could starve a writer."""
        with contextlib.ExitStack() as held:
            with _locked(self.root, fcntl.LOCK_EX), contextlib.suppress(FileNotFoundError):
                held.enter_context(_locked(self.root / "tensors", operation))
            yield

    @contextlib.contextmanager
    def _changing(self, after: Mapping[str, int], condition: Condition) -> Iterator[None]:
        """While files take on these charges the total reads as unknown, so that a crash leads to a new count."""
        with self._usage() as usage:
            total = self._total_with(usage, after, condition)
            _record(usage, _UNKNOWN)
            with self._turn(fcntl.LOCK_EX) if len(after) > 1 else contextlib.nullcontext():
                yield
            _record(usage, total)

    def _total_with(self, usage: int, after: Mapping[str, int], condition: Condition) -> int:
        """The total once files have these charges, if the condition holds and there is room for that."""
        if condition != ALWAYS:
            for key in after:
                condition.require(self._version(key))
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

    def _version(self, key: str) -> str | None:
        try:
            return version_of(self.peek(key, VERSION_BYTES).start)
        except FileNotFoundError:
            return None

    def _charge(self, key: str) -> int:
        try:
            return charge(os.stat(f"{self.root}/{key}").st_size)
        except FileNotFoundError:
            return 0


def _is_file(entry: os.DirEntry[str]) -> bool:
    """A link that cannot be followed is no file, and must not stop a listing."""
    return os.path.isfile(entry) if entry.is_symlink() else entry.is_file()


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
