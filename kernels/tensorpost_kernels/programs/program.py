"""A program that is ready to run, with what it remembers between runs."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import size
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.names import as_map, subfield, suggest
from tensorpost_tensors.values import Formatted, Tensor, read_tensor, spec_of

from .. import formats
from ..backends.regions import mapping_of
from ..core.binding import Call, read_output_names
from ..dispatch.calls import detach, read_backend
from ..runtime.jobs import Job
from .folding import needs_laying_out
from .graph import Graph
from .inputs import read_inputs
from .nodes import Node, needed_nodes
from .profile import Profile, phase
from .routes import Aim, Routes
from .runs import LEAST_SCHEDULE_BYTES, Run, Schedules
from .schedule import Values
from .walking import walk

_BYTES_PER_NODE = 6144  # of a node, its checked call, and its share of what is kept from size to size


class Program:
    """Making one checks the document. It is safe across threads, and the arrays of its constants must not change."""

    def __init__(self, document: object) -> None:
        self.graph = Graph(document)
        self._routes, self._schedules = Routes(self.graph), Schedules()

    @property
    def document(self) -> dict[str, Any]:
        """The program as it should be stored."""
        return self.graph.document()

    @property
    def nbytes(self) -> int:
        """The memory that it holds now. A constant in a mapped file takes none."""
        return self._given_bytes + self._routes.nbytes + self._schedules.weight

    @property
    def plan_bytes(self) -> int:
        """The part of `nbytes` that `trim` can free."""
        return self._schedules.weight

    @cached
    def ready_bytes(self) -> int:
        """About what it holds once it has run: its constants, given, folded and packed, and one plan."""
        given = self.graph.constants
        made = [name for name in self._routes.fixed_reads if name not in given or needs_laying_out(given[name])]
        folded = sum(size(self.graph.specs[name].nbytes) for name in made)
        return self._given_bytes + folded + self._routes.sketch.packed_bytes + LEAST_SCHEDULE_BYTES

    def trim(self, nbytes: int) -> None:
        """Forget the oldest plans until it holds at most this, or has none left."""
        self._schedules.trim(nbytes - (self.nbytes - self.plan_bytes))

    @cached
    def _given_bytes(self) -> int:
        held = {id(tensor): tensor for tensor in self.graph.constants.values() if not mapping_of(tensor)}.values()
        constants = sum((tensor.data if isinstance(tensor, Formatted) else tensor).nbytes for tensor in held)
        return int(constants) + _BYTES_PER_NODE * len(self.graph.nodes)

    def describe(self) -> dict[str, Any]:
        """The inputs, the outputs, and the kernels that `auto` would run if every named dimension were large."""
        return {
            "inputs": {name: spec.document() for name, spec in self.graph.placeholders.items()},
            "outputs": {name: self.graph.shown(name) for name in self.graph.outputs},
            "plan": self._routes.sketch.plan,
        }

    def read_inputs(self, inputs: object) -> tuple[dict[str, Tensor], dict[str, int]]:
        return read_inputs(self.graph, inputs)

    def prepare(
        self,
        inputs: object,
        backend: object = "auto",
        outputs: object = None,
        profile: Profile | None = None,
        growing: Collection[str] = (),
    ) -> Job[Values]:
        """Check and cost a run. No node runs before all those of its stage have been checked with the real sizes.

        The outputs in `growing` may have any strides, and must not be changed. A later run can append to them in place.
        """
        with phase(profile, "planning"):
            return self._start(inputs, self._aim(backend, outputs, growing), profile).job(self._routes)

    def planned(
        self, inputs: object, backend: object = "auto", outputs: object = None, growing: Collection[str] = ()
    ) -> Job[Values] | None:
        """As `prepare`, if that has nothing to plan and so takes no time."""
        if route := self._routes.find(self._aim(backend, outputs, growing)):
            tensors, sizes = route.read(inputs)
            if route.stages[0].has_run and (known := self._schedules.known(route.stages[0], tensors, sizes)):
                return Run(route, self._schedules, tensors, sizes, planned=known).job(self._routes)
        return None

    def run(self, inputs: object, backend: object = "auto", outputs: object = None) -> Values:
        """As `prepare` and then its job, without working out the cost."""
        return self._start(inputs, self._aim(backend, outputs)).finish()

    def _aim(self, backend: object, outputs: object, growing: Collection[str] = ()) -> Aim:
        return Aim(read_backend(backend), self._wanted(outputs), frozenset(growing))

    def _start(self, inputs: object, aim: Aim, profile: Profile | None = None) -> Run:
        route = self._routes.get(aim)
        return Run(route, self._schedules, *route.read(inputs), profile)

    def walk(self, inputs: object, values: Values, outputs: object = None) -> Iterator[tuple[Node, Call]]:
        """Each node that the outputs need, bound at the inputs' sizes.

        `values` gets the inputs and constants that it lacks. The caller puts each node's results there, in any width.
        """
        tensors, sizes = self._routes.get(Aim("numpy", wanted := self._wanted(outputs))).read(inputs)
        nodes, needed = needed_nodes(self.graph.nodes, wanted)
        given = {name: tensor for name, tensor in (self.graph.constants | tensors).items() if name in needed}
        for name in given.keys() - values.keys():
            tensor = given[name]
            values[name] = formats.to_plain(tensor, name) if isinstance(tensor, Formatted) else tensor
        specs = {name: spec_of(tensor)._replace(format=None) for name, tensor in given.items()}
        return walk(nodes, self._routes.timing.early, specs, sizes, values)

    def _wanted(self, outputs: object) -> tuple[str, ...]:
        if outputs is None:
            return tuple(self.graph.outputs)
        for name in (names := read_output_names(outputs)):
            if not self.graph.has(name):
                detail = f"the program has no output {quote(name)}. {suggest(name, self.graph.outputs[:200])}"
                raise InvalidRequest(detail.strip(), "outputs", code="unknown_name")
        return tuple(dict.fromkeys(names))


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
        return detach(checked.run(tensors, backend, outputs), list(tensors.values()))

    return run
