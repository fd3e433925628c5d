"""Metrics summed over workers. Each keeps its own in memory, and the supervisor gathers them when one is asked.

Nothing lies in a file, so a full or cleaned disk cannot harm a worker.
"""

import contextlib
import threading
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection

from prometheus_client import Metric
from prometheus_client.samples import Sample

Snapshot = list[Metric]

_ANSWER_SECONDS = 2


def add_up(snapshots: Iterable[Snapshot]) -> Snapshot:
    families: dict[str, Metric] = {}
    sums: dict[tuple[str, str, tuple[tuple[str, str], ...]], float] = {}
    for snapshot in snapshots:
        for family in snapshot:
            families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            for sample in family.samples:
                if sample.name != f"{family.name}_created":  # a time, which has no sum
                    key = family.name, sample.name, tuple(sample.labels.items())
                    sums[key] = sums.get(key, 0) + sample.value
    for (family_name, name, labels), value in sums.items():
        families[family_name].samples.append(Sample(name, dict(labels), value))
    return list(families.values())


class Reporter:
    """A worker's end. It `answers` the supervisor with its own metrics, and `asks` it for those of all."""

    def __init__(self, answers: Connection, asks: Connection, collect: Callable[[], Snapshot]) -> None:
        self._answers, self._asks, self._collect = answers, asks, collect
        self._asking = threading.Lock()
        threading.Thread(target=self._keep_answering, name="tensorpost-metrics", daemon=True).start()

    def total(self) -> Snapshot:
        """It blocks. With the supervisor gone, it gives this worker's own."""
        with self._asking, contextlib.suppress(EOFError, OSError):
            self._asks.send(None)
            return list(self._asks.recv())
        return self._collect()

    def _keep_answering(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self._answers.recv()
                self._answers.send(self._collect())


class Totals:
    """The supervisor's end. A worker that is slow to answer, or has ended, counts with what it last said."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[Connection, Snapshot] = {}
        self._awaited: set[Connection] = set()
        self._ended: Snapshot = []

    def attend(self, answers: Connection, asks: Connection) -> None:
        """Count one worker in, and serve its `Reporter` until it ends."""
        with self._lock:
            self._latest[answers] = []
        with contextlib.suppress(EOFError, OSError):
            while True:
                asks.recv()
                asks.send(self._gather())
        with self._lock:
            self._awaited.discard(answers)
            counts = [family for family in self._latest.pop(answers) if family.type != "gauge"]
            self._ended = add_up([self._ended, counts])

    def _gather(self) -> Snapshot:
        with self._lock:
            for worker in self._latest:
                with contextlib.suppress(EOFError, OSError):
                    self._refresh(worker)
            return add_up([self._ended, *self._latest.values()])

    def _refresh(self, worker: Connection) -> None:
        if worker in self._awaited:
            if not worker.poll():
                return
            worker.recv()  # the answer to an earlier round
        worker.send(None)
        self._awaited.add(worker)
        if worker.poll(_ANSWER_SECONDS):
            self._latest[worker] = worker.recv()
            self._awaited.remove(worker)
