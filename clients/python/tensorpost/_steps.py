"""A call as a sequence of steps, so that it is written once, and the two clients only differ in how they wait."""

import email.utils
import functools
import random
import time
from collections.abc import Callable, Coroutine, Generator
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from tensorpost_tensors.errors import TensorpostError

from ._fan_out import FanOut
from ._transport.messages import FOREIGN_REPLY, ConnectionFailed, Reply, Request

P = ParamSpec("P")
T = TypeVar("T")

Step = Request | FanOut | float
Steps = Generator[Step, Any, T]
"""Yields a request and is sent its reply, or a fan-out and is sent its results, or a number of seconds to wait."""

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, _LONGEST_RETRY_AFTER_SECONDS = 0.05, 5.0, 60


def send(request: Request, retries: int) -> Steps[Reply]:
    """The successful reply. A call that stores is repeated only where it is certain that it stored nothing."""
    attempt = 0
    while True:
        retry_after = ""
        try:
            reply: Reply = yield request
            if 200 <= reply.status < 300:
                return reply
            retry_after = reply.retry_after
            raise reply.error()
        except TensorpostError as error:
            if attempt >= retries or not (_had_no_effect(error) or (_may_pass(error) and not request.stores)):
                if request.stores and _may_pass(error) and not _had_no_effect(error):
                    error.add_note("It may have changed what the server keeps, so the call was not repeated.")
                raise
        pause = min(_FIRST_PAUSE_SECONDS * 2 ** min(attempt, 10), _LONGEST_PAUSE_SECONDS)
        # The random part keeps clients that were refused together from coming back together.
        yield min(_seconds_asked(retry_after), _LONGEST_RETRY_AFTER_SECONDS) + pause * random.uniform(0.5, 1)
        attempt += 1


def _seconds_asked(retry_after: str) -> float:
    if retry_after.isdecimal():
        return int(retry_after)
    date = email.utils.parsedate_tz(retry_after)
    return max(email.utils.mktime_tz(date) - time.time(), 0) if date else 0


def _had_no_effect(error: TensorpostError) -> bool:
    """A proxy's 503 proves nothing, since it may have passed the call on. Its 429 says that it did not."""
    if isinstance(error, ConnectionFailed):
        return error.code == "not_connected"
    return error.status == 429 or (error.status == 503 and error.code in ("overloaded", "shutting_down"))


def _may_pass(error: TensorpostError) -> bool:
    """Proxies differ in the status by which they report a replica that died."""
    if isinstance(error, ConnectionFailed):
        return error.code == "connection_lost"
    return error.status in (502, 503, 504) or (error.status == 500 and error.code == FOREIGN_REPLY)


class Blocks(Protocol):
    def _perform(self, steps: Steps[T]) -> T: ...


class Awaits(Protocol):
    async def _perform(self, steps: Steps[T]) -> T: ...


class performed(Generic[P, T]):
    """Makes a method of steps an ordinary method of `Client`, and a coroutine method of `AsyncClient`."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        @functools.wraps(steps)
        def method(client: Blocks, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return client._perform(steps(client, *args, **kwargs))

        self._method = method

    @overload
    def __get__(self, client: Awaits, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: Blocks, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
    def __get__(self, client: object, owner: type) -> Callable[..., Any]:
        return self._method if client is None else MethodType(self._method, client)
