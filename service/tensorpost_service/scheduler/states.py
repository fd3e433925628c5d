"""Tensors that a run leaves in memory for the next one, such as a decoder's cache. All of it runs on the event loop."""

import asyncio
import contextlib
import re
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorpost_tensors.buffers import owner_of
from tensorpost_tensors.errors import NotFound

from . import handover
from .admission import Admission, Claim
from .kept import Resident

Values = dict[str, Any]

_TOKEN = re.compile(r"(?P<worker>[0-9a-f]{16})[0-9a-f]{32}")
_STATE_BYTES = 2048
_TENSOR_BYTES = 512
_MOST_OVERSIZE = 1.7  # a pooled block may be half as large again as its array, and that has an eighth of room to grow


class _State(Resident):
    grace_seconds = 30.0  # unlike a program, it cannot be made again

    def __init__(self, states: "States", token: str, owner: str, tensors: Values) -> None:
        self.states, self.token, self.owner, self.tensors = states, token, owner, tensors
        self.expiry: asyncio.TimerHandle | None = None

    def evict(self) -> None:
        self.states.end(self, "evicted")


class States:
    """A worker's states, each under a token that works once. Together they keep to `max_bytes`, the oldest going first.

    A state's `owner` names the program and the version that made it, and no other may use it.
    """

    def __init__(self, admission: Admission, max_bytes: int, timeout: float) -> None:
        self._admission = admission
        self._max_bytes = max_bytes
        self._timeout = timeout
        self._worker_id = secrets.token_hex(8)
        self._waiting: dict[str, _State] = {}
        self._listener: asyncio.Task[asyncio.AbstractServer] | None = None
        self.count = self.nbytes = 0
        self.ended: Counter[str] = Counter()

    async def keep(self, owner: str, tensors: Values) -> str:
        """The token of a new state. The request that made the tensors must still be paying for them."""
        self._listener = self._listener or asyncio.create_task(handover.listen(self._worker_id, self._lend))
        await self._listener
        state = _State(self, self._worker_id + secrets.token_hex(16), owner, tensors)
        state.nbytes = _STATE_BYTES + sum(_TENSOR_BYTES + _footprint(tensor) for tensor in tensors.values())
        self.count += 1
        self.nbytes += state.nbytes
        while self.nbytes > self._max_bytes and self._waiting:
            next(iter(self._waiting.values())).evict()
        self._offer(state)
        return state.token

    @contextlib.asynccontextmanager
    async def use(self, token: str, owner: str | None, claim: Claim) -> AsyncIterator[Values]:
        """A state's tensors, wherever on this machine they are. The token is used up, unless the block fails.

        With no `owner`, the state is only to be ended.
        """
        found = _TOKEN.fullmatch(token)
        if found and found["worker"] != self._worker_id:
            hold = partial(self._admission.hold, claim)
            async with handover.borrow(found["worker"], token, owner, hold, _unknown()) as tensors:
                yield tensors
        else:
            claim.kept_bytes += self._waiting[token].nbytes if token in self._waiting else 0
            with self._lend(token, owner) as tensors:
                yield tensors

    @contextlib.contextmanager
    def _lend(self, token: str, owner: str | None) -> Iterator[Values]:
        if (state := self._waiting.get(token)) is None:
            raise _unknown()
        if owner not in (None, state.owner):
            raise _unknown("this state is from another program, or from a version that has been replaced.")
        self._withdraw(state)
        state.users = 1
        try:
            yield state.tensors
        except BaseException:
            self._offer(state)
            raise
        self.end(state, "used")

    def _offer(self, state: _State) -> None:
        self._waiting[state.token] = state
        self._admission.kept.touch(state, state.nbytes)
        state.users = 0
        state.expiry = asyncio.get_running_loop().call_later(self._timeout, self.end, state, "expired")

    def _withdraw(self, state: _State) -> None:
        if self._waiting.pop(state.token, None) and state.expiry:
            state.expiry.cancel()

    def end(self, state: _State, reason: str) -> None:
        self._withdraw(state)
        self._admission.kept.remove(state)
        self.count -= 1
        self.nbytes -= state.nbytes
        self.ended[reason] += 1


def _unknown(reason: str = "this state has been used, has expired, or is on another server.") -> NotFound:
    return NotFound(f"{reason} Start the sequence again.", "state", code="unknown_state")


def is_compact(tensor: Any) -> bool:
    """Whether keeping a tensor keeps little else. One that is a view of a body or of a larger result needs a copy."""
    return isinstance(tensor, np.ndarray) and _footprint(tensor) <= _MOST_OVERSIZE * tensor.nbytes


def _footprint(tensor: Any) -> int:
    """The bytes of the buffers that a tensor keeps alive."""
    if not isinstance(tensor, np.ndarray):
        return sum(_footprint(part) for part in (tensor.data, tensor.indices, tensor.pointers) if part is not None)
    owner: Any = owner_of(tensor)
    return owner.nbytes if isinstance(owner, np.ndarray) else len(owner)
