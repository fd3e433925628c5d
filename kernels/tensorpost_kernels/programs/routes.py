"""The way from a program's inputs to some of its outputs, on one choice of back end."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorpost_tensors.cached import cached
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.names import subfield
from tensorpost_tensors.values import Tensor

from ..backends.interface import era
from ..core.wiring import at_node
from ..runtime.cache import BoundedCache
from ..runtime.jobs import checkpoint
from ..runtime.locks import Lock
from .folding import Folding
from .graph import Graph
from .inputs import read_inputs
from .nodes import Node, needed_nodes
from .profile import describe_group
from .stages import Stage
from .timing import time_nodes

_KEPT_ROUTES = 16


class Aim(NamedTuple):
    """What a run asks for. Of the `wanted` outputs, those that are `growing` come back as inputs of the next run."""

    backend: str
    wanted: tuple[str, ...]
    growing: frozenset[str] = frozenset()


class Route(NamedTuple):
    """Its stages, and the inputs and sizes that they need."""

    graph: Graph
    aim: Aim
    stages: list[Stage]
    folding: Folding
    placeholders: list[str]
    dimensions: dict[str, Node]

    def read(self, inputs: object) -> tuple[dict[str, Tensor], dict[str, int]]:
        """The tensors and the size of each named dimension, if they are all that it needs."""
        tensors, sizes = read_inputs(self.graph, inputs)
        self._require(tensors, sizes)
        return tensors, sizes

    def _require(self, tensors: Mapping[str, Tensor], sizes: Mapping[str, int]) -> None:
        for name in self.placeholders:
            if name not in tensors:
                placeholder = self.graph.placeholders[name]
                detail = f"the placeholder {quote(name)} ({placeholder}) is needed, but no tensor came for it."
                raise InvalidRequest(detail, subfield("inputs", name), code="missing_input")
        for name, node in self.dimensions.items():
            if name not in sizes:
                with at_node(node.index, node.name):
                    detail = f"no input gives the size of {quote(name)}. Send a placeholder that has it."
                    raise InvalidRequest(detail, "attrs", code="missing_input")


class Sketch(NamedTuple):
    """The kernels that `auto` would run if every named dimension were large, and the bytes of the weights they pack."""

    plan: list[dict[str, Any]]
    packed_bytes: int


class Routes:
    """Those of one graph. All that take the same back end share their constants."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self.timing = graph, time_nodes(graph)
        self._fixed_nodes = [node for node in graph.nodes if node in self.timing.fixed]
        self._varying_nodes = [node for node in graph.nodes if node not in self.timing.fixed]
        self._fixed = {*graph.constants, *(name for node in self._fixed_nodes for name in node.writes)}
        self._foldings: dict[str, Folding] = {}
        self._known: BoundedCache[Route] = BoundedCache(_KEPT_ROUTES)
        self._making = Lock()

    @property
    def nbytes(self) -> int:
        """Of what has been made from the constants."""
        return sum(folding.nbytes for folding in list(self._foldings.values()))

    @property
    def fixed_reads(self) -> set[str]:
        """The constants, given or folded, that a run for all outputs reads."""
        return needed_nodes(self._varying_nodes, self._graph.outputs)[1] & self._fixed

    @cached
    def sketch(self) -> Sketch:
        stages = self.get(Aim("auto", tuple(self._graph.outputs))).stages
        folded = Folding(self._graph, self._fixed_nodes, "auto").stage([n for s in stages for n in s.reads_fixed])
        plan, packed = [], 0
        for stage in (folded, *stages):
            for backend, region, executable in stage.sketch():
                steps = (describe_group(backend.name, region, places) for places in executable.groups)
                plan += [step | {"constant": stage is folded} for step in steps]
                packed += executable.weights_bytes
        return Sketch(plan, packed)

    def find(self, aim: Aim) -> Route | None:
        return self._known.find((era(), aim))

    def get(self, aim: Aim) -> Route:
        if route := self.find(aim):
            return route
        with self._making:
            return self._known.get((era(), aim), lambda: self._make(aim))

    def _make(self, aim: Aim) -> Route:
        checkpoint()
        graph, (backend, wanted, growing) = self._graph, aim
        if backend not in self._foldings:
            self._foldings[backend] = Folding(graph, self._fixed_nodes, backend)
        folding, (nodes, needed) = self._foldings[backend], needed_nodes(self._varying_nodes, wanted)
        by_stage: dict[int, list[Node]] = {0: []}
        for node in nodes:
            by_stage.setdefault(self.timing.stages[node], []).append(node)
        stages: list[Stage] = []
        later = list(wanted)
        for number in sorted(by_stage, reverse=True):
            members, early = by_stage[number], self.timing.early
            written = {name for node in members for name in node.writes}
            gives = [name for name in later if name in written or not stages]
            stage = Stage(
                graph,
                members,
                gives,
                backend,
                early=early,
                fixed=self._fixed,
                constants=folding.constants,
                growing=growing,
            )
            stages.insert(0, stage)
            later = list(dict.fromkeys([*later, *stage.takes]))
        placeholders = [name for name in graph.placeholders if name in needed]
        dimensions = {name: node for node in reversed(nodes) for name in node.dimensions}
        return Route(graph, aim, stages, folding, placeholders, dimensions)
