"""One call over many inputs, a few at a time, with the results in order."""

import asyncio
import contextlib
import copy
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sized
from typing import Any

from tensorpost_tensors.errors import InvalidRequest

from . import _documents as documents
from ._progress import Progress


class FanOut:
    """`call` gives the steps for one input, which a client then performs.

    Each worker draws the next input when it is free, so a generator is never read far ahead. A generator may refill
    one buffer while earlier calls are still being sent, so what it gives is copied.
    """

    def __init__(self, call: Callable[[Any], Any], inputs: Iterable[Any], concurrency: int, progress: bool) -> None:
        if concurrency < 1:
            raise InvalidRequest(f"concurrency must be at least 1, but is {concurrency}.")
        self._call = call
        self._workers = concurrency
        self._progress = Progress(len(inputs) if isinstance(inputs, Sized) else None, "calls", shown=progress)
        self._inputs: Iterator[tuple[int, Any]] = enumerate(inputs)
        self._copies = type(inputs) not in (list, tuple)
        self._drawing = threading.Lock()
        self._results: dict[int, Any] = {}
        self._errors: list[BaseException] = []

    def in_threads(self, perform: Callable[[Any], Any]) -> list[Any]:
        def work() -> None:
            with self._recording_errors():
                while drawn := self._draw():
                    with self._calling(drawn[0]):
                        self._results[drawn[0]] = perform(self._call(drawn[1]))
                    self._progress.advance()

        threads = [threading.Thread(target=work, daemon=True) for _ in range(self._workers)]
        with self._progress, self._recording_errors():  # after Ctrl-C no further call starts
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        return self._outcome()

    async def in_tasks(self, perform: Callable[[Any], Awaitable[Any]]) -> list[Any]:
        async def work() -> None:
            with self._recording_errors():
                while drawn := self._draw():
                    with self._calling(drawn[0]):
                        self._results[drawn[0]] = await perform(self._call(drawn[1]))
                    self._progress.advance()

        with self._progress:
            await asyncio.gather(*(work() for _ in range(self._workers)))
        return self._outcome()

    def _draw(self) -> tuple[int, Any] | None:
        with self._drawing:
            drawn = None if self._errors else next(self._inputs, None)
            if drawn and self._copies:
                with self._calling(drawn[0]):
                    return drawn[0], copy.deepcopy(documents.tensors(drawn[1], "inputs"))
            return drawn

    @contextlib.contextmanager
    def _calling(self, index: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            error.add_note(f"This was the call for input {index}.")
            raise

    @contextlib.contextmanager
    def _recording_errors(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._errors.append(error)

    def _outcome(self) -> list[Any]:
        if self._errors:
            raise self._errors[0]
        return [self._results[index] for index in range(len(self._results))]
