"""Runs of a program that pass outputs on to the next run, in the server's memory."""

import contextlib
import threading
from collections.abc import Mapping, Sequence
from typing import Self, TypeVar, cast
from urllib.parse import quote

from tensorpost_tensors.errors import InvalidRequest, TensorpostError

from ._api.base import Inputs
from ._api.programs import ProgramCalls
from ._replies import Outputs
from ._steps import Awaits, Blocks, Steps, performed, send
from ._transport.messages import Request

T = TypeVar("T")


class _Sequence:
    def __init__(self, calls: ProgramCalls, program: str, carry: Mapping[str, str]) -> None:
        if not carry:
            raise InvalidRequest("a sequence needs something to carry, as in {output: placeholder}.", "carry")
        self._calls, self._program, self._carry = calls, program, dict(carry)
        self._token: str | None = None
        self._is_closed = False
        self._turn = threading.Lock()

    @performed
    def run(
        self, inputs: Inputs, backend: str = "auto", outputs: Sequence[str] | None = None, *, profile: bool = False
    ) -> Steps[Outputs]:
        """The next run, without the carried outputs. Only the first run gives the carried placeholders.

        After an error it is safe to call this again. If the failed run did advance the state, that gives `NotFound`.
        """
        if self._is_closed or not self._turn.acquire(blocking=False):
            reason = "is closed. Start another" if self._is_closed else "is in the middle of a run. Wait for it"
            raise InvalidRequest(f"this sequence {reason}.")
        try:
            result = yield from self._calls._run_program(
                self._program, inputs, backend, outputs, carry=self._carry, state=self._token, profile=profile
            )
            self._token = result._state
            return result
        finally:
            self._turn.release()

    def _end(self) -> Steps[None]:
        token, self._token, self._is_closed = self._token, None, True
        if token:
            with contextlib.suppress(TensorpostError):  # it expires by itself
                yield from send(Request("DELETE", f"/v1/states/{quote(token)}"), retries=0)


class ProgramSequence(_Sequence):
    """What `Client.sequence` gives."""

    def _perform(self, steps: Steps[T]) -> T:
        return cast(Blocks, self._calls)._perform(steps)

    def close(self) -> None:
        """Free the state now."""
        self._perform(self._end())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncProgramSequence(_Sequence):
    """What `AsyncClient.sequence` gives."""

    async def _perform(self, steps: Steps[T]) -> T:
        return await cast(Awaits, self._calls)._perform(steps)

    async def aclose(self) -> None:
        """Free the state now."""
        await self._perform(self._end())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
