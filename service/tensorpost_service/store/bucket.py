"""Files in an S3 bucket, which any number of replicas may share."""

import contextlib
import itertools
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

import httpx
import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.stored_names import NAME_PATTERN

from .keys import FOLDERS, MARKER
from .ledger import Ledger
from .shelf import Peek, Pieces, Stamp, charge, charges, contents_of
from .versions import ALWAYS, VERSION_BYTES, Condition, version_of

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode
    from obstore.store import ClientConfig

T = TypeVar("T")

_PART_BYTES = 8 * 1024 * 1024
_OVERTAKEN = (404, 409, 412)


class Bucket:
    """Credentials, region and endpoint come from the `AWS_*` variables that obstore reads."""

    is_local = False
    cache_bytes = 1024**3

    def __init__(self, url: str, max_bytes: int) -> None:
        # Small requests give up soon, so a bucket that hangs is reported promptly. Transfers are worth waiting for.
        self._prompt = _connect(url, {"timeout": "2s"}, retries=2, seconds=3)
        self._patient = _connect(url, {"timeout": "1h", "read_timeout": "60s"}, retries=5, seconds=120)
        self._ledger = Ledger(self._prompt, self._patient, max_bytes, self._charges)

    def marker(self, initial: bytes) -> bytes:
        with _as_os_errors():
            with contextlib.suppress(FileNotFoundError):
                return bytes(self._prompt.get(MARKER).bytes())
            self._patient.put(MARKER, initial)
            return initial

    def stamp(self, key: str) -> Stamp:
        return self.peek(key, 1).stamp  # the reply to a HEAD could not say why it was refused

    def open(self, key: str) -> tuple[Stamp, memoryview]:
        # A file without a name takes no memory, and leaves nothing behind.
        with _as_os_errors(), tempfile.TemporaryFile() as copy:
            reply = self._patient.get(key)
            stamp = reply.meta["e_tag"]
            copy.writelines(reply.stream(_PART_BYTES))
            copy.flush()
            return stamp, contents_of(copy)

    def peek(self, key: str, count: int) -> Peek:
        with _as_os_errors():
            try:
                reply = self._prompt.get(key, options={"range": (0, count)})
                file, start = reply.meta, bytes(reply.bytes())
            except BaseError as error:
                # An empty object has no range to ask for.
                if "range" not in str(error).lower() or (file := self._prompt.head(key))["size"]:
                    raise
                start = b""
        return Peek(start, file["e_tag"], file["size"], file["last_modified"])

    def keys(self, folder: str, prefix: str = "", after: str = "") -> list[str]:
        keys = (file["path"] for file in self._files(folder, max(prefix, after)))
        with _as_os_errors():
            return list(itertools.takewhile(lambda key: key.startswith(f"{folder}/{prefix}"), keys))

    def unmixed(self, keys: Sequence[str], read: Callable[[], T]) -> T:
        with _as_os_errors():
            return self._ledger.between_turns(keys, read)

    def write(self, files: Mapping[str, Pieces], condition: Condition = ALWAYS) -> None:
        after = charges(files)
        self._current(next(iter(files)))  # a transfer would wait long for a bucket that hangs
        with _as_os_errors(), self._ledger.room(after):
            for key, pieces in files.items():
                if condition != ALWAYS:
                    self._put_if(key, pieces, condition)
                else:
                    whole = b"".join(pieces) if after[key] <= _PART_BYTES else _parts(pieces)
                    self._patient.put(key, whole, chunk_size=_PART_BYTES, max_concurrency=4)

    def delete(self, keys: Sequence[str], condition: Condition = ALWAYS) -> None:
        with _as_os_errors():
            if condition == ALWAYS:
                self._patient.delete(keys)
            else:
                for key in keys:
                    self._delete_if(key, condition)

    def _put_if(self, key: str, pieces: Pieces, condition: Condition) -> None:
        """Whenever another write comes between the check and this one, the condition is checked again."""
        ours = version_of(*pieces)
        while True:
            version, e_tag = self._current(key)
            if version == ours:  # an earlier try arrived, and only its reply was lost
                return
            condition.require(version)
            mode: PutMode = {"e_tag": e_tag} if version else "create"
            with contextlib.suppress(AlreadyExistsError, PreconditionError):
                self._patient.put(key, b"".join(pieces), mode=mode)
                return

    def _delete_if(self, key: str, condition: Condition) -> None:
        """obstore has no conditional delete, but it can sign one."""
        while True:
            version, e_tag = self._current(key)
            condition.require(version)
            url = obstore.sign(self._prompt, "DELETE", key, timedelta(minutes=5))
            if version is None or (reply := httpx.delete(url, headers={"If-Match": e_tag}, timeout=60)).is_success:
                return
            if reply.status_code not in _OVERTAKEN:
                raise OSError(_reason(f"{reply.status_code} {reply.reason_phrase}\n{reply.text}"))

    def _current(self, key: str) -> tuple[str | None, str]:
        try:
            file = self.peek(key, VERSION_BYTES)
        except FileNotFoundError:
            return None, ""
        return version_of(file.start), str(file.stamp)

    def _files(self, folder: str, after: str = "") -> "Iterator[ObjectMeta]":
        start = re.match(NAME_PATTERN, after)  # what follows it could be no part of a key
        for page in self._prompt.list(folder, offset=f"{folder}/{start[0]}" if start else None, chunk_size=1000):
            yield from page

    def _charges(self) -> dict[str, int]:
        return {file["path"]: charge(file["size"]) for folder in FOLDERS for file in self._files(folder)}


def _connect(url: str, timeouts: "ClientConfig", retries: int, seconds: float) -> S3Store:
    endpoints = (os.environ.get(name, "") for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
    allow_http = any(endpoint.startswith("http://") for endpoint in endpoints)
    try:
        return S3Store.from_url(
            url,
            client_options={"allow_http": allow_http, "connect_timeout": "2s", **timeouts},
            retry_config={"max_retries": retries, "retry_timeout": timedelta(seconds=seconds)},
        )
    except (BaseError, ValueError) as error:
        raise InvalidRequest(f"the store {url!r} is no usable s3://bucket/prefix: {_reason(str(error))}") from None


def _parts(pieces: Pieces) -> Iterator[bytes]:
    for piece in pieces:
        for start in range(0, len(piece), _PART_BYTES):
            yield bytes(piece[start : start + _PART_BYTES])


def _reason(text: str) -> str:
    """S3's own code and message, if the text of an error holds them, or else its first line."""
    found = re.search(r"<Code>(.*?)</Code>(?:\s*<Message>(.*?)</Message>)?", text, re.DOTALL)
    return "S3 says " + ": ".join(filter(None, found.groups())) if found else text.partition("\n")[0]


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        if "NoSuchBucket" in str(error):
            raise OSError(_reason(str(error))) from error
        raise
    except (BaseError, httpx.HTTPError) as error:
        raise OSError(_reason(str(error))) from error
