"""Prometheus metrics."""

import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from tensorpost_kernels.dispatch.calls import PLANS

from ..scheduler.admission import Admission
from .totals import Snapshot

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""Where the processes of another ASGI server share their metrics, if its owner has set that up."""
_BUCKETS = (0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


class Labels(NamedTuple):
    route: str
    op: str
    backend: str
    status: int


class Metrics:
    """Every label comes from our own tables and none from a request, so the number of series is bounded."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._registry = CollectorRegistry()
        self.total: Callable[[], Snapshot] = self.own  # under a supervisor, it asks all workers
        common: dict[str, Any] = {"namespace": "tensorpost", "registry": self._registry}
        summed: dict[str, Any] = common | {"multiprocess_mode": "livesum"}
        self._calls = Counter("calls", "Requests answered.", Labels._fields, **common)
        self._seconds = Histogram("call_seconds", "Time to the last byte.", Labels._fields, buckets=_BUCKETS, **common)
        self._received = Counter("received_bytes", "Bytes of request bodies.", **common)
        self._sent = Counter("sent_bytes", "Bytes of reply bodies.", **common)
        self._queued = Gauge("queue_length", "Calls that wait for a thread or for memory.", ["lane"], **summed)
        self._running = Gauge("running_calls", "Calls that have a thread.", ["lane"], **summed)
        self._memory = Gauge("memory_reserved_bytes", "Memory that requests hold.", **summed)
        self._capacity = Gauge("memory_limit_bytes", "Memory that requests may hold.", **summed)
        self._plans = Gauge("plan_cache_entries", "Plans in the cache.", **summed)
        self._lookups = Counter("plan_cache_lookups", "Lookups in the plan cache.", ["result"], **common)
        self._lookups_seen = {"hit": PLANS.hits, "miss": PLANS.misses}
        self._series: dict[Labels, tuple[Counter, Histogram]] = {}

    def count(self, labels: Labels, seconds: float, received_bytes: int, sent_bytes: int) -> None:
        if labels not in self._series:
            self._series[labels] = self._calls.labels(*labels), self._seconds.labels(*labels)
        calls, latency = self._series[labels]
        calls.inc()
        latency.observe(seconds)
        self._received.inc(received_bytes)
        self._sent.inc(sent_bytes)

    def sample(self) -> None:
        """Publish the present state, which changes too often to publish as it does."""
        admission = self._admission
        for lane in admission.lanes:
            self._queued.labels(lane.name).set(len(lane.queue))
            self._running.labels(lane.name).set(lane.running)
        self._memory.set(admission.received + admission.working)
        self._capacity.set(admission.capacity + admission.reserve)
        self._plans.set(len(PLANS))
        for result, total in (("hit", PLANS.hits), ("miss", PLANS.misses)):
            self._lookups.labels(result).inc(total - self._lookups_seen[result])
            self._lookups_seen[result] = total

    def own(self) -> Snapshot:
        return list(self._registry.collect())

    def text(self) -> bytes:
        """The metrics of all workers. It may block."""
        if SHARED_FOLDER in os.environ:
            return generate_latest(MultiProcessCollector(CollectorRegistry()))  # type: ignore[no-untyped-call]
        return generate_latest(SimpleNamespace(collect=self.total))
