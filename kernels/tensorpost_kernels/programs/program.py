"""A program that is ready to run, with what it remembers between runs."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import size
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.names import as_map, subfield, suggest
from tensorpost_tensors.values import Formatted, Tensor, read_tensor, spec_of

from .. import formats
from ..backends.interface import era
from ..backends.regions import is_mapped
from ..core.binding import Call, read_output_names
from ..core.wiring import at_node
from ..dispatch.calls import detach, read_backend
from ..runtime.cache import BoundedCache
from ..runtime.jobs import Cost, Job, checkpoint, finish, watched
from ..runtime.locks import Lock
from .folding import Folding, needs_laying_out
from .graph import Graph
from .inputs import read_inputs
from .nodes import Node, needed_nodes
from .profile import Profile, describe_group
from .schedule import Schedule, Values
from .stages import Stage
from .timing import time_nodes
from .walking import walk

_BYTES_PER_NODE = 6144  # of a node, its checked call, and its share of what is kept from size to size
_SCHEDULE_BYTES = 64 * 2**20
_LEAST_SCHEDULE_BYTES = 64 * 1024
_KEPT_ROUTES = 16


class _Route(NamedTuple):
    """The way to some outputs on one choice of back end, and the inputs and sizes that it needs."""

    wanted: tuple[str, ...]
    backend: str
    stages: list[Stage]
    folding: Folding
    placeholders: list[str]
    dimensions: dict[str, Node]


class Program:
    """Making one checks the document. It is safe across threads, and the arrays of its constants must not change."""

    def __init__(self, document: object) -> None:
        self.graph = graph = Graph(document)
        self._timing = time_nodes(graph)
        self._fixed_nodes = [node for node in graph.nodes if node in self._timing.fixed]
        self._varying_nodes = [node for node in graph.nodes if node not in self._timing.fixed]
        self._fixed = {*graph.constants, *(name for node in self._fixed_nodes for name in node.writes)}
        self._foldings: dict[str, Folding] = {}
        self._routes: BoundedCache[_Route] = BoundedCache(_KEPT_ROUTES)
        self._schedules: BoundedCache[Schedule] = BoundedCache(_SCHEDULE_BYTES)
        self._planning = Lock()

    @property
    def document(self) -> dict[str, Any]:
        """The program as it should be stored."""
        return self.graph.document()

    @property
    def nbytes(self) -> int:
        """The memory that it holds now. A constant in a mapped file takes none."""
        return self._given_bytes + sum(each.nbytes for each in list(self._foldings.values())) + self._schedules.weight

    @property
    def plan_bytes(self) -> int:
        """The part of `nbytes` that `trim` can free."""
        return self._schedules.weight

    @cached
    def ready_bytes(self) -> int:
        """About what it holds once it has run: its constants, given, folded and packed, and one plan."""
        read = needed_nodes(self._varying_nodes, self.graph.outputs)[1] & self._fixed
        made = [
            name for name in read if name not in self.graph.constants or needs_laying_out(self.graph.constants[name])
        ]
        folded = sum(size(self.graph.specs[name].nbytes) for name in made)
        return self._given_bytes + folded + self._sketch[1] + _LEAST_SCHEDULE_BYTES

    def trim(self, nbytes: int) -> None:
        """Forget the oldest plans until it holds at most this, or has none left."""
        self._schedules.trim(nbytes - (self.nbytes - self.plan_bytes))

    @cached
    def _given_bytes(self) -> int:
        held = {id(tensor): tensor for tensor in self.graph.constants.values() if not is_mapped(tensor)}.values()
        constants = sum((tensor.data if isinstance(tensor, Formatted) else tensor).nbytes for tensor in held)
        return int(constants) + _BYTES_PER_NODE * len(self.graph.nodes)

    def describe(self) -> dict[str, Any]:
        """The inputs, the outputs, and the kernels that `auto` would run if every named dimension were large."""
        return {
            "inputs": {name: spec.document() for name, spec in self.graph.placeholders.items()},
            "outputs": {name: self.graph.shown(name) for name in self.graph.outputs},
            "plan": self._sketch[0],
        }

    @cached
    def _sketch(self) -> tuple[list[dict[str, Any]], int]:
        """The plan, and the bytes of the weights that it packs."""
        stages = self._route("auto", tuple(self.graph.outputs)).stages
        folded = Folding(self.graph, self._fixed_nodes, "auto").stage([n for s in stages for n in s.reads_fixed])
        plan, packed = [], 0
        for stage in (folded, *stages):
            for backend, region, executable in stage.sketch():
                steps = (describe_group(backend.name, region, places) for places in executable.groups)
                plan += [step | {"constant": stage is folded} for step in steps]
                packed += executable.weights_bytes
        return plan, packed

    def read_inputs(self, inputs: object) -> tuple[dict[str, Tensor], dict[str, int]]:
        return read_inputs(self.graph, inputs)

    def prepare(
        self, inputs: object, backend: object = "auto", outputs: object = None, profile: Profile | None = None
    ) -> Job[Values]:
        """Check and cost a run. No node runs before all those of its stage have been checked with the real sizes."""
        with profile.phase("planning") if profile else contextlib.nullcontext():
            key = read_backend(backend), self._wanted(outputs)
            tensors, sizes = self.read_inputs(inputs)
            route = self._routes.find((era(), *key)) or self._route(*key)
            self._require_inputs(route, tensors, sizes)
            return self._job(route, 0, tensors, sizes, profile)

    def planned(self, inputs: object, backend: object = "auto", outputs: object = None) -> Job[Values] | None:
        """As `prepare`, if that has nothing to plan and so takes no time."""
        if route := self._routes.find((era(), read_backend(backend), self._wanted(outputs))):
            tensors, sizes = self.read_inputs(inputs)
            self._require_inputs(route, tensors, sizes)
            stage = route.stages[0]
            if stage.has_run and (schedule := self._schedules.find(key := (stage, *stage.key(tensors, sizes)))):
                return self._job(route, 0, tensors, sizes, None, (key, schedule))
        return None

    def walk(self, inputs: object, values: Values, outputs: object = None) -> Iterator[tuple[Node, Call]]:
        """Each node that the outputs need, bound at the inputs' sizes.

        `values` gets the inputs and constants that it lacks. The caller puts each node's results there, in any width.
        """
        route = self._route("numpy", wanted := self._wanted(outputs))
        tensors, sizes = self.read_inputs(inputs)
        self._require_inputs(route, tensors, sizes)
        nodes, needed = needed_nodes(self.graph.nodes, wanted)
        given = {name: tensor for name, tensor in (self.graph.constants | tensors).items() if name in needed}
        for name in given.keys() - values.keys():
            tensor = given[name]
            values[name] = formats.to_plain(tensor, name) if isinstance(tensor, Formatted) else tensor
        specs = {name: spec_of(tensor)._replace(format=None) for name, tensor in given.items()}
        return walk(nodes, self._timing.early, specs, sizes, values)

    def _wanted(self, outputs: object) -> tuple[str, ...]:
        if outputs is None:
            return tuple(self.graph.outputs)
        for name in (names := read_output_names(outputs)):
            if not self.graph.has(name):
                detail = f"the program has no output {quote(name)}. {suggest(name, self.graph.outputs[:200])}"
                raise InvalidRequest(detail.strip(), "outputs", code="unknown_name")
        return tuple(dict.fromkeys(names))

    def _route(self, backend: str, wanted: tuple[str, ...]) -> _Route:
        with self._planning:
            return self._routes.get((era(), backend, wanted), lambda: self._new_route(backend, wanted))

    def _new_route(self, backend: str, wanted: tuple[str, ...]) -> _Route:
        checkpoint()
        if backend not in self._foldings:
            self._foldings[backend] = Folding(self.graph, self._fixed_nodes, backend)
        folding, (nodes, needed) = self._foldings[backend], needed_nodes(self._varying_nodes, wanted)
        by_stage: dict[int, list[Node]] = {0: []}
        for node in nodes:
            by_stage.setdefault(self._timing.stages[node], []).append(node)
        stages: list[Stage] = []
        later = list(wanted)
        for number in sorted(by_stage, reverse=True):
            members, early = by_stage[number], self._timing.early
            written = {name for node in members for name in node.writes}
            gives = [name for name in later if name in written or not stages]
            stage = Stage(
                self.graph, members, gives, backend, early=early, fixed=self._fixed, constants=folding.constants
            )
            stages.insert(0, stage)
            later = list(dict.fromkeys([*later, *stage.takes]))
        placeholders = [name for name in self.graph.placeholders if name in needed]
        dimensions = {name: node for node in reversed(nodes) for name in node.dimensions}
        return _Route(wanted, backend, stages, folding, placeholders, dimensions)

    def _require_inputs(self, route: _Route, tensors: Mapping[str, Tensor], sizes: Mapping[str, int]) -> None:
        for name in route.placeholders:
            if name not in tensors:
                placeholder = self.graph.placeholders[name]
                detail = f"the placeholder {quote(name)} ({placeholder}) is needed, but no tensor came for it."
                raise InvalidRequest(detail, subfield("inputs", name), code="missing_input")
        for name, node in route.dimensions.items():
            if name not in sizes:
                with at_node(node.index, node.name):
                    detail = f"no input gives the size of {quote(name)}. Send a placeholder that has it."
                    raise InvalidRequest(detail, "attrs", code="missing_input")

    def _schedule(self, stage: Stage, values: Values, sizes: Mapping[str, int]) -> tuple[Any, Schedule]:
        key = (stage, *stage.key(values, sizes))
        if schedule := self._schedules.find(key):
            return key, schedule
        with self._planning:  # so that runs which come together plan once
            checkpoint()
            return key, self._schedules.get(key, lambda: stage.plan(key[1:], sizes), _weight)

    def _job(
        self,
        route: _Route,
        number: int,
        values: Values,
        sizes: Mapping[str, int],
        profile: Profile | None,
        found: tuple[Any, Schedule] | None = None,
    ) -> Job[Values]:
        stage, is_last = route.stages[number], number == len(route.stages) - 1
        key, schedule = found or self._schedule(stage, values, sizes)
        if is_last and len(schedule.outputs) < len(route.wanted):
            name = quote(min(set(route.wanted) - schedule.outputs.keys()))
            raise InvalidRequest(f"no node writes {name} in this run: each has a `when` that is false.", "outputs")
        cost, fold = schedule.cost, None
        if not stage.has_run:
            lasting = sum(executable.weights_bytes for executable in schedule.executables)
            if packed := route.folding.constants.derived_bytes:  # by the way to other outputs, most likely the same
                lasting = min(lasting, max(0, self._sketch[1] - packed))
            folding_cost, fold = route.folding.prepare(route.folding.missing(stage.reads_fixed))
            cost = Cost(*map(sum, zip(cost, folding_cost, Cost(0, lasting, 0), strict=True)))

        def run() -> Values | Job[Values]:
            if fold:
                with profile.phase("compiling") if profile else contextlib.nullcontext():
                    fold()
            is_new, constants = not schedule.has_run, route.folding.constants.values
            results = schedule.run(values | {name: constants[name] for name in stage.gives_fixed}, profile)
            stage.has_run = True
            if is_new:  # it has recorded its kernels, and weighs more
                self._schedules.put(key, schedule, _weight(schedule))
            if is_last:
                return {name: _in_c_order(results[name]) for name in route.wanted}
            with profile.phase("planning") if profile else contextlib.nullcontext():
                return self._job(route, number + 1, values | results, sizes, profile)

        outputs = {name: spec for name, spec in schedule.outputs.items() if is_last or name in route.wanted}
        return Job(watched(run), cost, route.backend, outputs, is_last and not fold and schedule.is_instant, is_last)


def _weight(schedule: Schedule) -> int:
    return max(schedule.nbytes, _LEAST_SCHEDULE_BYTES)


def _in_c_order(tensor: Tensor) -> Tensor:
    return tensor if isinstance(tensor, Formatted) else np.asarray(tensor, order="C")


def compile(program: Any, *, copies: bool = True) -> Callable[..., Values]:
    """Check a program, and return a function that runs it in this process.

    The function takes a map from placeholder names to tensors, and optionally `backend` and `outputs`, and returns
    the outputs by name. With `copies`, changing the arrays of the constants afterwards has no effect.
    """
    checked = Program(program)
    if copies:
        checked.graph.constants = {name: copy.deepcopy(tensor) for name, tensor in checked.graph.constants.items()}

    def run(inputs: Mapping[str, Any] | None = None, backend: str = "auto", outputs: list[str] | None = None) -> Values:
        tensors = {
            name: read_tensor(value, subfield("inputs", name)) for name, value in as_map(inputs, "inputs").items()
        }
        return detach(finish(checked.prepare(tensors, backend, outputs)), list(tensors.values()))

    return run
