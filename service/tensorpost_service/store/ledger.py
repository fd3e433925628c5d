"""How the replicas over one bucket share its limit, and take turns: through one small object, `usage.json`."""

import contextlib
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import msgspec
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from .shelf import LEAST_CHARGE_BYTES, require_room

if TYPE_CHECKING:
    from obstore import PutMode

T = TypeVar("T")

_KEY = "usage.json"
_UPDATE_SECONDS = 30.0
_CLAIM_SECONDS = 3600.0
_RESERVES_IN_LIMIT = 1024
# A replica that dies in its turn holds it for this long, and for as long as its files would take at this rate.
_TURN_SECONDS, _SLOWEST_BYTES_PER_SECOND = 15.0, 2**20
_WAIT_FOR_TURN_SECONDS = 60.0


class _Page(msgspec.Struct):
    """`bound` only grows, and so is never below the true total, whoever crashes. Near the limit it is counted anew.

    `claims` are the writes under way, which a count would miss: for each, when it began and its files' charges.
    A claim on several files is also a turn: no other such claim may have one of them. `turns` counts these.
    """

    bound: int | None = None
    claims: dict[str, tuple[float, dict[str, int]]] = {}
    turns: int = 0

    def is_taken(self, keys: Sequence[str]) -> bool:
        return any(
            len(files) > 1
            and time.time() < began + _TURN_SECONDS + sum(files.values()) / _SLOWEST_BYTES_PER_SECOND
            and not files.keys().isdisjoint(keys)
            for began, files in self.claims.values()
        )


class _Taken(Exception):
    """It is another's turn."""


class Ledger:
    """Far below the limit, a replica claims a reserve of room in bulk, so that small writes need not come here."""

    def __init__(self, prompt: S3Store, patient: S3Store, max_bytes: int, count: Callable[[], dict[str, int]]) -> None:
        self._prompt, self._patient = prompt, patient
        self._max_bytes, self._count = max_bytes, count
        self._updating = threading.Lock()
        self._spending = threading.Lock()
        self._reserve_name = f"reserve/{uuid.uuid4().hex}"
        self._reserve = self._in_flight = 0
        self._reserve_ends = 0.0

    @contextlib.contextmanager
    def room(self, after: dict[str, int]) -> Iterator[None]:
        """Room for files to take on these charges. If they are several, it is also a turn on them."""
        claim, nbytes = uuid.uuid4().hex, sum(after.values())
        if claimed := self._acquire(claim, after):
            nbytes = 0
        try:
            yield
        finally:
            with self._spending:
                self._in_flight -= nbytes
            if claimed:
                with contextlib.suppress(OSError, BaseError), self._alone():  # a claim left behind runs out by itself
                    self._update(lambda page: page.claims.pop(claim, None))

    def between_turns(self, keys: Sequence[str], read: Callable[[], T]) -> T:
        """Read while nobody has a turn on these files. Only if somebody came between does that take a turn itself."""
        before, _ = self._read()
        result = read()
        if not before.is_taken(keys) and self._read()[0].turns == before.turns:
            return result
        with self.room(dict.fromkeys(keys, 0)):
            return read()

    def _acquire(self, claim: str, after: dict[str, int]) -> bool:
        """Whether it took a claim in the ledger. Otherwise the room came from the reserve."""
        deadline = time.monotonic() + _WAIT_FOR_TURN_SECONDS
        while not self._spend(after):
            with contextlib.suppress(_Taken), self._alone():
                if self._spend(after):  # the writer before this one renewed the reserve
                    break
                with self._spending:
                    self._reserve = 0
                self._reserve_ends = time.time() + _CLAIM_SECONDS / 2
                self._reserve = self._update(lambda page: self._claim(page, claim, after))
                return True
            if time.monotonic() > deadline:
                raise TimeoutError("other runs keep these tensors busy")
            time.sleep(random.uniform(0.01, 0.1))
        return False

    def _spend(self, after: Mapping[str, int]) -> bool:
        nbytes = sum(after.values())
        with self._spending:
            if len(after) > 1 or nbytes > self._reserve or time.time() > self._reserve_ends:
                return False
            self._reserve -= nbytes
            self._in_flight += nbytes
            return True

    def _claim(self, page: _Page, claim: str, after: dict[str, int]) -> int:
        """Enter a claim, and give the size of the new reserve."""
        now = time.time()
        # The claim is there already if an earlier try arrived, and only its reply was lost.
        page.claims = {
            name: held for name, held in page.claims.items() if now < held[0] + _CLAIM_SECONDS and name != claim
        }
        if len(after) > 1:
            if page.is_taken(list(after)):
                raise _Taken
            page.turns += 1
        own = {self._reserve_name: self._in_flight}
        page.claims[self._reserve_name] = now, own
        if page.bound is not None and page.bound + sum(after.values()) <= self._max_bytes:
            page.bound += sum(after.values())
        else:
            before = self._count()
            for _, claimed in page.claims.values():
                before |= {key: max(size, before.get(key, 0)) for key, size in claimed.items()}
            growths = [size - before.get(key, 0) for key, size in after.items()]
            require_room(sum(before.values()), sum(growths), self._max_bytes)
            page.bound = sum(before.values()) + sum(max(growth, 0) for growth in growths)
        page.claims[claim] = now, after
        reserve = self._max_bytes // _RESERVES_IN_LIMIT
        # The last part is claimed write by write, and so is a store too small for a reserve to be of use.
        if page.bound + 16 * reserve > self._max_bytes or reserve < 4 * LEAST_CHARGE_BYTES:
            return 0
        page.bound += reserve
        own[self._reserve_name] += reserve
        return reserve

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """This process's writers come one at a time, as they would only undo each other's updates."""
        if not self._updating.acquire(timeout=_UPDATE_SECONDS):
            raise TimeoutError("too many writes are waiting for the bucket")
        try:
            yield
        finally:
            self._updating.release()

    def _update(self, change: Callable[[_Page], T]) -> T:
        """Read, change, and write back on condition that no other replica has written since."""
        deadline = time.monotonic() + _UPDATE_SECONDS
        while time.monotonic() < deadline:
            page, unchanged = self._read()
            result = change(page)
            with contextlib.suppress(AlreadyExistsError, PreconditionError):
                # A server may make conditional writes wait for each other.
                self._patient.put(_KEY, msgspec.json.encode(page), mode=unchanged)
                return result
            time.sleep(random.uniform(0, 0.02))
        raise TimeoutError("too many writes are waiting for the bucket")

    def _read(self) -> "tuple[_Page, PutMode]":
        try:
            reply = self._prompt.get(_KEY)
        except FileNotFoundError:
            return _Page(), "create"
        unchanged: PutMode = {"e_tag": reply.meta["e_tag"]}
        try:
            return msgspec.json.decode(bytes(reply.bytes()), type=_Page), unchanged
        except (msgspec.DecodeError, UnicodeError):
            return _Page(), unchanged
