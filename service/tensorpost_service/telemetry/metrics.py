"""Prometheus metrics."""

import os
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from tensorpost_kernels.backends import cuda
from tensorpost_kernels.dispatch.calls import PLANS

from ..scheduler.admission import Admission
from ..scheduler.batches import Batcher
from ..scheduler.ready import ReadyPrograms
from ..scheduler.states import States
from .totals import Snapshot

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""Where the processes of another ASGI server share their metrics, if its owner has set that up."""
_BUCKETS = (0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


class Labels(NamedTuple):
    route: str
    op: str
    backend: str
    status: int
    program: str = ""


class Metrics:
    """Labels come from our own tables, but for the names of a few stored programs. So the series are bounded."""

    def __init__(self, admission: Admission, programs: ReadyPrograms, states: States, batcher: Batcher) -> None:
        self._admission, self._programs, self._states, self._batcher = admission, programs, states, batcher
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
        self._capacity = Gauge("memory_limit_bytes", "Memory for requests, programs and states.", **summed)
        self._device_memory = Gauge("device_memory_bytes", "Memory in use on the GPU.", **summed)
        self._plans = Gauge("plan_cache_entries", "Plans in the cache.", **summed)
        self._lookups = Counter("plan_cache_lookups", "Lookups in the plan cache.", ["result"], **common)
        self._program_bytes = Gauge("program_bytes", "Memory that ready programs hold.", ["program"], **summed)
        self._loads = Counter("program_loads", "Programs read from the store.", ["program"], **common)
        self._drops = Counter("program_drops", "Ready programs let go.", ["program", "reason"], **common)
        self._batches = Counter("batches", "Runs of several calls together.", **common)
        self._batched = Counter("batched_calls", "Calls that ran in a batch.", **common)
        self._state_count = Gauge("states", "States that runs have left for the next.", **summed)
        self._state_bytes = Gauge("state_bytes", "Memory that states hold.", **summed)
        self._states_ended = Counter("states_ended", "States that have gone.", ["reason"], **common)
        self._published: dict[tuple[Counter, tuple[str, ...]], int] = {}
        self._series: dict[Labels, tuple[Counter, Histogram]] = {}

    def count(self, labels: Labels, seconds: float, received_bytes: int, sent_bytes: int) -> None:
        if (series := self._series.get(labels)) is None:
            series = self._series[labels] = self._calls.labels(*labels), self._seconds.labels(*labels)
        calls, latency = series
        calls.inc()
        latency.observe(seconds)
        self._received.inc(received_bytes)
        self._sent.inc(sent_bytes)

    def sample(self) -> None:
        """Publish the present state, which changes too often to publish as it does."""
        admission = self._admission
        for lane in admission.lanes:
            self._queued.labels(lane.name).set(lane.waiting)
            self._running.labels(lane.name).set(lane.running)
        self._memory.set(admission.received + admission.working)
        self._capacity.set(admission.capacity + admission.reserve)
        self._device_memory.set(cuda.used_bytes())
        self._plans.set(len(PLANS))
        programs, states = self._programs, self._states
        for label, nbytes in programs.bytes_by_label().items():
            self._program_bytes.labels(label).set(nbytes)
        self._state_count.set(states.count)
        self._state_bytes.set(states.nbytes)
        hits, misses = PLANS.hits + programs.plan_lookups["hit"], PLANS.misses + programs.plan_lookups["miss"]
        self._publish(self._lookups, {"hit": hits, "miss": misses})
        self._publish(self._loads, programs.loads)
        self._publish(self._drops, programs.drops)
        self._publish(self._states_ended, states.ended)
        self._publish(self._batches, {(): self._batcher.batches})
        self._publish(self._batched, {(): self._batcher.batched_calls})

    def _publish(self, counter: Counter, totals: Mapping[Any, int]) -> None:
        """Bring a counter up to the totals that are kept elsewhere, each under its label or labels."""
        for key, total in totals.items():
            labels = key if isinstance(key, tuple) else (key,)
            if total != (before := self._published.get((counter, labels))):
                (counter.labels(*labels) if labels else counter).inc(total - (before or 0))
                self._published[counter, labels] = total

    def own(self) -> Snapshot:
        return list(self._registry.collect())

    def text(self) -> bytes:
        """The metrics of all workers. It may block."""
        if SHARED_FOLDER in os.environ:
            return generate_latest(MultiProcessCollector(CollectorRegistry()))  # type: ignore[no-untyped-call]
        return generate_latest(SimpleNamespace(collect=self.total))
