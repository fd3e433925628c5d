"""One run of a program, stage by stage, and the schedules that runs leave for later ones."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.values import Formatted, Tensor

from ..runtime.cache import BoundedCache
from ..runtime.jobs import Cost, Job, checkpoint, watched
from ..runtime.locks import Lock
from .profile import Profile, phase
from .routes import Route, Routes
from .schedule import Schedule, Values
from .stages import Stage

_SCHEDULE_BYTES = 64 * 2**20
LEAST_SCHEDULE_BYTES = 64 * 1024


class Planned(NamedTuple):
    key: Hashable
    schedule: Schedule


class Schedules(BoundedCache[Schedule]):
    """For the sizes that were used last."""

    def __init__(self) -> None:
        super().__init__(_SCHEDULE_BYTES)
        self._planning = Lock()

    def known(self, stage: Stage, values: Values, sizes: Mapping[str, int]) -> Planned | None:
        schedule = self.find(key := (stage, *stage.key(values, sizes)))
        return Planned(key, schedule) if schedule else None

    def plan(self, stage: Stage, values: Values, sizes: Mapping[str, int]) -> Planned:
        if schedule := self.find(key := (stage, *stage.key(values, sizes))):
            return Planned(key, schedule)
        with self._planning:  # so that runs which come together plan once
            checkpoint()
            return Planned(key, self.get(key, lambda: stage.plan(key[1:], sizes), _weight))


def _weight(schedule: Schedule) -> int:
    return max(schedule.nbytes, LEAST_SCHEDULE_BYTES)


class Run:
    """It is always planned as far as the end of its next stage."""

    def __init__(
        self,
        route: Route,
        schedules: Schedules,
        values: Values,
        sizes: Mapping[str, int],
        profile: Profile | None = None,
        planned: Planned | None = None,
    ) -> None:
        self._route, self._schedules, self._profile = route, schedules, profile
        self._values, self._sizes = values, sizes
        self._plan(0, planned)

    def _plan(self, number: int, planned: Planned | None = None) -> None:
        route = self._route
        self._number, self._stage, self._is_last = number, route.stages[number], number == len(route.stages) - 1
        self._key, self._schedule = planned or self._schedules.plan(self._stage, self._values, self._sizes)
        if self._is_last and len(self._schedule.outputs) < len(route.aim.wanted):
            name = quote(min(set(route.aim.wanted) - self._schedule.outputs.keys()))
            raise InvalidRequest(f"no node writes {name} in this run: each has a `when` that is false.", "outputs")
        self._fold = None if self._stage.has_run else route.folding.prepare(self._stage.reads_fixed)

    def finish(self) -> Values:
        """All stages at once, for a caller who need not know their cost."""
        while (results := self._advance()) is None:
            pass
        return results

    def job(self, routes: Routes) -> Job[Values]:
        """The next stage, costed."""
        route, schedule, cost = self._route, self._schedule, self._schedule.cost
        if self._fold:
            lasting = sum(executable.weights_bytes for executable in schedule.executables)
            if packed := route.folding.constants.derived_bytes:  # by the way to other outputs, most likely the same
                lasting = min(lasting, max(0, routes.sketch.packed_bytes - packed))
            cost = Cost(*map(sum, zip(cost, self._fold.cost, Cost(0, lasting, 0), strict=True)))

        def run() -> "Values | Job[Values]":  # quoted, or each call would work out the union
            if (results := self._advance()) is not None:
                return results
            with phase(self._profile, "planning"):
                return self.job(routes)

        outputs = {name: spec for name, spec in schedule.outputs.items() if self._is_last or name in route.aim.wanted}
        is_instant = self._is_last and not self._fold and schedule.is_instant
        return Job(watched(run), cost, route.aim.backend, outputs, is_instant, self._is_last)

    def _advance(self) -> Values | None:
        """Run the next stage. Give the outputs if it is the last, and else plan the one after it."""
        stage, schedule = self._stage, self._schedule
        if self._fold:
            with phase(self._profile, "compiling"):
                self._fold.run()
        is_new, constants = not schedule.has_run, self._route.folding.constants.values
        results = schedule.run(self._values | {name: constants[name] for name in stage.gives_fixed}, self._profile)
        stage.has_run = True
        if is_new:  # it has recorded its kernels, and weighs more
            self._schedules.put(self._key, schedule, _weight(schedule))
        if self._is_last:
            _, wanted, growing = self._route.aim
            return {name: results[name] if name in growing else _in_c_order(results[name]) for name in wanted}
        self._values = self._values | results
        with phase(self._profile, "planning"):
            self._plan(self._number + 1)
        return None


def _in_c_order(tensor: Tensor) -> Tensor:
    return tensor if isinstance(tensor, Formatted) else np.asarray(tensor, order="C")
