"""Keeping several worker processes alive."""

import contextlib
import multiprocessing
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from tensorpost_tensors.errors import Unavailable

from ..telemetry.logs import log
from ..telemetry.totals import Totals

Work = Callable[[Connection, Connection], None]
"""A worker's whole life, given its `Reporter`'s pipes. On the second it first sends None, or why it cannot start."""

_RETRY_SECONDS = 1


class Supervisor:
    """Has a place for each of `count` workers, and a thread for each place that fills it again when it is empty."""

    def __init__(self, work: Work, count: int) -> None:
        self._work = work
        self._totals = Totals()
        self._processes: dict[int, BaseProcess] = {}
        self._failures: dict[int, str] = {}
        self._starting = threading.Lock()
        self._stopping = False
        self._keepers = [threading.Thread(target=self._keep, args=(place,)) for place in range(count)]

    def run(self, before_stopping: Callable[[], None]) -> None:
        """Serve until a signal comes, or until no worker can start. Then let each finish."""
        signals: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, frame: signals.append(number))
        for keeper in self._keepers:
            keeper.start()
        while not signals and len(self._failures) < len(self._keepers):
            time.sleep(0.1)
        reasons = set(self._failures.copy().values())
        with self._starting:
            self._stopping = True
        before_stopping()
        for process in self._processes.values():
            process.terminate()
        for keeper in self._keepers:
            keeper.join()
        if not signals:
            raise Unavailable(f"every worker fails as it starts: {'; '.join(sorted(reasons))}")

    def _keep(self, place: int) -> None:
        while not self._stopping:
            try:
                failure = self._run_worker(place)
            except OSError as error:
                failure = str(error)
            if failure and not self._stopping:
                log.error("a worker could not start: %s", failure)
                self._failures[place] = failure
                time.sleep(_RETRY_SECONDS)

    def _run_worker(self, place: int) -> str | None:
        """Start a worker, and wait for its end. The result says why it never served, if it did not."""
        (answers, its_answers), (asks, its_asks) = multiprocessing.Pipe(), multiprocessing.Pipe()
        process = multiprocessing.get_context("spawn").Process(target=self._work, args=(its_answers, its_asks))
        with answers, asks:
            with self._starting, its_answers, its_asks:
                if self._stopping:
                    return None
                process.start()
                self._processes[place] = process
            failure: str | None = ""
            with contextlib.suppress(EOFError):
                failure = asks.recv()
            if failure is None:
                self._failures.pop(place, None)
                self._totals.attend(answers, asks)
        process.join()
        if failure is not None:
            return failure or f"it ended with status {process.exitcode}"
        if not self._stopping:
            log.error("worker %s ended with status %s, so another starts", process.pid, process.exitcode)
        return None
