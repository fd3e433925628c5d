"""Files in an S3 bucket, which any number of replicas may share."""

import contextlib
import os
import random
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING

import msgspec
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from .keys import FOLDERS
from .shelf import Pieces, Stamp, charge, charges, contents_of, require_room

if TYPE_CHECKING:
    from obstore import PutMode
    from obstore.store import ClientConfig

_MARKER, _LEDGER = "tensorpost.json", "usage.json"
_PART_BYTES = 8 * 1024 * 1024
_LEDGER_SECONDS = 10.0
_CLAIM_SECONDS = 3600.0


class _Ledger(msgspec.Struct):
    """`bound` only grows, and so is never below the true total, whoever crashes. Near the limit it is counted anew.

    `claims` are the writes under way, which a count would miss: for each, when it began and its files' charges.
    """

    bound: int | None = None
    claims: dict[str, tuple[float, dict[str, int]]] = {}


class Bucket:
    """Credentials, region and endpoint come from the usual `AWS_*` variables."""

    is_local = False
    cache_bytes = 1024**3

    def __init__(self, url: str, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        # Each call opens with a small request that gives up soon, so a bucket that hangs is reported promptly.
        self._prompt = _connect(url, {"timeout": "2s"})
        self._patient = _connect(url, {"timeout": "1h", "read_timeout": "60s"})
        self._ledger_turn = threading.Lock()

    def marker(self, initial: bytes) -> bytes:
        with _as_os_errors():
            with contextlib.suppress(FileNotFoundError):
                return bytes(self._prompt.get(_MARKER).bytes())
            self._prompt.put(_MARKER, initial)
            return initial

    def stamp(self, key: str) -> Stamp:
        with _as_os_errors():
            return self._prompt.head(key)["e_tag"]

    def open(self, key: str) -> tuple[Stamp, memoryview]:
        # A file without a name takes no memory, and leaves nothing behind.
        with _as_os_errors(), tempfile.TemporaryFile() as copy:
            reply = self._patient.get(key)
            stamp = reply.meta["e_tag"]
            copy.writelines(reply.stream(_PART_BYTES))
            copy.flush()
            return stamp, contents_of(copy)

    def start_of(self, key: str, count: int) -> bytes:
        with _as_os_errors():
            try:
                return bytes(self._prompt.get_range(key, start=0, end=count))
            except BaseError:
                if self._prompt.head(key)["size"]:
                    raise
                return b""  # an empty object has no range to ask for

    def keys(self, folder: str) -> Iterable[str]:
        return self._charges(folder)

    def write(self, files: Mapping[str, Pieces]) -> None:
        claim, after = uuid.uuid4().hex, charges(files)
        self._update_ledger(lambda ledger: self._claim(ledger, claim, after))
        try:
            with _as_os_errors():
                for key, pieces in files.items():
                    whole = b"".join(pieces) if after[key] <= _PART_BYTES else _parts(pieces)
                    self._patient.put(key, whole, chunk_size=_PART_BYTES, max_concurrency=4)
        finally:
            with contextlib.suppress(OSError):  # a claim that stays behind runs out by itself
                self._update_ledger(lambda ledger: ledger.claims.pop(claim, None))

    def delete(self, key: str) -> None:
        self.stamp(key)
        with _as_os_errors():
            self._patient.delete(key)

    def _charges(self, folder: str) -> dict[str, int]:
        with _as_os_errors():
            pages = self._prompt.list(folder, chunk_size=1000)
            return {file["path"]: charge(file["size"]) for page in pages for file in page}

    def _claim(self, ledger: _Ledger, claim: str, after: dict[str, int]) -> None:
        now = time.time()
        ledger.claims = {name: held for name, held in ledger.claims.items() if now < held[0] + _CLAIM_SECONDS}
        if ledger.bound is not None and ledger.bound + sum(after.values()) <= self.max_bytes:
            ledger.bound += sum(after.values())
        else:
            before = {key: size for folder in FOLDERS for key, size in self._charges(folder).items()}
            for _, claimed in ledger.claims.values():
                before |= {key: max(size, before.get(key, 0)) for key, size in claimed.items()}
            growths = [size - before.get(key, 0) for key, size in after.items()]
            require_room(sum(before.values()), sum(growths), self.max_bytes)
            ledger.bound = sum(before.values()) + sum(max(growth, 0) for growth in growths)
        ledger.claims[claim] = now, after

    def _update_ledger(self, change: Callable[[_Ledger], object]) -> None:
        """Read, change, and write back on condition that no other replica has written since."""
        deadline = time.monotonic() + _LEDGER_SECONDS
        while time.monotonic() < deadline and self._ledger_turn.acquire(timeout=_LEDGER_SECONDS / 2):
            try:
                with _as_os_errors(), contextlib.suppress(AlreadyExistsError, PreconditionError):
                    ledger, condition = self._read_ledger()
                    change(ledger)
                    self._prompt.put(_LEDGER, msgspec.json.encode(ledger), mode=condition)
                    return
            finally:
                self._ledger_turn.release()
            time.sleep(random.uniform(0, 0.02))
        raise TimeoutError("too many writes are waiting for the bucket")

    def _read_ledger(self) -> "tuple[_Ledger, PutMode]":
        try:
            reply = self._prompt.get(_LEDGER)
        except FileNotFoundError:
            return _Ledger(), "create"
        unchanged: PutMode = {"e_tag": reply.meta["e_tag"]}
        try:
            return msgspec.json.decode(bytes(reply.bytes()), type=_Ledger), unchanged
        except (msgspec.DecodeError, UnicodeError):
            return _Ledger(), unchanged


def _connect(url: str, timeouts: "ClientConfig") -> S3Store:
    endpoints = (os.environ.get(name, "") for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
    allow_http = any(endpoint.startswith("http://") for endpoint in endpoints)
    return S3Store.from_url(
        url,
        client_options={"allow_http": allow_http, "connect_timeout": "2s", **timeouts},
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=1)},
    )


def _parts(pieces: Pieces) -> Iterator[bytes]:
    for piece in pieces:
        for start in range(0, len(piece), _PART_BYTES):
            yield bytes(piece[start : start + _PART_BYTES])


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise OSError(str(error).partition("\n")[0]) from error
