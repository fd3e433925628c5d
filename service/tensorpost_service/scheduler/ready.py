"""Stored programs that are kept in memory between runs, with their packed weights and plans."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

from tensorpost_kernels.programs import Program
from tensorpost_tensors.cached import cached
from tensorpost_tensors.errors import NotFound, TensorpostError

from ..store import Store
from . import stacking
from .admission import Admission, Claim
from .kept import Resident

log = logging.getLogger("tensorpost")

_LEAST_BYTES = 16 * 1024
_MOST_LABELS = 100
_OTHER_LABEL = "(other)"


def stored_document(program: Program, batch: str | None) -> dict[str, Any]:
    """The batch dimension shares the program's file, and so its version."""
    return program.document | ({"batch": batch} if batch else {})


class ReadyProgram(Resident):
    """One version of a program. One that came with its request has no name and no version."""

    grace_seconds = 1.0

    def __init__(self, program: Program, name: str = "", version: str = "", batch: str | None = None) -> None:
        self.program, self.name, self.version, self.batch = program, name, version, batch
        self.nodes = len(program.graph.nodes)
        self.description: dict[str, Any] | None = None
        self.unpacked_bytes = 0
        """What its first run will add to it."""
        self.first_run = asyncio.Lock()
        self.planners = asyncio.Semaphore(2)
        """So that one program that is slow to plan cannot take all threads of the planning lane."""
        self.home: ReadyPrograms | None = None

    @classmethod
    def load(cls, name: str, document: dict[str, Any], version: str) -> "ReadyProgram":
        """From what the store has. It may take long."""
        batch = document.pop("batch", None)
        ready = cls(program := Program(document), name, version, batch)
        ready.unpacked_bytes = program.ready_bytes - program.nbytes
        return ready

    @cached
    def batch_axes(self) -> stacking.Axes:
        return stacking.input_axes(self.program.graph.placeholders, self.batch) if self.batch else {}

    def describe(self) -> dict[str, Any]:
        """Its inputs, its outputs and its plan, and the bytes that it holds once it is ready. It may take long."""
        warnings = stacking.mixing_warnings(self.program.graph, self.batch) if self.batch else []
        memory = {"bytes": _LEAST_BYTES + self.program.ready_bytes}
        return self.program.describe() | {"memory": memory, "warnings": warnings}

    def measure(self) -> int:
        self.spare_bytes = self.program.plan_bytes
        return _LEAST_BYTES + self.program.nbytes

    def trim(self, nbytes: int) -> int:
        self.program.trim(self.program.nbytes - nbytes)
        return self.measure()

    def evict(self) -> None:
        assert self.home
        self.home.drop(self.name, "memory")


class ReadyPrograms:
    """A worker's ready programs, by name. But for `add` before the server starts, all of it runs on the event loop."""

    def __init__(self, store: Store, admission: Admission, max_plan_bytes: int) -> None:
        self._store = store
        self._admission = admission
        self._kept = admission.kept
        self._max_plan_bytes = max_plan_bytes
        self._loading: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._labels: set[str] = set()
        self._watcher: asyncio.Task[None] | None = None
        self.by_name: dict[str, ReadyProgram] = {}
        self.plan_lookups: Counter[str] = Counter()
        self.loads: Counter[str] = Counter()
        self.drops: Counter[tuple[str, str]] = Counter()

    def find(self, name: str, version: str) -> ReadyProgram | None:
        ready = self.by_name.get(name)
        return ready if ready and ready.version == version else None

    def loading(self, name: str) -> asyncio.Lock:
        """The lock that lets one request load a program while the others wait for that."""
        return self._loading.setdefault(name, asyncio.Lock())

    def label(self, name: str) -> str:
        """What metrics call a stored program. Callers choose names, so only the first few get series of their own."""
        if len(self._labels) < _MOST_LABELS:
            self._labels.add(name)
        return name if name in self._labels else _OTHER_LABEL

    def bytes_by_label(self) -> dict[str, int]:
        totals = dict.fromkeys(self.loads, 0)
        for name, ready in self.by_name.items():
            totals[self.label(name)] += ready.nbytes
        return totals

    def memory_report(self, description: dict[str, Any]) -> dict[str, Any]:
        """What a program needs, and a warning if a worker does not have that."""
        nbytes, limit = description["memory"]["bytes"], self._admission.most_bytes
        warning = (
            f"the program holds {nbytes} bytes once it is ready, but a run may have {limit} with its program. "
            "So it cannot stay ready, and its runs will be refused. Raise --max-memory, or use fewer --workers."
        )
        report = {"bytes": nbytes, "limit": limit, "stays_ready": nbytes < limit}
        return {"memory": report, "warnings": description["warnings"] + [warning] * (nbytes >= limit)}

    def make_room(self) -> None:
        """Get back within the budget, for programs that were made ready by no request."""
        if (excess := self._kept.nbytes - self._admission.capacity) > 0:
            self._kept.give_up(excess, urgently=True)

    def add(self, ready: ReadyProgram) -> None:
        self.drop(ready.name, "replaced")
        self.by_name[ready.name], ready.home = ready, self
        self.weigh(ready)
        self.loads[self.label(ready.name)] += 1
        log.info("loaded the program %s", ready.name, extra={"fields": _fields(ready)})

    def drop(self, name: str, reason: str) -> None:
        """Forget a program. Its memory counts until the runs that use it have ended."""
        if ready := self.by_name.pop(name, None):
            if not ready.users:
                self._kept.remove(ready)
            self.drops[self.label(name), reason] += 1
            fields = _fields(ready) | {"reason": reason}
            if reason == "memory":
                message = "let go of the program %s for want of memory, so its next run is slow. Raise --max-memory"
                log.warning(message, name, extra={"fields": fields})
            else:
                log.info("let go of the program %s", name, extra={"fields": fields})

    def weigh(self, ready: ReadyProgram) -> None:
        """Count what a program holds now, once it has dropped the plans that are past its share."""
        excess = ready.program.plan_bytes - self._max_plan_bytes
        self._kept.touch(ready, ready.trim(excess) if excess > 0 else ready.measure())

    @contextlib.contextmanager
    def using(self, ready: ReadyProgram, claim: Claim) -> Iterator[ReadyProgram]:
        ready.users += 1
        claim.kept_bytes += (needed := ready.nbytes - ready.spare_bytes)
        self.watch()
        try:
            yield ready
        finally:
            ready.users -= 1
            claim.kept_bytes -= needed
            self.weigh(ready)
            if not ready.users and self.by_name.get(ready.name) is not ready:
                self._kept.remove(ready)

    def watch(self) -> None:
        """From now on, let go of what other workers replace or delete in the store, also if no call comes for it."""
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._keep_watching())

    async def _keep_watching(self) -> None:
        while True:
            await asyncio.sleep(1 if self._store.is_local else 60)
            versions = {name: ready.version for name, ready in self.by_name.items()}
            for name, reason in (await asyncio.to_thread(self._outdated, versions)).items():
                if self.find(name, versions[name]):
                    self.drop(name, reason)

    def _outdated(self, versions: dict[str, str]) -> dict[str, str]:
        self._store.sweep()
        reasons = {}
        for name, version in versions.items():
            with contextlib.suppress(TensorpostError):  # a store that is out of reach is asked again next time
                try:
                    if self._store.version("program", name) != version:
                        reasons[name] = "replaced"
                except NotFound:
                    reasons[name] = "deleted"
        return reasons


def _fields(ready: ReadyProgram) -> dict[str, object]:
    return {"program": ready.name, "version": ready.version, "bytes": ready.nbytes}
